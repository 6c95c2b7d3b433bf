"""Keeps the requests that someone's slow webhook holds up from taking the room of all others.

A webhook selects by kind and namespace, so that pair is the scope of a write. A request that has
had no answer for a second is slow. It then no longer counts as being in flight, for the writer's
limit or for the pacing of lazy writes. In return its scope gets a limit of its own, and the tasks
that want to write there wait their turn, without a connection.

With a webhook that holds each edit of a Job in namespace `a` for 10 s, 24 of those edits are in
flight at a time. Workloads in `a`, and Jobs anywhere else, are written as if it were not there.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from pykueue.api.kinds import AnyKind

WebhookScope: TypeAlias = tuple[AnyKind, str]
W = TypeVar("W", bound=Hashable)

SLOW_SECONDS = 1.0
# The API server keeps one of our seats for each of them, and all slow scopes share the second.
MAX_PER_SLOW_SCOPE, MAX_IN_ALL_SLOW_SCOPES = 24, 96


class RequestClass(Enum):
    URGENT = auto()
    DEFERRED = auto()
    EVENT = auto()


class _CountedRequest(NamedTuple):
    scope: WebhookScope | None  # None for a read, which passes no webhook
    request_class: RequestClass
    slow_at: float


class RequestLimits(Generic[W]):
    def __init__(self) -> None:
        self.max_per_slow_scope = MAX_PER_SLOW_SCOPE
        self.prompt: Counter[RequestClass] = Counter()  # those in flight that are not slow
        self._prompt: dict[Hashable, _CountedRequest] = {}  # the oldest first
        self._slow: dict[Hashable, _CountedRequest] = {}
        self._per_scope: dict[WebhookScope | None, int] = {}
        self._slow_per_scope: dict[WebhookScope | None, int] = {}
        self._waiting: dict[WebhookScope, dict[W, None]] = {}

    def add(
        self, key: Hashable, scope: WebhookScope | None, request_class: RequestClass, now: float
    ) -> None:
        self._prompt[key] = _CountedRequest(scope, request_class, now + SLOW_SECONDS)
        self.prompt[request_class] += 1
        _count(self._per_scope, scope, +1)

    def remove(self, key: Hashable) -> bool:
        """Whether it was slow."""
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
        """When the oldest request that is not slow will be."""
        return next((counted.slow_at for counted in self._prompt.values()), None)

    def pass_time(self, now: float) -> None:
        while (moment := self.next_slow()) is not None and moment <= now:
            key = next(iter(self._prompt))
            counted = self._slow[key] = self._prompt.pop(key)
            self.prompt[counted.request_class] -= 1
            _count(self._slow_per_scope, counted.scope, +1)

    def is_full(self, scope: WebhookScope) -> bool:
        return (scope in self._slow_per_scope or scope in self._waiting) and self._room(scope) <= 0

    def wait(self, scope: WebhookScope, waiter: W) -> None:
        self._waiting.setdefault(scope, {})[waiter] = None

    def has_ready_waiters(self) -> bool:
        return any(self._room(scope) > 0 for scope in self._waiting)

    def take_ready_waiters(self) -> Iterator[W]:
        """Those who have waited longest, as far as their scopes have room."""
        for scope, waiting in list(self._waiting.items()):
            for waiter in list(islice(waiting, max(0, self._room(scope)))):
                del waiting[waiter]
                yield waiter
            if not waiting:
                del self._waiting[scope]

    def _room(self, scope: WebhookScope) -> int:
        share = MAX_IN_ALL_SLOW_SCOPES // max(1, len(self._slow_per_scope), len(self._waiting))
        return max(1, min(self.max_per_slow_scope, share)) - self._per_scope.get(scope, 0)


def _count(counts: dict[WebhookScope | None, int], scope: WebhookScope | None, step: int) -> None:
    counts[scope] = counts.get(scope, 0) + step
    if not counts[scope]:
        del counts[scope]
