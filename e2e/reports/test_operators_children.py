"""The children of JobSets, Ray jobs, MPIJobs and AppWrappers. Each scenario plays the operator."""

import pytest

from e2e.support.basics import reaches
from e2e.support.kinds import (
    FRAMEWORKS,
    KINDS,
    component,
    create_child,
    kind_crds,  # noqa: F401
    ray_job,
    replicated_job,
    report,
    role,
    start,
    submit,
    suspended,
    templates,
    with_kinds,
)
from e2e.support.serving import uses
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template

pytestmark = with_kinds
PREEMPTS = {"withinClusterQueue": "LowerPriority"}
CPU = {"cpu": "8", "pods": "10"}


def plain():
    return template(restartPolicy="Never")


def stage(pod, pods=1):
    return {"replicatedJobs": [replicated_job("work", 1, pod, parallelism=pods, completions=pods)]}


def resume_as_jobset_does(world, jobset, child):
    """It merges its template into the Job's, and removes nothing."""
    (pod,) = templates(world.kube.get(jobset))
    merged = {"metadata": pod["metadata"], "spec": {"nodeSelector": pod["spec"]["nodeSelector"]}}
    world.kube.patch(child, {"spec": {"suspend": False, "template": merged}})


@pytest.mark.beyond
def test_a_jobset_that_moves_to_another_flavor_runs_there(world):
    nodes = {}
    for name in ("first", "second"):
        labels = {f"example.com/{name}": world.namespace}
        world.flavor(name, nodeLabels=labels)
        nodes[name] = world.node(name, labels, CPU)["metadata"]["name"]
    world.queue(quotas={name: {"cpu": 1} for name in nodes})
    jobset = submit(world, "JobSet", stage(plain()))
    workload = start(world, jobset)
    child = create_child(world, jobset, "Job", {"template": templates(world.kube.get(jobset))[0]})
    assert world.runs(1)[0]["spec"]["nodeName"] == nodes["first"]

    world.set_active(workload, False)
    eventually(lambda: suspended(world.kube.get(jobset)))
    report(world, jobset, "stopped")
    reaches(world, workload, "QuotaReserved", False)
    world.admitted(world.workload("other"))
    world.set_active(workload, True)
    eventually(lambda: not suspended(world.kube.get(jobset)))
    resume_as_jobset_does(world, jobset, child)
    eventually(lambda: [pod["spec"]["nodeName"] for pod in world.running()] == [nodes["second"]])


@pytest.mark.beyond
def test_an_interactive_rayjob_makes_way_for_a_preemptor_and_runs_again(world):
    world.queue(cpu=5, preemption=PREEMPTS)
    start(world, job := submit(world, "RayJob", ray_job("InteractiveMode")))
    cluster = create_child(world, job, "RayCluster", world.kube.get(job)["spec"]["rayClusterSpec"])
    world.kube.patch(job, {"status": {"jobDeploymentStatus": "Waiting"}}, "status")
    urgent = world.workload("urgent", cpu=5, priority=10)
    eventually(lambda: suspended(world.kube.get(cluster)))
    eventually(lambda: world.status(job)["jobDeploymentStatus"] == "Suspending")
    world.finish(world.admitted(urgent))
    eventually(lambda: not suspended(world.kube.get(cluster)))
    assert templates(world.kube.get(cluster)) == templates(world.kube.get(job))


@pytest.mark.beyond
def test_a_failed_mpijobs_launcher_is_charged_and_left_alone_until_a_preemptor_comes(world):
    queue = world.queue(cpu=1, preemption=PREEMPTS)
    job = submit(world, "MPIJob", {"mpiReplicaSpecs": {"Launcher": role(1, plain())}})
    start(world, job)
    launcher = create_child(world, job, "Job", {"template": templates(world.kube.get(job))[0]})
    world.runs(1)
    report(world, job, "failed")
    consistently(lambda: world.kube.get(launcher)["metadata"]["generation"] == 1)
    uses(world, queue, 1)
    world.admitted(world.workload("urgent", priority=10))
    assert not world.running() and not world.kube.get(launcher)["spec"]["suspend"]
    eventually(lambda: world.has(launcher, "Failed"))


@pytest.mark.beyond
def test_the_clean_up_job_of_a_raycluster_that_is_being_deleted_runs(world):
    world.queue(cpu=0)
    cluster = submit(world, "RayCluster")
    world.workload_of(cluster)
    world.kube.patch(cluster, {"metadata": {"finalizers": ["ray.io/gcs-ft-redis-cleanup"]}})
    world.kube.delete(cluster)
    try:
        child = create_child(world, cluster, "Job", {"template": plain()})
        world.runs(1)
        consistently(lambda: world.running() and not world.workloads(child))
    finally:
        world.kube.patch(cluster, {"metadata": {"finalizers": None}})


@pytest.mark.config(
    integrations={"frameworks": [*FRAMEWORKS, KINDS["AppWrapper"].framework]},
    manageJobsWithoutQueueName=True,
)
def test_the_job_of_a_wrapped_jobset_is_not_queued_again_though_jobsets_are_not_queued(world):
    queue, pod = world.queue(cpu=2), plain()
    path = "template.spec.replicatedJobs[0].template.spec.template"
    part = component(KINDS["JobSet"].api, "JobSet", "inner", stage(pod, 2), (path, 2))
    start(world, wrapper := submit(world, "AppWrapper", {"components": [part]}))
    (added,) = world.kube.get(wrapper)["spec"]["components"][0]["podSetInfos"]
    pod["metadata"] = {field: added[field] for field in ("labels", "annotations")}
    inner = create_child(world, wrapper, "JobSet", stage(pod, 2), "inner", queue=None)
    create_child(world, inner, "Job", {"parallelism": 2, "template": pod}, queue=None)
    world.runs(2)
    uses(world, queue, 2)
    assert len(world.workloads()) == 1
