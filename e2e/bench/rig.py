"""Start a fresh control plane with a manager for one case."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from e2e.bench import probe
from e2e.support.manager_choice import base_config_for
from e2e.support.waiting import eventually
from e2e.support.world import World
from pykueue.api.objects import Obj
from pykueue.sandbox.bundle import SIMULATED_CRDS, render
from pykueue.sandbox.client import ref
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.manager import ManagerProcess
from tests.real_size import real_sized
from tests.reserving import reserving

Figures = dict[str, float]
MAX_WAIT = 900
STALL_SECONDS = 60  # A run that has made no progress for this long fails.
LIFTED_LIMIT = {"clientConnection": {"qps": 5000, "burst": 5000}}
DEFAULT_LIMIT = {"clientConnection": {"qps": 300, "burst": 500}}
# Those of Kueue's shipped configuration.
WORKERS = {
    "controller": {
        "groupKindConcurrency": {
            "Job.batch": 5, "Pod": 5, "Workload.kueue.x-k8s.io": 10,
            "LocalQueue.kueue.x-k8s.io": 5, "ClusterQueue.kueue.x-k8s.io": 5,
        }
    },
}  # fmt: skip


class ProbedManager(ManagerProcess):
    """A manager whose turns are measured by `probe.py`, through all of its restarts."""

    probed = True
    _meant_to_run = False

    def start(self, wait: bool = True) -> None:
        super().start(wait)
        self._meant_to_run = True
        if self.probed:
            assert self.process
            target = str(self.process.pid), str(self.ports["health"])
            argv = [sys.executable, "-I", "-S", probe.__file__, *target]
            self._probe_log = self.cluster.workspace.run("probe", argv).log

    def stop(self, number: int = signal.SIGKILL) -> int | None:
        self._meant_to_run = False
        try:
            return super().stop(number)
        except subprocess.TimeoutExpired:  # A busy Kueue can take minutes to shut down.
            code = super().stop()
            self._delete_lease()
            return code

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Fail the block within a second if a process exits. Its waits would take minutes to."""

        def check(*_: object) -> None:
            try:
                if self._meant_to_run:
                    self.require_running()
            except SandboxError as error:
                self._meant_to_run = False
                raise RuntimeError(error) from None  # `eventually` would retry a SandboxError.

        signal.signal(signal.SIGALRM, check)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def longest_turn(self, since: float, label: str = "longest turn, ms") -> Figures:
        """Return the longest turn since a monotonic time, or no figure without the probe."""
        if not self.probed:
            return {}
        rows = (line.split() for line in self._probe_log.read_text().split("\n")[:-1])
        return {label: max((float(ms) for at, ms in rows if float(at) >= since), default=0)}


class BenchWorld(World):
    """A world that can give each Job and Workload a real-sized template of its own."""

    manager: ProbedManager
    real_sized = reserving = False
    is_peer = False

    def sized(self, obj: Obj) -> Obj:
        obj = reserving(obj) if self.reserving else obj
        return real_sized(obj) if self.real_sized else obj

    def create(self, obj: Obj) -> Obj:
        return super().create(self.sized(obj))


class Case(NamedTuple):
    """A function of a world and a scale, and the Configuration fields that it needs."""

    run: Callable[[BenchWorld, float], Figures]
    config: Obj = {}  # noqa: RUF012


@contextlib.contextmanager
def fresh_world(
    command: Sequence[str], manifests: Path, config: Obj, *, probed: bool
) -> Iterator[BenchWorld]:
    """Start a control plane without controllers or simulated nodes, which would use the cores."""
    with Cluster() as cluster:
        cluster.start_api()
        cluster.create_all(render(cluster, SIMULATED_CRDS))
        base_config = base_config_for(command)
        if election := base_config.get("leaderElection"):
            # On two busy cores Kueue can miss the default deadline, and then it exits.
            election |= {"leaseDuration": "300s", "renewDeadline": "240s"}
        manager = ProbedManager(cluster, command, base_config=base_config)
        manager.probed = probed
        manager.install(render(cluster, manifests))
        manager.configure(WORKERS | config)
        with manager.watched():
            yield BenchWorld(cluster, manager)


def stop_manager(world: World) -> None:
    """Stop the manager so that it gives up the Lease."""
    world.manager.stop(signal.SIGTERM)


def serve_one_workload_version(world: World) -> None:
    """Drop v1beta1, whose watch cache in the API server has every Workload converted."""
    crd = world.kube.get(ref("CustomResourceDefinition", "workloads.kueue.x-k8s.io"))
    stored = [version for version in crd["spec"]["versions"] if version["storage"]]
    world.kube.patch(crd, {"spec": {"versions": stored, "conversion": None}})
    old = f"/apis/{crd['spec']['group']}/v1beta1/workloads"
    eventually(lambda: world.kube.http.get(old).status_code == 404)


def remove_webhooks(world: World) -> None:
    for phase in ("Mutating", "Validating"):
        for configuration in world.kube.list(f"{phase}WebhookConfiguration"):
            world.kube.delete(configuration)
    time.sleep(1)  # for the API server to notice
