"""Queues that are missing, inactive or being deleted, and what queues report."""

import pytest

from e2e.support.basics import (
    IN_USE,
    counts,
    local_queue,
    manager_acts,
    reaches,
    relabel,
    state,
    usage,
    waits,
)
from e2e.support.waiting import consistently, eventually
from pykueue.sandbox.client import ref


def test_both_queues_report_counts_and_usage_as_work_comes_and_goes(world):
    queue = world.queue(cpu=5)
    main = local_queue(world)
    side = world.make("LocalQueue", "side", clusterQueue=world.name("main"))
    assert state(world.kube.get(queue), "Active") == ("True", "Ready")
    assert state(world.kube.get(main), "Active") == ("True", "Ready")
    first = world.admitted(world.workload("first", cpu=3))
    second = world.admitted(world.workload("second", queue="side", cpu=1))
    third = world.workload("third", queue="side", cpu=2)

    def report(obj):
        assert usage(world, obj, "flavorsReservation") == usage(world, obj)
        return counts(world, obj), usage(world, obj).get("cpu", 0)

    eventually(lambda: report(queue) == ((1, 2, 2), 4))
    eventually(lambda: report(main) == ((0, 1, 1), 3) and report(side) == ((1, 1, 1), 1))
    world.finish(first)
    eventually(lambda: report(queue) == ((0, 2, 2), 3))
    eventually(lambda: report(main) == ((0, 0, 0), 0) and report(side) == ((0, 2, 2), 3))
    world.kube.delete(second)
    world.kube.delete(third)
    eventually(lambda: report(queue) == report(side) == ((0, 0, 0), 0))
    (flavor,) = world.status(queue)["flavorsUsage"]
    assert flavor["resources"] == [{"name": "cpu", "total": "0", "borrowed": "0"}]


def test_a_workload_waits_for_its_local_queue_to_exist(world):
    world.queue()
    workload = waits(world, world.workload("w", queue="late"), "Inadmissible")
    world.make("LocalQueue", "late", clusterQueue=world.name("main"))
    world.admitted(workload)


def test_a_workload_waits_for_its_cluster_queue_to_exist(world):
    local = world.make("LocalQueue", "main", clusterQueue=world.name("late"))
    reaches(world, local, "Active", False, "ClusterQueueDoesNotExist")
    workload = waits(world, world.workload("w"), "Inadmissible")
    eventually(lambda: counts(world, local) == (1, 0, 0))
    world.queue("late")
    world.admitted(workload)
    reaches(world, local, "Active", True, "Ready")


def test_one_missing_flavor_makes_the_whole_queue_inactive_until_it_exists(world):
    world.flavor("present")
    queue = world.queue(quotas={"present": {"cpu": 4}, "late": {"cpu": 4}}, active=False)
    reaches(world, queue, "Active", False, "FlavorNotFound")
    reaches(world, local_queue(world), "Active", False, "ClusterQueueIsInactive")
    workload = waits(world, world.workload("w"), "Inadmissible")
    eventually(lambda: counts(world, queue) == (1, 0, 0))
    world.flavor("late")
    world.admitted(workload)
    reaches(world, queue, "Active", True, "Ready")
    reaches(world, local_queue(world), "Active", True, "Ready")


def test_a_pending_workload_can_be_moved_to_another_queue(world):
    small, large = world.queue("small", cpu=1), world.queue("large", cpu=4)
    workload = waits(world, world.workload("w", queue="small", cpu=2))
    world.kube.patch(workload, {"spec": {"queueName": "large"}})
    assert world.admitted(workload)["status"]["admission"]["clusterQueue"] == world.name("large")
    eventually(lambda: (counts(world, small), counts(world, large)) == ((0, 0, 0), (0, 1, 1)))


@pytest.mark.parametrize("changed", ["namespace", "selector"])
def test_only_selected_namespaces_are_admitted(world, changed):
    queue = world.queue(namespaceSelector={"matchLabels": {"team": "a"}})
    workload = waits(world, world.workload("w"))
    if changed == "namespace":
        relabel(world, ref("Namespace", world.namespace), {"team": "a"})
    else:
        unlabelled = [{"key": "team", "operator": "DoesNotExist"}]
        selector = {"matchLabels": None, "matchExpressions": unlabelled}
        world.kube.patch(queue, {"spec": {"namespaceSelector": selector}})
    world.admitted(workload)


def test_a_cluster_queue_without_a_namespace_selector_admits_from_nowhere(world):
    queue = world.queue(namespaceSelector=None)
    workload = waits(world, world.workload("w"))
    world.kube.patch(queue, {"spec": {"namespaceSelector": {}}})
    world.admitted(workload)


def test_a_deleted_cluster_queue_stays_until_its_admitted_workloads_end(world):
    queue = world.queue(cpu=4)
    assert IN_USE in world.kube.get(queue)["metadata"]["finalizers"]
    running = world.admitted(world.workload("running", cpu=3))
    big = waits(world, world.workload("big", cpu=2), seconds=0)
    world.kube.delete(queue)
    reaches(world, queue, "Active", False, "Terminating")
    small = waits(world, world.workload("small", cpu=1), "Inadmissible")
    eventually(lambda: counts(world, queue) == (2, 1, 1))
    world.kube.delete(big)
    eventually(lambda: counts(world, queue) == (1, 1, 1))
    assert not world.has(running, "Evicted")
    world.finish(running)
    eventually(lambda: not world.kube.find(queue))
    assert not world.has(small, "QuotaReserved")


def test_a_deleted_flavor_stays_until_no_cluster_queue_names_it(world):
    flavor, unused = world.flavor("default"), world.flavor("unused")
    queue = world.queue()
    for obj in (flavor, unused):
        eventually(lambda o=obj: IN_USE in world.kube.get(o)["metadata"].get("finalizers", []))
        world.kube.delete(obj)
    eventually(lambda: not world.kube.find(unused))
    consistently(lambda: world.kube.find(flavor), 1)
    world.kube.delete(queue)
    eventually(lambda: not world.kube.find(flavor))


def test_deleting_a_local_queue_leaves_admitted_work_running_and_charged(world):
    queue = world.queue(cpu=2)
    running = world.admitted(world.workload("running", cpu=2))
    pending = waits(world, world.workload("pending"), seconds=0)
    world.kube.delete(local_queue(world))
    eventually(lambda: counts(world, queue) == (0, 1, 1))
    assert not world.has(running, "Evicted")
    world.finish(running)
    manager_acts(world)
    assert not world.has(pending, "QuotaReserved")
    world.make("LocalQueue", "main", clusterQueue=world.name("main"))
    world.admitted(pending)
