"""Extended resources that stand for a DeviceClass."""

import pytest

from tests import builders
from tests.controllers.devices.device_cluster import (
    GPU,
    GPUS,
    NIC,
    NICS,
    PARTITIONS,
    WHOLE_GPU,
    DeviceCluster,
    claim_template,
    device_class,
    entries,
    node,
    want,
)
from tests.controllers.live_pods.live_pod_cluster import with_sidecar
from tests.integrations.jobs.operators import template_of

OWN_AND_MAPPED = {GPU: 4, NIC: 0, WHOLE_GPU: 4}


def asking(count, resource=WHOLE_GPU, **fields):
    pod = builders.template(**fields)
    pod["spec"]["containers"][0]["resources"]["limits"] = {resource: str(count)}
    return pod


@pytest.fixture
def cluster():
    cluster = DeviceCluster()
    cluster.device_queue(quota=OWN_AND_MAPPED)
    return cluster


@pytest.mark.parametrize("resource", [WHOLE_GPU, f"deviceclass.resource.kubernetes.io/{GPUS}"])
def test_it_is_charged_under_the_mapped_name_beside_resource_claims(cluster, resource):
    cluster.create(device_class(extended=WHOLE_GPU), claim_template(want(1)))
    job = cluster.running_job(pod=asking(2, resource, resourceClaims=entries()))
    cluster.make_claims("job-0")
    assert cluster.admitted_for(job) == {GPU: 3}
    assert (cluster.usage(resource=GPU), cluster.usage(resource=WHOLE_GPU)) == (3, 0)


def test_it_keeps_its_name_if_its_class_is_unmapped_or_the_gate_is_off():
    off = {"disabled_gates": frozenset({"KueueDRAIntegrationExtendedResource"})}
    for name, settings in (("fpga", {}), (GPUS, off)):
        cluster = DeviceCluster(**settings)
        cluster.device_queue(quota=OWN_AND_MAPPED)
        cluster.create(device_class(name, WHOLE_GPU))
        assert cluster.admitted_for(cluster.create(builders.job(pod=asking(2)))) == {WHOLE_GPU: 2}


def test_the_newest_class_counts_and_then_the_first_by_name(cluster):
    cluster.create(device_class(NICS, WHOLE_GPU), device_class(GPUS, WHOLE_GPU))
    assert cluster.admitted_for(cluster.create(builders.job(pod=asking(1)))) == {GPU: 1}
    cluster.wait(1)
    cluster.create(device_class("unmapped", WHOLE_GPU))
    assert cluster.admitted_for(cluster.create(builders.job("b", pod=asking(1)))) == {WHOLE_GPU: 1}


def test_a_job_that_waits_is_mapped_once_the_class_exists():
    cluster = DeviceCluster()
    cluster.device_queue()
    job = cluster.create(builders.job(pod=asking(2)))
    assert not cluster.is_admitted(job)
    cluster.create(device_class(extended=WHOLE_GPU))
    assert cluster.admitted_for(job) == {GPU: 2}


def test_a_class_that_is_charged_by_a_counter_cannot_be_had_this_way(cluster):
    cluster.create(device_class(PARTITIONS, WHOLE_GPU))
    job = cluster.create(builders.job(pod=asking(1)))
    assert f"Inadmissible: pod set main: the resource {WHOLE_GPU} stands for" in cluster.message(
        job
    )


def test_an_injected_sidecars_devices_are_charged_under_the_mapped_name(cluster):
    cluster.create(device_class(extended=WHOLE_GPU))
    job = cluster.create(builders.job(pod=asking(2)))
    cluster.add_pod(job, "a", with_sidecar(template_of(job), **{WHOLE_GPU: "1"}))
    assert (cluster.usage(resource=GPU), cluster.usage(resource=WHOLE_GPU)) == (3, 0)


@pytest.mark.parametrize(("before", "after"), [(None, GPUS), (GPUS, None), (GPUS, NICS)])
def test_a_class_that_comes_or_goes_neither_stops_running_pods_nor_charges_them_twice(
    cluster, before, after
):
    if before:
        cluster.create(device_class(before, WHOLE_GPU))
    job = cluster.running_job(pod=asking(2))
    if before:
        cluster.delete(device_class(before))
    if after:
        cluster.create(device_class(after, WHOLE_GPU))
    cluster.wait(3600)
    assert sum(cluster.usage(resource=each) for each in OWN_AND_MAPPED) == 2
    assert cluster.is_admitted(job) and not cluster.stopping()


@pytest.mark.parametrize("name", [GPUS, "unmapped"])
def test_placement_goes_by_it_while_some_node_lists_it_or_its_class_is_unmapped(name):
    cluster = DeviceCluster()
    cluster.use_topology("dra")
    cluster.device_queue(quota=OWN_AND_MAPPED)
    plugin = cluster.create(device_class(name, WHOLE_GPU), node("plugin", **{WHOLE_GPU: "1"}))
    job = cluster.create(builders.job(pod=asking(2)))
    assert not cluster.is_admitted(job)
    cluster.delete(plugin)
    assert cluster.is_admitted(job) == (name == GPUS)
