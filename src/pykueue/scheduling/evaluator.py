"""Working out whether one pending Workload can start: its flavors, pod counts, nodes and victims.

The cycle asks this of each head, and `pykueue why` of any pending Workload, so the two agree. An
evaluation leaves all usage as it found it. It is four nested searches, from the outside in:

1. Scans (`_scans`). A scan is one run of the `FlavorAssigner` over the ClusterQueue's flavors. It
   may stop at a flavor that later proves useless, because no victims or no nodes are found for it.
   Kueue then tries the next flavor in its next cycle. Here the next scan follows at once, up to
   `MAX_SCANS`, so one evaluation covers all the flavors. With several pod sets it does not cover
   every combination of them.
2. Pod counts (`_most_pods`). If all pods do not fit and partial admission is allowed, a binary
   search finds the most that do, taking it that fewer pods fit wherever more do. The first scan
   in which any count fits wins, even if a later one would fit more pods.
3. Flavors. The assigner asks `_fit` how each amount could be had from each flavor: at once, by
   preemption, or not at all. A search for victims there covers one resource, and only serves to
   rate the flavor.
4. Nodes and victims (`_evaluate_assignment`). The pods are placed on nodes if the flavor has a
   topology. If quota or nodes are short, the real victims are sought, for the whole Workload.

The Workload may also be growth (`growth.py`). Then the requests are for the further pods only, and
the result has those together with the slots that it keeps of its base.

Quota and nodes that advance reservations hold from the Workload count as not free (`backfill/`).

A non-preemptible Workload is evaluated as if its ClusterQueue had a borrowing limit of zero. One
that finds no victims is evaluated once more as if every min-run-time were over.

`workload_placement.py` chooses the nodes, and `triggers.py` says when to evaluate a failure again.

For example, a queue has the flavors `a100` and `h100`, and a Workload needs one rack for 16 GPUs.
The first scan stops at `a100`, which has the quota, but no rack of it is large enough. The second
scan resumes at `h100`, finds quota and a rack, and the result is FITS.
"""

from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from functools import cache, partial
from math import inf
from typing import NamedTuple

from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Usage
from pykueue.api.times import format_time
from pykueue.core.turns import yield_point
from pykueue.scheduling.cache.loop_guard import may_preempt
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import ON_EDIT, Trigger, When
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    FuturePreemptor,
    Victim,
    WorkloadInfo,
)
from pykueue.scheduling.flavor_assigner import FitMode, FlavorAssigner, FlavorFit
from pykueue.scheduling.flavor_assignment import FlavorAssignment
from pykueue.scheduling.preemption.classic import ClassicSearch
from pykueue.scheduling.preemption.fair import FairSearch
from pykueue.scheduling.preemption.future import delayed_by, is_kept_out
from pykueue.scheduling.preemption.protected import last_end, may_wait_for_min_run_time, soonest
from pykueue.scheduling.preemption.reach import is_in_reach
from pykueue.scheduling.preemption.search import SOME_DAY, NodeTest, Preemptor, VictimSearch, remove
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Cause, Obstacle, device_obstacle
from pykueue.scheduling.requests import queued_at
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial
from pykueue.scheduling.triggers import trigger_for
from pykueue.scheduling.workload_placement import WorkloadPlacement, node_obstacle

# With several pod sets, the points at which scans resume can combine in very many ways.
MAX_SCANS = 256


class EvaluationResult(Enum):
    """Whether a Workload can start."""

    FITS = auto()
    # It fits once the victims that were found are gone.
    PREEMPTS = auto()
    # Evicting others could make it fit: it has a right to the quota, and would fit on empty nodes.
    # But those that it may evict are too few, or it may not preempt at all.
    NO_VICTIMS = auto()
    NO_FIT = auto()
    # It is invalid, or its namespace is not selected. No release of quota could help it.
    REJECTED = auto()


class EvaluationMode(Enum):
    """What an evaluation may assume."""

    WITH_PREEMPTION = auto()
    NO_PREEMPTION = auto()
    # No Workload has quota reserved. This tells whether the Workload could ever fit.
    EMPTY_CLUSTER = auto()


class Evaluation(NamedTuple):
    """What the evaluator found. The reasons for a failure are in `assignment.obstacles`."""

    result: EvaluationResult
    assignment: FlavorAssignment
    # What the admission would say. If the Workload needs evictions, any nodes in it were chosen as
    # if all were empty. The cycle chooses the real ones, once it knows who leaves.
    pod_sets: tuple[PodSetAssignment, ...] = ()
    victims: tuple[Victim, ...] = ()
    # If it cannot start now, a way to do so by preemption once every min-run-time is over.
    later: "Evaluation | None" = None

    @property
    def is_feasible(self) -> bool:
        """The Workload fits, at once or after preemption."""
        return self.result in (EvaluationResult.FITS, EvaluationResult.PREEMPTS)

    @property
    def needs_nodes(self) -> bool:
        """Some pod set has a topology assignment."""
        return any(each.topology for each in self.pod_sets)


class Evaluator:
    """Evaluates one Workload in one ClusterQueue.

    The requests come from its equivalence class, which is the pending Workloads that request the
    same. An evaluation is valid until quota, nodes or settings next change.
    """

    def __init__(
        self,
        objects: ClusterObjects,
        queue: ClusterQueueState,
        eq_class: EquivalenceClass,
        info: WorkloadInfo,
    ) -> None:
        self._objects, self._queue, self._eq_class, self._info = objects, queue, eq_class, info
        self._mode = EvaluationMode.WITH_PREEMPTION
        self._searched: dict[Hashable, tuple[Victim, ...]] = {}  # within one evaluation
        self._later = 0.0  # See `Preemptor.later`.
        # This keeps it from borrowing, so it counts only in a cohort.
        self._non_preemptible_class = queue.parent and objects.non_preemptible_class(info.workload)
        self._holds = objects.holds(queue, info.rank, info.rank.duration) if info.rank else None
        # The quota that growth has already, which no release can add to what it may get.
        self._kept: Usage = eq_class.growth.kept_usage if eq_class.growth else EMPTY
        if self._holds and eq_class.growth and info.base:
            self._holds.end_at(info.base.ends_at)
        self.placement = WorkloadPlacement(objects, queue, eq_class, info, self._holds)
        # The amounts that no victims would get it, each with the ClusterQueue that holds them.
        self._held: dict[tuple[FlavorResource, int], str] = {}

    def evaluate(self, mode: EvaluationMode = EvaluationMode.WITH_PREEMPTION) -> Evaluation:
        """Return the first way in which the Workload can start, or else why it cannot."""
        if rejection := self.rejection(lasting=mode is EvaluationMode.EMPTY_CLUSTER):
            nothing = FlavorAssignment((), [], [], possible=False, obstacles=[rejection])
            return Evaluation(EvaluationResult.REJECTED, nothing)
        self._mode, self._searched, self._later = mode, {}, 0
        failures = []
        with self.within_its_limits():
            for evaluation in self._scans():
                if evaluation.is_feasible:
                    return evaluation
                failures.append(evaluation)
        # The first scan chose the flavors that the queue prefers, so its result stands. The user is
        # told the obstacles of all scans.
        first = failures[0]
        if first.result is EvaluationResult.NO_VICTIMS and not self._may_earmark(first.assignment):
            first = first._replace(result=EvaluationResult.NO_FIT)
        obstacles = (each for failure in failures for each in failure.assignment.obstacles)
        first.assignment.obstacles = list({each.identity: each for each in obstacles}.values())
        if mode is EvaluationMode.WITH_PREEMPTION and not may_preempt(self._info):
            first.assignment.obstacles.append(Obstacle(Cause.PREEMPTION_LOOP))
        if self._non_preemptible_class and any(map(self._would_borrow, first.assignment.obstacles)):
            first.assignment.obstacles.append(
                Obstacle(Cause.MAY_NOT_BORROW, self._non_preemptible_class)
            )
        if (
            self._may_preempt()
            and not is_kept_out(first.assignment.obstacles)
            and may_wait_for_min_run_time(self._queue)
        ):
            first = first._replace(later=self._preemption_at(SOME_DAY))
        if first.later:
            end = last_end(first.later.victims)
            first.assignment.obstacles.append(Obstacle(Cause.MIN_RUN_TIME, detail=format_time(end)))
        return first

    def earliest_preemption(self, later: Evaluation) -> Evaluation:
        """Given an evaluation's `later`, return the preemption that becomes possible first."""
        if known := self._as_known_future_preemptor():  # This spares most of the search.
            later = self._preemption_at(last_end(known.victims)) or later
        return soonest(self._preemption_at, later, lambda each: last_end(each.victims))

    def as_future_preemptor(self, later: Evaluation) -> FuturePreemptor:
        """Return what the tree keeps of a Workload whose evaluation has this `later`."""
        first = self.earliest_preemption(later)
        queued, fits = self._preemptor().queued_at, partial(self._has_room, first.assignment)
        return FuturePreemptor(
            self._info, self._queue, queued, first.assignment.usage, first.victims, fits
        )

    def delayed_preemptor(self, evaluation: Evaluation) -> FuturePreemptor | None:
        """Return the future preemptor for whose sake a feasible evaluation must not be acted on."""
        queue, info, nodes = self._queue, self._info, self._objects.nodes
        if not queue.tree.future_preemptors or self._mode is EvaluationMode.EMPTY_CLUSTER:
            return None
        if not (
            queue.spec.annotations.min_run_time
            or self._objects.non_preemptible_class(info.workload)
        ):
            return None
        if self._later and self._as_known_future_preemptor():
            return None  # Or three of them could displace each other in turn, for ever.
        usage, settings = evaluation.assignment.usage, self._objects.settings
        with Trial() as trial:
            # What it would take from other queues is left charged, as `is_sure_to_delay` expects.
            for victim in evaluation.victims:
                if victim.reservation.queue is queue:
                    remove(trial, victim.reservation, nodes)
            trial.apply(queue.charge, usage)
            if evaluation.needs_nodes:
                self.placement.earmark(trial, evaluation.pod_sets)
            return delayed_by(
                self._preemptor(), usage, settings, nodes, lambda each: each.info is not info
            )

    def _as_known_future_preemptor(self) -> FuturePreemptor | None:
        future = self._queue.tree.future_preemptors.get(self._queue)
        return future if future and future.info is self._info else None

    def _has_room(self, assignment: FlavorAssignment, on_nodes_too: bool) -> bool:
        with self.within_its_limits():
            if not self._queue.has_room(assignment.usage):
                return False
        return not (on_nodes_too and isinstance(self.placement.place(assignment), PlacementFailure))

    def _preemption_at(self, later: float) -> Evaluation | None:
        """Return how it would preempt if the protections until that time had ended, if it could."""
        self._mode, self._searched, self._later = EvaluationMode.WITH_PREEMPTION, {}, later
        try:
            with self.within_its_limits():
                found = next((each for each in self._scans() if each.is_feasible), None)
                return found if found and last_end(found.victims) else None
        finally:
            self._later = 0

    def within_its_limits(self) -> AbstractContextManager[None]:
        """Have the ClusterQueue's figures show what this Workload may get, in a `with` block."""
        return self._queue.without_borrowing() if self._non_preemptible_class else nullcontext()

    def _would_borrow(self, obstacle: Obstacle) -> bool:
        """Say whether an obstacle is a request that goes beyond the nominal quota."""
        fr, queue = (obstacle.flavor, obstacle.resource), self._queue
        if obstacle.cause is Cause.TOO_BIG:
            return obstacle.available < queue.potential_available(fr)
        return obstacle.cause is Cause.QUOTA and queue.borrows(fr, obstacle.requested)

    def trigger(self, evaluation: Evaluation) -> Trigger:
        """Return what would have to happen for a failed evaluation to change.

        `When.ON_RELEASE` means any release of quota in the tree of cohorts, or more room on nodes.
        An edit of the Workload, a queue, a flavor or a namespace always brings a new evaluation.
        The end of a protection counts as a release.
        """
        if evaluation.result is EvaluationResult.REJECTED:
            return ON_EDIT
        if self._as_known_future_preemptor():
            return Trigger(When.ON_RELEASE)  # Its victims may change with any release.
        base, limit = self._info.base, self._info.workload.max_execution_seconds
        if base and self._queue.tree.reserving_queues and (limit or base.ends_at < inf):
            return Trigger(When.ON_RELEASE)  # Amounts go with a duration, and it has a fixed end.
        obstacles, settings = evaluation.assignment.obstacles, self._objects.settings
        with self.within_its_limits():
            return trigger_for(self._preemptor(), self._eq_class.requests, obstacles, settings)

    def may_fit_now(self, evaluation: Evaluation) -> bool:
        """Say whether the Workload may fit now, given an earlier evaluation that was feasible."""
        return (
            self._queue.has_room(evaluation.assignment.usage)
            or any(len(group.flavors) > 1 for group in self._queue.spec.resource_groups)
            or any(request.min_pods < request.pods for request in self._eq_class.requests)
        )

    def is_still_allowed(self, evaluation: Evaluation, taken: Usage) -> bool:
        """Say whether the reservations surely still let it in, after others took this quota."""
        usage = {fr: amount for fr, amount in evaluation.assignment.usage.items() if amount}
        return self._holds is None or self._holds.allow_beside(usage, taken)

    def _is_held(self, usage: Usage) -> bool:
        holds = self._holds
        return holds is not None and any(holds.held_in(*each) for each in usage.items())

    def rejection(self, *, lasting: bool = False) -> Obstacle | None:
        """Return what rules the Workload out whatever quota there is.

        With `lasting`, a claim template or devices that may yet come are taken to be there.
        """
        namespace, _ = self._eq_class.local_queue.key
        if not self._objects.admits_from(self._queue.spec, namespace):
            return Obstacle(Cause.NAMESPACE, self._queue.name)
        if not self._info.workload.pod_sets:
            return Obstacle(Cause.INVALID, detail="it has no pod sets")
        current = self._info.base
        if current and current.queue is not self._queue:
            return Obstacle(Cause.INVALID, detail=f"it runs in ClusterQueue {current.queue.name}")
        faults = "; ".join(
            request.demand.fault for request in self._eq_class.requests if request.demand.fault
        )
        if faults:
            return Obstacle(Cause.INVALID, detail=faults)
        return device_obstacle(self._eq_class.requests, lasting=lasting)

    def _scans(self) -> Iterator[Evaluation]:
        """Yield an evaluation for each scan, until a scan would repeat an earlier one."""
        requests = self._eq_class.requests
        assigner = FlavorAssigner(self._objects, self._queue, requests, self._fit, self._kept)
        tried: list[object] = []
        while (assigner.start, assigner.excluded) not in tried and len(tried) < MAX_SCANS:
            yield_point()
            tried.append((assigner.start, assigner.excluded))
            evaluation = self._most_pods(assigner)
            yield evaluation
            assigner.start = evaluation.assignment.resume_at
            if not assigner.start:  # Every flavor has had its turn.
                assigner.excluded = tuple(
                    dict.fromkeys((*assigner.excluded, *_flavors_to_exclude(evaluation)))
                )

    def _most_pods(self, assigner: FlavorAssigner) -> Evaluation:
        """Evaluate all the pods, or else as many as fit. Pod sets shrink in proportion."""
        requests = self._eq_class.requests
        full = self._evaluate_assignment(assigner.assign([request.pods for request in requests]))
        slack = sum(request.pods - request.min_pods for request in requests)
        if full.is_feasible or not slack:
            return full

        @cache
        def reduced(cut: int) -> Evaluation:
            pods = [
                request.pods - (request.pods - request.min_pods) * cut // slack
                for request in requests
            ]
            return self._evaluate_assignment(assigner.assign(pods))

        cut = bisect_left(range(slack + 1), True, key=lambda cut: reduced(cut).is_feasible)
        if cut <= slack:
            return reduced(cut)
        # The obstacles of the smallest size are the ones that the user has to overcome.
        full.assignment.obstacles = reduced(slack).assignment.obstacles
        return full

    def _evaluate_assignment(self, assignment: FlavorAssignment) -> Evaluation:
        """Find what an assignment of flavors needs, and whether the Workload may take that."""
        evaluation = self._nodes_and_victims(assignment)
        if evaluation.is_feasible and (future := self.delayed_preemptor(evaluation)):
            flavor = min(fr for fr in assignment.usage if fr in future.usage)[0]
            assignment.obstacles.append(
                Obstacle(Cause.KEPT_FOR_PREEMPTOR, future.queue.name, flavor=flavor)
            )
            return Evaluation(EvaluationResult.NO_FIT, assignment)
        return evaluation

    def _nodes_and_victims(self, assignment: FlavorAssignment) -> Evaluation:
        # `needs_preemption` is the set of flavors and resources whose unused quota is too little.
        if not assignment.possible or (
            assignment.needs_preemption and not assignment.may_seek_victims
        ):
            return Evaluation(EvaluationResult.NO_FIT, assignment)
        failure = None
        if not assignment.needs_preemption:  # The quota is there, so only nodes can be lacking.
            placed = self.placement.place(
                assignment, empty=self._mode is EvaluationMode.EMPTY_CLUSTER
            )
            if not isinstance(placed, PlacementFailure):
                return Evaluation(EvaluationResult.FITS, assignment, placed)
            failure = placed
        # Preemption is pointless if the pods would not fit even on empty nodes.
        placed = self.placement.place(assignment, empty=True)
        if isinstance(placed, PlacementFailure):
            assignment.obstacles.append(node_obstacle(Cause.NODES_LACKING, placed))
            return Evaluation(EvaluationResult.NO_FIT, assignment)
        if failure:
            assignment.obstacles.append(self.placement.busy_or_held(assignment, failure))
        victims = self._victims_for(assignment, [each for each in placed if each.topology])
        return Evaluation(
            EvaluationResult.PREEMPTS if victims else EvaluationResult.NO_VICTIMS,
            assignment,
            placed,
            victims,
        )

    def _may_earmark(self, assignment: FlavorAssignment) -> bool:
        """Say whether an earmark for a head without victims would leave reservations intact."""
        if self._holds is None:
            return True
        if self._info.reserved_in:
            return False  # Its reservation holds the room, and lets others fill the gap.
        held = self.placement.held_nodes(assignment, preempts=False)
        if self._queue.spec.strict_fifo:
            return not (held.forbidden or self._is_held(assignment.usage))
        # It would last one cycle, and could push another Workload onto held nodes.
        return not (held.forbidden or held.avoided)

    def _victims_for(
        self, assignment: FlavorAssignment, on_nodes: Sequence[PodSetAssignment]
    ) -> tuple[Victim, ...]:
        """Return victims that free enough quota, and enough nodes for the pod sets `on_nodes`."""
        if not self._may_preempt():
            return ()
        if not on_nodes:
            return self._search(assignment.usage, assignment.needs_preemption)
        # Quota may be ample and the nodes fragmented, so any user of these flavors is a candidate.
        frs = {(flavor, name) for each in on_nodes for name, flavor in each.flavors.items()}
        unplaced = self.placement.pod_set_assignments(assignment)
        node_test = NodeTest(
            self._objects.nodes,
            lambda: self.placement.fits_on_nodes(
                unplaced, self.placement.held_nodes(assignment, preempts=True)
            ),
        )
        return self._search(assignment.usage, assignment.needs_preemption | frs, node_test)

    def _fit(self, fr: FlavorResource, amount: int) -> FlavorFit:
        """Say how the ClusterQueue could get this amount of one resource in one flavor."""
        queue, spec = self._queue, self._queue.spec
        if amount and fr in self._kept and amount + self._kept[fr] > queue.potential_available(fr):
            return FlavorFit(FitMode.NO_FIT)
        if self._mode is EvaluationMode.EMPTY_CLUSTER:
            return FlavorFit(
                FitMode.FIT if amount <= queue.potential_available(fr) else FitMode.NO_FIT
            )
        # This is the queue itself or the cohort that it would borrow from. A queue's height is 0.
        source = queue.nearest_covering(fr, amount)
        held_in = ""
        if amount <= queue.available(fr):
            held_in = self._holds.held_in(fr, amount) if self._holds else ""
            if not held_in:
                return FlavorFit(FitMode.FIT, source.height)
        # A request may preempt if it is within the queue's nominal quota, or within the unused
        # quota of a cohort below the root, or if a policy lets it preempt while borrowing.
        has_right_to_preempt = (
            amount <= queue.subtree_quota.get(fr, 0)  # For a queue, this is its nominal quota.
            or source.parent is not None
            or spec.borrow_within_cohort != "Never"
            or (bool(self._objects.settings.fair_sharing) and spec.reclaim_within_cohort != "Never")
        )
        if not has_right_to_preempt or amount > queue.potential_available(fr):
            return FlavorFit(FitMode.NO_FIT, held_in=held_in)
        if self._may_preempt():
            victims = self._search({fr: amount}, (fr,))
            if victims:
                return self._fit_after(victims, fr, amount)._replace(held_in=held_in)
        if held_in := held_in or self._held.get((fr, amount), ""):
            return FlavorFit(FitMode.NO_FIT, held_in=held_in)
        return FlavorFit(FitMode.NO_VICTIMS, 0 if self._non_preemptible_class else source.height)

    def _fit_after(self, victims: Sequence[Victim], fr: FlavorResource, amount: int) -> FlavorFit:
        """Say how far the request would still borrow once these victims were gone."""
        with Trial() as trial:
            for victim in victims:
                remove(trial, victim.reservation)
            height = self._queue.nearest_covering(fr, amount).height
        own = any(victim.reservation.queue is self._queue for victim in victims)
        return FlavorFit(FitMode.PREEMPT if own else FitMode.RECLAIM, height)

    def _may_preempt(self) -> bool:
        return (
            self._mode is EvaluationMode.WITH_PREEMPTION
            and self._queue.allows_preemption
            and may_preempt(self._info)
        )

    def _preemptor(self) -> Preemptor:
        workload, base = self._info.workload, self._info.replaces
        since = queued_at(workload, self._objects.settings, is_replacement=base is not None)
        may_borrow = not self._non_preemptible_class
        return Preemptor(self._queue, workload.priority, since, may_borrow, self._later, base)

    def _search(
        self,
        usage: Usage,
        needs_preemption: Collection[FlavorResource],
        node_test: NodeTest | None = None,
    ) -> tuple[Victim, ...]:
        """Return the victims that make room for `usage`, or none."""
        # The search that rated a flavor is often the very one that the Workload then needs.
        key = *usage.items(), *needs_preemption
        if node_test is None and key in self._searched:
            return self._searched[key]
        preemptor, settings = self._preemptor(), self._objects.settings
        victims: tuple[Victim, ...] = ()
        if all(
            is_in_reach(preemptor, fr, usage.get(fr, 0), settings) for fr in needs_preemption
        ) and not self._is_held_whatever_it_evicts(preemptor, usage):
            is_allowed = (lambda: not self._is_held(usage)) if self._holds else None
            with Trial() as trial:
                search = VictimSearch(
                    trial, preemptor, usage, needs_preemption, node_test, is_allowed
                )
                if settings.fair_sharing:
                    victims = FairSearch(search, settings).victims()
                else:
                    victims = ClassicSearch(search).victims()
        if node_test is None:
            self._searched[key] = victims
        return victims

    def _is_held_whatever_it_evicts(self, preemptor: Preemptor, usage: Usage) -> bool:
        """Victims in its own queue can bring a Workload within the quota that the queue is owed."""
        if self._holds:
            evictable = preemptor.evictable_in_own_queue()
            for fr, amount in usage.items():
                if held_in := self._holds.held_in(fr, amount, evictable.get(fr, 0)):
                    self._held[fr, amount] = "" if self._later else held_in
                    return True
        return False


def _flavors_to_exclude(evaluation: Evaluation) -> Iterator[str]:
    """Yield the flavors that a scan chose in vain, so that the next tries the others."""
    assignment = evaluation.assignment
    yield from (
        each.flavor
        for each in assignment.obstacles
        if each.placement_failure or each.cause is Cause.KEPT_FOR_PREEMPTOR
    )
    # A Workload that borrows for one pod set is a borrower as a whole. It may then find no victims
    # for a second pod set, in a flavor where that set alone could reclaim. So try other flavors.
    if (
        evaluation.result is EvaluationResult.NO_VICTIMS
        and len(assignment.pods) > 1
        and assignment.borrow_height
    ):
        yield from sorted(flavor for flavor, _ in assignment.needs_preemption)
