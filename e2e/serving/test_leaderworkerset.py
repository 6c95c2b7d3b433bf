"""Each group of a LeaderWorkerSet is admitted on its own, by a Workload that outlives its pods."""

import re

import pytest

from e2e.support.basics import PRIORITY, refused, relabel, set_cpu, uids
from e2e.support.serving import (
    GROUP_INDEX,
    SLOW,
    assert_kept,
    delete_all_pods,
    drain,
    edit_container,
    exits,
    let_stop,
    lws_workloads,
    never_reactivated,
    pod_sets,
    resume,
    runs_anew,
    runs_image,
    scale,
    stays_gated,
    stopping,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, is_true, template


def test_each_group_has_a_workload_and_starts_when_the_whole_group_fits(world):
    queue = world.queue(cpu=7)
    lws = world.leaderworkerset(replicas=2, size=3, leader=template({"cpu": 2}))
    for index, workload in enumerate(lws_workloads(world, lws, 2)):
        meta = workload["metadata"]
        assert re.fullmatch(f"leaderworkerset-llm-{index}-[0-9a-f]{{5}}", meta["name"])
        assert meta["labels"][PREFIX + "job-uid"] == lws["metadata"]["uid"]
        assert pod_sets(workload) == {"leader": 1, "worker": 2}
    assert len({pod["metadata"]["labels"][GROUP_INDEX] for pod in world.runs(3)}) == 1
    consistently(lambda: len(world.running()) == 3)
    uses(world, queue, 4)
    set_cpu(world, queue, 8)
    world.runs(6)


def test_a_leader_that_must_be_ready_first_is_admitted_with_quota_for_its_workers(world):
    queue = world.queue()
    lws = world.leaderworkerset(size=3, startupPolicy="LeaderReady")
    assert pod_sets(world.workload_of(lws)) == {"main": 3}
    world.runs(3)
    uses(world, queue, 3)


@pytest.mark.smoke
def test_deactivation_stops_one_leaderworkerset_group(world):
    queue = world.queue()
    lws = world.leaderworkerset(replicas=2, size=2)
    world.runs(4)
    first, _ = lws_workloads(world, lws, 2)
    others = uids(world.running(f"{GROUP_INDEX}=1"))
    history = world.watch("Workload")
    world.set_active(first, False)
    stays_gated(world, f"{GROUP_INDEX}=0", seconds=3)
    uses(world, queue, 2)
    assert uids(world.running()) == others
    assert never_reactivated(history, first)
    world.set_active(first, True)
    world.runs(4)
    assert_kept(world, history, first, lws)


@pytest.mark.parametrize("exit_code", [0, 143])
@pytest.mark.smoke
def test_deleting_every_pod_of_a_leaderworkerset_leaves_its_workload_admitted(world, exit_code):
    world.queue()
    pod = template(annotations=exits(exit_code))
    lws = world.leaderworkerset(size=3, leader=pod, worker=pod)
    old = world.runs(3)
    workload = world.workload_of(lws)
    history = world.watch("Workload")
    delete_all_pods(world)
    runs_anew(world, 3, old)
    assert_kept(world, history, workload, lws)
    assert all(is_true(wl, "Admitted") for wl in history.objects())


def test_a_drained_leaderworkerset_returns_on_the_same_workload(world):
    queue = world.queue()
    lws = world.leaderworkerset()
    old = world.runs(2)
    workload = world.workload_of(lws)
    history = world.watch("Workload")
    drain(world, queue)
    stays_gated(world)
    uses(world, queue, 0)
    resume(world, queue)
    runs_anew(world, 2, old)
    assert_kept(world, history, workload, lws)


def test_scaling_adds_and_removes_whole_groups(world):
    queue = world.queue()
    lws = world.leaderworkerset()
    first = uids(world.runs(2))
    scale(world, lws, 2)
    world.runs(4)
    uses(world, queue, 4)
    scale(world, lws, 1)
    lws_workloads(world, lws, 1)
    uses(world, queue, 2)
    assert uids(world.runs(2)) == first
    scale(world, lws, 0)
    eventually(lambda: not world.pods() and not world.workloads())
    scale(world, lws, 1)
    world.runs(2)
    uses(world, queue, 2)


@pytest.mark.beyond
def test_a_removed_group_keeps_its_quota_until_its_pods_have_stopped(world):
    world.queue(cpu=2)
    lws = world.leaderworkerset(replicas=2, size=1, worker=template(annotations=SLOW))
    world.runs(2)
    rival = world.workload("rival")
    scale(world, lws, 1)
    eventually(lambda: stopping(world))
    world.stays_pending(rival, seconds=3)
    let_stop(world)
    world.admitted(rival)


def roll_out_with_surge(world, replicas):
    """Start a rollout that stalls at its surge group, whose pod never turns Ready."""
    limits = {"maxSurge": 1, "maxUnavailable": 0, "partition": 0}
    rollout = {"type": "RollingUpdate", "rollingUpdateConfiguration": limits}
    lws = world.leaderworkerset(replicas=replicas, size=1, rolloutStrategy=rollout)
    world.runs(replicas)
    set_ready(world, lws, "false")
    return lws


def set_ready(world, lws, ready):
    worker = {"metadata": {"annotations": {"sim/ready": ready}}}
    world.kube.patch(lws, {"spec": {"leaderWorkerTemplate": {"workerTemplate": worker}}})


def test_a_surge_group_is_queued_like_any_other(world):
    queue = world.queue(cpu=2)
    lws = roll_out_with_surge(world, replicas=2)
    lws_workloads(world, lws, 3)
    stays_gated(world, f"{GROUP_INDEX}=2")
    set_cpu(world, queue, 3)
    world.runs(3)
    uses(world, queue, 3)


@pytest.mark.beyond
def test_a_surge_group_has_a_workload_for_as_long_as_the_rollout_lasts(world):
    """status.updatedReplicas counts surge groups, so it reaches spec.replicas before the end."""
    queue = world.queue(cpu=2)
    lws = roll_out_with_surge(world, replicas=1)
    eventually(lambda: len(world.running()) == 2, 15)
    consistently(lambda: len(world.running()) == len(world.workloads(lws)) == 2, 3)
    edit_container(world, lws, "image", "sleep:2")
    set_ready(world, lws, "true")
    runs_image(world, 1, "sleep:2")
    lws_workloads(world, lws, 1)
    uses(world, queue, 1)


def test_a_waiting_leaderworkerset_follows_a_change_of_priority_and_of_queue(world):
    world.queue(cpu=1)
    large = world.queue("large")
    world.priority_class("low", 10)
    world.priority_class("high", 900)
    lws = world.leaderworkerset(labels={PRIORITY: world.name("low")})
    workload = world.workload_of(lws)
    assert workload["spec"]["priority"] == 10
    relabel(world, lws, {PRIORITY: world.name("high")})
    eventually(lambda: world.kube.get(workload)["spec"]["priority"] == 900)
    relabel(world, lws, {QUEUE: "large"})
    eventually(
        lambda: [pod["metadata"]["labels"][QUEUE] for pod in world.running()] == ["large"] * 2
    )
    uses(world, large, 2)


def test_a_running_leaderworkerset_refuses_edits_that_its_admission_does_not_cover(world):
    world.queue()
    lws = world.leaderworkerset()
    eventually(lambda: world.status(lws).get("readyReplicas"))
    for queue in ("other", None):
        with refused():
            relabel(world, lws, {QUEUE: queue})
    for change in ({"size": 10}, {"leaderTemplate": template()}):
        with refused():
            world.kube.patch(lws, {"spec": {"leaderWorkerTemplate": change}})
    with refused():
        edit_container(world, lws, "resources", {"requests": {"cpu": "2"}})
    scale(world, lws, 2)


@pytest.mark.parametrize("cascade", ["Background", "Foreground"])
def test_deleting_a_leaderworkerset_removes_its_pods_and_workloads(world, cascade):
    queue = world.queue(cpu=2)
    lws = world.leaderworkerset(replicas=2)
    world.runs(2)
    lws_workloads(world, lws, 2)
    world.kube.delete(lws, cascade)
    eventually(lambda: not (world.pods() or world.workloads() or world.kube.find(lws)), 60)
    uses(world, queue, 0)


def test_the_orphaned_pods_of_a_leaderworkerset_stay_charged_while_they_run(world):
    queue = world.queue()
    lws = world.leaderworkerset()
    running = uids(world.runs(2))
    uses(world, queue, 2)
    world.kube.delete(lws, "Orphan")
    eventually(lambda: not world.kube.find(lws))
    consistently(lambda: uids(world.running()) == running and usage(world, queue) == 2)
    world.kube.delete(lws | {"apiVersion": "apps/v1", "kind": "StatefulSet"})
    eventually(lambda: not world.pods())
    uses(world, queue, 0)
