"""`pod_requests` agrees with a real API server, for random pods and LimitRanges."""

import random
import secrets

import pytest

from e2e.support.waiting import eventually
from pykueue.api.pod_resources import pod_requests, resource_faults
from pykueue.sandbox.client import RequestError, ref

LIMITS = {
    "none": [],
    "defaults": [{"type": "Container", "defaultRequest": {"cpu": 1}, "default": {"cpu": 3}}],
    "bounds": [{"type": "Container", "min": {"cpu": 1}, "max": {"cpu": 3, "memory": 4}}],
    "ratio": [{"type": "Container", "default": {"cpu": 2}, "maxLimitRequestRatio": {"cpu": 2}}],
    "pod": [{"type": "Container", "default": {"cpu": 2}}, {"type": "Pod", "max": {"cpu": 6}}],
}


def resources(rng, sizes):
    def some():
        return {name: rng.choice(sizes) for name in ("cpu", "memory") if rng.random() < 0.4}

    return {"requests": some(), "limits": some()}


def random_spec(rng, pod_level):
    def container(name):
        return {"name": name, "image": "none", "resources": resources(rng, ["500m", 1, 2, 4])}

    lasting = [{}, {"restartPolicy": "Always"}]
    return {
        "serviceAccountName": "probe",
        "containers": [container(f"c{n}") for n in range(rng.randint(1, 2))],
        "initContainers": [
            container(f"i{n}") | rng.choice(lasting) for n in range(rng.randrange(3))
        ],
    } | ({"resources": resources(rng, [2, 6, 16])} if pod_level else {})


@pytest.mark.parametrize(
    "pod_level",
    [False, pytest.param(True, marks=pytest.mark.kubernetes("1.34", "pod-level resources"))],
)
@pytest.mark.parametrize("items", LIMITS.values(), ids=LIMITS)
def test_a_template_is_charged_and_refused_as_its_pod_would_be(cluster, items, pod_level):
    kube, namespace = cluster.kube, f"oracle-{secrets.token_hex(3)}"
    kube.create(ref("Namespace", namespace))
    kube.create(ref("ServiceAccount", "probe", namespace))
    kube.create(ref("LimitRange", "limits", namespace) | {"spec": {"limits": items}})

    def admit(spec):
        return kube.create(ref("Pod", "probe", namespace) | {"spec": spec}, dryRun="All")

    bare = {"serviceAccountName": "probe", "containers": [{"name": "c", "image": "none"}]}
    eventually(lambda: bool(pod_requests(admit(bare)["spec"])) == bool(items))
    rng, admitted = random.Random(1), 0
    for _ in range(150):
        spec = random_spec(rng, pod_level)
        try:
            pod = admit(spec)
        except RequestError as error:
            assert resource_faults(spec, items), (spec, error.message)
        else:
            admitted += 1
            assert resource_faults(spec, items) == [], spec
            assert pod_requests(spec, items) == pod_requests(pod["spec"]), spec
    assert 0 < admitted < 150
