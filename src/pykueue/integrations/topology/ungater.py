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

Invariant: no pod is ungated into a domain whose slots are all taken by live pods. The ungater
remembers nothing, but counts the taken slots from the pods in the store each time. That count could
be wrong while a write to the Workload or to one of its gated pods is in flight, so the ungater then
does nothing.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache, partial
from typing import Any, cast

from pykueue.api import names
from pykueue.api.kinds import NODE, POD, WORKLOAD, AnyKind
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.objects import Key, Obj, dig
from pykueue.api.pod_groups import belongs_to_pod_set, pod_group_key
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.meta import Condition, Record, Unstructured
from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.api.selectors import has_labels
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import (
    DomainValues,
    Placement,
    decode,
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
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read, Write, patch
from pykueue.core.view import PODS_BY_WORKLOAD, Index, View
from pykueue.integrations.gates import PodToUngate, remove_gate
from pykueue.integrations.topology.domain_assigner import DomainAssigner, NodesIn, rank_of

# The key under which `_AWAITING_NODE` lists the pods of all Workloads.
_ANY = "any"


def _is_gated(pod: Pod) -> bool:
    """Return whether the pod is at the topology gate, and past the admission gate."""
    return names.TOPOLOGY_GATE in pod.gates and names.ADMISSION_GATE not in pod.gates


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


class Ungater:
    """The reconciler that removes the topology gate."""

    def __init__(self, settings: Settings) -> None:
        self.kinds: tuple[AnyKind, ...] = (WORKLOAD, POD, NODE, *volume_kinds(settings))
        self._knows_volumes = PERSISTENT_VOLUME in self.kinds
        self._replaces_nodes = settings.enabled("TASFailedNodeReplacement")
        self._waits_for_pods = settings.enabled("TASReplaceNodeOnPodTermination")
        self._replaces_on_taints = settings.enabled("TASReplaceNodeOnNodeTaints")

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the keys of the Workloads to reconcile after a change to an object.

        A change to a node or to storage affects every Workload with a pod that awaits its node.
        """
        if kind is WORKLOAD:
            placed = isinstance(new, Workload) and _topology_assignments(new)
            return [new.meta.key] if new and placed else []
        if kind is POD:
            keys = {pod.workload for pod in (old, new) if isinstance(pod, Pod)}
            return [key for key in keys if key and _topology_assignments(view.get(WORKLOAD, key))]
        if old and new and _relevant_fields(old) == _relevant_fields(new):
            return []
        return sorted({pod.workload for pod in view.find(_AWAITING_NODE, _ANY) if pod.workload})

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        """Return the writes that ungate or fail the Workload's unbound pods."""
        workload = view.get(WORKLOAD, cast(Key, key))
        unbound = view.find(_AWAITING_NODE, key)
        if workload is None or not workload.may_run_pods or not unbound:
            return Plan()
        # A write in flight may be changing the slots, or giving one to a pod.
        busy = (view.has_write_in_flight(POD, pod.meta.key) for pod in unbound if _is_gated(pod))
        if view.has_write_in_flight(WORKLOAD, workload.meta.key) or any(busy):
            return Plan()
        plans = [
            self._plan_pod_set(workload, assignment, unbound, view, now)
            for assignment in _topology_assignments(workload)
        ]
        return Plan(
            tuple(write for plan in plans for write in plan.writes),
            tuple(dict.fromkeys(read for plan in plans for read in plan.read_first)),
            wake_at=min((plan.wake_at for plan in plans if plan.wake_at), default=None),
        )

    def _plan_pod_set(
        self,
        workload: Workload,
        assignment: PodSetAssignment,
        unbound: list[Pod],
        view: View,
        now: float,
    ) -> Plan:
        """Return the plan for one pod set.

        If a pod is to fail because its node is missing from the store, the plan first reads that
        node, as the watch may lag. It wakes when a pod that is being deleted will stop counting
        against its slot.
        """
        assert assignment.topology
        name, placement = assignment.name, decode(assignment.topology)
        pods = [pod for pod in unbound if _pod_set(pod) == name]
        stuck = list(self._stuck_pods(pods, placement, workload.unhealthy_nodes, view))
        writes = [_fail_pod(pod, host, now) for pod, host in stuck]
        hosts = {host for _, host in stuck if placement.ends_at_hostname}
        gone = sorted(host for host in hosts if not view.find(_NODES_BY_HOST, host))
        selectors = (f"{names.HOSTNAME_LABEL}={host}" for host in gone)
        reads = tuple(
            Read(NODE, "", selector=selector, basis=workload.meta.resource_version)
            for selector in selectors
        )
        wake_at = None
        if gated := [pod for pod in pods if _is_gated(pod)]:
            ungated = _ungated_pods(workload, name, view, now)
            assigner = DomainAssigner(placement, ungated)
            to_ungate = self._pods_to_ungate(workload, assignment, assigner, gated, ungated, view)
            writes += remove_gate(names.TOPOLOGY_GATE, workload, name, to_ungate, view, now)
            writes += (
                _fail_pod(pod, host, now)
                for pod, host in _pinned_by_earlier_admission(assigner, workload)
            )
            wake_at = min(
                (pod.presumed_stopped_at for pod in ungated if pod.presumed_stopped_at),
                default=None,
            )
        return Plan(tuple(writes), reads, wake_at=wake_at)

    def _pods_to_ungate(
        self,
        workload: Workload,
        assignment: PodSetAssignment,
        assigner: DomainAssigner,
        gated: Sequence[Pod],
        ungated: Sequence[Pod],
        view: View,
    ) -> list[PodToUngate]:
        """Return the gated pods that get a slot now, each with the patch that pins it there."""
        request, placement = _request(workload, assignment.name), assigner.placement
        key = stateful_set_key(workload) if STATEFUL_SET in self.kinds else None
        stateful_set = view.get(STATEFUL_SET, key) if key else None
        first = first_ordinal(stateful_set) if stateful_set else _first_index(workload, assignment)
        rank = partial(rank_of, request=request, count=assignment.count, first_index=first)
        nodes_in = cache(partial(_nodes_in, view, placement))
        ranked = sorted(((rank(pod), pod) for pod in gated), key=_ungating_order)
        if stateful_set:
            ranks = sorted(set(range(assignment.count)) - set(map(rank, ungated)))
            assigner.set_aside_for_ranks(_volume_terms_by_rank(stateful_set, ranks, view), nodes_in)
            # The pods beyond these wait for the assignment to grow.
            ranked = [(n, pod) for n, pod in ranked if n is None or n < assignment.count]
        elif self._knows_volumes:
            # Members of a pod group that are still at the admission gate need their slots too.
            members = view.find(_GATED_MEMBERS_WITH_CLAIMS, workload.meta.key)
            later = [
                (None, pod)
                for pod in members
                if names.ADMISSION_GATE in pod.gates
                and belongs_to_pod_set(pod, workload, assignment.name)
            ]
            terms = _volume_terms_by_pod(
                [pod for _, pod in (*ranked, *later)], placement, nodes_in, view
            )
            ranked = assigner.set_aside_for_pods([*ranked, *later], terms, nodes_in)[: len(ranked)]
        return [
            PodToUngate(
                pod, {"spec": {"nodeSelector": dict(zip(placement.levels, values, strict=True))}}
            )
            for pod, values in assigner.assign(ranked)
            if not placement.ends_at_hostname
            or (
                values[-1] not in workload.unhealthy_nodes
                and self._host_accepts(values[-1], pod, view)
            )
        ]

    def _stuck_pods(
        self, pods: Sequence[Pod], placement: Placement, unhealthy: Sequence[str], view: View
    ) -> Iterable[tuple[Pod, str]]:
        """Yield each ungated pod that must not or cannot reach its domain, and the domain."""
        if not self._replaces_nodes:
            return
        pods = [pod for pod in pods if all(pinned_domain(pod, placement.levels))]
        if not placement.ends_at_hostname:
            domains = {values for values, _ in placement.domains}
            pinned = ((pod, pinned_domain(pod, placement.levels)) for pod in pods if not pod.gates)
            yield from ((pod, values[-1]) for pod, values in pinned if values not in domains)
            return
        hosts = {values[-1] for values, _ in placement.domains}
        for pod in pods:
            host = pinned_host(pod)
            # With TASReplaceNodeOnPodTermination a node is replaced only when its pods have ended,
            # so the pod must fail first. Without it, the node has a while to recover.
            is_hopeless = self._waits_for_pods or host in unhealthy
            if not pod.gates and (
                host not in hosts or (is_hopeless and not self._host_accepts(host, pod, view))
            ):
                yield pod, host

    def _host_accepts(self, host: str, pod: Pod, view: View) -> bool:
        """Return whether a node with this hostname is one to send the pod to.

        With TASReplaceNodeOnNodeTaints off, any Ready node is, since it will not be replaced.
        """
        tolerations = dig(pod.body, "spec", "tolerations") or ()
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


def _topology_assignments(workload: Workload | None) -> list[PodSetAssignment]:
    """Return the Workload's pod set assignments that have a topology assignment."""
    admission = workload.admission if workload else None
    return (
        [assignment for assignment in admission.assignments if assignment.topology]
        if admission
        else []
    )


def _pod_set(pod: Pod) -> str | None:
    return pod.meta.labels.get(names.POD_SET_LABEL)


def _ungated_pods(workload: Workload, pod_set: str, view: View, now: float) -> list[Pod]:
    """Return the pod set's live pods that are past the topology gate, and so take up a slot."""
    pods = (pod for pod in view.find(PODS_BY_WORKLOAD, workload.meta.key) if pod.is_live(now))
    return [
        pod for pod in pods if _pod_set(pod) == pod_set and names.TOPOLOGY_GATE not in pod.gates
    ]


def _pinned_by_earlier_admission(
    assigner: DomainAssigner, workload: Workload
) -> Iterable[tuple[Pod, str]]:
    """Yield the gated pods that an earlier admission pinned elsewhere, as after a restore.

    A pod made since this admission has its selector from its template or a webhook. So would the
    next pod, and failing it would not help.
    """
    admitted_at = workload.conditions[ADMITTED].changed_at
    for pod in assigner.conflicting:
        values = pinned_domain(pod, assigner.placement.levels)
        if all(values) and pod.meta.created_at <= admitted_at:
            yield pod, values[-1]


def _request(workload: Workload, name: str) -> Obj:
    pod_set = workload.pod_set(name)
    return (pod_set and pod_set.topology_request) or {}


def _first_index(workload: Workload, assignment: PodSetAssignment) -> int:
    """Return the index label of the pod set's rank 0.

    A leader and its workers are numbered together, with the leader first.
    """
    group = _request(workload, assignment.name).get("podSetGroupName")
    members = [
        a
        for a in _topology_assignments(workload)
        if _request(workload, a.name).get("podSetGroupName") == group
    ]
    leader = min(members, key=lambda member: member.count)
    return leader.count if group and leader.name != assignment.name else 0


def _ungating_order(ranked: tuple[int | None, Pod]) -> tuple[bool, int, float, str]:
    """Sort pods by rank, those without one last, and then the oldest first."""
    rank, pod = ranked
    return rank is None, rank or 0, pod.meta.created_at, pod.meta.name


def _volume_terms_by_rank(
    stateful_set: Unstructured, ranks: Sequence[int], view: View
) -> dict[int, list[NodeSelectorTerms]]:
    """Return the volumes' node selector terms for those of a StatefulSet's ranks that have any."""
    namespace, shared = stateful_set.meta.namespace, shared_claims(stateful_set)
    terms = {
        n: volume_node_terms(namespace, shared + own_claims(stateful_set, n), view.get)
        for n in ranks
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
        for values, _ in placement.domains:
            if not any(can_reach_volumes(node, terms) for node in nodes_in(values)):
                return terms
        return []

    return {
        pod.meta.uid: terms for pod in pods if (terms := terms_of(pod.meta.namespace, pod.claims))
    }


def _nodes_in(view: View, placement: Placement, values: DomainValues) -> list[Node]:
    if placement.ends_at_hostname:
        return view.find(_NODES_BY_HOST, values[-1])
    labels = dict(zip(placement.levels, values, strict=True))
    return [node for node in view.all(NODE) if has_labels(node.meta.labels, labels)]


def _fail_pod(pod: Pod, host: str, now: float) -> Write:
    """Return the write that marks a pod Failed, so that its controller makes another."""
    message = f"The pod is pinned to {host}, which can no longer take it"
    condition = Condition("TerminatedByKueue", "True", "UnschedulableOnAssignedNode", message, now)
    conditions = [*(dig(pod.body, "status", "conditions") or ()), condition.to_obj()]
    event = Event(POD, pod.meta, "PodTerminatedByKueue", message)
    status = {"phase": "Failed", "conditions": conditions}
    return patch(POD, pod.meta, {"status": status}, "status", [event])
