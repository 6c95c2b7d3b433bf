"""The rows of `pykueue top --topology`: capacity and free room by topology domain.

A node that is cordoned, not ready or tainted is *closed*. A domain's row counts such nodes, and
says what still runs on them, so that an admin can tell when a rack is empty. Those that
`explain/capacity.py` calls unusable have no free room. The others, with a `NoSchedule` taint, keep
theirs for the pods that tolerate it.

A row also says for whom a reservation holds room in the domain, and how much of that is free.

The figures of a resource that stands for devices are what the ResourceSlices publish, and what pods
have been allocated or placed on. If those are unknown, the resource is left out.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pykueue.api.node_health import unschedulable_reason
from pykueue.api.objects import EMPTY, Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Node
from pykueue.api.records.devices import class_resource
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import sorted_in_turns, spans, yielding
from pykueue.explain.answer import Question
from pykueue.explain.capacity import why_unusable
from pykueue.explain.held_room import held_places, holder_to_obj
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.top.unqueued import UnqueuedUse
from pykueue.scheduling.topology.capacity_report import DomainResources, FlavorCapacity

MAX_JOBS_NAMED = 20  # in one row


@dataclass(slots=True)
class _Extras:
    """What a domain's row says beside its capacity. The first four are about closed nodes."""

    states: Counter[str] = field(default_factory=Counter)
    unusable: Counter[str] = field(default_factory=Counter)  # neither used nor free
    used: Counter[str] = field(default_factory=Counter)
    workloads: dict[str, Workload] = field(default_factory=dict)  # by UID
    unqueued: Counter[str] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)  # free, and reserved
    holders: dict[str, Obj] = field(default_factory=dict)  # by ClusterQueue


def placement_names(resources: Collection[str], settings: Settings) -> dict[str, str]:
    """Return the name by which placement counts each resource that is one class's whole devices."""
    classes = defaultdict(list)
    for name, mappings in settings.device_mappings.items():
        if mappings[0].resource in resources and not mappings[0].counters:
            classes[mappings[0].resource].append(class_resource(name))
    return {
        r: only[0] for r, only in classes.items() if len(only) == 1 and only[0] not in resources
    }


class FlavorDomains:
    """One flavor's figures as they were when it was made. `rows` may be read later."""

    def __init__(
        self,
        flavor: ResourceFlavor,
        capacity: FlavorCapacity,
        counted_as: Mapping[str, str],
        question: Question,
    ) -> None:
        """`counted_as` is from `placement_names`, and `capacity` has those resources too."""
        self._counted_as = counted_as
        self._flavor, self._capacity, self._question = flavor, capacity, question
        self._closed = dict(_closed_nodes(capacity.nodes, flavor))
        names = [capacity.nodes[at].meta.name for at in self._closed]
        report = question.sources.scheduler.capacity_report
        self._workloads = report.workloads_on(names) if names else {}
        self._used = {name: report.used_on(name, capacity.free) for name in yielding(names)}
        self._held = list(self._held_places())

    def _held_places(self) -> Iterator[tuple[DomainValues, Counter[str], Obj]]:
        """Yield each lowest domain with reserved room, what is free of that, and for whom."""
        sources, capacity = self._question.sources, self._capacity
        reservations = sources.scheduler.reservation_questions().on_nodes()
        nodes = yielding(zip(capacity.nodes, capacity.paths, strict=True) if reservations else ())
        paths = {node.meta.name: path for node, path in nodes}
        for reservation in yielding(reservations):
            holder = holder_to_obj(reservation, self._question)
            for place in held_places(reservation, sources):
                if place.nodes[0] in paths:
                    devices = {r: place.free[name] for r, name in self._counted_as.items()}
                    yield paths[place.nodes[0]], place.free | Counter(devices), holder

    def rows(self, unqueued: UnqueuedUse) -> Iterator[Obj]:
        """Yield the row of the whole flavor, and then those of its domains, parents first."""
        self._add_devices(unqueued.devices)
        capacity, extras = self._capacity, defaultdict[DomainValues, _Extras](_Extras)
        for at, node in enumerate(yielding(capacity.nodes)):
            outside = unqueued.by_node.get(node.meta.name)
            if at in self._closed or outside:
                path = capacity.paths[at]
                for depth in range(len(path) + 1):
                    extras[path[:depth]].unqueued.update(outside)
                    self._add_closed(extras[path[:depth]], at)
        for path, free, holder in yielding(self._held):
            for each in (extras[path[:depth]] for depth in range(len(path) + 1)):
                each.held.update(free)
                each.holders[holder["clusterQueue"]] = holder
        unusable = {at for at in self._closed if why_unusable(capacity.nodes[at], self._flavor)}
        for domain in capacity.without_room_on(unusable).domains():
            yield self._row(domain, extras.get(domain.values))

    def _add_devices(self, devices: PublishedDevices) -> None:
        capacity, of_classes = self._capacity, set(self._counted_as.values())
        free = {name: each for name, each in capacity.free.items() if name not in of_classes}
        if not (resources := list(filter(devices.stand_for, free))):
            return
        nodes = list(map(devices.with_devices, yielding(capacity.nodes)))
        for resource in resources:
            if devices.is_unknown(resource):
                if not any(node.allocatable.get(resource) for node in yielding(nodes)):
                    del free[resource]
                continue
            free[resource] = column = []
            counted = self._counted_as.get(resource, "")
            for at, node in enumerate(yielding(nodes)):
                name = node.meta.name
                taken = devices.taken_by_node.get(name, EMPTY).get(resource, 0)
                if placeable := node.allocatable.get(counted):
                    taken = max(taken, placeable - capacity.free[counted][at])
                column.append(node.allocatable.get(resource, 0) - taken)
                if name in self._used:
                    self._used[name] = {**self._used[name], resource: taken}
        self._capacity = capacity._replace(nodes=nodes, free=free)

    def _add_closed(self, extras: _Extras, position: int) -> None:
        if state := self._closed.get(position):
            node = self._capacity.nodes[position]
            extras.states[state] += 1
            extras.used.update(used := self._used[node.meta.name])
            extras.workloads |= self._workloads.get(node.meta.name, EMPTY)
            if why_unusable(node, self._flavor):
                extras.unusable.update(Counter(node.allocatable) - Counter(used))

    def _row(self, domain: DomainResources, extras: _Extras | None) -> Obj:
        flavor, path = self._flavor, list(domain.values)
        row: Obj = {"flavor": flavor.meta.name, "topology": flavor.topology, "path": path}
        if path:
            row["level"] = self._capacity.levels[len(path) - 1]
        row["nodes"] = domain.nodes
        if extras and extras.states:
            row["closedNodes"] = dict(sorted(extras.states.items()))
            row |= self._jobs(extras.workloads)
        if extras and extras.holders:
            row["reservedFor"] = [
                extras.holders[n] for n in sorted(extras.holders)[:MAX_JOBS_NAMED]
            ]
        return row | {"resources": [_amounts(name, domain, extras) for name in domain.total]}

    def _jobs(self, workloads: Mapping[str, Workload]) -> Obj:
        visible = filter(self._question.may_see, yielding(workloads.values()))
        named = sorted_in_turns(visible, key=lambda each: each.meta.key)[:MAX_JOBS_NAMED]
        references = list(map(self._question.job_reference, named))
        return {"stillRunning": len(workloads)} | without_blanks({"stillRunningJobs": references})


def _amounts(resource: str, domain: DomainResources, extras: _Extras | None) -> Obj:
    amounts = {"capacity": domain.total[resource], "free": domain.free[resource]}
    if extras and extras.states:
        amounts |= {"unusable": extras.unusable[resource], "stillUsed": extras.used[resource]}
    if extras and extras.unqueued[resource]:
        amounts["unqueued"] = extras.unqueued[resource]
    if extras and extras.holders:
        # Each reservation plans as if it were alone, so two can count on the same room.
        amounts["held"] = min(extras.held[resource], max(0, domain.free[resource]))
    return {"resource": resource} | {k: format_amount(resource, n) for k, n in amounts.items()}


def _closed_nodes(nodes: Sequence[Node], flavor: ResourceFlavor) -> Iterator[tuple[int, str]]:
    """Yield the position of each closed node, with words such as "cordoned"."""
    for span in spans(range(len(nodes))):
        for at in span:
            node = nodes[at]
            if node.cordoned or node.taints or not node.ready:
                exclusion = why_unusable(node, flavor) or unschedulable_reason(
                    _without_usual_taints(node, flavor), flavor.tolerations
                )
                if exclusion:
                    yield at, exclusion.phrase


def _without_usual_taints(node: Node, flavor: ResourceFlavor) -> Node:
    """Drop the taints that the flavor lists, and those that reserve a node for a resource."""
    usual = {each.get("key") for each in flavor.taints}.union(node.allocatable)
    return node._replace(taints=tuple(each for each in node.taints if each["key"] not in usual))
