"""Reconciles each Workload: runs the lifecycle on it, and gets the scheduler's decisions written.

The lifecycle (`lifecycle/step.py`) is a pure function from a Workload and its context to the next
write. This reconciler gathers that context: the Workload's queues, the report of the integration
that owns it, and the scheduler's decision or its reason for leaving the Workload pending.

It also has the duty to confirm each decision at the right moment (see `scheduler_sync.py`). Too
early, and the quota could be given away twice. Never, and the quota would be lost. A decision
arrives through `add_decision`, and ends in one of these ways:

- The lifecycle does not use it, because the Workload has changed or is gone. `reconcile` confirms
  it at once. That is safe, since no key is reconciled while its last write is in flight.
- Its write is over and the Workload has changed, whether by that write or by another. `written`
  confirms it.
- It is a `Reserve`, and its write fails. `failed` confirms it, and blocks the Workload until the
  retry. Otherwise the next cycle would pick the same Workload again, and one that can never be
  written would keep the quota from all others.

A `Reserve` stays assumed through the one write that may have to come before it, which stores a
default time limit. If that write fails, the decision ends as if its own had.

If the write of an eviction or an amendment fails, the decision stays assumed, and is tried again
after the backoff.

For example, a cycle reserves quota for Workload A, and a user deactivates A while the write is in
flight. The write conflicts, and the store gets the deactivated A. `written` confirms the decision,
the scheduler finds no admission in the stored A, and the next cycle gives the quota to another.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.records.queues import ClusterQueue, LocalQueue
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.extensions import asked_extension
from pykueue.controllers.failed_evictions import FailedEvictions
from pykueue.controllers.in_use import WORKLOADS_BY_RESERVATION
from pykueue.controllers.live_pods.violations import ViolationFinder
from pykueue.controllers.provisioning.reconciler import ProvisioningReconciler
from pykueue.controllers.queues import LOCAL_QUEUES_BY_CLUSTER_QUEUE
from pykueue.controllers.scheduler_sync import SchedulerSync
from pykueue.core.decisions import Decision, Reserve
from pykueue.core.extensions import Extension
from pykueue.core.observer import Observer
from pykueue.core.owner import OwnerReport, cannot_use_quota, wants_no_quota
from pykueue.core.reconciler import Hooks, Plan, Urgency
from pykueue.core.slices import (
    SUPERSEDED_SLICES,
    is_needed_by_chain,
    naming_as_replaced,
    replaced_by,
    replaced_slice,
)
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View
from pykueue.integrations.contract import Integration
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.lifecycle.step import next_step
from pykueue.lifecycle.time_limit import lacks_serving_annotation

_BY_LOCAL_QUEUE = Index(WORKLOAD, lambda wl: [] if wl.is_finished else [wl.local_queue])
WORKLOADS_BY_UID = Index(WORKLOAD, lambda wl: [wl.meta.uid])
_TELLS_SERVING_APART = Index(CLUSTER_QUEUE, lambda queue: [True] if _tells_apart(queue) else [])


class WorkloadReconciler(Hooks):
    """The only writer of Workload status. A key is a Workload's namespace and name."""

    kinds = (WORKLOAD, LOCAL_QUEUE, CLUSTER_QUEUE)
    deferred_urgency = Urgency.PENDING_REASON

    def __init__(
        self,
        sync: SchedulerSync,
        integrations: Sequence[Integration],
        violations: ViolationFinder,
        provisioning: ProvisioningReconciler,
        settings: Settings,
        observer: Observer,
    ) -> None:
        self._sync, self._integrations, self._violations = sync, integrations, violations
        self._provisioning, self._settings, self._observer = provisioning, settings, observer
        self._decisions: dict[Key, Decision] = {}  # those that are not yet confirmed
        # The decision that each Workload's last plan carries. A decision that arrives while another
        # write is in flight is not here, so the end of that write does not confirm it as written.
        self._being_written: dict[Key, Decision] = {}
        self._blocked_until: dict[Key, float] = {}  # after a `Reserve` could not be written
        self.failed_evictions = FailedEvictions()
        # The engine enqueues these Workloads whenever their live pods change.
        self.awaiting_pods: set[Key] = set()
        # Those whose extension would delay a reservation. The engine enqueues them whenever a
        # ClusterQueue or its Workloads change.
        self.awaiting_extension: dict[Key, None] = {}
        # The Workloads that get the annotation pykueue/serving once a ClusterQueue needs it.
        self._unannotated: dict[Key, None] = {}

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is WORKLOAD:
            paired = _paired_with(cast(Workload, new or old), view)
            return (meta.key, *paired, *_no_longer_needed(old, new, view))
        unannotated = list(self._unannotated) if _tells_apart(new) and not _tells_apart(old) else []
        if old and new and _relevant_fields(old) == _relevant_fields(new):
            return unannotated
        if kind is LOCAL_QUEUE:
            return [wl.meta.key for wl in yielding(view.find(_BY_LOCAL_QUEUE, meta.key))]
        found = view.find(WORKLOADS_BY_RESERVATION, meta.name)
        for local_queue in yielding(view.find(LOCAL_QUEUES_BY_CLUSTER_QUEUE, meta.name)):
            found += view.find(_BY_LOCAL_QUEUE, local_queue.meta.key)
        return [workload.meta.key for workload in yielding(found)] + unannotated

    def add_decision(self, decision: Decision) -> None:
        """Keep a decision for its Workload's next reconcile, which the caller must enqueue."""
        key = decision.workload.meta.key
        # A decision that is still here is for a deleted Workload of the same name.
        self._confirm_decision(key)
        self._decisions[key] = decision

    def block_if_unwanted(
        self, workload: Workload, view: View, now: float, *, is_chosen: bool
    ) -> bool:
        """Block a queued Workload, and return True, if its owner cannot use quota.

        `reconcile` does the same, and later unblocks it. This is for callers that cannot wait for
        that. `is_chosen` says that a cycle has made a decision for its sake.
        """
        unwanted = workload.is_queued and self._is_unwanted(
            workload, self._report(workload, view, now), is_chosen=is_chosen
        )
        if unwanted:
            self._sync.set_blocked(workload, True)
        return unwanted

    def _is_unwanted(
        self, workload: Workload, owner: OwnerReport | None, *, is_chosen: bool
    ) -> bool:
        """Say whether a Workload without quota must be out of its queue because of its owner.

        One that is only outdated keeps its place until a cycle chooses it. Otherwise each edit of a
        job would let later ones pass it, though it has a reservation or heads a StrictFIFO queue.
        """
        if is_chosen or self._sync.is_blocked(workload):
            return cannot_use_quota(owner)
        return wants_no_quota(owner)

    def has_decision(self, key: Hashable) -> bool:
        """Return whether a Workload has a decision that is not yet confirmed."""
        return key in self._decisions

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        workload, decision = view.get(WORKLOAD, key), self._decisions.get(key)
        self._being_written.pop(key, None)
        self.awaiting_pods.discard(key)
        self.awaiting_extension.pop(key, None)
        self._unannotated.pop(key, None)
        if workload is None or (decision and decision.workload.meta.uid != workload.meta.uid):
            self._confirm_decision(key)
        blocked_until = self._blocked_until.get(key, now)
        if workload is None or blocked_until <= now:
            self._blocked_until.pop(key, None)
        if workload is None:
            return Plan()
        context = self.context(workload, view, now)
        if workload.is_finished and context.has_live_pods:
            self.awaiting_pods.add(key)  # Retention deletes it only once its pods are gone.
        if context.has_live_pods and self._sync.outgrown.difference(workload, workload.admission):
            self.awaiting_pods.add(key)  # It is evicted once it has none.
        if not context.serving_matters and lacks_serving_annotation(workload, context.owner):
            self._unannotated[key] = None
        self._note_extension(workload, context.extension)
        blocked = blocked_until > now or (
            workload.admission is None
            and self._is_unwanted(workload, context.owner, is_chosen=key in self._decisions)
        )
        self._sync.set_blocked(workload, blocked)
        step = next_step(workload, context, now)
        if step.carries_decision:
            self._being_written[key] = self._decisions[key]
        elif not step.keeps_decision:
            self._confirm_decision(key)
        if blocked_until > now:
            return step.plan._replace(
                wake_at=min(blocked_until, step.plan.wake_at or blocked_until)
            )
        return step.plan

    def _note_extension(self, workload: Workload, extension: Extension | None) -> None:
        """Have the scheduler count an extension that is granted, and look again at any other."""
        if extension and extension.delays:
            self.awaiting_extension[workload.meta.key] = None
        is_granted = extension is not None and extension.delays is None
        self._sync.set_extension(workload, extension.limit if extension and is_granted else None)

    def context(self, workload: Workload, view: View, now: float) -> WorkloadContext:
        """Gather all that the lifecycle needs to know beside the Workload itself."""
        local_queue = view.get(LOCAL_QUEUE, workload.local_queue)
        decision = self._decisions.get(workload.meta.key)
        admission = decision.admission if isinstance(decision, Reserve) else workload.admission
        if admission:
            queue_name = admission.cluster_queue
        else:
            queue_name = local_queue.cluster_queue if local_queue else ""
        reason = self._sync.pending_reason(workload) if workload.is_queued else None
        reason = self.failed_evictions.annotate(reason, workload.meta.uid)
        demands = self._sync.demands.of(workload) if reason and reason.was_evaluated else ()
        report = self._report(workload, view, now)
        return WorkloadContext(
            self._settings,
            local_queue,
            cluster_queue=view.get(CLUSTER_QUEUE, ("", queue_name)),
            owner=report,
            decision=decision,
            pending_reason=reason,
            pod_requests=tuple(demand.quota for demand in demands),
            too_many_pods=self._violations.too_many_pods(workload) if workload.admission else None,
            has_live_pods=bool(self._sync.live_pods.pods(workload.meta.key)),
            outgrown=self._outgrown(workload, decision),
            extension=asked_extension(workload, report, self._sync),
            serving_matters=bool(
                report and report.serves and view.count(_TELLS_SERVING_APART, True)
            ),
            provisioning=self._provisioning.progress_of(workload, view),
            replaced=replaced_slice(workload, view),
            is_needed_by_chain=is_needed_by_chain(workload, view),
            replacement=_settled_replacement(workload, view),
        )

    def _outgrown(self, workload: Workload, decision: Decision | None) -> str | None:
        if isinstance(decision, Reserve) and workload.admission is None:
            return self._sync.outgrown.difference(workload, decision.admission)
        return self._sync.outgrown.reason_to_evict(workload)

    def _report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        """Return the report of the first integration that knows the Workload as its own, if any."""
        meta = workload.meta
        if not (meta.owners or meta.labels or meta.annotations):
            return None  # An integration would have nothing to recognize the Workload by.
        for integration in self._integrations:
            if (report := integration.report(workload, view, now)) is not None:
                return self._with_unannotated_pods(report, workload)
        return None

    def _with_unannotated_pods(self, report: OwnerReport, workload: Workload) -> OwnerReport:
        """Correct a report that says "stopped" while pods without a Workload annotation are live.

        A job's children make such pods while our webhooks are skipped. The integration does not see
        them, and only the live pod tracker does.
        """
        if not (report.stopped and workload.has_quota_reservation):
            return report
        key = workload.meta.key
        if all(pod.workload for pod in self._sync.live_pods.pods(key)):
            return report
        self.awaiting_pods.add(key)
        return report._replace(stopped=False)

    def urgency(self, key: Hashable, view: View) -> Urgency:
        if key in self._decisions:
            return Urgency.DECISION
        workload = view.get(WORKLOAD, cast(Key, key))
        if workload and workload.is_queued:
            return Urgency.PENDING_WORKLOAD
        return Urgency.WORKLOAD_STEP

    def written(self, key: Hashable, succeeded: bool) -> None:
        """Confirm the decision that a finished write carried. The store now shows the outcome."""
        key = cast(Key, key)
        decision = self._being_written.pop(key, None)
        if decision and self._decisions.get(key) is decision:
            self._confirm_decision(key)
        if decision and succeeded:
            try:
                self._observer.decision_written(decision)
            except Exception as error:
                self._observer.failed(key, error)

    def failed(self, key: Hashable, view: View, retry_at: float) -> None:
        """Give up a `Reserve` that cannot be written, and block its Workload until the retry.

        Any other decision is kept. If it is a preemption, the preemptor's message says that it has
        failed.
        """
        key = cast(Key, key)
        self._being_written.pop(key, None)
        self.failed_evictions.add(self._decisions.get(key))
        if isinstance(self._decisions.get(key), Reserve):
            if workload := view.get(WORKLOAD, key):
                self._blocked_until[key] = retry_at
                self._sync.set_blocked(workload, True)
            self._confirm_decision(key)

    def _confirm_decision(self, key: Key) -> None:
        if decision := self._decisions.pop(key, None):
            self.failed_evictions.discard(decision)
            self._sync.confirm(decision.workload.meta.uid)


def _paired_with(workload: Workload, view: View) -> list[Key]:
    """Return the slice that a Workload may replace, and those that may replace it."""
    if workload.meta.owners and not workload.is_elastic:
        return []
    keys = [each.meta.key for each in naming_as_replaced(workload.meta.key, view)]
    return [*keys, workload.replaces] if workload.replaces else keys


def _no_longer_needed(old: Record | None, new: Record | None, view: View) -> list[Key]:
    """Return a job's superseded slices, if a change to its current one may let them be deleted."""
    if not (isinstance(old, Workload) and old.replaces and (owner := old.meta.controller)):
        return []
    run = old.running_since, old.is_admitted
    if isinstance(new, Workload) and (new.running_since, new.is_admitted) == run:
        return []
    return [each.meta.key for each in yielding(view.find(SUPERSEDED_SLICES, owner.uid))]


def _settled_replacement(workload: Workload, view: View) -> Workload | None:
    """Return a slice's replacement, unless a write in flight may be taking its quota away."""
    found = replaced_by(workload, view)
    return found if found and not view.has_write_in_flight(WORKLOAD, found.meta.key) else None


def _tells_apart(queue: Record | None) -> bool:
    """Say whether a ClusterQueue has a setting that depends on which Workloads serve."""
    if not isinstance(queue, ClusterQueue):
        return False
    annotations = queue.spec.annotations
    return annotations.reserve_after is not None or annotations.default_time_limit is not None


def _relevant_fields(queue: Record) -> object:
    """Return the fields of a queue that the lifecycle reads. Other edits enqueue no Workload."""
    if isinstance(queue, ClusterQueue):
        return queue.spec.stop_policy, queue.spec.checks, queue.spec.flavors, queue.meta.deleting
    return cast(LocalQueue, queue).stop_policy, queue.meta.deleting
