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
    watch from 900          passes the events on               events up to 950
    watch from 950          notes that the connection failed   a connection error
    watch from 950          connects, and replaces the body    410 Gone
    list                    has the lister read all pages      no items, version 980

A watch that merely ended is resumed without a list. But this process may have been frozen through a
whole outage, so the lister first checks that etcd's revision has not gone back.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp

from pykueue.api.json_text import with_depth_capped
from pykueue.api.kinds import AnyKind
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import Reply, path_of
from pykueue.manager.kube.lister import PAGE_TIMEOUT_SECONDS, Lister

_EXPIRED = b'{"type": "ERROR", "object": {"code": 410}}\n'


class KopfResponse(aiohttp.ClientResponse):
    """A response that reads as an empty list once the lister has taken the real one."""

    listed_version: int | None = None

    async def json(self, **options: Any) -> Any:
        if self.listed_version is None:
            return await super().json(**options)
        return {"metadata": {"resourceVersion": str(self.listed_version)}, "items": []}


class _WatchBody:
    """A watch's body as Kopf reads it: only a 410 if `expired`, and otherwise the events.

    Kopf's parser would fail on a very deeply nested object, so the deepest parts become strings.
    Kopf's own queues have no bound, so each event is passed on only after `wait_for_room`.
    """

    def __init__(
        self,
        content: aiohttp.StreamReader,
        expired: bool,
        wait_for_room: Callable[[], Awaitable[None]],
    ) -> None:
        self._content, self._expired, self._wait_for_room = content, expired, wait_for_room

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        if self._expired:
            yield _EXPIRED
            return
        rest = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                await self._wait_for_room()
                yield with_depth_capped(line) + b"\n"


class KopfInterceptor:
    """The middleware for one Kopf operator.

    Every failure reaches Kopf as a connection error or an HTTP status. Kopf retries a connection
    error for as long as it takes.
    """

    def __init__(self, lister: Lister, kinds: set[AnyKind]) -> None:
        self._lister = lister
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
            self._lister.note_failure(kind, cause)
            raise aiohttp.ClientConnectionError(cause) from error
        if response.status != 200:
            if response.status >= 500:
                self._cut_off.add(kind)
            self._lister.note_failure(kind, Reply(response.status, await response.read()).message)
        return response

    async def _list(
        self, kind: AnyKind, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> KopfResponse:
        known = await self._lister.known(kind)
        async with asyncio.timeout(PAGE_TIMEOUT_SECONDS):
            response = await _send_authorized(request, send)
            first_page = Reply(response.status, await response.read())
        if first_page.ok:
            response.listed_version = await self._lister.load(kind, (known, first_page))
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
            body = _WatchBody(response.content, expired, self._lister.wait_for_room)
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
