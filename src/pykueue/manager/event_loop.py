"""Sharing one event loop between the engine, the watches, the webhooks and the Lease."""

import asyncio
import contextlib
from collections.abc import Iterable

# A watch event or an HTTPS request takes several turns of the loop. If long work got every
# other turn, each of them would wait for as many of its slices.
ITERATIONS_PER_YIELD = 8
RECANCEL_SECONDS = 2


async def yield_to_loop() -> None:
    for _ in range(ITERATIONS_PER_YIELD):
        await asyncio.sleep(0)


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def cancel_all(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Again and again if need be: Kopf ignores a cancellation that comes as a watch ends."""
    ending = list(tasks)
    while running := [task for task in ending if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=RECANCEL_SECONDS)
    await asyncio.gather(*ending, return_exceptions=True)
