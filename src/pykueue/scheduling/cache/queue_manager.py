"""Who waits where, which trees are due for a cycle, and what has changed for those who report."""

from collections.abc import Iterable

from pykueue.core.decisions import PendingReason
from pykueue.scheduling.cache.pending import (
    EVALUATE_NOW,
    EquivalenceClass,
    PendingFor,
    QueueRank,
    Trigger,
)
from pykueue.scheduling.cache.state import (
    Changes,
    ClusterQueueState,
    CohortTree,
    LocalQueueState,
    WorkloadInfo,
)


class QueueManager:
    def __init__(self) -> None:
        self.due: dict[CohortTree, None] = {}  # the longest due first
        self.changes = Changes()

    def mark_due(self, tree: CohortTree, released: bool = False) -> None:
        if tree.pending_queues:
            self.due[tree] = None
            tree.released |= released

    def add(self, info: WorkloadInfo, rank: QueueRank, eq_class: EquivalenceClass) -> None:
        local_queue, leads = eq_class.local_queue, not eq_class.ranks or rank < eq_class.ranks[0]
        if leads and eq_class.ranks:
            self._unindex(eq_class)
            self._store_triggers(
                eq_class, EVALUATE_NOW
            )  # it may be able to preempt where the others could not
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
        eq_class, rank = info.equivalence_class, info.rank
        if eq_class is None or rank is None:
            return
        queue, leads = eq_class.local_queue.queue, eq_class.first is info
        if leads:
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

    def set_triggers(self, eq_class: EquivalenceClass, triggers: tuple[Trigger, ...]) -> None:
        self._unindex(eq_class)
        self._store_triggers(eq_class, triggers)
        self._index(eq_class)

    def detach(self, local_queue: LocalQueueState) -> None:
        """Take a LocalQueue's Workloads out of their ClusterQueue, and forget how they fared."""
        queue = local_queue.queue
        for eq_class in local_queue.classes.values():
            self._unindex(eq_class)
            self._store_triggers(eq_class, EVALUATE_NOW)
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
            self.mark_due(queue.tree)
        local_queue.queue = None

    def attach(self, local_queue: LocalQueueState, queue: ClusterQueueState) -> None:
        local_queue.queue = queue
        for eq_class in local_queue.classes.values():
            queue.totals.count_pending(eq_class, len(eq_class.ranks))
            self._index(eq_class)
        for info in local_queue.pending_workloads():
            info.pending_reason, info.preemption_attempts = None, 0
            if info.preemption:
                queue.preemptors[info] = None
        self.changes.cluster_queues.add(queue.name)

    def set_reason(self, info: WorkloadInfo, reason: PendingReason | None) -> None:
        if info.pending_reason != reason:
            info.pending_reason = reason
            self.changes.workloads.add(info.uid)

    def report_changed(self, eq_classes: Iterable[EquivalenceClass]) -> None:
        for eq_class in eq_classes:
            self.changes.workloads.update(rank[2] for rank in eq_class.ranks)

    def _index(self, eq_class: EquivalenceClass) -> None:
        if (queue := eq_class.local_queue.queue) and eq_class.pending_for is not PendingFor.REQUEUE:
            queue.pending.add(eq_class)
            if queue.active_condition.active:
                queue.tree.pending_queues[queue] = None
                self.mark_due(queue.tree)

    def _unindex(self, eq_class: EquivalenceClass) -> None:
        if eq_class.local_queue.queue:
            eq_class.local_queue.queue.pending.remove(eq_class)

    def _store_triggers(self, eq_class: EquivalenceClass, triggers: tuple[Trigger, ...]) -> None:
        if eq_class.pending_for is PendingFor.REQUEUE:
            return
        was_parked, eq_class.triggers = eq_class.is_inadmissible, triggers
        moved = (
            0 if eq_class.grows else len(eq_class.ranks) * (eq_class.is_inadmissible - was_parked)
        )
        eq_class.local_queue.totals.inadmissible += moved
        if eq_class.local_queue.queue:
            eq_class.local_queue.queue.totals.inadmissible += moved

    def _count(self, eq_class: EquivalenceClass, workloads: int) -> None:
        eq_class.local_queue.totals.count_pending(eq_class, workloads)
        self.changes.local_queues.add(eq_class.local_queue.key)
        if queue := eq_class.local_queue.queue:
            queue.totals.count_pending(eq_class, workloads)
            self.changes.cluster_queues.add(queue.name)
