"""Turn a Workload's new status into a request to the API server.

Others write parts of the status too: check controllers, controllers with conditions of their own,
and Kueue before or after pykueue runs the cluster. A write must leave their parts alone, and must
leave ours in a state in which Kueue can take over.

So the usual write is a forced server-side apply under Kueue's own field manager, `kueue-admission`.
An apply removes every field that its manager owned and now leaves out. The body therefore always
has the whole of our part of the status, and not only what changed. Conditions of other types are
left out, so that we never come to own them.

An apply cannot remove a field that another manager also owns, as happens when a backup tool has
restored the status. If the new status drops something from such a field, the write is a merge
patch, which removes it whoever owns it. A write that sets an admission is always an apply. The API
server records a patch as a different manager, so Kueue's own apply could never remove that
admission.

For example, to release quota:

  Who owns status.admission   The write
  only our apply              an apply of the whole status, which has no `admission`
  a backup tool too           a merge patch of what changed, with `"admission": null`

Both forms carry the resourceVersion of the old Workload, and fail if it has changed meanwhile.
"""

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
    """Return the write that changes the status of `old` to that of `new`, with these events."""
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
    """Return the status that results from our apply, for an API server that is kept in memory.

    It assumes that no other manager shares our fields.
    """
    theirs = [c for c in stored.get("conditions") or () if c["type"] not in _OUR_CONDITIONS]
    kept = {"reclaimablePods": stored.get("reclaimablePods")}
    return applied | without_blanks(kept | {"conditions": applied.get("conditions", []) + theirs})


def reclaimable_write(workload: Workload, counts: Mapping[str, int]) -> Write:
    """Return the write that sets `status.reclaimablePods`, or removes it if there are no counts."""
    if not counts:
        patch = {"status": {"reclaimablePods": None}}
        return requests.patch(WORKLOAD, workload.meta, patch, "status")
    status = {"reclaimablePods": [{"name": name, "count": n} for name, n in counts.items()]}
    return requests.apply_status(WORKLOAD, workload.meta, status, _RECLAIMABLE_MANAGER)


def _sets_admission(old: Workload, new: Workload) -> bool:
    return new.admission is not None and new.admission != old.admission


def _status_of(workload: Workload) -> Obj:
    """Return the status as JSON, without `reclaimablePods`, which has its own field manager."""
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
    """Return whether any field or list entry of `before`, at any depth, is missing from `after`."""
    if before is None or after is None:
        return before is not None
    if isinstance(before, list):
        before, after = _by_key(before), _by_key(after)
    return isinstance(before, dict) and any(
        _removes_something(v, after.get(k)) for k, v in before.items()
    )


def _by_key(entries: list[Any]) -> dict[Any, Any]:
    """Index list entries by their type or name, as the API server merges them, or by position."""
    return {
        (each.get("type") or each.get("name") or index) if isinstance(each, dict) else index: each
        for index, each in enumerate(entries)
    }
