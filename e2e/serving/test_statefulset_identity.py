"""A StatefulSet's Workload outlives its pods: it is never finished, replaced or reactivated."""

import pytest

from e2e.support.basics import uids
from e2e.support.serving import (
    SLOW,
    assert_kept,
    delete_all_pods,
    drain,
    exits,
    gated,
    let_stop,
    never_reactivated,
    resume,
    runs_anew,
    stays_gated,
    stopping,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, is_true, template


@pytest.mark.parametrize("exit_code", [0, 143])
@pytest.mark.smoke
def test_deactivation_stops_a_statefulset_for_good(world, exit_code):
    queue = world.queue()
    statefulset = world.statefulset(replicas=3, pod=template(annotations=exits(exit_code)))
    world.runs(3)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    world.set_active(workload, False)
    stays_gated(world, seconds=4)
    uses(world, queue, 0)
    assert condition(world.kube.get(workload), "Evicted")["reason"] == "Deactivated"
    assert never_reactivated(history, workload)
    assert world.kube.get(statefulset)["spec"]["replicas"] == 3
    world.set_active(workload, True)
    world.runs(3)
    uses(world, queue, 3)
    assert_kept(world, history, workload, statefulset)


@pytest.mark.parametrize("exit_code", [0, 137])
@pytest.mark.smoke
def test_deleting_every_pod_of_a_statefulset_leaves_its_workload_admitted(world, exit_code):
    world.queue(cpu="300m")
    pod = template({"cpu": "100m"}, exits(exit_code))
    statefulset = world.statefulset("nginx-statefulset", replicas=3, pod=pod)
    old = world.runs(3)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    rival = world.workload("rival", cpu="100m")
    delete_all_pods(world)
    runs_anew(world, 3, old)
    assert_kept(world, history, workload, statefulset)
    assert all(
        is_true(wl, "Admitted") for wl in history.objects() if uids([wl]) == uids([workload])
    )
    assert not world.has(rival, "QuotaReserved")


def test_pods_deleted_while_the_manager_is_down_come_back_on_the_same_workload(world):
    queue = world.queue()
    statefulset = world.statefulset(podManagementPolicy="Parallel")
    old = world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    world.manager.stop()
    delete_all_pods(world)
    eventually(lambda: not stopping(world))
    world.manager.start()
    runs_anew(world, 2, old)
    assert_kept(world, history, workload, statefulset)
    assert not any(is_true(wl, "Evicted") for wl in history.objects())
    uses(world, queue, 2)


def test_a_deactivation_outlasts_a_crash_and_the_loss_of_the_gated_pods(world):
    queue = world.queue()
    statefulset = world.statefulset(podManagementPolicy="Parallel")
    world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    world.set_active(workload, False)
    world.manager.restart()
    eventually(lambda: sum(map(gated, world.pods())) == 2, 60)
    delete_all_pods(world)
    stays_gated(world, seconds=3)
    uses(world, queue, 0)
    assert never_reactivated(history, workload)
    world.set_active(workload, True)
    world.runs(2)
    assert_kept(world, history, workload, statefulset)


def test_a_deactivation_lasts_while_the_pods_stop_slowly(world):
    world.queue()
    statefulset = world.statefulset(pod=template(annotations=SLOW))
    world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    world.set_active(workload, False)
    eventually(lambda: len(stopping(world)) == 2)
    consistently(lambda: world.has(workload, "QuotaReserved"))
    let_stop(world)
    eventually(lambda: not world.has(workload, "QuotaReserved"))
    stays_gated(world)
    assert never_reactivated(history, workload)
    assert_kept(world, history, workload, statefulset)


@pytest.mark.beyond
def test_nobody_gets_a_deactivated_statefulsets_quota_until_its_pods_have_stopped(world):
    queue = world.queue(cpu=2)
    statefulset = world.statefulset(pod=template(annotations=SLOW))
    world.runs(2)
    uses(world, queue, 2)
    rival = world.workload("rival")
    world.set_active(world.workload_of(statefulset), False)
    eventually(lambda: len(stopping(world)) == 2)
    world.stays_pending(rival)
    assert usage(world, queue) == 2
    let_stop(world)
    world.admitted(rival)


def test_a_drained_statefulset_returns_on_the_same_workload(world):
    queue = world.queue()
    statefulset = world.statefulset()
    old = world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    drain(world, queue)
    stays_gated(world)
    uses(world, queue, 0)
    assert condition(world.kube.get(workload), "Evicted")["reason"] == "ClusterQueueStopped"
    resume(world, queue)
    runs_anew(world, 2, old)
    assert_kept(world, history, workload, statefulset)


def test_a_restart_disturbs_neither_running_nor_waiting_serving_objects(world):
    queue = world.queue(cpu=5)
    statefulset = world.statefulset("db", podManagementPolicy="Parallel")
    world.leaderworkerset()
    world.deployment(replicas=1)
    running = uids(world.runs(5))
    world.workload_of(world.statefulset("late", replicas=1))
    workloads = uids(world.workloads())
    world.manager.restart()
    consistently(lambda: uids(world.running()) == running, 3)
    assert uids(world.workloads()) == workloads
    world.kube.delete(statefulset)
    world.runs(1, "app=late")
    uses(world, queue, 4)
