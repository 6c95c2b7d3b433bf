"""Builders of API objects as plain JSON, so that a test mentions only what it is about.

The defaults fit together: a `job()` goes to `local_queue()`, which points to `cluster_queue()`,
which has 4 cpu of `flavor()`. Other keyword arguments go into the spec, unless a builder names
them.
"""

KUEUE = "kueue.x-k8s.io/v1beta2"
PREFIX = "kueue.x-k8s.io/"
QUEUE = PREFIX + "queue-name"
NAMESPACE = "team"


def obj(api, kind, name, namespace=None, labels=None, annotations=None, **fields):
    """Build an object of any kind. Other keyword arguments become its top-level fields."""
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": api, "kind": kind, "metadata": metadata} | fields


def namespace(name=NAMESPACE, **labels):
    return obj("v1", "Namespace", name, labels={"kubernetes.io/metadata.name": name} | labels)


def flavor(name="default", **spec):
    return obj(KUEUE, "ResourceFlavor", name, spec=spec)


def resource_group(quotas):
    """Build a resource group from quotas by flavor and resource.

    Write {"spot": {"cpu": 4}}, or {"spot": {"cpu": {"nominalQuota": 4, "lendingLimit": 1}}}.
    """
    flavors = [
        {
            "name": name,
            "resources": [
                {"name": resource} | (quota if isinstance(quota, dict) else {"nominalQuota": quota})
                for resource, quota in resources.items()
            ],
        }
        for name, resources in quotas.items()
    ]
    return {"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}


def cluster_queue(name="main", cpu=4, quotas=None, **spec):
    """Build a ClusterQueue for all namespaces. `quotas` is as for `resource_group`."""
    groups = [resource_group(quotas or {"default": {"cpu": cpu}})]
    spec = {"namespaceSelector": {}, "resourceGroups": groups} | spec
    return obj(KUEUE, "ClusterQueue", name, spec=spec)


def local_queue(name="main", target=None, **spec):
    """Build a LocalQueue for the ClusterQueue `target`, or else the one of the same name."""
    return obj(KUEUE, "LocalQueue", name, NAMESPACE, spec={"clusterQueue": target or name} | spec)


def priority_class(name, value):
    return obj(KUEUE, "WorkloadPriorityClass", name, value=value)


def admission_check(name, controller="example.com/check"):
    """Build an AdmissionCheck that is already active."""
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    return obj(KUEUE, "AdmissionCheck", name, spec={"controllerName": controller}, status=active)


def template(cpu=1, labels=None, annotations=None, requests=None, **spec):
    """Build a pod template with one container. `requests` takes the place of `cpu`."""
    resources = {"requests": {"cpu": str(cpu)} if requests is None else requests}
    container = {"name": "main", "image": "sleep:1", "resources": resources}
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"containers": [container]} | spec}


def workload(name="w", queue="main", cpu=1, count=1, annotations=None, **spec):
    pod_sets = [{"name": "main", "count": count, "template": template(cpu)}]
    spec = {"queueName": queue, "podSets": pod_sets} | spec
    return obj(KUEUE, "Workload", name, NAMESPACE, annotations=annotations, spec=spec)


def queued(api, kind, name, queue, labels=None, annotations=None, **spec):
    """Build an object of any kind with the queue-name label, or without it if `queue` is None."""
    labels = ({QUEUE: queue} if queue else {}) | (labels or {})
    return obj(api, kind, name, NAMESPACE, labels, annotations, spec=spec)


def job(name="job", queue="main", pods=1, pod=None, **fields):
    """Build a Job of `pods` parallel pods, with so many completions that none is reclaimable."""
    spec = {"parallelism": pods, "completions": 50, "template": pod or template()}
    return queued("batch/v1", "Job", name, queue, **spec | fields)


def pytorchjob(name="train", queue="main", pods=1, pod=None, **fields):
    roles = {"Worker": {"replicas": pods, "template": pod or template()}}
    return queued("kubeflow.org/v1", "PyTorchJob", name, queue, pytorchReplicaSpecs=roles, **fields)
