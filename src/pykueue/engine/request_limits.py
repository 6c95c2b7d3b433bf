"""Keeps someone's slow webhook from using up the connections that all other requests need.

The manager has only so many requests in flight at a time. If a third party's webhook takes 10 s for
each edit of a Job in one namespace, those edits would soon fill every connection, and nothing would
be admitted anywhere.

Webhooks mostly select by kind and namespace, so that pair is called the scope of a write. A request
is prompt at first, and becomes slow once it has been in flight for a second. A slow request no
longer counts against the manager's limit, nor does it delay deferred writes. In return, its scope
gets a limit of its own. Work items that want to write to a full scope wait here, in order and
without a connection. The limit applies for as long as the scope has a slow request or a waiting
item. Other scopes have no limit here.

In the example, the first edits turn slow after a second. From then on no new one starts while 24
are in flight. Workloads in that namespace, and Jobs in any other, are written as if the webhook
were not there. If 12 namespaces had such a webhook, they would share 96 requests, and get 8 each.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from pykueue.api.kinds import AnyKind

WebhookScope: TypeAlias = tuple[AnyKind, str]  # a kind and a namespace
W = TypeVar("W", bound=Hashable)

SLOW_SECONDS = 1.0
# A slow request still occupies one of our seats in API Priority and Fairness, so the slow scopes
# also share a total. Each of them may always have one request.
MAX_PER_SLOW_SCOPE, MAX_IN_ALL_SLOW_SCOPES = 24, 96


class RequestClass(Enum):
    """The classes of requests that `deferred_writes.py` needs to have counted apart."""

    URGENT = auto()
    DEFERRED = auto()
    EVENT = auto()


class _CountedRequest(NamedTuple):
    scope: WebhookScope | None  # None for a read, which passes no webhook
    request_class: RequestClass
    slow_at: float


class RequestLimits(Generic[W]):
    """Counts the requests in flight, and queues the waiters (of type `W`) of each full scope."""

    def __init__(self) -> None:
        self.max_per_slow_scope = MAX_PER_SLOW_SCOPE
        self.prompt: Counter[RequestClass] = Counter()  # how many prompt ones are in flight
        self._prompt: dict[Hashable, _CountedRequest] = {}  # the oldest first
        self._slow: dict[Hashable, _CountedRequest] = {}
        self._per_scope: dict[WebhookScope | None, int] = {}  # prompt and slow requests together
        self._slow_per_scope: dict[WebhookScope | None, int] = {}
        self._waiting: dict[WebhookScope, dict[W, None]] = {}

    def add(
        self, key: Hashable, scope: WebhookScope | None, request_class: RequestClass, now: float
    ) -> None:
        """Start counting a request. `key` is any value that identifies it for `remove`."""
        self._prompt[key] = _CountedRequest(scope, request_class, now + SLOW_SECONDS)
        self.prompt[request_class] += 1
        _count(self._per_scope, scope, +1)

    def remove(self, key: Hashable) -> bool:
        """Stop counting a request, and return whether it had become slow."""
        was_slow = key in self._slow
        if was_slow:
            counted = self._slow.pop(key)
            _count(self._slow_per_scope, counted.scope, -1)
        else:
            counted = self._prompt.pop(key)
            self.prompt[counted.request_class] -= 1
        _count(self._per_scope, counted.scope, -1)
        return was_slow

    def next_slow(self) -> float | None:
        """Return when the oldest prompt request will become slow, if there is one."""
        return next((counted.slow_at for counted in self._prompt.values()), None)

    def pass_time(self, now: float) -> None:
        """Mark as slow the requests that have been in flight for long enough."""
        while (moment := self.next_slow()) is not None and moment <= now:
            key = next(iter(self._prompt))
            counted = self._slow[key] = self._prompt.pop(key)
            self.prompt[counted.request_class] -= 1
            _count(self._slow_per_scope, counted.scope, +1)

    def is_full(self, scope: WebhookScope) -> bool:
        """Return whether a scope has a limit, and has reached it."""
        return (scope in self._slow_per_scope or scope in self._waiting) and self._room(scope) <= 0

    def wait(self, scope: WebhookScope, waiter: W) -> None:
        """Queue a waiter until a scope has room. One that is already queued keeps its place."""
        self._waiting.setdefault(scope, {})[waiter] = None

    def has_ready_waiters(self) -> bool:
        return any(self._room(scope) > 0 for scope in self._waiting)

    def take_ready_waiters(self) -> Iterator[W]:
        """Remove and yield the oldest waiters of each scope, as many as the scope has room for."""
        for scope, waiting in list(self._waiting.items()):
            for waiter in list(islice(waiting, max(0, self._room(scope)))):
                del waiting[waiter]
                yield waiter
            if not waiting:
                del self._waiting[scope]

    def _room(self, scope: WebhookScope) -> int:
        """Return how many more requests a limited scope may start. The number can be negative."""
        share = MAX_IN_ALL_SLOW_SCOPES // max(1, len(self._slow_per_scope), len(self._waiting))
        return max(1, min(self.max_per_slow_scope, share)) - self._per_scope.get(scope, 0)


def _count(counts: dict[WebhookScope | None, int], scope: WebhookScope | None, step: int) -> None:
    counts[scope] = counts.get(scope, 0) + step
    if not counts[scope]:
        del counts[scope]
