"""What is particular to batch/v1 Job: partial admission, reclaimable pods and its status."""

import pytest

from pykueue.api.records.workload import Workload
from pykueue.integrations.kinds.batch import BatchJob
from tests import builders
from tests.builders import PREFIX
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.operators import acknowledge_stop, run, show, stop

MINIMUM, TIED = PREFIX + "job-min-parallelism", PREFIX + "job-completions-equal-parallelism"
INDEXED = {"completionMode": "Indexed"}

RECLAIMABLE = {
    "nothing has succeeded": ({"completions": 4}, {}, 0),
    "more remain than run at once": ({"completions": 9}, {"succeeded": 2}, 0),
    "fewer remain": ({"completions": 5}, {"succeeded": 3}, 2),
    "a work queue starts no more": ({"completions": None}, {"succeeded": 1}, 1),
    "failed indexes are over too": (
        INDEXED | {"completions": 5},
        {"completedIndexes": "0,2-3", "failedIndexes": "1"},
        3,
    ),
    "indexes that were scaled away are not": (
        INDEXED | {"completions": 4},
        {"succeeded": 5, "completedIndexes": "3-7"},
        1,
    ),
}


@pytest.mark.parametrize(("spec", "status", "expected"), RECLAIMABLE.values(), ids=RECLAIMABLE)
def test_reclaimable_pods_of_four(spec, status, expected):
    job = builders.job(pods=4, **spec) | {"status": status}
    job["spec"] = {field: value for field, value in job["spec"].items() if value is not None}
    workload = Workload.parse(builders.workload(count=4))
    assert BatchJob().reclaimable(job, workload).get("main", 0) == expected


@pytest.mark.parametrize(("completions", "ready"), [(3, True), (4, False)])
def test_an_index_that_has_failed_for_good_is_not_waited_for(completions, ready):
    job = builders.job(pods=3, completions=completions, **INDEXED)
    assert BatchJob().is_ready(job | {"status": {"ready": 2, "failedIndexes": "0"}}) is ready


def test_a_partly_admitted_job_shrinks_and_gets_its_size_back():
    cluster = Cluster()
    cluster.queue(cpu=3)
    notes = {MINIMUM: "2", TIED: "true"}
    job = cluster.create(builders.job(pods=5, completions=5, annotations=notes, **INDEXED))
    assert (job["spec"]["parallelism"], job["spec"]["completions"]) == (3, 3)
    run(cluster, job)
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    job = stop(cluster, job)
    assert (job["spec"]["parallelism"], job["spec"]["completions"]) == (5, 5)


def test_a_partly_admitted_job_cannot_take_its_full_size_by_being_suspended_and_resumed():
    cluster = Cluster()
    cluster.queue(cpu=3)
    job = cluster.create(builders.job(pods=5, annotations={MINIMUM: "2"}))
    run(cluster, job)
    cluster.patch(job, {"spec": {"suspend": True}}, settle=False)
    cluster.patch(job, {"spec": {"suspend": False, "parallelism": 5}}, webhooks=False)
    assert cluster.get(job)["spec"]["suspend"]
    assert stop(cluster, job)["spec"]["parallelism"] == 3


REFUSALS = {
    "a minimum that is the whole": ({"annotations": {MINIMUM: "3"}}, MINIMUM),
    "a minimum in words": ({"annotations": {MINIMUM: "few"}}, MINIMUM),
    "tied completions without indexes": ({"annotations": {TIED: "true"}}, "Indexed"),
    "a queue that is no name": ({"queue": "Not_A_Name"}, "queue-name"),
    "no time to run": ({"labels": {PREFIX + "max-exec-time-seconds": "0"}}, "greater than 0"),
    "elastic, but no boolean": ({"annotations": {PREFIX + "elastic-job": "yes"}}, "elastic"),
    "a gate without a domain": ({"annotations": {PREFIX + "admission-gated-by": "x"}}, "gated-by"),
    "a pause that is no boolean": ({"annotations": {"pykueue/paused": "yes"}}, "paused"),
}


@pytest.mark.parametrize(("fields", "word"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(fields, word):
    with pytest.raises(Refused, match=word):
        Cluster().create(builders.job(pods=3, **fields))


def test_gates_block_a_job_until_the_last_is_removed_and_none_can_be_added():
    cluster, key = Cluster(), PREFIX + "admission-gated-by"
    cluster.queue()
    job = cluster.create(builders.job(annotations={key: "a.io/x, b.io/y"}))
    with pytest.raises(Refused, match="only removed"):
        cluster.patch(job, {"metadata": {"annotations": {key: "c.io/z"}}})
    assert cluster.patch(job, {"metadata": {"annotations": {key: "a.io/x"}}})["spec"]["suspend"]
    assert not cluster.patch(job, {"metadata": {"annotations": None}})["spec"]["suspend"]
    reasons = cluster.event_reasons(cluster.workload_of(job))
    assert {"AdmissionGated", "AdmissionGateCleared"} <= set(reasons)


def running_job():
    cluster = Cluster()
    cluster.queue()
    job = cluster.create(builders.job())
    return cluster, job, run(cluster, job)


def is_injected(cluster, job):
    return BatchJob().is_injected(cluster.get(job))


@pytest.mark.parametrize("cause", ["deactivated", "workload lost"])
def test_a_template_is_restored_only_once_the_controller_has_reported_the_stop(cause):
    """Kubernetes 1.36 refuses the edit before that."""
    cluster, job, _ = running_job()
    workload = cluster.workload_of(job)
    if cause == "deactivated":
        cluster.patch(workload, {"spec": {"active": False}})
    else:
        cluster.patch(workload, {"metadata": {"finalizers": None}}, settle=False)
        cluster.delete(workload)
    for condition, active in (("Suspended", 1), (None, 0)):
        show(cluster, job, condition, active=active, startTime=None)
        assert cluster.get(job)["spec"]["suspend"] and is_injected(cluster, job)
        assert len(cluster.workloads()) == (cause == "deactivated")
    acknowledge_stop(cluster, job)
    assert not is_injected(cluster, job) and len(cluster.workloads()) == 1


def test_a_job_that_is_being_deleted_is_restored_without_the_report_that_will_not_come():
    cluster, job, pod = running_job()
    cluster.patch(job, {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete(job)
    workload = cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    cluster.delete(pod)
    show(cluster, job, None, active=0)
    assert not is_injected(cluster, job) and not cluster.record(workload).has_quota_reservation


@pytest.mark.parametrize("ending", ["SuccessCriteriaMet", "FailureTarget"])
def test_a_job_that_ends_as_it_is_stopped_gets_back_the_start_time_that_it_needs(ending):
    cluster, job, _ = running_job()
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    assert "startTime" not in cluster.get(job)["status"]
    moment = "2027-01-15T08:00:00Z"
    condition = {"type": ending, "status": "True", "lastTransitionTime": moment}
    job = cluster.patch(job, {"status": {"conditions": [condition]}})
    assert job["status"]["startTime"] == moment and job["spec"]["suspend"]


def test_a_job_that_is_about_to_end_keeps_its_start_time_when_it_is_stopped():
    cluster, job, _ = running_job()
    ending = {"conditions": [{"type": "FailureTarget", "status": "True"}]}
    started = cluster.patch(job, {"status": ending})["status"]["startTime"]
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    job = cluster.get(job)
    assert job["status"]["startTime"] == started and job["spec"]["suspend"]


def condition(kind):
    return {"conditions": [{"type": kind, "status": "True"}]}


READY = {
    "a pod is missing": (9, {"active": 3, "ready": 2}, False),
    "the last completions": (9, {"succeeded": 8, "active": 1, "ready": 1}, True),
    "a work queue before its first success": (None, {"failed": 1, "active": 2, "ready": 2}, False),
    "a work queue that winds down": (None, {"succeeded": 1, "active": 1, "ready": 1}, True),
    "a work queue with an unready pod": (None, {"succeeded": 1, "active": 2, "ready": 1}, False),
    "a success policy is met": (9, {"succeeded": 1} | condition("SuccessCriteriaMet"), True),
    "a failure policy is met": (9, condition("FailureTarget"), True),
}


@pytest.mark.parametrize(("completions", "status", "ready"), READY.values(), ids=READY)
def test_readiness_of_three_pods(completions, status, ready):
    job = builders.job(pods=3, completions=completions)
    job["spec"] = {field: value for field, value in job["spec"].items() if value is not None}
    assert BatchJob().is_ready(job | {"status": status}) is ready


def half_done():
    cluster = Cluster()
    cluster.queue()
    job = cluster.create(builders.job(pods=4, completions=4))
    run(cluster, job)
    show(cluster, job, None, succeeded=2)
    assert cluster.record(cluster.workload_of(job)).reclaimable == {"main": 2}
    return cluster, job


def test_a_job_that_needs_pods_again_that_it_gave_back_is_queued_again_for_all():
    cluster, job = half_done()
    other = cluster.create(builders.workload(cpu=2))
    assert show(cluster, job, None, succeeded=0)["spec"]["suspend"]
    assert stop(cluster, job)["spec"]["suspend"]
    cluster.delete(other)
    workload = cluster.record(cluster.workload_of(job))
    assert workload.quota_usage() == {("default", "cpu"): 4000}
    assert not cluster.get(job)["spec"]["suspend"]


def test_a_job_whose_last_pods_succeed_is_not_stopped():
    cluster, job = half_done()
    assert not show(cluster, job, None, succeeded=4)["spec"]["suspend"]
