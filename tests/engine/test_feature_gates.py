"""What changes when an admin turns off a gate that is on by default."""

import pytest

from tests.builders import NAMESPACE, PREFIX, QUEUE, job, obj, template, workload
from tests.engine.harness import Cluster, Refused

PREBUILT = PREFIX + "prebuilt-workload-name"
GROUP = PREFIX + "pod-group-name"
GROUP_SIZE = PREFIX + "pod-group-total-count"
GATED_BY = PREFIX + "admission-gated-by"


def without(gate, **settings):
    cluster = Cluster(disabled_gates=frozenset({gate}), **settings)
    cluster.queue()
    return cluster


def pod(name="pod", labels=None, annotations=None):
    labels = {QUEUE: "main"} | (labels or {})
    return obj("v1", "Pod", name, NAMESPACE, labels, annotations, spec=template()["spec"])


def test_reclaimable_pods_free_no_quota_whoever_reports_them():
    cluster = without("ReclaimablePods")
    wide, behind = cluster.create(workload("wide", count=4)), cluster.create(workload(count=2))
    cluster.patch(wide, {"status": {"reclaimablePods": [{"name": "main", "count": 2}]}})
    assert cluster.condition(behind, "QuotaReserved") == ("False", "Pending")


def test_a_waiting_workload_asks_for_its_reclaimable_pods_too():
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
def test_an_admission_gate_holds_nothing_back_and_is_not_validated(make):
    cluster = without("AdmissionGatedBy")
    made = cluster.create(make(annotations={GATED_BY: "not a gate"}))
    (only,) = cluster.workloads()
    assert cluster.record(only).is_admitted
    cluster.patch(made, {"metadata": {"annotations": {GATED_BY: "example.com/new"}}})
