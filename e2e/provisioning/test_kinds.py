"""Pods and serving objects behind a ProvisioningRequest check."""

from e2e.support.basics import container
from e2e.support.provisioning import (
    CONSUMES,
    PARAMETER,
    ordered,
    provide,
    provisioned_queue,
    request_crd,  # noqa: F401
    request_of,
    requests,
)
from e2e.support.serving import group_workload, lws_workloads, member, scale, stays_gated
from e2e.support.waiting import eventually
from e2e.support.world import template

HOURS = {PARAMETER + "hours": "2"}


def consumed(pods):
    """Return the request that each pod names, by the pod's name."""
    return {pod["metadata"]["name"]: pod["metadata"]["annotations"].get(CONSUMES) for pod in pods}


def provided(world, workload):
    """Answer a Workload's request, which must have the job's parameter, and return its name."""
    request = provide(world, workload)
    assert request["spec"]["parameters"] == {"hours": "2"}
    return request["metadata"]["name"]


def test_a_pod_group_has_one_request_for_all_its_pods(world):
    provisioned_queue(world)
    for name in ("a", "b"):
        member(world, name, 2, annotations=HOURS)
    workload = group_workload(world)
    assert [count for _, count in ordered(request_of(world, workload))] == [2]
    stays_gated(world, seconds=1)
    name = provided(world, workload)
    assert consumed(world.runs(2)) == {"a": name, "b": name}


def test_each_pod_of_a_deployment_has_its_own_request(world):
    provisioned_queue(world)
    world.deployment(replicas=2, pod=template(annotations=HOURS))
    workloads = eventually(lambda: len(found := world.workloads()) == 2 and found)
    names = {provided(world, workload) for workload in workloads}
    assert set(consumed(world.runs(2)).values()) == names


def test_each_group_of_a_leaderworkerset_has_its_own_request(world):
    provisioned_queue(world, {"cpu": 8})
    lws = world.leaderworkerset(replicas=2, size=2, annotations=HOURS)
    names = [provided(world, workload) for workload in lws_workloads(world, lws, 2)]
    assert sorted(consumed(world.runs(4)).values()) == sorted(names * 2)


def test_a_statefulset_with_claims_asks_for_its_pods(world):
    """Its pod template mounts a volume that only its pods have, and a PodTemplate must not."""
    provisioned_queue(world)
    mounting = container(requests={"cpu": "1"})
    mounting["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": storage}]
    web = world.statefulset(pod=template(containers=[mounting]), volumeClaimTemplates=claims)
    assert ordered(request_of(world, world.workload_of(web))) == [("main", 2)]


def test_a_container_whose_image_its_operator_fills_in_is_asked_for(world):
    provisioned_queue(world)
    sidecar = {"name": "submitter", "resources": {"requests": {"cpu": "1"}}}
    sets = [{"name": "head", "template": template(containers=[container(), sidecar])}]
    assert ordered(request_of(world, world.workload("ray", podSets=sets))) == [("head", 1)]


def test_a_statefulset_asks_for_its_size_until_it_runs_and_then_grows_without_a_request(world):
    provisioned_queue(world, {"cpu": 8})
    web = world.statefulset(replicas=2, annotations=HOURS)
    workload = world.workload_of(web)
    request_of(world, workload)
    for replicas in (4, 3):
        scale(world, web, replicas)
        eventually(lambda n=replicas: list(map(ordered, requests(world))) == [[("main", n)]])
    name = provided(world, workload)
    before = {pod["metadata"]["uid"] for pod in world.runs(3)}
    scale(world, web, 4)
    pods = world.runs(4)
    assert consumed(pods) == {"web-0": name, "web-1": name, "web-2": name, "web-3": None}
    assert before < {pod["metadata"]["uid"] for pod in pods} and len(requests(world)) == 1
