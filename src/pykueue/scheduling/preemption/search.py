"""What both kinds of victim search share: who may be evicted, and trying out their absence.

As in Kueue, a search is greedy and has two phases. It takes candidates off the totals, one at a
time, until the preemptor fits. Then it puts back, in reverse order, each one that proves not to be
needed. So no victim could be spared, though another set might have been smaller.

For example, a preemptor lacks 4 CPUs, and the candidates have 1, 1 and 4. The first phase takes all
three. The second puts back both small ones, which leaves one victim.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pykueue.api.records.workload import Usage
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    Reservation,
    Victim,
    WorkloadInfo,
    add_amounts,
)
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.trial import Trial

# The reasons of the Preempted condition.
IN_QUEUE = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"

SOME_DAY = sys.float_info.max
"""A time at which every min-run-time is over. Non-preemptible Workloads are still protected."""


class Preemptor(NamedTuple):
    """What the preemption policies need to know of the pending Workload."""

    queue: ClusterQueueState
    priority: int
    queued_at: float
    may_borrow: bool = True
    # To ask what it could evict at a later time, when the protections before that have ended.
    later: float = 0
    base: WorkloadInfo | None = None  # Growth never evicts the Workload that it adds to.

    def evictable_in_own_queue(self) -> Usage:
        """Return the usage of all the Workloads in its own ClusterQueue that it may evict.

        For a later time, or for growth, the result may be too high.
        """
        queue, policy = self.queue, self.queue.spec.within_cluster_queue
        total: dict[FlavorResource, int] = {}
        if policy == "Never":
            return total
        totals = [queue.usage_by_priority, queue.protected_by_priority if self.later else {}]
        has_equals = False
        for by_priority in totals:
            has_equals |= self.priority in by_priority
            for priority, usage in by_priority.items():
                if priority < self.priority:
                    add_amounts(total, usage)
        if policy != "LowerPriority" and has_equals:
            for is_staying in (False, True):
                equals = (is_staying, self.priority), (is_staying, self.priority + 1)
                for rank in yielding(queue.reservations.irange(*equals)):  # type: ignore[arg-type]
                    other = rank.reservation
                    if other.queued_at > self.queued_at and other.protected_until <= self.later:
                        add_amounts(total, other.usage)
        return total


class NodeTest(NamedTuple):
    """The test of whether a preemptor's pods fit on the nodes as they are now."""

    nodes: TopologyCache
    passes: Callable[[], bool]


def remove(trial: Trial, reservation: Reservation, nodes: TopologyCache | None = None) -> None:
    """Until the trial ends, take a Workload off its queue's usage, and off `nodes` if given."""
    trial.apply(_count, reservation, -1)
    if nodes:
        nodes.try_usage(trial, reservation.info.uid, -1)


def put_back(trial: Trial, reservation: Reservation, nodes: TopologyCache | None = None) -> None:
    """Until the trial ends, count again a Workload that this trial or an outer one removed."""
    trial.apply(_count, reservation, +1)
    if nodes:
        nodes.try_usage(trial, reservation.info.uid, +1)


def _count(reservation: Reservation, sign: int) -> None:
    reservation.queue.charge(reservation.usage, sign)
    reservation.removed_in_trial = sign < 0


@dataclass(slots=True)
class VictimSearch:
    """The state of one search, which has `trial` to itself.

    A victim is off the live totals from when it is taken until the trial ends. `usage` is all that
    the preemptor requests. A candidate must use some flavor and resource in `needs_preemption`.
    """

    trial: Trial
    preemptor: Preemptor
    usage: Usage
    needs_preemption: Collection[FlavorResource]
    node_test: NodeTest | None = None
    # Says whether advance reservations leave the usage to the preemptor, as the totals are now.
    is_allowed: Callable[[], bool] | None = None
    victims: list[Victim] = field(default_factory=list)

    def candidates(self, queue: ClusterQueueState) -> Iterator[Reservation]:
        """Yield the Workloads of a ClusterQueue that the preemptor may evict.

        They come in `VictimRank` order, except under admission fair sharing. The queue may be
        stopped or inactive, since what it has borrowed still counts. Protected Workloads are left
        out.
        """
        own, spec = queue is self.preemptor.queue, self.preemptor.queue.spec
        policy = spec.within_cluster_queue if own else spec.reclaim_within_cohort
        if policy == "Never" or not (queue.usage_by_priority or self.preemptor.later):
            return iter(())
        return queue.in_order_of_past_usage(self._allowed(queue, policy))

    def _allowed(self, queue: ClusterQueueState, policy: str) -> Iterator[Reservation]:
        priority, queued_at = self.preemptor.priority, self.preemptor.queued_at
        needs_preemption, later = set(self.needs_preemption), self.preemptor.later
        base = self.preemptor.base
        for rank in queue.reservations:
            yield_point()
            reservation = rank.reservation
            if policy != "Any" and rank.priority >= priority:
                if rank.is_staying and (rank.priority > priority or policy == "LowerPriority"):
                    return  # All that follow have at least this priority.
                newer = rank.priority == priority and reservation.queued_at > queued_at
                if policy == "LowerPriority" or not newer:
                    continue
            if reservation.protected_until > later or reservation.removed_in_trial:
                continue
            if not needs_preemption.isdisjoint(reservation.usage) and reservation.info is not base:
                yield reservation

    def take(self, reservation: Reservation, reason: str) -> None:
        """Make a candidate a victim."""
        remove(self.trial, reservation, self._nodes)
        self.victims.append(Victim(reservation, reason))

    def fits(self, may_borrow: bool = True) -> bool:
        """Say whether the preemptor fits without the victims that are taken so far."""
        queue = self.preemptor.queue
        return (
            queue.has_room(self.usage)
            and (may_borrow or not any(queue.borrows(*each) for each in self.usage.items()))
            and (self.is_allowed is None or self.is_allowed())
            and (self.node_test is None or self.node_test.passes())
        )

    def drop_unneeded(
        self, may_borrow: bool = True, needed: Callable[[], bool] = lambda: False
    ) -> None:
        """Put back each victim that the preemptor can do without, the last taken first.

        `needed` is asked with a victim put back, and can insist on it for a reason other than room.
        """
        # The last victim made the preemptor fit, so it is needed for certain.
        for index in range(len(self.victims) - 2, -1, -1):
            yield_point()
            victim, savepoint = self.victims.pop(index), self.trial.savepoint()
            put_back(self.trial, victim.reservation, self._nodes)
            if not self.fits(may_borrow) or needed():
                self.trial.roll_back(savepoint)
                self.victims.insert(index, victim)

    def start_over(self) -> None:
        """Put back every victim."""
        self.trial.roll_back(0)
        self.victims = []

    @property
    def _nodes(self) -> TopologyCache | None:
        return self.node_test.nodes if self.node_test else None
