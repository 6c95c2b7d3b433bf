"""ClusterQueue and Cohort."""

from typing import Annotated, Literal

from annotated_types import Len, MaxLen

from pykueue.api.models.base import (
    REQUIRED,
    CelRule,
    Column,
    Instead,
    KubernetesObject,
    Model,
    New,
    Old,
    filled,
    new,
    old,
)
from pykueue.api.models.common import (
    ATOMIC,
    ATOMIC_MAP,
    BY_NAME,
    SET,
    CheckName,
    Int32,
    LabelSelector,
    ObjectName,
    Quantity,
    StopPolicy,
    Time,
)
from pykueue.api.models.quota import (
    FairSharing,
    QueueStatus,
    ResourceGroups,
    ResourceUsage,
    ShareStatus,
)

_Search = Literal["MayStopSearch", "TryNextFlavor"]


class FlavorFungibility(Model):
    rules = (
        CelRule(
            "!has(self.preference) || "
            "(self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor')",
            "preference can only be set when both whenCanBorrow and whenCanPreempt are "
            "TryNextFlavor",
        ),
    )

    when_can_borrow: Annotated[_Search, old(Instead(Literal[_Search, "Borrow"]))] = "MayStopSearch"
    """Whether to take a flavor that fits by borrowing, or look further first."""
    when_can_preempt: Annotated[_Search, old(Instead(Literal[_Search, "Preempt"]))] = (
        "TryNextFlavor"
    )
    """Whether to take a flavor that fits by preempting, or look further first."""
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None
    """Which to choose when every flavor needs one or the other. Unset, borrowing."""


class BorrowWithinCohort(Model):
    policy: Literal["Never", "LowerPriority"] = "Never"
    """Whom it may preempt. LowerPriority needs reclaimWithinCohort to be other than Never."""
    max_priority_threshold: Int32 | None = None
    """The highest priority that it may preempt in this way."""


class Preemption(Model):
    rules = (
        CelRule(
            "!(self.reclaimWithinCohort == 'Never' && has(self.borrowWithinCohort) && "
            "self.borrowWithinCohort.policy != 'Never')",
            "reclaimWithinCohort=Never and borrowWithinCohort.Policy!=Never",
        ),
    )

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    """Which Workloads of this queue may be preempted."""
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    """Which Workloads of queues that borrow may be preempted, to get lent quota back."""
    borrow_within_cohort: BorrowWithinCohort = filled()
    """Preemption in other queues by a Workload that itself has to borrow."""


class CheckRule(Model):
    name: CheckName
    """An AdmissionCheck."""
    on_flavors: Annotated[list[ObjectName], new(MaxLen(64), SET)] | None = None
    """It applies only to Workloads that get one of these flavors. Unset, to all."""


class AdmissionChecksStrategy(Model):
    admission_checks: Annotated[list[CheckRule] | None, new(REQUIRED, Len(1, 64), BY_NAME)] = None
    """The checks, each with the flavors that it is for."""


class AdmissionScope(Model):
    admission_mode: Annotated[
        Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"], old(Instead(str))
    ]
    """UsageBasedAdmissionFairSharing serves first the LocalQueue that has used least."""


class MigrationConstraints(Model):
    last_acceptable_flavor_name: ObjectName | None = None
    """The least preferred flavor to move to."""


class Migration(Model):
    mode: Annotated[Literal["TryPreferredFlavors", "RetainFirstAdmission"], MaxLen(253)]
    """Whether to move at all."""
    constraints: MigrationConstraints | None = None
    """Limits on where to move."""


class ConcurrentAdmissionPolicy(Model):
    migration: Migration
    """Moving a running Workload to a flavor that it prefers."""


def _borrowing_needs(cohort: str) -> CelRule:
    """Return the rule that a borrowing limit needs a cohort, whose field differs by version."""
    return CelRule(
        f"!has(self.{cohort}) && has(self.resourceGroups) ? self.resourceGroups.all(rg, "
        "rg.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit)))) : true",
        "borrowingLimit must be nil when cohort is empty",
    )


class ClusterQueueSpec(Model):
    rules = (old(_borrowing_needs("cohort")), new(_borrowing_needs("cohortName")))

    resource_groups: ResourceGroups | None = None
    """The quota. A resource or a flavor may be in one group only."""
    cohort_name: New[ObjectName | None] = None
    """The cohort in which it lends and borrows. No Cohort object is needed."""
    cohort: Old[ObjectName | None] = None
    """The cohort in which it lends and borrows. No Cohort object is needed."""
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    """With StrictFIFO a Workload that does not fit blocks those behind it."""
    namespace_selector: Annotated[LabelSelector | None, ATOMIC_MAP] = None
    """The namespaces that may use the queue: {} for all. Unset, none may."""
    flavor_fungibility: FlavorFungibility = filled()
    """How to choose between borrowing, preempting and the next flavor."""
    preemption: Preemption = filled()
    """Whom a waiting Workload of this queue may evict."""
    admission_checks: Old[list[CheckName] | None] = None
    """Checks for every flavor. It replaces admissionChecksStrategy, and is read back as that."""
    admission_checks_strategy: AdmissionChecksStrategy | None = None
    """Checks that a Workload must pass after it gets quota and before it starts."""
    stop_policy: StopPolicy = "None"
    """Hold admits nothing new. HoldAndDrain also evicts what runs."""
    fair_sharing: FairSharing | None = None
    """The queue's standing in its cohort, when fair sharing is configured."""
    admission_scope: AdmissionScope | None = None
    """How the LocalQueues of this queue take turns."""
    concurrent_admission_policy: New[ConcurrentAdmissionPolicy | None] = None
    """Kept for compatibility with Kueue. It has no effect, and cannot be changed."""


class BorrowedUsage(ResourceUsage):
    borrowed: Quantity | None = None
    """The part of the total that is beyond the nominal quota."""


class FlavorUsage(Model):
    name: ObjectName
    """The flavor."""
    resources: Annotated[list[BorrowedUsage], MaxLen(64), BY_NAME]
    """What is reserved of each resource."""


class ClusterQueuePendingWorkload(Model):
    name: str
    """The Workload's name."""
    namespace: str
    """The Workload's namespace."""


class PendingWorkloadsStatus(Model):
    cluster_queue_pending_workload: Annotated[list[ClusterQueuePendingWorkload], ATOMIC] | None = (
        None
    )
    """The head of the queue."""
    last_change_time: Time
    """When the list changed."""


class ClusterQueueStatus(QueueStatus):
    flavors_reservation: Annotated[list[FlavorUsage], MaxLen(64), BY_NAME] | None = None
    """The quota that Workloads have reserved."""
    flavors_usage: Annotated[list[FlavorUsage], MaxLen(64), BY_NAME] | None = None
    """The quota of admitted Workloads."""
    fair_sharing: ShareStatus | None = None
    """The queue's share, when fair sharing is configured."""
    pending_workloads_status: Old[PendingWorkloadsStatus | None] = None
    """Not filled in: the visibility API lists pending Workloads."""


class ClusterQueue(KubernetesObject):
    """A pool of quota, with the rules by which Workloads get it."""

    plural, short_names, converted = "clusterqueues", ("cq",), True
    columns = (
        old(Column("Cohort", ".spec.cohort")),
        new(Column("Cohort", ".spec.cohortName")),
        Column("Strategy", ".spec.queueingStrategy", wide=True),
        Column("Pending Workloads", ".status.pendingWorkloads", "integer"),
        Column("Admitted Workloads", ".status.admittedWorkloads", "integer", wide=True),
    )

    spec: ClusterQueueSpec | None = None
    """The quota and the rules."""
    status: ClusterQueueStatus | None = None
    """What waits and what is in use."""


class CohortSpec(Model):
    parent_name: ObjectName | None = None
    """The cohort above this one. Nothing is admitted under cohorts that form a cycle."""
    resource_groups: ResourceGroups | None = None
    """Quota that the members share beside their own, and limits on the whole subtree."""
    fair_sharing: FairSharing | None = None
    """The cohort's standing under its parent, when fair sharing is configured."""


class CohortStatus(Model):
    fair_sharing: ShareStatus | None = None
    """The cohort's share, when fair sharing is configured."""


class Cohort(KubernetesObject):
    """A group of ClusterQueues and other cohorts that lend each other unused quota."""

    plural, short_names, converted = "cohorts", ("co",), True

    spec: CohortSpec | None = None
    """Its place in the tree, and its own quota."""
    status: CohortStatus | None = None
    """Its present share."""
