"""The selectors with which pykueue's evaluation is tested mean the same to Kubernetes."""

import pytest

from e2e.support.waiting import eventually
from e2e.support.world import condition
from pykueue.sandbox.client import RequestError
from tests.api.device_selectors import cases
from tests.device_slices import resource_slice

API = "resource.k8s.io/v1"
EXPECTED = {
    "match": cases.MATCHING + cases.UNSUPPORTED,
    "no match": cases.NOT_MATCHING,
    "error": cases.FAILING + cases.FAILING_ONLY_THERE,
    "refused": cases.REFUSED,
}


def _submit(world, name, expression):
    """Make a pod that needs a device for an expression. Return None if that is refused."""
    selectors = [{"cel": {"expression": expression}}]
    wanted = {
        "name": "r",
        "exactly": {"deviceClassName": world.name("any"), "selectors": selectors},
    }
    metadata = {"name": name, "namespace": world.namespace}
    claim = {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata}
    try:
        world.create(claim | {"spec": {"devices": {"requests": [wanted]}}})
    except RequestError as error:
        assert "cel.expression" in str(error)
        return None
    spec = {
        "containers": [{"name": "main", "image": "none"}],
        "resourceClaims": [{"name": "device", "resourceClaimName": name}],
    }
    return world.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _outcome(world, pod):
    scheduled = condition(world.kube.get(pod), "PodScheduled")
    message = scheduled.get("message", "")
    if scheduled.get("status") == "True":
        return "match"
    if "CEL runtime error" in message:
        return "error"
    return "no match" if "cannot allocate all claims" in message else None


@pytest.mark.kubernetes("1.34", "Dynamic resource allocation")
def test_the_api_server_and_the_scheduler_agree_with_the_table_of_selectors(world):
    world.node("devices", {}, {"cpu": 1, "pods": 500})
    kind = {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": world.name("any")}}
    selectors = [{"cel": {"expression": f"device.driver == '{cases.DRIVER}'"}}]
    world.create(kind | {"spec": {"selectors": selectors}})
    devices = [{"name": f"device-{n}"} | cases.DEVICE for n in range(100)]
    for name in "first", "second":
        world.create(resource_slice(world.name(name), devices, cases.DRIVER))

    expected = {each: outcome for outcome, listed in EXPECTED.items() for each in listed}
    pods = {each: _submit(world, f"case-{n}", each) for n, each in enumerate(expected)}
    found = {
        each: eventually(lambda pod=pod: _outcome(world, pod)) if pod else "refused"
        for each, pod in pods.items()
    }
    assert {each: outcome for each, outcome in found.items() if outcome != expected[each]} == {}
