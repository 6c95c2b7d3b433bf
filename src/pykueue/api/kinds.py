"""The kinds of object that pykueue watches, each with its place in the API and its record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.meta import Meta, OwnerReference, Record, Unstructured
from pykueue.api.records.queues import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
)
from pykueue.api.records.workload import Workload

R_co = TypeVar("R_co", bound=Record, covariant=True)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Kind(Generic[R_co]):
    """Compared by identity: define each kind once."""

    group: str
    version: str
    name: str
    plural: str
    namespaced: bool
    parse: Callable[[Obj], R_co]

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def is_kind_of(self, owner: OwnerReference) -> bool:
        return owner.kind == self.name and owner.group == self.group

    def owner_reference(self, meta: Meta, controller: bool = False) -> OwnerReference:
        return OwnerReference(
            self.api_version, self.name, meta.name, meta.uid, controller, controller
        )

    def __repr__(self) -> str:
        return self.name


AnyKind: TypeAlias = Kind[Any]

_KUEUE = names.GROUP, "v1beta2"
WORKLOAD = Kind(*_KUEUE, "Workload", "workloads", True, Workload.parse)
CLUSTER_QUEUE = Kind(*_KUEUE, "ClusterQueue", "clusterqueues", False, ClusterQueue.parse)
LOCAL_QUEUE = Kind(*_KUEUE, "LocalQueue", "localqueues", True, LocalQueue.parse)
COHORT = Kind(*_KUEUE, "Cohort", "cohorts", False, Cohort.parse)
RESOURCE_FLAVOR = Kind(*_KUEUE, "ResourceFlavor", "resourceflavors", False, ResourceFlavor.parse)
TOPOLOGY = Kind(*_KUEUE, "Topology", "topologies", False, Topology.parse)
ADMISSION_CHECK = Kind(*_KUEUE, "AdmissionCheck", "admissionchecks", False, AdmissionCheck.parse)
WORKLOAD_PRIORITY_CLASS = Kind(
    *_KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses", False, Unstructured.parse
)

POD = Kind("", "v1", "Pod", "pods", True, Pod.parse)
NODE = Kind("", "v1", "Node", "nodes", False, Node.parse)
NAMESPACE = Kind("", "v1", "Namespace", "namespaces", False, Unstructured.parse)
LIMIT_RANGE = Kind("", "v1", "LimitRange", "limitranges", True, Unstructured.parse)
RUNTIME_CLASS = Kind(
    "node.k8s.io", "v1", "RuntimeClass", "runtimeclasses", False, Unstructured.parse
)
PRIORITY_CLASS = Kind(
    "scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses", False, Unstructured.parse
)
EVENT = Kind("", "v1", "Event", "events", True, Unstructured.parse)  # written, never watched
