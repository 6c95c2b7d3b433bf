"""What `plan` says of drains, cordons, taints, and pods that no node can run.

e2e/commands/test_plan_nodes.py compares such cases with kubectl and a real cluster.
"""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import clone, merged
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError
from pykueue.planning.forecast import forecast
from pykueue.sandbox.nodes import HOSTNAME, node
from tests import builders as b
from tests.engine.harness import START, Cluster
from tests.planning.helpers import plan, snapshot, state_of, summary

LEVELS = [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]
TAINT = {"key": "repair", "effect": "NoExecute"}
ONE_RACK = {b.PREFIX + "podset-required-topology": "rack"}


def server(number, **spec):
    """Racks have two nodes of 2 cpu: n0 and n1 are in r0."""
    return node(f"n{number}", {"pool": "a", "rack": f"r{number // 2}"}, {"cpu": "2"}, **spec)


def site(nodes=4, topology=True, **flavor):
    flavor |= {"nodeLabels": {"pool": "a"}} | ({"topologyName": "racks"} if topology else {})
    racks = b.obj(b.KUEUE, "Topology", "racks", spec={"levels": LEVELS})
    queues = racks, b.flavor(**flavor), b.cluster_queue(cpu=2 * nodes), b.local_queue()
    return [*queues, *map(server, range(nodes))]


def gang(annotations=ONE_RACK, tolerations=(), **spec):
    pod = b.template(2, annotations=annotations, tolerations=list(tolerations))
    return b.job("gang", pods=2, pod=pod, **spec)


def as_manifests(objects, job, *others):
    return [*objects, job, *others]


def as_snapshot(objects, job, *others):
    """Return a snapshot in which the job's pods run on n0 and n1. `others` come afterwards."""
    cluster = Cluster()
    cluster.create(b.namespace("elsewhere"), *objects)
    job = cluster.create(job)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "controller": True}
    owner |= {field: job["metadata"][field] for field in ("name", "uid")}
    for host in ("n0", "n1"):
        identity = {"name": f"on-{host}", "namespace": b.NAMESPACE, "ownerReferences": [owner]}
        spec = {"nodeName": host, "nodeSelector": {HOSTNAME: host}, "schedulingGates": None}
        if not any(obj["spec"].get("topologyName") for obj in objects if "spec" in obj):
            del spec["nodeSelector"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": identity, "spec": spec}
        pod = merged(clone(job["spec"]["template"]), pod | {"status": {"phase": "Running"}})
        cluster.create(pod, webhooks=False)
    assert all(each.may_run_pods for each in cluster.engine.store.all(WORKLOAD))
    cluster.wait(600)
    for other in others:
        cluster.create(other)
    return snapshot(cluster)


@pytest.fixture(params=[as_manifests, as_snapshot])
def files(request):
    return request.param


def drain(before, *selectors, changes=()):
    return forecast(ClusterCopy(state_of(*before), START), state_of(*changes).items, selectors)


def only_eviction(found):
    [entry] = found.to_obj()["evicts"]
    return entry


def test_a_drained_job_starts_again_in_a_free_rack(files):
    found = drain(files(site(), gang()), "rack=r0")
    entry = only_eviction(found)
    assert (entry["lostPods"], entry["nodes"], found.drains) == (2, ["n0", "n1"], ["n0", "n1"])
    assert (entry["keepsQuota"], entry["startsAgain"]) == (False, True)
    assert entry["newNodes"] == ["n2", "n3"] and "starts again on n2, n3" in entry["reason"]


def test_a_drained_job_without_a_free_rack_waits_and_quota_is_left_without_nodes(files):
    found = drain(files(site(nodes=3), gang()), "rack=r0")
    entry = only_eviction(found)
    assert not entry["startsAgain"] and "It cannot start again now" in entry["reason"]
    [warning] = found.warnings
    assert "adds up to 6, but its nodes have 6, of which only 2 can be used" in warning


def test_files_are_applied_before_the_drain(files):
    found = drain(files(site(nodes=3), gang()), "rack=r0", changes=[server(3)])
    assert only_eviction(found)["newNodes"] == ["n2", "n3"]


@pytest.mark.parametrize("topology", [True, False])
def test_a_job_that_needs_no_rack_moves_and_keeps_its_quota(files, topology):
    entry = only_eviction(drain(files(site(topology=topology), gang({})), "rack=r0"))
    assert entry["keepsQuota"] and entry["startsAgain"] and entry["newNodes"] == ["n2", "n3"]
    assert ("may take" in entry["reason"]) == (files is as_manifests and not topology)


def test_without_a_topology_drained_pods_may_find_no_node(files):
    entry = only_eviction(drain(files(site(3, topology=False), gang({})), "rack=r0"))
    assert (entry["keepsQuota"], entry["startsAgain"], entry["unschedulablePods"]) == (
        True,
        False,
        1,
    )


def policy(action):
    return {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "fails"),
    [
        ({"backoffLimit": 1}, True),
        ({"backoffLimit": 2}, False),
        ({"backoffLimit": 0, "podFailurePolicy": policy("Ignore")}, False),
        ({"podFailurePolicy": policy("FailJob")}, True),
    ],
)
def test_evicted_pods_count_against_a_jobs_retries(files, spec, fails):
    entry = only_eviction(drain(files(site(), gang({}, **spec)), "rack=r0"))
    assert ("fails for good" in entry["reason"], entry["startsAgain"]) == (fails, not fails)


def test_a_drain_names_the_pods_in_no_queue_and_spares_daemons():
    def bystander(name, *owners):
        pod = b.obj("v1", "Pod", name, "elsewhere", spec=b.template(0, nodeName="n2")["spec"])
        return merged(pod, {"metadata": {"ownerReferences": list(owners)}})

    daemons = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d"}
    pods = bystander("shell"), bystander("agent", daemons | {"controller": True})
    found = drain(as_snapshot(site(), gang(), *pods), "rack=r1")
    assert not found.evicts
    assert "in no queue: 1 pod (pod/shell -n elsewhere)" in found.warnings[0]
    assert "needs --force, for 1 pod (pod/shell -n elsewhere)" in found.warnings[1]


def serving(kind):
    pod = b.template(2, {"a": "b"})
    return b.queued("apps/v1", kind, "web", "main", replicas=1, selector={}, template=pod)


@pytest.mark.parametrize(
    ("work", "fate"),
    [
        (serving("Deployment"), "Its controller makes a new pod"),
        (serving("StatefulSet"), "can start again on n2"),
        (b.queued("v1", "Pod", "p", "main", **b.template(2)["spec"]), "Nothing makes it again"),
        (b.pytorchjob(pod=b.template(2)), "can start again on n2"),
    ],
    ids=["Deployment", "StatefulSet", "Pod", "PyTorchJob"],
)
@pytest.mark.parametrize("topology", [True, False])
def test_a_drain_of_other_kinds(work, fate, topology):
    assert fate in only_eviction(drain([*site(topology=topology), work], "rack=r0"))["reason"]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("rack=r9", "matches no node: the values of rack are r0, r1."),
        ("rakc=r0", "Did you mean rack?"),
        ("n0", f"write {HOSTNAME}=n0"),
        ("rack in r0", "is no requirement"),
        (" ", "needs a label selector"),
    ],
)
def test_a_selector_must_match_a_node(selector, message):
    with pytest.raises(PlanningError) as error:
        drain(site(), "rack=r0", selector)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "spec", [{"unschedulable": True}, {"taints": [TAINT | {"effect": "NoSchedule"}]}]
)
def test_a_cordon_evicts_nothing_and_names_who_is_there(files, spec):
    found = plan(files(site(), gang()), server(0, **spec), b.obj("v1", "Node", "n1", spec=spec))
    assert summary(found) == {}
    assert found.warnings[0].startswith(
        "1 running job is on nodes that would take no new pods (n0, n1): job/gang -n team."
    )


@pytest.mark.parametrize("topology", [True, False])
def test_a_no_execute_taint_evicts(files, topology):
    before = files(site(topology=topology), gang(ONE_RACK if topology else {}))
    entry = only_eviction(plan(before, *(server(n, taints=[TAINT]) for n in (0, 1))))
    assert entry["reason"].startswith("the taint repair") and entry["newNodes"] == ["n2", "n3"]
    assert entry["keepsQuota"] != topology


def test_a_taint_that_the_pods_or_their_flavor_tolerate_evicts_nothing(files):
    toleration, tainted = {"key": "repair", "operator": "Exists"}, server(0, taints=[TAINT])
    assert not plan(files(site(), gang(tolerations=[toleration])), tainted).evicts
    assert not plan(files(site(tolerations=[toleration]), gang()), tainted).evicts


def test_a_toleration_for_a_while_only_delays_the_eviction(files):
    toleration = TAINT | {"operator": "Exists", "tolerationSeconds": 300}
    before = files(site(), gang({}, [toleration]))
    entry = only_eviction(plan(before, server(0, taints=[TAINT])))
    assert "1 of its 2 pods from n0 after 5m" in entry["reason"] and entry["keepsQuota"]


def test_a_misspelt_effect_is_refused():
    with pytest.raises(PlanningError, match=r"spec.taints\[0\].effect: 'NoExcute' is not one of"):
        plan(site(), server(0, taints=[TAINT | {"effect": "NoExcute"}]))


@pytest.mark.parametrize(
    ("pod", "pods", "cause"),
    [
        (
            b.template(3),
            1,
            "a pod needs 3 cpu, and the largest usable node of flavor default has 2",
        ),
        (b.template(nodeSelector={"disk": "ssd"}), 1, "is outside the nodeSelector"),
        (b.template("1500m"), 5, "1 pod would stay Pending: no usable node of flavor default has"),
        (b.template(2), 4, None),
    ],
)
def test_without_a_topology_a_start_is_checked_against_the_nodes(pod, pods, cause):
    [start] = plan(site(topology=False), b.job(pods=pods, pod=pod)).starts
    assert bool(start.unschedulable_pods) == bool(cause)
    assert cause in start.reason if cause else start.reason == "4 pods on default"
