"""Random work and edits while the manager is killed and frozen. See e2e/support/chaos.py."""

import pytest

from e2e.support.chaos import Chaos
from e2e.support.operations import replica, with_standby
from e2e.support.waiting import eventually

pytestmark = with_standby


@pytest.mark.parametrize("seed", [1, 2])
def test_random_faults_break_no_promise_and_everything_converges(world, seed):
    with replica(world) as acting:
        chaos = Chaos(world, acting, seed, quota=6)
        chaos.run(seconds=25)
        eventually(chaos.settled, 90)
        chaos.drain()
    chaos.check_quota_was_never_exceeded()
    chaos.check_nothing_started_without_quota()
    chaos.check_finished_workloads_stayed_finished()


@pytest.mark.beyond
def test_edits_that_overlap_deactivations_and_slow_pods_break_no_promise(world):
    with replica(world) as acting:
        chaos = Chaos(world, acting, seed=3, quota=12, overlap=True)
        chaos.run(seconds=25)
        chaos.check_evicted_workloads_kept_quota_until_their_pods_stopped()
        eventually(chaos.settled, 90)
        chaos.drain()
    chaos.check_quota_was_never_exceeded()
    chaos.check_nothing_started_without_quota()
    chaos.check_finished_workloads_stayed_finished()
