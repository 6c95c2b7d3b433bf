"""Required affinity among a Workload's own pods: the sets that it links share one domain."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pykueue.scheduling.topology.builder import Confinement, PlacementBuilder
from pykueue.scheduling.topology.placed_pods import PlacedPods
from pykueue.scheduling.topology.pod_set_to_place import PodSetToPlace

_MAX_TRIED = 8  # of the tightest domains, and as many of the roomiest


class Colocation:
    def __init__(self, pod_sets: Sequence[PodSetToPlace], placed_pods: PlacedPods) -> None:
        self._pod_sets = pod_sets
        self._linked: dict[str, set[str]] = defaultdict(set)  # by node label, the pod sets
        self._anchors: dict[str, set[str]] = {}  # where the pods sought are, if any are placed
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
        return sorted(self._linked)

    def confinements(self, builder: PlacementBuilder) -> Iterator[Confinement]:
        """The choices of a value for each label that are worth trying."""
        keys = self.keys
        linked_names = set().union(*self._linked.values())
        linked = [pod_set for pod_set in self._pod_sets if pod_set.name in linked_names]
        capacities = [(pod_set, self._capacity_by_values(pod_set, builder)) for pod_set in linked]
        tree = max(linked, key=lambda pod_set: len(pod_set.constraints.affinity)).tree
        spare_by_values: dict[tuple[str, ...], int] = {}
        for position in range(len(tree.node_names)):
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
        return all(domain[key] in values for key, values in self._anchors.items())

    def _labels_for(self, pod_set: PodSetToPlace, domain: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in domain.items() if pod_set.name in self._linked[key]}

    def _capacity_by_values(
        self, pod_set: PodSetToPlace, builder: PlacementBuilder
    ) -> Counter[tuple[str | None, ...]]:
        keys = [key for key in self.keys if pod_set.name in self._linked[key]]
        capacity: Counter[tuple[str | None, ...]] = Counter()
        for position, pods in enumerate(builder.fits_by_node(pod_set)):
            capacity[tuple([pod_set.tree.label(position, key) for key in keys])] += pods
        return capacity
