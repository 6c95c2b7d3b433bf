"""Steps that make and replace the objects of dynamic resource allocation. `remove` deletes them."""

from tests import builders
from tests.simulator import devices, raw
from tests.simulator.cluster.server import create, delete, patch
from tests.simulator.steps import verb


@verb
def claim_template(world, key, count, of="gpu", model=None):
    """Create a claim template. Its spec is immutable, so one that exists is deleted first."""
    if old := world.server.get("ResourceClaimTemplate", key):
        world.do(delete(old))
    request = {"deviceClassName": of, "allocationMode": "ExactCount", "count": count}
    request |= {"selectors": [devices.selector(model)]} if model else {}
    spec = {"spec": {"devices": {"requests": [{"name": "main", "exactly": request}]}}}
    namespace, name = raw.split(key)
    world.do(create(builders.obj(devices.API, "ResourceClaimTemplate", name, namespace, spec=spec)))


@verb
def device_class(world, name, extended=None):
    """Create or edit a DeviceClass. With `extended=on`, it stands for `raw.CARD`."""
    spec = {"extendedResourceName": extended and raw.CARD}
    if old := world.server.get("DeviceClass", name):
        world.do(patch(old, {"spec": spec}))
    else:
        world.do(create(builders.obj(devices.API, "DeviceClass", name, spec=raw.patched({}, spec))))


@verb
def publish(world, model, count, on=None):
    """Publish so many devices of a model in place of the last, `on` one node or else for all.

    The ResourceSlice is named `MODEL` or `MODEL-NODE`.
    """
    name = f"{model}-{on}" if on else model
    old = world.server.get("ResourceSlice", name)
    generation = old["spec"]["pool"]["generation"] + 1 if old else 1
    counters = {devices.COUNTER: {"value": str(devices.SIZES[model])}}
    device = {"attributes": {"model": {"string": model}}}
    device["consumesCounters"] = [{"counterSet": "card", "counters": counters}]
    spec = {
        "driver": devices.DRIVER,
        **({"nodeName": on} if on else {"allNodes": True}),
        "pool": {"name": name, "generation": generation, "resourceSliceCount": 1},
        "sharedCounters": [{"name": "card", "counters": {devices.COUNTER: {"value": "8"}}}],
        "devices": [device | {"name": f"gpu-{index}"} for index in range(count)],
    }
    new = builders.obj(devices.API, "ResourceSlice", name, spec=spec)
    world.do(patch(old, {"spec": spec}) if old else create(new))
