"""The order in which the nominations of one cycle are processed.

Without fair sharing it is a plain sort: those that borrow from the fewest levels of cohorts first,
then by priority, then by age.

With fair sharing it is a tournament, as in Kueue. Each cohort compares its children by the share
that each would have with its next nomination admitted, and passes on the nomination of the child
with the lowest. Under FairSharingPrioritizeNonBorrowing, a child that would not borrow goes first
whatever its share. For example, cohort `lab` has the children `research` and `serving`, and
`research` has the queues `speech` and `vision`. The heads of `speech` and `vision` compete by the
shares of those queues. The winner then competes with the head of `serving`, by the shares of
`research` and `serving`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter
from typing import TypeAlias

from pykueue.api.settings import Settings
from pykueue.core.turns import yielding
from pykueue.scheduling.cache.pending import QueueRank
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass, WorkloadInfo
from pykueue.scheduling.evaluator import Evaluation, Evaluator
from pykueue.scheduling.quota import QuotaNode, Share
from pykueue.scheduling.trial import Trial

_QueueOrder: TypeAlias = tuple[int, float, str]


@dataclass(slots=True, eq=False)
class Nomination:
    """A head that has been evaluated, and goes on to be processed."""

    info: WorkloadInfo
    equivalence_class: EquivalenceClass
    rank: QueueRank[WorkloadInfo]
    queue: ClusterQueueState
    evaluator: Evaluator
    evaluation: Evaluation
    # True for a head that cannot start, and keeps the rest of its StrictFIFO queue waiting.
    blocks_queue: bool = False
    # The nominations that are processed before this one, whatever the order says.
    processed_after: list["Nomination"] = field(default_factory=list)
    # True for a preemptor that only earmarks its room in this cycle, because its queue may have
    # Workloads of a higher priority that are yet to be evaluated.
    gives_way: bool = False


def in_order(nominations: Iterable[Nomination], settings: Settings) -> Iterator[Nomination]:
    """Yield the nominations in order.

    Process each before taking the next, since under fair sharing that changes the order of the
    rest.
    """
    if not settings.fair_sharing:

        def key(nomination: Nomination) -> tuple[int, _QueueOrder]:
            height = nomination.evaluation.assignment.borrow_height
            return height, _queue_order(nomination, settings)

        return iter(sorted(nominations, key=key))
    of_queue: dict[QuotaNode, list[Nomination]] = {}
    below: dict[QuotaNode | None, dict[QuotaNode, None]] = {}
    for nomination in nominations:
        of_queue.setdefault(nomination.queue, []).append(nomination)
        for node in nomination.queue.path():
            below.setdefault(node.parent, {})[node] = None
    return _Tournament(of_queue, below, settings).winners(None)


def _queue_order(nomination: Nomination, settings: Settings) -> _QueueOrder:
    rank = nomination.rank
    by_priority = settings.enabled("PrioritySortingWithinCohort")
    return rank.negated_priority if by_priority else 0, rank.queued_at, rank.uid


@dataclass(slots=True)
class _Tournament:
    """The order under fair sharing. `below` has the children of each node that lead to a
    nomination.
    """

    of_queue: Mapping[QuotaNode, list[Nomination]]
    below: Mapping[QuotaNode | None, Iterable[QuotaNode]]
    settings: Settings

    def winners(self, node: QuotaNode | None) -> Iterator[Nomination]:
        """Yield the nominations under a node, in order. The node None stands above all roots."""
        if node and node in self.of_queue:
            return iter(self.of_queue[node])
        # `merge` scores a child's next nomination only after the previous one has been processed,
        # which is also the only time that the child's share changes.
        streams = map(self._scored, self.below.get(node, ()))
        return map(itemgetter(1), merge(*streams, key=itemgetter(0)))

    def _scored(
        self, child: QuotaNode
    ) -> Iterator[tuple[tuple[bool, Share, _QueueOrder], Nomination]]:
        """Yield a child's nominations, each with the key by which the child's parent orders it."""
        nominal_first = self.settings.enabled("FairSharingPrioritizeNonBorrowing")
        for nomination in yielding(self.winners(child)):
            usage = nomination.evaluation.assignment.usage
            with Trial() as trial:
                trial.apply(nomination.queue.charge, usage)
                borrows = nominal_first and child.parent is not None and child.borrows_any(usage)
                share = child.share()
            yield (borrows, share, _queue_order(nomination, self.settings)), nomination
