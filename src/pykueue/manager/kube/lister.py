"""Reads lists page by page, and hands listed and watched objects to the engine.

A list may have tens of thousands of objects, and shares the event loop with the webhooks and the
Lease. So it is read in pages, and each is observed in turns while the next is already being
fetched. Pages and events are observed in order (`shared_engine.py`). There are three invariants:

- The engine is told that a kind is listed only after the last page. It then drops the objects that
  the list lacks, so a list that broke off must never count.
- A watch event that is not newer than the kind's latest list is ignored. The list has overtaken it,
  and it could bring back an object that is gone.
- A list must not be behind what the store knew before the list was requested. That includes
  the events that were still waiting for the engine.

The last one is how a restore of etcd is noticed. The store never takes an older version of an
object, so after a restore it would disagree with the cluster for good. There are three signs: the
list's own version is older than one that we saw, an object is back in an earlier version, or a
deleted object is back. On any of them the manager starts afresh.

For example, we saw a Workload finish at version 120. etcd is restored from a backup, with its
revision raised to 1,000 as etcd's manual advises. The next list has version 1,000, which looks
fine, but shows the Workload at version 100. A list at 1,000 would have to show the change at 120,
so etcd has lost it.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.core.turns import yielding
from pykueue.engine.store import StoreProgress
from pykueue.manager.errors import ApiError, ClusterRolledBack
from pykueue.manager.kube.client import ApiClient, Reply, path_of
from pykueue.manager.shared_engine import SharedEngine

PAGE_SIZE = 250
# Each page costs the API server a pass over all the rest, so the pages of a long list grow.
MAX_PAGE_SIZE = 1000
PAGE_TIMEOUT_SECONDS = 70  # the API server gives up after 60

log = structlog.get_logger()


class Lister:
    """Feeds the engine with lists and watch events, and knows which kinds are failing.

    `wake` is called after each event and each complete list, and `on_rollback` after a sign that
    etcd was restored.
    """

    def __init__(
        self,
        shared: SharedEngine,
        api: ApiClient,
        wake: Callable[[], None],
        on_rollback: Callable[[ClusterRolledBack], None],
    ) -> None:
        self._shared, self._engine, self._api, self._wake = shared, shared.engine, api, wake
        self.wait_for_room = shared.wait_for_room
        self._on_rollback = on_rollback
        self._failing: dict[AnyKind, tuple[float, str]] = {}  # since when, and the latest error
        self._listed_at: dict[AnyKind, int] = {}  # the latest list's version, or 0 without a CRD
        self.loaded = asyncio.Event()

    @property
    def unlisted(self) -> list[AnyKind]:
        """The kinds that the engine is still waiting for."""
        return [kind for kind in self._engine.kinds if kind not in self._listed_at]

    def failures(self, lasting_seconds: float = 0) -> dict[AnyKind, str]:
        """Return the latest error of each kind whose list or watch has failed for this long."""
        before = time.monotonic() - lasting_seconds
        return {kind: cause for kind, (since, cause) in self._failing.items() if since <= before}

    def note_failure(self, kind: AnyKind, cause: str) -> None:
        """Record that a list or a watch failed. The failure lasts until `note_watching`."""
        since, _ = self._failing.get(kind, (time.monotonic(), ""))
        self._failing[kind] = since, cause

    def note_watching(self, kind: AnyKind) -> None:
        self._failing.pop(kind, None)

    def observe_event(self, kind: AnyKind, obj: Obj, deleted: bool) -> None:
        """Give a watch event to the engine, unless a list has overtaken it."""
        self._shared.submit(partial(self._observe_event, kind, obj, deleted))

    def _observe_event(self, kind: AnyKind, obj: Obj, deleted: bool) -> None:
        try:
            # An event that a list has overtaken could bring back an object that is gone.
            if int(obj["metadata"]["resourceVersion"]) > self._listed_at.get(kind, 0):
                self._engine.observe(kind, obj, deleted)
        except Exception:  # One bad object must not end the manager.
            log.exception("Cannot take in a watch event", kind=kind.name)
        self._wake()

    def mark_absent(self, kind: AnyKind) -> None:
        """Drop all objects of a kind that the API server does not serve."""

        def drop() -> None:
            if self._listed_at.get(kind):
                self._engine.listed(kind, set(), 0)
                self._wake()
            self._listed_at[kind] = 0

        self._shared.submit(drop)

    def proceed_without(self, kind: AnyKind) -> None:
        """Let the engine start without a list of this kind, unless it already has one.

        The kind is reported as empty at version 1. No object is that old, so none is dropped.
        """

        def proceed() -> None:
            if kind not in self._listed_at:
                self._complete(kind, set(), version=1)

        self._shared.submit(proceed)

    async def known(self, kind: AnyKind) -> StoreProgress:
        """Return how far the store has got. Call this before a list is requested."""
        return await self._shared.call(partial(self._engine.store.progress, kind))

    async def check_version(self, kind: AnyKind) -> None:
        """Check with a list of one object that etcd's revision has not gone back.

        Raises ApiError if it has, or if the request fails.
        """
        known = await self.known(kind)
        self._checked_version(kind, (await self._fetch(kind, size=1)).json(), known)

    async def load(self, kind: AnyKind, begun: tuple[StoreProgress, Reply] | None = None) -> int:
        """Give the engine a consistent list, and return the list's version. Raises ApiError.

        If the first page has been fetched already, `begun` is what `known` returned before that
        request, and the page.
        """
        uids: set[str] = set()
        known, first_page = begun or (await self.known(kind), await self._fetch(kind, PAGE_SIZE))
        page = first_page.json()
        while token := page["metadata"].get("continue"):
            # The API server prepares the next page while we work through this one.
            size = min(max(PAGE_SIZE, len(uids) // 10), MAX_PAGE_SIZE)
            next_page = asyncio.create_task(self._fetch(kind, size, token))
            try:
                await self._shared.call(partial(self._observe, kind, page, uids, known))
                page = (await next_page).json()
            finally:
                next_page.cancel()
        await self._shared.call(partial(self._observe, kind, page, uids, known))
        version = self._checked_version(kind, page, known)
        await self._shared.call(partial(self._complete, kind, uids, version))
        log.debug("Listed", kind=kind.name, objects=len(uids), version=version)
        return version

    async def _fetch(self, kind: AnyKind, size: int, token: str = "") -> Reply:
        params = {"limit": str(size)} | ({"continue": token} if token else {})
        return await self._api.send_retrying_429(
            "GET", path_of(kind), params=params, timeout=PAGE_TIMEOUT_SECONDS
        )

    def _observe(self, kind: AnyKind, page: Obj, uids: set[str], known: StoreProgress) -> None:
        """Give the engine the objects of one page, and add their UIDs to `uids`."""
        version = self._checked_version(kind, page, known)
        for obj in yielding(list_items(kind, page)):
            if self._engine.store.is_ahead_of(kind, obj, version, known):
                self._report_rollback(
                    f"{kind.name} {obj['metadata']['name']} is back in an earlier state"
                )
            uids.add(obj["metadata"]["uid"])
            self._engine.observe(kind, obj)
        page["items"] = None  # or two parsed pages would be in memory at once

    def _checked_version(self, kind: AnyKind, page: Obj, known: StoreProgress) -> int:
        """Return the list's version, or report a rollback if it is older than one already seen."""
        version = int(page["metadata"]["resourceVersion"])
        if version < known.version:
            self._report_rollback(f"the list of {kind.plural} has an older version than before")
        return version

    def _report_rollback(self, sign: str) -> NoReturn:
        """Ask the manager to start afresh, and abandon the list."""
        self._on_rollback(ClusterRolledBack(sign))
        raise ApiError(0, sign)

    def _complete(self, kind: AnyKind, uids: set[str], version: int) -> None:
        self._engine.listed(kind, uids, version)
        self._listed_at[kind] = max(version, self._listed_at.get(kind, 0))
        if self._engine.loaded:
            self.loaded.set()
        self._wake()


def list_items(kind: AnyKind, page: Obj) -> list[Obj]:
    """Return a list's objects with `apiVersion` and `kind`, which built-in kinds' lists omit."""
    items: list[Obj] = page.get("items") or []
    for obj in items:
        obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return items
