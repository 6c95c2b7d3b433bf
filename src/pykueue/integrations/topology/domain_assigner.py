"""Chooses a domain of the topology assignment for each gated pod of a pod set.

The problem. An assignment only says how many slots each domain has. Which pod gets which slot still
matters: pods of neighbouring ranks (indexes in the pod set) talk to each other most, and a pod with
a bound volume can run only where the volume is. Pods also appear one at a time, so an early pod
must not take the only slot that a later one can use.

The approach. Written out in order, the slots of an assignment belong to ranks 0, 1, 2 and so on.
The slots of pods that are already ungated are taken. The vacant ones are given out in three rounds:

1. Slots are set aside for the ranks whose volumes restrict them. For a StatefulSet that is done
   even if their pods do not exist yet. Such a rank gets its own slot if that is vacant and reaches
   its volumes, and otherwise another that does. If none does, its pod stays gated.
2. Every other pod takes a slot in the domain of its rank, if one is vacant.
3. The pods that are left, including those without a rank, take the first vacant slots.

Example. The assignment is [z: 1, y: 1, x: 1], and rank 0 has a volume on x. Round 1 sets x aside
for rank 0. In round 2 rank 1 takes y, and rank 2 finds x taken. In round 3 it takes z.

Invariants: no domain is given more pods than it has vacant slots, and no pod is given a domain that
contradicts its own node selector. A `DomainAssigner` serves one reconcile, and is then thrown away.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import TypeAlias

from pykueue.api.records.cluster import Node, Pod
from pykueue.api.topology_assignment import DomainValues, pinned_domain
from pykueue.api.volumes import NodeSelectorTerms, assign_ranks_to_domains, can_reach_volumes
from pykueue.core.turns import yielding
from pykueue.integrations.topology.slots import PodSetSlots

NodesIn: TypeAlias = Callable[[DomainValues], Sequence[Node]]
"""Returns the nodes of a domain."""
RankedPod: TypeAlias = tuple[int | None, Pod]
"""A pod's rank, or None if it has none, and the pod."""


class _Vacancies(Counter[DomainValues]):
    """The vacant slots by domain, which can be given out without a change to the running counts."""

    def __init__(self, slots: PodSetSlots) -> None:
        super().__init__()
        self._slots = slots

    def __missing__(self, values: DomainValues) -> int:
        return self._slots.vacant_in(values)

    def domains(self) -> Iterator[DomainValues]:
        return (values for values in yielding(self._slots.vacant_domains()) if self[values] > 0)


class DomainAssigner:
    """Gives out the vacant slots of one pod set. Call a `set_aside` method first, if at all."""

    def __init__(self, slots: PodSetSlots) -> None:
        self.placement, self._levels = slots.placement, slots.placement.levels
        self._slots, self._by_rank, self._vacant = slots, slots.by_rank, _Vacancies(slots)
        self._taken = 0
        # The domain for each rank with volumes. It is None if there is none, or once it is given
        # out.
        self._set_aside: dict[int, DomainValues | None] = {}
        # The pods for which a slot was vacant, but whose own node selectors name another domain.
        self.conflicting: list[Pod] = []

    def set_aside_for_ranks(
        self, volume_terms: Mapping[int, Sequence[NodeSelectorTerms]], nodes_in: NodesIn
    ) -> None:
        """Set slots aside for the ranks with these volumes, whether or not their pods exist yet."""

        def reachable(rank: int, domains: Sequence[DomainValues]) -> list[DomainValues]:
            return [
                domain
                for domain in yielding(domains)
                if any(can_reach_volumes(node, volume_terms[rank]) for node in nodes_in(domain))
            ]

        own = {rank: reachable(rank, self._by_rank[rank : rank + 1]) for rank in volume_terms}
        if len(assign_ranks_to_domains(own, _Vacancies(self._slots))) < len(volume_terms):
            vacant = list(self._vacant.domains())
            own = {rank: own[rank] + reachable(rank, vacant) for rank in volume_terms}
        self._set_aside = dict.fromkeys(volume_terms) | assign_ranks_to_domains(own, self._vacant)

    def set_aside_for_pods(
        self,
        pods: Sequence[RankedPod],
        volume_terms: Mapping[str, Sequence[NodeSelectorTerms]],
        nodes_in: NodesIn,
    ) -> list[RankedPod]:
        """Set slots aside for the pods with these volumes, which are given by the pod's UID.

        Return the pods in the same order. One with volumes that had no rank, or shared it, now has
        an unused rank beyond the slots.
        """
        pods_by_rank = Counter(rank for rank, _ in pods)
        spare = count(max([len(self._by_rank), *filter(None, pods_by_rank)]) + 1)
        ranked: list[RankedPod] = []
        by_rank = {}
        for rank, pod in yielding(pods):
            if pod.meta.uid in volume_terms:
                rank = rank if rank is not None and pods_by_rank[rank] == 1 else next(spare)
                by_rank[rank] = volume_terms[pod.meta.uid]
            ranked.append((rank, pod))
        self.set_aside_for_ranks(by_rank, nodes_in)
        return ranked

    def assign(self, gated: Iterable[RankedPod]) -> Iterator[tuple[Pod, DomainValues]]:
        """Yield each pod that gets a slot, with its domain. Earlier pods of `gated` go first.

        Pods without a rank come last, unless slots were set aside. No more of `gated` is read than
        the caller's use of the result needs.
        """
        unassigned, remaining = [], yielding(gated)
        for rank, pod in remaining:
            if self._taken == self._slots.vacancies and not self._set_aside:
                return
            if rank in self._set_aside:
                values, self._set_aside[rank] = self._set_aside[rank], None
                if values and self._selector_allows(pod, values):
                    yield pod, values
                elif values:
                    self.conflicting.append(pod)
            elif (
                rank is not None
                and rank < len(self._by_rank)
                and self._take(pod, self._by_rank[rank])
            ):
                yield pod, self._by_rank[rank]
            else:
                unassigned.append(pod)
                if rank is None and not self._set_aside:
                    break  # Round 2 has nothing for the remaining pods either.
        for pod in chain(unassigned, (pod for _, pod in remaining)):
            if not any(self._vacant.domains()):
                return
            if values := next(
                (each for each in self._vacant.domains() if self._take(pod, each)), None
            ):
                yield pod, values
            else:
                self.conflicting.append(pod)

    def _take(self, pod: Pod, values: DomainValues) -> bool:
        """Take a vacant slot in a domain for the pod, and return whether that was possible."""
        if self._vacant[values] < 1 or not self._selector_allows(pod, values):
            return False
        self._vacant[values] -= 1
        self._taken += 1
        return True

    def _selector_allows(self, pod: Pod, values: DomainValues) -> bool:
        """Return whether the pod's node selector can be extended to name the domain.

        The API server lets a gated pod's node selector grow, but not change.
        """
        pairs = zip(pinned_domain(pod, self._levels), values, strict=True)
        return all(own in ("", value) for own, value in pairs)
