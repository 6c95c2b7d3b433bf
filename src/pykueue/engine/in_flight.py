"""Follows each request to the API server until the store shows what became of it.

The problem is a write that times out. It may have been committed, it may never be, or it may be
committed some seconds from now. Suppose that the write reserves quota for a Workload. If we took
the timeout for a failure and gave the quota to another Workload, and the first write then
committed, the queue would be overbooked.

So a request is "in flight" for longer than one HTTP call. It stays in flight through any number of
attempts and follow-up reads, and is "over" only when both of these are true:

- No attempt at it can commit any more.
- If an attempt did commit, the store (the engine's cache of watched objects) shows that.

Only then does the caller, `Runner`, hear of it. Until then the runner starts no other write to the
same object, does not reconcile the same key again, and leaves any scheduling decision in the write
charged against quota. This module does no I/O: its methods return the requests to send, and are
given the results.

Resending is safe because every write has a precondition: the `resourceVersion` that it was decided
on or, for a create, a fixed name. However many copies are sent, at most one commits. For the same
reason a conflict or a 404 is conclusive. It shows that the precondition is no longer met, so all
earlier copies that are still on their way will fail too. (A late create can succeed if the name has
become free again. That grants no quota, and the new object is reconciled like any other.) A
refusal, such as a webhook's denial, is not conclusive: it concerns only the copy that was refused.

An attempt ends as DONE, CONFLICT (409), NOT_FOUND (404), REFUSED (any other answer that shows that
this attempt committed nothing) or UNKNOWN (a timeout, a lost connection, or a 5xx that no webhook
caused). An UNKNOWN attempt may commit until a deadline. After a 5xx the sender knows it from the
timeout that it gave the API server, and puts it in `may_commit_for`. With no response at all that
field is None, and the deadline is taken to be 60 s later. For a write, this is what follows:

    Outcome      Circumstances                                 What follows
    -----------  --------------------------------------------  -------------------------------
    DONE                                                       Store the response. Over.

    UNKNOWN      no response came at all                       Resend, without a time limit.
                 a 5xx, up to 30 s after the first attempt     Resend.
                 a 5xx, later than that                        Wait until no attempt can
                                                               commit, then read the object.

    REFUSED      no attempt was UNKNOWN                        Over.
                 one was, and it may still commit              Resend.
                 one was, and its deadline has passed          Read the object.

    CONFLICT or  some attempt was UNKNOWN                      Read the object.
    NOT_FOUND    none was, and the store has a newer version   Over.
                 none was, and the store's is still the same   Read the object, as it is stale.

After such a read the write is over. If the read fails, it is repeated until it succeeds, but only
if some attempt at the write was UNKNOWN. Otherwise we know that nothing was committed, and the
write is over all the same. A read that a reconciler itself asked for is tried only once.

For example, the store has a Workload at version 7, and we write its admission:

    apply on version 7   UNKNOWN    It timed out, but was in fact committed as version 8.
    the same again       CONFLICT   Version 7 is gone, through our write or another's.
    read the Workload    DONE       Version 8, with the admission, goes into the store.

Now the write is over. Its result is that of the last attempt, here CONFLICT, even though it took
effect. We never find out whose write made version 8, and need not: the reconciler and the scheduler
go on from what the store shows.

Several reads of lists may share one request (see `shared_lists.py`). All are over when that is.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.core.requests import Outcome, Read, Request, Result, Write
from pykueue.core.turns import yielding
from pykueue.core.view import ObjectId
from pykueue.engine.request_limits import RequestClass, RequestLimits, WebhookScope
from pykueue.engine.shared_lists import SharedLists
from pykueue.engine.store import Store
from pykueue.engine.work_queue import WorkItem

# The delay before a request is repeated doubles each time, between these bounds in seconds.
_FIRST_DELAY = 0.05
_MAX_DELAY = 5.0
_MAX_REQUEST_SECONDS = 60.0  # The API server gives up on any request by then.
# A write that still gets a 5xx after this long is not resent again. Otherwise a webhook that makes
# the API server time out on every attempt would keep its reconciler from doing anything else.
_MAX_RESENDING_SECONDS = 30.0


@dataclass(slots=True, eq=False)
class TrackedRequest:
    """One request, with what is known after all the attempts and reads made for it.

    A request comes from a `Plan`, which is what one call of a reconciler returns.
    """

    item: WorkItem  # the controller and the key whose plan had the request
    original: Request
    deferrable: bool  # It is not urgent, as with a queue's status or a pending reason.
    started_at: float
    # The UID and version of the object as the store had it when the request was started.
    version_at_start: tuple[str, int] | None
    # The result of the latest attempt at `original`. A read that follows a write leaves it alone.
    result: Result = Result(Outcome.UNKNOWN)  # noqa: RUF009 - it is immutable
    # The last moment at which an UNKNOWN attempt can commit. It is 0 if there was no such attempt.
    may_commit_until: float = 0
    repeats: int = 0  # how often a request was sent again, which sets the next delay
    sharers: Sequence["TrackedRequest"] = ()  # other reads that the answer to this list serves
    was_slow: bool = False  # It took so long that a slow webhook is suspected. Set at its end.

    @property
    def had_unknown_outcome(self) -> bool:
        """Whether some attempt at this write ended as UNKNOWN, and so may have committed."""
        return self.may_commit_until > 0

    def note_unknown_outcome(self, may_commit_until: float) -> None:
        self.may_commit_until = max(self.may_commit_until, may_commit_until)


class _Resend(NamedTuple):
    """A request that is to be sent at a given time: a repeat, or the read that follows a write."""

    at: float
    tracked: TrackedRequest
    request: Request


def object_id_of(request: Request) -> ObjectId:
    """Return the object that a request is about. For a read of a list, the name is empty."""
    key = request.key if isinstance(request, Write) else (request.namespace, request.name)
    return request.kind, key


def scope_of(write: Write) -> WebhookScope:
    """Return the kind and namespace of a write, by which webhooks select it."""
    return write.kind, write.key[0]


class InFlight:
    """The requests that have been started and are not yet over.

    `observe` parses an object and puts it into the store. `limits` counts each request from its
    start until it is over.
    """

    def __init__(
        self, store: Store, observe: Callable[[AnyKind, Obj], None], limits: RequestLimits[Any]
    ) -> None:
        self._store, self._observe, self._limits = store, observe, limits
        # The attempts that await a result, by their `id()`. Keeping each one keeps its id unique.
        self._sent: dict[int, tuple[TrackedRequest, Request]] = {}
        self._resends: list[_Resend] = []
        self._being_written: set[ObjectId] = set()
        self._lists: SharedLists[TrackedRequest] = SharedLists()

    def has_write(self, object_id: ObjectId) -> bool:
        """Return whether a write to an object is in flight."""
        return object_id in self._being_written

    def being_written(self) -> Collection[ObjectId]:
        """Return the objects that have a write in flight."""
        return self._being_written

    def stored_version(self, object_id: ObjectId) -> tuple[str, int] | None:
        """Return the UID and `resourceVersion` of an object, or None if the store lacks it."""
        record = self._store.get(*object_id)
        return (record.meta.uid, record.meta.resource_version) if record else None

    def start_write(self, item: WorkItem, write: Write, deferrable: bool, now: float) -> Request:
        """Begin to track a write, and return the copy of it that is to be sent.

        The caller must have checked that `has_write` is false for its object.
        """
        self._being_written.add(object_id_of(write))
        return self._send(self._track(item, write, deferrable, now), write)

    def start_reads(
        self, item: WorkItem, reads: Sequence[Read], deferrable: bool, now: float
    ) -> list[Request]:
        """Begin to track reads, and return copies of those that are to be sent now."""
        requests = []
        for read in reads:
            tracked = self._track(item, read, deferrable, now)
            if read.name or self._lists.start(read, tracked):
                requests.append(self._send(tracked, read))
        return requests

    def _track(
        self, item: WorkItem, request: Request, deferrable: bool, now: float
    ) -> TrackedRequest:
        version = self.stored_version(object_id_of(request))
        tracked = TrackedRequest(item, request, deferrable, now, version)
        scope = scope_of(request) if isinstance(request, Write) else None
        request_class = RequestClass.DEFERRED if deferrable else RequestClass.URGENT
        self._limits.add(tracked, scope, request_class, now)
        return tracked

    def next_resend(self) -> float | None:
        """Return when the next repeat or follow-up read is due, if there is one."""
        return min((resend.at for resend in self._resends), default=None)

    def take_resends(self, now: float, room: int) -> list[Request]:
        """Return up to `room` of the repeats and follow-up reads that are due, to be sent now."""
        due = [resend for resend in self._resends if resend.at <= now][:room]
        for resend in due:
            self._resends.remove(resend)
        return [self._send(resend.tracked, resend.request) for resend in due]

    def handle_result(self, request: Request, result: Result, now: float) -> list[TrackedRequest]:
        """Take in the result of one attempt, and return the tracked requests that are now over.

        What has to be sent next is scheduled for `take_resends`.
        """
        tracked, _ = self._sent.pop(id(request))
        if isinstance(request, Write):
            next_request = self._after_write(tracked, request, result, now)
        else:
            next_request = self._after_read(tracked, request, result)
        if next_request is None:
            return self._end(tracked, now)
        delay = 0.0
        if next_request is request:  # The same request is to be repeated.
            delay = min(_FIRST_DELAY * 2 ** min(tracked.repeats, 10), _MAX_DELAY)
            tracked.repeats += 1
        if tracked.result.outcome is Outcome.UNKNOWN and isinstance(next_request, Read):
            # We have stopped resending the write. A read proves nothing while it may still commit.
            delay = max(delay, tracked.may_commit_until - now)
        self._resends.append(_Resend(now + delay, tracked, next_request))
        return []

    def _end(self, tracked: TrackedRequest, now: float) -> list[TrackedRequest]:
        """Stop tracking a request and those that shared it, and return them all."""
        request = tracked.original
        if isinstance(request, Write):
            self._being_written.discard(object_id_of(request))
        elif not request.name and (following := self._lists.end(request)):
            read, (first, *others) = following
            first.sharers = others
            self._resends.append(_Resend(now, first, read))
        over = [tracked, *tracked.sharers]
        for each in yielding(over):
            each.result, each.was_slow = tracked.result, self._limits.remove(each)
        return over

    def _send(self, tracked: TrackedRequest, request: Request) -> Request:
        """Return a copy of a request, registered so that its result finds the way to `tracked`."""
        # Results are matched by identity, and the same tuple may be in flight twice, so copy it.
        request = request._replace()
        self._sent[id(request)] = tracked, request
        return request

    def _after_write(
        self, tracked: TrackedRequest, write: Write, result: Result, now: float
    ) -> Request | None:
        """Return what to send after this result of a write, or None if the write is over."""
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
            # `handle_result` delays this read until no attempt can commit.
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
        """Bring the store up to date with a successful write, without waiting for the watch."""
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
        """Store what a read found. Return the read if it must be repeated, and otherwise None."""
        if result.outcome is Outcome.DONE and result.body is not None:
            objects = [result.body] if read.name else (result.body.get("items") or ())
            for obj in objects:
                self._observe(read.kind, obj)
        elif result.outcome is Outcome.NOT_FOUND:
            self._remove_from_store(tracked)
            result = Result(Outcome.DONE)  # That the object is absent answers the question too.
        elif tracked.had_unknown_outcome:
            return read  # The write may have been committed, and the store must show that.
        if isinstance(tracked.original, Read):
            tracked.result = result
        return None

    def _remove_from_store(self, tracked: TrackedRequest) -> None:
        """Remove the object that the request was about, but not a newer one with the same name."""
        if tracked.version_at_start:
            uid, _ = tracked.version_at_start
            self._store.remove(*object_id_of(tracked.original), uid)
