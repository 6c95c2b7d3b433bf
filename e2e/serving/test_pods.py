"""A plain Pod waits behind a scheduling gate, and is deleted where a Job would be suspended."""

import re

import pytest

from e2e.support.basics import refused, relabel, set_cpu
from e2e.support.serving import (
    MANAGED,
    SLOW,
    drain,
    finalized,
    gated,
    let_stop,
    pod_sets,
    stays_gated,
    stopping,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, condition, template


def untouched(pod):
    meta = pod["metadata"]
    labels_and_finalizers = [*meta.get("labels", {}), *meta.get("finalizers", [])]
    return not pod["spec"].get("schedulingGates") and MANAGED not in labels_and_finalizers


def test_a_pod_is_gated_until_its_workload_is_admitted(world):
    queue = world.queue(cpu=1)
    pod = world.pod("solo", pod=template({"cpu": 2}))
    assert gated(pod)
    assert pod["metadata"]["labels"][MANAGED] == "true"
    assert MANAGED in pod["metadata"]["finalizers"]
    workload = world.workload_of(pod)
    assert re.fullmatch("pod-solo-[0-9a-f]{5}", workload["metadata"]["name"])
    assert workload["metadata"]["labels"][PREFIX + "job-uid"] == pod["metadata"]["uid"]
    assert workload["metadata"]["ownerReferences"][0]["controller"]
    assert pod_sets(workload) == {"main": 1}
    stays_gated(world)
    set_cpu(world, queue, 2)
    world.runs(1)
    uses(world, queue, 2)
    eventually(lambda: {"CreatedWorkload", "Started"} <= world.event_reasons(pod))


def test_an_admitted_pod_is_sent_to_the_nodes_of_its_flavor(world):
    labels = {"pool": world.name("spot")}
    taint = {"key": "spot", "value": "true", "effect": "NoSchedule"}
    node = world.node("spot", labels, {"cpu": "4"}, taints=[taint])
    world.flavor("spot", nodeLabels=labels, tolerations=[taint | {"operator": "Equal"}])
    world.queue(quotas={"spot": {"cpu": 4}})
    world.pod()
    [pod] = world.runs(1)
    assert pod["spec"]["nodeSelector"] == labels
    assert pod["spec"]["nodeName"] == node["metadata"]["name"]
    assert pod["metadata"]["labels"][PREFIX + "local-queue-name"] == "main"
    assert pod["metadata"]["labels"][PREFIX + "cluster-queue-name"] == world.name("main")


def test_admission_leaves_another_controllers_gate_and_finalizer_in_place(world):
    world.queue()
    theirs = [{"name": "example.com/approval"}]
    pod = world.pod(schedulingGates=theirs)
    world.kube.update(pod, lambda p: p["metadata"]["finalizers"].append("example.com/audit"))
    eventually(lambda: world.kube.get(pod)["spec"]["schedulingGates"] == theirs)
    world.kube.delete(pod)
    eventually(lambda: world.kube.get(pod)["metadata"]["finalizers"] == ["example.com/audit"])
    world.kube.patch(pod, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize(("exit_code", "reason"), [(0, "Succeeded"), (1, "Failed")])
def test_a_pod_that_ends_finishes_its_workload_and_makes_room(world, exit_code, reason):
    world.queue(cpu=1)
    pod = world.pod()
    world.runs(1)
    workload = world.workload_of(pod)
    world.pod("next", labels={"turn": "next"})
    stays_gated(world, "turn=next", seconds=1)
    world.end_pod(pod, exit_code)
    world.runs(1, "turn=next")
    finished = condition(world.kube.get(workload), "Finished")
    assert (finished["status"], finished["reason"]) == ("True", reason)
    eventually(lambda: finalized(world, pod))


def test_deleted_pods_and_their_workloads_disappear_whether_or_not_they_ran(world):
    queue = world.queue()
    pods = [world.pod("runs"), world.pod("lost", queue="nowhere")]
    world.runs(1)
    world.workload_of(pods[1])
    uses(world, queue, 1)
    for pod in pods:
        world.kube.delete(pod)
    eventually(lambda: not world.pods() and not world.workloads())
    uses(world, queue, 0)


def test_an_evicted_pod_is_marked_as_a_termination_target_and_deleted(world):
    queue = world.queue()
    pod = world.pod()
    world.runs(1)
    history = world.watch("Pod")
    drain(world, queue)
    eventually(lambda: history.objects("DELETED"))
    target = condition(history.objects("DELETED")[0], "TerminationTarget")
    assert target["status"] == "True"
    assert target["reason"].startswith("WorkloadEvicted")
    eventually(lambda: not world.workloads(pod))
    uses(world, queue, 0)


def test_deleting_the_workload_of_a_running_pod_deletes_the_pod(world):
    queue = world.queue()
    pod = world.pod()
    world.runs(1)
    world.kube.delete(world.workload_of(pod))
    eventually(lambda: not world.pods() and not world.workloads())
    uses(world, queue, 0)


@pytest.mark.beyond
@pytest.mark.parametrize("cause", ["deletion", "deactivation"])
def test_a_pod_that_is_slow_to_stop_keeps_its_quota_until_it_has(world, cause):
    world.queue(cpu=1)
    pod = world.pod(pod=template(annotations=SLOW))
    world.runs(1)
    rival = world.workload("rival")
    if cause == "deletion":
        world.kube.delete(pod)
    else:
        world.set_active(world.workload_of(pod), False)
    eventually(lambda: stopping(world))
    world.stays_pending(rival, seconds=3)
    let_stop(world)
    world.admitted(rival)


def test_a_pod_can_change_queue_only_while_it_waits(world):
    queue = world.queue()
    pod = world.pod(queue="nowhere")
    world.workload_of(pod)
    relabel(world, pod, {QUEUE: "main"})
    world.runs(1)
    uses(world, queue, 1)
    with refused():
        relabel(world, pod, {QUEUE: "nowhere"})


def test_pods_with_no_queue_and_pods_of_a_queued_job_are_left_alone(world):
    queue = world.queue()
    assert untouched(world.pod(queue=None))
    job = world.job(pod=template(labels={QUEUE: "main"}))
    assert all(map(untouched, world.runs(2)))
    consistently(lambda: len(world.workloads()) == len(world.workloads(job)) == 1, 1)
    uses(world, queue, 1)


def test_pods_in_the_system_namespaces_are_never_gated(world):
    pod = world.build("Pod", world.name("pod"), labels={QUEUE: "main"}, **template()["spec"])
    assert gated(world.create(pod))
    for namespace in ("kube-system", world.manager.namespace):
        pod["metadata"]["namespace"] = namespace
        assert untouched(world.create(pod))


@pytest.mark.config(
    manageJobsWithoutQueueName=True,
    managedJobsNamespaceSelector={"matchLabels": {"queued": "yes"}},
)
def test_only_pods_in_the_selected_namespaces_are_managed(world):
    world.queue()
    assert untouched(world.pod("outside"))
    world.runs(1)
    inside = world.make("Namespace", "inside", labels={"queued": "yes"})
    pod = world.build("Pod", "unlabelled", **template()["spec"])
    pod["metadata"]["namespace"] = inside["metadata"]["name"]
    eventually(lambda: gated(world.kube.create(pod, dryRun="All")))
    assert not world.workloads()
