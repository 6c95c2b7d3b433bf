"""A Workload with spec.active=false stays stopped until a person says otherwise."""

import pytest
import yaml

from e2e.support.basics import (
    KINDS,
    MAX_TIME,
    PRIORITY,
    container,
    counts,
    edit_pods,
    is_active,
    limit_range,
    manager_acts,
    manager_down,
    never_reactivated,
    reaches,
    relabel,
    runtime_class,
    scale,
    scripted,
    set_suspend,
    state,
    stays_stopped,
    submit,
    versions,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE, is_true, template
from pykueue.sandbox.client import ref

each_kind = pytest.mark.parametrize("kind", KINDS)

V1BETA1_SETUP = """
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata:
  name: default-flavor
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata:
  name: "cluster-queue"
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: ["cpu", "memory", "pods"]
    flavors:
    - name: "default-flavor"
      resources:
      - {name: "cpu", nominalQuota: 9}
      - {name: "memory", nominalQuota: 36Gi}
      - {name: "pods", nominalQuota: 5}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata:
  name: lq
spec:
  clusterQueue: cluster-queue
---
apiVersion: "kubeflow.org/v1"
kind: "PyTorchJob"
metadata:
  name: "pytorch-sleep-job-small"
  labels:
    kueue.x-k8s.io/queue-name: lq
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
          - name: pytorch
            image: python:3.9-alpine
            command: ["python", "-c", "import time; time.sleep(60)"]
"""


def pod_spec(spec):
    return spec["podSets"][0]["template"]["spec"]


def new_priority(world, job):
    world.priority_class("high", 9)
    relabel(world, job, {PRIORITY: world.name("high")})


def new_role(world, job):
    master = {"replicas": 1, "restartPolicy": "OnFailure", "template": template()}
    world.kube.patch(job, {"spec": {"pytorchReplicaSpecs": {"Master": master}}})


# An edit, and how to tell from the Workload's spec that the manager has followed it.
EDITS = {
    "size": (lambda w, job: scale(w, job, 2), lambda spec: spec["podSets"][0]["count"] == 2),
    "priority": (new_priority, lambda spec: spec["priority"] == 9),
    "time limit": (
        lambda w, job: relabel(w, job, {MAX_TIME: "600"}),
        lambda spec: spec.get("maximumExecutionTimeSeconds") == 600,
    ),
    "tolerations": (
        lambda w, job: edit_pods(w, job, tolerations=[{"key": "spot", "operator": "Exists"}]),
        lambda spec: pod_spec(spec).get("tolerations"),
    ),
    "requests": (
        lambda w, job: edit_pods(w, job, containers=[container(requests={"cpu": "2"})]),
        lambda spec: pod_spec(spec)["containers"][0]["resources"]["requests"] == {"cpu": "2"},
    ),
    "roles": (new_role, lambda spec: len(spec["podSets"]) == 2),
}


def running(world, kind, **fields):
    """Start a job, and return it with its Workload and a recording of all Workloads from now on."""
    world.queue()
    job = submit(world, kind, **fields)
    workload = world.admitted(world.workload_of(job))
    world.runs(1)
    return job, workload, world.watch("Workload")


def stays_deactivated(world, job, history, seconds=2):
    assert never_reactivated(history)
    stays_stopped(world, job, seconds)
    assert not is_active(world.workload_of(job)) and never_reactivated(history)


@each_kind
@pytest.mark.smoke
def test_deactivation_stops_a_job_and_reactivation_runs_it_again(world, kind):
    job, workload, _ = running(world, kind)
    world.set_active(workload, False)
    stays_stopped(world, job, 1)
    stopped = world.kube.get(workload)
    assert state(stopped, "Evicted") == ("True", "Deactivated")
    assert state(stopped, "Requeued") == ("False", "Deactivated")
    assert state(stopped, "Admitted") == ("False", "NoReservation")
    assert "admission" not in stopped["status"]
    eventually(lambda: counts(world, ref("ClusterQueue", world.name("main"))) == (0, 0, 0))
    eventually(lambda: "EvictedDueToDeactivated" in world.event_reasons(workload))
    eventually(lambda: "Stopped" in world.event_reasons(job))
    world.set_active(workload, True)
    world.runs(1)
    again = world.workload_of(job)
    assert again["metadata"]["uid"] == workload["metadata"]["uid"]
    assert state(again, "Evicted") == ("False", "QuotaReserved")


def test_a_deactivated_pending_workload_leaves_the_queue(world):
    queue = world.queue(cpu=1)
    blocker = world.admitted(world.workload("blocker"))
    workload = waits(world, world.workload("w", priority=9), seconds=0)
    world.set_active(workload, False)
    eventually(lambda: counts(world, queue) == (0, 1, 1))
    world.finish(blocker)
    world.finish(world.admitted(world.workload("later")))
    world.stays_pending(workload, seconds=1)
    world.set_active(workload, True)
    world.admitted(workload)


@pytest.mark.smoke
def test_a_pytorchjob_set_up_with_v1beta1_stays_deactivated_when_it_is_scaled(world):
    for doc in yaml.safe_load_all(V1BETA1_SETUP):
        doc["metadata"]["namespace"] = world.namespace
        job = world.create(doc)
    world.runs(1)
    history = world.watch("Workload")

    def kubectl(*args):
        return world.cluster.kubectl("-n", world.namespace, *args)

    name = kubectl("get", "workload", "-o", "jsonpath={.items[*].metadata.name}")
    kubectl("patch", "workload", name, "--type", "merge", "-p", '{"spec":{"active":false}}')
    stays_stopped(world, job, 0)
    two = '{"spec":{"pytorchReplicaSpecs":{"Worker":{"replicas":2}}}}'
    kubectl("patch", "pytorchjob", job["metadata"]["name"], "--type", "merge", "-p", two)
    eventually(lambda: world.workload_of(job)["spec"]["podSets"][0]["count"] == 2)
    stays_deactivated(world, job, history)
    world.set_active(world.workload_of(job), True)
    world.runs(2)


@pytest.mark.parametrize(
    ("kind", "edit"),
    [("Job", edit) for edit in ("size", "priority", "time limit", "tolerations")]
    + [("PyTorchJob", edit) for edit in ("time limit", "requests", "roles")],
)
def test_a_deactivated_workload_follows_an_edit_and_stays_deactivated(world, kind, edit):
    job, workload, history = running(world, kind)
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    change, followed = EDITS[edit]
    eventually(lambda: edit != "tolerations" or "startTime" not in world.status(job))
    change(world, job)
    eventually(lambda: followed(world.workload_of(job)["spec"]))
    stays_deactivated(world, job, history, seconds=1)
    world.set_active(world.workload_of(job), True)
    eventually(world.running)


@each_kind
def test_a_new_queue_label_does_not_reactivate_a_job(world, kind):
    job, workload, history = running(world, kind)
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    relabel(world, job, {QUEUE: "other"})
    world.queue("other")
    stays_deactivated(world, job, history)


@pytest.mark.beyond
def test_a_job_moved_to_another_queue_while_deactivated_is_admitted_there(world):
    job, workload, _ = running(world, "Job")
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    relabel(world, job, {QUEUE: "other"})
    world.queue("other")
    world.set_active(workload, True)
    assert world.admitted(workload)["status"]["admission"]["clusterQueue"] == world.name("other")


@each_kind
def test_unsuspending_a_deactivated_job_by_hand_does_not_reactivate_it(world, kind):
    job, workload, history = running(world, kind)
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    set_suspend(world, job, False)
    stays_deactivated(world, job, history)


@pytest.mark.beyond
def test_unsuspending_and_scaling_in_one_edit_does_not_reactivate_a_job(world):
    job, workload, history = running(world, "Job")
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    world.kube.patch(job, {"spec": {"suspend": False, "parallelism": 2}})
    eventually(lambda: world.workload_of(job)["spec"]["podSets"][0]["count"] == 2)
    stays_deactivated(world, job, history)


@pytest.mark.beyond
@each_kind
@pytest.mark.smoke
def test_scaling_in_the_same_moment_as_the_deactivation_keeps_it(world, kind):
    job, workload, history = running(world, kind, pod=scripted(stop_seconds=2))
    world.set_active(workload, False)
    scale(world, job, 2)
    eventually(lambda: world.workload_of(job)["spec"]["podSets"][0]["count"] == 2)
    stays_deactivated(world, job, history)
    world.set_active(world.workload_of(job), True)
    world.runs(2)


@pytest.mark.beyond
@pytest.mark.parametrize(("kind", "edit"), [("Job", "size"), ("PyTorchJob", "requests")])
@pytest.mark.smoke
def test_a_deactivation_and_an_edit_made_while_the_manager_is_down_both_take_effect(
    world, kind, edit
):
    job, workload, history = running(world, kind)
    change, followed = EDITS[edit]
    with manager_down(world):
        world.set_active(workload, False)
        change(world, job)
    eventually(lambda: followed(world.workload_of(job)["spec"]))
    stays_deactivated(world, job, history)


def test_jobs_deactivated_earlier_and_edited_while_the_manager_is_down_stay_stopped(world):
    world.queue()
    jobs = [submit(world, kind, kind.lower()) for kind in KINDS]
    world.runs(2)
    for job in jobs:
        world.set_active(world.workload_of(job), False)
    for job in jobs:
        stays_stopped(world, job, 0)
    history = world.watch("Workload")
    with manager_down(world):
        for job in jobs:
            scale(world, job, 2)
    for job in jobs:
        eventually(lambda j=job: world.workload_of(j)["spec"]["podSets"][0]["count"] == 2)
        stays_stopped(world, job, 1)
    assert not any(map(is_active, history.objects()))


def test_a_deactivation_made_while_the_manager_is_down_is_carried_out(world):
    job, workload, history = running(world, "Job")
    with manager_down(world):
        world.set_active(workload, False)
    reaches(world, workload, "Evicted", True, "Deactivated")
    stays_deactivated(world, job, history)


def test_updates_to_a_runtime_class_or_a_limit_range_do_not_requeue_a_deactivated_job(world):
    sandbox = runtime_class(world, "sandbox", {"cpu": "100m"})
    job, workload, _ = running(world, "Job", pod=template(runtimeClassName=world.name("sandbox")))
    world.set_active(workload, False)
    stays_stopped(world, job, 0)
    history = world.watch("Workload")
    world.kube.patch(sandbox, {"metadata": {"annotations": {"touched": "yes"}}})
    limit_range(world, defaultRequest={"cpu": "1"})
    manager_acts(world)
    consistently(lambda: not any(is_true(w, "QuotaReserved") for w in versions(history, workload)))


@pytest.mark.beyond
def test_a_job_whose_last_pod_succeeds_as_it_is_stopped_still_finishes(world):
    world.queue()
    job = world.job()
    workload, (pod,) = world.workload_of(job), world.runs(1)
    eventually(lambda: world.status(job).get("startTime"))
    job_controller = world.cluster.processes["kube-controller-manager"]
    # One that was only paused might see the suspension first, and delete the pod uncounted.
    job_controller.stop()
    try:
        world.end_pod(pod)
        eventually(lambda: world.status(pod)["phase"] == "Succeeded")
        world.kube.patch(workload, {"spec": {"active": False}})
        eventually(lambda: "startTime" not in world.status(job))
    finally:
        job_controller.start()
    eventually(lambda: world.has(job, "Complete") and world.has(workload, "Finished"))
