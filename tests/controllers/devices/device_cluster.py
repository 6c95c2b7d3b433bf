"""The in-memory cluster with DRA, in which the test plays the drivers and the claim controller."""

from pykueue.api.configuration.loading import parse_configuration
from pykueue.api.kinds import RESOURCE_CLAIM_TEMPLATE
from pykueue.api.objects import dig
from tests import builders
from tests.builders import NAMESPACE
from tests.controllers.live_pods.live_pod_cluster import LivePodCluster

API = "resource.k8s.io/v1"
# Each DeviceClass selects the devices of the driver of the same name.
GPUS, NICS, PARTITIONS = "gpu.example.com", "nic.example.com", "partition.example.com"
# What queues have quota for.
GPU, NIC, GPU_MEMORY = "example.com/accelerator", "nic", "example.com/gpu-memory"
WHOLE_GPU = "example.com/whole-gpu"  # an extended resource
GI = 2**30


def cel(expression):
    return {"cel": {"expression": expression}}


def counter(name="memory", driver=PARTITIONS, expression="true"):
    return {"counter": {"name": name, "driver": driver, "deviceSelector": cel(expression)}}


MAPPINGS = [
    {"name": GPU, "deviceClassNames": [GPUS]},
    {"name": NIC, "deviceClassNames": [NICS]},
    {"name": GPU_MEMORY, "deviceClassNames": [PARTITIONS], "sources": [counter()]},
]


def configuration(mappings, gates=""):
    document = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    document["resources"] = {"deviceClassMappings": mappings}
    return parse_configuration(document, "config.yaml", gates)


def device_class(name=GPUS, extended=None):
    spec = {"selectors": [cel(f"device.driver == '{name}'")]}
    spec |= {"extendedResourceName": extended} if extended else {}
    return builders.obj(API, "DeviceClass", name, spec=spec)


def want(count=1, of=GPUS, model=None, **fields):
    """Build one request of a ResourceClaim."""
    if model:
        fields["selectors"] = [cel(f"device.attributes['{of}'].model == '{model}'")]
    return {"exactly": {"deviceClassName": of, "count": count} | fields}


def claim_template(*wanted, name="gpus"):
    requests = [{"name": f"r{index}"} | each for index, each in enumerate(wanted)]
    spec = {"spec": {"devices": {"requests": requests}}}
    return builders.obj(API, "ResourceClaimTemplate", name, NAMESPACE, spec=spec)


def entries(*templates):
    """Build a pod spec's `resourceClaims`."""
    names = enumerate(templates or ["gpus"])
    return [{"name": f"c{index}", "resourceClaimTemplateName": name} for index, name in names]


def claiming(*templates, **fields):
    return builders.template(resourceClaims=entries(*templates), **fields)


def resource_slice(count, model="basic", driver=GPUS, **counters):
    """Build a pool of equal devices, which are named after their model and consume `counters`."""
    device = {"attributes": {"model": {"string": model}}}
    if counters:
        consumed = {name: {"value": value} for name, value in counters.items()}
        device["consumesCounters"] = [{"counterSet": "card", "counters": consumed}]
    spec = {
        "driver": driver,
        "pool": {"name": model, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"{model}-{index}"} | device for index in range(count)],
    }
    return builders.obj(API, "ResourceSlice", f"{driver}-{model}", spec=spec)


def partitions(model, memory, count=4, **counters):
    return resource_slice(count, model, PARTITIONS, memory=memory, **counters)


def node(name, **allocatable):
    status = {"allocatable": {"cpu": "8", "pods": "9"} | allocatable}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {"kubernetes.io/hostname": name, "pool": "a"}
    return builders.obj("v1", "Node", name, labels=labels, status=status)


class DeviceCluster(LivePodCluster):
    def __init__(self, mappings=MAPPINGS, **settings):
        mapped = configuration(mappings).settings().device_mappings
        super().__init__(**{"device_mappings": mapped} | settings)

    def device_queue(self, gpus=4, quota=None, **spec):
        quota = {GPU: gpus, NIC: 8, GPU_MEMORY: "80Gi"} if quota is None else quota
        return self.queue(quotas={"default": {"cpu": 100} | quota}, **spec)

    def use_topology(self, *nodes):
        """Create these nodes, and give the default flavor a Topology of hosts."""
        levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
        self.create(
            *map(node, nodes), builders.obj(builders.KUEUE, "Topology", "hosts", spec=levels)
        )
        self.create(builders.flavor(nodeLabels={"pool": "a"}, topologyName="hosts"))

    def replace_template(self, *wanted, name="gpus"):
        self.delete(claim_template(name=name))
        return self.create(claim_template(*wanted, name=name))

    def make_claims(self, name, *devices, driver=GPUS):
        """Make a pod's ResourceClaims. Their first requests get `devices`, if any are named."""
        statuses = []
        for entry in self.pod(name)["spec"]["resourceClaims"]:
            key = NAMESPACE, entry["resourceClaimTemplateName"]
            spec = self.api.get(RESOURCE_CLAIM_TEMPLATE, key)["spec"]["spec"]
            made = f"{name}-{entry['name']}"
            claim = builders.obj(API, "ResourceClaim", made, NAMESPACE, spec=spec)
            request = spec["devices"]["requests"][0]
            given = "/".join(
                each["name"] for each in [request, *request.get("firstAvailable", [])[:1]]
            )
            results = [
                {"request": given, "driver": driver, "pool": each.split("-")[0], "device": each}
                for each in devices
            ]
            status = {"allocation": {"devices": {"results": results}}} if devices else {}
            self.create(claim | {"status": status})
            statuses.append({"name": entry["name"], "resourceClaimName": made})
        self.patch(self.pod(name), {"status": {"resourceClaimStatuses": statuses}})

    def admitted_for(self, owner):
        """Return the usage, but for cpu, of the first pod set of an owner's Workload, or None."""
        workload = self.record(self.only_workload(owner))
        if not workload.may_run_pods:
            return None
        return {r: n for r, n in workload.admission.assignments[0].usage.items() if r != "cpu"}

    def only_workload(self, owner):
        return self.get(owner) if owner["kind"] == "Workload" else self.workload_of(owner)

    def message(self, owner, kind="QuotaReserved"):
        """Return the reason and the message of a condition of an owner's Workload."""
        conditions = dig(self.only_workload(owner), "status", "conditions")
        return next(f"{c['reason']}: {c['message']}" for c in conditions if c["type"] == kind)

    def evictions(self, owner):
        counts = self.record(self.only_workload(owner)).evictions
        return {reason: count for (reason, _), count in counts.items()}
