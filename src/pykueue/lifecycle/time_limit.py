"""The rules for `maximumExecutionTimeSeconds`, which limits the sum of a Workload's admissions.

A job's owner extends the limit by raising the job's label. Kueue's CRD refuses to change the field
of an admitted Workload, so the integration stores the new limit in an annotation until the quota is
released. The Workload's record has the larger of the two.
"""

from pykueue.api.records.workload import ADMITTED, TIME_LIMIT_EXCEEDED, Workload
from pykueue.core.requests import Read
from pykueue.lifecycle.eviction import mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder


def execution_deadline(workload: Workload) -> float | None:
    """Return when a running Workload runs out of time, or None if no limit applies now."""
    limit = workload.max_execution_seconds
    if limit is None or not workload.may_run_pods:
        return None
    return workload.conditions[ADMITTED].changed_at + limit - (workload.past_execution_seconds or 0)


def enforce_time_limit(builder: StatusBuilder) -> None:
    """Mark a Workload for deactivation once it has used up its execution time.

    A label that was raised in time counts, even if it has not reached the Workload or the store.
    """
    workload, report = builder.workload, builder.context.owner
    stored_limit, deadline = workload.max_execution_seconds, execution_deadline(workload)
    if stored_limit is None or deadline is None:
        return
    limit = max(stored_limit, (report and report.time_limit) or 0)
    if not builder.is_due(deadline + limit - stored_limit):
        return
    if report and report.owner and report.time_limit:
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
