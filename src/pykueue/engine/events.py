"""The Kubernetes Events that are still to be posted."""

from collections import deque
from itertools import count
from typing import NamedTuple

from pykueue.api.kinds import EVENT, AnyKind
from pykueue.api.objects import without_blanks
from pykueue.api.times import format_time, parse_time
from pykueue.core import requests
from pykueue.core.requests import Event, Write

_MAX_WAITING = 50_000  # past this the oldest are dropped
_MAX_SET_ASIDE = 5_000  # for each namespace
_RETRY_DELAY = 1.0
_LONGEST_RETRYING = 3600.0  # by then the API server would have forgotten it
_LONGEST_MESSAGE = 1024
_LONGEST_NAME_STEM = 230


class _WaitingEvent(NamedTuple):
    """What the post of an event needs. An `Event` would keep its object's whole metadata alive."""

    since: float
    kind: AnyKind
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    warning: bool


class _WaitingWrite(NamedTuple):
    """An event that was popped before, and so has its name."""

    since: float
    write: Write


class EventQueue:
    """A bounded FIFO queue of events. Events only inform, so dropping some under load is safe."""

    def __init__(self, most_waiting: int = _MAX_WAITING) -> None:
        self._waiting: deque[_WaitingEvent | _WaitingWrite] = deque(maxlen=most_waiting)
        self._set_aside: dict[str, deque[Write]] = {}
        self._serial = count()

    def add(self, event: Event, now: float) -> None:
        meta, message = event.about, event.message
        if len(message) > _LONGEST_MESSAGE:
            message = message[: _LONGEST_MESSAGE - 4] + " ..."
        about = event.kind, meta.namespace, meta.name, meta.uid
        self._waiting.append(_WaitingEvent(now, *about, event.reason, message, event.warning))

    def retry(self, write: Write, now: float) -> None:
        """Queue an event again after an unknown outcome. Its fixed name prevents a duplicate."""
        if now < parse_time(write.body["lastTimestamp"]) + _LONGEST_RETRYING:
            self._waiting.append(_WaitingWrite(now + _RETRY_DELAY, write))

    def set_aside(self, write: Write) -> None:
        """Keep an event whose namespace has too many in flight, so that it delays no others."""
        self._set_aside.setdefault(write.key[0], deque(maxlen=_MAX_SET_ASIDE)).append(write)

    def resume_namespace(self, namespace: str) -> None:
        """Move the next events that were set aside for a namespace to the front of the queue.

        This is called whenever one of its events is answered. It moves two, so that the number in
        flight can grow again once the namespace has recovered.
        """
        waiting = self._set_aside.get(namespace, deque())
        for write in reversed([waiting.popleft() for _ in range(min(2, len(waiting)))]):
            self._waiting.appendleft(_WaitingWrite(0, write))
        if not waiting:
            self._set_aside.pop(namespace, None)

    def waiting_since(self) -> float | None:
        """Return since when the next event has waited, or None if there is none."""
        return self._waiting[0].since if self._waiting else None

    def pop(self) -> Write:
        """Remove the next event, and return the write that posts it."""
        event = self._waiting.popleft()
        if isinstance(event, _WaitingWrite):
            return event.write
        moment, stem = event.since, event.name[:_LONGEST_NAME_STEM].rstrip(".-")
        name = f"{stem}.{int(moment * 1e9) + next(self._serial):x}"
        about = {"apiVersion": event.kind.api_version, "kind": event.kind.name, "uid": event.uid}
        obj = {
            "metadata": {"name": name, "namespace": event.namespace or "default"},
            "involvedObject": without_blanks(
                about | {"name": event.name, "namespace": event.namespace}
            ),
            "reason": event.reason,
            "message": event.message,
            "type": "Warning" if event.warning else "Normal",
            "source": {"component": "kueue"},
            "firstTimestamp": format_time(moment),
            "lastTimestamp": format_time(moment),
            "count": 1,
        }
        return requests.create(EVENT, obj)
