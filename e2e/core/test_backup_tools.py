"""A namespace is restored as backup tools do it: new UIDs, and no owners or status."""

import pytest

from e2e.support.basics import counts, is_active, manager_acts
from e2e.support.serving import group_workload, member
from e2e.support.waiting import consistently, eventually
from pykueue.sandbox.client import RequestError

KINDS = ("Pod", "Job", "StatefulSet", "Workload")
KEPT = ("name", "namespace", "labels", "annotations", "finalizers")
each_order = pytest.mark.parametrize("order", [KINDS, KINDS[::-1]], ids="-".join)


def back_up(world, order):
    saved = []
    for obj in (each for kind in order for each in world.kube.list(kind, world.namespace)):
        if obj["kind"] == "Pod" and "job-name" in obj["metadata"].get("labels", {}):
            continue  # the Job makes new ones
        spec = obj["spec"]
        spec.pop("nodeName", None)
        if obj["kind"] == "Job":
            del spec["selector"]
            for label in ("controller-uid", "batch.kubernetes.io/controller-uid"):
                del spec["template"]["metadata"]["labels"][label]
        metadata = {field: value for field, value in obj["metadata"].items() if field in KEPT}
        saved.append({f: obj[f] for f in ("apiVersion", "kind", "spec")} | {"metadata": metadata})
    return saved


def lose(world):
    """Delete the namespace's work, and wait until its pods and Workloads are gone."""
    for kind in ("Job", "StatefulSet", "Pod"):
        path = world.kube.collection(kind, world.namespace)
        world.kube.request("DELETE", path, json={"propagationPolicy": "Background"})
    eventually(lambda: not world.pods() and not world.workloads(), 60)


def restore(world, saved):
    for obj in saved:
        try:
            world.kube.create(obj)
        except RequestError as error:
            assert error.code == 409, error  # a controller has made it already


def is_recorded(world, obj):
    """Return whether a Workload's owner has the annotation that records a deactivation."""
    annotations = world.kube.get(obj)["metadata"].get("annotations", {})
    return "pykueue/deactivated" in annotations


@pytest.mark.beyond
@each_order
def test_restored_work_runs_again_and_is_charged_once(world, order):
    queue = world.queue(cpu=20)
    world.job(pods=2)
    world.statefulset(replicas=2)
    world.pod("alone")
    for name in ("a", "b"):
        member(world, name, 2)
    world.runs(7)
    saved = back_up(world, order)
    lose(world)
    restore(world, saved)

    def whole():
        names = sorted(pod["metadata"]["name"] for pod in world.running())
        assert len(names) == 7 and counts(world, queue) == (0, 4, 4), names
        return True

    eventually(whole, 45)
    consistently(whole, 3)


@pytest.mark.beyond
@each_order
def test_deactivated_work_stays_stopped_after_a_restore_until_it_is_reactivated(world, order):
    world.queue(cpu=3)
    job, stateful_set = world.job(), world.statefulset(replicas=2)
    world.runs(3)
    pending = [world.pod("alone"), member(world, "a", 2), member(world, "b", 2)]
    workloads = [group_workload(world), *map(world.workload_of, (pending[0], job, stateful_set))]
    for workload in workloads:
        world.set_active(workload, False)
    world.runs(0)
    eventually(lambda: all(is_recorded(world, each) for each in (job, stateful_set, *pending)))
    saved = back_up(world, order)
    lose(world)
    restore(world, saved)

    def owned():
        return [each for each in world.workloads() if each["metadata"].get("ownerReferences")]

    eventually(lambda: len(owned()) == 4)
    manager_acts(world)
    consistently(lambda: not world.running() and not any(map(is_active, owned())), 3)
    world.set_active(world.workload_of(world.kube.get(job)), True)
    world.runs(1, "job-name=job")


def test_a_deactivated_job_that_is_deleted_and_created_anew_starts_fresh(world):
    world.queue()
    job = world.job()
    world.set_active(world.workload_of(job), False)
    eventually(lambda: is_recorded(world, job))
    lose(world)
    world.job()
    world.runs(1)
