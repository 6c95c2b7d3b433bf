"""Each pod of a Deployment is queued on its own, as a plain Pod is."""

from e2e.support.basics import PRIORITY, refused, relabel, set_cpu, uids
from e2e.support.serving import (
    MANAGED,
    drain,
    edit_container,
    gated,
    pod_sets,
    resume,
    runs_anew,
    runs_image,
    scale,
    stays_gated,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE


def test_a_deployment_runs_as_many_of_its_pods_as_fit(world):
    queue = world.queue(cpu=2)
    world.priority_class("high", 900)
    world.deployment(replicas=3, labels={PRIORITY: world.name("high")})
    world.runs(2)
    eventually(lambda: sum(map(gated, world.pods())) == 1)
    consistently(lambda: len(world.running()) == 2)
    for pod in world.pods():
        labels, workload = pod["metadata"]["labels"], world.workload_of(pod)
        assert (labels[QUEUE], labels[MANAGED]) == ("main", "true")
        assert MANAGED not in pod["metadata"].get("finalizers", [])
        assert (pod_sets(workload), workload["spec"]["priority"]) == ({"main": 1}, 900)
    set_cpu(world, queue, 3)
    world.runs(3)


def test_the_usage_of_a_deployment_follows_its_size_and_ends_with_it(world):
    queue = world.queue()
    deployment = world.deployment(replicas=1)
    first = uids(world.runs(1))
    scale(world, deployment, 3)
    assert first < uids(world.runs(3))
    uses(world, queue, 3)
    scale(world, deployment, 1)
    uses(world, queue, 1)
    world.kube.delete(deployment, "Foreground")
    eventually(lambda: not (world.pods() or world.workloads() or world.kube.find(deployment)))
    uses(world, queue, 0)


def test_a_rollout_waits_for_quota_for_its_extra_pod(world):
    queue = world.queue(cpu=2)
    deployment = world.deployment()
    old = uids(world.runs(2))
    edit_container(world, deployment, "image", "sleep:2")
    eventually(lambda: any(map(gated, world.pods())))
    consistently(lambda: uids(world.running()) == old)
    set_cpu(world, queue, 3)
    runs_image(world, 2, "sleep:2")
    uses(world, queue, 2)


def test_the_pods_that_replace_a_drained_deployment_wait_for_the_queue(world):
    queue = world.queue()
    world.deployment()
    old = world.runs(2)
    drain(world, queue)
    stays_gated(world)
    uses(world, queue, 0)
    resume(world, queue)
    runs_anew(world, 2, old)
    uses(world, queue, 2)


def test_a_deployment_can_change_queue_only_while_no_pod_is_ready(world):
    queue = world.queue()
    deployment = world.deployment(queue="nowhere", replicas=1)
    stays_gated(world, seconds=1)
    with refused():
        relabel(world, deployment, {QUEUE: None})
    relabel(world, deployment, {QUEUE: "main"})
    eventually(lambda: world.status(deployment).get("readyReplicas"))
    uses(world, queue, 1)
    with refused():
        relabel(world, deployment, {QUEUE: "nowhere"})
