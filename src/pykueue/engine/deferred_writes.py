"""When writes that only inform may go out.

They cost the API server as much as an admission does, so they wait for a lull, in which many
changes to one status also become one write. Without a lull they trickle, so none waits for ever.
"""

from typing import NamedTuple

_MIN_IDLE_GAP, _MAX_IDLE_GAP = 0.1, 1.0  # with no urgent request, and no quota coming back
_RESPONSES_PER_IDLE_GAP = 8  # a slow server leaves gaps of a few answers in the midst of work
USUAL_DELAY = 2.0  # after this a write goes without a lull, unless the API server is strained
_OVERLOADED_LATENCY = 0.04  # one with time to spare takes a quarter of this
_LATENCY_WEIGHT = 0.01  # a handful of slow answers is no strain


class DeferralPolicy(NamedTuple):
    min_delay: float
    max_delay: float  # after this it goes even to a strained API server
    busy_limit: int  # how many may be in flight without a lull
    idle_limit: int  # and in a lull: few enough that urgent work finds the server responsive


STATUS = DeferralPolicy(min_delay=0.1, max_delay=10.0, busy_limit=1, idle_limit=8)
EVENTS = DeferralPolicy(min_delay=0.0, max_delay=60.0, busy_limit=4, idle_limit=24)


class Throttle:
    """Grants one turn in each interval."""

    def __init__(self, interval: float) -> None:
        self._interval, self._next = interval, 0.0

    def take(self, now: float) -> bool:
        due = now >= self._next
        if due:
            self._next = now + self._interval
        return due


class DeferredWrites:
    def __init__(self) -> None:
        self._idle_from = 0.0
        self._burst_ends_at = 0.0
        self._mean_latency = 0.0

    def note_urgent_response(self, started_at: float, now: float) -> None:
        if started_at > self._burst_ends_at:
            self._mean_latency = 0.0  # this is new work
        self._mean_latency += (now - started_at - self._mean_latency) * _LATENCY_WEIGHT
        self.note_activity(now)
        self._burst_ends_at = self._idle_from + _MAX_IDLE_GAP

    def note_activity(self, now: float) -> None:
        gap = _RESPONSES_PER_IDLE_GAP * self._mean_latency
        self._idle_from = now + min(max(gap, _MIN_IDLE_GAP), _MAX_IDLE_GAP)

    def due_at(
        self, policy: DeferralPolicy, since: float | None, in_flight: int, urgent: int
    ) -> float | None:
        """When the oldest write of a class is due, given its own and the urgent ones in flight."""
        if since is None:
            return None
        moments = []
        if in_flight < policy.busy_limit:
            overloaded = self._mean_latency > _OVERLOADED_LATENCY
            moments.append(since + (policy.max_delay if overloaded else USUAL_DELAY))
        if in_flight < policy.idle_limit and not urgent:
            moments.append(max(since + policy.min_delay, self._idle_from))
        return min(moments, default=None)
