"""What the engine asks of the API server, and what it hears back."""

from collections.abc import Hashable, Iterable
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key, Obj
from pykueue.api.records.meta import Meta


class Event(NamedTuple):
    kind: AnyKind
    about: Meta
    reason: str
    message: str
    warning: bool = False


class Write(NamedTuple):
    """`patch` is a JSON merge patch and `apply` a forced server-side apply.

    The body of a `delete` is its DeleteOptions. Make writes with the functions below, which add
    the preconditions.
    """

    verb: Literal["create", "patch", "apply", "delete"]
    kind: AnyKind
    key: Key
    body: Obj
    subresource: str = ""
    field_manager: str = "kueue"
    events: tuple[Event, ...] = ()  # posted once it has succeeded


class Read(NamedTuple):
    """A consistent read of one object, or else of a namespace's objects that match `selector`."""

    kind: AnyKind
    namespace: str
    name: str = ""
    selector: str = ""
    # What the question was asked about, such as a job's version. An answer counts for no other.
    basis: Hashable = None


Request: TypeAlias = Write | Read


class Outcome(Enum):
    DONE = "done"
    CONFLICT = "conflict"  # 409
    NOT_FOUND = "not found"  # 404
    REFUSED = "refused"  # any other answer that shows that nothing was stored
    UNKNOWN = "unknown"  # a timeout, a lost connection or a 5xx of no webhook: it may yet commit


class Result(NamedTuple):
    outcome: Outcome
    body: Obj | None = None  # the object or the list, when done
    message: str = ""
    # For how many more seconds a write of unknown outcome may be stored. None if no answer came.
    may_commit_for: float | None = None


def create(kind: AnyKind, obj: Obj, events: Iterable[Event] = ()) -> Write:
    key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
    body = {"apiVersion": kind.api_version, "kind": kind.name} | obj
    return Write("create", kind, key, body, events=tuple(events))


def patch(
    kind: AnyKind, meta: Meta, change: Obj, subresource: str = "", events: Iterable[Event] = ()
) -> Write:
    metadata = change.get("metadata", {}) | {"resourceVersion": str(meta.resource_version)}
    body = change | {"metadata": metadata}
    return Write("patch", kind, meta.key, body, subresource, events=tuple(events))


def apply_status(
    kind: AnyKind, meta: Meta, status: Obj, field_manager: str, events: Iterable[Event] = ()
) -> Write:
    metadata = {"name": meta.name, "resourceVersion": str(meta.resource_version)}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    return Write(
        "apply", kind, meta.key, body | {"status": status}, "status", field_manager, tuple(events)
    )


def delete(kind: AnyKind, meta: Meta, events: Iterable[Event] = ()) -> Write:
    preconditions = {"uid": meta.uid, "resourceVersion": str(meta.resource_version)}
    options = {"preconditions": preconditions, "propagationPolicy": "Background"}
    return Write("delete", kind, meta.key, options, events=tuple(events))


def set_finalizer(kind: AnyKind, meta: Meta, finalizer: str, present: bool) -> Write:
    others = [name for name in meta.finalizers if name != finalizer]
    finalizers = [*others, finalizer] if present else others
    return patch(kind, meta, {"metadata": {"finalizers": finalizers or None}})
