"""Namespaces, CRDs and many jobs are deleted under running work."""

import pytest

from e2e.support.operations import counts, pods_listed
from e2e.support.serving import member
from e2e.support.waiting import eventually
from pykueue.sandbox.client import ref


def ready_pods(world):
    return sum(job["status"].get("ready", 0) for job in world.kube.list("Job", world.namespace))


@pytest.mark.timeout(600)
def test_deleting_running_jobs_does_not_read_every_pod_for_each(world):
    queue = world.queue(cpu=200)
    world.job("bystander", pods=100)
    jobs = [world.job(f"sweep-{index}") for index in range(40)]
    eventually(lambda: ready_pods(world) == 140, 180)
    before = pods_listed(world)
    for job in jobs:
        world.kube.delete(job)
    eventually(lambda: counts(world, queue) == (1, 0), 120)
    listed = pods_listed(world) - before
    assert listed <= 3 * 140, f"{listed:.0f} pods were listed to delete 40 Jobs of one pod"


def test_a_namespace_full_of_running_work_is_deleted_and_its_quota_returns(world):
    queue = world.queue(cpu=8)
    world.job(pods=2)
    world.statefulset(replicas=2)
    world.deployment("app", replicas=1)
    world.pod("alone")
    for name in ("a", "b"):
        member(world, name, 2)
    world.runs(8)
    world.job("waits", pods=3)
    world.kube.delete(ref("Namespace", world.namespace))
    eventually(lambda: not world.kube.find(ref("Namespace", world.namespace)), 120)
    eventually(lambda: counts(world, queue) == (0, 0))


def test_a_kind_whose_crd_is_deleted_and_made_again_frees_its_quota_and_is_queued_again(world):
    queue = world.queue(cpu=1)
    world.pytorchjob("old")
    world.runs(1)
    crd = world.kube.get(ref("CustomResourceDefinition", "pytorchjobs.kubeflow.org"))
    world.kube.delete(crd)
    eventually(lambda: not world.kube.find(crd), 60)
    try:
        for pod in world.pods():
            world.kube.delete(pod)
        eventually(lambda: counts(world, queue) == (0, 0), 60)
    finally:
        world.kube.create(ref(crd["kind"], crd["metadata"]["name"]) | {"spec": crd["spec"]})
        eventually(lambda: world.kube.list("PyTorchJob") == [], 60)
    job = eventually(lambda: world.pytorchjob("new"))
    world.admitted(eventually(lambda: world.workloads(job), 60)[0])
