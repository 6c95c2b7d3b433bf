"""Leader election on a Lease, by the protocol that Kueue follows, so the two never lead at once.

Clocks are never compared between machines: a Lease has run out when we have seen it unchanged for
its whole duration.
"""

import asyncio
import math
import socket
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from pykueue.api.objects import Obj
from pykueue.manager.client import ApiClient
from pykueue.manager.errors import ApiError, ManagerError

UNELECTED_WRITE_TIMEOUT_SECONDS = 10

log = structlog.get_logger()


def _clock() -> float:
    """Unlike the monotonic clock, Linux's boot time goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Mandate:
    """Until when this replica may write, and how long the API server may take over a write."""

    def __init__(self, write_timeout: float = UNELECTED_WRITE_TIMEOUT_SECONDS) -> None:
        self.write_timeout = write_timeout
        self._until = -math.inf
        self._extended = asyncio.Event()

    @property
    def valid(self) -> bool:
        return _clock() < self._until

    def extend(self, until: float = math.inf) -> None:
        self._until = until
        self._extended.set()

    def revoke(self) -> None:
        self._until = -math.inf

    async def wait_until_valid(self) -> None:
        while not self.valid:
            self._extended.clear()
            await self._extended.wait()


@dataclass(frozen=True, slots=True)
class LeaseTerms:
    namespace: str
    name: str
    duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2


class Election:
    def __init__(self, api: ApiClient, terms: LeaseTerms) -> None:
        self._api, self._terms = api, terms
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{terms.namespace}/leases"
        self._path = f"{self._leases}/{terms.name}"
        self._seen: Obj | None = None
        self._seen_at = 0.0
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # A write sent at the deadline has ended before anyone else can take the Lease.
        margin = 0.8 * (terms.duration - terms.renew_deadline)
        self.mandate = Mandate(min(margin, UNELECTED_WRITE_TIMEOUT_SECONDS))

    async def attempt(self) -> bool:
        """Take the Lease if it is free."""
        try:
            lease = await self._read()
            if lease and not self._is_ours(lease) and not self._is_free(lease):
                return False
            await self._claim(lease)
        except ApiError as error:
            if error.status != 409:
                log.warning("Cannot take the Lease", lease=self._terms.name, error=str(error))
            return False
        log.info("Took the Lease", lease=self._terms.name, identity=self.identity)
        return True

    async def win(self) -> None:
        while not await self.attempt():
            await asyncio.sleep(self._terms.retry_period)

    async def keep(self) -> None:
        """Renew until another replica has had the Lease.

        While the API server is away the mandate lapses, and nothing is written. If the Lease is
        still ours when it returns, nobody has led in between and we carry on.
        """
        while True:
            await asyncio.sleep(self._terms.retry_period)
            try:
                await self._renew()
            except ApiError as error:
                log.warning("Cannot renew the Lease", lease=self._terms.name, error=str(error))

    async def release(self) -> None:
        self.mandate.revoke()
        try:
            lease = await self._read()
            if lease and self._is_ours(lease):
                vacant = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _now()}
                await self._call("PUT", self._path, lease | {"spec": lease["spec"] | vacant})
                log.info("Gave up the Lease", lease=self._terms.name)
        except ApiError as error:
            if error.status == 409:  # our last renewal landed late
                await self.release()
            else:
                log.warning("Cannot give up the Lease", lease=self._terms.name, error=str(error))

    async def _renew(self) -> None:
        try:
            await self._claim(self._seen)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            lease = await self._read()
            if not lease or not self._is_ours(lease):
                self.mandate.revoke()
                raise ManagerError(
                    f"Lease {self._terms.namespace}/{self._terms.name} was taken over or deleted. "
                    "This replica stops, and will follow the new leader once it is restarted."
                ) from None
            await self._claim(lease)

    async def _read(self) -> Obj | None:
        try:
            lease = await self._call("GET", self._path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        lease.setdefault("spec", {})
        if not self._seen or lease["spec"] != self._seen["spec"]:
            self._seen_at = _clock()
        self._seen = lease
        return lease

    def _is_ours(self, lease: Obj) -> bool:
        return bool(lease["spec"].get("holderIdentity") == self.identity)

    def _is_free(self, lease: Obj) -> bool:
        spec = lease["spec"]
        expires_at = self._seen_at + spec.get("leaseDurationSeconds", 0)
        return not spec.get("holderIdentity") or _clock() >= expires_at

    async def _claim(self, lease: Obj | None) -> None:
        sent_at, now = _clock(), _now()
        spec = {"leaseDurationSeconds": math.ceil(self._terms.duration), "renewTime": now}
        if not lease or not self._is_ours(lease):
            transitions = lease["spec"].get("leaseTransitions", 0) + 1 if lease else 0
            spec |= {"holderIdentity": self.identity, "acquireTime": now}
            spec |= {"leaseTransitions": transitions}
        if lease:
            self._seen = await self._call("PUT", self._path, lease | {"spec": lease["spec"] | spec})
        else:
            body = {"metadata": {"name": self._terms.name}, "spec": spec}
            self._seen = await self._call("POST", self._leases, body)
        self.mandate.extend(sent_at + self._terms.renew_deadline)

    async def _call(self, method: str, path: str, body: Obj | None = None) -> Obj:
        timeout = min(self._terms.renew_deadline / 2, 5)
        return await self._api.call(method, path, body, timeout=timeout)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
