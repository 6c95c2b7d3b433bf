"""Which of a pod set's places each waiting pod gets.

Bound volumes come first, then each pod's rank, and whoever is left takes what is left.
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
RankedPod: TypeAlias = tuple[int | None, Pod]


def rank_of(pod: Pod, request: Obj, count: int, first_index: int) -> int | None:
    """Its position in its pod set of `count`, if its labels give one."""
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
    def __init__(self, placement: Placement, ungated: Sequence[Pod]) -> None:
        self.placement, self._levels = placement, placement.levels
        self._by_rank = [values for values, pods in placement.domains for _ in range(pods)]
        self._vacant = Counter(self._by_rank)
        self._vacant.subtract(pinned_domain(pod, self._levels) for pod in ungated)
        self._set_aside: dict[int, DomainValues | None] = {}
        self.conflicting: list[Pod] = []  # places are free, but their own selectors name others

    def set_aside_for_ranks(
        self, volume_terms: Mapping[int, Sequence[NodeSelectorTerms]], nodes_in: NodesIn
    ) -> None:
        """Keep places for the ranks with bound volumes, whether or not their pods exist yet."""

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
        """The same by UID. Returns the pods, of which each tied one now has a rank to itself."""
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
        """Takes pods with their ranks, in the order of their turn."""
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
        if self._vacant[values] < 1 or not self._selector_allows(pod, values):
            return False
        self._vacant[values] -= 1
        return True

    def _selector_allows(self, pod: Pod, values: DomainValues) -> bool:
        """The API server lets a gated pod's node selector grow, but not change."""
        pairs = zip(pinned_domain(pod, self._levels), values, strict=True)
        return all(own in ("", value) for own, value in pairs)
