"""Running jobs of each kind with their pods, and the pods that the engine's lists select."""

from pykueue.api.job_kinds import parse_declarations
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import clone, merged
from pykueue.api.times import format_time
from pykueue.core.requests import Read
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.planning.in_memory_api import key_of
from tests import builders
from tests.builders import queued, template

_DECLARATION = {
    "apiVersion": "pykueue/v1",
    "kind": "JobKind",
    "job": {"group": "example.com", "version": "v1", "kind": "Sweep", "plural": "sweeps"},
    "suspend": "spec.suspend",
    "podSets": [{"name": "main", "template": "spec.template", "count": "spec.pods"}],
    "status": {
        "suspended": {"condition": "Suspended"},
        "ready": {"condition": "Running"},
        "succeeded": {"condition": "Succeeded"},
    },
}
SETTINGS = {
    "frameworks": (
        "batch/job",
        "kubeflow.org/pytorchjob",
        "jobset.x-k8s.io/jobset",
        "ray.io/raycluster",
        "ray.io/rayjob",
        "workload.codeflare.dev/appwrapper",
    ),
    "job_kinds": tuple(parse_declarations([_DECLARATION], "sweep.yaml")),
}
# The label in which each operator puts the job's name on its pods.
_NAME_LABELS = {
    "PyTorchJob": "training.kubeflow.org/job-name",
    "JobSet": "jobset.sigs.k8s.io/jobset-name",
    "RayCluster": "ray.io/cluster",
}


def _job(name, pods=1):
    """Build a Job with the selector and the labels that the API server would give it."""
    selected = {"batch.kubernetes.io/controller-uid": name}
    pod = template(labels=selected | {"batch.kubernetes.io/job-name": name})
    return builders.job(
        name, pods=pods, pod=pod, completions=pods, selector={"matchLabels": selected}
    )


def _manual_job(name, pods=1):
    selector, pod = {"matchLabels": {"app": "sweep"}}, template(labels={"app": "sweep"})
    return builders.job(name, pods=pods, pod=pod, manualSelector=True, selector=selector)


def _jobset(name, pods=1):
    stage = {"name": "main", "replicas": pods, "template": {"spec": {"template": template()}}}
    return queued("jobset.x-k8s.io/v1alpha2", "JobSet", name, "main", replicatedJobs=[stage])


def _ray_spec(pods):
    workers = {"groupName": "workers", "replicas": pods - 1, "template": template()}
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}


def _rayjob(name, pods=1):
    spec = {"shutdownAfterJobFinishes": True, "submissionMode": "HTTPMode"}
    return queued("ray.io/v1", "RayJob", name, "main", rayClusterSpec=_ray_spec(pods), **spec)


def _appwrapper(name, pods=1):
    wrapped = {"kind": "Any", "spec": {"template": template()}}
    pod_sets = [{"path": "template.spec.template", "replicas": pods}]
    components = [{"template": wrapped, "podSets": pod_sets}]
    return queued(
        "workload.codeflare.dev/v1beta2", "AppWrapper", name, "main", components=components
    )


BUILDERS = {
    "Job": _job,
    "Job with a manual selector": _manual_job,
    "PyTorchJob": lambda name, pods=1: builders.pytorchjob(name, pods=pods),
    "JobSet": _jobset,
    "RayCluster": lambda name, pods=1: queued(
        "ray.io/v1", "RayCluster", name, "main", **_ray_spec(pods)
    ),
    "RayJob": _rayjob,
    "AppWrapper": _appwrapper,
    "a declared kind": lambda name, pods=1: queued(
        "example.com/v1", "Sweep", name, "main", template=template(), pods=pods
    ),
}


def controlled_by(job):
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "controller": True}
    return [owner | {"name": job["metadata"]["name"], "uid": job["metadata"]["uid"]}]


def pods_of(cluster, job):
    """Yield the running pods that the operator of a started job would create."""
    name, api = job["metadata"]["name"], cluster.kind_of(job)
    kind = next(
        each for each in enabled_kinds(cluster.engine.settings) if each.api.name == api.name
    )
    labels = {_NAME_LABELS[api.name]: name} if api.name in _NAME_LABELS else {}
    injected = kind.injected_templates(job)
    for role in kind.roles(job):
        for index in range(role.count):
            metadata = {"name": f"{name}-{role.name}-{index}", "namespace": builders.NAMESPACE}
            metadata |= {"labels": labels, "ownerReferences": controlled_by(job)}
            pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "node"}}
            pod["metadata"] = merged(injected[role.name]["metadata"], metadata)
            pod["status"] = {"phase": "Running", "startTime": format_time(cluster.now)}
            yield merged(clone(role.template), pod)


def selects(read, pod):
    labels = pod["metadata"].get("labels") or {}
    if " in (" in read.selector:
        key, values = read.selector.removesuffix(")").split(" in (")
        return labels.get(key) in values.split(",")
    terms = (term.split("=") for term in read.selector.split(",") if term)
    return all(labels.get(key) == value for key, value in terms)


def is_pod_list(request):
    return isinstance(request, Read) and request.kind is POD and not request.name


def with_child_jobs(cluster, jobset, pods):
    """Create a Job for each of a JobSet's pods, as its operator does, and yield the pods."""
    for pod in pods:
        labels = {"jobset.sigs.k8s.io/replicatedjob-name": "main"}
        template = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
        job = queued("batch/v1", "Job", pod["metadata"]["name"], None, labels, template=template)
        job["metadata"]["ownerReferences"] = controlled_by(jobset)
        job = cluster.api.put(cluster.kind_of(job), job, cluster.now)
        yield merged(pod, {"metadata": {"ownerReferences": controlled_by(job)}})


_ENDS = {"Job": "Failed", "PyTorchJob": "Succeeded", "JobSet": "Failed"}
LARGE_JOB_STATES = [
    (kind, state)
    for kind in ("Job", "JobSet", "PyTorchJob", "RayCluster")
    for state in ("running", "evicted", "ended")
    if state != "ended" or kind in _ENDS
]


def start_large_job(cluster, kind, state, size):
    """Bring a job of so many running pods to a state, and return the pods."""
    api = cluster.api

    def change(obj, patch):
        stored = api.get(cluster.kind_of(obj), key_of(obj)) or obj
        api.put(cluster.kind_of(obj), merged(stored, patch), cluster.now)
        cluster.settle(10**7)
        return api.get(cluster.kind_of(obj), key_of(obj))

    job = change(BUILDERS[kind]("large", size), {})
    pods = pods_of(cluster, job)
    for pod in with_child_jobs(cluster, job, pods) if kind == "JobSet" else pods:
        api.put(POD, pod, cluster.now)
    cluster.settle(10**7)
    if state == "evicted":
        change(api.all(WORKLOAD)[0], {"spec": {"active": False}})
    elif state == "ended":
        change(job, {"status": {"conditions": [{"type": _ENDS[kind], "status": "True"}]}})
    return api.all(POD)


def end_of_pod(cluster, pod):
    """Return the changed objects when a pod fails: itself, and its Job if that is a child."""
    changed = [merged(pod, {"status": {"phase": "Failed"}})]
    if job := cluster.api.get(JOB, key_of(pod)):
        changed.append(job | {"status": {"failed": 1}})
    return changed
