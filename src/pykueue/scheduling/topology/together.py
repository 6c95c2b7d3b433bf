"""Required affinity among a Workload's own pods: the sets that it links share one domain."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pykueue.scheduling.topology.company import Company
from pykueue.scheduling.topology.draft import Confinement, Draft
from pykueue.scheduling.topology.part import Part

_MOST_TRIED = 8  # of the tightest domains, and as many of the roomiest


class Together:
    def __init__(self, parts: Sequence[Part], company: Company) -> None:
        self._parts = parts
        self._linked: dict[str, set[str]] = defaultdict(set)  # by node label, the pod sets
        self._anchors: dict[str, set[str]] = {}  # where the pods sought are, if any are placed
        for part in parts:
            own = part.profile.traits
            for term in part.profile.seeks:
                sought = {p.name for p in parts if company.selects(term, p.profile.traits)}
                anchors = company.domains_sought(term, own)
                if sought or anchors:
                    self._linked[term.key] |= {part.name, *sought}
                if anchors:
                    self._anchors[term.key] = anchors & self._anchors.get(term.key, anchors)

    @property
    def keys(self) -> list[str]:
        return sorted(self._linked)

    def confinements(self, draft: Draft) -> Iterator[Confinement]:
        """The choices of a value for each label that are worth trying."""
        keys = self.keys
        linked = [p for p in self._parts if any(p.name in each for each in self._linked.values())]
        rooms = [(part, self._room_by_values(part, draft)) for part in linked]
        tree, found = max(linked, key=lambda part: len(part.profile.seeks)).tree, {}
        for position in range(len(tree.names)):
            domain = {key: v for key in keys if (v := tree.label(position, key)) is not None}
            if len(domain) == len(keys) and self._is_anchored(domain):
                spare = [
                    room[tuple(self._own(part, domain).values())] - (part.pods - part.kept_pods)
                    for part, room in rooms
                ]
                if min(spare) >= 0:
                    found[tuple(domain.values())] = sum(spare)
        ranked = sorted(found, key=found.__getitem__)
        for values in dict.fromkeys(ranked[:_MOST_TRIED] + ranked[-_MOST_TRIED:]):
            domain = dict(zip(keys, values, strict=True))
            yield {part.name: self._own(part, domain) for part in linked}

    def _is_anchored(self, domain: dict[str, str]) -> bool:
        return all(domain[key] in values for key, values in self._anchors.items())

    def _own(self, part: Part, domain: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in domain.items() if part.name in self._linked[key]}

    def _room_by_values(self, part: Part, draft: Draft) -> Counter[tuple[str | None, ...]]:
        keys = [key for key in self.keys if part.name in self._linked[key]]
        room: Counter[tuple[str | None, ...]] = Counter()
        for position, pods in enumerate(draft.fits_by_node(part)):
            room[tuple([part.tree.label(position, key) for key in keys])] += pods
        return room
