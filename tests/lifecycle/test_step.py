"""Single rules of the lifecycle, each on a Workload that is built by hand."""

import pytest

from pykueue.api.kinds import POD
from pykueue.api.records.admission import Admission
from pykueue.api.records.workload import Workload
from pykueue.api.settings import PodsReadySettings, Settings
from pykueue.api.times import format_time
from pykueue.core.decisions import Evict, PendingReason, Reserve
from pykueue.core.owner import OwnerReport
from pykueue.core.requests import Read
from pykueue.lifecycle.step import next_step
from tests.lifecycle.states import (
    ADMISSION,
    after,
    check,
    condition,
    context,
    reserved,
    running,
    summary,
    waiting,
)

GRANT = Admission.parse(ADMISSION, {})
READY = condition("PodsReady")
STOPPED, RUNNING = OwnerReport(stopped=True), OwnerReport(ready=True)
SHORT_TIMEOUTS = Settings(
    pods_ready=PodsReadySettings(10, 20, backoff_limit=3, backoff_base=4, backoff_max=10)
)
IN_USE = {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}
DELETING = IN_USE | {"deletionTimestamp": format_time(1)}


def plan_for(obj, world, now=5):
    return next_step(Workload.parse(obj), world, now).plan


def at_rest(obj, world, now=5):
    for _ in range(8):
        writes = plan_for(obj, world, now).writes
        if not writes:
            return obj
        obj = after(obj, writes[0])
    raise AssertionError("it never comes to rest")


# A Workload and its context, and conditions that it must end with.
OUTCOMES = {
    "deactivation evicts, and the quota waits for the pods": (
        running(READY, spec={"active": False}),
        context(owner=RUNNING),
        {"Evicted": (True, "Deactivated"), "QuotaReserved": (True, "Any")},
    ),
    "the quota goes back once the owner has stopped": (
        running(READY, spec={"active": False}),
        context(owner=STOPPED),
        {"QuotaReserved": (False, "Pending"), "Requeued": (False, "Deactivated")},
    ),
    "nobody frees the quota of a bare Workload but its owner": (
        running(condition("Evicted", True, "Preempted")),
        context(),
        {"QuotaReserved": (True, "Any")},
    ),
    "a preempted Workload is requeued at once": (
        running(condition("Evicted", True, "Preempted")),
        context(owner=STOPPED),
        {"Requeued": (True, "Preempted"), "Admitted": (False, "NoReservation")},
    ),
    "a drained one waits for its queue": (
        running(),
        context(cluster="HoldAndDrain", owner=STOPPED),
        {"Requeued": (False, "ClusterQueueStopped")},
    ),
    "and returns when that resumes": (
        waiting(condition("Requeued", False, "LocalQueueStopped")),
        context(),
        {"Requeued": (True, "LocalQueueRestarted")},
    ),
    "Hold takes back a reservation that is not an admission": (
        reserved(admissionChecks=[check("Pending")]),
        context(checked=True, local="Hold"),
        {"QuotaReserved": (False, "Inadmissible")},
    ),
    "a rejection during an eviction still deactivates": (
        running(condition("Evicted", True, "Preempted"), admissionChecks=[check("Rejected")]),
        context(checked=True),
        {"Evicted": (True, "DeactivatedDueToAdmissionCheck")},
    ),
    "so does one from a check that the queue has dropped": (
        running(admissionChecks=[check("Rejected")]),
        context(),
        {"Evicted": (True, "DeactivatedDueToAdmissionCheck")},
    ),
    "a deactivation by hand replaces ours, so retention spares the job": (
        waiting(
            condition("Evicted", True, "DeactivatedDueToAdmissionCheck"),
            condition("Requeued", True, "Reactivated"),
            spec={"active": False},
        ),
        context(),
        {"Evicted": (True, "Deactivated")},
    ),
    "an owner on hold gives its quota back": (
        running(READY),
        context(owner=OwnerReport(stopped=True, on_hold="paused")),
        {"QuotaReserved": (False, "OnHold"), "PodsReady": (False, "WaitForStart")},
    ),
    "a gate is named": (
        waiting(metadata={"annotations": {"kueue.x-k8s.io/admission-gated-by": "a.io/b"}}),
        context(),
        {"QuotaReserved": (False, "AdmissionGated")},
    ),
}


@pytest.mark.parametrize(("obj", "world", "expected"), OUTCOMES.values(), ids=OUTCOMES)
def test_outcome(obj, world, expected):
    assert summary(at_rest(obj, world)).items() >= expected.items()


def test_only_an_earlier_reservation_counts_as_a_wait_for_admission():
    obj = waiting()
    world = context(decision=Reserve(Workload.parse(obj), GRANT))
    (at_once,) = plan_for(obj, world, now=5.9).writes
    assert at_once.events[-1].message.endswith("since reservation was 0s")
    cleared = reserved(admissionChecks=[check("Ready")])
    (later,) = plan_for(cleared, context(checked=True), now=5).writes
    assert later.events[-1].message.endswith("since reservation was 5s")


def test_an_admission_is_one_apply_with_everything_in_it():
    obj = waiting()
    world = context(owner=OwnerReport(), decision=Reserve(Workload.parse(obj), GRANT))
    (write,) = plan_for(obj, world).writes
    assert (write.verb, write.field_manager) == ("apply", "kueue-admission")
    assert write.body["metadata"]["resourceVersion"] == "1"
    assert [event.reason for event in write.events] == ["QuotaReserved", "Admitted"]
    assert summary(after(obj, write)).keys() == {"QuotaReserved", "Admitted", "PodsReady"}
    assert not plan_for(after(obj, write), context(owner=OwnerReport())).writes


STALE = {
    "deactivated": (waiting(spec={"active": False}), None),
    "edited": (waiting(metadata={"generation": 2}), None),
    "finished": (waiting(condition("Finished")), None),
    "outdated": (waiting(), OwnerReport(outdated=True)),
}


@pytest.mark.parametrize(("obj", "owner"), STALE.values(), ids=STALE)
def test_a_decision_about_a_workload_that_has_changed_is_dropped(obj, owner):
    world = context(owner=owner, decision=Reserve(Workload.parse(waiting()), GRANT))
    assert not next_step(Workload.parse(obj), world, 5).carries_decision
    assert "admission" not in at_rest(obj, world)["status"]


def test_a_waiting_workload_is_written_only_once_evaluated_and_that_write_is_deferrable():
    assert not plan_for(waiting(), context(checked=True, owner=OwnerReport())).writes
    plan = plan_for(
        waiting(),
        context(pending_reason=PendingReason("Pending", "no cpu"), pod_requests=({"cpu": 5},)),
    )
    assert plan.deferrable
    assert plan.writes[0].body["status"]["resourceRequests"][0]["resources"] == {"cpu": "5m"}


def test_a_release_waits_for_the_owners_reads_and_an_eviction_does_not():
    world = context(owner=OwnerReport(stopped=True, evidence=(Read(POD, "team"),)))
    obj = running(spec={"active": False})
    eviction = plan_for(obj, world)
    assert not eviction.read_first
    assert plan_for(after(obj, eviction.writes[0]), world).read_first == (Read(POD, "team"),)


@pytest.mark.parametrize(("earlier", "delay"), [(0, 4), (1, 8), (2, 10)])
def test_the_backoff_doubles_up_to_its_maximum(earlier, delay):
    obj, world = running(requeueState={"count": earlier}), context(settings=SHORT_TIMEOUTS)
    plan = plan_for(obj, world, 9.9)
    assert (plan.writes, plan.wake_at) == ((), 10)
    status = at_rest(obj, world, 10)["status"]
    assert status["requeueState"] == {"count": earlier + 1, "requeueAt": format_time(10 + delay)}


def test_the_last_timeout_deactivates_and_wipes_the_count():
    obj = at_rest(running(requeueState={"count": 3}), context(settings=SHORT_TIMEOUTS), 10)
    assert obj["spec"]["active"] is False and "requeueState" not in obj["status"]
    assert summary(obj)["Evicted"] == (True, "DeactivatedDueToRequeuingLimitExceeded")


def test_recovery_has_a_timeout_of_its_own():
    obj = running(condition("PodsReady", False, "WaitForRecovery", at=100))
    assert plan_for(obj, context(settings=SHORT_TIMEOUTS), 101).wake_at == 120


def test_execution_time_adds_up_and_starts_again_only_after_running_out():
    spec = {"maximumExecutionTimeSeconds": 60}
    obj = running(READY, spec=spec, accumulatedPastExecutionTimeSeconds=40)
    assert plan_for(obj, context(owner=RUNNING)).wake_at == 20
    drained = at_rest(obj, context(cluster="HoldAndDrain", owner=STOPPED), 15)
    assert drained["status"]["accumulatedPastExecutionTimeSeconds"] == 55
    overdue = at_rest(at_rest(obj, context(owner=RUNNING), 20), context(owner=STOPPED), 25)
    assert overdue["spec"]["active"] is False
    assert "accumulatedPastExecutionTimeSeconds" not in overdue["status"]


def test_a_retry_frees_the_quota_at_once_and_returns_after_its_delay():
    world = context(checked=True, owner=STOPPED)
    obj = at_rest(running(admissionChecks=[check("Retry", 4, requeueAfterSeconds=30)]), world)
    workload = Workload.parse(obj)
    assert not workload.has_quota_reservation and not workload.is_queued
    assert (workload.checks[0].state, workload.checks[0].retries) == ("Pending", 1)
    assert plan_for(obj, world).wake_at == 34
    assert Workload.parse(at_rest(obj, world, 34)).is_queued


def test_an_approval_that_comes_during_an_eviction_is_not_carried_to_the_next_reservation():
    obj = running(condition("Evicted", True, "Preempted"), admissionChecks=[check("Ready")])
    obj = at_rest(obj, context(checked=True, owner=STOPPED))
    assert Workload.parse(obj).checks[0].state == "Pending"


def test_a_preemption_names_its_reason_and_is_counted():
    obj = running(READY)
    decision = Evict(Workload.parse(obj), "NodeFailures", "a node failed")
    (write,) = plan_for(obj, context(decision=decision)).writes
    assert Workload.parse(after(obj, write)).evictions == {("NodeFailures", ""): 1}
    assert [event.reason for event in write.events] == ["EvictedDueToNodeFailures"]


def test_a_field_that_another_manager_shares_is_removed_by_a_merge_patch():
    entry = {"manager": "restore", "operation": "Update"}
    metadata = {"managedFields": [entry | {"fieldsV1": {"f:status": {"f:admission": {}}}}]}
    obj = running(condition("Evicted", True, "Preempted"), metadata=metadata)
    (write,) = plan_for(obj, context(owner=STOPPED)).writes
    assert write.verb == "patch" and write.body["status"]["admission"] is None


FINALIZERS = {
    "running": (running(READY, metadata=IN_USE), RUNNING, True),
    "deleted while its pods run": (running(READY, metadata=DELETING), RUNNING, True),
    "deleted and stopped": (running(metadata=DELETING), STOPPED, False),
    "finished": (running(condition("Finished"), metadata=IN_USE), RUNNING, False),
    "deleted, with no owner": (running(metadata=DELETING), None, False),
}


@pytest.mark.parametrize(("obj", "owner", "kept"), FINALIZERS.values(), ids=FINALIZERS)
def test_the_finalizer_stays_while_pods_may_run(obj, owner, kept):
    assert ("finalizers" in at_rest(obj, context(owner=owner))["metadata"]) is kept


def test_reclaimed_pods_are_not_taken_back_while_quota_is_reserved():
    fields = {"spec": {"count": 3}, "reclaimablePods": [{"name": "main", "count": 2}]}
    world = context(owner=OwnerReport(ready=True, reclaimable={"main": 1}))
    assert Workload.parse(at_rest(running(READY, **fields), world)).reclaimable == {"main": 2}
    assert Workload.parse(at_rest(waiting(**fields), world)).reclaimable == {"main": 1}


def test_a_finished_workload_is_deleted_after_its_retention():
    obj = running(condition("Finished", at=10))
    world = context(settings=Settings(retain_finished=60))
    assert plan_for(obj, world, 69).wake_at == 70
    assert [write.verb for write in plan_for(obj, world, 70).writes] == ["delete"]
