"""A pod set that needs places, and how new ones join those that it has."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.quantity import Amounts
from pykueue.api.topology_assignment import DomainCount, Placement
from pykueue.scheduling.topology.constraints import PodSetConstraints
from pykueue.scheduling.topology.request import PodShape, ResolvedRequest, Unplaceable
from pykueue.scheduling.topology.search import Domain, DomainCounts
from pykueue.scheduling.topology.tree import DomainTree


class PodSetToPlace(NamedTuple):
    name: str
    tree: DomainTree
    request: ResolvedRequest
    constraints: PodSetConstraints
    shape: PodShape
    pod_requests: Amounts
    pod_count: int  # in all
    kept: tuple[DomainCount, ...] = ()  # the places that it has already
    replace_at: int | None = None  # where in `kept` a failed node was
    missing_ranks: Sequence[int] = ()  # those that lack a place, if not the last

    @property
    def kept_count(self) -> int:
        return sum(pods for _, pods in self.kept)

    @property
    def multi_node_limits(self) -> dict[str, int]:
        """A limit for each node is part of the pod's shape. These span several nodes."""
        return {
            key: limit
            for key, limit in self.constraints.limits.items()
            if key != names.HOSTNAME_LABEL
        }


def kept_by_leaf(pod_set: PodSetToPlace) -> Counter[int]:
    found = ((pod_set.tree.find_leaf(values), pods) for values, pods in pod_set.kept)
    return Counter({leaf: pods for leaf, pods in found if leaf is not None})


def anchor_leaf(group: Sequence[PodSetToPlace]) -> int | None:
    """A leaf that the group has pods in."""
    found = (pod_set.tree.find_leaf(values) for pod_set in group for values, _ in pod_set.kept)
    return next((leaf for leaf in found if leaf is not None), None)


def scopes_near(pod_set: PodSetToPlace, anchor: int | None) -> Sequence[Domain | None]:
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
    """The narrowest domain with part of a slice, and how many of the missing pods must join it."""
    for level, size in reversed(pod_set.request.layers):
        pods_by_domain: Counter[int] = Counter()
        for leaf, pods in (kept_by_leaf(pod_set) + added).items():
            pods_by_domain[pod_set.tree.ancestor(leaf, level)] += pods
        partial = [domain for domain in sorted(pods_by_domain) if pods_by_domain[domain] % size]
        for domain in partial:
            if (pods_by_domain[domain] + missing) % size == 0 and pod_set.replace_at is not None:
                return Domain(level, domain), missing
        if partial:
            return Domain(level, partial[0]), min(missing, -pods_by_domain[partial[0]] % size)
    return None


def merged_placement(pod_set: PodSetToPlace, counts: DomainCounts) -> Placement:
    """New places go last, or where the failed node was, so that the other ranks keep theirs."""
    levels = pod_set.tree.named_levels
    new = [(pod_set.tree.values(leaf, levels), pods) for leaf, pods in counts.items()]
    position = len(pod_set.kept) if pod_set.replace_at is None else pod_set.replace_at
    merged: dict[tuple[str, ...], int] = {}
    for values, pods in (*pod_set.kept[:position], *new, *pod_set.kept[position:]):
        merged[values] = merged.get(values, 0) + pods
    return Placement(levels, tuple(merged.items()))
