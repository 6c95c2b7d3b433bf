"""The maximum execution time, and how long ended Workloads are kept."""

import time

import pytest

from e2e.support.basics import (
    MAX_TIME,
    evictions,
    is_active,
    reaches,
    seconds_between,
    state,
    stays_stopped,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition

EXCEEDED = "DeactivatedDueToMaximumExecutionTimeExceeded"
RETENTION = pytest.mark.config(
    objectRetentionPolicies={"workloads": {"afterFinished": "4s", "afterDeactivatedByKueue": "4s"}}
)


def changed_at(workload, kind):
    return condition(workload, kind)["lastTransitionTime"]


def test_a_job_that_runs_too_long_is_deactivated(world):
    world.queue()
    job = world.job(labels={MAX_TIME: "4"})
    admitted = world.admitted(world.workload_of(job))
    assert admitted["spec"]["maximumExecutionTimeSeconds"] == 4
    evicted = reaches(world, admitted, "Evicted", True, EXCEEDED)
    assert seconds_between(changed_at(admitted, "Admitted"), changed_at(evicted, "Evicted")) >= 4
    stays_stopped(world, job, 1)
    workload = world.kube.get(admitted)
    assert not is_active(workload)
    assert evictions(workload) == {("Deactivated", "MaximumExecutionTimeExceeded"): 1}
    eventually(lambda: "MaximumExecutionTimeExceeded" in world.event_reasons(workload))


def test_time_spent_waiting_or_finished_is_not_execution_time(world):
    world.queue(cpu=2)
    done = world.admitted(world.workload("done", maximumExecutionTimeSeconds=4))
    world.finish(done)
    control = world.admitted(world.workload("control", cpu=2, maximumExecutionTimeSeconds=4))
    waiting = waits(world, world.workload("waiting", maximumExecutionTimeSeconds=3), seconds=0)
    reaches(world, control, "Evicted", True, EXCEEDED)
    consistently(lambda: is_active(world.kube.get(done)) and is_active(world.kube.get(waiting)), 1)
    world.release(control)
    evicted = reaches(world, waiting, "Evicted", True, EXCEEDED)
    assert seconds_between(changed_at(evicted, "Admitted"), changed_at(evicted, "Evicted")) >= 3


def test_execution_time_is_carried_over_an_eviction(world):
    world.queue()
    job = world.job(labels={MAX_TIME: "600"})
    workload = world.admitted(world.workload_of(job))
    consistently(lambda: world.has(workload, "Admitted"), 3)
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    assert 3 <= world.status(workload)["accumulatedPastExecutionTimeSeconds"] < 60
    world.kube.patch(workload, {"status": {"accumulatedPastExecutionTimeSeconds": 598}}, "status")
    world.set_active(workload, True)
    reaches(world, workload, "Evicted", True, EXCEEDED)


def test_the_time_limit_is_enforced_after_a_restart(world):
    world.queue()
    workload = world.admitted(world.workload("w", maximumExecutionTimeSeconds=4))
    world.manager.restart()
    assert not is_active(reaches(world, workload, "Evicted", True, EXCEEDED))


@pytest.mark.beyond
def test_a_job_that_ran_too_long_gets_its_whole_time_again_when_reactivated(world):
    world.queue()
    job = world.job(labels={MAX_TIME: "5"})
    workload = reaches(world, world.workload_of(job), "Evicted", True, EXCEEDED)
    stays_stopped(world, job, 0)
    world.set_active(workload, True)
    eventually(lambda: world.has(workload, "Admitted"), 10)
    consistently(lambda: is_active(world.kube.get(workload)), 2)


@RETENTION
def test_a_finished_workload_is_deleted_after_its_retention_and_its_job_is_kept(world):
    world.queue()
    job = world.job()
    workload = world.workload_of(job)
    running = world.admitted(world.workload("running"))
    world.end_pod(world.runs(1)[0])
    began = time.monotonic()
    assert state(reaches(world, workload, "Finished", True), "Finished")[1] == "Succeeded"
    eventually(lambda: not world.kube.find(workload))
    assert time.monotonic() - began > 2.5
    consistently(lambda: not world.workloads(job), 1)
    assert world.kube.find(job) and world.kube.find(running)


@RETENTION
def test_a_job_deactivated_by_the_manager_is_deleted_but_not_one_deactivated_by_hand(world):
    world.queue()
    by_hand = world.job("by-hand")
    world.set_active(world.admitted(world.workload_of(by_hand)), False)
    reaches(world, world.workload_of(by_hand), "Evicted", True, "Deactivated")
    overdue = world.job("overdue", labels={MAX_TIME: "1"})
    workload = reaches(world, world.workload_of(overdue), "Evicted", True, EXCEEDED)
    assert world.kube.find(overdue)
    eventually(lambda: not world.kube.find(overdue) and not world.kube.find(workload))
    consistently(lambda: world.kube.find(by_hand) and world.workloads(by_hand), 1)
