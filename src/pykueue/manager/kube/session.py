"""aiohttp sessions that reach the API server with our credentials. The commands use them too."""

import asyncio
import ssl
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from yarl import URL

from pykueue.kubeconfig.identity import basic_authorization
from pykueue.kubeconfig.login import Login
from pykueue.kubeconfig.proxies import SOCKS_SCHEMES
from pykueue.manager.event_loop import HandshakeLimit

USER_AGENT = f"pykueue/{version('pykueue')}"
KEEPALIVE_SECONDS = 60
TUNNEL_SECONDS = 30
SOCKS_PORT = 1080


class _Connector(aiohttp.TCPConnector):
    """A connection pool that can tunnel through SOCKS, and runs a check just before each send."""

    def __init__(self, before_send: Callable[[], None], socks_proxy: URL | None) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEPALIVE_SECONDS)
        self._before_send, self._socks_proxy = before_send, socks_proxy
        self._handshakes = HandshakeLimit()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        connection = await super().connect(*args, **options)
        try:
            self._before_send()
        except BaseException:
            connection.release()
            raise
        return connection

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        # aiohttp would wait for ever for a proxy that takes the connection and then says nothing.
        seconds = TUNNEL_SECONDS if req.proxy or self._socks_proxy else None
        async with self._handshakes.one(), asyncio.timeout(seconds):
            if self._socks_proxy:
                return await self._through_socks(self._socks_proxy, req)
            return await super()._create_connection(req, traces, timeout)

    async def _through_socks(self, proxy: URL, req: aiohttp.ClientRequest) -> ResponseHandler:
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy

        address = proxy.raw_host or "", proxy.port or SOCKS_PORT
        tunnel = Proxy(ProxyType.SOCKS5, *address, proxy.user, proxy.password, rdns=True)
        tls = self._get_ssl_context(req)
        try:
            _, protocol = await asyncio.get_running_loop().create_connection(
                self._factory,
                sock=await tunnel.connect(req.host, req.port or 0),
                ssl=tls,
                server_hostname=(req.server_hostname or req.host) if tls else None,
            )
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(req.connection_key, error) from None
        except (ProxyError, OSError) as error:
            cause = OSError(0, f"SOCKS proxy {proxy.host}: {error}")
            raise aiohttp.ClientProxyConnectionError(req.connection_key, cause) from None
        return protocol


class _Authenticator:
    """The innermost middleware, which sends each request with the login's latest identity.

    It renews expired credentials first, and has them read again after a 401, a failed handshake or
    a lost connection. It sends nothing to another origin, so a redirect cannot leak a token.
    """

    def __init__(self, login: Login, http_proxy: URL | None) -> None:
        self._login, self._origin = login, _origin(URL(login.server))
        self._proxy_headers = {}
        if http_proxy and http_proxy.user:
            password = http_proxy.password or ""
            self._proxy_headers["Proxy-Authorization"] = basic_authorization(
                http_proxy.user, password
            )

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        login = self._login
        if _origin(request.url) != self._origin:
            raise aiohttp.ClientConnectionError(f"Not following a redirect to {request.url.host}")
        if login.identity.expires_at <= time.time():
            await login.renew()
            if login.fault and login.identity.expires_at <= time.time():
                raise aiohttp.ClientConnectionError(f"The credentials have expired. {login.fault}")
        tls = login.identity.tls
        try:
            response = await self._send(request, send)
        except aiohttp.ClientSSLError:
            if login.identity.tls is tls:
                await login.after_failed_handshake()
            if login.identity.tls is tls:
                raise
            response = await self._send(request, send)  # nothing was sent the first time
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
            await login.after_lost_connection()
            raise
        if response.status == 401:
            await login.after_refusal()
        return response

    async def _send(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        identity = self._login.identity
        # Connections are pooled by TLS context, so those made with old certificates are not reused.
        request._ssl = identity.tls
        request.server_hostname = identity.target.cluster.tls_server_name or None
        if identity.authorization:
            request.headers["Authorization"] = identity.authorization
        if identity.impersonation:
            request.headers.update(identity.impersonation)
        if self._proxy_headers and request.is_ssl():
            request.update_proxy(request.proxy, None, self._proxy_headers)
        elif self._proxy_headers:
            request.headers.update(self._proxy_headers)
        try:
            return await send(request)
        except aiohttp.ClientResponseError as error:
            # Kopf logs the repr of an error, and this one's would show the request's headers.
            if isinstance(error, aiohttp.ClientHttpProxyError):
                cause = OSError(0, f"the proxy answered {error.status} {error.message}")
                raise aiohttp.ClientProxyConnectionError(request.connection_key, cause) from None
            raise aiohttp.ClientConnectionError(
                f"The answer is not HTTP: {error.message}"
            ) from None


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def open_session(
    credentials: Login, before_send: Callable[[], None] = lambda: None, **options: Any
) -> aiohttp.ClientSession:
    """Open a session to the API server. `options` are those of aiohttp's ClientSession.

    Getting a connection can take any time, so `before_send` is called after that, and may raise to
    stop the request. The number of connections is not limited: each user bounds its own requests.
    """
    proxy = credentials.proxy
    socks, http = (proxy, None) if proxy and proxy.scheme in SOCKS_SCHEMES else (None, proxy)
    return aiohttp.ClientSession(
        connector=_Connector(before_send, socks),
        proxy=http.with_user(None) if http else None,  # aiohttp's errors would show the password
        # Compressing would cost the API server more than it saves inside a cluster.
        headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(*options.pop("middlewares", ()), _Authenticator(credentials, http)),
        **options,
    )
