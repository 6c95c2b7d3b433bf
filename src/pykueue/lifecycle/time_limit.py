"""The rules for `maximumExecutionTimeSeconds`, which limits the sum of a Workload's admissions.

The scheduler plans with the limit in a running Workload's record. So that limit must be the one
with which the admission was decided, and may grow only if that delays no reservation.

**A default.** A pending Workload may store an outdated default (see `api/time_limits.py`), and spec
and status cannot change in one write. So `store_decided_limit` patches the spec first. The decision
stays assumed meanwhile, and the next step writes it.

**An extension.** A job's owner asks for one by raising the job's label, and an admin by the
Workload's annotation `pykueue/extended-max-exec-time-seconds`. Neither counts by itself, since it
may have skipped the webhook, or have raced with a new reservation. `grant_extension` copies it to a
second annotation, and the record counts what both of them allow. Kueue's CRD refuses to change the
spec of an admitted Workload, so the integration moves the limit there once the quota is released.
"""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.records.workload import TIME_LIMIT_EXCEEDED, Workload
from pykueue.api.time_limits import (
    NO_EXTENSION,
    annotated_limit,
    default_limit_patch,
    has_default_limit,
    is_serving,
    limit_under_default,
)
from pykueue.core import requests
from pykueue.core.decisions import Reserve
from pykueue.core.owner import OwnerReport, cannot_use_quota
from pykueue.core.requests import Event, Read, Write
from pykueue.lifecycle.eviction import mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder


def execution_deadline(workload: Workload) -> float | None:
    """Return when a running Workload runs out of time, or None if no limit applies now."""
    limit, since = workload.max_execution_seconds, workload.running_since
    if limit is None or since is None or workload.must_release_quota:
        return None
    return since + limit - (workload.past_execution_seconds or 0)


def enforce_time_limit(builder: StatusBuilder) -> None:
    """Mark a Workload for deactivation once it has used up its execution time.

    A label that was raised in time counts, even if it has not reached the Workload or the store,
    unless it would delay a reservation.
    """
    workload, report = builder.workload, builder.context.owner
    stored_limit, deadline = workload.max_execution_seconds, execution_deadline(workload)
    if stored_limit is None or deadline is None or builder.context.replaced:
        return  # Until a replacement has taken over, the limit stops the slice before it.
    extension = builder.context.extension
    limit = extension.limit if extension and not extension.delays else stored_limit
    if not builder.is_due(deadline + limit - stored_limit):
        return
    if report and report.owner and (report.time_limit or has_default_limit(workload)):
        kind, owner = report.owner
        read_owner = Read(kind, *owner.key, basis=workload.meta.resource_version)
        builder.evidence = report.evidence or (read_owner,)
    mark_for_deactivation(builder, TIME_LIMIT_EXCEEDED, "exceeding the maximum execution time")
    message = f"The maximum execution time ({limit}s) exceeded"
    builder.add_event(TIME_LIMIT_EXCEEDED, message, warning=True)


def reset_exceeded_execution_time(builder: StatusBuilder) -> None:
    """Clear the accumulated time of a Workload that ran out of time, once its quota is released.

    Otherwise it would be deactivated again as soon as it was reactivated and admitted.
    """
    workload = builder.workload
    if workload.admission is None and workload.deactivation_cause == TIME_LIMIT_EXCEEDED:
        builder.update(past_execution_seconds=None)


def lacks_serving_annotation(workload: Workload, report: OwnerReport | None) -> bool:
    """Say whether only its owner shows that a Workload serves, as when Kueue has made it."""
    return report is not None and report.serves and not is_serving(workload)


def annotate_if_serving(builder: StatusBuilder) -> Write | None:
    """Record in a Workload that it serves, since the scheduler reads no owner.

    That is put off while no ClusterQueue has a setting for which it matters.
    """
    workload, context = builder.stored, builder.context
    if not (context.serving_matters and lacks_serving_annotation(workload, context.owner)):
        return None
    return _annotate(workload, {names.SERVING_ANNOTATION: "true"})


def store_decided_limit(builder: StatusBuilder) -> Write | None:
    """Store the default limit with which the scheduler has decided to admit a Workload."""
    workload, decision, report = builder.stored, builder.context.decision, builder.context.owner
    if not isinstance(decision, Reserve):
        return None
    seen, limit = decision.workload, decision.time_limit
    is_unedited = seen.meta.generation == workload.meta.generation
    if limit == workload.max_execution_seconds or not (is_unedited and workload.is_queued):
        return None
    if cannot_use_quota(report) or not _has_same_default(workload, decision):
        return None
    builder.keeps_decision = True
    patch = default_limit_patch(limit, in_spec=bool(report) or not workload.meta.controller)
    return requests.patch(WORKLOAD, workload.meta, patch)


def is_as_decided(workload: Workload, decision: Reserve) -> bool:
    """Say whether a Workload has the decided limit, and is otherwise as the scheduler saw it."""
    seen = decision.workload
    if workload.max_execution_seconds != decision.time_limit:
        return False
    edits = workload.meta.generation - seen.meta.generation
    if edits == 1 and workload.max_execution_seconds != seen.max_execution_seconds:
        return _other_spec_fields(workload) == _other_spec_fields(seen)  # `store_decided_limit`
    return edits == 0


def _has_same_default(workload: Workload, decision: Reserve) -> bool:
    """Say whether the scheduler would give the stored Workload the limit that it decided on.

    It would not after an edit of the annotations, which leaves the generation alone.
    """
    return limit_under_default(workload, decision.default_time_limit) == decision.time_limit


def _other_spec_fields(workload: Workload) -> object:
    return workload.queue_name, workload.pod_sets, workload.priority, workload.priority_class


def grant_extension(builder: StatusBuilder) -> Write | None:
    """Store an extension that delays no reservation, or follow an admin who takes one back."""
    workload, context = builder.stored, builder.context
    if context.extension and not context.extension.delays:
        limit, name = context.extension.limit, "/".join(workload.meta.key)
        message = f"Extended the time limit of Workload {name} to {limit}s"
        if limit == LONGEST_TIME_LIMIT and has_default_limit(workload):
            message = f"Lifted the default time limit of Workload {name}"
        event = _event_for_owner(builder, "UpdatedWorkload", message)
        return _annotate(workload, dict.fromkeys(NO_EXTENSION, str(limit)), event)
    if names.GRANTED_LIMIT_ANNOTATION not in workload.meta.annotations:
        return None
    asked = annotated_limit(workload, names.EXTENDED_LIMIT_ANNOTATION)
    if annotated_limit(workload, names.GRANTED_LIMIT_ANNOTATION) > asked:
        # Otherwise it could be raised again without being looked at.
        return _annotate(workload, {names.GRANTED_LIMIT_ANNOTATION: str(asked) if asked else None})
    return None


def refusal_events(builder: StatusBuilder) -> tuple[Event, ...]:
    """Return the warning for a job whose extension would delay a reservation."""
    workload, context = builder.stored, builder.context
    if context.extension is None or context.extension.delays is None:
        return ()
    message = context.extension.not_granted(workload)
    return (_event_for_owner(builder, "ExtensionNotGranted", message, warning=True),)


def _event_for_owner(
    builder: StatusBuilder, reason: str, message: str, warning: bool = False
) -> Event:
    """Return an event on the Workload's job, or on the Workload if it has none."""
    report = builder.context.owner
    if report and report.owner:
        return Event(*report.owner, reason, message, warning)
    return Event(WORKLOAD, builder.stored.meta, reason, message, warning)


def _annotate(workload: Workload, annotations: Obj, *events: Event) -> Write:
    patch = {"metadata": {"annotations": annotations}}
    return requests.patch(WORKLOAD, workload.meta, patch, events=events)
