"""What a reservation holds back in the other ClusterQueues of its cohort, and what it does not."""

import pytest

from e2e.support.reservations import (
    AT_ONCE,
    LONG,
    MEDIUM,
    SHORT,
    complete,
    reserves,
    starts,
    still_wait,
    waits,
)
from e2e.support.sharing import FAIR_SHARING, cohort


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_a_borrower_passes_only_if_it_ends_in_time(world, strategy):
    reclaims = {"reclaimWithinCohort": "Any"}  # Without a reservation, such a queue lends freely.
    world.queue(
        cpu=4, cohort="lab", annotations=AT_ONCE, queueingStrategy=strategy, preemption=reclaims
    )
    world.queue("guest", cpu=0, cohort="lab")
    running = starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    borrower = waits(world, "borrower", queue="guest")
    complete(world, starts(world, "short", limit=SHORT, queue="guest"))
    complete(world, running)
    world.admitted(wide)
    still_wait(world, borrower)


def test_the_room_is_given_to_borrowers_when_the_cluster_queue_is_stopped(world):
    queue = world.queue(cpu=4, cohort="lab", annotations=AT_ONCE)
    world.queue("guest", cpu=0, cohort="lab")
    starts(world, "running", 2, limit=MEDIUM)
    reserves(world, "wide", 4)
    borrower = waits(world, "borrower", queue="guest")
    world.kube.patch(queue, {"spec": {"stopPolicy": "Hold"}})
    world.admitted(borrower)


def test_a_lender_gets_its_nominal_quota_and_no_more(world):
    world.queue(cpu=4, cohort="lab", annotations=AT_ONCE)
    world.queue("lender", cpu=2, cohort="lab")
    running = starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 6)
    beyond = waits(world, "beyond", 3, queue="lender")
    owed = starts(world, "owed", 2, queue="lender")
    complete(world, owed)
    complete(world, running)
    world.admitted(wide)
    still_wait(world, beyond)


def test_a_lenders_idle_quota_is_not_counted_as_spare(world):
    world.queue(cpu=4, cohort="lab", annotations=AT_ONCE)
    world.queue("lender", cpu=2, cohort="lab")
    running = starts(world, "running", 3, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    small = waits(world, "small")
    starts(world, "owed", 2, queue="lender")
    complete(world, running)
    world.admitted(wide)
    still_wait(world, small)


@pytest.mark.config(fairSharing=FAIR_SHARING)
def test_under_fair_sharing_another_queue_gets_its_share(world):
    cohort(world, "lab", cpu=8)
    world.queue(cpu=0, cohort="lab", annotations=AT_ONCE)
    world.queue("other", cpu=0, cohort="lab")
    starts(world, "theirs", 1, queue="other")
    running = starts(world, "running", 4, limit=MEDIUM)
    wide = reserves(world, "wide", 7)
    own = waits(world, "own", 2)
    complete(world, starts(world, "fair", 2, queue="other"))
    complete(world, running)
    world.admitted(wide)
    still_wait(world, own)


@pytest.mark.config(fairSharing=FAIR_SHARING)
def test_under_fair_sharing_a_queue_with_a_higher_share_is_held_back(world):
    cohort(world, "lab", cpu=8)
    world.queue(cpu=0, cohort="lab", annotations=AT_ONCE)
    world.queue("other", cpu=0, cohort="lab")
    starts(world, "lasting", 5, queue="other", limit=LONG)
    leaving = starts(world, "leaving", 2, queue="other", limit=MEDIUM)
    wide = reserves(world, "wide", 3)
    greedy = waits(world, "greedy", queue="other")
    complete(world, leaving)
    world.admitted(wide)
    still_wait(world, greedy)
