"""One flavor's nodes as a tree of domains, with their free resources in arrays.

The problem. Placement adds up free capacity over thousands of nodes. A tree of Python objects
would make that a slow walk, so this tree is a few flat lists.

The approach. The nodes are sorted by their label values, from the widest level down. A node or a
domain is then just its position in its level, and the children of a domain are a range of the next
level. `starts[level][domain]` is where that range begins. Level 0 is the widest, the domains of the
lowest level are called leaves, and the children of a leaf are nodes. With the levels block and
rack:

    node_names   a  b  c  d     starts[1] = [0, 2, 3, 4]   rack 0 has nodes 0 and 1, and so on
    rack         r1 r1 r2 r1    starts[0] = [0, 2, 3]      block 0 has racks 0 and 1
    block        b1 b1 b1 b2

The two racks called r1 are different domains, because their blocks differ. Where the search finds
a tie, the lower position wins, which is the domain whose label values sort first.

For each resource that is asked about, the tree keeps a column with the free amount of every node.
For each `NodeFilter`, it keeps which nodes pass. `free` multiplies a slice of the one by the other.

If the lowest level is wider than a node, a vacant slot names a leaf, and nobody knows yet which
node its pod will get. The tree guesses that with `expected_binding`, and `free` subtracts the
guess.

Invariants:

- The structure never changes. A node that cannot take pods stays in the tree with no capacity, and
  a node that comes, goes or changes its domain calls for a new tree.
- The columns and the guesses are true only after `refresh`. `mark_stale` notes what has changed
  since, and `FlavorTrees` calls both.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import mul, sub
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.node_health import NodeExclusion
from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import sorted_in_turns, spans, yielding
from pykueue.scheduling.topology.expected_binding import Columns, free_after_binding
from pykueue.scheduling.topology.node_usage import Account, FlavorDomain, NodeUsage
from pykueue.scheduling.topology.request import NodeFilter

# Users choose resource names and selectors, so what is kept for them needs a bound.
MAX_COLUMNS = 64
MAX_NODE_FILTERS = 64


class NodeMatches(NamedTuple):
    """Which nodes of a tree pass one `NodeFilter`, by position."""

    # 1 for a node that passes and 0 for any other, so that a column can be multiplied by it.
    allowed: bytearray
    # Why each of the other nodes does not pass.
    exclusions: dict[int, NodeExclusion]
    # How many nodes each reason excludes.
    reasons: Counter[NodeExclusion]

    def record(self, position: int, reason: NodeExclusion | None) -> None:
        """Set why a node is excluded, or None if it passes."""
        self.allowed[position] = reason is None
        if earlier := self.exclusions.pop(position, None):
            self.reasons[earlier] -= 1
            if not self.reasons[earlier]:
                del self.reasons[earlier]
        if reason:
            self.exclusions[position] = reason
            self.reasons[reason] += 1


def path_of(
    node: Node | None, flavor: ResourceFlavor | None, levels: DomainValues
) -> DomainValues | None:
    """Return the node's label value for each level.

    Return None if the node is not one of the flavor's, or lacks the label of a level.
    """
    if not node or not flavor or not flavor.node_labels.items() <= node.meta.labels.items():
        return None
    try:
        return tuple(map(node.meta.labels.__getitem__, levels))
    except KeyError:
        return None


class DomainTree:
    """The nodes that have a flavor's labels and a label for each level of its Topology."""

    def __init__(
        self,
        flavor: str,
        levels: DomainValues,
        usage: NodeUsage,
        flavors: Mapping[str, ResourceFlavor],
    ) -> None:
        self.flavor, self.levels, self.lowest = flavors[flavor], levels, len(levels) - 1
        self.ends_at_hostname = levels[-1] == names.HOSTNAME_LABEL
        # The levels by which a topology assignment names a leaf.
        self.named_levels = levels[-1:] if self.ends_at_hostname else levels
        self._usage, self._flavors = usage, flavors
        found = (
            (path, name)
            for name, node in yielding(usage.nodes.items())
            if (path := path_of(node, self.flavor, levels)) is not None
        )
        # By position, each node's name and its label value for each level.
        self.node_names: list[str] = []
        self.paths: list[DomainValues] = []
        self._positions: dict[Hashable, int] = {}
        for position, (path, name) in enumerate(yielding(sorted_in_turns(found))):
            self.node_names.append(name)
            self.paths.append(path)
            self._positions[name] = position
        # For each level, where each domain's children begin, and lastly where the last one's end.
        self.starts = _starts(self.paths, len(levels))
        # The free amount of every node, by resource and the flag `empty`.
        self._columns: dict[tuple[str, bool], list[int]] = {}
        self._matches: dict[NodeFilter, NodeMatches] = {}
        self._most_listed: dict[str, int | None] = {}
        # The positions of the nodes, by label key and value.
        self._labelled: dict[str, dict[str, list[int]]] = {}
        # By the flavor and levels of a FlavorDomain, and then its values: the leaves that have one
        # of its nodes.
        self._overlaps: dict[tuple[str, DomainValues], dict[DomainValues, set[int]]] = {}
        # For each leaf, the FlavorDomains whose vacant slots may fall on its nodes.
        self._domains_by_leaf: dict[int, set[Hashable]] = {}
        # For each such leaf, what the pods of those slots are expected to take on each node.
        self._expected_usage: dict[int, Columns] = {}
        self._stale_nodes: set[int] = set()
        self._stale_leaves: set[int] = set()
        for flavor_domain in yielding(usage.totals[Account.DOMAIN_SLOTS]):
            self.mark_stale(Account.DOMAIN_SLOTS, flavor_domain)

    # Structure

    def width(self, level: int) -> int:
        """Return the number of domains in a level."""
        return len(self.starts[level]) - 1

    def children(self, level: int, domain: int) -> range:
        """Return the domains one level down, or for a leaf its nodes."""
        return range(self.starts[level][domain], self.starts[level][domain + 1])

    def leaves(self, level: int, domain: int) -> range:
        """Return the leaves under a domain."""
        start, stop = domain, domain + 1
        for starts in self.starts[level : self.lowest]:
            start, stop = starts[start], starts[stop]
        return range(start, stop)

    def nodes(self, leaves: range) -> range:
        """Return the positions of the nodes in some leaves."""
        return range(self.starts[-1][leaves.start], self.starts[-1][leaves.stop])

    def parent(self, level: int, domain: int) -> int:
        return bisect_right(self.starts[level - 1], domain) - 1

    def ancestor(self, leaf: int, level: int) -> int:
        """Return the domain of a level that contains a leaf."""
        for below in range(self.lowest, level, -1):
            leaf = self.parent(below, leaf)
        return leaf

    def leaf_of(self, position: int) -> int:
        """Return the leaf that contains a node."""
        return self.parent(self.lowest + 1, position)

    def node(self, position: int) -> Node:
        return self._usage.nodes[self.node_names[position]]

    def label(self, position: int, key: str) -> str | None:
        return self.node(position).meta.labels.get(key)

    def values(self, leaf: int, levels: Iterable[str]) -> DomainValues:
        """Return a leaf's label values for some levels."""
        labels = self.node(self.starts[-1][leaf]).meta.labels
        return tuple([labels[level] for level in levels])

    def path(self, level: int, domain: int) -> DomainValues:
        """Return a domain's label values, from the widest level down to its own."""
        return self.paths[self.nodes(self.leaves(level, domain)).start][: level + 1]

    def find_leaf(self, values: DomainValues) -> int | None:
        """Return the leaf that a topology assignment names, or None if it is gone."""
        if self.ends_at_hostname:
            leaves = map(
                self.leaf_of, self._positions_of(self._usage.node_names_by_host.get(values[0], ()))
            )
            return min(leaves, default=None)
        return min(
            self._leaves_in(FlavorDomain(self.flavor.meta.name, self.levels, values)), default=None
        )

    def nodes_labelled(self, label: str, values: Iterable[str]) -> list[int]:
        """Return the positions of the nodes that have one of these values for a label."""
        if label not in self._labelled:
            index = defaultdict(list)
            for position in yielding(range(len(self.node_names))):
                if (value := self.label(position, label)) is not None:
                    index[value].append(position)
            self._labelled[label] = index
        labelled = self._labelled[label]
        return [position for value in yielding(values) for position in labelled.get(value, ())]

    # Changes

    def mark_stale(self, account: Account, where: Hashable) -> bool:
        """Note that the usage has changed in a location, and return whether it is in this tree."""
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

    def most_listed(self, resource: str) -> int | None:
        """Return the most of a resource that a node lists as allocatable, or None if none does."""
        if resource not in self._most_listed:
            nodes = (self._usage.nodes[name] for name in yielding(self.node_names))
            listed = (node.allocatable[resource] for node in nodes if resource in node.allocatable)
            self._most_listed[resource] = max(listed, default=None)
        return self._most_listed[resource]

    def update_node(self, old: Node, new: Node) -> bool:
        """Take in a change to a node that stays in its leaf, and return True.

        Return False if a new tree is needed, because new labels may have moved the node into or out
        of a FlavorDomain.
        """
        if old.meta.labels != new.meta.labels:
            if self._overlaps:
                return False
            self._labelled.clear()
        if old.allocatable != new.allocatable:
            self._most_listed.clear()
        position = self._positions[new.meta.name]
        self._stale_nodes.add(position)
        for node_filter, matches in self._matches.items():
            matches.record(position, node_filter.exclusion_reason(new))
        return True

    def refresh(self) -> set[int]:
        """Bring the free amounts up to date, and return the leaves in which they may differ."""
        leaves, nodes = self._stale_leaves, self._stale_nodes
        if not (leaves or nodes):
            return set()
        for position in yielding(nodes):
            name = self.node_names[position]
            for (resource, empty), column in self._columns.items():
                column[position] = self._usage.free(name, resource, empty)
            leaves.add(self.leaf_of(position))
        self._stale_nodes, self._stale_leaves = set(), set()
        for leaf in yielding(leaves & self._domains_by_leaf.keys()):
            self._update_expected_usage(leaf)
        return leaves

    def _update_expected_usage(self, leaf: int) -> None:
        """Guess anew which of a leaf's nodes the pods of vacant slots will take.

        A FlavorDomain that overlaps several leaves counts in full in each, since its pods may go to
        any of them.
        """
        nodes = self.children(self.lowest, leaf)
        window = slice(nodes.start, nodes.stop)
        unbound = [
            (shape, count)
            for domain in self._domains_by_leaf[leaf]
            for (shape, _), count in self._usage.shapes_by_domain.get(domain, {}).items()
        ]
        resources = {resource for shape, _ in unbound for resource, _ in shape.requests}
        free = {resource: self.column(resource, empty=False)[window] for resource in resources}
        left = free_after_binding(
            unbound, free, lambda node_filter: self.matches(node_filter).allowed[window]
        )
        self._expected_usage[leaf] = {name: list(map(sub, free[name], left[name])) for name in free}
        if not unbound:
            del self._domains_by_leaf[leaf], self._expected_usage[leaf]

    # Capacity

    def matches(self, node_filter: NodeFilter) -> NodeMatches:
        """Return which nodes pass a filter. The results that were used most recently are kept."""
        matches = self._matches.pop(node_filter, None)
        if matches is None:
            matches = NodeMatches(bytearray(len(self.node_names)), {}, Counter())
            for position, name in enumerate(yielding(self.node_names)):
                matches.record(position, node_filter.exclusion_reason(self._usage.nodes[name]))
            if len(self._matches) >= MAX_NODE_FILTERS:
                del self._matches[next(iter(self._matches))]
        self._matches[node_filter] = matches
        return matches

    def free(self, resource: str, empty: bool, matches: NodeMatches, nodes: range) -> Sequence[int]:
        """Return the free amount of a resource on each node in `nodes`.

        The amount is 0 for a node that `matches` excludes, and negative for one that is
        overcommitted.
        """
        window = slice(nodes.start, nodes.stop)
        free = self.column(resource, empty)[window]
        if self._expected_usage and nodes and not empty:
            for leaf in yielding(range(self.leaf_of(nodes[0]), self.leaf_of(nodes[-1]) + 1)):
                if leaf in self._expected_usage and (
                    taken := self._expected_usage[leaf].get(resource)
                ):
                    # The first and the last leaf may reach beyond `nodes`.
                    start = self.starts[-1][leaf] - nodes.start
                    of_leaf = slice(max(0, start), start + len(taken))
                    free[of_leaf] = map(sub, free[of_leaf], taken[max(0, -start) :])
        return list(map(mul, free, matches.allowed[window]))

    def column(self, resource: str, empty: bool) -> list[int]:
        """Return the tree's own list of each node's free amount, as `NodeUsage.free` counts it."""
        column = self._columns.get((resource, empty))
        if column is None:
            if len(self._columns) >= MAX_COLUMNS:
                self._columns.clear()
            column, free = [], self._usage.free
            for span in spans(range(len(self.node_names))):
                column += [free(self.node_names[at], resource, empty) for at in span]
            self._columns[resource, empty] = column
        return column

    def _positions_of(self, nodes: Iterable[Hashable]) -> list[int]:
        return [self._positions[name] for name in nodes if name in self._positions]

    def _leaves_in(self, flavor_domain: FlavorDomain) -> set[int]:
        """Return the leaves that have a node of a FlavorDomain.

        That is one leaf, unless the domain is another flavor's or comes from an earlier Topology.
        """
        scope = flavor_domain.flavor, flavor_domain.levels
        if scope not in self._overlaps:
            overlaps: dict[DomainValues, set[int]] = defaultdict(set)
            for position in yielding(range(len(self.node_names))):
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
    """Return `DomainTree.starts` for the sorted paths of the nodes, working up from the leaves."""
    starts: list[list[int]] = []
    for length in range(depth, 0, -1):
        firsts = [
            at
            for span in spans(range(len(paths)))
            for at in span
            if at == 0 or paths[at][:length] != paths[at - 1][:length]
        ]
        starts.insert(0, [*firsts, len(paths)])
        paths = [paths[at] for at in firsts]
    return starts
