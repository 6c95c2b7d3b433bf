"""Child jobs: those that another queued job has created, and that run on its admission.

A child has no Workload. It runs on that of its queued ancestor, which `ownership` finds. Normally
its parent's operator suspends and resumes it, and copies the parent's injected templates into it.
Two things can go wrong with that:

- The operator may be down, or may ignore the suspension, as KubeRay does for an interactive RayJob.
  The child's pods would run on. So we suspend a child whenever its queued ancestor is suspended or
  not admitted.
- A child that survives the stop still has the old admission in its templates, and JobSet's operator
  would merge the next admission into that. So we remove the old one, and do not start the parent
  until it is gone.

We resume only a child that we suspended, which we mark with an annotation. The Jobs of a JobSet or
an MPIJob are not marked, since their operators resume them. Once a job above a child has ended or
is being deleted, `ended_parents` decides instead. `service_clusters` resumes the clusters of a
RayService, and `held_jobsets` describes the stop of a TrainJob that cannot be suspended itself.

For example, a JobSet on the flavor `spot` is preempted, and is then admitted on `on-demand`:

1. The JobSet is suspended, and the admission is removed from its templates. Its Job is suspended,
   by the operator or by `_suspend`.
2. `_restore` removes the selector for `spot` and the Workload's name from the Job's template.
3. If the new admission comes before that, `delay_start` keeps the JobSet suspended.
4. The JobSet starts. Its operator merges the selector for `on-demand` into the Job, and resumes it.
   With both selectors, the pods might have matched no node.
"""

from collections.abc import Callable, Iterator

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR, WORKLOAD
from pykueue.api.objects import Obj, clone, dig, merge_patch
from pykueue.api.records.meta import OwnerReference, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import parse_optional_time
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.jobs import ended_parents, held_jobsets, injection, steps
from pykueue.integrations.jobs.elastic.pods import ungate_clean_up
from pykueue.integrations.jobs.records import TrimmedJob
from pykueue.integrations.jobs.service_clusters import (
    UPDATE_IN_PLACE,
    ServiceClusters,
    is_of_service,
)
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.kinds.jobset import JobSet
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.kinds.mpi import MPIJob
from pykueue.integrations.kinds.trainjob.adapter import TrainJob
from pykueue.integrations.managed import in_managed_namespace
from pykueue.integrations.ownership import GenericJob, Ownership, named_workload
from pykueue.integrations.pod_set_info import (
    PodSetInfo,
    PodSetInfoConflict,
    info_from_admission,
    info_in,
    inject,
    remove_info,
)
from pykueue.integrations.started_pods import with_uid_label
from pykueue.integrations.templates import normalised
from pykueue.integrations.topology.requests import UNCONSTRAINED

_SUSPENDED_BY_US = names.SUSPENDED_WITH_OWNER_ANNOTATION
_CHILD_SUSPENDED = "Kueue managed child job suspended"
# The labels and annotations that we inject, besides the pod set's and the Workload's name.
_OUR_KEYS = (
    names.LOCAL_QUEUE_LABEL,
    names.CLUSTER_QUEUE_LABEL,
    names.POD_JOB_UID_LABEL,
    names.FIRST_SLICE_ANNOTATION,
    UNCONSTRAINED,
)
_SECONDS_BETWEEN_SUSPENSIONS = 30
# Marks the node selector that JobSet's operator gives a Job for exclusive placement.
_JOBSET_PREFIX = "jobset.sigs.k8s.io/"


class ChildJobs:
    """The steps and questions about children for one kind of job, as a child and as a parent."""

    def __init__(self, kind: JobKind, settings: Settings, ownership: Ownership) -> None:
        self._kind, self._settings, self._ownership = kind, settings, ownership

    def reconcile_child(
        self, job: Unstructured, ancestor: OwnerReference, view: View, now: float
    ) -> Plan:
        """Return the next step that keeps a child in line with its queued ancestor."""
        kind, meta = self._kind, job.meta
        if meta.deleting or not in_managed_namespace(meta, view.get, self._settings):
            return Plan()
        workloads = view.find(WORKLOADS_BY_CONTROLLER, ancestor.uid)
        top = self._ownership.find_job(ancestor, meta.namespace, view)
        top = top and top._replace(kind=top.kind.for_job(top.record.body, view))
        parent = self._ownership.find_job(meta.controller, meta.namespace, view)
        if ended_parents.has_ended_parent(meta, parent, top):
            siblings = self._ownership.siblings(meta, view)
            child = GenericJob(kind, job)
            plan = ended_parents.plan_for_child(child, siblings, parent, top, workloads, now)
            return plan._replace(writes=plan.writes or ungate_clean_up(child, view))
        top_suspended = top is not None and top.kind.is_suspended(top.record.body)
        hold_at = held_jobsets.due_at(top, workloads)
        if hold_at is not None:
            if now < hold_at:
                return Plan(wake_at=hold_at)
            if write := held_jobsets.hold(kind, job):
                return Plan((write,))
        if top_suspended or hold_at is not None or not any(map(_may_have_pods, workloads)):
            if not kind.is_suspended(job.body):
                delay = None if top_suspended else _delay_after_resume(job, parent, now)
                return delay or self._suspend(job, ancestor, parent)
            # The ancestor's templates show what to keep, so they must be whole and restored.
            if (
                top
                and parent
                and top_suspended
                and not isinstance(top.record, TrimmedJob)
                and not injection.is_injected(top.kind, top.record.body)
            ):
                return self._restore(job, top, workloads, view)
            return Plan()
        running = [
            workload
            for workload in workloads
            if workload.may_run_pods and not view.has_write_in_flight(WORKLOAD, workload.meta.key)
        ]
        if not running or is_of_service(meta):
            return Plan()  # A RayService's clusters are resumed when the service is reconciled.
        if _SUSPENDED_BY_US in meta.annotations:
            return self._resume(job, top, running[0], view)
        return Plan(self.writes_while_running(job, running[0], view))

    def writes_while_running(
        self, job: Unstructured, workload: Workload, view: View
    ) -> tuple[Write, ...]:
        """Return the writes that a running RayService's clusters need, or none for another job."""
        clusters = ServiceClusters(GenericJob(self._kind, job), view, self._settings)
        return clusters.writes_while_running(workload)

    def awaits_garbage_collection(self, job: Unstructured) -> bool:
        """Return whether a job whose parent is missing is a true child, and so is to be left alone.

        Otherwise it may have named an owner to skip its queue, and is queued itself. A suspended
        job is left alone if it names no queue. A running one is if its spec was never edited, since
        the webhook lets no queued job begin unsuspended unless its parent exists.
        """
        if self._kind.is_suspended(job.body):
            return not job.meta.labels.get(names.QUEUE_LABEL)
        return job.meta.generation == 1

    def delay_start(self, job: Unstructured, view: View) -> Plan | None:
        """Return a plan that only waits, while a child of the job still has an old admission."""
        stale = any(self._descendants_that(_has_admission, job, view))
        if not stale or not in_managed_namespace(job.meta, view.get, self._settings):
            return None
        message = "It starts once its children have stopped and have lost their last flavor"
        return Plan(events=(Event(self._kind.api, job.meta, "WaitingForChildren", message),))

    def may_make_pods(self, job: Unstructured, workload: Workload, view: View) -> bool:
        """Return whether a child Job runs under this Workload, and so may still create pods."""
        return workload.has_quota_reservation and any(
            named_workload(child.body) == workload.pods_key[1]
            for _, child in self._descendants_that(_is_running_job, job, view)
        )

    def are_ready(self, job: Unstructured, view: View) -> bool:
        """Return whether a JobSet's Jobs show that it is ready, which its own status may not."""
        if self._kind.is_suspended(job.body):
            return False
        of_jobs = view if JOB in self._ownership.job_kinds else None
        return any(
            isinstance(kind, JobSet)
            and not kind.is_suspended(record.body)
            and kind.is_ready(record.body, of_jobs)
            for kind, record in self._with_jobsets(job, view)
        )

    def _descendants_that(
        self, test: Callable[[GenericJob], bool], job: Unstructured, view: View
    ) -> Iterator[GenericJob]:
        """Yield the job's children that pass a test. A TrainJob's include its JobSet's Jobs."""
        for kind, record in self._with_jobsets(job, view):
            yield from self._ownership.children_that(test, kind.api, record.meta, view)

    def _with_jobsets(self, job: Unstructured, view: View) -> Iterator[GenericJob]:
        """Yield the job and, for a TrainJob, its JobSet, which outlasts a stop with its Jobs."""
        yield GenericJob(self._kind, job)
        if isinstance(self._kind, TrainJob):
            yield from self._ownership.children(self._kind.api, job.meta, view)

    def _suspend(
        self, job: Unstructured, ancestor: OwnerReference, parent: GenericJob | None
    ) -> Plan:
        """Take the next step to suspend a child, and annotate it if it will be ours to resume."""
        why = f"Its owner {ancestor.kind} {ancestor.name} is not admitted"
        write = steps.stop(self._kind, job, job_wl=None, why=why, restore=False)
        if write and write.events:
            event = Event(self._kind.api, job.meta, "Suspended", f"{_CHILD_SUSPENDED}: {why}")
            write = write._replace(events=(*write.events, event))
        # These operators resume their Jobs themselves, and JobSet's does so in the order of stages.
        is_ours_to_resume = not (parent and isinstance(parent.kind, JobSet | MPIJob))
        if write and not write.subresource and is_ours_to_resume:
            notes = {_SUSPENDED_BY_US: "true"} | (
                UPDATE_IN_PLACE if is_of_service(job.meta) else {}
            )
            earlier = write.body["metadata"].get("annotations") or {}
            metadata = write.body["metadata"] | {"annotations": earlier | notes}
            write = write._replace(body=write.body | {"metadata": metadata})
        return Plan((write,) if write else ())

    def _restore(
        self, job: Unstructured, top: GenericJob, workloads: list[Workload], view: View
    ) -> Plan:
        """Remove the old admission from the templates of a suspended child."""
        if not named_workload(job.body):
            return Plan()
        body = clone(job.body)
        originals = {role.name: role.template for role in top.kind.roles(top.record.body)}
        for template in self._kind.templates(body).values():
            original = originals.get(_pod_set(template) or "", {})
            remove_info(template, _info_of_old_admission(template, original, workloads, view))
        return self._edit(job, body)

    def _resume(
        self, job: Unstructured, top: GenericJob | None, workload: Workload, view: View
    ) -> Plan:
        """Resume a child that we suspended, and inject the admission unless it already has one."""
        kind, body = self._kind, clone(job.body)
        del body["metadata"]["annotations"][_SUSPENDED_BY_US]
        held_jobsets.end_hold(kind, body)
        if not kind.is_suspended(body):
            return self._edit(job, body)  # somebody else has resumed it
        try:
            if not named_workload(body):
                for name, template in kind.templates(body).items():
                    # An operator that applies the restored templates again removes the label.
                    pod_set = _pod_set(template) or name
                    if info := info_from_admission(workload, pod_set, view, self._settings):
                        inject(template, with_uid_label(info, *top) if top else info)
        except PodSetInfoConflict as conflict:
            message = f"It cannot be resumed with its owner: {conflict}"
            return Plan(events=(Event(kind.api, job.meta, "FailedToStart", message, warning=True),))
        kind.set_suspended(body, False)
        return self._edit(job, body, Event(kind.api, job.meta, "Started", "Its owner is admitted"))

    def _edit(self, job: Unstructured, body: Obj, *events: Event) -> Plan:
        """Turn the child into `body`. If its templates are not editable, first make them so."""
        kind = self._kind
        if kind.templates(body) != kind.templates(job.body) and not kind.is_editable(job.body):
            status = kind.status_to_make_editable(job.body)
            write = status and requests.patch(kind.api, job.meta, {"status": status}, "status")
            return Plan((write,) if write else ())
        change = merge_patch(job.body, body)
        return Plan((requests.patch(kind.api, job.meta, change, events=events),) if change else ())


def _may_have_pods(workload: Workload) -> bool:
    """Return whether a Workload is admitted, or is a slice that the job may have run on into."""
    return workload.is_admitted or (workload.has_quota_reservation and bool(workload.replaces))


def _has_admission(child: GenericJob) -> bool:
    """Return whether a child that has neither ended nor been deleted names a Workload."""
    kind, record = child
    is_unfinished = kind.has_own_pods(record.body) and not ended_parents.is_ended_or_deleting(child)
    return is_unfinished and bool(named_workload(record.body))


def _is_running_job(child: GenericJob) -> bool:
    """Return whether a child is a Job that has an admission, and wants pods."""
    kind, record = child
    return (
        kind.api is JOB
        and not kind.is_suspended(record.body)
        and _has_admission(child)
        and any(role.count for role in kind.roles(record.body))
    )


def _delay_after_resume(job: Unstructured, parent: GenericJob | None, now: float) -> Plan | None:
    """Return a plan that waits, if the child was just resumed. None if it may be suspended now.

    While a parent cannot be suspended, its operator undoes each suspension of its Job. The delay
    keeps the two controllers from doing that in a tight loop.
    """
    if parent is None or parent.kind.is_suspended(parent.record.body):
        return None
    for condition in dig(job.body, "status", "conditions") or ():
        if condition.get("type") == "Suspended":
            if condition.get("status") == "True":
                return Plan()  # its controller has yet to see that it is resumed
            until = (
                parse_optional_time(condition.get("lastTransitionTime")) or 0
            ) + _SECONDS_BETWEEN_SUSPENSIONS
            return Plan(wake_at=until) if now < until else None
    return None


def _pod_set(template: Obj) -> str | None:
    name: str | None = dig(template, "metadata", "labels", names.POD_SET_LABEL)
    return name


def _info_of_old_admission(
    template: Obj, original: Obj, workloads: list[Workload], view: View
) -> PodSetInfo:
    """Return what to remove from a child's template, which has no record of its injection.

    That is what it has beyond its ancestor's `original` template, except what its operator gave it.
    The old flavor may have been edited since, so in doubt we choose what lets the pods schedule: an
    unknown selector goes, and an unknown toleration stays. The pod set's label stays too, since it
    says which part of the next admission is this template's.
    """
    extra = info_in(template).minus(info_in(original))
    # The label and annotation keys, and the tolerations, that an admission may have added.
    keys = set(_OUR_KEYS)
    tolerations = [entry for flavor in view.all(RESOURCE_FLAVOR) for entry in flavor.tolerations]
    for check in (check for workload in workloads for check in workload.checks):
        for update in check.pod_set_updates:
            keys.update(update.get("labels") or (), update.get("annotations") or ())
            tolerations += update.get("tolerations") or ()
    known = [normalised(entry) for entry in tolerations]
    name = dig(template, "metadata", "annotations", names.WORKLOAD_ANNOTATION)
    annotations = {key: value for key, value in extra.annotations.items() if key in keys}
    return PodSetInfo(
        labels={key: value for key, value in extra.labels.items() if key in keys},
        annotations=annotations | {names.WORKLOAD_ANNOTATION: name},
        node_selector={
            key: value for key, value in extra.node_selector.items() if _JOBSET_PREFIX not in key
        },
        tolerations=tuple(entry for entry in extra.tolerations if normalised(entry) in known),
        gates=(names.TOPOLOGY_GATE,),
    )
