"""Takes watch events through Kopf to the lister, at little cost for each.

Kopf would parse each event with Python's own parser, which is slow and fails on very deep objects.
It would queue events without limit, and keep a record for every UID that it has seen. And about
half of all events only repeat the answer to one of our own writes.

So each line of a watch is parsed here, once, and Kopf is shown a short line in its place:

    the event                           Kopf sees                         and then
    a version that the store has        a bookmark with that version      resumes from there
    any other change                    its type, name and version, and   calls our handler,
                                        a number for the parsed object    which calls `deliver`
    a bookmark or an error              the line as it is

Without a UID, Kopf keeps the events of one name in order, and keeps nothing for the object. The
watch is read no further while too many objects are on their way to the engine.
"""

import asyncio
import itertools
from collections.abc import AsyncIterable, AsyncIterator

import orjson

from pykueue.api.json_text import decode
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.manager.event_loop import in_turns
from pykueue.manager.kube.lister import Lister

MAX_UNDELIVERED = 32
_CHANGES = ("ADDED", "MODIFIED", "DELETED")


class WatchEvents:
    """The events of one Kopf operator, from the watches' bodies until its handlers are called."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._undelivered: dict[int, tuple[Obj, asyncio.Semaphore]] = {}
        self._numbers = itertools.count()

    async def lines_for_kopf(
        self, kind: AnyKind, chunks: AsyncIterable[bytes]
    ) -> AsyncIterator[bytes]:
        """Yield a line for each event in the body of a watch."""
        # Kopf drops the events of a watch that it stops, so no other watch may wait for those.
        room, rest = asyncio.Semaphore(MAX_UNDELIVERED), b""
        async for chunk in chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            async for line in in_turns(filter(None, lines)):
                yield await self._shorten(kind, line, room) + b"\n"

    def deliver(self, kind: AnyKind, event: Obj) -> None:
        """Give the lister the object of an event that Kopf has passed to a handler."""
        obj, room = self._undelivered.pop(event["number"])
        room.release()
        self._lister.observe_event(kind, obj, deleted=event["type"] == "DELETED")

    async def _shorten(self, kind: AnyKind, line: bytes, room: asyncio.Semaphore) -> bytes:
        event = decode(line)
        if event["type"] not in _CHANGES:
            return line
        metadata = event["object"]["metadata"]
        shown = {field: metadata.get(field) for field in ("namespace", "name", "resourceVersion")}
        if event["type"] != "DELETED" and self._lister.has_stored(kind, metadata):
            return orjson.dumps({"type": "BOOKMARK", "object": {"metadata": shown}})
        await self._lister.wait_for_room()
        await room.acquire()
        number = next(self._numbers)
        self._undelivered[number] = event["object"], room
        return orjson.dumps(
            {"type": event["type"], "object": {"metadata": shown}, "number": number}
        )
