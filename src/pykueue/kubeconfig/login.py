"""Keeps an identity current while its tokens, certificates and authorities are rotated.

The HTTP session reports each sign that the credentials may be stale, and everything is then read
again in a thread, since a plugin may block. A hundred requests may fail at once, so only one reload
runs at a time, and each sign causes at most one a second. A reload that fails leaves the last good
identity in force.
"""

import asyncio
import math
import time
from enum import Enum, auto

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.identity import Identity, identify
from pykueue.kubeconfig.proxies import proxy_for
from pykueue.kubeconfig.target import ClusterTarget

PAUSE_SECONDS = 1


class _ReloadTrigger(Enum):
    """The sign that made the credentials look stale."""

    REFUSAL = auto()
    HANDSHAKE = auto()
    LOST_CONNECTION = auto()
    EXPIRY = auto()


class Login:
    """The latest identity for one cluster. The server and the proxy never change."""

    def __init__(self, target: ClusterTarget) -> None:
        try:
            self.proxy = proxy_for(target.server, target.cluster.proxy_url)
            self.identity = identify(target, None, time.time())
        except KubeconfigError as error:
            raise KubeconfigError(f"Cannot log in with the {target.source}. {error}") from None
        self.server = str(target.server.with_user(None)).rstrip("/")
        self.fault = ""  # why the latest reading failed
        self._reading: asyncio.Task[None] | None = None
        self._read_at: dict[_ReloadTrigger, float] = {}

    @property
    def authorization(self) -> str | None:
        return self.identity.authorization

    async def after_refusal(self) -> None:
        """Reload after a 401, and renew even a credential that has not expired."""
        await self._reload(_ReloadTrigger.REFUSAL, math.inf)

    async def after_failed_handshake(self) -> None:
        """Reload after a TLS error, as the authority may have been rotated."""
        await self._reload(_ReloadTrigger.HANDSHAKE, time.time())

    async def after_lost_connection(self) -> None:
        """Reload after a lost connection, which is how TLS 1.3 refuses a client certificate."""
        await self._reload(_ReloadTrigger.LOST_CONNECTION, time.time())

    async def renew(self, seconds_ahead: float = 0) -> None:
        """Read the files again, and renew a credential that expires within `seconds_ahead`."""
        await self._reload(_ReloadTrigger.EXPIRY, time.time() + seconds_ahead)

    async def _reload(self, trigger: _ReloadTrigger, needed_until: float) -> None:
        """Wait for any reload under way, and start one unless this trigger has just had its own.

        A reload serves many requests, so cancelling one of them does not cancel it.
        """
        while self._reading and not self._reading.done():
            await asyncio.shield(self._reading)
        if time.monotonic() - self._read_at.get(trigger, -math.inf) >= PAUSE_SECONDS:
            self._reading = asyncio.create_task(self._read(trigger, needed_until))
            await asyncio.shield(self._reading)

    async def _read(self, trigger: _ReloadTrigger, needed_until: float) -> None:
        self.identity, fault = await asyncio.to_thread(
            _renewed, self.identity, trigger, needed_until
        )
        self._read_at[trigger] = time.monotonic()
        if fault and fault != self.fault:
            self._report(fault)
        self.fault = fault

    def _report(self, fault: str) -> None:
        """Hear of a new fault. The manager logs it; a command shows it only if a request fails."""


def _renewed(
    identity: Identity, trigger: _ReloadTrigger, needed_until: float
) -> tuple[Identity, str]:
    """Return a new identity and any fault. What cannot be read now stays as it was."""
    target, fault = identity.target, ""
    try:
        target = target.read_again()
    except KubeconfigError as error:
        fault = str(error)
    handshake_failed = trigger is _ReloadTrigger.HANDSHAKE
    try:
        return identify(target, identity, needed_until, handshake_failed=handshake_failed), fault
    except KubeconfigError as error:
        return identity, str(error)
