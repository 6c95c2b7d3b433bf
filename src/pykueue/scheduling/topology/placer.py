"""From the flavors that a Workload's pod sets were given to the placements that they lack."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pykueue.api.demand import PodDemand
from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import Assignment
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import Placement, decode, encode
from pykueue.scheduling.topology.arranger import Arranger, misfit_of
from pykueue.scheduling.topology.ask import (
    NodeFilter,
    Unplaceable,
    group_of,
    read_ask,
    wants_topology,
)
from pykueue.scheduling.topology.company import Company, claim_users
from pykueue.scheduling.topology.draft import Draft
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.part import Part
from pykueue.scheduling.topology.profiles import Profiles


class Order(NamedTuple):
    """One Workload to place."""

    workload: Workload
    demand: Sequence[PodDemand]
    assignments: Sequence[Assignment]
    delayed: Container[str] = ()  # flavors whose nodes do not exist until a check has passed
    empty: bool = False
    lost: Mapping[str, str] = EMPTY  # by pod set, the hostname of a failed node to replace
    ranks: Mapping[str, Sequence[int]] = (
        EMPTY  # by pod set, those that lack a place, if not the last
    )


class _Member(NamedTuple):
    pod_set: PodSet
    demand: PodDemand
    assignment: Assignment


class Placer:
    def __init__(self, forest: Forest, profiles: Profiles, settings: Settings) -> None:
        self._forest, self._profiles = forest, profiles
        self._fills_gaps = settings.enabled("TASProfileMixed")

    def place(self, order: Order) -> tuple[Assignment, ...] | Misfit:
        members = self._members(order)
        placements = self._plan(order, members, explained=True)
        if isinstance(placements, Misfit):
            return placements
        done = {m.pod_set.name: self._completed(order, m.assignment, placements) for m in members}
        return tuple(done.get(each.name, each) for each in order.assignments)

    def fits(self, order: Order) -> bool:
        return not isinstance(self._plan(order, self._members(order), explained=False), Misfit)

    def flavors_of(self, assignment: Assignment) -> list[ResourceFlavor]:
        known = self._forest.flavors
        return [known[name] for name in sorted(set(assignment.flavors.values())) if name in known]

    def _topology_flavors(self, assignment: Assignment) -> tuple[str, ...]:
        return tuple(flavor.meta.name for flavor in self.flavors_of(assignment) if flavor.topology)

    def _members(self, order: Order) -> list[_Member]:
        """The pod sets that have pods. One that requests nothing joins its group's flavor."""
        given = {each.name: each for each in order.assignments if each.count}
        pairs = zip(order.workload.pod_sets, order.demand, strict=True)
        members = [_Member(p, demand, given[p.name]) for p, demand in pairs if p.name in given]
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
                members[index] = _Member(pod_set, demand, assignment._replace(flavors=flavors))
        return members

    def _completed(
        self, order: Order, assignment: Assignment, placements: Mapping[str, Placement]
    ) -> Assignment:
        if placement := placements.get(assignment.name):
            state = "Ready" if assignment.delayed_topology else None
            return assignment._replace(topology=encode(placement), delayed_topology=state)
        if self._is_delayed(order, assignment):
            return assignment._replace(delayed_topology="Pending")
        return assignment

    def _is_delayed(self, order: Order, assignment: Assignment) -> bool:
        flavors = self._topology_flavors(assignment)
        return not assignment.topology and any(name in order.delayed for name in flavors)

    def _plan(
        self, order: Order, members: Sequence[_Member], explained: bool
    ) -> dict[str, Placement] | Misfit:
        try:
            return self._arrange(order, members, explained)
        except Exception:
            # The search fills caches as it goes, and may have left one of them half done.
            self._forest.start_over()
            raise

    def _arrange(
        self, order: Order, members: Sequence[_Member], explained: bool
    ) -> dict[str, Placement] | Misfit:
        groups = []
        for flavors, group in self._groups(order, members):
            try:
                groups.append(self._parts(order, flavors, group))
            except Unplaceable as problem:
                return Misfit(group[0].pod_set.name, ", ".join(flavors), str(problem))
        company = Company(self._forest, self._profiles, order.empty, _hosts_left(order))
        parts = [part for group in groups for part in group]
        new_draft = partial(Draft, self._forest, self._profiles, company, order.empty)
        arranger = Arranger(groups, company, new_draft, self._fills_gaps, explained)
        outcome = _claim_misfit(order, parts, company) or arranger.arrange()
        if not isinstance(outcome, Misfit):
            return outcome
        if company.has_had_a_say or any(_depends_on_others(part) for part in parts):
            self._forest.hindered.update(part.tree.flavor.meta.name for part in parts)
            return outcome._replace(is_its_own=True)
        return outcome

    def _groups(
        self, order: Order, members: Sequence[_Member]
    ) -> list[tuple[tuple[str, ...], list[_Member]]]:
        """What is placed together, workers first, with its flavors that have a topology."""
        groups: dict[tuple[tuple[str, ...], str | int], list[_Member]] = {}
        for index, member in enumerate(members):
            flavors = self._topology_flavors(member.assignment)
            concerned = flavors or member.assignment.topology or wants_topology(member.pod_set)
            if concerned and not self._is_delayed(order, member.assignment):
                groups.setdefault((flavors, group_of(member.pod_set) or index), []).append(member)
        return [
            (flavors, sorted(group, key=lambda member: -member.assignment.count))
            for (flavors, _), group in sorted(groups.items(), key=lambda item: item[0][0])
            if any(_lacks_places(order, member.assignment) for member in group)
        ]

    def _parts(self, order: Order, flavors: Sequence[str], group: Sequence[_Member]) -> list[Part]:
        if not flavors:
            raise Unplaceable(
                "it asks for a topology, but for no resource of a flavor that has one"
            )
        if len(flavors) > 1:
            raise Unplaceable("its resources come from more than one flavor with a topology")
        parts = [self._part(order, flavors[0], member) for member in group]
        if len(parts) > 1:
            workers, leader, *others = parts
            if others or leader.pods != 1 or workers.ask.layers:
                raise Unplaceable(
                    "a pod set group is one leader pod and one unsliced set of workers"
                )
        return parts

    def _part(self, order: Order, flavor: str, member: _Member) -> Part:
        pod_set, demand, assignment = member
        tree, lost = self._forest.tree(flavor), order.lost.get(pod_set.name)
        nodes = NodeFilter.of(
            order.workload, pod_set, self.flavors_of(assignment), lost is not None
        )
        ask, profile = read_ask(pod_set, tree.levels), self._profiles.of(order.workload, pod_set)
        if profile.fault:
            raise Unplaceable(profile.fault)
        pod = self._profiles.shape(profile, demand.node, nodes)
        part = Part(pod_set.name, tree, ask, profile, pod, demand.node, assignment.count)
        if not assignment.topology:
            return part
        levels, domains = decode(assignment.topology)
        if levels != tree.named_levels:
            raise Unplaceable(
                "its other pods were placed by levels that the topology has no longer"
            )
        gap = next((i for i, (values, _) in enumerate(domains) if values == (lost,)), None)
        kept = tuple(share for share in domains if share[0] != (lost,))
        pods = sum(pods for _, pods in domains) if order.lost else part.pods
        return part._replace(pods=pods, kept=kept, gap=gap, ranks=order.ranks.get(part.name, ()))


def _claim_misfit(order: Order, parts: Sequence[Part], company: Company) -> Misfit | None:
    """A failed node is replaced whatever the claims, or the Workload would be evicted for them."""
    if order.lost or not any(part.profile.claims for part in parts):
        return None
    users = claim_users(order.workload, [(part.profile, part.pods) for part in parts])
    problems = ((part, company.claim_problem(part.profile, users)) for part in parts)
    return next((misfit_of(part, problem) for part, problem in problems if problem), None)


def _depends_on_others(part: Part) -> bool:
    """Objects beside the Workload and the nodes decide where it can go."""
    profile = part.profile
    labels_matter = profile.traits.avoids or profile.seeks or profile.keys
    has_own_labels = profile.members or profile.stateful_set
    return bool(profile.claims or profile.has_own_claims or (labels_matter and has_own_labels))


def _hosts_left(order: Order) -> set[str]:
    """The nodes on which a Workload that is placed again keeps no place."""

    def hosts(assignments: Sequence[Assignment]) -> set[str]:
        placements = (decode(each.topology) for each in assignments if each.topology)
        return {values[-1] for p in placements if p.names_nodes for values, _ in p.domains}

    left, held = set(order.lost.values()), order.workload.admission
    return (
        left | (hosts(held.assignments) - hosts(order.assignments))
        if order.ranks and held
        else left
    )


def _lacks_places(order: Order, assignment: Assignment) -> bool:
    if order.lost:
        return assignment.name in order.lost
    return not assignment.topology or decode(assignment.topology).count < assignment.count
