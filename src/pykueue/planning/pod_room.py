"""Finds nodes for the pods that admitted work still lacks, in place of kube-scheduler.

Without a Topology the manager never looks at nodes, so it admits a pod that no node can run. A plan
should say so. `find_room` takes the bound pods off the nodes' allocatable resources, and then gives
each missing pod the first node that it may use and that has room.

It goes by requests, published devices, node selectors, node affinity and taints. It packs tightly
and ignores the rules among pods, so it errs towards finding room where kube-scheduler would not.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.kinds import NODE, RESOURCE_CLAIM_TEMPLATE, RESOURCE_FLAVOR
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts, format_amount
from pykueue.api.records.cluster import Node
from pykueue.api.records.devices import DeviceRequest
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels, has_labels
from pykueue.api.topology_assignment import decode
from pykueue.engine.engine import Engine
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.slices import usable_slots
from pykueue.scheduling.topology.node_usage import hostname
from pykueue.scheduling.topology.request import PODS, NodeFilter, Unplaceable


class BoundPods(NamedTuple):
    """Pods of one shape that are on one node."""

    node: str
    pods: int
    requests: Amounts  # of one pod
    workload: str | None = None  # the UID
    pod_set: str | None = None


class Room(NamedTuple):
    """Where one Workload's missing pods would go."""

    found: list[BoundPods]
    unplaced: int = 0  # how many pods find no node
    cause: str = ""  # why, in words


class _Wanted(NamedTuple):
    """The missing pods of one pod set, in one domain if it has a topology assignment."""

    workload: Workload
    pod_set: str
    pods: int
    requests: Amounts
    flavors: tuple[str, ...]
    domain: Labels
    selecting: tuple[DeviceRequest, ...]  # its requests for devices that have selectors


def find_room(
    engine: Engine,
    workloads: Iterable[Workload],
    bound: Iterable[BoundPods],
    avoided: Mapping[str, Container[str]] = EMPTY,
) -> dict[str, Room]:
    """Return the room for each Workload's missing pods, by UID. Earlier Workloads go first.

    `avoided` has the nodes to which a Workload's pods do not return, by UID.
    """
    nodes, own = _Nodes(engine), defaultdict(list)
    for each in bound:
        if each.node in nodes.by_name:
            nodes.take(each.node, each.requests, each.pods)
            own[each.workload].append(each)
    wanted = [want for wl in workloads for want in _missing(engine, wl, own[wl.meta.uid], nodes)]
    rooms: dict[str, Room] = {}
    # A slot on a named node is certain, so those are counted first.
    for want in sorted(wanted, key=lambda want: names.HOSTNAME_LABEL not in want.domain):
        uid = want.workload.meta.uid
        earlier, room = rooms.get(uid) or Room([]), nodes.place(want, avoided.get(uid, ()))
        earlier.found.extend(room.found)
        unplaced = earlier.unplaced + room.unplaced
        rooms[uid] = Room(earlier.found, unplaced, earlier.cause or room.cause)
    return rooms


def _missing(
    engine: Engine, workload: Workload, bound: list[BoundPods], nodes: "_Nodes"
) -> Iterator[_Wanted]:
    """Yield the slots of a Workload's admission that no bound pod fills."""
    demands = engine.scheduler_sync.demands.of(workload)
    usable = usable_slots(workload, engine.store)
    for pod_set, demand in zip(workload.pod_sets, demands, strict=True):
        assignment = workload.admission and workload.admission.assignment(pod_set.name)
        if not assignment:
            continue
        levels, domains = decode(assignment.topology) if assignment.topology else ((), ())
        left, filled = usable.get(pod_set.name, 0), Counter[tuple[str | None, ...]]()
        for each in bound:
            if each.pod_set == pod_set.name or len(workload.pod_sets) == 1:
                filled[tuple(map(nodes.by_name[each.node].meta.labels.get, levels))] += each.pods
                left -= each.pods
        flavors = tuple(sorted(set(assignment.flavors.values())))
        requests = nodes.devices.requests_for(demand)
        selecting = tuple(_selecting(engine, workload.meta.namespace, demand))
        for values, slots in domains or [((), assignment.count)]:
            if (pods := min(left, slots - filled[values])) > 0:
                left -= pods
                domain = dict(zip(levels, values, strict=True))
                yield _Wanted(workload, pod_set.name, pods, requests, flavors, domain, selecting)


def _selecting(
    engine: Engine, namespace: str, demand: EffectiveRequests
) -> Iterator[DeviceRequest]:
    for entry in demand.resource_claims if engine.settings.device_mappings else ():
        if template := engine.store.get(RESOURCE_CLAIM_TEMPLATE, (namespace, entry.template or "")):
            yield from (request for request in template.spec.requests if request.selectors)


class _Nodes:
    """The nodes, and what is free on them. Room is only ever taken."""

    def __init__(self, engine: Engine) -> None:
        self._store, self.devices = engine.store, PublishedDevices(engine.store, engine.settings)
        nodes = map(self.devices.with_devices, sorted(engine.store.all(NODE), key=_name))
        self.by_name = {node.meta.name: node for node in nodes}
        self._free = {name: dict(node.allocatable) for name, node in self.by_name.items()}
        self._by_host: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.by_name.values():
            self._by_host[hostname(node)].append(node)
        # For each kind of pod: the nodes that may still have room, last first, and why none has.
        self._open: dict[object, list[Node]] = {}
        self._causes: dict[object, str] = {}

    def take(self, node: str, requests: Amounts, pods: int) -> None:
        free = self._free[node]
        for resource, amount in (*requests.items(), (PODS, 1)):
            if resource in free:
                free[resource] -= amount * pods

    def place(self, want: _Wanted, avoided: Container[str]) -> Room:
        """Take the room for as many of the pods as have some."""
        pod_set, uid = want.workload.pod_set(want.pod_set), want.workload.meta.uid
        flavors = (self._store.get(RESOURCE_FLAVOR, ("", name)) for name in want.flavors)
        # The labels of a flavor with a Topology count here too.
        plain = [flavor._replace(topology=None) for flavor in flavors if flavor]
        try:
            assert pod_set
            allowed = NodeFilter.of(want.workload, pod_set, plain)
        except Unplaceable as problem:
            return Room([], want.pods, str(problem))
        host = want.domain.get(names.HOSTNAME_LABEL)
        asked = *want.requests.items(), *want.domain.items(), *want.selecting
        key = allowed, *asked, uid if avoided else None
        pool = (
            node
            for node in (self._by_host[host] if host else self.by_name.values())
            if has_labels(node.meta.labels, want.domain)
            and all(has_labels(node.meta.labels, flavor.node_labels) for flavor in plain)
        )
        if key not in self._open:
            excluded = {_name(node): _exclusion(allowed, node, want, avoided) for node in pool}
            for request in want.selecting:
                if counts := self.devices.matching_by_node(request, free=False):
                    for name in excluded:
                        if not excluded[name] and counts.get(name, 0) < request.count:
                            excluded[name] = "without enough matching devices"
            usable = [self.by_name[name] for name, reason in excluded.items() if not reason]
            self._open[key] = usable[::-1]
            self._causes[key] = _cause(want, usable, set(filter(None, excluded.values())))
        found, left, candidates = [], want.pods, self._open[key]
        while left and candidates:
            name = _name(candidates[-1])
            if pods := left if host else min(left, _fitting(self._free[name], want.requests)):
                self.take(name, want.requests, pods)
                found.append(BoundPods(name, pods, want.requests, uid, want.pod_set))
                left -= pods
            if left:
                candidates.pop()
        return Room(found, left, self._causes[key] if left else "")


def _name(node: Node) -> str:
    return node.meta.name


def _fitting(free: Amounts, requests: Amounts) -> int:
    """Return how many pods fit. A hand-written Node that states no number of pods takes any."""
    limits = [free.get(resource, 0) // amount for resource, amount in requests.items() if amount]
    return max(0, min([free.get(PODS, 2**31), *limits]))


def _exclusion(allowed: NodeFilter, node: Node, want: _Wanted, avoided: Container[str]) -> str:
    """Return what keeps the pods off a node whatever is free there, or ""."""
    # Clusters with devices let a pod tolerate the taint that is named after a device it requests.
    taints = tuple(taint for taint in node.taints if taint["key"] not in want.requests)
    reason = allowed.exclusion_reason(node._replace(taints=taints))
    return reason.phrase if reason else "tainted" if _name(node) in avoided else ""


def _cause(want: _Wanted, usable: list[Node], exclusions: set[str]) -> str:
    """Say why such pods would find no node, for use once they have found none."""
    where = ", ".join(f"{key}={value}" for key, value in want.domain.items())
    where = f"with {where}" if where else f"of flavor {', '.join(want.flavors) or '(none)'}"
    if not usable:
        reasons = " or ".join(sorted(exclusions))
        return f"every node {where} is {reasons}" if reasons else f"there is no node {where}"
    # A device is more likely to be what is short than cpu or memory.
    for resource, amount in sorted(want.requests.items(), key=lambda each: "/" not in each[0]):
        if amount > (most := max(node.allocatable.get(resource, 0) for node in usable)):
            return (
                f"a pod needs {format_amount(resource, amount)} {resource}, and the largest usable "
                f"node {where} has {format_amount(resource, most)}"
            )
    return f"no usable node {where} has room left"
