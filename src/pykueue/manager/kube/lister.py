"""Reads lists page by page, and hands listed and watched objects to the engine.

A list may have tens of thousands of objects, and shares the event loop with the webhooks and the
Lease. So it is read in pages (`pages.py`), and each is observed in turns while the next is already
being fetched. Pages and events are observed in order (`shared_engine.py`). There are three
invariants:

- The engine is told that a kind is listed only after the last page. It then drops the objects that
  the list lacks, so a list that broke off must never count.
- A watch event or a page that is older than the kind's latest complete list is ignored. The list
  has overtaken it, and it could bring back an object that is gone.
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
from http import HTTPStatus
from typing import NoReturn

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.core.turns import yielding
from pykueue.core.view import Unwatched
from pykueue.engine.store import StoreProgress
from pykueue.manager.errors import ApiError, ClusterRolledBack
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.kube.pages import Page, Pager
from pykueue.manager.shared_engine import SharedEngine

# The first page of a list shows how large the objects are, so it must be safe for any size.
FIRST_PAGE_OBJECTS = 32
# An API server that is starting forbids all for a moment. After this long a right has been lost.
FORBIDDEN_SECONDS = 30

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
        self._forbidden_since: dict[AnyKind, float] = {}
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

    def note_failure(self, kind: AnyKind, cause: str, status: int) -> None:
        """Record that a list or a watch failed. The failure lasts until `note_watching`."""
        since, _ = self._failing.get(kind, (time.monotonic(), ""))
        self._failing[kind] = since, cause
        if status != HTTPStatus.FORBIDDEN:
            self._forbidden_since.pop(kind, None)
            return
        forbidden_for = time.monotonic() - self._forbidden_since.setdefault(kind, time.monotonic())
        if forbidden_for >= FORBIDDEN_SECONDS and kind in self._listed_at:
            self.proceed_without(kind, Unwatched.NO_RIGHT)

    def note_watching(self, kind: AnyKind) -> None:
        self._failing.pop(kind, None)
        self._forbidden_since.pop(kind, None)

    def has_stored(self, kind: AnyKind, metadata: Obj) -> bool:
        """Return whether the store has this version of an object, or a later one."""
        key = metadata.get("namespace") or "", metadata["name"]
        return self._engine.store.has_version(kind, key, int(metadata["resourceVersion"]))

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
            self._engine.set_unwatched(kind, Unwatched.NO_CRD)
            if self._listed_at.get(kind):
                self._engine.listed(kind, set(), 0)
            self._listed_at[kind] = 0
            self._wake()

        self._shared.submit(drop)

    def proceed_without(self, kind: AnyKind, cause: Unwatched = Unwatched.NOT_LISTED) -> None:
        """Let the engine start without a list of this kind, unless it already has one.

        The kind is reported as empty at version 1. No object is that old, so none is dropped.
        Until its next list the engine knows it as unwatched, for this cause.
        """

        def proceed() -> None:
            if kind not in self._listed_at:
                self._complete(kind, set(), version=1)
            elif cause is Unwatched.NOT_LISTED:
                return
            self._engine.set_unwatched(kind, cause)
            self._wake()

        self._shared.submit(proceed)

    async def known(self, kind: AnyKind) -> StoreProgress:
        """Return how far the store has got. Call this before a list is requested."""
        return await self._shared.call(partial(self._engine.store.progress, kind))

    async def check_version(self, kind: AnyKind) -> None:
        """Check with a list of one object that etcd's revision has not gone back.

        Raises ApiError if it has, or if the request fails.
        """
        known = await self.known(kind)
        page = await Pager(self._api, kind).fetch(limit=1)
        self._check_list_version(kind, page, known)

    async def load(self, kind: AnyKind, begun: tuple[StoreProgress, Page] | None = None) -> int:
        """Give the engine a consistent list, and return the list's version. Raises ApiError.

        If the first page has been fetched already, `begun` is what `known` returned before that
        request, and the page.
        """
        uids: set[str] = set()
        pager = Pager(self._api, kind)
        known, first = begun or (await self.known(kind), await pager.fetch(FIRST_PAGE_OBJECTS))

        async def take(page: Page) -> None:
            await self._shared.call(partial(self._observe_listed, kind, page, uids, known))

        await pager.read(first, take)
        await self._shared.call(partial(self._complete, kind, uids, first.version))
        log.debug("Listed", kind=kind.name, objects=len(uids), version=first.version)
        return first.version

    async def observe_read(self, kind: AnyKind, page: Page) -> None:
        """Give the engine the objects of one page of a list that the engine has asked for."""

        def observe() -> None:
            if not self._is_overtaken(kind, page.version):
                for obj in yielding(page):
                    self._engine.observe(kind, obj)
            self._wake()

        await self._shared.call(observe)

    def _observe_listed(
        self, kind: AnyKind, page: Page, uids: set[str], known: StoreProgress
    ) -> None:
        """Give the engine the objects of one page, and add their UIDs to `uids`."""
        self._check_list_version(kind, page, known)
        for obj in yielding(page):
            if self._engine.store.is_ahead_of(kind, obj, page.version, known):
                self._report_rollback(
                    f"{kind.name} {obj['metadata']['name']} is back in an earlier state"
                )
            uids.add(obj["metadata"]["uid"])
            if not self._is_overtaken(kind, page.version):
                self._engine.observe(kind, obj)

    def _is_overtaken(self, kind: AnyKind, list_version: int) -> bool:
        return list_version < self._listed_at.get(kind, 0)

    def _check_list_version(self, kind: AnyKind, page: Page, known: StoreProgress) -> None:
        """Report a rollback if the list's version is older than one already seen."""
        if page.version < known.version:
            self._report_rollback(f"the list of {kind.plural} has an older version than before")

    def _report_rollback(self, sign: str) -> NoReturn:
        """Ask the manager to start afresh, and abandon the list."""
        self._on_rollback(ClusterRolledBack(sign))
        raise ApiError(0, sign)

    def _complete(self, kind: AnyKind, uids: set[str], version: int) -> None:
        if not self._is_overtaken(kind, version):
            self._engine.listed(kind, uids, version)
            self._listed_at[kind] = version
            self._engine.set_unwatched(kind, None)
        if self._engine.loaded:
            self.loaded.set()
        self._wake()
