"""The queues and cohorts of a tree that borrow, in the order in which a search takes from them.

Only a borrower can lose a Workload to another ClusterQueue. If each search began by finding and
sorting the borrowers, a cycle over Q queues would cost Q times Q. So the tree keeps them sorted, in
a `BorrowerIndex`, and a search reads only as far as it needs.

The `WorkloadCache` notes each ClusterQueue whose reservations change, and `borrowers_of` files
those anew. So the index shows the lasting usage, and knows nothing of a `Trial`. Call
`borrowers_of` before a trial begins, and never inside one.

A search may only take some of a queue's Workloads, and lowers shares as it goes. Both can only move
a borrower further back. So the key under which a borrower is filed is a lower bound of its real
key, and a search can merge the index with the real keys of the few that it has looked at.
"""

from math import inf

from pykueue.core.turns import yielding
from pykueue.scheduling.cache.state import (
    Borrower,
    BorrowerIndex,
    ClusterQueueState,
    CohortTree,
    SortKey,
    UsageByPriority,
    VictimRank,
    add_by_priority,
)
from pykueue.scheduling.quota import QuotaNode, Share


def borrowers_of(tree: CohortTree) -> BorrowerIndex:
    """Bring a tree's index up to date, and return it."""
    index = tree.borrowers
    if index.changed:
        index.answers.clear()
        nodes = {node: None for queue in index.changed for node in queue.path() if node.parent}
        # All go out before any comes in, or a Workload that has moved could be filed twice.
        for node in yielding(nodes):
            if old := index.by_node.get(node):
                _count(index, old, -1)
        for node in yielding(nodes):
            if new := _as_borrower(node):
                _count(index, new, +1)
        index.changed.clear()
    return index


def queue_share_key(share: Share, first: VictimRank, is_own: bool = False) -> SortKey:
    """Order a ClusterQueue among its siblings: the highest share, then by its next candidate."""
    _, priority, newest, uid, _ = first
    return not share.zero_weight, -share.value, 1, first.is_staying, is_own, priority, newest, uid


def cohort_share_key(share: Share, cohort: QuotaNode) -> SortKey:
    """Order a cohort among its siblings: the highest share, and before a queue with the same."""
    return not share.zero_weight, -share.value, 0, cohort.name


def _as_borrower(node: QuotaNode) -> Borrower | None:
    if not node.borrows_any(node.usage):
        return None
    share = node.share()
    if not isinstance(node, ClusterQueueState):
        return Borrower(node, share, cohort_share_key(share, node), None, -inf, {}, {})
    first = node.reservations[0]
    by_priority, protected = (
        {priority: dict(usage) for priority, usage in totals.items()}
        for totals in (node.usage_by_priority, node.protected_by_priority)
    )
    return Borrower(
        node,
        share,
        queue_share_key(share, first),
        first,
        min(by_priority, default=inf),
        by_priority,
        protected,
    )


def _with_added(totals: UsageByPriority, more: UsageByPriority, sign: int) -> UsageByPriority:
    if not more:
        return totals
    sums = totals | {priority: dict(totals.get(priority, {})) for priority in more}
    for priority, usage in more.items():
        add_by_priority(sums, priority, usage, sign)
    return sums


def _count(index: BorrowerIndex, borrower: Borrower, sign: int) -> None:
    """Put a borrower into the index (+1), or take it out (-1)."""
    node, entry = borrower.node, (borrower.share_key, borrower)
    assert node.parent
    # The sums are made in copies, so that an exception leaves the index as it was.
    index.usage_by_priority, index.protected_by_priority = (
        _with_added(index.usage_by_priority, borrower.usage_by_priority, sign),
        _with_added(index.protected_by_priority, borrower.protected_by_priority, sign),
    )
    if sign > 0:
        index.by_node[node] = borrower
        index.by_share[node.parent].add(entry)
        if borrower.first:
            index.by_rank.add(borrower.first)
    else:
        del index.by_node[node]
        index.by_share[node.parent].remove(entry)
        if borrower.first:
            index.by_rank.remove(borrower.first)
