"""With no waitForPodsReady in the Configuration, a timeout evicts jobs and spares the rest."""

from e2e.support.basics import reaches, uids
from e2e.support.serving import UNREADY, group_workload, member
from e2e.support.waiting import consistently
from e2e.support.world import condition


def unready_since_long_ago(world, workload, pod):
    """The timeout is 30 minutes, and runs from a time that the Workload records."""

    def backdate(fresh):
        condition(fresh, "PodsReady")["lastTransitionTime"] = "2020-01-01T00:00:00Z"

    reaches(world, workload, "PodsReady", True)
    world.kube.patch(pod, {"metadata": {"annotations": UNREADY}})
    reaches(world, workload, "PodsReady", False, "WaitForRecovery")
    world.kube.update(workload, backdate, "status")


def test_a_pod_that_is_no_longer_ready_gets_only_a_job_evicted(world):
    world.queue(cpu=10)
    serving_object, alone = world.statefulset(replicas=3), world.pod("alone")
    first, _ = (member(world, name, 2) for name in "ab")
    pods = world.runs(6)
    [replica] = [
        p for p in pods if p["metadata"]["name"] == serving_object["metadata"]["name"] + "-0"
    ]
    spared = [world.workload_of(serving_object), world.workload_of(alone), group_workload(world)]
    for workload, pod in zip(spared, (replica, alone, first), strict=True):
        unready_since_long_ago(world, workload, pod)

    job = world.workload_of(world.job("control"))
    unready_since_long_ago(world, job, world.runs(1, "job-name=control")[0])
    reaches(world, job, "Evicted", True, "PodsReadyTimeout")
    consistently(lambda: not any(world.has(each, "Evicted") for each in spared))
    assert uids(pods) <= uids(world.running())
