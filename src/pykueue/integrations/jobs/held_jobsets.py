"""Stops a TrainJob that cannot be suspended, by holding its JobSet.

Trainer's webhook refuses every update of a TrainJob whose runtime is deleted, or no longer fits it.
A user could so keep a job from ever being preempted. It is not enough to suspend the JobSet, since
Trainer 2.3 resumes that from its own copy of the runtime. So the JobSet is *held*:

1. A TrainJob is still not suspended 10 s after its eviction. Its JobSet gets the label
   `kueue.x-k8s.io/managed`, for which the API server sends its updates to our webhook.
2. `ChildJobs` suspends the JobSet and its Jobs. The webhook undoes each resume, so Trainer's write
   changes nothing, and starts no loop.
3. Once the JobSet has acknowledged that and the pods have stopped, the quota is released. So it
   is if there is no JobSet. One that Trainer makes later is held at once.
4. When the TrainJob can be written again, it is suspended, restored and queued as usual. Its next
   start ends the hold.
"""

from pykueue.api import names
from pykueue.api.objects import Obj, ensure
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.requests import Read, Write
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.contract import Review
from pykueue.integrations.jobs import remaining_pods, stop_ack
from pykueue.integrations.kinds.jobset import JobSet
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.kinds.trainjob.adapter import TRAIN_JOB, TrainJob
from pykueue.integrations.ownership import GenericJob, Ownership

_MARKS = {
    "labels": {names.MANAGED: "true"},
    "annotations": {names.SUSPENDED_WITH_OWNER_ANNOTATION: "true"},
}


def due_at(top: GenericJob | None, workloads: list[Workload]) -> float | None:
    """Return from when a queued job is to be stopped through its children, or None for never."""
    if top is None or top.kind.api is not TRAIN_JOB or top.kind.is_suspended(top.record.body):
        return None
    due = 0.0
    for workload in workloads:
        if workload.is_admitted:
            if (evicted_at := remaining_pods.eviction_time(workload)) is None:
                return None
            due = max(due, evicted_at + stop_ack.TIMEOUT_SECONDS)
    return due


def hold(kind: JobKind, child: Unstructured) -> Write | None:
    """Return the write that marks a TrainJob's JobSet as held, or None if it needs none."""
    if not _is_of_train_job(kind, child.meta) or _is_marked(child.meta):
        return None
    return requests.patch(kind.api, child.meta, {"metadata": _MARKS})


def end_hold(kind: JobKind, child: Obj) -> None:
    """Remove the label from a JobSet that is being resumed, in place."""
    if _is_of_train_job(kind, Meta.parse(child)):
        (child["metadata"].get("labels") or {}).pop(names.MANAGED, None)


def keep_held(kind: JobKind, review: Review, old: Obj, ownership: Ownership) -> None:
    """Keep a held JobSet suspended and marked through an update, until its job may run."""
    meta = Meta.parse(old)
    if not (_is_of_train_job(kind, meta) and _is_marked(meta) and kind.is_suspended(old)):
        return
    top = ownership.queued_ancestor(meta, review.view, review.lookup, kind.api, old)
    if top and not any(w.may_run_pods for w in review.view.find(WORKLOADS_BY_CONTROLLER, top.uid)):
        kind.set_suspended(review.obj, True)
        for field, marks in _MARKS.items():
            ensure(review.obj, "metadata", field).update(marks)


def proof_of_stop(job: GenericJob, workload: Workload, view: View, now: float) -> tuple[Read, ...]:
    """Return the read that confirms it if a job is stopped through its JobSet, or else nothing.

    The job's adapter is the result of `for_job`. The caller checks that the pods have stopped.
    """
    kind, key, due = job.kind, job.record.meta.key, due_at(job, [workload])
    if not isinstance(kind, TrainJob) or due is None or now < due:
        return ()
    if view.has_write_in_flight(kind.jobset_api, key) or not kind.has_idle_jobset(_is_marked):
        return ()
    return (Read(kind.jobset_api, *key, basis=workload.meta.resource_version),)


def _is_of_train_job(kind: JobKind, meta: Meta) -> bool:
    owner = meta.controller
    return isinstance(kind, JobSet) and owner is not None and TRAIN_JOB.is_kind_of(owner)


def _is_marked(meta: Meta) -> bool:
    return (
        names.MANAGED in meta.labels and names.SUSPENDED_WITH_OWNER_ANNOTATION in meta.annotations
    )
