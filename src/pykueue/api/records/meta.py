"""Metadata and conditions, which all records share."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain
from operator import attrgetter
from sys import intern
from typing import Any, NamedTuple, Protocol, Self

import orjson

from pykueue.api.names import ELASTIC_JOB_ANNOTATION
from pykueue.api.objects import EMPTY, Key, Obj, dig
from pykueue.api.records.packed import Packed
from pykueue.api.records.sharing import shared_by_content, shared_text
from pykueue.api.selectors import Labels
from pykueue.api.times import format_time, parse_optional_time

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The annotations that are read from a record: Kueue's, pykueue's, and a few that others set.
_READ_ANNOTATION = re.compile(
    r"[^/]*kueue[^/]*/|leaderworkerset\.sigs\.k8s\.io/|kubernetes\.io/config\.mirror"
)
_FEW_OWNERS = 8
_OWNERS_IN_A_SLICE = 128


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
        return self.kind == "Pod" and "/" not in self.api_version

    def to_obj(self) -> Obj:
        obj: Obj = {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "name": self.name,
            "uid": self.uid,
        }
        if self.controller:
            obj["controller"] = True
        if self.blocks_deletion:
            obj["blockOwnerDeletion"] = True
        return obj


class _SliceOfOwners(tuple[OwnerReference, ...]):
    """A part of a long list of owners, which the versions of a Workload share."""

    @cached_property
    def objs(self) -> list[Obj]:
        return [owner.to_obj() for owner in self]

    @cached_property
    def other_than_pods(self) -> list[OwnerReference]:
        return [owner for owner in self if not owner.is_pod]


class _ManyOwners(tuple[OwnerReference, ...]):
    """The owners of a large group's Workload, which remember what would take a pass over them."""

    slices: tuple[_SliceOfOwners, ...]

    @cached_property
    def controller(self) -> OwnerReference | None:
        return next(filter(attrgetter("controller"), self), None)

    @cached_property
    def uids(self) -> frozenset[str]:
        return frozenset([owner.uid for owner in self])

    @cached_property
    def other_than_pods(self) -> tuple[OwnerReference, ...]:
        return tuple(owner for each in self.slices for owner in each.other_than_pods)


@lru_cache(maxsize=16)
def _many_owners(slices: tuple[bytes, ...]) -> _ManyOwners:
    """Parse a long list of owners, which the versions of a Workload mostly share."""
    parsed = tuple(map(_slice_of_owners, slices))
    owners = _ManyOwners(chain.from_iterable(parsed))
    owners.slices = parsed
    return owners


@lru_cache(maxsize=128)
def _slice_of_owners(text: bytes) -> _SliceOfOwners:
    """Parse a part of a long list of owners. When an owner is added, only the last part is new.

    There can be over ten thousand, with no yield point among them. So this is `_parse_owner`
    without its calls of Python functions, which take most of its time.
    """
    fields = (
        (
            intern(ref["apiVersion"]),
            intern(ref["kind"]),
            ref["name"],
            ref["uid"],
            bool(ref.get("controller")),
            bool(ref.get("blockOwnerDeletion")),
        )
        for ref in orjson.loads(text)
    )
    return _SliceOfOwners(map(partial(tuple.__new__, OwnerReference), fields))


def _parse_owner(ref: Obj) -> OwnerReference:
    return OwnerReference(
        intern(ref["apiVersion"]),
        intern(ref["kind"]),
        shared_text(ref["name"]),
        shared_text(ref["uid"]),
        bool(ref.get("controller")),
        bool(ref.get("blockOwnerDeletion")),
    )


def _parse_owners(refs: list[Obj]) -> tuple[OwnerReference, ...]:
    if len(refs) > _FEW_OWNERS:
        starts = range(0, len(refs), _OWNERS_IN_A_SLICE)
        return _many_owners(tuple(orjson.dumps(refs[i : i + _OWNERS_IN_A_SLICE]) for i in starts))
    return _few_owners(refs)


@shared_by_content
def _few_owners(refs: list[Obj]) -> tuple[OwnerReference, ...]:
    return tuple(map(_parse_owner, refs))


@shared_by_content
def _parse_labels(labels: Obj) -> Labels:
    return {shared_text(k): shared_text(v) if type(v) is str else v for k, v in labels.items()}


@lru_cache(maxsize=256)
def _shared_finalizers(*finalizers: str) -> tuple[str, ...]:
    return finalizers


def only_read_keys(entries: Labels | None) -> Obj:
    """Return those annotations or labels whose keys mean something to pykueue."""
    return {key: value for key, value in (entries or {}).items() if _READ_ANNOTATION.match(key)}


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
    annotations: Labels = EMPTY  # only those that pykueue reads, since others can be large
    finalizers: tuple[str, ...] = ()
    owners: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def is_elastic(self) -> bool:
        """Whether this is an elastic job, or a slice of one."""
        return self.annotations.get(ELASTIC_JOB_ANNOTATION) == "true"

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

    def owner_objs(self) -> Iterator[list[Obj]]:
        """Yield `metadata.ownerReferences` as JSON, a part at a time. Do not change the parts."""
        if isinstance(self.owners, _ManyOwners):
            yield from (each.objs for each in self.owners.slices)
        else:
            yield [owner.to_obj() for owner in self.owners]

    @property
    def is_owned_by_a_pod(self) -> bool:
        return len(self.owners_other_than_pods) < len(self.owners)

    @classmethod
    def parse(cls, obj: Obj, bare: bool = False) -> "Meta":
        """Parse an object's metadata. If `bare`, leave out labels, annotations and finalizers."""
        meta = obj["metadata"]
        owners, marks = meta.get("ownerReferences"), EMPTY if bare else meta
        labels = marks.get("labels")
        annotations = marks.get("annotations") and only_read_keys(marks["annotations"])
        return cls(
            intern(meta.get("namespace") or ""),
            shared_text(meta.get("name") or ""),
            shared_text(meta.get("uid") or ""),
            int(meta.get("resourceVersion") or 0),
            meta.get("generation") or 1,
            parse_optional_time(meta.get("creationTimestamp")) or 0,
            parse_optional_time(meta.get("deletionTimestamp")),
            _parse_labels(labels) if labels else EMPTY,
            _parse_labels(annotations) if annotations else EMPTY,
            _shared_finalizers(*marks.get("finalizers") or ()),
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
    entries = dig(obj, "status", "conditions")
    return _conditions_by_type(entries) if entries else EMPTY


@shared_by_content
def _conditions_by_type(entries: list[Obj]) -> Mapping[str, Condition]:
    conditions = (
        Condition(
            intern(entry["type"]),
            intern(entry["status"]),
            intern(entry.get("reason") or ""),
            shared_text(entry.get("message") or ""),
            parse_optional_time(entry.get("lastTransitionTime")) or 0,
            entry.get("observedGeneration"),
        )
        for entry in entries
    )
    return {condition.type: condition for condition in conditions}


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
        metadata["annotations"] = dict(metadata["annotations"])
        del metadata["annotations"][_LAST_APPLIED]
    return obj | {"metadata": metadata}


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


def same_but_for_meta(old: Any, new: Any) -> bool:
    """Return whether two records of one kind, or None, differ in nothing but their metadata."""
    if old is None or new is None:
        return old is new
    return bool(old._replace(meta=new.meta) == new)
