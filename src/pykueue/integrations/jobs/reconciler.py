"""The reconciler for every kind of job that waits by being suspended: Kueue's JobReconciler.

A job may run only while its Workload is admitted, and the quota may be released only when the job's
pods have stopped. There is one `JobReconciler` for each enabled kind, and a `JobKind` adapter hides
what differs between kinds. The reconciler does no I/O and keeps no state: it reads the store, which
is the engine's cache of watched objects, through a `View`. Besides the two webhooks, it has two
entry points:

- `reconcile` looks at one job in the store, and returns a `Plan`: the next write to the job, its
  pods or its Workload's spec and metadata. The engine sends that, and calls again when the outcome
  is known. So each pass takes one step, and a restart loses nothing.
- `report` looks at one Workload, and returns facts about its job: it has ended, has stopped, is
  ready, has changed. Unlike Kueue's, this reconciler never writes a Workload's status, and so never
  releases quota. The lifecycle, which reconciles Workloads, does both from the report.

One Job, from its creation to its end:

1. The mutating webhook (`default`) suspends the new Job.
2. The Job has no Workload, so `OwnWorkloads.ensure` creates one.
3. The scheduler reserves quota, and the lifecycle writes the admission.
4. `_sync` finds no reason to stop, and starts the Job. One write injects the flavors' node
   selectors and tolerations into the template, records them in an annotation, and unsuspends.
5. The Job completes. Once none of its pods is live (pending, running or terminating), `report` says
   that it has ended, and the lifecycle marks the Workload Finished, which releases the quota.

The same Job, if it is preempted after step 4:

1. The lifecycle sets Evicted on the Workload. The quota stays reserved.
2. `_sync` finds a reason to stop, and suspends the Job.
3. The Job's own controller deletes the pods, and *acknowledges* the stop: it sets the condition
   Suspended, with no pod active. That shows that it will create no more pods.
4. `_sync` restores the template: it removes what the start injected. The API server allows that for
   a Job only now. Other kinds are restored in the write that suspends them.
5. The Job is suspended, acknowledged, restored and without live pods, so `report` says that it has
   stopped. The lifecycle releases the quota, and the same Workload is queued again.

A controller that is down acknowledges nothing. So `_with_ack_timer` starts a timer when a suspended
job has no live pod left, and after 10 s the job counts as stopped, restored or not. Pods that such
a controller leaves running are deleted by the reconciler of live pods, in `controllers/live_pods/`.

An edit to a running job's size or containers leads to the same stop and the same release of quota,
without an Evicted condition. Only after that are the Workload's pod sets updated. That is done in
place, never by replacing the Workload, so a deactivation is not lost. A prebuilt Workload is not
updated: it is finished, with the reason OutOfSync. Only an elastic job is resized without a stop
(see `elastic/`).

A job has *ended* when it has succeeded or failed, and a Workload is *Finished*. A job has *stopped*
when it has no live pod and will get none, as in step 5 of the preemption. It is *paused* when
`pykueue pause` has annotated it.

The store can lag, so an object that is missing from it may still exist. Where that matters, a plan
lists reads in `read_first` and a report lists them in `evidence`. The engine makes those reads from
the API server and asks again, before it sends the writes or releases quota. A read's `basis` is
whatever the question was about, such as a version or a UID, so an old answer is not used again.

The store keeps no templates of a job that has ended or is in no queue. If one comes to need them,
`reconcile` first has them read back (see `records.py`).

A job that a queued job created, such as a JobSet's Job, gets no Workload. It is a child, which its
parent's operator normally suspends and resumes. `ChildJobs` steps in where that fails.
"""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.faults import Fault
from pykueue.api.kinds import NAMESPACE, POD, RESOURCE_FLAVOR, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import OwnerReference, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.core.owner import OwnerReport
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read
from pykueue.core.slices import replaced_by, replaced_slice
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Index, View
from pykueue.integrations import deactivation, priority
from pykueue.integrations.contract import Review
from pykueue.integrations.jobs import (
    ended_ray_jobs,
    injection,
    remaining_pods,
    steps,
    stop_ack,
    webhooks,
)
from pykueue.integrations.jobs.children import ChildJobs
from pykueue.integrations.jobs.elastic import chain
from pykueue.integrations.jobs.elastic import pods as elastic_pods
from pykueue.integrations.jobs.elastic.resizing import Resize
from pykueue.integrations.jobs.event_mapper import EventMapper
from pykueue.integrations.jobs.job_pods import job_liveness
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload
from pykueue.integrations.jobs.own_workloads import (
    OwnWorkloads,
    current_workload,
    is_of_an_earlier_run,
)
from pykueue.integrations.jobs.records import TrimmedJob, needs_templates
from pykueue.integrations.jobs.reports import (
    report_on,
    report_on_ended,
    report_on_extra,
    report_on_malformed,
)
from pykueue.integrations.kinds.kind import JobKind, MalformedJob
from pykueue.integrations.managed import is_managed
from pykueue.integrations.orphans import orphan_report
from pykueue.integrations.ownership import GenericJob, Ownership
from pykueue.integrations.started_pods import StartedPods
from pykueue.integrations.validation import prebuilt_workload

_SECONDS_TO_READ_AGAIN = 10  # if a read has not brought a job's templates back
# Workloads by their controller's kind, namespace and name.
_BY_CONTROLLER_NAME = Index(
    WORKLOAD,
    lambda wl: (
        [(o.kind, wl.meta.namespace, o.name)]
        if (o := wl.meta.controller) and not wl.is_superseded
        else []
    ),
)


class JobReconciler:
    """The integration for one kind of job. A reconcile key is a job's namespace and name."""

    def __init__(
        self, kind: JobKind, settings: Settings, ownership: Ownership, started_pods: StartedPods
    ) -> None:
        self._started_pods = started_pods
        self._kind, self._settings, self._ownership = kind, settings, ownership
        self._api = kind.api  # the job's group, version and kind
        self._event_mapper = EventMapper(kind)
        self._children = ChildJobs(kind, settings, ownership)
        self._workloads = OwnWorkloads(kind, settings, ownership)
        # The engine reads these two: the kinds to watch, and those to send to the webhooks.
        shared: tuple[AnyKind, ...] = (WORKLOAD, POD, NAMESPACE, RESOURCE_FLAVOR, *priority.KINDS)
        self.kinds = tuple(
            dict.fromkeys((kind.api, *shared, *ownership.kinds, *kind.related_kinds))
        )
        self.reviewed_kinds = (kind.api,)

    def default(self, review: Review) -> None:
        """Run the mutating webhook, which suspends a new job and guards a running one."""
        webhooks.default(self._kind, review, self._settings, self._ownership)

    def validate(self, review: Review) -> Iterable[Fault]:
        """Run the validating webhook."""
        return webhooks.validate(self._kind, review, self._settings, self._ownership)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the jobs to reconcile after a change to an object of any watched kind."""
        return self._event_mapper.affected(kind, old, new, view)

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        """Return the Workloads to report on again. They are found by name: the job may be gone."""
        found = view.find(_BY_CONTROLLER_NAME, (self._api.name, *cast(Key, key)))
        return [workload.meta.key for workload in found]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        """Return the next step for one job."""
        job = view.get(self._api, cast(Key, key))
        if job is None:
            return Plan()  # there is nothing to write, and `report` deals with its Workload
        if not self._kind.has_own_pods(job.body) and not self._workloads_of(job, view):
            return Plan()  # there is nothing to queue, as for a RayJob on an existing cluster
        if self._kind.ending(job.body):
            return self._reconcile_ended(job, view, now)
        if isinstance(job, TrimmedJob) and needs_templates(job.meta, view, self._settings):
            read_back = Read(self._api, *job.meta.key, basis=job.meta.resource_version)
            return Plan(reads=(read_back,), wake_at=now + _SECONDS_TO_READ_AGAIN)
        try:
            return self._reconcile_unfinished(job, view, now)
        except MalformedJob as error:
            # Its pods cannot be counted, so it must not run. Nor can its templates be restored.
            write = steps.stop(self._kind, job, job_wl=None, why=str(error), restore=False)
            event = Event(self._api, job.meta, "ErrWorkloadCompose", str(error), warning=True)
            plan = Plan((write,) if write else (), events=(event,))
            return self._with_ack_timer(plan, job, view, now, awaits_restore=False)

    def _reconcile_ended(self, job: Unstructured, view: View, now: float) -> Plan:
        """Stop the pods that outlive a queued job, since they keep its quota reserved."""
        owned = self._workloads_of(job, view)
        managed = is_managed(job.meta, view.get, self._settings)
        if not (owned or managed or self._ancestor(job, view)):
            return Plan()
        makes_pods = any(self._children.may_make_pods(job, workload, view) for workload in owned)
        plan = remaining_pods.plan_stop(self._kind, job, owned, view, now, replaces=makes_pods)
        if plan.writes:
            return plan
        children = self._ownership.children(self._api, job.meta, view)
        ray = ended_ray_jobs.plan_shutdown(GenericJob(self._kind, job), children, owned, view, now)
        return ray._replace(wake_at=earliest(plan.wake_at, ray.wake_at))

    def _reconcile_unfinished(self, job: Unstructured, view: View, now: float) -> Plan:
        """Return the next step for a job that has not ended. Raises MalformedJob."""
        owned = self._workloads_of(job, view)
        if not owned:
            if ancestor := self._ancestor(job, view):
                return self._children.reconcile_child(job, ancestor, view, now)
            if not is_managed(job.meta, view.get, self._settings):
                return self._reconcile_unqueued(job, view)
            if read_parent := self._ownership.read_missing_parent(self._api, job.meta, view):
                # The job names a parent that is not in the store, whether late or deleted. If it
                # looks like that parent's child, it is left alone. Otherwise it may have named an
                # owner to skip its queue, and is queued itself once a read finds no parent.
                if self._children.awaits_garbage_collection(job):
                    return Plan()
                return self._workloads.ensure(job, view, now)._replace(read_first=(read_parent,))
        elif write := steps.unblock_controller(self._kind, job):
            # A controller may need a status patch to go on. KubeRay, for one, ignores `suspend`
            # while a RayJob awaits its submission.
            return Plan((write,))
        plan = self._next_step(job, owned, view, now)
        injected = injection.is_injected(self._kind, job.body)
        return self._with_ack_timer(plan, job, view, now, awaits_restore=injected)

    def _reconcile_unqueued(self, job: Unstructured, view: View) -> Plan:
        """Free the gated pods of a job that names no queue, or whose namespace is not managed."""
        writes = elastic_pods.ungate_unqueued(job, view)
        if not (writes and self._is_no_longer_queued(job, view)):
            return Plan()
        read_parent = self._ownership.read_missing_parent(self._api, job.meta, view)
        return Plan(writes, read_first=(read_parent,) if read_parent else ())

    def _with_ack_timer(
        self, plan: Plan, job: Unstructured, view: View, now: float, awaits_restore: bool
    ) -> Plan:
        """Start or clear the timer for a stop's acknowledgement, if the plan has no other write.

        The timer is an annotation on the job. It runs while something waits for a suspended job's
        controller: the release of quota or, with `awaits_restore`, the restore of the templates.
        """
        if plan.writes:
            return plan
        kind = self._kind.for_job(job.body, view)
        reserved = [wl for wl in self._workloads_of(job, view) if wl.has_quota_reservation]
        is_done = stop_ack.is_acknowledged(kind, job) and not awaits_restore
        if is_done or not kind.is_suspended(job.body):
            timer = stop_ack.clear_timer(kind, job)  # the controller is not being waited for
        elif awaits_restore or reserved:
            pods = job_liveness(job, reserved, view, now)
            timer = stop_ack.start_timer(kind, job, pods, now)
        else:
            return plan  # nothing depends on the acknowledgement
        return plan._replace(writes=timer.writes, wake_at=earliest(plan.wake_at, timer.wake_at))

    def _next_step(self, job: Unstructured, owned: list[Workload], view: View, now: float) -> Plan:
        """Bring the job to one Workload, with any replacement, and then keep the two in step."""
        workload, replacement = current_workload(job, owned, view), None
        if workload and workload.is_elastic:
            if write := chain.pass_on_deactivation(workload, owned):
                return Plan((write,))
            replacement = replaced_by(workload, view)
        # An extra Workload that has quota keeps it, by its finalizer, until its pods have stopped.
        for extra in owned:
            is_wanted = extra is workload or extra is replacement
            if not (is_wanted or extra.is_finished or extra.meta.deleting):
                return self._workloads.delete(job, extra, "is one too many for the job")
        if workload is None:
            return self._workloads.ensure(job, view, now)
        if is_of_an_earlier_run(workload, job):
            return self._workloads.delete(
                job, workload, "has finished, and the job is to run again"
            )
        job_wl = JobWithWorkload(self._kind, job, workload, view, self._settings, now)
        return self._sync(job_wl, view, now)

    def _ancestor(self, job: Unstructured, view: View) -> OwnerReference | None:
        """Return the queued owner on whose quota the job runs, if the job is a child."""
        return self._ownership.queued_ancestor(job.meta, view, view.get, self._api, job.body)

    def _workloads_of(self, job: Unstructured, view: View) -> list[Workload]:
        """Return the Workloads that the job controls. Normally there is at most one."""
        return view.find(WORKLOADS_BY_CONTROLLER, job.meta.uid)

    def _sync(self, job_wl: JobWithWorkload, view: View, now: float) -> Plan:
        """Return the next step for a job and its Workload. The first step that applies is taken."""
        job, workload = job_wl.job, job_wl.workload
        in_use = not (workload.is_finished or workload.meta.deleting)

        # 1. Delete the Workload of a job that has left the queues. One with quota must release
        # that first, and a deactivated one stays, since it is what keeps the job stopped.
        may_be_deleted = in_use and workload.active and workload.admission is None
        if may_be_deleted and self._is_no_longer_queued(job, view):
            why = "is not needed: the job is no longer queued"
            return self._workloads.delete(job, workload, why)

        # 2. Suspend and restore a job that must not run: its Workload is pending, evicted,
        # deactivated, finished or deleted, or the job is paused or no longer fits its admission.
        # There is no write if that is already done, or if the job's controller must act first.
        reason = steps.reason_to_stop(job_wl)
        if reason:
            timed_out = job_wl.ack_timed_out
            if write := steps.stop(job_wl.kind, job, job_wl, reason, ack_timed_out=timed_out):
                return Plan((write,))

        # 3. Bring the Workload up to date with the job: its UID label, and then its queue,
        # priority and pod sets. The spec of a prebuilt Workload is never changed.
        if in_use:
            write = steps.label_workload(job, workload)
            if write is None and not prebuilt_workload(job.meta):
                write = steps.update_workload(job_wl, view, self._settings)
            if write:
                return Plan((write,))

        # 4. Note on the job whether its Workload is deactivated, so that the job stays stopped if
        # it is restored from a backup. The 0 is a group number: a job has only that one group.
        if write := deactivation.sync_annotations(self._api, job.meta, {0: workload}):
            return Plan((write,))

        # 5. Resize the slices of an elastic job. One that must not run loses its replacement.
        # A write to another slice may be refused for good, so the later steps do not wait for it.
        write = None
        if workload.is_elastic:
            write = self._resize(job_wl, view, now).next_write()
            if write and write.key == workload.meta.key:
                return Plan((write,))
            write = write or chain.delete_old_slice(job, view)
        plan = self._run(job_wl, must_stop=bool(reason), view=view, now=now)
        return plan._replace(writes=(write, *plan.writes)) if write else plan

    def _run(self, job_wl: JobWithWorkload, must_stop: bool, view: View, now: float) -> Plan:
        """Return the last steps of `_sync`, for a job whose Workload is up to date."""
        job, workload = job_wl.job, job_wl.workload

        # 6. A job that must not run only gets an event, if an admission check has a message.
        if must_stop:
            return Plan(events=steps.pending_check_events(job_wl))

        # 7. Let the gated pods of an elastic job start, as far as there are slots. But first,
        # a RayService's cluster may have to be resumed.
        if not job_wl.suspended:
            if writes := self._children.writes_while_running(job, workload, view):
                return Plan(writes)
            plan = elastic_pods.ungate(job_wl, view, now)
            frees_slot_at = job_wl.pod_liveness.changes_at if workload.is_elastic else None
            return plan._replace(wake_at=frees_slot_at)

        # 8. Start the job. A fresh start waits until the pods of the last run are gone, and no
        # child Job still has that run's node selectors.
        if not job_wl.injected and (wait := self._children.delay_start(job, view)):
            return wait
        if view.has_write_in_flight(WORKLOAD, workload.meta.key):
            return Plan()  # that write may be the eviction that ends this admission
        return steps.start(job_wl)

    def _resize(self, job_wl: JobWithWorkload, view: View, now: float) -> Resize:
        must_stop = bool(steps.reason_to_stop_if_admitted(job_wl))
        children = self._ownership.children(self._api, job_wl.job.meta, view)
        return Resize(job_wl, children, must_stop, view, self._settings, now)

    def _is_no_longer_queued(self, job: Unstructured, view: View) -> bool:
        """Return whether the job has left the queues, as by losing its queue label."""
        if not self._kind.has_own_pods(job.body):
            return True
        if prebuilt_workload(job.meta):
            return False  # a Workload that somebody else made is not ours to delete for this
        if view.get(NAMESPACE, ("", job.meta.namespace)) is None:
            return False  # the watch of namespaces lags, so we cannot tell
        return not is_managed(job.meta, view.get, self._settings)

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        """Describe the Workload's job to the lifecycle, or return None for another kind."""
        owner = workload.meta.controller
        if owner is None or not self._api.is_kind_of(owner):
            return None
        job = view.get(self._api, (workload.meta.namespace, owner.name))
        if job is None or job.meta.uid != owner.uid:
            # The job is gone, if this read confirms it. Its pods keep the quota until they stop.
            read_job = Read(self._api, workload.meta.namespace, owner.name, basis=owner.uid)
            return orphan_report(workload, view, self._settings, now, self._started_pods, read_job)
        if workload.is_finished:
            return OwnerReport(owner=(self._api, job.meta))
        if ended := self._kind.ending(job.body):
            if self._children.may_make_pods(job, workload, view):
                # A child Job still runs, so say only that the job is on its way out, and not yet
                # that it has ended, which would release the quota.
                return OwnerReport(owner=(self._api, job.meta), departing=True)
            return report_on_ended(self._kind, job, workload, ended, view, now, self._started_pods)
        if isinstance(job, TrimmedJob):
            # Until `reconcile` has read the templates back, quota is neither given nor released.
            stopped = not workload.has_quota_reservation
            return OwnerReport(owner=(self._api, job.meta), stopped=stopped, outdated=True)
        current = current_workload(job, self._workloads_of(job, view), view)
        try:
            if current and replaced_slice(workload, view) is current:
                job_wl = JobWithWorkload(self._kind, job, current, view, self._settings, now)
                return self._resize(job_wl, view, now).report_on(workload)
            job_wl = JobWithWorkload(self._kind, job, workload, view, self._settings, now)
            if workload is not current:
                return report_on_extra(job_wl, current, self._started_pods)
            report = report_on(job_wl, self._started_pods)
            if job_wl.is_elastic and not report.ready and workload.may_run_pods:
                return report._replace(ready=self._resize(job_wl, view, now).is_ready)
            # A JobSet's Jobs can show that it is ready when its own status does not.
            return report._replace(ready=report.ready or self._children.are_ready(job, view))
        except MalformedJob:
            kind = self._kind.for_job(job.body, view)
            return report_on_malformed(kind, job, workload, view, now, self._started_pods)
