"""The fence between leaders: no write of an old leader is stored once a new one leads.

A write carries a `timeout`, after which the API server drops it. The Lease says for how long nobody
else may lead. So a write is sent only with a timeout that ends before the Lease does.

The usual Lease of 15 s leaves room for a webhook with the default timeout of 10 s. But a webhook
may take 30 s, and the API server gives a write 34 s in all. Once a write has run out of time, the
leader renews the Lease for about 40 s instead, and from then on writes get the full time. Every
candidate, Kueue too, waits for the duration that it finds in the Lease. A crash is thus taken over
slowly only while writes are slow, and the Lease is short again a minute after the last such write.
"""

import asyncio
import math

from pykueue.manager.kube.clock import uptime

FULL_WRITE_SECONDS = 35  # past the API server's own limit, so that it is never we who cut it short
# A write that outlasts a webhook's default timeout may need the full time, and is better told soon.
USUAL_WRITE_SECONDS = 11
STAYS_SLOW_SECONDS = 60


class LeaseDeadline:
    """Whether this replica may write, and for how long the API server may work on a write."""

    def __init__(self, pause_seconds: float = 0) -> None:
        """Writes pause when no more than `pause_seconds` are left of the Lease."""
        self._pause = pause_seconds
        # For the way to the API server, and from there to etcd.
        self._margin = min(1.0, pause_seconds / 5)
        self._ends_at = self._writes_end_at = self._slow_until = -math.inf
        self._extended = asyncio.Event()
        self.renewal_wanted = asyncio.Event()

    @property
    def valid(self) -> bool:
        return uptime() < self._ends_at - self._pause

    @property
    def writes_are_slow(self) -> bool:
        return uptime() < self._slow_until

    def extend(self, ends_at: float = math.inf) -> None:
        """Nobody else can lead before this uptime."""
        self._ends_at = ends_at
        self._extended.set()

    def shorten(self, ends_at: float = -math.inf) -> None:
        self._ends_at = min(self._ends_at, ends_at)

    def note_slow_write(self) -> None:
        if not self.writes_are_slow:
            self.renewal_wanted.set()
        self._slow_until = uptime() + STAYS_SLOW_SECONDS

    def needed_lease_seconds(self, renewal_seconds: float) -> float:
        """How long a Lease must last from now, if its next renewal may take this long to come."""
        for_sent_writes = self._writes_end_at - uptime() + self._margin
        for_slow_writes = (
            FULL_WRITE_SECONDS + 2 * self._margin + renewal_seconds if self.writes_are_slow else 0
        )
        return max(for_sent_writes, for_slow_writes)

    async def wait_until_valid(self) -> None:
        while not self.valid:
            await self._next_extension()

    async def write_timeout(self) -> float:
        """Wait until a write may be sent, and give the seconds that it may take."""
        while True:
            # One margin is used up by getting a connection.
            left = self._ends_at - uptime() - 2 * self._margin
            if self.valid and left >= FULL_WRITE_SECONDS:
                return FULL_WRITE_SECONDS
            if self.valid and not self.writes_are_slow:
                return min(left, USUAL_WRITE_SECONDS)
            await self._next_extension()

    def begin_write(self, timeout: float) -> bool:
        """The last check before a write leaves. If it passes, the Lease will outlast the write."""
        ends_at = uptime() + timeout
        if not self.valid or ends_at + self._margin > self._ends_at:
            return False
        self._writes_end_at = max(self._writes_end_at, ends_at)
        return True

    async def _next_extension(self) -> None:
        self._extended.clear()
        await self._extended.wait()
