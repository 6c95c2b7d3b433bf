"""Sends a large response while it is being made, in turns of a few milliseconds."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

from aiohttp import hdrs, web

from pykueue.core.turns import Resumable, yield_point
from pykueue.manager.event_loop import TURN_SECONDS, yield_to_loop


class Streamer:
    """Streams the responses of one server. However many there are, one has a turn at a time."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def send(
        self, request: web.Request, response: web.StreamResponse, pieces: Iterable[bytes]
    ) -> web.StreamResponse:
        """Write the pieces as the body. Making one may pass yield points.

        The engine goes on meanwhile, so the pieces must be made of what does not change.
        """
        made: list[bytes] = []

        def make() -> None:
            for piece in pieces:
                made.append(piece)
                yield_point()

        work = Resumable(make)
        with contextlib.suppress(ConnectionError):  # the client gave up
            await response.prepare(request)
            is_done = request.method == hdrs.METH_HEAD
            while not is_done:
                is_done = await self._run_turn(work)
                if made:
                    await response.write(b"".join(made))
                    made.clear()
        return response

    async def _run_turn(self, work: Resumable[None]) -> bool:
        async with self._turn:
            ends_at = time.monotonic() + TURN_SECONDS
            is_done = work.run_turn(lambda: time.monotonic() > ends_at)
            if not is_done:
                await yield_to_loop()
            return is_done
