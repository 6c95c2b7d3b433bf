"""Jobs that are resized while they run, by the real Job controller."""

import pytest

from e2e.support.basics import (
    PRIORITY,
    assignment,
    charged,
    is_active,
    pod_template,
    reaches,
    refused,
    scale,
    scripted,
    suspended,
    uids,
    usage,
    waits,
)
from e2e.support.elastic import (
    ELASTIC,
    FIRST_SLICE,
    GATE,
    REPLACES,
    elastic_job,
    growth,
    holds_at,
    running,
    settled,
    size,
    slices,
    stays_stopped,
)
from e2e.support.topology import RACK, REQUIRED
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, is_true, template

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


# Growing and shrinking


def test_the_pods_of_an_elastic_job_are_born_gated_and_let_go_under_its_first_slice(world):
    world.queue()
    born = world.watch("Pod")
    job, first = running(world)
    assert suspended(job) and pod_template(job)["spec"]["schedulingGates"] == [{"name": GATE}]
    name, marks = first["metadata"]["name"], first["metadata"]["annotations"]
    assert (ELASTIC | {FIRST_SLICE: name}).items() <= marks.items() and REPLACES not in marks
    assert [p["spec"]["schedulingGates"] for p in born.objects("ADDED")] == [[{"name": GATE}]] * 2
    assert [pod["metadata"]["annotations"][FIRST_SLICE] for pod in world.running()] == [name] * 2


@pytest.mark.smoke
def test_growth_needs_only_the_difference_and_replaces_the_slice_without_stopping_a_pod(world):
    queue = world.queue(cpu=4)
    job, first = running(world, 3)
    before, history = uids(world.running()), world.watch("Job")
    scale(world, job, 4)
    second = settled(world, job, 4)
    name, marks = first["metadata"]["name"], second["metadata"]["annotations"]
    assert (marks[REPLACES], marks[FIRST_SLICE]) == (f"{world.namespace}/{name}", name)
    assert charged(second) == {"cpu": 4}
    assert not is_true(reaches(world, first, "Finished", True, "WorkloadSliceReplaced"), "Evicted")
    assert before < uids(world.runs(4)) and not any(map(suspended, history.objects()))
    eventually(lambda: usage(world, queue) == {"cpu": 4})


def test_growth_that_does_not_fit_waits_with_its_pods_gated_also_across_a_restart(world):
    queue = world.queue(cpu=5)
    other = world.admitted(world.workload("other", cpu=2))
    job, first = running(world)
    scale(world, job, 5)
    waiting = growth(world, job, 5)
    holds_at(world, 2, 3)
    world.manager.restart()
    holds_at(world, 2, 3)
    assert uids(slices(world, job)) == uids([first, waiting])
    assert usage(world, queue) == {"cpu": 4}
    world.finish(other)
    assert uids([settled(world, job, 5)]) == uids([waiting])
    world.runs(5)


def test_growth_that_waits_follows_further_edits(world):
    queue = world.queue(cpu=3)
    job, first = running(world)
    for pods in (6, 5):
        scale(world, job, pods)
        waiting = growth(world, job, pods)
        assert uids(slices(world, job)) == uids([first, waiting])
    scale(world, job, 3)
    settled(world, job, 3)
    holds_at(world, 3, 0, 1)
    eventually(lambda: usage(world, queue) == {"cpu": 3})


def test_shrinking_edits_the_slice_and_frees_the_difference(world):
    queue = world.queue(cpu=4)
    job, first = running(world, 4)
    before = uids(world.running())
    behind = waits(world, world.workload("behind", cpu=3), seconds=0)
    scale(world, job, 1)
    assert uids([settled(world, job, 1)]) == uids([first])
    world.admitted(behind)
    assert uids(world.runs(1)) < before
    eventually(lambda: usage(world, queue) == {"cpu": 4})


def test_shrinking_frees_quota_only_when_the_surplus_pods_have_stopped(world):
    """Kueue frees it at the edit."""
    world.queue(cpu=3)
    job, _ = running(world, 3, pod=scripted(stop_seconds=8))
    behind = waits(world, world.workload("behind", cpu=2), seconds=0)
    scale(world, job, 1)
    world.stays_pending(behind, seconds=5)
    world.admitted(behind)


def test_a_job_that_has_not_started_is_resized_in_place(world):
    world.queue(cpu=2)
    job = elastic_job(world, 5)
    first = growth(world, job, 5)
    scale(world, job, 2)
    assert uids([settled(world, job, 2)]) == uids(world.workloads(job)) == uids([first])
    world.runs(2)


def test_growth_stays_on_the_flavor_of_the_running_pods(world):
    world.queue(quotas={"first": {"cpu": 3}, "second": {"cpu": 10}})
    job, _ = running(world)
    scale(world, job, 4)
    world.stays_pending(growth(world, job, 4))
    scale(world, job, 3)
    assert assignment(settled(world, job, 3))["flavors"] == {"cpu": world.name("first")}


def test_a_grown_job_replaces_its_pods_and_finishes(world):
    queue = world.queue()
    job, _ = running(world, 1, completions=4)
    scale(world, job, 2)
    last = settled(world, job, 2)
    world.runs(2)

    def work_off():
        for pod in world.running():
            world.end_pod(pod)
        return world.has(job, "Complete")

    eventually(work_off, 60)
    reaches(world, last, "Finished", True, "Succeeded")
    eventually(lambda: usage(world, queue) == {} and not slices(world, job))


# Preemption and deactivation


def test_growth_preempts_just_enough_work_of_lower_priority(world):
    world.queue(cpu=4, **PREEMPTING)
    world.priority_class("high", 100)
    lowest, low = world.workload("lowest", priority=1), world.workload("low", priority=2)
    world.admitted(lowest, low)
    job, _ = running(world, labels={PRIORITY: world.name("high")})
    scale(world, job, 3)
    world.release(lowest)
    settled(world, job, 3)
    world.runs(3)
    assert not world.has(low, "Evicted")


def test_a_grown_job_is_preempted_as_a_whole_and_returns_at_its_new_size(world):
    world.queue(cpu=4, **PREEMPTING)
    job, _ = running(world)
    scale(world, job, 3)
    settled(world, job, 3)
    world.runs(3)
    urgent = world.admitted(world.workload("urgent", cpu=2, priority=10))
    stays_stopped(world, job)
    world.finish(urgent)
    settled(world, job, 3)
    world.runs(3)


def test_a_job_that_is_preempted_while_its_growth_waits_is_stopped(world):
    """Kueue finishes the evicted slice and leaves its pods running without quota."""
    world.queue(cpu=3, **PREEMPTING)
    job, _ = running(world)
    scale(world, job, 5)
    growth(world, job, 5)
    world.admitted(world.workload("urgent", cpu=3, priority=10))
    stays_stopped(world, job)


def test_a_job_that_is_deactivated_while_its_growth_waits_stays_deactivated(world):
    """Kueue finishes the deactivated slice and leaves its pods running without quota."""
    world.queue(cpu=4)
    other = world.admitted(world.workload("other", cpu=2))
    job, first = running(world)
    scale(world, job, 4)
    growth(world, job, 4)
    world.set_active(first, False)
    stays_stopped(world, job)
    world.finish(other)
    stays_stopped(world, job)
    assert slices(world, job) and not any(map(is_active, slices(world, job)))


def test_a_deactivated_job_that_has_stopped_can_be_resized_and_stays_deactivated(world):
    world.queue()
    job, first = running(world)
    world.set_active(first, False)
    stays_stopped(world, job, 0)
    scale(world, job, 3)
    eventually(lambda: [(size(w), is_active(w)) for w in slices(world, job)] == [(3, False)])
    stays_stopped(world, job, 1)
    world.set_active(slices(world, job)[0], True)
    world.runs(3)


def test_a_pod_cannot_name_another_chain(world):
    world.queue()
    running(world, 1)
    world.job("rigid", pods=1)
    for pod in world.runs(2):
        with refused(FIRST_SLICE):
            world.kube.patch(pod, {"metadata": {"annotations": {FIRST_SLICE: "another"}}})


def test_what_cannot_be_elastic_is_refused(world):
    world.queue()
    with refused("elastic"):
        elastic_job(world, 4, annotations=ELASTIC | {PREFIX + "job-min-parallelism": "2"})
    with refused("elastic"):
        elastic_job(world, 2, pod=template(annotations={REQUIRED: RACK}))
    with refused("elastic"):
        world.pytorchjob(annotations=ELASTIC)
    with refused("elastic"):
        world.kube.patch(world.job("rigid"), {"metadata": {"annotations": ELASTIC}})
    with refused("elastic"):
        world.kube.patch(elastic_job(world, 1), {"metadata": {"annotations": None}})
