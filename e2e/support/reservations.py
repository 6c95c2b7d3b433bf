"""Builders and expectations for the scenarios about reservations.

A scenario that is not about the end of a limit gives limits of minutes, and ends its Jobs itself.
So nothing in it depends on how fast the machine is.
"""

from typing import Any

from e2e.support.basics import MAX_TIME
from e2e.support.sharing import next_second
from e2e.support.waiting import eventually
from e2e.support.world import World, condition, template
from pykueue.api.objects import Obj

RESERVE_AFTER, ORDER = "pykueue/reserve-after", "pykueue/order"
AT_ONCE = {RESERVE_AFTER: "0s"}
SHORT, MEDIUM, LONG = 60, 600, 6000  # time limits, in seconds


def submit(
    world: World, name: str, cpu: Any = 1, limit: int | None = None, grace: int = 1,
    requests: Obj | None = None, pod: Obj | None = None, **fields: Any,
) -> Obj:  # fmt: skip
    """Create a Job, and return its Workload. `pod` has arguments for `template`."""
    labels = fields.pop("labels", {}) | ({MAX_TIME: str(limit)} if limit else {})
    pod = template(requests or {"cpu": cpu}, terminationGracePeriodSeconds=grace, **pod or {})
    return world.workload_of(world.job(name, pod=pod, labels=labels, **fields))


def starts(world: World, name: str, cpu: Any = 1, **fields: Any) -> Obj:
    """Create a Job, and wait until it is admitted."""
    return world.admitted(submit(world, name, cpu, **fields))


def waits(world: World, name: str, cpu: Any = 1, **fields: Any) -> Obj:
    """Create a Job, and check that the manager's first decision about it is to let it wait."""
    workload = submit(world, name, cpu, **fields)
    reserved = eventually(lambda: condition(world.kube.get(workload), "QuotaReserved"))
    assert reserved["status"] == "False", f"{name} was given quota"
    return workload


def reserves(world: World, name: str, cpu: Any = 1, **fields: Any) -> Obj:
    """Create a Job that waits, and is older than any later one by the whole seconds of the API."""
    workload = waits(world, name, cpu, **fields)
    next_second()
    return workload


def complete(world: World, workload: Obj) -> None:
    """End the pods of a Workload's Job, and wait until its quota is released."""
    job = workload["metadata"]["ownerReferences"][0]["name"]
    for pod in world.runs(workload["spec"]["podSets"][0]["count"], f"job-name={job}"):
        world.end_pod(pod)
    eventually(lambda: world.has(workload, "Finished"))


def still_wait(world: World, *workloads: Obj) -> None:
    world.stays_pending(*workloads, seconds=0.5)
