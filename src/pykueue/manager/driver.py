"""The loop that advances the engine and hands its requests to the writer."""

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
    """`changed` is set whenever the engine has been told something."""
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
