"""Moves the vacant slots of an admitted Workload to where its pods are, or have to be.

An assignment can turn out to be wrong without any node failing:

- A StatefulSet scales down. That drops the last slots of its assignment, but the pods that left
  may have been in other slots. Then a remaining pod has no slot, while another slot is vacant.
- A claim is bound after the admission, to a volume that no vacant slot can reach. Its pod could
  never start.
- An elastic job shrinks. Its slice keeps its admission, and its controller chooses which pods go.
  So the slots to give up are known only once those pods have stopped.

Only vacant slots move, so no bound pod is disturbed.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from pykueue.api import names
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.topology_assignment import (
    DomainValues,
    Placement,
    decode,
    encode,
    has_surplus_slots,
    pinned_domain,
)
from pykueue.api.volumes import assign_ranks_to_domains, can_reach_volumes, stateful_set_key
from pykueue.core.turns import yielding
from pykueue.scheduling.topology.constraints import ConstraintResolver, PodSetConstraints
from pykueue.scheduling.topology.node_usage import NodeUsage
from pykueue.scheduling.topology.placed_workloads import PlacedWorkload, ReservedWorkload
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.placer import PlacementRequest, Placer


class SlotMover:
    """Works out new assignments for the second pass. It changes no usage itself."""

    def __init__(self, usage: NodeUsage, resolver: ConstraintResolver, placer: Placer) -> None:
        self._usage, self._resolver, self._placer = usage, resolver, placer

    def moved_assignments(
        self, placed: PlacedWorkload, reserved: ReservedWorkload
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure | None:
        """Return the assignments with slots moved, or None if no slot needs to move.

        Return a failure if a slot must move to a volume and does not fit there.
        """
        if not placed.vacant:
            return None
        first, *others = reserved.admission.assignments
        if placed.surplus and stateful_set_key(reserved.workload) and first.topology and not others:
            moved = self._move_to_pods(placed.pods.values(), decode(first.topology))
            if moved:
                return (first._replace(topology=encode(moved)),)
        return self._move_to_volumes(placed, reserved)

    def fitted_to_slice(
        self, placed: PlacedWorkload, reserved: ReservedWorkload
    ) -> tuple[PodSetAssignment, ...]:
        """Return a slice's assignments without the vacant slots that it no longer has quota for.

        Vacant slots also move to pods that have none, as when a node was replaced during a swap.
        """
        workload, assignments = reserved.workload, []
        for each in reserved.admission.assignments:
            if each.topology and (placed.surplus or has_surplus_slots(workload, each)):
                pods = [
                    pod
                    for pod in yielding(placed.pods.values())
                    if pod.meta.labels.get(names.POD_SET_LABEL) == each.name
                ]
                stored = decode(each.topology)
                moved = self._move_to_pods(pods, stored) or stored
                fitted = _without_vacant_slots(moved, pods, workload.slot_count(each))
                if fitted.by_domain != stored.by_domain:
                    each = each._replace(topology=encode(fitted) if fitted.domains else None)
            assignments.append(each)
        return tuple(assignments)

    def _move_to_pods(self, live: Iterable[Pod], placement: Placement) -> Placement | None:
        """Move vacant slots to the domains of pods that have none, or return None if none can."""
        slots = Counter(dict(placement.domains))
        pods: Counter[DomainValues] = Counter()
        for pod in yielding(live):
            if not pod.meta.deleting:
                values = pinned_domain(pod, placement.levels)
                if values in slots or self._can_stay(pod, values):
                    pods[values] += 1
        vacant, without_slot = list((slots - pods).elements()), sorted((pods - slots).elements())
        if not vacant or not without_slot:
            return None
        for old, new in zip(reversed(vacant), without_slot, strict=False):
            slots[old] -= 1
            slots[new] += 1
        return Placement(placement.levels, tuple((+slots).items()))

    def _can_stay(self, pod: Pod, values: DomainValues) -> bool:
        """Return whether a pod without a slot is pinned, and is on a node that still takes it."""
        node = self._usage.nodes.get(pod.node or "")
        tolerations = pod.placement.get("tolerations") or ()
        return all(values) and node is not None and not unschedulable_reason(node, tolerations)

    def _move_to_volumes(
        self, placed: PlacedWorkload, reserved: ReservedWorkload
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure | None:
        """Drop the vacant slots that cannot serve their pods' volumes, and place the pods anew."""
        workload, demand, admission = reserved
        assignments, ranks = list(admission.assignments), {}
        for index, assignment in enumerate(assignments):
            pod_set = workload.pod_set(assignment.name)
            if not pod_set or not assignment.topology or not workload.slot_count(assignment):
                continue
            constraints = self._resolver.resolve(workload, pod_set)
            if not (constraints.shared_claims or constraints.has_own_claims):
                continue
            placement = decode(assignment.topology)
            if moves := self._moves(placed, constraints, placement):
                slots = Counter(dict(placement.domains)) - Counter(moves.values())
                kept = Placement(placement.levels, tuple(slots.items()))
                assignments[index] = assignment._replace(topology=encode(kept))
                ranks[assignment.name] = tuple(moves)
        if not ranks:
            return None
        return self._placer.place(
            PlacementRequest(workload, demand, assignments, missing_ranks=ranks)
        )

    def _moves(
        self, placed: PlacedWorkload, constraints: PodSetConstraints, placement: Placement
    ) -> dict[int, DomainValues]:
        """Return the ranks whose volumes no vacant slot can serve, each with a slot to give up."""
        bound = [
            pod
            for pod in placed.pods.values()
            if pod.node and pod.meta.labels.get(names.POD_SET_LABEL) == constraints.pod_set.name
        ]
        vacant = Counter(dict(placement.domains))
        vacant -= Counter(pinned_domain(pod, placement.levels) for pod in yielding(bound))
        nodes = {values: self._nodes_in(placement, values) for values in yielding(vacant)}

        @cache
        def reachable(claims: tuple[str, ...]) -> list[DomainValues] | None:
            """Return the domains of vacant slots that reach these claims, or None if any would.

            A slot whose node is gone counts as reachable, and is left to node replacement.
            """
            terms = self._resolver.volume_terms(constraints, claims)
            if not terms:
                return None
            return [
                values
                for values in yielding(nodes)
                if not nodes[values]
                or any(can_reach_volumes(node, terms) for node in nodes[values])
            ]

        choices = {
            rank: slots
            for rank in yielding(constraints.ranks_without(placement.count, bound))
            if (slots := reachable((*constraints.shared_claims, *constraints.own_claims(rank))))
            is not None
        }
        assigned = assign_ranks_to_domains(choices, vacant)
        unassigned = (rank for rank in choices if rank not in assigned)
        return dict(zip(unassigned, reversed(list(vacant.elements())), strict=False))

    def _nodes_in(self, placement: Placement, values: DomainValues) -> list[Node]:
        if placement.ends_at_hostname:
            return self._usage.nodes_with_hostname(values[-1])
        return self._usage.nodes_in(placement.levels, values)


def _without_vacant_slots(placement: Placement, pods: Iterable[Pod], size: int) -> Placement:
    """Drop the last vacant slots of a placement, until it has this size or no vacant slot."""
    slots, surplus = placement.by_domain, placement.count - size
    vacant = slots - Counter(pinned_domain(pod, placement.levels) for pod in yielding(pods))
    for values, count in yielding(reversed(vacant.items())):
        dropped = max(0, min(count, surplus))
        slots[values] -= dropped
        surplus -= dropped
    return Placement(placement.levels, tuple((+slots).items()))
