"""Of several replicas, only the holder of the Lease acts. All of them answer webhooks."""

import signal

import pytest

from e2e.support.basics import uids
from e2e.support.operations import (
    counts,
    election,
    frozen,
    holder,
    lease,
    most_at_once,
    replica,
    reserving,
    take_lease,
    with_standby,
)
from e2e.support.waiting import consistently, eventually

pytestmark = with_standby


def test_a_replica_acts_only_once_it_has_the_lease(world):
    take_lease(world)
    with replica(world, leaderElection=election(world)):
        queue = world.queue(active=False)
        world.flavor()
        job = world.job()
        assert job["spec"]["suspend"]
        consistently(lambda: not world.workloads() and not world.has(queue, "Active"), 3)
        assert holder(world) == "scenario"
        world.kube.delete(lease(world))
        world.runs(1)
        assert holder(world) not in (None, "scenario")


def test_the_follower_takes_over_from_a_killed_leader_with_the_usage_intact(world):
    with replica(world, "one", leaderElection=election(world)) as leader:
        queue = world.queue(cpu=2)
        first_holder = holder(world)
        with replica(world, "two", leaderElection=election(world)):
            history = world.watch("Workload")
            world.job("before")
            pods = uids(world.runs(1))
            assert holder(world) == first_holder
            leader.stop()
            for i in range(3):
                world.job(f"after{i}")
            eventually(lambda: counts(world, queue) == (2, 2), 60)
            assert pods < uids(world.runs(2))
            assert holder(world) not in (None, first_holder)
            assert most_at_once(history) == 2


def test_a_leader_that_is_asked_to_stop_hands_the_lease_over_at_once(world):
    slow = election(world, leaseDuration="120s", renewDeadline="60s")
    with replica(world, "one", leaderElection=slow) as leader:
        first_holder = eventually(lambda: holder(world))
        with replica(world, "two", leaderElection=slow):
            world.queue()
            assert leader.stop(signal.SIGTERM) == 0
            eventually(lambda: holder(world) not in (None, first_holder))
            world.admitted(world.workload("after"))


def test_a_leader_that_thaws_after_a_takeover_does_not_admit_beyond_the_quota(world):
    """It may exit or become a follower."""
    with replica(world, "one", leaderElection=election(world)) as leader:
        world.queue(cpu=1)
        history = world.watch("Workload")
        first = world.admitted(world.workload("first"))
        second, third = world.workload("second", priority=1), world.workload("third")
        with replica(world, "two", leaderElection=election(world)):
            with frozen(leader):
                world.finish(first)
                eventually(lambda: reserving(world) == {"second"}, 60)
                successor = holder(world)
            consistently(lambda: reserving(world) == {"second"} and holder(world) == successor, 4)
            world.finish(second)
            world.admitted(third)
            assert most_at_once(history) == 1


@pytest.mark.beyond
def test_a_leader_that_was_frozen_past_its_lease_admits_nothing_more(world):
    """Its successor may have given the same quota away, so even one admission is too many."""
    with replica(world, leaderElection=election(world)) as leader:
        world.queue()
        world.admitted(world.workload("before"))
        with frozen(leader):
            late = world.workload("late")
            world.stays_pending(late, seconds=11)  # the Lease runs out
            take_lease(world)
        world.stays_pending(late, seconds=5)
        world.kube.delete(lease(world))
        leader.restart()
        world.admitted(late)
