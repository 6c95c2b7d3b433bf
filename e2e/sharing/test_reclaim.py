"""Preemption across a cohort without fair sharing: taking back quota that was lent."""

import pytest

from e2e.support.sharing import (
    OWN_LOWER,
    RECLAIM_ANY,
    cohort,
    preempts,
    start,
    waits_and_evicts_nobody,
)
from e2e.support.waiting import eventually
from e2e.support.world import is_true

RECLAIMED, WHILE_BORROWING = "InCohortReclamation", "InCohortReclaimWhileBorrowing"


def test_an_owner_takes_its_quota_back_from_any_priority(world):
    world.queue("owner", cpu=2, cohort="all", preemption=RECLAIM_ANY)
    world.queue("guest", cpu=0, cohort="all")
    guest = start(world, "guest", "guest", cpu=2, priority=100)
    owner = world.workload("owner", "owner", cpu=2, priority=1)
    world.release(guest)
    world.admitted(owner)
    world.stays_pending(guest)
    world.finish(owner)
    world.admitted(guest)


def test_an_owner_may_be_limited_to_reclaiming_from_lower_priorities(world):
    world.queue("owner", cpu=2, cohort="all", preemption={"reclaimWithinCohort": "LowerPriority"})
    world.queue("guest", cpu=0, cohort="all")
    start(world, "guest", "guest", cpu=2, priority=5)
    waits_and_evicts_nobody(world, world.workload("equal", "owner", cpu=2, priority=5))
    preempts(world, world.workload("higher", "owner", cpu=2, priority=6), {"guest": RECLAIMED})


def test_reclaiming_leaves_a_queue_alone_once_it_is_within_its_nominal_quota(world):
    world.queue("owner", cpu=2, cohort="all", preemption=RECLAIM_ANY)
    for name in "modest", "first", "second":
        world.queue(name, cpu=1, cohort="all")
    start(world, "modest", "modest", priority=0)
    start(world, "first-low", "first", priority=1)
    start(world, "first-high", "first", priority=2)
    start(world, "second-low", "second", priority=3)
    start(world, "second-high", "second", priority=4)
    victims = {"first-low": RECLAIMED, "second-low": RECLAIMED}
    preempts(world, world.workload("owner", "owner", cpu=2), victims)


def test_borrowers_are_evicted_before_the_queues_own_lower_priorities(world):
    world.queue("owner", cpu=3, cohort="all", preemption=OWN_LOWER | RECLAIM_ANY)
    world.queue("guest", cpu=0, cohort="all")
    start(world, "own-low", "owner", cpu=1, priority=1)
    start(world, "guest", "guest", cpu=2, priority=50)
    preempts(world, world.workload("urgent", "owner", cpu=1, priority=9), {"guest": RECLAIMED})


def test_work_that_would_itself_borrow_preempts_only_under_borrow_within_cohort(world):
    cohort(world, "all", cpu=2)
    queue = world.queue("a", cpu=1, cohort="all", preemption=RECLAIM_ANY)
    world.queue("b", cpu=0, cohort="all")
    start(world, "low", "b", cpu=2, priority=1)
    urgent = world.workload("urgent", "a", cpu=2, priority=9)
    waits_and_evicts_nobody(world, urgent)
    policy = {"borrowWithinCohort": {"policy": "LowerPriority"}}
    world.kube.patch(queue, {"spec": {"preemption": policy}})
    preempts(world, urgent, {"low": WHILE_BORROWING})


def test_a_borrowing_preemptor_spares_priorities_above_its_threshold(world):
    cohort(world, "all", cpu=4)
    policy = {"borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 10}}
    world.queue("a", cpu=0, cohort="all", preemption=RECLAIM_ANY | policy)
    world.queue("b", cpu=0, cohort="all")
    start(world, "at", "b", cpu=2, priority=10)
    start(world, "above", "b", cpu=2, priority=11)
    preempts(world, world.workload("first", "a", cpu=2, priority=99), {"at": WHILE_BORROWING})
    waits_and_evicts_nobody(world, world.workload("second", "a", cpu=2, priority=99))


def test_a_queue_reclaims_its_cohorts_quota_from_outside_but_not_from_a_sibling(world):
    cohort(world, "team", cpu=4, parent="root")
    world.queue("member", cpu=0, cohort="team", preemption=RECLAIM_ANY)
    world.queue("sibling", cpu=0, cohort="team")
    world.queue("outsider", cpu=0, cohort="root")
    start(world, "sibling", "sibling", cpu=2, priority=1)
    start(world, "outsider", "outsider", cpu=2, priority=100)
    preempts(world, world.workload("first", "member", cpu=2, priority=5), {"outsider": RECLAIMED})
    waits_and_evicts_nobody(world, world.workload("second", "member", cpu=2, priority=5))


def test_quota_freed_for_a_preemptor_is_not_borrowed_again_while_it_waits_for_the_rest(world):
    world.queue("owner", cpu=2, cohort="all", preemption=RECLAIM_ANY)
    world.queue("guest", cpu=0, cohort="all")
    quick, slow = start(world, "quick", "guest"), start(world, "slow", "guest")
    owner = world.workload("owner", "owner", cpu=2)
    eventually(lambda: world.has(slow, "Evicted"))
    world.release(quick)
    world.stays_pending(quick, owner)
    world.release(slow)
    world.admitted(owner)


@pytest.mark.beyond
def test_urgent_work_that_arrives_while_a_victim_stops_goes_before_the_preemptor(world):
    world.queue("owner", cpu=3, cohort="all", preemption=OWN_LOWER | RECLAIM_ANY)
    world.queue("guest", cpu=0, cohort="all")
    guest = start(world, "guest", "guest", cpu=3)
    low = world.workload("low", "owner", cpu=3, priority=1)
    eventually(lambda: world.has(guest, "Evicted"))
    history = world.watch("Workload")
    high = world.workload("high", "owner", cpu=3, priority=9)
    world.stays_pending(low, high)
    world.release(guest)

    def winners():
        reserving = [wl for wl in history.objects() if is_true(wl, "QuotaReserved")]
        return {wl["metadata"]["name"] for wl in reserving} - {"guest"}

    assert eventually(winners) == {"high"}
