"""A Job that names a minimum parallelism runs with as many pods as the quota allows."""

import pytest

from e2e.support.sharing import OWN_LOWER, preempts, start, usage
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, template
from pykueue.sandbox.client import RequestError

MINIMUM = PREFIX + "job-min-parallelism"


def granted(world, workload):
    return world.admitted(workload)["status"]["admission"]["podSetAssignments"][0]["count"]


def size(world, job):
    spec = world.kube.get(job)["spec"]
    return spec["parallelism"], spec["completions"]


def test_a_job_shrinks_to_the_most_that_fits_and_still_completes(world):
    queue = world.queue(cpu=3)
    job = world.job(pods=5, annotations={MINIMUM: "2"})
    workload = world.workload_of(job)
    (pod_set,) = workload["spec"]["podSets"]
    assert (pod_set["count"], pod_set["minCount"]) == (5, 2)
    assert granted(world, workload) == 3
    world.runs(3)
    assert size(world, job) == (3, 5)
    eventually(lambda: usage(world, queue) == ("3", "0"))

    def complete():
        for pod in world.running():
            world.end_pod(pod)
        return world.has(job, "Complete")

    eventually(complete)
    eventually(lambda: world.has(workload, "Finished"))


def test_a_job_waits_for_its_minimum_and_does_not_grow_afterwards(world):
    world.queue(cpu=4)
    first, second = start(world, "first", cpu=1), start(world, "second", cpu=2)
    workload = world.workload_of(world.job(pods=4, annotations={MINIMUM: "2"}))
    world.stays_pending(workload)
    world.finish(first)
    world.runs(2)
    world.finish(second)
    start(world, "later", cpu=2)
    consistently(lambda: len(world.running()) == 2 and granted(world, workload) == 2)


def test_an_evicted_job_gets_its_parallelism_back_and_is_sized_anew(world):
    world.queue(cpu=4, preemption=OWN_LOWER)
    other = start(world, "other", cpu=2, priority=50)
    job = world.job(pods=4, annotations={MINIMUM: "1"})
    workload = world.workload_of(job)
    world.runs(2)
    urgent = start(world, "urgent", cpu=2, priority=9)
    eventually(lambda: size(world, job) == (4, 4))
    world.set_active(workload, False)
    world.finish(other)
    world.finish(urgent)
    world.finish(start(world, "all-is-free", cpu=4))
    world.set_active(workload, True)
    world.runs(4)
    assert granted(world, workload) == 4


def test_borrowing_and_preemption_are_tried_before_shrinking(world):
    world.queue(cpu=4, cohort="all", preemption=OWN_LOWER)
    world.queue("lender", cpu=1, cohort="all")
    start(world, "low", cpu=2)
    pod = template(restartPolicy="Never")
    sets = [{"name": "main", "count": 4, "minCount": 1, "template": pod}]
    flexible = world.workload("flexible", podSets=sets, priority=9)
    preempts(world, flexible, {"low": "InClusterQueue"})
    assert granted(world, flexible) == 4


@pytest.mark.beyond
def test_a_shrunken_job_gives_back_the_quota_of_pods_that_it_no_longer_needs(world):
    queue = world.queue(cpu=3)
    world.job(pods=4, annotations={MINIMUM: "2"})
    for pod in world.runs(3):
        world.end_pod(pod)
    eventually(lambda: len(world.pods()) == 4 and len(world.running()) == 1)
    eventually(lambda: usage(world, queue) == ("1", "0"), 10)
    start(world, "next", cpu=2)


def test_a_minimum_outside_the_jobs_parallelism_is_refused(world):
    for minimum in "0", "4", "few":
        with pytest.raises(RequestError, match="job-min-parallelism"):
            world.job(pods=3, annotations={MINIMUM: minimum})
    world.job(pods=3, annotations={MINIMUM: "2"})
