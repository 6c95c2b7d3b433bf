"""How long a task that keeps failing waits before it is tried again."""

from collections import OrderedDict
from typing import NamedTuple

from pykueue.engine.work_queue import WorkItem

_FIRST_DELAY = 0.25
_MAX_DELAY = 60.0
_FORGOTTEN_AFTER = 5 * _MAX_DELAY
# Many refusals pass unannounced, as when the API server takes 30 s to learn of a new kind. So past
# the first seconds, a delay is only a small part of the time that the trouble has lasted.
_BRIEF_DELAY = 2.0
_FRACTION_OF_STREAK = 1 / 8


class _FailureStreak(NamedTuple):
    failures: int
    first_at: float
    retry_at: float


class Backoff:
    def __init__(self) -> None:
        self._streaks: OrderedDict[WorkItem, _FailureStreak] = OrderedDict()

    def retry_at(self, item: WorkItem) -> float | None:
        """None unless its last try failed."""
        streak = self._streaks.get(item)
        return streak.retry_at if streak else None

    def succeeded(self, item: WorkItem) -> None:
        self._streaks.pop(item, None)

    def failed(self, item: WorkItem, now: float) -> float:
        """The moment to try again."""
        streaks = self._streaks
        while streaks and next(iter(streaks.values())).retry_at < now - _FORGOTTEN_AFTER:
            streaks.popitem(last=False)
        earlier, first_at, _ = streaks.pop(item, _FailureStreak(0, now, now))
        bound = max(_BRIEF_DELAY, (now - first_at) * _FRACTION_OF_STREAK)
        retry_at = now + min(_FIRST_DELAY * 2.0 ** min(earlier, 10), bound, _MAX_DELAY)
        streaks[item] = _FailureStreak(earlier + 1, first_at, retry_at)
        return retry_at
