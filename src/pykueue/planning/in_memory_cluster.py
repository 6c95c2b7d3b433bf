"""The real engine on objects in memory, with a clock that only moves when told."""

from collections.abc import Mapping

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import EMPTY, Obj
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.observer import Observer
from pykueue.core.requests import Read, Request, Result
from pykueue.core.turns import yielding
from pykueue.core.view import Unwatched
from pykueue.engine.engine import Engine
from pykueue.engine.review import ReviewResult
from pykueue.integrations.contract import UNKNOWN_USER, UserInfo
from pykueue.planning.in_memory_api import InMemoryApi

_ROOM = 64  # how many requests the engine may make at a time
SETTLING_SECONDS = 0.2  # long enough for the writes that are deferred until the engine is idle


class DoesNotSettle(RuntimeError):
    """The engine keeps making requests, and never comes to rest."""


class InMemoryCluster:
    """An engine that leads, wired to an in-memory API server.

    Every change reaches the engine at once, and every request is answered at once. Change objects
    through `api`, and then call `settle`. `requests` collects all that the engine has sent.
    """

    informs = True  # whether the engine writes events, the status of queues and pending reasons
    unwatched: Mapping[AnyKind, Unwatched] = EMPTY  # what each new engine is told that it lacks

    def __init__(self, settings: Settings, now: float, observer: Observer | None = None) -> None:
        self.now = now
        self.api = InMemoryApi(self._deliver)
        self.requests: list[Request] = []
        self._settings, self._observer = settings, observer
        self.restart()

    def restart(self) -> None:
        """Replace the engine with a new one, which knows only what is stored."""
        self.engine = Engine(self._settings, self._observer, self.shows_pods, informs=self.informs)
        self._kinds = {(kind.group, kind.name): kind for kind in self.engine.kinds}
        # Kinds are compared by identity, and a new engine may define those of jobs anew.
        stored = {(kind.group, kind.name): table for kind, table in self.api.objects.items()}
        self.api.objects = {kind: stored.get(name, {}) for name, kind in self._kinds.items()}
        for kind, cause in self.unwatched.items():
            self.engine.set_unwatched(kind, cause)
        for kind in self.engine.kinds:
            objects = self.api.all(kind)
            for obj in objects:
                self.engine.observe(kind, obj)
            uids = [obj["metadata"]["uid"] for obj in yielding(objects)]
            self.engine.listed(kind, uids, self.api.version + 1)
        self.engine.start_leading()

    def shows_pods(self, workload: Workload) -> bool:
        """Say whether a Workload's pods would be seen to run. Nothing runs them here."""
        return False

    def kind_of(self, obj: Obj) -> AnyKind | None:
        """Return an object's kind, in whatever version, or None if the engine does not watch it."""
        return self._kinds.get((obj["apiVersion"].rpartition("/")[0], obj["kind"]))

    def settle(self, most_rounds: int = 100_000, patience: float = SETTLING_SECONDS) -> None:
        """Answer the engine's requests until it has none, or raise DoesNotSettle.

        The clock moves on to any wake-up that is at most `patience` away, and to no later one.
        """
        for _ in range(most_rounds):
            if self.engine.has_work(self.now):
                for request in self.engine.advance(self.now, _ROOM):
                    self.requests.append(request)
                    self.engine.handle_result(request, self.answer(request), self.now)
                continue
            wake = self.engine.next_wake()
            if wake is None or wake > self.now + patience:
                return
            self.now = max(wake, self.now + 0.001)
        raise DoesNotSettle(f"still busy after {most_rounds} rounds, with {self.requests[-1:]}")

    def answer(self, request: Request) -> Result:
        return self.api.answer(request, self.now)

    def run_webhooks(
        self, kind: AnyKind, obj: Obj, old: Obj | None, user: UserInfo = UNKNOWN_USER
    ) -> ReviewResult:
        """Pass an object through the mutating webhook and then the validating one.

        Nothing is stored. The result has the mutated object, and faults if it was refused.
        """
        mutated = self._call_webhook(kind, obj, old, user, mutating=True)
        if mutated.faults:
            return mutated
        return self._call_webhook(kind, mutated.obj, old, user, mutating=False)

    def _call_webhook(
        self, kind: AnyKind, obj: Obj, old: Obj | None, user: UserInfo, *, mutating: bool
    ) -> ReviewResult:
        # A webhook asks for a read when an object is not in the store, since a watch may lag.
        # Here the store never lags, so the answer is always that the object is absent.
        fetched: dict[Read, Obj | None] = {}
        while True:
            result = self.engine.review(kind.name, kind.group, obj, old, mutating, fetched, user)
            if not isinstance(result, Read):
                return result
            fetched[result] = None

    def _deliver(self, kind: AnyKind, obj: Obj, deleted: bool) -> None:
        self.engine.observe(kind, obj, deleted)
