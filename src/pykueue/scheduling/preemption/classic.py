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
from heapq import merge
from typing import NamedTuple

from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, Victim
from pykueue.scheduling.preemption.search import (
    IN_QUEUE,
    RECLAMATION,
    WHILE_BORROWING,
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


def classic_victims(search: VictimSearch) -> tuple[Victim, ...]:
    """Return victims that make the preemptor fit, or none."""
    own_queue = search.preemptor.queue
    sources = [
        source
        for source in (*_borrowers(search), CandidateQueue(own_queue, Relation.SAME_QUEUE))
        if next(search.candidates(source.queue), None)
    ]
    for may_borrow in _attempts(search, {source.relation for source in sources}):
        for _, reservation, source in merge(*(_stream(search, source) for source in sources)):
            reason = _reason(search, reservation, source, may_borrow)
            if reason and _still_borrows(search, source):
                search.take(reservation, reason)
                if search.fits(may_borrow):
                    search.drop_unneeded(may_borrow)
                    return tuple(search.victims)
        search.start_over()
    return ()


def _attempts(search: VictimSearch, relations: set[Relation]) -> tuple[bool, ...]:
    """Return, for each attempt in turn, whether the preemptor may end up borrowing."""
    own_queue = search.preemptor.queue
    if relations <= {Relation.SAME_QUEUE}:
        return (True,)
    if own_queue.spec.borrow_within_cohort != "Never":
        return True, False
    if any(own_queue.borrows(fr, 1) for fr in search.needs_preemption):
        return (True,)  # The queue has used its nominal quota already.
    return (True, False) if Relation.RECLAIMABLE in relations else (False, True)


def _borrowers(search: VictimSearch) -> Iterator[CandidateQueue]:
    """Yield the other ClusterQueues that borrow, as do their cohorts, from the nearest on."""
    node: QuotaNode = search.preemptor.queue
    if search.preemptor.queue.spec.reclaim_within_cohort == "Never":
        return
    reclaimable, unmet = False, dict(search.usage)
    while node.parent:
        reclaimable = reclaimable or not any(node.borrows(*each) for each in unmet.items())
        unmet = {fr: max(0, amount - node.unused_guaranteed(fr)) for fr, amount in unmet.items()}
        branches: list[tuple[QuotaNode, ...]]
        branches = [(sibling,) for sibling in node.parent.children if sibling is not node]
        for branch in branches:
            if (tip := branch[-1]).borrows_any(search.needs_preemption):
                branches += [(*branch, child) for child in tip.children]
                if isinstance(tip, ClusterQueueState):
                    yield CandidateQueue(
                        tip,
                        Relation.RECLAIMABLE if reclaimable else Relation.FELLOW_BORROWER,
                        branch,
                    )
        node = node.parent


def _stream(
    search: VictimSearch, source: CandidateQueue
) -> Iterator[tuple[tuple[bool, Relation, int, float, str], Reservation, CandidateQueue]]:
    """Yield a queue's candidates, each with a sort key, for as long as the queue borrows."""
    for reservation in search.candidates(source.queue):
        if not _still_borrows(search, source):
            return
        rank = reservation.victim_rank
        order = rank.is_staying, source.relation, rank.priority, rank.negated_reserved_at, rank.uid
        yield order, reservation, source


def _still_borrows(search: VictimSearch, source: CandidateQueue) -> bool:
    return all(node.borrows_any(search.needs_preemption) for node in source.branch)


def _reason(
    search: VictimSearch, reservation: Reservation, source: CandidateQueue, may_borrow: bool
) -> str | None:
    """Return the reason of a candidate's Preempted condition, or None if it may not be evicted."""
    if source.relation is not Relation.FELLOW_BORROWER:
        return IN_QUEUE if source.relation is Relation.SAME_QUEUE else RECLAMATION
    spec = search.preemptor.queue.spec
    threshold = spec.borrow_priority_threshold
    if (
        spec.borrow_within_cohort != "Never"
        and reservation.priority < search.preemptor.priority
        and (threshold is None or reservation.priority <= threshold)
    ):
        return WHILE_BORROWING
    return None if may_borrow else RECLAMATION
