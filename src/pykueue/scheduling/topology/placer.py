"""Finds nodes for one Workload, once its pod sets have been given flavors.

`Placer.place` takes a Workload's pod set assignments and returns them with their topology
assignments filled in, or else a `PlacementFailure`. It places all pod sets or none. It charges
nothing: the nodes count as taken only once the caller passes the admission to
`TopologyCache.reserve`.

A slot is the place of one pod in a topology assignment. The placer adds the slots that are
missing and keeps those that exist, so one code path serves five cases:

    Case                  What the `PlacementRequest` has
    first admission       assignments without a topology assignment
    delayed placement     the same, from the second pass, once the admission checks are Ready
    growth                an assignment whose count is larger than its number of slots
    node replacement      `failed_hosts`: the slots on that host are dropped and placed anew
    a late-bound volume   `missing_ranks`: the caller has already dropped these pods' slots

The steps:

1. Pair each pod set that has pods with its assignment. A pod set that has no flavor with a
   Topology, such as a leader that requests nothing, takes that of its pod set group.
2. Form the groups that need slots. A group is one pod set, or the workers and the leader that share
   a `podSetGroupName`. Pod sets in a `delayed` flavor are left for the second pass.
3. Resolve each pod set into a `PodSetToPlace`: its flavor's tree, its request as levels of that
   tree, the shape of its pods, and the slots that it keeps. A request that no amount of capacity
   could satisfy fails here.
4. Check the PersistentVolumeClaims, which can block a Workload on every node.
5. Have `PlacementAttempts` place the groups, each on the capacity that the earlier ones left. The
   choice of domains itself is in `search`. Meanwhile the earlier groups are counted in the live
   node usage, inside a `Trial` that undoes this before the placer returns.
6. Write the results into the assignments. On a failure, note whether it is specific to this
   Workload (see `_search`).

Example. Rack r1 has nodes a, b and c, with capacity for one pod each. A pod set of two requires a
rack, and gets [a: 1, b: 1]. Later node a fails, and the second pass asks again with
`failed_hosts={"main": "a"}`. The slot on b is kept, which confines the search to r1, and the result
is [c: 1, b: 1]. Node c takes the position of a in the list because pods fill the slots in order of
rank: the pod on b is still rank 1, and keeps running.
"""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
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
from pykueue.scheduling.topology.tree import DomainTree


class PlacementRequest(NamedTuple):
    """One Workload to place, and the circumstances."""

    workload: Workload
    # The requests of one pod, for each of the Workload's pod sets.
    demand: Sequence[EffectiveRequests]
    # The flavors and the count of each pod set, and any slots that it already has.
    assignments: Sequence[PodSetAssignment]
    # The flavors whose nodes may not exist until a provisioning check has passed.
    delayed: Container[str] = ()
    # Place as if no other Workload were on the nodes, which shows whether preemption could help.
    empty: bool = False
    # By pod set, the hostname of a failed node to replace. Other pod sets get no new slots.
    failed_hosts: Mapping[str, str] = EMPTY
    # By pod set, the ranks of the pods that lack a slot. By default they are the highest ranks.
    missing_ranks: Mapping[str, Sequence[int]] = EMPTY


class _AssignedPodSet(NamedTuple):
    """A pod set, with the requests of one pod and the flavors that it was given."""

    pod_set: PodSet
    demand: EffectiveRequests
    assignment: PodSetAssignment


class Placer:
    """Computes topology assignments, and leaves the node usage as it found it."""

    def __init__(
        self, trees: FlavorTrees, resolver: ConstraintResolver, settings: Settings
    ) -> None:
        self._trees, self._resolver = trees, resolver
        # Whether unconstrained pod sets go to the domains with the least free capacity first.
        self._least_free_first = settings.enabled("TASProfileMixed")

    def place(self, request: PlacementRequest) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        """Return the assignments with all the slots that they lack, or why some cannot be found."""
        assigned = self._assigned_pod_sets(request)
        placements = self._find_placements(request, assigned, with_figures=True)
        if isinstance(placements, PlacementFailure):
            return placements
        completed = {
            one.pod_set.name: self._completed(request, one.assignment, placements)
            for one in assigned
        }
        return tuple(
            (completed.get(given.name) or _not_waiting(given))._replace(count=given.count)
            for given in request.assignments
        )

    def fits(self, request: PlacementRequest) -> bool:
        """Return whether `place` would succeed, without the cost of explaining a failure."""
        assigned = self._assigned_pod_sets(request)
        result = self._find_placements(request, assigned, with_figures=False)
        return not isinstance(result, PlacementFailure)

    def flavors_of(self, assignment: PodSetAssignment) -> list[ResourceFlavor]:
        """Return those of the assignment's flavors that exist, in order of name."""
        known = self._trees.flavors
        return [known[name] for name in sorted(set(assignment.flavors.values())) if name in known]

    def _topology_flavors(self, assignment: PodSetAssignment) -> tuple[str, ...]:
        """Return the names of the assignment's flavors that have a Topology."""
        return tuple(flavor.meta.name for flavor in self.flavors_of(assignment) if flavor.topology)

    def _assigned_pod_sets(self, request: PlacementRequest) -> list[_AssignedPodSet]:
        """Return the pod sets that have pods, each with its assignment (step 1)."""
        given = {each.name: each for each in _at_present_size(request) if each.count}
        pairs = zip(request.workload.pod_sets, request.demand, strict=True)
        assigned = [
            _AssignedPodSet(pod_set, demand, given[pod_set.name])
            for pod_set, demand in pairs
            if pod_set.name in given
        ]
        # A leader that requests nothing was given no flavor, but still needs a node by its workers.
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
        """Return the assignment with its new placement, or marked as delayed, or else unchanged."""
        if placement := placements.get(assignment.name):
            assignment = assignment._replace(topology=encode(placement))
        elif self._is_delayed(request, assignment):
            return assignment._replace(delayed_topology="Pending")
        is_over = assignment.delayed_topology == "Pending" and not _has_too_few_slots(assignment)
        return _not_waiting(assignment) if is_over else assignment

    def _is_delayed(self, request: PlacementRequest, assignment: PodSetAssignment) -> bool:
        """Return whether the pod set is to wait for the second pass."""
        is_delayed = any(name in request.delayed for name in self._topology_flavors(assignment))
        return is_delayed and _lacks_slots(request, assignment)

    def _find_placements(
        self, request: PlacementRequest, assigned: Sequence[_AssignedPodSet], with_figures: bool
    ) -> dict[str, Placement] | PlacementFailure:
        """Return the new placements by pod set, or the failure.

        `with_figures` says whether a lack of capacity is to be described with counts of pods and
        nodes.
        """
        try:
            return self._search(request, assigned, with_figures)
        except Exception:
            # The search fills caches as it goes, and may have left one of them half done.
            self._trees.drop_all_trees()
            raise

    def _search(
        self, request: PlacementRequest, assigned: Sequence[_AssignedPodSet], with_figures: bool
    ) -> dict[str, Placement] | PlacementFailure:
        """Carry out steps 2 to 5, and classify a failure.

        The scheduler tries only one of several pending Workloads with equal requests, and tries it
        again when capacity is freed on its flavor's nodes. Neither is enough if the failure came
        from claims, or from affinity with other pods. So such a failure is marked
        `is_workload_specific`, which gives the others their own try. And its flavors are noted, to
        be tried again when storage changes or a placed pod leaves anywhere in the cluster.
        """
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
        """Return the groups that lack slots, each with its flavors that have a Topology (step 2).

        The groups are in order of flavor name, and then in the order of the pod sets. Within a
        group the workers, as the larger pod set, come before their leader.
        """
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
        """Resolve the pod sets of one group (step 3), or raise `Unplaceable`."""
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
        """Resolve one pod set against its flavor's tree, or raise `Unplaceable`."""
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
        devices = _counted_devices(demand, assignment, tree)
        requests = {**demand.node, **devices} if devices else demand.node
        to_place = PodSetToPlace(
            name=pod_set.name,
            tree=tree,
            request=resolved,
            constraints=constraints,
            shape=self._resolver.shape(constraints, requests, node_filter),
            pod_requests=requests,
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


def _at_present_size(request: PlacementRequest) -> Sequence[PodSetAssignment]:
    """Return the assignments, with the counts to which an elastic job's slice has shrunk."""
    if not request.workload.is_elastic:
        return request.assignments
    return [each._replace(count=request.workload.slot_count(each)) for each in request.assignments]


def _not_waiting(assignment: PodSetAssignment) -> PodSetAssignment:
    """End the delay of a pod set that has all its slots, or whose slice has shrunk to none."""
    if assignment.delayed_topology != "Pending":
        return assignment
    return assignment._replace(delayed_topology="Ready" if assignment.topology else None)


def _claim_failure(
    request: PlacementRequest, prepared: Sequence[PodSetToPlace], placed_pods: PlacedPods
) -> PlacementFailure | None:
    """Return the first problem with a claim that blocks the Workload on every node (step 4).

    Node replacement skips this check. The Workload is already running, and a failure would evict
    it.
    """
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
    """Return whether objects other than the Workload and the nodes decide where the pods can go.

    Those are its claims and, if it has affinity rules, the pods or the StatefulSet that its labels
    come from.
    """
    constraints = to_place.constraints
    labels_matter = (
        constraints.traits.anti_affinity or constraints.affinity or constraints.required_node_labels
    )
    has_own_labels = constraints.pods or constraints.stateful_set
    return bool(
        constraints.claims or constraints.has_own_claims or (labels_matter and has_own_labels)
    )


def _vacated_hosts(request: PlacementRequest) -> set[str]:
    """Return the hosts whose slots the Workload is giving up in this placement.

    Those slots still count in the node usage, but they must not attract or repel the Workload's new
    slots through pod affinity.
    """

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
    """Return whether the pod set needs new slots in this placement."""
    if request.failed_hosts:
        return assignment.name in request.failed_hosts
    return _has_too_few_slots(assignment)


def _has_too_few_slots(assignment: PodSetAssignment) -> bool:
    return not assignment.topology or decode(assignment.topology).count < assignment.count


def _counted_devices(
    demand: EffectiveRequests, assignment: PodSetAssignment, tree: DomainTree
) -> Amounts:
    """Return the devices that a pod needs of its node, or raise `Unplaceable`.

    Those that no node of the flavor publishes may come from elsewhere, and are left out. But an
    autoscaler's nodes are Ready before their drivers have published anything. A delayed placement
    waits for that, or it would pin more pods to a node than will find devices there.
    """
    is_delayed = assignment.delayed_topology == "Pending"
    if is_delayed and demand.device_fault:
        raise Unplaceable(str(demand.device_fault))
    return {
        name: amount
        for name, amount in demand.node_devices.items()
        if (most := tree.most_listed(name)) or (is_delayed and most is not None)
    }
