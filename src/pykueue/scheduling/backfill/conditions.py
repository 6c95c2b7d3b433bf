"""What can still delay a reserved Workload beyond its start.

A reservation does not bind all other work (`holds.py`). Each exemption there is a condition here,
unless the queues are such that it cannot arise. **A new exemption needs a new condition.**

The plan may yet move to another of the Workload's options, if that comes free earlier. So the
conditions cover all of them.

For example, queues A and B have 8 GPUs each. A job of 8 in A fits whatever B does with its own
quota, so only a higher priority can delay it. A job of 12 has B as a lender too.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from pykueue.api.records.workload import Workload
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.reservation import AdvanceReservation, place_in_line
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass, WorkloadInfo
from pykueue.scheduling.prospects import could_ever_fit
from pykueue.scheduling.quota import FlavorResource, QuotaNode


class Delay(StrEnum):
    """The kinds of condition. Each value is the `cause` in the JSON of `why`."""

    HIGHER_PRIORITY = "HigherPriority"
    BLOCK_ADMISSION = "BlockAdmission"
    LENDER = "Lender"
    FAIR_SHARE = "FairShare"
    OTHER_RESERVATION = "OtherReservation"
    SHARED_NODES = "SharedNodes"
    OLDER_IN_QUEUE = "OlderInQueue"
    OLDER_BORROWER = "OlderBorrower"


class StartCondition(NamedTuple):
    """One thing that can delay a start, with the queues or the present Workloads that could."""

    cause: Delay
    queues: Sequence[QuotaNode] = ()
    workloads: Sequence[Workload] = ()


def older_in_queue(
    objects: ClusterObjects, queue: ClusterQueueState, info: WorkloadInfo
) -> Iterator[Workload]:
    """Yield the Workloads of the same priority that have a better claim to the reservation."""
    ours = place_in_line(info)
    for eq_class in yielding(queue.classes()):
        other = eq_class.first.workload
        is_older = other.priority == info.workload.priority and place_in_line(eq_class.first) < ours
        if is_older and not eq_class.growth and could_ever_fit(objects, eq_class):
            yield other


class StartConditions:
    """The conditions of one reservation with a known start. The cheapest to find come first."""

    def __init__(
        self, objects: ClusterObjects, hierarchy: Hierarchy, reservation: AdvanceReservation
    ) -> None:
        self._objects, self._hierarchy, self._reservation = objects, hierarchy, reservation
        self._queue = reservation.queue
        self._frs = sorted({fr for choice in reservation.choices for fr in choice.option.usage})

    def __iter__(self) -> Iterator[StartCondition]:
        """Yield each condition, except that a job of higher priority may yet be submitted."""
        pods_ready = self._objects.settings.pods_ready
        if pods_ready and pods_ready.block_admission:
            yield StartCondition(Delay.BLOCK_ADMISSION)
        for cause, find_queues in (
            (Delay.LENDER, lambda: self._lenders),
            (Delay.FAIR_SHARE, self._fair_rivals),
            (Delay.OTHER_RESERVATION, self._reserving_rivals),
            (Delay.SHARED_NODES, self._node_rivals),
        ):
            if queues := find_queues():
                yield StartCondition(cause, queues=sorted(queues, key=lambda each: each.name))
        for cause, workloads in (
            (Delay.HIGHER_PRIORITY, self._more_urgent()),
            (
                Delay.OLDER_IN_QUEUE,
                older_in_queue(self._objects, self._queue, self._reservation.info),
            ),
            (Delay.OLDER_BORROWER, self._older_borrowers()),
        ):
            if found := list(workloads):
                yield StartCondition(cause, workloads=found)

    @cached_property
    def _rivals(self) -> list[ClusterQueueState]:
        """The other ClusterQueues of the tree that can use the same quota."""
        return [
            node
            for node in yielding(self._queue.root().subtree())
            if isinstance(node, ClusterQueueState)
            and node is not self._queue
            and any(fr in node.quotas for fr in self._frs)
        ]

    @cached_property
    def _lenders(self) -> list[QuotaNode]:
        """The branches beside its own whose quota it needs, or may come to need."""
        reservation = self._reservation
        unsure = [
            fr
            for fr in self._frs
            if self._may_wait_with_enough(fr) or not reservation.is_sure_of(fr, reservation.start)
        ]
        path = reservation.path if unsure else []
        others = (child for node in path for child in node.children if child not in path)
        return [each for each in yielding(others) if any(_lends(each, fr) for fr in unsure)]

    def _may_wait_with_enough(self, fr: FlavorResource) -> bool:
        """Say whether it can go on waiting while more than it needs of this is free in the tree.

        No more than its request is held, so the rest is given out even if a lender owns it.
        """
        reservation = self._reservation
        return (
            len(self._frs) > 1
            or any(choice.nodes for choice in reservation.choices)
            or bool(self._objects.non_preemptible_class(reservation.info.workload))
            or any(
                fr in node.quotas and node.quotas[fr].borrowing_limit is not None
                for node in reservation.path
            )
        )

    @cached_property
    def _may_borrow(self) -> bool:
        """It will have to borrow, or others of its queue may yet take what makes it have to."""
        reservation, queue = self._reservation, self._queue
        if reservation.precedence.borrows:
            return True
        pooled = (node.quotas for node in reservation.path[1:])
        has_pool = any(fr in each and each[fr].nominal for each in pooled for fr in self._frs)
        is_allowed = any(queue.quotas[fr].borrowing_limit != 0 for fr in self._frs)
        return is_allowed and (has_pool or bool(self._lenders))

    def _fair_rivals(self) -> Sequence[QuotaNode]:
        if not self._objects.settings.fair_sharing:
            return ()
        # A share also grows with other resources, and with what the rest of the branch borrows.
        path = self._reservation.path
        may_grow = len(self._queue.quotas) > len(self._frs) or len(path) > 2
        return self._rivals if may_grow or self._may_borrow else ()

    def _reserving_rivals(self) -> Sequence[QuotaNode]:
        """Even a later reservation goes first, if it has no need to borrow and this one has."""
        reserving = self._queue.tree.reserving_queues
        if len(reserving) == 1 or not self._may_borrow:
            return ()
        return [each for each in yielding(self._rivals) if each in reserving]

    def _node_rivals(self) -> Sequence[QuotaNode]:
        """Return the queues that can use its nodes, with quota that it does not hold from them."""
        queue, report = self._queue, self._objects.nodes.capacity_report
        ours = queue.topology_flavors.intersection(flavor for flavor, _ in self._frs)
        if not ours:
            return ()
        others = [
            each
            for each in yielding(self._hierarchy.topology_queues)
            if each is not queue and (each.tree is not queue.tree or self._may_be_owed(each))
        ]
        shared = set(ours)
        if further := {name for each in others for name in each.topology_flavors} - ours:
            nodes = {node for name in ours for node in yielding(report.node_names(name, ()))}
            known = filter(report.levels, yielding(further))
            shared.update(n for n in known if not nodes.isdisjoint(report.node_names(n, ())))
        return [each for each in others if not shared.isdisjoint(each.topology_flavors)]

    def _may_be_owed(self, queue: ClusterQueueState) -> bool:
        own = (node for node in queue.path() if node not in self._reservation.path)
        has_quota = any(any(node.subtree_quota.values()) for node in own)
        return has_quota or bool(self._objects.settings.fair_sharing)

    def _more_urgent(self) -> Iterator[Workload]:
        """Yield the first of each class that waits for the same quota with a higher priority."""
        resources = {resource for _, resource in self._frs}
        for queue in yielding([self._queue, *self._rivals]):
            for eq_class in self._classes_above(queue):
                if self._wants(eq_class, resources):
                    yield eq_class.first.workload

    def _classes_above(self, queue: ClusterQueueState) -> Iterator[EquivalenceClass]:
        """Yield a queue's classes that have a higher priority."""
        priority = self._reservation.priority
        if queue in queue.tree.reserving_queues:
            # A list of jobs asks this of each such queue, for each. They have an index.
            waits = takewhile(lambda each: -each.negated_priority > priority, queue.waits)
            return (each.equivalence_class for each in yielding(waits))
        classes = yielding(queue.classes())
        return (each for each in classes if each.first.workload.priority > priority)

    def _older_borrowers(self) -> Iterator[Workload]:
        """Yield the Workloads that are ahead of it in the line for borrowed quota.

        Those that run count if they can be preempted, since they then wait in their old place.
        """
        if not self._may_borrow:
            return
        resources, ours = {resource for _, resource in self._frs}, self._reservation.precedence
        place = ours.negated_priority, ours.queued_since
        preempts = any(each.allows_preemption for each in yielding([self._queue, *self._rivals]))
        for queue in yielding(self._rivals):
            settings = queue.spec.annotations
            if settings.reserve_after is not None or settings.shortest_first:
                continue
            for eq_class in yielding(queue.classes()):
                rank = next(eq_class.ranks.irange(place[:1]), None)  # type: ignore[arg-type]
                is_older = rank and (rank.negated_priority, rank.queued_at) < place
                if rank and is_older and self._wants(eq_class, resources):
                    yield rank.info.workload
            for each in yielding(rank.reservation for rank in queue.reservations if preempts):
                if each.priority == self._reservation.priority and each.queued_at < place[1]:
                    yield each.info.workload

    def _wants(self, eq_class: EquivalenceClass, resources: set[str]) -> bool:
        asked = (name for each in eq_class.requests for name in (*each.demand.quota, "pods"))
        return not resources.isdisjoint(asked) and could_ever_fit(self._objects, eq_class)


def _lends(node: QuotaNode, fr: FlavorResource) -> bool:
    """Say whether a branch lends quota that a ClusterQueue of its own could want."""
    if node.subtree_quota.get(fr, 0) <= node.guaranteed.get(fr, 0):
        return False
    return any(isinstance(each, ClusterQueueState) and fr in each.quotas for each in node.subtree())
