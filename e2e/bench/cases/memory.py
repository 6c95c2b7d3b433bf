"""Memory with Jobs and pods that each have a real-sized template of their own."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from e2e.bench.client import LoadClient, for_each
from e2e.bench.etcd import Etcd, Original, store
from e2e.bench.measures import manager_cpu, peak_mib, queue_total, resident_mib, wait_until_idle
from e2e.bench.rig import (
    MAX_WAIT,
    BenchWorld,
    Case,
    Figures,
    serve_one_workload_version,
    stop_manager,
)
from e2e.bench.workloads import evaluated
from e2e.support.operations import pods_listed
from e2e.support.sandbox import ROOMY
from e2e.support.waiting import eventually
from e2e.support.world import is_true
from pykueue.api.objects import Obj, merged
from pykueue.sandbox.client import ref
from tests.real_size import real_template

WARM_UP, STEP = 200, 20


class Originals(NamedTuple):
    waiting_job: Original  # with its Workload
    finished_job: Original  # with its Workload and pod
    running_job: Original  # with its Workload and pod
    job_in_no_queue: Original
    pod_in_no_queue: Original


def _make_originals(world: BenchWorld) -> Originals:
    """Bring one of each to its state with Kubernetes' own controllers, and then stop those.

    That leaves three Workloads: one pending, one admitted and one finished.
    """
    stop_manager(world)
    serve_one_workload_version(world)
    world.manager.start()
    world.node("roomy", {}, ROOMY)
    essential = set(world.cluster.processes)
    world.cluster.start_controllers()
    world.queue("full", cpu=0)
    world.queue(cpu=1_000_000)

    def job(name: str, queue: str | None, **annotations: str) -> Obj:
        pod = merged(real_template(name), {"metadata": {"annotations": annotations}})
        return eventually(lambda: world.job(name, queue, pod=pod))

    def family(owner: Obj) -> list[Obj]:
        pods = world.pods(f"job-name={owner['metadata']['name']}")
        # With no Job controller, its finalizer would keep a deleted pod forever.
        pods = [merged(pod, {"metadata": {"finalizers": None}}) for pod in pods]
        return [world.kube.get(owner), *world.workloads(owner), *pods]

    brief = {"sim/run-seconds": "0"}
    waiting, running = job("first-waiting", "full"), job("first-running", "main")
    finished, unqueued = job("first-finished", "main", **brief), job("first-other", None, **brief)
    bare = merged(real_template("first-pod"), {"metadata": {"annotations": {}}})
    pod = world.pod("first-pod", None, bare)
    evaluated(world, world.workload_of(waiting))
    eventually(lambda: world.has(unqueued, "Complete"), 60)
    eventually(lambda: is_true(world.workload_of(finished), "Finished"), 60)
    world.runs(2)
    wait_until_idle(world)
    for name in set(world.cluster.processes) - essential:
        world.cluster.processes.pop(name).stop()
    return Originals(
        *(Original(*family(owner)) for owner in (waiting, finished, running)),
        job_in_no_queue=Original(world.kube.get(unqueued)),
        pod_in_no_queue=Original(world.kube.get(pod)),
    )


def _copies(original: Original, prefix: str, numbers: range) -> Iterator[list[Obj]]:
    return (original.copy(f"{prefix}-{number}") for number in numbers)


def _expect(world: BenchWorld, pending: int, admitted: int, finished: int) -> None:
    """Wait for these numbers of Workloads, beside the originals."""
    eventually(lambda: queue_total(world, "pendingWorkloads") == pending + 1, MAX_WAIT)
    eventually(lambda: queue_total(world, "admittedWorkloads") == admitted + 1, MAX_WAIT)
    with Etcd(world.cluster) as etcd:
        eventually(lambda: etcd.count("Workload") == pending + admitted + finished + 3, MAX_WAIT)


def _add_gradually(world: BenchWorld, original: Original, prefix: str, numbers: range) -> None:
    """Add copies no faster than the manager takes them, so that no queue of events is measured."""
    for start in range(0, len(numbers), STEP):
        store(world, _copies(original, prefix, numbers[start : start + STEP]))
        spent = -math.inf
        while (total := manager_cpu(world)) - spent > 0.002:
            spent = total
            time.sleep(0.01)
    wait_until_idle(world)


def memory(world: BenchWorld, scale: float) -> Figures:
    """Measure the resident memory that each object adds, for five kinds and states of object."""
    count, figures = math.ceil(2000 * scale), {"MiB when empty": resident_mib(world)}
    originals = _make_originals(world)._asdict()
    # The smallest come first, or they would fit unseen in the gaps that the others leave.
    for name, original in reversed(originals.items()):
        prefix = name.replace("_", "-")
        # The first copies also fill caches, and memory that was freed earlier.
        _add_gradually(world, original, prefix, range(WARM_UP))
        before = resident_mib(world)
        _add_gradually(world, original, prefix, range(WARM_UP, WARM_UP + count))
        label = f"KiB for a {name.replace('_', ' ').replace('job', 'Job')}"
        figures[label] = (resident_mib(world) - before) * 1024 / count
    each = WARM_UP + count
    _expect(world, pending=each, admitted=each, finished=each)
    return figures


def crowded(world: BenchWorld, scale: float) -> Figures:
    """Start on 20,000 Jobs, half of them finished, and then delete the 1,000 that run."""
    running = math.ceil(1000 * scale)
    waiting, finished = 9 * running, 10 * running
    originals = _make_originals(world)
    stop_manager(world)
    store(world, _copies(originals.finished_job, "finished", range(finished)))
    store(world, _copies(originals.waiting_job, "waiting", range(waiting)))
    doomed = list(_copies(originals.running_job, "running", range(running)))
    store(world, doomed)

    started = time.monotonic()
    world.manager.start(wait=False)
    eventually(world.manager.ready, MAX_WAIT)
    new = world.workload("new")
    eventually(lambda: world.has(new, "Admitted"), MAX_WAIT)
    figures = {"seconds to the first admission": time.monotonic() - started}
    world.kube.delete(ref("Workload", "new", world.namespace))
    _expect(world, pending=waiting, admitted=running, finished=finished)
    wait_until_idle(world)
    figures |= {"peak MiB while starting": peak_mib(world), "MiB after": resident_mib(world)}
    figures |= world.manager.longest_turn(started, "longest turn while starting, ms")

    async def delete_with_dependents(client: LoadClient, family: list[Obj]) -> None:
        for obj in family:  # The Job goes first, and the rest as the garbage collector would.
            await client.delete(obj)

    listed, started = pods_listed(world), time.monotonic()
    try:
        for_each(world, delete_with_dependents, doomed)
        _expect(world, pending=waiting, admitted=0, finished=finished)
    except BaseException as error:
        error.add_note(f"Before the deletions: {figures}")  # They took minutes to get.
        raise
    return figures | {
        "seconds to delete": time.monotonic() - started,
        "peak MiB with the deletions": peak_mib(world),
        "pods read for the deletions": pods_listed(world) - listed,
    }


CASES = {"memory": Case(memory), "crowded": Case(crowded)}
