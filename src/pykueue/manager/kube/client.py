"""Single requests to the API server. A network or HTTP failure becomes a Reply or an ApiError."""

import asyncio
import io
import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from yarl import URL

from pykueue.api.json_text import decode, encode
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import EMPTY, Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.clock import ClusterClock, uptime
from pykueue.manager.kube.credentials import Credentials
from pykueue.manager.kube.session import open_session

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

READ_SECONDS = 10
ANY_WRITE_SECONDS = 40  # the API server gives a write and its webhooks 34 s
MAX_RETRY_AFTER_SECONDS = 30
_WEBHOOK_FAULT = re.compile(r'(Internal error occurred: )?(failed calling|admission) webhook "')


def path_of(kind: AnyKind, namespace: str = "", name: str = "", subresource: str = "") -> str:
    """Return the API path of an object or, without a name, of its collection."""
    path = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.version}"
    if namespace and kind.namespaced:
        path += f"/namespaces/{quote(namespace, safe='')}"
    return "/".join(filter(None, (path, kind.plural, quote(name, safe=""), subresource)))


class AnswerTooLarge(Exception):
    """An answer had more bytes than the caller allowed, and was not read to its end."""


class Reply(NamedTuple):
    """The API server's answer to one request, or the lack of an answer."""

    status: int  # 0 if no answer came
    data: bytes  # the body or, if no answer came, the text of the error
    retry_after: float = 1  # seconds to wait after a 429

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        """The message of the Status object in the body, or else the start of the body."""
        try:
            return str(orjson.loads(self.data)["message"])
        except (ValueError, KeyError, TypeError):
            return self.data[:200].decode(errors="replace") or f"HTTP {self.status}"

    @property
    def rejected_by_webhook(self) -> bool:
        """Whether a webhook denied the request or could not be called, so nothing was stored.

        Only the message tells: a failed call is a 500, and a denial may have any status.
        """
        return not self.ok and bool(_WEBHOOK_FAULT.match(self.message))

    def json(self) -> Obj:
        """Return the parsed body. Raise ApiError unless the request succeeded."""
        if not self.ok:
            raise ApiError(self.status, self.message)
        try:
            obj: Obj = decode(self.data)
        except ValueError as error:
            raise ApiError(0, f"The answer is not JSON: {error}") from error
        return obj


class ApiClient:
    """An HTTP client for the API server.

    Each client has its own connections, with no limit on their number, so the Lease never waits for
    one.
    """

    def __init__(
        self, credentials: Credentials, clock: ClusterClock | None = None, **options: Any
    ) -> None:
        """Open a session with the options of `open_session`. Its answers adjust `clock`."""
        self._credentials, self._clock = credentials, clock
        self._session = open_session(credentials, **options)

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, path: str, body: Obj | None = None, **options: Any) -> Obj:
        """Like `send`, but return the parsed body, or raise ApiError."""
        return (await self.send(method, path, body, **options)).json()

    async def send(
        self,
        method: str,
        path: str,
        body: Obj | None = None,
        *,
        params: Mapping[str, str] = EMPTY,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
        max_bytes: int | None = None,
    ) -> Reply:
        """Send one request, and return the reply even if it is an error or no answer came.

        The request is repeated only if its token was refused and there is a newer one. `timeout`
        limits the connecting and each read, not their sum. A body that is longer than `max_bytes`
        raises AnswerTooLarge.
        """
        timeout = timeout or (READ_SECONDS if method == "GET" else ANY_WRITE_SECONDS)
        query = f"?{urlencode(params)}" if params else ""
        url = URL(self._credentials.server + path + query, encoded=True)
        options = {
            "data": None if body is None else encode(body),
            "headers": {"Content-Type": content_type, "Accept": accept},
            "timeout": aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout),
        }
        used = self._credentials.authorization
        reply = await self._exchange(method, url, options, max_bytes)
        if reply.status == 401 and self._credentials.authorization != used:
            reply = await self._exchange(method, url, options, max_bytes)
        return reply

    async def send_retrying_429(
        self, method: str, path: str, body: Obj | None = None, **options: Any
    ) -> Reply:
        """Like `send`, but wait and send again for as long as the answer is 429."""
        while (reply := await self.send(method, path, body, **options)).status == 429:
            await asyncio.sleep(reply.retry_after)
        return reply

    async def _exchange(self, method: str, url: URL, options: Obj, max_bytes: int | None) -> Reply:
        sent_at = uptime()
        try:
            async with self._session.request(
                method, url, allow_redirects=False, **options
            ) as response:
                # An error may come from a load balancer, which has a clock of its own.
                if (
                    self._clock
                    and response.ok
                    and (date := parsedate_tz(response.headers.get("Date")))
                ):
                    self._clock.observe_date(mktime_tz(date), sent_at)
                delay = response.headers.get("Retry-After", "")
                seconds = min(int(delay), MAX_RETRY_AFTER_SECONDS) if delay.isdecimal() else 1
                data = await (_read_at_most(response, max_bytes) if max_bytes else response.read())
                return Reply(response.status, data, seconds or 0.1)
        except (aiohttp.ClientError, OSError) as error:
            return Reply(0, f"{type(error).__name__}: {error}".encode())


async def _read_at_most(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    body = io.BytesIO()  # Joining the chunks would need twice the memory.
    async for chunk in response.content.iter_any():
        if body.tell() + len(chunk) > max_bytes:
            response.close()
            raise AnswerTooLarge
        body.write(chunk)
    return body.getvalue()
