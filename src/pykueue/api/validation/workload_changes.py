"""Checks which updates of a Workload are allowed, beyond the CRD's own transition rules."""

from collections.abc import Iterator
from typing import Any

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import parse_quantity
from pykueue.api.validation.pod_template import same_template
from pykueue.api.validation.scalars import scalar_fault
from pykueue.api.validation.workload_slices import is_slice
from pykueue.api.validation.workload_status import reserves_quota

_WHILE_RESERVED = "field is immutable while the Workload holds quota: deactivate it first"


def change_faults(obj: Obj, old: Obj) -> Iterator[Fault]:
    """Yield a fault for each change from `old` that is forbidden in the Workload's state."""
    status, before = obj.get("status") or {}, old.get("status") or {}
    if reserves_quota(before):
        yield from _pod_set_faults(
            dig(obj, "spec", "podSets") or [], dig(old, "spec", "podSets") or []
        )
        if reserves_quota(status):
            yield from _reclaimable_faults(status, before, _shrunk_pod_sets(obj))
    given, had = status.get("admission"), before.get("admission")
    if (
        given is not None
        and had is not None
        and given != had
        and _without_topology(given) != _without_topology(had)
    ):
        yield Fault("status.admission", "field is immutable: it can only be set and removed")
    ready = _updates_of_ready_checks(before)
    for name, updates in _updates_of_ready_checks(status).items():
        if ready.get(name, updates) != updates:
            path = f"status.admissionChecks[{name}].podSetUpdates"
            yield Fault(path, "field is immutable while the check is Ready")
    cluster = status.get("clusterName")
    nominated = before.get("nominatedClusterNames") or ()
    # A replacement slice stays in the cluster of the slice before it, with no nomination.
    replaces = dig(obj, "metadata", "annotations", names.REPLACES_ANNOTATION)
    if (
        cluster is not None
        and "clusterName" not in before
        and not (replaces or cluster in nominated)
    ):
        message = "when setting clusterName it must be one of the nominatedClusterNames"
        yield Fault("status.clusterName", message)


def _pod_set_faults(pod_sets: list[Obj], before: list[Obj]) -> Iterator[Fault]:
    """Check pod sets that have quota reserved. Only a count may change, and only downwards.

    The admission still covers a lower count.
    """
    if len(pod_sets) != len(before):
        yield Fault("spec.podSets", _WHILE_RESERVED)
        return
    for index, (new, old) in enumerate(zip(pod_sets, before, strict=True)):
        changed = {
            "name": new.get("name") != old.get("name"),
            "count": new.get("count", 1) > old.get("count", 1),
            "minCount": new.get("minCount") != old.get("minCount"),
            "topologyRequest": _topology_request(new) != _topology_request(old),
            "template": not same_template(new["template"], old["template"]),
        }
        for field in filter(changed.get, changed):
            yield Fault(f"spec.podSets[{index}].{field}", _WHILE_RESERVED)


def _topology_request(pod_set: Obj) -> Obj | None:
    """Return a pod set's topology request without empty lists, which a typed client drops."""
    request = pod_set.get("topologyRequest")
    return request and {name: value for name, value in request.items() if value != []}


def _shrunk_pod_sets(obj: Obj) -> set[str]:
    """Return the pod sets of an elastic job's slice that have fewer pods than were admitted."""
    if not is_slice(obj):
        return set()
    assignments = dig(obj, "status", "admission", "podSetAssignments") or ()
    admitted = {each.get("name"): each.get("count", 0) for each in assignments}
    pod_sets = dig(obj, "spec", "podSets") or ()
    return {p.get("name") for p in pod_sets if p.get("count", 1) < admitted.get(p.get("name"), 0)}


def _reclaimable_faults(status: Obj, before: Obj, shrunk: set[str]) -> Iterator[Fault]:
    """Check that no reclaimable count falls, since that quota may be another Workload's by now.

    As in Kueue, it may in a pod set that has shrunk, where it counts from the smaller size.
    """
    counts = {entry["name"]: entry["count"] for entry in status.get("reclaimablePods") or ()}
    for entry in before.get("reclaimablePods") or ():
        name, path = entry["name"], f"status.reclaimablePods[{entry['name']}]"
        if name in shrunk:
            continue
        if name not in counts:
            yield Fault(path, "cannot be removed while the Workload holds quota")
        elif counts[name] < entry["count"]:
            yield Fault(f"{path}.count", f"cannot be less than {entry['count']}")


def _without_topology(admission: Obj) -> Any:
    """Return the immutable part of an admission, with quantities parsed for comparison.

    The topology assignment is left out, because it changes when a failed node is replaced.
    """
    return admission.get("clusterQueue"), [
        (
            assignment.get("name"),
            assignment.get("count"),
            assignment.get("flavors") or {},
            {
                name: value if scalar_fault("quantity", value) else parse_quantity(value)
                for name, value in (assignment.get("resourceUsage") or {}).items()
            },
        )
        for assignment in admission.get("podSetAssignments") or ()
    ]


def _updates_of_ready_checks(status: Obj) -> dict[str, list[Obj]]:
    return {
        check["name"]: [
            {field: value for field, value in update.items() if value}
            for update in check.get("podSetUpdates") or ()
        ]
        for check in status.get("admissionChecks") or ()
        if check["state"] == "Ready"
    }
