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
        objects: ClusterObjects,
        queue: ClusterQueueState,
        eq_class: EquivalenceClass,
        info: WorkloadInfo,
    ) -> None:
        self._objects, self._queue, self._class, self._info = objects, queue, eq_class, info
        self._mode = EvaluationMode.WITH_PREEMPTION

    def evaluate(self, mode: EvaluationMode = EvaluationMode.WITH_PREEMPTION) -> Evaluation:
        if refusal := self._rejection():
            return Evaluation(
                EvaluationResult.REJECTED, FlavorAssignment((), [], [], False, obstacles=[refusal])
            )
        self._mode = mode
        failures = []
        for evaluation in self._scans():
            if evaluation.can_start:
                return evaluation
            failures.append(evaluation)
        seen = {each[:7]: each for failure in failures for each in failure.assignment.obstacles}
        failures[0].assignment.obstacles = list(seen.values())
        if not may_preempt(self._info) and mode is EvaluationMode.WITH_PREEMPTION:
            failures[0].assignment.obstacles.append(Obstacle(Cause.PREEMPTION_LOOP))
        return failures[0]

    def triggers(self, evaluation: Evaluation) -> tuple[Trigger, ...]:
        """What could change a verdict against it, short of an edit."""
        obstacles, requests = evaluation.assignment.obstacles, self._class.requests
        if evaluation.result is EvaluationResult.REJECTED:
            return ()
        groups = self._queue.spec.resource_groups
        interlocked = len(requests) > 1 and any(len(group.flavors) > 1 for group in groups)
        elastic = any(request.min_pods < request.pods for request in requests)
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
        watched = {
            flavor: ((flavor, name), requested) for requested, name, flavor in reversed(short)
        }
        return tuple(watched.values())

    def place(
        self, assignment: FlavorAssignment, empty: bool = False
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        info, delayed = self._info, self._delayed()
        plain = self._assignments(assignment)
        return self._objects.nodes.place(info.workload, info.demand, plain, delayed, empty)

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
        faults = "; ".join(
            request.demand.fault for request in self._class.requests if request.demand.fault
        )
        return Obstacle(Cause.INVALID, detail=faults) if faults else None

    def _scans(self) -> Iterator[Evaluation]:
        """A scan that stopped short of the last flavor is taken up again at the next."""
        assigner = FlavorAssigner(self._objects, self._queue, self._class.requests, self._fit)
        tried: list[object] = []
        while (assigner.start, assigner.excluded) not in tried and len(tried) < MAX_SCANS:
            tried.append((assigner.start, assigner.excluded))
            evaluation = self._largest(assigner)
            yield evaluation
            assigner.start = evaluation.assignment.resume_at
            if not assigner.start:
                assigner.excluded = tuple(
                    dict.fromkeys((*assigner.excluded, *_flavors_to_exclude(evaluation)))
                )

    def _largest(self, assigner: FlavorAssigner) -> Evaluation:
        """All its pods, or else as many as can be had, each set giving in proportion."""
        requests = self._class.requests
        full = self._evaluate_assignment(assigner.assign([request.pods for request in requests]))
        slack = sum(request.pods - request.min_pods for request in requests)
        if full.can_start or not slack:
            return full

        @cache
        def reduced(cut: int) -> Evaluation:
            pods = [
                request.pods - (request.pods - request.min_pods) * cut // slack
                for request in requests
            ]
            return self._evaluate_assignment(assigner.assign(pods))

        cut = bisect_left(range(slack + 1), True, key=lambda cut: reduced(cut).can_start)
        if cut <= slack:
            return reduced(cut)
        full.assignment.obstacles = reduced(
            slack
        ).assignment.obstacles  # what stops even the fewest
        return full

    def _evaluate_assignment(self, assignment: FlavorAssignment) -> Evaluation:
        if not assignment.possible or (
            assignment.needs_preemption and not assignment.may_seek_victims
        ):
            return Evaluation(EvaluationResult.NO_FIT, assignment)
        failure = None
        if not assignment.needs_preemption:
            placed = self.place(assignment, empty=self._mode is EvaluationMode.EMPTY_CLUSTER)
            if not isinstance(placed, PlacementFailure):
                return Evaluation(EvaluationResult.FITS, assignment, placed)
            failure = placed
        placed = self.place(assignment, empty=True)
        if isinstance(placed, PlacementFailure):
            assignment.obstacles.append(_node_obstacle(Cause.NODES_LACKING, placed))
            return Evaluation(EvaluationResult.NO_FIT, assignment)
        if failure:
            assignment.obstacles.append(_node_obstacle(Cause.NODES_BUSY, failure))
        victims = self._victims_for(assignment, [each for each in placed if each.topology])
        return Evaluation(
            EvaluationResult.PREEMPTS if victims else EvaluationResult.NO_VICTIMS,
            assignment,
            placed,
            victims,
        )

    def _victims_for(
        self, assignment: FlavorAssignment, on_nodes: Sequence[PodSetAssignment]
    ) -> tuple[Victim, ...]:
        if not self._may_preempt():
            return ()
        if not on_nodes:
            return self._search(assignment.usage, assignment.needs_preemption)
        # Quota may be ample and the nodes fragmented, so any of their users could matter.
        frs = {(flavor, name) for each in on_nodes for name, flavor in each.flavors.items()}
        info, nodes, plain = self._info, self._objects.nodes, self._assignments(assignment)
        node_test = NodeTest(
            nodes, lambda: nodes.fits(info.workload, info.demand, plain, self._delayed())
        )
        return self._search(assignment.usage, assignment.needs_preemption | frs, node_test)

    def _fit(self, fr: FlavorResource, amount: int) -> FlavorFit:
        queue, spec = self._queue, self._queue.spec
        if self._mode is EvaluationMode.EMPTY_CLUSTER:
            return FlavorFit(
                FitMode.FIT if amount <= queue.potential_available(fr) else FitMode.NO_FIT
            )
        reach = queue.nearest_covering(fr, amount)
        if amount <= queue.available(fr):
            return FlavorFit(FitMode.FIT, reach.height)
        entitled = (
            amount <= queue.subtree_quota.get(fr, 0)
            or reach.parent is not None
            or spec.borrow_within_cohort != "Never"
            or (bool(self._objects.settings.fair_sharing) and spec.reclaim_within_cohort != "Never")
        )
        if not entitled or amount > queue.potential_available(fr):
            return FlavorFit(FitMode.NO_FIT)
        if self._may_preempt():
            victims = self._search({fr: amount}, (fr,))
            if victims:
                return self._fit_after(victims, fr, amount)
        return FlavorFit(FitMode.NO_VICTIMS, reach.height)

    def _fit_after(self, victims: Sequence[Victim], fr: FlavorResource, amount: int) -> FlavorFit:
        with Trial() as trial:
            for victim in victims:
                remove(trial, victim.reservation)
            level = self._queue.nearest_covering(fr, amount).height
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
        self,
        usage: Usage,
        needs_preemption: Collection[FlavorResource],
        node_test: NodeTest | None = None,
    ) -> tuple[Victim, ...]:
        settings = self._objects.settings
        with Trial() as trial:
            search = VictimSearch(trial, self._preemptor(), usage, needs_preemption, node_test)
            if settings.fair_sharing:
                return FairSearch(search, settings).victims()
            return classic_victims(search)

    def _assignments(self, assignment: FlavorAssignment) -> tuple[PodSetAssignment, ...]:
        chosen = {
            request.pod_set.name: PodSetAssignment(request.pod_set.name, pods, flavors, amounts)
            for request, pods, flavors, amounts in zip(
                self._class.requests,
                assignment.pods,
                assignment.flavors,
                assignment.amounts,
                strict=True,
            )
        }
        held = self._info.workload.admission
        if held is None:
            return tuple(chosen.values())
        return tuple(_extended(each, chosen.get(each.name)) for each in held.assignments)


def _flavors_to_exclude(evaluation: Evaluation) -> Iterator[str]:
    """The flavors that a scan preferred in vain, passing over the others."""
    assignment = evaluation.assignment
    yield from (each.flavor for each in assignment.obstacles if each.placement_failure)
    # A pod set that borrows in one flavor can take away another's right to reclaim in the next.
    if (
        evaluation.result is EvaluationResult.NO_VICTIMS
        and len(assignment.pods) > 1
        and assignment.borrow_height
    ):
        yield from sorted(flavor for flavor, _ in assignment.needs_preemption)


def _extended(held: PodSetAssignment, more: PodSetAssignment | None) -> PodSetAssignment:
    if more is None:
        return held
    flavors = {**held.flavors, **more.flavors}
    usage = {name: held.usage.get(name, 0) + more.usage.get(name, 0) for name in flavors}
    return held._replace(count=held.count + more.count, flavors=flavors, usage=usage)


def _node_obstacle(cause: Cause, failure: PlacementFailure) -> Obstacle:
    return Obstacle(
        cause, "", failure.message, failure.pod_set, failure.flavor, placement_failure=failure
    )
