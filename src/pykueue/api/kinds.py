"""The kinds of object that pykueue watches, each with its place in the API and its record.

The kinds of volumes are in `volumes.py`, and those of jobs come from their integrations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate
from pykueue.api.records.meta import Meta, OwnerReference, Record, Unstructured
from pykueue.api.records.queues import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
)
from pykueue.api.records.resource_slices import ResourceSlice
from pykueue.api.records.workload import Workload

R_co = TypeVar("R_co", bound=Record, covariant=True)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Kind(Generic[R_co]):
    """A kind of API object: where it is served, and how to parse one into a record.

    Kinds are compared by identity, and the store has a table for each. So define each kind once.
    """

    group: str
    version: str
    name: str
    plural: str
    namespaced: bool
    parse: Callable[[Obj], R_co]

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def object_name(self, name: str) -> str:
        """Name an object of this kind as kubectl would, as in `job/train`."""
        return f"{self.name.lower()}/{name}"

    def is_kind_of(self, owner: OwnerReference) -> bool:
        """Return whether an owner reference points to this kind, in any API version."""
        return owner.kind == self.name and owner.group == self.group

    def owner_reference(self, meta: Meta, controller: bool = False) -> OwnerReference:
        """Return a reference to an object of this kind. A controller's sets blockOwnerDeletion."""
        return OwnerReference(
            self.api_version,
            self.name,
            meta.name,
            meta.uid,
            controller=controller,
            blocks_deletion=controller,
        )

    def __repr__(self) -> str:
        return self.name


AnyKind: TypeAlias = Kind[Any]

_KUEUE = names.GROUP, "v1beta2"
WORKLOAD = Kind(*_KUEUE, "Workload", "workloads", namespaced=True, parse=Workload.parse)
CLUSTER_QUEUE = Kind(
    *_KUEUE, "ClusterQueue", "clusterqueues", namespaced=False, parse=ClusterQueue.parse
)
LOCAL_QUEUE = Kind(*_KUEUE, "LocalQueue", "localqueues", namespaced=True, parse=LocalQueue.parse)
COHORT = Kind(*_KUEUE, "Cohort", "cohorts", namespaced=False, parse=Cohort.parse)
RESOURCE_FLAVOR = Kind(
    *_KUEUE, "ResourceFlavor", "resourceflavors", namespaced=False, parse=ResourceFlavor.parse
)
TOPOLOGY = Kind(*_KUEUE, "Topology", "topologies", namespaced=False, parse=Topology.parse)
ADMISSION_CHECK = Kind(
    *_KUEUE, "AdmissionCheck", "admissionchecks", namespaced=False, parse=AdmissionCheck.parse
)
WORKLOAD_PRIORITY_CLASS = Kind(
    *_KUEUE,
    "WorkloadPriorityClass",
    "workloadpriorityclasses",
    namespaced=False,
    parse=Unstructured.parse,
)

POD = Kind("", "v1", "Pod", "pods", namespaced=True, parse=Pod.parse)
NODE = Kind("", "v1", "Node", "nodes", namespaced=False, parse=Node.parse)
NAMESPACE = Kind("", "v1", "Namespace", "namespaces", namespaced=False, parse=Unstructured.parse)
LIMIT_RANGE = Kind("", "v1", "LimitRange", "limitranges", namespaced=True, parse=Unstructured.parse)
RUNTIME_CLASS = Kind(
    "node.k8s.io",
    "v1",
    "RuntimeClass",
    "runtimeclasses",
    namespaced=False,
    parse=Unstructured.parse,
)
PRIORITY_CLASS = Kind(
    "scheduling.k8s.io",
    "v1",
    "PriorityClass",
    "priorityclasses",
    namespaced=False,
    parse=Unstructured.parse,
)

_DRA = "resource.k8s.io", "v1"
DEVICE_CLASS = Kind(
    *_DRA, "DeviceClass", "deviceclasses", namespaced=False, parse=DeviceClass.parse
)
RESOURCE_CLAIM_TEMPLATE = Kind(
    *_DRA,
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    namespaced=True,
    parse=ResourceClaimTemplate.parse,
)
RESOURCE_CLAIM = Kind(
    *_DRA, "ResourceClaim", "resourceclaims", namespaced=True, parse=ResourceClaim.parse
)
RESOURCE_SLICE = Kind(
    *_DRA,
    "ResourceSlice",
    "resourceslices",
    namespaced=False,
    parse=ResourceSlice.parse,
)
DEVICE_KINDS: tuple[AnyKind, ...] = (
    DEVICE_CLASS,
    RESOURCE_CLAIM_TEMPLATE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
)
EVENT = Kind(
    "", "v1", "Event", "events", namespaced=True, parse=Unstructured.parse
)  # written, never watched
