"""Admission checks. Each scenario plays the manager that answers them."""

import pytest

from e2e.support.basics import (
    IN_USE,
    admission_check,
    answer,
    assignment,
    check_states,
    checked_queue,
    counts,
    evictions,
    is_active,
    pod_template,
    reaches,
    refused,
    seconds_between,
    state,
    stays_stopped,
    suspended,
    usage,
    versions,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, is_true, template

REJECTED = "DeactivatedDueToAdmissionCheck"


def set_checks(world, queue, *names):
    rules = {"admissionChecks": [{"name": world.name(name)} for name in names]} if names else None
    world.kube.patch(queue, {"spec": {"admissionChecksStrategy": rules}})


def reserved_anew(world, workload, **states):
    def check():
        fresh = world.kube.get(workload)
        reserved = is_true(fresh, "QuotaReserved") and state(fresh, "Evicted")[0] == "False"
        return reserved and check_states(world, workload) == states and fresh

    return eventually(check)


def test_a_job_reserves_quota_but_starts_only_when_every_check_is_ready(world):
    queue = checked_queue(world, "a", "b", cpu=2)
    job = world.job(pods=2)
    workload = reaches(world, world.workload_of(job), "QuotaReserved", True)
    eventually(lambda: check_states(world, workload) == {"a": "Pending", "b": "Pending"})
    waits(world, world.workload("behind"), seconds=0)
    eventually(lambda: counts(world, queue) == (1, 1, 0))
    assert usage(world, queue, "flavorsReservation") == {"cpu": 2} and usage(world, queue) == {}
    answer(world, workload, "a", "Ready")
    consistently(lambda: not world.has(workload, "Admitted") and suspended(world.kube.get(job)), 1)
    answer(world, workload, "b", "Ready")
    world.runs(2)
    eventually(lambda: counts(world, queue) == (1, 1, 1) and usage(world, queue) == {"cpu": 2})


@pytest.mark.parametrize("running", [False, True], ids=["reserved", "running"])
def test_retry_evicts_the_job_and_starts_all_checks_over(world, running):
    checked_queue(world, "a", "b")
    history = world.watch("Workload")
    workload = world.workload_of(world.job())
    answer(world, workload, "a", "Ready")
    if running:
        answer(world, workload, "b", "Ready")
        world.runs(1)
    answer(world, workload, "b", "Retry")
    again = reserved_anew(world, workload, a="Pending", b="Pending")
    assert any(state(w, "Evicted") == ("True", "AdmissionCheck") for w in history.objects())
    assert evictions(again) == {("AdmissionCheck", ""): 1} and not is_true(again, "Admitted")
    retries = {c["name"]: c.get("retryCount", 0) for c in world.status(again)["admissionChecks"]}
    assert retries == {world.name("a"): 0, world.name("b"): 1}
    world.runs(0)
    answer(world, workload, "a", "Ready")
    answer(world, workload, "b", "Ready")
    world.runs(1)


@pytest.mark.beyond
def test_retry_with_a_delay_frees_the_quota_and_returns_no_sooner(world):
    checked_queue(world, "check", cpu=1)
    workload = world.workload_of(world.job())
    asked = answer(world, workload, "check", "Retry", requeueAfterSeconds=6)
    asked_at = asked["status"]["admissionChecks"][0]["lastTransitionTime"]
    reaches(world, workload, "QuotaReserved", False)
    requeue_at = eventually(lambda: world.status(workload).get("requeueState", {}).get("requeueAt"))
    assert 6 <= seconds_between(asked_at, requeue_at) <= 8
    world.finish(reaches(world, world.workload("meanwhile"), "QuotaReserved", True))
    again = reserved_anew(world, workload, check="Pending")
    assert seconds_between(asked_at, condition(again, "QuotaReserved")["lastTransitionTime"]) >= 6


@pytest.mark.parametrize("running", [False, True], ids=["reserved", "running"])
def test_rejected_deactivates_the_job(world, running):
    queue = checked_queue(world, "check")
    job = world.job()
    workload = world.workload_of(job)
    if running:
        answer(world, workload, "check", "Ready")
        world.runs(1)
    answer(world, workload, "check", "Rejected")
    reaches(world, workload, "Evicted", True, REJECTED)
    stays_stopped(world, job, 1)
    rejected = world.kube.get(workload)
    assert not is_active(rejected) and not is_true(rejected, "Finished")
    assert evictions(rejected) == {("Deactivated", "AdmissionCheck"): 1}
    eventually(lambda: counts(world, queue) == (0, 0, 0))
    eventually(lambda: "AdmissionCheckRejected" in world.event_reasons(workload))


@pytest.mark.beyond
def test_a_rejected_job_is_checked_again_when_reactivated(world):
    checked_queue(world, "check")
    job = world.job()
    workload = answer(world, world.workload_of(job), "check", "Rejected")
    stays_stopped(world, job, 0)
    world.set_active(workload, True)
    eventually(lambda: world.has(workload, "QuotaReserved"), 10)
    answer(world, workload, "check", "Ready")
    world.runs(1)


@pytest.mark.beyond
def test_a_second_retry_during_an_unfinished_eviction_does_not_strand_the_workload(world):
    checked_queue(world, "check")
    workload = answer(world, world.workload("w"), "check", "Retry")
    reaches(world, workload, "Evicted", True, "AdmissionCheck")
    answer(world, workload, "check", "Retry")
    world.release(workload)
    eventually(lambda: world.has(workload, "QuotaReserved"), 10)
    reserved_anew(world, workload, check="Pending")


def test_pod_set_updates_are_applied_on_start_and_taken_out_on_stop(world):
    checked_queue(world, "check")
    job = world.job()
    workload = world.workload_of(job)
    toleration = {"key": "reserved", "operator": "Exists"}
    update = {
        "name": "main",
        "labels": {"ticket": "7"},
        "annotations": {"example.com/note": "x"},
        "nodeSelector": {"example.com/size": "roomy"},
        "tolerations": [toleration],
    }
    with refused("podSetUpdates"):
        answer(world, workload, "check", "Ready", podSetUpdates=[update | {"name": "unknown"}])
    answer(world, workload, "check", "Ready", podSetUpdates=[update])
    (pod,) = world.runs(1)
    assert pod["metadata"]["labels"]["ticket"] == "7"
    assert pod["metadata"]["annotations"]["example.com/note"] == "x"
    assert pod["spec"]["nodeSelector"] == {"example.com/size": "roomy"}
    assert toleration in pod["spec"]["tolerations"]
    with refused("podSetUpdates"):
        answer(world, workload, "check", "Ready", podSetUpdates=[{"name": "main"}])
    world.set_active(workload, False)
    eventually(lambda: pod_template(world.kube.get(job)) == pod_template(job))


def test_a_pod_set_update_that_contradicts_the_job_fails_its_start(world):
    checked_queue(world, "check")
    job = world.job(pod=template(nodeSelector={"zone": "a"}))
    update = {"name": "main", "nodeSelector": {"zone": "b"}}
    workload = answer(world, world.workload_of(job), "check", "Ready", podSetUpdates=[update])
    reaches(world, workload, "Finished", True, "FailedToStart")
    assert suspended(world.kube.get(job))


def test_a_check_on_one_flavor_applies_only_to_workloads_that_get_that_flavor(world):
    admission_check(world, "spot-only")
    rules = [{"name": world.name("spot-only"), "onFlavors": [world.name("spot")]}]
    quotas = {"demand": {"cpu": 1}, "spot": {"cpu": 1}}
    world.queue(quotas=quotas, admissionChecksStrategy={"admissionChecks": rules})
    first = world.admitted(world.workload("first"))
    eventually(lambda: check_states(world, first) == {})
    history = world.watch("Workload")
    second = reaches(world, world.workload("second"), "QuotaReserved", True)
    assert assignment(second)["flavors"] == {"cpu": world.name("spot")}
    consistently(lambda: not any(is_true(w, "Admitted") for w in versions(history, second)), 1)
    world.admitted(answer(world, second, "spot-only", "Ready"))


def test_a_missing_or_inactive_check_makes_the_queue_inactive(world):
    world.flavor()
    rules = {"admissionChecks": [{"name": world.name("late")}]}
    queue = world.queue(active=False, admissionChecksStrategy=rules)
    reaches(world, queue, "Active", False, "AdmissionCheckNotFound")
    check = admission_check(world, "late", active=False)
    reaches(world, queue, "Active", False, "AdmissionCheckInactive")
    workload = waits(world, world.workload("w"), "Inadmissible")
    world.set_condition(check, "Active", True)
    reaches(world, queue, "Active", True, "Ready")
    world.admitted(answer(world, workload, "late", "Ready"))


def test_workloads_with_quota_follow_the_checks_of_their_queue(world):
    queue = checked_queue(world, "a")
    admission_check(world, "b")
    workload = reaches(world, world.workload("w"), "QuotaReserved", True)
    set_checks(world, queue, "b")
    eventually(lambda: check_states(world, workload) == {"b": "Pending"})
    assert not world.has(workload, "Admitted")
    set_checks(world, queue)
    world.admitted(workload)
    assert check_states(world, workload) == {}


def test_a_deleted_check_stays_until_no_queue_names_it(world):
    check = admission_check(world, "check")
    queue = world.queue(
        admissionChecksStrategy={"admissionChecks": [{"name": world.name("check")}]}
    )
    eventually(lambda: IN_USE in world.kube.get(check)["metadata"].get("finalizers", []))
    world.kube.delete(check)
    consistently(lambda: world.kube.find(check), 1)
    set_checks(world, queue)
    eventually(lambda: not world.kube.find(check))
