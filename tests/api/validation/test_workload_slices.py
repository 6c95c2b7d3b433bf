"""What may be changed in the Workload slices of an elastic job."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.api.settings import Settings
from pykueue.api.validation import object_warnings, validate_object
from tests.api.validation.test_workloads import (
    PENDING,
    RUNNING,
    faulty_fields,
    pod_set,
    reclaimed,
    sets,
)
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.elastic.harness import OFF, ON, ElasticJob

CHAIN = {
    names.ELASTIC_JOB_ANNOTATION: "true",
    names.FIRST_SLICE_ANNOTATION: "first",
    names.REPLACES_ANNOTATION: "ns/first",
    names.FIRST_CREATED_ANNOTATION: "1000",
}
AS_SLICE = {"metadata": {"namespace": "ns", "uid": "w", "annotations": CHAIN}}
WAITING, CURRENT = merged(PENDING, AS_SLICE), merged(RUNNING, AS_SLICE)
RECLAIMED = merged(CURRENT, reclaimed(2))
SHRUNK = merged(RECLAIMED, sets(pod_set(count=1)))
RECLAIMABLE = "status.reclaimablePods[main]"

UPDATES = {
    "it shrinks below its reclaimable pods": (RECLAIMED, sets(pod_set(count=1)), None),
    "which then fall": (SHRUNK, reclaimed(1), None),
    "or go": (SHRUNK, {"status": {"reclaimablePods": None}}, None),
    "but may not rise": (SHRUNK, reclaimed(3), f"{RECLAIMABLE}.count"),
    "they fall at its full size": (RECLAIMED, reclaimed(1), f"{RECLAIMABLE}.count"),
    "another Workload shrinks below them": (
        merged(RUNNING, reclaimed(2)),
        sets(pod_set(count=1)),
        f"{RECLAIMABLE}.count",
    ),
    "it grows in place": (CURRENT, sets(pod_set(count=3)), "spec.podSets[0].count"),
    "it gets a cluster that was not nominated": (WAITING, {"status": {"clusterName": "a"}}, None),
    "it is deactivated": (CURRENT, OFF, None),
}


@pytest.mark.parametrize(("old", "patch", "field"), UPDATES.values(), ids=UPDATES)
def test_an_update_of_a_slice(old, patch, field):
    assert faulty_fields(merged(old, patch), old) == ([field] if field else [])


def test_a_slice_is_created_without_a_warning():
    assert (faulty_fields(WAITING), object_warnings(WAITING, None)) == ([], [])


@pytest.mark.parametrize("key", CHAIN)
@pytest.mark.parametrize("value", [None, "other"])
def test_the_annotations_of_a_chain_are_fixed_while_a_workload_has_quota(key, value):
    edit, field = {"metadata": {"annotations": {key: value}}}, f"metadata.annotations[{key}]"
    assert faulty_fields(merged(CURRENT, edit), CURRENT) == [field]
    assert faulty_fields(merged(WAITING, edit), WAITING) == []
    assert faulty_fields(merged(RUNNING, edit), RUNNING) == ([field] if value else [])


def test_deactivating_a_replaced_slice_is_refused_with_the_name_of_the_current_one():
    cluster = Cluster()
    cluster.queue(cpu=9)
    job = ElasticJob(cluster)
    first = job.current
    job.resize(3)
    job.resize(4)
    with pytest.raises(Refused, match=f"deactivate Workload {job.record.meta.name} instead"):
        cluster.patch(first, OFF)
    cluster.patch(first, ON | {"metadata": {"labels": {"seen": "yes"}}})
    assert job.counts() == (4, 0)


def test_a_replacement_that_is_being_deleted_cannot_be_deactivated():
    old = merged(WAITING, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    (fault,) = validate_object(merged(old, OFF), old, Settings(), current_slice="first")
    assert fault.message.endswith("would stop nothing: deactivate Workload first instead")
    assert validate_object(merged(old, OFF), old, Settings(), current_slice="w") == []
