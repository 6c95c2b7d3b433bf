"""Kubernetes Events that are still to be posted."""

from collections import deque
from itertools import count

from pykueue.api import requests
from pykueue.api.kinds import EVENT
from pykueue.api.objects import without_blanks
from pykueue.api.requests import Event, Write
from pykueue.api.times import format_time

_MOST_WAITING = 50_000  # past this the oldest are dropped
_RETRY_DELAY = 1.0
_LONGEST_MESSAGE = 1024
_LONGEST_NAME_STEM = 230


class EventQueue:
    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Event | Write]] = deque(maxlen=_MOST_WAITING)
        self._serial = count()

    def add(self, event: Event, now: float) -> None:
        self._waiting.append((now, event))

    def retry(self, write: Write, now: float) -> None:
        """Its name stays the same, so it is stored once at most."""
        self._waiting.append((now + _RETRY_DELAY, write))

    def waiting_since(self) -> float | None:
        return self._waiting[0][0] if self._waiting else None

    def pop(self) -> Write:
        moment, event = self._waiting.popleft()
        if isinstance(event, Write):
            return event
        meta, message = event.about, event.message
        if len(message) > _LONGEST_MESSAGE:
            message = message[: _LONGEST_MESSAGE - 4] + " ..."
        stem = meta.name[:_LONGEST_NAME_STEM].rstrip(".-")
        name = f"{stem}.{int(moment * 1e9) + next(self._serial):x}"
        about = {"apiVersion": event.kind.api_version, "kind": event.kind.name, "uid": meta.uid}
        obj = {
            "metadata": {"name": name, "namespace": meta.namespace or "default"},
            "involvedObject": without_blanks(
                about | {"name": meta.name, "namespace": meta.namespace}
            ),
            "reason": event.reason,
            "message": message,
            "type": "Warning" if event.warning else "Normal",
            "source": {"component": "kueue"},
            "firstTimestamp": format_time(moment),
            "lastTimestamp": format_time(moment),
            "count": 1,
        }
        return requests.create(EVENT, obj)
