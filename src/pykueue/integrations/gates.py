"""The only way in which a pod loses one of our scheduling gates."""

from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.core.requests import Event, Write, patch
from pykueue.core.view import PODS_BY_WORKLOAD, View


class PodToUngate(NamedTuple):
    """A pod that is to pass a gate."""

    pod: Pod
    change: Obj  # a merge patch that goes in the same write, such as a node selector
    events: tuple[Event, ...] = ()


def remove_gate(
    gate: str,
    workload: Workload,
    pod_set: str,
    candidates: Iterable[PodToUngate],
    view: View,
    now: float,
    peers: Iterable[Pod] = (),
) -> list[Write]:
    """Let pods of one pod set through, in the order given, while the admission has free slots.

    Pods that carry the Workload's name and the pod set's label are counted against the slots.
    `peers` adds those of the set that may not carry them yet.
    """
    assignment = workload.admission.assignment(pod_set) if workload.admission else None
    # A write in flight to the Workload may be the one that gives its quota back.
    if (
        assignment is None
        or not workload.may_run_pods
        or view.has_write_in_flight(WORKLOAD, workload.meta.key)
    ):
        return []
    labelled = view.find(PODS_BY_WORKLOAD, workload.meta.key)
    pods = [*peers, *(p for p in labelled if p.meta.labels.get(names.POD_SET_LABEL) == pod_set)]
    taken = {pod.meta.uid for pod in pods if may_have_passed(gate, pod, view, now)}
    slots = workload.slot_count(assignment)
    # Nobody else would remove the topology gate of a pod that was admitted without a placement.
    removed = {gate} if assignment.topology else {gate, names.TOPOLOGY_GATE}
    owners = {owner.uid for owner in workload.meta.owners}
    writes = []
    for pod, change, events in candidates:
        if view.has_write_in_flight(POD, pod.meta.key):
            taken.add(pod.meta.uid)
        if len(taken) >= slots:
            break
        entitled = pod.meta.uid in owners or (
            gate == names.TOPOLOGY_GATE and _descends_from_owner(pod, workload)
        )
        if entitled and pod.meta.uid not in taken and _waits_at(gate, pod):
            taken.add(pod.meta.uid)
            writes.append(patch(POD, pod.meta, _without(removed, pod, change), events=events))
    return writes


def may_have_passed(gate: str, pod: Pod, view: View, now: float) -> bool:
    """The pod is live beyond the gate, or a write of ours may just have let it through."""
    if gate in pod.gates:
        return view.has_write_in_flight(POD, pod.meta.key)
    return pod.is_live(now)


def _waits_at(gate: str, pod: Pod) -> bool:
    is_next = gate == names.ADMISSION_GATE or names.ADMISSION_GATE not in pod.gates
    return gate in pod.gates and is_next and not pod.meta.deleting and not pod.has_ended


def _descends_from_owner(pod: Pod, workload: Workload) -> bool:
    """A bare Workload has no owner to compare, and a nested job's pods name only their parent."""
    owners, controller = workload.meta.owners, pod.meta.controller
    if not owners:
        return True
    # The pods of a group own its Workload themselves, also where none of them does just now.
    of_group = workload.meta.annotations.get(names.GROUP_WORKLOAD_ANNOTATION) == "true"
    if controller is None or of_group or any(POD.is_kind_of(owner) for owner in owners):
        return False
    alike = [owner.uid for owner in owners if owner.kind == controller.kind]
    return not alike or controller.uid in alike


def _without(gates: set[str], pod: Pod, change: Obj) -> Obj:
    kept = [{"name": name} for name in pod.gates if name not in gates]
    return change | {"spec": change.get("spec", {}) | {"schedulingGates": kept or None}}
