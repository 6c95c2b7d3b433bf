"""Chooses the domains for one pod set, or for a leader and its workers.

The goal is to keep the pods close together, and to leave large domains whole for later Workloads.
The choices agree with Kueue's, apart from the differences that docs/topology.md lists, and the
tests check them against recorded placements. The search only reads a `DomainCapacity`, and knows
nothing of resources, affinity or volumes.

1. Choose domains of one level. If a domain of the requested level fits all the pods, take the
   tightest such domain, which is the one with the least capacity. Otherwise a required request
   fails. A preferred request tries each wider level in turn, and then takes several domains of the
   widest level. An unconstrained request takes several domains of the level that it started at.
2. Go down level by level. Among the children of the chosen domains, fill the largest first, until
   the rest fits in one child. The tightest child that fits the rest takes it.

With `least_free_first`, which is for unconstrained requests, the smallest domains are filled first
instead. That uses up fragments, and leaves whole domains to the pod sets that need them.

Example. Seven pods require a rack. The numbers say how many pods fit:

    rack r1 (6):   a 3, b 3
    rack r2 (9):   c 4, d 3, e 2
    rack r3 (12):  f 6, g 6

Rack r2 is the tightest that fits seven. Its largest node c takes 4, and d is the tightest that fits
the other 3. Six pods would have gone to r1.

Slices. Down to the level of the slices the search counts whole slices, so none is split. Below that
level, each chosen domain spreads its own slices over its children, smallest first. If the slice
size does not divide the count, the last slice is short but needs the capacity of a full one.

A leader. At each level the leader's domain is chosen first, among those where the workers that it
displaces still fit elsewhere. That domain takes as many workers as it can, and the rest are
placed as above.

Invariant: a domain's capacity is what its children can take together. So once step 1 has
succeeded, step 2 cannot fail, and the search never backtracks.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.scheduling.topology.domain_capacity import NO_LEADER, DomainCapacity, RankedDomain
from pykueue.scheduling.topology.request import ResolvedRequest

DomainCounts: TypeAlias = dict[int, int]
"""The pods, or during the search the slices, that each domain of one level takes, by position."""


class Domain(NamedTuple):
    """A domain of a `DomainTree`: its level, where 0 is the widest, and its position there."""

    level: int
    position: int


class DomainChoice(NamedTuple):
    """The domains chosen at one level. The result of a search is a choice of leaves."""

    counts: DomainCounts
    # The leader's domain. During the search it is always a key of `counts`, if only with 0.
    leader: int | None = None


class DomainSearch:
    """One search for a number of pods, which does not include the leader."""

    def __init__(self, capacity: DomainCapacity, pods: int, least_free_first: bool) -> None:
        self._capacity, self._pods, self._least_free_first = capacity, pods, least_free_first
        self._has_leader = capacity.key.leader is not None
        self._wanted = ceil(
            pods / capacity.units[0]
        )  # in outermost slices, which may be single pods

    def anywhere(self, request: ResolvedRequest) -> DomainChoice | None:
        """Return the pods by leaf, wherever the request allows, or None if they do not fit.

        The leaves are in the order of the tree, so that neighbouring ranks get neighbouring slots.
        """
        widens = not request.required and not request.unconstrained
        top = 0 if widens else request.level
        for level in range(request.level, top - 1, -1):
            if domain := next(self.fitting_domains(level), None):
                return self.within(domain)
        if request.required:
            return None
        choice = self._across_domains(top)
        return self._distribute_down(top, choice) if choice else None

    def fitting_domains(self, level: int) -> Iterator[Domain]:
        """Yield the domains of a level that each fit all the pods, from the tightest up."""
        ranked = self._capacity.ranked(level, beside_leader=self._has_leader)
        for index in range(bisect_left(ranked, (self._wanted,)), len(ranked)):
            _, _, position = ranked[index]
            yield Domain(level, position)

    def within(self, domain: Domain) -> DomainChoice | None:
        """Return the pods by leaf within one domain, or None if they do not fit there."""
        level, position = domain
        fitting = self._capacity.beside_leader if self._has_leader else self._capacity.slices
        if fitting[level][position] < self._wanted:
            return None
        leader = position if self._has_leader else None
        return self._distribute_down(level, DomainChoice({position: self._wanted}, leader))

    def _across_domains(self, level: int) -> DomainChoice | None:
        """Spread the pods over several domains of a level, or return None if they do not fit."""
        if sum(self._capacity.slices[0]) < self._wanted:
            return None
        ranked = self._capacity.ranked(level)
        if not self._has_leader:
            return DomainChoice(self._fill(ranked, self._wanted))
        candidates = self._leader_candidates(
            level, ranked, self._capacity.ranked(level, beside_leader=True)
        )
        return self._fill_around_leader(level, ranked, candidates[0]) if candidates else None

    def _distribute_down(self, top: int, choice: DomainChoice) -> DomainChoice:
        """Turn a choice at the level `top` into pods by leaf (step 2)."""
        capacity = self._capacity
        for level in range(top + 1, capacity.slice_level + 1):
            # Whole slices may move between the chosen domains, if that takes fewer children.
            siblings = [capacity.ranked(level, parent) for parent in yielding(choice.counts)]
            ranked = siblings[0] if len(siblings) == 1 else sorted_in_turns(chain(*siblings))
            choice = (
                self._choose_with_leader(level, ranked)
                if self._has_leader
                else DomainChoice(self._fill(ranked, self._wanted))
            )
        # Below the slice level each parent keeps its own slices, or they would be split.
        counts = choice.counts
        for level in range(capacity.slice_level + 1, len(capacity.units)):
            factor = capacity.units[level - 1] // capacity.units[level]
            children: DomainCounts = {}
            for parent, count in yielding(counts.items()):
                children.update(_smallest_first(capacity.ranked(level, parent), count * factor))
            counts = children
        # Turn slices into pods. The last slice may be short.
        pods, left = {}, self._pods
        for leaf in sorted(counts):
            if count := min(left, counts[leaf] * capacity.units[-1]):
                pods[leaf] = count
                left -= count
        return DomainChoice(pods, choice.leader)

    def _choose_with_leader(self, level: int, ranked: Sequence[RankedDomain]) -> DomainChoice:
        """Choose among some domains for the leader and all its workers."""
        workers = self._capacity.beside_leader[level]
        candidates = self._leader_candidates(level, ranked, order=ranked)
        leader_domain = candidates[0]
        if workers[leader_domain] >= self._wanted and not self._least_free_first:
            # The whole group fits in one domain, so take the tightest of which that is true.
            sufficient = (domain for domain in candidates if workers[domain] >= self._wanted)
            leader_domain = min(sufficient, key=workers.__getitem__)
        return self._fill_around_leader(level, ranked, leader_domain)

    def _leader_candidates(
        self, level: int, ranked: Sequence[RankedDomain], order: Sequence[RankedDomain]
    ) -> list[int]:
        """Return the domains that can take the leader while all its workers still fit in `ranked`.

        The first choice comes first: the smallest of `order` with `least_free_first`, and else the
        largest.
        """
        pods, beside_leader = self._capacity.pods[level], self._capacity.beside_leader[level]
        spare = sum(fitting for fitting, _, _ in ranked) - self._wanted
        yield_point()
        if not self._least_free_first:
            order = sorted(order, key=itemgetter(0), reverse=True)
        return [
            domain
            for _, _, domain in yielding(order)
            if beside_leader[domain] != NO_LEADER and pods[domain] - beside_leader[domain] <= spare
        ]

    def _fill_around_leader(
        self, level: int, ranked: Sequence[RankedDomain], leader_domain: int
    ) -> DomainChoice:
        """Put as many workers as fit in the leader's domain, and the rest in the others."""
        beside = min(self._wanted, self._capacity.beside_leader[level][leader_domain])
        others = [
            (slices, pods, domain)
            for slices, pods, domain in yielding(ranked)
            if domain != leader_domain
        ]
        counts = {leader_domain: beside} | self._fill(others, self._wanted - beside)
        return DomainChoice(counts, leader=leader_domain)

    def _fill(self, ranked: Sequence[RankedDomain], wanted: int) -> DomainCounts:
        fill = _smallest_first if self._least_free_first else _largest_first
        return dict(fill(ranked, wanted))


def _smallest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    """Yield domains with what each takes, filling the smallest first. The domains must suffice."""
    index = bisect_left(ranked, (1,))
    while wanted > 0:
        fitting, _, domain = ranked[index]
        yield domain, min(fitting, wanted)
        wanted, index = wanted - fitting, index + 1


def _largest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    """Yield domains with what each takes, filling the largest first. The domains must suffice.

    Once the rest fits in one domain, it goes to the tightest that fits it.
    """
    stop = len(ranked)
    while wanted > 0:
        # `ranked[start:stop]` are the largest domains left, which all fit as many slices. They
        # are taken from the front, so that a tie goes to the domain that sorts first.
        largest, _, _ = ranked[stop - 1]
        start = bisect_left(ranked, (largest,), hi=stop)
        for index in range(start, stop):
            fitting, _, domain = ranked[index]
            if fitting >= wanted:
                tighter = bisect_left(ranked, (wanted,), hi=start)
                if tighter < start:
                    _, _, domain = ranked[tighter]
                yield domain, wanted
                return
            yield domain, fitting
            wanted -= fitting
        stop = start
