import pytest

from pykueue.api.pod_resources import pod_requests, resource_faults


def cpu(request=None, limit=None, **fields):
    """Build a container with a cpu request and limit, or the pod-level resources of a spec."""
    sides = {"requests": request, "limits": limit}
    return {"resources": {side: {"cpu": v} for side, v in sides.items() if v is not None}} | fields


def pod(*containers, init=(), **spec):
    return {"containers": list(containers), "initContainers": list(init)} | spec


def sidecar(request):
    return cpu(request, restartPolicy="Always")


def bounds(type="Container", **fields):
    return {"type": type} | {field: {"cpu": value} for field, value in fields.items()}


MILLICORES = {
    "containers add up": (pod(cpu(1), cpu("250m")), [], 1250),
    "rounded once, after adding": (pod(cpu("500u"), cpu("500u")), [], 1),
    "a limit stands in": (pod(cpu(limit=3)), [], 3000),
    "a zero request stays": (pod(cpu(0, 3)), [], 0),
    "the largest init container": (pod(cpu(1), init=[cpu(3), cpu(2)]), [], 3000),
    "a sidecar runs on": (pod(cpu(2), init=[cpu(2), sidecar(1)]), [], 3000),
    "and beside later init containers": (pod(cpu(2), init=[sidecar(1), cpu(4)]), [], 5000),
    "but not earlier ones": (pod(cpu(2), init=[cpu(4), sidecar(1)]), [], 4000),
    "a pod-level request": (pod(cpu(1), **cpu(3)), [], 3000),
    "a pod-level limit alone": (pod(cpu(), **cpu(limit=3)), [], 3000),
    "containers come before it": (pod(cpu(1), **cpu(limit=3)), [], 1000),
    "a LimitRange comes after it": (pod(cpu(), **cpu(limit=3)), [bounds(defaultRequest=1)], 3000),
    "a default request": (pod(cpu(), cpu("500m")), [bounds(defaultRequest=2, default=4)], 2500),
    "after the container's limit": (pod(cpu(limit=3)), [bounds(defaultRequest=1)], 3000),
    "for init containers too": (pod(cpu(1), init=[cpu()]), [bounds(defaultRequest=2)], 2000),
    "the first default": (pod(cpu()), [bounds(default=1), bounds(default=2)], 1000),
    "a maximum as the default": (pod(cpu()), [bounds(min=1, max=4)], 4000),
    "a minimum as the default": (pod(cpu()), [bounds(min=1)], 1000),
    "overhead": (pod(cpu(1), overhead={"cpu": "100m"}, **cpu(2)), [], 2100),
}


@pytest.mark.parametrize(("spec", "items", "expected"), MILLICORES.values(), ids=MILLICORES)
def test_requests(spec, items, expected):
    assert pod_requests(spec, items) == {"cpu": expected}


def test_the_pods_own_overhead_comes_before_that_of_its_class():
    assert pod_requests(pod(cpu(1)), (), {"memory": "1Ki"}) == {"cpu": 1000, "memory": 1024}
    assert pod_requests(pod(cpu(1), overhead={"cpu": 1}), (), {"cpu": 5}) == {"cpu": 2000}


def test_only_cpu_memory_and_huge_pages_count_at_pod_level():
    spec = pod(resources={"requests": {"memory": 1, "hugepages-2Mi": 2, "gpu": 3, "cpu": None}})
    assert pod_requests(spec) == {"memory": 1, "hugepages-2Mi": 2}


FAULTS = {
    "at every bound": (pod(cpu(1, 2)), [bounds(min=1, max=2, maxLimitRequestRatio=2)], None),
    "above its limit": (pod(cpu(2, 1, name="c")), [], "container c requests more cpu"),
    "above a default limit": (pod(cpu(2)), [bounds(default=1)], "more cpu than its limit"),
    "above the pod's limit": (pod(cpu(2), cpu(2), **cpu(limit=3)), [], "the pod requests more"),
    "above the pod's request": (pod(cpu(2), cpu(2), **cpu(3)), [], "containers request more cpu"),
    "a limit above the pod's": (pod(cpu(1, 4), **cpu(limit=3)), [], "higher cpu limit"),
    "below a minimum": (pod(cpu("500m")), [bounds(min=1)], "min of 1"),
    "a limit above a maximum": (pod(cpu(1, 3)), [bounds(max=2)], "max of 2"),
    "a ratio": (pod(cpu(1, 3)), [bounds(maxLimitRequestRatio=2)], "more than 2 times"),
    "a pod's sum": (pod(cpu(2, 2), cpu(2, 2)), [bounds("Pod", max=3)], "for the pod, cpu limits"),
    "claims are not pods": (pod(cpu(2)), [bounds("PersistentVolumeClaim", max=1)], None),
}


@pytest.mark.parametrize(("spec", "items", "cause"), FAULTS.values(), ids=FAULTS)
def test_faults(spec, items, cause):
    assert [cause in fault for fault in resource_faults(spec, items)] == [True] * bool(cause)
