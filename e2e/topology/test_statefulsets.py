"""A StatefulSet's slots as it grows, shrinks and gets its volumes."""

import pytest

from e2e.support.serving import scale
from e2e.support.topology import BLOCK, RACK, REQUIRED, Site, pod_set
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template
from pykueue.sandbox.client import ref
from pykueue.sandbox.nodes import HOSTNAME

pytestmark = pytest.mark.beyond

IN_A_RACK = template(annotations={REQUIRED: RACK})
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
WITH_A_CLAIM = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}


def bind(world, pod, node):
    """Give a pod's claim a local volume, as a provisioner would."""
    claim = ref("PersistentVolumeClaim", f"data-{pod}", world.namespace, "v1")
    rule = {"key": HOSTNAME, "operator": "In", "values": [world.name(node)]}
    world.make(
        "PersistentVolume", pod, api="v1", accessModes=CLAIM["accessModes"],
        capacity={"storage": "1Gi"}, local={"path": "/data"}, claimRef=claim["metadata"],
        nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
    )  # fmt: skip
    if not world.kube.find(claim):
        world.create(claim | {"spec": CLAIM})
    world.kube.patch(claim, {"spec": {"volumeName": world.name(pod)}})
    eventually(lambda: world.status(claim).get("phase") == "Bound")


def test_it_grows_within_its_rack_and_its_new_pods_wait_when_that_is_full(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/z": 8})
    statefulset = world.statefulset(replicas=1, pod=IN_A_RACK)
    [first] = world.runs(1)
    scale(world, statefulset, 2)
    eventually(lambda: site.node_by_pod() == {"web-0": "a", "web-1": "b"})
    scale(world, statefulset, 3)
    consistently(lambda: site.pods_by_node() == {"a": 1, "b": 1})
    site.add("b1/r1/c", 1)
    eventually(lambda: site.node_by_pod() == {"web-0": "a", "web-1": "b", "web-2": "c"})
    assert world.kube.get(first)["metadata"]["uid"] == first["metadata"]["uid"]


def test_scaling_down_frees_the_nodes_of_the_pods_that_left(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r1/b": 1})
    daemon = site.occupy("a", cpu=1)
    statefulset = world.statefulset(replicas=2, pod=IN_A_RACK)
    eventually(lambda: site.pods_by_node("app=web") == {"a": 1, "b": 1})
    world.kube.delete(daemon)
    scale(world, statefulset, 3)
    eventually(lambda: site.node_by_pod() == {"web-0": "a", "web-1": "b", "web-2": "a"})
    scale(world, statefulset, 2)
    eventually(lambda: site.assigned(world.workload_of(statefulset)) == {"a": 1, "b": 1})
    assert site.assigned(site.submit("next", pod_set(1))) == {"a": 1}
    assert site.node_by_pod() == {"web-0": "a", "web-1": "b"}


def test_volumes_override_the_order_of_the_ranks(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r2/b": 1})
    bind(world, "web-0", "b")
    bind(world, "web-1", "a")
    site.let_manager_catch_up()
    world.statefulset(replicas=2, pod=template(annotations={REQUIRED: BLOCK}), **WITH_A_CLAIM)
    eventually(lambda: site.node_by_pod() == {"web-0": "b", "web-1": "a"})


def test_a_slot_follows_a_volume_that_is_bound_after_the_pod_was_ungated(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r2/b": 2})
    workload = world.workload_of(world.statefulset(replicas=1, pod=IN_A_RACK, **WITH_A_CLAIM))
    assert site.assigned(workload) == {"a": 1}
    eventually(lambda: [p for p in world.pods() if HOSTNAME in p["spec"].get("nodeSelector", {})])
    bind(world, "web-0", "b")
    eventually(lambda: site.node_by_pod() == {"web-0": "b"})
    assert site.assigned(workload) == {"b": 1}
