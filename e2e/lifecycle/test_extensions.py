"""Neither a longer time limit nor a larger pod may delay a reservation."""

import pytest

from e2e.support.basics import MAX_TIME, manager_down, reaches, refused, relabel, resize, waits
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template

pytestmark = pytest.mark.beyond

EXTENDED = "pykueue/extended-max-exec-time-seconds"
GRANTED = "pykueue/granted-max-exec-time-seconds"
EXCEEDED = "DeactivatedDueToMaximumExecutionTimeExceeded"


def reserving_queue(world, cpu):
    change = {"metadata": {"annotations": {"pykueue/reserve-after": "0s"}}}
    return world.kube.patch(world.queue(cpu=cpu), change)


def granted(world, workload):
    return world.kube.get(workload)["metadata"].get("annotations", {}).get(GRANTED)


def test_a_limit_is_extended_as_far_as_the_reserved_start_and_no_further(world):
    reserving_queue(world, cpu=3)
    world.admitted(world.workload("long", maximumExecutionTimeSeconds=3600))
    bare = world.admitted(world.workload("bare", maximumExecutionTimeSeconds=600))
    job = world.job(labels={MAX_TIME: "600"})
    world.runs(1)
    big = waits(world, world.workload("big", cpu=3))
    with refused("would delay workload/big, which has a reservation"):
        relabel(world, job, {MAX_TIME: "7200"})
    with refused("The longest that is accepted now is 3"):
        world.kube.patch(bare, {"metadata": {"annotations": {EXTENDED: "7200"}}})
    relabel(world, job, {MAX_TIME: "3000"})
    eventually(lambda: granted(world, world.workload_of(job)) == "3000")
    world.kube.delete(big)
    eventually(lambda: not world.kube.find(big))
    eventually(lambda: relabel(world, job, {MAX_TIME: "7200"}))
    eventually(lambda: granted(world, world.workload_of(job)) == "7200")


def test_an_extension_that_skipped_the_webhook_does_not_delay_the_reserved_job(world):
    reserving_queue(world, cpu=2)
    pod = template(terminationGracePeriodSeconds=1)
    job = world.job(pod=pod, labels={MAX_TIME: "20"})
    workload = world.admitted(world.workload_of(job))
    big = waits(world, world.workload("big", cpu=2))
    with manager_down(world):
        relabel(world, job, {MAX_TIME: "7200"})
    eventually(lambda: "ExtensionNotGranted" in world.event_reasons(job))
    reaches(world, workload, "Evicted", True, EXCEEDED)
    world.admitted(big)


def test_an_extension_is_granted_once_the_reservation_has_gone(world):
    reserving_queue(world, cpu=2)
    workload = world.admitted(world.workload("bare", maximumExecutionTimeSeconds=600))
    big = waits(world, world.workload("big", cpu=2))
    with manager_down(world):
        world.kube.patch(workload, {"metadata": {"annotations": {EXTENDED: "7200"}}})
    eventually(lambda: "ExtensionNotGranted" in world.event_reasons(workload))
    consistently(lambda: granted(world, workload) is None, 1)
    world.kube.delete(big)
    eventually(lambda: granted(world, workload) == "7200")


@pytest.mark.kubernetes("1.33", "In-place resize")
def test_a_pod_grows_into_spare_room_and_not_into_what_is_held(world):
    reserving_queue(world, cpu=8)
    world.admitted(world.workload("long", cpu=4, maximumExecutionTimeSeconds=3600))
    pod = world.pod()
    world.runs(1)
    waits(world, world.workload("big", cpu=6))
    resize(world.kube, pod, 2)
    with refused("the resize would delay workload/big"):
        resize(world.kube, pod, 3)
