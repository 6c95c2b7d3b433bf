"""One replica of the manager: what starts and stops, and in which order.

The order matters because the manager and the API server depend on each other. Listing Workloads may
make the API server call our conversion webhook, so the webhooks must answer before anything is
listed. And an old leader's decision must not be stored under a new leader, so the Lease must
outlast the engine's writes (`kube/lease_deadline.py`).

Start-up (`Manager._start`):

1. Serve the health probes, so that the kubelet sees a live process while the rest takes its time.
2. Get the serving certificate. Then serve the webhooks, the metrics and the visibility API.
3. Try once to take the Lease. With leader election off, the replica simply leads.
4. List and watch every kind, beginning with the Workloads. A follower does this too: it answers
   webhooks and queries from its own store, and can take over without loading the cluster.
5. Wait for the Lease and for the lists. A replica that got the Lease only after step 3 lists the
   Workloads again, since its watch may not yet have shown the last leader's last admissions.
6. Run the engine (`driver.py`), and keep the fail-closed webhook up to date (`fail_closed.py`).

Shutdown (`Manager._stop`):

1. Fail the readiness probe, and stop running the engine, so that it asks for no new write. If an
   `advance` is under way, it runs on, and its requests are not sent.
2. Wait a limited time for the writes in flight. The Lease is still renewed meanwhile.
3. Stop the watches and the other background tasks.
4. Release the Lease. If a write could still be stored, leave the Lease to run out after that
   write's timeout instead.
5. Close the servers. Until now the webhooks have answered.

A manager ends on SIGTERM or SIGINT, or when any background task raises. One exception does not end
the process: `ClusterRolledBack` says that etcd was restored or the cluster's clock was set back.
All that the manager remembers is then in doubt, so `run` shuts it down as above and starts a new
`Manager` with an empty store.
"""

import asyncio
import signal
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import structlog
import uvloop

from pykueue.api.configuration import Configuration
from pykueue.api.configuration.process import split_address
from pykueue.api.kinds import WORKLOAD
from pykueue.api.settings import Settings
from pykueue.core.requests import Request, Result
from pykueue.engine.engine import Engine
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.manager.certificates.service_monitor import follow_mounted_authority
from pykueue.manager.certificates.serving import ServingCertificates
from pykueue.manager.driver import drive
from pykueue.manager.errors import ApiError, ClusterRolledBack
from pykueue.manager.event_loop import cancel_all, wait_for_event
from pykueue.manager.fail_closed import keep_fail_closed
from pykueue.manager.garbage import Collector, collect_everything, take_over_collection
from pykueue.manager.installation import Installation
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.kube.clock import ClusterClock
from pykueue.manager.kube.credentials import Credentials
from pykueue.manager.kube.lease import LeaderElector, LeaseConfig
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from pykueue.manager.kube.lister import Lister
from pykueue.manager.kube.patcher import ObjectPatcher
from pykueue.manager.kube.rbac import report_missing_rights
from pykueue.manager.kube.session import USER_AGENT
from pykueue.manager.kube.watches import RETRY_SECONDS, Watches
from pykueue.manager.kube.writer import TokenBucket, Writer
from pykueue.manager.metrics import Metrics, metrics_application
from pykueue.manager.servers.authorization import Authorizer
from pykueue.manager.servers.front_proxy import FrontProxy
from pykueue.manager.servers.listeners import Listeners
from pykueue.manager.servers.probes import BlockedReason, probes_application
from pykueue.manager.servers.webhooks import Webhooks
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility import visibility_application
from pykueue.manager.visibility.explanations import explanations

# A watch that fails for less time is not reported, and a shorter step of the clock is tolerated.
BRIEF_OUTAGE_SECONDS = 10
# Kueue reads the certificates of these two servers from fixed paths.
METRICS_CERTIFICATES = Path("/etc/kueue/metrics/certs")
VISIBILITY_CERTIFICATES = Path("/visibility")

log = structlog.get_logger()


def run(config: Configuration, settings: Settings, credentials: Credentials) -> None:
    """Run the manager until SIGTERM or SIGINT. Raise ManagerError if it cannot go on."""
    log.info("Starting", version=USER_AGENT, frameworks=config.integrations.frameworks)
    for warning in config.warnings():
        log.warning("A setting has no effect", detail=warning)
    take_over_collection()

    async def main() -> None:
        clock = ClusterClock()
        while True:
            try:
                return await Manager(config, settings, credentials, clock).run()
            except ClusterRolledBack as sign:
                log.warning("The cluster has gone back in time: starting afresh", sign=str(sign))
            clock.on_step_back = lambda _: None
            collect_everything()  # or the old copy of the cluster would stay beside the new one

    uvloop.run(main())


class Manager:
    """The engine, its connection to the API server and the servers, from start-up to shutdown."""

    def __init__(
        self,
        config: Configuration,
        settings: Settings,
        credentials: Credentials,
        clock: ClusterClock,
    ) -> None:
        self._config, self._credentials = config, credentials
        self._settings, self._clock = settings, clock
        clock.on_step_back = self._on_clock_step_back
        self._installation = Installation(
            config.namespace, config.internal_cert_management.webhook_service_name
        )
        self._api = ApiClient(credentials, clock)
        self._metrics = Metrics(config, clock, self._blocked_reasons)
        self._engine = Engine(self._settings, self._metrics, shows_pods=lambda _: True)
        self._shared = SharedEngine(self._engine, on_error=self._end)
        self._metrics.attach(self._engine)
        self._changed = asyncio.Event()  # wakes the driver after the engine was told something
        self._lister = Lister(
            self._shared, self._api, wake=self._changed.set, on_rollback=self._end
        )
        self._elector = _elector(config, self._api)
        self._deadline = self._elector.deadline if self._elector else LeaseDeadline()
        limit = config.client_connection
        bucket = TokenBucket(limit.qps, limit.burst, time.monotonic())
        self._writer = Writer(
            credentials,
            self._deadline,
            bucket,
            on_result=self._on_result,
            on_page=self._lister.observe_read,
            on_error=self._end,
        )
        self._listeners = Listeners()
        self._serving = False
        self._signalled = False
        self._ended: asyncio.Future[BaseException | None] = asyncio.Future()
        self._tasks: list[asyncio.Task[None]] = []
        self._leader_tasks: list[asyncio.Task[None]] = []  # these are cancelled first

    async def run(self) -> None:
        """Start, wait for a signal or a failure, and shut down.

        The failure is raised afterwards. ClusterRolledBack asks for a new Manager in this process,
        so it is not raised if a signal came as well.
        """
        self._install_signal_handlers()
        self._tasks.append(self._spawn(Collector(self._engine.count_objects).run()))
        self._tasks += [self._spawn(self._credentials.keep_fresh()), self._spawn(self._start())]
        try:
            error = await self._ended
        finally:
            await self._stop()
        if error and not (self._signalled and isinstance(error, ClusterRolledBack)):
            raise error

    async def _start(self) -> None:
        await self._serve()
        # Lists that are requested after the Lease is ours show every write of the last leader.
        led_first = not self._elector or await self._elector.try_acquire()
        watches = Watches(self._credentials, self._api, self._lister, self._install_signal_handlers)
        # The API server takes longest over the Workloads, which are many and of a custom resource.
        watching = watches.run(self._engine.kinds, self._engine.optional_kinds, early=[WORKLOAD])
        self._tasks += [self._spawn(watching), self._spawn(self._report_loading())]
        self._leader_tasks.append(self._spawn(self._lead(led_first)))

    async def _serve(self) -> None:
        """Open the ports, and start the tasks that keep their certificates current."""
        config = self._config
        await self._listeners.serve(
            "health.healthProbeBindAddress",
            probes_application(config.health, lambda: self._serving, self._blocked_reasons),
            split_address(config.health.health_probe_bind_address),
        )
        certificates = self._certificates()
        await certificates.prepare()
        await self._listeners.serve(
            "webhook.port",
            Webhooks(self._shared, self._api, self._changed, self._clock).application(),
            (config.webhook.host, config.webhook.port),
            certificates.context(),
        )
        await self._serve_metrics_and_visibility(certificates)
        self._tasks.append(self._spawn(certificates.keep_fresh()))
        if not config.internal_cert_management.enable:
            monitor = ObjectPatcher(self._api, self._installation.service_monitor)
            following = follow_mounted_authority(monitor, Path(config.webhook.cert_dir))
            self._tasks.append(self._spawn(following))
        self._serving = True
        log.info("Serving webhooks", port=config.webhook.port)

    async def _serve_metrics_and_visibility(self, certificates: ServingCertificates) -> None:
        authorizer, visibility = Authorizer(self._api), self._config.visibility_server
        await self._listeners.serve(
            "metrics.bindAddress",
            metrics_application(self._metrics, self._shared, authorizer),
            split_address(self._config.metrics.bind_address),
            certificates.context(METRICS_CERTIFICATES),
        )
        if not self._config.enabled("VisibilityOnDemand"):
            return
        proxy = FrontProxy(self._api, lambda: certificates.context(VISIBILITY_CERTIFICATES))
        why = explanations(self._shared, authorizer, self._api, self._clock)
        await proxy.refresh()
        self._tasks.append(self._spawn(proxy.keep_fresh()))
        await self._listeners.serve(
            "visibilityServer.bindPort",
            visibility_application(self._shared, authorizer, proxy, why, self._clock),
            (visibility.bind_address, visibility.bind_port),
            proxy.tls,
        )

    def _certificates(self) -> ServingCertificates:
        """Choose where the serving certificate comes from: our own Secret, or mounted files."""
        own_pair, management = None, self._config.internal_cert_management
        if management.enable:
            from pykueue.manager.certificates.secret import CertificateSecret  # loads cryptography

            name = management.webhook_secret_name
            secret = CertificateSecret(self._api, self._installation, name, self._clock)
            own_pair = secret.current_pair
        return ServingCertificates(self._config.tls, Path(self._config.webhook.cert_dir), own_pair)

    async def _report_loading(self) -> None:
        """Log which kinds delay the start and, once all are listed, which rights are missing."""
        started, loaded = time.monotonic(), self._lister.loaded
        while not loaded.is_set():
            await wait_for_event(loaded, self._config.controller.cache_sync_timeout)
            if unlisted := self._lister.unlisted:
                log.error("Nothing is admitted until these are listed", kinds=str(unlisted))
        log.info("Loaded the cluster", seconds=round(time.monotonic() - started, 2))
        await report_missing_rights(self._api, enabled_kinds(self._settings))

    async def _lead(self, led_first: bool) -> None:
        """Become the leader, and run the engine until this task is cancelled.

        `led_first` says that the Lease was ours before the first lists were requested.
        """
        if not self._elector:
            self._deadline.extend()
        else:
            if not led_first:
                log.info("Waiting for the Lease", identity=self._elector.identity)
                await self._follow(self._elector)
            self._tasks.append(self._spawn(self._elector.keep_renewing()))
        await self._lister.loaded.wait()
        if not led_first:
            await self._catch_up()
        self._metrics.lead()
        await self._shared.call(self._engine.start_leading)
        log.info("Leading")
        patcher = ObjectPatcher(self._api, self._installation.webhook_configuration("mutating"))
        keeping = keep_fail_closed(patcher, self._engine.store, self._settings, self._deadline)
        self._leader_tasks.append(self._spawn(keeping))
        await drive(self._shared, self._writer, self._deadline, self._changed, self._clock)

    async def _follow(self, elector: LeaderElector) -> None:
        """Stay a follower until the Lease is taken."""
        while not await elector.try_acquire():
            await asyncio.sleep(self._config.leader_election.retry_period)
            # On the leader, the driver does this.
            self._shared.submit(lambda: self._engine.scheduler_sync.retry_if_due(self._clock()))

    async def _catch_up(self) -> None:
        """List the Workloads again, as our watch may lag behind the last leader's admissions."""
        while True:
            try:
                await self._lister.load(WORKLOAD)
                return
            except ApiError as error:
                log.warning("Cannot list Workloads", error=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def _stop(self) -> None:
        self._serving = False
        await cancel_all(self._leader_tasks)
        storable_seconds = await self._writer.drain()
        await cancel_all(self._tasks + self._leader_tasks)
        await self._writer.close()
        if self._elector:
            await self._elector.release(storable_seconds)
        await self._listeners.close()
        self._shared.close()
        await self._api.close()
        log.info("Stopped")

    def _blocked_reasons(self) -> dict[BlockedReason, str]:
        """Return why this replica can admit nothing, for the readiness probe and the metrics."""
        reasons, lister = {}, self._lister
        if not self._engine.loaded:
            failures = lister.failures()
            reasons[BlockedReason.LOADING] = "; ".join(
                f"{kind.plural} are not listed: {failures.get(kind, 'no answer yet')}"
                for kind in lister.unlisted
            )
        elif lasting := [
            f"{kind.plural} cannot be watched: {cause}"
            for kind, cause in lister.failures(BRIEF_OUTAGE_SECONDS).items()
            if kind not in self._engine.optional_kinds
        ]:
            reasons[BlockedReason.WATCH] = "; ".join(lasting)
        if self._elector and self._elector.last_error and not self._deadline.valid:
            reasons[BlockedReason.LEASE] = self._elector.last_error
        if failure := self._engine.scheduler_sync.general_failure:
            reasons[BlockedReason.SCHEDULER] = failure
        return reasons

    def _on_clock_step_back(self, seconds: float) -> None:
        """Start afresh after a long step back, which would delay every timer of the engine."""
        if seconds > BRIEF_OUTAGE_SECONDS and self._engine.loaded:
            self._end(ClusterRolledBack(f"the API server's clock was set back by {seconds:.0f}s"))

    def _on_result(self, request: Request, result: Result) -> None:
        def handle() -> None:
            self._engine.handle_result(request, result, self._clock())
            self._changed.set()

        self._shared.submit(handle)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a background task. If the task raises, the manager ends with that exception."""

        def check(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._end(error)

        task = asyncio.create_task(work)
        task.add_done_callback(check)
        return task

    def _end(self, error: BaseException | None = None) -> None:
        """Ask `run` to shut down, because of `error` or, without one, because of a signal."""
        if error is None:
            self._signalled = True
        if isinstance(error, ClusterRolledBack):
            self._deadline.shorten()  # what waits to be sent was decided on a state that is gone
        if not self._ended.done():
            self._ended.set_result(error)

    def _install_signal_handlers(self) -> None:
        """Handle SIGTERM and SIGINT. Kopf replaces the handlers, so this is called repeatedly."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._end)


def _elector(config: Configuration, api: ApiClient) -> LeaderElector | None:
    lease = config.leader_election
    if not lease.leader_elect:
        return None
    lease_config = LeaseConfig(
        namespace=lease.resource_namespace,
        name=lease.resource_name,
        duration=lease.lease_duration,
        renew_deadline=lease.renew_deadline,
        retry_period=lease.retry_period,
    )
    return LeaderElector(api, lease_config)
