"""A job's owner extends its time limit by raising the label, and the job runs on."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig, merged
from pykueue.lifecycle.time_limit import execution_deadline
from tests import builders
from tests.engine.harness import START, Refused
from tests.integrations.jobs import operators
from tests.integrations.jobs.running_jobs import BUILDERS, SETTINGS
from tests.integrations.pods import pod_cluster
from tests.integrations.pods.pod_cluster import PodCluster

LIMIT = names.MAX_EXECUTION_TIME_LABEL
SERVING = {"StatefulSet": pod_cluster.statefulset, "LeaderWorkerSet": pod_cluster.leaderworkerset}
KINDS = [*BUILDERS, *SERVING, "Pod", "pod group"]


def limited(seconds):
    return {"metadata": {"labels": {LIMIT: seconds and str(seconds)}}}


def start(kind, seconds=100):
    """Return a cluster, an object of this kind that runs with a time limit, and its Workload."""
    cluster = PodCluster(**SETTINGS) if kind in BUILDERS else PodCluster()
    cluster.queue()
    if kind in BUILDERS:
        objects = [BUILDERS[kind]("it", 2)]
    elif kind in SERVING:
        objects = [SERVING[kind]()]
    else:
        objects = [pod_cluster.pod()] if kind == "Pod" else map(pod_cluster.member, "ab")
    subject = cluster.create(*(merged(each, limited(seconds)) for each in objects))
    if kind in SERVING:
        cluster.sync(subject)
        cluster.patch(subject, {"status": {"readyReplicas": 1}})
    cluster.run()
    [workload] = cluster.workloads()
    assert cluster.record(workload).may_run_pods
    return cluster, cluster.get(subject), workload


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_job_gets_the_raised_limit_and_is_not_restarted(kind):
    cluster, subject, workload = start(kind)
    before, earlier_writes = cluster.record(workload), len(cluster.writes())
    cluster.wait(60)
    cluster.patch(subject, limited(300))
    assert [write.kind for write in cluster.writes()[earlier_writes:]] == [WORKLOAD]
    assert execution_deadline(cluster.record(workload)) == START + 300

    cluster.restart()
    cluster.wait(239)
    after = cluster.record(workload)
    assert after.may_run_pods and after.conditions == before.conditions
    # Kueue's CRD would refuse any other value.
    assert cluster.get(workload)["spec"]["maximumExecutionTimeSeconds"] == 100
    cluster.wait(1)
    assert cluster.record(workload).deactivation_cause == "MaximumExecutionTimeExceeded"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seconds", [99, None])
def test_the_limit_of_a_running_job_is_neither_lowered_nor_removed(kind, seconds):
    cluster, subject, _ = start(kind)
    with pytest.raises(Refused, match="can only be raised while it runs: give 100 or more"):
        cluster.patch(subject, limited(seconds))


def test_a_limit_that_is_lowered_past_the_webhook_waits_for_the_next_admission():
    cluster, job, workload = start("Job")
    cluster.patch(job, limited(300))
    cluster.patch(job, limited(100), webhooks=False)
    assert execution_deadline(cluster.record(workload)) == START + 300


def test_a_running_job_without_a_limit_gets_none():
    cluster, job, _ = start("Job", seconds=None)
    with pytest.raises(Refused, match="immutable while it runs without a limit"):
        cluster.patch(job, limited(300))


def test_a_label_that_no_workload_follows_is_not_raised():
    cluster = PodCluster()
    cluster.queue()
    deployment = cluster.create(merged(pod_cluster.deployment(), limited(100)))
    cluster.patch(deployment, {"status": {"readyReplicas": 2}})
    cluster.create(builders.workload("mine"))
    prebuilt = cluster.create(builders.job(labels={names.PREBUILT_WORKLOAD: "mine", LIMIT: "100"}))
    for each in (deployment, prebuilt):
        with pytest.raises(Refused, match="has no effect here"):
            cluster.patch(each, limited(300))


@pytest.mark.parametrize("kind", ["Job", "StatefulSet", "Pod", "pod group"])
def test_a_label_raised_while_the_manager_is_down_counts_after_the_old_deadline(kind):
    cluster, subject, workload = start(kind)
    cluster.patch(subject, limited(300), settle=False)
    cluster.now += 150
    cluster.restart()
    cluster.wait(1)
    assert execution_deadline(cluster.record(workload)) == START + 300


@pytest.mark.parametrize("kind", ["Job", "StatefulSet", "Pod", "pod group"])
def test_a_label_that_the_watch_has_not_brought_by_the_deadline_counts(kind):
    cluster, subject, workload = start(kind)
    cluster.api.version += 1
    newer = merged(subject, {"metadata": {"resourceVersion": str(cluster.api.version)}})
    key = builders.NAMESPACE, subject["metadata"]["name"]
    cluster.api.objects[cluster.kind_of(subject)][key] = merged(newer, limited(300))
    cluster.wait(101)
    assert execution_deadline(cluster.record(workload)) == START + 300


def test_the_spec_takes_the_raised_limit_once_the_quota_is_released():
    cluster, job, workload = start("Job")
    operators.run(cluster, job)
    cluster.wait(60)
    cluster.patch(job, limited(300))
    cluster.patch(job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}})
    operators.stop(cluster, job)
    stored = cluster.get(workload)
    assert stored["spec"]["maximumExecutionTimeSeconds"] == 300
    assert not dig(stored, "metadata", "annotations")
    cluster.wait(1000)
    cluster.patch(job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: None}}})
    assert execution_deadline(cluster.record(workload)) == int(cluster.now) + 240


def test_a_manifest_that_says_suspend_stops_no_job_with_its_new_limit_or_its_old():
    cluster, job, workload = start("Job")
    applied = {"kubectl.kubernetes.io/last-applied-configuration": '{"spec": {"suspend": true}}'}
    manifest = {"metadata": {"annotations": applied}, "spec": {"suspend": True}}
    earlier_writes = len(cluster.writes())
    assert not operators.suspended(cluster.patch(job, merged(manifest, limited(300))))
    assert [write.kind for write in cluster.writes()[earlier_writes:]] == [WORKLOAD]
    assert execution_deadline(cluster.record(workload)) == START + 300
    with pytest.raises(Refused, match="can only be raised"):
        cluster.patch(job, merged(manifest, limited(100)))


def test_a_waiting_job_is_not_started_by_an_edit_that_also_raises_its_limit():
    cluster = PodCluster()
    job = cluster.create(builders.job(labels={LIMIT: "100"}))
    edited = cluster.patch(job, limited(300) | {"spec": {"suspend": False}}, settle=False)
    assert operators.suspended(edited)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("300", 300), ("50", 100), ("x", 100), ("9" * 5000, 100)],
    ids=["more", "less", "a word", "huge"],
)
def test_an_admin_extends_a_workload_that_follows_no_label(text, seconds):
    cluster = PodCluster()
    cluster.queue()
    workload = cluster.create(builders.workload(maximumExecutionTimeSeconds=100))
    cluster.patch(workload, {"metadata": {"annotations": {names.EXTENDED_LIMIT_ANNOTATION: text}}})
    assert execution_deadline(cluster.record(workload)) == START + seconds
