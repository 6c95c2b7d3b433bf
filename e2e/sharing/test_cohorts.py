"""ClusterQueues in one cohort tree use each other's idle quota, within the limits they set."""

import pytest

from e2e.support.basics import flavor_of
from e2e.support.sharing import cohort, quota, start, usage, wait_in_line
from e2e.support.waiting import eventually
from e2e.support.world import condition
from pykueue.sandbox.client import RequestError


def test_a_queue_borrows_what_its_cohort_leaves_idle_and_no_more(world):
    """No Cohort object is needed: naming the same cohort is enough."""
    borrower = world.queue("a", cpu=2, cohort="all")
    lender = world.queue("b", cpu=3, cohort="all")
    world.queue("outsider", cpu=10, cohort="other")
    own = start(world, "own", "b", cpu=1)
    start(world, "big", "a", cpu=4)
    eventually(lambda: usage(world, borrower) == ("4", "2"))
    eventually(lambda: usage(world, lender) == ("1", "0"))
    more = world.workload("more", "a", cpu=1)
    world.stays_pending(more)
    world.finish(own)
    world.admitted(more)
    eventually(lambda: usage(world, borrower) == ("5", "3"))


def test_a_queue_borrows_only_the_flavors_that_it_lists(world):
    world.queue("lender", quotas={"spot": {"cpu": 4}}, cohort="all")
    world.queue("unlisted", quotas={"reserved": {"cpu": 1}}, cohort="all")
    world.queue("listed", quotas={"reserved": {"cpu": 0}, "spot": {"cpu": 0}}, cohort="all")
    world.stays_pending(world.workload("refused", "unlisted", cpu=2))
    assert flavor_of(world, world.workload("served", "listed", cpu=2)) == "spot"


def test_a_borrowing_limit_caps_usage_above_the_nominal_quota(world):
    world.queue("a", cpu=quota(2, borrowingLimit=1), cohort="all")
    world.queue("b", cpu=10, cohort="all")
    first = start(world, "first", "a", cpu=3)
    second = world.workload("second", "a", cpu="100m")
    world.stays_pending(second)
    world.finish(first)
    world.admitted(second)


def test_a_lending_limit_keeps_the_rest_for_the_owner(world):
    world.queue("a", cpu=1, cohort="all")
    world.queue("b", cpu=quota(5, lendingLimit=2), cohort="all")
    start(world, "borrows", "a", cpu=3)
    world.stays_pending(world.workload("more", "a", cpu=1))
    start(world, "kept", "b", cpu=3)
    world.stays_pending(world.workload("lent-out", "b", cpu=1))


def test_an_owner_uses_its_unlendable_quota_first(world):
    world.queue("a", cpu=0, cohort="all")
    world.queue("b", cpu=quota(5, lendingLimit=2), cohort="all")
    start(world, "own", "b", cpu=3)
    start(world, "borrows", "a", cpu=2)


def test_a_cohorts_own_quota_adds_to_that_of_its_queues(world):
    cohort(world, "all", cpu=3)
    queue = world.queue("a", cpu=1, cohort="all")
    world.queue("b", cpu=1, cohort="all")
    start(world, "everything", "a", cpu=5)
    eventually(lambda: usage(world, queue) == ("5", "4"))
    world.stays_pending(world.workload("more", "b"))


def test_quota_freed_in_one_branch_wakes_work_in_another(world):
    cohort(world, "left", parent="root")
    cohort(world, "right", parent="root")
    cohort(world, "deep", parent="right")
    world.queue("a", cpu=0, cohort="left")
    world.queue("b", cpu=4, cohort="deep")
    own = start(world, "own", "b", cpu=2)
    far = wait_in_line(world, "far", "a", cpu=4)
    world.finish(own)
    world.admitted(far)


def test_a_cohorts_borrowing_limit_binds_its_queues_together(world):
    cohort(world, "root", cpu=10)
    cohort(world, "team", cpu=quota(1, borrowingLimit=2), parent="root")
    world.queue("a", cpu=1, cohort="team")
    world.queue("b", cpu=0, cohort="team")
    world.queue("outside", cpu=0, cohort="root")
    start(world, "a", "a", cpu=2)
    start(world, "b", "b", cpu=2)
    world.stays_pending(world.workload("more", "a"))
    start(world, "rest", "outside", cpu=8)


def test_a_cohorts_lending_limit_keeps_quota_inside_its_subtree(world):
    cohort(world, "team", cpu=quota(0, lendingLimit=1), parent="root")
    world.queue("owner", cpu=4, cohort="team")
    world.queue("sibling", cpu=0, cohort="team")
    world.queue("outside", cpu=0, cohort="root")
    start(world, "allowed", "outside", cpu=1)
    world.stays_pending(world.workload("more", "outside"))
    start(world, "inside", "sibling", cpu=3)


def test_work_within_its_nominal_quota_goes_before_more_urgent_work_that_borrows(world):
    world.queue("owner", cpu=2, cohort="all")
    world.queue("guest", cpu=0, cohort="all")
    blocker = start(world, "blocker", "guest", cpu=2)
    urgent = wait_in_line(world, "urgent", "guest", cpu=2, priority=100)
    entitled = wait_in_line(world, "entitled", "owner", cpu=2)
    world.finish(blocker)
    world.admitted(entitled)
    world.stays_pending(urgent)


def test_limits_that_can_mean_nothing_are_refused(world):
    with pytest.raises(RequestError, match="borrowingLimit"):
        world.queue("alone", cpu=quota(2, borrowingLimit=1))
    with pytest.raises(RequestError, match="lendingLimit"):
        world.queue("alone", cpu=quota(2, lendingLimit=1))
    with pytest.raises(RequestError, match="lendingLimit"):
        world.queue("generous", cpu=quota(2, lendingLimit=3), cohort="all")
    with pytest.raises(RequestError, match="borrowingLimit"):
        cohort(world, "root", cpu=quota(2, borrowingLimit=1))
    with pytest.raises(RequestError, match="fairSharing"):
        cohort(world, "negative", weight="-1")
    cohort(world, "child", cpu=quota(2, borrowingLimit=1, lendingLimit=3), parent="root")


def close_a_cycle(world):
    """A working queue under two cohorts, which then become each other's parent."""
    top = cohort(world, "top")
    cohort(world, "bottom", parent="top")
    queue = world.queue("caught", cpu=2, cohort="bottom")
    running = start(world, "running", "caught")
    world.kube.patch(top, {"spec": {"parentName": world.name("bottom")}})
    world.queue("unrelated", cohort="elsewhere")
    return top, queue, running


def test_a_cycle_of_cohorts_halts_only_its_own_queues_until_it_is_broken(world):
    top, _, running = close_a_cycle(world)
    start(world, "free", "unrelated")
    halted = world.workload("halted", "caught")
    world.stays_pending(halted)
    assert not world.has(running, "Evicted")
    world.kube.patch(top, {"spec": {"parentName": None}})
    world.admitted(halted)


@pytest.mark.beyond
def test_a_queue_under_a_cycle_of_cohorts_says_why_it_is_inactive(world):
    top, queue, _ = close_a_cycle(world)
    eventually(lambda: not world.has(queue, "Active"), 10)
    assert condition(world.kube.get(queue), "Active")["reason"] == "CohortCycleDetected"
    world.kube.patch(top, {"spec": {"parentName": None}})
    eventually(lambda: world.has(queue, "Active"))
