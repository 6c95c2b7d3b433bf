"""Replays through queues whose quota is for devices, or whose nodes an autoscaler brings."""

import pytest

from tests import builders as b
from tests.controllers.devices.device_cluster import GPU, GPU_MEMORY, MAPPINGS, device_class, node
from tests.controllers.provisioning.harness import check, checks, config
from tests.explain.device_site import on
from tests.replay.rig import configuration, log, simulate

HOSTS = b.obj(
    b.KUEUE, "Topology", "hosts", spec={"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
)
PLACED = {"nodeLabels": {"pool": "a"}, "topologyName": "hosts"}
MAPPED = configuration(resources={"deviceClassMappings": MAPPINGS})


@pytest.mark.parametrize("flavor", [{}, PLACED], ids=["plain", "with a Topology"])
def test_the_check_passes_at_once_with_a_warning(flavor):
    queue = b.cluster_queue(**checks("nodes"))
    objects = [config(), check(), HOSTS, b.flavor(**flavor), queue, b.local_queue()]
    found = simulate(objects, log("a,0,100,,4,hostname", "b,10,100,,4,", more="topology"))
    assert found.waits == {"a": 0, "b": 90}
    assert "admission checks are taken to pass at once" in found.report["warnings"][0]


@pytest.mark.parametrize(("flavor", "waits"), [({}, 0), (PLACED, 90)], ids=["quota", "nodes"])
def test_gpus_are_charged_as_a_mapped_resource_and_placed_on_published_devices(flavor, waits):
    queue = b.cluster_queue(quotas={"default": {"cpu": 8, GPU: 8}})
    objects = [MAPPED, HOSTS, b.flavor(**flavor), queue, b.local_queue()]
    objects += [node("a"), device_class(), on("a", 4)]
    trace = log("a,0,100,,1,4", "b,10,100,,1,4", "c,200,9,,1,9", more="gpus")
    found = simulate(objects, trace, "--resource", GPU)
    assert found.waits == {"a": 0, "b": waits} and sum(found.left_out.values()) == 1


def test_a_log_can_ask_for_an_amount_of_a_counter():
    queue = b.cluster_queue(quotas={"default": {"cpu": 8, GPU_MEMORY: "80Gi"}})
    objects = [MAPPED, HOSTS, b.flavor(**PLACED), queue, b.local_queue(), node("a")]
    trace = log("a,0,100,,1,60Gi", "b,10,100,,1,40Gi", more=GPU_MEMORY)
    assert simulate(objects, trace).waits == {"a": 0, "b": 90}
