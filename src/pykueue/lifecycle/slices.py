"""The rules by which a replacement slice takes over the run of an elastic job.

The swap is two writes, and the scheduler charges the pair as its larger slice in between:

1. The replacement's quota reservation also copies the state of the run. QuotaReserved and Admitted
   keep the transition times of the old slice, so whatever counts from them goes on counting: the
   time limit, the min-run-time and the order of victims. Kueue reads them in the same way.
2. The old slice is finished. That write is conditional on the old slice being unchanged, so no
   deactivation or eviction of it can be lost. If one comes first, the replacement is deleted.

The old slice is finished even if the new one still waits for its admission checks, as in Kueue. The
pods run on meanwhile, which Admitted shows by the reason InheritedPods. Such a slice releases its
quota only once they have stopped.

Reclaimable pods come off a slice's count, so a shrink may have to lower both. One is in the spec
and the other in the status, and in between the slice would be charged too little. So the write that
lowers the count has the new reclaimable pods in an annotation, which counts until they are stored.
"""

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import (
    ADMITTED,
    FINISHED,
    INHERITED_PODS,
    PODS_READY,
    QUOTA_RESERVED,
    SLICE_REPLACED,
)
from pykueue.core import requests
from pykueue.core.decisions import Evict
from pykueue.core.owner import cannot_use_quota
from pykueue.core.requests import Write
from pykueue.core.slices import continues
from pykueue.lifecycle.status_builder import StatusBuilder
from pykueue.lifecycle.status_write import reclaimable_write, status_write

_INHERITED = "The pods of the replaced slice run on, and new pods wait for the admission"


def take_over_run(builder: StatusBuilder) -> None:
    """Copy the run of the replaced slice to a replacement that is being given quota."""
    old = builder.context.replaced
    if old is None or not old.has_quota_reservation:
        return
    builder.update(
        past_execution_seconds=old.past_execution_seconds,
        requeue_count=old.requeue_count,
        evictions=old.evictions,
    )
    builder.remove_condition(PODS_READY)  # so that the new pods get a whole timeout
    if (since := old.running_since) is not None:
        builder.backdate(QUOTA_RESERVED, old.true_since(QUOTA_RESERVED) or since)
        _mark_inherited_pods(builder, since)


def note_inherited_pods(builder: StatusBuilder) -> None:
    """Mark a slice that Kueue has left waiting for its checks while the job runs."""
    workload, owner = builder.workload, builder.context.owner
    if owner and owner.inherited_pods and workload.admission and workload.running_since is None:
        _mark_inherited_pods(builder, workload.true_since(QUOTA_RESERVED) or builder.now)


def _mark_inherited_pods(builder: StatusBuilder, since: float) -> None:
    builder.set_condition(ADMITTED, False, INHERITED_PODS, _INHERITED)
    builder.backdate(ADMITTED, since)


def store_annotated_reclaimable(builder: StatusBuilder) -> Write | None:
    """Return the next write that moves a shrunk slice's reclaimable pods into its status."""
    workload = builder.stored
    if workload.has_stale_reclaimable:
        return reclaimable_write(workload, workload.reclaimable)
    if names.RECLAIMABLE_ANNOTATION not in workload.meta.annotations:
        return None
    patch = {"metadata": {"annotations": {names.RECLAIMABLE_ANNOTATION: None}}}
    return requests.patch(WORKLOAD, workload.meta, patch)


def finish_if_replaced(builder: StatusBuilder) -> Write | None:
    """Return the write that finishes a slice, if its replacement is ready to take over."""
    old, context = builder.stored, builder.context
    new, owner = context.replacement, context.owner
    if new is None or cannot_use_quota(owner) or isinstance(context.decision, Evict):
        return None
    if owner is None:  # Another controller made the replacement, and would not make a better one.
        takes_over = new.has_quota_reservation and not old.must_release_quota
    else:
        takes_over = continues(new, old)
    if not takes_over:
        return None
    message = kueue_messages.SLICE_REPLACED.format(
        uid=new.meta.uid, job_uid=new.meta.labels.get(names.JOB_UID_LABEL, "")
    )
    message += f"; the next slice is {new.meta.name}"
    builder.set_condition(FINISHED, True, SLICE_REPLACED, message)
    builder.add_event(SLICE_REPLACED, message)
    return status_write(old, builder.workload, builder.events)
