"""From the flavors that a Workload's pod sets were given to the placements that they lack."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from pykueue.api.demand import PodDemand
from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import Assignment
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import Placement, decode, encode
from pykueue.scheduling.topology.ask import (
    NodeFilter,
    PodShape,
    Unplaceable,
    group_of,
    read_ask,
    wants_topology,
)
from pykueue.scheduling.topology.draft import Draft, NoRoom, Part
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.tied import Volumes


class Order(NamedTuple):
    """One Workload to place."""

    workload: Workload
    demand: Sequence[PodDemand]
    assignments: Sequence[Assignment]
    delayed: Container[str] = ()  # flavors whose nodes do not exist until a check has passed
    empty: bool = False
    lost: Mapping[str, str] = EMPTY  # by pod set, the hostname of a failed node to replace
    ranks: tuple[int, ...] = ()  # those that lack a place, if not the last


class _Member(NamedTuple):
    pod_set: PodSet
    demand: PodDemand
    assignment: Assignment


class Placer:
    def __init__(self, forest: Forest, volumes: Volumes, settings: Settings) -> None:
        self._forest, self._volumes = forest, volumes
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

    def only_part(self, order: Order) -> Part | None:
        """The single pod set of a Workload, unless no room would let it be placed."""
        members = self._members(order)
        try:
            flavors = self._topology_flavors(order.assignments[0])
            return next(iter(self._parts(order, flavors, members)), None)
        except Unplaceable:
            return None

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
        draft = Draft(self._forest, self._volumes, order.workload, order.empty, self._fills_gaps)
        placements: dict[str, Placement] = {}
        try:
            for flavors, group in self._groups(order, members):
                name = group[0].pod_set.name
                try:
                    placements |= draft.place(self._parts(order, flavors, group))
                except Unplaceable as problem:
                    return Misfit(name, ", ".join(flavors), str(problem))
                except NoRoom as failure:
                    return failure.misfit() if explained else Misfit(name, flavors[0])
        finally:
            draft.discard()
        return placements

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
        ask, pod = read_ask(pod_set, tree.levels), PodShape.of(demand.node, nodes)
        part = Part(pod_set.name, tree, ask, pod, demand.node, assignment.count)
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
        return part._replace(pods=pods, kept=kept, gap=gap, ranks=order.ranks)


def _lacks_places(order: Order, assignment: Assignment) -> bool:
    if order.lost:
        return assignment.name in order.lost
    return not assignment.topology or decode(assignment.topology).count < assignment.count
