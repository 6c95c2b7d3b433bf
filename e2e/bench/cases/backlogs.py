"""How long a restart and new work take beside a deep backlog."""

import collections
import math
import time
from functools import partial

from e2e.bench.etcd import Original, store
from e2e.bench.measures import peak_mib, queue_total, wait_until_idle
from e2e.bench.rig import DEFAULT_LIMIT, MAX_WAIT, BenchWorld, Case, Figures, stop_manager
from e2e.bench.workloads import active_queues, admitted, multiply, set_stop_policy, wait_for
from e2e.support.parallel import in_parallel
from e2e.support.waiting import eventually


def restart(world: BenchWorld, scale: float) -> Figures:
    """Time a restart, until a deep backlog takes quota that was released during the downtime."""
    fit, empty = 300, peak_mib(world)
    world.flavor()
    active_queues(world, 30, lambda name, _: world.queue(name, cpu=10, active=False))
    running = in_parallel(lambda i: world.admitted(world.workload(f"runs-{i}", f"q{i}")), range(30))
    stop_manager(world)  # A running Kueue misses some Workloads that are created with an admission.
    multiply(world, running, fit)
    world.manager.start()
    eventually(lambda: queue_total(world, "admittedWorkloads") == fit, MAX_WAIT)
    firsts = in_parallel(lambda i: world.workload(f"waits-{i}", f"q{i}"), range(30))
    multiply(world, firsts, int(5000 * scale) - fit)
    wait_until_idle(world)
    stop_manager(world)
    world.kube.delete(running[0])
    recording, started = world.watch("Workload"), time.monotonic()
    world.manager.start(wait=False)
    wait_for(recording, 1, lambda w: admitted(w) and w["metadata"]["name"].startswith("waits"))
    seconds = time.monotonic() - started
    wait_until_idle(world)
    assert sum(map(admitted, world.workloads())) == fit
    return {"seconds": seconds, "MiB": peak_mib(world), "MiB when empty": empty}


def overtake(world: BenchWorld, scale: float) -> Figures:
    """Time new work beside a backlog with unwritten status, under the default request limit."""
    count = math.ceil(10_000 * scale)
    deep, _ = world.queue("deep", cpu=1), world.queue(cpu=100)
    original = Original(world.workload("original", "deep", cpu=2))
    stop_manager(world)
    store(world, (original.copy(f"w{i}") for i in range(1, count)))
    world.manager.start()
    first = world.workload("first")
    eventually(lambda: world.has(first, "Admitted"), MAX_WAIT)
    waits = collections.defaultdict(list)
    for i in range(10):
        for kind, make, done in (
            ("Workload", world.workload, admitted),
            ("Job", partial(world.job, suspend=True), lambda job: not job["spec"]["suspend"]),
        ):
            name = f"new-{kind.lower()}-{i}"
            recording = world.watch(kind)
            # Each change of the policy gives the whole backlog a new reason to wait.
            set_stop_policy(world, [deep], "Hold" if kind == "Job" else "None")
            started = time.monotonic()
            make(name)
            wait_for(recording, 1, lambda o, n=name, d=done: o["metadata"]["name"] == n and d(o))
            waits[kind].append(time.monotonic() - started)
            recording.close()
            time.sleep(0.5)
    without_status = sum("status" not in workload for workload in world.workloads())
    slowest = {f"ms for the slowest {kind}": max(each) * 1e3 for kind, each in waits.items()}
    return slowest | {"still without a status": without_status}


CASES = {"restart": Case(restart), "overtake": Case(overtake, DEFAULT_LIMIT)}
