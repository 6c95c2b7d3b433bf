"""How many pods of one shape each domain of a tree has room for.

A tally is counted once, with array operations. After that only the leaves that changed and their
ancestors are counted again, and domains are kept in order of room, so that the cost of a placement
follows the size of the Workload and not that of the cluster.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import pairwise, repeat
from operator import floordiv, sub
from typing import NamedTuple, TypeAlias

from pykueue.scheduling.topology.request import PodShape, ResolvedSliceLayer
from pykueue.scheduling.topology.tree import DomainTree

NO_LEADER = -1
_MIN_DOMAINS_TO_CACHE = 32  # fewer domains than this are ranked afresh each time

RankedDomain: TypeAlias = tuple[int, int, int]
"""Whole slices, pods, and the domain that has room for them. The tightest sorts first."""


class CapacityKey(NamedTuple):
    pod: PodShape
    layers: tuple[ResolvedSliceLayer, ...] = ()
    leader: PodShape | None = None  # never together with layers
    empty: bool = False


class DomainCapacity:
    """One with `caps`, which limit the pods node by node, serves one search and is not kept."""

    def __init__(
        self, tree: DomainTree, key: CapacityKey, caps: Sequence[int] | None = None
    ) -> None:
        self.tree, self.key, self.caps = tree, key, caps
        self.stale: set[int] = set()
        self.slice_level = key.layers[0].level if key.layers else tree.lowest
        levels = range(len(tree.levels))
        # The pods in a slice, as each level counts them.
        self.units = [
            next((layer.size for layer in key.layers if layer.level >= level), 1)
            for level in levels
        ]
        self.pods = [[0] * tree.width(level) for level in levels]
        self.slices = [list(row) for row in self.pods] if key.layers else self.pods
        # The pods that fit beside the leader, wherever in the domain it costs the fewest.
        self.beside_leader = [list(row) for row in self.pods] if key.leader else self.pods
        self._rankings: dict[tuple[int, int | None, bool], list[RankedDomain]] = {}
        for level in reversed(levels):
            self._count(level, range(tree.width(level)))

    @property
    def is_outdated(self) -> bool:
        """So much has changed that a new tally would cost less than catching up."""
        return len(self.stale) > max(_MIN_DOMAINS_TO_CACHE, len(self.pods[-1]) // 8)

    def refresh(self) -> None:
        domains, self.stale = self.stale, set()
        for level in range(self.tree.lowest, -1, -1):
            parents = {
                domain: self.tree.parent(level, domain) if level else None for domain in domains
            }
            for domain, parent in parents.items():
                self._recount(level, domain, parent)
            domains = {parent for parent in parents.values() if parent is not None}

    def ranked(
        self, level: int, parent: int | None = None, beside_leader: bool = False
    ) -> Sequence[RankedDomain]:
        """A parent's children, or else a whole level, from the tightest to the roomiest."""
        ranking = self._rankings.get((level, parent, beside_leader))
        if ranking is None:
            whole = range(self.tree.width(level))
            domains = whole if parent is None else self.tree.children(level - 1, parent)
            slices, pods = (
                (self.beside_leader, self.beside_leader)
                if beside_leader
                else (self.slices, self.pods)
            )
            window = slice(domains.start, domains.stop)
            ranking = sorted(zip(slices[level][window], pods[level][window], domains, strict=True))
            if len(domains) >= _MIN_DOMAINS_TO_CACHE:
                self._rankings[level, parent, beside_leader] = ranking
        return ranking

    def on_nodes(self, nodes: range) -> list[int]:
        """How many of the pods each of these nodes can take, with no leader beside them."""
        fits = self.key.pod.count_fitting(self._free(self.key.pod, nodes))
        return list(map(min, fits, self.caps[nodes.start : nodes.stop]) if self.caps else fits)

    def _recount(self, level: int, domain: int, parent: int | None) -> None:
        before = self._ranking_items(level, domain)
        self._count(level, range(domain, domain + 1))
        after = self._ranking_items(level, domain)
        for beside_leader, old, new in zip((False, True), before, after, strict=True):
            if old == new:
                continue
            # The domain is in the ranking of its whole level, and in that of its siblings.
            for scope in {None, parent}:
                if ranking := self._rankings.get((level, scope, beside_leader)):
                    del ranking[bisect_left(ranking, old)]
                    insort(ranking, new)

    def _ranking_items(self, level: int, domain: int) -> tuple[RankedDomain, RankedDomain]:
        alone = self.slices[level][domain], self.pods[level][domain], domain
        workers = self.beside_leader[level][domain]
        return alone, (workers, workers, domain)

    def _count(self, level: int, domains: range) -> None:
        window = slice(domains.start, domains.stop)
        if level == self.tree.lowest:
            self._count_leaves(domains, window)
        else:
            for domain in domains:
                self._count_parent(level, domain)
        if self.key.layers and level >= self.slice_level:
            units = repeat(self.units[level])
            self.slices[level][window] = map(floordiv, self.pods[level][window], units)

    def _count_leaves(self, leaves: range, window: slice) -> None:
        nodes = self.tree.nodes(leaves)
        alone = self.on_nodes(nodes)
        beside_leader = (
            self._on_nodes_beside_leader(self.key.leader, nodes) if self.key.leader else alone
        )
        if len(nodes) == len(leaves):
            self.pods[-1][window], self.beside_leader[-1][window] = alone, beside_leader
            return
        bounds = (at - nodes.start for at in self.tree.starts[-1][leaves.start : leaves.stop + 1])
        for leaf, (start, stop) in zip(leaves, pairwise(bounds), strict=True):
            self.pods[-1][leaf] = sum(alone[start:stop])
            if self.key.leader:
                self.beside_leader[-1][leaf] = _best_beside_leader(
                    alone[start:stop], beside_leader[start:stop]
                )

    def _on_nodes_beside_leader(self, leader: PodShape, nodes: range) -> list[int]:
        pod, leader_requests = self.key.pod, dict(leader.requests)
        columns = zip(pod.requests, self._free(pod, nodes), strict=True)
        left = (map(sub, free, repeat(leader_requests.get(name, 0))) for (name, _), free in columns)
        pairs = zip(
            leader.count_fitting(self._free(leader, nodes)), pod.count_fitting(left), strict=True
        )
        return [beside if fit else NO_LEADER for fit, beside in pairs]

    def _free(self, pod: PodShape, nodes: range) -> list[Sequence[int]]:
        matches = self.tree.matches(pod.node_filter)
        return [self.tree.free(name, self.key.empty, matches, nodes) for name, _ in pod.requests]

    def _count_parent(self, level: int, domain: int) -> None:
        below, starts = level + 1, self.tree.starts[level]
        children = slice(starts[domain], starts[domain + 1])
        pods = self.pods[below][children]
        total = sum(pods)
        if below > self.slice_level:
            total = sum(self.slices[below][children]) * self.units[below]
        elif self.key.layers:
            self.slices[level][domain] = sum(self.slices[below][children])
        self.pods[level][domain] = total
        if self.key.leader:
            self.beside_leader[level][domain] = _best_beside_leader(
                pods, self.beside_leader[below][children]
            )


def _best_beside_leader(alone: Sequence[int], beside_leader: Sequence[int]) -> int:
    """The pods that some siblings hold together, with the leader where it costs the fewest."""
    total, pairs = sum(alone), zip(alone, beside_leader, strict=True)
    beside = (total - pods + fewer for pods, fewer in pairs if fewer != NO_LEADER)
    return max(beside, default=NO_LEADER)
