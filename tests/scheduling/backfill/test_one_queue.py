"""Reservations and ShortestFirst in a ClusterQueue without a cohort."""

import weakref

import pytest

from pykueue.api import kinds
from pykueue.api.settings import AdmissionFairSharingSettings, Settings
from pykueue.scheduling.backfill.outlook import UNKNOWN
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import OWN_LOWER, group
from tests.scheduling.timed_rig import HOUR, SERVING, TimedRig


def site(limit=10, **spec):
    """Of 10 cpus, 6 run until hour 10. An hour has passed, and so a job of 8 is overdue."""
    rig = TimedRig()
    rig.queue(cpu=10, after="1h", **spec)
    assert rig.job("running", 6, limit)
    assert not rig.job("big", 8, 5)
    rig.wait(1)
    return rig


@pytest.mark.parametrize("spec", [{}, {"preemption": OWN_LOWER}])
@pytest.mark.parametrize(
    ("job", "starts"),
    [
        ({"cpu": 4, "limit": 8}, True),
        ({"cpu": 4, "limit": 9.5}, False),
        ({"cpu": 4}, False),
        ({"cpu": 4, "limit": 8, "grace": 2 * HOUR}, False),
        ({"cpu": 2}, True),
        ({"cpu": 3}, False),
        ({"cpu": 4, "priority": 1}, True),
        ({"cpu": 4, "priority": -1}, False),
    ],
)
def test_a_job_passes_only_if_it_cannot_delay_the_reserved_one(spec, job, starts):
    rig = site(**spec)
    assert rig.job("small", **job) is starts


def test_the_reserved_job_starts_when_it_was_to_and_the_rest_follow():
    rig = site()
    assert rig.reservation().start == rig.end_of("running")
    assert not rig.job("long", 3)
    assert rig.scheduler.explain("long").obstacles[0].cause is Cause.RESERVED
    assert "held for" in rig.scheduler.pending_reason("long").message
    rig.finish("running")
    assert rig.reserving() == {"big"}
    rig.finish("big")
    assert rig.reserving() == {"long"}


def test_nothing_is_held_until_the_job_is_overdue():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("running", 6, 10)
    rig.job("big", 8)
    assert rig.scheduler.next_wake() == rig.now + HOUR
    rig.wait(0.9)
    assert rig.job("small", 3)


def test_spare_room_is_given_out_once():
    rig = site()
    for name in "abc":
        rig.job(name, 1, run=False)
    rig.run()
    assert rig.reserving() == {"running", "a", "b"}


def test_a_short_job_is_not_kept_behind_a_long_one_of_its_size():
    rig = site()
    assert not rig.job("long", 4, 20)
    assert rig.job("short", 4, 1)


def test_without_limits_the_room_is_held_as_it_comes_free():
    rig = site(limit=None)
    assert rig.reservation().start == UNKNOWN
    assert not rig.job("brief", 3, 0.01)
    rig.finish("running")
    assert rig.reserving() == {"big"}


def test_without_limits_those_that_pass_share_what_the_reserved_job_does_not_request():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    for number in range(10):
        rig.job(f"early {number}")
    rig.job("big", 8)
    rig.wait(1)
    for number in range(10):
        rig.job(f"late {number}")
    for number in range(9):
        rig.finish(f"early {number}")
    rig.restart()
    assert rig.reserving() == {"early 9", "late 0", "late 1"}
    rig.finish("late 0")
    rig.finish("early 9")
    assert rig.reserving() == {"big", "late 1", "late 2"}


def test_without_limits_an_older_job_that_started_late_has_not_passed():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    for name, cpu in ("running", 10), ("first", 6), ("second", 8):
        rig.job(name, cpu)
    rig.wait(2)
    rig.finish("running")
    assert rig.job("small", 2)
    assert not rig.job("another", 1)


def test_an_early_end_brings_the_start_forward():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("until 3", 4, 3)
    rig.job("until 20", 4, 20)
    rig.job("big", 10)
    rig.wait(1)
    rig.finish("until 20")
    assert rig.reservation().start == rig.end_of("until 3")
    assert not rig.job("until 10", 2, 9)


@pytest.mark.parametrize("spec", [{}, {"preemption": OWN_LOWER}])
@pytest.mark.parametrize("how", ["deleted", "deactivated", "annotation removed", "limit raised"])
def test_the_room_is_given_out_when_the_reservation_ends_or_moves(spec, how):
    rig = site(**spec)
    assert not rig.job("small", 3, 20)
    if how == "deleted":
        rig.delete("big")
    elif how == "deactivated":
        rig.edit("big", active=False)
    elif how == "annotation removed":
        rig.annotate("main")
    else:
        rig.edit("running", max_execution_seconds=99 * HOUR)
    rig.run()
    assert "small" in rig.reserving()


def test_a_job_that_can_never_fit_holds_nothing_and_the_next_has_the_reservation():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("running", 6, 10)
    rig.job("huge", 11)
    rig.wait(1)
    assert rig.reserved_for() is None
    rig.job("big", 8)
    rig.wait(1)
    assert rig.reserved_for() == "big"


def test_a_job_that_needs_the_room_of_serving_work_holds_nothing_until_that_stops():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("server", 3, meta=SERVING)
    rig.job("running", 3)
    rig.job("big", 8)
    rig.wait(1)
    assert rig.job("small", 1)
    rig.finish("server")
    assert rig.reserved_for() == "big"
    assert not rig.job("another", 2)


def test_a_restart_keeps_the_reservation():
    rig = site()
    rig.job("long", 3)
    start = rig.reservation().start
    rig.restart()
    assert (rig.reserved_for(), rig.reservation().start) == ("big", start)
    assert rig.reserving() == {"running"}


def test_a_job_that_is_queued_again_waits_anew_and_does_not_take_the_reservation():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("running", 6, 10)
    rig.job("old", 8)
    rig.job("big", 8)
    rig.wait(0.5)
    rig.edit("old", [("Requeued", True, "Resumed")])
    rig.wait(2)
    assert rig.reserved_for() == "big"
    rig.finish("running")
    assert rig.reserving() == {"big"}


def test_an_overdue_job_of_a_higher_priority_takes_the_reservation_over():
    rig = site()
    rig.job("urgent", 10, priority=5)
    assert rig.reserved_for() == "big"
    rig.wait(1)
    assert rig.reserved_for() == "urgent"


def test_every_resource_is_held():
    rig = TimedRig()
    rig.queue(resourceGroups=[group(default={"cpu": 10, "memory": 10})], after="1h")
    rig.job("running", limit=10, requests={"cpu": 6, "memory": 1})
    rig.job("big", requests={"cpu": 8, "memory": 8})
    rig.wait(1)
    assert not rig.job("memory hog", requests={"cpu": 1, "memory": 3})
    assert rig.job("modest", requests={"cpu": 1, "memory": 2})


@pytest.mark.parametrize(("limits", "held"), [((5, 3), "b"), ((None, None), "a")])
def test_one_flavor_is_held_and_others_go_to_another(limits, held):
    rig = TimedRig()
    rig.queue(resourceGroups=[group(a={"cpu": 10}, b={"cpu": 10})], after="1h")
    rig.job("on a", 5, limits[0])
    rig.job("on b", 7, limits[1])
    rig.job("big", 10)
    rig.wait(1)
    assert list(rig.reservation().usage) == [(held, "cpu")]
    assert rig.job("small", 3)
    assert rig.flavors("small") != [{"cpu": held}]


def test_under_partial_admission_only_the_fewest_pods_are_held():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h")
    rig.job("running", 6, 10)
    rig.job("big", 1, count=10, minCount=7)
    rig.wait(1)
    assert rig.job("small", 3)
    assert not rig.job("another", 1)


def test_a_job_of_middle_priority_does_not_preempt_its_way_into_the_room():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h", preemption=OWN_LOWER)
    rig.job("running", 6, 10, priority=5)
    rig.job("low", 4, 5)
    rig.job("big", 10, priority=5)
    rig.wait(1)
    rig.job("middle", 4, priority=3)
    assert rig.evictions == []
    rig.job("brief", 4, 1, priority=3)
    assert rig.evicted() == {"low": "InClusterQueue"}


def test_behind_admission_checks_no_job_is_sure_to_end_in_time():
    rig = TimedRig()
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    rig.put(kinds.ADMISSION_CHECK, "slow", {"controllerName": "x"}, active)
    checks = {"admissionChecks": [{"name": "slow"}]}
    rig.queue(cpu=10, after="1h", admissionChecksStrategy=checks)
    rig.job("running", 6, 10)
    rig.job("big", 8)
    rig.wait(1)
    assert not rig.job("short", 4, 1)


def test_shortest_first_orders_a_priority_by_limit_and_then_by_age():
    rig = TimedRig()
    rig.queue(cpu=1, order="ShortestFirst")
    rig.job("running")
    for name, limit, priority in [("none", None, 0), ("5", 5, 0), ("1", 1, 0), ("1b", 1, 0)]:
        rig.job(name, 1, limit, priority=priority)
    rig.job("urgent", 1, 9, priority=1)
    expected = ["urgent", "1", "1b", "5", "none"]
    assert [each.meta.name for each in rig.scheduler.pending("main")] == expected
    assert started_in_turn(rig) == expected


def test_the_order_changes_for_jobs_that_wait_already():
    rig = TimedRig()
    rig.queue(cpu=1)
    for name, limit in ("running", 1), ("long", 5), ("short", 1):
        rig.job(name, 1, limit)
    rig.annotate("main", order="ShortestFirst")
    assert started_in_turn(rig) == ["short", "long"]


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_overdue_jobs_go_first_and_the_oldest_of_them_first(strategy):
    rig = TimedRig()
    rig.queue(cpu=1, after="1h", order="ShortestFirst", queueingStrategy=strategy)
    for name, limit in ("running", 9), ("oldest", 8), ("older", 7):
        rig.job(name, 1, limit)
    rig.wait(1)
    rig.job("long", 1, 5)
    rig.job("short", 1, 1)
    assert started_in_turn(rig) == ["oldest", "older", "short", "long"]


def test_the_gap_goes_to_the_shortest_job_even_if_others_are_overdue():
    rig = TimedRig()
    rig.queue(cpu=10, after="1h", order="ShortestFirst")
    rig.job("running", 6, 10)
    rig.job("filler", 4, 2)
    rig.job("big", 10)
    rig.job("overdue", 4, 5)
    rig.wait(1)
    rig.job("short", 4, 1)
    rig.finish("filler")
    assert rig.reserving() == {"running", "short"}


def test_under_admission_fair_sharing_the_reserved_job_goes_before_a_lighter_user():
    rig = TimedRig(Settings(admission_fair_sharing=AdmissionFairSharingSettings(100 * HOUR)))
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    rig.queue(cpu=10, after="1h", admissionScope=scope, queueingStrategy="StrictFIFO")
    rig.put(kinds.LOCAL_QUEUE, "light", {"clusterQueue": "main"})
    rig.job("running", 6, 10)
    rig.job("big", 8)
    rig.wait(1)
    assert not rig.job("small", 4, queue="light")
    rig.finish("running")
    assert rig.reserving() == {"big"}


def started_in_turn(rig):
    started = []
    rig.finish("running")
    while rig.reserving():
        (name,) = rig.reserving()
        started.append(name)
        rig.finish(name)
    return started


def test_removing_the_annotation_leaves_nothing_of_the_reservation():
    rig = TimedRig()
    rig.queue(cpu=8, after="1h")
    rig.job("running", 4, 5)
    rig.job("big", 8)
    rig.wait(2)
    assert not rig.job("long", 4)
    assert rig.scheduler.what_if("big").meets_reservations()
    rig.annotate("main")
    rig.run()
    assert "long" in rig.reserving()
    assert not rig.scheduler.what_if("big").meets_reservations()
    assert "room is held" not in rig.scheduler.pending_reason("big").message


def test_a_standby_keeps_no_tree_that_an_edit_has_replaced():
    rig = TimedRig()
    rig.queue(cpu=8, after="1h")
    rig.job("running", 8, 1)
    rig.job("waiting", 8, 1)
    trees = weakref.WeakSet()
    for hours in range(2, 20):
        rig.annotate("main", f"{hours}h")
        rig.scheduler.pass_time(rig.now)
        trees.add(rig.scheduler.quota_of("main").tree)
    assert len(trees) == 1
