"""Jobs with devices behind a ProvisioningRequest check, on a flavor with a Topology."""

import pytest

from pykueue.api.objects import merged
from tests import builders
from tests.controllers.devices.device_cluster import (
    GPU,
    MAPPINGS,
    WHOLE_GPU,
    DeviceCluster,
    claim_template,
    claiming,
    configuration,
    device_class,
    entries,
    node,
    resource_slice,
    want,
)
from tests.controllers.devices.test_node_devices import BY_RESOURCE, hosts, on
from tests.controllers.provisioning.harness import Autoscaled, name_of


class Site(Autoscaled):
    """Has no nodes yet. The claim template "gpus" asks for two devices."""

    def __init__(self, **spec):
        settings = {"device_mappings": configuration(MAPPINGS).settings().device_mappings}
        super().__init__({"quotas": {"default": {"cpu": 20, GPU: 8}}}, settings=settings, **spec)
        levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
        self.create(builders.obj(builders.KUEUE, "Topology", "hosts", spec=levels))
        self.patch(
            builders.flavor(), builders.flavor(nodeLabels={"pool": "a"}, topologyName="hosts")
        )
        self.create(device_class(extended=WHOLE_GPU), claim_template(want(2)))

    def submit(self, template=None):
        job = self.create(builders.job(pods=2, pod=template or claiming()))
        return job, self.workload_of(job)


@pytest.mark.parametrize("template", [claiming(), BY_RESOURCE], ids=["claim", "extended"])
def test_pods_are_placed_only_when_the_first_nodes_have_published_their_devices(template):
    site = Site(managedResources=[GPU])
    job, workload = site.submit(template)
    assert site.writes_after_restart() == []
    site.create(node("a"), node("b"))
    site.provide(workload)
    assert not site.is_admitted(workload) and "SecondPassFailed" in site.event_reasons(workload)
    assert site.writes_after_restart() == []
    site.create(on("a", 2))
    assert not site.is_admitted(workload)
    site.create(on("b", 2))
    assert site.is_admitted(workload) and hosts(site, job) == {"a": 1, "b": 1}
    assert site.writes_after_restart() == []


def test_devices_that_turn_out_to_belong_to_no_node_end_that_wait():
    site = Site()
    _, workload = site.submit()
    site.create(node("a"))
    site.provide(workload)
    site.create(resource_slice(4))
    assert site.is_admitted(workload)


def test_the_autoscaler_is_asked_anew_when_the_claim_template_grows():
    site = Site()
    _, workload = site.submit()
    first = site.request_of(workload)
    ((template, pods),) = site.asked_for(first)
    assert (template["spec"]["resourceClaims"], pods) == (entries(), 2)
    DeviceCluster.replace_template(site, want(4))
    site.wait(15)
    assert site.request_of(workload)["metadata"]["uid"] != first["metadata"]["uid"]
    assert site.record(workload).admission.assignments[0].usage[GPU] == 8


def test_no_nodes_are_asked_for_while_the_claim_template_is_missing():
    site = Site()
    _, workload = site.submit(claiming("later"))
    assert site.open_requests() == []
    site.create(claim_template(want(1), name="later"))
    assert name_of(site.request_of(workload)).endswith("-nodes-1")


def test_pods_are_not_placed_by_cpu_alone_while_their_claim_template_is_gone():
    site = Site()
    job, workload = site.submit()
    site.delete(claim_template())
    site.create(node("a"), node("b"), on("a", 2), on("b", 2))
    site.provide(workload)
    site.create(claim_template(want(2)))
    assert site.is_admitted(workload) and hosts(site, job) == {"a": 1, "b": 1}


def test_a_job_keeps_its_request_though_the_last_device_that_it_selects_is_scaled_away():
    site = Site()
    site.create(claim_template(want(2, model="big"), name="big"))
    old = site.create(resource_slice(2, "big"))
    job, workload = site.submit(claiming("big"))
    site.delete(old)
    site.create(node("a"), node("b"))
    site.provide(workload)
    for name in "ab":
        placed = {"metadata": {"name": name}, "spec": {"nodeName": name, "pool": {"name": name}}}
        site.create(merged(resource_slice(2, "big"), placed))
    assert site.is_admitted(workload) and hosts(site, job) == {"a": 1, "b": 1}


def test_pods_go_to_the_nodes_that_the_autoscaler_names():
    selector = [{"key": "group", "valueFromProvisioningClassDetail": "group"}]
    site = Site(podSetUpdates={"nodeSelector": selector})
    job, workload = site.submit()
    ours = merged(node("b"), {"metadata": {"labels": {"group": "ours"}}})
    site.create(node("a"), on("a", 4), ours, on("b", 8))
    site.provide(workload, group="ours")
    assert hosts(site, job) == {"b": 2}
