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
    def __init__(self, objects: ClusterObjects, hierarchy: Hierarchy, queues: QueueManager) -> None:
        self._settings, self._nodes = objects.settings, objects.nodes
        self._hierarchy, self._queues = hierarchy, queues
        pods_ready = self._settings.pods_ready
        self.blocks_admission = pods_ready is not None and pods_ready.block_admission
        self.infos: dict[str, WorkloadInfo] = {}
        self.assumed: set[str] = set()  # those whose decision is not settled
        self.due_evictions: list[WorkloadInfo] = []  # those whose eviction need wait no longer
        self.unready: set[str] = set()  # holders that block admission

    def put(self, workload: Workload, demand: tuple[EffectiveRequests, ...], blocked: bool) -> None:
        info = self.infos.get(workload.meta.uid)
        if info is not None:
            info.workload, info.demand, info.blocked = workload, demand, blocked
            self._sync(info)
        elif not workload.is_finished:
            info = self.infos[workload.meta.uid] = WorkloadInfo(workload, demand, blocked)
            self._sync(info)

    def remove(self, uid: str) -> None:
        if info := self.infos.pop(uid, None):
            self.assumed.discard(uid)
            self._dequeue(info)
            self._release(info)
            for peer in forget_workload(info):
                if peer.equivalence_class:
                    self._queues.set_triggers(peer.equivalence_class, EVALUATE_NOW)

    def evict(self, eviction: Evict, now: float) -> bool:
        """Whether it is decided now. If not, the victim still counts as leaving from now on."""
        info = self.infos[eviction.workload.meta.uid]
        if info.decision is None:
            self.assume(eviction, now)
            return True
        info.deferred_eviction = eviction
        self._sync(info)
        return False

    def take_due_evictions(self, now: float) -> list[Decision]:
        """The evictions that had to wait for another decision, unless the need has passed."""
        infos, self.due_evictions = self.due_evictions, []
        evictions: list[Decision] = []
        for info in infos:
            eviction, info.deferred_eviction = info.deferred_eviction, None
            if eviction and eviction.preemption and info.uid in self.infos:
                preemptor = self.infos.get(eviction.preemption.preemptor.meta.uid)
                stays = info.workload.has_quota_reservation and not info.workload.must_release_quota
                if stays and preemptor and (preemptor.equivalence_class or preemptor.reservation):
                    # Both may have changed meanwhile, and the engine judges these records.
                    preemption = eviction.preemption._replace(preemptor=preemptor.workload)
                    evictions.append(
                        eviction._replace(workload=info.workload, preemption=preemption)
                    )
                    self.assume(evictions[-1], now)
                else:
                    self._sync(info)
        return evictions

    def assume(self, decision: Decision, now: float) -> None:
        info = self.infos[decision.workload.meta.uid]
        info.decision, info.decided_at = decision, now
        self.assumed.add(info.uid)
        self._sync(info)
        if isinstance(decision, Reserve):
            self._count_admission(info, 1)

    def confirm(self, uid: str) -> None:
        info = self.infos.get(uid)
        if info is None or info.decision is None:
            return
        decision, workload = info.decision, info.workload
        if isinstance(decision, Reserve) and workload.admission is None:
            self._count_admission(info, -1)
        info.decision = None
        self.assumed.discard(uid)
        self._sync(info)
        if info.deferred_eviction:
            self.due_evictions.append(info)

    def give_own_class(self, info: WorkloadInfo) -> None:
        self._dequeue(info)
        info.has_own_class = True
        self._sync(info)

    def _sync(self, info: WorkloadInfo) -> None:
        workload, decision = info.workload, info.decision
        if decision is None and workload.is_finished:
            self.remove(info.uid)
            return
        if isinstance(decision, Reserve | Amend):
            self._reserve(info, _as_assumed(decision)._replace(excess=workload.excess))
        elif workload.has_quota_reservation:
            self._reserve(info, workload)
        else:
            self._release(info)
        if pending_for := _pending_for(info):
            self._enqueue(info, pending_for)
        else:
            self._dequeue(info)
            if decision is None:
                info.preemption = None

    def _enqueue(self, info: WorkloadInfo, pending_for: PendingFor) -> None:
        workload, old, grows = (
            info.workload,
            info.equivalence_class,
            pending_for is PendingFor.GROWTH,
        )
        if grows:
            requests = growth_requests(workload, info.demand)
        else:
            requests = admission_requests(workload, info.demand, self._settings)
        key = (
            equivalence_key(requests),
            self._nodes.equivalence_key(workload),
            pending_for,
            (grows or info.has_own_class) and info.uid,
            info.has_own_class and workload.pod_sets,  # so that an edit of its claims wakes it
        )
        rank = -workload.priority, queued_at(workload, self._settings), info.uid, info
        if old:
            if (old.local_queue.key, old.key, info.rank) == (workload.local_queue, key, rank):
                return
            self._dequeue(info)
            if old.pending_for is pending_for:
                info.preemption_attempts = 0  # it was edited
        if old or pending_for is PendingFor.REQUEUE:
            info.preemption = None
        local_queue = self._hierarchy.local_queue(workload.local_queue)
        self._queues.add(
            info,
            rank,
            local_queue.classes.get(key)
            or EquivalenceClass(local_queue, key, requests, pending_for),
        )

    def _dequeue(self, info: WorkloadInfo) -> None:
        if eq_class := info.equivalence_class:
            self._queues.remove(info)
            self._hierarchy.drop_local_queue_if_unused(eq_class.local_queue)

    def _reserve(self, info: WorkloadInfo, charged: Workload) -> None:
        """`charged` is the Workload with the admission that counts."""
        assert charged.admission is not None
        workload, old = info.workload, info.reservation
        # Until a reservation is written, the record's conditions are those of an earlier run.
        current = workload if workload.admission else charged
        reserved = current.conditions.get(QUOTA_RESERVED)
        new = Reservation(
            info,
            self._hierarchy.queue(charged.admission.cluster_queue),
            self._hierarchy.local_queue(workload.local_queue),
            charged.quota_usage(),
            workload.priority,
            queued_at(current, self._settings),
            reserved.changed_at if reserved and reserved.is_true else int(info.decided_at),
            workload.is_admitted,
            current.must_release_quota
            or isinstance(info.decision, Evict)
            or info.deferred_eviction is not None,
        )
        if new != old:
            info.reservation = new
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
            self._nodes.reserve(workload, info.demand, charged.admission)
        self._set_unready(info, self.blocks_admission and not current.is_true(PODS_READY))

    def _exposes_its_queue(self, reservation: Reservation) -> bool:
        """Shares have moved, or its side now borrows: others may now find victims."""
        return any(
            self._settings.fair_sharing or (node.borrows(fr) and not node.borrows(fr, -amount))
            for node in reservation.queue.path()
            if node.parent
            for fr, amount in reservation.usage.items()
        )

    def _release(self, info: WorkloadInfo) -> None:
        if old := info.reservation:
            info.reservation = None
            info.releases += 1
            old.queue.reservations.remove(old.victim_rank)
            self._count(old, -1)
            self._nodes.release(info.uid)
            self._set_unready(info, False)
            if not info.workload.is_true(PREEMPTED):
                info.preemption_attempts = 0
            self._after_release(old)

    def _after_release(self, old: Reservation) -> None:
        self._queues.mark_due(old.queue.tree, released=True)
        self._hierarchy.drop_local_queue_if_unused(old.local_queue)
        self._hierarchy.drop_queue_if_unused(old.queue)

    def _count(self, reservation: Reservation, sign: int) -> None:
        queue, changes = reservation.queue, self._queues.changes
        queue.charge(reservation.usage, sign)
        queue.totals.count_reservation(reservation, sign)
        reservation.local_queue.totals.count_reservation(reservation, sign)
        changes.cluster_queues.add(queue.name)
        changes.local_queues.add(reservation.local_queue.key)
        if queue.parent:
            changes.cohorts.update(node.name for node in queue.parent.path())

    def _count_admission(self, info: WorkloadInfo, sign: int) -> None:
        reservation = info.reservation
        if reservation and reservation.queue.pending.by_usage and reservation.local_queue.history:
            reservation.local_queue.history.count_admission(reservation.usage, sign)

    def _set_unready(self, info: WorkloadInfo, unready: bool) -> None:
        if unready:
            self.unready.add(info.uid)
        elif info.uid in self.unready:
            self.unready.remove(info.uid)
            for queue in () if self.unready else self._hierarchy.queues.values():
                self._queues.mark_due(queue.tree)


def _as_assumed(decision: Reserve | Amend) -> Workload:
    workload = decision.workload._replace(admission=decision.admission)
    return workload._replace(conditions=EMPTY) if isinstance(decision, Reserve) else workload


def _pending_for(info: WorkloadInfo) -> PendingFor | None:
    workload = info.workload
    if info.decision or info.deferred_eviction:
        return None
    if workload.is_pending:
        return (
            PendingFor.ADMISSION if workload.is_queued and not info.blocked else PendingFor.REQUEUE
        )
    return PendingFor.GROWTH if workload.scale_up_counts and not info.blocked else None


def _frees_room(old: Reservation, new: Reservation) -> bool:
    """Whether a Workload that did not fit, and could not preempt, might now."""
    return (
        new.queue is not old.queue
        or new.local_queue is not old.local_queue
        or new.priority < old.priority
        or any(new.usage.get(fr, 0) < amount for fr, amount in old.usage.items())
    )
