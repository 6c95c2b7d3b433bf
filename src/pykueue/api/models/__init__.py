"""pydantic models of Kueue's kinds. The CRDs are generated from them."""

from pydantic import BaseModel

from pykueue.api.models import checks, cluster_queue, local_queue, nodes, workload
from pykueue.api.models.base import KubernetesObject, in_version

KINDS: dict[str, type[KubernetesObject]] = {
    declared.__name__: declared
    for declared in (
        checks.AdmissionCheck,
        cluster_queue.ClusterQueue,
        cluster_queue.Cohort,
        local_queue.LocalQueue,
        checks.MultiKueueCluster,
        checks.MultiKueueConfig,
        checks.ProvisioningRequestConfig,
        nodes.ResourceFlavor,
        nodes.Topology,
        workload.Workload,
        workload.WorkloadPriorityClass,
    )
}


def model_for(kind: str, version: str) -> type[BaseModel]:
    """It checks types and limits and fills in defaults. CEL rules are left to the API server."""
    return in_version(KINDS[kind], version)
