"""What both kinds of victim search share: who may be evicted, and trying out their absence."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pykueue.api.records.workload import Usage
from pykueue.scheduling.quota import Slot
from pykueue.scheduling.state import Holding, Queue
from pykueue.scheduling.topology.cache import TopologyCache

IN_QUEUE = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"


class Victim(NamedTuple):
    holding: Holding
    reason: str


class Preemptor(NamedTuple):
    queue: Queue
    priority: int
    queued_at: float


class NodeTest(NamedTuple):
    nodes: TopologyCache
    passes: Callable[[], bool]


def lift(holding: Holding, lifted: bool = True, nodes: TopologyCache | None = None) -> None:
    """Take a Workload out of the totals for a simulation, or put it back."""
    holding.lifted = lifted
    holding.queue.charge(holding.usage, -1 if lifted else 1)
    if nodes:
        (nodes.lift if lifted else nodes.restore)(holding.entry.uid)


@dataclass(slots=True)
class Search:
    """Works on the live totals. Call `restore` before anything else reads them."""

    preemptor: Preemptor
    usage: Usage
    contested: Collection[Slot]
    node_test: NodeTest | None = None
    victims: list[Victim] = field(default_factory=list)

    def candidates(self, queue: Queue) -> Iterator[Holding]:
        """Those of a queue that the preemptor's policy lets it evict, the most exposed first.

        The queue may be stopped or inactive: what it has borrowed still counts, so it is owed.
        """
        own, spec = queue is self.preemptor.queue, self.preemptor.queue.spec
        policy = spec.within_cluster_queue if own else spec.reclaim_within_cohort
        if policy == "Never":
            return iter(())
        found = self._allowed(queue, policy)
        if queue.backlog.by_usage:
            return iter(sorted(found, key=lambda each: (not each.leaving, -each.local.score)))
        return found

    def _allowed(self, queue: Queue, policy: str) -> Iterator[Holding]:
        _, priority, queued_at = self.preemptor
        contested = set(self.contested)
        for staying, their_priority, _, _, holding in queue.holders:
            if policy != "Any" and their_priority >= priority:
                if staying and (their_priority > priority or policy == "LowerPriority"):
                    return
                newer = their_priority == priority and holding.queued_at > queued_at
                if policy == "LowerPriority" or not newer:
                    continue
            if not (holding.lifted or contested.isdisjoint(holding.usage)):
                yield holding

    def take(self, holding: Holding, reason: str) -> None:
        self._lift(holding, True)
        self.victims.append(Victim(holding, reason))

    def fits(self, may_borrow: bool = True) -> bool:
        queue = self.preemptor.queue
        return (
            queue.has_room(self.usage)
            and (may_borrow or not any(queue.borrows(*each) for each in self.usage.items()))
            and (self.node_test is None or self.node_test.passes())
        )

    def spare(self, may_borrow: bool = True, needed: Callable[[], bool] = lambda: False) -> None:
        """Put back, the last taken first, each victim that the preemptor can do without."""
        for index in range(len(self.victims) - 2, -1, -1):
            victim = self.victims.pop(index)
            self._lift(victim.holding, False)
            if not self.fits(may_borrow) or needed():
                self._lift(victim.holding, True)
                self.victims.insert(index, victim)

    def restore(self) -> tuple[Victim, ...]:
        victims, self.victims = tuple(self.victims), []
        for victim in victims:
            self._lift(victim.holding, False)
        return victims

    def _lift(self, holding: Holding, lifted: bool) -> None:
        lift(holding, lifted, self.node_test.nodes if self.node_test else None)
