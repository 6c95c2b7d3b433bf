"""A full cohort under fair sharing, with a few sizes of work waiting in each queue."""

import pytest

from e2e.support.operations import counts
from e2e.support.parallel import in_parallel
from e2e.support.sharing import evicted
from e2e.support.waiting import eventually

QUEUES, RUNNING, WAITING = 30, 10, 5
STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
PREEMPTION = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}


@pytest.mark.timeout(900)
@pytest.mark.config(fairSharing={"preemptionStrategies": STRATEGIES})
def test_a_finish_in_a_cohort_of_equal_shares_admits_what_fits_and_preempts_nobody(world):
    """Every queue borrows as much as every other, so nobody may be preempted."""
    world.flavor()
    shared = world.resource_group({"default": {"cpu": QUEUES * RUNNING // 2}})
    world.make("Cohort", "all", resourceGroups=[shared])
    queues = {
        name: world.queue(name, RUNNING // 2, cohort="all", preemption=PREEMPTION, active=False)
        for name in (f"q{index}" for index in range(QUEUES))
    }

    def submit(queue, state, sizes):
        return [world.workload(f"{queue}-{state}-{i}", queue, cpu) for i, cpu in enumerate(sizes)]

    def all_have(expected):
        return all(counts(world, queue) == expected for queue in queues.values())

    running = in_parallel(lambda queue: submit(queue, "runs", [1] * RUNNING), queues)
    eventually(lambda: all_have((RUNNING, 0)), 240)
    in_parallel(lambda queue: submit(queue, "waits", range(2, 2 + WAITING)), queues)
    eventually(lambda: all_have((RUNNING, WAITING)), 240)

    world.finish(running[0][0])
    small = world.workload("small", "q0")
    eventually(lambda: world.has(small, "Admitted"), 240)
    eventually(lambda: all_have((RUNNING, WAITING)), 240)
    assert evicted(world) == {}
