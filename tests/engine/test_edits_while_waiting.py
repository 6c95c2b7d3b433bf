"""A job that is edited while it waits keeps its place, though its Workload lags by one write."""

import pytest

from pykueue.api import names
from tests import builders as b
from tests.engine.harness import Cluster

QUEUES = {
    "reservation": {"metadata": {"annotations": {names.RESERVE_AFTER_ANNOTATION: "0s"}}},
    "StrictFIFO": {"spec": {"queueingStrategy": "StrictFIFO"}},
}
EDITS = {
    "size": {"spec": {"parallelism": 4, "completions": 4}},
    "limit": {"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: "900"}}},
    "tolerations": {"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}},
}


@pytest.fixture(params=QUEUES.values(), ids=QUEUES.keys())
def waiting(request):
    """A queue of 8 CPUs, half in use, in which a job of 3 waits for the sake of one of 6."""
    cluster = Cluster()
    cluster.queue(cpu=8)
    cluster.patch(b.cluster_queue("main"), request.param)
    running = cluster.create(b.workload("running", cpu=4, maximumExecutionTimeSeconds=600))
    wide = cluster.create(b.job("wide", pod=b.template(2), parallelism=3, completions=3))
    cluster.wait(1)
    return cluster, running, wide, cluster.create(b.workload("small", cpu=3))


def has_quota(cluster, workload):
    return cluster.record(workload).has_quota_reservation


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS.keys())
def test_no_job_slips_past_one_that_is_edited(waiting, edit):
    cluster, running, wide, small = waiting
    generation = cluster.workload_of(wide)["metadata"]["generation"]
    cluster.patch(wide, edit)
    assert cluster.workload_of(wide)["metadata"]["generation"] > generation
    assert not has_quota(cluster, small)
    cluster.delete(running)
    assert has_quota(cluster, cluster.workload_of(wide))


def test_a_job_that_is_edited_as_its_turn_comes_is_admitted_at_its_new_size(waiting):
    cluster, running, wide, _ = waiting
    cluster.patch(wide, {"spec": {"parallelism": 2, "completions": 2}}, settle=False)
    cluster.delete(running)
    admission = cluster.record(cluster.workload_of(wide)).admission
    assert [each.count for each in admission.assignments] == [2]


def test_no_job_slips_past_one_that_was_edited_while_no_manager_ran(waiting):
    cluster, _, wide, small = waiting
    cluster.patch(wide, EDITS["size"], settle=False)
    cluster.restart()
    cluster.wait(1)
    assert cluster.workload_of(wide)["spec"]["podSets"][0]["count"] == 4
    assert not has_quota(cluster, small)
