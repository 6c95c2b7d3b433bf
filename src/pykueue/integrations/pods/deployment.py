"""Deployments. Each pod is queued as a plain Pod is, and the Deployment only pauses them."""

from pykueue.api.kinds import POD
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.core.view import Index
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_objects import DEPLOYMENT
from pykueue.integrations.pods.workload_pods import PodContext


def deployment_key(pod: Pod) -> Key | None:
    """Return the pod's Deployment, from its ReplicaSet's name, which spares a watch on those."""
    replica_set = pod.meta.controller
    if replica_set is None or pod_meta.parent_framework(pod.meta) != pod_meta.DEPLOYMENT_FRAMEWORK:
        return None
    return pod.meta.namespace, replica_set.name.rpartition("-")[0]


PODS_BY_DEPLOYMENT = Index(POD, lambda pod: [key] if (key := deployment_key(pod)) else [])


def is_of_paused_deployment(pod: Pod, context: PodContext) -> bool:
    key = (
        deployment_key(pod)
        if pod_meta.DEPLOYMENT_FRAMEWORK in context.settings.frameworks
        else None
    )
    deployment = context.view.get(DEPLOYMENT, key) if key else None
    return deployment is not None and is_paused(deployment.meta)
