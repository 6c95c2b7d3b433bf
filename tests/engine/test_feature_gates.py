"""What changes when an admin turns off a gate that is on by default."""

import pytest

from pykueue.api.objects import dig, merged
from tests.builders import PREFIX, job, workload
from tests.engine.harness import Refused
from tests.integrations.pods.pod_cluster import PodCluster, leaderworkerset, pod, statefulset

PREBUILT = PREFIX + "prebuilt-workload-name"
GROUP = PREFIX + "pod-group-name"
GROUP_SIZE = PREFIX + "pod-group-total-count"
GATED_BY = PREFIX + "admission-gated-by"


def without(gate, **settings):
    cluster = PodCluster(disabled_gates=frozenset({gate}), **settings)
    cluster.queue()
    return cluster


def test_reclaimable_pods_free_no_quota_whoever_reports_them():
    cluster = without("ReclaimablePods")
    wide, behind = cluster.create(workload("wide", count=4)), cluster.create(workload(count=2))
    cluster.patch(wide, {"status": {"reclaimablePods": [{"name": "main", "count": 2}]}})
    assert cluster.condition(behind, "QuotaReserved") == ("False", "Pending")


def test_a_pending_workload_asks_for_its_reclaimable_pods_too():
    cluster = without("ReclaimablePods")
    wide = cluster.create(workload(count=5))
    cluster.patch(wide, {"status": {"reclaimablePods": [{"name": "main", "count": 2}]}})
    assert cluster.condition(wide, "QuotaReserved") == ("False", "Pending")


@pytest.mark.parametrize("make", [job, pod])
def test_an_annotation_names_no_prebuilt_workload_and_stays_on_its_object(make):
    cluster = without("WorkloadIdentifierAnnotations")
    made = cluster.create(make(annotations={PREBUILT: "Left Over"}))
    assert cluster.record(cluster.workload_of(made)).is_admitted
    edited = cluster.patch(made, {"metadata": {"annotations": {PREBUILT: "another"}}})
    assert edited["metadata"]["annotations"][PREBUILT] == "another"


LONG = "n" * 64


@pytest.mark.parametrize(
    ("labels", "annotated", "taken"),
    [({PREBUILT: "w"}, "other", "w"), ({PREBUILT: "w"}, LONG, "w"), ({}, LONG, LONG)],
)
def test_the_label_names_a_prebuilt_workload_unless_the_name_is_too_long(labels, annotated, taken):
    cluster = without("WorkloadIdentifierAnnotations")
    cluster.create(workload(taken))
    made = cluster.create(job(labels=labels, annotations={PREBUILT: annotated}))
    assert cluster.workload_of(made)["metadata"]["name"] == taken


def test_only_a_label_names_a_pod_group():
    cluster = without("WorkloadIdentifierAnnotations")
    annotations = {GROUP: "annotated", GROUP_SIZE: "1"}
    with pytest.raises(Refused, match="label should be set"):
        cluster.create(pod(annotations=annotations))
    made = cluster.create(pod(labels={GROUP: "labelled"}, annotations=annotations))
    assert cluster.workload_of(made)["metadata"]["name"] == "labelled"


@pytest.mark.parametrize("make", [job, pod, workload])
def test_an_admission_gate_blocks_nothing_and_is_not_validated(make):
    cluster = without("AdmissionGatedBy")
    made = cluster.create(make(annotations={GATED_BY: "not a gate"}))
    (only,) = cluster.workloads()
    assert cluster.record(only).is_admitted
    cluster.patch(made, {"metadata": {"annotations": {GATED_BY: "example.com/new"}}})


def test_the_pods_of_a_serving_object_name_their_workload_in_labels():
    cluster = without("WorkloadIdentifierAnnotations")
    made = cluster.create(statefulset())
    assert cluster.sync(made) == ["web-0", "web-1"]
    metadata, name = cluster.pod("web-0")["metadata"], cluster.workload_of(made)["metadata"]["name"]
    assert (metadata["labels"][GROUP], metadata["labels"][PREBUILT]) == (name, name)
    assert not {GROUP, PREBUILT} & metadata["annotations"].keys()


@pytest.mark.parametrize(("make", "path"), [(job, ("spec", "template")), (pod, ())])
def test_pods_get_no_labels_for_their_queues(make, path):
    labels = dig(without("AssignQueueLabelsForPods").create(make()), *path, "metadata", "labels")
    assert labels[PREFIX + "podset"] == "main"
    assert not {PREFIX + "local-queue-name", PREFIX + "cluster-queue-name"} & labels.keys()


def test_an_orphan_loses_its_finalizer_and_is_not_finished():
    cluster = without("FinishOrphanedWorkloads")
    made = cluster.create(job())
    orphan = cluster.workload_of(made)
    cluster.delete(made)
    cluster.patch(orphan, {"metadata": {"ownerReferences": None}})
    record = cluster.record(orphan)
    assert (record.is_finished, record.meta.finalizers) == (False, ())


def test_a_workload_that_names_a_job_and_has_no_owner_is_queued_like_any_other():
    cluster = without("FinishOrphanedWorkloads")
    labelled = merged(workload(), {"metadata": {"labels": {PREFIX + "job-uid": "gone"}}})
    assert cluster.record(cluster.create(labelled)).is_admitted


def test_a_leaderworkerset_may_change_its_size_and_is_charged_for_it():
    cluster = without("LWSImmutableGroupSize")
    made = cluster.create(leaderworkerset())
    cluster.sync(made)
    cluster.patch(made, {"spec": {"leaderWorkerTemplate": {"size": 3}}})
    cluster.let_stop()
    assert (len(cluster.sync(made)), cluster.charged()) == (3, 3)


def test_a_job_gets_no_min_count_and_waits_whole():
    cluster = without("PartialAdmission")
    made = cluster.create(job(pods=5, annotations={PREFIX + "job-min-parallelism": "2"}))
    record = cluster.record(cluster.workload_of(made))
    assert (record.pod_sets[0].min_count, record.has_quota_reservation) == (None, False)


def test_a_negative_request_is_let_in_and_counts_as_nothing():
    cluster = without("WorkloadValidateResourcesAreNonNegative")
    record = cluster.record(cluster.create(workload(cpu=-1)))
    assert (record.is_admitted, sum(record.quota_usage().values())) == (True, 0)
