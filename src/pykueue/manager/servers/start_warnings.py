"""The admission warning for a job that could never start, at a cost that no sender notices.

The answer needs the scheduler, and so a place in the engine's line, which can be seconds long. A
warning is not worth that wait. So three things bound it:

- A review waits at most `PATIENCE_SECONDS`, and otherwise goes without the warning.
- An answer is kept for `FRESH_SECONDS`, for all work that asks the same. A sweep asks once.
- Waiting may take only a small share of the time. Beyond that nothing is asked, so a stream of jobs
  that all differ slows down neither their sender nor the engine.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import structlog

from pykueue.api.objects import Obj
from pykueue.engine.start_check import StartCheck
from pykueue.integrations.drafts import Draft
from pykueue.manager.shared_engine import SharedEngine

PATIENCE_SECONDS = 0.5
FRESH_SECONDS = 1.0
SHARE_OF_TIME = 0.1
SAVED_SECONDS = 2.0  # the most waiting that can be saved up
MAX_KEPT = 256
LONGEST_WARNING = 1000  # The API server cuts all warnings short if together they pass 4096.

log = structlog.get_logger()


class _Asked(NamedTuple):
    answer: asyncio.Task[str | None]
    waits_until: float


class StartWarnings:
    """Asks the engine about the objects that the validating webhook has allowed."""

    def __init__(self, shared: SharedEngine, clock: Callable[[], float] = time.monotonic) -> None:
        self._shared, self._clock = shared, clock
        self._check = StartCheck(shared.engine)
        self._asked: dict[Hashable, _Asked] = {}
        self._allowance, self._counted_at = SAVED_SECONDS, clock()

    async def of(self, kind_name: str, group: str, obj: Obj, old: Obj | None) -> str | None:
        """Return the warning for an object, or None. A bug here must not refuse a job."""
        try:
            draft = self._check.draft(kind_name, group, obj, old)
            reason = await self._reason(draft) if draft else None
        except Exception:
            log.exception("Cannot tell whether an object could start", kind=kind_name)
            return None
        if not (draft and reason):
            return None
        never = "runs on, but can never grow to that size" if draft.running else "can never start"
        text = f"{kind_name.lower()}/{draft.meta.name} {never} as things stand: {reason}"
        # The API server drops a warning that has a control character.
        return "".join(c if c.isprintable() else " " for c in text[:LONGEST_WARNING])

    async def _reason(self, draft: Draft) -> str | None:
        key = self._check.key(draft)
        asked = self._asked.get(key) or self._ask(key, draft)
        if asked is None:
            return None
        if not asked.answer.done() and (patience := asked.waits_until - self._clock()) > 0:
            await asyncio.wait([asked.answer], timeout=patience)
        return asked.answer.result() if asked.answer.done() else None

    def _ask(self, key: Hashable, draft: Draft) -> _Asked | None:
        """Put a question into the engine's line, unless that would cost too much now."""
        now = self._clock()
        earned = (now - self._counted_at) * SHARE_OF_TIME
        self._allowance, self._counted_at = min(SAVED_SECONDS, self._allowance + earned), now
        if self._allowance <= 0 or not self._shared.has_room:
            return None
        self._allowance -= PATIENCE_SECONDS  # What it does not use comes back with the answer.
        if len(self._asked) >= MAX_KEPT:
            del self._asked[next(iter(self._asked))]
        answer = asyncio.create_task(self._answer(key, draft, now))
        self._asked[key] = _Asked(answer, now + PATIENCE_SECONDS)
        return self._asked[key]

    async def _answer(self, key: Hashable, draft: Draft, asked_at: float) -> str | None:
        try:
            return await self._shared.call(partial(self._check.reason, draft, time.time()))
        except Exception:
            log.exception("Cannot tell whether an object could start", kind=draft.kind.name)
            return None
        finally:
            self._allowance += max(0, asked_at + PATIENCE_SECONDS - self._clock())
            asyncio.get_running_loop().call_later(FRESH_SECONDS, self._asked.pop, key, None)
