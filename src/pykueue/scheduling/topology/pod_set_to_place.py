"""A pod set that is ready for the search, and how new slots join those that it already has."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.quantity import Amounts
from pykueue.api.topology_assignment import DomainCount, Placement
from pykueue.core.turns import yielding
from pykueue.scheduling.topology.constraints import PodSetConstraints
from pykueue.scheduling.topology.request import PodShape, ResolvedRequest, Unplaceable
from pykueue.scheduling.topology.search import Domain, DomainCounts
from pykueue.scheduling.topology.tree import DomainTree


class PodSetToPlace(NamedTuple):
    """A pod set, resolved against the tree of its flavor."""

    name: str
    tree: DomainTree
    request: ResolvedRequest
    constraints: PodSetConstraints
    shape: PodShape
    # What one pod requests of a node, without its host ports.
    pod_requests: Amounts
    # The number of slots that it is to end up with, including the kept ones.
    pod_count: int
    # The slots that it already has and keeps, in order of rank.
    kept: tuple[DomainCount, ...] = ()
    # In a node replacement, the index in `kept` at which the failed node was.
    replace_at: int | None = None
    # The ranks that lack a slot. If this is empty, they are the highest ranks.
    missing_ranks: Sequence[int] = ()

    @property
    def kept_count(self) -> int:
        return sum(pods for _, pods in self.kept)

    @property
    def multi_node_limits(self) -> dict[str, int]:
        """The limits whose domains span nodes. A limit for each node is part of `shape` instead."""
        return {
            key: limit
            for key, limit in self.constraints.limits.items()
            if key != names.HOSTNAME_LABEL
        }


def kept_by_leaf(pod_set: PodSetToPlace) -> Counter[int]:
    """Return the kept slots by leaf, without those whose nodes have left the tree."""
    found = ((pod_set.tree.find_leaf(values), pods) for values, pods in yielding(pod_set.kept))
    return Counter({leaf: pods for leaf, pods in found if leaf is not None})


def anchor_leaf(group: Sequence[PodSetToPlace]) -> int | None:
    """Return a leaf in which the group keeps a slot, or None if the tree has no such leaf."""
    found = (pod_set.tree.find_leaf(values) for pod_set in group for values, _ in pod_set.kept)
    return next((leaf for leaf in found if leaf is not None), None)


def scopes_near(pod_set: PodSetToPlace, anchor: int | None) -> Sequence[Domain | None]:
    """Return the domains in which to look for new slots, in order. None stands for anywhere.

    A required level allows only the anchor's domain. A pod set that prefers a level and grows tries
    that domain and then each wider one. Raise `Unplaceable` if a level is required and there is no
    anchor.
    """
    request = pod_set.request
    if anchor is None:
        if request.required:
            raise Unplaceable("the nodes of its other pods have left the topology")
        return [None]
    near = [
        Domain(level, pod_set.tree.ancestor(anchor, level))
        for level in range(request.level, -1, -1)
    ]
    if request.required:
        return near[:1]
    return [None] if request.unconstrained or pod_set.replace_at is not None else [*near, None]


def incomplete_slice(
    pod_set: PodSetToPlace, added: Counter[int], missing: int
) -> tuple[Domain, int] | None:
    """Return the narrowest domain that has part of a slice, and how many pods must join it.

    `added` has the slots that were found so far by leaf, and `missing` is the number still to find.
    Return None if all slices are whole.
    """
    for level, size in reversed(pod_set.request.layers):
        pods_by_domain: Counter[int] = Counter()
        for leaf, pods in yielding((kept_by_leaf(pod_set) + added).items()):
            pods_by_domain[pod_set.tree.ancestor(leaf, level)] += pods
        partial = [domain for domain in sorted(pods_by_domain) if pods_by_domain[domain] % size]
        for domain in partial:
            if (pods_by_domain[domain] + missing) % size == 0 and pod_set.replace_at is not None:
                return Domain(level, domain), missing
        if partial:
            return Domain(level, partial[0]), min(missing, -pods_by_domain[partial[0]] % size)
    return None


def merged_placement(pod_set: PodSetToPlace, counts: DomainCounts) -> Placement:
    """Return the placement with both the kept slots and the new ones, which are given by leaf.

    The new slots go last, or where the failed node was, so that the other ranks keep their slots.
    """
    levels = pod_set.tree.named_levels
    new = [(pod_set.tree.values(leaf, levels), pods) for leaf, pods in yielding(counts.items())]
    position = len(pod_set.kept) if pod_set.replace_at is None else pod_set.replace_at
    merged: dict[tuple[str, ...], int] = {}
    for values, pods in (*pod_set.kept[:position], *new, *pod_set.kept[position:]):
        merged[values] = merged.get(values, 0) + pods
    return Placement(levels, tuple(merged.items()))
