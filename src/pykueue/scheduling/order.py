"""The order in which the heads of one cycle are served."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter

from pykueue.api.settings import Settings
from pykueue.scheduling.cache.pending import EquivalenceClass, QueueRank
from pykueue.scheduling.cache.quota import QuotaNode, Share
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.evaluator import Evaluation, Evaluator
from pykueue.scheduling.trial import Trial


@dataclass(slots=True, eq=False)
class Nomination:
    info: WorkloadInfo
    equivalence_class: EquivalenceClass
    rank: QueueRank
    queue: ClusterQueueState
    evaluator: Evaluator
    evaluation: Evaluation
    served_after: list["Nomination"] = field(
        default_factory=list
    )  # go first, whatever the order says
    yields: bool = False  # to Workloads of its own queue that outrank it and are yet to be judged


def in_order(nominations: Iterable[Nomination], settings: Settings) -> Iterator[Nomination]:
    """Under fair sharing, each is chosen only once those before it have been served."""
    if not settings.fair_sharing:
        return iter(
            sorted(
                nominations,
                key=lambda c: (c.evaluation.assignment.borrow_height, _queue_order(c, settings)),
            )
        )
    of_queue: dict[QuotaNode, list[Nomination]] = {}
    below: dict[QuotaNode | None, dict[QuotaNode, None]] = {}
    for nomination in nominations:
        of_queue.setdefault(nomination.queue, []).append(nomination)
        for node in nomination.queue.path():
            below.setdefault(node.parent, {})[node] = None
    return _Tournament(of_queue, below, settings).winners(None)


def _queue_order(nomination: Nomination, settings: Settings) -> tuple[int, float, str]:
    urgency, since, uid, _ = nomination.rank
    return urgency if settings.enabled("PrioritySortingWithinCohort") else 0, since, uid


@dataclass(slots=True)
class _Tournament:
    """Each cohort sends up the head of whichever child would have the lowest share with it."""

    of_queue: Mapping[QuotaNode, list[Nomination]]
    below: Mapping[QuotaNode | None, Iterable[QuotaNode]]
    settings: Settings

    def winners(self, node: QuotaNode | None) -> Iterator[Nomination]:
        if node and node in self.of_queue:
            return iter(self.of_queue[node])
        # A child's share moves only when one of its own is served, and that is when merge asks.
        streams = map(self._scored, self.below.get(node, ()))
        return map(itemgetter(1), merge(*streams, key=itemgetter(0)))

    def _scored(
        self, child: QuotaNode
    ) -> Iterator[tuple[tuple[bool, Share, tuple[int, float, str]], Nomination]]:
        favours_owners = self.settings.enabled("FairSharingPrioritizeNonBorrowing")
        for nomination in self.winners(child):
            usage = nomination.evaluation.assignment.usage
            with Trial() as trial:
                trial.apply(nomination.queue.charge, usage)
                borrows = favours_owners and child.parent is not None and child.borrows_any(usage)
                share = child.share()
            yield (borrows, share, _queue_order(nomination, self.settings)), nomination
