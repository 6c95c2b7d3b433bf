"""Reads a list from the API server in pages of bounded size, and parses it a little at a time.

The API server limits a page by its number of objects, and an object may have 1 KiB or 1 MiB. Parsed
JSON takes about six times the memory of its text, and a call of the parser cannot be interrupted.
So memory and turns are bounded here, by bytes:

- Each page is asked for with as many objects as would fill it, going by the page before. If the
  objects have become far larger, the answer is dropped part way and asked for with fewer.
- A `Page` keeps its text, and parses one slice of it at a time while it is iterated
  (`json_list.py`).
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import EMPTY, Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.json_list import JsonList
from pykueue.manager.kube.client import AnswerTooLarge, ApiClient, Reply, path_of

PAGE_OBJECTS, PAGE_BYTES = 500, 2 << 20
# Each page costs the API server a pass over the keys of all the rest, so the pages of a long list
# grow: in objects beyond the first of these lengths, and in bytes beyond the second.
LONG_LIST, VERY_LONG_LIST = 10 * PAGE_OBJECTS, 40 * PAGE_OBJECTS
MAX_GROWTH = 4
MAX_ANSWER_BYTES = 16 << 20
PAGE_TIMEOUT_SECONDS = 70  # the API server gives up after 60


class Page:
    """One answer to a list. Iterating it parses its objects, and may raise ApiError."""

    def __init__(self, kind: AnyKind, limit: int, reply: Reply) -> None:
        """Parse only the list's own metadata. Raise ApiError if the request has failed."""
        self._kind, self._objects = kind, JsonList(reply.data)
        self.size = len(reply.data)
        if reply.ok:
            reply = reply._replace(data=self._objects.envelope)
        metadata = reply.json().get("metadata") or {}
        if "resourceVersion" not in metadata:
            raise ApiError(0, f"The answer is not a list of {kind.plural}")
        self.version = int(metadata["resourceVersion"])
        self.continue_token: str = metadata.get("continue") or ""
        self.limit = limit  # Every page but the last has this many objects.

    def __iter__(self) -> Iterator[Obj]:
        """Yield the objects with `apiVersion` and `kind`, which built-in kinds' lists omit."""
        api_version, name = self._kind.api_version, self._kind.name
        try:
            for obj in self._objects:
                obj["apiVersion"], obj["kind"] = api_version, name
                yield obj
        except ValueError as error:
            raise ApiError(0, f"The answer is not JSON: {error}") from error


class Pager:
    """One consistent list: of a kind or, with `namespace` and `params`, of a part of it."""

    def __init__(
        self,
        api: ApiClient,
        kind: AnyKind,
        namespace: str = "",
        params: Mapping[str, str] = EMPTY,
        timeout: float = PAGE_TIMEOUT_SECONDS,
    ) -> None:
        self._api, self._kind, self._path = api, kind, path_of(kind, namespace)
        self._params, self._timeout = params, timeout

    async def fetch(self, limit: int, token: str = "") -> Page:
        """Return a page of at most `limit` objects. Raises ApiError."""
        while True:
            params = {**self._params, "limit": str(limit)} | ({"continue": token} if token else {})
            try:
                reply = await self._api.send_retrying_429(
                    "GET",
                    self._path,
                    params=params,
                    timeout=self._timeout,
                    max_bytes=MAX_ANSWER_BYTES if limit > 1 else None,
                )
            except AnswerTooLarge:
                limit = max(1, limit // 8)
            else:
                return Page(self._kind, limit, reply)

    async def read(self, page: Page, take: Callable[[Page], Awaitable[None]]) -> None:
        """Give `take` this page and all that follow it. Raises ApiError."""
        objects = 0
        while page.continue_token:
            objects += page.limit
            # The API server prepares the next page while this one is taken in.
            limit = _next_limit(page.size / page.limit, objects)
            next_page = asyncio.create_task(self.fetch(limit, page.continue_token))
            try:
                await take(page)
                page = await next_page
            finally:
                if not next_page.cancel() and not next_page.cancelled():
                    next_page.exception()  # Otherwise asyncio would log it as never retrieved.
        await take(page)


def _next_limit(object_bytes: float, objects_so_far: int) -> int:
    """Return how many objects of this size the next page should have."""

    def growth(beyond: int) -> float:
        return min(max(1, objects_so_far / beyond), MAX_GROWTH)

    most_bytes = PAGE_BYTES * growth(VERY_LONG_LIST)
    return max(1, int(min(PAGE_OBJECTS * growth(LONG_LIST), most_bytes / object_bytes)))
