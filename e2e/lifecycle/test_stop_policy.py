"""Hold stops new admissions; HoldAndDrain also evicts what is admitted."""

import pytest

from e2e.support.basics import (
    answer,
    check_states,
    checked_queue,
    counts,
    evictions,
    is_active,
    local_queue,
    manager_acts,
    reaches,
    state,
    stays_stopped,
    waits,
)
from e2e.support.waiting import consistently, eventually
from pykueue.sandbox.client import ref

each_queue = pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])


def set_policy(world, kind, policy):
    queue = ref(kind, world.name("main")) if kind == "ClusterQueue" else local_queue(world)
    world.kube.patch(queue, {"spec": {"stopPolicy": policy}})
    reaches(world, queue, "Active", policy == "None", "Ready" if policy == "None" else "Stopped")


@each_queue
def test_hold_lets_admitted_jobs_run_and_admits_no_more(world, kind):
    world.queue()
    running = world.workload_of(world.job("running"))
    world.runs(1)
    set_policy(world, kind, "Hold")
    waits(world, world.workload_of(world.job("new")), "Inadmissible", seconds=2)
    assert not world.has(running, "Evicted") and len(world.running()) == 1
    set_policy(world, kind, "None")
    world.runs(2)


@each_queue
def test_hold_and_drain_evicts_jobs_and_resuming_runs_them_again(world, kind):
    queue = world.queue()
    job = world.job(pods=2)
    workload = world.workload_of(job)
    world.runs(2)
    set_policy(world, kind, "HoldAndDrain")
    stays_stopped(world, job)
    drained = world.kube.get(workload)
    assert state(drained, "Evicted") == ("True", f"{kind}Stopped")
    assert state(drained, "Requeued") == ("False", f"{kind}Stopped")
    assert is_active(drained) and evictions(drained) == {(f"{kind}Stopped", ""): 1}
    eventually(lambda: counts(world, queue)[1:] == (0, 0))
    eventually(lambda: f"EvictedDueTo{kind}Stopped" in world.event_reasons(workload))
    set_policy(world, kind, "None")
    world.runs(2)
    reaches(world, workload, "Requeued", True, f"{kind}Restarted")


@each_queue
def test_hold_takes_back_a_reservation_that_is_not_yet_an_admission(world, kind):
    queue = checked_queue(world, "check")
    workload = reaches(world, world.workload_of(world.job()), "QuotaReserved", True)
    eventually(lambda: check_states(world, workload) == {"check": "Pending"})
    set_policy(world, kind, "Hold")
    waits(world, workload, "Inadmissible")
    eventually(lambda: counts(world, queue)[1:] == (0, 0))
    set_policy(world, kind, "None")
    answer(world, workload, "check", "Ready")
    world.runs(1)


@pytest.mark.beyond
def test_draining_one_local_queue_hands_its_quota_to_another(world):
    queue = world.queue(cpu=2)
    world.make("LocalQueue", "side", clusterQueue=world.name("main"))
    drained = world.workload_of(world.job("drained"))
    stays = world.workload_of(world.job("stays", queue="side"))
    world.runs(2)
    waiting = waits(world, world.workload("waiting", queue="side"), seconds=0)
    set_policy(world, "LocalQueue", "HoldAndDrain")
    world.runs(0, "job-name=drained")
    eventually(lambda: not world.has(drained, "QuotaReserved"))
    eventually(lambda: world.has(waiting, "Admitted"), 10)
    assert world.has(queue, "Active") and not evictions(world.kube.get(stays))


def test_a_stopped_cluster_queue_makes_its_local_queues_inactive(world):
    world.queue()
    set_policy(world, "ClusterQueue", "Hold")
    reaches(world, local_queue(world), "Active", False, "ClusterQueueIsInactive")
    set_policy(world, "ClusterQueue", "None")
    reaches(world, local_queue(world), "Active", True, "Ready")


def test_a_drained_bare_workload_keeps_its_quota_until_its_owner_releases_it(world):
    queue = world.queue()
    workload = world.admitted(world.workload("w"))
    set_policy(world, "ClusterQueue", "HoldAndDrain")
    reaches(world, workload, "Evicted", True, "ClusterQueueStopped")
    consistently(lambda: world.has(workload, "QuotaReserved"), 1)
    world.release(workload)
    eventually(lambda: counts(world, queue)[1:] == (0, 0))
    set_policy(world, "ClusterQueue", "None")
    world.admitted(workload)


@each_queue
def test_resuming_a_queue_does_not_run_a_job_that_was_deactivated_meanwhile(world, kind):
    world.queue()
    job = world.job()
    workload = world.workload_of(job)
    world.runs(1)
    set_policy(world, kind, "HoldAndDrain")
    stays_stopped(world, job, 0)
    world.set_active(workload, False)
    set_policy(world, kind, "None")
    manager_acts(world)
    stays_stopped(world, job)
    world.set_active(workload, True)
    world.runs(1)
