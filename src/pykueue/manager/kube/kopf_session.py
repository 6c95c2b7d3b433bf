"""A middleware in Kopf's HTTP session, which changes what Kopf sees of lists and watches.

Kopf lists a kind and then watches from the list's version, as an informer does. Two things about
that do not suit us, and neither has a setting.

Kopf gives every listed object a task of its own, and never says that a list is complete. The engine
must know when it is. So the first page of a list goes to the lister (`lister.py`), which reads the
rest. Kopf is shown an empty list with the real list's version, and watches from there.

Kopf resumes a broken watch from its last version. If the API server was away in between, etcd may
have been restored, and that version may now mean something else. So after an outage Kopf is told
that its version has expired. It then lists again, and the lister finds out from the list.

For example:

    Kopf sends              the middleware                     Kopf sees
    list                    has the lister read all pages      no items, version 900
    watch from 900          shortens each event                events up to 950
    watch from 950          notes that the connection failed   a connection error
    watch from 950          connects, and replaces the body    410 Gone
    list                    has the lister read all pages      no items, version 980

A watch that merely ended is resumed without a list. But this process may have been frozen through a
whole outage, so the lister first checks that etcd's revision has not gone back.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from pykueue.api.kinds import AnyKind
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import Reply, path_of
from pykueue.manager.kube.lister import FIRST_PAGE_OBJECTS, Lister
from pykueue.manager.kube.pages import PAGE_TIMEOUT_SECONDS, Page
from pykueue.manager.kube.watch_events import WatchEvents

EarlyLists = dict[AnyKind, asyncio.Task[int | None]]


class KopfResponse(aiohttp.ClientResponse):
    """A response that reads as an empty list once the lister has taken the real one."""

    listed_version: int | None = None

    async def json(self, **options: Any) -> Any:
        if self.listed_version is None:
            return await super().json(**options)
        return {"metadata": {"resourceVersion": str(self.listed_version)}, "items": []}


class _WatchBody:
    """A watch's body as Kopf reads it: only a 410 if `expired`, and otherwise the events."""

    def __init__(
        self, content: aiohttp.StreamReader, kind: AnyKind, events: WatchEvents, expired: bool
    ) -> None:
        self._content, self._kind, self._events, self._expired = content, kind, events, expired

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        if self._expired:
            return _only_expiry()
        return self._events.lines_for_kopf(self._kind, self._content.iter_any())


async def _only_expiry() -> AsyncIterator[bytes]:
    yield b'{"type": "ERROR", "object": {"code": 410}}\n'


class KopfInterceptor:
    """The middleware for one Kopf operator.

    Every failure reaches Kopf as a connection error or an HTTP status. Kopf retries a connection
    error for as long as it takes.

    `early_lists` are lists that were begun before Kopf. Each gives its version, or None if it
    failed, and stands in for Kopf's first list of that kind.
    """

    def __init__(
        self, lister: Lister, events: WatchEvents, kinds: set[AnyKind], early_lists: EarlyLists
    ) -> None:
        self._lister, self._events, self._early_lists = lister, events, early_lists
        self._kinds = {path_of(kind): kind for kind in kinds}
        self.never_requested = set(kinds)
        self._just_listed: set[AnyKind] = set()  # listed, and not yet watched
        self._cut_off: set[AnyKind] = set()  # met an outage, and must be listed again

    async def intercept(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Send one of Kopf's requests, and tell the lister if a list or a watch fails."""
        # The server's address may have a path of its own, as behind a proxy.
        path = request.url.path
        kind = next((kind for end, kind in self._kinds.items() if path.endswith(end)), None)
        if kind is None:
            return await _send_authorized(request, send)
        self.never_requested.discard(kind)
        step = self._watch if "watch" in request.url.query else self._list
        try:
            response = await step(kind, request, send)
        except (ApiError, aiohttp.ClientError, OSError) as error:
            cause = str(error) or type(error).__name__
            self._cut_off.add(kind)
            self._lister.note_failure(
                kind, cause, error.status if isinstance(error, ApiError) else 0
            )
            raise aiohttp.ClientConnectionError(cause) from error
        if response.status != 200:
            if response.status >= 500 or response.status == 403:
                self._cut_off.add(kind)
            cause = Reply(response.status, await response.read()).message
            self._lister.note_failure(kind, cause, response.status)
        return response

    async def _list(
        self, kind: AnyKind, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> KopfResponse:
        known = await self._lister.known(kind)
        async with asyncio.timeout(PAGE_TIMEOUT_SECONDS):
            response = await _send_authorized(request, send)
            first_page = Reply(response.status, await response.read())
        if not first_page.ok:
            return response
        if early := self._early_lists.pop(kind, None):
            # No other list may overtake that one, whose late pages could bring back what is gone.
            # It may be old by now, so the watch checks etcd's revision as after a freeze.
            response.listed_version = await early or await self._lister.load(kind)
        else:
            page = Page(kind, FIRST_PAGE_OBJECTS, first_page)
            response.listed_version = await self._lister.load(kind, (known, page))
            self._cut_off.discard(kind)
            self._just_listed.add(kind)
        return response

    async def _watch(
        self, kind: AnyKind, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> KopfResponse:
        if kind not in self._just_listed and kind not in self._cut_off:
            # This process may have been frozen, and so have missed a whole outage.
            await self._lister.check_version(kind)
        response = await _send_authorized(request, send)
        if response.status == 200:
            self._just_listed.discard(kind)
            if not (expired := kind in self._cut_off):
                self._lister.note_watching(kind)
            body = _WatchBody(response.content, kind, self._events, expired)
            response.content = body  # type: ignore[assignment]
        return response


async def _send_authorized(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> KopfResponse:
    """Send a request, and turn a 401 into a connection error.

    After a 401 Kopf would ask for a new session, but ours renews its credentials by itself.
    """
    response = await send(request)
    assert isinstance(response, KopfResponse)
    if response.status == 401:
        response.close()
        raise aiohttp.ClientConnectionError("The API server refuses our credentials")
    return response
