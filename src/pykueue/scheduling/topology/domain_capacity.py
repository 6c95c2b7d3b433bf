"""How many pods of one shape fit in each domain of a tree.

The problem. The search needs this number for every domain, and needs the domains in order of it.
Counting the whole cluster for each placement would be slow, yet between two placements only a few
nodes change, and many Workloads have pods of the same shape.

The approach. A `DomainCapacity` is counted once, from the nodes up, and `FlavorTrees` keeps it.
After that, only the leaves that changed and their ancestors are counted again, and each is moved
to its new place in the sorted rankings. So the cost of a placement follows the size of the
Workload, and not that of the cluster.

There are three tables, each indexed by `[level][domain]`:

    pods            How many pods fit. Each node is counted by itself, so two nodes with 1 CPU
                    free fit no pod of 2 CPUs.
    slices          How many whole slices fit. Without slices this is the same list as `pods`.
    beside_leader   How many workers fit if the group's leader is in the domain too, on the node
                    where it displaces the fewest. It is NO_LEADER if the leader fits nowhere in
                    the domain. Without a leader this is the same list as `pods`.

Example. A rack has two nodes with 3 CPUs free each, and a pod takes 1:

                    node   node   rack
    pods             3      3      6
    slices           1      1      2     with slices of 2 pods on one node: not 6 // 2
    beside_leader    1      1      4     with a leader of 2 CPUs

Slices can have several layers, such as 8 pods in a rack and within those 2 on a node. `slices`
then counts at each level in `units[level]` pods: the size of the outermost layer that is at that
level or below it. Above an inner layer's level, `pods` leaves out the pods that make no whole
slice of that layer.

Invariant: after `refresh`, the tables and every cached ranking equal those of a new count.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, compress, pairwise, repeat
from operator import floordiv, lt, sub
from typing import NamedTuple, TypeAlias

from pykueue.core.turns import ITEMS_AT_A_TIME, sorted_in_turns, spans, yield_point
from pykueue.scheduling.topology.request import PodShape, ResolvedSliceLayer
from pykueue.scheduling.topology.tree import DomainTree

NO_LEADER = -1
# A ranking of fewer domains than this is sorted afresh each time.
_MIN_DOMAINS_TO_CACHE = 32

RankedDomain: TypeAlias = tuple[int, int, int]
"""The whole slices that fit, the pods that fit, and the domain's position.

The tightest domain sorts first. This is a plain tuple, since thousands are made for one ranking.
"""


class CapacityKey(NamedTuple):
    """All that a `DomainCapacity` depends on besides its tree. Equal keys share one count."""

    pod: PodShape
    layers: tuple[ResolvedSliceLayer, ...] = ()
    # The shape of the group's leader. A group is never sliced, so then there are no layers.
    leader: PodShape | None = None
    # Count as if no Workload were on the nodes.
    empty: bool = False


class DomainCapacity:
    """The number of pods and slices that fit in each domain.

    `caps` limits the pods on each node, by position. A capacity with caps serves one search, and is
    not cached.
    """

    def __init__(
        self, tree: DomainTree, key: CapacityKey, caps: Sequence[int] | None = None
    ) -> None:
        self.tree, self.key, self.caps = tree, key, caps
        # The leaves that have changed since the last `refresh`.
        self.stale: set[int] = set()
        # The level of the outermost slices. Without slices, each pod is one of the lowest level.
        self.slice_level = key.layers[0].level if key.layers else tree.lowest
        levels = range(len(tree.levels))
        # For each level, the number of pods in what `slices` counts there.
        self.units = [
            next((layer.size for layer in key.layers if layer.level >= level), 1)
            for level in levels
        ]
        self.pods = [[0] * tree.width(level) for level in levels]
        self.slices = [list(row) for row in self.pods] if key.layers else self.pods
        # The workers that fit in each domain together with their leader.
        self.beside_leader = [list(row) for row in self.pods] if key.leader else self.pods
        # The cached results of `ranked`, by its arguments.
        self._rankings: dict[tuple[int, int | None, bool], list[RankedDomain]] = {}
        self._lacking: dict[str, int] | None = None
        for level in reversed(levels):
            for domains in spans(range(tree.width(level))):
                self._count(level, domains)

    @property
    def is_outdated(self) -> bool:
        """Whether so much has changed that a new count would cost less than `refresh`."""
        return len(self.stale) > max(_MIN_DOMAINS_TO_CACHE, len(self.pods[-1]) // 8)

    def refresh(self) -> None:
        """Count the stale leaves and their ancestors again."""
        if not self.stale:
            return
        domains, self.stale, self._lacking = self.stale, set(), None
        for level in range(self.tree.lowest, -1, -1):
            parents = {
                domain: self.tree.parent(level, domain) if level else None for domain in domains
            }
            for domain, parent in parents.items():
                yield_point()
                self._recount(level, domain, parent)
            domains = {parent for parent in parents.values() if parent is not None}

    def ranked(
        self, level: int, parent: int | None = None, beside_leader: bool = False
    ) -> Sequence[RankedDomain]:
        """Return the domains of a level, or one parent's children in it, from the tightest up.

        With `beside_leader`, they are ranked by the workers that fit together with the leader.
        """
        ranking = self._rankings.get((level, parent, beside_leader))
        if ranking is None:
            whole = range(self.tree.width(level))
            domains = whole if parent is None else self.tree.children(level - 1, parent)
            slices, pods = (
                (self.beside_leader, self.beside_leader)
                if beside_leader
                else (self.slices, self.pods)
            )
            ranking = _ranking(slices[level], pods[level], domains)
            if len(domains) >= _MIN_DOMAINS_TO_CACHE:
                self._rankings[level, parent, beside_leader] = ranking
        return ranking

    def on_nodes(self, nodes: range) -> list[int]:
        """Return how many of the pods fit on each of these nodes, with no leader beside them."""
        if len(nodes) > ITEMS_AT_A_TIME:
            return [pods for span in spans(nodes) for pods in self.on_nodes(span)]
        fits = self.key.pod.count_fitting(self._free(self.key.pod, nodes))
        return list(map(min, fits, self.caps[nodes.start : nodes.stop]) if self.caps else fits)

    def nodes_lacking(self) -> dict[str, int]:
        """Return, by resource, how many of the usable nodes have too little of it for one pod."""
        if self._lacking is None or self.stale:
            tree, pod = self.tree, self.key.pod
            matches, lacking = tree.matches(pod.node_filter), Counter[str]()
            for name, need in pod.requests:
                for nodes in spans(range(len(tree.node_names))):
                    free = tree.free(name, self.key.empty, matches, nodes)
                    usable = compress(free, matches.allowed[nodes.start : nodes.stop])
                    lacking[name] += sum(map(lt, usable, repeat(need)))
            self._lacking = dict(+lacking)
        return self._lacking

    def _recount(self, level: int, domain: int, parent: int | None) -> None:
        """Count one domain again, and move it in the cached rankings."""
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
        """Return the domain's items in the rankings without and with the leader."""
        alone = self.slices[level][domain], self.pods[level][domain], domain
        workers = self.beside_leader[level][domain]
        return alone, (workers, workers, domain)

    def _count(self, level: int, domains: range) -> None:
        """Fill in the tables for some domains, whose children must be up to date."""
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
        """Return the workers that fit on each node if the leader is on it, or NO_LEADER."""
        if len(nodes) > ITEMS_AT_A_TIME:
            parts = (self._on_nodes_beside_leader(leader, span) for span in spans(nodes))
            return [workers for part in parts for workers in part]
        pod, leader_requests = self.key.pod, dict(leader.requests)
        columns = zip(pod.requests, self._free(pod, nodes), strict=True)
        left = (map(sub, free, repeat(leader_requests.get(name, 0))) for (name, _), free in columns)
        pairs = zip(
            leader.count_fitting(self._free(leader, nodes)), pod.count_fitting(left), strict=True
        )
        return [beside if fit else NO_LEADER for fit, beside in pairs]

    def _free(self, pod: PodShape, nodes: range) -> list[Sequence[int]]:
        """Return a column of free amounts for each resource that the pod requests."""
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


def _ranking(slices: Sequence[int], pods: Sequence[int], domains: range) -> list[RankedDomain]:
    """Return some domains of a level from the tightest up, given that level's tables."""
    if len(domains) <= ITEMS_AT_A_TIME:
        window = slice(domains.start, domains.stop)
        return sorted(zip(slices[window], pods[window], domains, strict=True))
    # Many domains have the same figures, so only the distinct figures need to be sorted.
    by_figures: dict[tuple[int, int], list[RankedDomain]] = defaultdict(list)
    for span in spans(domains):
        for domain in span:
            figures = slices[domain], pods[domain]
            by_figures[figures].append((*figures, domain))
    return list(chain.from_iterable(map(by_figures.__getitem__, sorted_in_turns(by_figures))))


def _best_beside_leader(alone: Sequence[int], beside_leader: Sequence[int]) -> int:
    """Return the workers that fit in some siblings, with the leader where it displaces fewest."""
    total, pairs = sum(alone), zip(alone, beside_leader, strict=True)
    beside = (total - pods + fewer for pods, fewer in pairs if fewer != NO_LEADER)
    return max(beside, default=NO_LEADER)
