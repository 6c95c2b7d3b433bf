"""The time by the API server's clock, which stamps every object that the engine reads.

A pod counts as stopped a while after its `deletionTimestamp`, so a node whose own clock runs ahead
would free quota under running pods. The manager therefore counts from the `Date` of the API
server's answers, and its own machine only measures the time that has passed since.

A `Date` of 12:00:07 was written between the request and its answer, during that second. Our time
stays as it is while it agrees with that, so with synchronised clocks nothing is adjusted. If it
disagrees, it moves to the earliest time that does agree, since late is the safe side. For the same
reason, of several API servers whose clocks differ, the one that is furthest behind wins.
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
    """Unlike the monotonic clock, Linux's boot time goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ClusterClock:
    def __init__(self) -> None:
        self._offset = time.time() - uptime()
        self._agreed_at = -math.inf
        self.on_step_back: Callable[[float], None] = lambda seconds: None

    def __call__(self) -> float:
        return uptime() + self._offset

    def observe_date(self, date: float, sent_at: float) -> None:
        """`sent_at` is the uptime at which the request was sent."""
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
