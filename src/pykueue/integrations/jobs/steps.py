"""The writes that stop and start a job, and that keep its Workload in step with it."""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, clone, merge_patch
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import EVICTED, Workload, pending_messages
from pykueue.api.settings import Settings
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.core.view import View
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.jobs import injection, stop_ack
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload, pod_sets_of
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pod_set_info import PodSetInfoConflict

_NOT_ADMITTED = "Not admitted by cluster queue"


def _edit(kind: JobKind, job: Unstructured, body: Obj, *events: Event) -> Write:
    """Return the patch that turns the job into `body`."""
    return requests.patch(kind.api, job.meta, merge_patch(job.body, body), events=events)


def _edit_status(kind: JobKind, job: Unstructured, status: Obj) -> Write:
    return requests.patch(kind.api, job.meta, {"status": status}, "status")


def _is_editable(kind: JobKind, job: Unstructured, ack_timed_out: bool) -> bool:
    return kind.may_be_editable(job.body) if ack_timed_out else kind.is_editable(job.body)


def _make_editable(kind: JobKind, job: Unstructured, ack_timed_out: bool) -> Write | None:
    status = kind.status_to_make_editable(job.body)
    status = status or (kind.status_without_pods(job.body) if ack_timed_out else None)
    return _edit_status(kind, job, status) if status else None


def stop(
    kind: JobKind,
    job: Unstructured,
    job_wl: JobWithWorkload | None,
    why: str,
    restore: bool = True,
    ack_timed_out: bool = False,
) -> Write | None:
    """Return the next of the writes that suspend a job and restore its templates.

    For a Job these are, as needed: remove an old acknowledgement, suspend, clear
    `status.startTime`, and restore. Return None when all is done, and also while the job's
    controller has to act before the templates can be edited. `ack_timed_out` says that the
    controller has had its time for that. With `restore` off, the job is only suspended. `why` is
    the message of the Stopped event.
    """
    suspended = kind.is_suspended(job.body)
    needs_restore = restore and injection.is_injected(kind, job.body)
    if suspended and not needs_restore:
        return None
    if not suspended and (status := kind.status_without_old_stop(job.body)):
        return _edit_status(kind, job, status)
    editable = _is_editable(kind, job, ack_timed_out)
    if suspended and not editable:
        return _make_editable(kind, job, ack_timed_out)
    workload = job_wl.workload if job_wl else None
    if needs_restore and editable:
        body = injection.restored_copy(kind, job.body, workload)
    else:
        body = clone(job.body)
        if needs_restore:
            # Record the injection now: the admission may be gone before the job is editable.
            injection.write_record(body, injection.read_or_infer_record(kind, job.body, workload))
    kind.set_suspended(body, True)
    if suspended:
        return _edit(kind, job, body)
    stop_ack.drop_timer(body)
    return _edit(kind, job, body, Event(kind.api, job.meta, "Stopped", why))


def unblock_controller(kind: JobKind, job: Unstructured) -> Write | None:
    """Return the status write, if any, that the job's controller needs to finish or stop it."""
    status = kind.status_to_let_it_end(job.body)
    return _edit_status(kind, job, status) if status else None


def reason_to_stop(job_wl: JobWithWorkload) -> str | None:
    """Return why the job must not run now, as a message for its event, or None if it may run."""
    if job_wl.workload.is_admitted or job_wl.inherited_pods:
        return reason_to_stop_if_admitted(job_wl)
    return _reason_in_workload(job_wl) or _NOT_ADMITTED


def _reason_in_workload(job_wl: JobWithWorkload) -> str | None:
    workload = job_wl.workload
    if workload.meta.deleting:
        return "Workload is deleted"
    if workload.has_quota_reservation and workload.is_true(EVICTED):
        return job_wl.eviction_message or "Workload is evicted"
    if workload.must_release_quota or not workload.has_quota_reservation:
        return _NOT_ADMITTED
    return None


def reason_to_stop_if_admitted(job_wl: JobWithWorkload) -> str | None:
    """Return any `reason_to_stop` other than that the job's quota waits for admission checks."""
    if reason := _reason_in_workload(job_wl):
        return reason
    if is_paused(job_wl.job.meta):
        return "The job is paused"
    if hold := job_wl.kind.reason_to_hold(job_wl.job.body):
        return hold
    if job_wl.is_relabelled or not job_wl.matches:
        return "The job has changed, and must be admitted again"
    if job_wl.needs_reclaimed_pods:
        return "The job needs pods again whose quota it gave back, and must be admitted again"
    if job_wl.is_injected_for_another:
        return "The job has a new Workload, and must start where that one's quota is"
    if job_wl.deviates_from_admission:
        return "The job was resumed or edited by hand, and must start where its quota is"
    return None


def start(job_wl: JobWithWorkload) -> Plan:
    """Return the next step to start a job that has no reason to stop. Empty if it already runs."""
    kind, job, admission = job_wl.kind, job_wl.job, job_wl.workload.admission
    if not job_wl.suspended or job.meta.deleting or admission is None or job_wl.is_outgrown:
        return Plan()
    if not job_wl.injected and job_wl.pod_liveness.any_live:
        # The pods of the last run still occupy the slots that new pods would take.
        return Plan(wake_at=job_wl.pod_liveness.changes_at)
    if not job_wl.injected and not _is_editable(kind, job, job_wl.ack_timed_out):
        write = _make_editable(kind, job, job_wl.ack_timed_out)
        return Plan((write,) if write else ())
    try:
        body = job_wl.started_job()
    except PodSetInfoConflict:
        return Plan()  # the report says so, and the Workload is finished for it
    if body is None:
        message = "A ResourceFlavor of its admission no longer exists: create it again"
        return Plan(events=(Event(kind.api, job.meta, "FlavorNotFound", message, warning=True),))
    stop_ack.drop_timer(body)
    message = f"Admitted by clusterQueue {admission.cluster_queue}"
    write = _edit(kind, job, body, Event(kind.api, job.meta, "Started", message))
    return kind.checked_start(job, Plan((write,)))


def first_workload_name(kind: JobKind, job: Unstructured, view: View) -> str:
    """Return the name for the Workload of a job that has none.

    An elastic job whose last slice was deleted begins a new chain, beside its superseded slices.
    """
    name = workloads.workload_name(kind.api, job.meta)
    while (taken := view.get(WORKLOAD, (job.meta.namespace, name))) and taken.is_superseded:
        name = workloads.workload_name(kind.api, job.meta, "after", taken.meta.uid)
    return name


def create_workload(kind: JobKind, job: Unstructured, view: View, settings: Settings) -> Plan:
    """Create the job's Workload, unless its priority class or its pod sets are still missing."""
    resolved = priority.resolve(job.meta, kind.priority_specs(job.body), view)
    if isinstance(resolved, priority.MissingPriorityClass):
        event = Event(kind.api, job.meta, "ErrWorkloadCompose", resolved.message, warning=True)
        return Plan(events=(event,))
    pod_sets = pod_sets_of(kind, job.body, settings)
    if not pod_sets:
        return Plan()  # some operators work the pod sets out later
    name = first_workload_name(kind, job, view)
    owners = [kind.api.owner_reference(job.meta, controller=True)]
    active = not deactivation.is_from_backup(job.meta)
    write = workloads.create_workload(
        name,
        kind.api,
        job.meta,
        pod_sets,
        resolved,
        settings,
        view,
        owners=owners,
        serves=kind.serves(job.body),
        annotations=workloads.slice_annotations(name) if kind.is_elastic(job.body) else {},
        active=active,
    )
    return Plan((write,))


def update_workload(job_wl: JobWithWorkload, view: View, settings: Settings) -> Write | None:
    """Return the patch that makes the Workload follow the job's labels and pod sets, if one is due.

    A Workload is always updated in place, so that it keeps its `spec.active`. Its pod sets change
    only once it has no admission and the job is restored.
    """
    kind, job, workload = job_wl.kind, job_wl.job, job_wl.workload
    resolved = priority.resolve(job.meta, kind.priority_specs(job.body), view)
    patch = workloads.patch_from_labels(workload, job.meta, resolved, view)
    # The lifecycle first clears the reclaimable pods, which may not fit the new pod sets.
    is_free = workload.admission is None and not workload.reclaimable
    if is_free and not job_wl.injected and not job_wl.matches and kind.roles(job.body):
        spec = resolved.to_spec() if isinstance(resolved, priority.Priority) else {}
        spec["podSets"] = pod_sets_of(kind, job.body, settings)
        patch["spec"] = patch.get("spec", {}) | spec
    if not patch:
        return None
    event = workloads.update_event(kind.api, job.meta, workload, patch)
    return requests.patch(WORKLOAD, workload.meta, patch, events=[event])


def adopt(kind: JobKind, job: Unstructured, workload: Workload) -> Write:
    """Return the write that makes the job the controller of a prebuilt Workload."""
    others = [owner for owner in workload.meta.owners if owner.uid != job.meta.uid]
    owners = [*others, kind.api.owner_reference(job.meta, controller=True)]
    metadata = {
        "ownerReferences": [owner.to_obj() for owner in owners],
        "labels": {names.JOB_UID_LABEL: job.meta.uid},
    }
    return requests.patch(WORKLOAD, workload.meta, {"metadata": metadata})


def label_workload(job: Unstructured, workload: Workload) -> Write | None:
    """Return the write that gives the Workload the job's UID as a label, if it lacks that.

    Only this label ties a hand-made Workload to the pods if the job is deleted without them.
    """
    if is_labelled(job, workload):
        return None
    change = {"metadata": {"labels": {names.JOB_UID_LABEL: job.meta.uid}}}
    return requests.patch(WORKLOAD, workload.meta, change)


def is_labelled(job: Unstructured, workload: Workload) -> bool:
    return workload.meta.labels.get(names.JOB_UID_LABEL) == job.meta.uid


def pending_check_events(job_wl: JobWithWorkload) -> tuple[Event, ...]:
    """Repeat the messages of pending admission checks on the job, where its user will look."""
    messages = pending_messages(job_wl.workload)
    event = Event(job_wl.kind.api, job_wl.job.meta, "UpdatedAdmissionCheck", messages)
    return (event,) if messages else ()
