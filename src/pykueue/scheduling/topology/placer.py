"""From the flavors that a Workload's pod sets were given to the placements that they lack."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import Placement, decode, encode
from pykueue.scheduling.topology.attempts import PlacementAttempts, failure_of
from pykueue.scheduling.topology.builder import PlacementBuilder
from pykueue.scheduling.topology.constraints import ConstraintResolver
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.placed_pods import PlacedPods, pods_per_claim
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.pod_set_to_place import PodSetToPlace
from pykueue.scheduling.topology.request import (
    NodeFilter,
    Unplaceable,
    group_of,
    resolve_request,
    wants_topology,
)


class PlacementRequest(NamedTuple):
    """One Workload to place."""

    workload: Workload
    demand: Sequence[EffectiveRequests]
    assignments: Sequence[PodSetAssignment]
    delayed: Container[str] = ()  # flavors whose nodes do not exist until a check has passed
    empty: bool = False
    failed_hosts: Mapping[str, str] = EMPTY  # by pod set, the hostname of a failed node to replace
    missing_ranks: Mapping[str, Sequence[int]] = (
        EMPTY  # by pod set, those that lack a place, if not the last
    )


class _AssignedPodSet(NamedTuple):
    pod_set: PodSet
    demand: EffectiveRequests
    assignment: PodSetAssignment


class Placer:
    def __init__(
        self, forest: FlavorTrees, profiles: ConstraintResolver, settings: Settings
    ) -> None:
        self._trees, self._constraints = forest, profiles
        self._least_free_first = settings.enabled("TASProfileMixed")

    def place(self, order: PlacementRequest) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        members = self._assigned_pod_sets(order)
        placements = self._find_placements(order, members, explained=True)
        if isinstance(placements, PlacementFailure):
            return placements
        done = {m.pod_set.name: self._completed(order, m.assignment, placements) for m in members}
        return tuple(done.get(each.name, each) for each in order.assignments)

    def fits(self, order: PlacementRequest) -> bool:
        return not isinstance(
            self._find_placements(order, self._assigned_pod_sets(order), explained=False),
            PlacementFailure,
        )

    def flavors_of(self, assignment: PodSetAssignment) -> list[ResourceFlavor]:
        known = self._trees.flavors
        return [known[name] for name in sorted(set(assignment.flavors.values())) if name in known]

    def _topology_flavors(self, assignment: PodSetAssignment) -> tuple[str, ...]:
        return tuple(flavor.meta.name for flavor in self.flavors_of(assignment) if flavor.topology)

    def _assigned_pod_sets(self, order: PlacementRequest) -> list[_AssignedPodSet]:
        """The pod sets that have pods. One that requests nothing joins its group's flavor."""
        given = {each.name: each for each in order.assignments if each.count}
        pairs = zip(order.workload.pod_sets, order.demand, strict=True)
        members = [
            _AssignedPodSet(p, demand, given[p.name]) for p, demand in pairs if p.name in given
        ]
        for index, (pod_set, demand, assignment) in enumerate(members):
            if (group := group_of(pod_set)) and not self._topology_flavors(assignment):
                borrowed = {
                    resource: flavor
                    for other in members
                    if group_of(other.pod_set) == group
                    for resource, flavor in other.assignment.flavors.items()
                    if flavor in self._topology_flavors(other.assignment)
                }
                flavors = {**borrowed, **assignment.flavors}
                members[index] = _AssignedPodSet(
                    pod_set, demand, assignment._replace(flavors=flavors)
                )
        return members

    def _completed(
        self,
        order: PlacementRequest,
        assignment: PodSetAssignment,
        placements: Mapping[str, Placement],
    ) -> PodSetAssignment:
        if placement := placements.get(assignment.name):
            state = "Ready" if assignment.delayed_topology else None
            return assignment._replace(topology=encode(placement), delayed_topology=state)
        if self._is_delayed(order, assignment):
            return assignment._replace(delayed_topology="Pending")
        return assignment

    def _is_delayed(self, order: PlacementRequest, assignment: PodSetAssignment) -> bool:
        flavors = self._topology_flavors(assignment)
        return not assignment.topology and any(name in order.delayed for name in flavors)

    def _find_placements(
        self, order: PlacementRequest, members: Sequence[_AssignedPodSet], explained: bool
    ) -> dict[str, Placement] | PlacementFailure:
        try:
            return self._arrange(order, members, explained)
        except Exception:
            # The search fills caches as it goes, and may have left one of them half done.
            self._trees.drop_all_trees()
            raise

    def _arrange(
        self, order: PlacementRequest, members: Sequence[_AssignedPodSet], explained: bool
    ) -> dict[str, Placement] | PlacementFailure:
        groups = []
        for flavors, group in self._groups(order, members):
            try:
                groups.append(self._prepare_group(order, flavors, group))
            except Unplaceable as problem:
                return PlacementFailure(group[0].pod_set.name, ", ".join(flavors), str(problem))
        company = PlacedPods(self._trees, self._constraints, order.empty, _vacated_hosts(order))
        parts = [part for group in groups for part in group]
        new_draft = partial(PlacementBuilder, self._trees, self._constraints, company, order.empty)
        arranger = PlacementAttempts(groups, company, new_draft, self._least_free_first, explained)
        outcome = _claim_failure(order, parts, company) or arranger.run()
        if not isinstance(outcome, PlacementFailure):
            return outcome
        if company.other_workloads_mattered or any(_depends_on_others(part) for part in parts):
            self._trees.flavors_blocked_by_pods.update(part.tree.flavor.meta.name for part in parts)
            return outcome._replace(is_workload_specific=True)
        return outcome

    def _groups(
        self, order: PlacementRequest, members: Sequence[_AssignedPodSet]
    ) -> list[tuple[tuple[str, ...], list[_AssignedPodSet]]]:
        """What is placed together, workers first, with its flavors that have a topology."""
        groups: dict[tuple[tuple[str, ...], str | int], list[_AssignedPodSet]] = {}
        for index, member in enumerate(members):
            flavors = self._topology_flavors(member.assignment)
            concerned = flavors or member.assignment.topology or wants_topology(member.pod_set)
            if concerned and not self._is_delayed(order, member.assignment):
                groups.setdefault((flavors, group_of(member.pod_set) or index), []).append(member)
        return [
            (flavors, sorted(group, key=lambda member: -member.assignment.count))
            for (flavors, _), group in sorted(groups.items(), key=lambda item: item[0][0])
            if any(_lacks_slots(order, member.assignment) for member in group)
        ]

    def _prepare_group(
        self, order: PlacementRequest, flavors: Sequence[str], group: Sequence[_AssignedPodSet]
    ) -> list[PodSetToPlace]:
        if not flavors:
            raise Unplaceable(
                "it asks for a topology, but for no resource of a flavor that has one"
            )
        if len(flavors) > 1:
            raise Unplaceable("its resources come from more than one flavor with a topology")
        parts = [self._prepare(order, flavors[0], member) for member in group]
        if len(parts) > 1:
            workers, leader, *others = parts
            if others or leader.pod_count != 1 or workers.request.layers:
                raise Unplaceable(
                    "a pod set group is one leader pod and one unsliced set of workers"
                )
        return parts

    def _prepare(
        self, order: PlacementRequest, flavor: str, member: _AssignedPodSet
    ) -> PodSetToPlace:
        pod_set, demand, assignment = member
        tree, lost = self._trees.tree(flavor), order.failed_hosts.get(pod_set.name)
        nodes = NodeFilter.of(
            order.workload, pod_set, self.flavors_of(assignment), lost is not None
        )
        ask, profile = (
            resolve_request(pod_set, tree.levels),
            self._constraints.resolve(order.workload, pod_set),
        )
        if profile.problem:
            raise Unplaceable(profile.problem)
        pod = self._constraints.shape(profile, demand.node, nodes)
        part = PodSetToPlace(pod_set.name, tree, ask, profile, pod, demand.node, assignment.count)
        if not assignment.topology:
            return part
        levels, domains = decode(assignment.topology)
        if levels != tree.named_levels:
            raise Unplaceable(
                "its other pods were placed by levels that the topology has no longer"
            )
        gap = next((i for i, (values, _) in enumerate(domains) if values == (lost,)), None)
        kept = tuple(share for share in domains if share[0] != (lost,))
        pods = sum(pods for _, pods in domains) if order.failed_hosts else part.pod_count
        return part._replace(
            pod_count=pods,
            kept=kept,
            replace_at=gap,
            missing_ranks=order.missing_ranks.get(part.name, ()),
        )


def _claim_failure(
    order: PlacementRequest, parts: Sequence[PodSetToPlace], company: PlacedPods
) -> PlacementFailure | None:
    """A failed node is replaced whatever the claims, or the Workload would be evicted for them."""
    if order.failed_hosts or not any(part.constraints.claims for part in parts):
        return None
    users = pods_per_claim(order.workload, [(part.constraints, part.pod_count) for part in parts])
    problems = ((part, company.claim_problem(part.constraints, users)) for part in parts)
    return next((failure_of(part, problem) for part, problem in problems if problem), None)


def _depends_on_others(part: PodSetToPlace) -> bool:
    """Objects beside the Workload and the nodes decide where it can go."""
    profile = part.constraints
    labels_matter = profile.traits.anti_affinity or profile.affinity or profile.required_node_labels
    has_own_labels = profile.pods or profile.stateful_set
    return bool(profile.claims or profile.has_own_claims or (labels_matter and has_own_labels))


def _vacated_hosts(order: PlacementRequest) -> set[str]:
    """The nodes on which a Workload that is placed again keeps no place."""

    def hosts(assignments: Sequence[PodSetAssignment]) -> set[str]:
        placements = (decode(each.topology) for each in assignments if each.topology)
        return {values[-1] for p in placements if p.ends_at_hostname for values, _ in p.domains}

    left, held = set(order.failed_hosts.values()), order.workload.admission
    return (
        left | (hosts(held.assignments) - hosts(order.assignments))
        if order.missing_ranks and held
        else left
    )


def _lacks_slots(order: PlacementRequest, assignment: PodSetAssignment) -> bool:
    if order.failed_hosts:
        return assignment.name in order.failed_hosts
    return not assignment.topology or decode(assignment.topology).count < assignment.count
