"""The flavors on which a Workload could run once all batch work has ended.

A reservation is made on whichever of them has room first. Serving work never ends, so the quota
that it uses is not counted on.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Usage
from pykueue.core.turns import yield_point
from pykueue.scheduling.backfill.outlook import Outlooks, Requester
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass, WorkloadInfo
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.flavor_assigner import FitMode, FlavorAssigner, FlavorFit
from pykueue.scheduling.quota import FlavorResource

# Several resource groups can combine their flavors in very many ways.
MAX_OPTIONS = 256


class Option(NamedTuple):
    """One assignment of flavors, for the fewest pods with which the Workload starts."""

    usage: Usage
    pod_sets: tuple[PodSetAssignment, ...]  # without nodes
    needs_nodes: bool


def requester_of(
    objects: ClusterObjects, queue: ClusterQueueState, info: WorkloadInfo
) -> Requester:
    return Requester(queue, may_borrow=not objects.non_preemptible_class(info.workload))


def options_of(
    objects: ClusterObjects,
    requester: Requester,
    eq_class: EquivalenceClass,
    outlooks: Outlooks,
) -> Iterator[Option]:
    """Yield the options, beginning with the flavors that the ClusterQueue lists first."""
    queue = requester.queue
    evaluator = Evaluator(objects, queue, eq_class, eq_class.first)
    if evaluator.rejection():
        return

    def fit(fr: FlavorResource, amount: int) -> FlavorFit:
        fits = amount <= max(0, outlooks.serving_only(fr).headroom(requester))
        return FlavorFit(FitMode.FIT if fits else FitMode.NO_FIT)

    groups = queue.spec.resource_groups
    last = {flavor for group in groups for flavor in list(group.flavors)[-1:]}
    to_exclude: list[frozenset[str]] = [frozenset()]
    for excluded in to_exclude:
        yield_point()
        assigner = FlavorAssigner(objects, queue, eq_class.requests, fit, excluded=excluded)
        assignment = assigner.assign([request.min_pods for request in eq_class.requests])
        if not assignment.possible:
            continue
        flavors = {flavor for flavor, _ in assignment.usage}
        yield Option(
            {fr: amount for fr, amount in assignment.usage.items() if amount},
            evaluator.placement.pod_set_assignments(assignment),
            needs_nodes=not flavors.isdisjoint(queue.topology_flavors - queue.delayed_flavors),
        )
        for more in (excluded | {flavor} for flavor in sorted(flavors - last)):
            if more not in to_exclude and len(to_exclude) < MAX_OPTIONS:
                to_exclude.append(more)
