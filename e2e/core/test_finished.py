"""A finished Workload is never queued, admitted or counted again."""

import pytest

from e2e.support.basics import (
    counts,
    limit_range,
    local_queue,
    manager_acts,
    manager_down,
    reaches,
    runtime_class,
    stays_stopped,
    usage,
    versions,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import is_true, template
from pykueue.sandbox.client import now


def keep_only_finished(workload):
    finished = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
    workload["status"] = {"conditions": [finished | {"lastTransitionTime": now()}]}


@pytest.mark.parametrize("event", ["restart", "LimitRange", "RuntimeClass", "LocalQueue"])
@pytest.mark.smoke
def test_finished_workloads_stay_out_of_the_queue_after(world, event):
    """One ran, one never got quota, and one has lost every condition but Finished."""
    sandbox = runtime_class(world, "sandbox", {"cpu": "0"})
    limits = limit_range(world, defaultRequest={"cpu": "1"})
    queue = world.queue(cpu=2, queueingStrategy="StrictFIFO")
    pod = template(restartPolicy="Never", runtimeClassName=world.name("sandbox"))
    fields = {"podSets": [{"name": "main", "template": pod}], "priority": 9}
    ran = world.admitted(world.workload("ran", **fields))
    stripped = world.admitted(world.workload("stripped", **fields))
    unadmitted = waits(world, world.workload("unadmitted", **fields), seconds=0)
    world.finish(unadmitted)
    eventually(lambda: counts(world, queue) == (0, 2, 2))
    world.finish(ran)
    world.kube.update(stripped, keep_only_finished, "status")
    eventually(lambda: counts(world, queue) == counts(world, local_queue(world)) == (0, 0, 0))
    history, reports = world.watch("Workload"), world.watch("ClusterQueue")

    if event == "restart":
        world.manager.restart()
    elif event == "LimitRange":
        world.kube.patch(limits, {"spec": {"limits": [{"type": "Container", "max": {"cpu": 9}}]}})
    elif event == "RuntimeClass":
        world.kube.patch(sandbox, {"overhead": {"podFixed": {"cpu": "10m"}}})
    else:
        world.kube.delete(local_queue(world))
        world.make("LocalQueue", "main", clusterQueue=world.name("main"))

    manager_acts(world)
    consistently(lambda: counts(world, queue) == (0, 0, 0), 1)
    for report in versions(reports, queue):
        assert not report["status"].get("pendingWorkloads")
        assert not report["status"].get("reservingWorkloads")
    world.admitted(world.workload("all-the-quota", cpu=2))
    for workload in (stripped, unadmitted):
        assert not any(is_true(w, "QuotaReserved") for w in versions(history, workload))
    assert [c["type"] for c in world.status(stripped)["conditions"]] == ["Finished"]
    assert world.has(ran, "Finished") and world.has(unadmitted, "Finished")


@pytest.mark.smoke
def test_succeeded_failed_and_deactivated_jobs_are_not_queued_again_after_a_restart(world):
    queue = world.queue(cpu=3)
    jobs = {name: world.job(name, backoffLimit=0) for name in ("good", "bad", "off")}
    workloads = {name: world.workload_of(job) for name, job in jobs.items()}
    world.runs(3)
    world.end_pod(world.running("job-name=good")[0])
    world.end_pod(world.running("job-name=bad")[0], exit_code=1)
    world.set_active(workloads["off"], False)
    reaches(world, workloads["good"], "Finished", True, "Succeeded")
    reaches(world, workloads["bad"], "Finished", True, "Failed")
    stays_stopped(world, jobs["off"], 0)
    eventually(lambda: counts(world, queue) == (0, 0, 0))
    history = world.watch("Workload")
    world.manager.restart()
    manager_acts(world)
    consistently(lambda: counts(world, queue) == (0, 0, 0) and usage(world, queue) == {})
    assert not any(is_true(w, "QuotaReserved") for w in versions(history, workloads["off"]))
    assert len(history.objects("ADDED")) == 1  # the control
    world.admitted(world.workload("all-the-quota", cpu=3))


@pytest.mark.beyond
def test_a_pod_that_outlives_its_failed_job_gets_a_deadline_and_counts_until_it_ends(world):
    world.queue(cpu=2)
    workload = world.workload_of(job := world.pytorchjob(workers=2))
    failing, left = world.runs(2)
    pending = waits(world, world.workload("pending", cpu=2), seconds=0)
    world.end_pod(failing, exit_code=1)
    eventually(lambda: world.has(job, "Failed"))
    eventually(lambda: world.kube.get(left)["spec"].get("activeDeadlineSeconds"))
    world.stays_pending(pending)
    world.end_pod(left, exit_code=143)
    reaches(world, workload, "Finished", True, "Failed")
    world.admitted(pending)
    assert len(world.pods()) == 2


@pytest.mark.beyond
def test_a_pod_that_outlives_its_failed_job_is_deleted_for_a_preemptor(world):
    world.queue(cpu=2, preemption={"withinClusterQueue": "LowerPriority"})
    workload = world.workload_of(job := world.pytorchjob(workers=2))
    failing, left = world.runs(2)
    world.end_pod(failing, exit_code=1)
    eventually(lambda: world.has(job, "Failed"))
    world.admitted(world.workload("urgent", cpu=2, priority=10))
    reaches(world, workload, "Finished", True, "Failed")
    assert not world.running() and world.kube.find(failing)
    eventually(lambda: not world.kube.find(left))


def test_a_finished_job_whose_workload_is_deleted_gets_no_new_one(world):
    world.queue()
    job = world.job()
    workload = world.workload_of(job)
    world.end_pod(world.runs(1)[0])
    reaches(world, workload, "Finished", True)
    world.kube.delete(workload)
    eventually(lambda: not world.kube.find(workload))
    manager_acts(world)
    consistently(lambda: not world.workloads(job), 1)


def test_jobs_that_end_or_are_deleted_while_the_manager_is_down_release_their_quota(world):
    world.queue(cpu=2)
    ends, goes = world.job("ends"), world.job("goes")
    ended, gone = world.workload_of(ends), world.workload_of(goes)
    world.runs(2)
    pending = waits(world, world.workload("pending", cpu=2), seconds=0)
    with manager_down(world):
        world.end_pod(world.running("job-name=ends")[0])
        eventually(lambda: world.has(ends, "Complete"))
        world.kube.delete(goes)
    reaches(world, ended, "Finished", True, "Succeeded")
    eventually(lambda: not world.kube.find(gone))
    world.admitted(pending)
