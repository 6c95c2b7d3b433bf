"""pydantic models of Kueue's kinds, from which the CRDs are generated.

Start with `base`, which shows how one class describes both API versions. The docstrings of model
classes and of their fields are the text of `kubectl explain`, so run `make generate` after you edit
one. The engine works on `api.records`, not on these.
"""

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
    """Return the model of a kind in one version, which checks types and fills in defaults.

    It does not run the CEL rules. The API server does, and so does `planning.crd_rules`.
    """
    return in_version(KINDS[kind], version)
