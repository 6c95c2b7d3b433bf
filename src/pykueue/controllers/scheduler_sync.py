"""Keeps the scheduler in step with the store and with the decisions that are being written.

The scheduler, which here includes Kueue's cache and queue manager, does no I/O. It is told of each
change in the store (the engine's copy of the watched objects), and keeps running totals of usage. A
cycle returns decisions: to reserve quota for a Workload, to amend its admission, or to evict it.
Every call that changes the scheduler goes through `SchedulerSync`, which keeps this true:

    the scheduler's state = the objects in the store + the decisions that are assumed

The life of a decision
----------------------

Writing a decision takes time and can fail, and the next cycle must neither wait for that nor give
the same quota away twice.

1. `cycle` returns the decision, which is now assumed: the scheduler counts it as if it had been
   written. A reservation is charged at once. The victim of an eviction counts as releasing, but
   stays charged until its pods have stopped.
   A Workload has one assumed decision at most.
2. The engine hands it to `WorkloadReconciler` (`workloads.py`), which puts it into the Workload's
   next status write.
3. The engine follows that write until it can no longer commit, and the store shows whether it did
   (`engine/in_flight.py`). Any new version of the Workload reaches the scheduler through `changed`.
   The scheduler knows a Workload by its UID, and so never charges it twice.
4. The reconciler calls `confirm`. The scheduler forgets the decision, and from then on goes by the
   stored Workload alone.

So `confirm` means "the outcome is known", and not "it succeeded". If the write was committed, the
stored Workload has the admission, and the charge stays. If not, the charge goes, the Workload is
pending again, and a later cycle decides afresh. A decision that no longer applies, because the
Workload was edited or deleted first, is confirmed without any write. What must never happen is step
4 before step 3, since the quota would look free while the write might still take it.

For example, a ClusterQueue has 4 CPUs, and Workloads A and B each ask for 3:

    Event                        A in the store   Assumed     Charged
    a cycle picks A              pending          reserve A   3    B does not fit.
    the write times out          pending          reserve A   3    B still does not fit.
    a read finds it committed    admitted         reserve A   3
    confirm(A)                   admitted         nothing     3

Had the write been refused instead, `confirm(A)` would have brought the charge down to 0.

What is added to a Workload
---------------------------

With each Workload the scheduler is given four things that are not stored in it:

- Its demand: what each pod will request, after LimitRanges and RuntimeClasses, and with its
  devices (`demands.py`).
- Its excess: what its live pods request beyond its admission, as when a sidecar was injected. That
  is charged too (`live_pods/`).
- An extension of its time limit that is being written. Like a decision it counts at once, so that
  no reservation, and no other extension, is planned on the old limit meanwhile.
- Whether it is blocked. A blocked Workload keeps any quota that it has, but is given no more. The
  reconciler blocks one while its job would start no pods, because it is paused or has ended, say.
  It also blocks one whose reservation the API server refused, until its backoff is over, so that
  the Workloads behind it can go ahead. After a mere conflict it is pending again at once.

When the scheduler raises
-------------------------

An exception is a bug, and may leave the totals half updated, so that going on could overbook a
queue. But by the equation above they can be recomputed. The scheduler is emptied, and is given
every object and every assumed decision again. This is called a rebuild. So that the bug does not
strike again at once, the object that the scheduler was working on, the culprit, is first put in
quarantine. There are three degrees:

1. A Workload on which a cycle failed is only blocked, so it is not evaluated, and any quota that it
   has still counts. A cycle names that Workload by raising `SchedulerFailure`.
2. Any other culprit is left out, as if it did not exist, and so is any decision for it. That is a
   Workload that the scheduler failed to take in, one that fails again although it is blocked, and
   every other kind of object. Usage may then be missing from the totals. So the Workloads of the
   same tree of cohorts are blocked, a failing node is hidden from placement, and no admitted
   Workload gets other nodes while their usage is unknown. `quarantine.py` has the details.
3. If there is no culprit, if it was left out already, or if the quarantine is full, there is a
   general failure, and no cycle runs. Jobs still stop and finish, and the webhooks still answer.

A rebuild that raises is repeated with the new culprit in quarantine. So after a general failure the
scheduler is in one of two states. If the rebuild succeeded, it is consistent: it is kept up to date
and may be queried. If the rebuild gave up, nobody may use it until the next one. A query that
raises needs no rebuild, since it changes the totals only in a `Trial`, which undoes that.

An object leaves quarantine when it is deleted or its `metadata.generation` changes. So does a
Workload that gains or loses quota, and a pod when it gets bound to a node. Besides that, a timer
lifts the whole quarantine and any general failure, and rebuilds. It first fires after 1 s, and
while the failure keeps coming back the delay doubles, up to 5 minutes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, WORKLOAD, AnyKind
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.controllers.demands import Demands
from pykueue.controllers.devices.node_devices import NodeDevices
from pykueue.controllers.live_pods.tracker import LivePodTracker
from pykueue.controllers.outgrown import OutgrownAdmissions
from pykueue.controllers.quarantine import Quarantine, QuarantineEntry
from pykueue.core.decisions import Decision, PendingReason, Reserve
from pykueue.core.observer import Observer
from pykueue.core.turns import yielding
from pykueue.core.view import ObjectId, View
from pykueue.integrations.ownership import Ownership
from pykueue.scheduling.backfill.extensions import RunningWorkload
from pykueue.scheduling.cache.state import Changes
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.quota import QuotaNode
from pykueue.scheduling.scheduler import Scheduler

T = TypeVar("T")

_MAX_IN_QUARANTINE = 100  # With more culprits than this, the bug is not about any of them.
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 1.0, 300.0


class _Assumed(NamedTuple):
    decision: Decision
    decided_at: float


def synced_kinds(scheduler: Scheduler, settings: Settings) -> tuple[AnyKind, ...]:
    """Return the kinds that must be watched for the scheduler's sake."""
    return (*scheduler.kinds, WORKLOAD, *Demands.kinds(settings))


class SchedulerSync:
    """The only caller of the scheduler's methods that change its state.

    Others query the scheduler directly, and may do so only while `is_consistent` is true.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        settings: Settings,
        ownership: Ownership,
        view: View,
        observer: Observer,
    ) -> None:
        self._scheduler, self._view, self._observer = scheduler, view, observer
        self._scheduler_kinds = dict.fromkeys(k for k in scheduler.kinds if k is not WORKLOAD)
        self.demands = Demands(settings, view)
        self.live_pods = LivePodTracker(
            ownership, self.demands.devices, settings, view, recharge=self._try_put
        )
        self._node_devices = NodeDevices(settings, self.demands.devices.extended, view)
        self.outgrown = OutgrownAdmissions(self.demands, self.live_pods, settings, view)
        self._blocked: set[str] = set()  # the UIDs given to `set_blocked`
        self._extended: dict[str, int] = {}  # the limits given to `set_extension`, by UID
        self._assumed: dict[str, _Assumed] = {}  # by the Workload's UID, kept for a rebuild
        self._quarantine = Quarantine(view)
        self.general_failure = ""  # the message, while no cycle may run
        self.is_consistent = True  # false during a rebuild, and after one that gave up
        self._rebuilt = False  # since the last `take_changes`
        self._retry_delay = _FIRST_RETRY_DELAY
        # The times of the next retry and of the last. The timer is set while the first is later.
        self._retry_at = self._retried_at = 0.0

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> list[Workload]:
        """Pass on a change that the store already shows. None stands for an absent object.

        Return the Workloads with quota whose demand it may have changed.
        """
        record = old or new
        assert record
        if isinstance(old, Workload) and not new:
            self._blocked.discard(old.meta.uid)
            self._extended.pop(old.meta.uid, None)
        # The excess and the demand are updated first, since `_put` reads them.
        stale = self._tell(self.demands.changed, kind, old, new) or ()
        self._tell(self.live_pods.changed, kind, old, new)
        self._tell(self.outgrown.changed, kind, old, new)
        with_other_devices = self._tell(self._node_devices.changed, kind, old, new) or ()
        reserving = [workload for workload in yielding(stale) if workload.has_quota_reservation]
        object_id = kind, record.meta.key
        if self._quarantine.objects and _is_edited(old, new):
            # The edit may be the cure, or may move a queue into or out of an affected tree.
            was_quarantined = self._quarantine.objects.pop(object_id, None)
            if was_quarantined or kind in (CLUSTER_QUEUE, COHORT, LOCAL_QUEUE):
                self._rebuild()  # This reads the change from the store.
                return reserving
        self._try(self._apply_change, object_id, old, new, culprit=object_id)
        for other_kind, other in yielding(with_other_devices):
            other_id = other_kind, other.meta.key
            self._try(self._apply_change, other_id, other, other, culprit=other_id)
        for workload in yielding(stale):
            self._try_put(workload)
        return reserving

    def watches_changed(self) -> list[Workload]:
        """Pass on that a kind has come or ceased to be watched. Return the same as `changed`."""
        stale = self.demands.devices.watches_changed()
        for workload in yielding(stale):
            self._try_put(workload)
        return [workload for workload in yielding(stale) if workload.has_quota_reservation]

    def _tell(
        self, changed: Callable[[AnyKind, Any, Any], T], kind: AnyKind, old: Any, new: Any
    ) -> T | None:
        """Tell a helper of a change. If it raises, the scheduler must still hear of the change."""
        try:
            return changed(kind, old, new)
        except Exception as error:
            self._observer.failed((kind.name, (new or old).meta.key), error)
            return None

    def is_blocked(self, workload: Workload) -> bool:
        return workload.meta.uid in self._blocked

    def set_blocked(self, workload: Workload, blocked: bool) -> None:
        """Keep a Workload from getting quota for a reason that is not stored in it, or end that."""
        uid = workload.meta.uid
        if blocked == (uid in self._blocked):
            return
        if blocked:
            self._blocked.add(uid)
        else:
            self._blocked.remove(uid)
        self._try_put(workload)

    def set_extension(self, workload: Workload, limit: int | None) -> None:
        """Count a longer time limit that is about to be stored, or with None stop doing so."""
        uid = workload.meta.uid
        if limit == self._extended.get(uid):
            return
        if limit is None:
            del self._extended[uid]
        else:
            self._extended[uid] = limit
        self._try_put(workload)

    def running(self, workload: Workload) -> RunningWorkload | None:
        """Return `Scheduler.running` for a Workload, or None if the scheduler is inconsistent."""
        return self._try(self._scheduler.running, workload.meta.uid)

    def quota_of(self, workload: Workload) -> QuotaNode | None:
        """Return the quota and usage of the ClusterQueue in a Workload's admission.

        The caller must not change them. Return None if there is no such queue, or if the scheduler
        is inconsistent.
        """
        name = workload.admission.cluster_queue if workload.admission else ""
        return self._try(self._scheduler.quota_of, name)

    def pass_time(self, now: float) -> None:
        """Keep the figures that depend on the time up to date, where no cycle runs."""
        self.live_pods.pass_time(now)
        self._try(self._scheduler.pass_time, now)

    def has_work(self, now: float) -> bool:
        """Act on the timers that are due, and then return whether a cycle should run."""
        self.live_pods.pass_time(now)
        self.retry_if_due(now)
        return not self.general_failure and bool(self._try(self._scheduler.has_work, now))

    def next_wake(self) -> float | None:
        """Return the next timer of the scheduler, of the live pod tracker, or for a retry."""
        scheduler_wake = None if self.general_failure else self._try(self._scheduler.next_wake)
        return earliest(
            scheduler_wake, self.live_pods.next_wake(), self._retry_at if self._has_failed else None
        )

    def cycle(self, now: float) -> list[Decision]:
        """Run one scheduling cycle, and return its decisions. Each must be confirmed later.

        If the cycle raises, none of its decisions is returned, and the rebuild discards them all.
        """
        decisions = self._try(self._scheduler.cycle, now) or []
        for decision in decisions:
            self._assumed[decision.workload.meta.uid] = _Assumed(decision, now)
            if isinstance(decision, Reserve):
                self.outgrown.note_reserved(decision.workload)
        return decisions

    def confirm(self, uid: str) -> None:
        """Stop assuming the decision for a Workload, whether or not it was written.

        Call this only when no write of the decision can still commit, and the store shows any that
        did.
        """
        self._assumed.pop(uid, None)
        self._try(self._scheduler.confirm, uid)

    def take_changes(self) -> Changes:
        """Return the Workloads, queues and cohorts whose status may differ since the last call."""
        changes = self._try(self._scheduler.take_changes) or Changes()
        if self._rebuilt:
            # The quarantine may have changed why any queued Workload is pending.
            self._rebuilt = False
            workloads = yielding(self._view.all(WORKLOAD))
            changes.workloads.update(wl.meta.uid for wl in workloads if wl.is_queued)
        return changes

    def failure_of(self, workload: Workload) -> str:
        """Describe the scheduler bug that keeps a Workload from being admitted, or return ""."""
        failure = self._quarantine.of_workload(workload)
        return failure.message if failure else self.general_failure

    def pending_reason(self, workload: Workload) -> PendingReason | None:
        """Return why a queued Workload has no quota, for its status, or None if that is not known.

        A quarantine is given as the reason. A general failure is not, since that would take a write
        to every pending Workload.
        """
        if failure := self._quarantine.of_workload(workload):
            return PendingReason("Inadmissible", failure.message)
        return self._scheduler.pending_reason(workload.meta.uid) if self.is_consistent else None

    def retry_if_due(self, now: float) -> None:
        """After a failure, set the retry timer. On expiry, lift the quarantine and rebuild."""
        if not self._has_failed:
            return
        if self._retry_at <= self._retried_at:
            recurred = now - self._retried_at < _MAX_RETRY_DELAY
            self._retry_delay = (
                min(2 * self._retry_delay, _MAX_RETRY_DELAY) if recurred else _FIRST_RETRY_DELAY
            )
            self._retry_at = now + self._retry_delay
        elif now >= self._retry_at:
            self._retried_at, self.general_failure = now, ""
            self._quarantine.objects.clear()
            self._rebuild()

    @property
    def quarantined(self) -> int:
        """The number of objects in quarantine."""
        return len(self._quarantine.objects)

    @property
    def _has_failed(self) -> bool:
        return bool(self.general_failure or self._quarantine.objects)

    def _apply_change(self, object_id: ObjectId, old: Record | None, new: Record | None) -> None:
        """Give one change to the scheduler, unless the quarantine leaves the object out."""
        kind, _ = object_id
        if isinstance(new, Workload):
            self._put(new)
        elif isinstance(old, Workload):
            self._scheduler.remove_workload(old.meta.uid)
        elif kind in self._scheduler_kinds and not self._quarantine.leaves_out(object_id):
            self._scheduler.observe(kind, old, self._node_devices.added_to(new))

    def _try_put(self, workload: Workload) -> None:
        self._try(self._put, workload, culprit=(WORKLOAD, workload.meta.key))

    def _put(self, workload: Workload) -> None:
        """Give the scheduler a Workload, with its demand, its excess and whether it is blocked."""
        if excess := self.live_pods.excess(workload.meta.key).usage:
            workload = workload._replace(excess=excess)
        if workload.admission and (limit := self._extended.get(workload.meta.uid)):
            workload = workload._replace(max_execution_seconds=limit)
        failure = self._quarantine.of_workload(workload)
        if failure and failure.left_out:
            self._scheduler.remove_workload(workload.meta.uid)
        else:
            blocked = failure is not None or workload.meta.uid in self._blocked
            self._scheduler.put_workload(workload, self.demands.of(workload), blocked)

    def _try(
        self, call: Callable[..., T], *arguments: Any, culprit: ObjectId | None = None
    ) -> T | None:
        """Make a call that uses the scheduler. If it raises, record the failure and rebuild.

        Return None in that case, and also, without calling, while the scheduler is inconsistent.
        `culprit` is the object that the call gives to the scheduler, if any.
        """
        if not self.is_consistent:
            return None
        try:
            return call(*arguments)
        except Exception as error:
            self._record_failure(error, culprit)
            self._rebuild()
            return None

    def _record_failure(self, error: Exception, culprit: ObjectId | None) -> bool:
        """Quarantine the culprit and return True, or declare a general failure and return False.

        A `SchedulerFailure` names the object that the scheduler was working on, and overrides
        `culprit`.
        """
        objects, left_out = self._quarantine.objects, True
        if isinstance(error, SchedulerFailure):
            culprit = error.kind, error.key
            # The first time, a Workload is only blocked, so that its quota still counts.
            left_out = error.kind is not WORKLOAD or culprit in objects
        self._observer.failed(("scheduler", *(culprit or ())), error)
        message = _failure_message(culprit, error.__cause__ or error)
        already_left_out = culprit in objects and objects[culprit].left_out
        if culprit and not already_left_out and len(objects) < _MAX_IN_QUARANTINE:
            objects[culprit] = QuarantineEntry(message, left_out)
            return True
        self.general_failure = message
        return False

    def _rebuild(self) -> None:
        """Empty the scheduler, and give it the store's objects and the assumed decisions again.

        The loop ends, because each failure either tightens the bounded quarantine or gives up.
        """
        self._rebuilt, self.is_consistent = True, False
        while not self.is_consistent:
            culprit = None
            try:
                self._scheduler.reset()
                self._quarantine.update_affected(
                    {uid: assumed.decision for uid, assumed in self._assumed.items()}
                )
                self._scheduler.hide_nodes(self._quarantine.hidden_hosts)
                if self._quarantine.hides_placed_pods:
                    self._scheduler.pause_second_pass()
                for kind in (*self._scheduler_kinds, WORKLOAD):
                    for record in yielding(self._view.all(kind)):
                        culprit = kind, record.meta.key
                        self._apply_change(culprit, None, record)
                for decision, decided_at in yielding(self._assumed.values()):
                    culprit = WORKLOAD, decision.workload.meta.key
                    self._scheduler.assume_again(decision, decided_at)
                culprit = None
                # The totals are computed on demand. Demand them now, so that a failure shows here.
                self._scheduler.quota_nodes()
                self.is_consistent = True
            except Exception as error:
                if not self._record_failure(error, culprit):
                    return


def _failure_message(culprit: ObjectId | None, error: BaseException) -> str:
    """Describe a failure for users.

    Users of other namespaces may read this, so it has neither the name of a namespaced object nor
    the exception's text.
    """
    subject = ""
    if culprit:
        kind, (namespace, name) = culprit
        subject = f" on a {kind.name}" if namespace else f" on {kind.name} {name}"
    return f"the scheduler failed{subject} with {type(error).__name__}, which is a bug in pykueue"


def _is_edited(old: Record | None, new: Record | None) -> bool:
    """Return whether a change could cure a failure, or alter what else the quarantine affects."""
    if (
        isinstance(old, Workload)
        and isinstance(new, Workload)
        and old.has_quota_reservation != new.has_quota_reservation
    ):
        return True
    if isinstance(old, Pod) and isinstance(new, Pod) and old.node != new.node:
        return True  # If the pod is a culprit, its new node must be hidden.
    # An edit of a kind without a generation goes unnoticed, and waits for the retry timer.
    return not (old and new) or old.meta.generation != new.meta.generation
