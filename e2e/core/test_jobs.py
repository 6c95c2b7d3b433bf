"""A Job's or PyTorchJob's Workload, from creation to the end."""

import re

import pytest

from e2e.support.basics import (
    IN_USE,
    KINDS,
    charged,
    container,
    counts,
    edit_pods,
    pod_sets,
    reaches,
    relabel,
    scale,
    scripted,
    set_suspend,
    submit,
    suspended,
    usage,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, is_true, template

each_kind = pytest.mark.parametrize("kind", KINDS)


def once(world, kind, name="job", **fields):
    """Create a job that is over when its one pod has ended."""
    if kind == "Job":
        return world.job(name, backoffLimit=0, **fields)
    return world.pytorchjob(name, **fields)


@each_kind
def test_a_job_is_created_suspended_and_gets_a_workload_that_it_owns(world, kind):
    world.queue(cpu=2)
    blocker = world.admitted(world.workload("blocker"))
    job = submit(world, kind, "demo", pods=2, labels={"team": "a"})
    assert suspended(job)
    workload = waits(world, world.workload_of(job))
    meta, uid = workload["metadata"], job["metadata"]["uid"]
    assert re.fullmatch(rf"{kind.lower()}-demo-[0-9a-f]{{5}}", meta["name"])
    assert meta["labels"][PREFIX + "job-uid"] == uid and "team" not in meta["labels"]
    assert meta["finalizers"] == [IN_USE]
    assert meta["ownerReferences"] == [
        {"apiVersion": job["apiVersion"], "kind": kind, "name": "demo", "uid": uid}
        | {"controller": True, "blockOwnerDeletion": True}
    ]
    assert workload["spec"]["queueName"] == "main"
    assert pod_sets(workload) == [("main" if kind == "Job" else "worker", 2)]
    assert not world.pods()
    world.finish(blocker)
    world.runs(2)
    eventually(lambda: {"CreatedWorkload", "Started"} <= world.event_reasons(job))


def test_a_pytorchjob_has_a_pod_set_for_each_role_with_the_master_first(world):
    world.queue()
    job = world.pytorchjob(workers=3, master=True)
    workload = world.admitted(world.workload_of(job))
    assert pod_sets(workload) == [("master", 1), ("worker", 3)]
    assert [charged(workload, i) for i in (0, 1)] == [{"cpu": 1}, {"cpu": 3}]
    world.runs(1, f"{PREFIX}podset=master")
    world.runs(3, f"{PREFIX}podset=worker")


def test_a_job_is_charged_for_the_smaller_of_parallelism_and_completions(world):
    world.queue(cpu=20)
    for name, completions, expected in (("few", 2, 2), ("many", 9, 3), ("open", None, 3)):
        job = world.job(name, pods=3, completions=completions)
        assert charged(world.admitted(world.workload_of(job))) == {"cpu": expected}


@each_kind
@pytest.mark.parametrize(("exit_code", "reason"), [(0, "Succeeded"), (1, "Failed")])
def test_the_end_of_a_job_finishes_its_workload_and_releases_the_quota(
    world, kind, exit_code, reason
):
    queue = world.queue(cpu=1)
    job = once(world, kind)
    workload = world.workload_of(job)
    (pod,) = world.runs(1)
    pending = waits(world, world.workload("pending"), seconds=0)
    world.end_pod(pod, exit_code)
    finished = reaches(world, workload, "Finished", True, reason)
    assert is_true(finished, "Admitted") and "admission" in finished["status"]
    world.admitted(pending)
    eventually(lambda: counts(world, queue) == (0, 1, 1))
    eventually(lambda: not world.kube.get(workload)["metadata"].get("finalizers"))
    eventually(lambda: "FinishedWorkload" in world.event_reasons(job))


@each_kind
def test_deleting_a_job_removes_its_workload_and_releases_the_quota(world, kind):
    world.queue(cpu=1)
    job = submit(world, kind)
    workload = world.admitted(world.workload_of(job))
    queued = submit(world, kind, "queued")
    queued_workload = waits(world, world.workload_of(queued), seconds=0)
    world.kube.delete(queued)
    eventually(lambda: not world.kube.find(queued_workload))
    pending = world.workload("pending")
    world.kube.delete(job)
    eventually(lambda: not world.kube.find(workload))
    world.admitted(pending)


def test_a_workload_orphaned_by_the_deletion_of_its_job_is_finished(world):
    queue = world.queue()
    job = world.job(pods=3)
    workload = world.workload_of(job)
    pods = world.runs(3)
    world.kube.delete(job, "Orphan")
    eventually(lambda: not world.kube.find(job))
    for pod in pods:
        world.end_pod(pod)
    reaches(world, workload, "Finished", True, "OwnerNotFound")
    eventually(lambda: counts(world, queue) == (0, 0, 0) and usage(world, queue) == {})


@pytest.mark.beyond
def test_a_job_whose_deletion_is_delayed_keeps_its_quota_while_its_pod_runs(world):
    world.queue(cpu=1)
    job = world.job()
    world.runs(1)
    pending = waits(world, world.workload("pending"), seconds=0)
    world.kube.patch(job, {"metadata": {"finalizers": ["example.com/hold"]}})
    world.kube.delete(job)
    try:
        world.stays_pending(pending, seconds=4)
        assert len(world.running()) == 1
    finally:
        world.kube.patch(job, {"metadata": {"finalizers": None}})
    world.admitted(pending)


@pytest.mark.beyond
@each_kind
def test_an_evicted_job_keeps_its_quota_until_its_pods_have_stopped(world, kind):
    world.queue(cpu=1)
    workload = world.workload_of(submit(world, kind, pod=scripted(stop_seconds=6)))
    (pod,) = world.runs(1)
    pending = waits(world, world.workload("pending"), seconds=0)
    world.set_active(workload, False)
    world.admitted(pending)
    left = world.kube.find(pod)
    assert not left or left["status"]["phase"] != "Running"


@each_kind
def test_deleting_the_workload_of_a_running_job_stops_it_and_queues_it_anew(world, kind):
    world.queue(cpu=1, queueingStrategy="StrictFIFO")
    job = submit(world, kind)
    old = world.workload_of(job)
    world.runs(1)
    urgent = waits(world, world.workload("urgent", priority=10), seconds=0)
    world.kube.delete(old)
    world.admitted(urgent)
    eventually(lambda: world.workload_of(job)["metadata"]["uid"] != old["metadata"]["uid"])
    world.runs(0)
    assert suspended(world.kube.get(job))
    world.finish(urgent)
    world.runs(1)


@each_kind
def test_scaling_a_pending_job_updates_its_workload_in_place(world, kind):
    world.queue(cpu=2)
    job = submit(world, kind, pods=3)
    workload = waits(world, world.workload_of(job), seconds=0)
    scale(world, job, 2)
    world.runs(2)
    current = world.workload_of(job)
    assert current["metadata"]["uid"] == workload["metadata"]["uid"]
    assert charged(current) == {"cpu": 2}
    eventually(lambda: "UpdatedWorkload" in world.event_reasons(job))


def test_lowering_the_requests_of_a_pending_pytorchjob_lets_it_in(world):
    world.queue(cpu=2)
    job = world.pytorchjob(pod=template({"cpu": "3"}))
    workload = waits(world, world.workload_of(job), seconds=0)
    edit_pods(world, job, containers=[container(requests={"cpu": "2"})])
    assert charged(world.admitted(workload)) == {"cpu": 2}


@each_kind
def test_changing_the_queue_label_moves_a_pending_job(world, kind):
    world.queue("large")
    job = submit(world, kind, queue="missing")
    workload = waits(world, world.workload_of(job), "Inadmissible", seconds=0)
    relabel(world, job, {QUEUE: "large"})
    assert world.admitted(workload)["spec"]["queueName"] == "large"
    world.runs(1)


@each_kind
def test_scaling_a_running_job_stops_it_until_the_new_size_is_admitted(world, kind):
    queue = world.queue(cpu=2)
    job = submit(world, kind, pods=1)
    world.runs(1)
    scale(world, job, 3)
    eventually(lambda: pod_sets(world.workload_of(job))[0][1] == 3)
    waits(world, world.workload_of(job))
    world.runs(0)
    assert suspended(world.kube.get(job))
    eventually(lambda: counts(world, queue) == (1, 0, 0))
    scale(world, job, 2)
    world.runs(2)
    eventually(lambda: usage(world, queue) == {"cpu": 2})


@each_kind
def test_a_job_that_is_unsuspended_by_hand_without_quota_is_suspended_again(world, kind):
    world.queue(cpu=1)
    job = submit(world, kind, pods=2)
    workload = waits(world, world.workload_of(job), seconds=0)
    set_suspend(world, job, False)
    eventually(lambda: suspended(world.kube.get(job)))
    world.runs(0)
    assert not world.has(workload, "QuotaReserved")


def test_an_admitted_job_that_is_suspended_by_hand_is_started_again(world):
    world.queue()
    job = world.job()
    workload = world.workload_of(job)
    world.runs(1)
    assert suspended(set_suspend(world, job, True))
    eventually(lambda: not suspended(world.kube.get(job)))
    assert world.admitted(workload)["metadata"]["uid"] == workload["metadata"]["uid"]


def test_a_restart_does_not_disturb_running_jobs(world):
    world.flavor("default", nodeLabels={"example.com/size": "roomy"})
    world.queue()
    jobs = [submit(world, kind, kind.lower()) for kind in KINDS]
    world.runs(2)
    workloads, pods = world.watch("Workload"), world.watch("Pod")
    world.manager.restart()
    world.admitted(world.workload_of(world.job("later")))
    consistently(lambda: not any(suspended(world.kube.get(job)) for job in jobs), 1)
    assert not workloads.objects("DELETED")
    assert not any(pod["metadata"].get("deletionTimestamp") for pod in pods.objects())
