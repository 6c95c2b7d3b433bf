"""Which Workload of each ClusterQueue has the advance reservation.

A Workload is *overdue* once it has waited for its queue's `pykueue/reserve-after`. The reservation
goes to the first overdue one, by priority and then by the length of its wait, that could fit once
batch work has ended. That Workload moves to the front of its priority, in an equivalence class of
its own. If it fits it is admitted, and the next overdue one follows.

Nothing is remembered from one choice to the next. `refresh` chooses afresh in each tree where a
Workload has been queued, admitted or released, so a restart changes nothing. A start time holds all
the same, because each admission leaves the earlier plan possible, and the new plan is the earliest.

For example, a queue reserves after 4 h. At 13:00 it has a job from 08:00 that is larger than its
quota, and jobs from 08:30 and 10:00. The second has the reservation. The third is overdue at 14:00,
and has it once the second has started.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import inf

from sortedcontainers import SortedList

from pykueue.api.kinds import WORKLOAD
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.holds import TreeReservations, WorkloadHolds
from pykueue.scheduling.backfill.lenders import Lenders
from pykueue.scheduling.backfill.node_plans import NodePlans
from pykueue.scheduling.backfill.options import Option, options_of, requester_of
from pykueue.scheduling.backfill.outlook import Outlooks, Requester
from pykueue.scheduling.backfill.reservation import AdvanceReservation, Choice, quota_start
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import QueueRank
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    CohortTree,
    EquivalenceClass,
    WorkloadInfo,
)
from pykueue.scheduling.cache.workloads import WorkloadCache
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.prospects import could_ever_fit


@dataclass(slots=True)
class _TreeState:
    reservations: TreeReservations
    outlooks: Outlooks
    usage_version: int
    serving_version: int
    read_nodes: bool = False  # The last choice depended on the nodes.


class AdvanceReservations:
    """The reservations of all ClusterQueues. Call `refresh` before a cycle or a question."""

    def __init__(
        self,
        objects: ClusterObjects,
        hierarchy: Hierarchy,
        queues: QueueManager,
        cache: WorkloadCache,
    ) -> None:
        self._objects, self._hierarchy = objects, hierarchy
        self._queues, self._cache = queues, cache
        objects.holds = self.holds
        self._trees: dict[CohortTree, _TreeState] = {}
        self._without_any = TreeReservations(fair_sharing=False)
        self._on_nodes: list[AdvanceReservation] = []
        self._node_plans = NodePlans(objects.nodes, ())
        self._nodes_version: Hashable = None
        # When the next Workload that could take a ClusterQueue's reservation becomes overdue.
        self._overdue_at: dict[str, float] = {}
        self._timers: SortedList[tuple[float, str]] = SortedList()

    def has_work(self) -> bool:
        """Say whether `refresh` may let a Workload start.

        Even less room on the nodes can do so, by moving a reservation to others.
        """
        return bool(self._queues.changed_trees) or (
            bool(self._on_nodes) and self._nodes_version != self._latest_nodes_version()
        )

    def next_wake(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def pass_time(self) -> None:
        """Ask for a cycle wherever a Workload has become overdue."""
        while self._timers and self._timers[0][0] <= self._cache.now:
            _, name = self._timers[0]
            self._set_timer(name, inf)
            if queue := self._hierarchy.queues.get(name):
                self._queues.mark_changed(queue.tree)
                self._queues.mark_due(queue.tree)

    def refresh(self) -> None:
        """Choose the reservations again wherever they may differ. No `Trial` may be open."""
        changed = self._queues.changed_trees
        if not (changed or self._trees):
            return
        if self._nodes_version != (version := self._latest_nodes_version()):
            self._nodes_version = version
            self._node_plans = NodePlans(self._objects.nodes, self._hierarchy.topology_queues)
            changed |= {tree: None for tree, state in self._trees.items() if state.read_nodes}
        if not changed:
            return
        while changed:
            tree = next(iter(changed))
            self._refresh_tree(tree)
            changed.pop(tree, None)
        on_nodes = (s.reservations for s in yielding(self._trees.values()) if s.read_nodes)
        self._on_nodes = [r for each in on_nodes for r in each.by_queue.values() if _has_nodes(r)]

    def of_queue(self, queue: ClusterQueueState) -> AdvanceReservation | None:
        return self.of_tree(queue.tree).by_queue.get(queue)

    def of_tree(self, tree: CohortTree) -> TreeReservations:
        state = self._trees.get(tree)
        return state.reservations if state else self._without_any

    def on_nodes(self) -> list[AdvanceReservation]:
        """Return the reservations that hold nodes, in every tree."""
        return self._on_nodes

    def holds(
        self, queue: ClusterQueueState, rank: QueueRank[WorkloadInfo], duration: float
    ) -> WorkloadHolds | None:
        """Return the reservations as they bear on a pending Workload, or None if none can."""
        tree = self.of_tree(queue.tree)
        on_nodes = self._on_nodes if queue.topology_flavors else ()
        if not (tree.by_queue or on_nodes):
            return None
        return WorkloadHolds(tree, on_nodes, queue, rank, self._cache.now, duration)

    def _latest_nodes_version(self) -> Hashable:
        return self._objects.nodes.usage_version, self._cache.placements_version

    def _refresh_tree(self, tree: CohortTree) -> None:
        tree.was_planned = True
        # An edit of a queue or a cohort replaces the tree, and the new one takes its queues over.
        for queue in yielding(list(tree.reserving_queues)):
            if queue.tree is not tree:
                self._trees.pop(tree, None)
                return
        known = self._trees.get(tree)
        is_same_usage = known is not None and known.usage_version == tree.usage_version
        state = self._state_of(tree)
        reservations = state.reservations
        lenders = Lenders(state.outlooks, self._cache.now, fair_sharing=reservations.fair_sharing)
        state.read_nodes, chosen = False, {}
        for queue in yielding(tree.reserving_queues):
            reservation, old = self._choose(queue, state, lenders), reservations.by_queue.get(queue)
            if is_same_usage and reservation and old and reservation.has_inputs_of(old):
                reservation = old  # It has its figures already.
            self._cache.put_first(queue, reservation.info if reservation else None)
            if reservation:
                chosen[queue] = reservation
        reservations.by_queue, reservations.gaps = chosen, {}
        # A Workload that waits for a release may also start once a reservation has changed.
        if tree.released or any(
            queue not in chosen or chosen[queue].outline != outline
            for queue, outline in yielding(reservations.in_effect.items())
        ):
            self._queues.mark_due(tree, released=bool(reservations.in_effect))
            reservations.in_effect = {}
        if not (chosen or state.read_nodes or tree.pending_queues):
            del self._trees[tree]

    def _state_of(self, tree: CohortTree) -> _TreeState:
        state = self._trees.get(tree)
        if state is None or state.serving_version != tree.serving_version:
            fair_sharing = bool(self._objects.settings.fair_sharing)
            state = self._trees[tree] = _TreeState(
                state.reservations if state else TreeReservations(fair_sharing),
                Outlooks(next(iter(tree.reserving_queues)).root().subtree(), tree),
                tree.usage_version,
                tree.serving_version,
            )
        elif state.usage_version != tree.usage_version:
            state.usage_version = tree.usage_version
            state.outlooks.forget_batch_work()
        return state

    def _choose(
        self, queue: ClusterQueueState, state: _TreeState, lenders: Lenders
    ) -> AdvanceReservation | None:
        for eq_class, overdue_at in yielding(self._overdue(queue)):
            info = eq_class.first
            requester = requester_of(self._objects, queue, info)
            try:
                choices = [
                    choice
                    for choice in self._choices(requester, eq_class, state)
                    if not lenders.in_the_way(requester, choice.option, overdue_at)
                ]
            except Exception as error:
                raise SchedulerFailure(WORKLOAD, info.workload.meta.key) from error
            if choices:
                return AdvanceReservation(info, requester, choices, state.outlooks)
        return None

    def _overdue(self, queue: ClusterQueueState) -> Iterator[tuple[EquivalenceClass, float]]:
        """Yield the classes whose first Workload is overdue, and since when. Set the timer too."""
        reserve_after, waits = queue.spec.annotations.reserve_after, queue.waits
        next_at, index = inf, 0
        while reserve_after is not None and queue.active_condition.active and index < len(waits):
            negated_priority, since, *_, eq_class = waits[index]
            # A lower priority cannot start before a higher one there, so it would hold in vain.
            if queue.spec.strict_fifo and negated_priority != waits[0][0]:
                break
            if since + reserve_after <= self._cache.now:
                self._set_timer(queue.name, next_at)
                yield eq_class, since + reserve_after
                index += 1
            else:
                next_at = min(next_at, since + reserve_after)
                index = waits.bisect_left((negated_priority, inf))  # type: ignore[arg-type]
        self._set_timer(queue.name, next_at)

    def _choices(
        self, requester: Requester, eq_class: EquivalenceClass, state: _TreeState
    ) -> Iterator[Choice]:
        tree = requester.queue.tree
        inputs = tree, tree.serving_version
        if eq_class.options is None or eq_class.options[0] != inputs:
            found = list(options_of(self._objects, requester, eq_class, state.outlooks))
            eq_class.options = inputs, found
        options: list[Option] = eq_class.options[1]
        for option in yielding(options):
            if not option.needs_nodes:
                yield Choice(option)
                continue
            state.read_nodes = True
            if could_ever_fit(self._objects, eq_class):
                quota_at = quota_start(requester, option.usage, state.outlooks)
                if nodes := self._node_plans.plan(eq_class.first, option, quota_at):
                    yield Choice(option, nodes)

    def _set_timer(self, name: str, moment: float) -> None:
        old = self._overdue_at.get(name, inf)
        if old != moment:
            self._timers.discard((old, name))
            self._overdue_at.pop(name, None)
            if moment != inf:
                self._overdue_at[name] = moment
                self._timers.add((moment, name))


def _has_nodes(reservation: AdvanceReservation) -> bool:
    return any(choice.nodes for choice in reservation.choices) and reservation.nodes is not None
