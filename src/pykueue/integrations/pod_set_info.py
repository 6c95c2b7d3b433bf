"""What an admission adds to pods, so that they run where their quota is."""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import EMPTY, Obj, dig, ensure
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.core.view import View
from pykueue.integrations.templates import normalised
from pykueue.integrations.topology.requests import UNCONSTRAINED

_OUR_LABELS = (names.POD_SET_LABEL, names.LOCAL_QUEUE_LABEL, names.CLUSTER_QUEUE_LABEL)
_LONGEST_LABEL_VALUE = 63


class PodSetInfoConflict(ValueError):
    """The pod already sets a key to another value, so it can never run under this admission."""


class PodSetInfo(NamedTuple):
    # How many pods were admitted. 0 in an info that does not come from an admission.
    count: int = 0  # type: ignore[assignment]
    labels: Labels = EMPTY
    annotations: Labels = EMPTY
    node_selector: Labels = EMPTY
    tolerations: tuple[Obj, ...] = ()
    gates: tuple[str, ...] = ()  # the names of scheduling gates

    @property
    def is_empty(self) -> bool:
        return not (
            self.labels or self.annotations or self.node_selector or self.tolerations or self.gates
        )

    def plus(self, other: "PodSetInfo") -> "PodSetInfo":
        return PodSetInfo(
            count=self.count,
            labels={**self.labels, **other.labels},
            annotations={**self.annotations, **other.annotations},
            node_selector={**self.node_selector, **other.node_selector},
            tolerations=self.tolerations + other.tolerations,
            gates=self.gates + other.gates,
        )

    def minus(self, other: "PodSetInfo") -> "PodSetInfo":
        """The entries that the other lacks, or has with another value."""
        tolerated = [normalised(entry) for entry in other.tolerations]
        return PodSetInfo(
            count=self.count,
            labels=_entries_not_in(self.labels, other.labels),
            annotations=_entries_not_in(self.annotations, other.annotations),
            node_selector=_entries_not_in(self.node_selector, other.node_selector),
            tolerations=tuple(
                entry for entry in self.tolerations if normalised(entry) not in tolerated
            ),
            gates=tuple(gate for gate in self.gates if gate not in other.gates),
        )


def _entries_not_in(entries: Labels, others: Labels) -> Labels:
    return {key: value for key, value in entries.items() if others.get(key) != value}


def info_from_admission(
    workload: Workload, pod_set: str, view: View, settings: Settings
) -> PodSetInfo | None:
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
        _merge(selector, flavor.node_labels, "nodeSelector")
        tolerations += flavor.tolerations
    for check in workload.checks:
        for update in (each for each in check.pod_set_updates if each["name"] == pod_set):
            _merge(labels, update.get("labels") or {}, "label")
            _merge(annotations, update.get("annotations") or {}, "annotation")
            _merge(selector, update.get("nodeSelector") or {}, "nodeSelector")
            tolerations += update.get("tolerations") or ()
    gates = (names.TOPOLOGY_GATE,) if assignment.topology else ()
    return PodSetInfo(
        count=assignment.count,
        labels=labels,
        annotations=annotations,
        node_selector=selector,
        tolerations=tuple(tolerations),
        gates=gates,
    )


def guaranteed_info(workload: Workload, pod_set: str, view: View) -> PodSetInfo | None:
    """The node labels and the gate that a running pod set is sure to have got at its start."""
    assignment = workload.admission and workload.admission.assignment(pod_set)
    reserved = workload.conditions.get(QUOTA_RESERVED)
    if not assignment or not reserved:
        return None
    selector: dict[str, str] = {}
    for name in sorted(set(assignment.flavors.values())):
        flavor = view.get(RESOURCE_FLAVOR, ("", name))
        if not flavor or flavor.meta.generation > 1 or flavor.meta.created_at > reserved.changed_at:
            selector = {}  # it may have had other labels then
            break
        selector |= flavor.node_labels
    gates = (names.TOPOLOGY_GATE,) if assignment.topology else ()
    return PodSetInfo(count=assignment.count, node_selector=selector, gates=gates)


def _asks_for_topology(workload: Workload, name: str) -> bool:
    pod_set = workload.pod_set(name)
    request = (pod_set and pod_set.topology_request) or {}
    return bool(request.keys() & {"required", "preferred", "unconstrained"})


def inject(template: Obj, info: PodSetInfo) -> None:
    """Change a pod, or a pod template, in place."""
    _remove_workload_labels(template)
    _merge(ensure(template, "metadata", "labels"), info.labels, "label")
    _merge(ensure(template, "metadata", "annotations"), info.annotations, "annotation")
    spec = ensure(template, "spec")
    if info.node_selector:
        _merge(ensure(spec, "nodeSelector"), info.node_selector, "nodeSelector")
    _extend(spec, "tolerations", info.tolerations)
    _extend(spec, "schedulingGates", tuple({"name": gate} for gate in info.gates))


def is_injected(template: Obj) -> bool:
    return names.POD_SET_LABEL in (dig(template, "metadata", "labels") or ())


def info_in(template: Obj) -> PodSetInfo:
    """All that a template has in the fields that steering adds to."""
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    return PodSetInfo(
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        node_selector=spec.get("nodeSelector") or {},
        tolerations=tuple(spec.get("tolerations") or ()),
        gates=tuple(gate.get("name", "") for gate in spec.get("schedulingGates") or ()),
    )


def is_constrained_by(template: Obj, info: PodSetInfo) -> bool:
    """Its pods can only go where the steering would send them."""
    missing = info.minus(info_in(template))
    return not missing.node_selector and not missing.gates


def remove_info(template: Obj, added: PodSetInfo) -> None:
    """An entry whose value has been edited since is the user's, and stays."""
    left = info_in(template).minus(added)
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    _set_or_drop(metadata, "labels", left.labels)
    _set_or_drop(metadata, "annotations", left.annotations)
    _set_or_drop(spec, "nodeSelector", left.node_selector)
    _set_or_drop(spec, "tolerations", list(left.tolerations))
    _set_or_drop(spec, "schedulingGates", [{"name": gate} for gate in left.gates])


def restore_template(template: Obj, name: str, workload: Workload | None) -> None:
    """Take out our marks and, given the Workload, what else its admission must have added."""
    pod_set = workload.pod_set(name) if workload else None
    if workload and pod_set:
        extra = info_in(template).minus(info_in(pod_set.template))
        # A Workload does not follow its job's labels and annotations, so the others are the user's.
        updates = [update for check in workload.checks for update in check.pod_set_updates]
        labels = _set_by_admission(extra.labels, "labels", updates)
        annotations = _set_by_admission(extra.annotations, "annotations", updates)
        remove_info(template, extra._replace(labels=labels, annotations=annotations, gates=()))
    _remove_workload_labels(template)
    remove_info(template, PodSetInfo(gates=(names.TOPOLOGY_GATE,)))


def _set_by_admission(entries: Labels, field: str, updates: list[Obj]) -> Labels:
    from_checks = {key for update in updates for key in update.get(field) or ()}
    return {
        key: value
        for key, value in entries.items()
        if key in from_checks or key.startswith(f"{names.GROUP}/")
    }


def _remove_workload_labels(template: Obj) -> None:
    metadata = template.get("metadata") or {}
    for field, keys in (("labels", _OUR_LABELS), ("annotations", (names.WORKLOAD_ANNOTATION,))):
        entries = metadata.get(field) or {}
        _set_or_drop(
            metadata, field, {key: value for key, value in entries.items() if key not in keys}
        )


def _set_or_drop(obj: Obj, field: str, value: object) -> None:
    if value:
        obj[field] = value
    else:
        obj.pop(field, None)


def _merge(entries: dict[str, str], more: Labels, what: str) -> None:
    for key, value in more.items():
        if entries.setdefault(key, value) != value:
            raise PodSetInfoConflict(
                f"the admission sets the {what} {key}={value}, but it is already {entries[key]}"
            )


def _extend(spec: Obj, field: str, more: tuple[Obj, ...]) -> None:
    for entry in more:
        present = spec.get(field) or []
        if normalised(entry) not in map(normalised, present):
            spec[field] = [*present, entry]
