"""As much of an API server as the engine's requests need, in memory.

It has resource versions, conflicts, generations and finalizers. It has no validation, no webhooks
and no garbage collector, and no request is lost or delayed. The fault simulator has an API server
of its own for that.
"""

from collections.abc import Callable
from itertools import count

from pykueue.api import names
from pykueue.api.kinds import EVENT, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj, clone, dig, merged
from pykueue.api.records.workload import ADMISSION_FIELD_MANAGER, Workload
from pykueue.api.times import format_time
from pykueue.core.requests import Outcome, Read, Request, Result, Write
from pykueue.lifecycle.status_write import status_after_apply
from pykueue.planning.arrival import keep_exact_times

NEW_UID_PREFIX = "new-"  # tells an object that was created here from one that was read from a file


class InMemoryApi:
    """Stores objects as plain JSON, and tells one watcher of each change at once."""

    def __init__(self, notify: Callable[[AnyKind, Obj, bool], None]) -> None:
        """`notify` is called with each new version of an object, and whether it is now gone."""
        self.objects: dict[AnyKind, dict[Key, Obj]] = {}
        self.events: list[Obj] = []
        self.version = 0  # the last resourceVersion, of any kind
        self.exact_times = False  # whether Workloads' times keep their fractions: see `arrival`
        self._notify = notify
        self._uids = count(1)

    def get(self, kind: AnyKind, key: Key) -> Obj | None:
        return self.objects.get(kind, {}).get(key)

    def all(self, kind: AnyKind) -> list[Obj]:
        return list(self.objects.get(kind, {}).values())

    def put(self, kind: AnyKind, obj: Obj, now: float) -> Obj:
        """Store a copy of an object with the metadata that a server would fill in, and return it.

        An object with a deletion timestamp is removed, unless a finalizer or a grace period keeps
        it.
        """
        obj = clone(obj)
        metadata = obj["metadata"]
        old = self.get(kind, key_of(obj))
        if self.exact_times and kind is WORKLOAD:
            keep_exact_times(obj, old, self._slice_before(obj), now)
        if old is None:
            metadata.setdefault("uid", f"{NEW_UID_PREFIX}{next(self._uids)}")
            metadata["creationTimestamp"] = metadata.get("creationTimestamp") or format_time(now)
            metadata.setdefault("generation", 1)
        elif old.get("spec") != obj.get("spec"):
            metadata["generation"] = old["metadata"]["generation"] + 1
        self.version += 1
        metadata["resourceVersion"] = str(self.version)
        lingers = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        gone = bool(metadata.get("deletionTimestamp") and not lingers)
        table = self.objects.setdefault(kind, {})
        table[key_of(obj)] = obj
        if gone:
            del table[key_of(obj)]
        self._notify(kind, obj, gone)
        return obj

    def delete(self, kind: AnyKind, key: Key, now: float) -> Obj:
        """Give an object a deletion timestamp, which removes it unless something keeps it."""
        obj = self.objects[kind][key]
        deleted_at = obj["metadata"].get("deletionTimestamp") or format_time(now)
        return self.put(kind, merged(obj, {"metadata": {"deletionTimestamp": deleted_at}}), now)

    def answer(self, request: Request, now: float) -> Result:
        """Carry out one of the engine's requests, and return what a server would answer."""
        if isinstance(request, Read):
            return self._read(request)
        if request.kind is EVENT:
            self.events.append(request.body)
            return Result(Outcome.DONE, request.body)
        old = self.get(request.kind, request.key)
        if request.verb == "create":
            if old is not None:
                return Result(Outcome.CONFLICT, message="already exists")
            return Result(Outcome.DONE, self.put(request.kind, request.body, now))
        if old is None:
            return Result(Outcome.NOT_FOUND, message="not found")
        wanted = request.body.get("preconditions") or request.body["metadata"]
        if wanted["resourceVersion"] != old["metadata"]["resourceVersion"]:
            return Result(Outcome.CONFLICT, message="the object has been modified")
        if request.verb == "delete":
            return Result(Outcome.DONE, self.delete(request.kind, request.key, now))
        new = _changed(old, request)
        return Result(Outcome.DONE, old if new == old else self.put(request.kind, new, now))

    def _slice_before(self, workload: Obj) -> Obj | None:
        """Return the slice that a Workload is to replace, unless that has finished."""
        named = dig(workload, "metadata", "annotations", names.REPLACES_ANNOTATION) or ""
        namespace, _, name = named.partition("/")
        found = self.get(WORKLOAD, (namespace, name))
        return found if found and not Workload.parse(found).is_finished else None

    def _read(self, read: Read) -> Result:
        if not read.name:
            # The selector only saves work: objects beyond it tell the engine nothing new.
            stored = self.objects.get(read.kind, {})
            found = [obj for (namespace, _), obj in stored.items() if namespace == read.namespace]
            return Result(Outcome.DONE, {"items": found})
        obj = self.get(read.kind, (read.namespace, read.name))
        return Result(Outcome.NOT_FOUND) if obj is None else Result(Outcome.DONE, obj)


def key_of(obj: Obj) -> Key:
    """Return the namespace and the name of an object in plain JSON."""
    return obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def _changed(old: Obj, write: Write) -> Obj:
    """Return an object after a patch or an apply.

    No field managers are tracked. The apply of a Workload's admission status removes the fields
    that it leaves out, and any other is treated as a merge patch.
    """
    if write.kind is WORKLOAD and (write.verb, write.field_manager) == (
        "apply",
        ADMISSION_FIELD_MANAGER,
    ):
        return old | {"status": status_after_apply(old.get("status") or {}, write.body["status"])}
    return merged(old, write.body)
