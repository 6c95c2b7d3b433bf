"""From every state there is a way to running, and the lifecycle never turns `spec.active` on.

The states are every combination of the values below, whether or not we would ever write it: Kueue,
other controllers and people write Workloads too. The world cooperates: the scheduler gives quota,
the owner follows its Workload, checks pass, and a person reactivates what has come to rest.
"""

import itertools

import pytest

from pykueue.api.objects import merged
from pykueue.api.records.admission import Admission
from pykueue.api.records.workload import Workload
from pykueue.api.settings import PodsReadySettings, Settings
from pykueue.api.times import format_time
from pykueue.core.decisions import Reserve
from pykueue.core.owner import Because, OwnerReport
from pykueue.lifecycle import step
from tests.lifecycle.states import (
    ADMISSION,
    after,
    check,
    condition,
    context,
    reserved,
    running,
    waiting,
)

NOW, LIMIT = 100, 1000
WORLD = context(
    checked=True,
    settings=Settings(pods_ready=PodsReadySettings(50, 50, backoff_limit=1, backoff_base=5)),
)
GRANT = Admission.parse(ADMISSION, {})
REASONS = [
    "Preempted",
    "PodsReadyTimeout",
    "ClusterQueueStopped",
    "Deactivated",
    "DeactivatedDueToMaximumExecutionTimeExceeded",
]
EVICTIONS = [
    (),
    (condition("Requeued", False, "Inadmissible"),),
    *((condition("Evicted", True, reason),) for reason in REASONS),
    *((condition("Evicted", True, r), condition("Requeued", False, r)) for r in REASONS),
    (condition("Evicted", True, "Preempted"), condition("Requeued", True, "Preempted")),
]
TARGETS = [(), (condition("DeactivationTarget", True, "AdmissionCheck"),)]
READINESS = [(), (condition("PodsReady"),), (condition("PodsReady", False, "WaitForRecovery"),)]
CHECKS = ["Pending", "Ready", "Retry", "Rejected"]
HISTORIES = [
    {},
    {"requeueState": {"count": 1, "requeueAt": format_time(NOW + 30)}},
    {"accumulatedPastExecutionTimeSeconds": LIMIT},
]


def on_hold(*conditions, **fields):
    return waiting(condition("QuotaReserved", False, "OnHold"), *conditions, **fields)


def states(make_workload):
    choices = [True, False], EVICTIONS, TARGETS, READINESS, CHECKS, HISTORIES
    for active, eviction, target, readiness, check_state, history in itertools.product(*choices):
        spec = {"active": active, "maximumExecutionTimeSeconds": LIMIT}
        checks = [check(check_state, NOW, requeueAfterSeconds=10)]
        yield make_workload(
            *eviction, *target, *readiness, spec=spec, admissionChecks=checks, **history
        )


def walk_to_running(obj, known_good):
    now, reactivations, path = NOW, 0, []
    for _ in range(40):
        workload = Workload.parse(obj)
        path.append(signature(workload, now))
        if path[-1] in known_good:
            return known_good.update(path)
        owner = OwnerReport(stopped=not workload.may_run_pods, ready=workload.may_run_pods)
        decision = Reserve(workload, GRANT) if workload.is_queued else None
        plan = step.next_step(workload, WORLD._replace(owner=owner, decision=decision), now).plan
        if plan.writes:
            obj = after(obj, plan.writes[0])
            assert workload.active or not obj["spec"]["active"], "we reactivated it"
        elif workload.may_run_pods and workload.is_true("PodsReady"):
            return known_good.update(path)
        elif workload.has_quota_reservation and workload.checks[0].state == "Pending":
            obj = merged(obj, {"status": {"admissionChecks": [check("Ready", now)]}})
        elif not workload.active and not workload.has_quota_reservation:
            obj, reactivations = merged(obj, {"spec": {"active": True}}), reactivations + 1
            assert reactivations <= 2, "deactivated for one cause again and again"
        else:
            assert plan.wake_at, f"dead end: {obj['status']}"
            now = plan.wake_at
    raise AssertionError(f"it goes round in circles: {obj['status']}")


def signature(workload, now):
    conditions = sorted(
        (c.type, c.status, c.reason, c.changed_at) for c in workload.conditions.values()
    )
    checks = [(each.state, each.requeue_after) for each in workload.checks]
    history = workload.requeue_count, workload.requeue_at, workload.past_execution_seconds
    return repr((now, workload.active, bool(workload.admission), conditions, checks, history))


@pytest.mark.parametrize("make_workload", [waiting, on_hold, reserved, running])
def test_every_state_leads_to_running(make_workload):
    known_good = set()
    for obj in states(make_workload):
        walk_to_running(obj, known_good)
    assert len(known_good) > len(EVICTIONS) * len(CHECKS)


@pytest.mark.parametrize("make_workload", [waiting, running])
def test_every_state_can_finish_and_then_stays_finished(make_workload):
    over = WORLD._replace(owner=OwnerReport(ended=Because("Succeeded", "")))
    for obj in itertools.islice(states(make_workload), 0, None, 5):
        (write,) = step.next_step(Workload.parse(obj), over, NOW).plan.writes
        finished = Workload.parse(after(obj, write))
        assert (
            finished.is_finished and not finished.is_queued and not finished.has_quota_reservation
        )
        tempted = WORLD._replace(owner=OwnerReport(), decision=Reserve(finished, GRANT))
        assert not step.next_step(finished, tempted, NOW).plan.writes


def test_the_search_notices_a_dead_end(monkeypatch):
    rules = [rule for rule in step._RULES if rule.__name__ != "requeue"]
    monkeypatch.setattr(step, "_RULES", rules)
    stuck = waiting(condition("Requeued", False, "Deactivated"), admissionChecks=[check("Pending")])
    with pytest.raises(AssertionError, match="dead end"):
        walk_to_running(stuck, set())
