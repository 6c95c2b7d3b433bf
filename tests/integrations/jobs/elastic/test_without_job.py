"""Slices that have no job, and that another controller makes and resizes."""

import pytest

from pykueue.api import names
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import ELASTIC, usage

REPLACES = {names.REPLACES_ANNOTATION: f"{builders.NAMESPACE}/old"}


@pytest.mark.parametrize("annotations", [ELASTIC, {}])
def test_a_workload_is_replaced_for_the_difference_and_then_shrinks(annotations):
    cluster = Cluster()
    cluster.queue(cpu=4)
    old = cluster.create(builders.workload("old", count=3, annotations=annotations))
    new = cluster.create(builders.workload("new", count=4, annotations=annotations | REPLACES))
    assert cluster.record(new).is_admitted and usage(cluster) == 4
    finished = cluster.record(old).conditions["Finished"]
    assert finished.reason == "WorkloadSliceReplaced"
    assert f"Replaced to accommodate a workload (UID: {new['metadata']['uid']}," in finished.message
    cluster.patch(new, {"spec": builders.workload(count=1)["spec"]})
    assert usage(cluster) == 1


def test_with_the_feature_gate_off_nothing_is_replaced():
    cluster = Cluster(disabled_gates=frozenset({"ElasticJobsViaWorkloadSlices"}))
    cluster.queue(cpu=4)
    old = cluster.create(builders.workload("old", count=3))
    new = cluster.create(builders.workload("new", count=4, annotations=REPLACES))
    assert cluster.record(old).is_admitted and cluster.record(new).is_pending


def test_the_workload_of_a_job_cannot_be_replaced_by_one_without():
    cluster = Cluster()
    cluster.queue(cpu=4)
    old = cluster.workload_of(cluster.create(builders.job(pods=3, annotations=ELASTIC)))
    annotations = {names.REPLACES_ANNOTATION: "/".join(cluster.record(old).meta.key)}
    new = cluster.create(builders.workload(count=4, annotations=annotations))
    assert cluster.record(old).is_admitted and cluster.record(new).is_pending
