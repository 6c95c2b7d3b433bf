"""A user who edits or makes pods of their own stays within the queue's quota."""

import pytest

from e2e.support.basics import container, manager_down, refused, relabel, resize, waits
from e2e.support.neighbours import policy
from e2e.support.operations import account, client
from e2e.support.serving import gated, member, uses
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, template

LARGE = template({"cpu": "500"})
UNGATED = {"spec": {"schedulingGates": None}}
resizing = pytest.mark.kubernetes("1.33", "In-place resize")


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def only_these_run(world, pods):
    """A pod that slipped through may run for a moment, until it is stopped."""
    eventually(lambda: names(world.pods()) == names(pods))
    assert names(world.running()) == names(pods)


def in_the_name_of(world, job, pod):
    made = world.build("Pod", "forged", **pod["spec"])
    owner = {field: job[field] for field in ("apiVersion", "kind")} | {"controller": True}
    owner |= {field: job["metadata"][field] for field in ("name", "uid")}
    made["metadata"] |= pod["metadata"] | {"ownerReferences": [owner]}
    return world.create(made)


def test_a_waiting_pod_cannot_drop_its_gate_together_with_our_labels(world):
    world.queue("default", cpu=1)
    pod = world.pod(queue=None, pod=LARGE)
    world.workload_of(pod)
    metadata = {"finalizers": None, "labels": {PREFIX + "managed": None}}
    with refused("cannot leave its queue"):
        world.kube.patch(pod, {"metadata": metadata} | UNGATED)


def test_a_waiting_pod_keeps_its_gate_and_is_stopped_if_an_outage_lets_it_go(world):
    world.queue("default", cpu=1)
    pod = world.pod(queue=None, pod=LARGE)
    world.workload_of(pod)
    with refused("comes off by itself"):
        world.kube.patch(pod, UNGATED)
    with manager_down(world):
        world.kube.patch(pod, UNGATED)
    only_these_run(world, [])


def test_a_jobs_pod_cannot_drop_its_topology_gate(world):
    notes, gates = {PREFIX + "workload": "bare"}, [{"name": PREFIX + "topology"}]
    world.workload("bare")
    pod = world.pod(queue=None, pod=template(annotations=notes, schedulingGates=gates))
    with refused("comes off by itself"):
        world.kube.patch(pod, UNGATED)


def test_a_pod_that_calls_itself_a_mirror_pod_is_refused(world):
    world.queue("default", cpu=1)
    pod = template({"cpu": "500"}, {"kubernetes.io/config.mirror": "x"}, nodeName="roomy")
    with refused("nodeName"):
        world.pod(queue=None, pod=pod)


def test_a_pod_that_a_label_edit_takes_out_of_its_job_is_stopped(world):
    """That is the usual way to keep a pod for debugging. The Job makes another."""
    queue = world.queue(cpu=1)
    world.job()
    [pod] = world.runs(1)
    relabel(world, pod, {"batch.kubernetes.io/controller-uid": None})
    world.runs(2)
    eventually(lambda: world.kube.find(pod) is None)
    world.runs(1)
    uses(world, queue, 1)


@pytest.mark.config(integrations={"frameworks": ["batch/job"]})
def test_such_a_pod_is_charged_where_there_is_room_and_cannot_shed_our_labels(world):
    queue = world.queue(cpu=2)
    world.job()
    [pod] = world.runs(1)
    relabel(world, pod, {"batch.kubernetes.io/controller-uid": None})
    uses(world, queue, 2)
    with refused("which quota the pod uses"):
        world.kube.patch(pod, {"metadata": {"annotations": {PREFIX + "workload": None}}})
    with refused("which quota the pod uses"):
        relabel(world, pod, {PREFIX + "podset": None})
    waits(world, world.workload_of(world.job("other")), seconds=7)
    assert len(world.running()) == 2


@pytest.mark.parametrize("notes", [{}, {PREFIX + "workload": "no-such"}])
def test_a_pod_that_names_a_running_job_as_its_controller_is_stopped(world, notes):
    world.queue("default", cpu=1)
    job = world.job(queue=None)
    own = world.runs(1)
    in_the_name_of(world, job, template({"cpu": "500"}, notes))
    only_these_run(world, own)


def test_a_pod_that_names_a_waiting_job_as_its_controller_is_stopped(world):
    world.queue("default", cpu=1)
    job = world.job(queue=None, pod=LARGE)
    waits(world, world.workload_of(job), seconds=0)
    in_the_name_of(world, job, template())
    only_these_run(world, [])


def test_a_larger_replacement_does_not_start_by_calling_its_groups_workload_prebuilt(world):
    world.queue(cpu=2)
    first, _ = (member(world, name, 2) for name in "ab")
    world.runs(2)
    world.end_pod(first, exit_code=1)
    world.runs(1)
    role = {PREFIX + "role-hash": first["metadata"]["annotations"][PREFIX + "role-hash"]}
    large = member(
        world, "c", 2, cpu=500, annotations=role | {PREFIX + "prebuilt-workload-name": "team"}
    )
    eventually(lambda: "ErrWorkloadCompose" in world.event_reasons(large))
    assert gated(world.kube.get(large))


@resizing
def test_a_user_may_resize_a_pod_into_unused_quota_and_no_further(world):
    queue = world.queue(cpu=3)
    rule = {"apiGroups": [""], "resources": ["pods", "pods/resize"], "verbs": ["get", "update"]}
    role = world.build("ClusterRole", "resizer", api="rbac.authorization.k8s.io/v1")
    world.create(role | {"rules": [rule]})
    user = client(world, account(world, "user", world.name("resizer")))
    first, second = (member(world, name, 2) for name in "ab")
    world.runs(2)
    resize(user, first, 2)
    uses(world, queue, 3)
    with refused("has 0 unused"):
        resize(user, second, 2)
    with refused("can grant 3 in all"):
        resize(world.kube, second, 500)


@resizing
def test_a_pod_that_was_resized_far_past_its_queue_during_an_outage_is_stopped(world):
    world.queue(cpu=2)
    first, _ = (member(world, name, 2) for name in "ab")
    world.runs(2)
    with manager_down(world):
        resize(world.kube, first, 500)
    assert names(world.runs(1)) == {"b"}


@pytest.mark.parametrize("kind", ["pods", "jobs"])
def test_work_that_a_later_webhook_puts_in_a_queue_waits_for_quota(world, kind):
    world.queue(cpu=1)
    blocker = world.admitted(world.workload("blocker"))
    rule = {"apiGroups": ["", "batch"], "resources": [kind], "operations": ["CREATE"]}
    label = [{"op": "add", "path": "/metadata/labels", "value": {QUEUE: "main"}}]
    with policy(world, patch=label, rule=rule):
        made = world.pod(queue=None) if kind == "pods" else world.job(queue=None)
    assert gated(made) if kind == "pods" else made["spec"]["suspend"]
    waits(world, world.workload_of(made))
    world.finish(blocker)
    world.runs(1)


@pytest.mark.parametrize("kind", ["job", "pytorchjob", "statefulset"])
def test_an_injected_sidecar_is_charged_past_the_quota_and_stops_nothing(world, kind):
    queue = world.queue(cpu=2)
    sidecar = [{"op": "add", "path": "/spec/containers/-", "value": container("proxy", {"cpu": 1})}]
    rule = {"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}
    size = {"job": "pods", "pytorchjob": "workers", "statefulset": "replicas"}[kind]
    with policy(world, patch=sidecar, rule=rule):
        made = getattr(world, kind)(**{size: 2})
        pods = world.runs(2)
    uses(world, queue, 4)
    consistently(lambda: names(world.running()) == names(pods), 7)
    assert "ExcessCharged" in world.event_reasons(world.workload_of(made))


@resizing
@pytest.mark.parametrize("kind", ["job", "pod"])
def test_an_autoscalers_resize_is_charged_and_stops_nothing(world, kind):
    queue = world.queue(cpu=2)
    world.admitted(world.workload("other"))
    getattr(world, kind)()
    [pod] = world.runs(1)
    resize(world.kube, pod, 2)
    uses(world, queue, 3)
    consistently(lambda: names(world.running()) == names([pod]), 7)


def test_a_jobs_replacement_pod_runs_beside_the_one_that_is_slow_to_stop(world):
    queue = world.queue(cpu=1)
    job = world.job(pod=template(annotations={"sim/stop-seconds": "25"}))
    [old] = world.runs(1)
    world.kube.delete(old)
    eventually(lambda: world.running() and len(world.pods()) == 2)
    new = world.running()
    uses(world, queue, 2)
    eventually(lambda: world.kube.find(old) is None)
    uses(world, queue, 1)
    assert names(world.running()) == names(new)
    assert not world.has(world.workload_of(job), "Evicted")


def test_a_running_pod_that_is_given_a_higher_priority_class_is_safe_from_preemption(world):
    world.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    for name, value in (("low", 1), ("middle", 5), ("high", 9)):
        world.priority_class(name, value)

    def label(name):
        return {PREFIX + "priority-class": world.name(name)}

    pod = world.pod(labels=label("low"))
    workload = world.workload_of(pod)
    world.runs(1)
    relabel(world, pod, label("high"))
    eventually(lambda: world.kube.get(workload)["spec"]["priority"] == 9)
    waits(world, world.workload_of(world.job(labels=label("middle"))))
    assert names(world.running()) == names([pod])
