"""A StatefulSet can be scaled to any size, and is charged for the pods that it may run.

How many Workloads stand for a resized StatefulSet is left open.
"""

import pytest

from e2e.support.basics import set_cpu, state, uids
from e2e.support.serving import (
    SLOW,
    assert_kept,
    gated,
    let_stop,
    never_reactivated,
    scale,
    stays_gated,
    stopping,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template


def scale_to_zero(world, statefulset):
    scale(world, statefulset, 0)
    eventually(lambda: not world.pods() and not world.status(statefulset)["replicas"])


def on_hold(world, workload):
    return state(world.kube.get(workload), "QuotaReserved") == ("False", "OnHold")


def test_scaling_to_zero_puts_the_workload_on_hold_and_scaling_back_queues_it_again(world):
    queue = world.queue(cpu=2)
    statefulset = world.statefulset()
    world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    scale_to_zero(world, statefulset)
    eventually(lambda: on_hold(world, workload))
    uses(world, queue, 0)
    world.stays_pending(workload, seconds=1)
    rival = world.admitted(world.workload("rival"))
    scale(world, statefulset, 2)
    stays_gated(world)
    world.finish(rival)
    world.runs(2)
    assert_kept(world, history, workload, statefulset)


def test_a_statefulset_created_with_no_replicas_takes_no_quota_until_it_is_scaled(world):
    queue = world.queue()
    statefulset = world.statefulset(replicas=0)
    consistently(lambda: usage(world, queue) == 0, 1)
    scale(world, statefulset, 3)
    world.runs(3)
    uses(world, queue, 3)


@pytest.mark.beyond
def test_scaling_from_zero_to_a_larger_size_is_charged_in_full(world):
    queue = world.queue(cpu=4)
    statefulset = world.statefulset(replicas=3)
    world.runs(3)
    workload = world.workload_of(statefulset)
    scale_to_zero(world, statefulset)
    eventually(lambda: on_hold(world, workload))
    scale(world, statefulset, 5)
    consistently(lambda: not world.running(), 5)
    set_cpu(world, queue, 5)
    world.runs(5)
    uses(world, queue, 5)


@pytest.mark.beyond
def test_scaling_to_zero_keeps_the_quota_until_the_last_pod_has_stopped(world):
    world.queue(cpu=1)
    statefulset = world.statefulset(replicas=1, pod=template(annotations=SLOW))
    world.runs(1)
    rival = world.workload("rival")
    scale(world, statefulset, 0)
    eventually(lambda: stopping(world))
    world.stays_pending(rival, seconds=3)
    let_stop(world)
    world.admitted(rival)
    eventually(lambda: on_hold(world, world.workload_of(statefulset)))


@pytest.mark.beyond
def test_a_waiting_statefulset_scaled_to_zero_stops_asking_for_quota(world):
    queue = world.queue(cpu=1)
    statefulset = world.statefulset()
    workload = world.workload_of(statefulset)
    stays_gated(world, seconds=1)
    scale_to_zero(world, statefulset)
    world.stays_pending(workload)
    set_cpu(world, queue, 2)
    world.stays_pending(workload, seconds=3)
    scale(world, statefulset, 2)
    world.runs(2)


@pytest.mark.beyond
def test_a_deactivation_outlasts_scaling_to_zero_and_back(world):
    world.queue()
    statefulset = world.statefulset()
    world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    world.set_active(workload, False)
    stays_gated(world, seconds=1)
    scale_to_zero(world, statefulset)
    scale(world, statefulset, 2)
    stays_gated(world, seconds=3)
    assert never_reactivated(history, workload)
    world.set_active(workload, True)
    world.runs(2)


@pytest.mark.beyond
def test_scaling_down_frees_the_difference_once_those_pods_have_stopped(world):
    queue = world.queue(cpu=3)
    pod = template(annotations=SLOW)
    statefulset = world.statefulset(replicas=3, pod=pod, podManagementPolicy="Parallel")
    first = [pod for pod in world.runs(3) if pod["metadata"]["name"] == "web-0"]
    rival = world.workload("rival")
    scale(world, statefulset, 1)
    eventually(lambda: len(stopping(world)) == 2)
    world.stays_pending(rival)
    let_stop(world)
    world.admitted(rival)
    uses(world, queue, 2)
    assert uids(world.running()) == uids(first)


@pytest.mark.beyond
def test_scaling_up_within_the_quota_adds_pods_beside_the_running_ones(world):
    queue = world.queue(cpu=5)
    statefulset = world.statefulset()
    old = uids(world.runs(2))
    scale(world, statefulset, 4)
    assert old < uids(world.runs(4))
    uses(world, queue, 4)


@pytest.mark.beyond
def test_scaling_up_past_the_quota_gates_only_the_new_pods(world):
    queue = world.queue(cpu=4)
    statefulset = world.statefulset(podManagementPolicy="Parallel")
    old = uids(world.runs(2))
    rival = world.admitted(world.workload("rival", cpu=2))
    scale(world, statefulset, 4)
    eventually(lambda: sum(map(gated, world.pods())) == 2)
    consistently(lambda: uids(world.running()) == old, 3)
    uses(world, queue, 4)
    world.finish(rival)
    assert old < uids(world.runs(4))
    uses(world, queue, 4)


@pytest.mark.beyond
def test_the_scale_subresource_resizes_in_place_too(world):
    """This is what kubectl scale and autoscalers write, and no StatefulSet webhook sees it."""
    queue = world.queue(cpu=3)
    statefulset = world.statefulset()
    old = uids(world.runs(2))
    world.kube.patch(statefulset, {"spec": {"replicas": 3}}, "scale")
    eventually(lambda: len(world.running()) == 3 and usage(world, queue) == 3, 15)
    assert old < uids(world.running())
    world.kube.patch(statefulset, {"spec": {"replicas": 2}}, "scale")
    uses(world, queue, 2)
    assert uids(world.running()) == old


@pytest.mark.beyond
def test_resizing_a_deactivated_statefulset_starts_nothing(world):
    queue = world.queue()
    statefulset = world.statefulset(podManagementPolicy="Parallel")
    world.runs(2)
    workload = world.workload_of(statefulset)
    world.set_active(workload, False)
    stays_gated(world, seconds=1)
    scale(world, statefulset, 3)
    eventually(lambda: len(world.pods()) == 3)
    stays_gated(world, seconds=3)
    uses(world, queue, 0)
    world.set_active(workload, True)
    world.runs(3)
    uses(world, queue, 3)
