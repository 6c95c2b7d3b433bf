"""Choosing a flavor for each resource of each pod set, as Kueue's flavor assigner does.

One call of `FlavorAssigner.assign` is a *scan*. It takes the pod sets in turn, and never goes back
to one. For each resource group that a pod set needs, it walks the ClusterQueue's flavors in order.
It stops at the first that is good enough under the queue's `flavorFungibility`, and otherwise takes
the best. All resources of a group get the same flavor, which is rated by the worst of them. What
earlier pod sets took of a flavor counts against later ones.

A scan that stops early notes where, so that the evaluator can resume at the next flavor if this one
proves useless.

Resource groups are independent, unless their flavors give one node label different values. A pod
gets the labels of all its flavors, so it could then match no node. Such groups are searched
together, depth first, over the combinations that agree. A combination is as good as its worst
flavor.

For example, CPUs come in `cpu-east` and `cpu-west`, and GPUs only in `gpu-west`, and each flavor
sets the label `zone`. On its own the CPU group would give `cpu-east`. The joint search finds no GPU
flavor that agrees with that, and goes on to `cpu-west` with `gpu-west`.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.scheduling.cache.objects import (
    ClusterObjects,
    conflicting_labels,
    flavor_mismatch,
    label_conflict,
)
from pykueue.scheduling.cache.state import ClusterQueueState, add_amounts
from pykueue.scheduling.flavor_assignment import FlavorAssignment
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.requests import PodSetRequest


class FitMode(IntEnum):
    """How a request could get its quota, from worst to best."""

    NO_FIT = 0
    NO_VICTIMS = 1  # It has a right to the quota, but can evict nobody to get it.
    PREEMPT = 2  # Some victims are in its own ClusterQueue.
    RECLAIM = 3  # All victims are in other ClusterQueues.
    FIT = 4


class FlavorFit(NamedTuple):
    """How one amount of one resource could be had from one flavor."""

    mode: FitMode
    borrow_height: int = 0  # The height of the cohort that it borrows from, or 0.
    held_in: str = ""  # The ClusterQueue whose advance reservation keeps the amount from it.


FitTest: TypeAlias = Callable[[FlavorResource, int], FlavorFit]
ResumePoints: TypeAlias = Mapping[tuple[int, int], int]
"""The index of the flavor to start from, by the index of a pod set and of a resource group."""


class GroupFlavor(NamedTuple):
    """A flavor for one resource group, with how each requested resource fits in it."""

    group: int
    flavor: str
    fits: Mapping[str, FlavorFit]  # by resource
    worst: FlavorFit


class Combination(NamedTuple):
    """One flavor for each of the resource groups that were searched together."""

    flavors: tuple[GroupFlavor, ...] = ()  # Empty if no combination works.
    resume_at: ResumePoints = EMPTY


@dataclass(slots=True)
class _PodSetGroup:
    """One pod set, or several with one `podSetGroupName`, and the state of the search for them."""

    members: list[int]  # The indexes of the pod sets.
    taken: Mapping[FlavorResource, int]  # What earlier pod sets have been assigned.
    # The members' total request, by resource group and resource.
    wanted: dict[int, dict[str, int]] = field(default_factory=dict)
    # The node labels to which flavors of different resource groups give different values.
    conflicting_labels: Collection[str] = ()
    # If this is given, a flavor is passed over unless the queue could ever have this much of it.
    one_pod: Mapping[str, int] | None = None
    obstacles: list[Obstacle] = field(default_factory=list)
    # These two remember the results of `_test_flavor` and `_completion`.
    tested: dict[tuple[int, str], GroupFlavor | None] = field(default_factory=dict)
    completions: dict[Hashable, Combination] = field(default_factory=dict)


@dataclass(slots=True)
class FlavorAssigner:
    """Assigns flavors to the requests of one Workload.

    `test_fit` says how an amount could be had, and `kept` is the quota that growth has already. The
    caller sets `start` and `excluded` between scans.
    """

    objects: ClusterObjects
    queue: ClusterQueueState
    requests: Sequence[PodSetRequest]
    test_fit: FitTest
    kept: Mapping[FlavorResource, int] = field(default_factory=lambda: EMPTY)
    start: ResumePoints = field(default_factory=lambda: EMPTY)
    excluded: Collection[str] = ()

    def assign(self, pods: Sequence[int]) -> FlavorAssignment:
        """Run one scan, with this many pods in each pod set."""
        amounts = [
            self._amounts(request, count)
            for request, count in zip(self.requests, pods, strict=True)
        ]
        assignment = FlavorAssignment(pods, amounts, [{} for _ in pods])
        for members in self._pod_set_groups():
            resume_before = dict(assignment.resume_at)
            if not self._assign_group(members, assignment):
                assignment.possible, assignment.resume_at = False, resume_before
                break
        return assignment

    def _amounts(self, request: PodSetRequest, pods: int) -> dict[str, int]:
        """Return what this many pods request.

        A resource that the queue does not cover stays in, and fails later, unless the request is
        zero or the Configuration ignores such resources.
        """
        covered = self.queue.group_of
        amounts = {name: each * pods for name, each in request.demand.quota.items()}
        if "pods" in covered:
            amounts["pods"] = pods
        for name, amount in request.for_kept_slots.items():
            if name in amounts:
                amounts[name] += amount
        lenient = self.objects.settings.ignore_undeclared_resources
        return {name: n for name, n in amounts.items() if name in covered or (n and not lenient)}

    def _pod_set_groups(self) -> Collection[list[int]]:
        """Return the indexes of the pod sets, grouped by those that get their flavors together."""
        groups: dict[int | str, list[int]] = {}
        for index, request in enumerate(self.requests):
            name = (request.pod_set.topology_request or EMPTY).get("podSetGroupName")
            groups.setdefault(name or index, []).append(index)
        return groups.values()

    def _assign_group(self, members: list[int], assignment: FlavorAssignment) -> bool:
        """Assign flavors to these pod sets. Return False if some resource gets none."""
        pod_sets = _PodSetGroup(members, assignment.usage)
        for index in members:
            for name, amount in assignment.amounts[index].items():
                if name not in self.queue.group_of:
                    pod_set = self.requests[index].pod_set.name
                    assignment.obstacles.append(
                        Obstacle(
                            Cause.NOT_COVERED, pod_set=pod_set, resource=name, requested=amount
                        )
                    )
                    return False
                wanted = pod_sets.wanted.setdefault(self.queue.group_of[name], {})
                wanted[name] = wanted.get(name, 0) + amount
        for groups in self._searches(pod_sets):
            pod_sets.obstacles = []
            candidates, resume_at = self._search(pod_sets, groups)
            fits = (fit for candidate in candidates for fit in candidate.fits.values())
            if not candidates or any(fit.mode is not FitMode.FIT for fit in fits):
                # A shortage says more than the many pairs of flavors that do not go together.
                pod_sets.obstacles.sort(key=lambda each: each.cause is Cause.LABEL_CONFLICT)
                assignment.obstacles += pod_sets.obstacles
            if not candidates:
                return False
            assignment.resume_at.update(resume_at)
            for candidate in candidates:
                _take(candidate, pod_sets, assignment)
        return True

    def _searches(self, pod_sets: _PodSetGroup) -> list[tuple[int, ...]]:
        """Split the resource groups into searches. Groups whose node labels conflict share one."""
        groups = sorted(pod_sets.wanted)
        if len(groups) > 1:
            specs, flavors = self.queue.spec.resource_groups, self.objects.flavors
            conflicts = conflicting_labels(
                {g: [flavors[f] for f in specs[g].flavors] for g in groups}
            )
            pod_sets.conflicting_labels = conflicts.keys()
            if linked := set().union(*conflicts.values()):
                return sorted([tuple(sorted(linked)), *((g,) for g in groups if g not in linked)])
        return [(group,) for group in groups]

    def _search(self, pod_sets: _PodSetGroup, groups: tuple[int, ...]) -> Combination:
        """Find flavors for resource groups that are searched together.

        An elastic job's pod set that has no pods yet fits anywhere. It will have to grow on the
        flavors that it gets now, so those that could have one of its pods are tried first.
        """
        first = self.requests[pod_sets.members[0]]
        if first.pods and not first.flavors:
            return self._best(pod_sets, groups, (), self.start)
        members = [self.requests[index] for index in pod_sets.members]
        if all(each.may_grow and not (each.pods or each.flavors) for each in members):
            one_pod = {name: n for each in members for name, n in self._amounts(each, 1).items()}
            roomy = replace(pod_sets, one_pod=one_pod, obstacles=[], tested={}, completions={})
            if (found := self._best(roomy, groups, (), self.start)).flavors:
                return found
        found = self._best(pod_sets, groups, (), self.start)
        if not found.flavors and first.flavors:
            pod_sets.obstacles += self._lost_flavors(pod_sets, groups)
        return found

    def _lost_flavors(self, pod_sets: _PodSetGroup, groups: tuple[int, ...]) -> Iterator[Obstacle]:
        """Yield an obstacle for each resource group that no longer has the flavor of growth."""
        first = self.requests[pod_sets.members[0]]
        for group in groups:
            wanted, flavors = pod_sets.wanted[group], self.queue.spec.resource_groups[group].flavors
            if not any(self._may_use(pod_sets.members, wanted, each) for each in flavors):
                lost = " and ".join(sorted({f for r, f in first.flavors.items() if r in wanted}))
                detail = (
                    f"it must grow on flavor {lost}, which ClusterQueue {self.queue.name} no "
                    f"longer has for {' and '.join(sorted(wanted))}"
                )
                yield Obstacle(Cause.INVALID, detail=detail, pod_set=first.pod_set.name)

    def _best(
        self,
        pod_sets: _PodSetGroup,
        groups: tuple[int, ...],
        chosen: tuple[str, ...],
        start: ResumePoints,
    ) -> Combination:
        """Find flavors for these resource groups that agree with each other and with `chosen`."""
        flavors = list(self.queue.spec.resource_groups[groups[0]].flavors)
        point = pod_sets.members[0], groups[0]
        best, first = Combination(), start.get(point, 0)
        for index in range(first, len(flavors)):
            candidate = self._try_flavor(pod_sets, groups[0], flavors[index], chosen)
            if candidate is None:
                continue
            rest = Combination()
            if later := groups[1:]:
                # With a new flavor for this group, the later groups start from their first again.
                resumed = start if index == first else EMPTY
                rest = self._completion(pod_sets, later, (*chosen, candidate.flavor), resumed)
                if not rest.flavors:
                    continue
            candidates = candidate, *rest.flavors
            if all(self._is_good_enough(each.worst) for each in candidates):
                if rest.resume_at:
                    return Combination(candidates, {point: index, **rest.resume_at})
                resumes = self.objects.settings.enabled("FlavorFungibility")
                more = resumes and index + 1 < len(flavors)
                return Combination(candidates, {point: index + 1} if more else EMPTY)
            if self._scores(candidates) > self._scores(best.flavors):
                best = Combination(candidates)
        return best

    def _completion(
        self,
        pod_sets: _PodSetGroup,
        groups: tuple[int, ...],
        chosen: tuple[str, ...],
        start: ResumePoints,
    ) -> Combination:
        """Return `_best` for the later groups, from memory if it can.

        Only the conflicting labels of the chosen flavors matter, so most of them share one search.
        """
        labels = (pair for f in chosen for pair in self.objects.flavors[f].node_labels.items())
        key = (
            groups,
            frozenset(pair for pair in labels if pair[0] in pod_sets.conflicting_labels),
            bool(start),
        )
        if key not in pod_sets.completions:
            pod_sets.completions[key] = self._best(pod_sets, groups, chosen, start)
        return pod_sets.completions[key]

    def _try_flavor(
        self, pod_sets: _PodSetGroup, group: int, flavor: str, chosen: tuple[str, ...]
    ) -> GroupFlavor | None:
        """Return how the pod sets fit in a flavor beside those `chosen`, or None if they cannot."""
        if flavor in self.excluded or not self._may_use(
            pod_sets.members, pod_sets.wanted[group], flavor
        ):
            return None
        for other in chosen:
            if obstacle := label_conflict(
                self.objects.flavors[flavor], self.objects.flavors[other]
            ):
                pod_set = self.requests[pod_sets.members[0]].pod_set.name
                pod_sets.obstacles.append(obstacle._replace(pod_set=pod_set))
                return None
        if (group, flavor) not in pod_sets.tested:
            pod_sets.tested[group, flavor] = self._test_flavor(pod_sets, group, flavor)
        return pod_sets.tested[group, flavor]

    def _test_flavor(self, pod_sets: _PodSetGroup, group: int, flavor: str) -> GroupFlavor | None:
        """Test a flavor's taints, labels, topology and quota, and note each obstacle."""
        if obstacle := self._mismatch(pod_sets.members, group, flavor):
            pod_sets.obstacles.append(obstacle)
            return None
        wanted = pod_sets.wanted[group]
        if pod_sets.one_pod and any(
            pod_sets.one_pod.get(name, 0) + pod_sets.taken.get((flavor, name), 0)
            > self.queue.potential_available((flavor, name))
            for name in wanted
        ):
            return None
        requested = {name: n + pod_sets.taken.get((flavor, name), 0) for name, n in wanted.items()}
        fits = {name: self.test_fit((flavor, name), requested[name]) for name in requested}
        short = [name for name in sorted(requested) if fits[name].mode is not FitMode.FIT]
        pod_sets.obstacles += [
            self._shortage(pod_sets, (flavor, name), requested[name], fits[name].held_in)
            for name in short
        ]
        worst = min(fits.values(), key=self._score)
        return None if worst.mode is FitMode.NO_FIT else GroupFlavor(group, flavor, fits, worst)

    def _may_use(self, members: list[int], resources: Collection[str], flavor: str) -> bool:
        """Say whether a flavor is allowed. Growth must stay on the flavors that it has."""
        fixed = filter(None, (self.requests[index].flavors for index in members))
        return all(each.get(name, flavor) == flavor for each in fixed for name in resources)

    def _mismatch(self, members: list[int], group: int, name: str) -> Obstacle | None:
        """Return why some pod set may not run on a flavor's nodes, whatever quota there is."""
        queue, flavor = self.queue, self.objects.flavors[name]
        covered = queue.spec.resource_groups[group].resources
        # A queue that has only flavors with a topology places all pods, even those that do not ask.
        implied = bool(queue.topology_flavors) and queue.topology_flavors >= {*queue.spec.flavors}
        for request in (self.requests[index] for index in members):
            mismatch = self.objects.nodes.flavor_mismatch(
                request.pod_set, request.demand, flavor, covered, implied
            )
            if mismatch:
                obstacle: Obstacle | None = Obstacle(Cause.TOPOLOGY_MISMATCH, detail=mismatch)
            else:
                obstacle = flavor_mismatch(flavor, request.pod_set.scheduling_spec)
            if obstacle:
                return obstacle._replace(pod_set=request.pod_set.name, flavor=name)
        return None

    def _shortage(
        self, pod_sets: _PodSetGroup, fr: FlavorResource, requested: int, held_in: str
    ) -> Obstacle:
        ceiling, earlier = self.queue.potential_available(fr), pod_sets.taken.get(fr, 0)
        if requested + (kept := self.kept.get(fr, 0)) > ceiling:
            cause, available = Cause.TOO_BIG, ceiling
            requested, earlier = requested + kept, earlier + kept
        else:
            cause, available = Cause.RESERVED if held_in else Cause.QUOTA, self.queue.available(fr)
        flavor, resource = fr
        return Obstacle(
            cause,
            subject=held_in,
            pod_set=self.requests[pod_sets.members[0]].pod_set.name,
            flavor=flavor,
            resource=resource,
            requested=requested,
            available=available,
            earlier=earlier,
        )

    def _scores(self, candidates: Sequence[GroupFlavor]) -> list[tuple[int, ...]]:
        """Return a key that is greater for a better combination. Its worst flavor decides."""
        return sorted(self._score(candidate.worst) for candidate in candidates)

    def _score(self, fit: FlavorFit) -> tuple[int, ...]:
        """Return a key by which the fit that the ClusterQueue prefers is greater."""
        if fit.mode is FitMode.NO_FIT:
            return (0,)
        if not self.objects.settings.enabled("FlavorFungibility"):
            return 1, fit.mode
        viable = 1 if fit.mode is FitMode.NO_VICTIMS else 2
        if self.queue.spec.flavor_preference == "PreemptionOverBorrowing":
            return viable, -fit.borrow_height, fit.mode
        return viable, fit.mode, -fit.borrow_height

    def _is_good_enough(self, fit: FlavorFit) -> bool:
        """Say whether the queue's `flavorFungibility` ends the search at this fit."""
        spec = self.queue.spec
        if not self.objects.settings.enabled("FlavorFungibility"):
            return fit.mode is FitMode.FIT
        return (
            fit.mode > FitMode.NO_VICTIMS
            and (fit.mode is FitMode.FIT or spec.when_can_preempt != "TryNextFlavor")
            and (fit.borrow_height == 0 or spec.when_can_borrow != "TryNextFlavor")
        )


def _take(candidate: GroupFlavor, pod_sets: _PodSetGroup, assignment: FlavorAssignment) -> None:
    """Add one resource group's flavor to the assignment."""
    wanted = pod_sets.wanted[candidate.group]
    add_amounts(assignment.usage, {(candidate.flavor, name): wanted[name] for name in wanted})
    assignment.may_seek_victims |= candidate.worst.mode is not FitMode.FIT
    for name, fit in candidate.fits.items():
        assignment.borrow_height = max(assignment.borrow_height, fit.borrow_height)
        if fit.mode is not FitMode.FIT:
            assignment.needs_preemption.add((candidate.flavor, name))
        for index in pod_sets.members:
            if name in assignment.amounts[index]:
                assignment.flavors[index][name] = candidate.flavor
