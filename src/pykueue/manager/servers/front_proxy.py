"""Identifies the user behind a request that the API server forwards to the visibility API.

The API server authenticates the user itself, and names the user in headers such as `X-Remote-User`.
Anyone could send those headers, so they count only on a connection with the API server's client
certificate. A ConfigMap in kube-system says which authority signs that certificate and which
headers are used. It is read again every minute, as the authority may be rotated.
"""

import asyncio
import ssl
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

import orjson
import structlog
from aiohttp import web

from pykueue.api.objects import Obj
from pykueue.kubeconfig.tls import trust
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.servers.authorization import Caller, Denied

CONFIG_MAP_PATH = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
CHECK_SECONDS = 60
RETRY_SECONDS = 5
_AUTHENTICATION_GROUPS = {"system:authenticated", "system:unauthenticated"}

log = structlog.get_logger()


class RequestHeaderConfig(NamedTuple):
    """The API server's --requestheader flags, as its ConfigMap publishes them."""

    authorities: str  # in PEM
    allowed_names: list[str]  # the common names that the certificate may have; empty means any
    user_headers: list[str]
    uid_headers: list[str]
    group_headers: list[str]
    extra_prefixes: list[str]

    @classmethod
    def parse(cls, data: Obj) -> "RequestHeaderConfig":
        """Read the ConfigMap's data. Raise ValueError if it names no authority or is malformed."""

        def listed(flag: str) -> list[str]:
            return orjson.loads(data.get(f"requestheader-{flag}") or "[]") or []

        if not (authorities := data.get("requestheader-client-ca-file")):
            raise ValueError("the API server runs without --requestheader-client-ca-file")
        return cls(
            authorities=authorities,
            allowed_names=listed("allowed-names"),
            user_headers=listed("username-headers"),
            uid_headers=listed("uid-headers"),
            group_headers=listed("group-headers"),
            extra_prefixes=listed("extra-headers-prefix"),
        )


class FrontProxy:
    """Verifies forwarded requests. The server must listen with the context `tls`.

    `new_context` makes a TLS context that has the serving certificate.
    """

    def __init__(self, api: ApiClient, new_context: Callable[[], ssl.SSLContext]) -> None:
        self._api, self._new_context = api, new_context
        self._config: RequestHeaderConfig | None = None
        self._last_error = ""
        # A context cannot forget an authority, so a new authority takes a new context. The
        # listener keeps the first one, whose callback moves each handshake to the latest.
        self.tls = self._current = self._context_with_client_auth()
        self.tls.sni_callback = lambda connection, _name, _first: setattr(
            connection, "context", self._current
        )

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS if self._last_error else CHECK_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        """Read the ConfigMap again. If that fails, the last configuration stays in force."""
        try:
            config = RequestHeaderConfig.parse(
                (await self._api.call("GET", CONFIG_MAP_PATH)).get("data") or {}
            )
            if self._config is None or config.authorities != self._config.authorities:
                context = self._context_with_client_auth()
                trust(context, config.authorities.encode())
                self._current = context
            self._config, self._last_error = config, ""
        except (ApiError, ValueError, ssl.SSLError) as error:
            if str(error) != self._last_error:
                log.error(
                    "Cannot learn how to recognise the API server, which the visibility API needs",
                    path=CONFIG_MAP_PATH,
                    error=str(error),
                )
            self._last_error = str(error)

    def user(self, request: web.Request) -> Caller | None:
        """Return the user that the API server names, or None if the request is not from it.

        A connection that was verified by an authority that has since been replaced is closed, and
        Denied is raised.
        """
        connection: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        certificate, config = connection.getpeercert() if connection else None, self._config
        # A resumed session was verified earlier, perhaps by an authority that has been replaced.
        if not (connection and certificate and config) or connection.session_reused:
            return None
        if connection.context is not self._current:
            if request.transport:
                request.transport.abort()  # Go's client repeats a GET on a new connection
            raise Denied(401, "Unauthorized: the trusted authorities have changed")
        if config.allowed_names and _common_name(certificate) not in config.allowed_names:
            return None
        return _named_user(request, config)

    def _context_with_client_auth(self) -> ssl.SSLContext:
        """Make a context that asks for a client certificate and issues no session tickets."""
        context = self._new_context()
        context.verify_mode = ssl.CERT_OPTIONAL
        # A connection keeps the flags of the context that it began with.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        return context


def _common_name(certificate: Obj) -> str | None:
    subject = dict(pair for part in certificate["subject"] for pair in part)
    return subject.get("commonName")


def _named_user(request: web.Request, config: RequestHeaderConfig) -> Caller | None:
    """Return the user that the request's headers name, if any."""

    def values(headers: list[str]) -> list[str]:
        return [value for name in headers for value in request.headers.getall(name, ()) if value]

    names, groups = values(config.user_headers), values(config.group_headers)
    if not names:
        return None
    if names[0] != "system:anonymous" and not _AUTHENTICATION_GROUPS.intersection(groups):
        groups.append("system:authenticated")
    extra: dict[str, list[str]] = {}
    for header, value in request.headers.items():
        for prefix in config.extra_prefixes:
            if header.lower().startswith(prefix.lower()):
                extra.setdefault(unquote(header[len(prefix) :].lower()), []).append(value)
    return Caller(names[0], groups, next(iter(values(config.uid_headers)), ""), extra)
