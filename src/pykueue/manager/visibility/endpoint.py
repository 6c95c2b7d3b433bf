"""What the server needs to know about an endpoint to route, authorise and describe it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple

import orjson

from pykueue.api import names
from pykueue.api.objects import Key, Obj
from pykueue.manager.event_loop import yield_to_loop
from pykueue.manager.servers.authorization import Caller

GROUP = names.VISIBILITY_GROUP
VERSIONS = ("v1beta2", "v1beta1")  # the preferred one first


class VisibilityRequest(NamedTuple):
    """A request that has been authenticated and authorised."""

    user: Caller
    key: Key
    query: Mapping[str, str]


class Endpoint(NamedTuple):
    """A GET of one named resource or its subresource. It needs the right to get exactly that."""

    resource: str
    subresource: str
    namespaced: bool
    kind: str  # of the answer
    description: str
    parameters: Mapping[str, Obj]  # of the query, each with its OpenAPI type and description
    schema: Obj  # OpenAPI for the fields that `answer` gives
    answer: Callable[[VisibilityRequest], Awaitable[Obj]]
    versions: tuple[str, ...] = VERSIONS[:1]

    def path(self, version: str) -> str:
        """Return the route, with placeholders for the namespace and the name."""
        scope = "/namespaces/{namespace}" if self.namespaced else ""
        path = f"/apis/{GROUP}/{version}{scope}/{self.resource}/{{name}}/{self.subresource}"
        return path.rstrip("/")


class VisibilityError(Exception):
    """An error that the server returns as a Kubernetes Status with this HTTP status."""

    def __init__(self, status: int, message: str, details: Obj | None = None) -> None:
        super().__init__(message)
        self.status, self.details = status, details


def not_found(resource: str, name: str) -> VisibilityError:
    details = {"name": name, "group": GROUP, "kind": resource}
    return VisibilityError(404, f'{resource}.{GROUP} "{name}" not found', details)


async def collect(items: Iterable[Obj], at_a_time: int) -> list[orjson.Fragment]:
    """Encode items as JSON, and let other tasks run after every `at_a_time` of them.

    The text takes a fraction of the memory that the objects would.
    """
    collected: list[orjson.Fragment] = []
    for item in items:
        collected.append(orjson.Fragment(orjson.dumps(item).decode()))
        if len(collected) % at_a_time == 0:
            await yield_to_loop()
    return collected
