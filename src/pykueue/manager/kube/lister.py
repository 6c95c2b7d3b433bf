"""The one way by which listed and watched objects reach the engine."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.engine.engine import Engine
from pykueue.engine.store import StoreProgress
from pykueue.manager.errors import ApiError, ClusterRolledBack
from pykueue.manager.event_loop import yield_to_loop
from pykueue.manager.kube.client import ApiClient, Reply, path_of

PAGE_SIZE = 250
# Each page costs the API server a pass over all the rest, so those of a long list grow.
MAX_PAGE_SIZE = 1000
PAGE_TIMEOUT_SECONDS = 70  # the API server gives up after 60
SLICE_SECONDS = 0.005

log = structlog.get_logger()


class Lister:
    def __init__(
        self,
        engine: Engine,
        api: ApiClient,
        wake: Callable[[], None],
        on_rollback: Callable[[ClusterRolledBack], None],
    ) -> None:
        self._engine, self._api, self._wake = engine, api, wake
        self._on_rollback = on_rollback
        self._failing: dict[AnyKind, tuple[float, str]] = {}
        self._listed_at: dict[AnyKind, int] = {}
        self.loaded = asyncio.Event()

    @property
    def unlisted(self) -> list[AnyKind]:
        return [kind for kind in self._engine.kinds if kind not in self._listed_at]

    def failures(self, lasting_seconds: float = 0) -> dict[AnyKind, str]:
        """The kinds that could not be listed or watched for this long, with the latest cause."""
        before = time.monotonic() - lasting_seconds
        return {kind: cause for kind, (since, cause) in self._failing.items() if since <= before}

    def note_failure(self, kind: AnyKind, cause: str) -> None:
        since, _ = self._failing.get(kind, (time.monotonic(), ""))
        self._failing[kind] = since, cause

    def note_watching(self, kind: AnyKind) -> None:
        self._failing.pop(kind, None)

    def observe_event(self, kind: AnyKind, obj: Obj, deleted: bool) -> None:
        # An event that a list has overtaken could bring back an object that is gone.
        if int(obj["metadata"]["resourceVersion"]) > self._listed_at.get(kind, 0):
            self._engine.observe(kind, obj, deleted)
            self._wake()

    def mark_absent(self, kind: AnyKind) -> None:
        """The API server does not serve this kind."""
        if self._listed_at.pop(kind, 0):
            self._engine.listed(kind, set(), 0)
            self._wake()
        self._listed_at[kind] = 0

    def proceed_without(self, kind: AnyKind) -> None:
        """Carry on without a list of this kind. No object is this old, so none has vanished."""
        if kind not in self._listed_at:
            self._complete(kind, set(), version=1)

    def known(self, kind: AnyKind) -> StoreProgress:
        return self._engine.store.progress(kind)

    async def check_version(self, kind: AnyKind) -> None:
        """Find out cheaply whether etcd is at an older revision than we saw. Raises ApiError."""
        known = self.known(kind)
        self._checked_version(kind, (await self._fetch(kind, size=1)).json(), known)

    async def load(self, kind: AnyKind, begun: tuple[StoreProgress, Reply] | None = None) -> int:
        """Observe a consistent list, page by page, and return its version. Raises ApiError.

        `begun` is what was known before the first page was asked for, and that page.
        """
        uids: set[str] = set()
        known, first_page = begun or (self.known(kind), await self._fetch(kind, PAGE_SIZE))
        page = first_page.json()
        while token := page["metadata"].get("continue"):
            # The API server prepares the next page while we work through this one.
            size = min(max(PAGE_SIZE, len(uids) // 10), MAX_PAGE_SIZE)
            next_page = asyncio.create_task(self._fetch(kind, size, token))
            try:
                await self._observe(kind, page, uids, known)
                page = (await next_page).json()
            finally:
                next_page.cancel()
        await self._observe(kind, page, uids, known)
        version = self._checked_version(kind, page, known)
        self._complete(kind, uids, version)
        log.debug("Listed", kind=kind.name, objects=len(uids), version=version)
        return version

    async def _fetch(self, kind: AnyKind, size: int, token: str = "") -> Reply:
        params = {"limit": str(size)} | ({"continue": token} if token else {})
        return await self._api.send_retrying_429(
            "GET", path_of(kind), params=params, timeout=PAGE_TIMEOUT_SECONDS
        )

    async def _observe(
        self, kind: AnyKind, page: Obj, uids: set[str], known: StoreProgress
    ) -> None:
        pause_at, version = 0.0, self._checked_version(kind, page, known)
        for obj in list_items(kind, page):
            if time.monotonic() > pause_at:
                await yield_to_loop()
                pause_at = time.monotonic() + SLICE_SECONDS
            if self._engine.store.is_ahead_of(kind, obj, version, known):
                self._report_rollback(
                    f"{kind.name} {obj['metadata']['name']} is back in an earlier state"
                )
            uids.add(obj["metadata"]["uid"])
            self._engine.observe(kind, obj)
        page["items"] = None  # or two parsed pages would be held at once

    def _checked_version(self, kind: AnyKind, page: Obj, known: StoreProgress) -> int:
        version = int(page["metadata"]["resourceVersion"])
        if version < known.version:
            self._report_rollback(f"the list of {kind.plural} has an older version than before")
        return version

    def _report_rollback(self, sign: str) -> NoReturn:
        self._on_rollback(ClusterRolledBack(sign))
        raise ApiError(0, sign)

    def _complete(self, kind: AnyKind, uids: set[str], version: int) -> None:
        self._listed_at[kind] = max(version, self._listed_at.get(kind, 0))
        self._engine.listed(kind, uids, version)
        if self._engine.loaded:
            self.loaded.set()
        self._wake()


def list_items(kind: AnyKind, page: Obj) -> list[Obj]:
    """A list's objects with their type, which the API server leaves out for built-in kinds."""
    items: list[Obj] = page.get("items") or []
    for obj in items:
        obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return items
