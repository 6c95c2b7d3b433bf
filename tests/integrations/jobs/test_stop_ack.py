"""Jobs whose controller never acknowledges their suspension."""

import pytest

from pykueue.api.names import UNANSWERED_ANNOTATION
from pykueue.api.times import format_time
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import (
    KINDS,
    acknowledge_stop,
    resized,
    run,
    suspended,
    template_of,
)

each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
OFF, ON = {"spec": {"active": False}}, {"spec": {"active": True}}
CAUSES = {
    "drained": lambda c, job: c.patch(
        builders.local_queue("main"), {"spec": {"stopPolicy": "HoldAndDrain"}}
    ),
    "deactivated": lambda c, job: c.patch(c.workload_of(job), OFF),
    "paused": lambda c, job: c.patch(job, annotated("pykueue/paused", "true")),
    "resized": lambda c, job: c.patch(job, resized(job, 9)),
    "deleted": lambda c, job: c.delete(c.workload_of(job)),
}


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.create(builders.flavor(nodeLabels={"pool": "spot"}))
    cluster.queue()
    return cluster


def has_quota(cluster, workload):
    now = cluster.get(workload)
    same = now and now["metadata"]["uid"] == workload["metadata"]["uid"]
    return bool(same and cluster.record(workload).has_quota_reservation)


@each_kind
@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("ran", [False, True], ids=["no status", "a stale active count"])
def test_quota_comes_back_after_ten_seconds_without_pods(cluster, make, cause, ran):
    job = cluster.create(make())
    workload, pod = cluster.workload_of(job), ran and run(cluster, job)
    CAUSES[cause](cluster, job)
    if pod:
        cluster.wait(60)
        cluster.delete(pod)
    cluster.wait(9)
    cluster.restart()
    cluster.settle()
    assert has_quota(cluster, workload)
    cluster.wait(1)
    assert not has_quota(cluster, workload)


@each_kind
def test_the_job_is_restored_and_starts_again_and_the_next_stop_waits_afresh(cluster, make):
    job = cluster.create(make())
    cluster.delete(run(cluster, job))
    for _ in range(2):
        workload = cluster.patch(cluster.workload_of(job), OFF)
        assert has_quota(cluster, workload)
        cluster.wait(10)
        assert "nodeSelector" not in template_of(cluster.get(job))["spec"]
        cluster.patch(workload, ON)
        assert not suspended(cluster.get(job))


def test_a_malformed_job_gives_its_quota_back(cluster):
    job = cluster.create(builders.pytorchjob())
    cluster.patch(job, resized(job, -1), webhooks=False)
    assert has_quota(cluster, cluster.workload_of(job))
    cluster.wait(10)
    assert not has_quota(cluster, cluster.workload_of(job))
    assert not suspended(cluster.patch(job, resized(job, 1)))


def test_a_job_that_another_controller_manages_is_not_waited_for(cluster):
    job = cluster.create(builders.job(managedBy="example.com/elsewhere"))
    assert not has_quota(cluster, cluster.patch(cluster.workload_of(job), OFF))


@pytest.mark.parametrize("forged", ["soon", format_time(4_000_000_000)])
def test_a_forged_time_does_not_prolong_the_wait(cluster, forged):
    job = cluster.create(builders.job())
    workload = cluster.patch(cluster.workload_of(job), OFF)
    cluster.patch(job, annotated(UNANSWERED_ANNOTATION, forged), webhooks=False)
    cluster.wait(10)
    assert not has_quota(cluster, workload)


@each_kind
def test_the_annotation_goes_when_the_controller_answers(cluster, make):
    job = cluster.create(make())
    cluster.patch(cluster.workload_of(job), OFF)
    assert UNANSWERED_ANNOTATION in cluster.get(job)["metadata"]["annotations"]
    assert UNANSWERED_ANNOTATION not in acknowledge_stop(cluster, job)["metadata"]["annotations"]


def test_a_stale_count_of_active_pods_is_cleared_since_it_makes_the_template_immutable(cluster):
    job = cluster.create(builders.job())
    cluster.delete(run(cluster, job))
    cluster.patch(cluster.workload_of(job), OFF)
    assert cluster.get(job)["status"]["active"] == 1
    cluster.wait(10)
    assert "active" not in cluster.get(job)["status"]


def test_removing_the_annotation_does_not_begin_the_wait_anew(cluster):
    job = cluster.create(builders.job())
    workload = cluster.patch(cluster.workload_of(job), OFF)
    cluster.wait(9)
    cluster.patch(job, annotated(UNANSWERED_ANNOTATION, None))
    cluster.wait(1)
    assert not has_quota(cluster, workload)
