import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.manager.servers.probes import BlockedReason
from tests import builders
from tests.builders import NAMESPACE, PREFIX, QUEUE, workload
from tests.manager.metrics.rig import MeteredCluster, samples

MAIN = {"cluster_queue": "main"}
LOCAL = {"name": "main", "namespace": NAMESPACE}
INACTIVE = {"spec": {"active": False}}


def about(seconds):
    """The API keeps whole seconds, and settling takes a fraction of one."""
    return pytest.approx(seconds, abs=1.5)


def both(cluster, metric, **labels):
    found = cluster.value(metric, **MAIN, **labels)
    assert cluster.value(f"local_queue_{metric}", **LOCAL, **labels) == found
    return found


def run(cluster, job):
    cluster.patch(job, {"status": {"active": 1, "ready": 1, "startTime": "2027-01-15T08:00:00Z"}})


def stop(cluster, job):
    suspended = {"type": "Suspended", "status": "True"}
    cluster.patch(job, {"status": {"active": 0, "ready": 0, "conditions": [suspended]}})


def test_a_job_from_creation_to_its_end():
    cluster = MeteredCluster()
    queue = cluster.queue(stopPolicy="Hold")
    cluster.create(builders.priority_class("gold", 10))
    job = cluster.create(builders.job(labels={PREFIX + "priority-class": "gold"}))
    assert cluster.value("workload_creation_latency_seconds_count", job_kind="Job") == 1
    cluster.wait(60)
    cluster.patch(queue, {"spec": {"stopPolicy": "None"}})
    cluster.wait(30)
    run(cluster, job)
    cluster.patch(job, {"status": {"ready": 0}})
    run(cluster, job)  # a recovery is no second start
    cluster.patch(job, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})
    expected = {
        "quota_reserved_workloads_total": 1,
        "admitted_workloads_total": 1,
        "finished_workloads_total": 1,
        "quota_reserved_wait_time_seconds_sum": about(60),
        "admission_wait_time_seconds_sum": about(60),
        "admission_checks_wait_time_seconds_count": None,
        "ready_wait_time_seconds_count": 1,
        "ready_wait_time_seconds_sum": about(90),
        "admitted_until_ready_wait_time_seconds_sum": about(30),
    }
    assert {name: both(cluster, name, priority_class="gold") for name in expected} == expected
    buckets = {
        le: both(cluster, "admission_wait_time_seconds_bucket", le=le) for le in ("40", "80")
    }
    assert buckets == {"40": 0, "80": 1}
    assert cluster.value("admission_attempts_total", result="success") == 1


def test_admission_waits_for_checks():
    cluster = MeteredCluster()
    cluster.create(builders.admission_check("check"))
    cluster.queue(admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})
    waiting = cluster.create(workload())
    assert both(cluster, "quota_reserved_workloads_total") == 1
    assert both(cluster, "admitted_workloads_total") == 0
    cluster.wait(20)
    (state,) = cluster.get(waiting)["status"]["admissionChecks"]
    cluster.patch(waiting, {"status": {"admissionChecks": [state | {"state": "Ready"}]}})
    assert both(cluster, "admission_checks_wait_time_seconds_sum") == about(20)


def test_preemption_until_the_victim_runs_again():
    cluster = MeteredCluster()
    cluster.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    job = cluster.create(builders.job())
    for turn in (1, 2):
        run(cluster, job)
        cluster.wait(100)
        urgent = cluster.create(workload(f"urgent{turn}", priority=10))
        cluster.wait(7)
        stop(cluster, job)
        cluster.delete(urgent)
        cluster.patch(job, {"status": {"conditions": []}})
    gainer = {"preempting_cluster_queue": "main", "reason": "InClusterQueue"}
    why = {"reason": "Preempted", "underlying_cause": ""}
    assert cluster.value("preempted_workloads_total", **gainer) == 2
    assert both(cluster, "evicted_workloads_total", **why) == 2
    assert cluster.value("evicted_workloads_once_total", **why) == 1
    assert cluster.value("pods_ready_to_evicted_time_seconds_sum", **why) / 2 == about(100)
    assert cluster.value("workload_eviction_latency_seconds_sum", reason="Preempted") / 2 == about(
        7
    )
    assert both(cluster, "admitted_workloads_total") == 5
    # The victim's waits count from its requeueing, so none of the five is long.
    assert both(cluster, "admission_wait_time_seconds_bucket", le="10") == 5


def drain(builder):
    return lambda cluster, _: cluster.patch(builder(), {"spec": {"stopPolicy": "HoldAndDrain"}})


EVICTIONS = {
    ("Deactivated", ""): lambda cluster, job: cluster.patch(cluster.workload_of(job), INACTIVE),
    ("ClusterQueueStopped", ""): drain(builders.cluster_queue),
    ("LocalQueueStopped", ""): drain(builders.local_queue),
    ("PodsReadyTimeout", "WaitForStart"): lambda cluster, _: cluster.wait(1801),
    ("Deactivated", "MaximumExecutionTimeExceeded"): lambda cluster, job: (
        run(cluster, job),
        cluster.wait(5001),
    ),
}


@pytest.mark.parametrize(("why", "provoke"), EVICTIONS.items(), ids=map("/".join, EVICTIONS))
def test_evictions_by_reason_and_cause(why, provoke):
    cluster = MeteredCluster()
    cluster.queue()
    job = cluster.create(builders.job(labels={PREFIX + "max-exec-time-seconds": "5000"}))
    provoke(cluster, job)
    stop(cluster, job)
    assert both(cluster, "evicted_workloads_total") == 1
    assert both(cluster, "evicted_workloads_total", reason=why[0], underlying_cause=why[1]) == 1
    assert cluster.value("workload_eviction_latency_seconds_count", reason=why[0]) == 1


def test_deactivating_a_pending_workload_evicts_nothing():
    cluster = MeteredCluster()
    cluster.queue(cpu=0)
    cluster.patch(cluster.create(workload()), INACTIVE)
    assert both(cluster, "evicted_workloads_total") == 0
    assert cluster.value("admission_attempts_total", result="inadmissible") >= 1


@pytest.mark.parametrize(("group", "is_group"), [(None, "false"), ("pair", "true")])
def test_ungated_pods(group, is_group):
    cluster = MeteredCluster()
    cluster.queue()
    labels = {QUEUE: "main"} | ({PREFIX + "pod-group-name": group} if group else {})
    size = {PREFIX + "pod-group-total-count": "2"} if group else None
    for name in "ab":
        spec = builders.template()["spec"]
        cluster.create(builders.obj("v1", "Pod", name, NAMESPACE, labels, size, spec=spec))
    gate = {"name": PREFIX + "admission", "is_group": is_group}
    assert cluster.value("pod_scheduling_gate_removal_seconds_count", **MAIN, **gate) == 2


def test_a_restart_rebuilds_gauges_and_counts_nothing():
    cluster = MeteredCluster()
    cluster.queue()
    cluster.create(builders.job())
    cluster.restart()
    cluster.settle()
    assert both(cluster, "admitted_active_workloads") == 1
    assert both(cluster, "admitted_workloads_total") == 0
    assert "workload_creation_latency_seconds" not in cluster.names()


def test_a_follower_shows_gauges_and_leaves_counting_to_the_leader():
    cluster = MeteredCluster(leaderElection={"leaderElect": True})
    cluster.queue()
    follower, engine = cluster.follower()
    engine.observe(WORKLOAD, cluster.create(workload()))
    shown = {s.name: (s.labels.get("replica_role"), s.value) for s in samples(follower)}
    assert shown["kueue_admitted_active_workloads"] == ("follower", 1)
    assert shown["leader_election_master_status"] == (None, 0)
    assert "kueue_admitted_workloads_total" not in shown
    assert cluster.value("admitted_workloads_total", replica_role="leader") == 1


def test_no_gauge_is_shown_until_the_cluster_is_loaded():
    cluster = MeteredCluster()
    cluster.queue()
    follower, _ = cluster.follower(loaded=False)
    assert {s.name for s in samples(follower) if "kueue_" in s.name} == {
        "kueue_build_info",
        "pykueue_admission_blocked",
        "pykueue_errors_total",
        "pykueue_quarantined_objects",
    }


def test_what_blocks_admission_is_shown_even_if_the_other_gauges_fail(monkeypatch):
    cluster = MeteredCluster()
    cluster.blocked_reasons = [BlockedReason.SCHEDULER]
    follower, engine = cluster.follower()
    monkeypatch.setattr(engine.scheduler, "cohort_names", lambda: 1 / 0)
    blocked = (s for s in samples(follower) if s.name == "pykueue_admission_blocked")
    assert [s.labels["reason"] for s in blocked if s.value] == ["scheduler"]


def test_series_go_with_their_queue_and_do_not_come_back():
    def naming(*names):
        return [s for s in samples(cluster.metrics) if set(names) & set(s.labels.values())]

    cluster = MeteredCluster()
    queue = cluster.queue(cohortName="cohort")
    cluster.queue("other")
    cluster.create(workload("kept", queue="other"))
    cluster.delete(cluster.create(workload()))
    orphan = cluster.create(workload("orphan", cpu=9))
    cluster.delete(builders.local_queue())
    cluster.delete(queue)
    cluster.set_condition(orphan, "Finished", "Failed")
    assert naming("main", "cohort") == []
    assert cluster.value("admitted_workloads_total") == 1
    cluster.queue(cohortName="cohort")
    assert both(cluster, "admitted_workloads_total") == 0


def test_a_local_queue_that_leaves_the_selector_loses_its_series():
    selected = {"enable": True, "localQueueSelector": {"matchLabels": {"shown": "yes"}}}
    cluster = MeteredCluster(metrics={"localQueueMetrics": selected})
    cluster.queue()
    cluster.patch(builders.local_queue(), {"metadata": {"labels": {"shown": "yes"}}})
    cluster.create(workload())
    assert both(cluster, "admitted_workloads_total") == 1
    cluster.patch(builders.local_queue(), {"metadata": {"labels": {"shown": "no"}}})
    assert not any(name.startswith("local_queue") for name in cluster.names())
