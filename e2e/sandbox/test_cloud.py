"""The autoscaler and the devices of `pykueue sandbox`.

The plane that other scenarios share has neither, so this module has a whole sandbox of its own.
"""

import pytest

from e2e.support.waiting import consistently, eventually
from e2e.support.whole_sandbox import cluster, manager  # noqa: F401
from e2e.support.world import condition, template
from pykueue.sandbox.client import RequestError
from pykueue.sandbox.nodes import BLOCK, HOSTNAME, RACK
from pykueue.sandbox.simulated.node_pool import CONSUMES, MAX_NODES, REQUEST_LABEL

QUEUED = "queued-provisioning.gke.io"
ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
CHECK = "check-capacity.autoscaling.x-k8s.io"
WHOLE_NODE = {"nvidia.com/gpu": "8"}
with_dra = pytest.mark.kubernetes("1.34", "resource.k8s.io/v1")


def ask(world, name, count=1, pod=None, of_class=QUEUED, owner=None, **parameters):
    """Create a request, by default for whole nodes of a pool that is this scenario's own."""
    pod = pod or template(WHOLE_NODE, nodeSelector=pool(world))
    world.create(world.build("PodTemplate", name) | {"template": pod})
    request = world.build(
        "ProvisioningRequest",
        name,
        provisioningClassName=of_class,
        podSets=[{"count": count, "podTemplateRef": {"name": name}}],
        parameters={key: str(value) for key, value in ({"simWaitSeconds": 0} | parameters).items()},
    )
    if owner:
        identity = {field: owner[field] for field in ("apiVersion", "kind")}
        identity |= {field: owner["metadata"][field] for field in ("name", "uid")}
        request["metadata"]["ownerReferences"] = [identity]
    return world.create(request)


def pool(world):
    return {"example.com/pool": world.namespace}


def added(world):
    return world.kube.list("Node", labels=f"example.com/pool={world.namespace}")


def says(world, request, kind, status="True"):
    """Wait for a condition, and return it."""
    eventually(lambda: condition(world.kube.get(request), kind).get("status") == status)
    return condition(world.kube.get(request), kind)


def claiming(world, name, device_class, count, where=None, **spec):
    """Return a pod template that has a ResourceClaim for this many devices."""
    exactly = {"deviceClassName": device_class, "count": count}
    if where:
        exactly["selectors"] = [{"cel": {"expression": where}}]
    requests = [{"name": "main", "exactly": exactly}]
    world.make("ResourceClaimTemplate", name, spec={"devices": {"requests": requests}})
    return template(resourceClaims=[{"name": "main", "resourceClaimTemplateName": name}], **spec)


def test_nodes_come_after_an_estimate_and_go_after_their_pods(world):
    request = ask(world, "two", 2, simWaitSeconds=3)
    assert "expected at 20" in says(world, request, "Provisioned", "False")["message"]
    assert world.has(request, "Accepted") and not added(world)
    assert says(world, request, "Provisioned")["message"] == "Added 2 nodes."
    name = world.status(request)["provisioningClassDetails"]["ResizeRequestName"]
    for node in added(world):
        assert {node["metadata"]["labels"][key] for key in (BLOCK, RACK, REQUEST_LABEL)} == {name}

    pod = template(WHOLE_NODE, {CONSUMES: "two"}, nodeSelector={REQUEST_LABEL: name})
    world.job(queue=None, pods=2, pod=pod)
    ends, stays = world.runs(2)
    assert says(world, request, "BookingExpired")["reason"] == "CapacityBookingConsumed"
    world.end_pod(ends)
    eventually(lambda: [n["metadata"]["name"] for n in added(world)] == [stays["spec"]["nodeName"]])


def test_the_first_requests_of_an_owner_can_be_made_to_fail(world):
    owner = world.make("ConfigMap", "owner")
    says(world, ask(world, "first", owner=owner, simFailures=1), "Failed")
    assert not added(world)
    says(world, ask(world, "second", owner=owner, simFailures=1), "Provisioned")


def test_a_booking_of_no_time_is_never_seen_in_force(world):
    request = ask(world, "brief", simBookingSeconds=0)
    eventually(lambda: world.has(request, "Provisioned"))
    assert world.has(request, "BookingExpired")


def test_revoked_nodes_go_although_pods_run_on_them(world):
    request = ask(world, "short", maxRunDurationSeconds=2)
    world.pod(queue=None, pod=template(nodeSelector=pool(world)))
    world.runs(1)
    says(world, request, "CapacityRevoked")
    eventually(lambda: not added(world))


def test_room_that_exists_is_booked_once_and_only_the_rest_is_added(world):
    world.node("old", pool(world), WHOLE_NODE)
    first = ask(world, "first", of_class=CHECK)
    assert says(world, first, "Provisioned")["reason"] == "CapacityIsFound"
    says(world, ask(world, "impatient", of_class=CHECK, noRetry="true"), "Failed")
    second = ask(world, "second", of_class=CHECK)
    assert says(world, second, "Provisioned", "False")["reason"] == "CapacityIsNotFound"
    world.kube.delete(first)
    says(world, second, "Provisioned")
    world.kube.delete(second)
    request = ask(world, "third", 3, of_class=ATOMIC)
    assert says(world, request, "Provisioned")["message"] == "Added 2 nodes."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 2**31 - 1}, f"more than the {MAX_NODES} nodes"),
        ({"simWaitSeconds": "soon"}, "simWaitSeconds is 'soon', but must be a whole number"),
        ({"simFails": 1}, "simFails is not one of"),
        ({"simWaitSeconds": 60, "ValidUntilSeconds": 1}, "No capacity came within 1s"),
    ],
)
def test_a_request_that_cannot_be_met_fails_and_says_why(world, arguments, message):
    assert message in says(world, ask(world, "bad", **arguments), "Failed")["message"]
    assert not added(world)


def test_another_class_is_left_alone_and_a_spec_cannot_change(world):
    request = ask(world, "other", of_class="other.example.com")
    eventually(lambda: "NotSimulated" in world.event_reasons(request))
    assert not world.status(request)
    with pytest.raises(RequestError, match="cannot be changed"):
        world.kube.patch(request, {"spec": {"provisioningClassName": QUEUED}})


@with_dra
def test_an_added_node_has_the_devices_of_its_pods(world):
    pod = claiming(world, "six", "gpu.example.com", 6, nodeSelector=pool(world))
    assert says(world, ask(world, "two", 2, pod), "Provisioned")["message"] == "Added 2 nodes."
    world.job(queue=None, pods=2, pod=pod)
    world.runs(2)


@with_dra
def test_a_queued_job_is_placed_on_the_nodes_and_devices_that_were_added_for_it(world):
    pin = {"key": REQUEST_LABEL, "valueFromProvisioningClassDetail": "ResizeRequestName"}
    config = world.make(
        "ProvisioningRequestConfig",
        "nodes",
        provisioningClassName=QUEUED,
        parameters={"simWaitSeconds": "0"},
        podSetUpdates={"nodeSelector": [pin]},
    )
    named = {"apiGroup": "kueue.x-k8s.io", "kind": config["kind"], "name": world.name("nodes")}
    controller = "kueue.x-k8s.io/provisioning-request"
    world.make("AdmissionCheck", "nodes", controllerName=controller, parameters=named)
    world.make("Topology", "racks", levels=[{"nodeLabel": RACK}, {"nodeLabel": HOSTNAME}])
    world.flavor(nodeLabels=pool(world), topologyName=world.name("racks"))
    checks = {"admissionChecks": [{"name": world.name("nodes")}]}
    quotas = {"default": {"cpu": 10, "example.com/gpu": 16}}
    world.queue(quotas=quotas, admissionChecksStrategy=checks)

    pod = claiming(world, "four", "gpu.example.com", 4)
    pod["metadata"]["annotations"] = {"kueue.x-k8s.io/podset-required-topology": RACK}
    workload = world.admitted(world.workload_of(world.job(pods=3, pod=pod)))
    assert sorted(world.placement(workload).values()) == [1, 2]
    nodes = {node["metadata"]["name"] for node in added(world)}
    assert {pod["spec"]["nodeName"] for pod in world.runs(3)} == nodes


@with_dra
def test_the_card_holds_only_as_many_partitions_as_its_memory(world):
    large = "device.attributes['partition.example.com'].profile == 'large'"
    world.job(queue=None, pods=2, pod=claiming(world, "large", "partition.example.com", 1, large))
    first, _ = world.runs(2)
    world.pod(queue=None, pod=claiming(world, "any", "partition.example.com", 1))
    consistently(lambda: len(world.running()) == 2)
    world.end_pod(first)
    eventually(lambda: "pod" in [pod["metadata"]["name"] for pod in world.running()])


@with_dra
def test_gpus_are_chosen_by_memory_or_requested_as_an_extended_resource(world):
    big = "device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))"
    rack = {RACK: "r4"}
    pod = claiming(world, "big", "gpu.example.com", 4, big, nodeSelector=rack)
    world.pod("claims", queue=None, pod=pod)
    world.runs(1)
    world.pod("requests", queue=None, pod=template({"example.com/gpu": "4"}, nodeSelector=rack))
    nodes = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in world.runs(2)}
    assert nodes == {"claims": "gpu-b2-r4-n2", "requests": "gpu-b2-r4-n1"}


def test_a_request_waits_while_others_have_all_the_nodes(world):
    greedy = ask(world, "greedy", MAX_NODES)
    says(world, greedy, "Provisioned")
    assert len(added(world)) == MAX_NODES
    late = ask(world, "late")
    assert "Other requests" in says(world, late, "Provisioned", "False")["message"]
    world.kube.delete(greedy)
    says(world, late, "Provisioned")
