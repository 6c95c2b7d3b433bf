"""What belongs to the chain, and is not lost in a swap: deactivation, time, and the stop itself."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import Workload
from pykueue.core.requests import Write
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import OFF, ON, ElasticJob

LIMIT = names.MAX_EXECUTION_TIME_LABEL
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue(cpu=4, **PREEMPTING)
    return cluster


STOPS = {
    "the running slice is deactivated": lambda c, job: c.patch(job.current, OFF),
    "the waiting slice is deactivated": lambda c, job: c.patch(job.slices()[1], OFF),
    "paused": lambda c, job: c.patch(
        job.job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}}
    ),
    "preempted": lambda c, job: c.create(builders.workload("urgent", cpu=4, priority=9)),
    "drained": lambda c, job: c.patch(
        builders.local_queue(), {"spec": {"stopPolicy": "HoldAndDrain"}}
    ),
}


@pytest.mark.parametrize("stop", STOPS)
def test_a_stop_while_growth_waits_keeps_the_quota_until_the_pods_are_gone(cluster, stop):
    job = ElasticJob(cluster, 2)
    first = job.current["metadata"]["uid"]
    job.resize(5)
    STOPS[stop](cluster, job)
    job.resize(4, sync=False)  # This would fit.
    cluster.wait(60)
    assert job.is_suspended and job.sizes() == [(2, True)]
    job.sync()
    assert job.is_suspended and job.sizes() == [(4, False)]
    assert (job.record.meta.uid, job.record.active) == (first, "deactivated" not in stop)


def before_the_write(cluster, is_it, act):
    """Change the cluster once, between the engine's decision on a write and its arrival."""
    answer = cluster.api.answer

    def intercepted(request, now):
        if isinstance(request, Write) and request.kind is WORKLOAD and is_it(request):
            del cluster.api.answer
            act()
        return answer(request, now)

    cluster.api.answer = intercepted


SWAP_WRITES = {
    "create": lambda write: write.verb == "create",
    "reserve": lambda write: "admission" in write.body.get("status", ()),
    "finish": lambda write: "WorkloadSliceReplaced" in str(write.body),
}


@pytest.mark.parametrize("write", SWAP_WRITES)
@pytest.mark.parametrize("which", [0, -1], ids=["old slice", "newest slice"])
def test_a_deactivation_at_any_point_of_the_swap_lasts(cluster, write, which):
    job = ElasticJob(cluster, 2)
    before_the_write(
        cluster, SWAP_WRITES[write], lambda: cluster.patch(job.slices()[which], OFF, settle=False)
    )
    job.resize(3, sync=False)
    assert job.is_suspended and job.record.has_quota_reservation
    job.sync()
    assert (job.sizes(), job.record.active) == ([(3, False)], False)
    cluster.patch(job.current, ON)
    job.sync()
    assert job.counts() == (3, 0)


def test_the_time_limit_counts_from_the_first_slice(cluster):
    job = ElasticJob(cluster, 1, labels={LIMIT: "100"})
    for pods in (2, 3):
        cluster.wait(40)
        job.resize(pods)
    cluster.wait(19)
    assert not job.is_suspended
    cluster.wait(1)
    assert job.is_suspended and job.record.resumable_stop


def test_time_from_before_an_eviction_is_not_lost_by_growing(cluster):
    job = ElasticJob(cluster, 1, labels={LIMIT: "100"})
    cluster.wait(70)
    urgent = cluster.create(builders.workload("urgent", cpu=4, priority=9))
    job.sync()
    cluster.delete(urgent)
    job.sync()
    job.resize(2)
    assert sum(job.record.evictions.values()) == 1
    cluster.wait(29)
    assert not job.is_suspended
    cluster.wait(1)
    assert job.is_suspended


def test_an_extension_that_is_granted_while_growth_waits_reaches_the_next_slice(cluster):
    job = ElasticJob(cluster, 1, labels={LIMIT: "100"})
    job.resize(9)
    extension = {"metadata": {"annotations": {names.EXTENDED_LIMIT_ANNOTATION: "300"}}}
    cluster.patch(job.current, extension)
    job.resize(2)
    assert (job.sizes(), job.record.max_execution_seconds) == ([(2, True)], 300)


@pytest.mark.parametrize("at_start", [None, "100s"])
def test_a_new_default_time_limit_does_not_apply_to_growth(cluster, at_start):
    def set_default(value):
        annotations = {names.DEFAULT_TIME_LIMIT_ANNOTATION: value}
        cluster.patch(builders.cluster_queue(), {"metadata": {"annotations": annotations}})

    set_default(at_start)
    job = ElasticJob(cluster, 1)
    set_default("10s")
    job.resize(2)
    assert (job.sizes(), job.record.max_execution_seconds) == ([(2, True)], at_start and 100)


def test_growing_does_not_renew_the_protection_from_preemption(cluster):
    annotations = {names.MIN_RUN_TIME_ANNOTATION: "100s"}
    cluster.patch(builders.cluster_queue(), {"metadata": {"annotations": annotations}})
    job = ElasticJob(cluster, 1)
    cluster.wait(90)
    job.resize(2)
    cluster.create(builders.workload("urgent", cpu=4, priority=9))
    cluster.wait(9)
    assert not job.is_suspended
    cluster.wait(2)
    assert job.is_suspended


def test_a_priority_that_an_admin_has_set_is_inherited(cluster):
    job = ElasticJob(cluster, 1)
    cluster.patch(job.current, {"spec": {"priority": 77}})
    job.resize(2)
    assert (job.sizes(), job.record.priority) == ([(2, True)], 77)


def test_a_job_that_ends_while_growth_waits_finishes_both_slices(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(9)
    for pod in job.pods():
        cluster.delete(pod)
    cluster.patch(job.job, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}})
    records = [Workload.parse(each) for each in cluster.workloads()]
    assert [(each.is_finished, each.meta.finalizers) for each in records] == [(True, ())] * 2


def test_a_chain_that_is_restored_without_its_statuses_keeps_its_deactivation(cluster):
    """Every slice is unfinished again, and only the last says that the job must not run."""
    job = ElasticJob(cluster, 1)
    for pods in (2, 3, 4):
        cluster.wait(1)
        job.resize(pods)
    cluster.patch(job.current, OFF)
    job.sync()
    for each in cluster.workloads():
        cluster.patch(each, {"status": None}, settle=False)
    cluster.restart()
    cluster.settle()
    assert (job.sizes(), job.record.active) == ([(4, False)], False)
