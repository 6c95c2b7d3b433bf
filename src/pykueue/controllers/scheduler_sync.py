"""The only way in which the engine changes the scheduler, so that a bug there stops little else.

The scheduler keeps running totals. After an exception they may be half updated, and going on could
overbook a queue. But they all follow from the store and from the decisions that are not settled.
So the scheduler is emptied and fed again, without the object that it failed on (`quarantine.py`).

If no object can be blamed, nothing is admitted for a while. Jobs still stop and finish, and the
webhooks answer. Either way everything is tried again after a second, and then ever more rarely.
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
from pykueue.controllers.live_pods.tracker import LivePodTracker
from pykueue.controllers.quarantine import Quarantine, QuarantineEntry
from pykueue.core.decisions import Decision, PendingReason
from pykueue.core.observer import Observer
from pykueue.core.view import ObjectId, View
from pykueue.integrations.ownership import Ownership
from pykueue.scheduling.cache.quota import QuotaNode
from pykueue.scheduling.cache.state import Changes
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.scheduler import Scheduler

T = TypeVar("T")

_MAX_IN_QUARANTINE = 100  # past this the bug is not about any of them
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 1.0, 300.0


class _Assumed(NamedTuple):
    decision: Decision
    decided_at: float


def synced_kinds(scheduler: Scheduler) -> tuple[AnyKind, ...]:
    return (*scheduler.kinds, WORKLOAD, *Demands.kinds)


class SchedulerSync:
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
        self.live_pods = LivePodTracker(ownership, settings, view, recharge=self._try_put)
        self._blocked: set[str] = set()
        self._assumed: dict[str, _Assumed] = {}
        self._quarantine = Quarantine(view)
        self.general_failure = ""  # why nothing at all is admitted
        self.is_consistent = True  # the scheduler may be read
        self._rebuilt = False
        self._retry_delay = _FIRST_RETRY_DELAY
        self._retry_at = self._retried_at = 0.0

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        record = old or new
        assert record
        if isinstance(old, Workload) and not new:
            self._blocked.discard(old.meta.uid)
        try:
            self.live_pods.changed(kind, old, new)
        except Exception as error:
            self._observer.failed((kind.name, record.meta.key), error)
        stale = self.demands.forget(record.meta.namespace) if kind in Demands.kinds else ()
        object_id = kind, record.meta.key
        if self._quarantine.objects and _is_edited(old, new):
            # The edit may be the cure, or may move a queue into a tree that has to wait.
            was_quarantined = self._quarantine.objects.pop(object_id, None)
            if was_quarantined or kind in (CLUSTER_QUEUE, COHORT, LOCAL_QUEUE):
                self._rebuild()
                return
        self._try(self._apply_change, object_id, old, new, culprit=object_id)
        for workload in stale:
            self._try_put(workload)

    def set_blocked(self, workload: Workload, blocked: bool) -> None:
        """Keep a Workload out of its queue for a reason that is not stored in it."""
        uid = workload.meta.uid
        if blocked == (uid in self._blocked):
            return
        if blocked:
            self._blocked.add(uid)
        else:
            self._blocked.remove(uid)
        self._try_put(workload)

    def quota_of(self, workload: Workload) -> QuotaNode | None:
        """That of the ClusterQueue that has admitted it."""
        name = workload.admission.cluster_queue if workload.admission else ""
        return self._try(self._scheduler.quota_of, name)

    def has_work(self, now: float) -> bool:
        self.live_pods.pass_time(now)
        self.retry_if_due(now)
        return not self.general_failure and bool(self._try(self._scheduler.has_work, now))

    def next_wake(self) -> float | None:
        scheduler_wake = None if self.general_failure else self._try(self._scheduler.next_wake)
        return earliest(
            scheduler_wake, self.live_pods.next_wake(), self._retry_at if self._has_failed else None
        )

    def cycle(self, now: float) -> list[Decision]:
        decisions = self._try(self._scheduler.cycle, now) or []
        for decision in decisions:
            self._assumed[decision.workload.meta.uid] = _Assumed(decision, now)
        return decisions

    def confirm(self, uid: str) -> None:
        self._assumed.pop(uid, None)
        self._try(self._scheduler.confirm, uid)

    def take_changes(self) -> Changes:
        changes = self._try(self._scheduler.take_changes) or Changes()
        if self._rebuilt:
            self._rebuilt = False
            changes.workloads.update(wl.meta.uid for wl in self._view.all(WORKLOAD) if wl.is_queued)
        return changes

    def failure_of(self, workload: Workload) -> str:
        """Why a bug keeps this Workload from being admitted. Empty if none does."""
        failure = self._quarantine.of_workload(workload)
        return failure.message if failure else self.general_failure

    def pending_reason(self, workload: Workload) -> PendingReason | None:
        """A general failure is not written to Workloads, since that would be a write for each."""
        if failure := self._quarantine.of_workload(workload):
            return PendingReason("Inadmissible", failure.message)
        return self._scheduler.pending_reason(workload.meta.uid) if self.is_consistent else None

    def retry_if_due(self, now: float) -> None:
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
        return len(self._quarantine.objects)

    @property
    def _has_failed(self) -> bool:
        return bool(self.general_failure or self._quarantine.objects)

    def _apply_change(self, object_id: ObjectId, old: Record | None, new: Record | None) -> None:
        kind, _ = object_id
        if isinstance(new, Workload):
            self._put(new)
        elif isinstance(old, Workload):
            self._scheduler.remove_workload(old.meta.uid)
        elif kind in self._scheduler_kinds and not self._quarantine.leaves_out(object_id):
            self._scheduler.observe(kind, old, new)

    def _try_put(self, workload: Workload) -> None:
        self._try(self._put, workload, culprit=(WORKLOAD, workload.meta.key))

    def _put(self, workload: Workload) -> None:
        if excess := self.live_pods.excess(workload.meta.key).usage:
            workload = workload._replace(excess=excess)
        failure = self._quarantine.of_workload(workload)
        if failure and failure.left_out:
            self._scheduler.remove_workload(workload.meta.uid)
        else:
            blocked = failure is not None or workload.meta.uid in self._blocked
            self._scheduler.put_workload(workload, self.demands.of(workload), blocked)

    def _try(
        self, call: Callable[..., T], *arguments: Any, culprit: ObjectId | None = None
    ) -> T | None:
        """None if it fails, or if the scheduler is not to be used."""
        if not self.is_consistent:
            return None
        try:
            return call(*arguments)
        except Exception as error:
            self._record_failure(error, culprit)
            self._rebuild()
            return None

    def _record_failure(self, error: Exception, culprit: ObjectId | None) -> bool:
        """Whether anything more is now kept from the scheduler. `culprit` was being fed to it."""
        objects, left_out = self._quarantine.objects, True
        if isinstance(error, SchedulerFailure):
            culprit = error.kind, error.key
            # A Workload first only loses its turn, so that its quota still counts.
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
                    for record in self._view.all(kind):
                        culprit = kind, record.meta.key
                        self._apply_change(culprit, None, record)
                for decision, decided_at in self._assumed.values():
                    culprit = WORKLOAD, decision.workload.meta.key
                    self._scheduler.assume_again(decision, decided_at)
                culprit = None
                self._scheduler.quota_nodes()  # this works out the totals
                self.is_consistent = True
            except Exception as error:
                if not self._record_failure(error, culprit):
                    return


def _failure_message(culprit: ObjectId | None, error: BaseException) -> str:
    """Other namespaces may read it, so it has neither a job's name nor the exception's text."""
    subject = ""
    if culprit:
        kind, (namespace, name) = culprit
        subject = f" on a {kind.name}" if namespace else f" on {kind.name} {name}"
    return f"the scheduler failed{subject} with {type(error).__name__}, which is a bug in pykueue"


def _is_edited(old: Record | None, new: Record | None) -> bool:
    if (
        isinstance(old, Workload)
        and isinstance(new, Workload)
        and old.has_quota_reservation != new.has_quota_reservation
    ):
        return True
    if isinstance(old, Pod) and isinstance(new, Pod) and old.node != new.node:
        return True  # its node must now be kept from the scheduler too
    # Kinds without a generation are tried again only when the pause is over.
    return not (old and new) or old.meta.generation != new.meta.generation
