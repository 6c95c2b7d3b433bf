"""API objects that mention only what a test is about."""

KUEUE = "kueue.x-k8s.io/v1beta2"
PREFIX = "kueue.x-k8s.io/"
QUEUE = PREFIX + "queue-name"
NAMESPACE = "team"


def obj(api, kind, name, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": api, "kind": kind, "metadata": metadata} | fields


def namespace(name=NAMESPACE, **labels):
    return obj("v1", "Namespace", name, labels={"kubernetes.io/metadata.name": name} | labels)


def flavor(name="default", **spec):
    return obj(KUEUE, "ResourceFlavor", name, spec=spec)


def resource_group(quotas):
    """{"spot": {"cpu": 4}}, or {"spot": {"cpu": {"nominalQuota": 4, "lendingLimit": 1}}}."""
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
    groups = [resource_group(quotas or {"default": {"cpu": cpu}})]
    spec = {"namespaceSelector": {}, "resourceGroups": groups} | spec
    return obj(KUEUE, "ClusterQueue", name, spec=spec)


def local_queue(name="main", target=None, **spec):
    return obj(KUEUE, "LocalQueue", name, NAMESPACE, spec={"clusterQueue": target or name} | spec)


def priority_class(name, value):
    return obj(KUEUE, "WorkloadPriorityClass", name, value=value)


def admission_check(name, controller="example.com/check"):
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    return obj(KUEUE, "AdmissionCheck", name, spec={"controllerName": controller}, status=active)


def template(cpu=1, labels=None, annotations=None, requests=None, **spec):
    resources = {"requests": {"cpu": str(cpu)} if requests is None else requests}
    container = {"name": "main", "image": "sleep:1", "resources": resources}
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"containers": [container]} | spec}


def workload(name="w", queue="main", cpu=1, count=1, annotations=None, **spec):
    pod_sets = [{"name": "main", "count": count, "template": template(cpu)}]
    spec = {"queueName": queue, "podSets": pod_sets} | spec
    return obj(KUEUE, "Workload", name, NAMESPACE, annotations=annotations, spec=spec)


def queued(api, kind, name, queue, labels=None, annotations=None, **spec):
    labels = ({QUEUE: queue} if queue else {}) | (labels or {})
    return obj(api, kind, name, NAMESPACE, labels, annotations, spec=spec)


def job(name="job", queue="main", pods=1, pod=None, **fields):
    spec = {"parallelism": pods, "completions": 50, "template": pod or template()}
    return queued("batch/v1", "Job", name, queue, **spec | fields)


def pytorchjob(name="train", queue="main", pods=1, pod=None, **fields):
    roles = {"Worker": {"replicas": pods, "template": pod or template()}}
    return queued("kubeflow.org/v1", "PyTorchJob", name, queue, pytorchReplicaSpecs=roles, **fields)
