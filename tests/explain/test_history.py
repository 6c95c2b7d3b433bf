"""What `why` says of a job's evictions, and of how it ended."""

import pytest

from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.engine.harness import START
from tests.explain.running_jobs import RUNS, ClusterWithPods, in_namespace, job, why
from tests.planning.helpers import snapshot, state_of


def end(cluster, subject, condition="Complete"):
    return cluster.patch(
        subject, {"status": {"conditions": [{"type": condition, "status": "True"}]}}
    )


def preempted_and_running_again(times=1):
    """The job runs for 100 s, and then waits 60 s for a job of another namespace and queue."""
    cluster = ClusterWithPods()
    cluster.queue(cpu=0, cohortName="lab")
    lender = b.cluster_queue("speech", cohortName="lab", preemption={"reclaimWithinCohort": "Any"})
    cluster.create(lender, b.namespace("rivals"), *in_namespace("rivals", b.local_queue("speech")))
    subject = cluster.create(job(cpu=4))
    for number in range(times):
        cluster.patch(subject, {"status": {"conditions": None}})
        cluster.wait(100)
        rival = cluster.create(*in_namespace("rivals", job(f"secret{number}", queue="speech")))
        cluster.acknowledge_stop(subject)
        cluster.wait(60)
        end(cluster, rival)
    return cluster, subject


def test_a_job_that_runs_again_says_how_often_it_was_preempted_and_by_whom():
    cluster, subject = preempted_and_running_again(times=2)
    cluster.pod_of(subject, "p", RUNS)
    answer = cluster.why(subject)
    assert answer["verdict"] == "RUNNING"
    assert "It has been evicted 2 times: 2 Preempted." in answer["details"]
    assert (
        "It was last preempted by job/secret1 in namespace rivals, for which ClusterQueue speech "
        "took back the quota that it had lent, 1m ago"
    ) in answer["text"]
    assert answer["evictions"] == [{"reason": "Preempted", "count": 2}]
    assert answer["lastPreemption"]["reason"] == "InCohortReclamation"
    from_snapshot = why(ClusterCopy(state_of(*snapshot(cluster)), START), subject)
    assert from_snapshot["lastPreemption"] == answer["lastPreemption"]


def test_the_preemptors_queue_is_named_where_its_job_may_not_be():
    cluster, subject = preempted_and_running_again()
    answer = cluster.why(subject, may_name=lambda _: False)
    assert "by a job in another namespace, for which ClusterQueue speech" in answer["text"]
    assert answer["lastPreemption"]["clusterQueue"] == "speech"
    assert "secret" not in str(answer) and "rivals" not in str(answer)


def test_the_preemptors_queue_outlasts_the_preemptor():
    cluster, subject = preempted_and_running_again()
    [rival] = [each for each in cluster.workloads() if each["metadata"]["namespace"] == "rivals"]
    cluster.delete(*in_namespace("rivals", job("secret0")))
    cluster.delete(rival)
    assert "since been deleted, for which ClusterQueue speech" in cluster.why(subject)["text"]


@pytest.mark.parametrize(
    ("condition", "outcome"), [("Complete", "Succeeded"), ("Failed", "Failed")]
)
def test_a_finished_job_gives_its_outcome_its_wait_and_its_run(condition, outcome):
    cluster = ClusterWithPods()
    cluster.queue()
    first, subject = cluster.create(job("first", cpu=4)), cluster.create(job())
    cluster.wait(180)
    end(cluster, first)
    cluster.wait(600)
    answer = cluster.why(end(cluster, subject, condition))
    assert (answer["verdict"], answer["outcome"]) == ("FINISHED", outcome)
    assert answer["details"] == ["It waited 3m, and ran for 10m."]
    assert answer["waitSeconds"] == pytest.approx(180, abs=1)
    assert answer["runSeconds"] == answer["totalRunSeconds"] == pytest.approx(600, abs=1)


def test_a_finished_job_tells_its_last_run_from_the_sum_of_its_runs():
    cluster, subject = preempted_and_running_again()
    cluster.wait(300)
    answer = cluster.why(end(cluster, subject))
    assert answer["details"][:2] == [
        "The last time, it waited 1m, and ran for 5m. In all it ran for 6m.",
        "It has been evicted once: 1 Preempted.",
    ]
    assert answer["totalRunSeconds"] == pytest.approx(400, abs=2)


def test_a_job_in_no_queue_has_an_outcome_too():
    cluster = ClusterWithPods()
    subject = end(cluster, cluster.create(job(queue=None)), "Failed")
    assert cluster.why(subject)["outcome"] == "Failed"


def test_a_group_that_ends_with_a_failed_pod_has_failed_whatever_its_workloads_reason():
    cluster = ClusterWithPods()
    cluster.queue()
    labels = {b.QUEUE: "main", b.PREFIX + "pod-group-name": "g"}
    notes = {b.PREFIX + "pod-group-total-count": "2", b.PREFIX + "retriable-in-group": "false"}
    spec = b.template()["spec"]
    pods = [b.obj("v1", "Pod", name, b.NAMESPACE, labels, notes, spec=spec) for name in "ab"]
    cluster.create(*pods)
    for pod, phase in zip(pods, ["Succeeded", "Failed"], strict=True):
        cluster.patch(pod, {"status": {"phase": phase}})
    [workload] = cluster.workloads()
    assert cluster.condition(workload, "Finished") == ("True", "Succeeded")
    copy = ClusterCopy(state_of(*snapshot(cluster)), START)
    assert cluster.why(workload)["outcome"] == why(copy, workload)["outcome"] == "Failed"
