"""Victims without fair sharing: borrowers first, then the queue's own, by priority and age."""

from collections.abc import Iterator
from enum import IntEnum
from heapq import merge
from typing import NamedTuple

from pykueue.scheduling.cache.quota import QuotaNode
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.preemption.search import (
    IN_QUEUE,
    RECLAMATION,
    WHILE_BORROWING,
    Victim,
    VictimSearch,
)


class Relation(IntEnum):
    """What the preemptor has on a queue. Victims are taken in this order."""

    RECLAIMABLE = 0  # the request fits in the quota of a branch that this queue is outside of
    FELLOW_BORROWER = 1
    SAME_QUEUE = 2


class CandidateQueue(NamedTuple):
    queue: ClusterQueueState
    relation: Relation
    branch: tuple[QuotaNode, ...] = ()  # the queue and its ancestors, below the one in common


def classic_victims(search: VictimSearch) -> tuple[Victim, ...]:
    own_queue = search.preemptor.queue
    sources = [
        source
        for source in (*_borrowers(search), CandidateQueue(own_queue, Relation.SAME_QUEUE))
        if next(search.candidates(source.queue), None)
    ]
    for may_borrow in _attempts(search, {source.relation for source in sources}):
        for *_, reservation, source in merge(*(_stream(search, source) for source in sources)):
            reason = _reason(search, reservation, source, may_borrow)
            if reason and _still_borrows(search, source):
                search.take(reservation, reason)
                if search.fits(may_borrow):
                    search.drop_unneeded(may_borrow)
                    return tuple(search.victims)
        search.start_over()
    return ()


def _attempts(search: VictimSearch, relations: set[Relation]) -> tuple[bool, ...]:
    """Whether the preemptor may end up borrowing. If it does not, more may be its victims."""
    own_queue = search.preemptor.queue
    if relations <= {Relation.SAME_QUEUE}:
        return (True,)
    if own_queue.spec.borrow_within_cohort != "Never":
        return True, False
    if any(own_queue.borrows(fr, 1) for fr in search.needs_preemption):
        return (True,)
    return (True, False) if Relation.RECLAIMABLE in relations else (False, True)


def _borrowers(search: VictimSearch) -> Iterator[CandidateQueue]:
    """The other queues that are over their quota, as are their cohorts, from near to far."""
    node: QuotaNode = search.preemptor.queue
    if search.preemptor.queue.spec.reclaim_within_cohort == "Never":
        return
    owed, unmet = False, dict(search.usage)
    while node.parent:
        owed = owed or not any(node.borrows(*each) for each in unmet.items())
        unmet = {fr: max(0, amount - node.unused_guaranteed(fr)) for fr, amount in unmet.items()}
        branches: list[tuple[QuotaNode, ...]]
        branches = [(sibling,) for sibling in node.parent.children if sibling is not node]
        for branch in branches:
            if (tip := branch[-1]).borrows_any(search.needs_preemption):
                branches += [(*branch, child) for child in tip.children]
                if isinstance(tip, ClusterQueueState):
                    yield CandidateQueue(
                        tip, Relation.RECLAIMABLE if owed else Relation.FELLOW_BORROWER, branch
                    )
        node = node.parent


def _stream(
    search: VictimSearch, source: CandidateQueue
) -> Iterator[tuple[bool, Relation, int, float, str, Reservation, CandidateQueue]]:
    for reservation in search.candidates(source.queue):
        if not _still_borrows(search, source):
            return
        staying, priority, recency, uid, _ = reservation.victim_rank
        yield staying, source.relation, priority, recency, uid, reservation, source


def _still_borrows(search: VictimSearch, source: CandidateQueue) -> bool:
    return all(node.borrows_any(search.needs_preemption) for node in source.branch)


def _reason(
    search: VictimSearch, reservation: Reservation, source: CandidateQueue, may_borrow: bool
) -> str | None:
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
