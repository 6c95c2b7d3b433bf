"""Bound volumes, which tie the pods of a StatefulSet to the nodes that can reach them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import EMPTY, Key, Obj, dig
from pykueue.api.records.cluster import Node
from pykueue.api.records.meta import Meta, Resource
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import matches_node_terms
from pykueue.api.settings import Settings

Terms: TypeAlias = Sequence[Obj]
"""The `nodeSelectorTerms` of one volume. A node must meet one of them."""
D = TypeVar("D", bound=Hashable)


def _bare_meta(obj: Obj) -> Meta:
    return Meta.parse(obj)._replace(labels=EMPTY, annotations=EMPTY)


class Claim(NamedTuple):
    meta: Meta
    volume: str | None

    @classmethod
    def parse(cls, obj: Obj) -> "Claim":
        return cls(_bare_meta(obj), dig(obj, "spec", "volumeName") or None)


class Volume(NamedTuple):
    meta: Meta
    terms: Terms  # none if every node can reach it

    @classmethod
    def parse(cls, obj: Obj) -> "Volume":
        terms = dig(obj, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
        return cls(_bare_meta(obj), terms or ())


CLAIM = Kind("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True, Claim.parse)
VOLUME = Kind("", "v1", "PersistentVolume", "persistentvolumes", False, Volume.parse)
STATEFUL_SET = Kind("apps", "v1", "StatefulSet", "statefulsets", True, Resource.parse)


def volume_kinds(settings: Settings) -> tuple[AnyKind, ...]:
    """Volumes are watched only where they can matter."""
    needed = "statefulset" in settings.frameworks and settings.enabled("TopologyAwareScheduling")
    return (STATEFUL_SET, CLAIM, VOLUME) if needed else ()


def stateful_set_key(workload: Workload) -> Key | None:
    owner = next(filter(STATEFUL_SET.names, workload.meta.owners), None)
    return (workload.meta.namespace, owner.name) if owner else None


def first_ordinal(stateful_set: Resource) -> int:
    return dig(stateful_set.body, "spec", "ordinals", "start") or 0


def volume_ties(
    stateful_set: Resource, ranks: Iterable[int], get: Callable[[AnyKind, Key], Any]
) -> dict[int, list[Terms]]:
    """By rank, the node affinity of each volume that a pod has, or will have once it is made."""
    meta, spec = stateful_set.meta, stateful_set.body["spec"]
    own = [each["metadata"]["name"] for each in spec.get("volumeClaimTemplates") or ()]
    shared = [
        volume["persistentVolumeClaim"]["claimName"]
        for volume in dig(spec, "template", "spec", "volumes") or ()
        if volume.get("persistentVolumeClaim") and volume["name"] not in own
    ]
    ties: dict[int, list[Terms]] = {}
    for rank in ranks if own or shared else ():
        ordinal = first_ordinal(stateful_set) + rank
        for name in (*shared, *(f"{each}-{meta.name}-{ordinal}" for each in own)):
            claim = get(CLAIM, (meta.namespace, name))
            volume = get(VOLUME, ("", claim.volume)) if claim and claim.volume else None
            if volume and volume.terms:
                ties.setdefault(rank, []).append(volume.terms)
    return ties


def reaches(node: Node, volumes: Iterable[Terms]) -> bool:
    return all(matches_node_terms(terms, node.meta.labels, node.meta.name) for terms in volumes)


def seat(choices: Mapping[int, Sequence[D]], room: Counter[D]) -> dict[int, D]:
    """Give each rank the first of its choices that has room, and take that room.

    Those with the fewest choices go first, which seats as many as can be when the volumes'
    domains nest, as nodes, zones and regions do.
    """
    seats = {}
    for rank in sorted(choices, key=lambda rank: (len(choices[rank]), rank)):
        for domain in choices[rank]:
            if room[domain] > 0:
                room[domain] -= 1
                seats[rank] = domain
                break
    return seats
