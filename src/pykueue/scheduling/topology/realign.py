"""Moving the vacant places of a running StatefulSet to where its pods are, or have to be."""

from collections import Counter

from pykueue.api.node_health import obstacle
from pykueue.api.objects import dig
from pykueue.api.records.admission import Assignment
from pykueue.api.records.cluster import Pod
from pykueue.api.topology_assignment import Placement, Values, decode, encode, pinned_values
from pykueue.api.volumes import seat
from pykueue.scheduling.topology.ledger import Ledger
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.placer import Order, Placer
from pykueue.scheduling.topology.tenants import Holding, Tenant
from pykueue.scheduling.topology.tied import Volumes, narrowed


class Realigner:
    def __init__(self, ledger: Ledger, volumes: Volumes, placer: Placer) -> None:
        self._ledger, self._volumes, self._placer = ledger, volumes, placer

    def realigned(self, tenant: Tenant, holding: Holding) -> tuple[Assignment, ...] | Misfit | None:
        """None if all is where it should be."""
        assignment, *others = holding.admission.assignments
        if others or not assignment.topology or not tenant.has_vacancies:
            return None
        placement = decode(assignment.topology)
        if followed := self._following_pods(tenant, placement):
            return (assignment._replace(topology=encode(followed)),)
        return self._following_volumes(tenant, holding, placement)

    def _following_pods(self, tenant: Tenant, placement: Placement) -> Placement | None:
        """Scaling down drops the last places, which need not be those of the pods that left."""
        places = Counter(dict(placement.domains))
        pods = Counter(
            values
            for pod in tenant.pods.values()
            if not pod.meta.deleting
            and (
                (values := pinned_values(pod, placement.levels)) in places
                or self._stays(pod, values)
            )
        )
        vacant, placeless = list((places - pods).elements()), sorted((pods - places).elements())
        if not vacant or not placeless:
            return None
        for old, new in zip(reversed(vacant), placeless, strict=False):
            places[old] -= 1
            places[new] += 1
        return Placement(placement.levels, tuple((+places).items()))

    def _stays(self, pod: Pod, values: Values) -> bool:
        node = self._ledger.nodes.get(pod.node or "")
        tolerations = dig(pod.body, "spec", "tolerations") or ()
        return all(values) and node is not None and not obstacle(node, tolerations)

    def _following_volumes(
        self, tenant: Tenant, holding: Holding, placement: Placement
    ) -> tuple[Assignment, ...] | Misfit | None:
        """A volume may be bound after the admission, where no place can reach it."""
        workload, demand, admission = holding
        order = Order(workload, demand, admission.assignments)
        part = self._placer.only_part(order)
        if part is None:
            return None
        bound = [pod for pod in tenant.pods.values() if pod.node]
        absent = self._volumes.ranks_without(workload, placement.count, bound)
        reach = self._volumes.reach(workload, absent, part.tree, part.tree.sieve(part.pod.nodes))
        places = Counter(dict(placement.domains))
        vacant = places - Counter(pinned_values(pod, placement.levels) for pod in bound)
        named = {part.tree.find(values): values for values in vacant}
        choices = narrowed(reach, lambda leaves: [named[x] for x in leaves if x in named])
        seated = seat(choices, vacant)
        unseated = (rank for rank in reach if rank not in seated)
        moves = dict(zip(unseated, reversed(list(vacant.elements())), strict=False))
        if not moves:
            return None
        kept = Placement(placement.levels, tuple((places - Counter(moves.values())).items()))
        smaller = admission.assignments[0]._replace(topology=encode(kept))
        return self._placer.place(order._replace(assignments=[smaller], ranks=tuple(moves)))
