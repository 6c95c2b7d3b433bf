"""Requests to the cluster as kubectl would make them, with failures as messages for a person.

The kubeconfig loader and the HTTP client are slow to import, so they wait until a request needs
them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import click

from pykueue.api import json_text
from pykueue.api.objects import EMPTY, Obj
from pykueue.cli.output import printable
from pykueue.kubeconfig.errors import KubeconfigError

if TYPE_CHECKING:
    from pykueue.kubeconfig.login import Login
    from pykueue.kubeconfig.target import ClusterTarget

JSON = "application/json"
PAGE_SIZE = 500
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60

# Takes a method, a URL, headers and a body, and returns the status and the body of the response.
Exchange = Callable[[str, str, Obj, bytes | None], tuple[int, bytes]]


class ClusterError(click.ClickException):
    """A failed request. `status` is the HTTP status, or 0 if no response came."""

    def __init__(self, message: str, status: int = 0, details: Obj | None = None) -> None:
        super().__init__(printable(message))
        self.status, self.details = status, details or {}


class Connection:
    """A blocking client for the API server.

    It reads no kubeconfig until it is used, so that commands with --from need none.
    """

    def __init__(self, namespace: str | None = None, **flags: Any) -> None:
        """`namespace` is the value of -n, and `flags` are kubectl's other connection flags."""
        self._flags, self.chosen_namespace = flags, namespace
        self._opened = ExitStack()

    def close(self) -> None:
        self._opened.close()

    @property
    def namespace(self) -> str:
        """The namespace of -n, or else the context's."""
        return self.chosen_namespace or self._target.namespace

    def get(self, path: str, params: Mapping[str, str] = EMPTY, accept: str = JSON) -> Obj:
        return self._request("GET", path, params, {"Accept": accept})

    def list(self, path: str, params: Mapping[str, str] = EMPTY) -> Iterator[Obj]:
        """Yield the items of a list, page by page, each with its apiVersion and kind."""
        query = {**params, "limit": str(PAGE_SIZE)}
        while True:
            page = self.get(path, query)
            header = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            yield from (header | item for item in page.get("items") or ())
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def patch(self, path: str, change: Obj, params: Mapping[str, str] = EMPTY) -> Obj:
        """Send a JSON merge patch, and return the patched object."""
        headers = {"Accept": JSON, "Content-Type": "application/merge-patch+json"}
        return self._request("PATCH", path, params, headers, change)

    def _request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        headers: Obj,
        body: Obj | None = None,
    ) -> Obj:
        """Send a request. After a 401, send it once more if the credentials have been renewed."""
        login = self._login
        url = login.server + quote(path, safe="/%:") + (f"?{urlencode(params)}" if params else "")
        request = method, url, headers, None if body is None else json_text.encode(body)
        used = login.identity
        status, data = self._exchange(*request)
        current = login.identity
        if status == 401 and (current.authorization, current.tls) != (used.authorization, used.tls):
            status, data = self._exchange(*request)
        if status == 401:
            raise ClusterError(_describe_401(login), status)
        return _parse_response(status, data, login.server)

    @cached_property
    def _target(self) -> "ClusterTarget":
        from pykueue.kubeconfig.target import KubeconfigFlags, find_target

        try:
            return find_target(KubeconfigFlags(**self._flags))
        except KubeconfigError as error:
            raise ClusterError(str(error)) from None

    @cached_property
    def _login(self) -> "Login":
        from pykueue.kubeconfig.login import Login

        try:
            return Login(self._target)
        except KubeconfigError as error:
            raise ClusterError(str(error)) from None

    @cached_property
    def _exchange(self) -> Exchange:
        return self._opened.enter_context(_blocking_session(self._login))


@contextmanager
def _blocking_session(login: "Login") -> Iterator[Exchange]:
    """Open the manager's HTTP session, on an event loop that runs only during a request."""
    import asyncio

    import aiohttp
    from yarl import URL

    from pykueue.manager.kube.session import open_session

    async def start() -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=ANSWER_SECONDS)
        return open_session(login, timeout=timeout)

    async def exchange(
        method: str, url: str, headers: Obj, body: bytes | None
    ) -> tuple[int, bytes]:
        try:
            async with session.request(
                method, URL(url, encoded=True), headers=headers, data=body, allow_redirects=False
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
            route = f" through the proxy {login.proxy.host}" if login.proxy else ""
            raise ClusterError(
                f"Cannot reach the API server at {login.server}{route}: "
                f"{getattr(cause, 'strerror', None) or cause}\n"
                "Check that the cluster is up, and --kubeconfig and --context."
            ) from None

    with asyncio.Runner() as runner:
        session = runner.run(start())
        try:
            yield lambda *request: runner.run(exchange(*request))
        finally:
            runner.run(session.close())


def _describe_401(login: "Login") -> str:
    """Say why the API server did not accept the credentials."""
    if login.server.startswith("http:") and not login.authorization:
        return f"{login.server} asks for credentials, which cross a network only over https."
    return f"{login.server} does not accept your credentials. {login.fault or 'Log in again.'}"


def _parse_response(status: int, data: bytes, server: str) -> Obj:
    """Return the JSON body of a response, or raise `ClusterError` if it reports a failure."""
    try:
        answer: Obj = dict(json_text.decode(data))
    except (ValueError, TypeError):
        text = data[:200].decode(errors="replace").strip()
        raise ClusterError(f"{server} answered with HTTP {status}: {text}", status) from None
    if status >= 300:
        message = answer.get("message") or f"HTTP {status}"
        raise ClusterError(str(message), status, answer.get("details"))
    return answer
