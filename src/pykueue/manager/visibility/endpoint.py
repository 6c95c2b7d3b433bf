"""What the server needs to know about an endpoint to route, authorise and describe it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, TypeVar

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Key, Obj
from pykueue.engine.engine import Engine
from pykueue.manager.servers.authorization import Caller, ResourceAttributes
from pykueue.manager.shared_engine import SharedEngine

T = TypeVar("T")

GROUP = names.VISIBILITY_GROUP
VERSIONS = ("v1beta2", "v1beta1")  # the preferred one first
# A Workload names its job, so this right is also the right to know the names of the jobs.
LIST_WORKLOADS = ResourceAttributes("list", WORKLOAD.group, WORKLOAD.plural)
_LONG_QUESTION_SECONDS = 0.1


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
    # The field "items" of its result may be an iterator, which is consumed as the response is sent.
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


async def ask_engine(shared: SharedEngine, question: Callable[[Engine], T]) -> T:
    """Run a question between two calls of the engine, and return its result.

    Admissions wait meanwhile, so a question only takes what it needs, and formats nothing long.
    """

    def ask() -> T:
        sync = shared.engine.scheduler_sync
        if not sync.is_consistent:
            raise VisibilityError(503, f"There is no answer, since {sync.general_failure}.")
        return question(shared.engine)

    return await shared.call(ask)


class Pacer:
    """Asks costly questions one at a time, and leaves the engine alone after a long one.

    The pause is as long as the question was. So however many people ask, and however often,
    admissions have at least half of the engine's time.
    """

    def __init__(self, shared: SharedEngine, clock: Callable[[], float] = time.monotonic) -> None:
        self._shared, self._clock = shared, clock
        self._one_at_a_time = asyncio.Lock()
        self._not_before = 0.0

    async def ask(self, question: Callable[[Engine], T]) -> T:
        def timed(engine: Engine) -> T:
            began = self._clock()
            try:
                return question(engine)
            finally:
                took = self._clock() - began
                self._not_before = began + 2 * took if took > _LONG_QUESTION_SECONDS else 0

        async with self._one_at_a_time:
            while (pause := self._not_before - self._clock()) > 0:
                await asyncio.sleep(pause)
            return await ask_engine(self._shared, timed)
