"""Converts Workloads. Each function works in place.

Server-side apply also converts objects from which it has taken one manager's fields, so even a
required field can be absent.
"""

from collections.abc import Iterator

from pykueue.api.conversion.fields import (
    V1BETA1_FIELDS,
    V1BETA2_FIELDS,
    part,
    rename,
    require_v1beta2,
    stow,
    take,
    unstow,
)
from pykueue.api.names import DEFAULT_POD_SET
from pykueue.api.objects import Obj, ensure, without_blanks
from pykueue.api.syntax import dns_subdomain_fault
from pykueue.api.topology_assignment import Placement, decode, encode

# The misspelling is part of v1beta1.
_OLD_TIME, _NEW_TIME = "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"
_NAME, _SOURCE, _GATES = "priorityClassName", "priorityClassSource", "preemptionGates"
_LAYERS = "podsetSliceRequiredTopologyConstraints"
_CLASSES = {
    "kueue.x-k8s.io/workloadpriorityclass": {
        "group": "kueue.x-k8s.io",
        "kind": "WorkloadPriorityClass",
    },
    "scheduling.k8s.io/priorityclass": {"group": "scheduling.k8s.io", "kind": "PriorityClass"},
}


def upgrade(obj: Obj) -> None:
    """Convert a Workload from v1beta1 to v1beta2."""
    spec = part(obj, "spec")
    priority = {field: value for field, value in take(spec, _NAME, _SOURCE).items() if value}
    if _NAME in priority and priority.get(_SOURCE) in _CLASSES:
        spec["priorityClassRef"] = _CLASSES[priority.pop(_SOURCE)] | {"name": priority.pop(_NAME)}
    stow(obj, V1BETA1_FIELDS, priority)  # half of a reference has no place in v1beta2
    rename(part(obj, "status"), _OLD_TIME, _NEW_TIME)
    for assignment in _topology_assignments(obj, "domains"):
        domains = tuple((tuple(d["values"]), d["count"]) for d in assignment.pop("domains"))
        levels = assignment.get("levels")
        if levels and any(len(values) != len(levels) for values, _ in domains):
            raise ValueError("each domain of a topologyAssignment needs a value for each level")
        assignment["slices"] = encode(Placement((), domains))["slices"]
    _restore_newer_fields(obj, unstow(obj, V1BETA2_FIELDS))


def downgrade(obj: Obj) -> None:
    """Convert a Workload from v1beta2 to v1beta1."""
    spec = part(obj, "spec")
    half = unstow(obj, V1BETA1_FIELDS)
    if reference := spec.pop("priorityClassRef", None):
        sources = (
            source
            for source, identity in _CLASSES.items()
            if identity["group"] == reference.get("group")
        )
        spec |= without_blanks({_NAME: reference.get("name"), _SOURCE: next(sources, None)})
    elif isinstance(half.get(_NAME), str) and not dns_subdomain_fault(half[_NAME]):
        spec[_NAME] = half[_NAME]
    elif str(half.get(_SOURCE)) in _CLASSES:
        spec[_SOURCE] = half[_SOURCE]
    rename(part(obj, "status"), _NEW_TIME, _OLD_TIME)
    for assignment in _topology_assignments(obj, "slices"):
        domains = decode({"levels": (), "slices": assignment.pop("slices")}).domains
        assignment["domains"] = [{"values": list(values), "count": n} for values, n in domains]
    stow(obj, V1BETA2_FIELDS, _take_newer_fields(obj))


def _topology_assignments(obj: Obj, having: str) -> Iterator[Obj]:
    """Yield the Workload's topology assignments in which the field `having` is set."""
    for assignment in part(obj, "status", "admission").get("podSetAssignments") or ():
        if part(assignment, "topologyAssignment").get(having) is not None:
            yield assignment["topologyAssignment"]


def _pod_sets(obj: Obj) -> dict[str, Obj]:
    pod_sets = part(obj, "spec").get("podSets") or ()
    return {pod_set.get("name", DEFAULT_POD_SET): pod_set for pod_set in pod_sets}


def _take_newer_fields(obj: Obj) -> Obj:
    """Remove the fields that v1beta1 lacks, and return them in the annotation's format."""
    layers = {
        name: take(part(pod_set, "topologyRequest"), _LAYERS)
        for name, pod_set in _pod_sets(obj).items()
    }
    taken = {
        "spec": take(part(obj, "spec"), _GATES),
        "status": take(part(obj, "status"), _GATES),
        "topologyRequests": {name: fields for name, fields in layers.items() if fields},
    }
    return {place: fields for place, fields in taken.items() if fields}


def _restore_newer_fields(obj: Obj, stowed: Obj) -> None:
    """Put back what `_take_newer_fields` took, for the pod sets that still exist."""
    for place in ("spec", "status"):
        if gates := take(part(stowed, place), _GATES):
            require_v1beta2("Workload", {place: gates})
            ensure(obj, place).update(gates)
    for name, fields in part(stowed, "topologyRequests").items():
        if (pod_set := _pod_sets(obj).get(name)) and (layers := take(fields, _LAYERS)):
            example = {"template": {}, "topologyRequest": layers}
            require_v1beta2("Workload", {"spec": {"podSets": [example]}})
            ensure(pod_set, "topologyRequest").update(layers)
