"""Keeps what each Workload is charged, and where it waits, true to its record and our decision."""

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.records.workload import PODS_READY, PREEMPTED, QUOTA_RESERVED, Workload
from pykueue.core.decisions import Amend, Decision, Evict, Reserve
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import EVALUATE_NOW, EquivalenceClass, PendingFor
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import Reservation, WorkloadInfo
from pykueue.scheduling.preemption.loop_guard import forget_workload
from pykueue.scheduling.requests import (
    admission_requests,
    equivalence_key,
    growth_requests,
    queued_at,
)


class WorkloadCache:
    def __init__(self, catalog: ClusterObjects, forest: Hierarchy, agenda: QueueManager) -> None:
        self._settings, self._nodes = catalog.settings, catalog.nodes
        self._hierarchy, self._queues = forest, agenda
        pods_ready = self._settings.pods_ready
        self.blocks_admission = pods_ready is not None and pods_ready.block_admission
        self.infos: dict[str, WorkloadInfo] = {}
        self.assumed: set[str] = set()  # those whose decision is not settled
        self.due_evictions: list[WorkloadInfo] = []  # those whose eviction need wait no longer
        self.unready: set[str] = set()  # holders that block admission

    def put(self, workload: Workload, demand: tuple[EffectiveRequests, ...], blocked: bool) -> None:
        entry = self.infos.get(workload.meta.uid)
        if entry is not None:
            entry.workload, entry.demand, entry.blocked = workload, demand, blocked
            self._sync(entry)
        elif not workload.is_finished:
            entry = self.infos[workload.meta.uid] = WorkloadInfo(workload, demand, blocked)
            self._sync(entry)

    def remove(self, uid: str) -> None:
        if entry := self.infos.pop(uid, None):
            self.assumed.discard(uid)
            self._dequeue(entry)
            self._release(entry)
            for foe in forget_workload(entry):
                if foe.equivalence_class:
                    self._queues.set_triggers(foe.equivalence_class, EVALUATE_NOW)

    def evict(self, eviction: Evict, now: float) -> bool:
        """Whether it is decided now. If not, the victim still counts as leaving from now on."""
        entry = self.infos[eviction.workload.meta.uid]
        if entry.decision is None:
            self.assume(eviction, now)
            return True
        entry.deferred_eviction = eviction
        self._sync(entry)
        return False

    def take_due_evictions(self, now: float) -> list[Decision]:
        """The evictions that had to wait for another decision, unless the need has passed."""
        entries, self.due_evictions = self.due_evictions, []
        evictions: list[Decision] = []
        for entry in entries:
            doom, entry.deferred_eviction = entry.deferred_eviction, None
            if doom and doom.preemption and entry.uid in self.infos:
                preemptor = self.infos.get(doom.preemption.preemptor.meta.uid)
                stays = (
                    entry.workload.has_quota_reservation and not entry.workload.must_release_quota
                )
                if stays and preemptor and (preemptor.equivalence_class or preemptor.reservation):
                    # Both may have changed meanwhile, and the engine judges these records.
                    preemption = doom.preemption._replace(preemptor=preemptor.workload)
                    evictions.append(doom._replace(workload=entry.workload, preemption=preemption))
                    self.assume(evictions[-1], now)
                else:
                    self._sync(entry)
        return evictions

    def assume(self, decision: Decision, now: float) -> None:
        entry = self.infos[decision.workload.meta.uid]
        entry.decision, entry.decided_at = decision, now
        self.assumed.add(entry.uid)
        self._sync(entry)
        if isinstance(decision, Reserve):
            self._count_admission(entry, 1)

    def confirm(self, uid: str) -> None:
        entry = self.infos.get(uid)
        if entry is None or entry.decision is None:
            return
        decision, workload = entry.decision, entry.workload
        if isinstance(decision, Reserve) and workload.admission is None:
            self._count_admission(entry, -1)
        entry.decision = None
        self.assumed.discard(uid)
        self._sync(entry)
        if entry.deferred_eviction:
            self.due_evictions.append(entry)

    def give_own_class(self, entry: WorkloadInfo) -> None:
        self._dequeue(entry)
        entry.has_own_class = True
        self._sync(entry)

    def _sync(self, entry: WorkloadInfo) -> None:
        workload, decision = entry.workload, entry.decision
        if decision is None and workload.is_finished:
            self.remove(entry.uid)
            return
        if isinstance(decision, Reserve | Amend):
            self._reserve(entry, _as_assumed(decision)._replace(excess=workload.excess))
        elif workload.has_quota_reservation:
            self._reserve(entry, workload)
        else:
            self._release(entry)
        if aim := _pending_for(entry):
            self._enqueue(entry, aim)
        else:
            self._dequeue(entry)
            if decision is None:
                entry.preemption = None

    def _enqueue(self, entry: WorkloadInfo, aim: PendingFor) -> None:
        workload, old, grows = entry.workload, entry.equivalence_class, aim is PendingFor.GROWTH
        if grows:
            asks = growth_requests(workload, entry.demand)
        else:
            asks = admission_requests(workload, entry.demand, self._settings)
        shape = (
            equivalence_key(asks),
            self._nodes.equivalence_key(workload),
            aim,
            (grows or entry.has_own_class) and entry.uid,
            entry.has_own_class and workload.pod_sets,  # so that an edit of its claims wakes it
        )
        rank = -workload.priority, queued_at(workload, self._settings), entry.uid, entry
        if old:
            if (old.local_queue.key, old.key, entry.rank) == (workload.local_queue, shape, rank):
                return
            self._dequeue(entry)
            if old.pending_for is aim:
                entry.preemption_attempts = 0  # it was edited
        if old or aim is PendingFor.REQUEUE:
            entry.preemption = None
        local = self._hierarchy.local_queue(workload.local_queue)
        self._queues.add(
            entry, rank, local.classes.get(shape) or EquivalenceClass(local, shape, asks, aim)
        )

    def _dequeue(self, entry: WorkloadInfo) -> None:
        if lane := entry.equivalence_class:
            self._queues.remove(entry)
            self._hierarchy.drop_local_queue_if_unused(lane.local_queue)

    def _reserve(self, entry: WorkloadInfo, charged: Workload) -> None:
        """`charged` is the Workload with the admission that counts."""
        assert charged.admission is not None
        workload, old = entry.workload, entry.reservation
        # Until a reservation is written, the record's conditions are those of an earlier run.
        current = workload if workload.admission else charged
        reserved = current.conditions.get(QUOTA_RESERVED)
        new = Reservation(
            entry,
            self._hierarchy.queue(charged.admission.cluster_queue),
            self._hierarchy.local_queue(workload.local_queue),
            charged.quota_usage(),
            workload.priority,
            queued_at(current, self._settings),
            reserved.changed_at if reserved and reserved.is_true else int(entry.decided_at),
            workload.is_admitted,
            current.must_release_quota
            or isinstance(entry.decision, Evict)
            or entry.deferred_eviction is not None,
        )
        if new != old:
            entry.reservation = new
            if old:
                old.queue.reservations.remove(old.victim_rank)
                self._count(old, -1)
            new.queue.reservations.add(new.victim_rank)
            self._count(new, 1)
            grew = old is None or old.usage != new.usage
            self._queues.mark_due(new.queue.tree, released=grew and self._exposes_its_queue(new))
            if old and _frees_room(old, new):
                self._after_release(old)
        # If its pod sets changed under a decision, its nodes stay as they are until that settles.
        if charged.pod_sets == workload.pod_sets:
            self._nodes.reserve(workload, entry.demand, charged.admission)
        self._set_unready(entry, self.blocks_admission and not current.is_true(PODS_READY))

    def _exposes_its_queue(self, holding: Reservation) -> bool:
        """Shares have moved, or its side now borrows: others may now find victims."""
        return any(
            self._settings.fair_sharing or (node.borrows(slot) and not node.borrows(slot, -amount))
            for node in holding.queue.path()
            if node.parent
            for slot, amount in holding.usage.items()
        )

    def _release(self, entry: WorkloadInfo) -> None:
        if old := entry.reservation:
            entry.reservation = None
            entry.releases += 1
            old.queue.reservations.remove(old.victim_rank)
            self._count(old, -1)
            self._nodes.release(entry.uid)
            self._set_unready(entry, False)
            if not entry.workload.is_true(PREEMPTED):
                entry.preemption_attempts = 0
            self._after_release(old)

    def _after_release(self, old: Reservation) -> None:
        self._queues.mark_due(old.queue.tree, released=True)
        self._hierarchy.drop_local_queue_if_unused(old.local_queue)
        self._hierarchy.drop_queue_if_unused(old.queue)

    def _count(self, holding: Reservation, sign: int) -> None:
        queue, changes = holding.queue, self._queues.changes
        queue.charge(holding.usage, sign)
        queue.totals.count_reservation(holding, sign)
        holding.local_queue.totals.count_reservation(holding, sign)
        changes.cluster_queues.add(queue.name)
        changes.local_queues.add(holding.local_queue.key)
        if queue.parent:
            changes.cohorts.update(node.name for node in queue.parent.path())

    def _count_admission(self, entry: WorkloadInfo, sign: int) -> None:
        holding = entry.reservation
        if holding and holding.queue.pending.by_usage and holding.local_queue.history:
            holding.local_queue.history.count_admission(holding.usage, sign)

    def _set_unready(self, entry: WorkloadInfo, unready: bool) -> None:
        if unready:
            self.unready.add(entry.uid)
        elif entry.uid in self.unready:
            self.unready.remove(entry.uid)
            for queue in () if self.unready else self._hierarchy.queues.values():
                self._queues.mark_due(queue.tree)


def _as_assumed(decision: Reserve | Amend) -> Workload:
    workload = decision.workload._replace(admission=decision.admission)
    return workload._replace(conditions=EMPTY) if isinstance(decision, Reserve) else workload


def _pending_for(entry: WorkloadInfo) -> PendingFor | None:
    workload = entry.workload
    if entry.decision or entry.deferred_eviction:
        return None
    if workload.is_pending:
        return (
            PendingFor.ADMISSION if workload.is_queued and not entry.blocked else PendingFor.REQUEUE
        )
    return PendingFor.GROWTH if workload.scale_up_counts and not entry.blocked else None


def _frees_room(old: Reservation, new: Reservation) -> bool:
    """Whether a Workload that did not fit, and could not preempt, might now."""
    return (
        new.queue is not old.queue
        or new.local_queue is not old.local_queue
        or new.priority < old.priority
        or any(new.usage.get(slot, 0) < amount for slot, amount in old.usage.items())
    )
