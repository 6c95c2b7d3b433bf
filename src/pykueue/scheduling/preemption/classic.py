"""Victims without fair sharing: borrowers first, then the queue's own, by priority and age."""

from collections.abc import Iterator
from enum import IntEnum
from heapq import merge
from typing import NamedTuple

from pykueue.scheduling.preemption.search import (
    IN_QUEUE,
    RECLAMATION,
    WHILE_BORROWING,
    Search,
    Victim,
)
from pykueue.scheduling.quota import QuotaNode
from pykueue.scheduling.state import Holding, Queue


class Standing(IntEnum):
    """What the preemptor has on a queue. Victims are taken in this order."""

    OWED = 0  # the request fits in the quota of a branch that this queue is outside of
    RIVAL = 1
    OWN = 2


class Source(NamedTuple):
    queue: Queue
    standing: Standing
    branch: tuple[QuotaNode, ...] = ()  # the queue and its ancestors, below the one in common


def classic_victims(search: Search) -> tuple[Victim, ...]:
    home = search.preemptor.queue
    sources = [
        source
        for source in (*_borrowers(search), Source(home, Standing.OWN))
        if next(search.candidates(source.queue), None)
    ]
    for may_borrow in _attempts(search, {source.standing for source in sources}):
        for *_, holding, source in merge(*(_stream(search, source) for source in sources)):
            reason = _reason(search, holding, source, may_borrow)
            if reason and _still_borrows(search, source):
                search.take(holding, reason)
                if search.fits(may_borrow):
                    search.spare(may_borrow)
                    return tuple(search.victims)
        search.start_over()
    return ()


def _attempts(search: Search, standings: set[Standing]) -> tuple[bool, ...]:
    """Whether the preemptor may end up borrowing. If it does not, more may be its victims."""
    home = search.preemptor.queue
    if standings <= {Standing.OWN}:
        return (True,)
    if home.spec.borrow_within_cohort != "Never":
        return True, False
    if any(home.borrows(slot, 1) for slot in search.contested):
        return (True,)
    return (True, False) if Standing.OWED in standings else (False, True)


def _borrowers(search: Search) -> Iterator[Source]:
    """The other queues that are over their quota, as are their cohorts, from near to far."""
    node: QuotaNode = search.preemptor.queue
    if search.preemptor.queue.spec.reclaim_within_cohort == "Never":
        return
    owed, unmet = False, dict(search.usage)
    while node.parent:
        owed = owed or not any(node.borrows(*each) for each in unmet.items())
        unmet = {slot: max(0, amount - node.kept_unused(slot)) for slot, amount in unmet.items()}
        branches: list[tuple[QuotaNode, ...]]
        branches = [(sibling,) for sibling in node.parent.children if sibling is not node]
        for branch in branches:
            if (tip := branch[-1]).borrows_any(search.contested):
                branches += [(*branch, child) for child in tip.children]
                if isinstance(tip, Queue):
                    yield Source(tip, Standing.OWED if owed else Standing.RIVAL, branch)
        node = node.parent


def _stream(
    search: Search, source: Source
) -> Iterator[tuple[bool, Standing, int, float, str, Holding, Source]]:
    for holding in search.candidates(source.queue):
        if not _still_borrows(search, source):
            return
        staying, priority, recency, uid, _ = holding.exposure
        yield staying, source.standing, priority, recency, uid, holding, source


def _still_borrows(search: Search, source: Source) -> bool:
    return all(node.borrows_any(search.contested) for node in source.branch)


def _reason(search: Search, holding: Holding, source: Source, may_borrow: bool) -> str | None:
    if source.standing is not Standing.RIVAL:
        return IN_QUEUE if source.standing is Standing.OWN else RECLAMATION
    spec = search.preemptor.queue.spec
    threshold = spec.borrow_priority_threshold
    if (
        spec.borrow_within_cohort != "Never"
        and holding.priority < search.preemptor.priority
        and (threshold is None or holding.priority <= threshold)
    ):
        return WHILE_BORROWING
    return None if may_borrow else RECLAMATION
