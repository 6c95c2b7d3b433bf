"""Keeps pending Workloads in their equivalence classes, and the classes in their ClusterQueues.

Whatever could change the head of a ClusterQueue passes through here, and marks its tree as due for
a cycle. A tree that is not due costs nothing. `pending.py` explains classes and triggers.
"""

from collections.abc import Iterable

from pykueue.core.decisions import PendingReason
from pykueue.core.turns import yielding
from pykueue.scheduling.cache.pending import EVALUATE_NOW, ON_EDIT, QueueRank, Trigger, When
from pykueue.scheduling.cache.state import (
    Changes,
    ClusterQueueState,
    CohortTree,
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    Wait,
    WorkloadInfo,
)


class QueueManager:
    """The pending Workloads, the trees that are due, and the `changes` that are to be reported."""

    def __init__(self) -> None:
        # The trees that need a cycle, in the order in which they came to need one.
        self.due: dict[CohortTree, None] = {}
        # The trees whose advance reservations have to be chosen again.
        self.changed_trees: dict[CohortTree, None] = {}
        self.changes = Changes()

    def mark_changed(self, tree: CohortTree) -> None:
        """Note that a Workload of a tree has been queued or dequeued, charged or released."""
        if tree.reserving_queues:
            self.changed_trees[tree] = None

    def forget_tree(self, tree: CohortTree) -> None:
        """Drop a tree that is replaced. A standby runs no cycle that would do so."""
        self.due.pop(tree, None)
        if tree.was_planned:
            self.mark_changed(tree)  # Its advance reservations have to go too.
        else:
            self.changed_trees.pop(tree, None)

    def mark_due(self, tree: CohortTree, released: bool = False) -> None:
        """Ask for a cycle of a tree. With `released`, also requeue what waits for a release."""
        tree.evaluations.clear()
        if tree.pending_queues:
            self.due[tree] = None
            tree.released |= released

    def add(
        self, info: WorkloadInfo, rank: QueueRank[WorkloadInfo], eq_class: EquivalenceClass
    ) -> None:
        """Put a Workload into an equivalence class, which may be new."""
        local_queue = eq_class.local_queue
        leads = not eq_class.ranks or rank < eq_class.ranks[0]
        if leads and eq_class.ranks:
            # A new first Workload may be able to preempt where the old one could not.
            self._unindex(eq_class)
            self._store_trigger(eq_class, EVALUATE_NOW)
        local_queue.classes[eq_class.key] = eq_class
        eq_class.ranks.add(rank)
        info.equivalence_class, info.rank = eq_class, rank
        self._count(eq_class, 1)
        if leads:
            self._index(eq_class)
        if local_queue.queue and info.preemption:
            local_queue.queue.preemptors[info] = None
        if (
            local_queue.obstacle
            or eq_class.pending_reason
            or (local_queue.queue and local_queue.queue.reason_behind_head)
        ):
            self.changes.workloads.add(info.uid)

    def remove(self, info: WorkloadInfo) -> None:
        """Take a Workload out of its equivalence class. The next one inherits the trigger."""
        eq_class, rank = info.equivalence_class, info.rank
        if eq_class is None or rank is None:
            return
        queue, leads = eq_class.local_queue.queue, eq_class.first is info
        if queue and (future := queue.tree.future_preemptors.get(queue)) and future.info is info:
            self.drop_future_preemptor(queue)
        if leads:
            self._activate_if_requeued(eq_class)
            self._unindex(eq_class)
        eq_class.ranks.remove(rank)
        info.equivalence_class = info.rank = info.pending_reason = None
        self._count(eq_class, -1)
        if not eq_class.ranks:
            del eq_class.local_queue.classes[eq_class.key]
        elif leads:
            self._index(eq_class)
        if queue and (leads or info in queue.preemptors):
            queue.preemptors.pop(info, None)
            if queue.blocked_head is info:
                queue.blocked_head = None
            self.mark_due(queue.tree)
            if not queue.totals.pending:
                queue.reason_behind_head = None

    def drop_future_preemptor(self, queue: ClusterQueueState) -> None:
        """Requeue the Workloads that were turned down for a ClusterQueue's future preemptor."""
        if queue.tree.future_preemptors.pop(queue, None):
            self.mark_due(queue.tree, released=True)

    def set_trigger(self, eq_class: EquivalenceClass, trigger: Trigger) -> None:
        """Make a class inadmissible until its trigger passes, or requeue it with `EVALUATE_NOW`."""
        if (queue := eq_class.local_queue.queue) and ON_EDIT in (trigger, eq_class.trigger):
            self.mark_changed(queue.tree)
        self._unindex(eq_class)
        self._store_trigger(eq_class, trigger)
        self._index(eq_class)

    def pass_over(self, head: WorkloadInfo, queue: ClusterQueueState) -> None:
        """Leave a requeued head's class inadmissible, with no evaluation."""
        assert head.equivalence_class and head.rank
        queue.pending.pass_over(head.rank, head.equivalence_class.local_queue)
        self.mark_due(queue.tree)

    def keep_head(self, head: WorkloadInfo) -> None:
        """Have a head that waits evaluated in every cycle, and its class counted as active."""
        assert head.equivalence_class
        self._activate_if_requeued(head.equivalence_class)

    def detach(self, local_queue: LocalQueueState) -> None:
        """Take a LocalQueue's Workloads out of their ClusterQueue, and forget their evaluations."""
        queue = local_queue.queue
        if queue:
            self.drop_future_preemptor(queue)
        for eq_class in yielding(local_queue.classes.values()):
            self._unindex(eq_class)
            self._store_trigger(eq_class, EVALUATE_NOW)
            eq_class.pending_reason = None
            if queue:
                queue.totals.count_pending(eq_class, -len(eq_class.ranks))
        if queue:
            queue.preemptors = {
                e: None
                for e in queue.preemptors
                if e.equivalence_class and e.equivalence_class.local_queue != local_queue
            }
            self.changes.cluster_queues.add(queue.name)
            self.mark_changed(queue.tree)
            self.mark_due(queue.tree)
        local_queue.queue = None

    def attach(self, local_queue: LocalQueueState, queue: ClusterQueueState) -> None:
        """Put the Workloads of a detached LocalQueue into a ClusterQueue."""
        local_queue.queue = queue
        for eq_class in yielding(local_queue.classes.values()):
            queue.totals.count_pending(eq_class, len(eq_class.ranks))
            self._index(eq_class)
        for info in yielding(local_queue.pending_workloads()):
            info.pending_reason, info.preemption_attempts = None, 0
            if info.preemption:
                queue.preemptors[info] = None
        self.changes.cluster_queues.add(queue.name)
        self.mark_changed(queue.tree)

    def set_reason(self, info: WorkloadInfo, reason: PendingReason | None) -> None:
        """Give a Workload a pending reason of its own, or None for that of its class."""
        if info.pending_reason != reason:
            info.pending_reason = reason
            self.changes.workloads.add(info.uid)

    def report_changed(self, eq_classes: Iterable[EquivalenceClass]) -> None:
        """Note that every Workload of these classes may have a new pending reason."""
        for eq_class in eq_classes:
            self.changes.workloads.update(rank.uid for rank in yielding(eq_class.ranks))

    def _activate_if_requeued(self, eq_class: EquivalenceClass) -> None:
        """Give a requeued class the trigger `EVALUATE_NOW`, which does not depend on the cursor."""
        local_queue, first = eq_class.local_queue, eq_class.ranks[0]
        queue = local_queue.queue
        if queue is None or eq_class.trigger.when is not When.ON_RELEASE:
            return
        if queue.pending.is_requeued(first, local_queue):
            self._unindex(eq_class)
            self._store_trigger(eq_class, EVALUATE_NOW)
            _file(eq_class, queue)

    def _index(self, eq_class: EquivalenceClass) -> None:
        if (queue := eq_class.local_queue.queue) and eq_class.pending_for is not PendingFor.REQUEUE:
            _file(eq_class, queue)
            if eq_class.trigger.when is When.ON_RELEASE:
                queue.pending.pass_over(eq_class.ranks[0], eq_class.local_queue)
            if queue.active_condition.active:
                queue.tree.pending_queues[queue] = None
                self.mark_due(queue.tree)

    def _unindex(self, eq_class: EquivalenceClass) -> None:
        if queue := eq_class.local_queue.queue:
            queue.pending.remove(eq_class.ranks[0], eq_class.trigger, eq_class.local_queue)
            if eq_class.wait:
                queue.waits.remove(eq_class.wait)
                eq_class.wait = None

    def _store_trigger(self, eq_class: EquivalenceClass, trigger: Trigger) -> None:
        """Change the trigger of a class that is not indexed, and the count of inadmissible."""
        if eq_class.pending_for is PendingFor.REQUEUE:
            return
        was_inadmissible = eq_class.is_inadmissible
        eq_class.trigger = trigger
        if eq_class.scales_up or eq_class.is_inadmissible == was_inadmissible:
            return
        moved = len(eq_class.ranks) if eq_class.is_inadmissible else -len(eq_class.ranks)
        eq_class.local_queue.totals.inadmissible += moved
        if eq_class.local_queue.queue:
            eq_class.local_queue.queue.totals.inadmissible += moved

    def _count(self, eq_class: EquivalenceClass, workloads: int) -> None:
        eq_class.local_queue.totals.count_pending(eq_class, workloads)
        self.changes.local_queues.add(eq_class.local_queue.key)
        if queue := eq_class.local_queue.queue:
            queue.totals.count_pending(eq_class, workloads)
            self.changes.cluster_queues.add(queue.name)
            self.mark_changed(queue.tree)


def _file(eq_class: EquivalenceClass, queue: ClusterQueueState) -> None:
    """File a class by its trigger, and also by its wait if it could get an advance reservation."""
    first = eq_class.ranks[0]
    queue.pending.add(first, eq_class.trigger, eq_class.local_queue)
    if queue in queue.tree.reserving_queues and eq_class.waits_for_room:
        since = first.info.workload.queued_since
        eq_class.wait = Wait(first.negated_priority, since, first.queued_at, first.uid, eq_class)
        queue.waits.add(eq_class.wait)
