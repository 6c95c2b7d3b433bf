"""Works out the headers and the TLS context with which a request identifies its sender."""

import base64
import math
import ssl
from dataclasses import dataclass
from urllib.parse import quote

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.exec_plugin import run_plugin
from pykueue.kubeconfig.issued import IssuedCredential
from pykueue.kubeconfig.models import AuthInfo, AuthProvider, file_or_data
from pykueue.kubeconfig.oidc import refresh, store, stored_tokens
from pykueue.kubeconfig.proxies import is_loopback
from pykueue.kubeconfig.target import ClusterTarget
from pykueue.kubeconfig.tls import Certificates, client_context

_LEGAL_IN_HEADER_NAMES = "!#$&'*+^`|"


@dataclass(frozen=True, repr=False)
class Identity:
    """The credentials at one moment. A renewal makes a new Identity."""

    target: ClusterTarget
    authorization: str | None  # the value of the Authorization header
    impersonation: tuple[tuple[str, str], ...]  # further headers
    certificates: Certificates  # what `tls` was made from
    tls: ssl.SSLContext
    issued: IssuedCredential | None

    @property
    def expires_at(self) -> float:
        return self.issued.expires_at if self.issued else math.inf


def identify(
    target: ClusterTarget,
    earlier: Identity | None,
    needed_until: float,
    handshake_failed: bool = False,
) -> Identity:
    """Build the identity for a target, reading its certificate and token files anew.

    A token or certificate that was issued for the `earlier` identity is kept if it lasts past
    `needed_until`. Otherwise the plugin or the OIDC provider is asked again. If `handshake_failed`
    and no certificate has changed, the authorities are tried in the other order. Raises
    KubeconfigError.
    """
    user, cluster, secure = target.user, target.cluster, target.server.scheme == "https"
    impersonation = _impersonation(user)
    certificates, authorization, issued = Certificates(), None, None
    if secure:
        certificates = Certificates(
            authorities=cluster.authorities(),
            insecure=cluster.insecure_skip_tls_verify,
            client_certificate=file_or_data(
                "client-certificate", user.client_certificate, user.client_certificate_data
            ),
            client_key=file_or_data("client-key", user.client_key, user.client_key_data),
            reversed=bool(earlier and earlier.certificates.reversed),
        )
    if secure or is_loopback(target.server):  # credentials never cross a network in the clear
        authorization = _static_authorization(target)
        if not authorization:
            issued = _issue(target, certificates, earlier, needed_until)
    if issued and issued.token:
        authorization = _bearer(issued.token)
    if issued and issued.client_key:
        certificates = certificates._replace(
            client_certificate=issued.client_certificate, client_key=issued.client_key
        )
    if handshake_failed and earlier and earlier.certificates == certificates:
        certificates = certificates.in_other_order()
    # A TLS context cannot forget an authority, so any change takes a new context.
    same = earlier and earlier.certificates == certificates
    tls = earlier.tls if earlier and same else client_context(certificates)
    return Identity(target, authorization, impersonation, certificates, tls, issued)


def basic_authorization(name: str, password: str) -> str:
    """Return the value of an Authorization header for HTTP basic authentication."""
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def _bearer(token: str) -> str:
    if not (token := token.strip()) or not token.isprintable():
        raise KubeconfigError("The token is empty, or has a line break or control character in it.")
    return f"Bearer {token}"


def _static_authorization(target: ClusterTarget) -> str | None:
    """Return the Authorization header from a token file, a token or a password, in that order."""
    user, server = target.user, target.server
    if (user.token or user.token_file) and (user.username or user.password):
        raise KubeconfigError("Both a token and a username or password are set. Keep one.")
    if user.token_file:
        try:
            content = file_or_data("tokenFile", user.token_file) or b""
            return _bearer(content.decode("utf-8-sig", "replace"))
        except KubeconfigError:
            if not user.token:
                raise
    if user.token:
        return _bearer(user.token)
    if user.username:
        return basic_authorization(user.username, user.password)
    return basic_authorization(server.user, server.password or "") if server.user else None


def _issue(
    target: ClusterTarget, certificates: Certificates, earlier: Identity | None, needed_until: float
) -> IssuedCredential | None:
    """Return a credential from the user's plugin or OIDC provider, or None if neither applies."""
    user = target.user
    if user.exec and user.auth_provider:
        raise KubeconfigError("Both exec and auth-provider are set. Keep one.")
    kept = earlier.issued if earlier and earlier.target.user == user else None
    if kept and kept.expires_at > needed_until:
        return kept
    if user.auth_provider:
        return _id_token(target, user.auth_provider, kept, needed_until)
    if user.exec and not certificates.client_certificate:
        return run_plugin(user.exec, target.cluster)
    return None


def _id_token(
    target: ClusterTarget,
    provider: AuthProvider,
    kept: IssuedCredential | None,
    needed_until: float,
) -> IssuedCredential:
    """Return an OIDC token that lasts long enough. A refreshed one is saved in the kubeconfig."""
    tokens = kept or stored_tokens(provider)
    if tokens.expires_at <= needed_until:
        tokens = refresh(provider, tokens.refresh_token)
        if target.user_file:
            store(tokens, target.user_file, target.user_name)
    return tokens


def _impersonation(user: AuthInfo) -> tuple[tuple[str, str], ...]:
    """Return the Impersonate-* headers for the user's `as` fields."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        name = f"Impersonate-Extra-{quote(key, safe=_LEGAL_IN_HEADER_NAMES)}"
        headers += ((name, value) for value in values)
    if user.as_user:
        headers.insert(0, ("Impersonate-User", user.as_user))
    elif headers:
        raise KubeconfigError("To impersonate a group, UID or extra, name a user with --as or as:.")
    for _, value in headers:
        if not value.isprintable():
            raise KubeconfigError(f"Cannot impersonate {value!r}, which has a control character.")
    return tuple(headers)
