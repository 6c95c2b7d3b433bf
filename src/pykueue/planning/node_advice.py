"""Warnings about quota and nodes that disagree, with the figures of `top` and the alerts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from pykueue.api.kinds import NODE, RESOURCE_FLAVOR, TOPOLOGY
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Node
from pykueue.api.selectors import has_labels
from pykueue.engine.engine import Engine
from pykueue.explain.capacity import FlavorNodes, nodes_by_flavor, usable_capacity, why_unusable
from pykueue.explain.published_devices import PublishedDevices
from pykueue.planning.advice import Advice
from pykueue.planning.phrases import few, some


class NodesAndQuota:
    """The nodes and the nominal quota of each flavor, as they are when this is created."""

    def __init__(self, engine: Engine) -> None:
        self._store, self._settings = engine.store, engine.settings
        devices = PublishedDevices(engine.store, engine.settings)
        self.nodes = {node.meta.name: devices.with_devices(node) for node in engine.store.all(NODE)}
        self._by_flavor = nodes_by_flavor(engine.store, devices)
        # The flavors whose quota is not for what a new Node's manifest shows.
        self._unlisted: set[str] = set()
        self._quota: Counter[tuple[str, str]] = Counter()
        self._owners: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for member in engine.scheduler.quota_nodes():
            for (flavor, resource), quota in member.quotas.items():
                found = self._by_flavor.get(flavor)
                if usable_capacity(self._by_flavor, flavor, resource, self._settings) is not None:
                    self._quota[flavor, resource] += quota.nominal
                    self._owners[flavor].add((member.kind, member.name))
                if found and (found.is_provisioned or devices.stand_for(resource)):
                    self._unlisted.add(flavor)
        # The flavors that have quota for a resource on a node, by the resource and the node's name.
        self._counted_by: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for flavor, resource in sorted(+self._quota):
            counted_by = self._counted_by[resource]
            for node in _all(self._by_flavor[flavor]):
                if node.allocatable.get(resource):
                    counted_by[node.meta.name] = (*counted_by.get(node.meta.name, ()), flavor)

    def advice(self) -> Iterator[Advice]:
        """Yield the warnings about the cluster as it stands."""
        if self.nodes:  # The files may simply leave the nodes out.
            yield from self._quota_above_nodes()
            yield from self._nodes_in_several_flavors()
            yield from self._nodes_without_a_level()

    def changes_since(self, before: "NodesAndQuota") -> Iterator[str]:
        """Yield the warnings about nodes that were added or enlarged."""
        new = [node for name, node in self.nodes.items() if name not in before.nodes]
        if unready := [node.meta.name for node in new if not node.ready]:
            yield (
                f"nothing can start on {some(unready, 'new node')} without the condition Ready. "
                "To plan with them, give each status.conditions: [{type: Ready, status: 'True'}]"
            )
        if empty := [node.meta.name for node in new if not node.allocatable]:
            yield f"nothing fits on {some(empty, 'new node')} without status.allocatable"
        yield from self._nodes_without_quota(new)
        for flavor, nodes in sorted(self._by_flavor.items()):
            resources = [resource for name, resource in sorted(self._quota) if name == flavor]
            # Where there are devices, they are what a flavor's quota is about.
            for resource in [each for each in resources if "/" in each] or resources:
                total, quota = _total(nodes, resource), self._quota[flavor, resource]
                earlier = before._by_flavor.get(flavor)
                if earlier and total > max(quota, _total(earlier, resource)):
                    yield (
                        f"the nodes of flavor {flavor} grow to {_amount(resource, total)}, but its "
                        f"quota adds up to {format_amount(resource, quota)}. No queue can use the "
                        f"other {format_amount(resource, total - quota)} until it gets more quota"
                    )

    def _nodes_without_quota(self, nodes: Iterable[Node]) -> Iterator[str]:
        """Warn of nodes that no flavor with quota counts, or not with their devices."""
        lacking: defaultdict[str, list[str]] = defaultdict(list)
        excused = {n.meta.name for each in self._unlisted for n in _all(self._by_flavor[each])}
        for node in (each for each in nodes if each.meta.name not in excused):
            name = node.meta.name
            had = [each for each in self._counted_by if node.allocatable.get(each)]
            missed = [each for each in had if name not in self._counted_by[each]]
            if node.allocatable and len(missed) == len(had):
                lacking["no flavor with quota selects"].append(name)
            elif devices := [each for each in missed if "/" in each]:
                lacking[f"no flavor has quota for the {few(devices)} of"].append(name)
        for cause, names in lacking.items():
            yield f"{cause} {some(names, 'new node')}. Check their labels and the nodeLabels"

    def _quota_above_nodes(self) -> Iterator[Advice]:
        for (name, resource), quota in sorted(self._quota.items()):
            nodes, flavor = self._by_flavor[name], self._store.get(RESOURCE_FLAVOR, ("", name))
            usable = nodes.usable.get(resource, 0)
            if flavor is None or quota <= usable:
                continue
            total, have = (format_amount(resource, n) for n in (_total(nodes, resource), usable))
            if nodes.unusable.get(resource):
                reasons = (why_unusable(node, flavor) for node in nodes.unusable_nodes)
                states = " or ".join(sorted({reason.phrase for reason in reasons if reason}))
                have = f"{total}, of which only {have} can be used: the rest is {states}"
            result = "pods will be admitted that cannot run"
            if flavor.topology:
                result = "work will wait for nodes although its queue has quota"
            yield Advice(
                f"quota for {resource} in flavor {name} adds up to "
                f"{format_amount(resource, quota)}, but its nodes have {have}. Until there are "
                f"more, {result}",
                self._about([name]),
            )

    def _nodes_in_several_flavors(self) -> Iterator[Advice]:
        """Warn once for each set of flavors whose quotas for a resource rest on the same nodes."""
        shared: dict[tuple[str, ...], tuple[str, list[str]]] = {}
        for resource in sorted(self._counted_by, key=lambda each: ("/" not in each, each)):
            for node, flavors in self._counted_by[resource].items():
                if len(flavors) > 1 and shared.setdefault(flavors, (resource, []))[0] == resource:
                    shared[flavors][1].append(node)
        for flavors, (resource, nodes) in sorted(shared.items()):
            quota = sum(self._quota[flavor, resource] for flavor in flavors)
            usable = {
                n.meta.name: n for each in flavors for n in self._by_flavor[each].usable_nodes
            }
            total = sum(node.allocatable.get(resource, 0) for node in usable.values())
            yield Advice(
                f"flavors {few(flavors)} count the same {some(nodes, 'node')}. Their quota adds up "
                f"to {_amount(resource, quota)}, and together they have "
                f"{format_amount(resource, total)} usable. Should their nodeLabels differ?",
                self._about(flavors),
            )

    def _nodes_without_a_level(self) -> Iterator[Advice]:
        for flavor in self._store.all(RESOURCE_FLAVOR):
            topology = self._store.get(TOPOLOGY, ("", flavor.topology or ""))
            if topology is None:
                continue
            labelled = (n.meta for n in self.nodes.values())
            lacks = {
                meta.name: missing
                for meta in labelled
                if has_labels(meta.labels, flavor.node_labels)
                and (missing := [level for level in topology.levels if level not in meta.labels])
            }
            if lacks:
                name, levels = flavor.meta.name, few(chain.from_iterable(lacks.values()))
                about = {("ResourceFlavor", name), ("Topology", topology.meta.name)}
                yield Advice(
                    f"flavor {name} cannot use {some(lacks, 'node')} without a label for each "
                    f"level of its Topology: {levels}",
                    frozenset(about | {("Node", each) for each in lacks}),
                )

    def _about(self, flavors: Iterable[str]) -> frozenset[tuple[str, str]]:
        """Return the flavors, their nodes, and the queues and cohorts that have quota in them."""
        about: set[tuple[str, str]] = set()
        for flavor in flavors:
            about |= {("ResourceFlavor", flavor), *self._owners[flavor]}
            about.update(("Node", node.meta.name) for node in _all(self._by_flavor[flavor]))
        return frozenset(about)


def _all(nodes: FlavorNodes) -> tuple[Node, ...]:
    return *nodes.usable_nodes, *nodes.unusable_nodes


def _total(nodes: FlavorNodes, resource: str) -> int:
    return nodes.usable.get(resource, 0) + nodes.unusable.get(resource, 0)


def _amount(resource: str, amount: int) -> str:
    return f"{format_amount(resource, amount)} {resource}"
