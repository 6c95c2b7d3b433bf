"""The choice of domains for one pod set, or for a leader and its workers.

First come the domains of one level: the tightest that holds everything, or else several. Their
pods are then handed down, level by level, to as few children as will hold them. Pods that ask for
no level go the other way, into the smallest gaps, to leave whole domains to those that do.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from pykueue.scheduling.topology.domain_capacity import NO_LEADER, DomainCapacity, RankedDomain
from pykueue.scheduling.topology.request import ResolvedRequest

DomainCounts: TypeAlias = dict[int, int]
"""Domains of one level, to what each takes."""


class Domain(NamedTuple):
    level: int
    position: int


class DomainChoice(NamedTuple):
    counts: DomainCounts
    leader: int | None = None  # its domain is among the shares, if only with nothing else


class DomainSearch:
    """A last slice that is not full still needs the room of a full one."""

    def __init__(self, capacity: DomainCapacity, pods: int, least_free_first: bool) -> None:
        self._capacity, self._pods, self._least_free_first = capacity, pods, least_free_first
        self._has_leader = capacity.key.leader is not None
        self._wanted = ceil(
            pods / capacity.units[0]
        )  # in outermost slices, which may be single pods

    def anywhere(self, request: ResolvedRequest) -> DomainChoice | None:
        """Pods by leaf, in the order of the tree."""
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
        """The domains of a level that hold everything, from the tightest."""
        ranked = self._capacity.ranked(level, beside_leader=self._has_leader)
        for index in range(bisect_left(ranked, (self._wanted,)), len(ranked)):
            _, _, position = ranked[index]
            yield Domain(level, position)

    def within(self, domain: Domain) -> DomainChoice | None:
        level, position = domain
        fitting = self._capacity.beside_leader if self._has_leader else self._capacity.slices
        if fitting[level][position] < self._wanted:
            return None
        leader = position if self._has_leader else None
        return self._distribute_down(level, DomainChoice({position: self._wanted}, leader))

    def _across_domains(self, level: int) -> DomainChoice | None:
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
        capacity = self._capacity
        for level in range(top + 1, capacity.slice_level + 1):
            # Whole slices may move between the chosen domains, if that takes fewer children.
            siblings = [capacity.ranked(level, parent) for parent in choice.counts]
            ranked = siblings[0] if len(siblings) == 1 else sorted(chain(*siblings))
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
            for parent, count in counts.items():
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
        """Where the leader can go and leave room for all its workers, from the first choice."""
        pods, beside_leader = self._capacity.pods[level], self._capacity.beside_leader[level]
        spare = sum(fitting for fitting, _, _ in ranked) - self._wanted
        if not self._least_free_first:
            order = sorted(order, key=itemgetter(0), reverse=True)
        return [
            domain
            for _, _, domain in order
            if beside_leader[domain] != NO_LEADER and pods[domain] - beside_leader[domain] <= spare
        ]

    def _fill_around_leader(
        self, level: int, ranked: Sequence[RankedDomain], leader_domain: int
    ) -> DomainChoice:
        beside = min(self._wanted, self._capacity.beside_leader[level][leader_domain])
        others = [
            (slices, pods, domain) for slices, pods, domain in ranked if domain != leader_domain
        ]
        counts = {leader_domain: beside} | self._fill(others, self._wanted - beside)
        return DomainChoice(counts, leader=leader_domain)

    def _fill(self, ranked: Sequence[RankedDomain], wanted: int) -> DomainCounts:
        fill = _smallest_first if self._least_free_first else _largest_first
        return dict(fill(ranked, wanted))


def _smallest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    index = bisect_left(ranked, (1,))
    while wanted > 0:
        fitting, _, domain = ranked[index]
        yield domain, min(fitting, wanted)
        wanted, index = wanted - fitting, index + 1


def _largest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    """Fill the roomiest, until the rest fits in one: that goes to the tightest that holds it."""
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
