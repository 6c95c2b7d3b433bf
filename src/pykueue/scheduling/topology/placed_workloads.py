"""What Workloads and pods take of the nodes.

Every live pod counts on its node, and every place in an admission counts until a pod has taken it.
So nothing counts twice, and a pod that outlives its admission keeps its node until it stops.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY, Key, dig
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues, decode, pinned_domain, pinned_host
from pykueue.scheduling.topology.constraints import ConstraintResolver, PodSetConstraints
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, ClaimMount, FlavorDomain, UsageEntry
from pykueue.scheduling.topology.pod_affinity import non_tas_pod_traits
from pykueue.scheduling.topology.request import ANY_NODE, NodeFilter, Unplaceable

_BY_HOST = (names.HOSTNAME_LABEL,)

SlotKey: TypeAlias = tuple[str, DomainValues]
"""A pod set, and a domain of its placement."""


class ReservedWorkload(NamedTuple):
    workload: Workload
    demand: Sequence[EffectiveRequests]
    admission: Admission


class AdmissionUsage(NamedTuple):
    """What an admission holds."""

    slots: dict[SlotKey, UsageEntry]
    mounts: list[UsageEntry]


def admission_usage(
    reserved: ReservedWorkload, flavors: Mapping[str, ResourceFlavor], resolver: ConstraintResolver
) -> AdmissionUsage:
    """A pod set keeps all its places until all its pods are done: the next may take any of them."""
    workload, demand, admission = reserved
    usage = AdmissionUsage(slots={}, mounts=[])
    for pod_set, requests in zip(workload.pod_sets, demand, strict=True):
        assignment = admission.assignment(pod_set.name)
        if not assignment or not assignment.topology or not workload.slot_count(assignment):
            continue
        constraints, placement = resolver.resolve(workload, pod_set), decode(assignment.topology)
        per_pod, traits = {**requests.node, **constraints.ports}, constraints.traits
        shape = None
        if not placement.ends_at_hostname:
            given = [flavors[name] for name in assignment.flavors.values() if name in flavors]
            node_filter = _node_filter(workload, constraints, given)
            shape = resolver.shape(constraints, requests.node, node_filter)
        for values, pods in placement.domains:
            key = assignment.name, values
            if earlier := usage.slots.get(key):  # an assignment may list one domain twice
                pods += earlier.pods
            if shape:
                domain = FlavorDomain(
                    _topology_flavor(assignment, flavors), placement.levels, values
                )
                usage.slots[key] = UsageEntry(
                    Account.DOMAIN_SLOTS, domain, per_pod, pods, traits, shape
                )
            else:
                usage.slots[key] = UsageEntry(Account.HOST_SLOTS, values[-1], per_pod, pods, traits)
        usage.mounts.extend(
            _mounts(workload.meta.namespace, constraints.claims, workload.meta.name)
        )
    return usage


def _node_filter(
    workload: Workload, constraints: PodSetConstraints, flavors: list[ResourceFlavor]
) -> NodeFilter:
    try:
        return NodeFilter.of(workload, constraints.pod_set, flavors)
    except Unplaceable:
        return ANY_NODE


def _mounts(namespace: str, claims: Iterable[str], workload: str = "") -> list[UsageEntry]:
    return [
        UsageEntry(Account.CLAIM_MOUNTS, ClaimMount((namespace, name), workload), EMPTY, pods=1)
        for name in claims
    ]


def _topology_flavor(assignment: PodSetAssignment, flavors: Mapping[str, ResourceFlavor]) -> str:
    known = (flavors[name] for name in assignment.flavors.values() if name in flavors)
    return min((flavor.meta.name for flavor in known if flavor.topology), default="")


class PlacedWorkload:
    """The places and the live pods that go by one Workload's name. Either may be there alone."""

    __slots__ = "_bound", "_levels", "mounts", "pods", "reserved", "slots"

    def __init__(self) -> None:
        self.reserved: ReservedWorkload | None = None
        self.slots: dict[SlotKey, UsageEntry] = {}
        self.mounts: list[UsageEntry] = []
        self.pods: dict[str, Pod] = {}
        self._levels: dict[str, DomainValues] = {}
        self._bound: Counter[SlotKey] = Counter()

    def set_slots(self, usage: AdmissionUsage) -> None:
        self.slots, self.mounts = usage
        assignments = self.reserved.admission.assignments if self.reserved else ()
        self._levels = {
            assignment.name: tuple(assignment.topology["levels"])
            for assignment in assignments
            if assignment.topology
        }
        self._bound = Counter(self.slot_key(pod) for pod in self.pods.values() if pod.node)

    def slot_key(self, pod: Pod) -> SlotKey:
        pod_set = pod.meta.labels.get(names.POD_SET_LABEL, "")
        return pod_set, pinned_domain(pod, self._levels.get(pod_set, _BY_HOST))

    def vacancies(self, slot_key: SlotKey) -> int:
        """Negative if it has more pods than places."""
        slot = self.slots.get(slot_key)
        return (slot.pods if slot else 0) - self._bound[slot_key]

    @property
    def has_vacancies(self) -> bool:
        return any(self.vacancies(slot_key) > 0 for slot_key in self.slots)

    def entries(self) -> Iterator[UsageEntry]:
        for slot_key, slot in self.slots.items():
            if (vacant := self.vacancies(slot_key)) > 0:
                yield slot._replace(pods=vacant)
        for pod in self.pods.values():
            yield from self.pod_entries(pod)
        yield from self.mounts

    def pod_entries(self, pod: Pod) -> list[UsageEntry]:
        slot = self.slots.get(self.slot_key(pod))
        if pod.node and slot:
            # The pod counts for the larger of its own requests and its slot's. A webhook may have
            # added to the pod, and if one took away, the next pod in the slot may need it all.
            larger = {
                name: amount
                for name, amount in _pod_usage(pod).items()
                if amount > slot.per_pod.get(name, 0)
            }
            per_pod = {**slot.per_pod, **larger}
            bound = UsageEntry(Account.BOUND_PODS, pod.node, per_pod, pods=1, traits=slot.traits)
            workload = pod.meta.annotations[names.WORKLOAD_ANNOTATION]
            return [bound, *_mounts(pod.meta.namespace, pod.claims, workload)]
        if pod.node:
            return _non_tas_entries(pod)
        if slot:
            return []  # the vacant slot stands for the pod until it is bound
        # The pod has no slot, but it is ungated, so kube-scheduler may still bind it to its host.
        host = pinned_host(pod)
        return [UsageEntry(Account.HOST_SLOTS, host, _pod_usage(pod), pods=1)] if host else []

    def add_or_remove(self, pod: Pod, sign: int) -> list[UsageEntry]:
        """Add a pod or remove it. Returns the place that it thereby takes or gives back, if any."""
        if sign > 0:
            self.pods[pod.meta.uid] = pod
        else:
            del self.pods[pod.meta.uid]
        if not pod.node:
            return []
        slot_key = self.slot_key(pod)
        before = self.vacancies(slot_key)
        self._bound[slot_key] += sign
        if not self._bound[slot_key]:
            del self._bound[slot_key]
        # A pod beyond the number of slots fills none when it comes, and vacates none when it goes.
        has_slot = before > 0 if sign > 0 else before >= 0
        return [self.slots[slot_key]._replace(pods=1)] if has_slot else []


def _pod_usage(pod: Pod) -> Amounts:
    return {**pod.requests, **pod.ports} if pod.ports else pod.requests


def _non_tas_entries(pod: Pod) -> list[UsageEntry]:
    entry = UsageEntry(
        Account.NON_TAS_PODS, pod.node, _pod_usage(pod), pods=1, traits=non_tas_pod_traits(pod)
    )
    return [entry, *_mounts(pod.meta.namespace, pod.claims)] if pod.claims else [entry]


class PlacedWorkloads:
    def __init__(self, trees: FlavorTrees, resolver: ConstraintResolver) -> None:
        self.by_key: dict[Key, PlacedWorkload] = {}
        self.by_uid: dict[str, PlacedWorkload] = {}  # those with a holding
        self._trees, self._resolver = trees, resolver
        self._pods: dict[str, Pod] = {}  # all that count
        self._deadlines: list[tuple[float, str]] = []
        self._now = 0.0

    def reserve(self, reserved: ReservedWorkload) -> None:
        meta = reserved.workload.meta
        placed = self.by_key.get(meta.key) or self.by_key.setdefault(meta.key, PlacedWorkload())
        if placed.reserved:  # perhaps that of a deleted Workload of the same name
            del self.by_uid[placed.reserved.workload.meta.uid]
        placed.reserved, self.by_uid[meta.uid] = reserved, placed
        self._replace_slots(placed, self._usage_to_count(reserved))

    def release(self, uid: str) -> None:
        placed = self.by_uid.pop(uid, None)
        if placed and placed.reserved:
            key, placed.reserved = placed.reserved.workload.meta.key, None
            self._replace_slots(placed, AdmissionUsage(slots={}, mounts=[]))
            if not placed.pods:
                del self.by_key[key]

    def usage_of(self, reserved: ReservedWorkload) -> AdmissionUsage:
        return admission_usage(reserved, self._trees.flavors, self._resolver)

    def reserved_in(self, flavor: str) -> list[ReservedWorkload]:
        reservations = (placed.reserved for placed in self.by_uid.values() if placed.reserved)
        return [reserved for reserved in reservations if flavor in reserved.admission.flavors]

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        old = self._pods.pop(uid, None)
        new = pod if pod and self._uses_capacity(pod) else None
        if new:
            self._pods[uid] = new
            if new.presumed_stopped_at is not None and (
                old is None or old.presumed_stopped_at != new.presumed_stopped_at
            ):
                heapq.heappush(self._deadlines, (new.presumed_stopped_at, uid))
        if old and new and _accounting_fields(old) == _accounting_fields(new):
            if key := new.workload:
                self.by_key[key].pods[uid] = new
            return
        if old:
            self._count_pod(old, -1)
        if new:
            self._count_pod(new, +1)

    def next_deadline(self) -> float | None:
        while self._deadlines and self._deadlines[0][1] not in self._pods:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else None

    def expire_lost_pods(self, now: float) -> None:
        """Give up on the pods that should long have stopped."""
        self._now = now
        while self._deadlines and self._deadlines[0][0] <= now:
            _, uid = heapq.heappop(self._deadlines)
            self.set_pod(uid, self._pods.get(uid))

    def _usage_to_count(self, reserved: ReservedWorkload) -> AdmissionUsage:
        """Until a move is stored it may yet fail, so the places that it leaves are not free."""
        usage, stored = self.usage_of(reserved), reserved.workload.admission
        if stored and stored != reserved.admission:
            for slot_key, slot in self.usage_of(reserved._replace(admission=stored)).slots.items():
                if slot_key not in usage.slots or usage.slots[slot_key].pods < slot.pods:
                    usage.slots[slot_key] = slot
        return usage

    def _uses_capacity(self, pod: Pod) -> bool:
        is_bound_or_ungated = pod.node or (pod.workload and names.TOPOLOGY_GATE not in pod.gates)
        return bool(is_bound_or_ungated) and pod.is_live(self._now)

    def _count_pod(self, pod: Pod, sign: int) -> None:
        key, is_leaving = pod.workload, sign < 0
        if key is None:
            self._trees.apply(_non_tas_entries(pod), sign, frees=is_leaving)
            return
        placed = self.by_key.get(key) or self.by_key.setdefault(key, PlacedWorkload())
        entries = placed.pod_entries(pod)
        slots = placed.add_or_remove(pod, sign)
        # A pod and its slot cancel out, which frees nothing, if the slot was counted on the pod's
        # node alone, and for the same amounts.
        hosts = self._trees.usage.node_names_by_host
        is_same_node = bool(slots) and hosts.get(slots[0].where) == (pod.node,)
        cancels_out = is_same_node and slots[0].per_pod == entries[0].per_pod
        self._trees.apply(entries, sign, frees=is_leaving and not cancels_out)
        self._trees.apply(slots, -sign, frees=not is_leaving and not is_same_node)
        if not placed.pods and not placed.reserved:
            del self.by_key[key]

    def _replace_slots(self, placed: PlacedWorkload, usage: AdmissionUsage) -> None:
        if usage != (placed.slots, placed.mounts):
            only_grows = not (placed.pods or placed.mounts) and (
                placed.slots.items() <= usage.slots.items()
            )
            self._trees.apply(placed.entries(), -1, frees=not only_grows)
            placed.set_slots(usage)
            self._trees.apply(placed.entries(), +1)


def _accounting_fields(pod: Pod) -> tuple[object, ...]:
    """All that a pod's entries depend on."""
    pod_set = pod.meta.labels.get(names.POD_SET_LABEL)
    selector = dig(pod.body, "spec", "nodeSelector")
    return pod.node, pod.requests, pod.workload, pod_set, selector, non_tas_pod_traits(pod)
