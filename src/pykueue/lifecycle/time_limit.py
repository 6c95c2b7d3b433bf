"""The maximum execution time, summed over a Workload's admissions."""

from pykueue.api.records.workload import ADMITTED, EVICTED, Workload
from pykueue.lifecycle.draft import Draft
from pykueue.lifecycle.eviction import DEACTIVATED_BY_US, mark_for_deactivation

_EXCEEDED = "MaximumExecutionTimeExceeded"


def deadline(workload: Workload) -> float | None:
    """When a running Workload's time is up."""
    limit = workload.max_execution_seconds
    if limit is None or not workload.may_run:
        return None
    return workload.conditions[ADMITTED].changed_at + limit - (workload.past_execution_seconds or 0)


def enforce_time_limit(draft: Draft) -> None:
    limit, moment = draft.workload.max_execution_seconds, deadline(draft.workload)
    if moment is not None and draft.is_due(moment):
        mark_for_deactivation(draft, _EXCEEDED, "exceeding the maximum execution time")
        draft.announce(_EXCEEDED, f"The maximum execution time ({limit}s) exceeded", warning=True)


def renew_allowance(draft: Draft) -> None:
    """Else a Workload that ran out of time would be deactivated again as soon as it returned."""
    workload = draft.workload
    exceeded = workload.has(EVICTED) and draft.reason(EVICTED) == DEACTIVATED_BY_US + _EXCEEDED
    if exceeded and workload.admission is None:
        draft.change(past_execution_seconds=None)
