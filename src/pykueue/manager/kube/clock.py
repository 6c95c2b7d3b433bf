"""The time by the API server's clock, which the engine uses in place of this machine's.

The engine compares the present with timestamps that the API server wrote. For example, a pod counts
as stopped one grace period after its `deletionTimestamp`. On a node whose clock runs ahead, the
manager would release quota under pods that still run.

So the manager's time is the machine's uptime plus an offset, and the `Date` header of each
successful answer corrects the offset. A `Date` has whole seconds, and was written at some moment
between the request and its answer. It therefore gives a range of possible offsets:

- If our offset is in the range, it stays. With synchronised clocks nothing is ever adjusted.
- Otherwise it moves to the low end of the range, because it is safer to be late than early.
- For the same reason, of several API servers whose clocks differ, the one furthest behind wins. A
  step back is taken at once. A step forward of more than a second is taken only when no answer has
  agreed with our time for a minute.

For example, a request takes 0.2 s and its answer says 12:00:07. When the answer arrives, the true
time is between 12:00:07.0 and 12:00:08.2. A manager that thinks it is 12:00:07.6 changes nothing.
One that thinks it is 12:05:00 goes back to 12:00:07.0.
"""

import math
import time
from collections.abc import Callable

import structlog

# A step forward of more than the Date's resolution waits this long for a server that is behind.
DISAGREEMENT_SECONDS = 60
NOTABLE_SKEW_SECONDS = 5

log = structlog.get_logger()


def uptime() -> float:
    """Return the seconds since boot. Unlike the monotonic clock, this counts time in suspend.

    Only Linux has such a clock. Elsewhere this is the monotonic clock.
    """
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ClusterClock:
    """A callable that returns the API server's time, in seconds since the epoch."""

    def __init__(self) -> None:
        self._offset = time.time() - uptime()
        self._agreed_at = -math.inf  # the uptime of the last answer that was followed
        # This is called with the size of each step back.
        self.on_step_back: Callable[[float], None] = lambda seconds: None

    def __call__(self) -> float:
        return uptime() + self._offset

    def observe_date(self, date: float, sent_at: float) -> None:
        """Correct the clock by the `Date` of an answer whose request left at uptime `sent_at`."""
        now = uptime()
        least, most = date - now, date + 1 - sent_at
        step = 0.0 if least <= self._offset <= most else least - self._offset
        if step > 1 and now < self._agreed_at + DISAGREEMENT_SECONDS:
            return
        self._offset += step
        self._agreed_at = now
        if abs(step) > NOTABLE_SKEW_SECONDS:
            log.warning("Following the API server's clock, which differs", seconds=round(step))
        if step < 0:
            self.on_step_back(-step)
