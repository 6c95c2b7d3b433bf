"""What is common to serving objects: pausing, taking over orphans, and surges as a percentage."""

import pytest

from e2e.support.basics import refused, uids
from e2e.support.serving import (
    edit_container,
    lws_workloads,
    runs_anew,
    runs_image,
    stays_gated,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually

pytestmark = pytest.mark.beyond


def pause(world, obj, value="true"):
    world.kube.patch(obj, {"metadata": {"annotations": {"pykueue/paused": value}}})


@pytest.mark.parametrize("kind", ["deployment", "statefulset", "leaderworkerset"])
def test_a_paused_serving_object_stops_and_comes_back(world, kind):
    queue = world.queue()
    serving_object = getattr(world, kind)()
    old = world.runs(2)
    pause(world, serving_object)
    stays_gated(world)
    uses(world, queue, 0)
    assert all(workload["spec"]["active"] for workload in world.workloads())
    assert world.kube.get(serving_object)["spec"]["replicas"] == serving_object["spec"]["replicas"]
    pause(world, serving_object, None)
    runs_anew(world, 2, old)


def test_a_running_pod_cannot_be_paused(world):
    world.queue()
    pod = world.pod()
    world.runs(1)
    with refused():
        pause(world, pod)


@pytest.mark.parametrize("kind", ["statefulset", "leaderworkerset"])
def test_a_serving_object_made_anew_over_its_orphans_is_charged_once(world, kind):
    queue = world.queue()
    first = getattr(world, kind)()
    running, workload = uids(world.runs(2)), world.workload_of(first)
    uses(world, queue, 2)
    world.kube.delete(first, "Orphan")
    eventually(lambda: not world.kube.find(first))
    second = getattr(world, kind)()
    assert uids([world.workload_of(second)]) == uids([workload])
    consistently(lambda: uids(world.running()) == running and usage(world, queue) == 2)
    world.kube.delete(world.running()[-1])
    eventually(lambda: len(now := uids(world.running())) == 2 and now != running)


def test_a_surge_may_be_a_percentage(world):
    queue = world.queue()
    limits = {"maxSurge": "50%", "maxUnavailable": 0, "partition": 0}
    rollout = {"type": "RollingUpdate", "rollingUpdateConfiguration": limits}
    lws = world.leaderworkerset(replicas=2, size=1, rolloutStrategy=rollout)
    world.runs(2)
    history = world.watch("Workload")
    edit_container(world, lws, "image", "sleep:2")
    eventually(lambda: len(uids(history.objects())) == 3)
    runs_image(world, 2, "sleep:2")
    lws_workloads(world, lws, 2)
    uses(world, queue, 2)
