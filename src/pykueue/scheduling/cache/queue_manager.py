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

    def add(self, entry: WorkloadInfo, rank: QueueRank, lane: EquivalenceClass) -> None:
        local, leads = lane.local_queue, not lane.ranks or rank < lane.ranks[0]
        if leads and lane.ranks:
            self._unindex(lane)
            self._store_triggers(
                lane, EVALUATE_NOW
            )  # it may be able to preempt where the others could not
        local.classes[lane.key] = lane
        lane.ranks.add(rank)
        entry.equivalence_class, entry.rank = lane, rank
        self._count(lane, 1)
        if leads:
            self._index(lane)
        if local.queue and entry.preemption:
            local.queue.preemptors[entry] = None
        if (
            local.obstacle
            or lane.pending_reason
            or (local.queue and local.queue.reason_behind_head)
        ):
            self.changes.workloads.add(entry.uid)

    def remove(self, entry: WorkloadInfo) -> None:
        lane, rank = entry.equivalence_class, entry.rank
        if lane is None or rank is None:
            return
        queue, leads = lane.local_queue.queue, lane.first is entry
        if leads:
            self._unindex(lane)
        lane.ranks.remove(rank)
        entry.equivalence_class = entry.rank = entry.pending_reason = None
        self._count(lane, -1)
        if not lane.ranks:
            del lane.local_queue.classes[lane.key]
        elif leads:
            self._index(lane)
        if queue and (leads or entry in queue.preemptors):
            queue.preemptors.pop(entry, None)
            if queue.blocked_head is entry:
                queue.blocked_head = None
            self.mark_due(queue.tree)
            if not queue.totals.pending:
                queue.reason_behind_head = None

    def set_triggers(self, lane: EquivalenceClass, triggers: tuple[Trigger, ...]) -> None:
        self._unindex(lane)
        self._store_triggers(lane, triggers)
        self._index(lane)

    def detach(self, local: LocalQueueState) -> None:
        """Take a LocalQueue's Workloads out of their ClusterQueue, and forget how they fared."""
        queue = local.queue
        for lane in local.classes.values():
            self._unindex(lane)
            self._store_triggers(lane, EVALUATE_NOW)
            lane.pending_reason = None
            if queue:
                queue.totals.count_pending(lane, -len(lane.ranks))
        if queue:
            queue.preemptors = {
                e: None
                for e in queue.preemptors
                if e.equivalence_class and e.equivalence_class.local_queue != local
            }
            self.changes.cluster_queues.add(queue.name)
            self.mark_due(queue.tree)
        local.queue = None

    def attach(self, local: LocalQueueState, queue: ClusterQueueState) -> None:
        local.queue = queue
        for lane in local.classes.values():
            queue.totals.count_pending(lane, len(lane.ranks))
            self._index(lane)
        for entry in local.pending_workloads():
            entry.pending_reason, entry.preemption_attempts = None, 0
            if entry.preemption:
                queue.preemptors[entry] = None
        self.changes.cluster_queues.add(queue.name)

    def set_reason(self, entry: WorkloadInfo, wait: PendingReason | None) -> None:
        if entry.pending_reason != wait:
            entry.pending_reason = wait
            self.changes.workloads.add(entry.uid)

    def report_changed(self, lanes: Iterable[EquivalenceClass]) -> None:
        for lane in lanes:
            self.changes.workloads.update(rank[2] for rank in lane.ranks)

    def _index(self, lane: EquivalenceClass) -> None:
        if (queue := lane.local_queue.queue) and lane.pending_for is not PendingFor.REQUEUE:
            queue.pending.add(lane)
            if queue.active_condition.active:
                queue.tree.pending_queues[queue] = None
                self.mark_due(queue.tree)

    def _unindex(self, lane: EquivalenceClass) -> None:
        if lane.local_queue.queue:
            lane.local_queue.queue.pending.remove(lane)

    def _store_triggers(self, lane: EquivalenceClass, triggers: tuple[Trigger, ...]) -> None:
        if lane.pending_for is PendingFor.REQUEUE:
            return
        was_parked, lane.triggers = lane.is_inadmissible, triggers
        moved = 0 if lane.grows else len(lane.ranks) * (lane.is_inadmissible - was_parked)
        lane.local_queue.totals.inadmissible += moved
        if lane.local_queue.queue:
            lane.local_queue.queue.totals.inadmissible += moved

    def _count(self, lane: EquivalenceClass, workloads: int) -> None:
        lane.local_queue.totals.count_pending(lane, workloads)
        self.changes.local_queues.add(lane.local_queue.key)
        if queue := lane.local_queue.queue:
            queue.totals.count_pending(lane, workloads)
            self.changes.cluster_queues.add(queue.name)
