"""Chooses the domain that pod sets must share because of required podAffinity.

A term links its own pod set with each pod set of the Workload that it selects. All the pod sets
that are linked through one topology key go into a single domain of that key. If the term selects
pods that are already placed, that must be one of their domains. A term that selects neither is
left to kube-scheduler.

This is stricter than kube-scheduler, which only needs each pod to be near one selected pod.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pykueue.core.turns import yielding
from pykueue.scheduling.topology.builder import Confinement, PlacementBuilder
from pykueue.scheduling.topology.placed_pods import PlacedPods
from pykueue.scheduling.topology.pod_set_to_place import PodSetToPlace

# So many of the tightest domains are tried, and then as many of the largest.
_MAX_TRIED = 8


class Colocation:
    """The links that podAffinity makes among one Workload's pod sets."""

    def __init__(self, pod_sets: Sequence[PodSetToPlace], placed_pods: PlacedPods) -> None:
        self._pod_sets = pod_sets
        # For each topology key, the names of the pod sets that must share a domain of it.
        self._linked: dict[str, set[str]] = defaultdict(set)
        # For each topology key whose terms select placed pods, the values that suit all such terms.
        self._anchors: dict[str, set[str]] = {}
        for pod_set in pod_sets:
            traits = pod_set.constraints.traits
            for term in pod_set.constraints.affinity:
                selected = {
                    other.name
                    for other in pod_sets
                    if placed_pods.selects(term, other.constraints.traits)
                }
                anchors = placed_pods.affinity_domains(term, traits)
                if selected or anchors:
                    self._linked[term.topology_key] |= {pod_set.name, *selected}
                if anchors:
                    self._anchors[term.topology_key] = anchors & self._anchors.get(
                        term.topology_key, anchors
                    )

    @property
    def keys(self) -> list[str]:
        """The topology keys through which pod sets are linked."""
        return sorted(self._linked)

    def confinements(self, builder: PlacementBuilder) -> Iterator[Confinement]:
        """Yield the choices of one value for each key that are worth an attempt, tightest first.

        A choice is worth it if each linked pod set would fit there by itself. Only the attempt
        shows whether they fit together.
        """
        keys = self.keys
        linked_names = set().union(*self._linked.values())
        linked = [pod_set for pod_set in self._pod_sets if pod_set.name in linked_names]
        capacities = [(pod_set, self._capacity_by_values(pod_set, builder)) for pod_set in linked]
        tree = max(linked, key=lambda pod_set: len(pod_set.constraints.affinity)).tree
        spare_by_values: dict[tuple[str, ...], int] = {}
        for position in yielding(range(len(tree.node_names))):
            domain = {
                key: value for key in keys if (value := tree.label(position, key)) is not None
            }
            if len(domain) == len(keys) and self._is_anchored(domain):
                spare = []
                for pod_set, capacity in capacities:
                    fitting = capacity[tuple(self._labels_for(pod_set, domain).values())]
                    spare.append(fitting - (pod_set.pod_count - pod_set.kept_count))
                if min(spare) >= 0:
                    spare_by_values[tuple(domain.values())] = sum(spare)
        ranked = sorted(spare_by_values, key=spare_by_values.__getitem__)
        for values in dict.fromkeys(ranked[:_MAX_TRIED] + ranked[-_MAX_TRIED:]):
            domain = dict(zip(keys, values, strict=True))
            yield {pod_set.name: self._labels_for(pod_set, domain) for pod_set in linked}

    def _is_anchored(self, domain: dict[str, str]) -> bool:
        """Return whether the domain has the placed pods that the terms select, if there are any."""
        return all(domain[key] in values for key, values in self._anchors.items())

    def _labels_for(self, pod_set: PodSetToPlace, domain: dict[str, str]) -> dict[str, str]:
        """Return those of the domain's labels through which the pod set is linked."""
        return {key: value for key, value in domain.items() if pod_set.name in self._linked[key]}

    def _capacity_by_values(
        self, pod_set: PodSetToPlace, builder: PlacementBuilder
    ) -> Counter[tuple[str | None, ...]]:
        """Return how many of the pod set's pods fit for each combination of values of its keys."""
        keys = [key for key in self.keys if pod_set.name in self._linked[key]]
        capacity: Counter[tuple[str | None, ...]] = Counter()
        for position, pods in enumerate(yielding(builder.fits_by_node(pod_set))):
            capacity[tuple([pod_set.tree.label(position, key) for key in keys])] += pods
        return capacity
