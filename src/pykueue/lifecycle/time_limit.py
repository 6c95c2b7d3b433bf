"""The rules for `maximumExecutionTimeSeconds`, which limits the sum of a Workload's admissions."""

from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.lifecycle.eviction import mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder

_EXCEEDED = "MaximumExecutionTimeExceeded"


def execution_deadline(workload: Workload) -> float | None:
    """Return when a running Workload runs out of time, or None if no limit applies now."""
    limit = workload.max_execution_seconds
    if limit is None or not workload.may_run_pods:
        return None
    return workload.conditions[ADMITTED].changed_at + limit - (workload.past_execution_seconds or 0)


def enforce_time_limit(builder: StatusBuilder) -> None:
    """Mark a Workload for deactivation once it has used up its execution time."""
    limit, moment = builder.workload.max_execution_seconds, execution_deadline(builder.workload)
    if moment is not None and builder.is_due(moment):
        mark_for_deactivation(builder, _EXCEEDED, "exceeding the maximum execution time")
        builder.add_event(
            _EXCEEDED, f"The maximum execution time ({limit}s) exceeded", warning=True
        )


def reset_exceeded_execution_time(builder: StatusBuilder) -> None:
    """Clear the accumulated time of a Workload that ran out of time, once its quota is released.

    Otherwise it would be deactivated again as soon as it was reactivated and admitted.
    """
    eviction = builder.workload.eviction
    if eviction and eviction.deactivation_cause == _EXCEEDED and builder.workload.admission is None:
        builder.update(past_execution_seconds=None)
