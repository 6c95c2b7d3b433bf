"""What is particular to each built-in kind."""

import pytest

from pykueue.api.objects import dig
from pykueue.api.quantity import format_amounts
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import PREFIX, queued, template
from tests.engine.harness import Cluster, Refused

OFF = {"spec": {"active": False}}


@pytest.fixture
def cluster():
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.create(builders.flavor(nodeLabels={"pool": "a"}))
    cluster.queue(quotas={"default": {"cpu": 100, "memory": "9Gi"}})
    return cluster


def kubeflow(kind, field, roles, version="v1", **spec):
    specs = {name: {"replicas": count, "template": template()} for name, count in roles.items()}
    return queued(f"kubeflow.org/{version}", kind, "demo", "main", **{field: specs} | spec)


def mpijob(**spec):
    return kubeflow("MPIJob", "mpiReplicaSpecs", {"Worker": 2, "Launcher": 1}, "v2beta1", **spec)


def jobset():
    jobs = [
        {"name": name, "replicas": replicas, "template": {"spec": spec | {"template": template()}}}
        for name, replicas, spec in (("a", 1, {}), ("b", 2, {"parallelism": 5, "completions": 3}))
    ]
    return queued("jobset.x-k8s.io/v1alpha2", "JobSet", "demo", "main", replicatedJobs=jobs)


def ray_spec(group="Slices", **fields):
    workers = {"groupName": group, "replicas": 2, "numOfHosts": 4, "template": template()}
    return {"headGroupSpec": {"template": template("100m")}, "workerGroupSpecs": [workers]} | fields


def raycluster(**fields):
    return queued("ray.io/v1", "RayCluster", "demo", "main", **ray_spec(**fields))


def rayjob(**spec):
    spec = {"rayClusterSpec": ray_spec(), "shutdownAfterJobFinishes": True} | spec
    return queued("ray.io/v1", "RayJob", "demo", "main", **spec)


def rayservice(**spec):
    spec = {"serveConfigV2": "applications: []", "rayClusterConfig": ray_spec()} | spec
    return queued("ray.io/v1", "RayService", "demo", "main", **spec)


def appwrapper(path="template.spec.jobs[1].template", kind="Any"):
    wrapped = {"kind": kind, "spec": {"jobs": [{}, {"template": template()}]}}
    component = {"template": wrapped, "podSets": [{"path": path, "replicas": 3}]}
    api = "workload.codeflare.dev/v1beta2"
    return queued(api, "AppWrapper", "demo", "main", components=[component])


def pod_under(workload, name="pod"):
    """A ready pod, as a child of the Workload's job would make it."""
    notes = {PREFIX + "workload": workload["metadata"]["name"]}
    pod = queued("v1", "Pod", name, None, annotations=notes, nodeName="node", **template()["spec"])
    child = {"apiVersion": "example.com/v1", "kind": "Child", "name": "child", "uid": "child"}
    pod["metadata"]["ownerReferences"] = [child | {"controller": True}]
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return pod | {"status": status}


TF_ROLES = dict.fromkeys(["Evaluator", "Worker", "PS", "Master", "Chief"], 1)
POD_SETS = {
    "JobSet": (jobset(), {"a": 1, "b": 6}),
    "TFJob": (
        kubeflow("TFJob", "tfReplicaSpecs", TF_ROLES),
        dict.fromkeys(["chief", "master", "ps", "worker", "evaluator"], 1),
    ),
    "XGBoostJob": (kubeflow("XGBoostJob", "xgbReplicaSpecs", {"Master": 1}), {"master": 1}),
    "PaddleJob": (kubeflow("PaddleJob", "paddleReplicaSpecs", {"Worker": 2}), {"worker": 2}),
    "JAXJob": (kubeflow("JAXJob", "jaxReplicaSpecs", {"Worker": 3}), {"worker": 3}),
    "MPIJob": (mpijob(), {"launcher": 1, "worker": 2}),
    "RayCluster": (raycluster(), {"head": 1, "slices": 8}),
    "RayJob": (rayjob(), {"head": 1, "slices": 8, "submitter": 1}),
    "RayService": (rayservice(), {"head": 1, "slices": 8}),
    "RayJob with a sidecar": (rayjob(submissionMode="SidecarMode"), {"head": 1, "slices": 8}),
    "AppWrapper": (appwrapper(), {"demo-0": 3}),
}


@pytest.mark.parametrize(("job", "expected"), POD_SETS.values(), ids=POD_SETS)
def test_a_job_is_started_with_its_pod_sets_and_is_as_it_was_once_stopped(cluster, job, expected):
    started = cluster.create(job)
    workload = cluster.record(cluster.workload_of(started))
    assert [(each.name, each.count) for each in workload.pod_sets] == list(expected.items())
    assert str(started["spec"]).count("'pool': 'a'") == len(expected)
    cluster.patch(cluster.workload_of(started), OFF)
    stopped = str(cluster.get(job)["spec"])
    assert "'suspend': True" in stopped and "pool" not in stopped and PREFIX not in stopped
    assert "ray-job-submitter" not in stopped


HEADS = {
    "a sidecar submitter": (rayjob(submissionMode="SidecarMode"), "600m", "200Mi"),
    "the Redis cleanup": (raycluster(gcsFaultToleranceOptions={}), "200m", "256Mi"),
}


@pytest.mark.parametrize(("job", "cpu", "memory"), HEADS.values(), ids=HEADS)
def test_a_ray_head_is_charged_for(cluster, job, cpu, memory):
    workload = cluster.record(cluster.workload_of(cluster.create(job)))
    assert format_amounts(workload.admission.assignments[0].usage) == {"cpu": cpu, "memory": memory}


DEPLOYED = [{"type": "ResourcesDeployed", "status": "True"}]
ENDINGS = {
    "a RayJob that retries": (rayjob(), {"jobDeploymentStatus": "Retrying"}, None),
    "a RayJob whose job was stopped": (
        rayjob(),
        {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"},
        ("True", "Failed"),
    ),
    "a failed RayCluster": (raycluster(), {"state": "failed"}, None),
    "an AppWrapper that is clearing up": (
        appwrapper(),
        {"phase": "Failed", "conditions": DEPLOYED},
        None,
    ),
    "and has cleared up": (appwrapper(), {"phase": "Failed"}, ("True", "Failed")),
}


@pytest.mark.parametrize(("job", "status", "finished"), ENDINGS.values(), ids=ENDINGS)
def test_endings(cluster, job, status, finished):
    job = cluster.patch(cluster.create(job), {"status": status})
    assert cluster.condition(cluster.workload_of(job), "Finished") == finished


HALF_READY = {
    "RayCluster": (raycluster(), False),
    "a wrapped Deployment": (appwrapper(kind="Deployment"), False),
    "RayJob": (rayjob(), True),
    "a wrapped Job": (appwrapper(kind="Job"), True),
}


@pytest.mark.parametrize(("job", "evicted"), HALF_READY.values(), ids=HALF_READY)
def test_the_default_timeout_spares_a_serving_job_with_one_ready_pod(cluster, job, evicted):
    workload = cluster.workload_of(cluster.create(job))
    cluster.create(pod_under(workload), webhooks=False)
    cluster.wait(7200)
    assert bool(cluster.record(workload).evictions) is evicted


def test_a_jobsets_status_counts_jobs(cluster):
    job = cluster.create(jobset())
    for ready, pods_ready in ((0, False), (1, True)):
        statuses = [{"name": "a", "ready": 1}, {"name": "b", "ready": ready, "succeeded": 1}]
        cluster.patch(job, {"status": {"replicatedJobsStatus": statuses}})
        workload = cluster.record(cluster.workload_of(job))
        assert (workload.is_true("PodsReady"), workload.reclaimable) == (pods_ready, {"b": 3})


@pytest.mark.parametrize(("policy", "expected"), [({"priorityClass": "policy"}, 1), ({}, 2)])
def test_an_mpijobs_priority_is_its_policys_and_then_its_launchers(cluster, policy, expected):
    job = mpijob(runPolicy={"schedulingPolicy": policy})
    for value, name in enumerate(("policy", "Launcher", "Worker"), 1):
        cluster.create(builders.obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    for name, role in job["spec"]["mpiReplicaSpecs"].items():
        role["template"]["spec"]["priorityClassName"] = name
    assert cluster.record(cluster.workload_of(cluster.create(job))).priority == expected


@pytest.mark.parametrize(("as_worker", "offset"), [(True, "1"), (False, None)])
def test_a_launcher_that_is_a_worker_shifts_the_ranks(cluster, as_worker, offset):
    worker = cluster.create(mpijob(runLauncherAsWorker=as_worker))["spec"]["mpiReplicaSpecs"][
        "Worker"
    ]
    assert dig(worker, "template", "metadata", "annotations", PREFIX + "pod-index-offset") == offset


REFUSALS = {
    "autoscaling": (raycluster(enableInTreeAutoscaling=True), "enableInTreeAutoscaling"),
    "a group called head": (raycluster(group="head"), "also called 'head'"),
    "a cluster that stays": (rayjob(shutdownAfterJobFinishes=False), "shutdownAfterJobFinishes"),
    "two clusters": (rayjob(clusterSelector={"a": "b"}), "clusterSelector"),
    "no cluster": (rayjob(rayClusterSpec=None), "needs a pod template"),
    "a path to nowhere": (appwrapper("template.spec.jobs[7]"), "leads to no pod template"),
    "a count in words": (kubeflow("JAXJob", "jaxReplicaSpecs", {"Worker": "2"}), "Worker.replicas"),
}


@pytest.mark.parametrize(("job", "words"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(cluster, job, words):
    with pytest.raises(Refused, match=words):
        cluster.create(job)


def test_a_malformed_job_that_skipped_the_webhook_is_suspended_and_told_why(cluster):
    job = cluster.create(kubeflow("JAXJob", "jaxReplicaSpecs", {"Worker": -1}), webhooks=False)
    assert job["spec"]["runPolicy"]["suspend"] and "ErrWorkloadCompose" in cluster.event_reasons(
        job
    )


def test_a_rayjob_on_an_existing_cluster_is_left_alone(cluster):
    job = cluster.create(rayjob(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "mine"}))
    assert "suspend" not in job["spec"] and not cluster.workloads()


def test_the_pod_of_a_wrapped_deployment_is_not_queued_again(cluster):
    name = cluster.workload_of(cluster.create(appwrapper()))["metadata"]["name"]
    pod = queued(
        "v1", "Pod", "p", "main", annotations={PREFIX + "workload": name}, **template()["spec"]
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "rs"}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    assert "schedulingGates" not in cluster.create(pod)["spec"] and len(cluster.workloads()) == 1


@pytest.mark.parametrize("external", [(), ("RayCluster.v1.ray.io",)])
def test_a_deleted_workload_of_a_kind_that_nobody_queues_goes_with_its_pods(external):
    cluster, workload = Cluster(external_frameworks=external), builders.workload()
    cluster.queue()
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "demo", "uid": "demo"}
    workload["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    workload["metadata"]["finalizers"] = [PREFIX + "resource-in-use"]
    pod = cluster.create(workload, pod_under(workload), webhooks=False)
    cluster.delete(workload)
    assert cluster.record(workload).has_quota_reservation
    cluster.delete(pod)
    assert bool(cluster.get(workload)) is bool(external)
