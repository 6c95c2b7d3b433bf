"""Lets a log's jobs ask for a resource that stands for devices, as a claim template does.

A log has only amounts. A container could request the mapped name, but no node lists that, so under
a Topology the job would never fit. So each amount gets a claim template. Partitions have no size
in a log, and are charged as that many whole units.
"""

from collections.abc import Mapping
from dataclasses import replace

from pykueue.api.kinds import RESOURCE_CLAIM_TEMPLATE
from pykueue.api.objects import Obj
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.settings import DeviceMapping, Settings
from pykueue.planning.in_memory_cluster import InMemoryCluster


def with_countable_mappings(settings: Settings) -> Settings:
    """Return the settings with a class of whole devices for each resource that needs one."""
    resources = {each.resource for found in settings.device_mappings.values() for each in found}
    lacking = sorted(resources - _whole_classes(settings).keys())
    added = {f"replayed-{n}": (DeviceMapping(resource),) for n, resource in enumerate(lacking)}
    return replace(settings, device_mappings={**settings.device_mappings, **added})


def claimed(amounts: Amounts, namespace: str, cluster: InMemoryCluster) -> dict[str, Obj]:
    """Create claim templates for a pod's devices, and return its `resourceClaims` by resource."""
    entries: dict[str, Obj] = {}
    for resource, device_class in _whole_classes(cluster.engine.settings).items():
        if count := -(-amounts.get(resource, 0) // amounts_per_unit(resource)):
            name, kind = f"replayed.{device_class}.{count}", RESOURCE_CLAIM_TEMPLATE
            request = {"name": "all", "exactly": {"deviceClassName": device_class, "count": count}}
            template = {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"spec": {"devices": {"requests": [request]}}},
            }
            if cluster.api.get(kind, (namespace, name)) is None:
                cluster.api.put(kind, template, cluster.now)
            entries[resource] = {"name": f"c{len(entries)}", "resourceClaimTemplateName": name}
    return entries


def _whole_classes(settings: Settings) -> Mapping[str, str]:
    """Return, by resource, the class to ask for.

    Of several classes, a log does not say which a job had. Such a resource gets a class of its own,
    which has no devices on nodes, and is counted only against quota.
    """
    classes: dict[str, list[str]] = {}
    for name, mappings in settings.device_mappings.items():
        if not (mappings[0].counters or mappings[0].by_capacity):
            classes.setdefault(mappings[0].resource, []).append(name)
    return {
        resource: names[-1]
        for resource, names in classes.items()
        if len(names) == 1 or names[-1].startswith("replayed-")
    }
