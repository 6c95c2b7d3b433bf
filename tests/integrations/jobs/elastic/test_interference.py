"""Elastic jobs whose slices and pods are edited by others."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import clone
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Result, Write
from tests import builders
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.elastic.harness import OFF, ElasticJob, is_gated, usage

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


def test_a_class_that_only_the_replacement_was_given_does_not_keep_it_from_quota(cluster):
    cluster.create(builders.priority_class("high", 9))
    job = ElasticJob(cluster, 2)
    job.resize(6)
    ref = {"group": names.GROUP, "kind": "WorkloadPriorityClass", "name": "high"}
    cluster.patch(job.slices()[1], {"spec": {"priority": 9, "priorityClassRef": ref}})
    job.resize(3)
    assert (job.sizes(), job.record.priority_class) == ([(3, True)], None)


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


def test_only_a_pod_that_has_a_slot_can_be_enlarged(cluster):
    job = ElasticJob(cluster, 1)
    running, gated = job.pods()[0], job.add_pod()
    larger = {"spec": builders.template(cpu=2)["spec"]}
    with pytest.raises(Refused, match="once it has started"):
        cluster.patch(gated, larger)
    cluster.patch(running, larger)
    assert usage(cluster) == 2


def refuse(cluster, test):
    """Play another webhook, which denies the manager's writes that pass a test."""
    answer = cluster.answer

    def guarded(request):
        is_denied = isinstance(request, Write) and test(request)
        return Result(Outcome.REFUSED, message="denied") if is_denied else answer(request)

    cluster.answer = guarded


@pytest.fixture
def lenient():
    cluster = Cluster(Observer())
    cluster.queue(cpu=4)
    return cluster


def test_a_failed_pod_is_replaced_while_no_replacement_can_be_created(lenient):
    job = ElasticJob(lenient, 2)
    refuse(lenient, lambda write: write.kind is WORKLOAD and write.verb == "create")
    job.resize(3)
    lenient.delete(job.pods()[0])
    assert (job.sizes(), job.counts()) == ([(2, True)], (2, 0))


def test_a_job_shrinks_while_its_replacement_cannot_be_deleted(lenient):
    job = ElasticJob(lenient, 2)
    job.resize(6)
    refuse(lenient, lambda write: write.kind is WORKLOAD and write.verb == "delete")
    job.resize(1)
    assert (job.sizes(), usage(lenient)) == ([(1, True), (6, False)], 1)


def test_a_job_whose_pods_cannot_be_ungated_still_grows_and_stops(lenient):
    job = ElasticJob(lenient, 2)
    refuse(lenient, lambda write: write.kind is POD)
    job.resize(3)
    lenient.wait(600)
    job.resize(4)
    assert (job.sizes(), job.counts()) == ([(4, True)], (2, 2))
    lenient.patch(job.current, OFF)
    assert job.is_suspended
