"""Choosing a flavor for each resource of each pod set. One scan goes forward and never back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.scheduling.asks import Ask
from pykueue.scheduling.catalog import Catalog, flavor_objection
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
        by_group: dict[int, dict[str, int]] = {}
        for index in members:
            for name, amount in choice.amounts[index].items():
                if name not in self.queue.group_of:
                    pod_set = self.asks[index].pod_set.name
                    choice.obstacles.append(
                        Obstacle(Cause.NOT_COVERED, pod_set=pod_set, resource=name, asked=amount)
                    )
                    return False
                wanted = by_group.setdefault(self.queue.group_of[name], {})
                wanted[name] = wanted.get(name, 0) + amount
        for group, wanted in sorted(by_group.items()):
            flavor, offers = self._best_flavor(members, group, wanted, choice)
            if not offers:
                return False
            add_amounts(choice.usage, {(flavor, name): wanted[name] for name in wanted})
            for name, offer in offers.items():
                choice.level = max(choice.level, offer.level)
                if offer.access is not Access.FREE:
                    choice.contested.add((flavor, name))
                for index in members:
                    if name in choice.amounts[index]:
                        choice.flavors[index][name] = flavor
        return True

    def _best_flavor(
        self, members: list[int], group: int, wanted: Mapping[str, int], choice: Choice
    ) -> tuple[str, dict[str, Offer]]:
        flavors = list(self.queue.spec.resource_groups[group].flavors)
        best: tuple[str, dict[str, Offer]] = "", {}
        best_offer, obstacles = Offer(Access.NONE), []
        for index in range(self.start.get((members[0], group), 0), len(flavors)):
            flavor = flavors[index]
            if flavor in self.barred or not self._may_use(members, wanted, flavor):
                continue
            if objection := self._objection(members, group, flavor):
                obstacles.append(objection)
                continue
            asked = {name: n + choice.usage.get((flavor, name), 0) for name, n in wanted.items()}
            offers = {name: self.appraise((flavor, name), asked[name]) for name in asked}
            short = [name for name in sorted(asked) if offers[name].access is not Access.FREE]
            obstacles += [self._shortage(members, flavor, name, asked[name]) for name in short]
            offer = min(offers.values(), key=self._merit)
            settled = self._is_good_enough(offer)
            if settled or self._merit(offer) > self._merit(best_offer):
                best, best_offer = (flavor, offers), offer
            if settled:
                if index + 1 < len(flavors) and self.catalog.settings.enabled("FlavorFungibility"):
                    choice.bookmarks[members[0], group] = index + 1
                break
        choice.calls_for_victims |= best_offer.access is not Access.FREE
        if not best[1] or any(offer.access is not Access.FREE for offer in best[1].values()):
            choice.obstacles += obstacles
        return best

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

    def _shortage(self, members: list[int], flavor: str, resource: str, asked: int) -> Obstacle:
        ceiling, pod_set = self.queue.ceiling((flavor, resource)), self.asks[members[0]].pod_set
        if asked > ceiling:
            cause, available = Cause.TOO_BIG, ceiling
        else:
            cause, available = Cause.QUOTA, self.queue.available((flavor, resource))
        return Obstacle(cause, "", "", pod_set.name, flavor, resource, asked, available)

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
