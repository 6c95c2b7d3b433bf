"""Claim templates that are replaced behind the back of the pods, and of the manager."""

from e2e.support.basics import charged, evictions, manager_down, set_quota, usage, waits
from e2e.support.devices import (
    ACCELERATOR,
    GPU_MEMORY,
    GPUS,
    PARTITIONS,
    allocated,
    claim_template,
    claiming,
    device_queue,
    publish,
    publish_partitions,
    replace_template,
    submit,
    want,
    with_devices,
)
from e2e.support.waiting import consistently, eventually

pytestmark = with_devices

EVICTED_ONCE = {("DeviceRequestsChanged", ""): 1}


def serving(*templates):
    pod = claiming(*templates)
    del pod["spec"]["restartPolicy"]
    return pod


def test_a_job_starts_again_at_its_new_size_if_that_fits(world):
    publish(world, GPUS, 8)
    queue = device_queue(world, {ACCELERATOR: 4})
    old = claim_template(world, "gpus", want(GPUS, 1))
    workload = submit(world, "job", claiming("gpus"))
    world.runs(1)
    replace_template(world, old, want(GPUS, 3))
    eventually(lambda: allocated(world) == {GPUS: 3})
    eventually(lambda: usage(world, queue) == {"cpu": 1, ACCELERATOR: 3})
    assert evictions(world.kube.get(workload)) == EVICTED_ONCE


def test_a_gated_pod_is_charged_for_the_resource_claim_that_it_has_already(world):
    publish(world, GPUS, 8)
    queue = device_queue(world, {ACCELERATOR: 2})
    old = claim_template(world, "gpus", want(GPUS, 6))
    pod = world.pod(pod=claiming("gpus"))
    workload = waits(world, world.workload_of(pod), seconds=0)
    eventually(lambda: world.status(pod).get("resourceClaimStatuses"))
    replace_template(world, old, want(GPUS, 1))
    consistently(lambda: not allocated(world), 3)
    set_quota(world, queue, {"default": {"cpu": 1, ACCELERATOR: 6}})
    assert charged(world.admitted(workload))[ACCELERATOR] == 6
    eventually(lambda: allocated(world) == {GPUS: 6})


def test_a_pod_that_got_more_while_the_manager_was_down_is_charged_for_it(world):
    publish(world, GPUS, 8)
    queue = device_queue(world, {ACCELERATOR: 8})
    small = claim_template(world, "gpus", want(GPUS, 1))
    world.job(pod=claiming("gpus"), completions=5)
    (pod,) = world.runs(1)
    with manager_down(world):
        large = replace_template(world, small, want(GPUS, 4))
        world.end_pod(pod)
        eventually(lambda: allocated(world) == {GPUS: 4})
        replace_template(world, large, want(GPUS, 1))
    eventually(lambda: usage(world, queue)[ACCELERATOR] == 4)


def test_a_stateful_set_is_queued_again_only_when_a_pod_is_replaced(world):
    publish(world, GPUS, 8)
    device_queue(world, {ACCELERATOR: 4})
    old = claim_template(world, "gpus", want(GPUS, 1))
    workload = world.workload_of(world.statefulset(pod=serving("gpus")))
    pods = world.runs(2)
    replace_template(world, old, want(GPUS, 2))
    consistently(lambda: len(world.running()) == 2 and not world.has(workload, "Evicted"), 2)
    world.kube.delete(pods[-1])
    eventually(lambda: allocated(world) == {GPUS: 4})
    workload = world.admitted(workload)
    assert (charged(workload)[ACCELERATOR], evictions(workload)) == (4, EVICTED_ONCE)


def test_running_partitions_are_not_charged_twice_after_a_restart(world):
    publish_partitions(world)
    queue = device_queue(world, {GPU_MEMORY: "80Gi"})
    claim_template(world, "any", want(PARTITIONS))
    workload = submit(world, "job", claiming("any"))
    world.runs(1)
    before = eventually(lambda: usage(world, queue).get(GPU_MEMORY))
    world.manager.restart()
    consistently(lambda: usage(world, queue)[GPU_MEMORY] == before == 40 * 2**30, 3)
    assert not evictions(world.kube.get(workload))
