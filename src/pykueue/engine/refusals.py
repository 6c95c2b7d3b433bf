"""Tells users, through events, that the API server keeps one of our writes from taking effect.

A cluster can refuse a write outright. It can also accept the write and store something else, when a
mutating webhook or policy undoes it. A difference between what we sent and what was stored proves
nothing by itself, since the API server also fills in defaults and respells quantities. So a write
that changed its object counts as undone only once the reconciler asks for the very same write
again. One that changed nothing is reported at once.

For example, we patch a Job with `suspend: false`, and a policy sets it back to true and adds an
annotation. The field is noted. The reconciler sees a suspended Job and plans the same patch. Now
the Job gets a warning that names `spec.suspend`, and the patch is retried with backoff.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta
from pykueue.core.requests import Event, Write
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.engine.work_queue import WorkItem

REFUSED_REASON = "WriteRefused"
_REPEAT_SECONDS = 600  # well before the API server forgets an event, which is after an hour
_MAX_FIELDS_NAMED = 3
_MAX_REMEMBERED = 10_000


class _Altered(NamedTuple):
    """An item's last patch, without its version, and the fields that were stored differently."""

    content: tuple[object, ...]
    fields: list[str]


class Refusals:
    """Remembers for each work item what was altered, and what users were last told.

    `kinds` has the watched kinds, by group and name.
    """

    def __init__(self, view: View, kinds: dict[tuple[str, str], AnyKind]) -> None:
        self._view, self._kinds = view, kinds
        self._reported: OrderedDict[WorkItem, tuple[str, float]] = OrderedDict()
        self._altered: OrderedDict[WorkItem, _Altered] = OrderedDict()

    def note_stored(self, item: WorkItem, write: Write, stored: Obj) -> list[str]:
        """Remember and return the fields of a patch that were stored with other values."""
        self._altered.pop(item, None)
        fields = (
            list(_differences(_without_version(write), stored)) if write.verb == "patch" else []
        )
        if fields:
            _remember(self._altered, item, _Altered(_content(write), fields))
        return fields

    def undone(self, item: WorkItem, write: Write) -> list[str]:
        """Return the fields that were altered, if the item's last stored write was this one."""
        altered = self._altered.get(item)
        return altered.fields if altered and altered.content == _content(write) else []

    def forget(self, item: WorkItem) -> None:
        """Forget the last warning for an item, so that its next refusal is reported at once."""
        self._reported.pop(item, None)

    def events(self, item: WorkItem, write: Write, cause: str, now: float) -> list[Event]:
        """Return the warnings to post about a refused write, unless they were posted lately."""
        text = f"Cannot {write.verb} {write.kind.name} {write.key[1]}: {cause}"
        # A cause may contain a port or a request ID that differs each time. So ignore digits.
        letters = "".join(filter(str.isalpha, text))
        reported, reported_at = self._reported.get(item, ("", 0))
        if (reported == letters and now < reported_at + _REPEAT_SECONDS) or now < reported_at + 1:
            return []
        _remember(self._reported, item, (letters, now))
        return [
            Event(kind, meta, REFUSED_REASON, text, warning=True)
            for kind, meta in self._objects_to_notify(write)
        ]

    def _objects_to_notify(self, write: Write) -> Iterator[tuple[AnyKind, Meta]]:
        """Yield the written object and its owner, if the store has that.

        An object that could not be created is replaced by the one that the write's event is about.
        """
        if record := self._view.get(write.kind, write.key):
            kind, meta = write.kind, record.meta
        elif write.events:
            kind, meta = write.events[0].kind, write.events[0].about
        else:
            return
        yield kind, meta
        # The owner of a Workload need not be its controller: a serving object is not.
        owner = next(iter(meta.owners), None) if kind is WORKLOAD else meta.controller
        if owner:
            owner_kind = self._kinds.get((owner.group, owner.kind))
            if owner_kind and (job := self._view.get(owner_kind, (meta.namespace, owner.name))):
                yield owner_kind, job.meta


def undone_message(fields: list[str]) -> str:
    """Describe a write that was accepted, but changed nothing or had these fields undone."""
    if not fields:
        return "the API server accepted it but changed nothing. A mutating webhook may undo it"
    named = ", ".join(fields[:_MAX_FIELDS_NAMED])
    return f"a mutating webhook or policy changes {named} again. Exempt it from that"


def _remember(memory: OrderedDict[WorkItem, Any], item: WorkItem, value: object) -> None:
    """Store a value for an item, and drop the oldest entry if there are too many."""
    memory[item] = value
    memory.move_to_end(item)
    if len(memory) > _MAX_REMEMBERED:
        memory.popitem(last=False)


def _without_version(write: Write) -> Obj:
    metadata = write.body.get("metadata", {})
    return write.body | {"metadata": {k: v for k, v in metadata.items() if k != "resourceVersion"}}


def _content(write: Write) -> tuple[object, ...]:
    return write.kind, write.key, write.subresource, _without_version(write)


def _differences(wanted: Any, stored: Any, path: str = "") -> Iterator[str]:
    """Yield the paths of the fields in `wanted` that were stored with other values.

    Fields that the API server added are no difference, and neither is an omitted empty value.
    """
    if wanted == stored:
        return
    if isinstance(wanted, dict) and isinstance(stored, dict):
        for name, value in wanted.items():
            yield from _differences(value, stored.get(name), f"{path}.{name}".lstrip("."))
    elif isinstance(wanted, list) and isinstance(stored, list) and len(wanted) <= len(stored):
        for index, value in enumerate(yielding(wanted)):
            yield from _differences(value, stored[index], f"{path}[{index}]")
    elif isinstance(wanted, dict) and stored is None:
        yield from _differences(wanted, {}, path)
    elif wanted or stored:
        yield path
