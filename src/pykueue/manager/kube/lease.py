"""Leader election on a Lease, by the protocol that Kueue follows, so the two never lead at once.

The leader writes its identity and a duration into the Lease, and renews it every retry period. Each
write carries the `resourceVersion` that was read, so of two candidates only one succeeds.

Clocks are never compared between machines. A follower counts the duration from the moment at which
it saw the Lease change, and takes the Lease if it stays unchanged for that long, or at once if it
names no holder. The leader counts from the moment at which it sent the renewal, which is earlier.
So the leader's own deadline passes before any follower can take over.

A leader that cannot renew does not exit. Its writes pause, and it keeps trying. If the Lease still
names it when the API server is back, nobody has led in between, and it carries on. If the Lease
names another holder or is gone, the manager ends.

This module only keeps the Lease. `lease_deadline.py` explains how writes are fitted into it, and
why its duration grows while writes are slow.
"""

import math
import socket
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from pykueue.api.objects import Obj
from pykueue.manager.errors import ApiError, ClusterRolledBack, ManagerError
from pykueue.manager.event_loop import wait_for_event
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.kube.clock import uptime
from pykueue.manager.kube.lease_deadline import FULL_WRITE_SECONDS, LeaseDeadline

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class LeaseConfig:
    """The Lease's name and its timing in seconds, from `leaderElection` in the Configuration."""

    namespace: str
    name: str
    duration: float = 15
    renew_deadline: float = 10  # writes pause this long after the last renewal was sent
    retry_period: float = 2


class LeaderElector:
    """Takes, renews and releases the Lease, and keeps `deadline` in step with it."""

    def __init__(self, api: ApiClient, config: LeaseConfig) -> None:
        self._api, self._config = api, config
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{config.namespace}/leases"
        self._path = f"{self._leases}/{config.name}"
        self._seen: Obj | None = None
        self._seen_at = 0.0  # the uptime at which a read last showed a new spec
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.deadline = LeaseDeadline(config.duration - config.renew_deadline)
        self.last_error = ""  # why the Lease can be neither taken nor renewed
        self._write_seconds = 0.0  # how long the last successful write of the Lease took

    async def try_acquire(self) -> bool:
        """Take the Lease if it is free or already ours, and return whether that succeeded."""
        try:
            lease = await self._read()
            if lease and not self._is_ours(lease) and not self._is_free(lease):
                self.last_error = ""
                return False
            await self._write(lease)
        except ApiError as error:
            if error.status != 409:
                self._report_failure("Cannot take the Lease", error)
            return False
        log.info("Took the Lease", lease=self._config.name, identity=self.identity)
        return True

    async def keep_renewing(self) -> None:
        """Renew the Lease until cancelled. Raise ManagerError if it was taken over or deleted."""
        while True:
            await wait_for_event(self.deadline.renewal_wanted, self._config.retry_period)
            self.deadline.renewal_wanted.clear()
            try:
                await self._renew()
            except ApiError as error:
                self._report_failure("Cannot renew the Lease", error)

    async def release(self, after_seconds: float = 0) -> None:
        """Stop writing, and let another replica lead at once or after `after_seconds`.

        The delay is for a write of ours that the API server could still store.
        """
        self.deadline.shorten()
        spec = {"leaseDurationSeconds": max(1, math.ceil(after_seconds)), "renewTime": _now()}
        if after_seconds <= 0:
            spec["holderIdentity"] = ""
        try:
            lease = await self._read()
            if lease and self._is_ours(lease):
                await self._call("PUT", self._path, lease | {"spec": lease["spec"] | spec})
                log.info("Gave up the Lease", lease=self._config.name, after=round(after_seconds))
        except ClusterRolledBack:
            await self.release(after_seconds)
        except ApiError as error:
            if error.status == 409:  # our last renewal landed late
                await self.release(after_seconds)
            else:
                self._report_failure("Cannot give up the Lease", error)

    def _report_failure(self, failure: str, error: ApiError) -> None:
        self.last_error = f"{failure} {self._config.namespace}/{self._config.name}: {error}"
        log.warning(failure, lease=self._config.name, error=str(error))

    async def _renew(self) -> None:
        try:
            await self._write(self._seen)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            lease = await self._read()
            if not lease or not self._is_ours(lease):
                self.deadline.shorten()
                raise ManagerError(
                    f"Lease {self._config.namespace}/{self._config.name} was taken over or "
                    "deleted. This replica stops, and will follow the new leader once it is "
                    "restarted."
                ) from None
            await self._write(lease)

    async def _read(self) -> Obj | None:
        """Read the Lease, or return None if there is none. Note when its spec last changed."""
        try:
            lease = await self._call("GET", self._path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        lease.setdefault("spec", {})
        before, self._seen = self._seen, lease
        if not before or lease["spec"] != before["spec"]:
            self._seen_at = uptime()
        if before and _version(lease) < _version(before):
            self.deadline.shorten()
            raise ClusterRolledBack("the Lease has an older version than before")
        return lease

    def _is_ours(self, lease: Obj) -> bool:
        return bool(lease["spec"].get("holderIdentity") == self.identity)

    def _is_free(self, lease: Obj) -> bool:
        spec = lease["spec"]
        expires_at = self._seen_at + spec.get("leaseDurationSeconds", 0)
        return not spec.get("holderIdentity") or uptime() >= expires_at

    async def _write(self, lease: Obj | None) -> None:
        """Write the Lease with us as its holder, and extend the deadline if that succeeds."""
        sent_at, now = uptime(), _now()
        needed = self.deadline.needed_lease_seconds(
            2 * (self._config.retry_period + self._write_seconds)
        )
        duration = max(self._config.duration, needed)
        # The new duration may be shorter than the old, and may be stored even if no answer comes.
        self.deadline.shorten(sent_at + duration)
        spec = {"leaseDurationSeconds": math.ceil(duration), "renewTime": now}
        if not lease or not self._is_ours(lease):
            transitions = lease["spec"].get("leaseTransitions", 0) + 1 if lease else 0
            spec |= {"holderIdentity": self.identity, "acquireTime": now}
            spec |= {"leaseTransitions": transitions}
        if lease:
            self._seen = await self._call("PUT", self._path, lease | {"spec": lease["spec"] | spec})
        else:
            body = {"metadata": {"name": self._config.name}, "spec": spec}
            self._seen = await self._call("POST", self._leases, body)
        self._write_seconds, self.last_error = uptime() - sent_at, ""
        self.deadline.extend(sent_at + duration)

    async def _call(self, method: str, path: str, body: Obj | None = None) -> Obj:
        """Send a request for the Lease.

        Someone's webhook may delay writes of the Lease too. Such a write counts as slow, so the
        next ones get the full time and ask for a longer Lease.
        """
        sent_at, usual = uptime(), min(self._config.renew_deadline / 2, 5)
        timeout = FULL_WRITE_SECONDS if body and self.deadline.writes_are_slow else usual
        try:
            return await self._api.call(method, path, body, timeout=timeout)
        finally:
            if body and uptime() - sent_at > 0.9 * usual:
                self.deadline.note_slow_write()


def _version(lease: Obj) -> int:
    return int(lease["metadata"]["resourceVersion"])


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
