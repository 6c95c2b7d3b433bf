"""Requests in flight, each followed until the store shows what became of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    def had_unknown_outcome(self) -> bool:
        """It is a write that once got no answer, and so may have happened."""
        return self.may_commit_until > 0

    def note_unknown_outcome(self, may_commit_until: float) -> None:
        self.may_commit_until = max(self.may_commit_until, may_commit_until)


class _Resend(NamedTuple):
    at: float
    tracked: TrackedRequest
    request: Request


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
        self._resends: list[_Resend] = []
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
        request_class = RequestClass.DEFERRED if deferrable else RequestClass.URGENT
        self._limits.add(tracked, scope, request_class, now)
        return self._send(tracked, request)

    def next_resend(self) -> float | None:
        return min((resend.at for resend in self._resends), default=None)

    def take_resends(self, now: float, room: int) -> list[Request]:
        due = [resend for resend in self._resends if resend.at <= now][:room]
        for resend in due:
            self._resends.remove(resend)
        return [self._send(resend.tracked, resend.request) for resend in due]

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
        delay = 0.0
        if next_request is request:
            delay = min(_FIRST_DELAY * 2 ** min(tracked.repeats, 10), _MAX_DELAY)
            tracked.repeats += 1
        if tracked.result.outcome is Outcome.UNKNOWN and isinstance(next_request, Read):
            # We have stopped resending the write. A read proves nothing while it may still commit.
            delay = max(delay, tracked.may_commit_until - now)
        self._resends.append(_Resend(now + delay, tracked, next_request))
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
        read_back = Read(write.kind, *write.key)
        if result.outcome is Outcome.DONE:
            self._store_response(tracked, write, result.body or {})
            return None
        if result.outcome is Outcome.UNKNOWN:
            if result.may_commit_for is None:
                # No response came, so the attempt may even be on its way still.
                tracked.note_unknown_outcome(now + _MAX_REQUEST_SECONDS)
                return write
            tracked.note_unknown_outcome(now + result.may_commit_for)
            return read_back if now > tracked.started_at + _MAX_RESENDING_SECONDS else write
        if result.outcome is Outcome.REFUSED and now < tracked.may_commit_until:
            return write  # A refusal says nothing about the earlier attempt, which may yet commit.
        if tracked.had_unknown_outcome:
            return read_back  # No attempt can commit any more, but one may have.
        if result.outcome is Outcome.REFUSED:
            return None
        # A conflict or a 404 shows that the write was decided on a stale copy. Unless the watch has
        # replaced that copy by now, the reconciler would only ask for the same write again.
        is_stale = self.stored_version(object_id_of(write)) == tracked.version_at_start
        return read_back if is_stale else None

    def _store_response(self, tracked: TrackedRequest, write: Write, body: Obj) -> None:
        metadata = body.get("metadata") or {}
        if metadata.get("deletionTimestamp"):
            # Any write can end a deletion that has begun, by removing the last finalizer.
            is_gone = not (metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds"))
        else:
            is_gone = write.verb == "delete"
        if is_gone:
            self._remove_from_store(tracked)
        else:
            self._observe(write.kind, body)

    def _after_read(self, tracked: TrackedRequest, read: Read, result: Result) -> Request | None:
        if result.outcome is Outcome.DONE and result.body is not None:
            objects = [result.body] if read.name else (result.body.get("items") or ())
            for obj in objects:
                self._observe(read.kind, obj)
        elif result.outcome is Outcome.NOT_FOUND:
            self._remove_from_store(tracked)
            result = Result(Outcome.DONE)  # That the object is absent answers the question too.
        elif tracked.had_unknown_outcome:
            return read  # Only this read can tell whether the write was committed.
        if isinstance(tracked.original, Read):
            tracked.result = result
        return None

    def _remove_from_store(self, tracked: TrackedRequest) -> None:
        if tracked.version_at_start:
            uid, _ = tracked.version_at_start
            self._store.remove(*object_id_of(tracked.original), uid)
