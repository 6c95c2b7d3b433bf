"""Turns admissions and pods into node usage, so that nothing is counted twice or missed.

The problem. Two sources say what is in use on a node. A Workload's topology assignment has slots
there, each the place of one pod. And pods are bound there. Most pods fill a slot, so adding both
would count them twice. But neither source is enough by itself: a slot must be kept for a pod that
does not exist yet, and a pod can keep running after its Workload has lost its quota.

The approach. Every live pod that is bound counts on its node, and a slot counts only while it is
vacant. For each pod set and domain of an assignment:

    vacant slots = max(0, slots - live pods that are bound and were pinned to that domain)

A pod is matched to its slots by three things that it carries: the name of its Workload, the name
of its pod set, and the domain in its node selector. Slots of one domain are interchangeable, so
only their number is tracked. `PlacedWorkload` keeps the slots and pods of one Workload name, and
works out their entries in the accounts of `node_usage`:

    a vacant slot                          HOST_SLOTS, or DOMAIN_SLOTS if it names no single node
    a bound pod, its domain assigned       BOUND_PODS, at the larger of its and a slot's requests
    any other bound pod                    NON_TAS_PODS, even if it once had a slot
    an unbound pod, its domain assigned    nothing, since the slots stand for such pods
    any other unbound pod                  HOST_SLOTS if it is pinned to a host, and else nothing
    a pod that has ended, or is unbound    nothing
      and is at the topology or elastic gate

The pods of an elastic job name its first slice, so a slice's slots go by that name. While a
replacement has quota beside its base, the base keeps the pods and its own slots. The replacement
has just the slots that it adds, under a key that no pod names, until it inherits the base's.

Host ports count as resources. An entry also carries its pods' *traits*, which are the labels and
anti-affinity rules that other pods must respect. The PersistentVolumeClaims of an admission and of
its pods go into CLAIM_MOUNTS, which only serves to tell who uses a claim, so a claim may be in it
several times. Preemption can free a Workload's slots and pods, and never a pod of no Workload.

A change that may leave more room on some node is applied with `frees`, and then the inadmissible
Workloads of the flavors on that node are evaluated again. To say so needlessly only costs time. The
two commonest changes do without it: a new reservation, and a pod that is bound to the very node
that its slot names.

Example. A Workload gets two slots of 1 CPU on a node:

                                       HOST_SLOTS   BOUND_PODS   NON_TAS_PODS   in use
    quota is reserved                      2            0             0           2
    a pod is created and ungated           2            0             0           2
    the pod is bound                       1            1             0           2
    the pod ends                           2            0             0           2
    the next pod is bound                  1            1             0           2
    the Workload's quota is released       0            0             1           1
    that pod stops                         0            0             0           0

Invariants:

- The totals of `NodeUsage` are the sum of `entries()` over all PlacedWorkloads, plus the bound pods
  that name no Workload. Only an open `Trial`, such as a search's or an earmark's, departs from
  that. A change takes the old entries off and puts the new ones on, so it does not matter whether a
  pod or its Workload is seen first.
- The labels in an entry's traits may be older than its pods'. `ConstraintResolver.current` gives
  the present ones, so that one pod of thousands can change without all being counted anew.
- A pod set keeps all its slots until all its pods are done, because its next pod may take any of
  them. Quota, in contrast, goes back pod by pod, as pods become reclaimable.
- While a change of an assignment is being written, each domain has the larger of its old and its
  new number of slots, since the write may fail.
- A pod that is being deleted stops counting one more grace period after its `deletionTimestamp`,
  which is the end of its first, even if it is never seen to end. Nothing tells a lost node from a
  slow one, and a pod on a lost node would otherwise count for ever.
"""

import heapq
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY, Key
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues, decode, pinned_domain, pinned_host
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.topology.constraints import ConstraintResolver, PodSetConstraints
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, ClaimMount, FlavorDomain, UsageEntry
from pykueue.scheduling.topology.pod_affinity import non_tas_pod_traits
from pykueue.scheduling.topology.request import ANY_NODE, NodeFilter, Unplaceable

_BY_HOST = (names.HOSTNAME_LABEL,)
_GATES = frozenset((names.ELASTIC_GATE, names.TOPOLOGY_GATE))

SlotKey: TypeAlias = tuple[str, DomainValues]
"""The name of a pod set, and one domain of its topology assignment."""


class ReservedWorkload(NamedTuple):
    """A Workload that has quota reserved, with the admission to count for it."""

    workload: Workload
    # The requests of one pod, for each pod set.
    demand: Sequence[EffectiveRequests]
    # This differs from `workload.admission` while the scheduler's decision is not yet stored.
    admission: Admission


class AdmissionUsage(NamedTuple):
    """What an admission takes while none of its pods is bound."""

    # For each pod set and domain, one entry whose `pods` is the number of slots.
    slots: dict[SlotKey, UsageEntry]
    # The claims that the pods will mount.
    mounts: list[UsageEntry]


def admission_usage(
    reserved: ReservedWorkload, flavors: Mapping[str, ResourceFlavor], resolver: ConstraintResolver
) -> AdmissionUsage:
    """Return the slots and the claim mounts of an admission.

    A pod set is left out if it has no topology assignment, or if all its pods are done.
    """
    workload, demand, admission = reserved
    usage = AdmissionUsage(slots={}, mounts=[])
    for pod_set, requests in zip(workload.pod_sets, demand, strict=True):
        assignment = admission.assignment(pod_set.name)
        if not assignment or not assignment.topology or not workload.slot_count(assignment):
            continue
        constraints, placement = resolver.resolve(workload, pod_set), decode(assignment.topology)
        per_pod, traits = {**requests.placed, **constraints.ports}, constraints.traits
        shape = None
        if not placement.ends_at_hostname:
            given = [flavors[name] for name in assignment.flavors.values() if name in flavors]
            node_filter = _node_filter(workload, constraints, given)
            shape = resolver.shape(constraints, requests.placed, node_filter)
        for values, pods in yielding(placement.domains):
            key = assignment.name, values
            if earlier := usage.slots.get(key):  # an assignment may list one domain twice
                pods += earlier.pods
            if shape:  # The domain is wider than a node, so kube-scheduler chooses the node.
                domain = FlavorDomain(
                    _topology_flavor(assignment, flavors), placement.levels, values
                )
                usage.slots[key] = UsageEntry(
                    Account.DOMAIN_SLOTS, domain, per_pod, pods, traits, shape
                )
            else:
                usage.slots[key] = UsageEntry(Account.HOST_SLOTS, values[-1], per_pod, pods, traits)
        usage.mounts.extend(_mounts(traits.namespace, constraints.claims, traits.workload))
    return usage


def _node_filter(
    workload: Workload, constraints: PodSetConstraints, flavors: list[ResourceFlavor]
) -> NodeFilter:
    """Return the nodes that the pod set may use. A malformed template may go to any node."""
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
    """Return the name of the assignment's flavor that has a Topology, or "" if none is known."""
    known = (flavors[name] for name in assignment.flavors.values() if name in flavors)
    return min((flavor.meta.name for flavor in known if flavor.topology), default="")


class PlacedWorkload:
    """The slots and the live pods that go by one Workload's name.

    Either can be there without the other: slots come before their pods, and pods can outlive their
    admission. This class only works out entries. `PlacedWorkloads` applies them to the totals.
    """

    __slots__ = (
        "_bound",
        "_levels",
        "_unbound",
        "key",
        "mounts",
        "pods",
        "reserved",
        "slots",
        "surplus",
        "vacant",
    )

    def __init__(self, key: Key) -> None:
        self.key = key
        # None if only pods are left, or if they were seen before their Workload.
        self.reserved: ReservedWorkload | None = None
        # All the slots of the admission, whether vacant or not.
        self.slots: dict[SlotKey, UsageEntry] = {}
        self.mounts: list[UsageEntry] = []
        # The live pods that are bound or ungated, by UID.
        self.pods: dict[str, Pod] = {}
        # For each pod set, the node labels by which its assignment names a domain.
        self._levels: dict[str, DomainValues] = {}
        # The number of bound and of unbound pods in each pod set and domain.
        self._bound: Counter[SlotKey] = Counter()
        self._unbound: Counter[SlotKey] = Counter()
        # The number of vacant slots, and of pods beyond the slots of the domain that they name.
        self.vacant = self.surplus = 0

    def set_slots(self, usage: AdmissionUsage) -> None:
        """Replace the slots, and match the bound pods against the new ones."""
        self.slots, self.mounts = usage
        assignments = self.reserved.admission.assignments if self.reserved else ()
        self._levels = {
            assignment.name: tuple(assignment.topology["levels"])
            for assignment in assignments
            if assignment.topology
        }
        self._bound, self._unbound = Counter(), Counter()
        self.vacant, self.surplus = sum(slot.pods for slot in self.slots.values()), 0
        for pod in yielding(self.pods.values()):
            self._count(pod, self.slot_key(pod), +1)

    def slot_key(self, pod: Pod) -> SlotKey:
        """Return the pod's pod set, and the domain that its node selector pins it to."""
        pod_set = pod.meta.labels.get(names.POD_SET_LABEL, "")
        return pod_set, pinned_domain(pod, self._levels.get(pod_set, _BY_HOST))

    def vacancies(self, slot_key: SlotKey) -> int:
        """Return the slots less the bound pods, which is negative if there are more pods."""
        slot = self.slots.get(slot_key)
        return (slot.pods if slot else 0) - self._bound[slot_key]

    def entries(self) -> Iterator[UsageEntry]:
        """Yield all that the Workload has in the totals: vacant slots, pods and claim mounts."""
        for slot_key, slot in self.slots.items():
            if (vacant := self.vacancies(slot_key)) > 0:
                yield slot._replace(pods=vacant)
        for pod in self.pods.values():
            yield from self.pod_entries(pod)
        yield from self.mounts

    def pod_entries(self, pod: Pod) -> list[UsageEntry]:
        """Return what one of the Workload's live pods counts for."""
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
            return [bound, *_mounts(pod.meta.namespace, pod.claims, self.key[1])]
        if pod.node:
            return _non_tas_entries(pod)
        if slot:
            return []  # the vacant slot stands for the pod until it is bound
        # The pod has no slot, but it is ungated, so kube-scheduler may still bind it to its host.
        host = pinned_host(pod)
        return [UsageEntry(Account.HOST_SLOTS, host, _pod_usage(pod), pods=1)] if host else []

    def add_or_remove(self, pod: Pod, sign: int) -> list[UsageEntry]:
        """Add a pod (`sign` is +1) or remove it (-1).

        Return a list with the one slot that the pod thereby fills or vacates, or else an empty
        list.
        """
        if sign > 0:
            self.pods[pod.meta.uid] = pod
        else:
            del self.pods[pod.meta.uid]
        slot_key, before = self.slot_key(pod), self.vacant
        self._count(pod, slot_key, sign)
        # A pod beyond the number of slots fills none when it comes, and vacates none when it goes.
        return [] if self.vacant == before else [self.slots[slot_key]._replace(pods=1)]

    def _count(self, pod: Pod, slot_key: SlotKey, sign: int) -> None:
        """Add a pod to the counts of its domain and to the totals, or take it off them."""
        counts, vacancies = self._bound if pod.node else self._unbound, self.vacancies(slot_key)
        surplus = self._unbound[slot_key] - vacancies
        counts[slot_key] += sign
        if not counts[slot_key]:
            del counts[slot_key]
        self.surplus += max(0, surplus + sign) - max(0, surplus)
        if pod.node:
            self.vacant += max(0, vacancies - sign) - max(0, vacancies)


def _pod_usage(pod: Pod) -> Amounts:
    return {**pod.requests, **pod.ports} if pod.ports else pod.requests


def _stays_with_node(pod: Pod) -> bool:
    """Return whether a pod is a DaemonSet's or static, and so lasts as long as its node."""
    return any(owner.kind in ("DaemonSet", "Node") for owner in pod.meta.owners)


def _non_tas_entries(pod: Pod) -> list[UsageEntry]:
    """Return the entries of a bound pod that has no slot."""
    entry = UsageEntry(
        Account.NON_TAS_PODS, pod.node, _pod_usage(pod), pods=1, traits=non_tas_pod_traits(pod)
    )
    return [entry, *_mounts(pod.meta.namespace, pod.claims)] if pod.claims else [entry]


class PlacedWorkloads:
    """Keeps the totals of `NodeUsage` true to the admissions and pods that it is told of."""

    def __init__(self, trees: FlavorTrees, resolver: ConstraintResolver) -> None:
        # By namespace and name, because that is how a pod refers to its Workload.
        self.by_key: dict[Key, PlacedWorkload] = {}
        # The values of `by_key` that have quota reserved, by the Workload's UID.
        self.by_uid: dict[str, PlacedWorkload] = {}
        # By the key that their pods name, the UIDs of the Workloads that find another there.
        self._next_in_line: dict[Key, dict[str, None]] = {}
        self._trees, self._resolver = trees, resolver
        # Every live pod that is bound, or is ungated under a Workload, by UID.
        self._pods: dict[str, Pod] = {}
        # A heap of the times at which pods that are being deleted stop counting, with their UIDs.
        self._deadlines: list[tuple[float, str]] = []
        self._now = 0.0

    def reserve(self, reserved: ReservedWorkload) -> None:
        """Count the slots of an admission, in place of any earlier ones of that Workload name."""
        workload = reserved.workload
        meta, key = workload.meta, workload.pods_key
        own = self.by_uid.get(meta.uid)
        if own and own.reserved and own.reserved.workload.pods_key != key:
            self.release(meta.uid)
        placed = self._placed(key)
        other = placed.reserved
        if other is None or other.workload.meta.name == meta.name:
            self._count_slots(placed, reserved)  # The other may be a deleted one of the same name.
        elif other.workload.may_replace(workload):
            self._count_slots(placed, reserved)
            self.reserve(other)
        else:
            self._count_slots(self._placed((meta.namespace, f"/{meta.uid}")), reserved)
            self._next_in_line.setdefault(key, {})[meta.uid] = None

    def _placed(self, key: Key) -> PlacedWorkload:
        return self.by_key.get(key) or self.by_key.setdefault(key, PlacedWorkload(key))

    def _count_slots(self, placed: PlacedWorkload, reserved: ReservedWorkload) -> None:
        uid = reserved.workload.meta.uid
        if self.by_uid.get(uid, placed) is not placed:
            self.release(uid)
        if placed.reserved:
            del self.by_uid[placed.reserved.workload.meta.uid]
        placed.reserved, self.by_uid[uid] = reserved, placed
        self._resolver.mark_counted(placed.key)
        self._replace_slots(placed, self._usage_to_count(reserved))

    def release(self, uid: str) -> None:
        """Stop counting a Workload's slots. Its pods pass to the next slice, or become non-TAS."""
        placed = self.by_uid.pop(uid, None)
        if not (placed and placed.reserved):
            return
        key, placed.reserved = placed.reserved.workload.pods_key, None
        self._resolver.mark_counted(placed.key)
        self._replace_slots(placed, AdmissionUsage(slots={}, mounts=[]))
        if not placed.pods:
            del self.by_key[placed.key]
        waiting = self._next_in_line.get(key, {})
        if uid in waiting:
            del waiting[uid]
            if not waiting:
                del self._next_in_line[key]
        elif waiting and (heir := self.by_uid[next(iter(waiting))].reserved):
            self.reserve(heir)

    def usage_of(self, reserved: ReservedWorkload) -> AdmissionUsage:
        """Return what an admission would take, without counting it."""
        return admission_usage(reserved, self._trees.flavors, self._resolver)

    def reserved_in(self, flavor: str) -> list[ReservedWorkload]:
        """Return the Workloads whose admission uses a flavor."""
        reservations = (placed.reserved for placed in self.by_uid.values() if placed.reserved)
        return [
            reserved for reserved in yielding(reservations) if flavor in reserved.admission.flavors
        ]

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        """Count the latest record of a pod in place of the last. None means that it is gone."""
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

    def passing_pods_on(self, nodes: Container[str | None]) -> Iterator[UsageEntry]:
        """Yield the entries of the non-TAS pods on these nodes that may end or move."""
        for pod in yielding(self._pods.values()):
            if pod.node in nodes and not _stays_with_node(pod):
                entries = self.by_key[key].pod_entries(pod) if (key := pod.workload) else None
                if entries is None or entries[0].account is Account.NON_TAS_PODS:
                    yield from entries or _non_tas_entries(pod)

    def next_deadline(self) -> float | None:
        """Return when `expire_lost_pods` next has work, or None."""
        while self._deadlines and self._deadlines[0][1] not in self._pods:
            heapq.heappop(self._deadlines)
        return self._deadlines[0][0] if self._deadlines else None

    def expire_lost_pods(self, now: float) -> None:
        """Stop counting the pods that are one grace period past their deletion time."""
        self._now = now
        while self._deadlines and self._deadlines[0][0] <= now:
            yield_point()
            _, uid = heapq.heappop(self._deadlines)
            self.set_pod(uid, self._pods.get(uid))  # The same record is now no longer live.

    def _usage_to_count(self, reserved: ReservedWorkload) -> AdmissionUsage:
        """Return the slots of the admission, together with those of the stored one if it differs.

        A write that moves slots may still fail, so the slots that it leaves are not yet free. Where
        both have a domain, the larger number of slots counts.
        """
        usage, stored = self.usage_of(reserved), reserved.workload.admission
        if stored and stored != reserved.admission:
            for slot_key, slot in self.usage_of(reserved._replace(admission=stored)).slots.items():
                if slot_key not in usage.slots or usage.slots[slot_key].pods < slot.pods:
                    usage.slots[slot_key] = slot
        return usage

    def _uses_capacity(self, pod: Pod) -> bool:
        is_bound_or_ungated = pod.node or (pod.workload and _GATES.isdisjoint(pod.gates))
        return bool(is_bound_or_ungated) and pod.is_live(self._now)

    def _count_pod(self, pod: Pod, sign: int) -> None:
        """Add a pod's entries (+1) or remove them (-1), and do the opposite to its slot."""
        key, is_leaving = pod.workload, sign < 0
        if key is None:
            self._trees.version += _stays_with_node(pod)
            self._trees.apply(_non_tas_entries(pod), sign, frees=is_leaving)
            return
        placed = self._placed(key)
        entries = placed.pod_entries(pod)
        slots = placed.add_or_remove(pod, sign)
        hosts = self._trees.usage.node_names_by_host
        slot_is_on_its_node = bool(slots) and hosts.get(slots[0].where) == (pod.node,)
        if is_leaving:
            # Nothing comes free if the vacated slot takes what the pod took, on the same node.
            cancels_out = slot_is_on_its_node and slots[0].per_pod == entries[0].per_pod
            self._trees.apply(entries, -1, frees=not cancels_out)
            self._trees.apply(slots, +1)
        else:
            # A pod takes at least what its slot took, so room comes free only on other nodes.
            self._trees.apply(entries, +1)
            self._trees.apply(slots, -1, frees=not slot_is_on_its_node)
        if not placed.pods and not placed.reserved:
            del self.by_key[key]

    def _replace_slots(self, placed: PlacedWorkload, usage: AdmissionUsage) -> None:
        """Swap all the Workload's entries, since new slots can also change how its pods count."""
        if usage != (placed.slots, placed.mounts):
            # Nothing can come free if all that was counted is slots that stay exactly as they are.
            keeps_slots = placed.slots.items() <= usage.slots.items()
            frees = bool(placed.pods or placed.mounts) or not keeps_slots
            self._trees.apply(placed.entries(), -1, frees=frees)
            placed.set_slots(usage)
            self._trees.apply(placed.entries(), +1)


def _accounting_fields(pod: Pod) -> tuple[object, ...]:
    """Return the fields that can change in a pod's life and that its entries depend on."""
    pod_set = pod.meta.labels.get(names.POD_SET_LABEL)
    selector = pod.placement.get("nodeSelector")
    return pod.node, pod.requests, pod.workload, pod_set, selector, non_tas_pod_traits(pod)
