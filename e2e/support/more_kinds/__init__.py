"""TrainJob, RayService and SparkApplication, whose operators the `more_kinds` scenarios play.

Each kind has a module here with its `Kind` and its builders. A scenario file imports `more_crds`
and sets `pytestmark = with_more`. The CRDs have no defaults, so the samples spell out what the real
ones would fill in.
"""

from collections.abc import Iterator
from typing import Any

import pytest

from e2e.support import kinds
from e2e.support.basics import GPU
from e2e.support.more_kinds.kind import Kind
from e2e.support.more_kinds.ray_service import RAY_SERVICE
from e2e.support.more_kinds.spark import SPARK_APPLICATION
from e2e.support.more_kinds.trainjob import TRAIN_JOB
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, QUEUE, World
from pykueue.api.objects import Obj, dig
from pykueue.sandbox.manager import FRAMEWORKS, ManagerProcess

_TABLE: list[Kind] = [TRAIN_JOB, RAY_SERVICE, SPARK_APPLICATION]
KINDS = {kind.name: kind for kind in _TABLE}
_WITH_CHILDREN = [*_TABLE, *(kinds.KINDS[kind.child] for kind in _TABLE if kind.child)]

POOL = {"example.com/pool": "default"}
SPOT = {"key": "example.com/spot", "operator": "Exists", "effect": "NoSchedule"}


def configured(**fields: Any) -> pytest.MarkDecorator:
    """Return the mark for a Configuration that has these kinds, and these fields as well."""
    frameworks = dict.fromkeys([*FRAMEWORKS, *(kind.framework for kind in _WITH_CHILDREN)])
    gates = ",".join(f"{kind.gate}=true" for kind in _TABLE if kind.gate)
    return pytest.mark.config(gates=gates, integrations={"frameworks": list(frameworks)}, **fields)


with_more = configured()


@pytest.fixture(scope="module", autouse=True)
def more_crds(manager: ManagerProcess) -> Iterator[None]:
    crds = [kinds.open_crd(kind.name, kind.api) for kind in _WITH_CHILDREN]
    with kinds.installed(manager, crds + [crd for kind in _TABLE for crd in kind.other_crds]):
        yield


def roomy_queue(world: World, cpu: Any = 10, **spec: Any) -> Obj:
    """Create the queue "main" with memory and GPUs too, since Spark always asks for memory."""
    return world.queue(quotas={"default": {"cpu": cpu, "memory": "100Gi", GPU: 8}}, **spec)


def steering_queue(world: World) -> Obj:
    """Create a `roomy_queue` that preempts, and whose flavor has `POOL` and `SPOT`."""
    world.flavor(nodeLabels=POOL, tolerations=[SPOT])
    return roomy_queue(world, preemption={"withinClusterQueue": "LowerPriority"})


def submit(
    world: World, kind: str, spec: Obj | None = None, name: str = "demo", **meta: Obj
) -> Obj:
    """Create a job in the queue "main": the kind's sample, unless a spec is given."""
    entry = KINDS[kind]
    labels = {QUEUE: "main"} | meta.pop("labels", {})
    return world.make(
        kind, name, labels=labels, api=entry.api, **meta, **spec or entry.sample(world)
    )


def report(world: World, job: Obj, phase: str, **details: Any) -> Obj:
    """Write the status that the job's operator would."""

    def change(fresh: Obj) -> None:
        fresh["status"] = KINDS[job["kind"]].status(fresh["spec"], phase, **details)

    return world.kube.update(job, change, "status")


def start(world: World, job: Obj, phase: str = "running", **details: Any) -> Obj:
    """Take a job from suspended to that phase, and return its Workload."""
    report(world, job, "stopped", **details)
    workload = world.admitted(world.workload_of(job))
    eventually(lambda: not suspended(world.kube.get(job)))
    report(world, job, phase, **details)
    return workload


def preempt(world: World, job: Obj) -> Obj:
    """Return a Workload that needs all of a `steering_queue`, once the job is suspended for it."""
    urgent = world.workload("urgent", cpu=10, priority=10)
    eventually(lambda: suspended(world.kube.get(job)))
    return urgent


def suspended(job: Obj) -> bool:
    return dig(job["spec"], *KINDS[job["kind"]].suspend) is True


def steering(job: Obj) -> list[tuple[Obj, list[Obj], str | None]]:
    """For each pod set that has any: its node selector, its tolerations and its podset label."""
    found = [
        (
            dig(pod, "spec", "nodeSelector") or {},
            dig(pod, "spec", "tolerations") or [],
            dig(pod, "metadata", "labels", PREFIX + "podset"),
        )
        for pod in KINDS[job["kind"]].templates(job["spec"])
    ]
    return [each for each in found if any(each)]
