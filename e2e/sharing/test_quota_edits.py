"""Quotas and cohorts can be edited while work runs: waiting work is woken, and none is evicted."""

import pytest

from e2e.support.basics import set_cpu, set_quota
from e2e.support.sharing import cohort, quota, start, usage, wait_in_line, waits_and_evicts_nobody
from e2e.support.waiting import eventually


def has_seen_edit(world, queue):
    def caught_up():
        fresh = world.kube.get(queue)
        seen = {c.get("observedGeneration") for c in fresh["status"]["conditions"]}
        return fresh["metadata"]["generation"] in seen

    eventually(caught_up)


def test_lowering_a_quota_evicts_nobody_and_blocks_new_work(world):
    queue = world.queue(cpu=4)
    first, second = start(world, "first", cpu=2), start(world, "second", cpu=2)
    set_cpu(world, queue, 2)
    has_seen_edit(world, queue)
    third = world.workload("third", cpu=1)
    world.finish(first)
    waits_and_evicts_nobody(world, third)
    world.finish(second)
    world.admitted(third)


def test_lowering_a_quota_turns_usage_into_borrowing(world):
    queue = world.queue("a", cpu=4, cohort="all")
    world.queue("b", cpu=4, cohort="all")
    start(world, "work", "a", cpu=3)
    eventually(lambda: usage(world, queue) == ("3", "0"))
    set_cpu(world, queue, 1)
    eventually(lambda: usage(world, queue) == ("3", "2"))
    waits_and_evicts_nobody(world, world.workload("too-big", "b", cpu=3))
    start(world, "fits", "b", cpu=2)


def test_raising_a_lenders_quota_or_lending_limit_wakes_a_borrower(world):
    world.queue("a", cpu=0, cohort="all")
    lender = world.queue("b", cpu=1, cohort="all")
    first = wait_in_line(world, "first", "a", cpu=2)
    set_cpu(world, lender, quota(4, lendingLimit=2))
    world.admitted(first)
    second = wait_in_line(world, "second", "a", cpu=2)
    set_cpu(world, lender, quota(4, lendingLimit=4))
    world.admitted(second)


def test_creating_and_growing_a_cohort_wakes_its_queues(world):
    world.queue(cpu=0, cohort="all")
    first = wait_in_line(world, "first", cpu=2)
    pool = cohort(world, "all", cpu=2)
    world.admitted(first)
    second = wait_in_line(world, "second", cpu=2)
    set_cpu(world, pool, 4)
    world.admitted(second)


def test_a_queue_takes_its_quota_and_its_usage_into_another_cohort(world):
    mover = world.queue("mover", cpu=4, cohort="old")
    world.queue("left-behind", cpu=0, cohort="old")
    world.queue("host", cpu=0, cohort="new")
    start(world, "luggage", "mover", cpu=1)
    guest = wait_in_line(world, "guest", "host", cpu=2)
    world.kube.patch(mover, {"spec": {"cohortName": world.name("new")}})
    world.admitted(guest)
    world.stays_pending(
        world.workload("abandoned", "left-behind", cpu=1), world.workload("over", "host", cpu=2)
    )


def test_usage_still_counts_after_its_resource_is_removed_from_the_queue(world):
    first = world.queue("a", quotas={"default": {"cpu": 1, "memory": "1Gi"}}, cohort="all")
    world.queue("b", quotas={"default": {"cpu": 2, "memory": "1Gi"}}, cohort="all")
    running = start(world, "running", "a", requests={"cpu": 2, "memory": "2Gi"})
    waiter = wait_in_line(world, "waiter", "b", requests={"cpu": 1, "memory": "1Gi"})
    set_quota(world, first, {"default": {"cpu": 1}})
    has_seen_edit(world, first)
    waits_and_evicts_nobody(world, waiter)
    world.finish(running)
    world.admitted(waiter)


def test_a_deleted_queues_quota_can_no_longer_be_borrowed(world):
    lender = world.queue("a", cpu=2, cohort="all")
    world.queue("b", cpu=2, cohort="all")
    world.finish(start(world, "before", "b", cpu=3))
    world.kube.delete(lender)
    eventually(lambda: not world.kube.find(lender))
    world.queue("later", cpu=0, cohort="all")
    world.stays_pending(world.workload("after", "b", cpu=3))
    start(world, "modest", "b", cpu=2)


@pytest.mark.beyond
def test_a_cohort_takes_its_count_of_running_workloads_to_its_new_parent(world):
    def counts():
        metric = "kueue_cohort_subtree_admitted_active_workloads"
        return [world.metric(metric, cohort=world.name(name)) or 0 for name in ("old", "new")]

    cohort(world, "old")
    cohort(world, "new")
    child = cohort(world, "child", parent="old")
    world.queue(cohort="child")
    workload = start(world, "work")
    eventually(lambda: counts() == [1, 0])
    world.kube.patch(child, {"spec": {"parentName": world.name("new")}})
    eventually(lambda: counts() == [0, 1], 10)
    world.finish(workload)
    eventually(lambda: counts() == [0, 0])
