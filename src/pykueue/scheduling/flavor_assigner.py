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
from pykueue.scheduling.cache.objects import (
    ClusterObjects,
    conflicting_labels,
    flavor_mismatch,
    label_conflict,
)
from pykueue.scheduling.cache.quota import FlavorResource
from pykueue.scheduling.cache.state import ClusterQueueState, add_amounts
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.requests import PodSetRequest


class FitMode(IntEnum):
    """How a request could get its quota, from worst to best."""

    NO_FIT = 0
    NO_VICTIMS = 1  # it is entitled to preempt, and there is nobody
    PREEMPT = 2  # some victims are of its own queue
    RECLAIM = 3
    FIT = 4


class FlavorFit(NamedTuple):
    mode: FitMode
    borrow_height: int = 0  # how far up the cohort tree it borrows; 0 for not at all


FitTest: TypeAlias = Callable[[FlavorResource, int], FlavorFit]
ResumePoints: TypeAlias = Mapping[tuple[int, int], int]
"""A pod set and a resource group, by index, to the index of the flavor to start from."""


class GroupFlavor(NamedTuple):
    """A flavor for one resource group."""

    group: int
    flavor: str
    fits: Mapping[str, FlavorFit]  # by resource
    worst: FlavorFit


class Combination(NamedTuple):
    flavors: tuple[GroupFlavor, ...] = ()  # one for each group that was searched, or none
    resume_at: ResumePoints = EMPTY


@dataclass(slots=True)
class _PodSetGroup:
    """Pod sets that get their flavors together, and what the search has learnt about them."""

    members: list[int]
    taken: Mapping[FlavorResource, int]  # by earlier pod sets
    wanted: dict[int, dict[str, int]] = field(default_factory=dict)  # by group and resource
    conflicting_labels: Collection[str] = ()  # the node labels on which its groups differ
    obstacles: list[Obstacle] = field(default_factory=list)
    tested: dict[tuple[int, str], GroupFlavor | None] = field(default_factory=dict)
    completions: dict[Hashable, Combination] = field(default_factory=dict)


@dataclass(slots=True)
class FlavorAssignment:
    pods: Sequence[int]  # these three have an item for each ask
    amounts: list[dict[str, int]]
    flavors: list[dict[str, str]]
    possible: bool = True
    usage: dict[FlavorResource, int] = field(default_factory=dict)
    needs_preemption: set[FlavorResource] = field(
        default_factory=set
    )  # to be had only by preemption
    # As in Kueue, a flavor is rated by its worst resource, and only that can lead to preemption.
    # Under PreemptionOverBorrowing the worst may be one that borrows, while another is contested.
    may_seek_victims: bool = False
    borrow_height: int = 0
    obstacles: list[Obstacle] = field(default_factory=list)
    resume_at: dict[tuple[int, int], int] = field(default_factory=dict)  # where scans stopped short


@dataclass(slots=True)
class FlavorAssigner:
    objects: ClusterObjects
    queue: ClusterQueueState
    requests: Sequence[PodSetRequest]
    test_fit: FitTest
    start: ResumePoints = field(default_factory=lambda: EMPTY)
    excluded: Collection[str] = ()

    def assign(self, pods: Sequence[int]) -> FlavorAssignment:
        amounts = [
            self._amounts(request, count)
            for request, count in zip(self.requests, pods, strict=True)
        ]
        assignment = FlavorAssignment(pods, amounts, [{} for _ in pods])
        for members in self._pod_set_groups():
            marks = dict(assignment.resume_at)
            if not self._assign_group(members, assignment):
                assignment.possible, assignment.resume_at = False, marks
                break
        return assignment

    def _amounts(self, request: PodSetRequest, pods: int) -> dict[str, int]:
        covered = self.queue.group_of
        amounts = {name: each * pods for name, each in request.demand.quota.items()}
        if "pods" in covered:
            amounts["pods"] = pods
        lenient = self.objects.settings.ignore_undeclared_resources
        return {name: n for name, n in amounts.items() if name in covered or (n and not lenient)}

    def _pod_set_groups(self) -> Collection[list[int]]:
        """Pod sets that are placed as a group get their flavors together."""
        parties: dict[int | str, list[int]] = {}
        for index, request in enumerate(self.requests):
            name = (request.pod_set.topology_request or EMPTY).get("podSetGroupName")
            parties.setdefault(name or index, []).append(index)
        return parties.values()

    def _assign_group(self, members: list[int], assignment: FlavorAssignment) -> bool:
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
            candidates, resume_at = self._best(pod_sets, groups, (), self.start)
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
        """Each resource group by itself, but for those that dispute a node label."""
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

    def _best(
        self,
        pod_sets: _PodSetGroup,
        groups: tuple[int, ...],
        beside: tuple[str, ...],
        start: ResumePoints,
    ) -> Combination:
        """Flavors for these groups that agree with each other, and with those in `beside`."""
        flavors = list(self.queue.spec.resource_groups[groups[0]].flavors)
        mark = pod_sets.members[0], groups[0]
        best, first = Combination(), start.get(mark, 0)
        for index in range(first, len(flavors)):
            candidate = self._try_flavor(pod_sets, groups[0], flavors[index], beside)
            if candidate is None:
                continue
            rest = Combination()
            if later := groups[1:]:
                # Bookmarks run like an odometer: with a new flavor here, later groups start over.
                resumed = start if index == first else EMPTY
                rest = self._completion(pod_sets, later, (*beside, candidate.flavor), resumed)
                if not rest.flavors:
                    continue
            candidates = candidate, *rest.flavors
            if all(self._is_good_enough(each.worst) for each in candidates):
                if rest.resume_at:
                    return Combination(candidates, {mark: index, **rest.resume_at})
                resumes = self.objects.settings.enabled("FlavorFungibility")
                more = resumes and index + 1 < len(flavors)
                return Combination(candidates, {mark: index + 1} if more else EMPTY)
            if self._scores(candidates) > self._scores(best.flavors):
                best = Combination(candidates)
        return best

    def _completion(
        self,
        pod_sets: _PodSetGroup,
        groups: tuple[int, ...],
        beside: tuple[str, ...],
        start: ResumePoints,
    ) -> Combination:
        """Only disputed labels bind later groups, so most flavors share one search of those."""
        labels = (pair for f in beside for pair in self.objects.flavors[f].node_labels.items())
        key = (
            groups,
            frozenset(pair for pair in labels if pair[0] in pod_sets.conflicting_labels),
            bool(start),
        )
        if key not in pod_sets.completions:
            pod_sets.completions[key] = self._best(pod_sets, groups, beside, start)
        return pod_sets.completions[key]

    def _try_flavor(
        self, pod_sets: _PodSetGroup, group: int, flavor: str, beside: tuple[str, ...]
    ) -> GroupFlavor | None:
        if flavor in self.excluded or not self._may_use(
            pod_sets.members, pod_sets.wanted[group], flavor
        ):
            return None
        for other in beside:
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
        if mismatch_found := self._mismatch(pod_sets.members, group, flavor):
            pod_sets.obstacles.append(mismatch_found)
            return None
        wanted = pod_sets.wanted[group]
        requested = {name: n + pod_sets.taken.get((flavor, name), 0) for name, n in wanted.items()}
        fits = {name: self.test_fit((flavor, name), requested[name]) for name in requested}
        short = [name for name in sorted(requested) if fits[name].mode is not FitMode.FIT]
        pod_sets.obstacles += [
            self._shortage(pod_sets, (flavor, name), requested[name]) for name in short
        ]
        worst = min(fits.values(), key=self._score)
        return None if worst.mode is FitMode.NO_FIT else GroupFlavor(group, flavor, fits, worst)

    def _may_use(self, members: list[int], resources: Collection[str], flavor: str) -> bool:
        pins = (self.requests[index].flavors for index in members)
        return all(pin.get(name, flavor) == flavor for pin in pins if pin for name in resources)

    def _mismatch(self, members: list[int], group: int, name: str) -> Obstacle | None:
        queue, flavor = self.queue, self.objects.flavors[name]
        covered = queue.spec.resource_groups[group].resources
        implied = bool(queue.topology_flavors) and queue.topology_flavors >= {*queue.spec.flavors}
        for request in (self.requests[index] for index in members):
            mismatch = self.objects.nodes.flavor_mismatch(
                request.pod_set, request.demand, flavor, covered, implied
            )
            if mismatch:
                mismatch_found: Obstacle | None = Obstacle(Cause.TOPOLOGY_MISMATCH, detail=mismatch)
            else:
                mismatch_found = flavor_mismatch(flavor, request.pod_set.spec)
            if mismatch_found:
                return mismatch_found._replace(pod_set=request.pod_set.name, flavor=name)
        return None

    def _shortage(self, pod_sets: _PodSetGroup, fr: FlavorResource, requested: int) -> Obstacle:
        ceiling, pod_set = (
            self.queue.potential_available(fr),
            self.requests[pod_sets.members[0]].pod_set.name,
        )
        if requested > ceiling:
            cause, available = Cause.TOO_BIG, ceiling
        else:
            cause, available = Cause.QUOTA, self.queue.available(fr)
        earlier = pod_sets.taken.get(fr, 0)
        return Obstacle(cause, "", "", pod_set, *fr, requested, available, earlier=earlier)

    def _scores(self, candidates: Sequence[GroupFlavor]) -> list[tuple[int, ...]]:
        """The worst comes first, and so decides first."""
        return sorted(self._score(candidate.worst) for candidate in candidates)

    def _score(self, fit: FlavorFit) -> tuple[int, ...]:
        if fit.mode is FitMode.NO_FIT:
            return (0,)
        if not self.objects.settings.enabled("FlavorFungibility"):
            return 1, fit.mode
        viable = 1 + (fit.mode is not FitMode.NO_VICTIMS)
        if self.queue.spec.flavor_preference == "PreemptionOverBorrowing":
            return viable, -fit.borrow_height, fit.mode
        return viable, fit.mode, -fit.borrow_height

    def _is_good_enough(self, fit: FlavorFit) -> bool:
        spec = self.queue.spec
        if not self.objects.settings.enabled("FlavorFungibility"):
            return fit.mode is FitMode.FIT
        return (
            fit.mode > FitMode.NO_VICTIMS
            and (fit.mode is FitMode.FIT or spec.when_can_preempt != "TryNextFlavor")
            and (fit.borrow_height == 0 or spec.when_can_borrow != "TryNextFlavor")
        )


def _take(candidate: GroupFlavor, pod_sets: _PodSetGroup, assignment: FlavorAssignment) -> None:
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
