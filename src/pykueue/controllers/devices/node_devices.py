"""Shows the devices of DRA to topology-aware scheduling, as if nodes listed them as allocatable.

Placement pins each pod to a node or a domain. If it went by cpu alone, it would put more pods on a
node than that has GPUs for, and they would hold their quota and never start. So the scheduler's
copy of a node lists how many devices of each mapped DeviceClass it publishes, and its copy of a pod
requests as many as its ResourceClaims have. The resource has Kubernetes' own name for a class.

The count must never keep out a pod that kube-scheduler could place, so every doubt is settled
towards more room:

- Only the selectors of the class are applied, and not those of a request.
- Partitions that overlap are all counted, and so is a pool that is incomplete.
- A class is not counted at all if some of its devices can be shared, or belong to no single node.
- A ResourceClaim that pods share counts for none of them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any, TypeAlias

from pykueue.api.kinds import (
    DEVICE_CLASS,
    NODE,
    POD,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    TOPOLOGY,
    AnyKind,
)
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.devices import class_resource
from pykueue.api.records.meta import Record, same_but_for_meta
from pykueue.api.records.resource_slices import ResourceSlice
from pykueue.api.settings import Settings
from pykueue.controllers.devices.extended_resources import ExtendedResources
from pykueue.controllers.devices.held_devices import pods_with
from pykueue.controllers.devices.inventory_tally import Budget, Expression, Tally
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View

_Changed: TypeAlias = Iterator[tuple[AnyKind, Record]]

_SLICES_BY_NODE = Index(RESOURCE_SLICE, lambda each: [each.node])
_NO_NODE = ""


class NodeDevices:
    """The devices of each node, by class. It does nothing while the cluster has no Topology."""

    def __init__(self, settings: Settings, extended: ExtendedResources, view: View) -> None:
        self._mappings, self._extended, self._view = settings.device_mappings, extended, view
        self._is_enabled = bool(self._mappings) and settings.enabled("TopologyAwareScheduling")
        self._selectors: dict[str, list[Expression]] = {}  # of the classes that are counted
        self._by_node: dict[str, Amounts] = {}
        # For each class that is not to be counted, the nodes whose slices are the reason.
        self._uncounted: dict[str, set[str]] = {}

    def added_to(self, record: Record | None) -> Record | None:
        """Return the scheduler's copy of a record, which differs only for nodes and pods."""
        if not self._selectors:
            return record
        if isinstance(record, Node):
            # A count of 0 tells placement that the class is counted, though not published here.
            published = self._by_node.get(record.meta.name, EMPTY)
            classes = (each for each in self._selectors if each not in self._uncounted)
            counted = {each: published.get(each, 0) for each in classes}
            return record._replace(allocatable={**record.allocatable, **counted})
        if isinstance(record, Pod) and (taken := self._taken_by(record)):
            return record._replace(requests={**record.requests, **taken})
        return record

    def changed(self, kind: AnyKind, old: Any, new: Any) -> list[tuple[AnyKind, Record]]:
        """Take in a change that the store already shows, and return those whose copy it changes."""
        if not self._is_enabled:
            return []
        if kind is RESOURCE_SLICE and self._selectors:
            return list(self._recount({each.node for each in (old, new) if each}))
        if kind is RESOURCE_CLAIM and self._selectors and not same_but_for_meta(old, new):
            return [(POD, pod) for pod in pods_with(new or old, self._view)]
        if kind is DEVICE_CLASS and not same_but_for_meta(old, new):
            return list(self._start_afresh())
        if kind is TOPOLOGY and not (old and new) and len(self._view.all(TOPOLOGY)) == bool(new):
            return list(self._start_afresh())
        return []

    def _start_afresh(self) -> _Changed:
        view, was_counting = self._view, bool(self._selectors)
        classes = view.all(DEVICE_CLASS) if view.all(TOPOLOGY) else ()
        self._selectors = {
            class_resource(each.meta.name): [Expression(text) for text in each.selectors]
            for each in classes
            if each.meta.name in self._mappings
        }
        if not (self._selectors or was_counting):
            return
        self._by_node, self._uncounted = {}, {}
        for name in yielding({each.node: None for each in yielding(view.all(RESOURCE_SLICE))}):
            self._count(name)
        yield from ((NODE, node) for node in yielding(view.all(NODE)))
        for pod in yielding(view.all(POD)):
            if pod.resource_claims or any("/" in resource for resource in pod.requests):
                yield POD, pod

    def _recount(self, names: Iterable[str]) -> _Changed:
        before = set(self._uncounted)
        changed = [name for name in sorted(names) if self._count(name)]
        if before != self._uncounted.keys():
            changed = [node.meta.name for node in yielding(self._view.all(NODE))]
        nodes = (self._view.get(NODE, ("", name)) for name in yielding(changed))
        return ((NODE, node) for node in nodes if node)

    def _count(self, node: str) -> bool:
        """Count the devices of one node, and return whether their numbers have changed."""
        # While a driver replaces a pool, the generation with more devices counts.
        generations: dict[tuple[str, str, int], list[ResourceSlice]] = {}
        for each in self._view.find(_SLICES_BY_NODE, node):
            generations.setdefault((each.driver, each.pool, each.generation), []).append(each)
        counts = {}
        for resource, expressions in yielding(self._selectors.items()):
            by_pool, is_countable = Counter[tuple[str, str]](), True
            for (driver, pool, _), slices in generations.items():
                tally = Tally(expressions, None, None)
                tally.update((), slices, Budget(inf))  # Only admins write a class's selectors.
                matches = tally.matches()
                by_pool[driver, pool] = max(by_pool[driver, pool], matches.count)
                is_countable &= not (matches.shareable or (matches.count and node == _NO_NODE))
            if total := by_pool.total():
                counts[resource] = total
            self._set_countable(resource, node, is_countable)
        has_changed = self._by_node.pop(node, {}) != counts
        if counts:
            self._by_node[node] = counts
        return has_changed

    def _set_countable(self, resource: str, node: str, is_countable: bool) -> None:
        reasons = self._uncounted.pop(resource, set())
        (reasons.discard if is_countable else reasons.add)(node)
        if reasons:
            self._uncounted[resource] = reasons

    def _taken_by(self, pod: Pod) -> Amounts:
        taken = Counter[str]()
        for resource, amount in pod.requests.items():
            if name := self._extended.class_of(resource):
                taken[class_resource(name)] += amount
        for entry in pod.resource_claims:
            key = pod.meta.namespace, entry.resource_claim or ""
            if entry.template and (claim := self._view.get(RESOURCE_CLAIM, key)):
                for request in claim.spec.requests:
                    taken[class_resource(request.device_class)] += claim.count_for(request)
        return dict(+taken)
