"""Moving the vacant places of an admitted Workload to where its pods are, or have to be."""

from collections import Counter
from functools import cache

from pykueue.api import names
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.objects import dig
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.selectors import has_labels
from pykueue.api.topology_assignment import DomainValues, Placement, decode, encode, pinned_domain
from pykueue.api.volumes import assign_ranks_to_domains, can_reach_volumes, stateful_set_key
from pykueue.scheduling.topology.constraints import ConstraintResolver, PodSetConstraints
from pykueue.scheduling.topology.node_usage import NodeUsage
from pykueue.scheduling.topology.placed_workloads import PlacedWorkload, ReservedWorkload
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.placer import PlacementRequest, Placer


class SlotMover:
    def __init__(self, ledger: NodeUsage, profiles: ConstraintResolver, placer: Placer) -> None:
        self._usage, self._constraints, self._placer = ledger, profiles, placer

    def moved_assignments(
        self, tenant: PlacedWorkload, holding: ReservedWorkload
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure | None:
        """None if all is where it should be."""
        if not tenant.has_vacancies:
            return None
        first, *others = holding.admission.assignments
        if stateful_set_key(holding.workload) and first.topology and not others:
            followed = self._move_to_pods(tenant, decode(first.topology))
            if followed:
                return (first._replace(topology=encode(followed)),)
        return self._move_to_volumes(tenant, holding)

    def _move_to_pods(self, tenant: PlacedWorkload, placement: Placement) -> Placement | None:
        """Scaling down drops the last places, which need not be those of the pods that left."""
        places = Counter(dict(placement.domains))
        pods = Counter(
            values
            for pod in tenant.pods.values()
            if not pod.meta.deleting
            and (
                (values := pinned_domain(pod, placement.levels)) in places
                or self._can_stay(pod, values)
            )
        )
        vacant, placeless = list((places - pods).elements()), sorted((pods - places).elements())
        if not vacant or not placeless:
            return None
        for old, new in zip(reversed(vacant), placeless, strict=False):
            places[old] -= 1
            places[new] += 1
        return Placement(placement.levels, tuple((+places).items()))

    def _can_stay(self, pod: Pod, values: DomainValues) -> bool:
        node = self._usage.nodes.get(pod.node or "")
        tolerations = dig(pod.body, "spec", "tolerations") or ()
        return all(values) and node is not None and not unschedulable_reason(node, tolerations)

    def _move_to_volumes(
        self, tenant: PlacedWorkload, holding: ReservedWorkload
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure | None:
        """A volume may be bound after the admission, where no place can reach it."""
        workload, demand, admission = holding
        assignments, ranks = list(admission.assignments), {}
        for index, each in enumerate(assignments):
            pod_set = workload.pod_set(each.name)
            if not pod_set or not each.topology or not workload.slot_count(each):
                continue
            placement = decode(each.topology)
            if moves := self._moves(
                tenant, self._constraints.resolve(workload, pod_set), placement
            ):
                places = Counter(dict(placement.domains)) - Counter(moves.values())
                kept = Placement(placement.levels, tuple(places.items()))
                assignments[index] = each._replace(topology=encode(kept))
                ranks[each.name] = tuple(moves)
        if not ranks:
            return None
        return self._placer.place(
            PlacementRequest(workload, demand, assignments, missing_ranks=ranks)
        )

    def _moves(
        self, tenant: PlacedWorkload, profile: PodSetConstraints, placement: Placement
    ) -> dict[int, DomainValues]:
        """The ranks that no vacant place can serve, each with a place to give up."""
        bound = [
            pod
            for pod in tenant.pods.values()
            if pod.node and pod.meta.labels.get(names.POD_SET_LABEL) == profile.pod_set.name
        ]
        vacant = Counter(dict(placement.domains))
        vacant -= Counter(pinned_domain(pod, placement.levels) for pod in bound)
        nodes = {values: self._nodes_in(placement, values) for values in vacant}

        @cache
        def reachable(claims: tuple[str, ...]) -> list[DomainValues] | None:
            """A place whose node is gone is for node replacement to move."""
            ties = self._constraints.volume_terms(profile, claims)
            if not ties:
                return None
            return [
                v
                for v in nodes
                if not nodes[v] or any(can_reach_volumes(n, ties) for n in nodes[v])
            ]

        choices = {
            rank: places
            for rank in profile.ranks_without(placement.count, bound)
            if (places := reachable((*profile.shared_claims, *profile.own_claims(rank))))
            is not None
        }
        seated = assign_ranks_to_domains(choices, vacant)
        unseated = (rank for rank in choices if rank not in seated)
        return dict(zip(unseated, reversed(list(vacant.elements())), strict=False))

    def _nodes_in(self, placement: Placement, values: DomainValues) -> list[Node]:
        if placement.ends_at_hostname:
            return self._usage.nodes_with_hostname(values[-1])
        labels = dict(zip(placement.levels, values, strict=True))
        return [n for n in self._usage.nodes.values() if has_labels(n.meta.labels, labels)]
