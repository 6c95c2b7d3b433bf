"""Chooses the proxy for a server, by the rules of Go's HTTP client."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from pykueue.kubeconfig.errors import KubeconfigError

SOCKS_SCHEMES = ("socks5", "socks5h")


def proxy_for(server: URL, proxy_url: str = "") -> URL | None:
    """Return the kubeconfig's `proxy_url`, or else the environment's proxy, or None.

    The environment's proxy is never used for loopback. A `proxy-url` always is, since it may be a
    tunnel to another host's loopback.
    """
    if proxy_url:
        return _parse(proxy_url, "proxy-url")
    name = f"{server.scheme.upper()}_PROXY"
    exceptions = _variable("NO_PROXY").lower().split(",")
    if is_loopback(server) or any(_covers(entry.strip(), server) for entry in exceptions):
        return None
    if not (value := _variable(name)):
        return None
    return _parse(value if "://" in value else f"http://{value}", f"${name}")


def is_loopback(server: URL) -> bool:
    address = _address(server.raw_host or "")
    return address.is_loopback if address else server.raw_host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse(text: str, source: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).host and url.scheme in ("http", "https", *SOCKS_SCHEMES):
            return url
    raise KubeconfigError(f"{source} must be a URL that starts with http, https or socks5.")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    """Parse an IP address, or return None for a host name."""
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _covers(entry: str, server: URL) -> bool:
    """Return whether an entry of NO_PROXY exempts the server.

    An entry is `*`, a network, or an address or a domain with an optional port.
    """
    host = server.raw_host or ""
    address = _address(host)
    entry = entry.removesuffix(f":{server.port}") if not _address(entry) else entry
    if entry in ("*", ""):
        return entry == "*"
    if address:
        try:
            return address in ip_network(entry.strip("[]"), strict=False)
        except ValueError:
            return False
    domain = entry.removeprefix("*")
    return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{entry}")
