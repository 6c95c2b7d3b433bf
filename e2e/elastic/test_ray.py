"""Elastic RayClusters, RayJobs and RayServices. Each scenario plays KubeRay and the autoscaler."""

from pathlib import Path

import pytest

from e2e.support import kinds
from e2e.support.basics import amounts, charged, is_active, pod_sets, reaches, uids, usage, waits
from e2e.support.elastic import ELASTIC, GATE, growth, holds_at, settled, slices
from e2e.support.more_kinds import report as report_service
from e2e.support.more_kinds.ray_service import RAY, cluster_of, ray_pods, ray_service
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE, template
from pykueue.sandbox.manager import FRAMEWORKS

KINDS = "RayCluster", "RayJob", "RayService"
pytestmark = pytest.mark.config(
    integrations={"frameworks": [*FRAMEWORKS, *(f"ray.io/{kind.lower()}" for kind in KINDS)]}
)
SAMPLES = Path(__file__).parents[2] / "config" / "samples"


@pytest.fixture(scope="module", autouse=True)
def ray_crds(manager):
    with kinds.installed(manager, [kinds.open_crd(kind, RAY) for kind in KINDS]):
        yield


def autoscaling(*workers):
    """A cluster whose pods ask for one CPU each, with the groups g0, g1 and so on."""
    groups = (kinds.worker_group(f"g{i}", count, template()) for i, count in enumerate(workers))
    spec = kinds.ray_cluster(*groups)
    spec["headGroupSpec"]["template"] = template()
    return spec | {"enableInTreeAutoscaling": True}


def ray_queue(world, cpu, **spec):
    """The autoscaler in the head pod asks for memory too."""
    return world.queue(quotas={"default": {"cpu": cpu, "memory": "10Gi"}}, **spec)


def submit(world, kind, spec):
    return world.create(world.build(kind, "demo", {QUEUE: "main"}, ELASTIC, RAY, **spec))


def autoscale(world, cluster, *workers):
    paths = (f"/spec/workerGroupSpecs/{index}/replicas" for index in range(len(workers)))
    patch = [{"op": "replace", "path": p, "value": n} for p, n in zip(paths, workers, strict=True)]
    return world.kube.patch(cluster, patch)


def serving(world, workers):
    """Return a RayService whose pods run, and its cluster."""
    service = submit(world, "RayService", ray_service(autoscaling(workers)))
    eventually(lambda: not world.kube.get(service)["spec"]["rayClusterConfig"]["suspend"])
    cluster = cluster_of(world, service)
    ray_pods(world, cluster, head=1, g0=workers)
    world.runs(1 + workers)
    report_service(world, service, "running")
    return service, cluster


def test_a_raycluster_is_charged_for_its_autoscaler_and_grows_as_far_as_the_quota_goes(world):
    queue = ray_queue(world, cpu="4500m")
    cluster = submit(world, "RayCluster", autoscaling(1))
    assert all(t["spec"]["schedulingGates"] == [{"name": GATE}] for t in kinds.templates(cluster))
    assert charged(kinds.start(world, cluster)) == amounts({"cpu": "1500m", "memory": "512Mi"})
    ray_pods(world, cluster, head=1, g0=1)
    world.runs(2)
    autoscale(world, cluster, 3)
    ray_pods(world, cluster, g0=2)
    settled(world, cluster, 3)
    world.runs(4)
    autoscale(world, cluster, 4)
    ray_pods(world, cluster, g0=1)
    growth(world, cluster, 4)
    holds_at(world, 4, 1)
    assert usage(world, queue)["cpu"] == 4.5 and not kinds.suspended(world.kube.get(cluster))


def test_a_rayjob_follows_the_size_of_the_cluster_that_was_made_for_it(world):
    ray_queue(world, cpu=5)
    job = submit(world, "RayJob", kinds.ray_job("HTTPMode", rayClusterSpec=autoscaling(1)))
    kinds.start(world, job)
    cluster = cluster_of(world, job)
    ray_pods(world, cluster, head=1, g0=1)
    world.runs(2)
    autoscale(world, cluster, 3)
    extra = ray_pods(world, cluster, g0=2)
    assert all({"name": GATE} in pod["spec"]["schedulingGates"] for pod in extra)
    last = settled(world, job, 3)
    world.runs(4)
    assert not world.workloads(cluster) and not kinds.suspended(world.kube.get(cluster))
    kinds.report(world, job, "succeeded")
    reaches(world, last, "Finished", True, "Succeeded")
    assert not world.running(), "nobody has deleted the cluster, so the manager stops it"


@pytest.mark.beyond
def test_a_raycluster_that_grows_while_it_is_stopping_stays_deactivated(world):
    """Kueue makes an active slice for the new size, and finishes the deactivated one."""
    ray_queue(world, cpu=10)
    cluster = submit(world, "RayCluster", autoscaling(1))
    world.set_active(kinds.start(world, cluster), False)
    eventually(lambda: kinds.suspended(world.kube.get(cluster)))
    autoscale(world, cluster, 2)
    consistently(lambda: kinds.suspended(world.kube.get(cluster)), 3)
    kinds.report(world, cluster, "stopped")
    consistently(lambda: kinds.suspended(world.kube.get(cluster)))
    assert [is_active(workload) for workload in slices(world, cluster)] == [False]


@pytest.mark.beyond
def test_one_group_grows_into_the_quota_of_another_once_those_pods_have_stopped(world):
    queue = ray_queue(world, cpu="4500m")
    cluster = submit(world, "RayCluster", autoscaling(1, 2))
    kinds.start(world, cluster)
    leaving = ray_pods(world, cluster, head=1, g0=1, g1=2)[-2:]
    world.runs(4)
    autoscale(world, cluster, 3, 0)
    ray_pods(world, cluster, g0=2)
    holds_at(world, 4, 2)
    for pod in leaving:
        world.kube.delete(pod)
    assert pod_sets(settled(world, cluster, 3)) == [("head", 1), ("g0", 3), ("g1", 0)]
    holds_at(world, 4, 0, seconds=0)
    eventually(lambda: usage(world, queue)["cpu"] == 4.5)


@pytest.mark.beyond
def test_a_waiting_cluster_is_charged_the_requests_that_it_has_now(world):
    """Kueue compares only the counts."""
    ray_queue(world, cpu=5)
    blocker = world.admitted(world.workload("blocker", cpu=5))
    cluster = submit(world, "RayCluster", autoscaling(1))
    workload = waits(world, world.workload_of(cluster), seconds=0)
    path = "/spec/workerGroupSpecs/0/template/spec/containers/0/resources/requests/cpu"
    world.kube.patch(cluster, [{"op": "replace", "path": path, "value": "3"}])
    world.finish(blocker)
    eventually(lambda: charged(world.admitted(workload), 1)["cpu"] == 3)


@pytest.mark.beyond
def test_a_preempted_rayservice_returns_at_the_size_of_its_spec(world):
    ray_queue(world, cpu=5, preemption={"withinClusterQueue": "LowerPriority"})
    service, cluster = serving(world, 1)
    autoscale(world, cluster, 3)
    ray_pods(world, cluster, g0=2)
    settled(world, service, 3)
    world.runs(4)
    urgent = world.workload("urgent", cpu=5, priority=10)
    eventually(lambda: kinds.suspended(world.kube.get(cluster)))
    world.stays_pending(urgent, seconds=1)
    for pod in world.pods():
        world.kube.delete(pod)
    kinds.report(world, cluster, "stopped")
    world.finish(world.admitted(urgent))
    settled(world, service, 1)
    eventually(lambda: not kinds.suspended(world.kube.get(cluster)))
    ray_pods(world, cluster, head=1, g0=1)
    world.runs(2)


@pytest.mark.beyond
def test_the_second_cluster_of_a_rayservice_waits_for_quota_while_the_first_serves(world):
    queue = ray_queue(world, cpu=5)
    blocker = world.admitted(world.workload("blocker", cpu=1))
    service, _ = serving(world, 1)
    old = world.running()
    path = "/spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/image"
    world.kube.patch(service, [{"op": "replace", "path": path, "value": "app:2"}])
    report_service(world, service, "running", upgrade="demo-next")
    ray_pods(world, cluster_of(world, service, "demo-next"), head=1, g0=1)
    growth(world, service, 2)
    holds_at(world, 2, 2)
    world.finish(blocker)
    assert uids(old) < uids(world.runs(4))
    eventually(lambda: usage(world, queue)["cpu"] == 5)


def test_the_sample_grows_to_the_three_workers_that_its_queue_has_room_for(world):
    def kubectl(verb, file):
        world.cluster.kubectl(verb, "--namespace", world.namespace, "-f", str(SAMPLES / file))

    kubectl("apply", "queues.yaml")
    kubectl("apply", "elastic-raycluster.yaml")
    cluster = world.kube.get(world.build("RayCluster", "explore", api=RAY))
    assert charged(settled(world, cluster, 1)) == amounts(
        {"cpu": "1500m", "memory": "2560Mi", "pods": 1}
    )
    autoscale(world, cluster, 3)
    settled(world, cluster, 3)
    autoscale(world, cluster, 4)
    growth(world, cluster, 4)
    kubectl("delete", "elastic-raycluster.yaml")
    eventually(lambda: not world.workloads())
    kubectl("delete", "queues.yaml")
