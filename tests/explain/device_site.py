"""A cluster with devices on two nodes, and the questions that its tests ask."""

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from pykueue.explain import answer_why
from tests import builders as b
from tests.controllers.devices.device_cluster import (
    GPUS,
    PARTITIONS,
    WHOLE_GPU,
    DeviceCluster,
    claim_template,
    claiming,
    device_class,
    node,
    partitions,
    resource_slice,
    want,
)


def on(name, count, model="basic", **fields):
    """Build a node's pool of GPUs. The pool and its devices are named after the node."""
    made = resource_slice(count, name, **fields)
    devices = [
        each | {"attributes": {"model": {"string": model}}} for each in made["spec"]["devices"]
    ]
    return merged(made, {"spec": {"nodeName": name, "devices": devices}})


def card(name):
    """Build a node's card of 80Gi, with four overlapping parts of 40Gi."""
    counters = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    return merged(
        partitions(name, "40Gi"), {"spec": {"nodeName": name, "sharedCounters": counters}}
    )


def site(gpus=8, cluster=None, topology=False):
    """Return a cluster whose nodes a and b have 4 GPUs each, with a claim template for 2."""
    cluster = cluster or DeviceCluster()
    cluster.use_topology("a", "b") if topology else cluster.create(node("a"), node("b"))
    cluster.device_queue(gpus)
    cluster.create(device_class(GPUS, WHOLE_GPU), device_class(PARTITIONS))
    cluster.create(on("a", 4), on("b", 4, "h100"), claim_template(want(2)))
    return cluster


def start_pod(cluster, job, name, where, *devices):
    """Run a pod of a job on a node, with these devices."""
    cluster.add_pod(job, name)
    cluster.make_claims(name, *devices)
    cluster.patch(cluster.pod(name), {"spec": {"nodeName": where}}, webhooks=False)


def submit(cluster, name="job", template="gpus", **fields):
    return cluster.create(b.job(name, pod=claiming(template), **fields))


def why(cluster, obj):
    """Ask about a job or a Workload, in a test's cluster or in a copy of one."""
    kind, metadata = cluster.kind_of(obj) or WORKLOAD, obj["metadata"]
    key = metadata["namespace"], metadata["name"]
    return answer_why(cluster.engine.explain_sources, kind, key, cluster.now, lambda _: True)
