"""Start a fresh control plane with a manager, and measure time, CPU, memory and writes on it."""

import contextlib
import re
import signal
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from e2e.support.waiting import eventually
from e2e.support.world import World
from pykueue.api.objects import Obj
from pykueue.sandbox.bundle import SIMULATED_CRDS, render
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.manager import ManagerProcess

Figures = dict[str, float]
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


@contextlib.contextmanager
def fresh_world(command: Sequence[str], manifests: Path, config: Obj) -> Iterator[World]:
    """Start a control plane without controllers or simulated nodes, which would use the cores."""
    with Cluster() as cluster:
        cluster.start_api()
        cluster.create_all(render(cluster, SIMULATED_CRDS))
        manager = ManagerProcess(cluster, command)
        manager.install(render(cluster, manifests))
        manager.configure(WORKERS | config)
        yield World(cluster, manager)


@contextlib.contextmanager
def without_manager(world: World) -> Iterator[None]:
    """Stop the manager and remove its webhooks for the length of the block."""
    world.manager.stop(signal.SIGTERM)
    hooks = []
    for phase in ("Mutating", "Validating"):
        hooks += world.kube.list(f"{phase}WebhookConfiguration")
    for each in hooks:
        world.kube.delete(each)
    time.sleep(2)  # for the API server to notice
    yield
    for each in hooks:
        world.kube.create(each | {"metadata": {"name": each["metadata"]["name"]}})
    world.manager.start()


def manager_processes(world: World) -> list[psutil.Process]:
    assert world.manager.process
    main = psutil.Process(world.manager.process.pid)
    return [main, *main.children(recursive=True)]


def peak_mib(world: World) -> float:
    """Return the manager's peak resident memory, which a pod's limit must cover."""
    texts = (Path(f"/proc/{p.pid}/status").read_text() for p in manager_processes(world))
    return sum(int(re.findall(r"VmHWM:\s+(\d+)", text)[0]) for text in texts) / 1024


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def writes(world: World) -> Counter[str]:
    """Count the writes that the API server has answered, from any client, with events apart."""
    text = world.kube.http.get("/metrics").text
    rows = re.findall(r"^apiserver_request_total{(.*)} (\S+)$", text, re.M)
    verbs = re.compile('verb="(POST|PUT|PATCH|APPLY|DELETE)"')
    counts: Counter[str] = Counter()
    for labels, count in rows:
        if verbs.search(labels):
            counts["events" if 'resource="events"' in labels else "writes"] += int(float(count))
    return counts


def wait_until_idle(world: World, limit: float = 900) -> None:
    """Wait until the manager has been nearly idle for two seconds."""
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        before = cpu_seconds(manager_processes(world)), writes(world)
        time.sleep(2)
        spent = cpu_seconds(manager_processes(world)) - before[0]
        if spent < 0.2 and (writes(world) - before[1]).total() < 5:
            return
    raise AssertionError("the manager never went idle")


@contextlib.contextmanager
def measured(world: World, count: int) -> Iterator[Figures]:
    """Measure the rate over the block, and the costs until the manager is idle again.

    The costs therefore include deferred work.
    """
    wait_until_idle(world)
    figures: Figures = {}
    server = [psutil.Process(world.cluster.processes[p].pid) for p in ("etcd", "kube-apiserver")]
    before = cpu_seconds(manager_processes(world)), cpu_seconds(server), writes(world)
    started = time.monotonic()
    yield figures
    figures["per second"] = count / (time.monotonic() - started)
    eventually(lambda: _queues_are_up_to_date(world), 900)
    wait_until_idle(world)
    figures["MiB"] = peak_mib(world)
    figures["manager cpu ms each"] = (
        (cpu_seconds(manager_processes(world)) - before[0]) / count * 1e3
    )
    figures["API server cpu ms each"] = (cpu_seconds(server) - before[1]) / count * 1e3
    made = writes(world) - before[2]
    figures["writes each"], figures["events each"] = made["writes"] / count, made["events"] / count


def _queues_are_up_to_date(world: World) -> bool:
    statuses = [queue.get("status", {}) for queue in world.kube.list("ClusterQueue")]
    return not any(status.get("pendingWorkloads") for status in statuses)
