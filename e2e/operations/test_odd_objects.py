"""One strange object, or one missing API, never stops the other queues."""

import pytest

from e2e.support.operations import counts
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, template
from pykueue.sandbox.bundle import SIMULATED_CRDS, render
from pykueue.sandbox.client import ref


def others_are_served(world):
    world.queue("bystander")
    world.admitted(world.workload_of(world.job("bystander", queue="bystander")))


def test_huge_requests_wait_and_do_not_wrap_around_into_small_ones(world):
    world.queue(quotas={"default": {"cpu": 4, "memory": "4Gi"}})
    huge = [
        world.workload("cpus", cpu="9e15", count=2),
        world.workload("bytes", requests={"memory": "4Ei"}, count=4),
        world.workload("pods", cpu="1M", count=2**31 - 1),
    ]
    others_are_served(world)
    world.admitted(world.workload("modest", cpu=4))
    world.stays_pending(*huge)


def test_a_huge_quota_admits_and_is_counted_exactly(world):
    queue = world.queue(quotas={"default": {"memory": "4Ei"}})
    world.admitted(world.workload("nearly-all", requests={"memory": str(2**62 - 1)}))
    world.admitted(world.workload("last-byte", requests={"memory": "1"}))
    world.stays_pending(world.workload("one-more", requests={"memory": "1"}))
    eventually(lambda: counts(world, queue) == (2, 1))


def test_work_that_asks_for_nothing_is_admitted_to_a_full_queue(world):
    world.queue(cpu=1)
    world.admitted(world.workload("full"))
    world.admitted(world.workload("no-pods", count=0), world.workload("no-cpu", cpu=0))
    world.admitted(world.workload_of(world.job("no-requests", pod=template({}))))
    world.stays_pending(world.workload("more"))


def test_the_longest_names_work(world):
    """A Workload's name is built from its owner's, and must still fit."""
    local = "q" * 63
    world.queue()
    world.make("LocalQueue", local, clusterQueue=world.name("main"))
    world.job("j" * 63, queue=local)
    for last in "ab":
        world.pod("p" * 252 + last, queue=local)
    world.admitted(world.workload("w" * 253, queue=local))
    world.runs(3)
    assert len(world.workloads()) == 4


def bystanding_workload(world, job):
    """A Workload that names the job as an owner, but not as its controller."""
    owner = {"apiVersion": "batch/v1", "kind": "Job"}
    owner |= {"name": job["metadata"]["name"], "uid": job["metadata"]["uid"]}
    sets = [{"name": "main", "count": 1, "template": template(restartPolicy="Never")}]
    workload = world.build("Workload", "bystanding", queueName="missing", podSets=sets)
    workload["metadata"]["ownerReferences"] = [owner]
    return world.create(workload)


def test_a_workload_whose_owner_is_not_its_controller_stops_no_other_job(world):
    job = world.job(queue=None, suspend=True)
    bystanding_workload(world, job)
    world.kube.patch(job, {"metadata": {"labels": {QUEUE: "main"}}})
    others_are_served(world)
    world.manager.restart()
    world.admitted(world.workload_of(world.job("later", queue="bystander")))


@pytest.mark.beyond
def test_a_workload_whose_owner_is_not_its_controller_does_not_stop_that_owner(world):
    world.queue()
    job = world.job(queue=None, suspend=True)
    bystanding_workload(world, job)
    world.kube.patch(job, {"metadata": {"labels": {QUEUE: "main"}}})
    world.runs(1)


@pytest.mark.beyond
def test_a_cycle_of_cohorts_stops_only_its_own_queues_until_it_is_broken(world):
    world.make("Cohort", "a", parentName=world.name("b"))
    second = world.make("Cohort", "b")
    queue = world.queue(cohort="a")
    try:
        world.kube.patch(second, {"spec": {"parentName": world.name("a")}})
        world.kube.patch(ref("Namespace", world.namespace), {"metadata": {"labels": {"x": "y"}}})
        eventually(lambda: not world.has(queue, "Active"), 15)
        caught = world.workload("caught")
        others_are_served(world)
        world.stays_pending(caught)
        world.kube.patch(second, {"spec": {"parentName": None}})
        world.admitted(caught)
    finally:
        world.kube.delete(second)
        if not world.manager.process.running:
            world.manager.start()


def test_an_integration_starts_by_itself_once_its_crd_is_installed(world):
    crds = render(world.cluster, SIMULATED_CRDS)
    [crd] = [crd for crd in crds if crd["spec"]["names"]["kind"] == "PyTorchJob"]
    role = {"replicas": 1, "template": template()}
    trial = world.build("PyTorchJob", "x", {QUEUE: "main"}, pytorchReplicaSpecs={"Worker": role})
    try:
        world.kube.delete(crd)
        eventually(lambda: not world.kube.find(crd), 60)
        world.manager.restart()
        others_are_served(world)
    finally:
        world.kube.create(crd)
    world.queue(cpu=1)

    def new_jobs_are_suspended():
        return world.kube.create(trial, dryRun="All")["spec"].get("runPolicy", {}).get("suspend")

    eventually(new_jobs_are_suspended, 90)
    world.admitted(world.workload_of(world.pytorchjob("first")))
    world.stays_pending(world.workload_of(world.pytorchjob("second")))
    world.runs(1, "training.kubeflow.org/job-name=first")
    assert not world.pods("training.kubeflow.org/job-name=second")
