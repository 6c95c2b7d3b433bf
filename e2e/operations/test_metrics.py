"""The Prometheus endpoint."""

import math

import pytest

from e2e.support.operations import account, samples, shows
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, scrape
from pykueue.sandbox.client import ref

with_resources = pytest.mark.config(metrics={"enableClusterQueueResources": True})


def series_naming(world, value):
    return {name for name, labels, _ in samples(world.manager) if value in labels.values()}


def test_only_a_bearer_of_the_metrics_reader_role_may_scrape(world):
    reader = account(world, "reader", "kueue-metrics-reader", everywhere=True)
    world.queue()
    eventually(lambda: "kueue_cluster_queue_status" in scrape(world.manager, reader).text)
    assert scrape(world.manager, "").status_code == 401
    assert scrape(world.manager, account(world, "stranger")).status_code == 403
    invalid = scrape(world.manager, "not-a-token")
    assert invalid.is_error and "kueue_" not in invalid.text


def test_gauges_and_counters_follow_workloads_through_a_queue(world):
    world.queue(cpu=2)
    first, second, third = (world.workload(f"w{i}", priority=-i) for i in range(3))
    world.admitted(first, second)

    def both_queues_show(expected):
        shows(world, expected, cluster_queue=world.name("main"))
        local = {f"local_queue_{name}": value for name, value in expected.items()}
        shows(world, local, name="main", namespace=world.namespace)

    both_queues_show({
        "pending_workloads": 1, "reserving_active_workloads": 2, "admitted_active_workloads": 2,
        "quota_reserved_workloads_total": 2, "admitted_workloads_total": 2,
        "quota_reserved_wait_time_seconds_count": 2, "admission_wait_time_seconds_count": 2,
    })  # fmt: skip
    shows(world, {"pending_workloads": 1}, cluster_queue=world.name("main"), status="inadmissible")
    world.finish(first)
    world.admitted(third)
    world.finish(second)
    both_queues_show({
        "pending_workloads": 0, "reserving_active_workloads": 1, "admitted_active_workloads": 1,
        "admitted_workloads_total": 3, "finished_workloads": 2,
    })  # fmt: skip
    assert world.metric("kueue_admission_attempts_total", result="success") >= 1
    assert world.metric("kueue_admission_attempt_duration_seconds_count", result="success") >= 1


def test_a_job_is_counted_under_its_priority_class_from_creation_to_the_end(world):
    world.queue()
    world.priority_class("gold", 10)
    job = world.job(labels={PREFIX + "priority-class": world.name("gold")})
    labels = {"cluster_queue": world.name("main"), "priority_class": world.name("gold")}
    (pod,) = world.runs(1)
    shows(world, {
        "admitted_workloads_total": 1, "ready_wait_time_seconds_count": 1,
        "admitted_until_ready_wait_time_seconds_count": 1,
    }, **labels)  # fmt: skip
    world.end_pod(pod)
    eventually(lambda: world.has(world.workload_of(job), "Finished"))
    shows(world, {"finished_workloads_total": 1}, **labels)
    assert world.metric("kueue_workload_creation_latency_seconds_count", job_kind="Job") >= 1


def test_series_have_the_types_labels_and_buckets_that_dashboards_expect(world):
    world.queue()
    world.admitted(world.workload("one"))
    shows(world, {"admission_wait_time_seconds_count": 1}, cluster_queue=world.name("main"))
    text = scrape(world.manager).text
    assert "# TYPE kueue_pending_workloads gauge" in text
    assert "# TYPE kueue_admitted_workloads_total counter" in text
    assert "# TYPE kueue_admission_wait_time_seconds histogram" in text
    mine = [
        s for s in samples(world.manager) if s.labels.get("cluster_queue") == world.name("main")
    ]
    labels = {name: set(labels) - {"cluster_queue"} for name, labels, _ in mine}
    assert labels["kueue_pending_workloads"] == {"status", "replica_role"}
    assert labels["kueue_admitted_active_workloads"] == {"replica_role"}
    assert labels["kueue_admitted_workloads_total"] == {"priority_class", "replica_role"}
    assert {labels["replica_role"] for _, labels, _ in mine} == {"leader"}
    bucket = "kueue_admission_wait_time_seconds_bucket"
    bounds = [float(labels["le"]) for name, labels, _ in mine if name == bucket]
    assert bounds == [1, *(2.5 * 2**n for n in range(15)), math.inf]
    assert "kueue_cluster_queue_nominal_quota" not in labels
    assert world.metric("kueue_build_info") == 1


def test_evictions_and_preemptions_are_counted_by_reason(world):
    world.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    queue = world.name("main")
    victim = world.admitted(world.workload("victim"))
    urgent = world.workload("urgent", priority=10)
    world.release(victim)
    world.admitted(urgent)
    world.set_active(urgent, False)
    world.release(urgent)
    world.admitted(victim)
    for reason in ("Preempted", "Deactivated"):
        once = {"evicted_workloads_total": 1, "evicted_workloads_once_total": 1}
        shows(world, once, cluster_queue=queue, reason=reason)
        local = {"local_queue_evicted_workloads_total": 1}
        shows(world, local, namespace=world.namespace, reason=reason)
    preempted = {"preempted_workloads_total": 1}
    shows(world, preempted, preempting_cluster_queue=queue, reason="InClusterQueue")
    shows(world, {"admitted_workloads_total": 3}, cluster_queue=queue)


def test_exactly_one_status_series_of_a_queue_is_one(world):
    queue = world.queue(active=False)

    def status_is(status):
        shows(world, {"cluster_queue_status": 1}, cluster_queue=world.name("main"), status=status)
        shows(world, {"cluster_queue_status": 1}, cluster_queue=world.name("main"))

    status_is("pending")
    shows(world, {"local_queue_status": 1}, namespace=world.namespace, active="False")
    world.flavor()
    status_is("active")
    shows(world, {"local_queue_status": 1}, namespace=world.namespace, active="True")
    world.admitted(world.workload("holder"))
    world.kube.delete(queue)
    status_is("terminating")


@with_resources
def test_resource_gauges_show_quota_and_usage_in_base_units(world):
    cpu = {"nominalQuota": 4, "borrowingLimit": 2, "lendingLimit": 1}
    world.queue(quotas={"default": {"cpu": cpu, "memory": "2Gi"}}, cohort="team")
    world.admitted(world.workload("running", requests={"cpu": "1500m", "memory": "1Gi"}))
    world.workload("waiting", cpu=7)
    labels = {"cluster_queue": world.name("main"), "cohort": world.name("team")}
    labels["flavor"] = world.name("default")
    shows(world, {
        "cluster_queue_nominal_quota": 4, "cluster_queue_borrowing_limit": 2,
        "cluster_queue_lending_limit": 1, "cluster_queue_resource_reservation": 1.5,
        "cluster_queue_resource_usage": 1.5,
    }, resource="cpu", **labels)  # fmt: skip
    shows(world, {
        "cluster_queue_nominal_quota": 2**31, "cluster_queue_resource_usage": 2**30,
        "cluster_queue_borrowing_limit": math.inf,
    }, resource="memory", **labels)  # fmt: skip
    waiting = {"cluster_queue_resource_pending": 7}
    shows(world, waiting, cluster_queue=world.name("main"), resource="cpu")
    shows(world, {"local_queue_resource_usage": 1.5}, namespace=world.namespace, resource="cpu")


@with_resources
def test_series_vanish_with_their_queue(world):
    queue = world.queue()
    world.queue("other")
    workload = world.admitted(world.workload("one"))
    shows(world, {"local_queue_admitted_workloads_total": 1}, namespace=world.namespace)
    assert "kueue_cluster_queue_nominal_quota" in series_naming(world, world.name("main"))
    world.kube.delete(workload)
    shows(world, {"local_queue_admitted_active_workloads": 0}, namespace=world.namespace)
    world.kube.delete(ref("LocalQueue", "main", world.namespace))
    world.kube.delete(queue)
    eventually(lambda: series_naming(world, world.name("main")) == set())
    local = {"name": "main", "namespace": world.namespace}.items()
    eventually(lambda: not [s for s in samples(world.manager) if local <= s.labels.items()])
    assert series_naming(world, world.name("other"))


def test_gauges_are_rebuilt_after_a_restart(world):
    world.queue(cpu=1)
    world.admitted(world.workload("running"))
    world.workload("waiting")
    world.manager.restart()
    expected = {"admitted_active_workloads": 1, "pending_workloads": 1}
    shows(world, expected | {"admitted_workloads_total": 0}, cluster_queue=world.name("main"))


def test_cohort_gauges_add_up_the_subtree(world):
    world.make("Cohort", "root")
    world.make("Cohort", "team", parentName=world.name("root"))
    world.queue("a", cpu=2, cohort="team")
    world.queue("b", cpu=3, cohort="root")
    world.admitted(world.workload("in-a", queue="a"), world.workload("in-b", queue="b", cpu=2))
    for cohort, quota, reserved, running in (("team", 2, 1, 1), ("root", 5, 3, 2)):
        shows(world, {
            "cohort_subtree_quota": quota, "cohort_subtree_resource_reservations": reserved,
            "cohort_subtree_admitted_active_workloads": running,
        }, cohort=world.name(cohort))  # fmt: skip
    family = {"parent_cohort": world.name("team"), "root_cohort": world.name("root")}
    shows(world, {"cluster_queue_info": 1}, cluster_queue=world.name("a"), **family)


@pytest.mark.beyond
def test_a_cohort_that_changes_parent_takes_its_count_along(world):
    world.make("Cohort", "old")
    world.make("Cohort", "new")
    child = world.make("Cohort", "child", parentName=world.name("old"))
    world.queue(cohort="child")
    workload = world.admitted(world.workload("one"))

    def parents_show(old, new):
        shows(world, {"cohort_subtree_admitted_active_workloads": old}, cohort=world.name("old"))
        shows(world, {"cohort_subtree_admitted_active_workloads": new}, cohort=world.name("new"))

    parents_show(1, 0)
    world.kube.patch(child, {"spec": {"parentName": world.name("new")}})
    parents_show(0, 1)
    world.finish(workload)
    parents_show(0, 0)


@pytest.mark.beyond
def test_the_pending_gauge_drops_when_the_local_queue_is_deleted(world):
    world.queue(cpu=1)
    world.stays_pending(world.workload("large", cpu=2))
    shows(world, {"pending_workloads": 1}, cluster_queue=world.name("main"))
    world.kube.delete(ref("LocalQueue", "main", world.namespace))
    shows(world, {"pending_workloads": 0}, cluster_queue=world.name("main"))
