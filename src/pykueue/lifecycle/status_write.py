"""The write that takes a Workload from one status to another."""

from collections.abc import Iterable, Mapping
from typing import Any

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, merge_patch, without_blanks
from pykueue.api.quantity import format_amounts
from pykueue.api.records import workload as conditions
from pykueue.api.records.workload import ADMISSION_FIELD_MANAGER, Workload
from pykueue.api.times import format_time
from pykueue.core import requests
from pykueue.core.requests import Event, Write

_RECLAIMABLE_MANAGER = "kueue-reclaimable-pods"
_OUR_CONDITIONS = frozenset(
    {
        conditions.QUOTA_RESERVED,
        conditions.ADMITTED,
        conditions.PODS_READY,
        conditions.EVICTED,
        conditions.PREEMPTED,
        conditions.REQUEUED,
        conditions.DEACTIVATION_TARGET,
        conditions.WAITING_FOR_REPLACEMENT,
        conditions.FINISHED,
    }
)


def status_write(old: Workload, new: Workload, events: Iterable[Event]) -> Write:
    """An apply under Kueue's own field manager, which is what lets Kueue take a cluster back.

    An apply cannot remove what another manager has a share in, so such a change is a merge patch.
    An admission is never added that way.
    """
    after = _status_of(new)
    if old.co_owned_fields and not _sets_admission(old, new):
        before = _status_of(old)
        if any(
            _removes_something(before.get(name), after.get(name)) for name in old.co_owned_fields
        ):
            patch = {"status": merge_patch(before, after)}
            write = requests.patch(WORKLOAD, old.meta, patch, "status", events)
            return write._replace(field_manager=ADMISSION_FIELD_MANAGER)
    if ours := [each for each in after.pop("conditions", ()) if each["type"] in _OUR_CONDITIONS]:
        after["conditions"] = ours
    return requests.apply_status(WORKLOAD, old.meta, after, ADMISSION_FIELD_MANAGER, events)


def status_after_apply(stored: Obj, applied: Obj) -> Obj:
    """The status that results from our apply, where no other manager shares our fields."""
    theirs = [c for c in stored.get("conditions") or () if c["type"] not in _OUR_CONDITIONS]
    kept = {"reclaimablePods": stored.get("reclaimablePods")}
    return applied | without_blanks(kept | {"conditions": applied.get("conditions", []) + theirs})


def reclaimable_write(workload: Workload, counts: Mapping[str, int]) -> Write:
    if not counts:
        patch = {"status": {"reclaimablePods": None}}
        return requests.patch(WORKLOAD, workload.meta, patch, "status")
    status = {"reclaimablePods": [{"name": name, "count": n} for name, n in counts.items()]}
    return requests.apply_status(WORKLOAD, workload.meta, status, _RECLAIMABLE_MANAGER)


def _sets_admission(old: Workload, new: Workload) -> bool:
    return new.admission is not None and new.admission != old.admission


def _status_of(workload: Workload) -> Obj:
    requeue_at = None if workload.requeue_at is None else format_time(workload.requeue_at)
    evictions = [
        {"reason": reason, "underlyingCause": cause, "count": count}
        for (reason, cause), count in workload.evictions.items()
    ]
    return without_blanks(
        {
            "conditions": [each.to_obj() for each in workload.conditions.values()],
            "admission": workload.admission and workload.admission.to_obj(),
            "admissionChecks": [each.to_obj() for each in workload.checks],
            "requeueState": without_blanks(
                {"count": workload.requeue_count, "requeueAt": requeue_at}
            ),
            "resourceRequests": [
                without_blanks({"name": name, "resources": format_amounts(amounts)})
                for name, amounts in workload.resource_requests.items()
            ],
            "accumulatedPastExecutionTimeSeconds": workload.past_execution_seconds,
            "schedulingStats": evictions and {"evictions": evictions},
            "unhealthyNodes": [{"name": name} for name in workload.unhealthy_nodes],
        }
    )


def _removes_something(before: Any, after: Any) -> bool:
    """Whether a field or a list entry goes away."""
    if before is None or after is None:
        return before is not None
    if isinstance(before, list):
        before, after = _by_key(before), _by_key(after)
    return isinstance(before, dict) and any(
        _removes_something(v, after.get(k)) for k, v in before.items()
    )


def _by_key(entries: list[Any]) -> dict[Any, Any]:
    return {
        (each.get("type") or each.get("name") or index) if isinstance(each, dict) else index: each
        for index, each in enumerate(entries)
    }
