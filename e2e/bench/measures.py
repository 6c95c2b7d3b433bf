"""Measure time, CPU, memory and requests from outside the manager."""

import contextlib
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

import psutil

from e2e.bench.etcd import Etcd
from e2e.bench.rig import MAX_WAIT, Figures
from e2e.support.waiting import eventually
from e2e.support.world import World

# Longer than the second for which both managers put off the status of queues.
IDLE_SECONDS = 1.5
POLL_SECONDS = 0.1


def _manager_pids(world: World) -> list[int]:
    assert world.manager.process
    world.manager.require_running()
    main = psutil.Process(world.manager.process.pid)
    return [each.pid for each in (main, *main.children(recursive=True))]


def _status_mib(world: World, field: str) -> float:
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in _manager_pids(world))
    return sum(int(re.findall(rf"{field}:\s+(\d+)", text)[0]) for text in texts) / 1024


def peak_mib(world: World) -> float:
    """Return the manager's peak resident memory, which a pod's limit must cover."""
    return _status_mib(world, "VmHWM")


def resident_mib(world: World) -> float:
    return _status_mib(world, "VmRSS")


def _cpu_seconds(pid: int) -> float:
    """Read the clock that `clock_getcpuclockid` names. Unlike /proc, it has no 10 ms steps."""
    return time.clock_gettime(~pid << 3 | 2)


def manager_cpu(world: World) -> float:
    return sum(map(_cpu_seconds, _manager_pids(world)))


def server_cpu(world: World) -> float:
    processes = world.cluster.processes
    return sum(_cpu_seconds(processes[name].pid) for name in ("etcd", "kube-apiserver"))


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


def wait_until_idle(world: World) -> None:
    """Wait until the manager has for a while used almost no CPU, and almost nothing was stored."""
    samples: deque[tuple[float, int]] = deque(maxlen=round(IDLE_SECONDS / POLL_SECONDS) + 1)
    deadline = time.monotonic() + MAX_WAIT
    with Etcd(world.cluster) as etcd:
        while time.monotonic() < deadline:
            samples.append((manager_cpu(world), etcd.revision()))
            spent, stored = (new - old for old, new in zip(samples[0], samples[-1], strict=True))
            if len(samples) == samples.maxlen and spent < 0.05 * IDLE_SECONDS and stored < 5:
                return
            time.sleep(POLL_SECONDS)
    raise AssertionError("the manager never went idle")


class Costs:
    """What the manager and the API server spend from now on."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._writes = writes(world)
        self._manager, self._server = manager_cpu(world), server_cpu(world)

    def each(self, count: int) -> Figures:
        """Return the peak memory, and the costs so far for each of `count` Workloads."""
        manager = manager_cpu(self._world) - self._manager
        server = server_cpu(self._world) - self._server
        made = writes(self._world) - self._writes
        return {
            "MiB": peak_mib(self._world),
            "manager cpu ms each": manager / count * 1e3,
            "API server cpu ms each": server / count * 1e3,
            "writes each": made["writes"] / count,
            "events each": made["events"] / count,
        }


@contextlib.contextmanager
def measured(world: World, count: int) -> Iterator[Figures]:
    """Measure the rate over the block, and the costs until the manager is idle again.

    The costs therefore include deferred work.
    """
    wait_until_idle(world)
    figures: Figures = {}
    costs, started = Costs(world), time.monotonic()
    yield figures
    figures["per second"] = count / (time.monotonic() - started)
    eventually(lambda: queue_total(world, "pendingWorkloads") == 0, MAX_WAIT)
    wait_until_idle(world)
    figures |= costs.each(count)


def queue_total(world: World, field: str) -> int:
    """Return the sum of a count in the status of all ClusterQueues."""
    return sum(queue.get("status", {}).get(field, 0) for queue in world.kube.list("ClusterQueue"))
