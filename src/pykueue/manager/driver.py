"""The loop that runs the engine on the leader, and hands its requests to the writer.

The engine does nothing by itself. Watch events and the results of requests only update its state
and fill its work queue. It decides when `Engine.advance` is called, and this loop is the only
caller in the manager.

There is no queue of writes between the engine and the API server. The loop asks the writer how many
requests it could start now, and tells the engine to stop at about that many. A write is thus
decided from the latest state just before it is sent, and an admission never waits behind a thousand
status updates that were decided earlier.

For example, with 1,000 Workloads to admit and capacity for 32 requests, the loop sends 32 and
sleeps. Each answer frees a connection and sets `changed`, the event that wakes the loop, and the
loop asks for the next request.

A cycle goes ahead of other work, and nearly any event makes another due. Where a cycle takes a
second, as it can in a cohort of a thousand queues, jobs would then be started and watches read only
in the gaps. So a long cycle is followed by a pause of the same length in which no cycle begins. The
pause ends early once there is nothing else to do.

The loop keeps three rules:

- An `advance` begins only while the Lease allows writes. It may take many turns of the event loop
  (`shared_engine.py`), so the writer checks the Lease again before it sends.
- The time and the capacity are read when the call begins, and not when it joins the line. Capacity
  can only grow during the call, as nobody else sends.
- `changed` is cleared when the call begins, so no event that is observed afterwards is missed.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from pykueue.core.requests import Request
from pykueue.manager.event_loop import wait_for_event, yield_to_loop
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from pykueue.manager.kube.writer import Writer
from pykueue.manager.shared_engine import SharedEngine

# An `advance` begins no more work after this long. Its requests and all watch events wait for it.
ADVANCE_SECONDS = 0.05
LONG_SECONDS = 2 * ADVANCE_SECONDS  # Only a long cycle makes an `advance` take this long.
QUIET_SECONDS = 0.01  # If no event or answer comes for this long, the watches have caught up.


class _Round(NamedTuple):
    """What to do after one call of the engine."""

    requests: list[Request]
    has_work: bool
    wake_at: float | None = None
    is_paused: bool = False


async def drive(
    shared: SharedEngine,
    writer: Writer,
    deadline: LeaseDeadline,
    changed: asyncio.Event,
    clock: Callable[[], float],
) -> None:
    """Run the engine until cancelled. Whoever tells the engine something must set `changed`."""
    engine = shared.engine
    paused_until = 0.0

    def advance() -> _Round:
        nonlocal paused_until
        if not deadline.valid:
            return _Round([], has_work=True)
        changed.clear()
        began = time.monotonic()
        may_schedule = began >= paused_until
        requests = engine.advance(
            clock(),
            writer.capacity(),
            lambda: time.monotonic() > began + ADVANCE_SECONDS,
            may_schedule=may_schedule,
        )
        if may_schedule and (seconds := time.monotonic() - began) > LONG_SECONDS:
            paused_until, may_schedule = began + 2 * seconds, False
        if engine.has_work(clock(), may_schedule=may_schedule):
            return _Round(requests, has_work=True)
        wake_at = engine.next_wake() if may_schedule else None
        return _Round(requests, has_work=False, wake_at=wake_at, is_paused=not may_schedule)

    while True:
        await deadline.wait_until_valid()
        if not writer.capacity():
            changed.clear()
            await wait_for_event(changed, writer.seconds_until_capacity())
            continue
        requests, has_work, wake_at, is_paused = await shared.call(advance)
        for request in requests:
            writer.send(request)
        if has_work:
            await yield_to_loop()
        elif is_paused:
            await wait_for_event(changed, QUIET_SECONDS)
            if not changed.is_set():
                paused_until = 0
        else:
            await wait_for_event(changed, None if wake_at is None else wake_at - clock())
