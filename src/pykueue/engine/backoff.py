"""How long a work item that keeps failing waits before it is tried again.

The delay doubles from 0.25 s. Beyond 2 s it is at most an eighth of the time since the first
failure, and it never exceeds a minute. Plain doubling would be too slow, because many refusals end
without any watch event, as when the API server takes 30 s to learn of a new kind.
"""

from collections import OrderedDict
from typing import NamedTuple

from pykueue.core.turns import yield_point
from pykueue.engine.work_queue import WorkItem

_FIRST_DELAY = 0.25
_MAX_DELAY = 60.0
_FORGOTTEN_AFTER = 5 * _MAX_DELAY
_BRIEF_DELAY = 2.0
_FRACTION_OF_STREAK = 1 / 8


class _FailureStreak(NamedTuple):
    """The failures of one item since its last success."""

    failures: int
    first_at: float
    retry_at: float


class Backoff:
    """The retry times of the items that are failing. An item that stops retrying is forgotten."""

    def __init__(self) -> None:
        self._streaks: OrderedDict[WorkItem, _FailureStreak] = OrderedDict()

    def retry_at(self, item: WorkItem) -> float | None:
        """Return when an item is to be tried again, or None unless its last try failed."""
        streak = self._streaks.get(item)
        return streak.retry_at if streak else None

    def succeeded(self, item: WorkItem) -> None:
        self._streaks.pop(item, None)

    def failed(self, item: WorkItem, now: float) -> float:
        """Count a failure of an item, and return when to try it again."""
        streaks = self._streaks
        while streaks and next(iter(streaks.values())).retry_at < now - _FORGOTTEN_AFTER:
            streaks.popitem(last=False)
            yield_point()
        earlier, first_at, _ = streaks.pop(item, _FailureStreak(0, now, now))
        bound = max(_BRIEF_DELAY, (now - first_at) * _FRACTION_OF_STREAK)
        retry_at = now + min(_FIRST_DELAY * 2.0 ** min(earlier, 10), bound, _MAX_DELAY)
        streaks[item] = _FailureStreak(earlier + 1, first_at, retry_at)
        return retry_at
