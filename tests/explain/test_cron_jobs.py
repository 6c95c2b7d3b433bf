"""`why` follows a CronJob to its Jobs."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.engine.harness import START, Cluster
from tests.explain.running_jobs import why
from tests.planning.helpers import snapshot, state_of

IN_QUEUE = {b.QUEUE: "main"}


def with_cron_job(own_labels=None, job_labels=IN_QUEUE, pod_labels=None, **spec):
    cluster = Cluster()
    cluster.queue()
    job = {"metadata": {"labels": job_labels}, "spec": b.job(pod=b.template(1, pod_labels))["spec"]}
    spec = {"schedule": "* * * * *", "jobTemplate": job} | spec
    cron_job = b.obj("batch/v1", "CronJob", "eval", b.NAMESPACE, own_labels, spec=spec)
    return cluster, cluster.create(cron_job, webhooks=False)


def run(cluster, cron_job, name):
    """Make a Job as the CronJob controller does."""
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "eval", "controller": True}
    owners = {"ownerReferences": [owner | {"uid": cron_job["metadata"]["uid"]}]}
    job = merged(b.job(name, queue=None), cron_job["spec"]["jobTemplate"])
    job = cluster.create(merged(job, {"metadata": owners}))
    active = cluster.get(cron_job).get("status", {}).get("active", [])
    cluster.patch(cron_job, {"status": {"active": [*active, {"uid": job["metadata"]["uid"]}]}})
    cluster.wait(2)
    return job


def deactivate(cluster, job):
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    cluster.patch(job, {"status": {"conditions": [{"type": "Suspended", "status": "True"}]}})


def test_the_answer_is_that_of_the_current_job_and_then_tells_of_the_last():
    cluster, cron_job = with_cron_job()
    job = run(cluster, cron_job, "eval-1")
    answer = why(cluster, cron_job)
    assert answer["text"].startswith("RUNNING: job/eval-1: ClusterQueue main admitted 1 pod")
    assert answer["job"] == "job/eval-1"
    cluster.patch(job, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}})
    answer = why(cluster, cron_job)
    assert answer["verdict"] == "WAITING" and '"* * * * *"' in answer["headline"]
    assert "Its last Job was job/eval-1: Failed." in answer["details"]


def test_a_stopped_job_is_said_to_halt_a_cron_job_that_forbids_concurrency():
    cluster, cron_job = with_cron_job(concurrencyPolicy="Forbid")
    deactivate(cluster, run(cluster, cron_job, "eval-1"))
    for asked in cluster, ClusterCopy(state_of(*snapshot(cluster)), START):
        answer = why(asked, cron_job)
        assert answer["text"].startswith("PAUSED: it is halted by job/eval-1: ")
        assert answer["haltedBy"] == "job/eval-1"


def test_a_stopped_job_does_not_halt_any_other_cron_job():
    cluster, cron_job = with_cron_job()
    deactivate(cluster, run(cluster, cron_job, "eval-1"))
    assert "halt" not in str(why(cluster, cron_job))
    run(cluster, cron_job, "eval-2")
    answer = why(cluster, cron_job)
    assert answer["verdict"] == "RUNNING" and "2 Jobs that have not ended" in answer["text"]


@pytest.mark.parametrize("place", ["own_labels", "pod_labels"])
def test_a_misplaced_label_is_told_where_it_goes(place):
    cluster, cron_job = with_cron_job(job_labels={}, **{place: IN_QUEUE})
    [hint] = why(cluster, cron_job)["details"]
    assert names.QUEUE_LABEL in hint and "put it in spec.jobTemplate.metadata.labels" in hint
    job = run(cluster, cron_job, "eval-1")
    assert why(cluster, job)["details"] == why(cluster, cron_job)["details"] == [hint]


def test_a_cron_job_is_told_before_its_first_job_that_its_queue_is_missing():
    cluster, cron_job = with_cron_job(job_labels={b.QUEUE: "mian"})
    answer = why(cluster, cron_job)
    assert answer["verdict"] == "NEVER" and "Did you mean main?" in answer["headline"]


def test_a_suspended_cron_job_is_paused():
    cluster, cron_job = with_cron_job(suspend=True)
    assert why(cluster, cron_job)["verdict"] == "PAUSED"
