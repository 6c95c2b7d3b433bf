"""Required affinity among a Workload's own pods: the sets that it links share one domain."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pykueue.scheduling.topology.builder import Confinement, PlacementBuilder
from pykueue.scheduling.topology.placed_pods import PlacedPods
from pykueue.scheduling.topology.pod_set_to_place import PodSetToPlace

_MAX_TRIED = 8  # of the tightest domains, and as many of the roomiest


class Colocation:
    def __init__(self, parts: Sequence[PodSetToPlace], company: PlacedPods) -> None:
        self._pod_sets = parts
        self._linked: dict[str, set[str]] = defaultdict(set)  # by node label, the pod sets
        self._anchors: dict[str, set[str]] = {}  # where the pods sought are, if any are placed
        for part in parts:
            own = part.constraints.traits
            for term in part.constraints.affinity:
                sought = {p.name for p in parts if company.selects(term, p.constraints.traits)}
                anchors = company.affinity_domains(term, own)
                if sought or anchors:
                    self._linked[term.topology_key] |= {part.name, *sought}
                if anchors:
                    self._anchors[term.topology_key] = anchors & self._anchors.get(
                        term.topology_key, anchors
                    )

    @property
    def keys(self) -> list[str]:
        return sorted(self._linked)

    def confinements(self, draft: PlacementBuilder) -> Iterator[Confinement]:
        """The choices of a value for each label that are worth trying."""
        keys = self.keys
        linked = [
            p for p in self._pod_sets if any(p.name in each for each in self._linked.values())
        ]
        rooms = [(part, self._capacity_by_values(part, draft)) for part in linked]
        tree, found = max(linked, key=lambda part: len(part.constraints.affinity)).tree, {}
        for position in range(len(tree.node_names)):
            domain = {key: v for key in keys if (v := tree.label(position, key)) is not None}
            if len(domain) == len(keys) and self._is_anchored(domain):
                spare = [
                    room[tuple(self._own(part, domain).values())]
                    - (part.pod_count - part.kept_count)
                    for part, room in rooms
                ]
                if min(spare) >= 0:
                    found[tuple(domain.values())] = sum(spare)
        ranked = sorted(found, key=found.__getitem__)
        for values in dict.fromkeys(ranked[:_MAX_TRIED] + ranked[-_MAX_TRIED:]):
            domain = dict(zip(keys, values, strict=True))
            yield {part.name: self._own(part, domain) for part in linked}

    def _is_anchored(self, domain: dict[str, str]) -> bool:
        return all(domain[key] in values for key, values in self._anchors.items())

    def _own(self, part: PodSetToPlace, domain: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in domain.items() if part.name in self._linked[key]}

    def _capacity_by_values(
        self, part: PodSetToPlace, draft: PlacementBuilder
    ) -> Counter[tuple[str | None, ...]]:
        keys = [key for key in self.keys if part.name in self._linked[key]]
        room: Counter[tuple[str | None, ...]] = Counter()
        for position, pods in enumerate(draft.fits_by_node(part)):
            room[tuple([part.tree.label(position, key) for key in keys])] += pods
        return room
