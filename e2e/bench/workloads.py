"""Set up queues and backlogs of bare Workloads, and wait for them."""

import time
from collections.abc import Callable

from e2e.bench.etcd import Original, store
from e2e.bench.rig import MAX_WAIT, STALL_SECONDS
from e2e.support.parallel import in_parallel
from e2e.support.recording import Recording
from e2e.support.waiting import eventually
from e2e.support.world import World, condition, is_true
from pykueue.api.objects import Obj

PREEMPTION = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


def wait_for(recording: Recording, count: int, done: Callable[[Obj], bool]) -> None:
    """Return as soon as `count` different objects were seen to be done."""
    names, read, deadline = set(), 0, time.monotonic() + MAX_WAIT
    while len(names) < count:
        assert time.monotonic() < deadline, f"stalled at {len(names)} of {count}"
        time.sleep(0.002)
        fresh = recording.events[read:]
        read += len(fresh)
        names |= {obj["metadata"]["name"] for _, obj in fresh if done(obj)}
        if fresh and names:
            deadline = time.monotonic() + STALL_SECONDS


def admitted(workload: Obj) -> bool:
    return is_true(workload, "Admitted")


def active_queues(world: World, count: int, make: Callable[[str, int], Obj]) -> list[Obj]:
    """Call `make` with the names q0, q1 and so on and their numbers, and wait for the queues."""
    queues = in_parallel(lambda i: make(f"q{i}", i), range(count))
    for kind in ("ClusterQueue", "LocalQueue"):
        eventually(lambda k=kind: all(is_true(q, "Active") for q in world.kube.list(k)), MAX_WAIT)
    return queues


def set_stop_policy(world: World, queues: list[Obj], policy: str) -> None:
    in_parallel(lambda queue: world.kube.patch(queue, {"spec": {"stopPolicy": policy}}), queues)


def hold(world: World, queues: list[Obj]) -> None:
    set_stop_policy(world, queues, "Hold")
    eventually(lambda: not any(world.has(queue, "Active") for queue in queues))


def evaluated(world: World, workload: Obj) -> Obj:
    """Wait until a Workload has quota or a reason for having none, and return it."""
    eventually(lambda: condition(world.kube.get(workload), "QuotaReserved"), MAX_WAIT)
    return world.kube.get(workload)


def multiply(world: World, firsts: list[Obj], total: int) -> None:
    """Once some Workloads have a status, copy them in rotation until there are `total`."""
    originals = [Original(evaluated(world, first)) for first in firsts]
    names = [first["metadata"]["name"] for first in firsts]
    copies = (divmod(i, len(firsts)) for i in range(len(firsts), total))
    store(world, (originals[which].copy(f"{names[which]}-{lap}") for lap, which in copies))
