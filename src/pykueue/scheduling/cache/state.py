"""What the scheduler keeps about each Workload, LocalQueue, ClusterQueue and cohort tree."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from sortedcontainers import SortedList

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import Key
from pykueue.api.records.queues import ClusterQueue, ClusterQueueSpec, LocalQueue
from pykueue.api.records.workload import Usage, Workload
from pykueue.core.decisions import ActiveCondition, Decision, Evict, PendingReason
from pykueue.scheduling.cache.pending import EquivalenceClass, PendingWorkloads, QueueRank
from pykueue.scheduling.cache.quota import FlavorResource, QuotaNode
from pykueue.scheduling.cache.usage_history import UsageHistory
from pykueue.scheduling.reasons import Obstacle

if TYPE_CHECKING:
    from pykueue.scheduling.evaluator import Evaluation

K = TypeVar("K")

MISSING = ActiveCondition(False, "ClusterQueueDoesNotExist", "it does not exist")


def add_amounts(totals: dict[K, int], amounts: Mapping[K, int], times: int = 1) -> None:
    for key, amount in amounts.items():
        totals[key] = totals.get(key, 0) + amount * times
        if not totals[key]:
            del totals[key]


@dataclass(slots=True, eq=False)
class WorkloadInfo:
    """A Workload. It may hold quota, wait in a lane, do neither, or (to grow) do both."""

    workload: Workload
    demand: tuple[EffectiveRequests, ...]
    blocked: bool
    decision: Decision | None = None  # made, and not yet settled
    decided_at: float = 0
    reservation: Reservation | None = None
    equivalence_class: EquivalenceClass | None = None
    rank: QueueRank | None = None
    pending_reason: PendingReason | None = None  # in place of its lane's
    preemption: PendingPreemption | None = None
    deferred_eviction: Evict | None = None  # to be decided once `decision` is settled
    releases: int = 0  # how often it has given quota back
    preemption_attempts: int = 0  # at preempting
    has_own_class: bool = False  # it waits in a lane of its own
    # Its victims (True) and its other preemptors; None if it never had either.
    preemption_peers: dict[WorkloadInfo, bool] | None = None

    @property
    def uid(self) -> str:
        return self.workload.meta.uid


@dataclass(slots=True)
class Reservation:
    """The quota that a Workload is charged."""

    info: WorkloadInfo
    queue: ClusterQueueState
    local_queue: LocalQueueState
    usage: Usage
    priority: int
    queued_at: float
    reserved_at: float
    admitted: bool = False
    is_releasing: bool = False
    removed_in_trial: bool = False  # taken out of the totals, for the length of a simulation

    @property
    def victim_rank(self) -> VictimRank:
        return not self.is_releasing, self.priority, -self.reserved_at, self.info.uid, self


VictimRank: TypeAlias = tuple[bool, int, float, str, Reservation]
"""Sorts first those who are preempted first."""


class PendingPreemption(NamedTuple):
    """A preemptor's right to the room that its victims are leaving."""

    evaluation: Evaluation
    # All that it has preempted in this wait, who never overtake it, with their `runs` at the time.
    evicted: Mapping[str, int]
    tree: CohortTree  # an edit replaces the tree, and so voids the verdict


@dataclass(slots=True)
class QueueTotals:
    """The running totals of a queue."""

    pending: int = 0
    inadmissible: int = 0
    reserving: int = 0
    admitted: int = 0
    requests: dict[str, int] = field(default_factory=dict)
    reserved_usage: dict[FlavorResource, int] = field(default_factory=dict)
    admitted_usage: dict[FlavorResource, int] = field(default_factory=dict)

    def count_pending(self, eq_class: EquivalenceClass, workloads: int) -> None:
        if not eq_class.grows:
            self.pending += workloads
            self.inadmissible += workloads * eq_class.is_inadmissible
            for request in eq_class.requests:
                add_amounts(self.requests, request.demand.quota, request.pods * workloads)

    def count_reservation(self, reservation: Reservation, sign: int) -> None:
        self.reserving += sign
        add_amounts(self.reserved_usage, reservation.usage, sign)
        if reservation.admitted:
            self.admitted += sign
            add_amounts(self.admitted_usage, reservation.usage, sign)


@dataclass(slots=True, eq=False)
class LocalQueueState:
    """A LocalQueue, or the name of one that Workloads refer to."""

    key: Key
    obstacle: Obstacle | None  # why nothing in it can be judged
    record: LocalQueue | None = None
    queue: ClusterQueueState | None = None  # the one that it feeds, unless it is stopped
    history: UsageHistory | None = None
    classes: dict[Hashable, EquivalenceClass] = field(default_factory=dict)
    totals: QueueTotals = field(default_factory=QueueTotals)

    @property
    def past_usage(self) -> float:
        """Under admission fair sharing, the lowest is served first."""
        return self.history.score(self.record.weight) if self.history and self.record else 0

    def pending_workloads(self) -> Iterator[WorkloadInfo]:
        return (info for eq_class in self.classes.values() for info in eq_class)


class CohortTree:
    """ClusterQueues that share quota, and so are scheduled together."""

    def __init__(self) -> None:
        self.pending_queues: dict[
            ClusterQueueState, None
        ] = {}  # active queues that may have something to judge
        self.released = False  # since its last cycle


class ClusterQueueState(QuotaNode):
    """A ClusterQueue, or the name of one that something refers to."""

    kind = "ClusterQueue"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.record: ClusterQueue | None = None
        self.spec = ClusterQueueSpec()
        self.group_of: dict[str, int] = {}  # the index of each resource's group
        self.topology_flavors: frozenset[str] = frozenset()
        self.delayed_flavors: frozenset[str] = frozenset()  # nodes are chosen after provisioning
        self.active_condition = MISSING
        self.tree = CohortTree()
        self.local_queues: dict[LocalQueueState, None] = {}  # all that name it, stopped or not
        self.pending = PendingWorkloads()
        self.reservations: SortedList[VictimRank] = SortedList()
        self.preemptors: dict[WorkloadInfo, None] = {}
        self.totals = QueueTotals()
        self.reason_behind_head: PendingReason | None = (
            None  # for those that are not judged while its head is stuck
        )
        self.blocked_head: WorkloadInfo | None = None  # that head, unless it is a claimant
        self.skipped_preemptions = 0

    @property
    def allows_preemption(self) -> bool:
        reclaims = self.parent is not None and self.spec.reclaim_within_cohort != "Never"
        return reclaims or self.spec.within_cluster_queue != "Never"

    def classes(self) -> list[EquivalenceClass]:
        return [
            eq_class
            for local_queue in self.local_queues
            if local_queue.queue
            for eq_class in local_queue.classes.values()
        ]

    def sort_key(self, info: WorkloadInfo) -> tuple[float, QueueRank | None]:
        return (
            info.equivalence_class.local_queue.past_usage
            if info.equivalence_class and self.pending.by_usage
            else 0,
            info.rank,
        )


@dataclass(slots=True)
class Changes:
    """Whose `wait` or report may differ from when it was last taken."""

    workloads: set[str] = field(default_factory=set)
    cluster_queues: set[str] = field(default_factory=set)
    local_queues: set[Key] = field(default_factory=set)
    cohorts: set[str] = field(default_factory=set)
