"""One flavor's nodes as a tree of domains, with their free capacity in arrays.

A domain is its position in its level. Every level is sorted by label values, so the descendants of
a domain are a range, and the lower position wins a tie. Nodes that cannot take pods stay in the
tree with no room: only a node that comes, goes or moves calls for a new tree.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import mul, sub
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.topology_assignment import DomainValues
from pykueue.scheduling.topology.expected_binding import Columns, free_after_binding
from pykueue.scheduling.topology.node_usage import Account, FlavorDomain, NodeUsage
from pykueue.scheduling.topology.request import NodeFilter

# Users choose resource names and selectors, so what is kept for them needs a bound.
MAX_COLUMNS = 64
MAX_NODE_FILTERS = 64


class NodeMatches(NamedTuple):
    """What a filter makes of each node."""

    allowed: bytearray
    exclusions: dict[int, str]

    def record(self, position: int, reason: str | None) -> None:
        self.allowed[position] = reason is None
        if reason is None:
            self.exclusions.pop(position, None)
        else:
            self.exclusions[position] = reason


def path_of(
    node: Node | None, flavor: ResourceFlavor | None, levels: DomainValues
) -> DomainValues | None:
    """None for a node that is not the flavor's, or lacks the label of a level."""
    if not node or not flavor or not flavor.node_labels.items() <= node.meta.labels.items():
        return None
    try:
        return tuple(map(node.meta.labels.__getitem__, levels))
    except KeyError:
        return None


class DomainTree:
    def __init__(
        self,
        flavor: str,
        levels: DomainValues,
        usage: NodeUsage,
        flavors: Mapping[str, ResourceFlavor],
    ) -> None:
        self.flavor, self.levels, self.lowest = flavors[flavor], levels, len(levels) - 1
        self.ends_at_hostname = levels[-1] == names.HOSTNAME_LABEL
        self.named_levels = levels[-1:] if self.ends_at_hostname else levels
        self._usage, self._flavors = usage, flavors
        paths = ((path_of(node, self.flavor, levels), name) for name, node in usage.nodes.items())
        sorted_nodes = sorted((path, name) for path, name in paths if path is not None)
        self.node_names = [name for _, name in sorted_nodes]
        self._positions: dict[Hashable, int] = {name: i for i, name in enumerate(self.node_names)}
        # By level, where each domain's children begin, and then where the last one's end.
        self.starts = _starts([path for path, _ in sorted_nodes], len(levels))
        self._columns: dict[tuple[str, bool], list[int]] = {}
        self._matches: dict[NodeFilter, NodeMatches] = {}
        self._labelled: dict[str, dict[str, list[int]]] = {}
        self._overlaps: dict[tuple[str, DomainValues], dict[DomainValues, set[int]]] = {}
        self._domains_by_leaf: dict[int, set[Hashable]] = {}  # by leaf
        self._expected_usage: dict[int, Columns] = {}  # by leaf: what the pods of Areas will take
        self._stale_nodes: set[int] = set()
        self._stale_leaves: set[int] = set()
        for flavor_domain in usage.totals[Account.DOMAIN_SLOTS]:
            self.mark_stale(Account.DOMAIN_SLOTS, flavor_domain)

    # Shape

    def width(self, level: int) -> int:
        return len(self.starts[level]) - 1

    def children(self, level: int, domain: int) -> range:
        """Those of a leaf are nodes."""
        return range(self.starts[level][domain], self.starts[level][domain + 1])

    def leaves(self, level: int, domain: int) -> range:
        start, stop = domain, domain + 1
        for starts in self.starts[level : self.lowest]:
            start, stop = starts[start], starts[stop]
        return range(start, stop)

    def nodes(self, leaves: range) -> range:
        return range(self.starts[-1][leaves.start], self.starts[-1][leaves.stop])

    def parent(self, level: int, domain: int) -> int:
        return bisect_right(self.starts[level - 1], domain) - 1

    def ancestor(self, leaf: int, level: int) -> int:
        for below in range(self.lowest, level, -1):
            leaf = self.parent(below, leaf)
        return leaf

    def leaf_of(self, position: int) -> int:
        return self.parent(self.lowest + 1, position)

    def node(self, position: int) -> Node:
        return self._usage.nodes[self.node_names[position]]

    def label(self, position: int, key: str) -> str | None:
        return self.node(position).meta.labels.get(key)

    def values(self, leaf: int, levels: Iterable[str]) -> DomainValues:
        labels = self.node(self.starts[-1][leaf]).meta.labels
        return tuple([labels[level] for level in levels])

    def find_leaf(self, values: DomainValues) -> int | None:
        """The leaf that an assignment names."""
        if self.ends_at_hostname:
            leaves = map(
                self.leaf_of, self._positions_of(self._usage.node_names_by_host.get(values[0], ()))
            )
            return min(leaves, default=None)
        return min(
            self._leaves_in(FlavorDomain(self.flavor.meta.name, self.levels, values)), default=None
        )

    def nodes_labelled(self, label: str, values: Iterable[str]) -> list[int]:
        """The nodes that have one of these values for a label."""
        if label not in self._labelled:
            index = self._labelled[label] = defaultdict(list)
            for position in range(len(self.node_names)):
                if (value := self.label(position, label)) is not None:
                    index[value].append(position)
        return [position for value in values for position in self._labelled[label].get(value, ())]

    # Changes

    def mark_stale(self, account: Account, where: Hashable) -> bool:
        """The ledger has changed there. Returns whether that is in this tree."""
        if isinstance(where, FlavorDomain):
            leaves = self._leaves_in(where)
            for leaf in leaves:
                self._domains_by_leaf.setdefault(leaf, set()).add(where)
            self._stale_leaves |= leaves
            return bool(leaves)
        nodes = (
            self._usage.node_names_by_host.get(where, ())
            if account is Account.HOST_SLOTS
            else (where,)
        )
        positions = self._positions_of(nodes)
        self._stale_nodes.update(positions)
        return bool(positions)

    def update_node(self, old: Node, new: Node) -> bool:
        """Take in a change to a node that stays in its leaf. False if a new tree is needed."""
        if old.meta.labels != new.meta.labels:
            if self._overlaps:
                return False
            self._labelled.clear()
        position = self._positions[new.meta.name]
        self._stale_nodes.add(position)
        for node_filter, matches in self._matches.items():
            matches.record(position, node_filter.exclusion_reason(new))
        return True

    def refresh(self) -> set[int]:
        """Bring the arrays up to date. Returns the leaves that have changed since the last time."""
        for (resource, empty), column in self._columns.items():
            for position in self._stale_nodes:
                column[position] = self._usage.free(self.node_names[position], resource, empty)
        leaves = self._stale_leaves | set(map(self.leaf_of, self._stale_nodes))
        self._stale_nodes, self._stale_leaves = set(), set()
        for leaf in leaves & self._domains_by_leaf.keys():
            self._update_expected_usage(leaf)
        return leaves

    def _update_expected_usage(self, leaf: int) -> None:
        """The pods of an Area that overlaps several leaves count in each, as they may go to any."""
        nodes = self.children(self.lowest, leaf)
        window = slice(nodes.start, nodes.stop)
        unbound = [
            (shape, count)
            for domain in self._domains_by_leaf[leaf]
            for (shape, _), count in self._usage.shapes_by_domain.get(domain, {}).items()
        ]
        resources = {resource for shape, _ in unbound for resource, _ in shape.requests}
        free = {resource: self._column(resource, empty=False)[window] for resource in resources}
        left = free_after_binding(
            unbound, free, lambda node_filter: self.matches(node_filter).allowed[window]
        )
        self._expected_usage[leaf] = {name: list(map(sub, free[name], left[name])) for name in free}
        if not unbound:
            del self._domains_by_leaf[leaf], self._expected_usage[leaf]

    # Capacity

    def matches(self, node_filter: NodeFilter) -> NodeMatches:
        matches = self._matches.pop(node_filter, None)
        if matches is None:
            matches = NodeMatches(bytearray(len(self.node_names)), {})
            for position, name in enumerate(self.node_names):
                matches.record(position, node_filter.exclusion_reason(self._usage.nodes[name]))
            if len(self._matches) >= MAX_NODE_FILTERS:
                del self._matches[next(iter(self._matches))]
        self._matches[node_filter] = matches
        return matches

    def free(self, resource: str, empty: bool, matches: NodeMatches, nodes: range) -> Sequence[int]:
        """For each node of some leaves, what pods that pass the sieve can have, or less than 0."""
        window = slice(nodes.start, nodes.stop)
        free = self._column(resource, empty)[window]
        if self._expected_usage and nodes and not empty:
            for leaf in range(self.leaf_of(nodes[0]), self.leaf_of(nodes[-1]) + 1):
                if leaf in self._expected_usage and (
                    taken := self._expected_usage[leaf].get(resource)
                ):
                    start = self.starts[-1][leaf] - nodes.start
                    of_leaf = slice(start, start + len(taken))
                    free[of_leaf] = map(sub, free[of_leaf], taken)
        return list(map(mul, free, matches.allowed[window]))

    def _column(self, resource: str, empty: bool) -> list[int]:
        column = self._columns.get((resource, empty))
        if column is None:
            if len(self._columns) >= MAX_COLUMNS:
                self._columns.clear()
            column = [self._usage.free(name, resource, empty) for name in self.node_names]
            self._columns[resource, empty] = column
        return column

    def _positions_of(self, nodes: Iterable[Hashable]) -> list[int]:
        return [self._positions[name] for name in nodes if name in self._positions]

    def _leaves_in(self, flavor_domain: FlavorDomain) -> set[int]:
        """One leaf, unless the Area is another flavor's or was drawn by an earlier Topology."""
        scope = flavor_domain.flavor, flavor_domain.levels
        if scope not in self._overlaps:
            overlaps: dict[DomainValues, set[int]] = defaultdict(set)
            for position in range(len(self.node_names)):
                path = path_of(
                    self.node(position),
                    self._flavors.get(flavor_domain.flavor),
                    flavor_domain.levels,
                )
                if path is not None:
                    overlaps[path].add(self.leaf_of(position))
            # The index is stored only when complete. A trial gets here through `mark_stale`, and
            # the tree outlives an exception in that.
            self._overlaps[scope] = overlaps
        return self._overlaps[scope].get(flavor_domain.values, set())


def _starts(paths: Sequence[DomainValues], depth: int) -> list[list[int]]:
    starts: list[list[int]] = []
    for length in range(depth, 0, -1):
        paths = [path[:length] for path in paths]
        firsts = [i for i, path in enumerate(paths) if i == 0 or path != paths[i - 1]]
        starts.insert(0, [*firsts, len(paths)])
        paths = [paths[i] for i in firsts]
    return starts
