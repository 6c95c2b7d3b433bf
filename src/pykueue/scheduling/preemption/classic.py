"""Choosing victims without fair sharing, by Kueue's classic rules.

Candidates come from the preemptor's own ClusterQueue, and from the other queues of its tree that
borrow. They are taken in this order: those that are releasing quota anyway, then by their queue's
`Relation` to the preemptor, then the lowest priority, then the newest. Nothing more is taken from
another queue once it, or a cohort above it, has stopped borrowing.

A preemptor that will stay within its nominal quota may reclaim from any borrowing queue the
Workloads that `reclaimWithinCohort` allows. One that will borrow may evict a fellow borrower only
if `borrowWithinCohort` allows that too. Which of the two it is depends on the victims, so the
search may be tried both ways.
"""

from collections.abc import Iterator
from enum import IntEnum
from heapq import heappop, heappush
from itertools import chain, pairwise, takewhile
from math import inf
from typing import NamedTuple, TypeAlias

from pykueue.core.turns import yielding
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, Victim, VictimRank
from pykueue.scheduling.preemption.borrowers import borrowers_of
from pykueue.scheduling.preemption.search import (
    IN_QUEUE,
    RECLAMATION,
    WHILE_BORROWING,
    Preemptor,
    VictimSearch,
)
from pykueue.scheduling.quota import QuotaNode


class Relation(IntEnum):
    """How a ClusterQueue stands to the preemptor. Victims are taken in this order."""

    # The request fits in the unused quota of the preemptor's queue, or of a cohort above that,
    # and this queue is outside of that queue or cohort.
    RECLAIMABLE = 0
    # The preemptor would borrow too, from the cohort that it has in common with this queue.
    FELLOW_BORROWER = 1
    SAME_QUEUE = 2


class CandidateQueue(NamedTuple):
    """A ClusterQueue that victims may come from."""

    queue: ClusterQueueState
    relation: Relation
    # The queue and its ancestors, below the cohort that it has in common with the preemptor's.
    branch: tuple[QuotaNode, ...] = ()


_SortKey: TypeAlias = tuple[bool, Relation, int, float, str]
_Stream: TypeAlias = Iterator[tuple[_SortKey, Reservation, CandidateQueue]]


class ClassicSearch:
    """One search for victims without fair sharing."""

    def __init__(self, search: VictimSearch) -> None:
        self._search, self._own_queue = search, search.preemptor.queue
        self._own_path = list(self._own_queue.path())
        self._borrowers = borrowers_of(self._own_queue.tree)
        # How a queue stands to the preemptor, by the nearest cohort that they have in common.
        self._relations: dict[QuotaNode, Relation] = {}
        reclaimable, unmet = False, dict(search.usage)
        for node, cohort in pairwise(self._own_path):
            reclaimable = reclaimable or not any(node.borrows(*each) for each in unmet.items())
            unmet = {fr: max(0, n - node.unused_guaranteed(fr)) for fr, n in unmet.items()}
            self._relations[cohort] = (
                Relation.RECLAIMABLE if reclaimable else Relation.FELLOW_BORROWER
            )
        self._best_relation = min(self._relations.values(), default=Relation.FELLOW_BORROWER)

    def victims(self) -> tuple[Victim, ...]:
        """Return victims that make the preemptor fit, or none."""
        search = self._search
        for may_borrow in self._attempts():
            if not (may_borrow or self._could_stop_borrowing()):
                continue
            for reservation, source in self._worth_trying(may_borrow):
                reason = _reason(search, reservation, source, may_borrow)
                if reason and _still_borrows(search, source):
                    search.take(reservation, reason)
                    if search.fits(may_borrow):
                        search.drop_unneeded(may_borrow)
                        return tuple(search.victims)
            search.start_over()
        return ()

    def _attempts(self) -> tuple[bool, ...]:
        """Return, for each attempt in turn, whether the preemptor may end up borrowing."""
        search, own_queue = self._search, self._own_queue
        relations = (
            source.relation
            for _, source in self._other_queues(inf)
            if next(search.candidates(source.queue), None)
        )
        first = next(relations, None)
        if first is None:
            return (True,)
        if own_queue.spec.borrow_within_cohort != "Never":
            return True, False
        if any(own_queue.borrows(fr, 1) for fr in search.needs_preemption):
            return (True,)  # The queue has used its nominal quota already.
        reclaims = self._best_relation is Relation.RECLAIMABLE and (
            Relation.RECLAIMABLE in chain([first], relations)
        )
        return (True, False) if reclaims else (False, True)

    def _could_stop_borrowing(self) -> bool:
        """Say whether evictions in its own queue could keep the preemptor within nominal quota."""
        own = self._search.preemptor.evictable_in_own_queue()
        wanted = self._search.usage.items()
        return not any(self._own_queue.borrows(fr, n - own.get(fr, 0)) for fr, n in wanted)

    def _worth_trying(self, may_borrow: bool) -> Iterator[tuple[Reservation, CandidateQueue]]:
        """Yield the candidates in order, but none that would be taken only to be put back.

        Once there is room, a preemptor that still does not fit must only stop borrowing. No other
        queue's Workload helps with that, and there may be thousands before those of its own.
        """
        search = self._search
        for candidate in self._in_order(may_borrow):
            yield candidate
            if not (may_borrow or search.node_test) and self._own_queue.has_room(search.usage):
                own = CandidateQueue(self._own_queue, Relation.SAME_QUEUE)
                yield from ((each, own) for each in search.candidates(self._own_queue))
                return

    def _in_order(self, may_borrow: bool) -> Iterator[tuple[Reservation, CandidateQueue]]:
        """Yield the candidates of all queues in order. A queue is read when it may be next."""
        heap: list[tuple[_SortKey, Reservation, CandidateQueue, _Stream]] = []

        def push_next(stream: _Stream) -> None:
            if found := next(stream, None):
                heappush(heap, (*found, stream))

        def pop_before(key: _SortKey | None) -> Iterator[tuple[Reservation, CandidateQueue]]:
            while heap and (key is None or heap[0][0] < key):
                _, reservation, source, stream = heappop(heap)
                yield reservation, source
                push_next(stream)

        search = self._search
        push_next(_stream(search, CandidateQueue(self._own_queue, Relation.SAME_QUEUE)))
        below = may_evict_fellows_below(search.preemptor) if may_borrow else inf
        for first, source in self._other_queues(below):
            yield from pop_before(_sort_key(first, self._best_relation))
            push_next(_stream(search, source))
        yield from pop_before(None)

    def _other_queues(self, fellows_below: float) -> Iterator[tuple[VictimRank, CandidateQueue]]:
        """Yield the other ClusterQueues that borrow, as do their cohorts, by their first Workload.

        Fellow borrowers that run nothing with a priority below `fellows_below` may be left out.
        """
        preemptor, policy = self._search.preemptor, self._own_queue.spec.reclaim_within_cohort
        below = inf if policy == "Any" else preemptor.priority
        if self._best_relation is Relation.FELLOW_BORROWER:
            below = min(below, fellows_below)
        if policy == "Never" or below == -inf:
            return
        for first in yielding(self._borrowers.by_rank):
            if first.is_staying and first.priority >= below:
                return
            queue = first.reservation.queue
            branch = tuple(takewhile(lambda node: node not in self._own_path, queue.path()))
            if branch and (cohort := branch[-1].parent):
                source = CandidateQueue(queue, self._relations[cohort], branch)
                if _still_borrows(self._search, source):
                    yield first, source


def _sort_key(rank: VictimRank, relation: Relation) -> _SortKey:
    return rank.is_staying, relation, rank.priority, rank.negated_reserved_at, rank.uid


def may_evict_fellows_below(preemptor: Preemptor) -> float:
    """Return the priority below which a preemptor that will borrow may evict a fellow borrower."""
    spec = preemptor.queue.spec
    if spec.borrow_within_cohort == "Never":
        return -inf
    threshold = spec.borrow_priority_threshold
    return preemptor.priority if threshold is None else min(preemptor.priority, threshold + 1)


def _stream(search: VictimSearch, source: CandidateQueue) -> _Stream:
    """Yield a queue's candidates, each with a sort key, for as long as the queue borrows."""
    for reservation in search.candidates(source.queue):
        if not _still_borrows(search, source):
            return
        yield _sort_key(reservation.victim_rank, source.relation), reservation, source


def _still_borrows(search: VictimSearch, source: CandidateQueue) -> bool:
    return all(node.borrows_any(search.needs_preemption) for node in source.branch)


def _reason(
    search: VictimSearch, reservation: Reservation, source: CandidateQueue, may_borrow: bool
) -> str | None:
    """Return the reason of a candidate's Preempted condition, or None if it may not be evicted."""
    if source.relation is not Relation.FELLOW_BORROWER:
        return IN_QUEUE if source.relation is Relation.SAME_QUEUE else RECLAMATION
    if reservation.priority < may_evict_fellows_below(search.preemptor):
        return WHILE_BORROWING
    return None if may_borrow else RECLAMATION
