"""Capacity for pods of which a domain accepts only so many, such as one in each zone.

`DomainCapacity` adds up what each node can take by itself. That is wrong under a limit that spans
nodes, because a pod on one node uses up the allowance of others: three empty nodes in one zone fit
one such pod, and not three. So nodes are picked here one by one, in the order of the tree, and the
picks become caps for a `DomainCapacity`. Any placement within those caps keeps the limits.

The domains of a limit may cut across the levels of the Topology.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pykueue.core.turns import yielding
from pykueue.scheduling.topology.domain_capacity import DomainCapacity
from pykueue.scheduling.topology.tree import DomainTree


class LimitedCapacity:
    """Tracks the pods of one set that were put on nodes, against the limits of their domains.

    `fits` is what each node of the tree could take by itself. `limits` gives, by node label, the
    most pods in one domain.
    """

    def __init__(self, tree: DomainTree, fits: Sequence[int], limits: Mapping[str, int]) -> None:
        self._tree, self._fits, self._limits = tree, fits, limits
        self._in_domains: Counter[tuple[str, str]] = Counter()
        # The pods on each node so far, by position.
        self.taken: Counter[int] = Counter()

    def free_on(self, position: int) -> int:
        """Return how many more pods a node can take."""
        left = (
            self._limits[key] - self._in_domains[key, value]
            for key, value in self._domains(position)
        )
        return min([self._fits[position] - self.taken[position], *left])

    def take(self, position: int, pods: int = 1) -> None:
        """Put pods on a node. A negative number takes them off again."""
        self.taken[position] += pods
        for domain in self._domains(position):
            self._in_domains[domain] += pods

    def fill(self, nodes: range, multiple: int) -> None:
        """Put as many pods on these nodes as fit, rounded down to a multiple of the slice size."""
        for position in yielding(nodes):
            if self._fits[position] and (pods := self.free_on(position)):
                self.take(position, pods)
        remainder = sum(self.taken[position] for position in yielding(nodes)) % multiple
        if not remainder:
            return
        for position in yielding(reversed(nodes)):
            given_back = min(remainder, self.taken[position])
            self.take(position, -given_back)
            remainder -= given_back

    def _domains(self, position: int) -> Iterator[tuple[str, str]]:
        """Yield the node's label and value for each limit. A node that lacks a label is exempt."""
        values = ((key, self._tree.label(position, key)) for key in self._limits)
        return ((key, value) for key, value in values if value is not None)


def capacity_within_limits(
    capacity: DomainCapacity, limits: Mapping[str, int], level: int | None
) -> DomainCapacity:
    """Return a capacity whose caps keep the limits, for pods that stay in one domain of `level`.

    Only one such domain will be chosen, so each gets the whole allowance. If `level` is None, the
    pods may go anywhere, and the whole tree shares one allowance.
    """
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
    for limited in yielding(by_scope.values()):
        for position, pods in limited.taken.items():
            caps[position] = pods
    return DomainCapacity(tree, capacity.key, caps)
