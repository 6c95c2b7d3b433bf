"""Metadata and conditions, which all records share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from sys import intern
from typing import NamedTuple, Protocol, Self

import orjson

from pykueue.api.objects import EMPTY, Key, Obj, dig
from pykueue.api.records.packed import Packed
from pykueue.api.selectors import Labels
from pykueue.api.times import format_time, parse_optional_time

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


_FEW_OWNERS = 8


class OwnerReference(NamedTuple):
    """One entry of `metadata.ownerReferences`."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    blocks_deletion: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_pod(self) -> bool:
        return self.kind == "Pod" and not self.group

    def to_obj(self) -> Obj:
        obj: Obj = {"apiVersion": self.api_version, "kind": self.kind}
        flags = {"controller": self.controller, "blockOwnerDeletion": self.blocks_deletion}
        return obj | {"name": self.name, "uid": self.uid} | {f: True for f in flags if flags[f]}


@lru_cache(maxsize=1024)
def _interned(owners: tuple[OwnerReference, ...]) -> tuple[OwnerReference, ...]:
    """Return an equal tuple that was seen before, so that sibling pods share one copy."""
    return owners


class _ManyOwners(tuple[OwnerReference, ...]):
    """The owners of a large group's Workload, which remember what would take a pass over them."""

    @cached_property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self if owner.controller), None)

    @cached_property
    def uids(self) -> frozenset[str]:
        return frozenset([owner.uid for owner in self])

    @cached_property
    def other_than_pods(self) -> tuple[OwnerReference, ...]:
        return tuple([owner for owner in self if not owner.is_pod])


@lru_cache(maxsize=16)
def _many_owners(text: bytes) -> _ManyOwners:
    """Parse a long list of owners, which the versions of a Workload mostly share."""
    return _ManyOwners(map(_parse_owner, orjson.loads(text)))


def _parse_owner(ref: Obj) -> OwnerReference:
    return OwnerReference(
        intern(ref["apiVersion"]),
        intern(ref["kind"]),
        ref["name"],
        ref["uid"],
        bool(ref.get("controller")),
        bool(ref.get("blockOwnerDeletion")),
    )


def _parse_owners(refs: list[Obj]) -> tuple[OwnerReference, ...]:
    if len(refs) > _FEW_OWNERS:
        return _many_owners(orjson.dumps(refs))
    return _interned(tuple(map(_parse_owner, refs)))


class Meta(NamedTuple):
    """An object's metadata. Times are seconds since the epoch."""

    namespace: str
    name: str
    uid: str
    resource_version: int  # an integer, so that the newer of two versions can be told
    generation: int = 1
    created_at: float = 0
    deleted_at: float | None = None
    labels: Labels = EMPTY
    annotations: Labels = EMPTY
    finalizers: tuple[str, ...] = ()
    owners: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def deleting(self) -> bool:
        """Whether the object has a deletion timestamp."""
        return self.deleted_at is not None

    @property
    def controller(self) -> OwnerReference | None:
        """The owner that is marked as the controller, if there is one."""
        if isinstance(self.owners, _ManyOwners):
            return self.owners.controller
        return next((owner for owner in self.owners if owner.controller), None)

    @property
    def owner_uids(self) -> frozenset[str]:
        if isinstance(self.owners, _ManyOwners):
            return self.owners.uids
        return frozenset([owner.uid for owner in self.owners])

    @property
    def owners_other_than_pods(self) -> tuple[OwnerReference, ...]:
        """The owners that are not pods. This costs no more for a Workload that many pods own."""
        if isinstance(self.owners, _ManyOwners):
            return self.owners.other_than_pods
        return tuple([owner for owner in self.owners if not owner.is_pod])

    @property
    def is_owned_by_a_pod(self) -> bool:
        return len(self.owners_other_than_pods) < len(self.owners)

    @classmethod
    def parse(cls, obj: Obj) -> "Meta":
        meta = obj["metadata"]
        owners = meta.get("ownerReferences")
        return cls(
            intern(meta.get("namespace") or ""),
            meta.get("name") or "",
            meta.get("uid") or "",
            int(meta.get("resourceVersion") or 0),
            meta.get("generation") or 1,
            parse_optional_time(meta.get("creationTimestamp")) or 0,
            parse_optional_time(meta.get("deletionTimestamp")),
            meta.get("labels") or EMPTY,
            _without_last_applied(meta.get("annotations") or EMPTY) or EMPTY,
            tuple(map(intern, meta.get("finalizers") or ())),
            _parse_owners(owners) if owners else (),
        )


class Record(Protocol):
    """Anything that the store can keep: it needs only metadata."""

    @property
    def meta(self) -> Meta: ...


class Condition(NamedTuple):
    """One entry of `status.conditions`."""

    type: str
    status: str
    reason: str
    message: str
    changed_at: float  # `lastTransitionTime`
    generation: int | None = None  # `observedGeneration`

    @property
    def is_true(self) -> bool:
        return self.status == "True"

    def to_obj(self) -> Obj:
        obj: Obj = {"type": self.type, "status": self.status, "reason": self.reason}
        obj |= {"message": self.message, "lastTransitionTime": format_time(self.changed_at)}
        return obj | ({"observedGeneration": self.generation} if self.generation else {})


def parse_conditions(obj: Obj) -> Mapping[str, Condition]:
    """Return an object's `status.conditions`, by type."""
    conditions = (
        Condition(
            intern(entry["type"]),
            intern(entry["status"]),
            intern(entry.get("reason") or ""),
            intern(entry.get("message") or ""),
            parse_optional_time(entry.get("lastTransitionTime")) or 0,
            entry.get("observedGeneration"),
        )
        for entry in dig(obj, "status", "conditions") or ()
    )
    return {condition.type: condition for condition in conditions} or EMPTY


def updated_condition(
    old: Condition | None,
    kind: str,
    status: bool,
    reason: str,
    message: str,
    meta: Meta,
    now: float,
) -> Condition:
    """Return the condition that follows `old`. Its time moves only when its status does."""
    changed_at = old.changed_at if old and old.status == str(status) else int(now)
    return Condition(kind, str(status), reason, message, changed_at, meta.generation)


def without_bookkeeping(obj: Obj) -> Obj:
    """Return an object without `managedFields` and kubectl's last-applied annotation.

    Either can outweigh the rest. A merge patch that is worked out without them leaves them alone.
    """
    metadata = dict(obj["metadata"])
    metadata.pop("managedFields", None)
    if _LAST_APPLIED in (metadata.get("annotations") or ()):
        metadata["annotations"] = _without_last_applied(metadata["annotations"])
    return obj | {"metadata": metadata}


def _without_last_applied(annotations: Labels) -> Labels:
    return {key: value for key, value in annotations.items() if key != _LAST_APPLIED}


@dataclass(frozen=True, slots=True, init=False)
class Unstructured:
    """The record of an object that is kept as JSON, since it has fields that pykueue ignores."""

    meta: Meta
    packed: Packed

    def __init__(self, meta: Meta, body: Obj) -> None:
        object.__setattr__(self, "meta", meta)
        object.__setattr__(self, "packed", Packed(body))

    @property
    def body(self) -> Obj:
        """The object, which may have to be decoded."""
        return self.packed.value

    @classmethod
    def parse(cls, obj: Obj) -> Self:
        return cls(Meta.parse(obj), without_bookkeeping(obj))
