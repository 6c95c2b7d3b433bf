"""Each case returns its figures, and checks that the manager's answer was right."""

import collections
import heapq
import math
import signal
import statistics
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from e2e.bench.rig import (
    DEFAULT_LIMIT,
    Figures,
    measured,
    peak_mib,
    wait_until_idle,
    without_manager,
)
from e2e.support.parallel import in_parallel
from e2e.support.recording import Recording
from e2e.support.waiting import eventually
from e2e.support.world import World, is_true, release_quota, template
from pykueue.api.objects import Obj
from pykueue.sandbox.client import now, ref
from pykueue.sandbox.nodes import HOSTNAME

MAX_WAIT = 1800


def wait_for(recording: Recording, count: int, done: Callable[[Obj], bool]) -> None:
    """Return as soon as `count` different objects were seen to be done."""
    names, read, deadline = set(), 0, time.monotonic() + MAX_WAIT
    while len(names) < count:
        assert time.monotonic() < deadline, f"only {len(names)} of {count} in {MAX_WAIT}s"
        time.sleep(0.002)
        fresh = recording.events[read:]
        read += len(fresh)
        names |= {obj["metadata"]["name"] for _, obj in fresh if done(obj)}


def admitted(workload: Obj) -> bool:
    return is_true(workload, "Admitted")


def set_stop_policy(world: World, queues: list[Obj], policy: str) -> None:
    in_parallel(lambda queue: world.kube.patch(queue, {"spec": {"stopPolicy": policy}}), queues)


def hold(world: World, queues: list[Obj]) -> None:
    set_stop_policy(world, queues, "Hold")
    eventually(lambda: not any(world.has(queue, "Active") for queue in queues))


def drain(world: World, scale: float, queues: int = 30) -> Figures:
    """Resume stopped queues whose backlog all fits, and measure how fast it is admitted."""
    count = math.ceil(1500 * scale)
    stopped = [world.queue(f"q{i}", cpu=count, cohort=f"c{i // 6}") for i in range(queues)]
    hold(world, stopped)
    in_parallel(lambda i: world.workload(f"w{i}", f"q{i % queues}"), range(count))
    with measured(world, count) as figures:
        recording = world.watch("Workload")
        set_stop_policy(world, stopped, "None")
        wait_for(recording, count, admitted)
    return figures


def drain_one(world: World, scale: float) -> Figures:
    """Run `drain` with the whole backlog in one ClusterQueue."""
    return drain(world, scale, queues=1)


def floor(world: World, scale: float) -> Figures:
    """Measure the limit for `drain`: one status write per Workload, with no manager or webhook."""
    count = math.ceil(1500 * scale)
    workloads = in_parallel(lambda i: world.workload(f"w{i}", "none"), range(count))
    assignment = {
        "name": "main",
        "count": 1,
        "flavors": {"cpu": "f"},
        "resourceUsage": {"cpu": "1"},
    }
    conditions = [
        {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now()}
        for kind in ("QuotaReserved", "Admitted")
    ]
    admission = {"clusterQueue": "q", "podSetAssignments": [assignment]}
    patch = {"status": {"admission": admission, "conditions": conditions}}
    with without_manager(world):
        recording, started = world.watch("Workload"), time.monotonic()
        in_parallel(lambda workload: world.kube.patch(workload, patch, "status"), workloads)
        wait_for(recording, count, admitted)
        seconds = time.monotonic() - started
    return {"per second": count / seconds}


def turnover(world: World, scale: float) -> Figures:
    """Run Kueue's baseline mix, all pending at first: 30 queues in 5 cohorts borrow and preempt."""
    quota = {"nominalQuota": 20, "borrowingLimit": 100}
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    stopped = [
        world.queue(f"q{i}", quota, cohort=f"c{i // 6}", preemption=preemption) for i in range(30)
    ]
    hold(world, stopped)
    sizes = {"small": (35, 1, 50, 0.2), "medium": (10, 5, 100, 0.5), "large": (5, 20, 200, 1.0)}
    work = [
        (f"{size}-{queue}-{i}", f"q{queue}", cpu, priority)
        for size, (each, cpu, priority, _) in sizes.items()
        for i in range(max(1, round(each * scale)))
        for queue in range(30)
    ]
    in_parallel(lambda w: world.workload(w[0], w[1], cpu=w[2], priority=w[3]), work)
    with measured(world, len(work)) as figures:
        recording = world.watch("Workload")
        set_stop_policy(world, stopped, "None")
        _play_jobs(world, recording, len(work), {size: row[3] for size, row in sizes.items()})
    assert _most_cpus_in_a_cohort(recording) <= 6 * 20, "a cohort was overbooked"
    return figures


def _most_cpus_in_a_cohort(recording: Recording) -> int:
    cohorts: dict[int, dict[str, int]] = collections.defaultdict(dict)
    most = 0
    for workload in recording.objects():
        reserved = cohorts[int(workload["spec"]["queueName"][1:]) // 6]
        reserved.pop(workload["metadata"]["name"], None)
        if is_true(workload, "QuotaReserved") and not is_true(workload, "Finished"):
            [given] = workload["status"]["admission"]["podSetAssignments"]
            reserved[workload["metadata"]["name"]] = int(given["resourceUsage"]["cpu"])
        most = max(most, sum(reserved.values()))
    return most


def _play_jobs(
    world: World, recording: Recording, count: int, run_seconds: dict[str, float]
) -> None:
    """Finish each admitted Workload after its run time, and release an evicted one's quota."""
    ends: list[tuple[float, str]] = []
    running: dict[str, float] = {}
    evicted, finished, read = set(), set(), 0
    deadline = time.monotonic() + MAX_WAIT
    sent: collections.deque[Future] = collections.deque()

    def release_if_evicted(workload: Obj) -> None:
        if is_true(workload, "Evicted") and not is_true(workload, "Finished"):
            release_quota(workload)

    with ThreadPoolExecutor(8) as pool:
        while len(finished) < count:
            assert time.monotonic() < deadline, f"only {len(finished)} of {count} finished"
            time.sleep(0.005)
            while sent and sent[0].done():
                sent.popleft().result()
            fresh = recording.events[read:]
            read += len(fresh)
            for _, workload in fresh:
                name = workload["metadata"]["name"]
                if is_true(workload, "Finished"):
                    finished.add(name)
                elif not is_true(workload, "QuotaReserved"):
                    evicted.discard(name)
                elif is_true(workload, "Evicted"):
                    running.pop(name, None)
                    if name not in evicted:
                        evicted.add(name)
                        sent.append(
                            pool.submit(world.kube.update, workload, release_if_evicted, "status")
                        )
                elif admitted(workload) and name not in running:
                    running[name] = time.monotonic() + run_seconds[name.split("-")[0]]
                    heapq.heappush(ends, (running[name], name))
            while ends and ends[0][0] <= time.monotonic():
                end, name = heapq.heappop(ends)
                if running.get(name) == end:
                    sent.append(pool.submit(world.finish, ref("Workload", name, world.namespace)))


def jobs(world: World, scale: float) -> Figures:
    """Time Jobs from creation until they are resumed: one by one, and then in a burst."""
    count = math.ceil(500 * scale)
    world.queue(cpu=count + 40)
    waits = []
    for i in range(40):
        recording, started = world.watch("Job"), time.monotonic()
        world.job(f"single-{i}", suspend=True)
        wait_for(recording, 1, lambda job: not job["spec"]["suspend"])
        waits.append(time.monotonic() - started)
        recording.close()
        time.sleep(0.2)
    with measured(world, count) as figures:
        recording = world.watch("Job")
        in_parallel(lambda i: world.job(f"burst-{i}", suspend=True), range(count))
        wait_for(recording, count, lambda job: not job["spec"]["suspend"])
    assert sum(map(admitted, world.workloads())) == count + 40
    return figures | {"ms for one (median)": statistics.median(waits) * 1e3}


def topology(world: World, scale: float) -> Figures:
    """Place gangs of 16 one-GPU pods, each in one rack, on nodes of 8 GPUs in racks of 16."""
    nodes, gpu = max(1, int(80 * scale)) * 16, "example.com/gpu"
    count = nodes * 8 // 16 * 3 // 4

    def add_node(i: int) -> Obj:
        place = {"pool": "gpu", "block": f"b{i // 128}", "rack": f"r{i // 16}"}
        return world.node(f"n{i}", place, {"cpu": "96", gpu: "8"})

    rack_of = {
        n["metadata"]["name"]: n["metadata"]["labels"]["rack"]
        for n in in_parallel(add_node, range(nodes))
    }
    world.make(
        "Topology", "dc", levels=[{"nodeLabel": label} for label in ("block", "rack", HOSTNAME)]
    )
    world.flavor("gpu", nodeLabels={"pool": "gpu"}, topologyName=world.name("dc"))
    stopped = [world.queue(f"q{i}", quotas={"gpu": {gpu: nodes * 8}}) for i in range(4)]
    hold(world, stopped)
    pod = template({gpu: "1"}, restartPolicy="Never")
    sets = [{"name": "main", "count": 16, "template": pod, "topologyRequest": {"required": "rack"}}]
    in_parallel(lambda i: world.workload(f"w{i}", f"q{i % 4}", podSets=sets), range(count))
    with measured(world, count) as figures:
        recording = world.watch("Workload")
        set_stop_policy(world, stopped, "None")
        wait_for(recording, count, admitted)
    used: collections.Counter[str] = collections.Counter()
    for workload in world.workloads():
        placed = world.placement(workload)
        assert sum(placed.values()) == 16 and len({rack_of[host] for (host,) in placed}) == 1
        used.update({host: pods for (host,), pods in placed.items()})
    assert max(used.values()) <= 8, "a node was overbooked"
    return figures


def restart(world: World, scale: float) -> Figures:
    """Time a restart, until a deep backlog takes quota that was released during the downtime."""
    count = max(330, int(5000 * scale))  # more than the 300 that fit
    idle = peak_mib(world)
    for i in range(30):
        world.queue(f"q{i}", cpu=10)
    in_parallel(lambda i: world.workload(f"w{i}", f"q{i % 30}"), range(count))
    wait_until_idle(world)
    running = {w["metadata"]["name"]: w for w in world.workloads() if admitted(w)}
    world.manager.stop(signal.SIGTERM)  # so that it gives up the Lease, if it has one
    world.kube.delete(next(iter(running.values())))
    recording, started = world.watch("Workload"), time.monotonic()
    world.manager.start(wait=False)
    wait_for(recording, 1, lambda w: admitted(w) and w["metadata"]["name"] not in running)
    seconds = time.monotonic() - started
    wait_until_idle(world)
    assert sum(map(admitted, world.workloads())) == len(running) == 300
    return {"seconds": seconds, "MiB": peak_mib(world), "MiB when empty": idle}


def overtake(world: World, scale: float) -> Figures:
    """Time new work beside a backlog with unwritten status, under the default request limit."""
    count = math.ceil(10_000 * scale)
    deep, _ = world.queue("deep", cpu=1), world.queue(cpu=100)
    with without_manager(world):
        in_parallel(lambda i: world.workload(f"w{i}", "deep", cpu=2), range(count))
        world.manager.config |= DEFAULT_LIMIT
    world.admitted(world.workload("first"))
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
            time.sleep(1)
    without_status = sum("status" not in workload for workload in world.workloads())
    slowest = {f"ms for the slowest {kind}": max(each) * 1e3 for kind, each in waits.items()}
    return slowest | {"still without a status": without_status}


CASES = {
    case.__name__: case
    for case in (floor, drain, drain_one, turnover, jobs, topology, restart, overtake)
}
