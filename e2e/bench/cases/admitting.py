"""How fast a backlog is admitted."""

import asyncio
import collections
import math
import statistics
import time

from e2e.bench.client import LoadClient, for_each
from e2e.bench.etcd import Original, store
from e2e.bench.measures import measured, server_cpu
from e2e.bench.owners import Owners
from e2e.bench.rig import (
    STALL_SECONDS,
    BenchWorld,
    Case,
    Figures,
    remove_webhooks,
    serve_one_workload_version,
    stop_manager,
)
from e2e.bench.workloads import (
    PREEMPTION,
    active_queues,
    admitted,
    hold,
    multiply,
    set_stop_policy,
    wait_for,
)
from e2e.support.parallel import in_parallel
from e2e.support.world import QUEUE, template
from pykueue.api.objects import Obj
from pykueue.sandbox.client import now
from pykueue.sandbox.nodes import HOSTNAME, node

SINGLE_JOBS = 20
# For each size in `turnover`: how many a queue has, their CPUs, priority and seconds to run.
MIX = {"small": (35, 1, 50, 0.2), "medium": (10, 5, 100, 0.5), "large": (5, 20, 200, 1.0)}


def _restart(world: BenchWorld) -> None:
    """Have the controller list the backlog. A running Kueue can miss some of the copies."""
    stop_manager(world)
    world.manager.start()


def _resume(world: BenchWorld, stopped: list[Obj], count: int) -> Figures:
    _restart(world)
    with measured(world, count) as figures:
        recording = world.watch("Workload")
        set_stop_policy(world, stopped, "None")
        wait_for(recording, count, admitted)
    return figures


def drain(world: BenchWorld, scale: float, queues: int = 30) -> Figures:
    """Resume stopped queues whose backlog all fits, and measure how fast it is admitted."""
    count = max(queues, math.ceil(1500 * scale))
    world.flavor()
    stopped = active_queues(
        world, queues, lambda name, i: world.queue(name, count, cohort=f"c{i // 6}", active=False)
    )
    hold(world, stopped)
    firsts = in_parallel(lambda i: world.workload(f"first-{i}", f"q{i}"), range(queues))
    multiply(world, firsts, count)
    return _resume(world, stopped, count)


def drain_one(world: BenchWorld, scale: float) -> Figures:
    """Run `drain` with the whole backlog in one ClusterQueue."""
    return drain(world, scale, queues=1)


def floor(world: BenchWorld, scale: float) -> Figures:
    """Measure the limit for `drain`: one status write for each Workload, and nothing else.

    There is no manager, webhook, conversion or event. An update or an apply would cost the API
    server about as much as this merge patch.
    """
    count = math.ceil(1500 * scale)
    stop_manager(world)
    remove_webhooks(world)
    serve_one_workload_version(world)
    original = Original(world.workload("original"))
    store(world, (original.copy(f"w{i}") for i in range(1, count)))
    usage = {"flavors": {"cpu": "f"}, "resourceUsage": {"cpu": "1"}}
    admission = {"clusterQueue": "q", "podSetAssignments": [{"name": "main", "count": 1} | usage]}
    conditions = [
        {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now()}
        for kind in ("QuotaReserved", "Admitted")
    ]
    status = {"status": {"admission": admission, "conditions": conditions}}

    async def admit(client: LoadClient, workload: Obj) -> None:
        await client.patch_status(workload, status)

    workloads = world.workloads()
    spent, started = server_cpu(world), time.monotonic()
    for_each(world, admit, workloads, connections=32)
    seconds, spent = time.monotonic() - started, server_cpu(world) - spent
    assert sum(map(admitted, world.workloads())) == count
    return {"per second": count / seconds, "API server cpu ms each": spent / count * 1e3}


class _TimedOwners(Owners):
    """Resumes the queues, and finishes each Workload once it has run for the time of its size."""

    def __init__(self, world: BenchWorld, stopped: list[Obj]) -> None:
        super().__init__(world, lambda queue: int(queue[1:]) // 6, capacity=6 * 20)
        self._stopped = stopped
        self._timers: dict[str, asyncio.TimerHandle] = {}

    async def until_done(self) -> None:
        await asyncio.to_thread(set_stop_policy, self.world, self._stopped, "None")
        while (finishes := self.finishes) < len(self.latest):
            deadline = time.monotonic() + STALL_SECONDS
            while self.finishes == finishes:
                assert time.monotonic() < deadline, f"stalled after {finishes} finishes"
                await asyncio.sleep(0.01)

    def started(self, name: str) -> None:
        *_, seconds = MIX[name.split("-")[0]]
        self._timers[name] = asyncio.get_running_loop().call_later(seconds, self.finish, name)

    def stopped(self, name: str) -> None:
        self._timers[name].cancel()


def turnover(world: BenchWorld, scale: float) -> Figures:
    """Run Kueue's baseline mix, all pending at first: 30 queues in 5 cohorts borrow and preempt."""
    quota = {"nominalQuota": 20, "borrowingLimit": 100}
    world.flavor()

    def make_queue(name: str, i: int) -> Obj:
        return world.queue(name, quota, cohort=f"c{i // 6}", preemption=PREEMPTION, active=False)

    stopped = active_queues(world, 30, make_queue)
    hold(world, stopped)
    count = 0
    for size, (each, cpu, priority, _) in MIX.items():
        firsts = [world.workload(f"{size}-{i}", f"q{i}", cpu, priority=priority) for i in range(30)]
        total = 30 * max(1, round(each * scale))
        multiply(world, firsts, total)
        count += total
    _restart(world)
    owners = _TimedOwners(world, stopped)
    with measured(world, count) as figures:
        owners.play()
    assert owners.finishes == count
    return figures


def _resumed(job: Obj) -> bool:
    return not job["spec"]["suspend"]


def jobs(world: BenchWorld, scale: float) -> Figures:
    """Time Jobs from creation until they are resumed: one by one, and then in a burst."""
    count = math.ceil(500 * scale)
    world.queue(cpu=count + SINGLE_JOBS)
    waits = []
    for i in range(SINGLE_JOBS):
        recording, started = world.watch("Job"), time.monotonic()
        world.job(f"single-{i}", suspend=True)
        wait_for(recording, 1, _resumed)
        waits.append(time.monotonic() - started)
        recording.close()
        time.sleep(0.1)
    spec = {"parallelism": 1, "completions": 1, "template": template(restartPolicy="Never")}
    burst = [
        world.build("Job", f"burst-{i}", {QUEUE: "main"}, suspend=True, **spec)
        for i in range(count)
    ]
    with measured(world, count) as figures:
        recording = world.watch("Job")
        for_each(world, LoadClient.create, burst, connections=8)
        wait_for(recording, count, _resumed)
    assert sum(map(admitted, world.workloads())) == count + SINGLE_JOBS
    return figures | {"ms for one (median)": statistics.median(waits) * 1e3}


def topology(world: BenchWorld, scale: float) -> Figures:
    """Place gangs of 16 one-GPU pods, each in one rack, on nodes of 8 GPUs in racks of 16."""
    size, gpu = max(1, int(80 * scale)) * 16, "example.com/gpu"
    count = size * 8 // 16 * 3 // 4
    places = [{"pool": "gpu", "block": f"b{i // 128}", "rack": f"r{i // 16}"} for i in range(size)]
    nodes = [node(f"n{i}", place, {"cpu": "96", gpu: "8"}) for i, place in enumerate(places)]
    for_each(world, LoadClient.create, nodes)
    rack_of = {n["metadata"]["name"]: n["metadata"]["labels"]["rack"] for n in nodes}
    world.make(
        "Topology", "dc", levels=[{"nodeLabel": label} for label in ("block", "rack", HOSTNAME)]
    )
    world.flavor("gpu", nodeLabels={"pool": "gpu"}, topologyName=world.name("dc"))
    stopped = [world.queue(f"q{i}", quotas={"gpu": {gpu: size * 8}}) for i in range(4)]
    hold(world, stopped)
    pod = template({gpu: "1"}, restartPolicy="Never")
    sets = [{"name": "main", "count": 16, "template": pod, "topologyRequest": {"required": "rack"}}]
    multiply(world, [world.workload(f"first-{i}", f"q{i}", podSets=sets) for i in range(4)], count)
    figures = _resume(world, stopped, count)
    used: collections.Counter[str] = collections.Counter()
    for workload in world.workloads():
        placed = world.placement(workload)
        assert sum(placed.values()) == 16 and len({rack_of[host] for (host,) in placed}) == 1
        used.update({host: pods for (host,), pods in placed.items()})
    assert max(used.values()) <= 8, "a node was overbooked"
    return figures


CASES = {run.__name__: Case(run) for run in (floor, drain, drain_one, turnover, jobs, topology)}
