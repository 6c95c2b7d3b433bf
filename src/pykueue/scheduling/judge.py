"""The verdict on one waiting Workload: its flavors, pod counts, nodes and victims."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from pykueue.api.records.admission import Assignment
from pykueue.api.records.workload import Usage
from pykueue.scheduling.asks import queued_at
from pykueue.scheduling.backlog import Lane, Trigger, Until
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.feuds import may_preempt
from pykueue.scheduling.flavors import Access, Choice, Offer, Scan
from pykueue.scheduling.preemption.classic import classic_victims
from pykueue.scheduling.preemption.fair import FairSearch
from pykueue.scheduling.preemption.search import NodeTest, Preemptor, Search, Victim, remove
from pykueue.scheduling.quota import Slot
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.state import Entry, Queue
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.trial import Trial

# Scans of several pod sets can stop short out of step with each other for a very long time.
MOST_SCANS = 256


class Outcome(Enum):
    FITS = auto()
    PREEMPTS = auto()
    ENTITLED = auto()  # it has a right to room that it cannot make
    NO_FIT = auto()
    UNFIT = auto()  # refused before quota is looked at, so it holds nobody up


class Outlook(Enum):
    USUAL = auto()
    PEACEFUL = auto()  # without preemption
    EMPTY = auto()  # as if nothing ran


class Verdict(NamedTuple):
    outcome: Outcome
    choice: Choice
    placed: tuple[Assignment, ...] = ()  # unless it fits, on nodes that are taken to be empty
    victims: tuple[Victim, ...] = ()

    @property
    def is_viable(self) -> bool:
        return self.outcome in (Outcome.FITS, Outcome.PREEMPTS)

    @property
    def needs_nodes(self) -> bool:
        return any(each.topology for each in self.placed)


class Judge:
    """Changes nothing. What it finds holds until quota, nodes or settings next change."""

    def __init__(self, catalog: Catalog, queue: Queue, lane: Lane, entry: Entry) -> None:
        self._catalog, self._queue, self._lane, self._entry = catalog, queue, lane, entry
        self._outlook = Outlook.USUAL

    def verdict(self, outlook: Outlook = Outlook.USUAL) -> Verdict:
        if refusal := self._refusal():
            return Verdict(Outcome.UNFIT, Choice((), [], [], False, obstacles=[refusal]))
        self._outlook = outlook
        failures = []
        for verdict in self._scans():
            if verdict.is_viable:
                return verdict
            failures.append(verdict)
        seen = {each[:7]: each for failure in failures for each in failure.choice.obstacles}
        failures[0].choice.obstacles = list(seen.values())
        if not may_preempt(self._entry) and outlook is Outlook.USUAL:
            failures[0].choice.obstacles.append(Obstacle(Cause.FEUD))
        return failures[0]

    def triggers(self, verdict: Verdict) -> tuple[Trigger, ...]:
        """What could change a verdict against it, short of an edit."""
        obstacles, asks = verdict.choice.obstacles, self._lane.asks
        if verdict.outcome is Outcome.UNFIT:
            return ()
        groups = self._queue.spec.resource_groups
        interlocked = len(asks) > 1 and any(len(group.flavors) > 1 for group in groups)
        elastic = any(ask.fewest < ask.pods for ask in asks)
        if interlocked or elastic or any(each.misfit for each in obstacles):
            return (Until.RELEASE,)
        # A flavor needs all that it lacks, so watch one thing: small counts make few buckets.
        short = sorted(
            (each.asked, each.resource, each.flavor)
            for each in obstacles
            if each.cause is Cause.QUOTA
        )
        if short and self._queue.preempts:
            return (Until.RELEASE,)
        watched = {flavor: ((flavor, name), asked) for asked, name, flavor in reversed(short)}
        return tuple(watched.values())

    def place(self, choice: Choice, empty: bool = False) -> tuple[Assignment, ...] | Misfit:
        entry, delayed = self._entry, self._delayed()
        plain = self._assignments(choice)
        return self._catalog.nodes.place(entry.workload, entry.demand, plain, delayed, empty)

    def _delayed(self) -> frozenset[str]:
        return frozenset() if self._lane.grows else self._queue.delayed_flavors

    def _refusal(self) -> Obstacle | None:
        namespace = self._lane.local.key[0]
        if not self._catalog.admits_from(self._queue.spec, namespace):
            return Obstacle(Cause.NAMESPACE, self._queue.name)
        if not self._lane.asks:
            return Obstacle(Cause.INVALID, detail="it has no pod sets")
        held = self._entry.holding
        if held and held.queue is not self._queue:
            return Obstacle(Cause.INVALID, detail=f"it runs in ClusterQueue {held.queue.name}")
        faults = "; ".join(ask.demand.fault for ask in self._lane.asks if ask.demand.fault)
        return Obstacle(Cause.INVALID, detail=faults) if faults else None

    def _scans(self) -> Iterator[Verdict]:
        """A scan that stopped short of the last flavor is taken up again at the next."""
        scan = Scan(self._catalog, self._queue, self._lane.asks, self._appraise)
        tried: list[object] = []
        while (scan.start, scan.barred) not in tried and len(tried) < MOST_SCANS:
            tried.append((scan.start, scan.barred))
            verdict = self._largest(scan)
            yield verdict
            scan.start = verdict.choice.bookmarks
            if not scan.start:
                scan.barred = tuple(dict.fromkeys((*scan.barred, *_dead_ends(verdict))))

    def _largest(self, scan: Scan) -> Verdict:
        """All its pods, or else as many as can be had, each set giving in proportion."""
        asks = self._lane.asks
        full = self._weigh(scan.choose([ask.pods for ask in asks]))
        slack = sum(ask.pods - ask.fewest for ask in asks)
        if full.is_viable or not slack:
            return full

        @cache
        def reduced(cut: int) -> Verdict:
            pods = [ask.pods - (ask.pods - ask.fewest) * cut // slack for ask in asks]
            return self._weigh(scan.choose(pods))

        cut = bisect_left(range(slack + 1), True, key=lambda cut: reduced(cut).is_viable)
        if cut <= slack:
            return reduced(cut)
        full.choice.obstacles = reduced(slack).choice.obstacles  # what stops even the fewest
        return full

    def _weigh(self, choice: Choice) -> Verdict:
        if not choice.possible or (choice.contested and not choice.calls_for_victims):
            return Verdict(Outcome.NO_FIT, choice)
        misfit = None
        if not choice.contested:
            placed = self.place(choice, empty=self._outlook is Outlook.EMPTY)
            if not isinstance(placed, Misfit):
                return Verdict(Outcome.FITS, choice, placed)
            misfit = placed
        placed = self.place(choice, empty=True)
        if isinstance(placed, Misfit):
            choice.obstacles.append(_node_obstacle(Cause.NODES_LACKING, placed))
            return Verdict(Outcome.NO_FIT, choice)
        if misfit:
            choice.obstacles.append(_node_obstacle(Cause.NODES_BUSY, misfit))
        victims = self._victims_for(choice, [each for each in placed if each.topology])
        return Verdict(Outcome.PREEMPTS if victims else Outcome.ENTITLED, choice, placed, victims)

    def _victims_for(self, choice: Choice, on_nodes: Sequence[Assignment]) -> tuple[Victim, ...]:
        if not self._may_preempt():
            return ()
        if not on_nodes:
            return self._search(choice.usage, choice.contested)
        # Quota may be ample and the nodes fragmented, so any of their users could matter.
        slots = {(flavor, name) for each in on_nodes for name, flavor in each.flavors.items()}
        entry, nodes, plain = self._entry, self._catalog.nodes, self._assignments(choice)
        node_test = NodeTest(
            nodes, lambda: nodes.fits(entry.workload, entry.demand, plain, self._delayed())
        )
        return self._search(choice.usage, choice.contested | slots, node_test)

    def _appraise(self, slot: Slot, amount: int) -> Offer:
        queue, spec = self._queue, self._queue.spec
        if self._outlook is Outlook.EMPTY:
            return Offer(Access.FREE if amount <= queue.ceiling(slot) else Access.NONE)
        reach = queue.reach(slot, amount)
        if amount <= queue.available(slot):
            return Offer(Access.FREE, reach.height)
        entitled = (
            amount <= queue.total.get(slot, 0)
            or reach.parent is not None
            or spec.borrow_within_cohort != "Never"
            or (bool(self._catalog.settings.fair_sharing) and spec.reclaim_within_cohort != "Never")
        )
        if not entitled or amount > queue.ceiling(slot):
            return Offer(Access.NONE)
        if self._may_preempt():
            victims = self._search({slot: amount}, (slot,))
            if victims:
                return self._offer_after(victims, slot, amount)
        return Offer(Access.NO_VICTIMS, reach.height)

    def _offer_after(self, victims: Sequence[Victim], slot: Slot, amount: int) -> Offer:
        with Trial() as trial:
            for victim in victims:
                remove(trial, victim.holding)
            level = self._queue.reach(slot, amount).height
        own = any(victim.holding.queue is self._queue for victim in victims)
        return Offer(Access.PREEMPT if own else Access.RECLAIM, level)

    def _may_preempt(self) -> bool:
        return self._outlook is Outlook.USUAL and self._queue.preempts and may_preempt(self._entry)

    def _preemptor(self) -> Preemptor:
        workload = self._entry.workload
        waiting_since = queued_at(workload, self._catalog.settings)
        return Preemptor(self._queue, workload.priority, waiting_since)

    def _search(
        self, usage: Usage, contested: Collection[Slot], node_test: NodeTest | None = None
    ) -> tuple[Victim, ...]:
        settings = self._catalog.settings
        with Trial() as trial:
            search = Search(trial, self._preemptor(), usage, contested, node_test)
            if settings.fair_sharing:
                return FairSearch(search, settings).victims()
            return classic_victims(search)

    def _assignments(self, choice: Choice) -> tuple[Assignment, ...]:
        chosen = {
            ask.pod_set.name: Assignment(ask.pod_set.name, pods, flavors, amounts)
            for ask, pods, flavors, amounts in zip(
                self._lane.asks, choice.pods, choice.flavors, choice.amounts, strict=True
            )
        }
        held = self._entry.workload.admission
        if held is None:
            return tuple(chosen.values())
        return tuple(_extended(each, chosen.get(each.name)) for each in held.assignments)


def _dead_ends(verdict: Verdict) -> Iterator[str]:
    """The flavors that a scan preferred in vain, passing over the others."""
    choice = verdict.choice
    yield from (each.flavor for each in choice.obstacles if each.misfit)
    # A pod set that borrows in one flavor can take away another's right to reclaim in the next.
    if verdict.outcome is Outcome.ENTITLED and len(choice.pods) > 1 and choice.level:
        yield from sorted(flavor for flavor, _ in choice.contested)


def _extended(held: Assignment, more: Assignment | None) -> Assignment:
    if more is None:
        return held
    flavors = {**held.flavors, **more.flavors}
    usage = {name: held.usage.get(name, 0) + more.usage.get(name, 0) for name in flavors}
    return held._replace(count=held.count + more.count, flavors=flavors, usage=usage)


def _node_obstacle(cause: Cause, misfit: Misfit) -> Obstacle:
    return Obstacle(cause, "", misfit.message, misfit.pod_set, misfit.flavor, misfit=misfit)
