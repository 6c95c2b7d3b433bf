"""Helpers for sharing one event loop between the engine, watches, webhooks and the Lease."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

TURN_SECONDS = 0.005
# A watch event or an HTTPS request takes several iterations of the loop. If long work yielded
# only once, each of those iterations would wait for another slice of that work.
ITERATIONS_PER_YIELD = 8
RECANCEL_SECONDS = 2
MAX_HANDSHAKES = 6
SLOW_HANDSHAKE_SECONDS = 0.1


async def yield_to_loop() -> None:
    """Let other tasks run. Call this between two slices of long work."""
    for _ in range(ITERATIONS_PER_YIELD):
        await asyncio.sleep(0)


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Iterate, and let other tasks run whenever the work on the items has taken a turn."""
    ends_at = time.monotonic() + TURN_SECONDS
    for item in items:
        if time.monotonic() > ends_at:
            await yield_to_loop()
            ends_at = time.monotonic() + TURN_SECONDS
        yield item


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set or the time has passed. With None there is no time limit."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class HandshakeLimit:
    """Keeps few TLS handshakes under way, since all whose packets have arrived run in one turn.

    Each costs a millisecond or two. A slow one stops counting, so that it cannot block the others.
    """

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(MAX_HANDSHAKES)

    @contextlib.asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        """Wait for room, and then count a handshake until the block ends or is slow."""
        await self._room.acquire()
        with contextlib.ExitStack() as counted:  # It releases the room only once.
            counted.callback(self._room.release)
            timer = asyncio.get_running_loop().call_later(SLOW_HANDSHAKE_SECONDS, counted.close)
            counted.callback(timer.cancel)
            yield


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
