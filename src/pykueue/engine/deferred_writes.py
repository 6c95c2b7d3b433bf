"""When writes that only inform may go out.

They cost the API server as much as an admission does, so they wait for a lull, in which many
changes to one status also become one write. Without a lull they trickle, so none waits for ever.
"""

from typing import NamedTuple

_SHORTEST_LULL, _LONGEST_LULL = 0.1, 1.0  # with no urgent request, and no quota coming back
_ANSWERS_IN_A_LULL = 8  # a slow server leaves gaps of a few answers in the midst of work
USUAL_DELAY = 2.0  # after this a write goes without a lull, unless the API server is strained
_STRAINED_ANSWER = 0.04  # one with time to spare takes a quarter of this
_WEIGHT_OF_AN_ANSWER = 0.01  # a handful of slow answers is no strain


class DeferralPolicy(NamedTuple):
    min_delay: float
    max_delay: float  # after this it goes even to a strained API server
    busy_limit: int  # how many may be in flight without a lull
    idle_limit: int  # and in a lull: few enough that urgent work finds the server responsive


STATUS = DeferralPolicy(0.1, 10.0, 1, 8)
EVENTS = DeferralPolicy(0.0, 60.0, 4, 24)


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
        self._lull_from = 0.0
        self._run_ends_at = 0.0
        self._usual_answer = 0.0

    def note_urgent_response(self, asked_at: float, now: float) -> None:
        if asked_at > self._run_ends_at:
            self._usual_answer = 0.0  # this is new work
        self._usual_answer += (now - asked_at - self._usual_answer) * _WEIGHT_OF_AN_ANSWER
        self.note_activity(now)
        self._run_ends_at = self._lull_from + _LONGEST_LULL

    def note_activity(self, now: float) -> None:
        lull = _ANSWERS_IN_A_LULL * self._usual_answer
        self._lull_from = now + min(max(lull, _SHORTEST_LULL), _LONGEST_LULL)

    def due_at(
        self, patience: DeferralPolicy, since: float | None, in_flight: int, urgent: int
    ) -> float | None:
        """When the oldest write of a class is due, given its own and the urgent ones in flight."""
        moments = []
        if since is not None and in_flight < patience.busy_limit:
            strained = self._usual_answer > _STRAINED_ANSWER
            moments.append(since + (patience.max_delay if strained else USUAL_DELAY))
        if since is not None and in_flight < patience.idle_limit and not urgent:
            moments.append(max(since + patience.min_delay, self._lull_from))
        return min(moments, default=None)
