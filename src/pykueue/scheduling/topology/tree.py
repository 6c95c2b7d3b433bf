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
from pykueue.api.topology_assignment import Values
from pykueue.scheduling.topology.ask import NodeFilter
from pykueue.scheduling.topology.landing import Columns, land
from pykueue.scheduling.topology.ledger import Account, Area, Ledger

# Users choose resource names and selectors, so what is kept for them needs a bound.
MAX_COLUMNS = 64
MAX_SIEVES = 64


class Sieve(NamedTuple):
    """What a filter makes of each node."""

    allowed: bytearray
    objections: dict[int, str]

    def judge(self, position: int, objection: str | None) -> None:
        self.allowed[position] = objection is None
        if objection is None:
            self.objections.pop(position, None)
        else:
            self.objections[position] = objection


def path_of(node: Node | None, flavor: ResourceFlavor | None, levels: Values) -> Values | None:
    """None for a node that is not the flavor's, or lacks the label of a level."""
    if not node or not flavor or not flavor.node_labels.items() <= node.meta.labels.items():
        return None
    try:
        return tuple(map(node.meta.labels.__getitem__, levels))
    except KeyError:
        return None


class Tree:
    def __init__(
        self, flavor: str, levels: Values, ledger: Ledger, flavors: Mapping[str, ResourceFlavor]
    ) -> None:
        self.flavor, self.levels, self.lowest = flavors[flavor], levels, len(levels) - 1
        self.names_nodes = levels[-1] == names.HOSTNAME_LABEL
        self.named_levels = levels[-1:] if self.names_nodes else levels
        self._ledger, self._flavors = ledger, flavors
        paths = ((path_of(node, self.flavor, levels), name) for name, node in ledger.nodes.items())
        members = sorted((path, name) for path, name in paths if path is not None)
        self.names = [name for _, name in members]
        self._positions: dict[Hashable, int] = {name: i for i, name in enumerate(self.names)}
        # By level, where each domain's children begin, and then where the last one's end.
        self.starts = _starts([path for path, _ in members], len(levels))
        self._columns: dict[tuple[str, bool], list[int]] = {}
        self._sieves: dict[NodeFilter, Sieve] = {}
        self._labelled: dict[str, dict[str, list[int]]] = {}
        self._overlaps: dict[tuple[str, Values], dict[Values, set[int]]] = {}
        self._areas: dict[int, set[Hashable]] = {}  # by leaf
        self._landed: dict[int, Columns] = {}  # by leaf: what the pods of Areas will take
        self._stale_nodes: set[int] = set()
        self._stale_leaves: set[int] = set()
        for area in ledger.books[Account.AREA]:
            self.touch(Account.AREA, area)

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
        return self._ledger.nodes[self.names[position]]

    def label(self, position: int, key: str) -> str | None:
        return self.node(position).meta.labels.get(key)

    def values(self, leaf: int, levels: Iterable[str]) -> Values:
        labels = self.node(self.starts[-1][leaf]).meta.labels
        return tuple([labels[level] for level in levels])

    def find(self, values: Values) -> int | None:
        """The leaf that an assignment names."""
        if self.names_nodes:
            leaves = map(self.leaf_of, self._positions_of(self._ledger.hosts.get(values[0], ())))
            return min(leaves, default=None)
        return min(self._leaves_in(Area(self.flavor.meta.name, self.levels, values)), default=None)

    def labelled(self, label: str, values: Iterable[str]) -> list[int]:
        """The nodes that have one of these values for a label."""
        if label not in self._labelled:
            index = self._labelled[label] = defaultdict(list)
            for position in range(len(self.names)):
                if (value := self.label(position, label)) is not None:
                    index[value].append(position)
        return [position for value in values for position in self._labelled[label].get(value, ())]

    # Changes

    def touch(self, account: Account, where: Hashable) -> bool:
        """The ledger has changed there. Returns whether that is in this tree."""
        if isinstance(where, Area):
            leaves = self._leaves_in(where)
            for leaf in leaves:
                self._areas.setdefault(leaf, set()).add(where)
            self._stale_leaves |= leaves
            return bool(leaves)
        nodes = self._ledger.hosts.get(where, ()) if account is Account.HOST else (where,)
        positions = self._positions_of(nodes)
        self._stale_nodes.update(positions)
        return bool(positions)

    def absorb(self, old: Node, new: Node) -> bool:
        """Take in a change to a node that stays in its leaf. False if a new tree is needed."""
        if old.meta.labels != new.meta.labels:
            if self._overlaps:
                return False
            self._labelled.clear()
        position = self._positions[new.meta.name]
        self._stale_nodes.add(position)
        for nodes, sieve in self._sieves.items():
            sieve.judge(position, nodes.objection(new))
        return True

    def refresh(self) -> set[int]:
        """Bring the arrays up to date. Returns the leaves that have changed since the last time."""
        for (resource, empty), column in self._columns.items():
            for position in self._stale_nodes:
                column[position] = self._ledger.free(self.names[position], resource, empty)
        leaves = self._stale_leaves | set(map(self.leaf_of, self._stale_nodes))
        self._stale_nodes, self._stale_leaves = set(), set()
        for leaf in leaves & self._areas.keys():
            self._land(leaf)
        return leaves

    def _land(self, leaf: int) -> None:
        """The pods of an Area that overlaps several leaves count in each, as they may go to any."""
        nodes, coming = self.children(self.lowest, leaf), self._ledger.coming
        pods = [(pod, n) for a in self._areas[leaf] for (pod, _), n in coming.get(a, {}).items()]
        part, needed = slice(nodes.start, nodes.stop), {r for pod, _ in pods for r, _ in pod.needs}
        free = {resource: self._column(resource, False)[part] for resource in needed}
        left = land(pods, free, lambda each: self.sieve(each).allowed[part])
        self._landed[leaf] = {name: list(map(sub, free[name], left[name])) for name in free}
        if not pods:
            del self._areas[leaf], self._landed[leaf]

    # Capacity

    def sieve(self, nodes: NodeFilter) -> Sieve:
        sieve = self._sieves.pop(nodes, None)
        if sieve is None:
            sieve = Sieve(bytearray(len(self.names)), {})
            for position, name in enumerate(self.names):
                sieve.judge(position, nodes.objection(self._ledger.nodes[name]))
            if len(self._sieves) >= MAX_SIEVES:
                del self._sieves[next(iter(self._sieves))]
        self._sieves[nodes] = sieve
        return sieve

    def free(self, resource: str, empty: bool, sieve: Sieve, nodes: range) -> Sequence[int]:
        """For each node of some leaves, what pods that pass the sieve can have, or less than 0."""
        part = slice(nodes.start, nodes.stop)
        free = self._column(resource, empty)[part]
        if self._landed and nodes and not empty:
            for leaf in range(self.leaf_of(nodes[0]), self.leaf_of(nodes[-1]) + 1):
                if leaf in self._landed and (taken := self._landed[leaf].get(resource)):
                    start = self.starts[-1][leaf] - nodes.start
                    its = slice(start, start + len(taken))
                    free[its] = map(sub, free[its], taken)
        return list(map(mul, free, sieve.allowed[part]))

    def _column(self, resource: str, empty: bool) -> list[int]:
        column = self._columns.get((resource, empty))
        if column is None:
            if len(self._columns) >= MAX_COLUMNS:
                self._columns.clear()
            column = [self._ledger.free(name, resource, empty) for name in self.names]
            self._columns[resource, empty] = column
        return column

    def _positions_of(self, nodes: Iterable[Hashable]) -> list[int]:
        return [self._positions[name] for name in nodes if name in self._positions]

    def _leaves_in(self, area: Area) -> set[int]:
        """One leaf, unless the Area is another flavor's or was drawn by an earlier Topology."""
        scope = area.flavor, area.levels
        if scope not in self._overlaps:
            overlaps = self._overlaps[scope] = defaultdict(set)
            for position in range(len(self.names)):
                path = path_of(self.node(position), self._flavors.get(area.flavor), area.levels)
                if path is not None:
                    overlaps[path].add(self.leaf_of(position))
        return self._overlaps[scope].get(area.values, set())


def _starts(paths: Sequence[Values], depth: int) -> list[list[int]]:
    starts: list[list[int]] = []
    for length in range(depth, 0, -1):
        paths = [path[:length] for path in paths]
        firsts = [i for i, path in enumerate(paths) if i == 0 or path != paths[i - 1]]
        starts.insert(0, [*firsts, len(paths)])
        paths = [paths[i] for i in firsts]
    return starts
