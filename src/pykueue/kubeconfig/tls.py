"""TLS contexts that trust what Go's client trusts."""

import ssl
import tempfile
from typing import NamedTuple

from pykueue.kubeconfig.errors import KubeconfigError

_BEGIN = b"-----BEGIN CERTIFICATE-----"


class Certificates(NamedTuple):
    """What a client's TLS context is made from, in PEM. Without authorities, the system's count."""

    authorities: bytes | None = None
    insecure: bool = False
    client_certificate: bytes | None = None
    client_key: bytes | None = None
    reversed: bool = False  # whether the authorities are tried from last to first

    def in_other_order(self) -> "Certificates":
        """Return these certificates with the order of the authorities reversed, if it matters.

        Of two authorities with one name and no key identifiers, OpenSSL tries only the first. An
        older cluster's bundle has two such authorities during a rotation.
        """
        several = (self.authorities or b"").count(_BEGIN) > 1
        return self._replace(reversed=not self.reversed) if several else self


def client_context(certificates: Certificates) -> ssl.SSLContext:
    """Build a client's TLS context. Raises KubeconfigError."""
    # Python 3.13's default context refuses authorities without key identifiers or keyUsage.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificates.insecure and certificates.authorities is not None:
        raise KubeconfigError(
            "Both insecure-skip-tls-verify and a certificate-authority are set. Keep one."
        )
    if certificates.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif certificates.authorities is None:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_default_certs()
    else:
        bundle = certificates.authorities
        if certificates.reversed:
            _preamble, *bodies = bundle.split(_BEGIN)
            bundle = b"\n".join(_BEGIN + body for body in reversed(bodies))
        try:
            trust(context, bundle)
        except (ssl.SSLError, ValueError):
            raise KubeconfigError("The certificate-authority holds no PEM certificate.") from None
    if certificates.client_certificate is not None:
        _load_client_certificate(context, certificates.client_certificate, certificates.client_key)
    return context


def trust(context: ssl.SSLContext, bundle: bytes) -> None:
    """Make the context trust each certificate of a bundle, even an intermediate authority's."""
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python takes only ASCII, and the comments between certificates may be any text.
    context.load_verify_locations(cadata=bundle.decode("ascii", "ignore"))


def _load_client_certificate(
    context: ssl.SSLContext, certificate: bytes, key: bytes | None
) -> None:
    """Load a client certificate and its key into the context.

    OpenSSL reads keys only from files. These files have no name, so they cannot be left behind.
    """
    if not key:
        raise KubeconfigError("The client-certificate has no client-key.")
    try:
        with tempfile.TemporaryFile() as first, tempfile.TemporaryFile() as second:
            for file, content in ((first, certificate), (second, key)):
                file.write(content)
                file.seek(0)
            paths = f"/dev/fd/{first.fileno()}", f"/dev/fd/{second.fileno()}"
            context.load_cert_chain(*paths, password=lambda: "")  # or OpenSSL would prompt for one
    except ssl.SSLError as error:
        raise KubeconfigError(
            f"Cannot use the client certificate ({error.reason or 'unreadable'}). "
            "It and its key must be PEM, belong together, and have no passphrase."
        ) from None
    except OSError as error:
        raise KubeconfigError(f"Cannot load the client certificate: {error}.") from None
