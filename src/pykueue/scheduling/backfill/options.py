"""The flavors on which a Workload could run once all batch work has ended.

A reservation is made on whichever of them has room first. Serving work never ends, so the quota
that it uses is not counted on.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Usage
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.backfill.outlook import Outlook, Outlooks, Requester
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.flavor_assigner import FitMode, FlavorAssigner, FlavorFit
from pykueue.scheduling.quota import FlavorResource

# Several resource groups can combine their flavors in very many ways.
MAX_OPTIONS = 256
# A shorter wait may be no more than the manager's own delay.
SHORTEST_WAIT_SECONDS = 60


class Option(NamedTuple):
    """One assignment of flavors, for the fewest pods with which the Workload starts."""

    usage: Usage
    pod_sets: tuple[PodSetAssignment, ...]  # without nodes
    needs_nodes: bool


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


class Lenders:
    """Tells whether other ClusterQueues keep busy with the quota that a Workload must borrow.

    Their own quota is never held from them. So while they have a steady flow of work, to hold the
    rest for the Workload would only leave it idle. A queue is busy if work waits for its nominal
    quota, and other work that had to wait has been admitted since the Workload became overdue.
    """

    def __init__(self, outlooks: Outlooks) -> None:
        self._outlooks = outlooks
        self._last_admissions: dict[FlavorResource, dict[ClusterQueueState, float]] = {}
        self._with_busy: dict[tuple[FlavorResource, tuple[ClusterQueueState, ...]], Outlook] = {}

    def in_the_way(
        self, requester: Requester, option: Option, overdue_at: float
    ) -> tuple[ClusterQueueState, ...]:
        """Return the busy queues, if the Workload cannot fit beside them."""
        for fr, amount in option.usage.items():
            if amount <= self._outlooks.serving_only(fr).headroom(requester, by_demand=True):
                continue
            admissions, queue = self._with_backlog(fr).items(), requester.queue
            busy = tuple(each for each, at in admissions if at > overdue_at and each is not queue)
            if busy and amount > self._outlook(fr, busy).headroom(requester):
                return busy
        return ()

    def _with_backlog(self, fr: FlavorResource) -> dict[ClusterQueueState, float]:
        """Return the queues that wait for their own quota, each with when a wait last ended."""
        if fr not in self._last_admissions:
            found = self._last_admissions[fr] = {}
            for queue in yielding(self._outlooks.nodes):
                if isinstance(queue, ClusterQueueState) and _waits_for_own_quota(queue, fr):
                    found[queue] = _last_admission_after_a_wait(queue, fr)
        return self._last_admissions[fr]

    def _outlook(self, fr: FlavorResource, busy: tuple[ClusterQueueState, ...]) -> Outlook:
        if (fr, busy) not in self._with_busy:
            quotas = {queue: queue.subtree_quota[fr] for queue in busy}
            self._with_busy[fr, busy] = Outlook(
                self._outlooks.nodes,
                fr,
                lambda queue: max(queue.serving_usage.get(fr, 0), quotas.get(queue, 0)),
            )
        return self._with_busy[fr, busy]


def _last_admission_after_a_wait(queue: ClusterQueueState, fr: FlavorResource) -> float:
    running = (rank.reservation for rank in yielding(queue.reservations))
    return max(
        (
            each.reserved_at
            for each in running
            if fr in each.usage
            and each.reserved_at - each.info.workload.queued_since >= SHORTEST_WAIT_SECONDS
        ),
        default=0,
    )


def _waits_for_own_quota(queue: ClusterQueueState, fr: FlavorResource) -> bool:
    nominal, (_, resource) = queue.subtree_quota.get(fr, 0), fr
    if not (nominal and queue.active_condition.active and queue.totals.requests.get(resource)):
        return False
    left = min(nominal - queue.usage.get(fr, 0), queue.available(fr))
    return any(
        left < sum(r.min_pods * r.demand.quota.get(resource, 0) for r in each.requests) <= nominal
        for each in yielding(queue.classes())
        if each.waits_for_room
    )
