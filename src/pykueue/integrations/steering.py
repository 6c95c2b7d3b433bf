"""What an admission adds to pods, so that they run where their quota is."""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.api.view import View
from pykueue.integrations.templates import normalised
from pykueue.integrations.topology.requests import UNCONSTRAINED

_OUR_LABELS = (names.POD_SET_LABEL, names.LOCAL_QUEUE_LABEL, names.CLUSTER_QUEUE_LABEL)
_LONGEST_LABEL_VALUE = 63


class SteeringConflict(ValueError):
    """The pod already sets a key to another value, so it can never run under this admission."""


class Steering(NamedTuple):
    count: int  # type: ignore[assignment]
    labels: Labels
    annotations: Labels
    node_selector: Labels
    tolerations: tuple[Obj, ...]
    gates: tuple[str, ...]


def steering_for(
    workload: Workload, pod_set: str, view: View, settings: Settings
) -> Steering | None:
    """None if the pod set has no assignment, or one of its flavors is missing.

    Raises SteeringConflict if its flavors and admission checks contradict each other.
    """
    assignment = workload.admission and workload.admission.assignment(pod_set)
    if not workload.admission or not assignment:
        return None
    labels = {names.POD_SET_LABEL: pod_set}
    if settings.enabled("AssignQueueLabelsForPods"):
        queues = {
            names.LOCAL_QUEUE_LABEL: workload.queue_name,
            names.CLUSTER_QUEUE_LABEL: workload.admission.cluster_queue,
        }
        labels |= {key: name for key, name in queues.items() if len(name) <= _LONGEST_LABEL_VALUE}
    annotations = {names.WORKLOAD_ANNOTATION: workload.meta.name}
    if assignment.topology and not _asks_for_topology(workload, pod_set):
        annotations[UNCONSTRAINED] = "true"
    selector: dict[str, str] = {}
    tolerations: list[Obj] = []
    for name in sorted(set(assignment.flavors.values())):
        flavor = view.get(RESOURCE_FLAVOR, ("", name))
        if flavor is None:
            return None
        selector |= flavor.node_labels
        tolerations += flavor.tolerations
    for check in workload.checks:
        for update in (each for each in check.pod_set_updates if each["name"] == pod_set):
            _merge(labels, update.get("labels") or {}, "label")
            _merge(annotations, update.get("annotations") or {}, "annotation")
            _merge(selector, update.get("nodeSelector") or {}, "nodeSelector")
            tolerations += update.get("tolerations") or ()
    gates = (names.TOPOLOGY_GATE,) if assignment.topology else ()
    return Steering(assignment.count, labels, annotations, selector, tuple(tolerations), gates)


def _asks_for_topology(workload: Workload, name: str) -> bool:
    pod_set = workload.pod_set(name)
    request = (pod_set and pod_set.topology_request) or {}
    return bool(request.keys() & {"required", "preferred", "unconstrained"})


def steer(template: Obj, steering: Steering) -> None:
    """Change a pod, or a pod template, in place."""
    _unmark(template)
    _merge(ensure(template, "metadata", "labels"), steering.labels, "label")
    _merge(ensure(template, "metadata", "annotations"), steering.annotations, "annotation")
    spec = ensure(template, "spec")
    if steering.node_selector:
        _merge(ensure(spec, "nodeSelector"), steering.node_selector, "nodeSelector")
    _extend(spec, "tolerations", steering.tolerations)
    _extend(spec, "schedulingGates", tuple({"name": gate} for gate in steering.gates))


def is_steered(template: Obj) -> bool:
    return names.POD_SET_LABEL in (dig(template, "metadata", "labels") or ())


def is_bound_by(template: Obj, steering: Steering) -> bool:
    """Its pods can only go where the steering would send them."""
    selector = dig(template, "spec", "nodeSelector") or {}
    gates = {gate["name"] for gate in dig(template, "spec", "schedulingGates") or ()}
    return steering.node_selector.items() <= selector.items() and gates.issuperset(steering.gates)


def unsteer(template: Obj, original: Obj | None, keep_labels: tuple[str, ...] = ()) -> None:
    """Put back the fields that steering touches. Without the original, only our marks come off."""
    if original is not None:
        labels = dig(template, "metadata", "labels") or {}
        kept = {key: labels[key] for key in keep_labels if key in labels}
        metadata, spec = ensure(template, "metadata"), ensure(template, "spec")
        _put(metadata, "labels", (dig(original, "metadata", "labels") or {}) | kept)
        _put(metadata, "annotations", dict(dig(original, "metadata", "annotations") or {}))
        for field in ("nodeSelector", "tolerations", "schedulingGates"):
            _put(spec, field, dig(original, "spec", field))
    _unmark(template)
    if gates := dig(template, "spec", "schedulingGates"):
        others = [gate for gate in gates if gate["name"] != names.TOPOLOGY_GATE]
        _put(template["spec"], "schedulingGates", others)


def _unmark(template: Obj) -> None:
    metadata = template.get("metadata") or {}
    for field, keys in (("labels", _OUR_LABELS), ("annotations", (names.WORKLOAD_ANNOTATION,))):
        entries = metadata.get(field) or {}
        _put(metadata, field, {key: value for key, value in entries.items() if key not in keys})


def _put(obj: Obj, field: str, value: object) -> None:
    if value:
        obj[field] = value
    else:
        obj.pop(field, None)


def _merge(entries: dict[str, str], more: Labels, what: str) -> None:
    for key, value in more.items():
        if entries.setdefault(key, value) != value:
            raise SteeringConflict(
                f"the admission sets the {what} {key}={value}, but it is already {entries[key]}"
            )


def _extend(spec: Obj, field: str, more: tuple[Obj, ...]) -> None:
    for entry in more:
        present = spec.get(field) or []
        if normalised(entry) not in map(normalised, present):
            spec[field] = [*present, entry]
