"""Quota is charged for what runs and where it runs, and a lender always gets its own back."""

import pytest

from e2e.support.basics import GPU, assignment, charged
from e2e.support.sharing import RECLAIM_ANY, preempts, start
from e2e.support.waiting import eventually
from e2e.support.world import template

ZONE = "example.com/zone"
SHARED_GPUS = {
    "excludeResourcePrefixes": ["vendor.example/"],
    "transformations": [
        {
            "input": "example.com/gpu-memory",
            "strategy": "Replace",
            "multiplyBy": "vendor.example/cards",
            "outputs": {"example.com/total-memory": 1},
        },
        {"input": "vendor.example/slice", "outputs": {"example.com/credits": 3}},
    ],
}


def test_a_job_runs_on_flavors_whose_node_labels_agree(world):
    for zone in ("east", "west"):
        labels = {ZONE: world.name(zone)}
        world.node(zone, labels, {"cpu": "8", GPU: "8"})
        world.flavor(f"cpu-{zone}", nodeLabels=labels)
    world.flavor("gpu-west", nodeLabels={ZONE: world.name("west")})
    cpus = world.resource_group({"cpu-east": {"cpu": 4}, "cpu-west": {"cpu": 4}})
    gpus = world.resource_group({"gpu-west": {GPU: 4}})
    world.queue(quotas={"cpu-east": {"cpu": 4}}, resourceGroups=[cpus, gpus])

    job = world.job(pod=template({"cpu": 1, GPU: 1}))

    (pod,) = world.runs(1)
    assert pod["spec"]["nodeName"] == world.name("west")
    flavors = assignment(world.workload_of(job))["flavors"]
    assert flavors == {"cpu": world.name("cpu-west"), GPU: world.name("gpu-west")}


@pytest.mark.config(resources=SHARED_GPUS)
def test_a_resource_that_needs_no_quota_still_feeds_a_transformation(world):
    world.queue(quotas={"default": {"example.com/total-memory": 100, "example.com/credits": 9}})
    requests = {"example.com/gpu-memory": 10, "vendor.example/cards": 4, "vendor.example/slice": 2}
    workload = world.admitted(world.workload("four-cards", requests=requests))
    assert charged(workload) == {"example.com/total-memory": 40, "example.com/credits": 6}


@pytest.mark.parametrize("closed", ["stopped", "deleted"])
def test_a_lender_reclaims_from_a_queue_that_has_closed(world, closed):
    world.queue(cpu=1, cohort="all", preemption=RECLAIM_ANY)
    borrower = world.queue("borrower", cpu=0, cohort="all")
    start(world, "guest", "borrower")
    if closed == "stopped":
        world.kube.patch(borrower, {"spec": {"stopPolicy": "Hold"}})
    else:
        world.kube.delete(borrower)
    eventually(lambda: not world.has(borrower, "Active"))
    preempts(world, world.workload("own"), {"guest": "InCohortReclamation"})
