"""A wait counts from when the job was last queued, wherever it is reported."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykueue.api import names
from pykueue.api.times import format_time
from pykueue.explain import answer_why
from pykueue.explain.top.overview import quota_rows
from tests import builders as b
from tests.engine.harness import Cluster
from tests.integrations.pods.pod_cluster import statefulset
from tests.manager.metrics.rig import MeteredCluster

LONG_AGO = 1200
FRAMEWORKS = {"frameworks": ["batch/job", "pod", "statefulset"]}
PAUSE = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}}
RESUME = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: None}}}


# Each of these returns an object that is out of the queue, and the edit that puts it back.
def paused_while_it_ran(cluster):
    job = cluster.create(b.job())
    return cluster.patch(job, PAUSE), RESUME


def created_paused(cluster):
    return cluster.create(b.job(annotations=PAUSE["metadata"]["annotations"])), RESUME


def deactivated(cluster):
    workload = cluster.workload_of(cluster.create(b.job()))
    return cluster.patch(workload, {"spec": {"active": False}}), {"spec": {"active": True}}


def scaled_to_zero(cluster):
    serving = cluster.create(statefulset(replicas=1))
    return cluster.patch(serving, {"spec": {"replicas": 0}}), {"spec": {"replicas": 1}}


def gated(cluster):
    gate = names.ADMISSION_GATED_BY_ANNOTATION
    job = cluster.create(b.job(annotations={gate: "example.com/budget"}))
    return job, {"metadata": {"annotations": {gate: None}}}


def running_until_it_is_resized(cluster):
    return cluster.create(b.job()), {"spec": {"parallelism": 2}}


def running_until_its_admission_is_removed(cluster):
    return cluster.create(b.workload()), {"status": {"admission": None}}


every_way_back = pytest.mark.parametrize(
    "set_up",
    [
        paused_while_it_ran,
        created_paused,
        deactivated,
        scaled_to_zero,
        gated,
        running_until_it_is_resized,
        running_until_its_admission_is_removed,
    ],
)


def put_back(cluster, subject, edit):
    """Make the edit, and play the Job controller if that has a Job suspended."""
    if cluster.patch(subject, edit)["spec"].get("suspend"):
        suspended = {"type": "Suspended", "status": "True"}
        cluster.patch(subject, {"status": {"conditions": [suspended]}})


def oldest(cluster):
    [row] = quota_rows(cluster.engine.explain_sources)
    return row.get("waitingSince")


def last_reported_wait(cluster):
    messages = [each["message"] for each in cluster.api.events if each["reason"] == "QuotaReserved"]
    return messages[-1].rpartition("wait time since queued was ")[2]


def set_stop_policy(cluster, policy):
    cluster.patch(b.cluster_queue(), {"spec": {"stopPolicy": policy}})


def set_quota(cluster, cpu):
    cluster.patch(b.cluster_queue(), {"spec": b.cluster_queue(cpu=cpu)["spec"]})


@every_way_back
def test_what_is_queued_again_waits_from_then_on_even_after_a_restart(set_up):
    cluster = MeteredCluster(integrations=FRAMEWORKS)
    cluster.queue()
    subject, edit = set_up(cluster)
    set_stop_policy(cluster, "Hold")
    cluster.wait(LONG_AGO - cluster.now % 1)
    put_back(cluster, subject, edit)
    queued_at = int(cluster.now)
    cluster.wait(15)
    cluster.restart()
    cluster.wait(15)

    key = b.NAMESPACE, subject["metadata"]["name"]
    sources, kind = cluster.engine.explain_sources, cluster.kind_of(subject)
    assert answer_why(sources, kind, key, cluster.now, lambda _: True).since == queued_at
    assert oldest(cluster) == format_time(queued_at)

    set_stop_policy(cluster, "None")
    assert last_reported_wait(cluster) == "30s"
    assert cluster.value("quota_reserved_wait_time_seconds_sum") == pytest.approx(30, abs=1)
    assert cluster.value("admission_wait_time_seconds_sum") == pytest.approx(30, abs=1)


@every_way_back
def test_what_starts_as_soon_as_it_is_queued_again_has_not_waited(set_up):
    cluster = MeteredCluster(integrations=FRAMEWORKS)
    cluster.queue()
    subject, edit = set_up(cluster)
    cluster.wait(LONG_AGO - cluster.now % 1)
    admissions = cluster.value("admitted_workloads_total") or 0
    put_back(cluster, subject, edit)
    assert cluster.value("admitted_workloads_total") == admissions + 1
    assert last_reported_wait(cluster) == "0s"
    assert cluster.value("admission_wait_time_seconds_sum") < 1


def test_a_resumed_job_keeps_its_place_in_the_queue():
    cluster = Cluster()
    cluster.queue(cpu=1, stopPolicy="Hold")
    older = cluster.patch(cluster.create(b.job("older")), PAUSE)
    cluster.wait(100)
    younger = cluster.create(b.job("younger"))
    younger_since = format_time(cluster.now)
    cluster.wait(100)
    cluster.patch(older, RESUME)
    assert oldest(cluster) == younger_since
    set_stop_policy(cluster, "None")
    assert [cluster.get(job)["spec"]["suspend"] for job in (older, younger)] == [False, True]


def test_a_scale_up_waits_from_its_start_until_every_pod_has_quota():
    cluster = Cluster()
    cluster.queue(cpu=3)
    serving = cluster.create(statefulset(replicas=3))
    workload = cluster.workload_of(serving)
    for replicas in (5, 8):
        cluster.wait(LONG_AGO - cluster.now % 1)
        cluster.patch(serving, {"spec": {"replicas": replicas - 1}})
        since = int(cluster.now)
        cluster.wait(60)
        cluster.patch(serving, {"spec": {"replicas": replicas}})
        cluster.restart()
        cluster.wait(60)
        assert cluster.record(workload).scaling_up_since == since
        assert oldest(cluster) == format_time(since)
        set_quota(cluster, replicas)
        assert cluster.record(workload).scaling_up_since is None
        assert oldest(cluster) is None


@settings(max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=12))
def test_the_oldest_wait_is_the_earliest_of_all_priorities_and_requeues(steps):
    cluster = Cluster()
    cluster.queue(stopPolicy="Hold")
    for number, priority in steps:
        workload = b.workload(f"w{number}", priority=priority)
        if cluster.get(workload):
            cluster.patch(workload, {"spec": {"active": False}})
            cluster.patch(workload, {"spec": {"active": True}})
        else:
            cluster.create(workload)
        cluster.wait(10)
    earliest = min(cluster.record(each).queued_since for each in cluster.workloads())
    assert oldest(cluster) == format_time(earliest)
