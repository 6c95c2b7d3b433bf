"""`why` for a Deployment, whose pods each have a Workload."""

from pykueue.api.objects import merged
from pykueue.api.times import format_time
from tests import builders as b
from tests.explain.running_jobs import (
    NO_ROOM,
    RUNS,
    ClusterWithPods,
    container_waits,
    deployment,
    job,
    unschedulable,
)


def serving(replicas, pods, cpu=42, **queue):
    cluster = ClusterWithPods()
    cluster.queue(cpu=cpu, **queue)
    subject = cluster.create(deployment(replicas))
    for number in range(pods):
        cluster.replica_of(subject, f"llm-{number:02}")
    return cluster, subject


def test_all_replicas_are_counted():
    cluster, subject = serving(38, 38)
    answer = cluster.why(subject)
    assert answer["text"].startswith("RUNNING: 38 of 38 pods running in ClusterQueue main.")
    assert (answer["pods"]["running"], answer["wantedPods"]) == (38, 38)


def test_a_deployment_runs_while_a_few_replicas_wait_and_says_what_those_need():
    cluster, subject = serving(45, 45)
    answer = cluster.why(subject)
    assert answer["text"].startswith("RUNNING: 42 of 45 pods running")
    assert answer["details"][0].startswith("3 more: WAITING 0s: needs 1 cpu")
    assert answer["workloads"] == {"WAITING": 3, "RUNNING": 42}
    [change] = answer["remedies"][-1]["changes"]
    cluster.patch(b.cluster_queue(), change["patch"])
    for pod in cluster.pods():
        cluster.start(pod, RUNS)
    assert cluster.why(subject)["headline"].startswith("45 of 45 pods running")


def test_a_deployment_waits_while_no_replica_runs():
    cluster, subject = serving(2, 0)
    assert cluster.why(subject)["text"].startswith("WAITING: 0 of 2 pods running, and none is")
    for name in "ab":
        cluster.replica_of(subject, name, container_waits("ImagePullBackOff"))
    answer = cluster.why(subject)
    assert answer["verdict"] == "WAITING" and "ImagePullBackOff" in answer["headline"]
    assert answer["headline"].startswith("0 of 2 pods running")


def test_replicas_that_were_never_created_are_counted():
    cluster, subject = serving(5, 3)
    answer = cluster.why(subject)
    assert (
        answer["headline"].startswith("3 of 5 pods running")
        and "2 pods not created" in answer["text"]
    )


def test_a_replica_that_gets_no_workload_for_want_of_its_priority_class_is_not_overlooked():
    cluster, _ = serving(0, 0)
    high, labels = (
        cluster.create(b.priority_class("high", 9)),
        {b.PREFIX + "priority-class": "high"},
    )
    subject = cluster.create(
        merged(deployment(2), {"metadata": {"name": "chat", "labels": labels}})
    )
    cluster.replica_of(subject, "old")
    cluster.delete(high)
    cluster.replica_of(subject, "new")
    answer = cluster.why(subject)
    assert answer["text"].startswith("NEVER: WorkloadPriorityClass high does not exist")
    assert "Its other pods: RUNNING: 1 of 2 pods running" in answer["text"]


def test_one_replica_that_cannot_be_placed_decides_the_verdict():
    cluster, subject = serving(3, 2)
    cluster.replica_of(subject, "last", unschedulable())
    answer = cluster.why(subject)
    assert answer["verdict"] == "UNSCHEDULABLE"
    assert answer["headline"].startswith("2 of 3 pods running") and NO_ROOM in answer["headline"]


def test_a_deployment_that_is_scaled_to_zero_is_paused_while_its_pods_stop():
    cluster, subject = serving(1, 1)
    cluster.patch(subject, {"spec": {"replicas": 0}})
    deleted = {"deletionTimestamp": format_time(cluster.now + 30)}
    cluster.patch(cluster.pods()[0], {"metadata": deleted}, webhooks=False)
    assert cluster.why(subject)["text"] == "PAUSED: it is scaled to zero."


def test_what_the_replicas_borrow_is_added_up_and_each_preempted_one_is_an_event():
    cluster, subject = serving(5, 0, cpu=2, cohortName="lab")
    cluster.queue("speech", cpu=3, cohortName="lab", preemption={"reclaimWithinCohort": "Any"})
    for number in range(5):
        cluster.replica_of(subject, f"llm-{number}")
    assert "It borrows 3 cpu" in cluster.why(subject)["text"]
    cluster.create(job("asr", cpu=3, queue="speech"))
    messages = {each["message"] for each in cluster.events(subject, "PodPreempted")}
    assert len(messages) == 3 and all("ClusterQueue speech took back" in m for m in messages)


def test_the_scale_up_of_a_statefulset_counts_its_own_wait():
    cluster = ClusterWithPods()
    cluster.queue()
    spec = {"replicas": 3, "template": b.template()}
    subject = cluster.create(b.queued("apps/v1", "StatefulSet", "db", "main", **spec))
    cluster.wait(1000)
    cluster.patch(subject, {"spec": {"replicas": 20}})
    cluster.wait(125)
    answer = cluster.why(subject)["text"]
    assert "admitted 3 of 20 pods" in answer and "17 more: NEVER 2m" in answer
