"""The credential that an exec plugin or an OpenID Connect provider hands out."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class IssuedCredential:
    """A token, a client certificate with its key, or both. Its repr shows none of them."""

    token: str = ""
    client_certificate: bytes | None = None
    client_key: bytes | None = None
    expires_at: float = math.inf  # in seconds since the epoch
    refresh_token: str = ""  # only from OIDC
