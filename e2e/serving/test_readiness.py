"""What waitForPodsReady makes of pod groups and StatefulSets."""

import pytest

from e2e.support.basics import state, uids
from e2e.support.serving import (
    IMPATIENT,
    SERVING,
    UNREADY,
    assert_kept,
    exits,
    group_workload,
    member,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import is_true, template

pytestmark = pytest.mark.config(waitForPodsReady=IMPATIENT)


def timed_out(workload):
    return state(workload, "Evicted") == ("True", "PodsReadyTimeout")


@pytest.mark.beyond
def test_a_pod_that_has_succeeded_does_not_make_its_group_unready(world):
    world.queue()
    done, working = (member(world, name, 2) for name in "ab")
    workload = group_workload(world)
    eventually(lambda: world.has(workload, "PodsReady"))
    world.end_pod(done)
    world.runs(1)
    consistently(lambda: world.has(workload, "PodsReady"), 5)
    assert uids(world.running()) == uids([working])


def test_a_serving_group_needs_every_pod_to_stay_ready(world):
    world.queue()
    done, _ = (member(world, name, 2, annotations=SERVING) for name in "ab")
    workload = group_workload(world)
    eventually(lambda: world.has(workload, "PodsReady"))
    history = world.watch("Workload")
    world.end_pod(done)
    eventually(lambda: any(map(timed_out, history.objects())))
    world.runs(0)


def test_an_evicted_group_is_not_readmitted_until_its_pods_are_replaced(world):
    world.queue()
    failing, _ = (member(world, name, 2, annotations=exits(143)) for name in "ab")
    workload = group_workload(world)
    eventually(lambda: world.has(workload, "PodsReady"))
    world.end_pod(failing, 1)
    eventually(
        lambda: timed_out(wl := world.kube.get(workload)) and not is_true(wl, "QuotaReserved")
    )
    assert world.has(workload, "WaitingForReplacementPods")
    world.stays_pending(workload, seconds=6)
    for name in "cd":
        member(world, name, 2)
    world.runs(2)


def test_a_statefulset_that_never_turns_ready_is_retried_on_the_same_workload(world):
    world.queue()
    statefulset = world.statefulset(replicas=1, pod=template(annotations=UNREADY))
    first = uids(world.runs(1))
    workload = world.workload_of(statefulset)
    history = world.watch("Workload")
    eventually(lambda: any(map(timed_out, history.objects())))
    eventually(lambda: uids(world.running()) - first)
    assert world.status(workload)["requeueState"]["count"] >= 1
    assert_kept(world, history, workload, statefulset)
