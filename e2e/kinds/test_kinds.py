"""JobSet, Ray, Kubeflow and AppWrapper jobs. Each scenario plays the operator."""

import re

import pytest

from e2e.support.basics import (
    amounts,
    charged,
    counts,
    is_active,
    manager_acts,
    pod_sets,
    reaches,
    usage,
    waits,
)
from e2e.support.kinds import (
    KINDS,
    OWN_SELECTOR,
    conditions,
    create_child,
    injected_fields,
    kind_crds,  # noqa: F401
    pod,
    ray_cluster,
    ray_job,
    report,
    resize,
    start,
    submit,
    suspended,
    templates,
    with_kinds,
    worker_group,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX

pytestmark = with_kinds
each_kind = pytest.mark.parametrize("kind", KINDS)

QUOTA = 20
SPOT = {"example.com/capacity": "spot"}
TOLERATION = {"key": "example.com/spot", "operator": "Exists", "effect": "NoSchedule"}


def running(world, kind):
    """The kind's sample, running on a flavor with node labels, and its Workload."""
    world.flavor(nodeLabels=SPOT, tolerations=[TOLERATION])
    world.queue(cpu=QUOTA, preemption={"withinClusterQueue": "LowerPriority"})
    job = submit(world, kind)
    return job, start(world, job)


def next_in_line(world, cpu=QUOTA):
    return waits(world, world.workload("waiting", cpu=cpu), seconds=0)


def deactivate(world, job, workload):
    world.set_active(workload, False)
    eventually(lambda: suspended(world.kube.get(job)))


def preempt(world, job):
    urgent = world.workload("urgent", cpu=QUOTA, priority=10)
    eventually(lambda: suspended(world.kube.get(job)))
    return urgent


def stays_deactivated(world, job, workload):
    def check():
        found = [(w["metadata"]["uid"], is_active(w)) for w in world.workloads(job)]
        assert found == [(workload["metadata"]["uid"], False)], "replaced or reactivated"
        return suspended(world.kube.get(job))

    consistently(check, 1.5)


@each_kind
def test_a_job_is_created_suspended_and_gets_a_workload_that_it_owns(world, kind):
    world.queue(cpu=1)
    job = submit(world, kind)
    assert suspended(job)
    workload = waits(world, world.workload_of(job), seconds=0.5)
    meta, uid = workload["metadata"], job["metadata"]["uid"]
    assert re.fullmatch(rf"{kind.lower()}-demo-[0-9a-f]{{5}}", meta["name"])
    assert meta["labels"][PREFIX + "job-uid"] == uid
    assert meta["ownerReferences"] == [
        {"apiVersion": job["apiVersion"], "kind": kind, "name": "demo", "uid": uid}
        | {"controller": True, "blockOwnerDeletion": True}
    ]
    assert workload["spec"]["queueName"] == "main"
    assert pod_sets(workload) == KINDS[kind].pod_sets(2)
    assert suspended(world.kube.get(job))


@each_kind
def test_an_admitted_job_starts_with_the_flavor_in_every_template(world, kind):
    job, workload = running(world, kind)
    job, expected = world.kube.get(job), KINDS[kind].pod_sets(2)
    for index, ((name, count), made) in enumerate(zip(expected, templates(job), strict=True)):
        assert made["spec"]["nodeSelector"] == OWN_SELECTOR | SPOT
        assert made["spec"]["tolerations"] == [TOLERATION]
        assert made["metadata"]["labels"][PREFIX + "podset"] == name
        each = amounts(made["spec"]["containers"][0]["resources"]["requests"])["cpu"]
        assert charged(workload, index) == {"cpu": count * each}
    consistently(lambda: not suspended(world.kube.get(job)), 1)
    assert world.workload_of(job)["metadata"]["uid"] == workload["metadata"]["uid"]


@each_kind
def test_a_deactivated_job_is_restored_and_keeps_its_reservation_until_it_has_stopped(world, kind):
    job, workload = running(world, kind)
    deactivate(world, job, workload)
    eventually(lambda: injected_fields(world.kube.get(job)) == injected_fields(job))
    consistently(lambda: world.has(workload, "QuotaReserved"), 1)
    report(world, job, "stopped")
    reaches(world, workload, "QuotaReserved", False)
    world.admitted(world.workload("next", cpu=QUOTA))


@pytest.mark.beyond
@each_kind
def test_nobody_gets_the_quota_of_a_deactivated_job_until_it_has_stopped(world, kind):
    """Kueue hands it out at the deactivation, while the Workload still shows its reservation."""
    job, workload = running(world, kind)
    waiting = next_in_line(world)
    deactivate(world, job, workload)
    world.stays_pending(waiting, seconds=3)
    report(world, job, "stopped")
    world.admitted(waiting)


@each_kind
def test_a_preempted_job_makes_way_once_it_has_stopped_and_starts_again_later(world, kind):
    job, _ = running(world, kind)
    started = injected_fields(world.kube.get(job))
    urgent = preempt(world, job)
    world.stays_pending(urgent, seconds=1.5)
    report(world, job, "stopped")
    world.finish(world.admitted(urgent))
    eventually(lambda: not suspended(world.kube.get(job)))
    assert injected_fields(world.kube.get(job)) == started


@pytest.mark.parametrize("end", ["Succeeded", "Failed"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "RayCluster"])
def test_the_end_of_a_job_finishes_its_workload_and_frees_the_quota(world, kind, end):
    job, workload = running(world, kind)
    waiting = next_in_line(world)
    assert not world.has(workload, "Finished")
    report(world, job, end.lower())
    reaches(world, workload, "Finished", True, end)
    world.admitted(waiting)


@each_kind
def test_deleting_a_job_removes_its_workload_and_frees_the_quota(world, kind):
    job, workload = running(world, kind)
    waiting = next_in_line(world)
    world.kube.delete(job)
    eventually(lambda: not world.kube.find(workload), 90)  # the garbage collector may be late
    world.admitted(waiting)


@each_kind
def test_a_deactivated_job_that_is_resized_stays_stopped_until_it_is_reactivated(world, kind):
    job, workload = running(world, kind)
    deactivate(world, job, workload)
    report(world, job, "stopped")
    reaches(world, workload, "QuotaReserved", False)
    resize(world, job, 3)
    report(world, job, "stopped")
    eventually(lambda: pod_sets(world.workload_of(job)) == KINDS[kind].pod_sets(3))
    stays_deactivated(world, job, workload)
    assert not world.has(workload, "QuotaReserved")
    world.set_active(workload, True)
    eventually(lambda: not suspended(world.kube.get(job)))


@pytest.mark.beyond
@each_kind
def test_a_job_that_is_resized_while_it_is_stopping_stays_deactivated(world, kind):
    """Kueue replaces a Workload that still has quota with a new one, which is active."""
    job, workload = running(world, kind)
    deactivate(world, job, workload)
    resize(world, job, 3)
    stays_deactivated(world, job, workload)
    report(world, job, "stopped")
    eventually(lambda: pod_sets(world.workload_of(job)) == KINDS[kind].pod_sets(3))
    stays_deactivated(world, job, workload)


@pytest.mark.parametrize("kind", ["JobSet", "MPIJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob"])
def test_a_topology_request_names_the_labels_that_rank_the_pods(world, kind):
    spec = KINDS[kind].sample()
    asking = KINDS[kind].templates(spec)[-1]
    asking["metadata"]["annotations"] = {PREFIX + "podset-required-topology": "example.com/rack"}
    ranks = {"podIndexLabel": "training.kubeflow.org/replica-index"}
    if kind == "JobSet":
        ranks = {"podIndexLabel": "batch.kubernetes.io/job-completion-index"}
        ranks |= {"subGroupIndexLabel": "jobset.sigs.k8s.io/job-index", "subGroupCount": 2}
    workers = world.workload_of(submit(world, kind, spec))["spec"]["podSets"][-1]
    assert workers["topologyRequest"] == {"required": "example.com/rack"} | ranks


# Ownership chains


@pytest.mark.parametrize("kind", ["JobSet", "RayJob"])
def test_a_job_made_by_a_queued_parent_runs_without_a_workload_of_its_own(world, kind):
    queue = world.queue(cpu=QUOTA)
    parent = submit(world, kind)
    workload = start(world, parent)
    made = templates(world.kube.get(parent))[-1]
    del made["spec"]["nodeSelector"]
    child = create_child(world, parent, "Job", {"template": made})
    assert not child["spec"]["suspend"]
    world.runs(1)
    consistently(lambda: len(world.workloads()) == 1, 1)
    assert world.has(workload, "Admitted")
    eventually(lambda: counts(world, queue) == (0, 1, 1))


def test_the_raycluster_of_a_queued_rayjob_gets_no_workload_of_its_own(world):
    job, _ = running(world, "RayJob")
    cluster = create_child(world, job, "RayCluster", world.kube.get(job)["spec"]["rayClusterSpec"])
    assert not suspended(cluster)
    manager_acts(world)
    consistently(lambda: not world.workloads(cluster) and not suspended(world.kube.get(cluster)))


# What is particular to one kind


def test_a_jobset_gives_back_the_quota_of_each_job_that_has_succeeded(world):
    queue = world.queue(cpu=13)
    job = submit(world, "JobSet")
    workload = start(world, job)
    waiting = next_in_line(world, cpu=6)
    report(world, job, "running", succeeded={"workers": 1})
    world.admitted(waiting)
    assert world.status(workload)["reclaimablePods"] == [{"name": "workers", "count": 3}]
    eventually(lambda: usage(world, queue) == {"cpu": 13})
    assert not suspended(world.kube.get(job)) and not world.has(workload, "Finished")


def test_a_rayjob_without_a_submitter_template_is_charged_for_the_default_one(world):
    world.flavor(nodeLabels=SPOT)
    world.queue(quotas={"default": {"cpu": QUOTA, "memory": "1Gi"}})
    job = submit(world, "RayJob", ray_job("K8sJobMode"))
    workload = start(world, job)
    assert pod_sets(workload) == [("head", 1), ("crunch", 2), ("submitter", 1)]
    assert charged(workload, 2) == amounts({"cpu": "500m", "memory": "200Mi"})
    assert world.kube.get(job)["spec"]["submitterPodTemplate"]["spec"]["nodeSelector"] == SPOT
    consistently(lambda: not suspended(world.kube.get(job)), 1)


def test_a_rayjob_that_is_submitted_over_http_has_no_submitter(world):
    world.queue(cpu=5)
    job = submit(world, "RayJob", ray_job("HTTPMode"))
    assert pod_sets(start(world, job)) == [("head", 1), ("crunch", 2)]
    assert "submitterPodTemplate" not in world.kube.get(job)["spec"]


@pytest.mark.parametrize("kind", ["RayJob", "RayCluster"])
def test_a_ray_worker_group_has_a_pod_for_each_host_of_each_replica(world, kind):
    queue = world.queue(cpu=QUOTA)
    groups = worker_group("slices", 2, pod(1), hosts=4), worker_group("plain", 3, pod(2))
    spec = ray_job("HTTPMode", *groups) if kind == "RayJob" else ray_cluster(*groups)
    workload = start(world, submit(world, kind, spec))
    assert pod_sets(workload) == [("head", 1), ("slices", 8), ("plain", 3)]
    eventually(lambda: usage(world, queue) == {"cpu": 15})


@pytest.mark.beyond
def test_a_raycluster_that_is_not_ready_yet_keeps_its_quota_until_it_has_stopped(world):
    """Kueue takes any state other than `ready` to mean that the cluster has no pods."""
    job, _ = running(world, "RayCluster")
    report(world, job, "starting")
    urgent = preempt(world, job)
    world.stays_pending(urgent, seconds=3)
    report(world, job, "stopped")
    world.admitted(urgent)


def test_a_failed_appwrapper_is_not_finished_while_its_resources_are_deployed(world):
    job, workload = running(world, "AppWrapper")
    clearing = conditions(QuotaReserved=True, ResourcesDeployed=True, PodsReady=False)
    world.kube.patch(job, {"status": {"phase": "Failed", "conditions": clearing}}, "status")
    world.stays_pending(next_in_line(world))
    assert not world.has(workload, "Finished")
    report(world, job, "failed")
    reaches(world, workload, "Finished", True, "Failed")


def test_an_appwrapper_that_declares_no_pod_sets_gets_those_that_its_operator_finds(world):
    world.flavor(nodeLabels=SPOT)
    world.queue()
    spec = KINDS["AppWrapper"].sample()
    status = KINDS["AppWrapper"].status(spec, "stopped")
    del spec["components"][0]["podSets"]
    job = submit(world, "AppWrapper", spec)
    world.kube.patch(job, {"status": status}, "status")
    eventually(lambda: not suspended(world.kube.get(job)))
    assert pod_sets(world.workload_of(job)) == [("demo-0", 2)]
    (started,) = world.kube.get(job)["spec"]["components"]
    assert [info["nodeSelector"] for info in started["podSetInfos"]] == [SPOT]
    assert started["template"] == job["spec"]["components"][0]["template"]
