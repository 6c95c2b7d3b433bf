"""What both kinds of victim search share: who may be evicted, and trying out their absence."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pykueue.api.records.workload import Usage
from pykueue.scheduling.cache.quota import FlavorResource
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.trial import Trial

IN_QUEUE = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"


class Victim(NamedTuple):
    reservation: Reservation
    reason: str


class Preemptor(NamedTuple):
    queue: ClusterQueueState
    priority: int
    queued_at: float


class NodeTest(NamedTuple):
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
    """Victims are off the live totals from when they are taken until `trial` ends."""

    trial: Trial
    preemptor: Preemptor
    usage: Usage
    needs_preemption: Collection[FlavorResource]
    node_test: NodeTest | None = None
    victims: list[Victim] = field(default_factory=list)

    def candidates(self, queue: ClusterQueueState) -> Iterator[Reservation]:
        """Those of a queue that the preemptor's policy lets it evict, the most exposed first.

        The queue may be stopped or inactive: what it has borrowed still counts, so it is owed.
        """
        own, spec = queue is self.preemptor.queue, self.preemptor.queue.spec
        policy = spec.within_cluster_queue if own else spec.reclaim_within_cohort
        if policy == "Never":
            return iter(())
        found = self._allowed(queue, policy)
        if queue.pending.by_usage:
            return iter(
                sorted(
                    found, key=lambda each: (not each.is_releasing, -each.local_queue.past_usage)
                )
            )
        return found

    def _allowed(self, queue: ClusterQueueState, policy: str) -> Iterator[Reservation]:
        _, priority, queued_at = self.preemptor
        needs_preemption = set(self.needs_preemption)
        for staying, their_priority, _, _, reservation in queue.reservations:
            if policy != "Any" and their_priority >= priority:
                if staying and (their_priority > priority or policy == "LowerPriority"):
                    return
                newer = their_priority == priority and reservation.queued_at > queued_at
                if policy == "LowerPriority" or not newer:
                    continue
            if not (reservation.removed_in_trial or needs_preemption.isdisjoint(reservation.usage)):
                yield reservation

    def take(self, reservation: Reservation, reason: str) -> None:
        remove(self.trial, reservation, self._nodes)
        self.victims.append(Victim(reservation, reason))

    def fits(self, may_borrow: bool = True) -> bool:
        queue = self.preemptor.queue
        return (
            queue.has_room(self.usage)
            and (may_borrow or not any(queue.borrows(*each) for each in self.usage.items()))
            and (self.node_test is None or self.node_test.passes())
        )

    def drop_unneeded(
        self, may_borrow: bool = True, needed: Callable[[], bool] = lambda: False
    ) -> None:
        """Put back, the last taken first, each victim that the preemptor can do without."""
        for index in range(len(self.victims) - 2, -1, -1):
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
