"""A job that was shrunk to fit is whole again once it has no admission, however it lost that."""

import pytest

from e2e.support.basics import set_cpu
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX

POOL = "example.com/pool"


def clear_admission(world, workload):
    """Remove an admission with no eviction first, as an admin or another controller might."""

    def change(fresh):
        del fresh["status"]["admission"]
        for entry in fresh["status"]["conditions"]:
            if entry["type"] in ("QuotaReserved", "Admitted"):
                entry |= {"status": "False", "reason": "ByScenario"}

    world.kube.update(workload, change, "status")


def remove_by_force(world, workload):
    world.kube.patch(workload, {"metadata": {"finalizers": None}})
    world.kube.delete(workload)


@pytest.mark.parametrize("end", [clear_admission, remove_by_force])
def test_a_shrunk_job_asks_for_all_its_pods_again_and_on_any_flavor(world, end):
    world.node("a", {POOL: world.name("a")}, {"cpu": "4"})
    world.flavor(nodeLabels={POOL: world.name("a")})
    queue = world.queue(cpu=2)
    job = world.job(pods=3, completions=30, annotations={PREFIX + "job-min-parallelism": "1"})
    world.runs(2)
    world.kube.patch(queue, {"spec": {"stopPolicy": "Hold"}})
    eventually(lambda: not world.has(queue, "Active"))

    end(world, world.workload_of(job))

    eventually(lambda: world.kube.get(job)["spec"]["parallelism"] == 3)
    assert "nodeSelector" not in world.kube.get(job)["spec"]["template"]["spec"]
    set_cpu(world, queue, 3)
    world.kube.patch(queue, {"spec": {"stopPolicy": "None"}})
    world.runs(3)
