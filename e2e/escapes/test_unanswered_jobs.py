"""Real operators write no status for a job that they find invalid, or while they are down."""

import pytest

from e2e.support.basics import PRIORITY, reaches
from e2e.support.kinds import kind_crds, start, submit, suspended, with_kinds  # noqa: F401
from e2e.support.neighbours import policy
from e2e.support.waiting import eventually

pytestmark = with_kinds
OWN_LOWER = {"withinClusterQueue": "LowerPriority"}


@pytest.mark.parametrize("kind", ["MPIJob", "RayCluster", "JobSet"])
def test_a_job_that_its_operator_never_answers_for_gives_way_to_a_preemptor(world, kind):
    world.queue(cpu=20, preemption=OWN_LOWER)
    job = submit(world, kind)
    eventually(lambda: not suspended(world.kube.get(job)))
    urgent = world.workload("urgent", cpu=20, priority=10)
    world.admitted(urgent)
    assert suspended(world.kube.get(job))
    world.finish(urgent)
    eventually(lambda: not suspended(world.kube.get(job)))


def test_a_job_whose_operator_went_down_while_it_ran_can_be_paused(world):
    world.queue(cpu=100)
    job = submit(world, "TFJob")
    workload = start(world, job)
    world.kube.patch(job, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    reaches(world, workload, "QuotaReserved", False, "OnHold")


@pytest.mark.parametrize("active", [0, 1])
def test_a_job_that_another_controller_manages_is_preempted_and_starts_again(world, active):
    world.flavor(nodeLabels={"example.com/pool": "a"})
    world.queue(cpu=1, preemption=OWN_LOWER)
    world.priority_class("high", 100)
    low = world.job("low", managedBy="example.com/elsewhere")
    eventually(lambda: not world.kube.get(low)["spec"]["suspend"])
    status = {"active": active, "ready": active, "startTime": low["metadata"]["creationTimestamp"]}
    world.kube.patch(low, {"status": status}, "status")
    high = world.job("high", labels={PRIORITY: world.name("high")})
    world.admitted(world.workload_of(high))
    eventually(lambda: "nodeSelector" not in world.kube.get(low)["spec"]["template"]["spec"])
    world.kube.delete(high)
    eventually(lambda: not world.kube.get(low)["spec"]["suspend"])


def test_a_job_gives_way_while_its_operators_webhook_is_down_with_it(world):
    world.queue(cpu=20, preemption=OWN_LOWER)
    job = submit(world, "JobSet")
    start(world, job)
    rule = {"apiGroups": ["jobset.x-k8s.io"], "resources": ["jobsets"], "operations": ["UPDATE"]}
    with policy(world, status=503, rule=rule):
        world.admitted(world.workload("urgent", cpu=20, priority=10))
        assert not suspended(world.kube.get(job))
    eventually(lambda: suspended(world.kube.get(job)))
