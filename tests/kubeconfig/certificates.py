"""Authorities as clusters have them: old ones, and those under a company's own."""

import datetime
import ipaddress
import itertools

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
NAME = "api.cluster.test"  # only the tests' proxies can reach it
HOSTS = [
    x509.DNSName(NAME),
    *(x509.IPAddress(ipaddress.ip_address(a)) for a in ("127.0.0.1", "::1")),
]
_numbers = itertools.count()


class Certificate:
    """A certificate without the key identifiers and keyUsage that Python 3.13 asks for."""

    def __init__(self, name=None, issuer=None, hosts=None):
        """Make a certificate for `hosts` or, without hosts, an authority."""
        self._key = ec.generate_private_key(ec.SECP256R1())
        name = name or f"authority {next(_numbers)}"
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        issuer, now, day = issuer or self, datetime.datetime.now(), datetime.timedelta(days=1)
        use = x509.SubjectAlternativeName(hosts) if hosts else x509.BasicConstraints(True, None)
        builder = x509.CertificateBuilder(
            issuer._name,
            self._name,
            self._key.public_key(),
            next(_numbers) + 1,
            now - day,
            now + day,
        )
        signed = builder.add_extension(use, critical=False).sign(issuer._key, hashes.SHA256())
        self.pem = signed.public_bytes(PEM).decode()

    def issue(self, name, hosts=HOSTS):
        return Certificate(name, self, hosts)

    def key(self, passphrase=None):
        plain, locked = serialization.NoEncryption, serialization.BestAvailableEncryption
        encryption = locked(passphrase) if passphrase else plain()
        return self._key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption).decode()
