"""What protection from preemption means for a pending Workload.

It may have to wait until its victims have had their `min-run-time`. And if it is non-preemptible
itself, it must wait for its ClusterQueue's own quota. `cache/protection.py` has the rules.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pykueue.scheduling.cache.ranked_list import FlavorAmounts
from pykueue.scheduling.cache.state import ClusterQueueState, Victim
from pykueue.scheduling.preemption.borrowers import borrowers_of
from pykueue.scheduling.quota import FlavorResource

T = TypeVar("T")

# The name of a resource has no space in it.
_NOMINAL = "nominal "


def may_wait_for_min_run_time(queue: ClusterQueueState) -> bool:
    """Say whether a ClusterQueue might have more candidates later. No Trial may be open."""
    if queue.spec.within_cluster_queue != "Never" and queue.protected_by_priority:
        return True
    reclaims = queue.parent is not None and queue.spec.reclaim_within_cohort != "Never"
    return reclaims and bool(borrowers_of(queue.tree).protected_by_priority)


def last_end(victims: Sequence[Victim]) -> float:
    """Return when none of these victims is protected any longer, or 0 if none is."""
    return max((each.reservation.protected_until for each in victims), default=0)


def soonest(attempt: Callable[[float], T | None], found: T, end_of: Callable[[T], float]) -> T:
    """Given a preemption that would work some day, return the one that will work first.

    `attempt` tries one at a later time, and `end_of` says when a preemption's protections end.

    A search prefers the newest Workloads, which are protected longest. So this goes back in growing
    steps until there are no victims, and then bisects. Protections end at whole seconds.
    """
    step, too_early = 1, None
    while (end := end_of(found)) and (too_early is None or too_early + 1 < end):
        moment = max(0, end - step) if too_early is None else (too_early + end) // 2
        step *= 8
        if earlier := attempt(moment):
            found = earlier
        else:
            too_early = moment
    return found


def of_nominal_quota(amounts: FlavorAmounts) -> FlavorAmounts:
    """Mark the amounts of a trigger as ones that must not be borrowed.

    A `RankedList` compares the amounts of one key with each other, and an amount that may not be
    borrowed is harder to get than a larger one that may. So it needs a key of its own.
    """
    return tuple(((flavor, _NOMINAL + resource), n) for (flavor, resource), n in amounts)


def unmarked(key: FlavorResource) -> tuple[FlavorResource, bool]:
    """Return the flavor and resource of a trigger's amount, and whether it may be borrowed."""
    flavor, resource = key
    if resource.startswith(_NOMINAL):
        return (flavor, resource.removeprefix(_NOMINAL)), False
    return key, True
