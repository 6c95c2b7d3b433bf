"""Authenticates and authorizes the callers of the metrics and visibility servers.

Both questions go to the API server, as a TokenReview and a SubjectAccessReview. The answers are
cached briefly.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import orjson
import structlog
from aiohttp import web

from pykueue.api.objects import EMPTY, Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import ApiClient

GRANT_SECONDS = 10  # how long a withdrawn token or right may still work
REFUSAL_SECONDS = 1  # how long a new token or right may still be refused
CACHE_SIZE = 1024
MAX_CONCURRENT_REVIEWS = 8  # so that a flood of callers does not reach the API server
REVIEW_SECONDS = 10

log = structlog.get_logger()


class Caller(NamedTuple):
    """The authenticated user behind a request."""

    name: str
    groups: Sequence[str] = ()
    uid: str = ""
    extra: Mapping[str, Sequence[str]] = EMPTY


class ResourceAttributes(NamedTuple):
    """What a caller wants to do. The fields are sent by name in a SubjectAccessReview."""

    verb: str
    group: str
    resource: str
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.resource, self.subresource)))
        where = f'in the namespace "{self.namespace}"' if self.namespace else "at the cluster scope"
        return f'{self.verb} resource "{resource}" in API group "{self.group}" {where}'


class Denied(Exception):
    """A caller is turned away: with 401, with 403, or with 503 if a review got no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Authorizer:
    """Reviews callers. Every method raises Denied with 503 if the API server gives no answer."""

    def __init__(self, api: ApiClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = api, clock
        self._answers: dict[bytes, tuple[float, Obj]] = {}  # expiry and status, the oldest first
        self._concurrency = asyncio.Semaphore(MAX_CONCURRENT_REVIEWS)

    async def authenticate(self, request: web.Request) -> Caller:
        """Return the user whose bearer token the request carries, or raise Denied with 401."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token or not token.isascii():
            raise Denied(401, "Unauthorized: send a Kubernetes token as `Authorization: Bearer`")
        status = await self._review("authentication.k8s.io/v1", "TokenReview", {"token": token})
        if not status.get("authenticated"):
            raise Denied(401, "Unauthorized: the API server does not accept this token")
        user = status["user"]
        return Caller(
            user["username"], user.get("groups", ()), user.get("uid", ""), user.get("extra", EMPTY)
        )

    async def allows(self, user: Caller, action: ResourceAttributes) -> bool:
        return await self._authorizes(user, {"resourceAttributes": action._asdict()})

    async def require(self, user: Caller, action: ResourceAttributes) -> None:
        """Raise Denied with 403 unless the user may do this."""
        if not await self.allows(user, action):
            raise Denied(403, f'Forbidden: User "{user.name}" cannot {action}')

    async def require_path(self, user: Caller, path: str) -> None:
        """Raise Denied with 403 unless the user may GET this non-resource URL."""
        asked = {"nonResourceAttributes": {"verb": "get", "path": path}}
        if not await self._authorizes(user, asked):
            raise Denied(403, f'Forbidden: User "{user.name}" cannot get path "{path}"')

    async def _authorizes(self, user: Caller, asked: Obj) -> bool:
        if "system:masters" in user.groups:  # the API server itself allows this group everything
            return True
        who = {"user": user.name, "groups": user.groups, "uid": user.uid, "extra": dict(user.extra)}
        status = await self._review("authorization.k8s.io/v1", "SubjectAccessReview", who | asked)
        return bool(status.get("allowed"))

    async def _review(self, api_version: str, kind: str, spec: Obj) -> Obj:
        """Return the status of a review, from the cache if it is recent enough."""
        question = hashlib.sha256(orjson.dumps(spec)).digest()  # so that no token is kept
        expires_at, status = self._answers.get(question, (0, {}))
        if self._clock() < expires_at:
            return status
        status = await self._ask(api_version, kind, spec)
        granted = status.get("authenticated") or status.get("allowed")
        expires_at = self._clock() + (GRANT_SECONDS if granted else REFUSAL_SECONDS)
        self._answers.pop(question, None)
        self._answers[question] = expires_at, status
        if len(self._answers) > CACHE_SIZE:
            del self._answers[next(iter(self._answers))]
        return status

    async def _ask(self, api_version: str, kind: str, spec: Obj) -> Obj:
        review = {"apiVersion": api_version, "kind": kind, "spec": spec}
        path = f"/apis/{api_version}/{kind.lower()}s"
        try:
            async with asyncio.timeout(REVIEW_SECONDS), self._concurrency:
                answer = (await self._api.send_retrying_429("POST", path, review)).json()
        except (ApiError, TimeoutError) as error:
            log.warning("Cannot check a caller", review=kind, error=str(error) or "timed out")
            raise Denied(503, f"The API server gave no answer to a {kind}. Try again.") from error
        return answer.get("status") or {}
