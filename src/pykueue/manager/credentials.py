"""Where the API server is and who we are to it, from a kubeconfig or the pod's ServiceAccount."""

import asyncio
import os
import ssl
import time
from pathlib import Path
from typing import Any

import kubernetes
import structlog

from pykueue.manager.errors import ManagerError
from pykueue.manager.kubeconfig import LOADING_ERRORS

RELOAD_PAUSE_SECONDS = 1
REFRESH_SECONDS = 30

log = structlog.get_logger()


class Credentials:
    """`authorization` and the certificate in `tls` follow their source as it is rotated."""

    def __init__(self, kubeconfig: Path | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._reloading = asyncio.Lock()
        self._reloaded_at = -float("inf")
        self.authorization: str | None = None
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._load()
        self.server: str = self._source.host.rstrip("/")
        self.server_name: str | None = self._source.tls_server_name
        self.proxy: str | None = self._source.proxy

    async def reload(self) -> None:
        """Read the source again after a 401. Many requests may ask at once, and one read serves."""
        async with self._reloading:
            if time.monotonic() - self._reloaded_at < RELOAD_PAUSE_SECONDS:
                return
            try:
                await asyncio.to_thread(self._load)
            except ManagerError as error:
                log.error("Cannot reload the credentials", error=str(error))
            self._reloaded_at = time.monotonic()

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                await asyncio.to_thread(self._refresh)  # it may run an exec plugin
            except (kubernetes.config.ConfigException, OSError) as error:
                log.error("Cannot refresh the token", error=str(error))

    def _refresh(self) -> None:
        self.authorization = (self._source.get_api_key_with_prefix("BearerToken") or "").strip()

    def _load(self) -> None:
        try:
            self._source = source = _read_source(self._kubeconfig)
            self._refresh()
            if not source.verify_ssl:
                self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
            elif source.ssl_ca_cert:
                self.tls.load_verify_locations(source.ssl_ca_cert)
            else:
                self.tls.load_default_certs()
            if source.cert_file:
                self.tls.load_cert_chain(source.cert_file, source.key_file)
        except LOADING_ERRORS as error:
            raise ManagerError(
                f"No usable credentials for the API server in {self._kubeconfig or 'the defaults'}:"
                f" {error}\nName a kubeconfig with --kubeconfig or $KUBECONFIG, or run in a pod."
            ) from error


def _read_source(kubeconfig: Path | None) -> Any:
    source = kubernetes.client.Configuration()
    source.proxy = None  # only a kubeconfig's own proxy-url counts
    path = kubeconfig or os.environ.get("KUBECONFIG")
    if not path and "KUBERNETES_SERVICE_HOST" in os.environ:
        kubernetes.config.load_incluster_config(source)
    else:
        kubernetes.config.load_kube_config(
            str(path) if path else None, client_configuration=source, persist_config=False
        )
    return source
