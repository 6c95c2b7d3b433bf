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
_MAX_DELAY = 5.0
_MAX_REQUEST_SECONDS = 60.0  # the API server gives up on any request by then
# A write that meets only errors for this long is given up, so that its task can decide again.
_MAX_RESENDING_SECONDS = 30.0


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
    repeats: int = 0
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
        self, store: Store, observe: Callable[[AnyKind, Obj], None], limits: RequestLimits[Any]
    ) -> None:
        self._store, self._observe, self._limits = store, observe, limits
        self._sent: dict[int, tuple[TrackedRequest, Request]] = {}
        self._delayed: list[tuple[float, TrackedRequest, Request]] = []
        self._being_written: set[ObjectId] = set()

    def has_write(self, object_id: ObjectId) -> bool:
        return object_id in self._being_written

    def stored_version(self, object_id: ObjectId) -> tuple[str, int] | None:
        record = self._store.get(*object_id)
        return (record.meta.uid, record.meta.resource_version) if record else None

    def start(self, item: WorkItem, request: Request, deferrable: bool, now: float) -> Request:
        object_id, scope = object_id_of(request), None
        if isinstance(request, Write):
            self._being_written.add(object_id)
            scope = scope_of(request)
        tracked = TrackedRequest(item, request, deferrable, now, self.stored_version(object_id))
        self._limits.add(
            tracked, scope, RequestClass.DEFERRED if deferrable else RequestClass.URGENT, now
        )
        return self._send(tracked, request)

    def next_resend(self) -> float | None:
        return min((moment for moment, _, _ in self._delayed), default=None)

    def take_resends(self, now: float, room: int) -> list[Request]:
        due = [entry for entry in self._delayed if entry[0] <= now][:room]
        for entry in due:
            self._delayed.remove(entry)
        return [self._send(tracked, request) for _, tracked, request in due]

    def handle_result(self, request: Request, result: Result, now: float) -> TrackedRequest | None:
        """The flight, if it is over."""
        tracked, _ = self._sent.pop(id(request))
        if isinstance(request, Write):
            next_request = self._after_write(tracked, request, result, now)
        else:
            next_request = self._after_read(tracked, request, result)
        if next_request is None:
            if isinstance(tracked.original, Write):
                self._being_written.discard(object_id_of(tracked.original))
            tracked.was_slow = self._limits.remove(tracked)
            return tracked
        repeated = next_request is request
        delay = min(_FIRST_DELAY * 2 ** min(tracked.repeats, 10), _MAX_DELAY) if repeated else 0
        tracked.repeats += repeated
        if tracked.result.outcome is Outcome.UNKNOWN and isinstance(next_request, Read):
            delay = max(
                delay, tracked.may_commit_until - now
            )  # until then a read would prove nothing
        self._delayed.append((now + delay, tracked, next_request))
        return None

    def _send(self, tracked: TrackedRequest, request: Request) -> Request:
        # A fresh tuple, since a plan may hold the same request twice, and we know it by identity.
        request = request._replace()
        self._sent[id(request)] = tracked, request
        return request

    def _after_write(
        self, tracked: TrackedRequest, write: Write, result: Result, now: float
    ) -> Request | None:
        tracked.result = result
        if result.outcome is Outcome.UNKNOWN:
            seconds = (
                _MAX_REQUEST_SECONDS if result.may_commit_for is None else result.may_commit_for
            )
            tracked.may_commit_until = max(tracked.may_commit_until, now + seconds)
            if (
                result.may_commit_for is not None
                and now > tracked.started_at + _MAX_RESENDING_SECONDS
            ):
                return Read(write.kind, *write.key)
            # Its precondition lets it commit once at most, so ask again until we know.
            return write
        if result.outcome is Outcome.DONE:
            self._store_response(tracked, write, result.body or {})
            return None
        if result.outcome is Outcome.REFUSED and now < tracked.may_commit_until:
            return write  # this says nothing about the earlier attempt, which may yet commit
        store_has_changed = self.stored_version(object_id_of(write)) != tracked.version_at_start
        if tracked.was_unanswered or not (store_has_changed or result.outcome is Outcome.REFUSED):
            return Read(write.kind, *write.key)
        return None

    def _store_response(self, tracked: TrackedRequest, write: Write, body: Obj) -> None:
        metadata = body.get("metadata") or {}
        still_exists = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        gone = not still_exists if metadata.get("deletionTimestamp") else write.verb == "delete"
        if not gone:
            self._observe(write.kind, body)
        elif tracked.version_at_start:
            self._store.remove(write.kind, write.key, tracked.version_at_start[0])

    def _after_read(self, tracked: TrackedRequest, read: Read, result: Result) -> Request | None:
        follows_write = isinstance(tracked.original, Write)
        if result.outcome is Outcome.DONE and result.body is not None:
            for obj in [result.body] if read.name else result.body.get("items") or ():
                self._observe(read.kind, obj)
        elif result.outcome is Outcome.NOT_FOUND:
            if tracked.version_at_start:
                self._store.remove(*object_id_of(read), tracked.version_at_start[0])
            result = Result(Outcome.DONE)
        elif tracked.was_unanswered:
            return read
        if not follows_write:
            tracked.result = result
        return None
