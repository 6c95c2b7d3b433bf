"""The fence between leaders: no decision of an old leader is stored once a new one leads.

Checking the Lease before a write is not enough, since the write can then spend many seconds in
someone's webhook. Suppose that the leader sends an admission and freezes. Its successor lists the
Workloads, sees free quota, and gives it away. Then the first admission is stored, and the quota is
used twice. A `resourceVersion` does not prevent this, as the two writes are to different objects.

So each of the engine's writes carries a `timeout` parameter, after which the API server drops it,
and is sent only with a timeout that ends before the Lease does. Events are exempt, and so are the
manager's own writes of certificates and webhook configurations. A margin allows for a write's way
to etcd. There are three invariants:

- `begin_write` lets a write leave only if its timeout and a margin end before the Lease.
- No renewal shortens the Lease under a write that has left (`needed_lease_seconds`).
- No request of the engine's starts once the Lease is near its end (`valid`). With the usual
  duration, that is when `renewDeadline` has passed since the last renewal.

For example, with the default Lease of 15 s, a `renewDeadline` of 10 s and so a margin of 1 s:

    0 s    A renewal is sent, and succeeds. No later renewal does.
    1 s    A write gets a timeout of 11 s, the usual one.
    7 s    A write gets 6 s: the 8 s that are left, less two margins.
    10 s   Writes pause.
    15 s   Another replica may lead. Both writes have been stored or dropped.

The usual timeout is enough for a webhook with the default limit of 10 s. But a webhook may take 30
s, and the API server gives a write 34 s in all. So once a write has taken nearly all of its
timeout, or nearly 11 s, writes count as slow: they wait until the Lease has been renewed for about
40 s, and then get the full time. Every candidate, Kueue too, waits for the duration that it finds
in the Lease. A takeover after a crash is thus slow only while writes are, and the Lease is short
again a minute after the last slow write.

All moments here are values of `uptime()`. Without leader election the deadline is infinite.
"""

import asyncio
import math

from pykueue.manager.kube.clock import uptime

FULL_WRITE_SECONDS = 35  # longer than the API server's own limit, so that we cut no write short
# This is just past a webhook's default timeout. A write that takes longer may need the full time,
# and the sooner we learn that, the sooner it is sent again.
USUAL_WRITE_SECONDS = 11
STAYS_SLOW_SECONDS = 60


class LeaseDeadline:
    """Says whether this replica may write, and for how long the API server may work on a write.

    The LeaderElector moves the deadline, and the Writer obeys it.
    """

    def __init__(self, pause_seconds: float = 0) -> None:
        """Start out invalid. Writes pause when only `pause_seconds` of the Lease are left."""
        self._pause = pause_seconds
        # The margin covers a write's way to the API server, and from there to etcd.
        self._margin = min(1.0, pause_seconds / 5)
        self._ends_at = self._writes_end_at = self._slow_until = -math.inf
        self._extended = asyncio.Event()
        self.renewal_wanted = asyncio.Event()  # the LeaderElector renews early when this is set

    @property
    def valid(self) -> bool:
        """Whether enough of the Lease is left to start a request."""
        return uptime() < self._ends_at - self._pause

    @property
    def writes_are_slow(self) -> bool:
        return uptime() < self._slow_until

    def extend(self, ends_at: float = math.inf) -> None:
        """Record that no other replica can lead before `ends_at`, and wake the waiting writes."""
        self._ends_at = ends_at
        self._extended.set()

    def shorten(self, ends_at: float = -math.inf) -> None:
        """Record that another replica may lead from `ends_at`. The default stops writes at once."""
        self._ends_at = min(self._ends_at, ends_at)

    def note_slow_write(self) -> None:
        """Count writes as slow for the next minute, and ask for a longer Lease right away."""
        if not self.writes_are_slow:
            self.renewal_wanted.set()
        self._slow_until = uptime() + STAYS_SLOW_SECONDS

    def needed_lease_seconds(self, renewal_seconds: float) -> float:
        """Return how long the Lease must last from now, to cover past and future writes.

        `renewal_seconds` is how long it may take until the next renewal has succeeded.
        """
        for_sent_writes = self._writes_end_at - uptime() + self._margin
        for_slow_writes = (
            FULL_WRITE_SECONDS + 2 * self._margin + renewal_seconds if self.writes_are_slow else 0
        )
        return max(for_sent_writes, for_slow_writes)

    async def wait_until_valid(self) -> None:
        while not self.valid:
            await self._next_extension()

    async def write_timeout(self) -> float:
        """Wait until a write may be sent, and return the timeout in seconds that it must carry."""
        while True:
            # One margin is used up by getting a connection.
            left = self._ends_at - uptime() - 2 * self._margin
            if self.valid and left >= FULL_WRITE_SECONDS:
                return FULL_WRITE_SECONDS
            if self.valid and not self.writes_are_slow:
                return min(left, USUAL_WRITE_SECONDS)
            await self._next_extension()

    def begin_write(self, timeout: float) -> bool:
        """Return whether a write with this timeout may leave now, and if so record its end.

        Call this at the last moment, when the connection is already open.
        """
        ends_at = uptime() + timeout
        if not self.valid or ends_at + self._margin > self._ends_at:
            return False
        self._writes_end_at = max(self._writes_end_at, ends_at)
        return True

    async def _next_extension(self) -> None:
        self._extended.clear()
        await self._extended.wait()
