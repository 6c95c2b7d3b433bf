"""What the ResourceSlices publish on each node, in the resources that quota is for.

No node lists a mapped resource as allocatable. So whatever compares quota or pods with nodes adds
these figures to both sides: `with_devices` to a node, and `requests_of` to a pod.

A whole device counts as 1 if it satisfies the selectors of one of the resource's DeviceClasses.
Partitions overlap, so a resource that is charged by a counter has what the cards have of that, and
not the sum over their partitions.

A figure that may be wrong would raise a false alarm. So a resource is *unknown*, and is compared
with nothing, if none of it is published, if some of its devices are not tied to one node, if they
overlap or are shared and are charged by count, or if its selectors cannot be judged.

The store may change at the yield points here. Nothing is read until it is needed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import compress, repeat
from math import ceil
from typing import NamedTuple

from pykueue.api.device_selectors.reads import Excerpt, Reads
from pykueue.api.device_selectors.verdicts import Outcome
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.kinds import DEVICE_CLASS, NODE, POD, RESOURCE_CLAIM, RESOURCE_SLICE
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.devices import AllocatedDevice, DeviceRequest, class_resource
from pykueue.api.records.resource_slices import COUNTERS, SHAREABLE, TRUE, ResourceSlice
from pykueue.api.settings import CounterSource, DeviceMapping, Settings
from pykueue.controllers.devices.demands import device_kinds
from pykueue.controllers.devices.extended_resources import ExtendedResources
from pykueue.controllers.devices.inventory_tally import Budget, Expression, OverBudget
from pykueue.core.turns import yielding
from pykueue.core.view import View

_MOST_STEPS = 3_000_000  # for one list of selectors, which is about a third of a second


class _Unknown(Exception):
    """The published amount of a resource cannot be told."""


class _Matching(NamedTuple):
    """A slice, and which of its devices satisfy some selectors."""

    record: ResourceSlice
    flags: Sequence[bool]


class _Supply(NamedTuple):
    """What is published of one resource."""

    by_node: Counter[str]
    # By driver and pool, each slice with the counter that is charged, or None for whole devices.
    slices: dict[tuple[str, str], list[tuple[_Matching, str | None]]]


class PublishedDevices:
    """The devices of a cluster. Make a new one for each question."""

    def __init__(self, view: View, settings: Settings) -> None:
        is_partial = any(view.unwatched(kind) for kind in device_kinds(settings))
        self._view, self._watches_slices = view, bool(settings.device_mappings) and not is_partial
        self._classes: defaultdict[str, dict[str, DeviceMapping]] = defaultdict(dict)
        for name, mappings in settings.device_mappings.items():
            for mapping in mappings:
                self._classes[mapping.resource][name] = mapping
        # The resource that each extended resource of a DeviceClass is charged as.
        self._charged_as: dict[str, str] = {}
        extended = ExtendedResources(settings, view)
        for each in list(view.all(DEVICE_CLASS)) if view.is_loaded(DEVICE_CLASS) else ():
            name = each.meta.name
            for resource in filter(None, (each.extended_resource, class_resource(name))):
                if extended.class_of(resource) != name:
                    continue
                if mapped := extended.mapped_name(resource):
                    self._charged_as[resource] = mapped
                elif name not in settings.device_mappings:
                    self._charged_as[resource] = resource
                    self._classes[resource][name] = DeviceMapping(resource)
        self._matches: dict[tuple[str, ...], list[_Matching]] = {}

    def stand_for(self, resource: str) -> bool:
        """Say whether devices of some DeviceClass are charged as this resource."""
        return resource in self._classes

    def is_unknown(self, resource: str) -> bool:
        return self.stand_for(resource) and resource not in self._supplies

    def with_devices(self, node: Node) -> Node:
        """Return a node with its devices among its allocatable resources."""
        name = node.meta.name
        devices = {r: n for r, each in self._supplies.items() if (n := each.by_node.get(name))}
        return node._replace(allocatable={**node.allocatable, **devices}) if devices else node

    def requests_for(self, demand: EffectiveRequests) -> Amounts:
        """Return what a new pod takes of a node that has its devices."""
        if not any(map(self.stand_for, demand.quota)):
            return demand.node
        known = self._supplies
        plain = {r: n for r, n in demand.node.items() if self._charged_as.get(r) not in known}
        return plain | {r: n for r, n in demand.quota.items() if r in known}

    def requests_of(self, pod: Pod) -> Amounts:
        """Return what a pod takes of its node, with the devices that it was allocated."""
        if not self._classes:
            return pod.requests
        if not pod.resource_claims and self._charged_as.keys().isdisjoint(pod.requests):
            return pod.requests
        total = Counter(pod.requests)
        for resource, amount in pod.requests.items():
            if (name := self._charged_as.get(resource, resource)) != resource:
                total[name] += amount * amounts_per_unit(name)
        names = {each.resource_claim or "" for each in pod.resource_claims}
        for name in names if self._watches_slices else ():
            claim = self._view.get(RESOURCE_CLAIM, (pod.meta.namespace, name))
            for device in (claim.allocated or ()) if claim else ():
                total.update(self._amounts_of(device))
        return total

    @cached_property
    def taken_by_node(self) -> Mapping[str, Amounts]:
        """What the pods on each node have of its devices, whether they are queued or not."""
        taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pod in yielding(list(self._view.all(POD)) if self._supplies else ()):
            if pod.node and not pod.has_ended:
                for resource, amount in self.requests_of(pod).items():
                    if resource in self._supplies:
                        taken[pod.node][resource] += amount
        return dict(taken)

    def matching_by_node(self, request: DeviceRequest, *, free: bool) -> Mapping[str, int] | None:
        """Count each node's devices that a request accepts, or return None if that is unknown.

        With `free`, those that are allocated do not count.
        """
        counts: Counter[str] = Counter()
        try:
            for record, flags in yielding(self._matching(request.device_class, request.selectors)):
                taken = self._allocated.get((record.driver, record.pool), ()) if free else ()
                names = compress(record.devices, flags)
                counts[_node_of(record)] += sum(name not in taken for name in names)
        except _Unknown:
            return None
        return counts

    @cached_property
    def _allocated(self) -> Mapping[tuple[str, str], set[str]]:
        """The names of the allocated devices, by driver and pool."""
        names = defaultdict(set)
        for claim in yielding(list(self._view.all(RESOURCE_CLAIM))):
            for each in claim.allocated or ():
                names[each.driver, each.pool].add(each.device)
        return dict(names)

    def _amounts_of(self, device: AllocatedDevice) -> Amounts:
        amounts: dict[str, int] = {}
        for resource, supply in self._supplies.items():
            unit, seen = amounts_per_unit(resource), set()
            for (record, flags), counter in supply.slices.get((device.driver, device.pool), ()):
                if counter in seen or device.device not in record.devices:
                    continue
                if flags[record.devices.index(device.device)]:
                    seen.add(counter)
                    value = record.counter_of(device.device, counter) if counter else 1
                    amounts[resource] = amounts.get(resource, 0) + ceil((value or 0) * unit)
        return amounts

    @cached_property
    def _supplies(self) -> Mapping[str, _Supply]:
        """The supply of each resource that is not unknown."""
        found = {}
        for resource in sorted(self._classes) if self._watches_slices else ():
            with suppress(_Unknown):
                found[resource] = self._supply_of(resource)
        return found

    def _supply_of(self, resource: str) -> _Supply:
        supply, unit = _Supply(Counter(), {}), amounts_per_unit(resource)
        whole: dict[str, _Matching] = {}
        cards: dict[tuple[str, str, str], str] = {}  # the node, by driver, pool and counter
        for name, mapping in self._classes[resource].items():
            if mapping.by_capacity:
                raise _Unknown
            for source in mapping.counters:
                for each in self._partitions(name, source):
                    pool = each.record.driver, each.record.pool
                    cards[*pool, source.name] = _node_of(each.record)
                    supply.slices.setdefault(pool, []).append((each, source.name))
            for each in () if mapping.counters else yielding(self._matching(name)):
                if other := whole.get(each.record.meta.name):
                    each = each._replace(flags=list(map(max, each.flags, other.flags)))
                whole[each.record.meta.name] = each
        for each in yielding(whole.values()):
            if _overlap(each):
                raise _Unknown
            supply.by_node[_node_of(each.record)] += sum(each.flags) * unit
            supply.slices.setdefault((each.record.driver, each.record.pool), []).append(
                (each, None)
            )
        for record in yielding(self._slices if cards else ()):
            for counter, value in record.shared_counters:
                if node := cards.get((record.driver, record.pool, counter)):
                    supply.by_node[node] += int(value * unit)
        self._add_device_plugins(resource, supply.by_node)
        if not any(supply.by_node.values()):
            raise _Unknown
        return supply

    def _add_device_plugins(self, resource: str, by_node: Counter[str]) -> None:
        """Count the nodes that list the resource, or one that is charged as it, as allocatable."""
        names = {resource, *(name for name, to in self._charged_as.items() if to == resource)}
        for node in yielding(list(self._view.all(NODE))):
            if listed := sum(node.allocatable.get(name, 0) for name in names):
                by_node[node.meta.name] = max(listed, by_node[node.meta.name])

    def _partitions(self, device_class: str, source: CounterSource) -> Iterator[_Matching]:
        for each in yielding(self._matching(device_class, (source.selector,))):
            if each.record.driver == source.driver and (COUNTERS, source.name) in each.record.paths:
                yield each

    @cached_property
    def _slices(self) -> Sequence[ResourceSlice]:
        """The slices of each pool's newest generation. While it is incomplete, those that exist."""
        records, newest = list(self._view.all(RESOURCE_SLICE)), dict[tuple[str, str], int]()
        for each in yielding(records):
            pool = each.driver, each.pool
            newest[pool] = max(each.generation, newest.get(pool, each.generation))
        return [e for e in yielding(records) if e.generation == newest[e.driver, e.pool]]

    def _matching(self, device_class: str, selectors: tuple[str, ...] = ()) -> list[_Matching]:
        """Return the slices with a device of a class that satisfies these selectors too."""
        found = self._view.get(DEVICE_CLASS, ("", device_class))
        if found is None or not self._watches_slices:
            return []
        texts = (*found.selectors, *selectors)
        if texts not in self._matches:
            judge = _Judge(texts)
            judged = (_Matching(each, judge.flags(each)) for each in yielding(self._slices))
            self._matches[texts] = [each for each in judged if any(each.flags)]
        return self._matches[texts]


class _Judge:
    """Evaluates selectors once for all the slices that they cannot tell apart."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._expressions = [_compiled(text) for text in yielding(texts)]
        self._reads = Reads(
            entry for each in self._expressions for entry in each.selector.reads.entries.items()
        )
        self._budget, self._flags = Budget(_MOST_STEPS), dict[Excerpt, Sequence[bool]]()

    def flags(self, record: ResourceSlice) -> Sequence[bool]:
        excerpt = self._reads.excerpt(record)
        if excerpt not in self._flags:
            columns = (each if len(each) > 1 else repeat(each[0]) for each in excerpt.columns)
            devices = zip(range(excerpt.devices), *columns, strict=False)
            self._flags[excerpt] = [self._accepts(excerpt, values) for _, *values in devices]
        return self._flags[excerpt]

    def _accepts(self, excerpt: Excerpt, values: Sequence[str | None]) -> bool:
        row = tuple((path, v) for path, v in zip(excerpt.paths, values, strict=True) if v)
        for expression in self._expressions:
            try:
                outcome = expression.judge(row, self._budget).outcome
            except OverBudget:
                raise _Unknown from None
            if outcome is Outcome.UNJUDGED:
                raise _Unknown
            if outcome is not Outcome.MATCH:
                return False
        return True


@lru_cache(maxsize=128)  # Every scrape asks about the same DeviceClasses.
def _compiled(text: str) -> Expression:
    return Expression(text)


def _node_of(record: ResourceSlice) -> str:
    if not record.node:
        raise _Unknown
    return record.node


def _overlap(matching: _Matching) -> bool:
    """Say whether a matching device can be shared, or draws on a counter that others do too."""
    record = matching.record
    return any(
        flag and (value == TRUE if path == SHAREABLE else value is not None)
        for path, column in zip(record.paths, record.columns, strict=True)
        if path == SHAREABLE or path[0] == COUNTERS
        for flag, value in zip(matching.flags, column.values * len(matching.flags), strict=False)
    )
