"""The choice of domains for one pod set, or for a leader and its workers.

First come the domains of one level: the tightest that holds everything, or else several. Their
pods are then handed down, level by level, to as few children as will hold them. Pods that ask for
no level go the other way, into the smallest gaps, to leave whole domains to those that do.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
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

    def __init__(self, tally: DomainCapacity, pods: int, fills_gaps: bool) -> None:
        self._capacity, self._pods, self._least_free_first = tally, pods, fills_gaps
        self._has_leader = tally.key.leader is not None
        self._wanted = -(-pods // tally.units[0])

    def anywhere(self, ask: ResolvedRequest) -> DomainChoice | None:
        """Pods by leaf, in the order of the tree."""
        widens = not ask.required and not ask.unconstrained
        top = 0 if widens else ask.level
        for level in range(ask.level, top - 1, -1):
            if domain := next(self.fitting_domains(level), None):
                return self.within(domain)
        if ask.required:
            return None
        choice = self._across_domains(top)
        return self._distribute_down(top, choice) if choice else None

    def fitting_domains(self, level: int) -> Iterator[Domain]:
        """The domains of a level that hold everything, from the tightest."""
        ranked = self._capacity.ranked(level, led=self._has_leader)
        for index in range(bisect_left(ranked, (self._wanted,)), len(ranked)):
            yield Domain(level, ranked[index][2])

    def within(self, domain: Domain) -> DomainChoice | None:
        level, position = domain
        room = self._capacity.beside_leader if self._has_leader else self._capacity.slices
        if room[level][position] < self._wanted:
            return None
        leader = position if self._has_leader else None
        return self._distribute_down(level, DomainChoice({position: self._wanted}, leader))

    def _across_domains(self, level: int) -> DomainChoice | None:
        if sum(self._capacity.slices[0]) < self._wanted:
            return None
        ranked = self._capacity.ranked(level)
        if not self._has_leader:
            return DomainChoice(self._fill(ranked, self._wanted))
        hosts = self._leader_candidates(level, ranked, self._capacity.ranked(level, led=True))
        return self._fill_around_leader(level, ranked, hosts[0]) if hosts else None

    def _distribute_down(self, top: int, choice: DomainChoice) -> DomainChoice:
        tally = self._capacity
        for level in range(top + 1, tally.slice_level + 1):
            # Whole slices may move between the chosen domains, if that takes fewer children.
            families = [tally.ranked(level, parent) for parent in choice.counts]
            ranked = families[0] if len(families) == 1 else sorted(chain(*families))
            choice = (
                self._choose_with_leader(level, ranked)
                if self._has_leader
                else DomainChoice(self._fill(ranked, self._wanted))
            )
        shares = choice.counts
        for level in range(tally.slice_level + 1, len(tally.units)):
            factor = tally.units[level - 1] // tally.units[level]
            parts = (_smallest_first(tally.ranked(level, p), n * factor) for p, n in shares.items())
            shares = dict(chain(*parts))
        pods, left = {}, self._pods
        for leaf in sorted(shares):
            if share := min(left, shares[leaf] * tally.units[-1]):
                pods[leaf] = share
                left -= share
        return DomainChoice(pods, choice.leader)

    def _choose_with_leader(self, level: int, ranked: Sequence[RankedDomain]) -> DomainChoice:
        led, hosts = (
            self._capacity.beside_leader[level],
            self._leader_candidates(level, ranked, ranked),
        )
        host = hosts[0]
        if led[host] >= self._wanted and not self._least_free_first:
            host = min((each for each in hosts if led[each] >= self._wanted), key=led.__getitem__)
        return self._fill_around_leader(level, ranked, host)

    def _leader_candidates(
        self, level: int, ranked: Sequence[RankedDomain], order: Sequence[RankedDomain]
    ) -> list[int]:
        """Where the leader can go and leave room for all its workers, from the first choice."""
        pods, led = self._capacity.pods[level], self._capacity.beside_leader[level]
        spare = sum(room for room, _, _ in ranked) - self._wanted
        if not self._least_free_first:
            order = sorted(order, key=lambda room: -room[0])
        return [d for _, _, d in order if led[d] != NO_LEADER and pods[d] - led[d] <= spare]

    def _fill_around_leader(
        self, level: int, ranked: Sequence[RankedDomain], host: int
    ) -> DomainChoice:
        beside = min(self._wanted, self._capacity.beside_leader[level][host])
        others = [room for room in ranked if room[2] != host]
        return DomainChoice({host: beside} | self._fill(others, self._wanted - beside), host)

    def _fill(self, ranked: Sequence[RankedDomain], wanted: int) -> DomainCounts:
        return dict((_smallest_first if self._least_free_first else _largest_first)(ranked, wanted))


def _smallest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    index = bisect_left(ranked, (1,))
    while wanted > 0:
        room, _, domain = ranked[index]
        yield domain, min(room, wanted)
        wanted, index = wanted - room, index + 1


def _largest_first(ranked: Sequence[RankedDomain], wanted: int) -> Iterator[tuple[int, int]]:
    """Fill the roomiest, until the rest fits in one: that goes to the tightest that holds it."""
    stop = len(ranked)
    while wanted > 0:
        start = bisect_left(ranked, (ranked[stop - 1][0],), hi=stop)
        for index in range(start, stop):
            room, _, domain = ranked[index]
            if room >= wanted:
                tighter = bisect_left(ranked, (wanted,), hi=start)
                yield ranked[tighter][2] if tighter < start else domain, wanted
                return
            yield domain, room
            wanted -= room
        stop = start
