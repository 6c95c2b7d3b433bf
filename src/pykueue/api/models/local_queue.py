"""LocalQueue, with its spec and status."""

from typing import Annotated

from annotated_types import Len, MaxLen

from pykueue.api.models.base import Column, KubernetesObject, Model, New, Old
from pykueue.api.models.common import (
    ATOMIC,
    BY_NAME,
    IMMUTABLE,
    SET,
    Int64,
    NodeLabels,
    ObjectName,
    StopPolicy,
    Taints,
)
from pykueue.api.models.quota import FairSharing, PastUsage, QueueStatus, ResourceUsage


class LocalQueueSpec(Model):
    cluster_queue: Annotated[ObjectName, IMMUTABLE] | None = None
    """The ClusterQueue whose quota it uses. It cannot be changed."""
    stop_policy: StopPolicy = "None"
    """Hold admits nothing new. HoldAndDrain also evicts what runs."""
    fair_sharing: FairSharing | None = None
    """Its standing among the LocalQueues of a ClusterQueue that orders them by usage."""


class LocalFlavorUsage(Model):
    name: ObjectName
    """The flavor."""
    resources: Annotated[list[ResourceUsage], MaxLen(64), BY_NAME]
    """What is reserved of each resource."""


_Usage = Annotated[list[LocalFlavorUsage], MaxLen(64), BY_NAME]


class TopologySummary(Model):
    name: ObjectName
    """The Topology."""
    levels: Annotated[list[str], Len(1, 16), ATOMIC]
    """Its node labels, from the top."""


class FlavorSummary(Model):
    name: ObjectName
    """The flavor."""
    resources: Annotated[list[str], MaxLen(64), SET] | None = None
    """The resources that it has quota for."""
    node_labels: NodeLabels | None = None
    """The labels of its nodes."""
    node_taints: Taints | None = None
    """The taints of its nodes."""
    topology: TopologySummary | None = None
    """The layout of its nodes."""


class LocalShareStatus(Model):
    weighted_share: Int64
    """Unused for a LocalQueue."""
    admission_fair_sharing_status: PastUsage | None = None
    """The past usage by which LocalQueues take turns."""


class LocalQueueStatus(QueueStatus):
    flavors_reservation: _Usage | None = None
    """The quota that its Workloads have reserved."""
    flavors_usage: New[_Usage | None] = None
    """The quota of its admitted Workloads."""
    flavor_usage: Old[_Usage | None] = None
    """The quota of its admitted Workloads."""
    flavors: Old[Annotated[list[FlavorSummary], MaxLen(64), BY_NAME] | None] = None
    """Not filled in: see the ClusterQueue and its ResourceFlavors."""
    fair_sharing: LocalShareStatus | None = None
    """Its past usage, when admission fair sharing is configured."""


class LocalQueue(KubernetesObject):
    """A namespace's way into a ClusterQueue. Jobs name it in kueue.x-k8s.io/queue-name."""

    plural, short_names = "localqueues", ("queue", "queues", "lq")
    namespaced = converted = True
    columns = (
        Column("ClusterQueue", ".spec.clusterQueue"),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer"),
    )

    spec: LocalQueueSpec | None = None
    """Where its Workloads go."""
    status: LocalQueueStatus | None = None
    """What waits and what is in use."""
