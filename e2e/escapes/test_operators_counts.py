"""A job is charged for the pods that its operator makes, and covers no other children."""

import pytest

from e2e.support.basics import pod_sets, refused, waits
from e2e.support.kinds import (
    KINDS,
    create_child,
    kind_crds,  # noqa: F401
    pod,
    ray_cluster,
    report,
    role,
    start,
    submit,
    suspended,
    with_kinds,
    worker_group,
)
from e2e.support.serving import usage, uses
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template

pytestmark = [with_kinds, pytest.mark.beyond]


@pytest.mark.parametrize(
    ("group", "runs"),
    [
        ({"replicas": 0, "minReplicas": 4, "maxReplicas": 4}, 4),
        ({"replicas": 1, "minReplicas": 3, "maxReplicas": 5}, 3),
        ({"replicas": 9, "maxReplicas": 2}, 2),
        ({"suspend": True}, 0),
    ],
)
def test_ray_workers_are_counted_as_kuberay_starts_them(world, group, runs):
    queue = world.queue(cpu=100)
    job = submit(world, "RayCluster", ray_cluster(worker_group("crunch", 2, pod(2)) | group))
    assert pod_sets(start(world, job)) == [("head", 1), ("crunch", runs)]
    uses(world, queue, 1 + 2 * runs)


def test_a_tfjob_role_in_another_case_is_charged_and_an_unknown_one_is_refused(world):
    roles = {"Chief": role(1, pod(1)), "worker": role(4, pod(2))}
    job = submit(world, "TFJob", {"tfReplicaSpecs": roles})
    assert pod_sets(world.workload_of(job)) == [("chief", 1), ("worker", 4)]
    with refused("is not a role"):
        submit(world, "TFJob", {"tfReplicaSpecs": roles | {"Helper": role(4, pod(2))}}, "other")


def test_a_jobset_that_can_restart_keeps_the_quota_of_its_finished_jobs(world):
    queue = world.queue(cpu=13)
    job = submit(world, "JobSet", KINDS["JobSet"].sample() | {"failurePolicy": {"maxRestarts": 3}})
    start(world, job)
    uses(world, queue, 13)
    report(world, job, "running", succeeded={"workers": 1})
    consistently(lambda: usage(world, queue) == 13)


def test_a_jobset_that_makes_its_finished_jobs_again_does_not_run_on_quota_it_gave_back(world):
    world.queue(cpu=13)
    start(world, job := submit(world, "JobSet"))
    report(world, job, "running", succeeded={"workers": 1})
    world.admitted(world.workload("other", cpu=6))
    report(world, job, "running")
    eventually(lambda: suspended(world.kube.get(job)))


@pytest.mark.parametrize("make", ["job", "pytorchjob", "pod"])
def test_a_job_that_names_an_owner_that_makes_no_jobs_is_queued_itself(world, make):
    world.queue("default", cpu=1)
    parent = getattr(world, make)("small", queue=None)
    world.runs(1)
    spec = {"template": template({"cpu": "500"}, restartPolicy="Never")}
    child = create_child(world, parent, "Job", spec, queue=None)
    waits(world, world.workload_of(child))
    assert world.kube.get(child)["spec"]["suspend"] and len(world.pods()) == 1
