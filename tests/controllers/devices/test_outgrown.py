"""No pod gets devices that are not charged, whatever becomes of its claim templates."""

import pytest

from pykueue.api.objects import clone
from pykueue.api.times import format_time
from tests import builders
from tests.controllers.devices.device_cluster import (
    API,
    GI,
    GPU,
    GPU_MEMORY,
    GPUS,
    NICS,
    PARTITIONS,
    DeviceCluster,
    claim_template,
    claiming,
    device_class,
    entries,
    partitions,
    want,
)
from tests.integrations.jobs.operators import template_of
from tests.integrations.pods.pod_cluster import member, pod, statefulset

EVICTED_ONCE = {"DeviceRequestsChanged": 1}


def running(cluster, *wanted):
    cluster.create(claim_template(*wanted))
    job = cluster.running_job(pod=claiming())
    cluster.make_claims("job-0")
    return job


def stop(cluster, job):
    cluster.end(cluster.pod("job-0"), "Failed")
    cluster.wait(11)  # The Job's controller stays silent.


def test_a_job_whose_template_grows_is_queued_again_at_its_new_size(cluster):
    job = running(cluster, want(1))
    cluster.replace_template(want(3))
    assert cluster.get(job)["spec"]["suspend"] and cluster.usage(resource=GPU) == 1
    assert f"would now get 3 {GPU}, where 1 was admitted" in cluster.message(job, "Evicted")
    stop(cluster, job)
    assert (cluster.admitted_for(job), cluster.evictions(job)) == ({GPU: 3}, EVICTED_ONCE)


@pytest.mark.parametrize(
    "wanted",
    [(want(1), want(1, NICS)), (want(allocationMode="All"),), (want(of="unmapped"),)],
    ids=["another resource", "all devices", "unmapped"],
)
def test_so_is_one_whose_template_comes_to_ask_for_something_else(cluster, wanted):
    job = running(cluster, want(1))
    cluster.replace_template(*wanted)
    assert cluster.evictions(job) == EVICTED_ONCE


@pytest.mark.parametrize(
    ("wanted", "age"),
    [(want(2), 0), (want(2), 3600), (want(1, NICS), 0)],
    ids=["more", "more, since before the admission", "others"],
)
def test_a_template_that_grew_unseen_is_noticed_by_a_new_manager(cluster, wanted, age):
    job = running(cluster, want(1))
    stored = cluster.get(claim_template())
    stored["metadata"]["creationTimestamp"] = format_time(cluster.now - age)
    stored["spec"] = claim_template(wanted)["spec"]
    cluster.restart()
    cluster.settle()
    assert cluster.evictions(job) == EVICTED_ONCE


@pytest.mark.parametrize("wanted", [(), (want(1),), (want(2),), (want(2, model="absent"),)])
def test_a_template_that_is_missing_or_no_larger_stops_nothing(cluster, wanted):
    job = running(cluster, want(2))
    cluster.delete(claim_template())
    if wanted:
        cluster.create(claim_template(*wanted))
    cluster.wait(3600)
    assert (cluster.admitted_for(job), cluster.usage(resource=GPU)) == ({GPU: 2}, 2)


def test_a_job_that_awaits_its_checks_is_not_admitted_for_the_old_size():
    cluster = DeviceCluster()
    cluster.create(builders.admission_check("budget"), claim_template(want(1)))
    cluster.device_queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    job = cluster.create(builders.job(pod=claiming()))
    cluster.replace_template(want(3))
    cluster.wait(11)
    reserved = cluster.record(cluster.workload_of(job)).quota_usage()
    assert (reserved["default", GPU], cluster.evictions(job)) == (3, EVICTED_ONCE)


@pytest.mark.parametrize("writes_first", range(4))
def test_a_job_is_never_started_once_its_template_is_seen_to_have_grown(cluster, writes_first):
    cluster.create(claim_template(want(1)))
    job = cluster.create(builders.job(pod=claiming()), settle=False)
    for _ in range(writes_first):
        for request in cluster.engine.advance(cluster.now, room=1):
            result = cluster.api.answer(request, cluster.now)
            cluster.engine.handle_result(request, result, cluster.now)
    was_started = not cluster.get(job)["spec"]["suspend"]
    cluster.delete(claim_template(), settle=False)
    cluster.create(claim_template(want(9)))
    assert ("Started" in cluster.event_reasons(job)) == was_started
    assert cluster.get(job)["spec"]["suspend"]


def test_a_resource_that_the_queue_ignores_evicts_nothing():
    cluster = DeviceCluster(ignore_undeclared_resources=True)
    cluster.device_queue(quota={GPU: 4})
    job = running(cluster, want(1), want(1, NICS))
    cluster.replace_template(want(1), want(5, NICS))
    assert (cluster.admitted_for(job), cluster.evictions(job)) == ({GPU: 1}, {})


def test_larger_partitions_stop_no_running_pod_and_are_charged_once_a_pod_gets_one(cluster):
    cluster.create(device_class(PARTITIONS), partitions("small", "10Gi"))
    cluster.create(claim_template(want(1, PARTITIONS)))
    job = cluster.running_job(pods=2, pod=claiming())
    cluster.make_claims("job-0", "small-0", driver=PARTITIONS)
    cluster.create(partitions("big", "40Gi"))
    assert cluster.usage(resource=GPU_MEMORY) == 20 * GI
    cluster.make_claims("job-1", "big-0", driver=PARTITIONS)
    assert cluster.usage(resource=GPU_MEMORY) == 50 * GI
    cluster.restart()
    cluster.settle()
    assert cluster.usage(resource=GPU_MEMORY) == 50 * GI and cluster.is_admitted(job)
    for each in cluster.pods():
        cluster.end(each, "Failed")
    assert cluster.evictions(job) == EVICTED_ONCE


# Live pods


def test_a_pod_is_charged_for_a_template_that_nobody_saw(cluster):
    job = running(cluster, want(1))
    cluster.end(cluster.pod("job-0"), "Failed")
    cluster.add_pod(job, "next")
    spec = claim_template(want(3))["spec"]["spec"]
    claim = cluster.create(builders.obj(API, "ResourceClaim", "made", "team", spec=spec))
    statuses = [{"name": "c0", "resourceClaimName": "made"}]
    cluster.patch(cluster.pod("next"), {"status": {"resourceClaimStatuses": statuses}})
    assert cluster.usage(resource=GPU) == 3 and cluster.is_admitted(job)
    cluster.delete(claim)
    assert cluster.usage(resource=GPU) == 1


EITHER = {"firstAvailable": [{"name": "a", "deviceClassName": GPUS, "count": 2}]}


@pytest.mark.parametrize("wanted", [want(2), want(allocationMode="All"), EITHER])
def test_an_injected_resource_claim_is_charged_for_the_devices_that_it_got(cluster, wanted):
    cluster.create(claim_template(wanted))
    job = cluster.create(builders.job())
    injected = clone(template_of(job))
    injected["spec"]["resourceClaims"] = entries()
    cluster.add_pod(job, "a", injected)
    cluster.make_claims("a", "basic-0", "basic-1")
    cluster.wait(3600)
    assert (cluster.usage(resource=GPU), cluster.stopping()) == (2, [])


def test_a_pod_with_more_devices_than_its_queue_could_ever_grant_is_stopped(cluster):
    cluster.create(claim_template(want(9)))
    job = cluster.create(builders.job())
    injected = clone(template_of(job))
    injected["spec"]["resourceClaims"] = entries()
    cluster.add_pod(job, "a", injected)
    cluster.make_claims("a")
    cluster.wait(6)
    assert cluster.stopping() == ["a"]


def test_a_surplus_pod_is_charged_for_its_devices(cluster):
    job = running(cluster, want(2))
    cluster.add_pod(job, "surge")
    cluster.make_claims("surge")
    assert cluster.usage(resource=GPU) == 4


# Pods that are queued themselves


def test_a_gated_pod_is_charged_for_its_own_resource_claim_though_its_template_has_shrunk(cluster):
    cluster.create(claim_template(want(8)))
    waiting = cluster.create(pod(resourceClaims=entries()))
    cluster.make_claims("pod")
    cluster.replace_template(want(1))
    assert cluster.gated() == ["pod"]
    cluster.patch(
        builders.cluster_queue(), builders.cluster_queue(quotas={"default": {"cpu": 1, GPU: 8}})
    )
    assert (cluster.admitted_for(waiting), cluster.gated()) == ({GPU: 8}, [])


def test_a_bare_pod_runs_on_when_its_template_grows(cluster):
    cluster.create(claim_template(want(1)))
    bare = cluster.create(pod(resourceClaims=entries()))
    cluster.make_claims("pod")
    cluster.run()
    cluster.replace_template(want(4))
    cluster.wait(3600)
    assert (cluster.admitted_for(bare), cluster.stopping()) == ({GPU: 1}, [])


def test_each_role_of_a_group_is_charged_for_its_own_pods(cluster):
    cluster.create(claim_template(want(3)))
    first = cluster.create(member("a", resourceClaims=entries()))
    cluster.make_claims("a")
    cluster.replace_template(want(1))
    cluster.create(member("b"))
    assert cluster.is_admitted(first) and cluster.usage(resource=GPU) == 3


def test_a_stateful_set_runs_on_until_a_new_pod_would_get_more(cluster):
    cluster.create(claim_template(want(1)))
    web = cluster.create(statefulset(pod=claiming()))
    for name in cluster.sync(web):
        cluster.make_claims(name)
    cluster.replace_template(want(2))
    assert cluster.admitted_for(web) == {GPU: 2}
    cluster.delete(cluster.pod("web-1"))
    cluster.let_stop()
    cluster.sync(web)
    assert (cluster.gated(), cluster.stopping()) == (["web-1"], ["web-0"])
    cluster.let_stop()
    assert cluster.sync(web) == ["web-0", "web-1"]
    assert (cluster.admitted_for(web), cluster.evictions(web)) == ({GPU: 4}, EVICTED_ONCE)


@pytest.mark.parametrize(
    ("count", "gpus", "evictions"), [(1, 6, {}), (3, 9, EVICTED_ONCE)], ids=["less", "more"]
)
def test_a_stateful_set_that_is_scaled_up_after_a_replacement_has_slots_of_one_size(
    count, gpus, evictions
):
    cluster = DeviceCluster()
    cluster.device_queue(gpus=20)
    cluster.create(claim_template(want(2)))
    web = cluster.create(statefulset(pod=claiming()))
    for name in cluster.sync(web):
        cluster.make_claims(name)
    cluster.replace_template(want(count))
    cluster.scale(web, 3)
    cluster.let_stop()
    assert cluster.sync(web) == ["web-0", "web-1", "web-2"]
    assert (cluster.usage(resource=GPU), cluster.evictions(web)) == (gpus, evictions)


SHARED = [{"name": "c", "resourceClaimName": "ours"}]


@pytest.mark.parametrize(
    ("claims", "gpus"),
    [(entries("two"), 4), (SHARED, 4), (entries("unmapped"), 0), (entries("all"), None)],
    ids=["larger", "shared", "unmapped", "uncountable"],
)
def test_a_member_of_a_group_cannot_hide_its_devices_behind_anothers_role(cluster, claims, gpus):
    spec = cluster.create(claim_template(want(2), name="two"))["spec"]["spec"]
    cluster.create(builders.obj(API, "ResourceClaim", "ours", "team", spec=spec))
    cluster.create(claim_template(want(of="unmapped"), name="unmapped"))
    cluster.create(claim_template(want(allocationMode="All"), name="all"))
    role = {builders.PREFIX + "role-hash": "same"}
    cluster.create(
        member("a", annotations=role), member("b", annotations=role, resourceClaims=claims)
    )
    assert cluster.gated() == (["a", "b"] if gpus is None else [])
    assert cluster.usage(resource=GPU) == (gpus or 0)
