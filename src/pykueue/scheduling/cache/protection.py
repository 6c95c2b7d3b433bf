"""Which Workloads that have quota may not be preempted, and until when.

There are two kinds of protection:

- A Workload of a non-preemptible WorkloadPriorityClass is protected for ever. In return it is
  evaluated as if its ClusterQueue could not borrow.
- Any other is protected for the `min-run-time` of its own ClusterQueue, from its admission. While
  it has quota and is not yet admitted, that time counts from the quota reservation, so that an
  admission check which never answers cannot keep borrowed quota from its owner.

A Workload that is releasing its quota anyway has no protection, since preemptors must count on it.

Protection is part of a `Reservation`, and not a test against the clock. So the totals that foresee
failed searches (`preemption/reach.py`) leave protected usage out, and a search needs no clock. When
a protection ends, a timer has the reservation replaced, which requeues the tree as a release does.

For example, with a `min-run-time` of 30m, a Workload whose admission is stored as 10:00:00 is
protected until 10:30:01. The API drops fractions, so it may have been admitted at 10:00:00.9.
"""

from math import ceil, inf

from sortedcontainers import SortedList

from pykueue.api.records.workload import Workload
from pykueue.scheduling.cache.state import Reservation

FOR_EVER = inf


def end_of_min_run_time(workload: Workload, reserved_at: float, min_run_time: float) -> int:
    """Return the first whole second at which a Workload is sure to have run for that long."""
    return ceil((workload.running_since or reserved_at) + 1 + min_run_time)


class ProtectionTimers:
    """The ends of the protections that are not for ever."""

    def __init__(self) -> None:
        self._ends: SortedList[tuple[float, str]] = SortedList()

    def count(self, reservation: Reservation, sign: int) -> None:
        """Set (+1) or cancel (-1) the timer of a reservation, if it needs one."""
        if 0 < reservation.protected_until < FOR_EVER:
            timer = reservation.protected_until, reservation.info.uid
            (self._ends.add if sign > 0 else self._ends.remove)(timer)

    def next_end(self) -> float | None:
        return self._ends[0][0] if self._ends else None

    def first_ended(self, now: float) -> str | None:
        """Return the UID of a Workload whose protection has ended, if any has."""
        return self._ends[0][1] if self._ends and self._ends[0][0] <= now else None
