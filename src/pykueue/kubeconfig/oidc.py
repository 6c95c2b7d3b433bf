"""The `oidc` auth-provider: an ID token, which a refresh token renews."""

import base64
import json
import logging
import math
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import yaml
from yarl import URL

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.files import read_document
from pykueue.kubeconfig.issued import IssuedCredential
from pykueue.kubeconfig.models import AuthProvider, file_or_data
from pykueue.kubeconfig.proxies import proxy_for
from pykueue.kubeconfig.tls import Certificates, client_context

TIMEOUT_SECONDS = 30
EARLY_SECONDS = 10  # a token must still be valid when it arrives


def stored_tokens(provider: AuthProvider) -> IssuedCredential:
    """Return the tokens that the kubeconfig has. A missing ID token counts as expired."""
    if provider.name != "oidc":
        raise KubeconfigError(
            f"The auth-provider {provider.name!r} is not supported, here or in kubectl. Use an "
            "exec plugin, such as gke-gcloud-auth-plugin for gcp or kubelogin for azure."
        )
    config = provider.config
    return _issued(config.get("id-token") or "", config.get("refresh-token") or "")


def refresh(provider: AuthProvider, refresh_token: str) -> IssuedCredential:
    """Exchange a refresh token for new tokens at the issuer. Raises KubeconfigError."""
    config = {name: value or "" for name, value in provider.config.items()}
    issuer, client = config.get("idp-issuer-url"), config.get("client-id")
    if not (issuer and client and refresh_token):
        raise KubeconfigError(
            "The oidc id-token is no longer valid, and a new one takes an idp-issuer-url, a "
            "client-id and a refresh-token. Log in again."
        )
    field = "idp-certificate-authority"
    data = config.get(f"{field}-data", "")
    authorities = file_or_data(field, "" if data else config.get(field, ""), data)
    https = urllib.request.HTTPSHandler(context=client_context(Certificates(authorities)))
    try:
        url = URL(issuer)
        proxy = proxy_for(url)
        proxies = urllib.request.ProxyHandler({url.scheme: str(proxy)} if proxy else {})
        opener = urllib.request.build_opener(https, proxies)
        found = _fetch_json(opener, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        secret = config.get("client-secret", "")
        tokens = _redeem(opener, found["token_endpoint"], client, secret, refresh_token)
        if not tokens["id_token"]:
            raise KeyError("id_token")
        return _issued(tokens["id_token"], tokens.get("refresh_token") or refresh_token)
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        cause = f"its answer has no {error}" if isinstance(error, KeyError) else error
        raise KubeconfigError(f"{issuer} gave no new id-token: {cause}. Log in again.") from None


def store(tokens: IssuedCredential, file: Path, user_name: str) -> None:
    """Save new tokens in the kubeconfig, or log a warning if that fails.

    A refresh token may be good for one use only, and kubectl will need the next one.
    """
    lock = Path(f"{file}.lock")  # the name that kubectl locks
    try:
        lock.touch(exist_ok=False)
        try:
            document = read_document(file)
            user = next(item for item in document["users"] if item.get("name") == user_name)
            renewed = {"id-token": tokens.token, "refresh-token": tokens.refresh_token}
            user["user"]["auth-provider"]["config"] |= renewed
            file.write_text(yaml.safe_dump(document, sort_keys=False))
        finally:
            lock.unlink()
    except (OSError, KubeconfigError, LookupError, StopIteration, TypeError) as error:
        logging.getLogger(__name__).warning("Cannot save the new tokens in %s: %s", file, error)


def _redeem(
    opener: urllib.request.OpenerDirector, endpoint: str, client: str, secret: str, token: str
) -> Any:
    """Post the refresh token to the token endpoint, and return the answer.

    Some providers want the client's name and secret in a header, and others in the form.
    """
    form = {"grant_type": "refresh_token", "refresh_token": token}
    pair = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    try:
        return _fetch_json(opener, endpoint, form, Authorization=f"Basic {pair}")
    except HTTPError:
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        return _fetch_json(opener, endpoint, form)


def _fetch_json(
    opener: urllib.request.OpenerDirector,
    url: str,
    form: dict[str, str] | None = None,
    **headers: str,
) -> Any:
    """GET a URL or POST a form to it. The headers do not follow a redirect."""
    request = urllib.request.Request(url, urlencode(form).encode() if form else None)
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)


def _issued(token: str, refresh_token: str) -> IssuedCredential:
    """Read the expiry from an ID token. Verifying the signature is left to the API server."""
    if not token:
        return IssuedCredential(expires_at=-math.inf, refresh_token=refresh_token)
    try:
        _, claims, _ = token.split(".")
        expiry = float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf))
    except (ValueError, TypeError, AttributeError):
        raise KubeconfigError("The oidc id-token is not a JWT. Log in again.") from None
    return IssuedCredential(token, expires_at=expiry - EARLY_SECONDS, refresh_token=refresh_token)
