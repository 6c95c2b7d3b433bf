"""Workload and WorkloadPriorityClass."""

from typing import Annotated, Literal

from annotated_types import Len, MaxLen, MinLen

from pykueue.api.models import workload_rules
from pykueue.api.models.base import (
    REQUIRED,
    CelRule,
    Column,
    Keywords,
    KubernetesObject,
    Model,
    New,
    Old,
    new,
    old,
)
from pykueue.api.models.common import ATOMIC, BY_NAME, Count, DnsLabel, Int32, ObjectName, Positive
from pykueue.api.models.workload_status import WorkloadStatus
from pykueue.api.objects import Obj

_Level = Annotated[str, new(MaxLen(63))]
_IndexLabel = Annotated[str, new(MaxLen(317))]
# The API server then neither checks the fields nor tracks an owner for each, on any write.
_OPAQUE = Keywords(
    {"x-kubernetes-preserve-unknown-fields": True, "x-kubernetes-map-type": "atomic"}
)


class SliceLayer(Model):
    topology: Annotated[str, Len(1, 63)]
    """The level whose domains each slice must fit in."""
    size: Positive
    """Pods in a slice."""


SliceLayers = Annotated[list[SliceLayer], MaxLen(3), ATOMIC]


class PodSetTopologyRequest(Model):
    required: _Level | None = None
    """All pods go in one domain of this level, or they wait."""
    preferred: _Level | None = None
    """All pods go in one domain of this level if they can, else in as few as possible."""
    unconstrained: bool | None = None
    """The pods go wherever there is room."""
    pod_index_label: _IndexLabel | None = None
    """The pod label that gives a pod's rank."""
    sub_group_index_label: _IndexLabel | None = None
    """The pod label that gives the index of a pod's subgroup."""
    sub_group_count: Int32 | None = None
    """The number of subgroups."""
    pod_set_group_name: Annotated[str, new(MaxLen(256))] | None = None
    """Pod sets with the same name here get one flavor and one domain."""
    pod_set_slice_required_topology: _Level | None = None
    """The level whose domains each slice must fit in."""
    pod_set_slice_size: Int32 | None = None
    """Pods in a slice."""
    podset_slice_required_topology_constraints: New[SliceLayers | None] = None
    """Slices within slices, from the widest level down."""


class PodSet(Model):
    rules = (
        CelRule(
            "has(self.minCount) ? self.minCount <= self.count : true",
            "minCount should be positive and less or equal to count",
        ),
    )

    name: DnsLabel = "main"
    """Unique in the Workload."""
    count: Annotated[Count, old(REQUIRED)] = 1
    """How many pods."""
    min_count: Positive | None = None
    """The fewest pods that it can start with. Only one pod set may have this."""
    template: Annotated[Obj, _OPAQUE]
    """A PodTemplateSpec: see `kubectl explain podtemplate.template`. The webhook checks it."""
    topology_request: PodSetTopologyRequest | None = None
    """How close together the pods must be."""


def _kind_of_group(group: str, kind: str) -> CelRule:
    return CelRule(
        f"(self.group == '{group}') ? self.kind == '{kind}' : true",
        f"only the {kind} kind is allowed for the {group} group",
    )


class PriorityClassReference(Model):
    rules = (
        _kind_of_group("scheduling.k8s.io", "PriorityClass"),
        _kind_of_group("kueue.x-k8s.io", "WorkloadPriorityClass"),
    )

    group: Literal["kueue.x-k8s.io", "scheduling.k8s.io"]
    """The API group of the class."""
    kind: Literal["WorkloadPriorityClass", "PriorityClass"]
    """The kind of the class."""
    name: Annotated[ObjectName, MinLen(1)]
    """The name of the class."""


class PreemptionGate(Model):
    name: Annotated[str, Len(1, 63)]
    """The gate's name."""


PreemptionGates = Annotated[list[PreemptionGate], MaxLen(8), BY_NAME]
PrioritySource = Literal[
    "kueue.x-k8s.io/workloadpriorityclass", "scheduling.k8s.io/priorityclass", ""
]


class WorkloadSpec(Model):
    rules = (
        old(
            CelRule(
                "has(self.priorityClassName) ? has(self.priority) : true",
                "priority should not be nil when priorityClassName is set",
            )
        ),
        new(
            CelRule(
                "!has(self.priorityClassRef) || has(self.priority)",
                "priority should not be nil when priorityClassRef is set",
            )
        ),
    )

    pod_sets: Annotated[list[PodSet] | None, Len(1, 18), BY_NAME, old(REQUIRED)] = None
    """Groups of like pods, all admitted together. Fixed while quota is reserved."""
    queue_name: ObjectName | None = None
    """The LocalQueue to wait in. Fixed while quota is reserved."""
    active: bool = True
    """False stops the Workload and keeps it out of the queue. The manager never sets it back."""
    priority: Int32 | None = None
    """Higher goes first, and may preempt lower."""
    priority_class_ref: New[PriorityClassReference | None] = None
    """The class that the priority came from."""
    priority_class_name: Old[ObjectName | None] = None
    """The class that the priority came from."""
    priority_class_source: Old[PrioritySource] = ""
    """The kind of that class."""
    maximum_execution_time_seconds: Positive | None = None
    """It is deactivated after being admitted for this long, over all its runs."""
    preemption_gates: New[PreemptionGates | None] = None
    """Kept for Kueue's MultiKueue. They have no effect."""


class Workload(KubernetesObject):
    """Pods that are queued, admitted and stopped as one. The manager makes one for each job."""

    plural, short_names = "workloads", ("kwl", "kueueworkload", "kueueworkloads")
    namespaced = converted = True
    rules = workload_rules.RULES
    selectable = (new(".status.admission.clusterQueue"),)
    columns = (
        Column("Queue", ".spec.queueName"),
        Column("Reserved in", ".status.admission.clusterQueue"),
        Column("Admitted", ".status.conditions[?(@.type=='Admitted')].status"),
        Column("Finished", ".status.conditions[?(@.type=='Finished')].status"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )

    spec: WorkloadSpec | None = None
    """What it needs."""
    status: WorkloadStatus | None = None
    """What it was given, or why it waits."""


class WorkloadPriorityClass(KubernetesObject):
    """A priority in the queue that leaves the pods' own priority alone."""

    plural, short_names = "workloadpriorityclasses", ("wpc",)
    columns = (Column("Value", ".value", "integer"),)

    value: Int32
    """The priority of jobs that name this class in kueue.x-k8s.io/priority-class."""
    description: Annotated[str, new(MaxLen(2048))] | None = None
    """When to use the class, for people."""
