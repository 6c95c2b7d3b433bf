"""The gate in an elastic job's templates, and the jobs that cannot be elastic."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.integrations.topology import requests as topology
from tests import builders
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.elastic.harness import ELASTIC, GATE, ElasticJob, manifest


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue(cpu=4)
    return cluster


def gates(job):
    return job["spec"]["template"]["spec"].get("schedulingGates")


def test_only_a_queued_job_is_gated(cluster):
    assert gates(cluster.create(manifest(9))) == [GATE]
    assert gates(cluster.create(manifest(name="free", queue=None))) is None


def test_a_job_that_has_skipped_the_webhook_is_gated_when_it_starts(cluster):
    job = cluster.create(manifest(suspend=True), webhooks=False)
    assert not job["spec"]["suspend"] and gates(job) == [GATE]


def test_a_manifest_with_a_new_size_replaces_a_running_job_without_a_stop(cluster):
    job = ElasticJob(cluster, 2)
    old = cluster.get(job.job)
    sent = merged(manifest(3, suspend=True), {"metadata": {"uid": old["metadata"]["uid"]}})
    stored = cluster.run_webhooks(cluster.kind_of(old), sent, old).obj
    assert stored["spec"] == old["spec"] | {"parallelism": 3}


def statefulset():
    spec = {"replicas": 1, "template": builders.template()}
    return builders.queued("apps/v1", "StatefulSet", "web", "main", annotations=ELASTIC, **spec)


def with_topology(key, value="rack"):
    return manifest(pod=builders.template(annotations={key: value}))


REFUSED = {
    "a PyTorchJob": builders.pytorchjob(annotations=ELASTIC),
    "a StatefulSet": statefulset(),
    "a minimum": manifest(4, annotations=ELASTIC | {names.GROUP + "/job-min-parallelism": "2"}),
    "a prebuilt Workload": manifest(labels={names.PREBUILT_WORKLOAD: "mine"}),
    "a node's name": manifest(pod=builders.template(nodeName="node")),
    "a required topology": with_topology(topology.REQUIRED),
    "a preferred topology": with_topology(topology.PREFERRED),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_elastic_is_refused(cluster, case):
    with pytest.raises(Refused, match="elastic job"):
        cluster.create(REFUSED[case])


@pytest.mark.parametrize(("before", "after"), [("true", None), ("true", "false"), (None, "true")])
def test_a_queued_job_neither_becomes_elastic_nor_ceases_to_be(cluster, before, after):
    key = names.ELASTIC_JOB_ANNOTATION
    job = cluster.create(manifest(9, annotations={key: before} if before else {}))
    with pytest.raises(Refused, match="field is immutable"):
        cluster.patch(job, {"metadata": {"annotations": {key: after}}})


def test_a_user_cannot_ungate_a_pod_or_move_it_to_another_chain(cluster):
    job = ElasticJob(cluster, 1)
    running, gated = job.pods()[0], job.add_pod()
    with pytest.raises(Refused, match="comes off by itself"):
        cluster.patch(gated, {"spec": {"schedulingGates": None}})
    with pytest.raises(Refused, match="which quota the pod uses"):
        cluster.patch(running, {"metadata": {"annotations": {names.FIRST_SLICE_ANNOTATION: "x"}}})


def test_with_the_feature_gate_off_the_job_is_rigid_and_its_owner_is_told():
    cluster = Cluster(disabled_gates=frozenset({"ElasticJobsViaWorkloadSlices"}))
    cluster.queue(cpu=4)
    job = cluster.create(manifest())
    assert "ElasticJobsViaWorkloadSlices is off" in cluster.warnings[0] and gates(job) is None
    assert cluster.patch(job, {"spec": {"parallelism": 3}})["spec"]["suspend"]
