"""Whether a Workload borrows or preempts in one flavor, or moves on to the next."""

import pytest

from e2e.support.basics import flavor_of
from e2e.support.sharing import OWN_LOWER, evicted, preempts, start

STOP, NEXT = "MayStopSearch", "TryNextFlavor"


def queues(world, first, second, fungibility):
    """Each flavor's pair is the queue's own quota and what it could borrow."""
    policy = {"flavorFungibility": fungibility} if fungibility else {}
    own = {"first": {"cpu": first[0]}, "second": {"cpu": second[0]}}
    world.queue(quotas=own, cohort="all", preemption=OWN_LOWER, **policy)
    lent = {"first": {"cpu": first[1]}, "second": {"cpu": second[1]}}
    world.queue("lender", quotas=lent, cohort="all")


@pytest.mark.parametrize(
    ("fungibility", "second", "chosen"),
    [
        pytest.param(None, (2, 0), "first", id="at-once-by-default"),
        pytest.param({"whenCanBorrow": NEXT}, (2, 0), "second", id="not-if-the-next-is-its-own"),
        pytest.param({"whenCanBorrow": NEXT}, (0, 2), "first", id="if-the-next-is-no-better"),
    ],
)
def test_a_workload_borrows_the_first_flavor(world, fungibility, second, chosen):
    queues(world, (1, 1), second, fungibility)
    assert flavor_of(world, world.workload("work", cpu=2)) == chosen


def test_by_default_a_later_flavor_is_borrowed_rather_than_anyone_preempted(world):
    queues(world, (2, 0), (0, 2), None)
    start(world, "low", cpu=2)
    assert flavor_of(world, world.workload("urgent", cpu=2, priority=9)) == "second"
    assert not evicted(world)


def test_a_queue_may_preempt_in_the_first_flavor_though_the_next_is_free(world):
    queues(world, (2, 0), (2, 0), {"whenCanPreempt": STOP})
    start(world, "low", cpu=2)
    urgent = world.workload("urgent", cpu=2, priority=9)
    preempts(world, urgent, {"low": "InClusterQueue"})
    assert flavor_of(world, urgent) == "first"


def test_the_search_does_not_stop_at_a_flavor_without_possible_victims(world):
    queues(world, (2, 0), (2, 0), {"whenCanPreempt": STOP})
    start(world, "top", cpu=2, priority=9)
    assert flavor_of(world, world.workload("modest", cpu=2, priority=1)) == "second"


def test_a_queue_may_prefer_preempting_in_its_own_quota_to_borrowing(world):
    search = {"whenCanBorrow": NEXT, "whenCanPreempt": NEXT}
    queues(world, (0, 2), (2, 0), search | {"preference": "PreemptionOverBorrowing"})
    assert flavor_of(world, world.workload("low", cpu=2)) == "second"
    urgent = world.workload("urgent", cpu=2, priority=9)
    preempts(world, urgent, {"low": "InClusterQueue"})
    assert flavor_of(world, urgent) == "second"
