"""Helpers for sharing one event loop between the engine, watches, webhooks and the Lease."""

import asyncio
import contextlib
from collections.abc import Iterable

# A watch event or an HTTPS request takes several iterations of the loop. If long work yielded
# only once, each of those iterations would wait for another slice of that work.
ITERATIONS_PER_YIELD = 8
RECANCEL_SECONDS = 2


async def yield_to_loop() -> None:
    """Let other tasks run. Call this between two slices of long work."""
    for _ in range(ITERATIONS_PER_YIELD):
        await asyncio.sleep(0)


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set or the time has passed. With None there is no time limit."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def cancel_all(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Cancel the tasks, wait until all have ended, and discard their exceptions.

    A task that goes on is cancelled again, because Kopf ignores a cancellation that comes just as a
    watch ends.
    """
    ending = list(tasks)
    while running := [task for task in ending if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=RECANCEL_SECONDS)
    await asyncio.gather(*ending, return_exceptions=True)
