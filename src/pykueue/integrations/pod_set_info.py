"""What an admission adds to the pods of a pod set, and how to add and remove it.

Quota is reserved on particular flavors, so the pods must run on those flavors' nodes. As in Kueue,
a `PodSetInfo` collects what a pod needs for that: the flavors' node labels and tolerations, the
`podSetUpdates` of the admission checks, the topology gate, and the labels and annotation that name
the pod set, the queues and the Workload. The functions here treat a pod and a pod template alike.

- `info_from_admission` computes the info, and `inject` adds it to a template.
- `info_in` reads the same fields (labels, annotations, node selector, tolerations and gates) from a
  template. With `plus` and `minus`, that makes "what was added" and "what is missing" differences
  between two infos.
- `remove_info` removes a known info. `restore_template` is for when nobody recorded it.

Apart from pykueue's own labels and annotation, injecting never overwrites a value. A different
value for the same key raises `PodSetInfoConflict`. Removing takes out only entries that still have
the injected value, so a later edit survives. For example, with node selectors:

    the user's template          {disk: ssd}
    inject {pool: spot}          {disk: ssd, pool: spot}
    the user edits               {disk: hdd, pool: spot}
    remove_info {pool: spot}     {disk: hdd}
    inject {disk: ssd}           raises PodSetInfoConflict
"""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import EMPTY, Obj, dig, ensure
from pykueue.api.provisioning import POD_ANNOTATIONS
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.core.view import View
from pykueue.integrations.templates import normalised
from pykueue.integrations.topology.requests import UNCONSTRAINED

_OUR_LABELS = (
    names.POD_SET_LABEL,
    names.LOCAL_QUEUE_LABEL,
    names.CLUSTER_QUEUE_LABEL,
    names.POD_JOB_UID_LABEL,
)
_OUR_ANNOTATIONS = names.WORKLOAD_ANNOTATION, names.FIRST_SLICE_ANNOTATION
_LONGEST_LABEL_VALUE = 63


class PodSetInfoConflict(ValueError):
    """Two sources give one key different values, so the pod can never run under this admission."""


class PodSetInfo(NamedTuple):
    """What an admission adds to each pod of one pod set, or any other entries in those fields."""

    # How many pods were admitted. 0 in an info that does not come from an admission.
    count: int = 0  # type: ignore[assignment]
    labels: Labels = EMPTY
    annotations: Labels = EMPTY
    node_selector: Labels = EMPTY
    tolerations: tuple[Obj, ...] = ()
    gates: tuple[str, ...] = ()  # the names of scheduling gates

    @property
    def is_empty(self) -> bool:
        """Whether there is no entry in any field. The count is ignored."""
        return not (
            self.labels or self.annotations or self.node_selector or self.tolerations or self.gates
        )

    def plus(self, other: "PodSetInfo") -> "PodSetInfo":
        """Return the entries of both infos. For a key that both have, the other's value wins."""
        return PodSetInfo(
            count=self.count,
            labels={**self.labels, **other.labels},
            annotations={**self.annotations, **other.annotations},
            node_selector={**self.node_selector, **other.node_selector},
            tolerations=self.tolerations + other.tolerations,
            gates=self.gates + other.gates,
        )

    def minus(self, other: "PodSetInfo") -> "PodSetInfo":
        """Return the entries that the other info lacks, or has with another value."""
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
    """Return what the Workload's admission adds to a pod set, by its flavors as they are now.

    Return None if the pod set has no assignment, or one of its flavors does not exist. Raise
    PodSetInfoConflict if its flavors and admission checks contradict each other.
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
    if first_slice := workload.meta.annotations.get(names.FIRST_SLICE_ANNOTATION):
        annotations[names.FIRST_SLICE_ANNOTATION] = first_slice
    if assignment.topology and not _asks_for_topology(workload, pod_set):
        annotations[UNCONSTRAINED] = "true"
    if (of_flavors := flavors_info(assignment, view)) is None:
        return None
    gates = [names.ELASTIC_GATE] if workload.is_elastic else []
    if assignment.topology or _will_be_placed(workload, assignment, view):
        gates.append(names.TOPOLOGY_GATE)
    info = of_flavors._replace(
        count=assignment.count, labels=labels, annotations=annotations, gates=tuple(gates)
    )
    return with_check_updates(info, workload, pod_set)


def _will_be_placed(workload: Workload, assignment: PodSetAssignment, view: View) -> bool:
    """Say whether an elastic job's pod set gets a topology assignment once it has pods."""
    if not workload.is_elastic or workload.slot_count(assignment):
        return False
    flavors = (view.get(RESOURCE_FLAVOR, ("", name)) for name in assignment.flavors.values())
    return any(flavor and flavor.topology for flavor in flavors)


def with_check_updates(info: PodSetInfo, workload: Workload, pod_set: str) -> PodSetInfo:
    """Add a pod set's `podSetUpdates` to an info. Raises PodSetInfoConflict."""
    labels, annotations = dict(info.labels), dict(info.annotations)
    selector, tolerations = dict(info.node_selector), list(info.tolerations)
    for check in workload.checks:
        for update in (each for each in check.pod_set_updates if each["name"] == pod_set):
            _merge(labels, update.get("labels") or {}, "label")
            _merge(annotations, update.get("annotations") or {}, "annotation")
            _merge(selector, update.get("nodeSelector") or {}, "nodeSelector")
            tolerations += update.get("tolerations") or ()
    return info._replace(
        labels=labels,
        annotations=annotations,
        node_selector=selector,
        tolerations=tuple(tolerations),
    )


def flavors_info(
    assignment: PodSetAssignment, view: View, own_selector: Labels = EMPTY
) -> PodSetInfo | None:
    """Return the node labels and tolerations of an assignment's flavors, or None if one is missing.

    The labels are added to `own_selector`. Raise PodSetInfoConflict if any contradict each other.
    """
    selector = dict(own_selector)
    tolerations: list[Obj] = []
    for name in sorted(set(assignment.flavors.values())):
        flavor = view.get(RESOURCE_FLAVOR, ("", name))
        if flavor is None:
            return None
        _merge(selector, flavor.node_labels, "nodeSelector")
        tolerations += flavor.tolerations
    return PodSetInfo(node_selector=selector, tolerations=tuple(tolerations))


def guaranteed_info(workload: Workload, pod_set: str, view: View) -> PodSetInfo | None:
    """Return the node labels and the gate that a running pod set is sure to have got at its start.

    If a flavor was edited, or was created after the reservation, its labels at the start are
    unknown, and no node label is returned. Return None if the pod set has no reservation.
    """
    assignment = workload.admission and workload.admission.assignment(pod_set)
    reserved = workload.conditions.get(QUOTA_RESERVED)
    if not assignment or not reserved:
        return None
    selector: dict[str, str] = {}
    for name in sorted(set(assignment.flavors.values())):
        flavor = view.get(RESOURCE_FLAVOR, ("", name))
        if not flavor or flavor.meta.generation > 1 or flavor.meta.created_at > reserved.changed_at:
            selector = {}  # the flavor may have had other labels at the start
            break
        selector |= flavor.node_labels
    gates = (names.TOPOLOGY_GATE,) if assignment.topology else ()
    return PodSetInfo(count=assignment.count, node_selector=selector, gates=gates)


def _asks_for_topology(workload: Workload, name: str) -> bool:
    pod_set = workload.pod_set(name)
    request = (pod_set and pod_set.topology_request) or {}
    return bool(request.keys() & {"required", "preferred", "unconstrained"})


def inject(template: Obj, info: PodSetInfo) -> None:
    """Add the info to a pod or a pod template, in place. Raises PodSetInfoConflict."""
    _remove_workload_labels(template)
    _merge(ensure(template, "metadata", "labels"), info.labels, "label")
    _merge(ensure(template, "metadata", "annotations"), info.annotations, "annotation")
    add_placement(template, info)


def add_placement(template: Obj, info: PodSetInfo) -> None:
    """Add only the info's node selector, tolerations and gates. Raises PodSetInfoConflict."""
    spec = ensure(template, "spec")
    if info.node_selector:
        _merge(ensure(spec, "nodeSelector"), info.node_selector, "nodeSelector")
    _extend(spec, "tolerations", info.tolerations)
    _extend(spec, "schedulingGates", tuple({"name": gate} for gate in info.gates))


def is_injected(template: Obj) -> bool:
    """Return whether the template has the pod set label, which every injection adds."""
    return names.POD_SET_LABEL in (dig(template, "metadata", "labels") or ())


def workload_named_in(annotations: object) -> str | None:
    """Return the name in the `Workload.pods_key` that a template's annotations give its pods."""
    if not isinstance(annotations, Mapping):
        return None
    name = annotations.get(names.FIRST_SLICE_ANNOTATION) or annotations.get(
        names.WORKLOAD_ANNOTATION
    )
    return name if isinstance(name, str) else None


def info_in(template: Obj) -> PodSetInfo:
    """Return all that a template has in the fields that an admission adds to."""
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    return PodSetInfo(
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        node_selector=spec.get("nodeSelector") or {},
        tolerations=tuple(spec.get("tolerations") or ()),
        gates=tuple(gate.get("name", "") for gate in spec.get("schedulingGates") or ()),
    )


def is_constrained_by(template: Obj, info: PodSetInfo) -> bool:
    """Return whether the template has all of the info's node selector and gates."""
    missing = info.minus(info_in(template))
    return not missing.node_selector and not missing.gates


def remove_info(template: Obj, added: PodSetInfo) -> None:
    """Remove the added entries from a template, in place. An entry that was edited since stays."""
    left = info_in(template).minus(added)
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    _set_or_drop(metadata, "labels", left.labels)
    _set_or_drop(metadata, "annotations", left.annotations)
    _set_or_drop(spec, "nodeSelector", left.node_selector)
    _set_or_drop(spec, "tolerations", list(left.tolerations))
    _set_or_drop(spec, "schedulingGates", [{"name": gate} for gate in left.gates])


def restore_template(template: Obj, name: str, workload: Workload | None) -> None:
    """Undo an injection into the template of the pod set `name`, in place, without a record of it.

    pykueue's own labels, annotation and topology gate always go. Given the Workload, whose pod set
    has the template as it was before, so does whatever else the admission must have added.
    """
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
    """Return the labels or annotations that an admission check set, or that have Kueue's prefix."""
    from_checks = {key for update in updates for key in update.get(field) or ()}
    from_checks.update(POD_ANNOTATIONS)  # Their check may have left the ClusterQueue since.
    return {
        key: value
        for key, value in entries.items()
        if key in from_checks or key.startswith(f"{names.GROUP}/")
    }


def _remove_workload_labels(template: Obj) -> None:
    """Remove the labels and annotations that name a pod set, its queues, Workload and job."""
    metadata = template.get("metadata") or {}
    for field, keys in (("labels", _OUR_LABELS), ("annotations", _OUR_ANNOTATIONS)):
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
    """Add entries to a map, and raise PodSetInfoConflict for a key that has another value."""
    for key, value in more.items():
        if entries.setdefault(key, value) != value:
            raise PodSetInfoConflict(
                f"the admission sets the {what} {key}={value}, but it is already {entries[key]}"
            )


def _extend(spec: Obj, field: str, more: tuple[Obj, ...]) -> None:
    """Append the entries that a list in the spec does not have yet."""
    for entry in more:
        present = spec.get(field) or []
        if normalised(entry) not in map(normalised, present):
            spec[field] = [*present, entry]
