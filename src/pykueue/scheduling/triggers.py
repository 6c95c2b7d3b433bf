"""What would have to happen for a Workload that does not fit to be worth evaluating again.

A trigger may pass in vain, which costs one evaluation. But it must pass whenever the Workload could
start. `cache/pending.py` has the kinds of trigger.
"""

from collections.abc import Sequence

from pykueue.api.settings import Settings
from pykueue.scheduling.cache.pending import ON_EDIT, Trigger, When
from pykueue.scheduling.preemption.future import is_kept_out
from pykueue.scheduling.preemption.protected import of_nominal_quota
from pykueue.scheduling.preemption.reach import amounts_to_watch
from pykueue.scheduling.preemption.search import Preemptor
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.requests import PodSetRequest


def trigger_for(
    preemptor: Preemptor,
    requests: Sequence[PodSetRequest],
    obstacles: Sequence[Obstacle],
    settings: Settings,
) -> Trigger:
    """Return the trigger of a Workload that has met these obstacles."""
    trigger = _trigger(preemptor, requests, obstacles, settings)
    if preemptor.may_borrow or trigger == ON_EDIT:
        return trigger
    # The quota that is available includes what can be borrowed, and so says nothing.
    return Trigger(When.ON_RELEASE, of_nominal_quota(trigger.amounts))


def _trigger(
    preemptor: Preemptor,
    requests: Sequence[PodSetRequest],
    obstacles: Sequence[Obstacle],
    settings: Settings,
) -> Trigger:
    queue = preemptor.queue
    groups = queue.spec.resource_groups
    # No unused amount tells when the Workload will fit if one pod set's flavor affects
    # another's, if its pod count may vary, or if nodes are what it lacks.
    flavors_interact = len(requests) > 1 and any(len(group.flavors) > 1 for group in groups)
    is_partial = any(request.min_pods < request.pods for request in requests)
    if any(each.placement_failure for each in obstacles):
        # It is evaluated even while quota is short, or its reason could go on blaming nodes.
        return Trigger(When.ON_RELEASE)
    if flavors_interact or is_partial or is_kept_out(obstacles):
        needed = amounts_to_watch(preemptor, requests, obstacles, settings)
        return Trigger(When.ON_RELEASE, needed)
    shortages = [
        (each.requested, each.resource, each.flavor)
        for each in obstacles
        if each.cause in (Cause.QUOTA, Cause.RESERVED)
    ]
    # A flavor fits only when all its shortages are over, so it is enough to watch one of them.
    # The one with the smallest number is kept, by being written last. That is usually a count
    # of GPUs, which are what is scarce.
    by_flavor = {
        flavor: ((flavor, resource), requested)
        for requested, resource, flavor in sorted(shortages, reverse=True)
    }
    watched = tuple(by_flavor.values())
    if shortages and queue.allows_preemption:
        # After any release, victims may cover what is missing. But a request that can never
        # fit is evaluated again, to get the trigger ON_EDIT once nothing else is short.
        needed = amounts_to_watch(preemptor, requests, obstacles, settings)
        if not needed and any(each.cause is Cause.RESERVED for each in obstacles):
            return Trigger(When.ON_RELEASE, watched if len(requests) == 1 else ())
        never_fits = all(amount > queue.potential_available(fr) for fr, amount in needed) or (
            len(requests) > 1 and any(each.cause is Cause.TOO_BIG for each in obstacles)
        )
        return Trigger(When.ON_RELEASE, () if never_fits else needed)
    return Trigger(When.AVAILABLE, watched)
