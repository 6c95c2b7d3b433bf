"""Reservations beside other ClusterQueues of a cohort."""

import pytest

from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, group
from tests.scheduling.timed_rig import TimedRig


def cohort(settings=None, pool=None, **nominal):
    """Queue `main` reserves after an hour."""
    rig = TimedRig(settings)
    rig.cohort("all", pool)
    for name, cpu in nominal.items():
        rig.queue(name, cpu, "all", after="1h" if name == "main" else None)
    return rig


@pytest.mark.parametrize(("limit", "starts"), [(2, True), (20, False), (None, False)])
def test_a_borrower_passes_only_if_it_ends_in_time(limit, starts):
    rig = cohort(main=8, other=0)
    rig.job("running", 4, 10, "other")
    rig.job("big", 8)
    rig.wait(1)
    assert rig.job("borrower", 2, limit, "other") is starts
    rig.finish("running")
    assert ("big" in rig.reserving()) is not starts


def test_a_lender_gets_its_own_quota_and_no_more():
    rig = cohort(main=4, other=4)
    rig.job("running", 2, 10)
    rig.job("big", 8)
    rig.wait(1)
    assert rig.job("owed", 4, None, "other")
    assert not rig.job("borrower", 1, None, "other")
    assert not rig.job("ours", 1)


def test_a_lender_may_preempt_its_own_work_although_the_held_room_is_free():
    rig = cohort(main=4)
    rig.queue("other", 4, "all", preemption=OWN_LOWER)
    rig.job("low", 4, None, "other", priority=-5)
    rig.job("running", 1, 10)
    rig.job("big", 4)
    rig.wait(1)
    rig.job("high", 3, None, "other")
    rig.settle()
    assert rig.reserving() == {"running", "high", "big"}


def test_a_lender_reclaims_from_the_reserving_queue():
    rig = cohort(main=4)
    rig.queue("other", 4, "all", preemption=RECLAIM_ANY)
    rig.job("running", 7, 10)
    rig.job("big", 8)
    rig.wait(1)
    rig.job("owed", 4, None, "other")
    rig.settle()
    assert rig.reserving() == {"owed"}


def test_the_quota_of_a_cohort_is_owed_to_the_queues_below_it():
    rig = cohort(main=4)
    rig.cohort("lab", 4, "all")
    for name in "x", "y":
        rig.queue(name, 0, "lab")
    rig.job("running", 2, 10)
    rig.job("big", 8)
    rig.wait(1)
    rig.job("first", 3, None, "x", run=False)
    rig.job("second", 3, None, "y")
    assert rig.reserving() == {"running", "first"}


def test_the_idle_quota_of_a_lender_is_not_spare_for_a_job_that_can_do_without_it():
    rig = cohort(main=8, other=8)
    rig.job("running", 8, 10)
    rig.job("theirs", 2, None, "other")
    rig.job("big", 8)
    rig.wait(1)
    assert not rig.job("long", 6)
    assert rig.job("the lender returns", 6, None, "other")
    rig.finish("running")
    assert "big" in rig.reserving()


def test_no_more_than_the_request_is_held():
    rig = cohort(idle=100, other=0)
    limited = [group(default={"cpu": {"nominalQuota": 8, "borrowingLimit": 0}})]
    rig.queue("main", None, "all", after="1h", resourceGroups=limited)
    rig.job("running", 4, 10)
    rig.job("big", 8)
    rig.wait(1)
    assert rig.job("borrower", 100, None, "other")
    assert not rig.job("one more", 1, None, "other")


def test_a_lending_limit_keeps_the_room_and_so_nothing_is_held_from_borrowers():
    rig = cohort(idle=4, other=0)
    kept = {"nominalQuota": 8, "lendingLimit": 0, "borrowingLimit": 0}
    rig.queue("main", None, "all", after="1h", resourceGroups=[group(default={"cpu": kept})])
    rig.job("running", 4)
    rig.job("big", 8)
    rig.wait(1)
    assert rig.job("borrower", 4, None, "other")


def test_borrowers_of_one_cycle_do_not_count_on_the_same_spare_room():
    rig = cohort(main=10, x=0, y=0)
    rig.job("running", 6, 10)
    rig.job("big", 8)
    rig.wait(1)
    rig.job("first", 2, None, "x", run=False)
    rig.job("second", 2, None, "y")
    assert rig.reserving() == {"running", "first"}


@pytest.mark.parametrize("limit", [None, 5])
def test_a_queue_is_not_kept_idle_for_quota_that_its_lender_keeps_busy(limit):
    rig = cohort(main=4, other=2)
    rig.job("theirs 1", 1, limit, "other")
    rig.job("big", 6)
    rig.wait(1.5)
    assert not rig.job("small", 4)
    rig.job("theirs 2", 1, limit, "other")
    rig.finish("theirs 1")
    assert rig.reserved_for() == "big"
    rig.wait(1)
    rig.job("theirs 3", 1, limit, "other")
    assert "small" in rig.reserving()
    rig.finish("theirs 3")
    assert rig.reserved_for() == "big"


def test_late_work_of_a_lender_that_ends_in_time_leaves_the_reservation_alone():
    rig = cohort(main=4, other=2)
    rig.job("running", 1, 10)
    rig.job("big", 6)
    rig.wait(5)
    assert rig.job("theirs", 1, 1, "other")
    assert rig.reserved_for() == "big"


def test_a_queue_is_not_kept_idle_for_a_fair_share_that_another_keeps_busy():
    rig = cohort(FAIR, pool=8, main=0, other=0)
    rig.job("theirs 1", 1, None, "other")
    rig.job("big", 8)
    rig.wait(3)
    assert not rig.job("small", 4)
    rig.job("theirs 2", 1, None, "other")
    assert "small" in rig.reserving()


def test_a_borrower_does_not_slip_in_between_one_reservation_and_the_next():
    rig = cohort(main=8, other=0)
    for name, cpu in ("running", 8), ("first", 2), ("second", 6):
        rig.job(name, cpu)
    rig.job("borrower", 3, None, "other")
    rig.wait(1)
    rig.finish("running")
    assert rig.reserving() == {"first", "second"}


def test_two_jobs_that_each_need_the_whole_cohort_start_one_after_the_other():
    rig = cohort(main=4)
    rig.queue("other", 4, "all", after="1h")
    rig.job("running", 2, 10)
    rig.job("second", 8, None, "other")
    rig.edit("second", [("Requeued", True, "")])
    rig.job("first", 8)
    rig.now += 5
    rig.edit("second", [("Requeued", True, "")])
    rig.wait(1)
    assert not rig.job("small", 5)
    rig.finish("running")
    assert rig.reserving() == {"first"}
    rig.finish("first")
    assert rig.reserving() == {"second"}


def test_older_overdue_borrowers_do_not_pass_a_job_within_its_own_quota():
    rig = cohort(main=4)
    rig.queue("other", 0, "all", after="1h")
    for number in range(12):
        rig.job(f"old {number}", 1, None, "other")
    rig.job("big", 4)
    rig.wait(1)
    for number in range(4):
        rig.finish(f"old {number}")
    assert rig.reserving() == {"big"}


def test_a_reservation_of_borrowed_quota_lets_older_work_of_other_queues_go_first():
    rig = cohort(pool=4, main=0, other=0)
    rig.job("running", 4, None, "other")
    rig.job("older", 2, None, "other")
    rig.job("big", 4)
    rig.job("newer", 2, None, "other")
    rig.wait(1)
    rig.finish("running")
    assert rig.reserving() == {"older"}


def test_short_jobs_fill_room_that_an_earlier_reservation_keeps_idle():
    rig = cohort(pool=10, main=0)
    rig.queue("other", 0, "all", after="1h")
    rig.job("running", 6, 10)
    rig.job("big", 10)
    rig.wait(1)
    rig.job("long", 4, 20, "other")
    rig.wait(1)
    assert rig.reserved_for("other") == "long"
    assert rig.job("short", 4, 1, "other")


@pytest.mark.parametrize(("size", "starts"), [(6, True), (7, False)])
def test_under_fair_sharing_a_queue_is_owed_a_share_as_high_as_the_reserved_job_takes(size, starts):
    rig = cohort(FAIR, pool=20, main=0, other=0)
    rig.job("running", 8, None, "other")
    rig.job("big", 14)
    rig.wait(1)
    assert rig.job("more", size, None, "other") is starts


def test_under_fair_sharing_nobody_is_owed_the_nominal_quota_of_the_reserved_job():
    rig = cohort(FAIR, main=8, other=0)
    rig.job("running", 4)
    rig.job("big", 8)
    rig.wait(1)
    assert not rig.job("borrower", 1, None, "other")


def test_a_strict_fifo_queue_has_its_room_held_from_borrowers():
    rig = cohort(other=0)
    rig.queue("main", 0, "all", after="1h", queueingStrategy="StrictFIFO")
    rig.cohort("all", 8)
    rig.job("running", 4, 10)
    rig.job("big", 8)
    rig.wait(1)
    assert not rig.job("borrower", 2, None, "other")
    assert not rig.job("ours", 1, 1)
    assert rig.job("short borrower", 2, 1, "other")
