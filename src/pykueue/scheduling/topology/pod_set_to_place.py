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
    requests: Amounts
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
        return {key: n for key, n in self.constraints.limits.items() if key != names.HOSTNAME_LABEL}


def kept_by_leaf(part: PodSetToPlace) -> Counter[int]:
    found = ((part.tree.find_leaf(values), pods) for values, pods in part.kept)
    return Counter({leaf: pods for leaf, pods in found if leaf is not None})


def anchor_leaf(group: Sequence[PodSetToPlace]) -> int | None:
    """A leaf that the group has pods in."""
    found = (part.tree.find_leaf(values) for part in group for values, _ in part.kept)
    return next((leaf for leaf in found if leaf is not None), None)


def scopes_near(part: PodSetToPlace, anchor: int | None) -> Sequence[Domain | None]:
    ask = part.request
    if anchor is None:
        if ask.required:
            raise Unplaceable("the nodes of its other pods have left the topology")
        return [None]
    near = [Domain(at, part.tree.ancestor(anchor, at)) for at in range(ask.level, -1, -1)]
    if ask.required:
        return near[:1]
    return [None] if ask.unconstrained or part.replace_at is not None else [*near, None]


def incomplete_slice(
    part: PodSetToPlace, added: Counter[int], missing: int
) -> tuple[Domain, int] | None:
    """The narrowest domain with part of a slice, and how many of the missing pods must join it."""
    for level, size in reversed(part.request.layers):
        held: Counter[int] = Counter()
        for leaf, pods in (kept_by_leaf(part) + added).items():
            held[part.tree.ancestor(leaf, level)] += pods
        partial = [domain for domain in sorted(held) if held[domain] % size]
        for domain in partial:
            if (held[domain] + missing) % size == 0 and part.replace_at is not None:
                return Domain(level, domain), missing
        if partial:
            return Domain(level, partial[0]), min(missing, -held[partial[0]] % size)
    return None


def merged_placement(part: PodSetToPlace, shares: DomainCounts) -> Placement:
    """New places go last, or where the failed node was, so that the other ranks keep theirs."""
    levels = part.tree.named_levels
    new = [(part.tree.values(leaf, levels), pods) for leaf, pods in shares.items()]
    gap = len(part.kept) if part.replace_at is None else part.replace_at
    merged: dict[tuple[str, ...], int] = {}
    for values, pods in (*part.kept[:gap], *new, *part.kept[gap:]):
        merged[values] = merged.get(values, 0) + pods
    return Placement(levels, tuple(merged.items()))
