"""Elastic jobs and their Workload slices."""

from typing import Any

from e2e.support.basics import pod_sets, suspended
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, World, is_true
from pykueue.api.objects import Obj

ELASTIC = {PREFIX + "elastic-job": "true"}
GATE = PREFIX + "elastic-job"
FIRST_SLICE = PREFIX + "workload-slice-name"
REPLACES = PREFIX + "workload-slice-replacement-for"


def elastic_job(world: World, pods: int, name: str = "job", **fields: Any) -> Obj:
    """Create a Job with work for many more pods than it runs at once."""
    return world.job(name, pods=pods, **{"completions": 50, "annotations": ELASTIC} | fields)


def slices(world: World, job: Obj) -> list[Obj]:
    """Return the job's Workloads that have not finished."""
    return [workload for workload in world.workloads(job) if not is_true(workload, "Finished")]


def size(workload: Obj) -> int:
    """Return the count of a Job's only pod set, or of the first worker group of a Ray cluster."""
    return next(count for name, count in pod_sets(workload) if name != "head")


def settled(world: World, job: Obj, pods: int) -> Obj:
    """Wait until the job has one slice, admitted and of that size."""

    def check() -> Obj:
        found = [(size(w), is_true(w, "Admitted"), w) for w in slices(world, job)]
        assert [each[:2] for each in found] == [(pods, True)], [each[:2] for each in found]
        return found[0][2]

    return eventually(check)


def growth(world: World, job: Obj, pods: int) -> Obj:
    """Wait until the manager has turned down a slice of that size for now."""

    def waiting(workload: Obj) -> bool:
        conditions = workload.get("status", {}).get("conditions", [])
        return any((c["type"], c["status"]) == ("QuotaReserved", "False") for c in conditions)

    return eventually(lambda: [w for w in slices(world, job) if size(w) == pods and waiting(w)])[0]


def gated(world: World) -> list[Obj]:
    alive = [pod for pod in world.pods() if not pod["metadata"].get("deletionTimestamp")]
    return [pod for pod in alive if {"name": GATE} in pod["spec"].get("schedulingGates", [])]


def holds_at(world: World, running: int, held: int, seconds: float = 2) -> None:
    """Wait until that many pods run and that many are gated, and check that it stays so."""

    def check() -> bool:
        have = len(world.running()), len(gated(world))
        assert have == (running, held), f"{have[0]} run and {have[1]} are gated"
        return True

    eventually(check)
    consistently(check, seconds)


def stays_stopped(world: World, job: Obj, seconds: float = 2) -> None:
    """Check that the job stops and has no quota. Finished slices still show their admission."""

    def check() -> bool:
        reserved = sum(is_true(w, "QuotaReserved") for w in slices(world, job))
        pods = len(world.running())
        assert not (reserved or pods), f"{reserved} slices have quota, and {pods} pods run"
        return suspended(world.kube.get(job))

    eventually(check, 20)
    consistently(check, seconds)


def running(world: World, pods: int = 2, **fields: Any) -> tuple[Obj, Obj]:
    """Return a new elastic Job whose pods run, and its first slice."""
    job = elastic_job(world, pods, **fields)
    first = settled(world, job, pods)
    world.runs(pods)
    return job, first
