"""Resizes of a Job that has fewer completions left than its parallelism."""

import pytest

from pykueue.api import names
from pykueue.api.objects import dig
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import OFF, ON, ElasticJob, usage


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue(cpu=8)
    return cluster


def stored(workload):
    """Return a slice's count and its reclaimable pods, as Kueue would read them."""
    reclaimable = dig(workload, "status", "reclaimablePods") or [{"count": 0}]
    return workload["spec"]["podSets"][0]["count"], reclaimable[0]["count"]


def with_pods_left(cluster, running, **status):
    """Return a Job of 8 pods and 8 completions, of which only so many pods still run."""
    mode = "NonIndexed" if "succeeded" in status else "Indexed"
    job = ElasticJob(cluster, 8, completions=8, completionMode=mode)
    for pod in job.pods()[running:]:
        cluster.delete(pod)
    cluster.patch(job.job, {"status": status})
    return job


SHRINKS = {
    "fewer pods are spare": (2, {"succeeded": 6}, {"parallelism": 5}, (5, 3)),
    "none is spare": (2, {"succeeded": 6}, {"parallelism": 2}, (2, 0)),
    "the done indexes go": (5, {"completedIndexes": "5-7"}, {"completions": 5}, (5, 0)),
    "a failed index goes": (7, {"failedIndexes": "7"}, {"completions": 7}, (7, 0)),
    "the done indexes stay": (1, {"completedIndexes": "0-3,5-7"}, {"completions": 5}, (5, 4)),
}


@pytest.mark.parametrize(("running", "status", "spec", "after"), SHRINKS.values(), ids=SHRINKS)
def test_a_shrunk_slice_has_the_jobs_count_and_lends_none_of_its_slots(
    cluster, running, status, spec, after
):
    job = with_pods_left(cluster, running, **status)
    cluster.delete(job.pods()[0])  # Its slot is vacant, so no excess would make up for it.
    rival = cluster.create(builders.workload(count=8 - running + 1))
    cluster.patch(job.job, {"spec": spec})
    assert (stored(job.current), usage(cluster)) == (after, running)
    assert not cluster.record(rival).admission
    assert names.RECLAIMABLE_ANNOTATION not in job.current["metadata"]["annotations"]


def test_a_slice_that_was_admitted_for_fewer_pods_keeps_a_count_that_covers_them(cluster):
    job = with_pods_left(cluster, 2, succeeded=6)
    cluster.patch(job.current, OFF)
    job.sync()
    cluster.patch(job.current, ON)
    job.resize(5, sync=False)
    assert (stored(job.current), usage(cluster)) == ((8, 6), 2)


def test_growth_has_the_whole_size_and_needs_quota_only_for_the_work_that_is_left(cluster):
    job = ElasticJob(cluster, 2)
    cluster.patch(job.job, {"status": {"succeeded": 41}})
    job.resize(50, sync=False)
    assert stored(job.slices()[1]) == (50, 41)
    cluster.patch(job.job, {"status": {"succeeded": 47}})
    assert (job.sizes(), stored(job.current), usage(cluster)) == ([(50, True)], (50, 47), 3)


def test_a_replacement_with_too_many_reclaimable_pods_is_mended_before_it_gets_quota(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(9)
    cluster.patch(job.slices()[1], {"status": {"reclaimablePods": [{"name": "main", "count": 8}]}})
    assert (job.sizes(), stored(job.slices()[1])) == ([(2, True), (9, False)], (9, 0))


def test_with_reclaimable_pods_off_growth_needs_quota_for_the_whole_size():
    cluster = Cluster(disabled_gates=frozenset({"ReclaimablePods"}))
    cluster.queue(cpu=8)
    job = ElasticJob(cluster, 2)
    cluster.patch(job.job, {"status": {"succeeded": 47}})
    job.resize(6, sync=False)
    assert (job.sizes(), usage(cluster)) == ([(6, True)], 6)
