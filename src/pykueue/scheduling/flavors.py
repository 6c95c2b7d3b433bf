"""Choosing a flavor for each resource of each pod set.

A scan takes the pod sets in turn and never goes back to one. Each resource group gives a pod set
the first of its flavors that is good enough for the queue's fungibility, or else the best.

Resource groups are independent, unless their flavors give one node label different values: a pod
gets the labels of all its flavors, and no node could match. Such groups are searched together,
depth first, over the combinations that agree, and a combination is as good as its worst flavor.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.scheduling.asks import Ask
from pykueue.scheduling.catalog import Catalog, contradiction, disputed_labels, flavor_objection
from pykueue.scheduling.quota import Slot
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.state import Queue, add_amounts


class Access(IntEnum):
    """How a request could get its quota, from worst to best."""

    NONE = 0
    NO_VICTIMS = 1  # it is entitled to preempt, and there is nobody
    PREEMPT = 2  # some victims are of its own queue
    RECLAIM = 3
    FREE = 4


class Offer(NamedTuple):
    access: Access
    level: int = 0  # how far up the cohort tree it borrows; 0 for not at all


Appraiser: TypeAlias = Callable[[Slot, int], Offer]
Bookmarks: TypeAlias = Mapping[tuple[int, int], int]
"""A pod set and a resource group, by index, to the index of the flavor to start from."""


class Pick(NamedTuple):
    """A flavor for one resource group."""

    group: int
    flavor: str
    offers: Mapping[str, Offer]  # by resource
    worst: Offer


class Combination(NamedTuple):
    picks: tuple[Pick, ...] = ()  # one for each group that was searched, or none
    bookmarks: Bookmarks = EMPTY


@dataclass(slots=True)
class Party:
    """Pod sets that get their flavors together, and what the search has learnt about them."""

    members: list[int]
    taken: Mapping[Slot, int]  # by earlier pod sets
    wanted: dict[int, dict[str, int]] = field(default_factory=dict)  # by group and resource
    disputed: Collection[str] = ()  # the node labels on which its groups differ
    obstacles: list[Obstacle] = field(default_factory=list)
    picks: dict[tuple[int, str], Pick | None] = field(default_factory=dict)
    completions: dict[Hashable, Combination] = field(default_factory=dict)


@dataclass(slots=True)
class Choice:
    pods: Sequence[int]  # these three have an item for each ask
    amounts: list[dict[str, int]]
    flavors: list[dict[str, str]]
    possible: bool = True
    usage: dict[Slot, int] = field(default_factory=dict)
    contested: set[Slot] = field(default_factory=set)  # to be had only by preemption
    # As in Kueue, a flavor is rated by its worst resource, and only that can lead to preemption.
    # Under PreemptionOverBorrowing the worst may be one that borrows, while another is contested.
    calls_for_victims: bool = False
    level: int = 0
    obstacles: list[Obstacle] = field(default_factory=list)
    bookmarks: dict[tuple[int, int], int] = field(default_factory=dict)  # where scans stopped short


@dataclass(slots=True)
class Scan:
    catalog: Catalog
    queue: Queue
    asks: Sequence[Ask]
    appraise: Appraiser
    start: Bookmarks = field(default_factory=lambda: EMPTY)
    barred: Collection[str] = ()

    def choose(self, pods: Sequence[int]) -> Choice:
        amounts = [self._amounts(ask, count) for ask, count in zip(self.asks, pods, strict=True)]
        choice = Choice(pods, amounts, [{} for _ in pods])
        for members in self._parties():
            marks = dict(choice.bookmarks)
            if not self._choose_for(members, choice):
                choice.possible, choice.bookmarks = False, marks
                break
        return choice

    def _amounts(self, ask: Ask, pods: int) -> dict[str, int]:
        covered = self.queue.group_of
        amounts = {name: each * pods for name, each in ask.demand.quota.items()}
        if "pods" in covered:
            amounts["pods"] = pods
        lenient = self.catalog.settings.ignore_undeclared_resources
        return {name: n for name, n in amounts.items() if name in covered or (n and not lenient)}

    def _parties(self) -> Collection[list[int]]:
        """Pod sets that are placed as a group get their flavors together."""
        parties: dict[int | str, list[int]] = {}
        for index, ask in enumerate(self.asks):
            name = (ask.pod_set.topology_request or EMPTY).get("podSetGroupName")
            parties.setdefault(name or index, []).append(index)
        return parties.values()

    def _choose_for(self, members: list[int], choice: Choice) -> bool:
        party = Party(members, choice.usage)
        for index in members:
            for name, amount in choice.amounts[index].items():
                if name not in self.queue.group_of:
                    pod_set = self.asks[index].pod_set.name
                    choice.obstacles.append(
                        Obstacle(Cause.NOT_COVERED, pod_set=pod_set, resource=name, asked=amount)
                    )
                    return False
                wanted = party.wanted.setdefault(self.queue.group_of[name], {})
                wanted[name] = wanted.get(name, 0) + amount
        for groups in self._searches(party):
            party.obstacles = []
            picks, bookmarks = self._best(party, groups, (), self.start)
            offers = (offer for pick in picks for offer in pick.offers.values())
            if not picks or any(offer.access is not Access.FREE for offer in offers):
                # A shortage says more than the many pairs of flavors that do not go together.
                party.obstacles.sort(key=lambda each: each.cause is Cause.CONTRADICTION)
                choice.obstacles += party.obstacles
            if not picks:
                return False
            choice.bookmarks.update(bookmarks)
            for pick in picks:
                _take(pick, party, choice)
        return True

    def _searches(self, party: Party) -> list[tuple[int, ...]]:
        """Each resource group by itself, but for those that dispute a node label."""
        groups = sorted(party.wanted)
        if len(groups) > 1:
            specs, flavors = self.queue.spec.resource_groups, self.catalog.flavors
            disputes = disputed_labels({g: [flavors[f] for f in specs[g].flavors] for g in groups})
            party.disputed = disputes.keys()
            if linked := set().union(*disputes.values()):
                return sorted([tuple(sorted(linked)), *((g,) for g in groups if g not in linked)])
        return [(group,) for group in groups]

    def _best(
        self, party: Party, groups: tuple[int, ...], beside: tuple[str, ...], start: Bookmarks
    ) -> Combination:
        """Flavors for these groups that agree with each other, and with those in `beside`."""
        flavors = list(self.queue.spec.resource_groups[groups[0]].flavors)
        mark = party.members[0], groups[0]
        best, first = Combination(), start.get(mark, 0)
        for index in range(first, len(flavors)):
            pick = self._pick(party, groups[0], flavors[index], beside)
            if pick is None:
                continue
            rest = Combination()
            if later := groups[1:]:
                # Bookmarks run like an odometer: with a new flavor here, later groups start over.
                resumed = start if index == first else EMPTY
                rest = self._completion(party, later, (*beside, pick.flavor), resumed)
                if not rest.picks:
                    continue
            picks = pick, *rest.picks
            if all(self._is_good_enough(each.worst) for each in picks):
                if rest.bookmarks:
                    return Combination(picks, {mark: index, **rest.bookmarks})
                resumes = self.catalog.settings.enabled("FlavorFungibility")
                more = resumes and index + 1 < len(flavors)
                return Combination(picks, {mark: index + 1} if more else EMPTY)
            if self._merits(picks) > self._merits(best.picks):
                best = Combination(picks)
        return best

    def _completion(
        self, party: Party, groups: tuple[int, ...], beside: tuple[str, ...], start: Bookmarks
    ) -> Combination:
        """Only disputed labels bind later groups, so most flavors share one search of those."""
        labels = (pair for f in beside for pair in self.catalog.flavors[f].node_labels.items())
        key = groups, frozenset(pair for pair in labels if pair[0] in party.disputed), bool(start)
        if key not in party.completions:
            party.completions[key] = self._best(party, groups, beside, start)
        return party.completions[key]

    def _pick(self, party: Party, group: int, flavor: str, beside: tuple[str, ...]) -> Pick | None:
        if flavor in self.barred or not self._may_use(party.members, party.wanted[group], flavor):
            return None
        for other in beside:
            if obstacle := contradiction(self.catalog.flavors[flavor], self.catalog.flavors[other]):
                pod_set = self.asks[party.members[0]].pod_set.name
                party.obstacles.append(obstacle._replace(pod_set=pod_set))
                return None
        if (group, flavor) not in party.picks:
            party.picks[group, flavor] = self._appraised(party, group, flavor)
        return party.picks[group, flavor]

    def _appraised(self, party: Party, group: int, flavor: str) -> Pick | None:
        if objection := self._objection(party.members, group, flavor):
            party.obstacles.append(objection)
            return None
        wanted = party.wanted[group]
        asked = {name: n + party.taken.get((flavor, name), 0) for name, n in wanted.items()}
        offers = {name: self.appraise((flavor, name), asked[name]) for name in asked}
        short = [name for name in sorted(asked) if offers[name].access is not Access.FREE]
        party.obstacles += [self._shortage(party, (flavor, name), asked[name]) for name in short]
        worst = min(offers.values(), key=self._merit)
        return None if worst.access is Access.NONE else Pick(group, flavor, offers, worst)

    def _may_use(self, members: list[int], resources: Collection[str], flavor: str) -> bool:
        pins = (self.asks[index].flavors for index in members)
        return all(pin.get(name, flavor) == flavor for pin in pins if pin for name in resources)

    def _objection(self, members: list[int], group: int, name: str) -> Obstacle | None:
        queue, flavor = self.queue, self.catalog.flavors[name]
        covered = queue.spec.resource_groups[group].resources
        implied = bool(queue.topology_flavors) and queue.topology_flavors >= {*queue.spec.flavors}
        for ask in (self.asks[index] for index in members):
            mismatch = self.catalog.nodes.unsuitable(
                ask.pod_set, ask.demand, flavor, covered, implied
            )
            if mismatch:
                objection: Obstacle | None = Obstacle(Cause.TOPOLOGY_MISMATCH, detail=mismatch)
            else:
                objection = flavor_objection(flavor, ask.pod_set.spec)
            if objection:
                return objection._replace(pod_set=ask.pod_set.name, flavor=name)
        return None

    def _shortage(self, party: Party, slot: Slot, asked: int) -> Obstacle:
        ceiling, pod_set = self.queue.ceiling(slot), self.asks[party.members[0]].pod_set.name
        if asked > ceiling:
            cause, available = Cause.TOO_BIG, ceiling
        else:
            cause, available = Cause.QUOTA, self.queue.available(slot)
        earlier = party.taken.get(slot, 0)
        return Obstacle(cause, "", "", pod_set, *slot, asked, available, earlier=earlier)

    def _merits(self, picks: Sequence[Pick]) -> list[tuple[int, ...]]:
        """The worst comes first, and so decides first."""
        return sorted(self._merit(pick.worst) for pick in picks)

    def _merit(self, offer: Offer) -> tuple[int, ...]:
        if offer.access is Access.NONE:
            return (0,)
        if not self.catalog.settings.enabled("FlavorFungibility"):
            return 1, offer.access
        viable = 1 + (offer.access is not Access.NO_VICTIMS)
        if self.queue.spec.flavor_preference == "PreemptionOverBorrowing":
            return viable, -offer.level, offer.access
        return viable, offer.access, -offer.level

    def _is_good_enough(self, offer: Offer) -> bool:
        spec = self.queue.spec
        if not self.catalog.settings.enabled("FlavorFungibility"):
            return offer.access is Access.FREE
        return (
            offer.access > Access.NO_VICTIMS
            and (offer.access is Access.FREE or spec.when_can_preempt != "TryNextFlavor")
            and (offer.level == 0 or spec.when_can_borrow != "TryNextFlavor")
        )


def _take(pick: Pick, party: Party, choice: Choice) -> None:
    wanted = party.wanted[pick.group]
    add_amounts(choice.usage, {(pick.flavor, name): wanted[name] for name in wanted})
    choice.calls_for_victims |= pick.worst.access is not Access.FREE
    for name, offer in pick.offers.items():
        choice.level = max(choice.level, offer.level)
        if offer.access is not Access.FREE:
            choice.contested.add((pick.flavor, name))
        for index in party.members:
            if name in choice.amounts[index]:
                choice.flavors[index][name] = pick.flavor
