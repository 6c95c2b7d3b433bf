"""Elastic jobs whose slices and pods are edited by others."""

import pytest

from pykueue.api import names
from pykueue.api.objects import clone
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import ElasticJob, is_gated, usage

ORPHANED = {"metadata": {"ownerReferences": None}}
SUCCEEDED = {"status": {"phase": "Succeeded"}}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue(cpu=4)
    return cluster


@pytest.mark.parametrize(
    "annotations",
    [
        {names.FIRST_SLICE_ANNOTATION: "another"},
        {names.REPLACES_ANNOTATION: None},
        {names.ELASTIC_JOB_ANNOTATION: None},
    ],
)
def test_a_replacement_that_is_taken_out_of_its_chain_is_made_anew(cluster, annotations):
    job = ElasticJob(cluster, 2)
    job.resize(6)
    cluster.patch(job.slices()[1], {"metadata": {"annotations": annotations}})
    job.resize(3)
    assert (job.sizes(), job.counts()) == ([(3, True)], (3, 0))
    assert "Stopped" not in cluster.event_reasons(job.job)


def test_the_gated_pods_of_a_job_that_was_deleted_without_them_keep_no_quota(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(6)
    for dependent in (*job.pods(), *job.slices()):
        cluster.patch(dependent, ORPHANED, webhooks=False, settle=False)
    cluster.delete(job.job)
    cluster.wait(10)
    assert (job.counts(), usage(cluster)) == ((2, 0), 2)
    for pod in job.pods():
        cluster.patch(pod, SUCCEEDED)
    assert usage(cluster) == 0


def test_a_gated_pod_that_was_taken_out_of_its_job_is_deleted_when_the_job_ends(cluster):
    job = ElasticJob(cluster, 1)
    running, stray = job.pods()[0], cluster.patch(job.add_pod(), ORPHANED)
    cluster.wait(600)
    assert is_gated(cluster.get(stray))
    cluster.patch(running, SUCCEEDED)
    ended = {"conditions": [{"type": "Complete", "status": "True"}], "active": 0}
    cluster.patch(job.job, {"status": ended})
    cluster.wait(10)
    assert (cluster.get(stray), usage(cluster)) == (None, 0)


def test_pods_that_are_born_without_the_gate_are_measured_against_the_shrunk_size(cluster):
    job = ElasticJob(cluster, 4)
    job.resize(1)
    cluster.create(builders.workload(count=3))
    template = clone(cluster.get(job.job)["spec"]["template"])
    del template["spec"]["schedulingGates"]
    job.resize(4, sync=False)
    for _ in range(3):
        job.add_pod(template)
    cluster.wait(300)
    assert job.is_suspended and "4 pods where 1 were admitted" in job.record.deactivation_detail
