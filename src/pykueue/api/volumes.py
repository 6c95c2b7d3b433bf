"""Persistent volumes, which limit the pods that claim them to the nodes that can reach them.

Topology-aware scheduling pins each pod to a domain. If the pod's volume is in another zone,
kube-scheduler can never place it, and its quota is wasted. So claims, volumes and storage classes
are reduced here to node selector terms, which placement and ungating then respect.

A bound claim gives the terms of its volume. An unbound one gives the allowed topologies of its
storage class. A StatefulSet's claims have predictable names, so they are known before its pods are.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pykueue.api import names
from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import Key, Obj, dig
from pykueue.api.records.cluster import Node, claim_names
from pykueue.api.records.meta import Meta, Unstructured, only_read_keys
from pykueue.api.records.pod_spec import scheduling_spec
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import matches_node_terms
from pykueue.api.settings import Settings

NodeSelectorTerms: TypeAlias = Sequence[Obj]
"""The `nodeSelectorTerms` of one volume. A node must meet one of them."""
Lookup: TypeAlias = Callable[[AnyKind, Key], Any]
"""Returns the record of a kind with a key, or None, as `View.get` does."""
D = TypeVar("D", bound=Hashable)  # whatever the caller names a domain by

# The labels by which older volumes name their place. A node may have the newer one instead.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": None,
    "topology.kubernetes.io/region": None,
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
STORAGE_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class PersistentVolumeClaim(NamedTuple):
    """The record of a claim."""

    meta: Meta
    volume: str | None  # the name of its PersistentVolume
    storage_class: str | None
    is_read_write_once_pod: bool
    is_pending: bool  # also while it names a volume to which it is still being bound

    @classmethod
    def parse(cls, obj: Obj) -> "PersistentVolumeClaim":
        spec = obj.get("spec") or {}
        named = dig(obj, "metadata", "annotations", STORAGE_CLASS_ANNOTATION)
        return cls(
            meta=Meta.parse(obj, bare=True),
            volume=spec.get("volumeName") or None,
            storage_class=named or spec.get("storageClassName") or None,
            is_read_write_once_pod="ReadWriteOncePod" in (spec.get("accessModes") or ()),
            is_pending=dig(obj, "status", "phase") == "Pending",
        )


class PersistentVolume(NamedTuple):
    """The record of a volume: which nodes can reach it, by node affinity and by zone labels."""

    meta: Meta
    node_terms: tuple[NodeSelectorTerms, ...]  # a node must meet each

    @classmethod
    def parse(cls, obj: Obj) -> "PersistentVolume":
        terms = dig(obj, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
        labels = dig(obj, "metadata", "labels") or {}
        zones = (_zone_terms(key, labels[key]) for key in _ZONE_LABELS if labels.get(key))
        return cls(Meta.parse(obj, bare=True), (*([terms] if terms else ()), *zones))


def _zone_terms(key: str, text: str) -> NodeSelectorTerms:
    """Turn a zone label into node affinity. A node without any such label reaches every zone."""
    listed = {"operator": "In", "values": text.split("__")}
    absent = {label: {"key": label, "operator": "DoesNotExist"} for label in _ZONE_LABELS}
    choices: list[list[Obj]] = [[{"key": key, **listed}], list(absent.values())]
    if newer := _ZONE_LABELS[key]:
        choices.append([absent[key], {"key": newer, **listed}])
    return [{"matchExpressions": rules} for rules in choices]


class StorageClass(NamedTuple):
    """The record of a storage class: when and where its volumes are made."""

    meta: Meta
    waits_for_first_consumer: bool  # its volumes are made where the first pod goes
    terms: NodeSelectorTerms  # where they can be made; none for anywhere

    @classmethod
    def parse(cls, obj: Obj) -> "StorageClass":
        allowed = (term.get("matchLabelExpressions") for term in obj.get("allowedTopologies") or ())
        terms = [
            {"matchExpressions": [rule | {"operator": "In"} for rule in rules]}
            for rules in filter(None, allowed)
        ]
        return cls(
            Meta.parse(obj, bare=True),
            obj.get("volumeBindingMode") == "WaitForFirstConsumer",
            terms,
        )


def _parse_stateful_set(obj: Obj) -> Unstructured:
    """Keep a StatefulSet whole only if it is queued. Of another, keep the shape of its pods."""
    meta, template = Meta.parse(obj), dig(obj, "spec", "template") or {}
    annotations = only_read_keys(dig(template, "metadata", "annotations"))
    if names.QUEUE_LABEL in meta.labels or names.SUSPENDING_PARENT_ANNOTATION in annotations:
        return Unstructured.parse(obj)
    kept = {
        "metadata": {"labels": dig(template, "metadata", "labels"), "annotations": annotations},
        "spec": scheduling_spec(template.get("spec") or {}),
    }
    spec = (obj.get("spec") or {}) | {"template": kept}
    return Unstructured(meta, {"spec": spec, "status": obj.get("status")})


PERSISTENT_VOLUME_CLAIM = Kind(
    "",
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims",
    namespaced=True,
    parse=PersistentVolumeClaim.parse,
)
PERSISTENT_VOLUME = Kind(
    "",
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    namespaced=False,
    parse=PersistentVolume.parse,
)
STORAGE_CLASS = Kind(
    "storage.k8s.io",
    "v1",
    "StorageClass",
    "storageclasses",
    namespaced=False,
    parse=StorageClass.parse,
)
STATEFUL_SET = Kind(
    "apps", "v1", "StatefulSet", "statefulsets", namespaced=True, parse=_parse_stateful_set
)


def volume_kinds(settings: Settings) -> tuple[AnyKind, ...]:
    """Return the kinds to watch for volumes. Only topology-aware scheduling needs any."""
    if not settings.enabled("TopologyAwareScheduling"):
        return ()
    templates = (STATEFUL_SET,) if "statefulset" in settings.frameworks else ()
    return *templates, PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS


def stateful_set_key(workload: Workload) -> Key | None:
    """Return the key of the StatefulSet that owns a Workload, if one does."""
    owner = next(filter(STATEFUL_SET.is_kind_of, workload.meta.owners_other_than_pods), None)
    return (workload.meta.namespace, owner.name) if owner else None


def first_ordinal(stateful_set: Unstructured) -> int:
    """Return the ordinal of a StatefulSet's pod of rank 0."""
    return dig(stateful_set.body, "spec", "ordinals", "start") or 0


def shared_claims(stateful_set: Unstructured) -> tuple[str, ...]:
    """Return the claims that all the pods of a StatefulSet mount.

    A claim template replaces a volume of the same name.
    """
    replaced = _claim_templates(stateful_set)
    volumes = dig(stateful_set.body, "spec", "template", "spec", "volumes") or ()
    return claim_names(
        {"volumes": [volume for volume in volumes if volume["name"] not in replaced]}
    )


def own_claims(stateful_set: Unstructured, rank: int) -> tuple[str, ...]:
    """Return the claims that a StatefulSet's pod has to itself, or will have once it exists."""
    pod = f"{stateful_set.meta.name}-{first_ordinal(stateful_set) + rank}"
    return tuple([f"{name}-{pod}" for name in _claim_templates(stateful_set)])


def _claim_templates(stateful_set: Unstructured) -> list[str]:
    templates = dig(stateful_set.body, "spec", "volumeClaimTemplates") or ()
    return [template["metadata"]["name"] for template in templates]


def volume_node_terms(
    namespace: str, claims: Iterable[str], get: Lookup
) -> list[NodeSelectorTerms]:
    """Return the terms that a node must meet for a pod with these claims.

    A claim, volume or storage class that is missing asks for nothing.
    """
    required: list[NodeSelectorTerms] = []
    for claim in filter(None, (get(PERSISTENT_VOLUME_CLAIM, (namespace, name)) for name in claims)):
        if claim.volume:
            volume = get(PERSISTENT_VOLUME, ("", claim.volume))
            required += volume.node_terms if volume else ()
        elif (found := get(STORAGE_CLASS, ("", claim.storage_class or ""))) and found.terms:
            required.append(found.terms)
    return required


def awaits_volume(claim: PersistentVolumeClaim, get: Lookup) -> bool:
    """Return whether a claim must be bound before kube-scheduler places any pod that mounts it.

    Until then, an admission would reserve quota that no pod can use.
    """
    if claim.volume:
        return claim.is_pending or get(PERSISTENT_VOLUME, ("", claim.volume)) is None
    if claim.storage_class is None:
        return True
    found = get(STORAGE_CLASS, ("", claim.storage_class))
    return found is not None and not found.waits_for_first_consumer


def can_reach_volumes(node: Node, volumes: Iterable[NodeSelectorTerms]) -> bool:
    """Return whether a node meets the terms of every volume."""
    return all(matches_node_terms(terms, node.meta.labels, node.meta.name) for terms in volumes)


def assign_ranks_to_domains(choices: Mapping[int, Sequence[D]], room: Counter[D]) -> dict[int, D]:
    """Give each rank the first of its domains that has room, and subtract from `room` in place.

    A rank that finds no room is left out of the result. Ranks with the fewest choices go first,
    which assigns as many as possible when the volumes' domains nest, as nodes, zones and regions
    do.
    """
    assigned = {}
    for rank in sorted(choices, key=lambda rank: (len(choices[rank]), rank)):
        for domain in choices[rank]:
            if room[domain] > 0:
                room[domain] -= 1
                assigned[rank] = domain
                break
    return assigned
