"""What TrainJob, RayService and SparkApplication share. Each scenario plays the operator."""

import re

import pytest

from e2e.support import kinds
from e2e.support.basics import charged, manager_acts, pod_sets, reaches, usage, waits
from e2e.support.more_kinds import (
    KINDS,
    POOL,
    SPOT,
    more_crds,  # noqa: F401
    preempt,
    report,
    roomy_queue,
    start,
    steering,
    steering_queue,
    submit,
    suspended,
    with_more,
)
from e2e.support.waiting import consistently, eventually

pytestmark = with_more
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_a_job_waits_suspended_and_starts_with_the_flavor_in_every_pod_set(world, kind):
    steering_queue(world)
    blocker = world.admitted(world.workload("blocker", cpu=6))
    job = submit(world, kind)
    assert suspended(job) and not steering(job)
    workload = waits(world, world.workload_of(job), seconds=0.5)
    assert re.fullmatch(rf"{kind.lower()}-demo-[0-9a-f]{{5}}", workload["metadata"]["name"])
    assert pod_sets(workload) == KINDS[kind].pod_sets
    world.finish(blocker)
    admitted = start(world, job)
    assert [charged(admitted, index)["cpu"] for index in (0, 1)] == [1, 4]
    assert steering(world.kube.get(job)) == [(POOL, [SPOT], name) for name, _ in pod_sets(workload)]
    consistently(lambda: not suspended(world.kube.get(job)), 1)
    assert world.workload_of(job)["metadata"]["uid"] == workload["metadata"]["uid"]


@each_kind
def test_a_preempted_job_makes_way_once_it_has_stopped_and_starts_again_later(world, kind):
    steering_queue(world)
    job = submit(world, kind)
    workload = start(world, job)
    started = steering(world.kube.get(job))
    urgent = preempt(world, job)
    world.stays_pending(urgent)
    report(world, job, "stopped")
    world.admitted(urgent)
    eventually(lambda: not steering(world.kube.get(job)))
    world.finish(urgent)
    world.admitted(workload)
    eventually(lambda: not suspended(world.kube.get(job)))
    assert steering(world.kube.get(job)) == started


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.ends])
@pytest.mark.parametrize("end", ["succeeded", "failed"])
def test_a_job_that_ends_finishes_its_workload(world, kind, end):
    queue = roomy_queue(world)
    job = submit(world, kind)
    workload = start(world, job)
    report(world, job, end)
    reaches(world, workload, "Finished", True, end.title())
    eventually(lambda: usage(world, queue) == {})


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.child])
def test_what_the_operator_makes_for_a_job_is_not_queued_again(world, kind):
    roomy_queue(world)
    job, child = submit(world, kind), KINDS[kind].child
    start(world, job)
    made = kinds.create_child(world, job, child, kinds.KINDS[child].sample())
    manager_acts(world)
    assert not world.workloads(made) and not kinds.suspended(world.kube.get(made))
