"""Devices by dynamic resource allocation, for scenarios that play the drivers.

The real kube-controller-manager makes the ResourceClaims, and the real kube-scheduler allocates
them.
"""

from collections import Counter
from typing import Any

import pytest

from e2e.support.world import World, template
from pykueue.sandbox.client import Obj, ref

API = "resource.k8s.io/v1"

# Each DeviceClass selects the devices of the driver of the same name.
GPUS, TPUS, NICS = "gpu.example.com", "tpu.example.com", "nic.example.com"
PARTITIONS, UNMAPPED = "partition.example.com", "fpga.example.com"
# What a container can ask for in place of a claim.
EXTENDED = {
    GPUS: "example.com/whole-gpu",
    PARTITIONS: "example.com/any-partition",
    UNMAPPED: "example.com/fpga",
}
# What queues have quota for.
ACCELERATOR, NIC, GPU_MEMORY = "example.com/accelerator", "nic", "example.com/gpu-memory"


def cel(expression: str) -> Obj:
    return {"cel": {"expression": expression}}


_MEMORY = {"name": "memory", "driver": PARTITIONS}
_MEMORY["deviceSelector"] = cel(f"device.driver == '{PARTITIONS}'")
MAPPINGS = [
    {"name": ACCELERATOR, "deviceClassNames": [GPUS, TPUS]},
    {"name": NIC, "deviceClassNames": [NICS]},
    {"name": GPU_MEMORY, "deviceClassNames": [PARTITIONS], "sources": [{"counter": _MEMORY}]},
]
with_devices = [
    pytest.mark.kubernetes("1.34", API),
    pytest.mark.config(
        resources={"deviceClassMappings": MAPPINGS}, metrics={"enableClusterQueueResources": True}
    ),
    pytest.mark.usefixtures("device_classes"),
]


def device_class(name: str) -> Obj:
    spec = {"selectors": [cel(f"device.driver == '{name}'")]}
    spec |= {"extendedResourceName": EXTENDED[name]} if name in EXTENDED else {}
    return ref("DeviceClass", name, api=API) | {"spec": spec}


# The drivers


def publish(
    world: World,
    driver: str,
    count: int,
    model: str = "basic",
    memory: str = "16Gi",
    node: str = "roomy",
) -> Obj:
    """Publish a pool of whole devices, by default on the node that every scenario has."""
    traits = {"attributes": {"model": {"string": model}}, "capacity": {"memory": {"value": memory}}}
    devices = [{"name": f"device-{index}"} | traits for index in range(count)]
    return _slice(world, driver, model, devices=devices, nodeName=node)


def publish_partitions(world: World) -> Obj:
    """One card of 80Gi, which can be cut into "small" parts of 10Gi and "large" ones of 40Gi."""
    sizes = {"small": ("10Gi", 8), "large": ("40Gi", 2)}
    devices = [
        {
            "name": f"{model}-{index}",
            "attributes": {"model": {"string": model}},
            "consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": size}}}],
        }
        for model, (size, count) in sizes.items()
        for index in range(count)
    ]
    card = {"name": "card", "counters": {"memory": {"value": "80Gi"}}}
    return _slice(world, PARTITIONS, "card", devices=devices, sharedCounters=[card])


def _slice(world: World, driver: str, pool: str, **spec: Any) -> Obj:
    whole = {"name": world.name(pool), "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": "roomy", "pool": whole} | spec
    return world.make("ResourceSlice", f"{driver}-{pool}", **spec)


# Work


def device_queue(world: World, quota: Obj, name: str = "main", **spec: Any) -> Obj:
    """A queue with this quota for devices, and ample cpu."""
    return world.queue(name, quotas={"default": {"cpu": 100} | quota}, **spec)


def want(device_class: str, count: int = 1, model: str | None = None, where: str = "") -> Obj:
    """One request of a claim, for devices of that model or that match a CEL expression."""
    where = f"device.attributes['{device_class}'].model == '{model}'" if model else where
    selectors = {"selectors": [cel(where)]} if where else {}
    return {"exactly": {"deviceClassName": device_class, "count": count} | selectors}


def claim_spec(*wanted: Obj) -> Obj:
    return {"devices": {"requests": [{"name": f"r{i}"} | each for i, each in enumerate(wanted)]}}


def claim_template(world: World, name: str, *wanted: Obj) -> Obj:
    return world.make("ResourceClaimTemplate", name, spec=claim_spec(*wanted))


def replace_template(world: World, old: Obj, *wanted: Obj) -> Obj:
    """Its spec is immutable, so this is how users edit one."""
    world.kube.delete(old)
    return claim_template(world, old["metadata"]["name"], *wanted)


def claiming(*templates: str, containers: int = 1) -> Obj:
    """A pod template with a claim from each of these templates, which all its containers use."""
    claims = [{"name": f"c{i}", "resourceClaimTemplateName": t} for i, t in enumerate(templates)]
    pod = template(resourceClaims=claims, restartPolicy="Never")
    (main,) = pod["spec"]["containers"]
    main["resources"]["claims"] = [{"name": claim["name"]} for claim in claims]
    pod["spec"]["containers"] += [main | {"name": f"more{i}"} for i in range(1, containers)]
    return pod


def submit(world: World, name: str, pod: Obj, pods: int = 1, **fields: Any) -> Obj:
    """Create a Job and return its Workload."""
    return world.workload_of(world.job(name, pods=pods, pod=pod, **fields))


def allocated(world: World) -> dict[str, int]:
    """How many devices of each driver the namespace's claims hold."""
    claims = world.kube.list("ResourceClaim", world.namespace)
    given = [c.get("status", {}).get("allocation", {}).get("devices", {}) for c in claims]
    return dict(Counter(result["driver"] for each in given for result in each.get("results", [])))
