"""How long a task that keeps failing waits before it is tried again."""

from collections import OrderedDict
from typing import NamedTuple

from pykueue.engine.work_queue import WorkItem

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 60.0
_FORGOTTEN_AFTER = 5 * _LONGEST_DELAY
# Many refusals pass unannounced, as when the API server takes 30 s to learn of a new kind. So past
# the first seconds, a delay is only a small part of the time that the trouble has lasted.
_BRIEF_DELAY = 2.0
_PART_OF_THE_TROUBLE = 1 / 8


class _Trouble(NamedTuple):
    failures: int
    first_at: float
    retry_at: float


class Backoff:
    def __init__(self) -> None:
        self._troubles: OrderedDict[WorkItem, _Trouble] = OrderedDict()

    def retry_at(self, task: WorkItem) -> float | None:
        """None unless its last try failed."""
        trouble = self._troubles.get(task)
        return trouble.retry_at if trouble else None

    def succeeded(self, task: WorkItem) -> None:
        self._troubles.pop(task, None)

    def failed(self, task: WorkItem, now: float) -> float:
        """The moment to try again."""
        troubles = self._troubles
        while troubles and next(iter(troubles.values())).retry_at < now - _FORGOTTEN_AFTER:
            troubles.popitem(last=False)
        earlier, first_at, _ = troubles.pop(task, _Trouble(0, now, now))
        bound = max(_BRIEF_DELAY, (now - first_at) * _PART_OF_THE_TROUBLE)
        retry_at = now + min(_FIRST_DELAY * 2.0 ** min(earlier, 10), bound, _LONGEST_DELAY)
        troubles[task] = _Trouble(earlier + 1, first_at, retry_at)
        return retry_at
