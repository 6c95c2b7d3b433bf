"""What an exec plugin or an OpenID Connect provider hands out."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class IssuedCredential:
    token: str = ""
    client_certificate: bytes | None = None
    client_key: bytes | None = None
    expires_at: float = math.inf
    refresh_token: str = ""
