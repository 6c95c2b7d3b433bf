"""A StatefulSet is admitted as a whole, by one Workload, and its pods wait behind a gate."""

import re

import pytest

from e2e.support.basics import PRIORITY, refused, relabel, set_cpu, uids
from e2e.support.serving import (
    MANAGED,
    SLOW,
    UNREADY,
    assert_kept,
    delete_all_pods,
    drain,
    edit_container,
    forbid_pods,
    gated,
    images,
    let_stop,
    pod_sets,
    resume,
    runs_image,
    stays_gated,
    stopping,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, template


def test_a_statefulset_waits_until_all_of_its_replicas_fit(world):
    queue = world.queue(cpu=2)
    world.priority_class("high", 900)
    statefulset = world.statefulset(replicas=3, labels={PRIORITY: world.name("high")})
    workload = world.workload_of(statefulset)
    assert re.fullmatch("statefulset-web-[0-9a-f]{5}", workload["metadata"]["name"])
    assert workload["metadata"]["labels"][PREFIX + "job-uid"] == statefulset["metadata"]["uid"]
    assert (workload["spec"]["queueName"], workload["spec"]["priority"]) == ("main", 900)
    assert pod_sets(workload) == {"main": 3}
    stays_gated(world)
    set_cpu(world, queue, 3)
    for pod in world.runs(3):
        assert pod["metadata"]["labels"][MANAGED] == "true"
        assert pod["metadata"]["labels"][QUEUE] == "main"
        assert MANAGED not in pod["metadata"].get("finalizers", [])
    uses(world, queue, 3)
    assert uids(world.workloads()) == uids([workload])


def test_a_new_image_rolls_out_within_the_quota_already_reserved(world):
    queue = world.queue(cpu=2)
    statefulset = world.statefulset()
    world.runs(2)
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    rival = world.workload("rival")
    edit_container(world, statefulset, "image", "sleep:2")
    runs_image(world, 2, "sleep:2")
    assert_kept(world, history, workload, statefulset)
    assert not world.has(rival, "QuotaReserved")
    uses(world, queue, 2)


@pytest.mark.beyond
def test_a_new_image_does_not_let_a_waiting_statefulset_start(world):
    queue = world.queue(cpu=1)
    statefulset = world.statefulset(podManagementPolicy="Parallel")
    eventually(lambda: len(world.pods()) == 2)
    history = world.watch("Pod")
    edit_container(world, statefulset, "image", "sleep:2")
    eventually(lambda: "sleep:2" in images(world.pods()))
    consistently(lambda: all(map(gated, history.objects())), 4)
    set_cpu(world, queue, 2)
    runs_image(world, 2, "sleep:2")


def test_a_waiting_statefulset_can_move_to_another_queue(world):
    small, large = world.queue(cpu=1), world.queue("large")
    statefulset = world.statefulset()
    workload = world.workload_of(statefulset)
    stays_gated(world, seconds=1)
    relabel(world, statefulset, {QUEUE: "large"})
    assert {pod["metadata"]["labels"][QUEUE] for pod in world.runs(2)} == {"large"}
    assert world.kube.get(workload)["spec"]["queueName"] == "large"
    uses(world, large, 2)
    uses(world, small, 0)


def test_a_rollout_completes_after_a_queue_change_while_no_pod_was_ready(world):
    queues = [world.queue(), world.queue("other")]
    pod = template(annotations=UNREADY)
    statefulset = world.statefulset(pod=pod, podManagementPolicy="Parallel")
    world.runs(2)
    relabel(world, statefulset, {QUEUE: "other"})
    cure = {"op": "remove", "path": "/spec/template/metadata/annotations/sim~1ready"}
    image = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "sleep:2"}
    world.kube.patch(statefulset, [cure, image])
    runs_image(world, 2, "sleep:2")
    eventually(lambda: sum(usage(world, queue) for queue in queues) == 2)


def test_a_running_statefulset_refuses_edits_that_its_admission_does_not_cover(world):
    world.queue()
    world.priority_class("high", 900)
    statefulset = world.statefulset(replicas=1)
    eventually(lambda: world.status(statefulset).get("readyReplicas"))
    for label, value in [(QUEUE, "other"), (QUEUE, None), (PRIORITY, world.name("high"))]:
        with refused():
            relabel(world, statefulset, {label: value})
    with refused():
        edit_container(world, statefulset, "resources", {"requests": {"cpu": "2"}})
    with refused():
        world.kube.patch(
            statefulset, {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}
        )
    relabel(world, statefulset, {"team": "search"})
    edit_container(world, statefulset, "env", [{"name": "MODE", "value": "fast"}])


@pytest.mark.parametrize("cascade", ["Background", "Foreground"])
def test_a_deleted_statefulset_frees_its_quota_once_its_pods_have_stopped(world, cascade):
    world.queue(cpu=2)
    statefulset = world.statefulset(pod=template(annotations=SLOW))
    world.runs(2)
    workload = world.workload_of(statefulset)
    rival = world.workload("rival", cpu=2)
    world.kube.delete(statefulset, cascade)
    eventually(lambda: len(stopping(world)) == 2)
    world.stays_pending(rival)
    let_stop(world)
    world.admitted(rival)
    eventually(
        lambda: not (world.pods() or world.kube.find(workload) or world.kube.find(statefulset))
    )


def test_the_orphaned_pods_of_a_statefulset_stay_charged_while_they_run(world):
    queue = world.queue()
    statefulset = world.statefulset()
    running = uids(world.runs(2))
    uses(world, queue, 2)
    world.kube.delete(statefulset, "Orphan")
    eventually(lambda: not world.kube.find(statefulset))
    consistently(lambda: uids(world.running()) == running and usage(world, queue) == 2)
    delete_all_pods(world)
    eventually(lambda: not world.pods())
    uses(world, queue, 0)


@pytest.mark.beyond
def test_a_statefulset_with_no_pods_can_still_be_evicted(world):
    queue = world.queue()
    ban = forbid_pods(world)
    workload = world.admitted(world.workload_of(world.statefulset()))
    assert not world.pods()
    drain(world, queue)
    eventually(lambda: world.has(workload, "Evicted"))
    eventually(lambda: not world.has(workload, "QuotaReserved"), 10)
    world.kube.delete(ban)
    resume(world, queue)
    world.admitted(workload)
