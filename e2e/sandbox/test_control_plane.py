"""The control plane allocates devices where its version can, and works where it cannot."""

import pytest

from e2e.support.sandbox import control_plane, started_manager
from e2e.support.waiting import eventually
from e2e.support.world import World, condition, template
from pykueue.sandbox.client import DRA


@pytest.mark.kubernetes("1.34", "resource.k8s.io/v1")
def test_a_pod_gets_a_resourceclaim_from_its_template(world):
    request = {"name": "gpu", "exactly": {"deviceClassName": "absent.example.com"}}
    world.make("ResourceClaimTemplate", "one", spec={"devices": {"requests": [request]}})
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    world.pod(queue=None, pod=template(resourceClaims=claims))
    eventually(lambda: world.kube.list("ResourceClaim", world.namespace))


def test_an_extended_resource_that_no_node_or_class_has_is_not_scheduled(world):
    pod = world.pod(queue=None, pod=template({"example.com/absent": "1"}))
    eventually(lambda: "Insufficient" in str(condition(world.kube.get(pod), "PodScheduled")))


def test_jobs_run_without_the_api_for_devices(tmp_path_factory):
    with control_plane(tmp_path_factory, dra=False) as cluster:
        world = World(cluster, started_manager(cluster))
        assert not cluster.kube.serves(DRA)
        world.queue(cpu=1)
        world.job()
        world.runs(1)
