"""One full cohort in which every ClusterQueue preempts: 100 queues, 1,000 running, 500 waiting."""

import asyncio
import itertools
import random
import statistics
import time
from collections.abc import Iterable
from typing import NamedTuple

from e2e.bench.etcd import Original, store
from e2e.bench.measures import Costs, manager_cpu, queue_total, wait_until_idle
from e2e.bench.owners import Owners, reserved_cpus
from e2e.bench.rig import MAX_WAIT, BenchWorld, Case, Figures, stop_manager
from e2e.bench.workloads import PREEMPTION, active_queues, admitted
from e2e.support.waiting import eventually
from e2e.support.world import is_true, scrape, template
from pykueue.api.objects import Obj
from pykueue.sandbox.client import ref

RUNNING, WAITING = 10, 5  # in each queue, on average
FINISHES = 3
SIZES, PRIORITIES = range(1, 9), range(0, 500, 100)
WARM_UP_SECONDS, MEASURED_SECONDS = 5, 20
FAIR = {
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
}
VISIBILITY = "/apis/visibility.kueue.x-k8s.io/v1beta2"


class Work(NamedTuple):
    name: str
    queue: str
    cpu: int
    priority: int = 0


def _queue_count(scale: float) -> int:
    return max(2, round(100 * scale))


def _make_cohort(world: BenchWorld, queues: int, nominal: int, shared: int = 0) -> None:
    world.flavor()
    world.make("Cohort", "all", resourceGroups=[world.resource_group({"default": {"cpu": shared}})])

    def make_queue(name: str, _: int) -> Obj:
        return world.queue(name, nominal, cohort="all", preemption=PREEMPTION, active=False)

    active_queues(world, queues, make_queue)


def _fill(world: BenchWorld, running: list[Work], waiting: Iterable[Work]) -> None:
    """Store the running work as admitted, and then the waiting work without a status."""
    first = world.admitted(world.workload("original", "q0"))
    world.kube.delete(first)
    original = Original(first)

    def stored(work: Work, *, runs: bool) -> list[Obj]:
        [workload] = original.copy(work.name)
        spec, cpu = workload["spec"], {"cpu": str(work.cpu)}
        spec |= {"queueName": work.queue, "priority": work.priority}
        spec["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"] = cpu
        admission = workload["status"]["admission"]
        admission["clusterQueue"] = world.name(work.queue)
        admission["podSetAssignments"][0]["resourceUsage"] = cpu
        if not runs:
            del workload["status"]
        return [workload]

    # A running Kueue misses some of the Workloads that are created with an admission.
    stop_manager(world)
    store(world, (stored(work, runs=True) for work in running))
    world.manager.start()
    eventually(lambda: queue_total(world, "admittedWorkloads") == len(running), MAX_WAIT)
    store(world, (stored(work, runs=False) for work in waiting))


def cohort(world: BenchWorld, scale: float) -> Figures:
    """Measure all that follows one finish, when all queues borrow equally and none may preempt."""
    queues = [f"q{i}" for i in range(_queue_count(scale))]
    _make_cohort(world, len(queues), RUNNING // 2, shared=len(queues) * RUNNING // 2)
    running = [Work(f"runs-{i}-{queue}", queue, 1) for i in range(RUNNING) for queue in queues]
    sizes = range(2, 2 + WAITING)
    waiting = [Work(f"waits-{cpu}-{queue}", queue, cpu) for cpu in sizes for queue in queues]
    _fill(world, running, waiting)
    eventually(lambda: queue_total(world, "pendingWorkloads") == len(waiting), MAX_WAIT)
    wait_until_idle(world)

    costs, turns = [], []
    for work in running[:FINISHES]:
        spent, started = manager_cpu(world), time.monotonic()
        world.finish(ref("Workload", work.name, world.namespace))
        wait_until_idle(world)
        costs.append(manager_cpu(world) - spent)
        turns += world.manager.longest_turn(started, "longest turn after a finish, ms").items()
        # The freed CPU is taken again, so that each finish meets the same cohort.
        again = world.workload(f"again-{work.name}", work.queue)
        eventually(lambda w=again: world.has(w, "Admitted"), MAX_WAIT)
        wait_until_idle(world)
    figures = {"manager cpu ms for a finish": statistics.median(costs) * 1e3} | dict(sorted(turns))

    started = time.monotonic()
    world.finish(ref("Workload", running[FINISHES].name, world.namespace))
    _ask(world, [waiting[0], waiting[-1], running[-1]])
    wait_until_idle(world)
    figures |= world.manager.longest_turn(started, "longest turn while asked, ms")
    workloads = world.workloads()
    assert not any(is_true(workload, "Evicted") for workload in workloads)
    assert sum(map(reserved_cpus, workloads)) == len(running) - 1
    assert sum(not admitted(workload) for workload in workloads) == len(waiting)
    return figures


def _ask(world: BenchWorld, subjects: list[Work]) -> None:
    """Scrape the metrics, and make the requests of `why` and `top` if the manager has those."""
    assert "kueue_pending_workloads" in scrape(world.manager).text
    served = eventually(lambda: world.kube.request("GET", VISIBILITY))["resources"]
    if any(resource["name"] == "explanations" for resource in served):
        explanations = f"{VISIBILITY}/namespaces/{world.namespace}/explanations"
        for work in subjects:
            assert world.kube.request("GET", f"{explanations}/{work.name}")["headline"]
        assert world.kube.request("GET", f"{VISIBILITY}/clusteroverviews/quota")["items"]


class _SteadyOwners(Owners):
    """Keeps the cohort all but full and the backlog constant, at the pace of the manager.

    Workloads have no run time, which would limit the rate. One finishes whenever less than `slack`
    is free or about to be, and one is submitted whenever the backlog is short.
    """

    def __init__(self, world: BenchWorld, queues: int, capacity: int, rng: random.Random) -> None:
        super().__init__(world, lambda queue: "all", capacity)
        self._queues, self._random = queues, rng
        self._slack = max(2 * max(SIZES), capacity // 50)
        self._running: dict[str, int] = {}  # The CPUs of those that are not on their way out.
        self._pending = {w["metadata"]["name"] for w in self.listed["items"] if not admitted(w)}
        self._names = (f"new-{i}" for i in itertools.count())
        self._changed = asyncio.Event()
        self.figures: Figures = {}

    def started(self, name: str) -> None:
        self._pending.discard(name)
        self._running[name] = reserved_cpus(self.latest[name])
        self._changed.set()

    def stopped(self, name: str) -> None:
        self._pending.discard(name)
        self._running.pop(name, None)

    def released(self, name: str) -> None:
        self._pending.add(name)

    async def until_done(self) -> None:
        self.spawn(self._turn_over())
        await asyncio.sleep(WARM_UP_SECONDS)
        costs = await asyncio.to_thread(Costs, self.world)
        admissions, evictions = self.admissions, self.evictions
        started, own_cpu, usage, backlog = time.monotonic(), time.process_time(), [], []
        while (seconds := time.monotonic() - started) < MEASURED_SECONDS:
            usage.append(self.usage["all"])
            backlog.append(len(self._pending))
            await asyncio.sleep(0.05)
        admissions, evictions = self.admissions - admissions, self.evictions - evictions
        assert admissions, "nothing was admitted"
        self.figures = {
            "admissions a second": admissions / seconds,
            # Each preemption undoes an admission.
            "useful admissions a second": (admissions - evictions) / seconds,
            "preemptions a second": evictions / seconds,
            "quota in use, %": statistics.mean(usage) / self.capacity * 100,
            "most CPUs overbooked": self.overbooked,
            "waiting": statistics.mean(backlog),
            "load generator, % of a core": (time.process_time() - own_cpu) / seconds * 100,
        } | costs.each(admissions)

    async def _turn_over(self) -> None:
        while True:
            self._changed.clear()
            while sum(self._running.values()) > self.capacity - self._slack:
                name = self._random.choice(list(self._running))
                del self._running[name]
                self.finish(name)
            while len(self._pending) < WAITING * self._queues:
                self._submit(_random_work(next(self._names), self._queues, self._random))
            await self._changed.wait()

    def _submit(self, work: Work) -> None:
        self._pending.add(work.name)
        pod = template({"cpu": str(work.cpu)}, restartPolicy="Never")
        spec = {"queueName": work.queue, "priority": work.priority}
        spec["podSets"] = [{"name": "main", "count": 1, "template": pod}]
        self.spawn(self.client.create(self.world.build("Workload", work.name, **spec)))


def _random_work(name: str, queues: int, rng: random.Random) -> Work:
    return Work(name, f"q{rng.randrange(queues)}", rng.choice(SIZES), rng.choice(PRIORITIES))


def steady(world: BenchWorld, scale: float) -> Figures:
    """Count admissions for a fixed time, while work of random sizes and priorities turns over."""
    queues, rng = _queue_count(scale), random.Random(0)
    nominal = round(RUNNING * statistics.mean(SIZES))
    _make_cohort(world, queues, nominal)
    running, free = [], queues * nominal
    while (work := _random_work(f"runs-{len(running)}", queues, rng)).cpu <= free:
        running.append(work)
        free -= work.cpu
    _fill(
        world, running, (_random_work(f"waits-{i}", queues, rng) for i in range(queues * WAITING))
    )
    owners = _SteadyOwners(world, queues, queues * nominal, rng)
    owners.play()
    return owners.figures


CASES = {
    "cohort": Case(cohort),
    "cohort_fair": Case(cohort, FAIR),
    "steady": Case(steady),
    "steady_fair": Case(steady, FAIR),
}
