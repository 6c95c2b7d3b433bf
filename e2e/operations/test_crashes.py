"""The manager keeps nothing that it cannot rebuild from the API server."""

import signal

from e2e.support.basics import uids
from e2e.support.operations import (
    counts,
    down,
    frozen,
    most_at_once,
    replica,
    reserving,
    with_standby,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition
from pykueue.sandbox.client import ref


@with_standby
def test_a_kill_in_the_middle_of_a_burst_neither_loses_nor_doubles_work(world):
    with replica(world) as acting:
        queue = world.queue(cpu=5)
        history = world.watch("Workload")
        with frozen(acting):
            jobs = [world.job(f"job{i}") for i in range(12)]
        eventually(history.objects)
        acting.restart()
        eventually(lambda: counts(world, queue) == (5, 7))
        world.runs(5)
        assert [len(world.workloads(job)) for job in jobs] == [1] * 12
        assert len(history.objects("ADDED")) == 12
        assert most_at_once(history) == 5


def test_a_restart_disturbs_nothing_that_runs_and_remembers_its_quota(world):
    world.queue(cpu=5)
    world.job()
    world.pytorchjob()
    world.statefulset(replicas=2)
    world.pod()
    pods = uids(world.runs(5))
    admissions = {wl["metadata"]["uid"]: wl["status"]["admission"] for wl in world.workloads()}
    waiting = world.workload("waiting")
    world.manager.restart()
    world.stays_pending(waiting, seconds=3)
    assert uids(world.running()) == pods
    now = {wl["metadata"]["uid"]: wl.get("status", {}).get("admission") for wl in world.workloads()}
    assert now == admissions | {waiting["metadata"]["uid"]: None}
    world.end_pod(ref("Pod", "pod", world.namespace))
    world.admitted(waiting)


@with_standby
def test_what_was_created_edited_and_deleted_during_a_crash_is_caught_up(world):
    with replica(world) as acting:
        queue = world.queue(cpu=3)
        deleted, deactivated, ending = (world.job(n) for n in ("deleted", "deactivated", "ending"))
        world.runs(3)
        with down(acting):
            world.kube.delete(deleted)
            world.set_active(world.workload_of(deactivated), False)
            world.end_pod(world.running("job-name=ending")[0])
            eventually(lambda: world.has(ending, "Complete"))
            larger = world.resource_group({"default": {"cpu": 4}})
            world.kube.patch(queue, {"spec": {"resourceGroups": [larger]}})
            world.job("new", pods=4)
        world.runs(4, "job-name=new")
        eventually(lambda: not world.workloads(deleted))
        assert world.has(world.workload_of(ending), "Finished")
        assert condition(world.workload_of(deactivated), "Evicted")["reason"] == "Deactivated"
        eventually(lambda: counts(world, queue) == (1, 0))


@with_standby
def test_a_job_recreated_under_the_same_name_during_a_crash_does_not_inherit_the_admission(world):
    with replica(world) as acting:
        world.queue(cpu=2)
        old = world.job()
        world.runs(1)
        with down(acting):
            world.kube.delete(old)
            eventually(lambda: not world.pods())
            new = world.job(pods=3)
        workload = world.workload_of(new)
        assert workload["spec"]["podSets"][0]["count"] == 3
        world.stays_pending(workload)
        assert not world.pods()
        world.admitted(world.workload("other", cpu=2))


@with_standby
def test_a_frozen_controller_carries_on_from_the_present_when_it_thaws(world):
    with replica(world) as acting:
        queue = world.queue(cpu=1)
        first = world.admitted(world.workload("first"))
        history = world.watch("Workload")
        with frozen(acting):
            world.kube.delete(world.workload("passing"))
            world.workload("kept")
            world.finish(first)
        eventually(lambda: reserving(world) == {"kept"})
        eventually(lambda: counts(world, queue) == (1, 0))
        assert most_at_once(history) == 1


def test_the_order_of_the_queue_survives_a_restart(world):
    world.queue(cpu=1, queueingStrategy="StrictFIFO")
    first = world.admitted(world.workload("first"))
    low, high, middle = (world.workload(f"p{p}", priority=p) for p in (1, 30, 20))
    world.manager.restart()
    world.stays_pending(low, high, middle)
    for ending, following in ((first, high), (high, middle), (middle, low)):
        world.finish(ending)
        eventually(lambda wl=following: reserving(world) == {wl["metadata"]["name"]})


def test_work_goes_on_after_the_api_server_restarts_and_missed_deletions_are_noticed(world):
    """The manager is frozen meanwhile, so its watches resume too late and get 410 Gone."""
    queue = world.queue(cpu=3)
    bare = world.admitted(world.workload("bare", cpu=2))
    job = world.job()
    world.runs(1)
    withdrawn, waiting = world.workload("withdrawn", cpu=4), world.workload("waiting", cpu=3)
    eventually(lambda: counts(world, queue) == (2, 2))
    process = world.manager.process
    with frozen(world.manager):
        world.cluster.restart_api()
        for obj in (bare, withdrawn, job):
            eventually(lambda obj=obj: world.kube.delete(obj) or True)
        world.cluster.restart_api()
    eventually(lambda: world.has(waiting, "Admitted"), 120)
    eventually(lambda: counts(world, queue) == (1, 0), 60)
    world.finish(waiting)
    eventually(lambda: world.job("afterwards"), 60)
    eventually(lambda: world.running("job-name=afterwards"), 90)
    assert process.running


def test_sigterm_ends_the_process_cleanly_and_leaves_work_running(world):
    world.queue()
    job = world.job()
    pods = uids(world.runs(1))
    try:
        assert world.manager.stop(signal.SIGTERM) == 0
        consistently(lambda: uids(world.running()) == pods, 1)
        assert world.has(world.workload_of(job), "Admitted")
    finally:
        world.manager.restart()
