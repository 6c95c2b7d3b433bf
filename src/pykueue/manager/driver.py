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

The loop keeps three rules:

- The engine advances only while the Lease allows writes.
- One `advance` takes a few milliseconds. Between two of them the watches, the webhooks and the
  Lease get the event loop.
- `changed` is cleared before the engine is asked, so no event that comes afterwards is missed.
"""

import asyncio
from collections.abc import Callable

from pykueue.engine.engine import Engine
from pykueue.manager.event_loop import wait_for_event, yield_to_loop
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from pykueue.manager.kube.writer import Writer


async def drive(
    engine: Engine,
    writer: Writer,
    deadline: LeaseDeadline,
    changed: asyncio.Event,
    clock: Callable[[], float],
) -> None:
    """Run the engine until cancelled. Whoever tells the engine something must set `changed`."""
    while True:
        await deadline.wait_until_valid()
        changed.clear()
        capacity = writer.capacity()
        if not capacity:
            await wait_for_event(changed, writer.seconds_until_capacity())
            continue
        for request in engine.advance(clock(), capacity):
            writer.send(request)
        now = clock()
        if engine.has_work(now):
            await yield_to_loop()
        else:
            wake_at = engine.next_wake()
            await wait_for_event(changed, None if wake_at is None else wake_at - now)
