"""Within a ClusterQueue, LocalQueues that have lately used less can be served first."""

import pytest

from e2e.support.sharing import (
    BY_USAGE,
    OWN_LOWER,
    USAGE_HISTORY,
    consumed,
    local_queue,
    preempts,
    start,
    wait_in_line,
)
from e2e.support.waiting import eventually

pytestmark = pytest.mark.config(admissionFairSharing=USAGE_HISTORY)


def test_a_local_queues_consumption_rises_while_it_runs_work_and_then_decays(world):
    world.queue(admissionScope=BY_USAGE)
    busy, idle = local_queue(world, "busy"), local_queue(world, "idle")
    workload = start(world, "work", "busy", cpu=4)
    eventually(lambda: 1.2 < consumed(world, busy) < 4)
    world.finish(workload)
    eventually(lambda: 0 < consumed(world, busy) < 1)
    assert consumed(world, idle) == 0


@pytest.mark.parametrize(
    ("scope", "winner"),
    [
        pytest.param({"admissionScope": BY_USAGE}, "humble", id="if-the-cluster-queue-asks"),
        pytest.param({}, "urgent", id="and-not-otherwise"),
    ],
)
def test_low_usage_counts_for_more_than_priority(world, scope, winner):
    world.queue(cpu=4, **scope)
    local_queue(world, "busy")
    local_queue(world, "idle")
    blocker = start(world, "blocker", "busy", cpu=4)
    waiting = {
        "urgent": wait_in_line(world, "urgent", "busy", cpu=4, priority=100),
        "humble": wait_in_line(world, "humble", "idle", cpu=4),
    }
    world.stays_pending(*waiting.values())
    world.finish(blocker)
    world.admitted(waiting.pop(winner))
    world.stays_pending(*waiting.values(), seconds=1)


def test_a_local_queues_weight_divides_its_usage(world):
    world.queue(cpu=6, admissionScope=BY_USAGE)
    plain, favored = local_queue(world, "plain"), local_queue(world, "favored", weight=20)
    start(world, "plain", "plain", cpu=1)
    start(world, "favored", "favored", cpu=3)
    blocker = start(world, "blocker", cpu=2)
    loser = wait_in_line(world, "loser", "plain", cpu=2, priority=100)
    winner = wait_in_line(world, "winner", "favored", cpu=2)
    eventually(lambda: consumed(world, favored) > consumed(world, plain) > 0.2)
    world.finish(blocker)
    world.admitted(winner)
    world.stays_pending(loser, seconds=1)


def test_each_admission_counts_at_once_so_a_burst_cannot_take_everything(world):
    world.queue(cpu=4, admissionScope=BY_USAGE)
    blocker = start(world, "blocker", cpu=4)
    for tenant in "early", "late":
        local_queue(world, tenant)
        for number in range(3):
            last = world.workload(f"{tenant}{number}", tenant, cpu=2)
    world.stays_pending(last)
    world.finish(blocker)

    def served():
        return sorted(wl["spec"]["queueName"] for wl in world.workloads() if has_quota(wl))

    def has_quota(workload):
        return (
            "admission" in workload.get("status", {}) and workload["metadata"]["name"] != "blocker"
        )

    eventually(lambda: len(served()) == 2)
    assert served() == ["early", "late"]


def test_a_victim_is_taken_from_the_local_queue_that_has_used_most(world):
    world.queue(cpu=5, admissionScope=BY_USAGE, preemption=OWN_LOWER)
    busy, light = local_queue(world, "busy"), local_queue(world, "light")
    start(world, "busy", "busy", cpu=4, priority=2)
    start(world, "light", "light", cpu=1, priority=1)
    eventually(lambda: consumed(world, busy) > 2 * consumed(world, light) > 0)
    preempts(world, world.workload("urgent", priority=9), {"busy": "InClusterQueue"})
