"""Lists and watches every kind that the engine needs, with Kopf.

This does the job of controller-runtime's informers, in these modules:

- This one decides which kinds can be watched, and runs Kopf on them. Kopf keeps the connections,
  retries, and calls an `on.event` handler for each event. No other kind of handler is used, since
  the others write to users' objects.
- `kopf_session.py` sits in Kopf's HTTP session. It takes the lists away from Kopf, and makes Kopf
  list again after an outage. `watch_events.py` makes each event cheap for Kopf.
- `lister.py` reads the lists with `pages.py`, and hands both lists and events to the engine.

The engine decides nothing until every kind has been listed. That is right for built-in kinds and
Kueue's own, but other operators' kinds are optional: a missing RayJob CRD must not stop Jobs. An
optional kind is reported to the engine as listed and empty if its CRD is missing, if we lack the
rights to it, or if its list is still missing some seconds after the required ones. The engine is
told which of these it is (`View.unwatched`).

Kopf's own scan for CRDs would keep every CRD of the cluster in memory. Instead we poll discovery
for the kinds that are not watched, and start a further Kopf operator for those that have appeared.
Each kind is watched by at most one operator. When an operator ends, its kinds are polled again.

For example, KubeRay is installed an hour after pykueue. At the start one operator watches all other
kinds, and RayJobs count as empty. At the first poll after the installation, a second operator lists
and watches the Ray kinds. The other kinds are not listed again.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Collection
from typing import Any

import kopf
import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST, PROVISIONING_REQUEST_CONFIG
from pykueue.core.view import Unwatched
from pykueue.manager.errors import ApiError
from pykueue.manager.event_loop import cancel_all
from pykueue.manager.kube.client import ApiClient, path_of
from pykueue.manager.kube.credentials import Credentials
from pykueue.manager.kube.kopf_session import EarlyLists, KopfInterceptor, KopfResponse
from pykueue.manager.kube.lister import FIRST_PAGE_OBJECTS, Lister
from pykueue.manager.kube.rbac import is_allowed
from pykueue.manager.kube.session import open_session
from pykueue.manager.kube.watch_events import WatchEvents

DISCOVERY_SECONDS = 5
RETRY_SECONDS = 1
START_SECONDS = 60  # an operator that has not asked for each of its kinds by then is restarted
PATIENCE_SECONDS = 5  # how long an optional kind's list or access review may delay the start
IDENTITY: Any = "pykueue"
# Each of these is of use only where the other kind is installed, and is not watched elsewhere.
_ONLY_WITH: dict[AnyKind, AnyKind] = dict.fromkeys(
    (POD_TEMPLATE, PROVISIONING_REQUEST_CONFIG), PROVISIONING_REQUEST
)

log = structlog.get_logger()


class Watches:
    """Runs Kopf operators on the kinds that the API server serves and we may read."""

    def __init__(
        self,
        credentials: Credentials,
        api: ApiClient,
        lister: Lister,
        restore_signal_handlers: Callable[[], None],
    ) -> None:
        """`restore_signal_handlers` is called whenever Kopf has installed handlers of its own."""
        self._credentials, self._api, self._lister = credentials, api, lister
        self._restore_signal_handlers = restore_signal_handlers
        self._unwatchable: dict[AnyKind, Unwatched] = {}
        self._required_listed_at = math.inf
        self._early_lists: EarlyLists = {}

    async def run(
        self,
        kinds: Collection[AnyKind],
        optional: Collection[AnyKind],
        early: Collection[AnyKind] = (),
    ) -> None:
        """Watch `kinds` until cancelled. The engine need not wait for those in `optional`.

        The lists of the kinds in `early` begin at once, without waiting for discovery and Kopf.
        """
        unwatched = set(kinds)

        async def watch(watchable: set[AnyKind]) -> None:
            await self._run_operator(watchable)
            unwatched.update(watchable)

        async with asyncio.TaskGroup() as operators:
            self._early_lists |= {kind: operators.create_task(self._list(kind)) for kind in early}
            while True:
                asked = set(unwatched)
                try:
                    unwatchable = await self._find_unwatchable(asked, optional)
                except ApiError as error:
                    log.warning("Cannot ask the API server for its kinds", error=str(error))
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                self._report_unwatchable(unwatchable, optional)
                if watchable := asked - unwatchable.keys():
                    unwatched -= watchable
                    operators.create_task(watch(watchable))
                self._stop_waiting_for_optional(optional)
                await asyncio.sleep(DISCOVERY_SECONDS)

    async def _list(self, kind: AnyKind) -> int | None:
        """List a kind and return the version. A failure is left to Kopf's own list to report."""
        try:
            return await self._lister.load(kind)
        except ApiError:
            return None

    def _stop_waiting_for_optional(self, optional: Collection[AnyKind]) -> None:
        """Let the engine start without the optional kinds whose lists take too long.

        Another operator's kind cannot be listed while its conversion webhook is down.
        """
        unlisted = self._lister.unlisted
        if any(kind not in optional for kind in unlisted):
            return
        self._required_listed_at = min(self._required_listed_at, time.monotonic())
        if time.monotonic() <= self._required_listed_at + PATIENCE_SECONDS:
            return
        for kind in unlisted:
            log.error("A kind is not managed until it can be listed", kind=kind.name)
            self._lister.proceed_without(kind)

    async def _find_unwatchable(
        self, kinds: set[AnyKind], optional: Collection[AnyKind]
    ) -> dict[AnyKind, Unwatched]:
        """Return the kinds that discovery lacks, and the optional ones that we may not read."""
        served: set[str] = set()
        for base in {path_of(kind).rpartition("/")[0] for kind in kinds}:
            reply = await self._api.send("GET", base)
            if reply.status != 404:
                served.update(
                    f"{base}/{resource['name']}" for resource in reply.json()["resources"]
                )
        unwatchable = {kind: Unwatched.NO_CRD for kind in kinds if path_of(kind) not in served}
        needless = [kind for kind in kinds if _ONLY_WITH.get(kind) in unwatchable]
        unwatchable |= dict.fromkeys(needless, Unwatched.NOT_LISTED)
        asked = list(kinds.intersection(optional) - unwatchable.keys())
        refused = await asyncio.gather(*map(self._is_forbidden, asked))
        return unwatchable | dict.fromkeys(itertools.compress(asked, refused), Unwatched.NO_RIGHT)

    async def _is_forbidden(self, kind: AnyKind) -> bool:
        """Return whether RBAC denies us the list or the watch of a kind.

        The review passes other people's webhooks, so it may fail or hang. Then the kind counts as
        allowed, and its list will show.
        """
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                return not all([await is_allowed(self._api, kind, v) for v in ("list", "watch")])
        return False

    def _report_unwatchable(
        self, unwatchable: dict[AnyKind, Unwatched], optional: Collection[AnyKind]
    ) -> None:
        """Log each newly unwatchable kind, and tell the lister about the optional ones."""
        for kind, cause in unwatchable.items():
            fields = {"crd": f"{kind.plural}.{kind.group}", "version": kind.version}
            if cause is self._unwatchable.get(kind):
                # The objects are dropped only when the CRD is missing a second time, because an
                # API server that is starting may lack a CRD briefly.
                if cause is Unwatched.NO_CRD and kind in optional:
                    self._lister.mark_absent(kind)
            elif kind not in optional:
                log.error("Nothing is admitted until this CRD is installed", **fields)
            elif cause is Unwatched.NO_RIGHT:
                log.error(
                    "A kind is not managed until we have the rights to list and watch it", **fields
                )
                self._lister.proceed_without(kind, cause)
            else:
                if cause is Unwatched.NO_CRD:
                    log.info("A kind is not installed, and will be managed once it is", **fields)
                self._lister.proceed_without(kind)
        self._unwatchable = unwatchable

    async def _run_operator(self, kinds: set[AnyKind]) -> None:
        """Run Kopf on these kinds until it gives up, as it does when one of the CRDs is deleted."""
        events = WatchEvents(self._lister)
        interceptor = KopfInterceptor(self._lister, events, kinds, self._early_lists)
        async with open_session(
            self._credentials,
            middlewares=[interceptor.intercept],
            response_class=KopfResponse,
        ) as session:
            login = kopf.AiohttpSession(server=self._credentials.server, aiohttp_session=session)
            tasks = await kopf.spawn_tasks(
                registry=_registry(kinds, events, login),
                settings=_settings(),
                clusterwide=True,
                standalone=True,
                # Kopf would look up the user's name, and a pod's UID has no passwd entry.
                identity=IDENTITY,
            )
            self._restore_signal_handlers()
            try:
                ended: Collection[asyncio.Task[None]] = ()
                while not ended:
                    ended, _ = await asyncio.wait(
                        tasks, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                    # Kopf's own discovery may have reached an API server that lacked a CRD.
                    if interceptor.never_requested:
                        break
                errors = [repr(task.exception()) for task in ended if not task.cancelled()]
                log.warning("Restarting watches", kinds=sorted(map(str, kinds)), errors=errors)
            finally:
                await cancel_all(tasks)


def _registry(
    kinds: set[AnyKind], events: WatchEvents, login: kopf.AiohttpSession
) -> kopf.OperatorRegistry:
    """Register Kopf's handlers: one that supplies our session, and one for each kind's events."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return login

    def handle(kind: AnyKind) -> None:
        @kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)
        async def observe(event: Any, **_: Any) -> None:
            events.deliver(kind, event)

    for kind in kinds:
        handle(kind)
    return registry


class _NoDiffBase(kopf.DiffBaseStorage):
    """A storage that keeps nothing. Event handlers need no diff, which would copy each object."""

    def build(self, **_: Any) -> Any:
        nothing: Obj = {}
        return nothing

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    """Return settings with which Kopf writes nothing, scans no CRDs and retries for ever."""
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.posting.level = logging.CRITICAL
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = None  # a list's time includes all of its pages
    settings.watching.chunk_size = FIRST_PAGE_OBJECTS
    settings.queueing.idle_timeout = 0.5
    settings.queueing.error_delays = ()  # Kopf would skip events during such a delay.
    settings.queueing.exit_timeout = 0.1
    return settings
