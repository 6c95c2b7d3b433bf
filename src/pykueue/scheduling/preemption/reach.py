"""A quick test that no search for victims could get a Workload some amount of quota.

In a full cohort nearly every search fails, and a search that fails is the dearest kind, since it
tries every candidate. `is_in_reach` foresees most of those failures from running totals. It errs on
one side only: what it calls out of reach, no search would get. So it changes no decision.

It supposes that the preemptor evicts all that it may in its own ClusterQueue. If that is not
enough, some victim must come from another queue, which takes all of these:

- The preemptor stays within its queue's borrowing limit, or its nominal quota if it may not borrow.
- A policy gives it the right. Under fair sharing, some branch must have a share that the
  preemptor's does not exceed. Otherwise it must stay within nominal quota, or have
  `borrowWithinCohort`.
- The borrowers of the tree run enough of the resource at priorities that it may evict, in
  Workloads that are not protected.

A larger amount is never easier to reach, nor is any amount for a Workload that is later in the
queue. `RankedList.find` relies on that.

For example, 100 queues under fair sharing each borrow 5 CPUs, and all Workloads have one priority.
A head that wants 2 more would borrow 7. The highest share of a sibling is 5, so the test ends after
one comparison, where a search would try 1,000 candidates.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from math import inf

from pykueue.api.records.workload import Usage
from pykueue.api.settings import Settings
from pykueue.core.turns import yield_point
from pykueue.scheduling.cache.protection import FOR_EVER
from pykueue.scheduling.cache.ranked_list import FlavorAmounts
from pykueue.scheduling.cache.state import (
    Borrower,
    BorrowerIndex,
    ClusterQueueState,
)
from pykueue.scheduling.preemption.borrowers import borrowers_of
from pykueue.scheduling.preemption.classic import may_evict_fellows_below
from pykueue.scheduling.preemption.fair import BY_FINAL_SHARE, share_without
from pykueue.scheduling.preemption.future import is_sure_to_delay
from pykueue.scheduling.preemption.search import Preemptor
from pykueue.scheduling.quota import FlavorResource, QuotaNode, Share
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.requests import PodSetRequest, fewest_pods_request
from pykueue.scheduling.trial import Trial

# The obstacles that keep a pod set off a flavor whatever quota there is.
_MISMATCHES = (Cause.TAINT, Cause.SELECTOR, Cause.TOPOLOGY_MISMATCH)


def is_in_reach(preemptor: Preemptor, fr: FlavorResource, amount: int, settings: Settings) -> bool:
    """Return False only if no victims could give a Workload this amount. No Trial may be open."""
    yield_point()
    queue, spec = preemptor.queue, preemptor.queue.spec
    own = preemptor.evictable_in_own_queue()
    if amount and not preemptor.may_borrow and queue.borrows(fr, amount - own.get(fr, 0)):
        return False
    lacking = amount - queue.headroom(fr) - own.get(fr, 0)
    if lacking <= 0 or not amount:
        return True
    quota = queue.quotas.get(fr)
    if quota is None or queue.parent is None or spec.reclaim_within_cohort == "Never":
        return False
    borrowed = queue.usage.get(fr, 0) - own.get(fr, 0) + amount - quota.nominal
    if quota.borrowing_limit is not None and borrowed > quota.borrowing_limit:
        return False
    index, later = borrowers_of(queue.tree), bool(preemptor.later)
    # A victim in another queue has a priority below this.
    below = inf if spec.reclaim_within_cohort == "Any" else preemptor.priority
    if settings.fair_sharing:
        reclaims = not queue.borrows(fr, amount) and settings.enabled(
            "FairSharingPreemptWithinNominal"
        )
        if not (reclaims or _is_fair(queue, own, fr, amount, below, later, index, settings)):
            return False
    elif borrowed > 0 and queue.nearest_covering(fr, amount).parent is None:
        below = may_evict_fellows_below(preemptor)
    return lacking <= _used_by_other_borrowers(queue, fr, below, later, index)


def amounts_to_watch(
    preemptor: Preemptor,
    requests: Sequence[PodSetRequest],
    obstacles: Sequence[Obstacle],
    settings: Settings,
) -> FlavorAmounts:
    """Return amounts of which a Workload needs at least one, and which it lacks now.

    They are of one resource group, one for each flavor that `obstacles` do not rule out. Amounts
    that are out of reach are preferred. The result is empty if it is not quota that is lacking.
    """
    queue = preemptor.queue
    ruled_out = {(each.pod_set, each.flavor) for each in obstacles if each.cause in _MISMATCHES}
    tests: tuple[Callable[[FlavorResource, int], bool], ...] = (
        lambda fr, amount: not is_in_reach(preemptor, fr, amount, settings),
        lambda fr, amount: is_sure_to_delay(preemptor, fr, amount, settings),
        lambda fr, amount: amount > queue.available(fr),
    )
    for lacks, group in product(tests, queue.spec.resource_groups):
        # With only one flavor, all pod sets draw on the same quota.
        for together in [requests] if len(group.flavors) == 1 else [[each] for each in requests]:
            wanted = sorted((fewest_pods_request(together, name), name) for name in group.resources)
            found = [
                _first_lacking(queue, [((flavor, name), n) for n, name in wanted if n], lacks)
                for flavor in group.flavors
                if (together[0].pod_set.name, flavor) not in ruled_out
            ]
            if found and all(found):
                return tuple(filter(None, found))
    return ()


def _first_lacking(
    queue: ClusterQueueState,
    amounts: list[tuple[FlavorResource, int]],
    lacks: Callable[[FlavorResource, int], bool],
) -> tuple[FlavorResource, int] | None:
    # An amount that could never fit comes last, as it says nothing of the present.
    amounts.sort(key=lambda each: each[1] > queue.potential_available(each[0]))
    return next((each for each in amounts if lacks(*each)), None)


def _used_by_other_borrowers(
    queue: ClusterQueueState, fr: FlavorResource, below: float, later: bool, index: BorrowerIndex
) -> int:
    total = index.answers.get((fr, below, later))
    if total is None:
        total = index.answers[fr, below, later] = _used_below(index, fr, below, later)
    own = index.by_node.get(queue)
    return int(total) - (_used_below(own, fr, below, later) if own else 0)


def _used_below(
    users: Borrower | BorrowerIndex, fr: FlavorResource, below: float, later: bool
) -> int:
    """Return the usage that may be preempted now, or else `later`, below a priority."""
    totals = [*users.usage_by_priority.items()]
    totals += users.protected_by_priority.items() if later else ()
    return sum(usage.get(fr, 0) for priority, usage in totals if priority < below)


def _is_fair(
    queue: ClusterQueueState,
    own: Usage,
    fr: FlavorResource,
    amount: int,
    below: float,
    later: bool,
    index: BorrowerIndex,
    settings: Settings,
) -> bool:
    """Say whether a strategy could allow a first victim outside the preemptor's queue."""
    change = {each: -used for each, used in own.items()}
    change[fr] = change.get(fr, 0) + amount
    for ours, share in _shares_with(queue, change):
        cohort = ours.parent
        assert cohort
        # A victim lower in the tree helps just by lowering our share further up. One at the top
        # helps only if it has the resource.
        question = cohort, share, None if cohort.parent else fr, below, later
        if question not in index.answers:
            # One of the two may be the asker's own branch.
            index.answers[question] = list(islice(_branches(index, settings, *question), 2))
        if any(theirs is not ours for theirs in index.answers[question]):
            return True
    return False


def _shares_with(queue: ClusterQueueState, change: Usage) -> list[tuple[QuotaNode, Share]]:
    """Return the queue and its ancestors below the root, with their shares after a change."""
    if queue.parent and queue.parent.parent is None:
        return [(queue, queue.share(change))]
    with Trial() as trial:
        trial.apply(queue.charge, change)
        return [(node, node.share()) for node in queue.path() if node.parent]


def _branches(
    index: BorrowerIndex,
    settings: Settings,
    cohort: QuotaNode,
    our_share: Share,
    fr: FlavorResource | None,
    below: float,
    later: bool,
) -> Iterator[QuotaNode]:
    """Yield the children of a cohort from which a branch with `our_share` might take a victim."""
    by_final = BY_FINAL_SHARE in settings.fair_sharing
    by_initial = settings.fair_sharing != (BY_FINAL_SHARE,)
    for _, theirs in index.by_share.get(cohort, ()):
        if theirs.share < our_share:
            return
        will_have_victims = later and any(each < below for each in theirs.protected_by_priority)
        if (theirs.lowest_priority < below or will_have_victims) and (
            (by_initial and our_share < theirs.share)
            or (by_final and our_share <= _highest_final_share(theirs, fr, later))
        ):
            yield theirs.node


def _highest_final_share(borrower: Borrower, fr: FlavorResource | None, later: bool) -> Share:
    """Return the highest share that a branch has without one candidate that uses `fr`, or any."""
    if (fr, later) not in borrower.final_shares:
        by_usage = {}
        for node in borrower.node.subtree():
            for rank in node.reservations if isinstance(node, ClusterQueueState) else ():
                yield_point()
                each = rank.reservation
                is_candidate = (
                    each.protected_until < FOR_EVER if later else not each.protected_until
                )
                if is_candidate and (fr is None or fr in each.usage):
                    by_usage[node, *each.usage.items()] = each
        shares = (share_without(borrower.node, each) for each in by_usage.values())
        borrower.final_shares[fr, later] = max(shares, default=Share(value=-1))
    return borrower.final_shares[fr, later]
