"""ResourceSlices like those of NVIDIA's DRA driver, and an inventory to publish them in."""

from itertools import count
from uuid import NAMESPACE_DNS, uuid5

from pykueue.api.kinds import RESOURCE_SLICE
from pykueue.controllers.devices.inventory import Inventory
from pykueue.engine.store import Store

NVIDIA = "gpu.nvidia.com"
GPU = f"device.attributes['{NVIDIA}']"
# Each profile has its memory, and its number on one card.
PROFILES = {"1g.10gb": ("9856Mi", 7), "2g.20gb": ("19968Mi", 3), "3g.40gb": ("40192Mi", 2)}


def uuid_of(node, card, prefix="GPU"):
    return f"{prefix}-{uuid5(NAMESPACE_DNS, f'{node}/{card}')}"


def device(name, counters=None, **attributes):
    """Return a device with attributes of the types of their values, and with counters."""
    kinds = {str: "string", int: "int", bool: "bool"}
    typed = {k: v if isinstance(v, dict) else {kinds[type(v)]: v} for k, v in attributes.items()}
    found = {"name": name, "attributes": typed}
    if counters:
        amounts = {counter: {"value": amount} for counter, amount in counters.items()}
        found["consumesCounters"] = [{"counterSet": "card", "counters": amounts}]
    return found


def _nvidia_device(name, node, card, memory, **attributes):
    common = {
        "architecture": "Hopper",
        "brand": "Nvidia",
        "productName": "NVIDIA H100 80GB HBM3" if node % 4 else "NVIDIA A100-SXM4-80GB",
        "cudaComputeCapability": {"version": "9.0.0" if node % 4 else "8.0.0"},
        "cudaDriverVersion": {"version": "12.8.0"},
        "driverVersion": {"version": "570.124.6"},
        "resource.kubernetes.io/pciBusID": f"{node:04x}:{card * 16:02x}:00.0",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{card // 2:02x}",
    }
    capacity = {"capacity": {"memory": {"value": memory}}}
    return device(name, {"memory": memory}, **common, **attributes) | capacity


def gpus(node):
    return [
        _nvidia_device(f"gpu-{card}", node, card, "80Gi", type="gpu", uuid=uuid_of(node, card))
        for card in range(8)
    ]


def gpus_and_partitions(node):
    """Return the eight GPUs of a node, and twelve partitions of each."""
    return gpus(node) + [
        _nvidia_device(
            f"gpu-{card}-mig-{profile.replace('.', '')}-{place}",
            node,
            card,
            memory,
            type="mig",
            profile=profile,
            uuid=uuid_of(node, (card, profile, place), "MIG"),
            parentUUID=uuid_of(node, card),
        )
        for card in range(8)
        for profile, (memory, places) in PROFILES.items()
        for place in range(places)
    ]


def resource_slice(name, devices, driver=NVIDIA, pool=None, generation=1, of=1):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": name},
        "spec": {
            "driver": driver,
            "allNodes": True,
            "pool": {"name": pool or name, "generation": generation, "resourceSliceCount": of},
            "devices": devices,
        },
    }


def nodes(number, devices=gpus):
    return [resource_slice(f"node-{node}", devices(node)) for node in range(number)]


class Published:
    """A store of slices with an inventory. A change returns the selections that it affected."""

    def __init__(self, *slices):
        self.store = Store([RESOURCE_SLICE], self._changed, lambda kind, key: False)
        self.inventory = Inventory(self.store)
        self.select = self.inventory.select
        self._versions, self._affected = count(1), set()
        for each in slices:
            self.put(each)

    def _changed(self, kind, old, new):
        self._affected |= self.inventory.changed(old, new)

    def parse(self, obj):
        version, old = next(self._versions), self._get(obj["metadata"]["name"])
        stamps = {"uid": old.meta.uid if old else str(version), "resourceVersion": str(version)}
        return RESOURCE_SLICE.parse(obj | {"metadata": obj["metadata"] | stamps})

    def put(self, obj):
        self.store.put(RESOURCE_SLICE, self.parse(obj))
        return self._take_affected()

    def delete(self, name):
        if record := self._get(name):
            self.store.remove(RESOURCE_SLICE, record.meta.key, record.meta.uid)
        return self._take_affected()

    def _get(self, name):
        return self.store.get(RESOURCE_SLICE, ("", name))

    def _take_affected(self):
        affected, self._affected = self._affected, set()
        return affected
