"""From the flavors that a Workload's pod sets were given to the placements that they lack."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from operator import itemgetter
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
        self, trees: FlavorTrees, resolver: ConstraintResolver, settings: Settings
    ) -> None:
        self._trees, self._resolver = trees, resolver
        self._least_free_first = settings.enabled("TASProfileMixed")

    def place(self, request: PlacementRequest) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        assigned = self._assigned_pod_sets(request)
        placements = self._find_placements(request, assigned, with_figures=True)
        if isinstance(placements, PlacementFailure):
            return placements
        completed = {
            one.pod_set.name: self._completed(request, one.assignment, placements)
            for one in assigned
        }
        return tuple(completed.get(given.name, given) for given in request.assignments)

    def fits(self, request: PlacementRequest) -> bool:
        assigned = self._assigned_pod_sets(request)
        result = self._find_placements(request, assigned, with_figures=False)
        return not isinstance(result, PlacementFailure)

    def flavors_of(self, assignment: PodSetAssignment) -> list[ResourceFlavor]:
        known = self._trees.flavors
        return [known[name] for name in sorted(set(assignment.flavors.values())) if name in known]

    def _topology_flavors(self, assignment: PodSetAssignment) -> tuple[str, ...]:
        return tuple(flavor.meta.name for flavor in self.flavors_of(assignment) if flavor.topology)

    def _assigned_pod_sets(self, request: PlacementRequest) -> list[_AssignedPodSet]:
        """The pod sets that have pods. One that requests nothing joins its group's flavor."""
        given = {
            assignment.name: assignment for assignment in request.assignments if assignment.count
        }
        pairs = zip(request.workload.pod_sets, request.demand, strict=True)
        assigned = [
            _AssignedPodSet(pod_set, demand, given[pod_set.name])
            for pod_set, demand in pairs
            if pod_set.name in given
        ]
        for index, (pod_set, demand, assignment) in enumerate(assigned):
            if (group := group_of(pod_set)) and not self._topology_flavors(assignment):
                of_group = {
                    resource: flavor
                    for other in assigned
                    if group_of(other.pod_set) == group
                    for resource, flavor in other.assignment.flavors.items()
                    if flavor in self._topology_flavors(other.assignment)
                }
                flavors = {**of_group, **assignment.flavors}
                assigned[index] = _AssignedPodSet(
                    pod_set, demand, assignment._replace(flavors=flavors)
                )
        return assigned

    def _completed(
        self,
        request: PlacementRequest,
        assignment: PodSetAssignment,
        placements: Mapping[str, Placement],
    ) -> PodSetAssignment:
        if placement := placements.get(assignment.name):
            state = "Ready" if assignment.delayed_topology else None
            return assignment._replace(topology=encode(placement), delayed_topology=state)
        if self._is_delayed(request, assignment):
            return assignment._replace(delayed_topology="Pending")
        return assignment

    def _is_delayed(self, request: PlacementRequest, assignment: PodSetAssignment) -> bool:
        flavors = self._topology_flavors(assignment)
        return not assignment.topology and any(name in request.delayed for name in flavors)

    def _find_placements(
        self, request: PlacementRequest, assigned: Sequence[_AssignedPodSet], with_figures: bool
    ) -> dict[str, Placement] | PlacementFailure:
        try:
            return self._search(request, assigned, with_figures)
        except Exception:
            # The search fills caches as it goes, and may have left one of them half done.
            self._trees.drop_all_trees()
            raise

    def _search(
        self, request: PlacementRequest, assigned: Sequence[_AssignedPodSet], with_figures: bool
    ) -> dict[str, Placement] | PlacementFailure:
        groups = []
        for flavors, group in self._groups(request, assigned):
            try:
                groups.append(self._prepare_group(request, flavors, group))
            except Unplaceable as problem:
                return PlacementFailure(group[0].pod_set.name, ", ".join(flavors), str(problem))
        prepared = [to_place for group in groups for to_place in group]
        placed_pods = PlacedPods(
            self._trees, self._resolver, empty=request.empty, vacated_hosts=_vacated_hosts(request)
        )
        attempts = PlacementAttempts(
            groups=groups,
            placed_pods=placed_pods,
            new_builder=partial(
                PlacementBuilder, self._trees, self._resolver, placed_pods, request.empty
            ),
            least_free_first=self._least_free_first,
            with_figures=with_figures,
        )
        result = _claim_failure(request, prepared, placed_pods) or attempts.run()
        if not isinstance(result, PlacementFailure):
            return result
        if placed_pods.other_workloads_mattered or any(map(_depends_on_others, prepared)):
            flavor_names = (to_place.tree.flavor.meta.name for to_place in prepared)
            self._trees.flavors_blocked_by_pods.update(flavor_names)
            return result._replace(is_workload_specific=True)
        return result

    def _groups(
        self, request: PlacementRequest, assigned: Sequence[_AssignedPodSet]
    ) -> list[tuple[tuple[str, ...], list[_AssignedPodSet]]]:
        """What is placed together, workers first, with its flavors that have a topology."""
        groups: dict[tuple[tuple[str, ...], str | int], list[_AssignedPodSet]] = {}
        for index, one in enumerate(assigned):
            flavors = self._topology_flavors(one.assignment)
            uses_topology = flavors or one.assignment.topology or wants_topology(one.pod_set)
            if uses_topology and not self._is_delayed(request, one.assignment):
                # A pod set with no podSetGroupName is a group by itself.
                groups.setdefault((flavors, group_of(one.pod_set) or index), []).append(one)
        to_place = [
            (flavors, sorted(group, key=lambda one: -one.assignment.count))
            for (flavors, _), group in groups.items()
            if any(_lacks_slots(request, one.assignment) for one in group)
        ]
        return sorted(to_place, key=itemgetter(0))

    def _prepare_group(
        self, request: PlacementRequest, flavors: Sequence[str], group: Sequence[_AssignedPodSet]
    ) -> list[PodSetToPlace]:
        if not flavors:
            raise Unplaceable(
                "it asks for a topology, but for no resource of a flavor that has one"
            )
        if len(flavors) > 1:
            raise Unplaceable("its resources come from more than one flavor with a topology")
        prepared = [self._prepare(request, flavors[0], one) for one in group]
        if len(prepared) > 1:
            workers, leader, *others = prepared
            if others or leader.pod_count != 1 or workers.request.layers:
                raise Unplaceable(
                    "a pod set group is one leader pod and one unsliced set of workers"
                )
        return prepared

    def _prepare(
        self, request: PlacementRequest, flavor: str, one: _AssignedPodSet
    ) -> PodSetToPlace:
        pod_set, demand, assignment = one
        tree = self._trees.tree(flavor)
        failed_host = request.failed_hosts.get(pod_set.name)
        # A replacement must not be a node whose taint the pods tolerate only for a while.
        node_filter = NodeFilter.of(
            request.workload, pod_set, self.flavors_of(assignment), lasting=failed_host is not None
        )
        resolved = resolve_request(pod_set, tree.levels)
        constraints = self._resolver.resolve(request.workload, pod_set)
        if constraints.problem:
            raise Unplaceable(constraints.problem)
        to_place = PodSetToPlace(
            name=pod_set.name,
            tree=tree,
            request=resolved,
            constraints=constraints,
            shape=self._resolver.shape(constraints, demand.node, node_filter),
            pod_requests=demand.node,
            pod_count=assignment.count,
        )
        if not assignment.topology:
            return to_place
        placement = decode(assignment.topology)
        if placement.levels != tree.named_levels:
            raise Unplaceable(
                "its other pods were placed by levels that the topology has no longer"
            )
        domains, failed = placement.domains, (failed_host,)
        return to_place._replace(
            # A replacement makes up for the failed node's slots, and adds no others.
            pod_count=placement.count if request.failed_hosts else assignment.count,
            kept=tuple((values, pods) for values, pods in domains if values != failed),
            replace_at=next(
                (index for index, (values, _) in enumerate(domains) if values == failed), None
            ),
            missing_ranks=request.missing_ranks.get(pod_set.name, ()),
        )


def _claim_failure(
    request: PlacementRequest, prepared: Sequence[PodSetToPlace], placed_pods: PlacedPods
) -> PlacementFailure | None:
    """A failed node is replaced whatever the claims, or the Workload would be evicted for them."""
    if request.failed_hosts or not any(to_place.constraints.claims for to_place in prepared):
        return None
    users = pods_per_claim(
        request.workload, [(to_place.constraints, to_place.pod_count) for to_place in prepared]
    )
    problems = (
        (to_place, placed_pods.claim_problem(to_place.constraints, users)) for to_place in prepared
    )
    return next((failure_of(to_place, problem) for to_place, problem in problems if problem), None)


def _depends_on_others(to_place: PodSetToPlace) -> bool:
    """Objects beside the Workload and the nodes decide where it can go."""
    constraints = to_place.constraints
    labels_matter = (
        constraints.traits.anti_affinity or constraints.affinity or constraints.required_node_labels
    )
    has_own_labels = constraints.pods or constraints.stateful_set
    return bool(
        constraints.claims or constraints.has_own_claims or (labels_matter and has_own_labels)
    )


def _vacated_hosts(request: PlacementRequest) -> set[str]:
    """The nodes on which a Workload that is placed again keeps no place."""

    def hosts(assignments: Sequence[PodSetAssignment]) -> set[str]:
        placements = (decode(given.topology) for given in assignments if given.topology)
        return {
            values[-1]
            for placement in placements
            if placement.ends_at_hostname
            for values, _ in placement.domains
        }

    vacated, stored = set(request.failed_hosts.values()), request.workload.admission
    if request.missing_ranks and stored:
        vacated |= hosts(stored.assignments) - hosts(request.assignments)
    return vacated


def _lacks_slots(request: PlacementRequest, assignment: PodSetAssignment) -> bool:
    if request.failed_hosts:
        return assignment.name in request.failed_hosts
    return not assignment.topology or decode(assignment.topology).count < assignment.count
