"""Which jobs get no reservation, when one ends, and what a restart does to it."""

import pytest

from e2e.support.basics import local_queue
from e2e.support.reservations import (
    AT_ONCE,
    MEDIUM,
    RESERVE_AFTER,
    SHORT,
    complete,
    reserves,
    starts,
    still_wait,
    waits,
)
from e2e.support.sharing import local_queue as another_local_queue
from pykueue.sandbox.client import ref


def test_a_job_holds_nothing_until_it_is_overdue(world):
    queue = world.queue(cpu=4, annotations={RESERVE_AFTER: "1h"})
    starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    starts(world, "early")
    world.kube.patch(queue, {"metadata": {"annotations": AT_ONCE}})
    world.stays_pending(wide, seconds=1)  # Meanwhile the manager sees the edit.
    waits(world, "late")


def test_a_job_that_can_never_fit_holds_nothing_and_the_next_one_has_the_reservation(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    starts(world, "running", 2, limit=MEDIUM)
    reserves(world, "too-wide", 5)
    starts(world, "small")
    reserves(world, "wide", 4)
    waits(world, "held-back")


def test_a_job_that_serving_work_keeps_out_holds_nothing(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    world.statefulset(replicas=1)
    world.deployment("api", replicas=1)
    world.runs(2)
    reserves(world, "wide", 3)
    starts(world, "small", 2)


def wide_job(world):
    return ref("Job", "wide", world.namespace)


ENDINGS = {
    "deleted": lambda world: world.cluster.kubectl("delete", "job/wide", "-n", world.namespace),
    "paused": lambda world: world.kube.patch(
        wide_job(world), {"metadata": {"annotations": {"pykueue/paused": "true"}}}
    ),
    "deactivated": lambda world: world.set_active(
        world.workload_of(world.kube.get(wide_job(world))), False
    ),
    "queue-stopped": lambda world: world.kube.patch(
        local_queue(world, "other"), {"spec": {"stopPolicy": "Hold"}}
    ),
    "annotation-removed": lambda world: world.kube.patch(
        ref("ClusterQueue", world.name("main")),
        {"metadata": {"annotations": {RESERVE_AFTER: None}}},
    ),
}


@pytest.mark.parametrize("end", ENDINGS.values(), ids=ENDINGS.keys())
def test_the_room_is_given_out_when_the_reservation_ends(world, end):
    world.queue(cpu=4, annotations=AT_ONCE)
    another_local_queue(world, "other")
    starts(world, "running", 2, limit=MEDIUM)
    reserves(world, "wide", 4, queue="other")
    small = waits(world, "small")
    end(world)
    world.admitted(small)


def test_a_reservation_survives_an_edit_of_its_job(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    running = starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    small = waits(world, "small")
    limit = {"kueue.x-k8s.io/max-exec-time-seconds": "9000"}
    world.kube.patch(wide_job(world), {"metadata": {"labels": limit}})
    world.stays_pending(small, seconds=2)
    assert world.kube.get(wide)["spec"]["maximumExecutionTimeSeconds"] == 9000
    complete(world, running)
    world.admitted(wide)


def test_a_reservation_survives_a_crash_of_the_manager(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    running = starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    before = waits(world, "before")
    world.manager.restart()
    after = waits(world, "after", 2)
    short = starts(world, "short", limit=SHORT)
    complete(world, short)
    complete(world, running)
    world.admitted(wide)
    still_wait(world, before, after)
