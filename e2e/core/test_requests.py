"""A pod set is charged what its pods will really request."""

import pytest

from e2e.support.basics import (
    GPU,
    amounts,
    charged,
    container,
    limit_range,
    runtime_class,
    waits,
)
from e2e.support.waiting import eventually
from e2e.support.world import template

ROOMY = {"default": {"cpu": 100, "memory": "100Gi", GPU: 8}}
RESOURCES = {
    "excludeResourcePrefixes": ["ignored.example.com/", "ephemeral-storage"],
    "transformations": [
        {
            "input": "example.com/slice",
            "strategy": "Replace",
            "outputs": {"example.com/vram": "5Gi", "example.com/credits": 10},
        },
        {"input": GPU, "strategy": "Retain", "outputs": {"example.com/credits": 40}},
        {
            "input": "example.com/share",
            "strategy": "Replace",
            "multiplyBy": GPU,
            "outputs": {"example.com/shares": 1},
        },
    ],
}


def cpu(name, amount):
    return container(name, {"cpu": amount})


def sidecar(name, amount):
    return cpu(name, amount) | {"restartPolicy": "Always"}


def charge_of(world, pods=1, **spec):
    return charged(world.admitted(world.workload_of(world.job(pods=pods, pod=template(**spec)))))


pod_level = pytest.mark.kubernetes("1.34", "a pod-level request or limit")
SHAPES = {
    "containers add up": ({"containers": [cpu("a", "1"), cpu("b", "250m")]}, {"cpu": "2500m"}),
    "a limit stands in for a missing request": (
        {
            "containers": [
                container("a", {"cpu": "1"}, limits={"cpu": "3", "memory": "1Gi", GPU: 1})
            ]
        },
        {"cpu": 2, "memory": "2Gi", GPU: 2},
    ),
    "the largest init container counts if it exceeds the rest": (
        {
            "initContainers": [cpu("i", "3"), container("j", {"cpu": "2", "memory": "1Gi"})],
            "containers": [container("a", {"cpu": "1", "memory": "2Gi"})],
        },
        {"cpu": 6, "memory": "4Gi"},
    ),
    "a sidecar adds to the containers": (
        {"initContainers": [cpu("i", "2"), sidecar("s", "1")], "containers": [cpu("a", "2")]},
        {"cpu": 6},
    ),
    "a sidecar adds to the init containers after it": (
        {"initContainers": [sidecar("s", "1"), cpu("i", "4")], "containers": [cpu("a", "2")]},
        {"cpu": 10},
    ),
    "a pod-level request replaces that of the containers": (
        {
            "resources": {"requests": {"cpu": "3"}},
            "containers": [container("a", {"cpu": "1", "memory": "1Gi"})],
        },
        {"cpu": 6, "memory": "2Gi"},
    ),
    "a pod-level limit stands in when nothing is requested": (
        {"resources": {"limits": {"cpu": "3"}}, "containers": [container("a")]},
        {"cpu": 6},
    ),
}


@pytest.mark.parametrize(
    "shape",
    [pytest.param(s, marks=pod_level if "resources" in SHAPES[s][0] else ()) for s in SHAPES],
)
def test_the_charge_for_two_pods(world, shape):
    world.queue(quotas=ROOMY)
    spec, expected = SHAPES[shape]
    assert charge_of(world, pods=2, **spec) == amounts(expected)


def test_every_spelling_of_a_quantity_is_counted_exactly(world):
    world.queue(quotas={"default": {"cpu": "0.3", "memory": "3G"}})
    spellings = [("0.1", "1e9"), ("100m", "1000M"), ("100m", 1_000_000_000)]
    for index, (cores, memory) in enumerate(spellings):
        workload = world.workload(f"w{index}", requests={"cpu": cores, "memory": memory})
        assert charged(world.admitted(workload)) == amounts({"cpu": "100m", "memory": "1G"})
    waits(world, world.workload("one-byte", requests={"memory": 1}), seconds=0)
    waits(world, world.workload("one-millicore", requests={"cpu": "1m"}))


def test_the_overhead_of_a_runtime_class_is_charged_for_each_pod(world):
    runtime_class(world, "sandbox", {"cpu": "250m", "memory": "100Mi"})
    world.queue(quotas=ROOMY)
    charge = charge_of(world, pods=2, runtimeClassName=world.name("sandbox"))
    assert charge == amounts({"cpu": "2500m", "memory": "200Mi"})
    world.runs(2)


def test_lowering_the_overhead_of_a_runtime_class_wakes_a_pending_job(world):
    sandbox = runtime_class(world, "sandbox", {"cpu": "2"})
    world.queue(cpu=2)
    job = world.job(pod=template(runtimeClassName=world.name("sandbox")))
    workload = waits(world, world.workload_of(job))
    world.kube.patch(sandbox, {"overhead": {"podFixed": {"cpu": "1"}}})
    assert charged(world.admitted(workload)) == {"cpu": 2}


def test_a_limit_range_fills_in_what_a_container_leaves_out(world):
    limit_range(world, defaultRequest={"cpu": "2"}, default={"cpu": "4", "memory": "1Gi"})
    world.queue(quotas=ROOMY)
    charge = charge_of(world, containers=[container("bare"), cpu("own", "500m")])
    assert charge == amounts({"cpu": "2500m", "memory": "2Gi"})


@pytest.mark.parametrize(
    ("bounds", "bad"),
    [({"max": {"cpu": "2"}}, "3"), ({"type": "Pod", "min": {"cpu": "1"}}, "500m")],
    ids=["above a container maximum", "below a pod minimum"],
)
def test_a_job_whose_pods_would_break_a_limit_range_gets_no_quota(world, bounds, bad):
    limit_range(world, **bounds)
    world.queue(quotas=ROOMY)
    waits(world, world.workload_of(world.job("bad", pod=template({"cpu": bad}))))
    world.admitted(world.workload_of(world.job("good")))


def test_a_workload_that_requests_more_than_its_limit_gets_no_quota(world):
    world.queue(quotas=ROOMY)
    pod = template(containers=[container("a", {"cpu": "2"}, limits={"cpu": "1"})])
    waits(world, world.workload("w", podSets=[{"name": "main", "template": pod}]))


@pytest.mark.beyond
def test_a_containers_own_limit_comes_before_the_default_request_of_a_limit_range(world):
    """The API server copies limits to requests first, so the pod asks for 3."""
    limit_range(world, defaultRequest={"cpu": "1"})
    world.queue(quotas=ROOMY)
    charge = charge_of(world, containers=[container(limits={"cpu": "3"})])
    (pod,) = world.runs(1)
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "3"}
    assert charge == {"cpu": 3}


@pytest.mark.beyond
@pod_level
def test_a_pod_level_limit_is_not_charged_when_the_containers_have_requests(world):
    """The API server then sets the pod-level request to the sum over the containers."""
    world.queue(quotas=ROOMY)
    charge = charge_of(world, resources={"limits": {"cpu": "4"}}, containers=[cpu("a", "1")])
    (pod,) = world.runs(1)
    assert pod["spec"]["resources"]["requests"] == {"cpu": "1"}
    assert charge == {"cpu": 1}


@pytest.mark.beyond
def test_raising_the_maximum_of_a_limit_range_wakes_a_pending_job(world):
    limits = limit_range(world, max={"cpu": "1"}, default={"cpu": "1"})
    world.queue(quotas=ROOMY)
    pod = template(containers=[container("a", {"cpu": "2"}, limits={"cpu": "2"})])
    workload = waits(world, world.workload_of(world.job(pod=pod)), seconds=3)
    world.kube.patch(limits, [{"op": "replace", "path": "/spec/limits/0/max/cpu", "value": "4"}])
    eventually(lambda: world.has(workload, "Admitted"), 10)


@pytest.mark.config(resources=RESOURCES)
def test_resources_with_an_excluded_prefix_need_no_quota(world):
    world.queue(cpu=4)
    requests = {"cpu": 1, "ignored.example.com/dongle": 2, "ephemeral-storage": "1Gi"}
    assert charged(world.admitted(world.workload("w", requests=requests))) == {"cpu": 1}
    waits(world, world.workload("other", requests={"cpu": 1, "other.example.com/dongle": 1}))


@pytest.mark.config(resources=RESOURCES)
def test_transformations_replace_or_retain_their_input_and_outputs_add_up(world):
    quota = {GPU: 4, "example.com/vram": "40Gi", "example.com/credits": 150}
    world.queue(quotas={"default": quota})
    requests = {"example.com/slice": 2, GPU: 1}
    first = world.admitted(world.workload("first", count=2, requests=requests))
    expected = {GPU: 2, "example.com/vram": "20Gi", "example.com/credits": 120}
    assert charged(first) == amounts(expected)
    second = waits(world, world.workload("second", requests={GPU: 1}))
    (shown,) = second["status"]["resourceRequests"]
    assert shown["name"] == "main"
    assert amounts(shown["resources"]) == {GPU: 1, "example.com/credits": 40}


@pytest.mark.config(resources=RESOURCES)
def test_a_transformation_can_multiply_its_input_by_another_request(world):
    world.queue(quotas={"default": {GPU: 4, "example.com/shares": 99, "example.com/credits": 99}})
    workload = world.admitted(world.workload("w", requests={GPU: 2, "example.com/share": 30}))
    assert charged(workload) == {GPU: 2, "example.com/shares": 60, "example.com/credits": 80}
