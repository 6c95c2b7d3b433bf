"""Placement puts no more pods on a node than that has devices for."""

import pytest

from pykueue.api.objects import merged
from pykueue.api.topology_assignment import decode
from tests import builders
from tests.controllers.devices.device_cluster import (
    API,
    GPU,
    NICS,
    WHOLE_GPU,
    DeviceCluster,
    claim_template,
    claiming,
    device_class,
    entries,
    node,
    resource_slice,
    want,
)
from tests.integrations.pods.pod_cluster import pod


def on(name, count, **fields):
    """Build a pool of GPUs on a node."""
    return merged(resource_slice(count, name, **fields), {"spec": {"nodeName": name}})


@pytest.fixture
def cluster():
    cluster = DeviceCluster()
    cluster.use_topology("a", "b", "c")
    cluster.device_queue(gpus=100)
    cluster.create(device_class(extended=WHOLE_GPU), claim_template(want(2)))
    return cluster


def hosts(cluster, job):
    admission = cluster.record(cluster.workload_of(job)).admission
    domains = decode(admission.assignments[0].topology).domains if admission else ()
    return {host: pods for (host,), pods in domains}


BY_RESOURCE = builders.template(requests={"cpu": "1", WHOLE_GPU: "2"})


@pytest.mark.parametrize("template", [claiming(), BY_RESOURCE], ids=["claim", "extended"])
def test_pods_go_where_the_devices_are_and_the_next_job_waits_for_more(cluster, template):
    cluster.create(on("a", 5), on("b", 2), on("c", 8, driver=NICS))
    assert hosts(cluster, cluster.create(builders.job(pods=3, pod=template))) == {"a": 2, "b": 1}
    second = cluster.create(builders.job("second", pod=claiming()))
    assert "too little is free on the nodes" in cluster.message(second)
    cluster.restart()
    cluster.settle()
    assert hosts(cluster, second) == {}
    cluster.create(on("c", 2))
    assert hosts(cluster, second) == {"c": 1}


def test_a_bound_pod_takes_the_devices_of_its_slot_once(cluster):
    cluster.create(on("a", 4))
    job = cluster.create(builders.job(pod=claiming()))
    cluster.add_pod(job, "first")
    cluster.make_claims("first", "a-0", "a-1")
    cluster.patch(cluster.pod("first"), {"spec": {"nodeName": "a"}}, webhooks=False)
    others = [cluster.create(builders.job(name, pod=claiming())) for name in ("fits", "waits")]
    assert [hosts(cluster, each) for each in others] == [{"a": 1}, {}]


def test_a_pod_in_no_queue_takes_devices_until_it_has_ended(cluster):
    cluster.create(on("a", 2))
    outsider = cluster.create(pod(queue=None, nodeName="a", resourceClaims=entries()))
    cluster.make_claims("pod", "a-0", "a-1")
    job = cluster.create(builders.job(pod=claiming()))
    assert hosts(cluster, job) == {}
    cluster.end(outsider)
    assert hosts(cluster, job) == {"a": 1}


def test_a_resource_claim_that_pods_share_is_not_counted_for_each(cluster):
    spec = claim_template(want(1))["spec"]["spec"]
    cluster.create(on("a", 3), builders.obj(API, "ResourceClaim", "ours", "team", spec=spec))
    shared = [{"name": "gpu", "resourceClaimName": "ours"}]
    cluster.create(*(pod(name, None, nodeName="a", resourceClaims=shared) for name in "xyz"))
    assert hosts(cluster, cluster.create(builders.job(pod=claiming()))) == {"a": 1}


def shareable(published):
    devices = [each | {"allowMultipleAllocations": True} for each in published["spec"]["devices"]]
    return merged(published, {"spec": {"devices": devices}})


@pytest.mark.parametrize(
    "other", [resource_slice(8), shareable(on("b", 1))], ids=["on no node", "shareable"]
)
def test_a_class_whose_devices_cannot_be_counted_by_node_limits_no_node(cluster, other):
    cluster.create(on("a", 2))
    job = cluster.create(builders.job(pods=3, pod=claiming()))
    assert hosts(cluster, job) == {}
    cluster.create(other)
    assert cluster.admitted_for(job) == {GPU: 6}
    cluster.delete(other)
    assert hosts(cluster, cluster.create(builders.job("next", pods=2, pod=claiming()))) == {}


def test_nor_does_one_that_no_node_of_the_flavor_publishes(cluster):
    elsewhere = merged(node("d"), {"metadata": {"labels": {"pool": "other"}}})
    cluster.create(elsewhere, on("d", 8))
    assert cluster.admitted_for(cluster.create(builders.job(pod=claiming()))) == {GPU: 2}


def test_devices_that_were_published_before_there_was_a_topology_count():
    cluster = DeviceCluster()
    cluster.create(device_class(), on("b", 2), claim_template(want(2)))
    cluster.use_topology("a", "b")
    cluster.device_queue()
    assert hosts(cluster, cluster.create(builders.job(pod=claiming()))) == {"b": 1}


def test_a_driver_that_restarts_evicts_nothing(cluster):
    published = cluster.create(on("b", 2), on("a", 4))
    job = cluster.create(builders.job(pods=2, pod=claiming()))
    before = hosts(cluster, job)
    cluster.delete(published)
    cluster.wait(600)
    assert hosts(cluster, job) == before and not cluster.evictions(job)
