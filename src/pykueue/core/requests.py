"""What the engine asks of the API server, and what it hears back.

Requests are plain values. A reconciler puts them in a `Plan`, whoever drives the engine sends them,
and each comes back with a `Result`.
"""

from collections.abc import Hashable, Iterable
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key, Obj
from pykueue.api.records.meta import Meta


class Event(NamedTuple):
    """A Kubernetes Event to post about the object that `kind` and `about` identify."""

    kind: AnyKind
    about: Meta
    reason: str
    message: str
    warning: bool = False


class Write(NamedTuple):
    """A request that changes one object.

    `patch` is a JSON merge patch, and `apply` a forced server-side apply. The body of a `delete` is
    its DeleteOptions.

    Make writes with the functions of this module, which (except `create`) add the `resourceVersion`
    that the write was decided on as a precondition. A write then conflicts if its object has
    changed since, and the engine can safely send it again when it gets no answer.
    """

    verb: Literal["create", "patch", "apply", "delete"]
    kind: AnyKind
    key: Key
    body: Obj
    subresource: str = ""
    field_manager: str = "kueue"
    events: tuple[Event, ...] = ()  # posted once the write has succeeded


class Read(NamedTuple):
    """A consistent read of one object, or else of a namespace's objects that match `selector`."""

    kind: AnyKind
    namespace: str
    name: str = ""
    selector: str = ""
    # This is not sent, and only makes reads unequal. With a job's version here, a read that was
    # made for one version does not satisfy `Plan.read_first` for the next.
    basis: Hashable = None


Request: TypeAlias = Write | Read


class Outcome(Enum):
    """What one attempt at a request has shown."""

    DONE = "done"
    CONFLICT = "conflict"  # 409
    NOT_FOUND = "not found"  # 404
    REFUSED = "refused"  # any other answer that shows that nothing was stored
    # A timeout, a lost connection, or a 5xx that no webhook caused. A write may yet commit.
    UNKNOWN = "unknown"


class Result(NamedTuple):
    """The API server's answer to one attempt at a request, or the lack of one."""

    outcome: Outcome
    # The object or the list, when done. A caller may instead give a list's objects to
    # `Engine.observe` first, and leave `items` empty.
    body: Obj | None = None
    message: str = ""
    # For a write whose outcome is UNKNOWN: for how many more seconds the API server may commit it.
    # None if no response came at all, so that the write may not even have arrived yet.
    may_commit_for: float | None = None


def create(kind: AnyKind, obj: Obj, events: Iterable[Event] = ()) -> Write:
    """Return a write that creates `obj`. It needs a name, so that a resend makes no second one."""
    key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
    body = {"apiVersion": kind.api_version, "kind": kind.name} | obj
    return Write("create", kind, key, body, events=tuple(events))


def patch(
    kind: AnyKind, meta: Meta, change: Obj, subresource: str = "", events: Iterable[Event] = ()
) -> Write:
    """Return a JSON merge patch of the version of an object that `meta` describes."""
    metadata = change.get("metadata", {}) | {"resourceVersion": str(meta.resource_version)}
    body = change | {"metadata": metadata}
    return Write("patch", kind, meta.key, body, subresource, events=tuple(events))


def apply_status(
    kind: AnyKind, meta: Meta, status: Obj, field_manager: str, events: Iterable[Event] = ()
) -> Write:
    """Return a forced server-side apply to the status of the version that `meta` describes."""
    metadata = {"name": meta.name, "resourceVersion": str(meta.resource_version)}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    return Write(
        "apply", kind, meta.key, body | {"status": status}, "status", field_manager, tuple(events)
    )


def delete(kind: AnyKind, meta: Meta, events: Iterable[Event] = ()) -> Write:
    """Return a deletion of exactly this version of an object. Dependents go in the background."""
    preconditions = {"uid": meta.uid, "resourceVersion": str(meta.resource_version)}
    options = {"preconditions": preconditions, "propagationPolicy": "Background"}
    return Write("delete", kind, meta.key, options, events=tuple(events))


def set_finalizer(kind: AnyKind, meta: Meta, finalizer: str, present: bool) -> Write:
    """Return a patch that adds or removes one finalizer, and keeps all others."""
    others = [name for name in meta.finalizers if name != finalizer]
    finalizers = [*others, finalizer] if present else others
    return patch(kind, meta, {"metadata": {"finalizers": finalizers or None}})
