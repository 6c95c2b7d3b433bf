"""Preemption inside one ClusterQueue: who may be evicted, who is chosen, and what it looks like."""

import pytest

from e2e.support.sharing import (
    OWN_LOWER,
    evicted,
    next_second,
    preempts,
    start,
    wait_in_line,
    waits_and_evicts_nobody,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, condition, is_true, template

OWN = "InClusterQueue"


def test_a_victim_is_marked_and_keeps_its_quota_until_it_is_released(world):
    queue = world.queue(cpu=2, preemption=OWN_LOWER)
    victim = start(world, "victim", cpu=2, priority=1)
    urgent = world.workload("urgent", cpu=2, priority=2)
    eventually(lambda: world.has(victim, "Evicted") and world.has(victim, "Preempted"))
    marked = world.kube.get(victim)
    assert condition(marked, "Evicted")["reason"] == "Preempted"
    assert condition(marked, "Preempted")["reason"] == OWN
    assert urgent["metadata"]["uid"] in condition(marked, "Preempted")["message"]
    world.stays_pending(urgent)
    world.release(victim)
    world.admitted(urgent)
    eventually(lambda: "Preempted" in world.event_reasons(victim))
    labels = {"preempting_cluster_queue": queue["metadata"]["name"], "reason": OWN}
    eventually(lambda: world.metric("kueue_preempted_workloads_total", **labels) == 1)
    world.finish(urgent)
    assert not is_true(world.admitted(victim), "Preempted")


def test_nothing_is_preempted_until_the_queue_allows_it(world):
    queue = world.queue(cpu=1)
    start(world, "low")
    urgent = world.workload("urgent", priority=100)
    waits_and_evicts_nobody(world, urgent)
    world.kube.patch(queue, {"spec": {"preemption": OWN_LOWER}})
    preempts(world, urgent, {"low": OWN})


def test_equal_priority_does_not_preempt_until_it_is_raised(world):
    world.queue(cpu=1, preemption=OWN_LOWER)
    start(world, "first", priority=5)
    second = world.workload("second", priority=5)
    waits_and_evicts_nobody(world, second)
    world.kube.patch(second, {"spec": {"priority": 6}})
    preempts(world, second, {"first": OWN})


def test_an_older_workload_may_preempt_a_newer_equal_that_overtook_it(world):
    world.queue(cpu=3, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    oldest = start(world, "oldest", cpu=2)
    next_second()
    big = wait_in_line(world, "big", cpu=3)
    next_second()
    start(world, "newest", cpu=1)
    waits_and_evicts_nobody(world, big)
    world.finish(oldest)
    preempts(world, big, {"newest": OWN})


def test_the_lowest_priority_goes_first_and_then_the_latest_admitted(world):
    world.queue(cpu=4, preemption=OWN_LOWER)
    for name, priority in ("lowest", 1), ("early", 2), ("late", 2), ("highest", 3):
        start(world, name, priority=priority)
        next_second()
    preempts(world, world.workload("urgent", cpu=2, priority=9), {"lowest": OWN, "late": OWN})


def test_a_small_victim_is_spared_when_a_larger_one_must_go_anyway(world):
    world.queue(cpu=6, preemption=OWN_LOWER)
    start(world, "small", cpu=1, priority=1)
    start(world, "large", cpu=3, priority=2)
    start(world, "other", cpu=2, priority=3)
    preempts(world, world.workload("urgent", cpu=3, priority=9), {"large": OWN})


def test_nobody_is_evicted_while_all_the_possible_victims_would_not_make_room(world):
    world.queue(cpu=4, preemption=OWN_LOWER)
    start(world, "low", cpu=2, priority=1)
    top = start(world, "top", cpu=2, priority=9)
    middle = world.workload("middle", cpu=3, priority=5)
    waits_and_evicts_nobody(world, middle)
    world.finish(top)
    preempts(world, middle, {"low": OWN})


def test_only_users_of_the_scarce_resource_are_victims(world):
    gpu = "example.com/gpu"
    world.queue(quotas={"default": {"cpu": 4, gpu: 1}}, preemption=OWN_LOWER)
    start(world, "plain", cpu=1, priority=1)
    start(world, "trainer", requests={"cpu": 1, gpu: 1}, priority=2)
    urgent = world.workload("urgent", requests={"cpu": 1, gpu: 1}, priority=9)
    preempts(world, urgent, {"trainer": OWN})


@pytest.mark.beyond
def test_a_victim_that_is_already_leaving_is_counted_on_before_another_is_chosen(world):
    world.queue(cpu=2, preemption=OWN_LOWER)
    start(world, "low", priority=1)
    leaving = start(world, "leaving", priority=2)
    world.set_active(leaving, False)
    eventually(lambda: world.has(leaving, "Evicted"))
    urgent = wait_in_line(world, "urgent", priority=9)
    consistently(lambda: evicted(world).keys() == {"leaving"})
    world.release(leaving)
    world.admitted(urgent)
    assert "low" not in evicted(world)


def test_a_preempted_job_stops_and_runs_again_when_the_preemptor_is_done(world):
    world.queue(cpu=2, preemption=OWN_LOWER)
    world.priority_class("high", 100)
    low = world.job("low", pods=2, pod=template(labels={"job": "low"}))
    workload = world.admitted(world.workload_of(low))
    world.runs(2, "job=low")
    labels = {PREFIX + "priority-class": world.name("high")}
    high = world.job("high", pod=template({"cpu": 2}, labels={"job": "high"}), labels=labels)
    (pod,) = world.runs(1, "job=high")
    assert not world.running("job=low")
    assert world.kube.get(low)["spec"]["suspend"]
    stopped = world.kube.get(workload)
    assert condition(stopped, "Evicted")["reason"] == "Preempted"
    assert high["metadata"]["uid"] in condition(stopped, "Preempted")["message"]
    assert is_true(stopped, "Requeued") and not is_true(stopped, "QuotaReserved")
    world.end_pod(pod)
    world.runs(2, "job=low")
    again = world.admitted(workload)
    assert world.workload_of(low)["metadata"]["uid"] == workload["metadata"]["uid"]
    (entry,) = again["status"]["schedulingStats"]["evictions"]
    assert (entry["reason"], entry["count"]) == ("Preempted", 1)
