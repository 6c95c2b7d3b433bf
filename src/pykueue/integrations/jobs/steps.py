"""The writes that stop and start a job, and that keep its Workload in step with it."""

from pykueue.api import names, requests
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, clone, merge_patch
from pykueue.api.records.meta import Resource
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.requests import Event, Write
from pykueue.api.settings import Settings
from pykueue.api.view import Plan, View
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.jobs import additions, silence
from pykueue.integrations.jobs.kind import JobKind
from pykueue.integrations.jobs.pair import Pair, pod_sets_of
from pykueue.integrations.managed import is_paused
from pykueue.integrations.steering import SteeringConflict
from pykueue.lifecycle.checks import pending_messages


def _edit(kind: JobKind, job: Resource, body: Obj, *events: Event) -> Write:
    return requests.patch(kind.api, job.meta, merge_patch(job.body, body), events=events)


def _edit_status(kind: JobKind, job: Resource, status: Obj) -> Write:
    return requests.patch(kind.api, job.meta, {"status": status}, "status")


def _is_editable(kind: JobKind, job: Resource, silent: bool) -> bool:
    return kind.may_be_editable(job.body) if silent else kind.is_editable(job.body)


def _make_editable(kind: JobKind, job: Resource, silent: bool) -> Write | None:
    status = kind.status_to_make_editable(job.body)
    status = status or (kind.status_without_pods(job.body) if silent else None)
    return _edit_status(kind, job, status) if status else None


def stop(
    kind: JobKind,
    job: Resource,
    pair: Pair | None,
    why: str,
    restore: bool = True,
    silent: bool = False,
) -> Write | None:
    """The next of the writes that suspend a job and take our additions out.

    None when done, and while its controller has to act before the templates can be edited.
    `silent` says that it has had its time for that.
    """
    suspended = kind.is_suspended(job.body)
    steered = restore and additions.is_steered(kind, job.body)
    if suspended and not steered:
        return None
    if not suspended and (status := kind.status_without_old_stop(job.body)):
        return _edit_status(kind, job, status)
    editable = _is_editable(kind, job, silent)
    if suspended and not editable:
        return _make_editable(kind, job, silent)
    workload = pair.workload if pair else None
    if steered and editable:
        body = additions.restored(kind, job.body, workload)
    else:
        body = clone(job.body)
        if steered:  # the Workload may have let go of its admission by the time that it is editable
            additions.store(body, additions.known(kind, job.body, workload))
    kind.set_suspended(body, True)
    if suspended:
        return _edit(kind, job, body)
    silence.forget(body)
    return _edit(kind, job, body, Event(kind.api, job.meta, "Stopped", why))


def let_end(kind: JobKind, job: Resource) -> Write | None:
    status = kind.status_to_let_it_end(job.body)
    return _edit_status(kind, job, status) if status else None


def reason_to_stop(pair: Pair) -> str | None:
    workload = pair.workload
    if workload.meta.deleting:
        return "Workload is deleted"
    if workload.holds_quota and workload.has(EVICTED):
        return workload.conditions[EVICTED].message or "Workload is evicted"
    if not workload.may_run:
        return "Not admitted by cluster queue"
    if is_paused(pair.job.meta):
        return "The job is paused"
    if pair.is_relabelled or not pair.matches:
        return "The job has changed, and must be admitted again"
    if pair.needs_pods_back:
        return "The job needs pods again whose quota it gave back, and must be admitted again"
    if pair.is_steered_by_another:
        return "The job has a new Workload, and must start where that one's quota is"
    if pair.is_astray:
        return "The job was resumed or edited by hand, and must start where its quota is"
    return None


def start(pair: Pair) -> Plan:
    kind, job, admission = pair.kind, pair.job, pair.workload.admission
    if not pair.suspended or job.meta.deleting or admission is None:
        return Plan()
    if not pair.steered and pair.pods.any_live:
        return Plan(wake_at=pair.pods.changes_at)  # they hold the slots that new pods would take
    if not pair.steered and not _is_editable(kind, job, pair.silent):
        write = _make_editable(kind, job, pair.silent)
        return Plan((write,) if write else ())
    try:
        body = pair.started()
    except SteeringConflict:
        return Plan()  # the report says so, and the Workload is finished for it
    if body is None:
        message = "A ResourceFlavor of its admission no longer exists: create it again"
        return Plan(events=(Event(kind.api, job.meta, "FlavorNotFound", message, warning=True),))
    silence.forget(body)
    message = f"Admitted by clusterQueue {admission.cluster_queue}"
    return Plan((_edit(kind, job, body, Event(kind.api, job.meta, "Started", message)),))


def create_workload(kind: JobKind, job: Resource, view: View, settings: Settings) -> Plan:
    resolved = priority.resolve(job.meta, kind.priority_specs(job.body), view)
    if isinstance(resolved, priority.Unresolved):
        event = Event(kind.api, job.meta, "ErrWorkloadCompose", resolved.message, warning=True)
        return Plan(events=(event,))
    pod_sets = pod_sets_of(kind, job.body, settings)
    if not pod_sets:
        return Plan()  # some operators work the pod sets out later
    name, owners = workloads.workload_name(kind.api, job.meta), [kind.api.owner(job.meta, True)]
    active = not deactivation.is_inherited(job.meta)
    write = workloads.create_workload(
        name, kind.api, job.meta, pod_sets, resolved, settings, owners=owners, active=active
    )
    return Plan((write,))


def update_workload(pair: Pair, view: View, settings: Settings) -> Write | None:
    """Always in place, so that the Workload keeps its `spec.active`."""
    kind, job, workload = pair.kind, pair.job, pair.workload
    resolved = priority.resolve(job.meta, kind.priority_specs(job.body), view)
    patch = workloads.follow_labels(workload, job.meta, resolved)
    # The lifecycle clears an outdated Workload's reclaimable pods first: they may not fit the new.
    is_free = workload.admission is None and not workload.reclaimable
    if is_free and not pair.steered and not pair.matches and kind.roles(job.body):
        spec = resolved.to_spec() if isinstance(resolved, priority.Priority) else {}
        spec["podSets"] = pod_sets_of(kind, job.body, settings)
        patch["spec"] = patch.get("spec", {}) | spec
    if not patch:
        return None
    event = workloads.update_event(kind.api, job.meta, workload, patch)
    return requests.patch(WORKLOAD, workload.meta, patch, events=[event])


def adopt(kind: JobKind, job: Resource, workload: Workload) -> Write:
    others = [owner for owner in workload.meta.owners if owner.uid != job.meta.uid]
    metadata = {
        "ownerReferences": [each.to_obj() for each in (*others, kind.api.owner(job.meta, True))],
        "labels": {names.JOB_UID_LABEL: job.meta.uid},
    }
    return requests.patch(WORKLOAD, workload.meta, {"metadata": metadata})


def label(job: Resource, workload: Workload) -> Write | None:
    """Only this label ties a hand-made Workload to the pods if the job is deleted without them."""
    if is_labelled(job, workload):
        return None
    change = {"metadata": {"labels": {names.JOB_UID_LABEL: job.meta.uid}}}
    return requests.patch(WORKLOAD, workload.meta, change)


def is_labelled(job: Resource, workload: Workload) -> bool:
    return workload.meta.labels.get(names.JOB_UID_LABEL) == job.meta.uid


def pending_check_events(pair: Pair) -> tuple[Event, ...]:
    """What a job waits for once it has quota, where its owner will look."""
    notes = pending_messages(pair.workload)
    event = Event(pair.kind.api, pair.job.meta, "UpdatedAdmissionCheck", notes)
    return (event,) if notes else ()
