"""Decides when the writes that only inform may go out.

A queue's counts, the message of a pending Workload and an Event each cost the API server about as
much as an admission does, and there are more of them. Sent at once, they would slow down
admissions, and many would be out of date a moment later. So they are deferred. A deferred status is
worked out afresh when it is due, so that many changes become one write.

The engine is idle when no urgent request is in flight, and for a short gap none has been answered
and no quota has been released. A slow request (see `request_limits.py`) is not counted. There are
two classes of deferred writes, statuses and Events, and each has a `DeferralPolicy` with its
limits. The oldest write of a class is due in either of two cases:

- The engine is idle, and the write has waited for `min_delay`. Then up to `idle_limit` of that
  class may be in flight.
- The write has waited for 2 s. Then it goes however busy the engine is, but only up to `busy_limit`
  may be in flight. If the API server is overloaded, which the mean latency of urgent requests
  shows, the wait is `max_delay` instead.

For example, 500 Workloads are admitted within one second, and their ClusterQueue's counts change
500 times. The status is written once, about 0.1 s after the last urgent request is answered. If
admissions go on for a minute, it is written about every 2 s, or every 10 s while the API server
takes over 40 ms for each.
"""

from typing import NamedTuple

# The idle gap is a multiple of the mean latency, within bounds in seconds, because a slow API
# server leaves gaps of a few responses even in the middle of a burst of work.
_MIN_IDLE_GAP, _MAX_IDLE_GAP = 0.1, 1.0
_RESPONSES_PER_IDLE_GAP = 8
USUAL_DELAY = 2.0  # the wait while the engine is busy, unless the API server is overloaded
_OVERLOADED_LATENCY = 0.04  # An API server with time to spare takes a quarter of this.
_LATENCY_WEIGHT = 0.01  # It is so small that a handful of slow responses is no overload.


class DeferralPolicy(NamedTuple):
    """How long one class of deferred writes waits, and how many of them may be in flight."""

    min_delay: float  # the wait even if the engine is idle
    max_delay: float  # the wait while the engine is busy and the API server is overloaded
    busy_limit: int
    idle_limit: int  # low enough that new urgent work finds the API server responsive


STATUS = DeferralPolicy(min_delay=0.1, max_delay=10.0, busy_limit=1, idle_limit=8)
EVENTS = DeferralPolicy(min_delay=0.0, max_delay=60.0, busy_limit=4, idle_limit=24)


class Throttle:
    """Allows something once in each interval."""

    def __init__(self, interval: float) -> None:
        self._interval, self._next = interval, 0.0

    def take(self, now: float) -> bool:
        """Return True, and begin a new interval, if the last interval is over."""
        due = now >= self._next
        if due:
            self._next = now + self._interval
        return due


class DeferredWrites:
    """Tracks how busy the engine and the API server are. It stores no writes itself."""

    def __init__(self) -> None:
        self._idle_from = 0.0
        self._burst_ends_at = 0.0
        self._mean_latency = 0.0  # a moving average over the urgent requests of this burst

    def note_urgent_response(self, started_at: float, now: float) -> None:
        """Take note that an urgent request is over, and of how long it took."""
        if started_at > self._burst_ends_at:
            self._mean_latency = 0.0  # This is a new burst, so forget the latency of the last.
        self._mean_latency += (now - started_at - self._mean_latency) * _LATENCY_WEIGHT
        self.note_activity(now)
        self._burst_ends_at = self._idle_from + _MAX_IDLE_GAP

    def note_activity(self, now: float) -> None:
        """Take note of urgent activity, so that the engine is not idle until a gap has passed."""
        gap = _RESPONSES_PER_IDLE_GAP * self._mean_latency
        self._idle_from = now + min(max(gap, _MIN_IDLE_GAP), _MAX_IDLE_GAP)

    def due_at(
        self, policy: DeferralPolicy, since: float | None, in_flight: int, urgent: int
    ) -> float | None:
        """Return when the oldest write of a class is due, or None if none waits or may be started.

        That write has waited from `since`. `in_flight` counts the requests of its own class, and
        `urgent` the urgent ones.
        """
        if since is None:
            return None
        moments = []
        if in_flight < policy.busy_limit:
            overloaded = self._mean_latency > _OVERLOADED_LATENCY
            moments.append(since + (policy.max_delay if overloaded else USUAL_DELAY))
        if in_flight < policy.idle_limit and not urgent:
            moments.append(max(since + policy.min_delay, self._idle_from))
        return min(moments, default=None)
