"""waitForPodsReady: a job whose pods are not all Ready in time is evicted and tried again."""

import pytest

from e2e.support.basics import (
    charged,
    counts,
    evictions,
    is_active,
    reaches,
    scripted,
    seconds_between,
    set_ready,
    state,
    stays_stopped,
    suspended,
    versions,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, is_true

# One retry after a backoff of 3 seconds; the second timeout deactivates.
ONE_RETRY = pytest.mark.config(
    waitForPodsReady={
        "timeout": "5s",
        "recoveryTimeout": "6s",
        "requeuingStrategy": {"backoffBaseSeconds": 3, "backoffLimitCount": 1},
    }
)
ENDLESS = pytest.mark.config(
    waitForPodsReady={
        "timeout": "1s",
        "requeuingStrategy": {"backoffBaseSeconds": 2, "backoffMaxSeconds": 4},
    }
)
BLOCKING = pytest.mark.config(waitForPodsReady={"timeout": "10m", "blockAdmission": True})
NEVER_READY = scripted(ready="false")


def first(history, workload, check):
    """The first recorded version of the Workload that passes the check."""
    return eventually(lambda: next(filter(check, versions(history, workload)), None))


def requeue_count(workload):
    return workload.get("status", {}).get("requeueState", {}).get("count", 0)


def test_pods_ready_follows_the_pods_without_any_configuration(world):
    world.queue()
    workload = world.workload_of(world.job(pods=2, pod=NEVER_READY))
    one, other = world.runs(2)
    set_ready(world, one, True)
    reaches(world, workload, "PodsReady", False, "WaitForStart")
    consistently(lambda: not world.has(workload, "PodsReady"), 1)
    world.admitted(world.workload("not-blocked"))
    set_ready(world, other, True)
    reaches(world, workload, "PodsReady", True, "Started")
    set_ready(world, one, False)
    reaches(world, workload, "PodsReady", False, "WaitForRecovery")
    set_ready(world, one, True)
    reaches(world, workload, "PodsReady", True, "Recovered")


@ONE_RETRY
def test_a_job_that_is_not_ready_in_time_is_evicted_and_returns_after_a_backoff(world):
    world.queue()
    history = world.watch("Workload")
    job = world.job(pod=NEVER_READY)
    workload = world.workload_of(job)
    evicted = first(history, workload, lambda w: is_true(w, "Evicted"))
    assert state(evicted, "Evicted") == ("True", "PodsReadyTimeout")
    admitted = first(history, workload, lambda w: is_true(w, "Admitted"))
    evicted_at = condition(evicted, "Evicted")["lastTransitionTime"]
    assert seconds_between(condition(admitted, "Admitted")["lastTransitionTime"], evicted_at) >= 5

    released = first(
        history, workload, lambda w: is_true(w, "Evicted") and not is_true(w, "QuotaReserved")
    )
    assert state(released, "Requeued") == ("False", "PodsReadyTimeout")
    assert requeue_count(released) == 1
    assert evictions(released) == {("PodsReadyTimeout", "WaitForStart"): 1}
    requeue_at = evicted["status"]["requeueState"]["requeueAt"]
    assert 2 <= seconds_between(evicted_at, requeue_at) <= 4

    again = first(history, workload, lambda w: is_true(w, "Requeued") and is_true(w, "Admitted"))
    assert state(again, "Requeued") == ("True", "BackoffFinished")
    assert state(again, "Evicted") == ("False", "QuotaReserved")
    assert seconds_between(requeue_at, condition(again, "Admitted")["lastTransitionTime"]) >= 0
    eventually(lambda: "EvictedDueToPodsReadyTimeout" in world.event_reasons(workload))


@ONE_RETRY
def test_the_timeout_spares_ready_jobs_and_waiting_ones(world):
    world.queue(cpu=3)
    ready = world.workload_of(world.job("ready", pods=2))
    reaches(world, ready, "PodsReady", True)
    world.end_pod(world.runs(2)[0])  # a pod that has succeeded counts as ready
    waiting = world.workload_of(world.job("waiting", pods=4))
    control = world.workload_of(world.job("control", pod=NEVER_READY))
    world.admitted(control)
    eventually(lambda: evictions(world.kube.get(control)))
    consistently(lambda: not any(evictions(world.kube.get(w)) for w in (ready, waiting)))


@ONE_RETRY
def test_a_job_that_does_not_recover_in_time_is_evicted(world):
    world.queue()
    history = world.watch("Workload")
    workload = world.workload_of(world.job(pods=2))
    reaches(world, workload, "PodsReady", True)
    set_ready(world, world.runs(2)[0], False)
    unready = reaches(world, workload, "PodsReady", False, "WaitForRecovery")
    evicted = first(history, workload, lambda w: is_true(w, "Evicted"))
    assert state(evicted, "Evicted") == ("True", "PodsReadyTimeout")
    assert evictions(evicted) == {("PodsReadyTimeout", "WaitForRecovery"): 1}
    began = condition(unready, "PodsReady")["lastTransitionTime"]
    assert seconds_between(began, condition(evicted, "Evicted")["lastTransitionTime"]) >= 6


def exhausted(world):
    """A job that the manager has given up on, and its Workload."""
    world.queue()
    job = world.job(pod=NEVER_READY)
    workload = world.workload_of(job)
    eventually(lambda: not is_active(world.kube.get(workload)), 60)
    stays_stopped(world, job, 1)
    return job, world.kube.get(workload)


@ONE_RETRY
def test_a_job_that_has_used_up_its_retries_is_deactivated(world):
    _, workload = exhausted(world)
    assert state(workload, "Evicted") == ("True", "DeactivatedDueToRequeuingLimitExceeded")
    assert evictions(workload) == {
        ("PodsReadyTimeout", "WaitForStart"): 1,
        ("Deactivated", "RequeuingLimitExceeded"): 1,
    }
    assert not workload["status"].get("requeueState")
    assert not is_true(workload, "DeactivationTarget")


@pytest.mark.beyond
@ONE_RETRY
def test_a_job_that_had_used_up_its_retries_gets_them_all_again_when_reactivated(world):
    _, workload = exhausted(world)
    world.set_active(workload, True)
    eventually(lambda: world.has(workload, "Admitted"), 10)
    assert world.has(workload, "Requeued")
    eventually(lambda: evictions(world.kube.get(workload))["PodsReadyTimeout", "WaitForStart"] == 2)


@ONE_RETRY
def test_deactivation_during_a_backoff_clears_the_retry_count(world):
    world.queue()
    job = world.job(pod=NEVER_READY)
    workload = world.workload_of(job)
    reaches(world, workload, "Requeued", False, "PodsReadyTimeout")
    world.set_active(workload, False)
    eventually(lambda: not world.status(workload).get("requeueState"))
    stays_stopped(world, job, 4)
    world.set_active(workload, True)
    world.runs(1)


@ENDLESS
def test_the_backoff_doubles_up_to_its_maximum_and_has_no_limit_by_default(world):
    world.queue()
    history = world.watch("Workload")
    workload = world.workload_of(world.job(pod=NEVER_READY))
    for count, expected in ((1, 2), (2, 4), (3, 4)):
        evicted = first(history, workload, lambda w, n=count: requeue_count(w) == n)
        began = condition(evicted, "Evicted")["lastTransitionTime"]
        backoff = seconds_between(began, evicted["status"]["requeueState"]["requeueAt"])
        assert expected - 1 <= backoff <= expected + 1
    assert is_active(evicted)
    assert evictions(evicted) == {("PodsReadyTimeout", "WaitForStart"): 3}


@ONE_RETRY
def test_quota_is_free_during_a_backoff_and_the_returning_job_must_wait_for_it(world):
    queue = world.queue(cpu=4)
    workload = world.admitted(world.workload_of(world.job(pod=scripted(3, ready="false"))))
    other = world.workload_of(world.job("other", pod=scripted(3)))
    world.admitted(other)
    reaches(world, workload, "Requeued", True, "BackoffFinished")
    world.stays_pending(workload)
    eventually(lambda: counts(world, queue) == (1, 1, 1))
    world.end_pod(world.runs(1, "job-name=other")[0])
    assert charged(world.admitted(workload)) == {"cpu": 3}


@BLOCKING
@pytest.mark.parametrize("how", ["ready", "deleted"])
def test_block_admission_blocks_every_queue_until_the_admitted_job_is(world, how):
    world.queue()
    world.queue("other")
    slow = world.job("slow", pod=NEVER_READY)
    (pod,) = world.runs(1)
    job = world.job("next", queue="other")
    workload = waits(world, world.workload_of(job), "Waiting", seconds=2)
    assert suspended(world.kube.get(job))
    if how == "ready":
        set_ready(world, pod, True)
    else:
        world.kube.delete(slow)
    reaches(world, workload, "PodsReady", True)


@BLOCKING
def test_block_admission_starts_waiting_jobs_one_at_a_time(world):
    world.queue()
    workloads = [world.workload_of(world.job(f"job-{i}", pod=NEVER_READY)) for i in range(3)]
    for count in (1, 2, 3):
        pods = world.runs(count)
        consistently(lambda n=count: sum(world.has(w, "Admitted") for w in workloads) == n, 1)
        for pod in pods:
            set_ready(world, pod, True)
