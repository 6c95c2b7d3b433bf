"""How resources are named for people, and which one a job's size is given in."""

from collections.abc import Iterable

COMMON_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


def short_name(resource: str) -> str:
    """Return a resource's name without its vendor, as `gpu` for `nvidia.com/gpu`."""
    return resource.rpartition("/")[2]


def scarce_first(resources: Iterable[str]) -> list[str]:
    """Sort resources by how well they measure a job: GPUs, other devices, then cpu or memory."""

    def rank(name: str) -> tuple[bool, bool, str]:
        return short_name(name) != "gpu", name in COMMON_RESOURCES or "hugepages" in name, name

    return sorted(resources, key=rank)
