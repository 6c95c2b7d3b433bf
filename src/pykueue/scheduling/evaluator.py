"""The verdict on one waiting Workload: its flavors, pod counts, nodes and victims."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Usage
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import EquivalenceClass, Trigger, When
from pykueue.scheduling.cache.quota import FlavorResource
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.flavor_assigner import FitMode, FlavorAssigner, FlavorAssignment, FlavorFit
from pykueue.scheduling.preemption.classic import classic_victims
from pykueue.scheduling.preemption.fair import FairSearch
from pykueue.scheduling.preemption.loop_guard import may_preempt
from pykueue.scheduling.preemption.search import NodeTest, Preemptor, Victim, VictimSearch, remove
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.requests import queued_at
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial

# Scans of several pod sets can stop short out of step with each other for a very long time.
MAX_SCANS = 256


class EvaluationResult(Enum):
    FITS = auto()
    PREEMPTS = auto()
    NO_VICTIMS = auto()  # it has a right to room that it cannot make
    NO_FIT = auto()
    REJECTED = auto()  # refused before quota is looked at, so it holds nobody up


class EvaluationMode(Enum):
    WITH_PREEMPTION = auto()
    NO_PREEMPTION = auto()  # without preemption
    EMPTY_CLUSTER = auto()  # as if nothing ran


class Evaluation(NamedTuple):
    result: EvaluationResult
    assignment: FlavorAssignment
    pod_sets: tuple[
        PodSetAssignment, ...
    ] = ()  # unless it fits, on nodes that are taken to be empty
    victims: tuple[Victim, ...] = ()

    @property
    def can_start(self) -> bool:
        return self.result in (EvaluationResult.FITS, EvaluationResult.PREEMPTS)

    @property
    def needs_nodes(self) -> bool:
        return any(each.topology for each in self.pod_sets)


class Evaluator:
    """Changes nothing. What it finds holds until quota, nodes or settings next change."""

    def __init__(
        self,
        catalog: ClusterObjects,
        queue: ClusterQueueState,
        lane: EquivalenceClass,
        entry: WorkloadInfo,
    ) -> None:
        self._objects, self._queue, self._class, self._info = catalog, queue, lane, entry
        self._mode = EvaluationMode.WITH_PREEMPTION

    def evaluate(self, outlook: EvaluationMode = EvaluationMode.WITH_PREEMPTION) -> Evaluation:
        if refusal := self._rejection():
            return Evaluation(
                EvaluationResult.REJECTED, FlavorAssignment((), [], [], False, obstacles=[refusal])
            )
        self._mode = outlook
        failures = []
        for verdict in self._scans():
            if verdict.can_start:
                return verdict
            failures.append(verdict)
        seen = {each[:7]: each for failure in failures for each in failure.assignment.obstacles}
        failures[0].assignment.obstacles = list(seen.values())
        if not may_preempt(self._info) and outlook is EvaluationMode.WITH_PREEMPTION:
            failures[0].assignment.obstacles.append(Obstacle(Cause.PREEMPTION_LOOP))
        return failures[0]

    def triggers(self, verdict: Evaluation) -> tuple[Trigger, ...]:
        """What could change a verdict against it, short of an edit."""
        obstacles, asks = verdict.assignment.obstacles, self._class.requests
        if verdict.result is EvaluationResult.REJECTED:
            return ()
        groups = self._queue.spec.resource_groups
        interlocked = len(asks) > 1 and any(len(group.flavors) > 1 for group in groups)
        elastic = any(ask.min_pods < ask.pods for ask in asks)
        if interlocked or elastic or any(each.placement_failure for each in obstacles):
            return (When.ON_RELEASE,)
        # A flavor needs all that it lacks, so watch one thing: small counts make few buckets.
        short = sorted(
            (each.requested, each.resource, each.flavor)
            for each in obstacles
            if each.cause is Cause.QUOTA
        )
        if short and self._queue.allows_preemption:
            return (When.ON_RELEASE,)
        watched = {flavor: ((flavor, name), asked) for asked, name, flavor in reversed(short)}
        return tuple(watched.values())

    def place(
        self, choice: FlavorAssignment, empty: bool = False
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        entry, delayed = self._info, self._delayed()
        plain = self._assignments(choice)
        return self._objects.nodes.place(entry.workload, entry.demand, plain, delayed, empty)

    def _delayed(self) -> frozenset[str]:
        return frozenset() if self._class.grows else self._queue.delayed_flavors

    def _rejection(self) -> Obstacle | None:
        namespace = self._class.local_queue.key[0]
        if not self._objects.admits_from(self._queue.spec, namespace):
            return Obstacle(Cause.NAMESPACE, self._queue.name)
        if not self._class.requests:
            return Obstacle(Cause.INVALID, detail="it has no pod sets")
        held = self._info.reservation
        if held and held.queue is not self._queue:
            return Obstacle(Cause.INVALID, detail=f"it runs in ClusterQueue {held.queue.name}")
        faults = "; ".join(ask.demand.fault for ask in self._class.requests if ask.demand.fault)
        return Obstacle(Cause.INVALID, detail=faults) if faults else None

    def _scans(self) -> Iterator[Evaluation]:
        """A scan that stopped short of the last flavor is taken up again at the next."""
        scan = FlavorAssigner(self._objects, self._queue, self._class.requests, self._fit)
        tried: list[object] = []
        while (scan.start, scan.excluded) not in tried and len(tried) < MAX_SCANS:
            tried.append((scan.start, scan.excluded))
            verdict = self._largest(scan)
            yield verdict
            scan.start = verdict.assignment.resume_at
            if not scan.start:
                scan.excluded = tuple(
                    dict.fromkeys((*scan.excluded, *_flavors_to_exclude(verdict)))
                )

    def _largest(self, scan: FlavorAssigner) -> Evaluation:
        """All its pods, or else as many as can be had, each set giving in proportion."""
        asks = self._class.requests
        full = self._evaluate_assignment(scan.assign([ask.pods for ask in asks]))
        slack = sum(ask.pods - ask.min_pods for ask in asks)
        if full.can_start or not slack:
            return full

        @cache
        def reduced(cut: int) -> Evaluation:
            pods = [ask.pods - (ask.pods - ask.min_pods) * cut // slack for ask in asks]
            return self._evaluate_assignment(scan.assign(pods))

        cut = bisect_left(range(slack + 1), True, key=lambda cut: reduced(cut).can_start)
        if cut <= slack:
            return reduced(cut)
        full.assignment.obstacles = reduced(
            slack
        ).assignment.obstacles  # what stops even the fewest
        return full

    def _evaluate_assignment(self, choice: FlavorAssignment) -> Evaluation:
        if not choice.possible or (choice.needs_preemption and not choice.may_seek_victims):
            return Evaluation(EvaluationResult.NO_FIT, choice)
        misfit = None
        if not choice.needs_preemption:
            placed = self.place(choice, empty=self._mode is EvaluationMode.EMPTY_CLUSTER)
            if not isinstance(placed, PlacementFailure):
                return Evaluation(EvaluationResult.FITS, choice, placed)
            misfit = placed
        placed = self.place(choice, empty=True)
        if isinstance(placed, PlacementFailure):
            choice.obstacles.append(_node_obstacle(Cause.NODES_LACKING, placed))
            return Evaluation(EvaluationResult.NO_FIT, choice)
        if misfit:
            choice.obstacles.append(_node_obstacle(Cause.NODES_BUSY, misfit))
        victims = self._victims_for(choice, [each for each in placed if each.topology])
        return Evaluation(
            EvaluationResult.PREEMPTS if victims else EvaluationResult.NO_VICTIMS,
            choice,
            placed,
            victims,
        )

    def _victims_for(
        self, choice: FlavorAssignment, on_nodes: Sequence[PodSetAssignment]
    ) -> tuple[Victim, ...]:
        if not self._may_preempt():
            return ()
        if not on_nodes:
            return self._search(choice.usage, choice.needs_preemption)
        # Quota may be ample and the nodes fragmented, so any of their users could matter.
        slots = {(flavor, name) for each in on_nodes for name, flavor in each.flavors.items()}
        entry, nodes, plain = self._info, self._objects.nodes, self._assignments(choice)
        node_test = NodeTest(
            nodes, lambda: nodes.fits(entry.workload, entry.demand, plain, self._delayed())
        )
        return self._search(choice.usage, choice.needs_preemption | slots, node_test)

    def _fit(self, slot: FlavorResource, amount: int) -> FlavorFit:
        queue, spec = self._queue, self._queue.spec
        if self._mode is EvaluationMode.EMPTY_CLUSTER:
            return FlavorFit(
                FitMode.FIT if amount <= queue.potential_available(slot) else FitMode.NO_FIT
            )
        reach = queue.nearest_covering(slot, amount)
        if amount <= queue.available(slot):
            return FlavorFit(FitMode.FIT, reach.height)
        entitled = (
            amount <= queue.subtree_quota.get(slot, 0)
            or reach.parent is not None
            or spec.borrow_within_cohort != "Never"
            or (bool(self._objects.settings.fair_sharing) and spec.reclaim_within_cohort != "Never")
        )
        if not entitled or amount > queue.potential_available(slot):
            return FlavorFit(FitMode.NO_FIT)
        if self._may_preempt():
            victims = self._search({slot: amount}, (slot,))
            if victims:
                return self._fit_after(victims, slot, amount)
        return FlavorFit(FitMode.NO_VICTIMS, reach.height)

    def _fit_after(self, victims: Sequence[Victim], slot: FlavorResource, amount: int) -> FlavorFit:
        with Trial() as trial:
            for victim in victims:
                remove(trial, victim.reservation)
            level = self._queue.nearest_covering(slot, amount).height
        own = any(victim.reservation.queue is self._queue for victim in victims)
        return FlavorFit(FitMode.PREEMPT if own else FitMode.RECLAIM, level)

    def _may_preempt(self) -> bool:
        return (
            self._mode is EvaluationMode.WITH_PREEMPTION
            and self._queue.allows_preemption
            and may_preempt(self._info)
        )

    def _preemptor(self) -> Preemptor:
        workload = self._info.workload
        waiting_since = queued_at(workload, self._objects.settings)
        return Preemptor(self._queue, workload.priority, waiting_since)

    def _search(
        self, usage: Usage, contested: Collection[FlavorResource], node_test: NodeTest | None = None
    ) -> tuple[Victim, ...]:
        settings = self._objects.settings
        with Trial() as trial:
            search = VictimSearch(trial, self._preemptor(), usage, contested, node_test)
            if settings.fair_sharing:
                return FairSearch(search, settings).victims()
            return classic_victims(search)

    def _assignments(self, choice: FlavorAssignment) -> tuple[PodSetAssignment, ...]:
        chosen = {
            ask.pod_set.name: PodSetAssignment(ask.pod_set.name, pods, flavors, amounts)
            for ask, pods, flavors, amounts in zip(
                self._class.requests, choice.pods, choice.flavors, choice.amounts, strict=True
            )
        }
        held = self._info.workload.admission
        if held is None:
            return tuple(chosen.values())
        return tuple(_extended(each, chosen.get(each.name)) for each in held.assignments)


def _flavors_to_exclude(verdict: Evaluation) -> Iterator[str]:
    """The flavors that a scan preferred in vain, passing over the others."""
    choice = verdict.assignment
    yield from (each.flavor for each in choice.obstacles if each.placement_failure)
    # A pod set that borrows in one flavor can take away another's right to reclaim in the next.
    if (
        verdict.result is EvaluationResult.NO_VICTIMS
        and len(choice.pods) > 1
        and choice.borrow_height
    ):
        yield from sorted(flavor for flavor, _ in choice.needs_preemption)


def _extended(held: PodSetAssignment, more: PodSetAssignment | None) -> PodSetAssignment:
    if more is None:
        return held
    flavors = {**held.flavors, **more.flavors}
    usage = {name: held.usage.get(name, 0) + more.usage.get(name, 0) for name in flavors}
    return held._replace(count=held.count + more.count, flavors=flavors, usage=usage)


def _node_obstacle(cause: Cause, misfit: PlacementFailure) -> Obstacle:
    return Obstacle(
        cause, "", misfit.message, misfit.pod_set, misfit.flavor, placement_failure=misfit
    )
