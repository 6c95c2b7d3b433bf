"""What the scheduler keeps about each Workload, LocalQueue, ClusterQueue and tree of cohorts.

These types refer to each other, so they share a module. They have next to no logic:
`WorkloadCache`, `QueueManager` and `Hierarchy` keep them up to date.

    CohortTree <- ClusterQueueState <- LocalQueueState <- EquivalenceClass <- WorkloadInfo
                          ^                                  (pending)           |
                          +---------------- Reservation <------------------------+
                                       (has quota reserved)

A dict whose values are None is a set that keeps its order, so that decisions are repeatable.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple, TypeAlias, TypeVar

from sortedcontainers import SortedList

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import Key
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.queues import ClusterQueue, ClusterQueueSpec, LocalQueue
from pykueue.api.records.workload import Usage, Workload
from pykueue.core.decisions import ActiveCondition, Decision, Evict, PendingReason
from pykueue.core.turns import sorted_in_turns
from pykueue.scheduling.cache.pending import EVALUATE_NOW, ON_EDIT, PendingWorkloads, QueueRank
from pykueue.scheduling.cache.usage_history import UsageHistory
from pykueue.scheduling.flavor_assignment import FlavorAssignment
from pykueue.scheduling.growth import Growth
from pykueue.scheduling.quota import FlavorResource, QuotaNode, Share
from pykueue.scheduling.reasons import Obstacle
from pykueue.scheduling.requests import PodSetRequest

K = TypeVar("K")
SortKey: TypeAlias = tuple[Any, ...]
UsageByPriority: TypeAlias = dict[int, dict[FlavorResource, int]]

MISSING = ActiveCondition(False, "ClusterQueueDoesNotExist", "it does not exist")


def add_amounts(totals: dict[K, int], amounts: Mapping[K, int], times: int = 1) -> None:
    """Add `times` the amounts to the totals, and drop the totals that become zero."""
    for key, amount in amounts.items():
        totals[key] = totals.get(key, 0) + amount * times
        if not totals[key]:
            del totals[key]


def add_by_priority(totals: UsageByPriority, priority: int, usage: Usage, sign: int) -> None:
    """Add usage to a priority's total (+1) or take it off (-1), and drop a total that is empty."""
    add_amounts(totals.setdefault(priority, {}), usage, sign)
    if not totals[priority]:
        del totals[priority]


@dataclass(slots=True, eq=False)
class WorkloadInfo:
    """An unfinished Workload.

    It has a `reservation` while it is charged, and an `equivalence_class` while it is pending. An
    inactive Workload has neither, and a StatefulSet's that waits to scale up has both.
    """

    workload: Workload
    # What one pod requests, for each pod set.
    demand: tuple[EffectiveRequests, ...]
    # True if the controllers keep it from being evaluated, for a reason that its record lacks.
    blocked: bool
    # The decision that is assumed and not yet confirmed.
    decision: Decision | None = None
    decided_at: float = 0
    # An eviction that has to wait until `decision` is confirmed.
    deferred_eviction: Evict | None = None
    reservation: Reservation | None = None
    # How often it has released quota, which tells one run of it from the next.
    releases: int = 0
    is_slice: bool = False  # It is in the index of slices.
    # The slice on whose quota it builds, if it is a replacement.
    replaces: WorkloadInfo | None = None

    equivalence_class: EquivalenceClass | None = None
    rank: QueueRank[WorkloadInfo] | None = None
    # True once it has failed for a reason that equal Workloads need not share.
    has_own_class: bool = False
    # The ClusterQueue in which it has the advance reservation.
    reserved_in: ClusterQueueState | None = None
    # A reason of its own, which is shown in place of its class's.
    pending_reason: PendingReason | None = None

    preemption: PendingPreemption | None = None
    # The next two belong to the guard against preemption loops. The peers are the Workloads that
    # it has preempted (True) or only been preempted by (False), or None if there never were any.
    preemption_attempts: int = 0
    preemption_peers: dict[WorkloadInfo, bool] | None = None

    @property
    def uid(self) -> str:
        return self.workload.meta.uid

    @property
    def base(self) -> Reservation | None:
        """The quota to which a pending Workload would add, if it is growth. See `growth.py`."""
        return (self.replaces or self).reservation


@dataclass(slots=True)
class Reservation:
    """The quota that a Workload is charged. A change to it is made by replacing it."""

    info: WorkloadInfo
    queue: ClusterQueueState
    local_queue: LocalQueueState
    usage: Usage
    priority: int
    queued_at: float
    reserved_at: float
    ends_at: float = inf  # By when it will have released its quota. See `timing.py`.
    is_serving: bool = False  # It is not expected to end.
    admitted: bool = False
    # It is evicted, deactivated or being deleted, and is charged only until its pods have stopped.
    is_releasing: bool = False
    # It may not be preempted before this time, which is 0 once it has passed. See `protection.py`.
    protected_until: float = 0
    # An open Trial has taken it off the queue's usage.
    removed_in_trial: bool = False

    @property
    def ending(self) -> Ending:
        return Ending(self.ends_at, self.info.uid, self.queue, self.usage)

    @property
    def beginning(self) -> Ending:
        """When it got its quota, negated, so that the newest Workload sorts first."""
        return Ending(-self.reserved_at, self.info.uid, self.queue, self.usage)

    @property
    def timing(self) -> object:
        """All that advance reservations read of it."""
        return self.ending, self.reserved_at, self.is_serving

    @property
    def victim_rank(self) -> VictimRank:
        return VictimRank(
            not self.is_releasing, self.priority, -self.reserved_at, self.info.uid, self
        )


class VictimRank(NamedTuple):
    """The order of preemption: releasing Workloads, then the lowest priority, then the newest."""

    is_staying: bool
    priority: int
    negated_reserved_at: float
    uid: str
    reservation: Reservation


class Ending(NamedTuple):
    """When a Workload that has a time limit will have released its quota."""

    moment: float
    uid: str
    queue: ClusterQueueState
    usage: Usage


class Victim(NamedTuple):
    """A Workload to preempt, with the reason for its Preempted condition."""

    reservation: Reservation
    reason: str


class PendingPreemption(NamedTuple):
    """What a preemptor will get once its victims have released their quota."""

    assignment: FlavorAssignment
    pod_sets: tuple[PodSetAssignment, ...]
    victims: tuple[Victim, ...]
    # The UID of every Workload that it has preempted since it became pending, with the `releases`
    # that each had at the time.
    evicted: Mapping[str, int]
    # An edit of a queue or a cohort replaces the tree, and then the victims are chosen again.
    tree: CohortTree
    # So they are if it has come to request something else, while its admission was in flight.
    requests: tuple[PodSetRequest, ...]


class FuturePreemptor(NamedTuple):
    """A Workload that waits for the min-run-time of its victims. See `preemption/future.py`."""

    info: WorkloadInfo
    queue: ClusterQueueState
    queued_at: float
    usage: Usage
    victims: tuple[Victim, ...]
    # Says whether it fits in the quota as that is just then, and if asked to, on the nodes too.
    fits: Callable[[bool], bool]

    def keeps_the_same_as(self, other: FuturePreemptor) -> bool:
        return (self.info, self.usage, self.victims) == (other.info, other.usage, other.victims)


class PendingFor(Enum):
    """What the Workloads of an equivalence class wait for."""

    ADMISSION = auto()
    # More pods for work that runs. Each such Workload has a class of its own.
    GROWTH = auto()
    # The end of a backoff, say. The Workloads are counted as pending, but are not evaluated.
    REQUEUE = auto()


class Timing(NamedTuple):
    """The settings by which time limits matter to pending Workloads. See `timing.py`."""

    spec: ClusterQueueSpec  # It has only the admission checks and the default time limit.
    shortest_first: bool
    reserves: bool  # The ClusterQueue makes advance reservations.
    backfills: bool  # Some ClusterQueue of its tree does.


class Wait(NamedTuple):
    """The place of a class in the line for its ClusterQueue's advance reservation."""

    negated_priority: int
    since: float
    queued_at: float
    uid: str
    equivalence_class: EquivalenceClass


class EquivalenceClass:
    """The pending Workloads of one LocalQueue that request the same. See `pending.py`."""

    __slots__ = (
        "growth",
        "key",
        "local_queue",
        "options",
        "pending_for",
        "pending_reason",
        "prospect",
        "ranks",
        "requests",
        "scales_up",
        "trigger",
        "wait",
    )

    def __init__(
        self,
        local_queue: LocalQueueState,
        key: Hashable,
        requests: tuple[PodSetRequest, ...],
        pending_for: PendingFor,
        growth: Growth | None = None,
    ) -> None:
        self.local_queue, self.key = local_queue, key
        self.requests, self.pending_for = requests, pending_for
        self.growth = growth
        # Its Workload has quota already, and so is not counted as pending. A replacement is.
        self.scales_up = growth is not None and growth.in_place
        self.ranks: SortedList[QueueRank[WorkloadInfo]] = SortedList()
        self.trigger = ON_EDIT if pending_for is PendingFor.REQUEUE else EVALUATE_NOW
        # Why its first Workload could not start, or None if it has not been evaluated.
        self.pending_reason: PendingReason | None = None
        # Whether it could ever fit, after the inputs for which `prospects.py` found that.
        self.prospect: tuple[Hashable, bool] | None = None
        # Likewise, what `backfill/options.py` found.
        self.options: tuple[Hashable, Any] | None = None
        self.wait: Wait | None = None

    @property
    def first(self) -> WorkloadInfo:
        return self.ranks[0].info

    @property
    def is_inadmissible(self) -> bool:
        return self.trigger is not EVALUATE_NOW

    @property
    def awaits_first_quota(self) -> bool:
        """Its Workloads have no quota, and are evaluated."""
        return self.pending_for is not PendingFor.REQUEUE and not self.scales_up

    @property
    def waits_for_room(self) -> bool:
        """It is no growth, is evaluated, and has not been found to need an edit."""
        return self.pending_for is PendingFor.ADMISSION and self.trigger != ON_EDIT

    def __iter__(self) -> Iterator[WorkloadInfo]:
        return (rank.info for rank in self.ranks)


@dataclass(slots=True)
class QueueTotals:
    """The running totals of a LocalQueue or a ClusterQueue, for its status and its metrics."""

    pending: int = 0
    inadmissible: int = 0
    reserving: int = 0
    admitted: int = 0
    # What the pending Workloads request, by resource.
    requests: dict[str, int] = field(default_factory=dict)
    reserved_usage: dict[FlavorResource, int] = field(default_factory=dict)
    admitted_usage: dict[FlavorResource, int] = field(default_factory=dict)

    def count_pending(self, eq_class: EquivalenceClass, workloads: int) -> None:
        """Count this many more Workloads of a class, or fewer if the number is negative."""
        if eq_class.scales_up:
            return
        self.pending += workloads
        if eq_class.is_inadmissible:
            self.inadmissible += workloads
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
    """A LocalQueue. It has no `record` if it is missing and Workloads still refer to it."""

    key: Key
    # Why none of its Workloads can be evaluated: it or its ClusterQueue is missing or inactive.
    obstacle: Obstacle | None
    record: LocalQueue | None = None
    # Its ClusterQueue, or None while the LocalQueue is stopped or missing.
    queue: ClusterQueueState | None = None
    history: UsageHistory | None = None
    timing: Timing | None = None  # That by which its Workloads have been ranked.
    classes: dict[Hashable, EquivalenceClass] = field(default_factory=dict)
    totals: QueueTotals = field(default_factory=QueueTotals)

    @property
    def past_usage(self) -> float:
        """The figure by which admission fair sharing orders LocalQueues, the lowest first."""
        return self.history.score(self.record.weight) if self.history and self.record else 0

    def pending_workloads(self) -> Iterator[WorkloadInfo]:
        return (info for eq_class in self.classes.values() for info in eq_class)


@dataclass(slots=True, eq=False)
class Borrower:
    """A ClusterQueue or a cohort that borrows, as it was when its reservations last changed."""

    node: QuotaNode
    share: Share
    share_key: SortKey  # Its place among its siblings under fair sharing.
    first: VictimRank | None  # A ClusterQueue's first Workload in the order of preemption.
    # For a cohort, these three are minus infinity and empty.
    lowest_priority: float
    usage_by_priority: UsageByPriority
    protected_by_priority: UsageByPriority
    # Its highest share without one Workload that uses a flavor's resource, once that is asked.
    final_shares: dict[Hashable, Share] = field(default_factory=dict)


@dataclass(slots=True)
class BorrowerIndex:
    """The borrowers of a tree. Get it from `preemption.borrowers.borrowers_of`, which explains."""

    # The ClusterQueues whose reservations have changed since the rest was brought up to date.
    changed: dict[ClusterQueueState, None] = field(default_factory=dict)
    by_node: dict[QuotaNode, Borrower] = field(default_factory=dict)
    # The children of each cohort that borrow, the highest share first.
    by_share: dict[QuotaNode, SortedList[tuple[SortKey, Borrower]]] = field(
        default_factory=lambda: defaultdict(SortedList)
    )
    # The first Workload of each ClusterQueue that borrows.
    by_rank: SortedList[VictimRank] = field(default_factory=SortedList)
    # The sums of those ClusterQueues' totals.
    usage_by_priority: UsageByPriority = field(default_factory=dict)
    protected_by_priority: UsageByPriority = field(default_factory=dict)
    # What `preemption/reach.py` has worked out from all this.
    answers: dict[Hashable, Any] = field(default_factory=dict)


class CohortTree:
    """The ClusterQueues under one root cohort, or one that has no cohort. They share a cycle."""

    def __init__(self) -> None:
        # The active ClusterQueues that may have a Workload to evaluate.
        self.pending_queues: dict[ClusterQueueState, None] = {}
        # Quota or nodes have been released since the tree's last cycle.
        self.released = False
        self.borrowers = BorrowerIndex()
        self.future_preemptors: dict[ClusterQueueState, FuturePreemptor] = {}
        # The last cycle's evaluations of the heads that stayed, until the tree is next marked due.
        self.evaluations: dict[WorkloadInfo, Any] = {}
        # The ClusterQueues with `pykueue/reserve-after`. The rest is kept only if there are any.
        self.reserving_queues: dict[ClusterQueueState, None] = {}
        self.was_planned = False  # Its advance reservations have been chosen at some time.
        self.endings: SortedList[Ending] = SortedList()
        self.newest_first: SortedList[Ending] = SortedList()  # See `Reservation.beginning`.
        # These change with the quota that its Workloads have, and with that of serving work.
        self.usage_version = self.serving_version = 0

    def count_ending(self, reservation: Reservation, sign: int) -> None:
        self.usage_version += 1
        self.serving_version += reservation.is_serving
        if reservation.ends_at < inf:
            change = self.endings.add if sign > 0 else self.endings.remove
            change(reservation.ending)
        if not reservation.is_serving:
            change = self.newest_first.add if sign > 0 else self.newest_first.remove
            change(reservation.beginning)


class ClusterQueueState(QuotaNode):
    """A ClusterQueue. It has no `record` if it is missing and something still refers to it."""

    kind = "ClusterQueue"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.record: ClusterQueue | None = None
        self.spec = ClusterQueueSpec()
        self.active_condition = MISSING
        self.tree = CohortTree()
        # The index of the resource group that covers each resource.
        self.group_of: dict[str, int] = {}
        self.topology_flavors: frozenset[str] = frozenset()
        # The flavors whose nodes are chosen in a second pass, after a ProvisioningRequest.
        self.delayed_flavors: frozenset[str] = frozenset()
        # Every LocalQueue that names it, stopped or not.
        self.local_queues: dict[LocalQueueState, None] = {}
        self.pending = PendingWorkloads[WorkloadInfo](lambda *_: False)
        self.waits: SortedList[Wait] = SortedList()
        self.reserved_for: WorkloadInfo | None = None  # The one with its advance reservation.
        self.serving_usage: dict[FlavorResource, int] = {}
        self.reservations: SortedList[VictimRank] = SortedList()
        # The usage of the Workloads that may be preempted now, and of those that may be once they
        # have had their min-run-time. Non-preemptible Workloads are in neither.
        self.usage_by_priority: UsageByPriority = {}
        self.protected_by_priority: UsageByPriority = {}
        # Its pending Workloads that have a PendingPreemption.
        self.preemptors: dict[WorkloadInfo, None] = {}
        self.totals = QueueTotals()
        # A head that waits and is not a preemptor. Its pending reason goes when it is overtaken.
        self.blocked_head: WorkloadInfo | None = None
        # The pending reason of the Workloads that are not evaluated because the head waits.
        self.reason_behind_head: PendingReason | None = None
        # How many of its preemptors were skipped in its last cycle.
        self.skipped_preemptions = 0

    @property
    def allows_preemption(self) -> bool:
        reclaims = self.parent is not None and self.spec.reclaim_within_cohort != "Never"
        return reclaims or self.spec.within_cluster_queue != "Never"

    def classes(self) -> list[EquivalenceClass]:
        """Return the equivalence classes of its LocalQueues, leaving out the stopped ones."""
        running = (each for each in self.local_queues if each.queue)
        return [eq_class for local_queue in running for eq_class in local_queue.classes.values()]

    def sort_key(self, info: WorkloadInfo) -> tuple[float, QueueRank[WorkloadInfo] | None]:
        """Return the key that sorts its pending Workloads into queue order."""
        eq_class, rank = info.equivalence_class, info.rank
        user = self.pending.usage_of(rank, eq_class.local_queue) if eq_class and rank else None
        return user.past_usage if user else 0, rank

    def in_order_of_past_usage(self, victims: Iterator[Reservation]) -> Iterator[Reservation]:
        """Under admission fair sharing, move up the victims whose LocalQueue has used most."""
        if not self.pending.by_usage:
            return victims
        return iter(
            sorted_in_turns(
                victims, key=lambda each: (not each.is_releasing, -each.local_queue.past_usage)
            )
        )


@dataclass(slots=True)
class Changes:
    """The objects whose pending reason or report may have changed. Workloads go by UID."""

    workloads: set[str] = field(default_factory=set)
    cluster_queues: set[str] = field(default_factory=set)
    local_queues: set[Key] = field(default_factory=set)
    cohorts: set[str] = field(default_factory=set)
