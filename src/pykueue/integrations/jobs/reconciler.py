"""The integration for any kind of job that waits by being suspended."""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.faults import Fault
from pykueue.api.kinds import NAMESPACE, POD, RESOURCE_FLAVOR, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.core import requests
from pykueue.core.owner import OwnerReport
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read
from pykueue.core.view import PODS_BY_WORKLOAD, WORKLOADS_BY_CONTROLLER, Index, View
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.contract import Review
from pykueue.integrations.jobs import injection, remaining_pods, steps, stop_ack, webhooks
from pykueue.integrations.jobs.children import ChildJobs
from pykueue.integrations.jobs.event_mapper import EventMapper
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload, own_pods, pods_of
from pykueue.integrations.jobs.kind import JobKind, MalformedJob
from pykueue.integrations.jobs.reports import (
    report_on,
    report_on_ended,
    report_on_extra,
    report_on_malformed,
)
from pykueue.integrations.liveness import liveness
from pykueue.integrations.managed import is_managed
from pykueue.integrations.orphans import orphan_report
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.validation import prebuilt_workload

_BY_CONTROLLER_NAME = Index(
    WORKLOAD,
    lambda wl: [(o.kind, wl.meta.namespace, o.name) for o in wl.meta.owners if o.controller],
)


class JobReconciler:
    """A key is a job's namespace and name."""

    def __init__(self, kind: JobKind, settings: Settings, ownership: Ownership) -> None:
        self._kind, self._settings, self._ownership = kind, settings, ownership
        self._api = kind.api
        shared: tuple[AnyKind, ...] = (WORKLOAD, POD, NAMESPACE, RESOURCE_FLAVOR, *priority.KINDS)
        self.kinds = tuple(dict.fromkeys((kind.api, *shared, *ownership.kinds)))
        self.reviewed_kinds = (kind.api,)
        self._event_mapper, self._children = EventMapper(kind), ChildJobs(kind, settings, ownership)

    def default(self, review: Review) -> None:
        webhooks.default(self._kind, review, self._settings, self._ownership)

    def validate(self, review: Review) -> Iterable[Fault]:
        return webhooks.validate(self._kind, review, self._settings, self._ownership)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        return self._event_mapper.affected(kind, old, new, view)

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        found = view.find(_BY_CONTROLLER_NAME, (self._api.name, *cast(Key, key)))
        return [workload.meta.key for workload in found]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        job = view.get(self._api, cast(Key, key))
        if job is None or not (self._kind.has_own_pods(job.body) or self._workloads_of(job, view)):
            return Plan()
        if self._kind.ending(job.body):
            owned = self._workloads_of(job, view)
            managed = is_managed(job.meta, view.get, self._settings)
            queued = owned or managed or self._ancestor(job, view)
            replaces = any(self._children.may_make_pods(job, each, view) for each in owned)
            return (
                remaining_pods.plan_stop(self._kind, job, owned, view, now, replaces)
                if queued
                else Plan()
            )
        try:
            return self._reconcile_unfinished(job, view, now)
        except MalformedJob as error:
            write = steps.stop(self._kind, job, None, str(error), restore=False)
            event = Event(self._api, job.meta, "ErrWorkloadCompose", str(error), warning=True)
            plan = Plan((write,) if write else (), events=(event,))
            return self._with_ack_timer(plan, job, view, now, awaits_restore=False)

    def _reconcile_unfinished(self, job: Unstructured, view: View, now: float) -> Plan:
        owned = self._workloads_of(job, view)
        if not owned:
            if ancestor := self._ancestor(job, view):
                return self._children.reconcile_child(job, ancestor, view, now)
            if not is_managed(job.meta, view.get, self._settings):
                return Plan()
            if parent := self._ownership.read_missing_parent(self._api, job.meta, view):
                if self._children.awaits_garbage_collection(job):
                    return Plan()
                return self._ensure_workload(job, view, now)._replace(read_first=(parent,))
        elif write := steps.unblock_controller(self._kind, job):
            return Plan((write,))
        plan = self._next_step(job, owned, view, now)
        return self._with_ack_timer(
            plan, job, view, now, injection.is_injected(self._kind, job.body)
        )

    def _with_ack_timer(
        self, plan: Plan, job: Unstructured, view: View, now: float, awaits_restore: bool
    ) -> Plan:
        """With nothing else to do, time the wait for the controller of a suspended job."""
        kind, body = self._kind, job.body
        if plan.writes:
            return plan
        reserved = [
            workload for workload in self._workloads_of(job, view) if workload.has_quota_reservation
        ]
        if not kind.is_suspended(body) or (
            stop_ack.is_acknowledged(kind, job) and not awaits_restore
        ):
            timer = stop_ack.clear_timer(kind, job)
        elif awaits_restore or reserved:
            pods = liveness(self._pods(job, reserved, view), now)
            timer = stop_ack.start_timer(kind, job, pods, now)
        else:
            return plan
        return plan._replace(writes=timer.writes, wake_at=earliest(plan.wake_at, timer.wake_at))

    def _pods(self, job: Unstructured, owned: list[Workload], view: View) -> list[Pod]:
        started = [pod for workload in owned for pod in pods_of(job, workload, view)]
        return started or own_pods(job, view)

    def _next_step(self, job: Unstructured, owned: list[Workload], view: View, now: float) -> Plan:
        workload = self._current_workload(job, owned)
        for extra in owned:
            if extra is not workload and not (extra.is_finished or extra.meta.deleting):
                return self._delete_workload(job, extra, "is one too many for the job")
        if workload is None:
            return self._ensure_workload(job, view, now)
        return self._sync(
            JobWithWorkload(self._kind, job, workload, view, self._settings, now), view
        )

    def _ancestor(self, job: Unstructured, view: View) -> OwnerReference | None:
        return self._ownership.queued_ancestor(job.meta, view, view.get, self._api, job.body)

    def _workloads_of(self, job: Unstructured, view: View) -> list[Workload]:
        return view.find(WORKLOADS_BY_CONTROLLER, job.meta.uid)

    def _current_workload(self, job: Unstructured, owned: list[Workload]) -> Workload | None:
        """Of several, a deactivated one wins, so that no duplicate can restart a stopped job."""
        if prebuilt := prebuilt_workload(job.meta):
            deactivated = [
                workload for workload in owned if not workload.active and not workload.meta.deleting
            ]
            owned = deactivated or [
                workload for workload in owned if workload.meta.name == prebuilt
            ]
        return min(owned, key=_precedence, default=None)

    def _delete_workload(self, job: Unstructured, workload: Workload, why: str) -> Plan:
        event = Event(self._api, job.meta, "DeletedWorkload", f"{workload.meta.name} {why}")
        return Plan((requests.delete(WORKLOAD, workload.meta, [event]),))

    def _ensure_workload(self, job: Unstructured, view: View, now: float) -> Plan:
        name = prebuilt_workload(job.meta)
        prebuilt = view.get(WORKLOAD, (job.meta.namespace, name)) if name else None
        if prebuilt and self._can_adopt(prebuilt, view, now) and not job.meta.deleting:
            return Plan((steps.adopt(self._kind, job, prebuilt),))
        pods = liveness(self._pods(job, [], view), now)
        timed_out = stop_ack.has_timed_out(job.meta, now) and not pods.any_live
        if write := steps.stop(
            self._kind, job, None, "It has no Workload", ack_timed_out=timed_out
        ):
            return Plan((write,))
        if name:
            state = "belongs to another owner" if prebuilt else "does not exist"
            message = f"Its prebuilt Workload {name} {state}: create one, or name another"
            return Plan(events=(Event(self._api, job.meta, "WorkloadNotFound", message, True),))
        # A Workload made from a template that is yet to be restored would keep the old flavor.
        if job.meta.deleting or injection.is_injected(self._kind, job.body):
            return Plan()
        own_name = workloads.workload_name(self._api, job.meta)
        former = view.get(WORKLOAD, (job.meta.namespace, own_name))
        if former and former.is_finished and not (former.meta.owners or former.meta.deleting):
            return self._delete_workload(
                job, former, "has lost its owner, and makes way for a new one"
            )
        plan = steps.create_workload(self._kind, job, view, self._settings)
        if deactivation.is_recorded(job.meta):  # a copy may have taken the last one's place
            return plan._replace(
                read_first=(Read(WORKLOAD, job.meta.namespace, basis=job.meta.resource_version),)
            )
        return plan

    def _can_adopt(self, workload: Workload, view: View, now: float) -> bool:
        """A pod group, a service and the pods of a deleted job use a Workload without control."""
        meta = workload.meta
        others = (kind for kind in (POD, *self._ownership.kinds) if kind is not self._api)
        if meta.controller or any(
            kind.is_kind_of(owner) for kind in others for owner in meta.owners
        ):
            return False
        pods = view.find(PODS_BY_WORKLOAD, meta.key) if workload.has_quota_reservation else ()
        return not liveness(pods, now).any_live

    def _sync(self, job_wl: JobWithWorkload, view: View) -> Plan:
        job, workload = job_wl.job, job_wl.workload
        idle = workload.active and workload.admission is None and not workload.is_finished
        if idle and not workload.meta.deleting and self._is_no_longer_queued(job, view):
            return self._delete_workload(
                job, workload, "is not needed: the job is no longer queued"
            )
        why = steps.reason_to_stop(job_wl)
        if why and (
            write := steps.stop(self._kind, job, job_wl, why, ack_timed_out=job_wl.ack_timed_out)
        ):
            return Plan((write,))
        over = workload.is_finished or workload.meta.deleting
        if not over and (write := steps.label_workload(job, workload)):
            return Plan((write,))
        is_fixed = over or prebuilt_workload(job.meta)
        if not is_fixed and (write := steps.update_workload(job_wl, view, self._settings)):
            return Plan((write,))
        if write := deactivation.sync_annotations(self._api, job.meta, {0: workload}):
            return Plan((write,))
        if why:
            return Plan(events=steps.pending_check_events(job_wl))
        if (
            job_wl.suspended
            and not job_wl.injected
            and (wait := self._children.delay_start(job, view))
        ):
            return wait
        # A write in flight may be the eviction that ends this admission.
        return (
            Plan() if view.has_write_in_flight(WORKLOAD, workload.meta.key) else steps.start(job_wl)
        )

    def _is_no_longer_queued(self, job: Unstructured, view: View) -> bool:
        if not self._kind.has_own_pods(job.body):
            return True
        seen = view.get(NAMESPACE, ("", job.meta.namespace)) is not None
        adopted = prebuilt_workload(job.meta) is not None
        return seen and not adopted and not is_managed(job.meta, view.get, self._settings)

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        owner = workload.meta.controller
        if owner is None or not self._api.is_kind_of(owner):
            return None
        job = view.get(self._api, (workload.meta.namespace, owner.name))
        if job is None or job.meta.uid != owner.uid:
            gone = Read(self._api, workload.meta.namespace, owner.name, basis=owner.uid)
            return orphan_report(workload, view, self._settings, now, gone)
        if workload.is_finished:
            return OwnerReport((self._api, job.meta))
        if ended := self._kind.ending(job.body):
            if self._children.may_make_pods(job, workload, view):
                return OwnerReport((self._api, job.meta), departing=True)
            return report_on_ended(self._kind, job, workload, ended, view, now)
        is_current = self._current_workload(job, self._workloads_of(job, view)) is workload
        try:
            job_wl = JobWithWorkload(self._kind, job, workload, view, self._settings, now)
            if not is_current:
                return report_on_extra(job_wl)
            report = report_on(job_wl)
            return report._replace(ready=report.ready or self._children.are_ready(job, view))
        except MalformedJob:
            return report_on_malformed(self._kind, job, workload, view, now)


def _precedence(workload: Workload) -> tuple[object, ...]:
    meta = workload.meta
    return (
        workload.is_finished,
        meta.deleting,
        workload.active,
        not workload.has_quota_reservation,
        meta.created_at,
        meta.name,
    )
