"""The only code that removes one of pykueue's scheduling gates from a pod.

A pod that loses its gate runs, and no gate can be put back. So promise 4 of docs/promises.md, that
no pod runs uncharged, depends on every removal being checked. The admission gate, the elastic
job's gate and the topology gate are therefore removed from queued work by `remove_gate` alone.
Callers choose the pods, their order, and what else the same write adds to them. `remove_gate` lets
a pod through only if all of this is true:

- The Workload is admitted, is not being evicted, deactivated or deleted, and has no write in
  flight. Such a write might be the one that releases its quota. Nor have its pods come to ask
  for more devices than it was admitted for. A slice that waits for its checks while the job runs
  on counts as admitted for the slots of the slice before it, so that failed pods are replaced.
- The pod is an owner of the Workload. For the other two gates, it may instead descend from one, or
  the Workload may have no owner at all.
- The pod set has a free slot, which is the place of one pod in the admission. A slot is taken by
  each pod past the gate that has not stopped, even one that is terminating on its node, and by each
  gated pod with a write in flight, which may have removed the gate.

The slots are counted from the store's summaries (`pod_buckets.py`), which follow the pods alone.

For example, a pod set has 3 slots. Pod a runs, b is terminating, and c and d are gated. Only c is
let through. A second call, while the write to c is in flight, lets nobody through. Once b has
stopped, d follows.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN
from pykueue.core.requests import Event, Write, patch
from pykueue.core.slices import inherited_slots
from pykueue.core.view import Index, View
from pykueue.integrations.pod_buckets import NO_PODS, PodBuckets, Pods

GATES_IN_ORDER = names.ADMISSION_GATE, names.ELASTIC_GATE, names.TOPOLOGY_GATE
# By `Workload.pods_key`, the pods that take a slot or may yet take one.
SLOT_PODS_BY_WORKLOAD = Index(
    POD, lambda pod: [key] if (key := pod.workload) and (pod.gates or not pod.has_ended) else []
)


class _PodsByGate(PodBuckets):
    """The pods that name a Workload, by their pod set, their gates and their readiness."""

    def _traits(self, pod: Pod) -> Hashable:
        return pod.meta.labels.get(names.POD_SET_LABEL), pod.gates, pod.ready

    def select(self, view: View, now: float) -> Pods:
        return self._all(view, now)


class PodToUngate(NamedTuple):
    """A pod that a caller wants to let through a gate, with what else the write is to do."""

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
    peers: Pods = NO_PODS,
) -> list[Write]:
    """Return the writes that ungate pods of one pod set, in the order given, while slots are free.

    Pods that name the Workload and have the pod set's label are counted against the slots. `peers`
    adds the pods of the set that may not have that annotation and label yet. The writes end
    at as many as the engine sends at once.
    """
    assignment = workload.admission.assignment(pod_set) if workload.admission else None
    open_slots = workload.slots if workload.is_admitted else inherited_slots(workload, view)
    # A write in flight to the Workload may be the one that releases its quota.
    if (
        assignment is None
        or pod_set not in open_slots
        or workload.must_release_quota
        or view.has_write_in_flight(WORKLOAD, workload.meta.key)
        or view.is_outgrown(workload)
    ):
        return []

    def is_labelled(pod: Pod) -> bool:
        label = pod.meta.labels.get(names.POD_SET_LABEL)
        return label == pod_set and pod.workload == workload.pods_key

    named = _pods_naming(workload, view, now)
    counted = peers - peers.where(is_labelled), named.where(is_labelled)
    taken = sum(len(past_gate(gate, pods, view, now)) for pods in counted)
    slots = open_slots[pod_set]
    # Nobody else would remove the topology gate of a pod that was admitted without a placement.
    removed = {gate} if assignment.topology else {gate, names.TOPOLOGY_GATE}
    owners = workload.meta.owner_uids
    writes: list[Write] = []
    for pod, change, events in candidates:
        is_being_written = view.has_write_in_flight(POD, pod.meta.key)
        if is_being_written and not is_labelled(pod) and pod not in peers:
            taken += 1
        if taken >= slots or len(writes) == MAX_WRITES_PER_PLAN:
            break
        entitled = pod.meta.uid in owners or (
            gate != names.ADMISSION_GATE and _descends_from_owner(pod, workload)
        )
        if entitled and not is_being_written and _waits_at(gate, pod):
            taken += 1
            writes.append(patch(POD, pod.meta, _without(removed, pod, change), events=events))
    return writes


def remove_gate_of_unqueued_pod(pod: Pod) -> Write:
    """Return the write that removes the elastic job's gate from a pod that needs no quota."""
    return patch(POD, pod.meta, _without({names.ELASTIC_GATE}, pod, {}))


def count_past_elastic_gate(workload: Workload, view: View, now: float) -> dict[str, int]:
    """Return how many slots of each pod set are taken, as `remove_gate` counts them."""
    return _by_pod_set(past_gate(names.ELASTIC_GATE, _pods_naming(workload, view, now), view, now))


def count_ready(workload: Workload, view: View, now: float) -> dict[str, int]:
    """Return how many pods of each pod set are ready."""
    return _by_pod_set(_pods_naming(workload, view, now).where(lambda pod: pod.ready))


def _pods_naming(workload: Workload, view: View, now: float) -> Pods:
    return view.summary(SLOT_PODS_BY_WORKLOAD, workload.pods_key, _PodsByGate).select(view, now)


def _by_pod_set(pods: Pods) -> dict[str, int]:
    parts = pods.split(lambda pod: pod.meta.labels.get(names.POD_SET_LABEL, ""))
    return {name: len(part) for name, part in parts.items()}


def past_gate(gate: str, pods: Pods, view: View, now: float) -> Pods:
    """Return the pods for which `may_have_passed` is true."""
    passed = pods.where(lambda pod: may_have_passed(gate, pod, view, now))
    for pod in passed.where(lambda pod: gate in pod.gates):
        view.has_write_in_flight(POD, pod.meta.key)  # To ask has the key run again after the write.
    return passed


def may_have_passed(gate: str, pod: Pod, view: View, now: float) -> bool:
    """Return whether the pod is live past the gate, or a write in flight may let it through."""
    if gate in pod.gates:
        return view.has_write_in_flight(POD, pod.meta.key)
    return pod.is_live(now)


def _waits_at(gate: str, pod: Pod) -> bool:
    """Return whether this gate is the pod's next."""
    is_next = gate == next((each for each in GATES_IN_ORDER if each in pod.gates), None)
    return is_next and not pod.meta.deleting and not pod.has_ended


def _descends_from_owner(pod: Pod, workload: Workload) -> bool:
    """Return whether the pod may belong to the job that owns the Workload.

    The check cannot be exact. A bare Workload has no owner to compare with, and the pods of a
    nested job name only their direct parent. So a controller is compared only with owners of its
    own kind.
    """
    owners, controller = workload.meta.owners, pod.meta.controller
    if not owners:
        return True
    # The pods of a group must own its Workload themselves, even if none of them does yet.
    of_group = workload.meta.annotations.get(names.GROUP_WORKLOAD_ANNOTATION) == "true"
    if controller is None or of_group or workload.meta.is_owned_by_a_pod:
        return False
    alike = [owner.uid for owner in owners if owner.kind == controller.kind]
    return not alike or controller.uid in alike


def _without(gates: set[str], pod: Pod, change: Obj) -> Obj:
    """Add the removal of these gates to a merge patch for the pod."""
    kept = [{"name": name} for name in pod.gates if name not in gates]
    return change | {"spec": change.get("spec", {}) | {"schedulingGates": kept or None}}
