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

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import TypeAlias

from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.topology_assignment import DomainValues, Placement, pinned_domain
from pykueue.api.volumes import NodeSelectorTerms, assign_ranks_to_domains, can_reach_volumes
from pykueue.integrations.topology.requests import INDEX_OFFSET

NodesIn: TypeAlias = Callable[[DomainValues], Sequence[Node]]
"""Returns the nodes of a domain."""
RankedPod: TypeAlias = tuple[int | None, Pod]
"""A pod's rank, or None if it has none, and the pod."""


def rank_of(pod: Pod, request: Obj, count: int, first_index: int) -> int | None:
    """Return the pod's index in its pod set of `count` pods, or None if its labels give none.

    `request` is the pod set's `topologyRequest`, which names those labels. `first_index` is the
    index label of rank 0, unless the pod's offset annotation gives another.
    """
    labels = pod.meta.labels
    index = _number(labels.get(request.get("podIndexLabel", "")))
    if index is None:
        return None
    if label := request.get("subGroupIndexLabel"):
        subgroup, subgroups = _number(labels.get(label)), request.get("subGroupCount") or 0
        if subgroup is None or subgroups < 1:
            return None
        index += subgroup * (count // subgroups)
    offset = _number(pod.meta.annotations.get(INDEX_OFFSET))
    rank = index - (first_index if offset is None else offset)
    return rank if rank >= 0 else None


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,10}", text) else None


class DomainAssigner:
    """Gives out the vacant slots of one pod set. Call a `set_aside` method first, if at all."""

    def __init__(self, placement: Placement, ungated: Sequence[Pod]) -> None:
        self.placement, self._levels = placement, placement.levels
        # The domain of each rank's own slot.
        self._by_rank = [values for values, pods in placement.domains for _ in range(pods)]
        self._vacant = Counter(self._by_rank)
        self._vacant.subtract(pinned_domain(pod, self._levels) for pod in ungated)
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
                for domain in domains
                if any(can_reach_volumes(node, volume_terms[rank]) for node in nodes_in(domain))
            ]

        own = {rank: reachable(rank, self._by_rank[rank : rank + 1]) for rank in volume_terms}
        if len(assign_ranks_to_domains(own, self._vacant.copy())) < len(volume_terms):
            vacant = list(+self._vacant)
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
        for rank, pod in pods:
            if pod.meta.uid in volume_terms:
                rank = rank if rank is not None and pods_by_rank[rank] == 1 else next(spare)
                by_rank[rank] = volume_terms[pod.meta.uid]
            ranked.append((rank, pod))
        self.set_aside_for_ranks(by_rank, nodes_in)
        return ranked

    def assign(self, gated: Sequence[RankedPod]) -> Iterator[tuple[Pod, DomainValues]]:
        """Yield each pod that gets a slot, with its domain. Earlier pods of `gated` go first."""
        unassigned = []
        for rank, pod in gated:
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
        vacant = list(+self._vacant)
        for pod in unassigned:
            if values := next((domain for domain in vacant if self._take(pod, domain)), None):
                if not self._vacant[values]:
                    vacant.remove(values)
                yield pod, values
            elif vacant:
                self.conflicting.append(pod)

    def _take(self, pod: Pod, values: DomainValues) -> bool:
        """Take a vacant slot in a domain for the pod, and return whether that was possible."""
        if self._vacant[values] < 1 or not self._selector_allows(pod, values):
            return False
        self._vacant[values] -= 1
        return True

    def _selector_allows(self, pod: Pod, values: DomainValues) -> bool:
        """Return whether the pod's node selector can be extended to name the domain.

        The API server lets a gated pod's node selector grow, but not change.
        """
        pairs = zip(pinned_domain(pod, self._levels), values, strict=True)
        return all(own in ("", value) for own, value in pairs)
