"""A Workload's status."""

from typing import Annotated, Literal

from annotated_types import Len, MaxLen

from pykueue.api.models.admission import Admission
from pykueue.api.models.base import CelRule, Model, New, Old, new
from pykueue.api.models.common import (
    ATOMIC,
    BY_NAME,
    CheckName,
    Conditions,
    Count,
    DnsLabel,
    Int32,
    Message,
    Quantity,
    Time,
    Tolerations,
    keyed_by,
)

_ClusterName = Annotated[str, new(MaxLen(256))]


class PodSetUpdate(Model):
    name: DnsLabel
    """The pod set."""
    labels: dict[str, str] | None = None
    """Labels to add."""
    annotations: dict[str, str] | None = None
    """Annotations to add."""
    node_selector: dict[str, str] | None = None
    """Node labels to require."""
    tolerations: Annotated[Tolerations, new(ATOMIC)] | None = None
    """Tolerations to add."""


class AdmissionCheckState(Model):
    name: CheckName
    """The AdmissionCheck."""
    state: Literal["Pending", "Ready", "Retry", "Rejected"]
    """Retry gives the quota back and queues again. Rejected deactivates the Workload."""
    message: Message
    """Why, for people."""
    last_transition_time: Time
    """When the state last changed."""
    requeue_after_seconds: Count | None = None
    """With Retry, how long to wait from lastTransitionTime."""
    retry_count: Count | None = None
    """How often it has asked for a retry."""
    pod_set_updates: Annotated[list[PodSetUpdate], MaxLen(18), ATOMIC] | None = None
    """Changes to make to the pods when they start. Fixed while the state is Ready."""


class ReclaimablePods(Model):
    name: DnsLabel
    """The pod set."""
    count: Count
    """How many of its pods need no more quota."""


class RequeueState(Model):
    count: Count | None = None
    """How often it has been queued again after a delay."""
    requeue_at: Time | None = None
    """When the present delay ends."""


class PodSetResourceRequests(Model):
    name: DnsLabel
    """The pod set."""
    resources: dict[str, Quantity] | None = None
    """The quota that all of its pods need."""


class EvictionCount(Model):
    reason: Annotated[str, MaxLen(316)]
    """The reason of the Evicted condition."""
    underlying_cause: Annotated[str, MaxLen(316)]
    """A finer cause, or empty."""
    count: Count
    """How often it happened."""


class SchedulingStats(Model):
    evictions: (
        Annotated[list[EvictionCount], new(MaxLen(256)), keyed_by("reason", "underlyingCause")]
        | None
    ) = None
    """Evictions so far, by cause."""


class UnhealthyNode(Model):
    name: Annotated[str, new(MaxLen(63))]
    """The node."""


class PreemptionGateState(Model):
    name: Annotated[str, Len(1, 63)]
    """The gate's name."""
    position: Literal["Closed", "Open"]
    """Whether it is open."""
    last_transition_time: Time
    """When the position last changed."""


PreemptionGateStates = Annotated[list[PreemptionGateState], MaxLen(8), BY_NAME]


class WorkloadStatus(Model):
    rules = (
        CelRule(
            "!has(oldSelf.clusterName) || !has(self.clusterName) || "
            "oldSelf.clusterName == self.clusterName",
            "clusterName is immutable once set",
        ),
        CelRule(
            "!has(self.clusterName) || (!has(self.nominatedClusterNames) || "
            "(has(self.nominatedClusterNames) && size(self.nominatedClusterNames) == 0))",
            "clusterName and nominatedClusterNames are mutually exclusive",
        ),
    )

    conditions: Conditions | None = None
    """QuotaReserved (its message says why it waits), Admitted, PodsReady, Evicted, Finished..."""
    admission: Admission | None = None
    """Set while it has quota reserved. Only the placement of its pods can change."""
    admission_checks: Annotated[list[AdmissionCheckState], MaxLen(8), BY_NAME] | None = None
    """The answer of each check that applies."""
    reclaimable_pods: Annotated[list[ReclaimablePods], MaxLen(18), BY_NAME] | None = None
    """Pods that are done, whose quota is free. Counts cannot fall while quota is reserved."""
    requeue_state: RequeueState | None = None
    """The delay after an eviction."""
    resource_requests: Annotated[list[PodSetResourceRequests], MaxLen(18), BY_NAME] | None = None
    """What a waiting Workload needs, after defaults and transformations."""
    accumulated_past_execution_time_seconds: New[Int32 | None] = None
    """The time for which it was admitted before its last eviction."""
    accumulated_past_exexcution_time_seconds: Old[Int32 | None] = None
    """The time for which it was admitted before its last eviction."""
    scheduling_stats: SchedulingStats | None = None
    """Counts over its whole life."""
    unhealthy_nodes: Annotated[list[UnhealthyNode], new(MaxLen(8), BY_NAME)] | None = None
    """Assigned nodes that have failed and are to be replaced."""
    cluster_name: _ClusterName | None = None
    """Kept for Kueue's MultiKueue: the cluster that runs it."""
    nominated_cluster_names: Annotated[list[_ClusterName], MaxLen(20), ATOMIC] | None = None
    """Kept for Kueue's MultiKueue: the clusters that are asked to run it."""
    preemption_gates: New[PreemptionGateStates | None] = None
    """Kept for Kueue's MultiKueue: the position of each gate."""
