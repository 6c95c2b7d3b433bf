"""Which flavor a pod set gets, and what the flavor does to a job's pods."""

import pytest

from e2e.support.basics import (
    GPU,
    KINDS,
    assignment,
    flavor_of,
    pod_template,
    stays_stopped,
    submit,
    usage,
    waits,
)
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, template

SPOT = {"key": "example.com/spot", "value": "yes", "effect": "NoSchedule"}
TOLERATES_SPOT = SPOT | {"operator": "Equal"}


def with_pod(world, name, **spec):
    pod = template(restartPolicy="Never", **spec)
    return world.workload(name, podSets=[{"name": "main", "count": 1, "template": pod}])


def affinity(*terms):
    selector = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}


def test_flavors_are_tried_in_the_order_listed_and_a_pod_set_is_never_split(world):
    queue = world.queue(quotas={"spot": {"cpu": 3}, "demand": {"cpu": 3}})
    assert flavor_of(world, world.workload("a", count=2)) == "spot"
    assert flavor_of(world, world.workload("b", count=2)) == "demand"
    waits(world, world.workload("c", count=2))
    assert flavor_of(world, world.workload("d", count=1)) == "spot"
    eventually(lambda: usage(world, queue, flavor="spot") == {"cpu": 3})
    assert usage(world, queue, flavor="demand") == {"cpu": 2}


def test_resources_of_one_group_share_a_flavor_and_groups_choose_separately(world):
    for name in ("small", "large", "a100"):
        world.flavor(name)
    machines = {"small": {"cpu": 8, "memory": "1Gi"}, "large": {"cpu": 8, "memory": "8Gi"}}
    groups = [world.resource_group(machines), world.resource_group({"a100": {GPU: 2}})]
    world.queue(resourceGroups=groups)
    workload = world.workload("w", requests={"cpu": 1, "memory": "2Gi", GPU: 1})
    chosen = [flavor_of(world, workload, resource) for resource in ("cpu", "memory", GPU)]
    assert chosen == ["large", "large", "a100"]
    cpu_only = world.admitted(world.workload("cpu-only"))
    assert assignment(cpu_only)["flavors"] == {"cpu": world.name("small")}


def test_pod_sets_of_one_workload_may_get_different_flavors(world):
    world.queue(quotas={"spot": {"cpu": 3}, "demand": {"cpu": 3}})
    pod = template(restartPolicy="Never")
    sets = [{"name": name, "count": 2, "template": pod} for name in ("first", "second")]
    workload = world.workload("w", podSets=sets)
    assert [flavor_of(world, workload, pod_set=i) for i in (0, 1)] == ["spot", "demand"]


def test_node_selectors_and_required_affinity_rule_flavors_out(world):
    world.flavor("x86", nodeLabels={"arch": "x86"})
    world.flavor("arm", nodeLabels={"arch": "arm"})
    world.queue(quotas={"x86": {"cpu": 9}, "arm": {"cpu": 9}})
    not_x86 = {"key": "arch", "operator": "NotIn", "values": ["x86"]}
    assert flavor_of(world, with_pod(world, "selector", nodeSelector={"arch": "arm"})) == "arm"
    assert flavor_of(world, with_pod(world, "affinity", affinity=affinity(not_x86))) == "arm"
    # A key that no flavor of the group mentions says nothing about flavors.
    assert flavor_of(world, with_pod(world, "unrelated", nodeSelector={"disk": "ssd"})) == "x86"
    waits(world, with_pod(world, "neither", nodeSelector={"arch": "riscv"}))


def test_a_tainted_flavor_is_only_for_pods_that_tolerate_it(world):
    spot = world.flavor("spot", nodeTaints=[SPOT])
    world.queue(quotas={"spot": {"cpu": 9}, "demand": {"cpu": 1}})
    assert flavor_of(world, with_pod(world, "tolerant", tolerations=[TOLERATES_SPOT])) == "spot"
    assert flavor_of(world, with_pod(world, "plain")) == "demand"
    assert world.kube.get(spot)["spec"]["nodeTaints"] == [SPOT]
    waits(world, with_pod(world, "late"))


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeTaints": [SPOT | {"effect": "PreferNoSchedule"}]},
        {"nodeTaints": [SPOT], "tolerations": [TOLERATES_SPOT]},
    ],
    ids=["only preferred", "tolerated by the flavor"],
)
def test_a_taint_that_does_not_bind_rules_nothing_out(world, spec):
    world.flavor("spot", **spec)
    world.queue(quotas={"spot": {"cpu": 1}, "demand": {"cpu": 1}})
    assert flavor_of(world, with_pod(world, "plain")) == "spot"


def test_removing_a_taint_from_a_flavor_wakes_a_pending_workload(world):
    spot = world.flavor("spot", nodeTaints=[SPOT])
    world.queue(quotas={"spot": {"cpu": 1}})
    workload = waits(world, with_pod(world, "plain"))
    world.kube.patch(spot, {"spec": {"nodeTaints": None}})
    world.admitted(workload)


@pytest.mark.parametrize("kind", KINDS)
def test_a_flavor_is_injected_on_start_and_taken_out_on_stop(world, kind):
    pool = {"pool": world.name("spot")}
    node = world.node("spot", pool | {"disk": "ssd"}, {"cpu": "4"}, taints=[SPOT])
    world.flavor("spot", nodeLabels=pool, tolerations=[TOLERATES_SPOT])
    world.queue(quotas={"spot": {"cpu": 4}})
    own = {"key": "own", "operator": "Exists"}
    pod = template(labels={"team": "a"}, nodeSelector={"disk": "ssd"}, tolerations=[own])
    job = submit(world, kind, pod=pod)
    workload = world.workload_of(job)
    (running,) = world.runs(1)
    assert running["spec"]["nodeName"] == node["metadata"]["name"]
    started = pod_template(world.kube.get(job))
    assert started["spec"]["nodeSelector"] == pool | {"disk": "ssd"}
    assert started["spec"]["tolerations"] == [own, TOLERATES_SPOT]
    assert running["metadata"]["annotations"][PREFIX + "workload"] == workload["metadata"]["name"]
    assert (
        running["metadata"]["labels"].items()
        >= {
            "team": "a",
            PREFIX + "podset": workload["spec"]["podSets"][0]["name"],
            PREFIX + "local-queue-name": "main",
            PREFIX + "cluster-queue-name": world.name("main"),
        }.items()
    )

    world.set_active(workload, False)
    stays_stopped(world, job, seconds=0)
    eventually(lambda: pod_template(world.kube.get(job))["spec"] == pod_template(job)["spec"])
    restored = pod_template(world.kube.get(job))["metadata"]
    assert restored["labels"] == pod_template(job)["metadata"]["labels"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stopped_job_can_start_again_on_another_flavor(world, kind):
    for name in ("spot", "demand"):
        world.node(name, {"pool": world.name(name)}, {"cpu": "4"})
        world.flavor(name, nodeLabels={"pool": world.name(name)})
    world.queue(quotas={"spot": {"cpu": 1}, "demand": {"cpu": 1}})
    job = submit(world, kind)
    workload = world.workload_of(job)
    assert world.runs(1)[0]["spec"]["nodeName"] == world.name("spot")
    world.set_active(workload, False)
    stays_stopped(world, job, seconds=0)
    assert flavor_of(world, world.workload("squatter")) == "spot"
    world.set_active(workload, True)
    assert world.runs(1)[0]["spec"]["nodeName"] == world.name("demand")
