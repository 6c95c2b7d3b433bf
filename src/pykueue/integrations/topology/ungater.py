"""Pins the pods of admitted Workloads to their domains, whatever kind of job made them.

The problem. A topology assignment says that, for example, two pods go to node a and one to node b.
But a job's controller makes all the pods of a set from one template, which cannot say that. So the
pods are created behind the topology gate, and each gets its own node selector here.

The approach. `Ungater` is a reconciler whose key is a Workload's. For each pod set it does two
things:

1. It ungates pods. `DomainAssigner` chooses a vacant slot (the place of one pod in a domain) for
   each gated pod, and one write both adds the node selector and removes the gate. A pod stays gated
   while its slot is on a node that cannot take it, since the second pass may still move that slot.
2. It fails the pods that are stuck. A node selector cannot be changed, so a pod that is pinned to
   the wrong domain would be Pending for ever. Such a pod is marked Failed, so that its controller
   makes another. That happens to a gated pod from a backup that is still pinned by an earlier
   admission. With the feature gate TASFailedNodeReplacement, it also happens to an ungated pod that
   is not bound to a node yet, if its slot has moved or its node cannot take it.

Example. The assignment is [a: 2, b: 1], and ranks 0, 1 and 2 are ungated onto a, a and b. Node b
is deleted before rank 2 is bound, so that pod is failed. The second pass changes the assignment to
[a: 2, c: 1], and the new pod of rank 2 is ungated onto c.

An elastic job's pods name its first slice, which is then the key, and are pinned by the current
one. They come here once they are past the elastic gate. After the job has shrunk, they wait until
the second pass has chosen the vacant slots to give up.

Invariant: no pod is ungated into a domain whose slots are all taken by live pods. The taken slots
are counted from the pods in the store (`slots.py`). That count could be wrong while a write to the
Workload or to one of its gated pods is in flight, so the ungater then does nothing.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, cast

from pykueue.api import names
from pykueue.api.kinds import NODE, POD, WORKLOAD, AnyKind
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.objects import Key, dig
from pykueue.api.pod_groups import belongs_to_pod_set, pod_group_key
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.meta import Condition, Record, Unstructured
from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.api.selectors import has_labels
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import (
    DomainValues,
    Placement,
    pinned_domain,
    pinned_host,
)
from pykueue.api.volumes import (
    PERSISTENT_VOLUME,
    STATEFUL_SET,
    NodeSelectorTerms,
    can_reach_volumes,
    first_ordinal,
    own_claims,
    shared_claims,
    stateful_set_key,
    volume_kinds,
    volume_node_terms,
)
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event, Read, Write, patch
from pykueue.core.slices import workload_named
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index, View
from pykueue.integrations.gates import (
    GATES_IN_ORDER,
    SLOT_PODS_BY_WORKLOAD,
    PodToUngate,
    remove_gate,
)
from pykueue.integrations.pod_buckets import NO_PODS, PodBuckets, Pods
from pykueue.integrations.topology.domain_assigner import DomainAssigner, NodesIn, RankedPod
from pykueue.integrations.topology.slots import (
    PodSetSlots,
    WorkloadSlots,
    pod_set_of,
    topology_assignments,
)

# The key under which `_AWAITING_NODE` lists the pods of all Workloads.
_ANY = "any"
_EARLIER_GATES = frozenset(GATES_IN_ORDER) - {names.TOPOLOGY_GATE}


def _is_gated(pod: Pod) -> bool:
    """Return whether the pod is at the topology gate, and past those that come before it."""
    return names.TOPOLOGY_GATE in pod.gates and _EARLIER_GATES.isdisjoint(pod.gates)


def _awaits_node(pod: Pod) -> bool:
    """Return whether the pod is at the topology gate, or is ungated but may yet get stuck.

    An ungated pod can get stuck only if it is pinned to a host or mounts claims.
    """
    if pod.node or pod.has_ended or pod.meta.deleting or not pod.workload:
        return False
    return _is_gated(pod) or (not pod.gates and bool(pinned_host(pod) or pod.claims))


_AWAITING_NODE = Index(POD, lambda pod: [pod.workload, _ANY] if _awaits_node(pod) else [])
_GATED_MEMBERS_WITH_CLAIMS = Index(
    POD, lambda pod: [key] if pod.claims and pod.gates and (key := pod_group_key(pod)) else []
)
_NODES_BY_HOST = Index(NODE, lambda node: [node.meta.labels.get(names.HOSTNAME_LABEL)])


class _UnboundPods(PodBuckets):
    """One Workload's pods that await a node: by rank, those without one last, and then by age."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: Mapping[str, PodSetSlots] = {}
        self._stuck_at: Callable[[Pod], str | None] = lambda pod: None
        self._basis: object = None

    def select(
        self,
        slots: Mapping[str, PodSetSlots],
        stuck_at: Callable[[Pod], str | None],
        basis: object,
        view: View,
        now: float,
    ) -> Pods:
        """Return all the pods. `basis` has all else that `stuck_at` depends on, besides the pod."""
        if (slots, basis) != (self._slots, self._basis):
            self._reconsider()
        self._slots, self._stuck_at, self._basis = slots, stuck_at, basis
        return self._all(view, now)

    def _traits(self, pod: Pod) -> Hashable:
        return pod_set_of(pod), _is_gated(pod), bool(pod.claims), self._stuck_at(pod) is None

    def _order(self, pod: Pod) -> tuple[bool, int, float, str]:
        slots = self._slots.get(pod_set_of(pod))
        rank = slots.rank(pod) if slots else None
        return rank is None, rank or 0, pod.meta.created_at, pod.meta.name


class _AwaitingWorkloads:
    """The summary of all pods that await a node, which says how many each Workload has."""

    def __init__(self) -> None:
        self.counts: Counter[Key] = Counter()
        self._workload_of: dict[str, Key] = {}  # by the pod's UID

    def put(self, pod: Pod) -> None:
        assert pod.workload
        self.remove(pod)
        self._workload_of[pod.meta.uid] = key = pod.workload
        self.counts[key] += 1

    def remove(self, pod: Pod) -> None:
        if key := self._workload_of.pop(pod.meta.uid, None):
            self.counts[key] -= 1
            if not self.counts[key]:
                del self.counts[key]


class Ungater:
    """The reconciler that removes the topology gate."""

    def __init__(self, settings: Settings) -> None:
        self.kinds: tuple[AnyKind, ...] = (WORKLOAD, POD, NODE, *volume_kinds(settings))
        self._knows_volumes = PERSISTENT_VOLUME in self.kinds
        self._replaces_nodes = settings.enabled("TASFailedNodeReplacement")
        self._waits_for_pods = settings.enabled("TASReplaceNodeOnPodTermination")
        self._replaces_on_taints = settings.enabled("TASReplaceNodeOnNodeTaints")
        self._nodes_version = object()  # replaced whenever a node changes in a way that matters

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the keys of the Workloads to reconcile after a change to an object.

        A change to a node or to storage affects every Workload with a pod that awaits its node.
        """
        if kind is WORKLOAD:
            # A slice that goes can leave another as the current one.
            workload = cast(Workload, new or old)
            is_placed = new and topology_assignments(workload)
            return [workload.pods_key] if is_placed or workload.is_elastic else []
        if kind is POD:
            keys = {pod.workload for pod in (old, new) if isinstance(pod, Pod)}
            return [key for key in keys if key and topology_assignments(workload_named(key, view))]
        if old and new and _relevant_fields(old) == _relevant_fields(new):
            return []
        if kind is NODE:
            self._nodes_version = object()
        return sorted_in_turns(view.summary(_AWAITING_NODE, _ANY, _AwaitingWorkloads).counts)

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        """Return the writes that ungate or fail the Workload's unbound pods."""
        workload = workload_named(cast(Key, key), view)
        if workload is None or not workload.may_keep_pods:
            return Plan()
        if not view.count(_AWAITING_NODE, key):
            return Plan()
        # A write in flight may be changing the slots, or giving one to a pod.
        if view.has_write_in_flight(WORKLOAD, workload.meta.key):
            return Plan()
        owner = stateful_set_key(workload) if STATEFUL_SET in self.kinds else None
        stateful_set = view.get(STATEFUL_SET, owner) if owner else None
        slots = view.summary(SLOT_PODS_BY_WORKLOAD, key, WorkloadSlots)
        first = first_ordinal(stateful_set) if stateful_set else None
        ungated = slots.update(workload, first, view, now).split(pod_set_of)
        stuck_at = partial(self._stuck_at, slots.by_pod_set, workload.unhealthy_nodes, view)
        basis = workload.unhealthy_nodes, self._nodes_version
        summary = view.summary(_AWAITING_NODE, key, _UnboundPods)
        unbound = summary.select(slots.by_pod_set, stuck_at, basis, view, now)
        written = unbound.where(
            lambda p: _is_gated(p) and view.has_write_in_flight(POD, p.meta.key)
        )
        if written:
            return Plan()
        plans, by_pod_set = [], unbound.split(pod_set_of)
        for name, own in slots.by_pod_set.items():
            pods = by_pod_set.get(name, NO_PODS)
            stuck = [(p, stuck_at(p) or "") for p in pods.where(stuck_at).earliest()]
            plans.append(_fail_stuck_pods(workload, own.placement, stuck, view, now))
            if (gated := pods.where(_is_gated)) and not own.has_surplus:
                writes = self._ungate(workload, name, own, gated, stateful_set, view, now)
                # A pod that is being deleted will stop counting against its slot.
                wake_at = ungated.get(name, NO_PODS).next_presumed_stop(now)
                plans.append(Plan(tuple(writes), wake_at=wake_at))
        return Plan(
            tuple(write for plan in plans for write in plan.writes),
            tuple(dict.fromkeys(read for plan in plans for read in plan.read_first)),
            wake_at=min((plan.wake_at for plan in plans if plan.wake_at), default=None),
        )

    def _ungate(
        self,
        workload: Workload,
        pod_set: str,
        slots: PodSetSlots,
        gated: Pods,
        stateful_set: Unstructured | None,
        view: View,
        now: float,
    ) -> list[Write]:
        """Return the writes that ungate a pod set's gated pods, or fail those that cannot be."""
        assigner, placement = DomainAssigner(slots), slots.placement
        nodes_in = cache(partial(_nodes_in, view, placement))
        ranked: Iterable[RankedPod] = ((slots.rank(pod), pod) for pod in gated)
        if stateful_set:
            terms = _volume_terms_by_rank(stateful_set, slots.ranks_without_pod, view)
            assigner.set_aside_for_ranks(terms, nodes_in)
            # The pods beyond these wait for the assignment to grow.
            ranked = ((n, pod) for n, pod in ranked if n is None or n < slots.size)
        elif self._knows_volumes:
            # Members of a pod group that are still at the admission gate need their slots too.
            later = [
                (None, pod)
                for pod in yielding(view.find(_GATED_MEMBERS_WITH_CLAIMS, workload.meta.key))
                if names.ADMISSION_GATE in pod.gates and belongs_to_pod_set(pod, workload, pod_set)
            ]
            if later or gated.some(lambda pod: pod.claims):
                pods = [*ranked, *later]
                by_uid = _volume_terms_by_pod([pod for _, pod in pods], placement, nodes_in, view)
                ranked = assigner.set_aside_for_pods(pods, by_uid, nodes_in)[: len(gated)]
        assigned = assigner.assign(ranked)
        candidates = (
            PodToUngate(
                pod, {"spec": {"nodeSelector": dict(zip(placement.levels, values, strict=True))}}
            )
            for pod, values in assigned
            if not placement.ends_at_hostname
            or (
                values[-1] not in workload.unhealthy_nodes
                and self._host_accepts(values[-1], pod, view)
            )
        )
        writes = remove_gate(names.TOPOLOGY_GATE, workload, pod_set, candidates, view, now)
        if len(writes) < MAX_WRITES_PER_PLAN:
            deque(assigned, maxlen=0)  # Only then does the assigner know all the conflicting pods.
            pinned = islice(_pinned_by_earlier_admission(assigner, workload), MAX_WRITES_PER_PLAN)
            writes += (_fail_pod(pod, host, now) for pod, host in pinned)
        return writes

    def _stuck_at(
        self, by_pod_set: Mapping[str, PodSetSlots], unhealthy: Sequence[str], view: View, pod: Pod
    ) -> str | None:
        """Return the domain of an ungated pod, if the pod must not or cannot reach it."""
        slots = by_pod_set.get(pod_set_of(pod))
        if slots is None or pod.gates or not self._replaces_nodes:
            return None
        values = pinned_domain(pod, slots.placement.levels)
        if not all(values):
            return None
        host = values[-1]
        if not slots.placement.ends_at_hostname:
            return None if slots.has_domain(values) else host
        # With TASReplaceNodeOnPodTermination a node is replaced only when its pods have ended, so
        # the pod must fail first. Without it, the node has a while to recover.
        is_hopeless = self._waits_for_pods or host in unhealthy
        if host not in slots.hosts or (is_hopeless and not self._host_accepts(host, pod, view)):
            return host
        return None

    def _host_accepts(self, host: str, pod: Pod, view: View) -> bool:
        """Return whether a node with this hostname is one to send the pod to.

        With TASReplaceNodeOnNodeTaints off, any Ready node is, since it will not be replaced.
        """
        tolerations = pod.placement.get("tolerations") or ()
        return any(
            not unschedulable_reason(node, tolerations)
            or (node.ready and not self._replaces_on_taints)
            for node in view.find(_NODES_BY_HOST, host)
        )


def _relevant_fields(record: Record) -> object:
    """Return what can matter to ungating in a node, a storage object or a StatefulSet."""
    # A StatefulSet is kept as a whole object, whose generation stands for its spec.
    if isinstance(record, Unstructured):
        return record.meta.generation, record.meta.labels
    return cast(Any, record)._replace(meta=None), record.meta.labels


def _fail_stuck_pods(
    workload: Workload, placement: Placement, stuck: list[tuple[Pod, str]], view: View, now: float
) -> Plan:
    """Return the plan that fails pods, each of which is given with its domain.

    If a pod is to fail because its node is missing from the store, the plan first reads that node,
    as the watch may lag.
    """
    hosts = {host for _, host in stuck if placement.ends_at_hostname}
    gone = sorted(host for host in hosts if not view.count(_NODES_BY_HOST, host))
    version = workload.meta.resource_version
    reads = (Read(NODE, "", selector=f"{names.HOSTNAME_LABEL}={h}", basis=version) for h in gone)
    return Plan(tuple(_fail_pod(pod, host, now) for pod, host in stuck), tuple(reads))


def _pinned_by_earlier_admission(
    assigner: DomainAssigner, workload: Workload
) -> Iterable[tuple[Pod, str]]:
    """Yield the gated pods that an earlier admission pinned elsewhere, as after a restore.

    A pod made since this admission has its selector from its template or a webhook. So would the
    next pod, and failing it would not help.
    """
    admitted_at = workload.conditions[ADMITTED].changed_at
    for pod in yielding(assigner.conflicting):
        values = pinned_domain(pod, assigner.placement.levels)
        if all(values) and pod.meta.created_at <= admitted_at:
            yield pod, values[-1]


def _volume_terms_by_rank(
    stateful_set: Unstructured, ranks: Iterable[int], view: View
) -> dict[int, list[NodeSelectorTerms]]:
    """Return the volumes' node selector terms for those of a StatefulSet's ranks that have any."""
    namespace, shared = stateful_set.meta.namespace, shared_claims(stateful_set)
    if not shared and not own_claims(stateful_set, 0):
        return {}
    terms = {
        n: volume_node_terms(namespace, shared + own_claims(stateful_set, n), view.get)
        for n in yielding(ranks)
    }
    return {rank: volumes for rank, volumes in terms.items() if volumes}


def _volume_terms_by_pod(
    pods: Sequence[Pod], placement: Placement, nodes_in: NodesIn, view: View
) -> dict[str, list[NodeSelectorTerms]]:
    """Return the volumes' node selector terms by UID, for the pods that cannot take every slot."""

    @cache
    def terms_of(namespace: str, claims: tuple[str, ...]) -> list[NodeSelectorTerms]:
        terms = volume_node_terms(namespace, claims, view.get)
        if not terms:
            return []
        for values, _ in yielding(placement.domains):
            if not any(can_reach_volumes(node, terms) for node in nodes_in(values)):
                return terms
        return []

    return {
        pod.meta.uid: terms
        for pod in yielding(pods)
        if (terms := terms_of(pod.meta.namespace, pod.claims))
    }


def _nodes_in(view: View, placement: Placement, values: DomainValues) -> list[Node]:
    if placement.ends_at_hostname:
        return view.find(_NODES_BY_HOST, values[-1])
    labels = dict(zip(placement.levels, values, strict=True))
    return [node for node in yielding(view.all(NODE)) if has_labels(node.meta.labels, labels)]


def _fail_pod(pod: Pod, host: str, now: float) -> Write:
    """Return the write that marks a pod Failed, so that its controller makes another."""
    message = f"The pod is pinned to {host}, which can no longer take it"
    condition = Condition("TerminatedByKueue", "True", "UnschedulableOnAssignedNode", message, now)
    conditions = [*(dig(pod.body, "status", "conditions") or ()), condition.to_obj()]
    event = Event(POD, pod.meta, "PodTerminatedByKueue", message)
    status = {"phase": "Failed", "conditions": conditions}
    return patch(POD, pod.meta, {"status": status}, "status", [event])
