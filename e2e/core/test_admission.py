"""Quota, the order of admission, and priority, within one ClusterQueue."""

import pytest

from e2e.support.basics import (
    PRIORITY,
    amounts,
    assignment,
    charged,
    container,
    counts,
    manager_acts,
    relabel,
    set_quota,
    state,
    suspended,
    usage,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, template


def test_an_admitted_workload_records_its_queue_flavors_usage_and_count(world):
    world.queue(quotas={"default": {"cpu": 4, "memory": "4Gi"}})
    workload = world.workload("w", count=3, requests={"cpu": "500m", "memory": "1Gi"})
    workload = world.admitted(workload)
    flavor = world.name("default")
    assert workload["status"]["admission"]["clusterQueue"] == world.name("main")
    assert assignment(workload)["name"] == "main"
    assert assignment(workload)["count"] == 3
    assert assignment(workload)["flavors"] == {"cpu": flavor, "memory": flavor}
    assert charged(workload) == amounts({"cpu": "1500m", "memory": "3Gi"})
    assert state(workload, "QuotaReserved") == ("True", "QuotaReserved")
    assert state(workload, "Admitted") == ("True", "Admitted")
    assert condition(workload, "Admitted")["observedGeneration"] == 1
    eventually(lambda: {"QuotaReserved", "Admitted"} <= world.event_reasons(workload))


@pytest.mark.parametrize("how", ["finished", "deleted", "quota raised"])
def test_a_workload_that_does_not_fit_says_why_and_enters_when_there_is_room(world, how):
    queue = world.queue(cpu=4)
    first = world.admitted(world.workload("first", cpu=3))
    second = waits(world, world.workload("second", cpu=2))
    assert "cpu" in condition(second, "QuotaReserved")["message"]
    assert "admission" not in second["status"]
    eventually(lambda: "Pending" in world.event_reasons(second))
    if how == "finished":
        world.finish(first)
    elif how == "deleted":
        world.kube.delete(first)
    else:
        set_quota(world, queue, {"default": {"cpu": 5}})
    world.admitted(second)


def test_pod_sets_are_admitted_together_or_not_at_all(world):
    queue = world.queue(cpu=4)
    pod = template(restartPolicy="Never")
    sets = [{"name": n, "count": c, "template": pod} for n, c in (("driver", 1), ("workers", 4))]
    workload = waits(world, world.workload("w", podSets=sets))
    assert usage(world, queue, "flavorsReservation") == {}
    set_quota(world, queue, {"default": {"cpu": 5}})
    workload = world.admitted(workload)
    assert [assignment(workload, i)["name"] for i in (0, 1)] == ["driver", "workers"]
    assert [charged(workload, i) for i in (0, 1)] == [{"cpu": 1}, {"cpu": 4}]


def test_a_resource_that_the_queue_does_not_cover_keeps_a_workload_pending(world):
    queue = world.queue(cpu=4)
    workload = waits(world, world.workload("w", requests={"cpu": 1, "memory": "1Gi"}))
    assert "memory" in condition(workload, "QuotaReserved")["message"]
    set_quota(world, queue, {"default": {"cpu": 4, "memory": "1Gi"}})
    world.admitted(workload)


def test_the_pods_resource_limits_how_many_pods_are_admitted(world):
    world.queue(quotas={"default": {"cpu": 10, "pods": 3}})
    first = world.admitted(world.workload("first", count=2))
    assert charged(first) == {"cpu": 2, "pods": 2}
    second = waits(world, world.workload("second", count=2))
    pod = template(containers=[container()], restartPolicy="Never")
    empty = world.admitted(world.workload("empty", podSets=[{"name": "main", "template": pod}]))
    assert charged(empty) == {"pods": 1}
    world.finish(first)
    world.admitted(second)


def test_lowering_the_quota_evicts_nothing(world):
    queue = world.queue(cpu=4)
    first = world.admitted(world.workload("first", cpu=3))
    set_quota(world, queue, {"default": {"cpu": 1}})
    eventually(lambda: condition(world.kube.get(queue), "Active").get("observedGeneration") == 2)
    second = waits(world, world.workload("second", cpu=1))
    assert world.has(first, "Admitted") and not world.has(first, "Evicted")
    world.finish(first)
    world.admitted(second)


def test_a_burst_of_workloads_fills_the_quota_and_no_more(world):
    queue = world.queue(cpu=7)
    workloads = [world.workload(f"w{i}", cpu=2) for i in range(10)]
    eventually(lambda: counts(world, queue) == (7, 3, 3))
    consistently(lambda: sum(world.has(w, "QuotaReserved") for w in workloads) == 3, 1)
    assert usage(world, queue) == {"cpu": 6}


def test_a_restart_keeps_admissions_and_their_charge(world):
    queue = world.queue(cpu=4)
    first = world.admitted(world.workload("first", cpu=3))
    second = waits(world, world.workload("second", cpu=2))
    world.manager.restart()
    world.admitted(world.workload("small", cpu=1))
    world.stays_pending(second, seconds=1)
    assert world.status(first)["admission"] == first["status"]["admission"]
    eventually(lambda: counts(world, queue) == (1, 2, 2))
    world.finish(first)
    world.admitted(second)


def test_best_effort_fifo_lets_a_small_workload_pass_a_blocked_one(world):
    world.queue(cpu=4, queueingStrategy="BestEffortFIFO")
    world.admitted(world.workload("running", cpu=2))
    big = waits(world, world.workload("big", cpu=3))
    world.admitted(world.workload("small", cpu=1))
    assert not world.has(big, "QuotaReserved")


@pytest.mark.parametrize("how", ["admitted", "deleted", "deactivated"])
def test_strict_fifo_blocks_everything_behind_a_head_that_does_not_fit(world, how):
    queue = world.queue(cpu=4, queueingStrategy="StrictFIFO")
    running = world.admitted(world.workload("running", cpu=2))
    big = waits(world, world.workload("big", cpu=3))
    small = world.workload("small", cpu=1)
    eventually(lambda: counts(world, queue) == (2, 1, 1))
    world.stays_pending(big, small, seconds=1)
    if how == "admitted":
        world.finish(running)
        world.admitted(big)
    elif how == "deleted":
        world.kube.delete(big)
    else:
        world.set_active(big, False)
    world.admitted(small)


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
def test_higher_priority_goes_first_and_then_the_older(world, strategy):
    queue = world.queue(cpu=1, queueingStrategy=strategy)
    running = world.admitted(world.workload("running"))
    lowest = world.workload("lowest", priority=-5)
    older = world.workload("z-older", priority=0)
    world.stays_pending(older, seconds=1.2)  # creation times have a resolution of one second
    newer = world.workload("a-newer", priority=0)
    urgent = world.workload("urgent", priority=10)
    eventually(lambda: counts(world, queue) == (4, 1, 1))
    for expected in (urgent, older, newer, lowest):
        world.finish(running)
        running = world.admitted(expected)


def test_a_workload_priority_class_sets_the_priority_but_not_that_of_the_pods(world):
    world.queue()
    world.priority_class("high", 1000)
    world.create(world.build("PriorityClass", "pods") | {"value": 7})
    pod = template(priorityClassName=world.name("pods"))
    job = world.job(pod=pod, labels={PRIORITY: world.name("high")})
    spec = world.workload_of(job)["spec"]
    assert spec["priority"] == 1000
    assert spec["priorityClassRef"] == {
        "group": "kueue.x-k8s.io",
        "kind": "WorkloadPriorityClass",
        "name": world.name("high"),
    }
    assert world.runs(1)[0]["spec"]["priority"] == 7


def test_without_the_label_the_priority_is_that_of_the_pods_or_zero(world):
    world.queue()
    world.create(world.build("PriorityClass", "pods") | {"value": 7})
    job = world.job("classy", pod=template(priorityClassName=world.name("pods")))
    spec = world.workload_of(job)["spec"]
    assert spec["priority"] == 7
    assert spec["priorityClassRef"] == {
        "group": "scheduling.k8s.io",
        "kind": "PriorityClass",
        "name": world.name("pods"),
    }
    plain = world.workload_of(world.job("plain"))["spec"]
    assert plain["priority"] == 0 and "priorityClassRef" not in plain


def test_changing_the_priority_label_moves_a_pending_job_ahead(world):
    queue = world.queue(cpu=1)
    for name, value in (("low", 1), ("middle", 5), ("high", 9)):
        world.priority_class(name, value)
    running = world.admitted(world.workload("running"))
    other = world.workload_of(world.job("other", labels={PRIORITY: world.name("middle")}))
    job = world.job(labels={PRIORITY: world.name("low")})
    workload = world.workload_of(job)
    relabel(world, job, {PRIORITY: world.name("high")})
    eventually(lambda: world.kube.get(workload)["spec"]["priority"] == 9)
    eventually(lambda: counts(world, queue) == (2, 1, 1))
    world.finish(running)
    workload = world.admitted(workload)
    assert workload["spec"]["priorityClassRef"]["name"] == world.name("high")
    assert not world.has(other, "QuotaReserved")


def test_changing_the_priority_label_does_not_disturb_a_running_job(world):
    world.queue()
    world.priority_class("low", 1)
    world.priority_class("high", 9)
    job = world.job(labels={PRIORITY: world.name("high")})
    workload = world.workload_of(job)
    world.runs(1)
    history = world.watch("Job")
    relabel(world, job, {PRIORITY: world.name("low")})
    eventually(lambda: world.kube.get(workload)["spec"]["priority"] == 1)
    consistently(lambda: not any(map(suspended, history.objects())), 1)


def test_a_job_waits_for_its_missing_workload_priority_class(world):
    world.queue()
    job = world.job(labels={PRIORITY: world.name("late")})
    manager_acts(world)
    assert not world.workloads(job) and suspended(world.kube.get(job))
    world.priority_class("late", 42)
    assert world.admitted(world.workload_of(job))["spec"]["priority"] == 42
