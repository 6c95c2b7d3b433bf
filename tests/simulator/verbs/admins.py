"""Steps that set a cluster up and change it."""

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster import server
from tests.simulator.cluster.server import create, patch
from tests.simulator.promises import time_limits
from tests.simulator.promises.protection import MIN_RUN_TIME, PREEMPTIBLE
from tests.simulator.steps import verb

TOPOLOGY_FLAVOR = "racks"
# The options of `cluster-queue` that are annotations, each with the form of its value.
_QUEUE_ANNOTATIONS = {
    "reserve": (raw.RESERVE_AFTER, "{}s"),
    "first": (raw.ORDER, "{}First"),
    "safe": (MIN_RUN_TIME, "{}s"),
}


def _kueue(kind, name, **spec):
    return builders.obj(builders.KUEUE, kind, name, spec=raw.patched({}, spec))


def declare(world, obj):
    """Create an object, or replace the spec and the settings of the one that exists."""
    old = world.server.get(obj["kind"], raw.key(obj))
    if old is None:
        world.do(create(obj))
    elif "spec" in obj:
        change = {"spec": dict.fromkeys(old["spec"]) | obj["spec"]}
        before, after = (each["metadata"].get("annotations", {}) for each in (old, obj))
        if annotations := dict.fromkeys(n for n in before if n.startswith("pykueue/")) | after:
            change["metadata"] = {"annotations": annotations}
        world.do(patch(old, change))
    else:
        annotations = {PREEMPTIBLE: raw.annotation(obj, PREEMPTIBLE)}
        world.do(patch(old, {"value": obj["value"], "metadata": {"annotations": annotations}}))


def _groups(world, flavors, cpu, borrow, lend, gpus):
    """Return resource groups. `spot,fixed` is one, and `spot,fixed+gpus` adds one for GPUs."""
    limits = {"borrowingLimit": borrow, "lendingLimit": lend}
    limits = {field: str(amount) for field, amount in limits.items() if amount is not None}
    quotas = [{"cpu": {"nominalQuota": str(cpu)} | limits}]
    names = (raw.GPU, raw.CARD) if "devices" in world.options else (raw.GPU,)
    quotas += [dict.fromkeys(names, {"nominalQuota": str(gpus)} | limits)] if gpus else []
    if "+" not in flavors:
        quotas = [quotas[0] | quotas[-1]]
    return [
        builders.resource_group(dict.fromkeys(group.split(","), quota))
        for group, quota in zip(flavors.split("+"), quotas, strict=False)
    ]


@verb
def flavor(world, name):
    topology = "site" if name == TOPOLOGY_FLAVOR else None
    tolerations = [{"key": "spot", "operator": "Exists"}] if name == "spot" else None
    spec = {"topologyName": topology, "tolerations": tolerations}
    declare(world, _kueue("ResourceFlavor", name, nodeLabels=raw.node_labels(name) or None, **spec))


@verb
def topology(world):
    levels = [{"nodeLabel": raw.RACK}, {"nodeLabel": raw.HOST}]
    declare(world, _kueue("Topology", "site", levels=levels))


@verb
def node(world, name, cpu=100):
    """Create a node. Its name is that of its flavor, or `racks-RACK-NUMBER`."""
    pool, *place = name.split("-")
    labels = raw.node_labels(pool) | {raw.HOST: name} | ({raw.RACK: place[0]} if place else {})
    # Nodes do not list the resource that device classes are mapped to.
    listed = raw.CARD if "devices" in world.options else raw.GPU
    status = {"allocatable": {"cpu": str(cpu), listed: "100", "pods": "100"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    world.do(create(builders.obj("v1", "Node", name, labels=labels, status=status)))


@verb
def node_ready(world, name, status):
    if found := world.server.get("Node", name):
        conditions = [{"type": "Ready", "status": status}]
        world.do(patch(found, {"status": {"conditions": conditions}}, "status"))


@verb
def cordon(world, name, state="on"):
    if found := world.server.get("Node", name):
        world.do(patch(found, {"spec": {"unschedulable": state == "on" or None}}))


@verb
def squat(world, name, cpu):
    """Take part of a node with a pod that is not queued."""
    spec = builders.template(cpu, nodeName=name)["spec"]
    outage, world.outage = world.outage, True  # or a default queue would take it on
    world.do(create(builders.obj("v1", "Pod", f"squatter-{name}", raw.NAMESPACE, spec=spec)))
    world.outage = outage


@verb
def default_limit(world, queue, seconds=None):
    """Set or remove the default time limit of a ClusterQueue."""
    if found := world.server.get("ClusterQueue", queue):
        annotations = {time_limits.DEFAULT: seconds and f"{seconds}s"}
        world.do(patch(found, {"metadata": {"annotations": annotations}}))


@verb
def cohort(world, name, flavors, cpu=0, parent=None, borrow=None, lend=None, gpus=None):
    groups = _groups(world, flavors, cpu, borrow, lend, gpus)
    declare(world, _kueue("Cohort", name, parentName=parent, resourceGroups=groups))


@verb
def cluster_queue(world, name, flavors, cpu, cohort=None, borrow=None, lend=None, **policy):
    preemption = {
        "withinClusterQueue": policy.get("within", "Never"),
        "reclaimWithinCohort": policy.get("reclaim", "Never"),
        "borrowWithinCohort": {"policy": policy.get("displace", "Never")},
    }
    check, usage = policy.get("check"), {"admissionMode": "UsageBasedAdmissionFairSharing"}
    spec = {
        "cohortName": cohort,
        "namespaceSelector": {},
        "resourceGroups": _groups(world, flavors, cpu, borrow, lend, policy.get("gpus")),
        "preemption": preemption,
        "queueingStrategy": policy.get("order", "BestEffortFIFO"),
        "admissionChecksStrategy": check and {"admissionChecks": [*map(_check, check.split(","))]},
        "admissionScope": usage if "usage" in world.options else None,
    }
    annotations = {
        annotation: text.format(policy[option])
        for option, (annotation, text) in _QUEUE_ANNOTATIONS.items()
        if option in policy
    }
    queue = _kueue("ClusterQueue", name, **spec)
    declare(world, raw.patched(queue, {"metadata": {"annotations": annotations or None}}))


def _check(text):
    """Return a ClusterQueue's entry for a check. `capacity@spot` is only for the flavor `spot`."""
    name, *flavors = text.split("@")
    return {"name": name} | ({"onFlavors": flavors} if flavors else {})


@verb
def local_queue(world, key, target=None):
    namespace, name = raw.split(key)
    queue = builders.local_queue(name, target)
    declare(world, raw.patched(queue, {"metadata": {"namespace": namespace}}))


@verb
def admission_check(world, name):
    """Create a check. The one named `capacity` is for ProvisioningRequests."""
    spec = {"controllerName": "example.com/check"}
    if name == raw.CAPACITY:
        config = {"apiGroup": raw.PREFIX[:-1], "kind": "ProvisioningRequestConfig", "name": name}
        spec = {"controllerName": raw.PREFIX + "provisioning-request", "parameters": config}
    declare(world, _kueue("AdmissionCheck", name, **spec))


@verb
def priority_class(world, name, value, preemptible=None):
    metadata = {"annotations": preemptible and {PREEMPTIBLE: preemptible}}
    declare(world, raw.patched(builders.priority_class(name, value), {"metadata": metadata}))


@verb
def stop_policy(world, kind, name, policy):
    if queue := world.server.get(kind, name):
        world.do(patch(queue, {"spec": {"stopPolicy": policy}}))


@verb
def remove(world, kind, name, how="Background"):
    if obj := world.server.get(kind, name):
        delete(world, obj, how)


def delete(world, obj, how):
    """Delete an object with a propagation policy, or with `Force`: no grace period or finalizer."""
    if how != "Force":
        world.do(server.delete(obj, how))
        return
    world.do(server.delete(obj, gracePeriodSeconds=0))
    if left := world.server.get(obj["kind"], raw.key(obj)):
        world.do(patch(left, {"metadata": {"finalizers": None}}))
