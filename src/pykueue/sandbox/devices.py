"""Simulated devices: what a driver for dynamic resource allocation would publish.

The real scheduler allocates them. No kubelet prepares a device, so nothing more has to be played.
"""

from pykueue.api.objects import Obj, dig, merged
from pykueue.sandbox.client import ref

# Each DeviceClass selects the devices of the driver that has the same name.
GPUS, PARTITIONS = "gpu.example.com", "partition.example.com"
# What queues have quota for. A container can also request the first, in place of a ResourceClaim.
GPU_RESOURCE, MEMORY_RESOURCE = "example.com/gpu", "example.com/gpu-memory"

_MEMORY_OF_MODEL = {"a100": "40Gi", "h100": "80Gi"}
_CARD_GIB, _PARTITION_GIB = 80, {"small": 10, "medium": 20, "large": 40}


def published(version: tuple[int, ...]) -> list[Obj]:
    """Return the DeviceClasses, and the ResourceSlices of three of the sandbox's nodes."""
    return [
        _device_class(GPUS, extendedResourceName=GPU_RESOURCE),
        _device_class(PARTITIONS),
        *whole_gpus("gpu-b2-r4-n1", "a100", 4),
        *whole_gpus("gpu-b2-r4-n2", "h100", 4),
        *_partitioned_card("gpu-b2-r4-n3", version),
    ]


def with_mappings(config: Obj) -> Obj:
    """Return a Configuration that maps the sandbox's DeviceClasses, unless it maps its own.

    What a feature gate turns off is left out, since the manager may refuse to start with it.
    """
    gates = config.get("featureGates") or {}
    has_own = dig(config, "resources", "deviceClassMappings") is not None
    if has_own or gates.get("KueueDRAIntegration") is False:
        return config
    mappings: list[Obj] = [{"name": GPU_RESOURCE, "deviceClassNames": [GPUS]}]
    if gates.get("KueueDRAIntegrationPartitionableDevices") is not False:
        counter = {"name": "memory", "driver": PARTITIONS, "deviceSelector": _of(PARTITIONS)}
        sources = [{"counter": counter}]
        mappings += [
            {"name": MEMORY_RESOURCE, "deviceClassNames": [PARTITIONS], "sources": sources}
        ]
    return merged(config, {"resources": {"deviceClassMappings": mappings}})


def whole_gpus(node: str, model: str, count: int) -> list[Obj]:
    """Return the ResourceSlices that give a node this many GPUs of one model."""
    traits = {
        "attributes": {"model": {"string": model}},
        "capacity": _memory(_MEMORY_OF_MODEL[model]),
    }
    return _pool(GPUS, node, [{"devices": [{"name": f"gpu-{i}"} | traits for i in range(count)]}])


def _partitioned_card(node: str, version: tuple[int, ...]) -> list[Obj]:
    """Return the ResourceSlices of a card that offers more partitions than its memory can hold."""
    card = {"sharedCounters": [{"name": "card", "counters": _memory(f"{_CARD_GIB}Gi")}]}
    partitions = [
        {
            "name": f"{profile}-{index}",
            "attributes": {"profile": {"string": profile}},
            "capacity": _memory(f"{size}Gi"),
            "consumesCounters": [{"counterSet": "card", "counters": _memory(f"{size}Gi")}],
        }
        for profile, size in _PARTITION_GIB.items()
        for index in range(_CARD_GIB // size)
    ]
    devices = {"devices": partitions}
    # Kubernetes 1.34 wants counters in their devices' slice, and later versions in their own.
    return _pool(PARTITIONS, node, [card | devices] if version < (1, 35) else [card, devices])


def _pool(driver: str, node: str, contents: list[Obj]) -> list[Obj]:
    pool = {"name": node, "generation": 1, "resourceSliceCount": len(contents)}
    common = {"driver": driver, "nodeName": node, "pool": pool}
    return [
        ref("ResourceSlice", f"{node}-{driver}-{index}") | {"spec": common | content}
        for index, content in enumerate(contents)
    ]


def _device_class(name: str, **spec: str) -> Obj:
    return ref("DeviceClass", name) | {"spec": {"selectors": [_of(name)], **spec}}


def _of(driver: str) -> Obj:
    return {"cel": {"expression": f"device.driver == '{driver}'"}}


def _memory(quantity: str) -> Obj:
    return {"memory": {"value": quantity}}
