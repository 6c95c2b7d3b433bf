"""What the advance reservations keep from one pending Workload.

A reservation does not bind a Workload that

- has a higher priority,
- ends by the reserved start,
- is in another ClusterQueue, and is owed the quota (`is_owed`), or
- is in another ClusterQueue, and is ahead in the line for borrowed quota (`_is_ahead`).

A Workload that is bound gets only what is spare, of quota and on nodes. One that is not bound is
still kept off the held nodes if it fits elsewhere.

The pending Workloads are searched with these rules as a test (`RankedList.find`). So what they
refuse to one Workload, they must refuse to each later one of its queue that is as large and long.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from pykueue.api.records.workload import Usage
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.cache.holds import HeldNodes
from pykueue.scheduling.cache.pending import QueueRank
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.quota import FlavorResource, QuotaNode, Share
from pykueue.scheduling.topology.node_usage import UsageEntry


@dataclass(slots=True)
class TreeReservations:
    """The reservations of one tree of cohorts."""

    fair_sharing: bool
    by_queue: dict[ClusterQueueState, AdvanceReservation] = field(default_factory=dict)
    # The outline of each that has held a Workload back since the tree's last requeue.
    in_effect: dict[ClusterQueueState, Hashable] = field(default_factory=dict)
    # Until when others may use each one's room. See `WorkloadHolds._gap_ends_at`.
    gaps: dict[ClusterQueueState, float] = field(default_factory=dict)


class MoreQuota:
    """More quota for a ClusterQueue. It is valid while the usage stays as it is."""

    __slots__ = ("_change", "_covering", "_fair_sharing", "_queue", "_shares", "borrows")

    def __init__(
        self, queue: ClusterQueueState, fr: FlavorResource, more: int, *, fair_sharing: bool
    ) -> None:
        self._queue, self._change, self._fair_sharing = queue, {fr: more}, fair_sharing
        self._covering = queue.nearest_covering(fr, more)
        self.borrows = self._covering is not queue
        self._shares: dict[QuotaNode, Share] = {}  # by the cohort in which its branch competes

    def is_owed(self, reservation: AdvanceReservation) -> bool:
        """Say whether the queue has a right to the quota, whatever another has reserved.

        It has while it stays within its own quota, or that of a cohort which the other is not in.
        Under fair sharing it also has while its share stays at or below what the other's will be.
        """
        if self._covering not in reservation.path:
            return True
        if not self._fair_sharing or self._queue is reservation.queue:
            return False
        shared = reservation.shared_with(self._queue)
        if shared not in self._shares:
            branch = next(node for node in self._queue.path() if node.parent is shared)
            self._shares[shared] = branch.share(self._change)
        return self._shares[shared] <= reservation.share_of(shared)


def is_owed(
    queue: ClusterQueueState,
    fr: FlavorResource,
    more: int,
    reservation: AdvanceReservation,
    *,
    fair_sharing: bool,
) -> bool:
    return MoreQuota(queue, fr, more, fair_sharing=fair_sharing).is_owed(reservation)


class WorkloadHolds:
    """See `cache/holds.py`. It serves one evaluation, and the rest of that cycle."""

    __slots__ = ("_ends_at", "_margins", "_now", "_on_nodes", "_own", "_queue", "_rank", "_tree")

    def __init__(
        self,
        tree: TreeReservations,
        on_nodes: Sequence[AdvanceReservation],
        queue: ClusterQueueState,
        rank: QueueRank[WorkloadInfo],
        now: float,
        duration: float,
    ) -> None:
        self._tree, self._on_nodes, self._queue, self._rank = tree, on_nodes, queue, rank
        # A time limit counts from the time of the admission, which is stored in whole seconds.
        self._now, self._ends_at = now, int(now) + (duration or inf)
        own = tree.by_queue.get(queue)
        self._own = own if own and own.info is rank.info else None
        # For each amount that was allowed, how much more would have been.
        self._margins: dict[tuple[FlavorResource, int], float] = {}

    def end_at(self, moment: float) -> None:
        self._ends_at = moment

    def held_in(self, fr: FlavorResource, amount: int, evicted: int = 0) -> str:
        reservation = next(self.in_the_way(fr, amount, evicted), None)
        return reservation.queue.name if reservation else ""

    def in_the_way(
        self, fr: FlavorResource, amount: int, evicted: int = 0
    ) -> Iterator[AdvanceReservation]:
        """Yield the reservations that keep an amount from the Workload."""
        queue, priority, margin = self._queue, -self._rank.negated_priority, inf
        request = MoreQuota(queue, fr, amount - evicted, fair_sharing=self._tree.fair_sharing)
        for reservation in self._rivals(borrows=request.borrows) if amount else ():
            if priority > reservation.priority:
                continue
            if request.is_owed(reservation):
                # Within a cohort below the shared one, its siblings are owed the same quota.
                if queue.parent not in reservation.path:
                    margin = min(margin, 0)
            elif fr in reservation.usage and self._binds(reservation):
                spare = reservation.spare(queue, fr)
                if amount <= spare:
                    margin = min(margin, spare - amount)
                elif self._ends_at > self._gap_ends_at(reservation):
                    self._note(reservation)
                    yield reservation
            elif len(reservation.choices) > 1 and self._binds(reservation):
                margin = -1  # Any admission before this one may move the plan to this flavor.
        if not evicted:
            self._margins[fr, amount] = margin

    def allow_beside(self, usage: Usage, taken: Usage) -> bool:
        return all(taken.get(fr, 0) <= self._margins.get((fr, n), 0) for fr, n in usage.items())

    def on_nodes(self, usage: Usage, *, preempts: bool) -> HeldNodes:
        # Equal Workloads share one plan, and its nodes are held once.
        forbidden: dict[int, list[UsageEntry]] = {}
        avoided: dict[int, list[UsageEntry]] = {}
        held_in = ""
        for reservation, is_forbidden in self.node_reservations(usage):
            assert reservation.nodes
            # What a victim frees now, the reserved Workload may have counted on for its start.
            entries = reservation.nodes.slots if preempts else reservation.nodes.held
            (forbidden if is_forbidden else avoided)[id(entries)] = entries
            if is_forbidden:
                self._note(reservation)
                held_in = held_in or reservation.queue.name
        return HeldNodes(
            [entry for entries in forbidden.values() for entry in entries],
            [entry for key, each in avoided.items() if key not in forbidden for entry in each],
            held_in,
        )

    def node_reservations(self, usage: Usage) -> Iterator[tuple[AdvanceReservation, bool]]:
        """Yield the reservations whose nodes the Workload keeps off, and whether it has to."""
        for reservation in self._on_nodes:
            is_behind = self._own and self._own.precedence <= reservation.precedence
            if not (is_behind or self._ends_at <= reservation.start < UNKNOWN):
                yield (
                    reservation,
                    reservation.queue.tree is self._queue.tree
                    and self._binds(reservation)
                    and not all(self._is_owed(reservation, *each) for each in usage.items()),
                )

    def _rivals(self, *, borrows: bool) -> Iterator[AdvanceReservation]:
        """Yield the reservations that may bind the Workload, with its own queue's first."""
        by_queue = self._tree.by_queue
        if (ours := by_queue.get(self._queue)) and not self._own:
            yield ours
        if borrows:
            yield from (each for each in by_queue.values() if each is not ours)

    def _binds(self, reservation: AdvanceReservation) -> bool:
        return not (
            -self._rank.negated_priority > reservation.priority
            or self._ends_at <= reservation.start < UNKNOWN
            or (reservation.queue is not self._queue and self._is_ahead(reservation))
        )

    def _is_owed(self, reservation: AdvanceReservation, fr: FlavorResource, more: int) -> bool:
        return is_owed(self._queue, fr, more, reservation, fair_sharing=self._tree.fair_sharing)

    def _is_ahead(self, other: AdvanceReservation) -> bool:
        """Say whether the Workload came first, for quota that belongs to neither queue.

        Otherwise a queue with a backlog would get all that the cohort has to lend.
        """
        if self._own:
            return self._own.precedence < other.precedence
        settings, theirs = self._queue.spec.annotations, other.precedence
        return (
            settings.reserve_after is None
            and not settings.shortest_first
            and theirs.borrows
            and self._rank.negated_priority == theirs.negated_priority
            and self._rank.queued_at < theirs.queued_since
        )

    def _gap_ends_at(self, reservation: AdvanceReservation) -> float:
        """Return the start of an earlier reservation that keeps this one's room idle, or `NOW`."""
        gaps, queue, rank = self._tree.gaps, reservation.queue, reservation.info.rank
        if queue not in gaps:
            gaps[queue] = NOW
            if reservation.start == NOW and rank:
                theirs = WorkloadHolds(self._tree, (), queue, rank, self._now, rank.duration)
                # It must borrow these amounts whatever else ends, so it is never owed them.
                borrowed = (
                    (fr, amount)
                    for fr, amount in reservation.usage.items()
                    if amount > queue.subtree_quota.get(fr, 0)
                )
                first = next((r for each in borrowed for r in theirs.in_the_way(*each)), None)
                gaps[queue] = first.start if first and first.start != UNKNOWN else NOW
        return gaps[queue]

    def _note(self, reservation: AdvanceReservation) -> None:
        if reservation.queue not in self._tree.in_effect:
            self._tree.in_effect[reservation.queue] = reservation.outline
