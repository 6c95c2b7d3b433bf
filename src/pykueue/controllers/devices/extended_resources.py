"""Extended resources that stand for a DeviceClass, so that a container needs no ResourceClaim."""

from pykueue.api.device_faults import DeviceCause, DeviceFault
from pykueue.api.effective_requests import quota_requests
from pykueue.api.kinds import DEVICE_CLASS, NODE
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.cluster import Node
from pykueue.api.records.devices import class_resource
from pykueue.api.settings import Settings
from pykueue.core.view import Index, View

_CLASSES_BY_RESOURCE = Index(
    DEVICE_CLASS,
    lambda each: filter(None, (each.extended_resource, class_resource(each.meta.name))),
)


def listed_resources(node: Node) -> list[str]:
    """Return the resources of which a node has something allocatable."""
    return [resource for resource, amount in node.allocatable.items() if amount]


_NODES_BY_RESOURCE = Index(NODE, listed_resources)


class ExtendedResources:
    """Says which class an extended resource stands for, and what it is charged as."""

    def __init__(self, settings: Settings, view: View) -> None:
        self._mappings, self._view = settings.device_mappings, view
        self._settings = settings
        self._mapped = {each.resource for mappings in self._mappings.values() for each in mappings}
        self._is_enabled = is_enabled(settings)
        self._knows_nodes = settings.enabled("TopologyAwareScheduling")

    def class_of(self, resource: str) -> str | None:
        """Return the class that kube-scheduler uses: the newest, and then the first by name."""
        if not self._is_enabled or "/" not in resource:
            return None
        classes = self._view.find(_CLASSES_BY_RESOURCE, resource)
        return min((-c.meta.created_at, c.meta.name) for c in classes)[1] if classes else None

    def mapped_name(self, resource: str) -> str | None:
        """Return the resource that is charged in place of this one, if any."""
        mappings = self._mappings.get(self.class_of(resource) or "") if self._mappings else None
        is_whole = mappings and not (mappings[0].counters or mappings[0].by_capacity)
        return mappings[0].resource if mappings and is_whole else None

    def charge_in_slot(self, requests: Amounts, admitted: Amounts, stated: Amounts) -> Amounts:
        """Return what a live pod's requests are charged, in the terms of its admission.

        `admitted` is its pod set's usage, and `stated` what its template requests. A class may have
        come or gone since the admission. The pod has not grown by that, so a request keeps the name
        under which it was admitted, and is left out if that name can no longer be told.
        """
        quota, names = quota_requests(requests, self._settings), {}
        for resource in requests:
            if "/" not in resource or resource in admitted:
                continue
            name, possible = self.mapped_name(resource), self._mapped & admitted.keys()
            if name not in admitted and resource in stated and possible:
                # The admission had to charge it under some name, unless it could leave it out.
                was_charged = resource in quota and not self._settings.ignore_undeclared_resources
                name = possible.pop() if was_charged and len(possible) == 1 else None
                quota = {each: amount for each, amount in quota.items() if each != resource}
            if name:
                names[resource] = name
        return renamed(quota, requests, names) if names else quota

    def fault(self, resource: str) -> DeviceFault | None:
        """Return a fault if a resource stands for a class whose devices are not charged whole."""
        name = self.class_of(resource) or ""
        if name not in self._mappings or self.mapped_name(resource):
            return None
        cause = DeviceCause.PARTITIONED if self._mappings[name][0].counters else None
        return DeviceFault(
            cause or DeviceCause.BY_CAPACITY, name, kind="the resource", name=resource
        )

    def nodes_with(self, resource: str) -> int:
        """Return how many nodes list a resource as allocatable, as a device plugin has them do."""
        return self._view.count(_NODES_BY_RESOURCE, resource) if self._knows_nodes else 0


def is_enabled(settings: Settings) -> bool:
    return settings.enabled("KueueDRAIntegration") and settings.enabled(
        "KueueDRAIntegrationExtendedResource"
    )


def renamed(quota: Amounts, requests: Amounts, names: dict[str, str]) -> dict[str, int]:
    """Return a pod's quota with some of its requests charged under other names.

    They are charged even if a transformation or an exclusion has taken them out of `quota`.
    """
    result = {resource: amount for resource, amount in quota.items() if resource not in names}
    for resource, name in names.items():
        result[name] = result.get(name, 0) + requests[resource] * amounts_per_unit(name)
    return result
