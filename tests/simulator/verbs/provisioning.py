"""Steps about ProvisioningRequests: those of admins, the autoscaler, and others who meddle."""

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster.server import delete, patch
from tests.simulator.steps import verb
from tests.simulator.verbs import admins
from tests.simulator.verbs.users import nth

_FINALIZER = "example.com/linger"
_MERGES = {"templates": "IdenticalPodTemplates", "needs": "IdenticalWorkloadSchedulingRequirements"}


def _of_work(world, kind, work):
    return [each for each in world.server.all(kind) if raw.work(each) == work]


@verb
def install_crd(world):
    """Install the CRD of ProvisioningRequests, in a cluster whose settings have `crd=late`."""
    if "ProvisioningRequest" in world.server.unserved:
        world.server.unserved.remove("ProvisioningRequest")
        world.manager.relist("ProvisioningRequest")


@verb
def request_config(world, of="queued", retries=3, pause=5, only=None, merge=None, **more):
    """Create or edit the ProvisioningRequestConfig.

    `only=gpus` manages only GPUs, `zone` is a parameter, and `pin=on` keeps the pods to the node
    that the autoscaler names.
    """
    pin = {"key": raw.ORDER_LABEL, "valueFromProvisioningClassDetail": raw.ORDER_DETAIL}
    strategy = {"backoffLimitCount": retries, "backoffBaseSeconds": pause}
    spec = {
        "provisioningClassName": f"{of}.example.com",
        "parameters": more.get("zone") and {"zone": more["zone"]},
        "managedResources": only and [raw.GPU],
        "retryStrategy": strategy | {"backoffMaxSeconds": 3 * pause},
        "podSetMergePolicy": _MERGES.get(merge),
        "podSetUpdates": more.get("pin") and {"nodeSelector": [pin]},
    }
    config = builders.obj(builders.KUEUE, "ProvisioningRequestConfig", raw.CAPACITY)
    admins.declare(world, config | {"spec": raw.patched({}, spec)})


@verb
def autoscaler(world, mode):
    """From now on the autoscaler `provides` nodes, only gives `estimates`, or `fails`."""
    controller = world.controllers["cluster-autoscaler"]
    controller.mode, controller.dirty = mode, True


@verb
def answer(world, work, condition, index=0):
    """As the autoscaler, set a condition of one of the work's requests.

    An open request can become Provisioned or Failed. One that is Provisioned can become
    BookingExpired, or CapacityRevoked, which also takes its node away.
    """
    controller = world.controllers["cluster-autoscaler"]
    follows_capacity = condition in ("BookingExpired", "CapacityRevoked")
    requests = _of_work(world, "ProvisioningRequest", work)
    requests = [each for each in requests if raw.has(each, "Provisioned") == follows_capacity]
    for request in nth([each for each in requests if not raw.has(each, "Failed")], index):
        calls = [controller.say(request, condition.lower(), **{condition: True})]
        if condition == "Provisioned":
            calls = list(controller.provide(request))
        elif condition == "CapacityRevoked":
            calls += map(delete, controller.nodes_of(request))
        for call in calls:
            world.do(call, controller.name)


@verb
def discard(world, work, kind, index=0, how="Background"):
    """Delete one of the work's ProvisioningRequests or PodTemplates."""
    for obj in nth(_of_work(world, kind, work), index):
        admins.delete(world, obj, how)


@verb
def linger(world, work, kind, state="on"):
    """Put someone's finalizer on the work's ProvisioningRequests or PodTemplates, or remove it."""
    for obj in _of_work(world, kind, work):
        others = [each for each in raw.finalizers(obj) if each != _FINALIZER]
        if state == "off" or not raw.deleting(obj):
            finalizers = [*others, _FINALIZER] if state == "on" else others or None
            world.do(patch(obj, {"metadata": {"finalizers": finalizers}}))
