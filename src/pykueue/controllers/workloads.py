"""Runs the lifecycle for each Workload, with its owner's report and the scheduler's decision."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.records.queues import ClusterQueue, LocalQueue
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.failed_evictions import FailedEvictions
from pykueue.controllers.in_use import WORKLOADS_BY_RESERVATION
from pykueue.controllers.live_pods.violations import ViolationFinder
from pykueue.controllers.queues import LOCAL_QUEUES_BY_CLUSTER_QUEUE
from pykueue.controllers.scheduler_sync import SchedulerSync
from pykueue.core.decisions import Decision, Reserve
from pykueue.core.observer import Observer
from pykueue.core.owner import OwnerReport, cannot_use_quota
from pykueue.core.reconciler import Hooks, Plan, Urgency
from pykueue.core.view import Index, View
from pykueue.integrations.contract import Integration
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.lifecycle.step import next_step

_BY_LOCAL_QUEUE = Index(WORKLOAD, lambda wl: [] if wl.is_finished else [wl.local_queue])
WORKLOADS_BY_UID = Index(WORKLOAD, lambda wl: [wl.meta.uid])


class WorkloadReconciler(Hooks):
    """The only writer of Workload status. It holds each decision until that has been written."""

    kinds = (WORKLOAD, LOCAL_QUEUE, CLUSTER_QUEUE)
    deferred_urgency = Urgency.PENDING_REASON

    def __init__(
        self,
        sync: SchedulerSync,
        integrations: Sequence[Integration],
        violations: ViolationFinder,
        settings: Settings,
        observer: Observer,
    ) -> None:
        self._sync, self._integrations, self._violations = sync, integrations, violations
        self._settings, self._observer = settings, observer
        self._decisions: dict[Key, Decision] = {}
        self._being_written: dict[Key, Decision] = {}
        self._blocked_until: dict[Key, float] = {}
        self.failed_evictions = FailedEvictions()
        self.awaiting_pods: set[Key] = set()  # to be looked at when the census changes

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is WORKLOAD:
            return (meta.key,)
        if old and new and _relevant_fields(old) == _relevant_fields(new):
            return ()
        if kind is LOCAL_QUEUE:
            return [workload.meta.key for workload in view.find(_BY_LOCAL_QUEUE, meta.key)]
        found = view.find(WORKLOADS_BY_RESERVATION, meta.name)
        for local_queue in view.find(LOCAL_QUEUES_BY_CLUSTER_QUEUE, meta.name):
            found += view.find(_BY_LOCAL_QUEUE, local_queue.meta.key)
        return [workload.meta.key for workload in found]

    def add_decision(self, decision: Decision) -> None:
        key = decision.workload.meta.key
        self._confirm_decision(key)  # that of an earlier Workload of this name
        self._decisions[key] = decision

    def block_if_unwanted(self, workload: Workload, view: View, now: float) -> bool:
        """Take it out of its queue now, rather than at its turn, if its owner cannot use quota."""
        unwanted = workload.is_queued and cannot_use_quota(self._report(workload, view, now))
        if unwanted:
            self._sync.set_blocked(workload, True)
        return unwanted

    def has_decision(self, key: Hashable) -> bool:
        return key in self._decisions

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        workload, decision = view.get(WORKLOAD, key), self._decisions.get(key)
        self._being_written.pop(key, None)
        self.awaiting_pods.discard(key)
        if workload is None or (decision and decision.workload.meta.uid != workload.meta.uid):
            self._confirm_decision(key)
        blocked_until = self._blocked_until.get(key, now)
        if workload is None or blocked_until <= now:
            self._blocked_until.pop(key, None)
        if workload is None:
            return Plan()
        context = self.context(workload, view, now)
        if workload.is_finished and context.has_live_pods:
            self.awaiting_pods.add(key)  # its retention waits for them
        blocked = blocked_until > now or (
            workload.admission is None and cannot_use_quota(context.owner)
        )
        self._sync.set_blocked(workload, blocked)
        step = next_step(workload, context, now)
        if step.carries_decision:
            self._being_written[key] = self._decisions[key]
        else:
            self._confirm_decision(key)
        if blocked_until > now:
            return step.plan._replace(
                wake_at=min(blocked_until, step.plan.wake_at or blocked_until)
            )
        return step.plan

    def context(self, workload: Workload, view: View, now: float) -> WorkloadContext:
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
        return WorkloadContext(
            self._settings,
            local_queue,
            cluster_queue=view.get(CLUSTER_QUEUE, ("", queue_name)),
            owner=self._report(workload, view, now),
            decision=decision,
            wait=reason,
            pod_requests=tuple(demand.quota for demand in demands),
            too_many_pods=self._violations.too_many_pods(workload) if workload.admission else None,
            has_live_pods=bool(self._sync.live_pods.pods(workload.meta.key)),
        )

    def _report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        meta = workload.meta
        if not (meta.owners or meta.labels or meta.annotations):
            return None  # An integration would have nothing to recognize the Workload by.
        for integration in self._integrations:
            if (report := integration.report(workload, view, now)) is not None:
                return self._with_unannotated_pods(report, workload)
        return None

    def _with_unannotated_pods(self, report: OwnerReport, workload: Workload) -> OwnerReport:
        """Only the census finds the pods that a job's children made while no webhook ran."""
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
        """The store now shows what became of the write, so the decision need count no longer."""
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
        """A Workload that cannot be written must not keep quota from others meanwhile."""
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


def _relevant_fields(queue: Record) -> object:
    """What a Workload's step can depend on."""
    if isinstance(queue, ClusterQueue):
        return queue.spec.stop_policy, queue.spec.checks, queue.spec.flavors, queue.meta.deleting
    return cast(LocalQueue, queue).stop_policy, queue.meta.deleting
