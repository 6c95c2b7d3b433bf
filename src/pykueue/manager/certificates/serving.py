"""TLS contexts for the HTTPS servers, whose certificates change without a restart."""

import asyncio
import contextlib
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import structlog

from pykueue.api.configuration.process import CIPHER_SUITES, Tls
from pykueue.manager.errors import ApiError, ManagerError

CHECK_SECONDS = 10
RETRY_SECONDS = 2
# OpenSSL's names for the TLS curve IDs that `tls.curvePreferences` takes.
CURVES = {23: "prime256v1", 24: "secp384r1", 25: "secp521r1", 29: "X25519"}

log = structlog.get_logger()


@dataclass(slots=True)
class _Served:
    """A live TLS context, and where its certificate comes from."""

    context: ssl.SSLContext
    folder: Path
    pair: bytes = b""  # the certificate and key that are loaded, in PEM


class ServingCertificates:
    """Makes server contexts with the configured TLS options, and reloads their certificates."""

    def __init__(
        self, options: Tls, folder: Path, own_pair: Callable[[], Awaitable[bytes]] | None
    ) -> None:
        """`folder` has the webhooks' certificate files.

        If `own_pair` is given, every server presents the PEM certificate and key that it returns,
        and no file is read.
        """
        self._options, self._folder, self._own_pair = options, folder, own_pair
        self._own = b""
        self._served: list[_Served] = []
        self._curve = _curve(options.curve_preferences)

    async def prepare(self) -> None:
        """Wait until `own_pair`, if there is one, has given a certificate."""
        while self._own_pair and not await self._fetch_own():
            await asyncio.sleep(RETRY_SECONDS)

    def context(self, folder: Path | None = None) -> ssl.SSLContext:
        """Return a new context with the certificate in `folder`, if any, or else the webhooks'."""
        if not (folder and (folder / "tls.crt").exists()):
            folder = self._folder
        served = _Served(self._blank_context(), folder)
        try:
            self._reload(served)
        except OSError as error:
            where = "a temporary file" if self._own_pair else f"tls.crt and tls.key in {folder}"
            raise ManagerError(
                f"Cannot load the serving certificate from {where}: {error}. Mount one there or "
                "turn internalCertManagement on, and keep $TMPDIR writable."
            ) from error
        self._served.append(served)
        return served.context

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        """Load any new certificate into every context. One that fails leaves the old in place."""
        await self._fetch_own()
        for served in self._served:
            try:
                self._reload(served)
            except OSError as error:
                log.error("Keeping the old certificate", at=str(served.folder), error=str(error))

    async def _fetch_own(self) -> bool:
        try:
            self._own = await self._own_pair() if self._own_pair else b""
        except ApiError as error:
            log.error("Cannot use the Secret that holds the certificates", error=str(error))
            return False
        return True

    def _reload(self, served: _Served) -> None:
        files = (served.folder / name for name in ("tls.crt", "tls.key"))
        pair = self._own or b"\n".join(file.read_bytes() for file in files)
        if pair == served.pair:
            return
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads only files
            file.write(pair)
            file.flush()
            # A pair that fails to load leaves a context unusable, so try it on a spare one.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), served.context):
                context.load_cert_chain(file.name, password="")
        if served.pair:
            log.info("Serving a new certificate")
        served.pair = pair

    def _blank_context(self) -> ssl.SSLContext:
        """Make a context with the configured versions, curve and suites, but no certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        newest_only = self._options.min_version == "VersionTLS13"
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if newest_only else ssl.TLSVersion.TLSv1_2
        if self._curve:
            context.set_ecdh_curve(self._curve)
        if suites := [name for s in self._options.cipher_suites if (name := CIPHER_SUITES[s])]:
            try:
                context.set_ciphers(":".join(suites))
            except ssl.SSLError:
                raise ManagerError(
                    "tls.cipherSuites: this OpenSSL offers none of them. Add a current suite."
                ) from None
        elif self._options.cipher_suites:  # only suites of TLS 1.3 are allowed
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        return context


def _curve(preferences: Sequence[int]) -> str | None:
    """Return the first preferred curve that OpenSSL supports, or None without preferences.

    Python can limit a server to one curve, but not to several.
    """
    for number in preferences:
        with contextlib.suppress(KeyError, ValueError, ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).set_ecdh_curve(CURVES[number])
            if len(preferences) > 1:
                log.warning("Of tls.curvePreferences only one is offered", curve=CURVES[number])
            return CURVES[number]
    if preferences:
        raise ManagerError("tls.curvePreferences: none can be chosen here. Add 23, for P-256.")
    return None
