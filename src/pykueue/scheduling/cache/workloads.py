"""What each Workload is charged and where it is pending, including assumed decisions.

The problem
-----------
A decision takes a round trip to the API server to be stored, and may fail. If the next cycle did
not count it meanwhile, it would give the same quota away again. If it were counted for good, a
failed write would leak quota.

The approach
------------
A decision is *assumed* when it is made, and *confirmed* when the outcome of its write is known,
whichever way that went. In between, the decision counts in place of the Workload's record. From
then on only the record counts. So nothing is ever rolled back: after a failed write the record
still says that the Workload is pending, and it is queued again.

Every change, whether a new record, an assumption or a confirmation, ends in `_sync`. That derives
the Workload's reservation and its equivalence class afresh from the record and the decision, and
adjusts the totals by the difference.

    The decision    While it is assumed
    Reserve         The Workload is charged, and is no longer pending.
    Amend           It is charged for its new admission.
    Evict           It stays charged, and counts as releasing. It is charged until its record has
                    no admission, which is after its pods have stopped.

A replacement slice builds on the quota of the slice that it replaces (`growth.py`). While both have
quota, the replacement's reservation is only what it adds, of quota and on the nodes. So a change to
a slice also has its replacement derived afresh, and the end of a slice passes its charge on.

Invariants
----------
- A ClusterQueue's usage is the sum of its reservations, outside of a Trial.
- A Workload has at most one assumed decision. While it has one, it is in no queue, and an eviction
  of it is deferred.

An example
----------
A cycle assumes Reserve for w, and the queue's usage rises at once. The write meets a conflict,
because a user has just edited w. The edited record arrives, and w stays charged. Then the decision
is confirmed. The record has no admission, so the usage falls and w is pending again.
"""

from collections.abc import Mapping
from math import inf

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.preemptible import class_name
from pykueue.api.records.meta import Condition
from pykueue.api.records.workload import (
    ADMITTED,
    PODS_READY,
    PREEMPTED,
    QUOTA_RESERVED,
    Usage,
    Workload,
)
from pykueue.api.time_limits import is_serving
from pykueue.core.decisions import Amend, Decision, Evict, Reserve
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.loop_guard import forget_workload
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import EVALUATE_NOW
from pykueue.scheduling.cache.protection import FOR_EVER, ProtectionTimers, end_of_min_run_time
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.slices import Slices
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    Reservation,
    WorkloadInfo,
    add_amounts,
    add_by_priority,
)
from pykueue.scheduling.cache.timing import end_of, place_in_queue
from pykueue.scheduling.growth import (
    Growth,
    growth_by_replacement,
    growth_in_place,
    placed_beyond,
    usage_beyond,
)
from pykueue.scheduling.requests import admission_requests, equivalence_key, queued_at


class WorkloadCache:
    """The Workloads that the scheduler knows. Only this class makes lasting changes to usage."""

    def __init__(self, objects: ClusterObjects, hierarchy: Hierarchy, queues: QueueManager) -> None:
        self._objects, self._settings, self._nodes = objects, objects.settings, objects.nodes
        self._hierarchy, self._queues = hierarchy, queues
        hierarchy.sort_again = self._sort_again
        pods_ready = self._settings.pods_ready
        self.blocks_admission = pods_ready is not None and pods_ready.block_admission
        # Every unfinished Workload, by UID.
        self.infos: dict[str, WorkloadInfo] = {}
        self.slices = Slices()
        # The UIDs of the Workloads that have an assumed decision.
        self.assumed: set[str] = set()
        # What admission fair sharing has counted for each unconfirmed admission, by UID.
        self._counted_admissions: dict[str, Usage] = {}
        # The Workloads whose deferred eviction need wait no longer.
        self.due_evictions: list[WorkloadInfo] = []
        # Under blockAdmission, the UIDs of the Workloads that have quota and are not ready.
        self.unready: set[str] = set()
        self.protections = ProtectionTimers()
        self.now = 0.0
        # This changes with the quota that Workloads have in flavors with a topology.
        self.placements_version = 0

    def put(self, workload: Workload, demand: tuple[EffectiveRequests, ...], blocked: bool) -> None:
        """Take in the latest record of a Workload. A finished one is forgotten."""
        info = self.infos.get(workload.meta.uid)
        if info is None and workload.is_finished:
            return
        former_dependents = self.slices.remove(info) if info and info.is_slice else ()
        if info is None:
            info = self.infos[workload.meta.uid] = WorkloadInfo(workload, demand, blocked)
        else:
            info.workload, info.demand, info.blocked = workload, demand, blocked
        if workload.may_be_replaced:
            self.slices.add(info)
        self._sync(info)
        for dependent in former_dependents:  # Its annotations may have been edited.
            self._sync_alone(dependent)

    def remove(self, uid: str) -> None:
        """Forget a Workload, and release its quota."""
        if info := self.infos.pop(uid, None):
            self.assumed.discard(uid)
            self._counted_admissions.pop(uid, None)
            self._dequeue(info)
            self._release(info)
            for dependent in self.slices.remove(info) if info.is_slice else ():
                self._sync_alone(dependent)
            for peer in forget_workload(info):
                if peer.equivalence_class:
                    self._queues.set_trigger(peer.equivalence_class, EVALUATE_NOW)

    def pass_time(self, now: float) -> None:
        """Set the clock, and let the Workloads that have had their min-run-time be preempted."""
        self.now = now
        while uid := self.protections.first_ended(now):
            yield_point()
            self._sync(self.infos[uid])

    def reconsider_running(self, queue: ClusterQueueState) -> None:
        """Apply a ClusterQueue's new min-run-time to the Workloads that have quota in it."""
        for rank in yielding(list(queue.reservations)):
            self._sync(rank.reservation.info)

    def reconsider_class(self, name: str) -> None:
        """Update the Workloads of a class that has become non-preemptible, or preemptible."""
        for info in yielding(list(self.infos.values())):
            if class_name(info.workload.priority_class) == name:
                self._sync(info)

    def evict(self, eviction: Evict, now: float) -> bool:
        """Assume the eviction of a victim, and return True.

        If another decision for it is unconfirmed, defer the eviction and return False. Either way
        the victim counts as releasing from now on.
        """
        info = self.infos[eviction.workload.meta.uid]
        if info.decision is None:
            self.assume(eviction, now)
            return True
        info.deferred_eviction = eviction
        self._sync(info)
        return False

    def take_due_evictions(self, now: float) -> list[Decision]:
        """Assume and return the deferred evictions that need wait no longer.

        One is dropped if its victim has no quota, is releasing anyway or has become protected, or
        if its preemptor no longer wants quota.
        """
        infos, self.due_evictions = self.due_evictions, []
        evictions: list[Decision] = []
        for info in infos:
            eviction, info.deferred_eviction = info.deferred_eviction, None
            if eviction and eviction.preemption and info.uid in self.infos:
                preemptor = self.infos.get(eviction.preemption.preemptor.meta.uid)
                is_wanted = preemptor and (preemptor.equivalence_class or preemptor.reservation)
                if preemptor and is_wanted and self._may_be_evicted(info):
                    # Both may have changed meanwhile, and the decision needs their latest records.
                    preemption = eviction.preemption._replace(preemptor=preemptor.workload)
                    evictions.append(
                        eviction._replace(workload=info.workload, preemption=preemption)
                    )
                    self.assume(evictions[-1], now)
                else:
                    self._sync(info)
        return evictions

    def assume(self, decision: Decision, now: float) -> None:
        """Count a decision from now until it is confirmed."""
        info = self.infos[decision.workload.meta.uid]
        info.decision, info.decided_at = decision, now
        self.assumed.add(info.uid)
        self._sync(info)
        if isinstance(decision, Reserve):
            self._count_admission(info)

    def confirm(self, uid: str) -> None:
        """Drop a Workload's assumed decision, stored or not, and go by its record from now on."""
        info = self.infos.get(uid)
        if info is None or info.decision is None:
            return
        counted, reservation = self._counted_admissions.pop(uid, None), info.reservation
        history = reservation.local_queue.history if reservation else None
        if counted and history and info.workload.admission is None:
            history.count_admission(counted, -1)
        info.decision = None
        self.assumed.discard(uid)
        self._sync(info)
        if info.deferred_eviction:
            self.due_evictions.append(info)

    def give_own_class(self, info: WorkloadInfo) -> None:
        """Move a pending Workload into an equivalence class by itself, for good."""
        self._dequeue(info)
        info.has_own_class = True
        self._sync(info)

    def put_first(self, queue: ClusterQueueState, info: WorkloadInfo | None) -> None:
        """Move the Workload with a queue's advance reservation to the front of its priority.

        The one that had it goes back to its place. Neither counts as edited.
        """
        old, queue.reserved_for = queue.reserved_for, info
        if old and old is not info and old.reserved_in is queue:
            self._move(old, reserved_in=None)
        if info and info.reserved_in is not queue:
            self._move(info, reserved_in=queue)

    def _move(self, info: WorkloadInfo, reserved_in: ClusterQueueState | None) -> None:
        old = info.equivalence_class
        self._dequeue(info)
        info.reserved_in = reserved_in
        if old:
            self._sync(info)
        if old and (new := info.equivalence_class) and reserved_in:
            new.prospect, new.options = old.prospect, old.options

    def _sort_again(self, local_queue: LocalQueueState) -> None:
        for info in yielding(list(local_queue.pending_workloads())):
            self._sync(info)

    def _sync(self, info: WorkloadInfo) -> None:
        """Bring a Workload up to date, and then the slices that depend on it."""
        self._sync_alone(info)
        if info.is_slice:
            for dependent in self.slices.dependents(info):
                self._sync_alone(dependent)

    def _sync_alone(self, info: WorkloadInfo) -> None:
        """Make a Workload's reservation and class agree with its record and its decision."""
        workload, decision = info.workload, info.decision
        if decision is None and workload.is_finished:
            self.remove(info.uid)
            return
        replaced = self.slices.replaced(info) if info.is_slice else None
        info.replaces = replaced if replaced and self.slices.replacement(replaced) is info else None
        if charged := _as_charged(info):
            self._reserve(info, charged)
        else:
            self._release(info)
        if pending_for := _pending_for(info, names_a_slice=replaced is not None):
            self._enqueue(info, pending_for)
        else:
            self._dequeue(info)
            info.reserved_in = None
            if decision is None:
                info.preemption = None

    def _enqueue(self, info: WorkloadInfo, pending_for: PendingFor) -> None:
        """Put a Workload into the class that it belongs in, unless it is there already."""
        workload, old = info.workload, info.equivalence_class
        growth = _growth_of(info) if pending_for is PendingFor.GROWTH else None
        if growth:
            requests = growth.requests
        else:
            requests = admission_requests(workload, info.demand, self._settings)
        local_queue = self._hierarchy.local_queue(workload.local_queue)
        rank, timing = place_in_queue(info, local_queue, self._settings)
        key = (
            timing,
            equivalence_key(requests),
            self._nodes.equivalence_key(workload),
            pending_for,
            self._objects.non_preemptible_class(workload),
            info.uid if growth or info.has_own_class else None,
            # With the pod sets in the key, an edit of its volumes gets it evaluated again.
            workload.pod_sets if info.has_own_class else None,
        )
        if old:
            is_same = (old.local_queue.key, old.key, info.rank) == (workload.local_queue, key, rank)
            if is_same and old.growth == growth:
                return
            self._dequeue(info)
            if old.pending_for is pending_for:
                info.preemption_attempts = 0  # It was edited.
        if old or pending_for is PendingFor.REQUEUE:
            info.preemption = None
        local_queue = self._hierarchy.local_queue(workload.local_queue)
        eq_class = local_queue.classes.get(key)
        eq_class = eq_class or EquivalenceClass(local_queue, key, requests, pending_for, growth)
        self._queues.add(info, rank, eq_class)

    def _dequeue(self, info: WorkloadInfo) -> None:
        if eq_class := info.equivalence_class:
            self._queues.remove(info)
            self._hierarchy.drop_local_queue_if_unused(eq_class.local_queue)

    def _reserve(self, info: WorkloadInfo, charged: Workload) -> None:
        """Charge a Workload. `charged` is a copy of it that has the admission that counts."""
        assert charged.admission is not None
        workload, old = info.workload, info.reservation
        # Until a reservation is written, the record's conditions are those of an earlier run.
        current = workload if workload.admission else charged
        reserved = current.conditions.get(QUOTA_RESERVED)
        base = _charged_base(info.replaces, charged) if info.replaces else None
        being_evicted = isinstance(info.decision, Evict) or info.deferred_eviction is not None
        queue = self._hierarchy.queue(charged.admission.cluster_queue)
        ends_at = end_of(info, queue.spec, self.now)
        new = Reservation(
            info=info,
            queue=queue,
            local_queue=self._hierarchy.local_queue(workload.local_queue),
            usage=usage_beyond(charged, base) if base else charged.quota_usage(),
            priority=workload.priority,
            queued_at=queued_at(current, self._settings),
            reserved_at=(
                reserved.changed_at if reserved and reserved.is_true else int(info.decided_at)
            ),
            ends_at=ends_at,
            is_serving=ends_at == inf and is_serving(workload),
            admitted=workload.is_admitted,
            is_releasing=current.must_release_quota or being_evicted,
        )
        if not new.is_releasing:
            new.protected_until = self._protected_until(new, current)
        if new != old:
            self._replace_reservation(old, new)
        self._reserve_nodes(info, charged, base)
        # A replacement has no pods of its own while its base is there.
        self._set_unready(info, self.blocks_admission and not (base or current.is_true(PODS_READY)))

    def _reserve_nodes(self, info: WorkloadInfo, charged: Workload, base: Workload | None) -> None:
        workload, admission = info.workload, charged.admission
        assert admission is not None
        # If its pod sets were edited after an assumed decision, its nodes stay until confirmation.
        # A slice that was only resized is counted again as decided, as its base may have changed.
        if charged.pod_sets != workload.pod_sets:
            shapes = [[each.shape for each in wl.pod_sets] for wl in (charged, workload)]
            if not (info.is_slice and shapes[0] == shapes[1]):
                return
            workload = workload._replace(pod_sets=charged.pod_sets)
        if base:
            admission = admission._replace(assignments=placed_beyond(admission.assignments, base))
            # Its stored admission must not be counted as well, nor be amended by the second pass.
            workload = workload._replace(admission=None)
        self._nodes.reserve(workload, info.demand, admission)

    def _replace_reservation(self, old: Reservation | None, new: Reservation) -> None:
        new.info.reservation = new
        if old:
            old.queue.reservations.remove(old.victim_rank)
            self._count(old, -1)
        new.queue.reservations.add(new.victim_rank)
        self._count(new, 1)
        if old is None or old.timing != new.timing:
            if old:
                self._count_ending(old, -1)
            self._count_ending(new, 1)
        is_new_usage = old is None or old.usage != new.usage
        requeue = is_new_usage and self._may_give_others_victims(new)
        self._queues.mark_due(new.queue.tree, released=requeue)
        if old and _frees_room(old, new):
            self._after_release(old)

    def _protected_until(self, reservation: Reservation, workload: Workload) -> float:
        """Return until when a Workload that stays may not be preempted, or 0 if it may be now."""
        if self._objects.non_preemptible_class(reservation.info.workload):
            return FOR_EVER
        if not (min_run_time := reservation.queue.spec.annotations.min_run_time):
            return 0
        end = end_of_min_run_time(workload, reservation.reserved_at, min_run_time)
        return end if end > self.now else 0

    def _may_be_evicted(self, info: WorkloadInfo) -> bool:
        workload, reservation = info.workload, info.reservation
        if not (reservation and workload.has_quota_reservation) or workload.must_release_quota:
            return False
        return not self._protected_until(reservation, workload)

    def _may_give_others_victims(self, reservation: Reservation) -> bool:
        """Say whether new usage, already charged, may let an inadmissible Workload preempt.

        It may if shares have changed, or if it has made its queue or a cohort a borrower.
        """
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
            self._count_ending(old, -1)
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
        if (until := reservation.protected_until) < FOR_EVER:
            totals = queue.protected_by_priority if until else queue.usage_by_priority
            add_by_priority(totals, reservation.priority, reservation.usage, sign)
        self.protections.count(reservation, sign)
        queue.totals.count_reservation(reservation, sign)
        reservation.local_queue.totals.count_reservation(reservation, sign)
        changes.cluster_queues.add(queue.name)
        changes.local_queues.add(reservation.local_queue.key)
        if queue.parent:
            queue.tree.borrowers.changed[queue] = None
            changes.cohorts.update(node.name for node in queue.parent.path())

    def _count_ending(self, reservation: Reservation, sign: int) -> None:
        """Count what advance reservations read. Each change has them worked out again."""
        queue = reservation.queue
        if reservation.is_serving:
            add_amounts(queue.serving_usage, reservation.usage, sign)
        if queue.tree.reserving_queues:
            queue.tree.count_ending(reservation, sign)
            self._queues.mark_changed(queue.tree)
        self.placements_version += bool(queue.topology_flavors)

    def _count_admission(self, info: WorkloadInfo) -> None:
        """Under admission fair sharing, count an admission in its LocalQueue's past usage."""
        reservation = info.reservation
        if reservation and reservation.queue.pending.by_usage and reservation.local_queue.history:
            reservation.local_queue.history.count_admission(reservation.usage, 1)
            self._counted_admissions[info.uid] = reservation.usage

    def _set_unready(self, info: WorkloadInfo, unready: bool) -> None:
        if unready:
            self.unready.add(info.uid)
        elif info.uid in self.unready:
            self.unready.remove(info.uid)
            if not self.unready:
                for queue in self._hierarchy.queues.values():
                    self._queues.mark_due(queue.tree)


def _as_charged(info: WorkloadInfo) -> Workload | None:
    """Return a copy of a Workload with the admission that counts, or None if none does."""
    workload, decision = info.workload, info.decision
    # A superseded slice has passed its quota on, whatever was decided for it.
    if not isinstance(decision, Reserve | Amend) or workload.is_superseded:
        return workload if workload.has_quota_reservation else None
    assumed = decision.workload._replace(admission=decision.admission, excess=workload.excess)
    if isinstance(decision, Amend):
        return assumed
    return assumed._replace(conditions=inherited_conditions(decision))


def inherited_conditions(decision: Reserve) -> Mapping[str, Condition]:
    """Return the conditions whose times a replacement takes over with its base's run."""
    base = decision.replaces
    if base is None or base.running_since is None:
        return EMPTY
    return {k: each for k, each in base.conditions.items() if k in (QUOTA_RESERVED, ADMITTED)}


def _charged_base(replaced: WorkloadInfo, charged: Workload) -> Workload | None:
    """Return the slice that is charged for a part of a replacement's admission, if one is."""
    base = _as_charged(replaced)
    if not (base and base.admission and charged.admission):
        return None
    return base if base.admission.cluster_queue == charged.admission.cluster_queue else None


def _growth_of(info: WorkloadInfo) -> Growth:
    if info.replaces and (base := _as_charged(info.replaces)):
        return growth_by_replacement(info.workload, info.demand, base)
    return growth_in_place(info.workload, info.demand)


def _pending_for(info: WorkloadInfo, *, names_a_slice: bool) -> PendingFor | None:
    """Return what a Workload waits for, or None if it belongs in no queue."""
    workload = info.workload
    if info.decision or info.deferred_eviction:
        return None
    if not workload.is_pending:
        scales_up = workload.scale_up_counts and not (info.blocked or names_a_slice)
        return PendingFor.GROWTH if scales_up else None
    if info.blocked or not workload.is_queued:
        return PendingFor.REQUEUE
    if not names_a_slice:
        return PendingFor.ADMISSION
    # A base whose reservation is only assumed has no run yet that a replacement could take over.
    base = info.base
    may_grow = base and base.info.workload.admission and not base.is_releasing
    return PendingFor.GROWTH if may_grow else PendingFor.REQUEUE


def _frees_room(old: Reservation, new: Reservation) -> bool:
    """Say whether a change to a reservation may let an inadmissible Workload fit or preempt."""
    return (
        new.queue is not old.queue
        or new.local_queue is not old.local_queue
        or new.priority < old.priority
        or (new.ends_at < old.ends_at and bool(new.queue.tree.reserving_queues))
        or new.protected_until < old.protected_until
        or old.protected_until < new.protected_until == FOR_EVER  # Nobody waits for it any longer.
        or any(new.usage.get(fr, 0) < amount for fr, amount in old.usage.items())
    )
