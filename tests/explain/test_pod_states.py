"""An admitted job is RUNNING only if its pods are."""

import json
from dataclasses import replace

import pytest

from pykueue.api.records import packed
from pykueue.api.settings import DEFAULT_PODS_READY, PodsReadySettings
from pykueue.api.times import format_time, parse_time
from pykueue.explain.admitted.pod_counts import PodCounts, pod_counts
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.engine.harness import START
from tests.explain.running_jobs import (
    CONTROLLER_UID,
    NO_ROOM,
    RUNS,
    STARTING,
    ClusterWithPods,
    container_waits,
    deployment,
    from_template,
    job,
    placed,
    succeeded,
    unschedulable,
    why,
)
from tests.planning.helpers import dump, snapshot, state_of

NO_IMAGE = container_waits("ImagePullBackOff", 'Back-off pulling image "secret-model:1"')
CRASHES = container_waits("CrashLoopBackOff", "back-off 40s restarting", phase="Running")
OUT_OF_MEMORY = {
    "phase": "Running",
    "containerStatuses": [
        {"name": "main", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}
    ],
}


def admitted(*statuses, pods=2, **settings):
    cluster = ClusterWithPods(**settings)
    cluster.queue()
    subject = cluster.create(job(pods=pods))
    for number, status in enumerate(statuses):
        cluster.pod_of(subject, f"p{number}", status)
    return cluster, subject


CASES = {
    "all run": (
        [RUNS, RUNS],
        "RUNNING: ClusterQueue main admitted 2 pods on flavor default; 2 of 2 pods running.",
    ),
    "none can be placed": (
        [unschedulable()] * 2,
        f"UNSCHEDULABLE: 0 of 2 pods running, and kube-scheduler cannot place 2: {NO_ROOM}",
    ),
    "one of two is placed": (
        [RUNS, unschedulable()],
        f"UNSCHEDULABLE: 1 of 2 pods running, and kube-scheduler cannot place 1: {NO_ROOM}",
    ),
    "none is created": ([], "WAITING: 0 of 2 pods running: 2 not created."),
    "a moment's Pending": ([STARTING], "WAITING: 0 of 2 pods running: 1 starting, 1 not created."),
    "containers are being made": (
        [container_waits("ContainerCreating")] * 2,
        "WAITING: 0 of 2 pods running: 2 starting.",
    ),
    "kube-scheduler preempts for them": (
        [unschedulable() | {"nominatedNodeName": "n0"}] * 2,
        "WAITING: 0 of 2 pods running: 2 starting.",
    ),
    "kube-scheduler had an error": (
        [unschedulable(reason="SchedulerError")] * 2,
        "WAITING: 0 of 2 pods running: 2 starting.",
    ),
    "no image": (
        [NO_IMAGE] * 2,
        "WAITING: 0 of 2 pods running, and 2 in ImagePullBackOff: Back-off pulling image",
    ),
    "an init container has no image": (
        [container_waits("ErrImagePull", field="initContainerStatuses")],
        "WAITING: 0 of 2 pods running, and 1 in ErrImagePull.",
    ),
    "one crashes from the start": (
        [RUNS, CRASHES],
        "WAITING: 1 of 2 pods running, and 1 in CrashLoopBackOff",
    ),
    "killed, and not yet restarted": (
        [OUT_OF_MEMORY],
        "WAITING: 0 of 2 pods running, and 1 in OOMKilled: container main exited with code 137.",
    ),
    "one runs while the other starts": ([RUNS, STARTING], "RUNNING:"),
}


@pytest.mark.parametrize(("statuses", "expected"), CASES.values(), ids=CASES)
def test_the_verdict_follows_the_pods_in_the_cluster_and_in_its_files(statuses, expected):
    cluster, subject = admitted(*statuses)
    cluster.create(b.namespace("kube-system"))
    live = cluster.why(subject)
    assert live["text"].startswith(expected)
    from_snapshot = why(ClusterCopy(state_of(*snapshot(cluster)), START), subject)
    assert (from_snapshot["verdict"], from_snapshot["pods"]) == (live["verdict"], live["pods"])
    cluster.restart()
    assert cluster.why(subject) == live


def test_a_dump_has_kube_schedulers_message_and_a_snapshot_only_the_reasons():
    cluster, subject = admitted(unschedulable(), NO_IMAGE)
    assert NO_ROOM in why(ClusterCopy(state_of(*dump(cluster)), START), subject)["headline"]
    saved = snapshot(cluster)
    assert "secret-model" not in json.dumps(saved) and "Insufficient" not in json.dumps(saved)
    answer = why(ClusterCopy(state_of(*saved), START), subject)
    assert answer["headline"] == "0 of 2 pods running, and kube-scheduler cannot place 1."
    assert "1 pod failing, such as p1, in ImagePullBackOff." in answer["details"]


def test_an_admitted_job_runs_in_files_that_cannot_have_its_pods():
    cluster, subject = admitted()
    manifests = b.flavor(), b.cluster_queue(), b.local_queue(), job(), deployment(2)
    from_manifests = ClusterCopy(state_of(*manifests), START)
    answers = [why(from_manifests, each) for each in manifests[-2:]]
    answers.append(why(ClusterCopy(state_of(*dump(cluster)), START), subject))
    assert [(each["verdict"], "pods" in each) for each in answers] == [("RUNNING", False)] * 3


def test_a_job_that_starts_only_in_the_copy_of_a_snapshot_is_not_blamed_for_having_no_pods():
    cluster, _ = admitted(RUNS, RUNS)
    cluster.create(b.namespace("kube-system"))
    copy = ClusterCopy(state_of(*snapshot(cluster), job("new")), START)
    assert why(copy, job("new"))["verdict"] == "RUNNING"


def test_a_workload_whose_pods_nobody_marks_runs_once_it_is_admitted():
    cluster, _ = admitted()
    assert cluster.why(cluster.create(b.workload()))["verdict"] == "RUNNING"


def test_an_unschedulable_job_gives_its_figures_and_is_evicted_when_it_says():
    cluster, subject = admitted(pods=1)
    cluster.wait(20)
    tried_at = cluster.now
    cluster.pod_of(subject, "p", unschedulable(at=tried_at))
    answer = cluster.why(subject)
    assert answer["since"] == format_time(tried_at)
    assert answer["pods"] == PodCounts(1, unschedulable=1).to_obj() | {"succeeded": 0}
    assert answer["podProblem"] == {"pod": "p", "reason": "Unschedulable", "message": NO_ROOM}
    assert "waitForPodsReady.timeout evicts it in 29m" in answer["text"]
    assert "Flavor default has no Topology" in answer["text"]
    assert_evicted_at(cluster, subject, answer["evictsAt"])


def assert_evicted_at(cluster, subject, stamp):
    workload = cluster.workload_of(subject)
    cluster.wait(parse_time(stamp) - cluster.now - 1)
    assert cluster.condition(workload, "Evicted") is None
    cluster.wait(2)
    assert cluster.condition(workload, "Evicted")[0] == "True"


def test_a_job_that_was_ready_runs_on_with_a_crashing_pod_until_its_recovery_timeout():
    cluster, subject = admitted(RUNS, RUNS, pods_ready=PodsReadySettings(recovery_timeout=90))
    cluster.patch(subject, {"status": {"ready": 2}})
    assert "evictsAt" not in cluster.why(subject)
    cluster.wait(5000)
    cluster.patch(cluster.pods()[1], {"status": CRASHES | {"conditions": None}})
    cluster.patch(subject, {"status": {"ready": 1}})
    answer = cluster.why(subject)
    assert answer["verdict"] == "RUNNING" and "1 of 2 pods running" in answer["headline"]
    assert "in CrashLoopBackOff" in answer["text"] and "recoveryTimeout evicts" in answer["text"]
    assert_evicted_at(cluster, subject, answer["evictsAt"])


def test_the_last_timeout_is_said_to_deactivate():
    cluster, subject = admitted(unschedulable(), pods_ready=PodsReadySettings(backoff_limit=0))
    assert "and deactivates it" in cluster.why(subject)["text"]
    cluster.wait(1801)
    assert cluster.workload_of(subject)["spec"]["active"] is False


def without_the_feature():
    return admitted(unschedulable(), pods_ready=None)


def bare_pod(pods_ready=DEFAULT_PODS_READY):
    cluster = ClusterWithPods(pods_ready=pods_ready)
    cluster.queue()
    pod = b.obj("v1", "Pod", "p", b.NAMESPACE, {b.QUEUE: "main"}, spec=b.template()["spec"])
    return cluster, cluster.start(cluster.create(pod), unschedulable())


def statefulset_with_a_ready_replica():
    cluster = ClusterWithPods()
    cluster.queue()
    spec = {"replicas": 2, "template": b.template()}
    subject = cluster.create(b.queued("apps/v1", "StatefulSet", "db", "main", **spec))
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    owner["uid"] = subject["metadata"]["uid"]
    for rank, status in enumerate([RUNS, unschedulable()]):
        pod = from_template(subject["spec"]["template"], f"db-{rank}", owner)
        cluster.start(cluster.create(pod), status)
    return cluster, subject


@pytest.mark.parametrize("case", [without_the_feature, bare_pod, statefulset_with_a_ready_replica])
def test_no_eviction_is_foretold_where_no_timeout_applies(case):
    cluster, subject = case()
    answer = cluster.why(subject)
    assert answer["verdict"] == "UNSCHEDULABLE" and "evictsAt" not in answer
    assert "No waitForPodsReady timeout applies" in answer["text"]
    cluster.wait(10_000)
    assert cluster.condition(cluster.workload_of(subject), "Evicted") is None


def test_a_timeout_that_an_admin_has_set_is_foretold_for_a_bare_pod_too():
    cluster, subject = bare_pod(replace(DEFAULT_PODS_READY, timeout_is_default=False))
    assert_evicted_at(cluster, subject, cluster.why(subject)["evictsAt"])


def test_a_job_runs_between_two_of_its_pods_but_not_for_long():
    cluster, subject = admitted(pods=1)
    cluster.wait(100)
    cluster.pod_of(subject, "done", succeeded(cluster.now))
    answer = cluster.why(subject)
    assert (answer["verdict"], answer["pods"]["succeeded"]) == ("RUNNING", 1)
    cluster.wait(60)
    answer = cluster.why(subject)
    assert answer["verdict"] == "WAITING" and "ResourceQuota" in answer["text"]


def test_pods_behind_someone_elses_gate_are_said_to_be():
    cluster, subject = admitted(pods=1)
    pod = cluster.pod_of(subject, "p", unschedulable(reason="SchedulingGated"))
    cluster.patch(pod, {"spec": {"schedulingGates": [{"name": "example.com/x"}]}}, webhooks=False)
    expected = "0 of 1 pods running: 1 behind the scheduling gate example.com/x."
    assert cluster.why(subject)["headline"] == expected


def test_every_operators_pods_are_counted_by_the_marks_that_admission_puts_in_the_template():
    cluster = ClusterWithPods()
    cluster.queue()
    subject = cluster.create(b.pytorchjob(pods=2))
    template = subject["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    between = {"apiVersion": "example.com/v1", "kind": "Unwatched", "name": "x", "uid": "x"}
    for name, status in ("a", RUNS), ("b", unschedulable()):
        pod = from_template(template, name, between | {"controller": True})
        cluster.create(placed(pod, status, "n0"), webhooks=False)
    assert cluster.why(subject)["text"].startswith("UNSCHEDULABLE: 1 of 2 pods running")


def test_a_partly_admitted_job_says_how_many_of_its_pods_are():
    cluster = ClusterWithPods()
    cluster.queue(cpu=2)
    subject = cluster.create(job(pods=7, annotations={b.PREFIX + "job-min-parallelism": "1"}))
    cluster.pod_of(subject, "p", RUNS)
    assert "admitted 2 of 7 pods" in cluster.why(subject)["headline"]


def test_the_job_gets_one_warning_each_time_that_its_pods_cannot_be_placed():
    cluster, subject = admitted(unschedulable(), unschedulable(message="other words"))
    [event] = cluster.events(subject, "Unschedulable")
    assert event["type"] == "Warning" and event["message"].startswith("UNSCHEDULABLE: ")
    assert event["message"].endswith(NO_ROOM)
    for pod in cluster.pods():
        cluster.delete(pod)
    assert len(cluster.events(subject, "Unschedulable")) == 1
    cluster.pod_of(subject, "again", unschedulable())
    assert len(cluster.events(subject, "Unschedulable")) == 2


def test_a_workload_whose_job_is_gone_says_which_pods_to_delete():
    cluster, subject = admitted(RUNS, RUNS)
    workload = cluster.workload_of(subject)
    for each in workload, *cluster.pods():  # as the garbage collector does for --cascade=orphan
        cluster.patch(each, {"metadata": {"ownerReferences": None}}, webhooks=False, settle=False)
    cluster.delete(subject)
    answer = cluster.why(workload)
    assert answer["headline"] == "its job is gone, and has left 2 pods behind."
    assert f"kubectl -n {b.NAMESPACE} delete pod p0 p1" in answer["text"]
    for name in answer["orphanedPods"]:
        cluster.delete(b.obj("v1", "Pod", name, b.NAMESPACE))
    assert cluster.why(workload)["verdict"] == "FINISHED"


def test_a_job_of_20000_pods_is_counted_with_one_event_and_few_pods_decoded(monkeypatch):
    cluster = ClusterWithPods()
    cluster.queue(cpu=20_000)
    subject = cluster.create(job(pods=20_000, completions=20_000))
    workload = cluster.workload_of(subject)
    for number in range(20_000):
        cluster.pod_of(subject, f"p{number}", unschedulable() if number % 2 else RUNS, settle=False)
    assert len(cluster.events(subject, "Unschedulable")) == 1
    counts = pod_counts(cluster.record(workload), cluster.engine.explain_sources)
    assert counts == PodCounts(20_000, running=10_000, unschedulable=10_000)
    decoded, decompress = [], packed._decompress
    monkeypatch.setattr(packed, "_decompress", lambda data: decoded.append(1) or decompress(data))
    assert cluster.why(subject)["headline"].startswith("10000 of 20000 pods running")
    assert len(decoded) < 20

    cluster.delete(subject)
    uid = subject["metadata"]["uid"]
    assert f"delete pod -l {CONTROLLER_UID}={uid}" in cluster.why(workload)["text"]
