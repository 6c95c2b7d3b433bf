"""min-run-time and non-preemptible classes, as the scheduler applies them."""

import pytest

from pykueue.api import kinds, names
from pykueue.api.records.workload import PriorityClassRef
from pykueue.core.decisions import Evict
from pykueue.scheduling import evaluator
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, Rig, group, pods
from tests.scheduling.test_properties import restarted

MINUTE = {names.MIN_RUN_TIME_ANNOTATION: "1m"}
FIXED = PriorityClassRef(names.GROUP, "WorkloadPriorityClass", "fixed")
WHILE_BORROWING = RECLAIM_ANY | {"borrowWithinCohort": {"policy": "LowerPriority"}}


def lab(settings=None, lender=RECLAIM_ANY, annotations=MINUTE, own=0, **spec):
    """A lender with 8 CPUs, and a borrower with `own`."""
    rig = Rig(settings)
    rig.queue("lender", cpu=8, cohort="lab", preemption=lender)
    rig.queue("borrower", cpu=own, cohort="lab", annotations=annotations, **spec)
    set_class(rig, "false")
    return rig


def set_class(rig, preemptible):
    annotations = {names.PREEMPTIBLE_ANNOTATION: preemptible}
    rig.put(kinds.WORKLOAD_PRIORITY_CLASS, FIXED.name, annotations=annotations)


def submit_fixed(rig, name, *args, ref=FIXED, **kwargs):
    rig.add(name, *args, **kwargs)
    rig.edit(name, priority_class=ref)
    rig.run()


def wait(rig, seconds):
    """Let time pass, and run the scheduler only when it has asked for that."""
    until = rig.now + seconds
    while (wake := rig.scheduler.next_wake()) and wake <= until:
        rig.now = max(rig.now, wake)
        rig.run()
    rig.now = until


def causes(rig, name):
    return [each.cause for each in rig.scheduler.explain(name).obstacles]


KINDS_OF_PREEMPTION = {
    "InClusterQueue": (None, RECLAIM_ANY, "borrower", 8),
    "InCohortReclamation": (None, RECLAIM_ANY, "lender", 8),
    "InCohortReclaimWhileBorrowing": (None, WHILE_BORROWING, "other", 8),
    "InCohortFairSharing": (FAIR, RECLAIM_ANY, "other", 2),
}


@pytest.mark.parametrize("reason", KINDS_OF_PREEMPTION)
def test_every_kind_of_preemption_waits_until_a_second_after_the_time(reason):
    settings, policy, queue, cpu = KINDS_OF_PREEMPTION[reason]
    rig = lab(settings, preemption=OWN_LOWER | {"borrowWithinCohort": {"policy": "LowerPriority"}})
    rig.queue("other", cpu=0, cohort="lab", preemption=policy)
    rig.submit("victim", "borrower", cpu=8)
    admitted = rig.now
    rig.submit("urgent", queue, cpu=cpu, priority=5)
    assert "pykueue/min-run-time" in rig.scheduler.pending_reason("urgent").message
    assert rig.scheduler.explain("urgent").may_preempt_at == admitted + 61
    wait(rig, 59)
    assert not rig.evicted()
    wait(rig, 1)
    assert rig.evicted() == {"victim": reason}


def test_the_setting_of_the_preemptors_queue_protects_nobody_else_and_sets_no_timer():
    rig = lab(annotations=None)
    rig.queue("lender", cpu=8, cohort="lab", preemption=RECLAIM_ANY, annotations=MINUTE)
    rig.submit("victim", "borrower", cpu=8)
    assert rig.scheduler.next_wake() is None
    rig.submit("owner", "lender", cpu=8)
    assert list(rig.evicted()) == ["victim"]


@pytest.mark.parametrize(("cpu", "victims"), [(4, ["old"]), (8, [])])
def test_unprotected_victims_are_taken_only_if_they_are_enough(cpu, victims):
    rig = lab()
    rig.submit("old", "borrower", cpu=4, priority=9)
    wait(rig, 100)
    rig.submit("new", "borrower", cpu=4)
    rig.submit("owner", "lender", cpu=cpu)
    assert list(rig.evicted()) == victims


def test_a_protected_workload_that_is_releasing_anyway_counts():
    rig = lab()
    rig.submit("old", "borrower", cpu=4)
    wait(rig, 100)
    rig.submit("new", "borrower", cpu=4)
    rig.submit("owner", "lender", cpu=8)
    rig.edit("new", active=False)
    rig.run()
    assert list(rig.evicted()) == ["old"]


def test_the_time_starts_again_at_each_admission_and_survives_a_restart():
    rig = lab()
    rig.submit("victim", "borrower", cpu=8)
    rig.submit("first", "lender", cpu=8)
    wait(rig, 100)
    rig.settle()
    rig.finish("first")
    readmitted = rig.now
    rig.submit("second", "lender", cpu=8)
    fresh = restarted(rig)
    assert not fresh.decide()
    assert fresh.scheduler.next_wake() == readmitted + 61


def test_an_admission_that_is_only_assumed_is_protected_even_if_its_write_is_slow():
    rig = lab()
    rig.add("victim", "borrower", cpu=8)
    [reserve] = rig.decide()
    rig.add("owner", "lender", cpu=8)
    assert not rig.decide()
    rig.now += 100
    assert not rig.decide()  # The eviction has to wait for that write.
    rig.write(reserve)
    wait(rig, 60)
    rig.run()
    assert not rig.evicted()
    wait(rig, 1)
    assert list(rig.evicted()) == ["victim"]


@pytest.mark.parametrize(("admitted_after", "safe_for"), [(None, 61), (40, 101)])
def test_behind_a_check_the_time_counts_from_the_quota_and_then_anew(admitted_after, safe_for):
    rig = lab()
    rig.submit("victim", "borrower", cpu=8)
    reserved = rig.now
    rig.edit("victim", [("Admitted", False, "")])
    if admitted_after:
        wait(rig, admitted_after)
        rig.edit("victim", [("Admitted", True, "")])
    assert rig.scheduler.next_wake() == reserved + safe_for


def test_an_edit_of_the_annotation_applies_to_running_work():
    rig = lab(annotations=None)
    rig.submit("victim", "borrower", cpu=8)
    rig.queue("borrower", cpu=0, cohort="lab", annotations=MINUTE)
    rig.submit("owner", "lender", cpu=8)
    assert not rig.evicted()
    rig.queue("borrower", cpu=0, cohort="lab")
    rig.run()
    assert list(rig.evicted()) == ["victim"]
    assert rig.scheduler.next_wake() is None


def test_the_time_that_is_told_is_that_of_the_victims_that_will_do_first():
    rig = lab()
    rig.submit("w0", "borrower", cpu=1)
    first = rig.now
    for n in range(1, 8):
        wait(rig, 4)
        rig.submit(f"w{n}", "borrower", cpu=1)
    rig.submit("owner", "lender", cpu=2)
    told = rig.scheduler.explain("owner")
    assert {each.meta.name for each in told.protected} == {"w0", "w1"}
    assert told.may_preempt_at == first + 5 + 61
    wait(rig, told.may_preempt_at - rig.now)
    assert list(rig.evicted()) == ["w0", "w1"]


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
@pytest.mark.parametrize("queue", ["lender", "borrower"])
def test_a_stream_of_short_protected_jobs_does_not_starve_a_preemptor(queue, strategy):
    rig = lab(own=0 if queue == "lender" else 8, preemption=OWN_LOWER)
    if queue == "lender":
        rig.queue("lender", cpu=8, cohort="lab", preemption=RECLAIM_ANY, queueingStrategy=strategy)
    else:
        rig.drop(kinds.CLUSTER_QUEUE, "lender")
    for n in range(10):
        rig.submit(f"short{n}", "borrower", cpu=4)
    rig.submit("big", queue, cpu=8, priority=5)
    rig.finish("short0")
    assert rig.reserving() == {"short1"}
    assert causes(rig, "short2") == [Cause.KEPT_FOR_PREEMPTOR]
    rig.finish("short1")
    assert rig.reserving() == {"big"}


def test_only_work_that_would_delay_a_waiting_preemptor_is_kept_out():
    rig = lab()
    rig.queue("unprotected", cpu=0, cohort="lab")
    rig.submit("victim", "borrower", cpu=4)
    rig.submit("owner", "lender", cpu=6)
    rig.submit("too-much", "borrower", cpu=3)
    rig.submit("spare", "borrower", cpu=2)
    rig.submit("evictable", "unprotected", cpu=2)
    assert rig.reserving() == {"victim", "spare", "evictable"}
    wait(rig, 57)
    assert set(rig.evicted()) == {"victim", "evictable"}


@pytest.mark.parametrize(
    "give_up",
    [
        lambda rig: rig.delete("owner"),
        lambda rig: rig.queue("lender", cpu=8, cohort="lab"),
        lambda rig: rig.put(
            kinds.LOCAL_QUEUE, "lender", {"clusterQueue": "lender", "stopPolicy": "Hold"}
        ),
    ],
    ids=["deleted", "may not reclaim", "stopped"],
)
def test_room_is_kept_only_while_the_preemptor_waits(give_up):
    rig = lab()
    rig.submit("victim", "borrower", cpu=4)
    rig.submit("owner", "lender", cpu=8)
    rig.submit("next", "borrower", cpu=4)
    assert rig.reserving() == {"victim"}
    give_up(rig)
    rig.run()
    assert rig.reserving() == {"victim", "next"}


@pytest.mark.parametrize("fixed", [False, True], ids=["kept out", "may not borrow"])
def test_a_release_does_not_have_every_request_evaluated_again(fixed, monkeypatch):
    rig = lab(own=1)
    rig.submit("victim", "borrower", cpu=2)
    rig.submit("ends", "borrower", cpu="100m")
    if not fixed:
        rig.submit("owner", "lender", cpu=8)
    for n in range(200):
        rig.add(f"w{n}", "borrower", cpu=f"{(500 if fixed else 1500) + n}m")
        rig.edit(f"w{n}", priority_class=FIXED if fixed else None)
    rig.run()
    evaluated, evaluate = [], evaluator.Evaluator.evaluate
    monkeypatch.setattr(
        evaluator.Evaluator, "evaluate", lambda *args: evaluated.append(1) or evaluate(*args)
    )
    rig.finish("ends")
    assert rig.reserving() == {"victim"}
    assert len(evaluated) < 5


def test_a_non_preemptible_workload_waits_for_nominal_quota_while_its_equal_borrows():
    rig = lab(annotations=None, own=4)
    submit_fixed(rig, "first", "borrower", cpu=3)
    submit_fixed(rig, "second", "borrower", cpu=3)
    rig.submit("plain", "borrower", cpu=3)
    assert rig.reserving() == {"first", "plain"}
    assert causes(rig, "second") == [Cause.QUOTA, Cause.MAY_NOT_BORROW]
    rig.finish("first")
    assert rig.reserving() == {"plain"}
    rig.finish("plain")
    assert rig.reserving() == {"second"}


@pytest.mark.parametrize("settings", [None, FAIR])
def test_it_preempts_in_its_own_queue_rather_than_borrow_and_is_never_preempted(settings):
    rig = lab(settings, annotations=None, own=4, preemption=OWN_LOWER)
    rig.submit("low", "borrower", cpu=3)
    submit_fixed(rig, "fixed", "borrower", cpu=4, priority=1)
    rig.settle()
    assert rig.evictions == [("low", "InClusterQueue")]
    assert rig.reserving() == {"fixed", "low"}
    rig.submit("owner", "lender", cpu=8)
    rig.submit("urgent", "borrower", cpu=4, priority=9)
    rig.settle()
    assert rig.reserving() == {"fixed", "owner"}


def test_it_takes_the_flavor_and_the_pods_that_its_queue_owns():
    rig = Rig()
    set_class(rig, "false")
    rig.queue("lender", cohort="lab", resourceGroups=[group(spot={"cpu": 9}, own={"cpu": 9})])
    rig.queue("main", cohort="lab", resourceGroups=[group(spot={"cpu": 0}, own={"cpu": 3})])
    submit_fixed(rig, "fixed", sets=[pods(5, minCount=2)])
    [assignment] = rig.workloads["fixed"].admission.assignments
    assert (assignment.count, assignment.flavors) == (3, {"cpu": "own"})


def test_a_scale_up_may_not_borrow_either():
    rig = lab(annotations=None, own=4)
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db"}
    submit_fixed(rig, "db", "borrower", sets=[pods(3)], ownerReferences=[owner])
    pod_set = type(rig.workloads["db"].pod_sets[0])
    for wanted, got in (5, 3), (4, 4):
        rig.edit("db", pod_sets=(pod_set.parse(pods(wanted)),))
        rig.run()
        assert rig.workloads["db"].admission.assignments[0].count == got


@pytest.mark.parametrize(
    "undo",
    [
        lambda rig: set_class(rig, "true"),
        lambda rig: rig.drop(kinds.WORKLOAD_PRIORITY_CLASS, "fixed"),
    ],
    ids=["preemptible", "deleted"],
)
def test_an_edit_of_the_class_applies_to_what_runs_and_to_what_waits(undo):
    rig = lab(annotations=None, own=4, preemption=OWN_LOWER)
    submit_fixed(rig, "runs", "borrower", cpu=4)
    submit_fixed(rig, "too-big", "borrower", cpu=8)
    assert not rig.scheduler.explain("too-big").could_ever_fit
    undo(rig)
    rig.run()
    assert rig.reserving() == {"runs", "too-big"}
    rig.add("urgent", "borrower", cpu=4, priority=1)
    rig.edit("too-big", priority=5)
    assert [(type(each), each.workload.meta.name) for each in rig.decide()] == [(Evict, "runs")]


def test_a_bad_value_protects_and_a_pod_priority_class_of_that_name_does_not():
    rig = lab(annotations=None)
    set_class(rig, "False")
    submit_fixed(rig, "fixed", "borrower")
    of_pods = PriorityClassRef("scheduling.k8s.io", "PriorityClass", FIXED.name)
    submit_fixed(rig, "plain", "borrower", ref=of_pods)
    assert rig.reserving() == {"plain"}
    rig.submit("owner", "lender", cpu=8)
    assert list(rig.evicted()) == ["plain"]


def test_its_reservation_holds_its_queues_own_quota_although_more_could_be_borrowed():
    rig = lab(annotations={names.RESERVE_AFTER_ANNOTATION: "10s"}, own=4)
    rig.submit("first", "borrower", cpu=2)
    submit_fixed(rig, "fixed", "borrower", cpu=4)
    wait(rig, 20)
    rig.submit("later", "borrower", cpu=2)
    rig.finish("first")
    assert rig.reserving() == {"fixed", "later"}


def test_room_stays_kept_through_a_restart_although_the_preemptor_is_not_the_first_head():
    rig = lab()
    rig.submit("victim", "borrower", cpu=4)
    for cpu in 10, 11, 12:
        rig.submit(f"too-big-{cpu}", "lender", cpu=cpu)
    rig.submit("owner", "lender", cpu=8)
    rig.submit("next", "borrower", cpu=4)
    assert not restarted(rig).decide()
    rig.queue("borrower", cpu=1, cohort="lab", annotations=MINUTE)
    rig.run()
    assert rig.reserving() == {"victim"}
