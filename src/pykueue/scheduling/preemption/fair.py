"""Choosing victims under fair sharing: from the highest share, if that makes the shares more even.

The search goes down the tree of cohorts, always to the child with the highest share, and takes the
next candidate of the ClusterQueue that it reaches. Shares are compared between *branches*: the two
children of the cohort at which the preemptor's path and the candidate's meet. The preemptor's
share always includes its request. The Configuration's `preemptionStrategies` say what is fair:

- LessThanOrEqualToFinalShare: ours is at most what theirs would be without the victim.
- LessThanInitialShare: ours is less than theirs is with the victim.

The second strategy, if there is one, is LessThanInitialShare. From each ClusterQueue it gets one
candidate, the earliest that the first strategy passed over. No strategy is asked about a victim in
the preemptor's own queue, nor, under FairSharingPreemptWithinNominal, when the preemptor stays
within its nominal quota.

The children of each cohort are kept in order of share (`borrowers.py`), so a search looks only at
those that it comes to.

For example, queues A and B have no quota of their own, in a cohort that has 8 GPUs. B runs four
Workloads of 2 GPUs, and A's head wants 2 and may reclaim from any of them. A would borrow 2, and B
without one victim 6, so that victim is taken. A's second Workload gets its way too, at 4 against 4.
Its third, at 6 against 2, does not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush

from pykueue.api.settings import Settings
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.cache.state import Borrower, ClusterQueueState, Reservation, SortKey, Victim
from pykueue.scheduling.preemption.borrowers import borrowers_of, cohort_share_key, queue_share_key
from pykueue.scheduling.preemption.search import (
    FAIR_SHARING,
    IN_QUEUE,
    RECLAMATION,
    VictimSearch,
    put_back,
    remove,
)
from pykueue.scheduling.quota import QuotaNode, Share
from pykueue.scheduling.trial import Trial

BY_FINAL_SHARE = "LessThanOrEqualToFinalShare"


class _Children:
    """The children of one cohort that a search may still go down to, but for the preemptor's own.

    Most are never looked at, and stay in the index. The rest are in a heap, by their real keys.
    """

    __slots__ = ("heap", "in_use", "indexed", "next_indexed", "own")

    def __init__(self, indexed: Iterable[tuple[SortKey, Borrower]], own: QuotaNode | None) -> None:
        self.indexed = iter(indexed)
        self.next_indexed = next(self.indexed, None)
        self.heap: list[tuple[SortKey, QuotaNode]] = []
        # The child that was chosen last. It is out of the heap, since its key may have changed.
        self.in_use: QuotaNode | None = None
        self.own = own  # The child on the preemptor's path, until it has no candidates left.


class _Candidates:
    """The candidates that are left. `of_queue` is asked once for those of each ClusterQueue."""

    def __init__(
        self,
        own_path: Sequence[QuotaNode],
        by_share: Mapping[QuotaNode, Iterable[tuple[SortKey, Borrower]]],
        of_queue: Callable[[ClusterQueueState], Iterator[Reservation]],
    ) -> None:
        self._own_path, self._by_share, self._of_queue = own_path, by_share, of_queue
        self._children: dict[QuotaNode, _Children] = {}
        self._rest: dict[ClusterQueueState, Iterator[Reservation]] = {}
        self._next: dict[ClusterQueueState, Reservation | None] = {}

    def peek(self, queue: ClusterQueueState) -> Reservation | None:
        """Return a ClusterQueue's next candidate, if it has one left."""
        if queue not in self._next:
            self._rest[queue] = self._of_queue(queue)
            self._next[queue] = next(self._rest[queue], None)
        return self._next[queue]

    def pop(self, queue: ClusterQueueState) -> Reservation:
        """Remove and return a ClusterQueue's next candidate."""
        reservation = self._next[queue]
        assert reservation
        self._next[queue] = next(self._rest[queue], None)
        return reservation

    def drop(self, queue: ClusterQueueState) -> None:
        """Remove all of a ClusterQueue's candidates."""
        self._next[queue] = None

    def highest_share(self, node: QuotaNode | None = None) -> ClusterQueueState | None:
        """Go down by the highest share to a ClusterQueue that borrows, or to the preemptor's own.

        Branches that have no candidates left are pruned on the way.
        """
        node = node or self._own_path[-1]
        if isinstance(node, ClusterQueueState):
            return node if self.peek(node) else None
        children = self._children.get(node)
        if children is None:
            own = next((each for each in self._own_path if each.parent is node), None)
            children = self._children[node] = _Children(self._by_share.get(node, ()), own)
        while best := self._best(children):
            if found := self.highest_share(best):
                return found
            if best is children.own:
                children.own = None
            children.in_use = None
        return None

    def _best(self, children: _Children) -> QuotaNode | None:
        """Return the child with the highest share."""
        if children.in_use:
            self._push(children, children.in_use)
            children.in_use = None
        heap = children.heap
        own_key = self._key(children.own) if children.own else None
        while entry := children.next_indexed:
            lowest, borrower = entry
            if (heap and heap[0][0] < lowest) or (own_key and own_key < lowest):
                break
            yield_point()
            children.next_indexed = next(children.indexed, None)
            if borrower.node not in self._own_path:
                self._push(children, borrower.node)
        if heap and not (own_key and own_key < heap[0][0]):
            _, children.in_use = heappop(heap)
            return children.in_use
        return children.own if own_key else None

    def _push(self, children: _Children, node: QuotaNode) -> None:
        if node.borrows_any(node.subtree_quota) and (key := self._key(node)):
            heappush(children.heap, (key, node))

    def _key(self, node: QuotaNode) -> SortKey | None:
        """Return a node's place among its siblings, or None for a queue without candidates."""
        if not isinstance(node, ClusterQueueState):
            return cohort_share_key(node.share(), node)
        first = self.peek(node)
        is_own = node is self._own_path[0]
        return queue_share_key(node.share(), first.victim_rank, is_own) if first else None


class FairSearch:
    """One search for victims under fair sharing."""

    def __init__(self, search: VictimSearch, settings: Settings) -> None:
        self._search, self._settings = search, settings
        self._own_queue = search.preemptor.queue
        self._own_path = list(self._own_queue.path())
        reclaims = self._own_queue.spec.reclaim_within_cohort != "Never"
        self._by_share = borrowers_of(self._own_queue.tree).by_share if reclaims else {}
        # The first candidate of each ClusterQueue that the first strategy did not allow.
        self._passed_over: dict[ClusterQueueState, Reservation] = {}

    def victims(self) -> tuple[Victim, ...]:
        """Return victims that make the preemptor fit, or none."""
        search = self._search
        found = self._first_strategy() or (
            len(self._settings.fair_sharing) > 1 and self._second_strategy()
        )
        if found:
            search.drop_unneeded(needed=self._victim_could_preempt_back)
        return tuple(search.victims) if found else ()

    @contextmanager
    def _with_preemptor(self) -> Iterator[None]:
        """Charge the preemptor for the length of a `with` block, in which shares are compared."""
        with Trial() as trial:
            trial.apply(self._own_queue.charge, self._search.usage)
            yield

    def _candidates_of(self, queue: ClusterQueueState) -> Iterator[Reservation]:
        if queue is self._own_queue or queue.borrows_any(self._search.needs_preemption):
            return self._search.candidates(queue)
        return iter(())

    def _first_strategy(self) -> bool:
        """Take victims until the preemptor fits, and say whether it does."""
        search, own_queue = self._search, self._own_queue
        candidates = _Candidates(self._own_path, self._by_share, self._candidates_of)
        within_nominal = self._settings.enabled("FairSharingPreemptWithinNominal") and not any(
            own_queue.borrows(fr, search.usage.get(fr, 0)) for fr in search.needs_preemption
        )
        while True:
            with self._with_preemptor():
                queue = candidates.highest_share()
                if queue is None:
                    return False
                if queue is own_queue or within_nominal:
                    search.take(
                        candidates.pop(queue), IN_QUEUE if queue is own_queue else RECLAMATION
                    )
                elif self._nothing_more_is_fair(queue):
                    return False
                elif not self._take_fairly(candidates, queue):
                    continue
            if search.fits():
                return True

    def _nothing_more_is_fair(self, highest: ClusterQueueState) -> bool:
        """Say whether our share is above all that are left, and no strategy can lower it."""
        ours, theirs = self._branches(highest)
        return (
            ours.parent is self._own_path[-1]
            and ours.share() > theirs.share()
            and (
                ours is self._own_queue
                or not any(ours in queue.path() for queue in self._passed_over)
            )
        )

    def _take_fairly(self, candidates: _Candidates, queue: ClusterQueueState) -> bool:
        """Take a ClusterQueue's first candidate that the first strategy allows, if any."""
        ours, theirs = self._branches(queue)
        our_share, their_share = ours.share(), theirs.share()
        by_final = self._settings.fair_sharing[0] == BY_FINAL_SHARE
        some_may_be_fair = our_share <= their_share if by_final else our_share < their_share
        while candidates.peek(queue):
            reservation = candidates.pop(queue)
            if some_may_be_fair and (
                not by_final or our_share <= share_without(theirs, reservation)
            ):
                self._search.take(reservation, FAIR_SHARING)
                return True
            self._passed_over.setdefault(queue, reservation)
            if not some_may_be_fair:
                candidates.drop(queue)
        return False

    def _second_strategy(self) -> bool:
        """Take one more victim from each ClusterQueue whose branch still has the higher share."""
        left = self._passed_over
        candidates = _Candidates(
            self._own_path,
            self._by_share,
            lambda queue: iter([left[queue]] if queue in left else []),
        )
        while left:
            with self._with_preemptor():
                queue = candidates.highest_share()
                if queue is None:
                    break
                ours, theirs = self._branches(queue)
                reservation = candidates.pop(queue)
                del left[queue]
                if ours.share() >= theirs.share():
                    continue
            self._search.take(reservation, FAIR_SHARING)
            if self._search.fits():
                return True
        return False

    def _victim_could_preempt_back(self) -> bool:
        """Say whether our share will exceed that of some victim's branch before its evictions.

        The search may have lowered our share by taking Workloads of our own queue. If those were
        then put back, the victim would have the better right, and would preempt the preemptor.
        """
        with self._with_preemptor():
            queues = {each.queue for each, reason in self._search.victims if reason == FAIR_SHARING}
            branches = yielding({self._branches(queue) for queue in queues})
            return any(ours.share() > self._share_before(theirs) for ours, theirs in branches)

    def _share_before(self, branch: QuotaNode) -> Share:
        """Return a branch's share with the victims that were taken from it put back."""
        taken = [each for each, _ in self._search.victims if branch in each.queue.path()]
        with Trial() as trial:
            for reservation in taken:
                put_back(trial, reservation)
            return branch.share()

    def _branches(self, queue: ClusterQueueState) -> tuple[QuotaNode, QuotaNode]:
        """Return the preemptor's branch and that of another ClusterQueue."""
        theirs = next(node for node in queue.path() if node.parent in self._own_path)
        return next(node for node in self._own_path if node.parent is theirs.parent), theirs


def share_without(branch: QuotaNode, reservation: Reservation) -> Share:
    """Return the share that a branch would have without one of its Workloads."""
    if branch is reservation.queue:
        return branch.share(reservation.usage, -1)
    with Trial() as trial:
        remove(trial, reservation)
        return branch.share()
