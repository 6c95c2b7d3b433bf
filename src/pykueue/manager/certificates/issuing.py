"""What the certificate Secret should contain at a given time. It has the keys that Kueue uses.

`ca.crt` is the bundle of authorities to trust, the newest first, and `ca.key` is the newest one's
key. `tls.crt` and `tls.key` are the serving certificate and its key. An authority lasts ten years
and a serving certificate one, and each is renewed in the last third of its life.

A rotation must fail no call, so the certificate that is served must verify against both the old
bundle and the new. Two rules see to that. A new authority is added to the bundle, and the old one
stays there at least until it expires. And a serving certificate that still works is not renewed
until the new authority is an hour old, so that the API server has had time to learn of it.

For example:

    day 0          Authority A is made, and signs the first serving certificate.
    day 243        The serving certificate is renewed, as it will be every 243 days.
    day 2,433      Authority B is made. The bundle is B and A, and A's certificate is still served.
    within a year  The serving certificate is due again, and B signs the new one.

Whatever is missing, unreadable or expired is made anew at once, as there is nothing to preserve.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = timedelta(days=3650)
SERVING_LIFE = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)  # a certificate is valid from this long before it is issued
TIME_TO_SPREAD = timedelta(hours=1)  # for the API server to learn of a new authority

_PEM = serialization.Encoding.PEM


class _KeyPair(NamedTuple):
    """A certificate with its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

    def is_due(self, now: datetime) -> bool:
        """Return whether the certificate is in the last third of its life."""
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return end - now < (end - start) / 3

    def key_pem(self) -> bytes:
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(_PEM, form, serialization.NoEncryption())


def renewed(data: Mapping[str, bytes], hosts: Sequence[str], now: datetime) -> dict[str, bytes]:
    """Return the Secret's data with whatever is missing, broken or due made anew."""
    fresh = dict(data)
    trusted = [
        certificate
        for certificate in _certificates(data.get("ca.crt", b""))
        if _is_valid(certificate, now)
    ]
    authority = _load_pair(data, "ca", now)
    if not authority or authority.is_due(now):
        authority = _issue(None, [], now)
        trusted.insert(0, authority.certificate)
        fresh["ca.key"] = authority.key_pem()
        fresh["ca.crt"] = b"".join(certificate.public_bytes(_PEM) for certificate in trusted)
    serving = _load_pair(data, "tls", now)
    authority_has_spread = (
        now - authority.certificate.not_valid_before_utc >= CLOCK_SKEW + TIME_TO_SPREAD
    )
    if (
        not serving
        or not _serves(serving.certificate, hosts, trusted)
        or (serving.is_due(now) and authority_has_spread)
    ):
        serving = _issue(authority, hosts, now)
        fresh["tls.crt"] = serving.certificate.public_bytes(_PEM)
        fresh["tls.key"] = serving.key_pem()
    return fresh


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc


def _load_pair(data: Mapping[str, bytes], name: str, now: datetime) -> _KeyPair | None:
    """Load `<name>.crt` and `<name>.key`, or return None unless they match and are valid now."""
    try:
        certificate = x509.load_pem_x509_certificates(data[f"{name}.crt"])[0]
        key = serialization.load_pem_private_key(data[f"{name}.key"], None)
    except (KeyError, ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        return None
    usable = key.public_key() == certificate.public_key() and _is_valid(certificate, now)
    return _KeyPair(certificate, key) if usable else None


def _serves(
    certificate: x509.Certificate, hosts: Sequence[str], trusted: Sequence[x509.Certificate]
) -> bool:
    """Return whether the certificate covers all the hosts and a trusted authority signed it."""
    names = {
        name
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    }
    return names.issuperset(hosts) and any(_signed(issuer, certificate) for issuer in trusted)


def _signed(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _issue(authority: _KeyPair | None, hosts: Sequence[str], now: datetime) -> _KeyPair:
    """Issue a serving certificate for `hosts` or, if `authority` is None, a new authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = "pykueue" if authority else f"pykueue authority of {now:%Y-%m-%d %H:%M:%S}"
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    signer = authority.key if authority else key
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(authority.certificate.subject if authority else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=not authority), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    if authority:
        builder = (
            builder.not_valid_after(
                min(now + SERVING_LIFE, authority.certificate.not_valid_after_utc)
            )
            .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        )
    else:
        builder = builder.not_valid_after(now + AUTHORITY_LIFE)
    return _KeyPair(builder.sign(signer, hashes.SHA256()), key)


def _key_usage(signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
