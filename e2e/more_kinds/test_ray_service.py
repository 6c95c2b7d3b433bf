"""What is particular to a RayService. Each scenario plays KubeRay."""

import json
from pathlib import Path

import pytest

from e2e.commands.conftest import person, planner, user  # noqa: F401
from e2e.support import kinds
from e2e.support.basics import amounts, charged, reaches, refused, usage, waits
from e2e.support.more_kinds import (
    POOL,
    more_crds,  # noqa: F401
    preempt,
    report,
    roomy_queue,
    start,
    steering_queue,
    submit,
    suspended,
    with_more,
)
from e2e.support.more_kinds.ray_service import RAY, cluster_of, ray_pods, ray_service
from e2e.support.waiting import consistently, eventually

pytestmark = with_more
SAMPLES = Path(__file__).parents[2] / "config" / "samples"


def serving(world, phase="running"):
    """Return a started service, its cluster and that cluster's three running pods."""
    service = submit(world, "RayService")
    start(world, service, phase)
    cluster = cluster_of(world, service)
    pods = ray_pods(world, cluster, head=1, serve=2)
    world.runs(3)
    return service, cluster, pods


def upgrade(world, service):
    """Change the cluster's configuration, and start the second cluster as KubeRay then does."""
    world.kube.patch(service, {"spec": {"rayClusterConfig": {"rayVersion": "2.52.0"}}})
    report(world, service, "running", upgrade="demo-next")
    ray_pods(world, cluster_of(world, service, "demo-next"), head=1, serve=2)


def test_it_may_autoscale_only_as_an_elastic_job(world):
    roomy_queue(world)
    with refused("enableInTreeAutoscaling"):
        autoscaling = kinds.ray_cluster() | {"enableInTreeAutoscaling": True}
        submit(world, "RayService", ray_service(autoscaling))


def test_a_new_serve_configuration_disturbs_nothing(world):
    roomy_queue(world)
    job = submit(world, "RayService")
    workload = start(world, job)
    world.kube.patch(job, {"spec": {"serveConfigV2": "applications: [{name: new}]"}})
    consistently(lambda: not suspended(world.kube.get(job)) and world.has(workload, "Admitted"))


@pytest.mark.beyond
def test_one_that_does_not_serve_yet_keeps_its_quota_until_its_pods_have_stopped(world):
    """Kueue takes a service that is not Ready to have no pods."""
    roomy_queue(world, preemption={"withinClusterQueue": "LowerPriority"})
    service, cluster, pods = serving(world, "starting")
    urgent = preempt(world, service)
    world.stays_pending(urgent, seconds=3)
    for obj in (*pods, cluster):
        world.kube.delete(obj)
    report(world, service, "stopped")
    world.admitted(urgent)


@pytest.mark.beyond
def test_its_cluster_is_suspended_and_resumed_though_its_own_status_never_changes(world):
    roomy_queue(world, preemption={"withinClusterQueue": "LowerPriority"})
    service, cluster, pods = serving(world)
    urgent = preempt(world, service)
    eventually(lambda: kinds.suspended(world.kube.get(cluster)))
    for pod in pods:
        world.kube.delete(pod)
    kinds.report(world, cluster, "stopped")
    world.admitted(urgent)
    world.finish(urgent)
    eventually(lambda: not kinds.suspended(world.kube.get(cluster)))
    assert world.kube.get(cluster)["spec"] == world.kube.get(service)["spec"]["rayClusterConfig"]


@pytest.mark.beyond
def test_the_cluster_that_was_made_while_it_waited_gets_the_admission(world):
    steering_queue(world)
    blocker = world.admitted(world.workload("blocker", cpu=6))
    service = submit(world, "RayService")
    waits(world, world.workload_of(service), seconds=0)
    cluster = cluster_of(world, service)
    report(world, service, "starting")
    world.finish(blocker)
    eventually(lambda: not kinds.suspended(world.kube.get(cluster)))
    templates = kinds.templates(world.kube.get(cluster))
    assert [each["spec"]["nodeSelector"] for each in templates] == [POOL, POOL]


@pytest.mark.beyond
def test_the_second_cluster_of_an_upgrade_is_charged(world):
    queue = roomy_queue(world, cpu=10)
    service, cluster, _ = serving(world)
    upgrade(world, service)
    eventually(lambda: usage(world, queue)["cpu"] == 10)
    world.stays_pending(world.workload("rival"))
    assert not kinds.suspended(world.kube.get(cluster)) and len(world.running()) == 6


@pytest.mark.beyond
def test_an_upgrade_without_quota_for_two_clusters_ends_the_old_one(world):
    roomy_queue(world, cpu=7)
    service, _, _ = serving(world)
    upgrade(world, service)

    def clusters():
        listed = world.cluster.kubectl("get", "rayclusters", "-n", world.namespace, "-o", "json")
        return [each["metadata"]["name"] for each in json.loads(listed)["items"]]

    eventually(lambda: clusters() == ["demo-next"])
    eventually(lambda: "DeletedCluster" in world.event_reasons(service))
    assert world.has(world.workload_of(service), "Admitted")


@pytest.mark.beyond
def test_the_commands_know_it(world, user, planner, tmp_path):  # noqa: F811
    queue = roomy_queue(world)
    service = submit(world, "RayService")
    workload = start(world, service)
    user.sees("jobs", 0, "rayservice/demo")
    user.sees("pause rayservice/demo", 0, "paused")
    eventually(lambda: suspended(world.kube.get(service)))
    report(world, service, "stopped")
    eventually(lambda: usage(world, queue) == {})
    world.kube.patch(service, {"spec": {"suspend": True}})
    user.sees("resume rayservice/demo", 0, "resumed")
    reaches(world, workload, "QuotaReserved", False, "OnHold")
    eventually(lambda: "spec.suspend" in user.run("why", "rayservice/demo").stdout, 30)

    change = world.build("RayService", "demo", api=RAY, suspend=False)
    (file := tmp_path / "change.json").write_text(json.dumps(change))
    planner.sees(f"plan -f {file}", 0, "rayservice/demo")
    world.kube.patch(service, {"spec": {"suspend": False}})
    world.admitted(workload)


def test_the_sample_is_admitted(world):
    def kubectl(verb, file):
        world.cluster.kubectl(verb, "--namespace", world.namespace, "-f", str(SAMPLES / file))

    kubectl("apply", "queues.yaml")
    kubectl("apply", "rayservice.yaml")
    workload = world.admitted(eventually(world.workloads)[0])
    assert charged(workload, 1) == amounts({"cpu": 4, "memory": "8Gi", "pods": 2})
    kubectl("delete", "rayservice.yaml")
    eventually(lambda: not world.workloads())
    kubectl("delete", "queues.yaml")
