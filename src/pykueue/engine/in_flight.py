"""Requests in flight, each followed until the store shows what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.core.requests import Outcome, Read, Request, Result, Write
from pykueue.core.view import ObjectId
from pykueue.engine.request_limits import RequestClass, RequestLimits, WebhookScope
from pykueue.engine.store import Store
from pykueue.engine.work_queue import WorkItem

_FIRST_DELAY = 0.05
_LONGEST_DELAY = 5.0
_LONGEST_REQUEST = 60.0  # the API server gives up on any request by then
# A write that meets only errors for this long is given up, so that its task can decide again.
_LONGEST_RESENDING = 30.0


@dataclass(slots=True, eq=False)
class TrackedRequest:
    item: WorkItem
    original: Request
    deferrable: bool
    started_at: float
    # The UID and version of the object as the store had it when the request was made.
    version_at_start: tuple[str, int] | None
    result: Result = Result(Outcome.UNKNOWN)  # noqa: RUF009 - it is immutable
    may_commit_until: float = 0  # how long an attempt that got no answer may take to commit
    attempts: int = 0
    was_slow: bool = False

    @property
    def was_unanswered(self) -> bool:
        """It is a write that once got no answer, and so may have happened."""
        return self.may_commit_until > 0


def object_id_of(request: Request) -> ObjectId:
    key = request.key if isinstance(request, Write) else (request.namespace, request.name)
    return request.kind, key


def scope_of(write: Write) -> WebhookScope:
    return write.kind, write.key[0]


class InFlight:
    def __init__(
        self, store: Store, take_in: Callable[[AnyKind, Obj], None], slots: RequestLimits[Any]
    ) -> None:
        self._store, self._take_in, self._slots = store, take_in, slots
        self._sent: dict[int, tuple[TrackedRequest, Request]] = {}
        self._delayed: list[tuple[float, TrackedRequest, Request]] = []
        self._busy: set[ObjectId] = set()

    def has_write(self, place: ObjectId) -> bool:
        return place in self._busy

    def stored_version(self, place: ObjectId) -> tuple[str, int] | None:
        record = self._store.get(*place)
        return (record.meta.uid, record.meta.resource_version) if record else None

    def start(self, task: WorkItem, request: Request, lazy: bool, now: float) -> Request:
        place, scope = object_id_of(request), None
        if isinstance(request, Write):
            self._busy.add(place)
            scope = scope_of(request)
        flight = TrackedRequest(task, request, lazy, now, self.stored_version(place))
        self._slots.add(flight, scope, RequestClass.DEFERRED if lazy else RequestClass.URGENT, now)
        return self._send(flight, request)

    def next_resend(self) -> float | None:
        return min((moment for moment, _, _ in self._delayed), default=None)

    def take_resends(self, now: float, room: int) -> list[Request]:
        due = [entry for entry in self._delayed if entry[0] <= now][:room]
        for entry in due:
            self._delayed.remove(entry)
        return [self._send(flight, request) for _, flight, request in due]

    def handle_result(self, request: Request, result: Result, now: float) -> TrackedRequest | None:
        """The flight, if it is over."""
        flight, _ = self._sent.pop(id(request))
        if isinstance(request, Write):
            following = self._after_write(flight, request, result, now)
        else:
            following = self._after_read(flight, request, result)
        if following is None:
            if isinstance(flight.original, Write):
                self._busy.discard(object_id_of(flight.original))
            flight.was_slow = self._slots.remove(flight)
            return flight
        repeated = following is request
        delay = min(_FIRST_DELAY * 2 ** min(flight.attempts, 10), _LONGEST_DELAY) if repeated else 0
        flight.attempts += repeated
        if flight.result.outcome is Outcome.UNKNOWN and isinstance(following, Read):
            delay = max(
                delay, flight.may_commit_until - now
            )  # until then a read would prove nothing
        self._delayed.append((now + delay, flight, following))
        return None

    def _send(self, flight: TrackedRequest, request: Request) -> Request:
        # A fresh tuple, since a plan may hold the same request twice, and we know it by identity.
        request = request._replace()
        self._sent[id(request)] = flight, request
        return request

    def _after_write(
        self, flight: TrackedRequest, write: Write, result: Result, now: float
    ) -> Request | None:
        flight.result = result
        if result.outcome is Outcome.UNKNOWN:
            seconds = _LONGEST_REQUEST if result.may_commit_for is None else result.may_commit_for
            flight.may_commit_until = max(flight.may_commit_until, now + seconds)
            if result.may_commit_for is not None and now > flight.started_at + _LONGEST_RESENDING:
                return Read(write.kind, *write.key)
            # Its precondition lets it commit once at most, so ask again until we know.
            return write
        if result.outcome is Outcome.DONE:
            self._store_response(flight, write, result.body or {})
            return None
        if result.outcome is Outcome.REFUSED and now < flight.may_commit_until:
            return write  # this says nothing about the earlier attempt, which may yet commit
        overtaken = self.stored_version(object_id_of(write)) != flight.version_at_start
        if flight.was_unanswered or not (overtaken or result.outcome is Outcome.REFUSED):
            return Read(write.kind, *write.key)
        return None

    def _store_response(self, flight: TrackedRequest, write: Write, body: Obj) -> None:
        metadata = body.get("metadata") or {}
        lingers = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        gone = not lingers if metadata.get("deletionTimestamp") else write.verb == "delete"
        if not gone:
            self._take_in(write.kind, body)
        elif flight.version_at_start:
            self._store.remove(write.kind, write.key, flight.version_at_start[0])

    def _after_read(self, flight: TrackedRequest, read: Read, result: Result) -> Request | None:
        follows_write = isinstance(flight.original, Write)
        if result.outcome is Outcome.DONE and result.body is not None:
            for obj in [result.body] if read.name else result.body.get("items") or ():
                self._take_in(read.kind, obj)
        elif result.outcome is Outcome.NOT_FOUND:
            if flight.version_at_start:
                self._store.remove(*object_id_of(read), flight.version_at_start[0])
            result = Result(Outcome.DONE)
        elif flight.was_unanswered:
            return read
        if not follows_write:
            flight.result = result
        return None
