"""What the scheduler keeps about each Workload, LocalQueue, ClusterQueue and cohort tree."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from sortedcontainers import SortedList

from pykueue.api.decisions import Activity, Decision, Evict, Wait
from pykueue.api.demand import PodDemand
from pykueue.api.objects import Key
from pykueue.api.records.queues import ClusterQueue, ClusterQueueSpec, LocalQueue
from pykueue.api.records.workload import Usage, Workload
from pykueue.scheduling.backlog import Backlog, Lane, Rank
from pykueue.scheduling.quota import QuotaNode, Slot
from pykueue.scheduling.reasons import Obstacle
from pykueue.scheduling.usage_history import UsageHistory

if TYPE_CHECKING:
    from pykueue.scheduling.judge import Verdict

K = TypeVar("K")

MISSING = Activity(False, "ClusterQueueDoesNotExist", "it does not exist")


def add_amounts(totals: dict[K, int], amounts: Mapping[K, int], times: int = 1) -> None:
    for key, amount in amounts.items():
        totals[key] = totals.get(key, 0) + amount * times
        if not totals[key]:
            del totals[key]


@dataclass(slots=True, eq=False)
class Entry:
    """A Workload. It may hold quota, wait in a lane, do neither, or (to grow) do both."""

    workload: Workload
    demand: tuple[PodDemand, ...]
    held: bool
    decision: Decision | None = None  # made, and not yet settled
    decided_at: float = 0
    holding: Holding | None = None
    lane: Lane | None = None
    rank: Rank | None = None
    wait: Wait | None = None  # in place of its lane's
    claim: Claim | None = None
    doom: Evict | None = None  # to be decided once `decision` is settled
    runs: int = 0  # how often it has given quota back
    tries: int = 0  # at preempting
    apart: bool = False  # it waits in a lane of its own
    # Its victims (True) and its other preemptors; None if it never had either.
    foes: dict[Entry, bool] | None = None

    @property
    def uid(self) -> str:
        return self.workload.meta.uid


@dataclass(slots=True)
class Holding:
    """The quota that a Workload is charged."""

    entry: Entry
    queue: Queue
    local: Local
    usage: Usage
    priority: int
    queued_at: float
    reserved_at: float
    admitted: bool = False
    leaving: bool = False
    lifted: bool = False  # taken out of the totals, for the length of a simulation

    @property
    def exposure(self) -> Exposure:
        return not self.leaving, self.priority, -self.reserved_at, self.entry.uid, self


Exposure: TypeAlias = tuple[bool, int, float, str, Holding]
"""Sorts first those who are preempted first."""


class Claim(NamedTuple):
    """A preemptor's right to the room that its victims are leaving."""

    verdict: Verdict
    # All that it has preempted in this wait, who never overtake it, with their `runs` at the time.
    displaced: Mapping[str, int]
    tree: Tree  # an edit replaces the tree, and so voids the verdict


@dataclass(slots=True)
class Tally:
    """The running totals of a queue."""

    pending: int = 0
    parked: int = 0
    reserving: int = 0
    admitted: int = 0
    requests: dict[str, int] = field(default_factory=dict)
    reserved_usage: dict[Slot, int] = field(default_factory=dict)
    admitted_usage: dict[Slot, int] = field(default_factory=dict)

    def count_waiting(self, lane: Lane, workloads: int) -> None:
        if not lane.grows:
            self.pending += workloads
            self.parked += workloads * lane.is_parked
            for ask in lane.asks:
                add_amounts(self.requests, ask.demand.quota, ask.pods * workloads)

    def count_holding(self, holding: Holding, sign: int) -> None:
        self.reserving += sign
        add_amounts(self.reserved_usage, holding.usage, sign)
        if holding.admitted:
            self.admitted += sign
            add_amounts(self.admitted_usage, holding.usage, sign)


@dataclass(slots=True, eq=False)
class Local:
    """A LocalQueue, or the name of one that Workloads refer to."""

    key: Key
    obstacle: Obstacle | None  # why nothing in it can be judged
    record: LocalQueue | None = None
    queue: Queue | None = None  # the one that it feeds, unless it is stopped
    history: UsageHistory | None = None
    lanes: dict[Hashable, Lane] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    @property
    def score(self) -> float:
        """Under admission fair sharing, the lowest is served first."""
        return self.history.score(self.record.weight) if self.history and self.record else 0

    def entries(self) -> Iterator[Entry]:
        return (entry for lane in self.lanes.values() for entry in lane)


class Tree:
    """ClusterQueues that share quota, and so are scheduled together."""

    def __init__(self) -> None:
        self.waiting: dict[Queue, None] = {}  # active queues that may have something to judge
        self.released = False  # since its last cycle


class Queue(QuotaNode):
    """A ClusterQueue, or the name of one that something refers to."""

    kind = "ClusterQueue"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.record: ClusterQueue | None = None
        self.spec = ClusterQueueSpec()
        self.group_of: dict[str, int] = {}  # the index of each resource's group
        self.topology_flavors: frozenset[str] = frozenset()
        self.delayed_flavors: frozenset[str] = frozenset()  # nodes are chosen after provisioning
        self.activity = MISSING
        self.tree = Tree()
        self.locals: dict[Local, None] = {}  # all that name it, stopped or not
        self.backlog = Backlog()
        self.holders: SortedList[Exposure] = SortedList()
        self.claimants: dict[Entry, None] = {}
        self.tally = Tally()
        self.stall: Wait | None = None  # for those that are not judged while its head is stuck
        self.stalled: Entry | None = None  # that head, unless it is a claimant
        self.skipped_preemptions = 0

    @property
    def preempts(self) -> bool:
        reclaims = self.parent is not None and self.spec.reclaim_within_cohort != "Never"
        return reclaims or self.spec.within_cluster_queue != "Never"

    def lanes(self) -> list[Lane]:
        return [lane for local in self.locals if local.queue for lane in local.lanes.values()]

    def order(self, entry: Entry) -> tuple[float, Rank | None]:
        return entry.lane.local.score if entry.lane and self.backlog.by_usage else 0, entry.rank


@dataclass(slots=True)
class Changes:
    """Whose `wait` or report may differ from when it was last taken."""

    workloads: set[str] = field(default_factory=set)
    cluster_queues: set[str] = field(default_factory=set)
    local_queues: set[Key] = field(default_factory=set)
    cohorts: set[str] = field(default_factory=set)
