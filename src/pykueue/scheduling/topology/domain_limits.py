"""Room on single nodes, for pods of which a domain accepts only so many.

A tally adds up what nodes can take. That is wrong for a limit such as one pod to a zone, since a
pod on one node uses up the room of others. Here nodes are picked one by one instead. The domains
of a limit may cut across the Topology's levels.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pykueue.scheduling.topology.domain_capacity import DomainCapacity
from pykueue.scheduling.topology.tree import DomainTree


class LimitedCapacity:
    """`fits` is what each node of the tree could take by itself."""

    def __init__(self, tree: DomainTree, fits: Sequence[int], limits: Mapping[str, int]) -> None:
        self._tree, self._fits, self._limits = tree, fits, limits
        self._in_domains: Counter[tuple[str, str]] = Counter()
        self.taken: Counter[int] = Counter()

    def free_on(self, position: int) -> int:
        left = (
            self._limits[key] - self._in_domains[key, value]
            for key, value in self._domains(position)
        )
        return min([self._fits[position] - self.taken[position], *left])

    def take(self, position: int, pods: int = 1) -> None:
        self.taken[position] += pods
        for domain in self._domains(position):
            self._in_domains[domain] += pods

    def fill(self, nodes: range, multiple: int) -> None:
        """Take all that these nodes have, but for what would be only part of a slice."""
        for position in nodes:
            if self._fits[position] and (pods := self.free_on(position)):
                self.take(position, pods)
        remainder = sum(self.taken[position] for position in nodes) % multiple
        if not remainder:
            return
        for position in reversed(nodes):
            given_back = min(remainder, self.taken[position])
            self.take(position, -given_back)
            remainder -= given_back

    def _domains(self, position: int) -> Iterator[tuple[str, str]]:
        """A node without the label is in no domain, and so under no limit."""
        values = ((key, self._tree.label(position, key)) for key in self._limits)
        return ((key, value) for key, value in values if value is not None)


def capacity_within_limits(
    capacity: DomainCapacity, limits: Mapping[str, int], level: int | None
) -> DomainCapacity:
    """A tally that keeps the limits within each domain of a level, or else in the whole tree."""
    tree, layers = capacity.tree, capacity.key.layers
    fits, caps = capacity.on_nodes(range(len(tree.node_names))), [0] * len(tree.node_names)
    slice_level, size = layers[-1] if layers else (0, 1)
    step = max(slice_level, level or 0)
    by_scope: dict[int, LimitedCapacity] = {}
    for domain in range(tree.width(step)):
        leaves = tree.leaves(step, domain)
        scope = 0 if level is None else tree.ancestor(leaves.start, level)
        if scope not in by_scope:
            by_scope[scope] = LimitedCapacity(tree, fits, limits)
        by_scope[scope].fill(tree.nodes(leaves), size if step == slice_level else 1)
    for limited in by_scope.values():
        for position, pods in limited.taken.items():
            caps[position] = pods
    return DomainCapacity(tree, capacity.key, caps)
