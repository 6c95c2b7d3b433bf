"""Sends the engine's requests, within the rate limit and only while the Lease is ours.

The writer has no queue. It says how many requests it can start (`capacity`), and starts a task for
each one that it is given. The engine keeps quota charged until it has the result of a write, so two
things matter most: every request gets exactly one result, and no result says more than is known.

    answer                                   outcome     was the write stored?
    2xx                                      DONE        yes
    404                                      NOT_FOUND   no
    409                                      CONFLICT    no
    another 4xx, or any error of a webhook   REFUSED     no
    none, 408, 5xx, or a garbled body        UNKNOWN     perhaps, or perhaps later

The writer sends a write again only if it knows that nothing was stored and that the cause will
pass: after a 429, after a 401 if there is a newer token, after the Lease's deadline stopped the
write before it left, or after our own short timeout interrupted a webhook. What follows any other
failure is the engine's decision.

Every write but an Event is fenced: it carries a timeout that ends before the Lease does (see
`lease_deadline.py`). The writer remembers until when each such write could be stored, so that a
manager that shuts down keeps the Lease for that long.

Capacity is the smaller of two limits. One is the token bucket of `clientConnection`. The other is
32 requests in flight, where a request that has waited for a second no longer counts, up to 256 in
all. Otherwise one slow webhook would take every connection.

For example, an admission meets a webhook that takes 20 s. After 1 s it stops counting towards the
32. After 11 s its timeout ends, and the API server reports that the webhook failed. The writer asks
for a longer Lease, sends the write again with 35 s, and reports DONE. The engine sees only that.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import structlog

from pykueue.api.kinds import EVENT, AnyKind
from pykueue.core.requests import Outcome, Read, Request, Result, Write
from pykueue.engine.request_limits import SLOW_SECONDS
from pykueue.manager.errors import ApiError
from pykueue.manager.event_loop import cancel_all
from pykueue.manager.kube.client import (
    APPLY_PATCH,
    JSON,
    MERGE_PATCH,
    READ_SECONDS,
    ApiClient,
    Reply,
    path_of,
)
from pykueue.manager.kube.credentials import Credentials
from pykueue.manager.kube.lease_deadline import (
    FULL_WRITE_SECONDS,
    USUAL_WRITE_SECONDS,
    LeaseDeadline,
)
from pykueue.manager.kube.pages import Page, Pager

# Slow requests do not count towards the first limit, but all count towards the second.
CONNECTIONS, MAX_CONNECTIONS = 32, 256
# A list has two pages in memory, so only a few lists go beyond a small first page at once.
FIRST_READ_OBJECTS, LONG_READS = 100, 4
DRAIN_SECONDS = 15  # well within the time that a pod is given to stop
ANSWER_MARGIN_SECONDS = 2  # for the server's own timeout to reach us
METHODS = {
    "create": ("POST", JSON),
    "patch": ("PATCH", MERGE_PATCH),
    "apply": ("PATCH", APPLY_PATCH),
    "delete": ("DELETE", JSON),
}

log = structlog.get_logger()


class TokenBucket:
    """A rate limit of `rate` requests a second, with bursts. A negative rate is no limit.

    Tokens may be overdrawn, as the engine can exceed its capacity a little. They are then paid back
    first.
    """

    def __init__(self, rate: float, burst: int, now: float) -> None:
        self._rate, self._burst = rate, max(burst, 1)
        self._tokens, self._counted_at = float(self._burst), now

    def available(self, now: float) -> float:
        """Refill the bucket for the time that has passed, and return its tokens."""
        if self._rate < 0:
            return math.inf
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate)
        self._counted_at = now
        return self._tokens

    def take(self) -> None:
        self._tokens -= 1

    def seconds_to_next(self, now: float) -> float:
        return max(0, 1 - self.available(now)) / abs(self._rate)


class _DeadlinePassed(Exception):
    """Too little of the Lease was left when the connection was ready, so nothing was sent."""


@dataclass(slots=True)
class _SentRequest:
    """A request in flight. Its moments are those of the monotonic clock."""

    request: Request
    at: float
    timeout: float = 0  # that of its latest attempt, or 0 if it is not fenced
    storable_until: float = 0  # the API server may store the latest attempt until then


# The request on which the current task works. A task that fetches a list's next page inherits it.
_being_sent: ContextVar[_SentRequest] = ContextVar("being_sent")


class Writer:
    """Sends requests concurrently, and calls `on_result` once for each.

    A list may be of any length, so its objects go to `on_page`, and its result has no items. An
    unexpected exception goes to `on_error`, which must end the manager.
    """

    def __init__(
        self,
        credentials: Credentials,
        deadline: LeaseDeadline,
        bucket: TokenBucket,
        on_result: Callable[[Request, Result], None],
        on_page: Callable[[AnyKind, Page], Awaitable[None]],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._api = ApiClient(credentials, before_send=self._check_deadline)
        self._deadline, self._bucket, self._on_result = deadline, bucket, on_result
        self._in_flight: dict[asyncio.Task[None] | None, _SentRequest] = {}
        self._unknown_storable_until = 0.0  # the latest such moment of all UNKNOWN writes
        self._on_page, self._on_error = on_page, on_error
        self._long_reads = asyncio.Semaphore(LONG_READS)

    def capacity(self) -> int:
        """Return how many more requests may start now."""
        tokens = self._bucket.available(time.monotonic())
        return max(0, int(min(self._free_connections(), tokens)))

    def seconds_until_capacity(self) -> float:
        """Return when to ask for `capacity` again, unless an answer frees a connection first."""
        if self._free_connections() <= 0:
            return SLOW_SECONDS / 4
        return self._bucket.seconds_to_next(time.monotonic())

    def send(self, request: Request) -> None:
        """Start a request in the background, whether or not there is capacity."""
        self._bucket.take()
        sent = _SentRequest(request, time.monotonic())
        self._in_flight[asyncio.create_task(self._run(sent))] = sent

    async def drain(self) -> float:
        """Wait a limited time for the fenced writes in flight, and then stop all writing.

        Return the seconds for which one of our writes could still be stored.
        """
        writes = [
            task for task, sent in self._in_flight.items() if task and _is_fenced(sent.request)
        ]
        if writes and self._deadline.valid:
            await asyncio.wait(writes, timeout=DRAIN_SECONDS)
        self._deadline.shorten()
        ends = [
            self._unknown_storable_until,
            *(sent.storable_until for sent in self._in_flight.values()),
        ]
        return max(0, max(ends) - time.monotonic())

    async def close(self) -> None:
        await cancel_all(filter(None, self._in_flight))
        await self._api.close()

    def _free_connections(self) -> int:
        slow_before = time.monotonic() - SLOW_SECONDS
        not_slow = sum(1 for sent in self._in_flight.values() if sent.at > slow_before)
        return min(CONNECTIONS - not_slow, MAX_CONNECTIONS - len(self._in_flight))

    def _check_deadline(self) -> None:
        """Stop the current task's request unless the Lease outlasts it.

        The session calls this between getting a connection and sending on it.
        """
        sent = _being_sent.get()
        if not self._deadline.begin_write(sent.timeout):
            raise _DeadlinePassed
        if sent.timeout:
            sent.storable_until = time.monotonic() + sent.timeout + ANSWER_MARGIN_SECONDS

    async def _run(self, sent: _SentRequest) -> None:
        _being_sent.set(sent)
        try:
            result = await self._result(sent)
            del self._in_flight[asyncio.current_task()]
            self._on_result(sent.request, result)
        except Exception as error:  # the engine would wait for this result for ever
            self._on_error(error)

    async def _result(self, sent: _SentRequest) -> Result:
        """Send a request as often as it takes to get a result for the engine."""
        while True:
            await self._deadline.wait_until_valid()
            try:
                if isinstance(sent.request, Read):
                    return await self._read(sent.request)
                if result := await self._attempt(sent, sent.request):
                    _log_write(sent.request, result)
                    return result
            except _DeadlinePassed:
                continue

    async def _read(self, request: Read) -> Result:
        if request.name:
            return await read(self._api, request)
        params = {"labelSelector": request.selector} if request.selector else {}
        pager = Pager(self._api, request.kind, request.namespace, params, READ_SECONDS)
        take = partial(self._on_page, request.kind)
        try:
            page = await pager.fetch(FIRST_READ_OBJECTS)
            async with self._long_reads if page.continue_token else nullcontext():
                await pager.read(page, take)
        except ApiError as error:
            return Result(_outcome_of(error), message=str(error))
        return Result(Outcome.DONE, {"items": []})

    async def _attempt(self, sent: _SentRequest, write: Write) -> Result | None:
        """Send a write once, and return its result, or None if it must be sent again."""
        if _is_fenced(write):
            sent.timeout = await self._deadline.write_timeout()
        timeout, began = sent.timeout or FULL_WRITE_SECONDS, time.monotonic()
        try:
            reply = await self._send_write(write, timeout)
        except TypeError as error:  # the body cannot be encoded, so nothing was sent
            return Result(Outcome.REFUSED, message=f"it cannot be written as JSON: {error}")
        if reply.status == 429 and not reply.rejected_by_webhook:
            await asyncio.sleep(reply.retry_after)
            return None
        result, now = result_of(reply), time.monotonic()
        if not _is_fenced(write):
            return result
        if now - began > 0.95 * min(timeout, USUAL_WRITE_SECONDS):
            self._deadline.note_slow_write()
            if reply.rejected_by_webhook and timeout < FULL_WRITE_SECONDS:
                return None  # our own timeout may have cut the webhook short
        if result.outcome is Outcome.UNKNOWN:
            self._unknown_storable_until = max(self._unknown_storable_until, sent.storable_until)
            # Only an answer proves that the API server's timeout has started. Without one, the
            # write may still be on its way.
            if reply.status:
                seconds = max(sent.storable_until - now, ANSWER_MARGIN_SECONDS)
                return result._replace(may_commit_for=seconds)
        return result

    async def _send_write(self, write: Write, timeout: float) -> Reply:
        method, content_type = METHODS[write.verb]
        namespace, name = write.key
        path = path_of(write.kind, namespace, "" if method == "POST" else name, write.subresource)
        params = {"timeout": f"{int(timeout * 1000)}ms"}
        if write.verb != "delete":
            # Looking for unknown fields makes the API server decode each body once more.
            params |= {"fieldManager": write.field_manager, "fieldValidation": "Ignore"}
        if write.verb == "apply":
            params["force"] = "true"
        return await self._api.send(
            method,
            path,
            write.body,
            params=params,
            content_type=content_type,
            timeout=timeout + ANSWER_MARGIN_SECONDS,
        )


def _is_fenced(request: Request) -> bool:
    """Return whether the request could do harm by being stored under another leader."""
    return isinstance(request, Write) and request.kind is not EVENT


async def read(api: ApiClient, request: Read) -> Result:
    """Read one object for the engine, waiting out any 429."""
    path = path_of(request.kind, request.namespace, request.name)
    return result_of(await api.send_retrying_429("GET", path))


def result_of(reply: Reply) -> Result:
    """Translate an HTTP reply into what it proves about the request."""
    try:
        return Result(Outcome.DONE, reply.json())
    except ApiError as error:
        outcome = Outcome.REFUSED if reply.rejected_by_webhook else _outcome_of(error)
        return Result(outcome, message=str(error))


def _outcome_of(error: ApiError) -> Outcome:
    if error.status in (0, 408) or error.status >= 500:
        return Outcome.UNKNOWN
    return {404: Outcome.NOT_FOUND, 409: Outcome.CONFLICT}.get(error.status, Outcome.REFUSED)


def _log_write(write: Write, result: Result) -> None:
    unknown = result.outcome is Outcome.UNKNOWN and _is_fenced(write)
    namespace, name = write.key
    report = log.warning if unknown else log.debug
    report(
        "A write may or may not have happened" if unknown else "Sent a write",
        verb=write.verb,
        kind=write.kind.name,
        namespace=namespace,
        name=name,
        subresource=write.subresource,
        outcome=result.outcome.value,
        error=result.message,
    )
