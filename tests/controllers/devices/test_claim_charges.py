"""What a pending Workload is charged for its ResourceClaims, and when it cannot be."""

import pytest

from pykueue.api.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from pykueue.api.settings import Transformation
from pykueue.core.view import Unwatched
from tests import builders
from tests.controllers.devices.device_cluster import (
    GI,
    GPU,
    GPU_MEMORY,
    GPUS,
    MAPPINGS,
    NIC,
    NICS,
    PARTITIONS,
    DeviceCluster,
    cel,
    claim_template,
    claiming,
    configuration,
    counter,
    device_class,
    entries,
    partitions,
    resource_slice,
    want,
)


def submit(cluster, *templates, name="job", **fields):
    return cluster.create(builders.job(name, pod=claiming(*templates), **fields))


def test_every_request_of_every_entry_is_charged_for_each_pod(cluster):
    cluster.create(claim_template(want(1), want(1, NICS)), claim_template(want(1, NICS), name="b"))
    job = submit(cluster, "gpus", "b", "b", pods=2)
    assert cluster.admitted_for(job) == {GPU: 2, NIC: 6}
    assert cluster.usage(resource=NIC) == 6


def test_devices_are_added_after_exclusions_and_transformations():
    rule = Transformation(GPU, {"credits": 1}, replaces=True)
    cluster = DeviceCluster(excluded_resource_prefixes=("example.com/",), transformations=(rule,))
    cluster.device_queue()
    cluster.create(claim_template(want(2)))
    assert cluster.admitted_for(submit(cluster)) == {GPU: 2}


def test_partial_admission_counts_devices(cluster):
    cluster.create(claim_template(want(2)))
    job = submit(cluster, pods=5, annotations={builders.PREFIX + "job-min-parallelism": "1"})
    assert cluster.admitted_for(job) == {GPU: 4}


def test_equal_jobs_in_two_namespaces_are_charged_for_their_own_templates(cluster):
    def elsewhere(obj):
        return obj | {"metadata": obj["metadata"] | {"namespace": "other"}}

    cluster.create(builders.namespace("other"), elsewhere(builders.local_queue()))
    cluster.create(claim_template(want(1)), elsewhere(claim_template(want(3))))
    here, there = submit(cluster), cluster.create(elsewhere(builders.job(pod=claiming())))
    assert [cluster.admitted_for(job) for job in (here, there)] == [{GPU: 1}, {GPU: 3}]


EITHER = {"firstAvailable": [{"name": "a", "deviceClassName": GPUS}]}
UNCHARGEABLE = {
    "unmapped": (want(of="fpga"), "asks for DeviceClass fpga, which is not mapped"),
    "all": (want(allocationMode="All"), "has a request with allocationMode: All"),
    "a later mode": (want(allocationMode="Some"), "has a request with allocationMode: Some"),
    "admin": (want(adminAccess=True), "has a request with adminAccess"),
    "alternatives": (EITHER, "has a request with firstAvailable"),
    "no class": (want(model="big"), f"asks for DeviceClass {GPUS}, which does not exist"),
}


@pytest.mark.parametrize(("wanted", "words"), UNCHARGEABLE.values(), ids=UNCHARGEABLE)
def test_what_cannot_be_charged_holds_nobody_up_until_its_template_is_mended(wanted, words):
    cluster = DeviceCluster()
    cluster.device_queue(queueingStrategy="StrictFIFO")
    cluster.create(claim_template(want(1, NICS), wanted))
    job = submit(cluster)
    assert cluster.message(job).startswith(
        f"Inadmissible: pod set main: ResourceClaimTemplate gpus (resource claim c0) {words}"
    )
    cluster.wait(1)
    assert cluster.is_admitted(cluster.create(builders.job("behind")))
    cluster.replace_template(want(2))
    assert cluster.admitted_for(job) == {GPU: 2}


@pytest.mark.parametrize("wanted", [(), (want(4, model="absent"),)], ids=["template", "devices"])
def test_no_room_is_reserved_for_a_job_that_lacks_its(cluster, wanted):
    queue = builders.cluster_queue()
    cluster.patch(queue, {"metadata": {"annotations": {"pykueue/reserve-after": "1m"}}})
    cluster.create(device_class(), *([claim_template(*wanted)] if wanted else ()))
    cluster.create(builders.job("running"))
    cluster.create(builders.job("wide", pod=claiming(cpu=100)))
    cluster.wait(120)
    assert cluster.is_admitted(cluster.create(builders.job("behind")))


def test_the_fault_is_told_behind_a_head_that_blocks_the_queue():
    cluster = DeviceCluster()
    cluster.device_queue(queueingStrategy="StrictFIFO")
    cluster.create(builders.workload("running", cpu=60), builders.workload("head", cpu=60))
    cluster.wait(1)
    job = submit(cluster)
    assert cluster.message(job).startswith("Inadmissible: pod set main: ResourceClaimTemplate gpus")
    cluster.create(claim_template(want()))
    assert cluster.message(job).startswith("Pending: waiting behind the head")


def test_a_workload_that_kueue_took_out_of_its_queue_for_its_devices_is_queued_again(cluster):
    cluster.create(claim_template(want(2)))
    conditions = [
        {"type": kind, "status": "False", "reason": "Inadmissible", "message": "no such template"}
        for kind in ("QuotaReserved", "Requeued")
    ]
    workload = builders.workload(podSets=[{"name": "main", "template": claiming()}])
    workload = cluster.create(workload | {"status": {"conditions": conditions}}, webhooks=False)
    assert cluster.admitted_for(workload) == {GPU: 2}


def test_a_shared_resource_claim_is_named(cluster):
    pod = builders.template(resourceClaims=[{"name": "c", "resourceClaimName": "ours"}])
    assert "ResourceClaim ours (resource claim c) can be shared" in cluster.message(
        cluster.create(builders.job(pod=pod))
    )


def test_the_fault_that_waiting_cannot_cure_is_the_one_that_is_told(cluster):
    cluster.create(claim_template(want(of="fpga")))
    assert "not mapped" in cluster.message(submit(cluster, "absent", "gpus"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "DeviceClass is not mapped"),
        (
            {"disabled_gates": frozenset({"KueueDRAIntegration"})},
            "KueueDRAIntegration feature gate is not enabled",
        ),
    ],
)
def test_without_mappings_only_jobs_with_resource_claims_wait(settings, words):
    cluster = DeviceCluster([], **settings)
    cluster.device_queue()
    assert words in cluster.message(submit(cluster))
    assert cluster.is_admitted(cluster.create(builders.job("plain")))
    assert "ResourceSlice" not in map(str, cluster.engine.kinds)


@pytest.mark.parametrize(
    ("kind", "cause", "words"),
    [
        (DEVICE_CLASS, Unwatched.NO_CRD, "the cluster does not serve resource.k8s.io/v1"),
        (RESOURCE_CLAIM, Unwatched.NO_RIGHT, "pykueue may not list and watch resourceclaims"),
        (RESOURCE_SLICE, Unwatched.NOT_LISTED, "pykueue has not yet read all resourceslices"),
    ],
)
def test_nothing_is_charged_from_a_kind_that_is_not_watched(cluster, kind, cause, words):
    cluster.create(claim_template(want(2)))
    running = submit(cluster, name="running")
    cluster.engine.set_unwatched(kind, cause)
    job = submit(cluster)
    assert words in cluster.message(job) and cluster.is_admitted(running)
    cluster.engine.set_unwatched(kind, None)
    cluster.settle()
    assert cluster.is_admitted(job)


def test_an_admin_can_let_jobs_with_resource_claims_in_without_quota_for_them():
    gates = frozenset({"KueueDRAIntegration", "KueueDRARejectWorkloadsWhenDRADisabled"})
    cluster = DeviceCluster([], disabled_gates=gates)
    cluster.device_queue()
    job = cluster.running_job(pod=claiming())
    cluster.wait(600)
    assert cluster.admitted_for(job) == {} and not cluster.evictions(job)


def test_a_class_with_a_capacity_source_is_not_charged_by_count():
    source = {"capacity": counter()["counter"]}
    mapping = {"name": GPU, "deviceClassNames": [GPUS], "sources": [source]}
    settings = configuration([mapping], "KueueDRAIntegrationConsumableCapacity=true").settings()
    cluster = DeviceCluster(device_mappings=settings.device_mappings)
    cluster.device_queue()
    cluster.create(claim_template(want()))
    assert "no quota for consumable capacity" in cluster.message(submit(cluster))


def test_a_job_that_waits_for_quota_is_charged_for_its_template_as_it_is_at_its_turn(cluster):
    cluster.create(claim_template(want(4), name="first"), claim_template(want(1)))
    first, second = submit(cluster, "first", name="first"), submit(cluster)
    cluster.replace_template(want(3))
    cluster.patch(first, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})
    assert cluster.admitted_for(second) == {GPU: 3}


def test_a_job_that_is_edited_to_have_a_resource_claim_is_charged_for_it(cluster):
    cluster.create(claim_template(want(2)))
    cluster.drain("Hold")
    job = cluster.create(builders.pytorchjob())
    change = {"Worker": {"template": {"spec": {"resourceClaims": entries()}}}}
    cluster.patch(job, {"spec": {"pytorchReplicaSpecs": change}})
    cluster.drain("None")
    assert cluster.admitted_for(job) == {GPU: 2}


def test_a_count_beyond_all_quota_only_waits(cluster):
    cluster.create(claim_template(want(2**63 - 1), want(2**63 - 1)))
    assert cluster.message(submit(cluster, pods=1000)).startswith("Pending")


# Selectors


def test_a_selector_needs_enough_published_devices_of_its_class(cluster):
    cluster.create(device_class(), resource_slice(8), resource_slice(8, "big", NICS))
    cluster.create(claim_template(want(2, model="big")))
    job = submit(cluster)
    assert f"asks for 2 of DeviceClass {GPUS}, and no published device matches" in cluster.message(
        job
    )
    one = cluster.create(resource_slice(1, "big"))
    assert "only 1 published device matches" in cluster.message(job)
    cluster.patch(one, resource_slice(2, "big"))
    assert cluster.admitted_for(job) == {GPU: 2}


def test_requests_with_the_same_selectors_need_devices_for_them_all(cluster):
    cluster.create(device_class(), resource_slice(3, "big"))
    cluster.create(claim_template(want(2, model="big"), want(2, model="big")))
    job = submit(cluster)
    assert "asks for 4 of DeviceClass" in cluster.message(job)
    cluster.replace_template(want(2, model="big"), want(1, model="big"))
    assert cluster.admitted_for(job) == {GPU: 3}


def test_an_edit_of_the_class_wakes_the_job(cluster):
    narrow = device_class() | {"spec": {"selectors": [cel("false")]}}
    cluster.create(narrow, resource_slice(2), claim_template(want(2, model="basic")))
    job = submit(cluster)
    assert not cluster.is_admitted(job)
    cluster.patch(narrow, device_class())
    assert cluster.is_admitted(job)


def test_more_of_the_same_devices_cause_no_write(cluster):
    published = cluster.create(device_class(), resource_slice(8))
    cluster.create(claim_template(want(8, model="basic")))
    submit(cluster)
    before = len(cluster.writes())
    cluster.patch(published, resource_slice(9))
    assert len(cluster.writes()) == before


# Partitions


def test_a_partition_is_charged_for_the_largest_that_matches(cluster):
    cluster.create(device_class(PARTITIONS), partitions("small", "10Gi"), partitions("big", "40Gi"))
    cluster.create(claim_template(want(2, PARTITIONS, "small")))
    cluster.create(claim_template(want(1, PARTITIONS), name="any"))
    assert cluster.admitted_for(submit(cluster)) == {GPU_MEMORY: 20 * GI}
    job = submit(cluster, "any", name="any")
    [assignment] = cluster.workload_of(job)["status"]["admission"]["podSetAssignments"]
    assert assignment["resourceUsage"][GPU_MEMORY] == "40Gi"


def test_a_class_is_charged_for_each_of_its_counters():
    cores = {"name": "cores", "deviceClassNames": [PARTITIONS], "sources": [counter("cores")]}
    cluster = DeviceCluster([*MAPPINGS, cores])
    cluster.device_queue(quota={GPU_MEMORY: "80Gi", "cores": 98})
    cluster.create(device_class(PARTITIONS), partitions("small", "10Gi", cores="14"))
    cluster.create(claim_template(want(2, PARTITIONS)))
    assert cluster.admitted_for(submit(cluster)) == {GPU_MEMORY: 20 * GI, "cores": 28}


def test_one_resource_may_count_the_partitions_of_two_drivers():
    sources = [counter(), counter(driver=GPUS)]
    mapping = {"name": GPU_MEMORY, "deviceClassNames": [PARTITIONS, GPUS], "sources": sources}
    cluster = DeviceCluster([mapping])
    cluster.device_queue()
    cluster.create(device_class(), resource_slice(1, memory="5Gi"), partitions("small", "10Gi"))
    cluster.create(claim_template(want(1)))
    assert cluster.admitted_for(submit(cluster)) == {GPU_MEMORY: 5 * GI}


def test_a_partition_without_the_counter_is_not_free_of_charge(cluster):
    cluster.create(device_class(PARTITIONS), claim_template(want(1, PARTITIONS)))
    job = submit(cluster)
    assert "no published device matches" in cluster.message(job)
    cluster.create(resource_slice(1, driver=PARTITIONS))
    assert "the counter memory, and no matching device consumes that" in cluster.message(job)
