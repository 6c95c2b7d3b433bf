"""Lets the manager's tasks use the engine one at a time, and keeps each turn of the loop short.

A call of the engine can take seconds, and the webhooks, the probes and the Lease share its thread.
So calls run in turns of a few milliseconds (`core/turns.py`), and the event loop serves the others
in between. A call that is resumed must find the engine as it left it. So there is one line of
calls, first come first served, and each runs to its end before the next begins. For example:

    0 ms    The driver's `advance` begins a long cycle.
    5 ms    Its turn is over. A webhook is answered, and a watch event joins the line.
    6 ms    The cycle goes on. It does not see the event.
    9 ms    `advance` returns, and the event is observed in the same turn.

Every call that changes the engine or reads the scheduler goes through the line. Only the store may
be read at any time, and it lacks the events that are still waiting. There are three invariants:

- Calls run in the order in which they were made, and never overlap.
- A call that has begun runs to its end, even if its caller is cancelled. Only `close` abandons one,
  and the engine is not used after that.
- The line is bounded. The watches read no further while it is long (`wait_for_room`), each result
  belongs to one of a limited number of requests, and every other caller waits for its own call.

Most calls take microseconds. All that are waiting share one turn, and none needs a task.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from pykueue.core.turns import Resumable, yield_point
from pykueue.engine.engine import Engine
from pykueue.manager.event_loop import ITERATIONS_PER_YIELD, TURN_SECONDS

T = TypeVar("T")

# A waiting watch event holds its whole object, which is some 50 KiB for a real Job.
MAX_WAITING_CALLS = 200


class SharedEngine:
    """The engine, and the line of calls that are waiting for it.

    `on_error` is given the exception of a call that nobody awaits, and must end the manager.
    """

    def __init__(self, engine: Engine, on_error: Callable[[Exception], None]) -> None:
        self.engine, self._on_error = engine, on_error
        self._waiting: deque[tuple[Callable[[], Any], asyncio.Future[Any] | None]] = deque()
        self._serving: Resumable[None] | None = None  # set while a turn is scheduled or running
        self._got_room = asyncio.Event()
        self._closed = False

    async def call(self, work: Callable[[], T]) -> T:
        """Run `work` when all earlier calls have ended, and return its result or raise its error.

        If the caller is cancelled before `work` has begun, it is not run.
        """
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._join(work, answer)
        return await answer

    def submit(self, work: Callable[[], object]) -> None:
        """Have `work` run when all earlier calls have ended, without waiting for it."""
        self._join(work, None)

    @property
    def has_room(self) -> bool:
        """Whether the line is short enough for a call that is optional, or can wait."""
        return len(self._waiting) < MAX_WAITING_CALLS

    async def wait_for_room(self) -> None:
        """Wait while the line is long. Whoever submits without limit must call this in between."""
        while not self.has_room:
            self._got_room.clear()
            await self._got_room.wait()

    def close(self) -> None:
        """Abandon the running call and those that wait. Call this when no caller is left."""
        self._closed, self._serving = True, None
        self._waiting.clear()

    def _join(self, work: Callable[[], Any], answer: asyncio.Future[Any] | None) -> None:
        if self._closed:
            if answer:
                answer.cancel()
            return
        self._waiting.append((work, answer))
        if self._serving is None:
            self._serving = Resumable(self._serve)
            asyncio.get_running_loop().call_soon(self._run_turn)

    def _run_turn(self, after_iterations: int = 0) -> None:
        """Serve the line for one turn, once the loop has made this many more iterations."""
        if self._serving is None:
            return
        loop = asyncio.get_running_loop()
        if after_iterations:
            loop.call_soon(self._run_turn, after_iterations - 1)
            return
        ends_at = time.monotonic() + TURN_SECONDS
        if self._serving.run_turn(lambda: time.monotonic() > ends_at):
            self._serving = None
        else:
            loop.call_soon(self._run_turn, ITERATIONS_PER_YIELD)
        if self.has_room:
            self._got_room.set()

    def _serve(self) -> None:
        while self._waiting:
            self._run(*self._waiting.popleft())
            if self._waiting:
                yield_point()

    def _run(self, work: Callable[[], Any], answer: asyncio.Future[Any] | None) -> None:
        if answer and answer.cancelled():
            return
        try:
            result = work()
        except Exception as error:
            if answer is None:
                self._on_error(error)
            elif not answer.cancelled():
                answer.set_exception(error)
        else:
            if answer and not answer.cancelled():
                answer.set_result(result)
