"""What the ResourceClaims of a live pod are charged.

This goes by the ResourceClaims themselves, and not by their templates, which may have been replaced
since. One that is allocated is charged for the very devices that it has, even if no admission could
have counted them. One that is not yet allocated is charged for the whole devices that it asks for.
A device of a class that is not mapped has no quota to be charged to.
"""

from collections import Counter
from collections.abc import Iterator
from math import ceil
from typing import Any

from pykueue.api.kinds import POD, RESOURCE_CLAIM, RESOURCE_SLICE, AnyKind
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.cluster import Pod
from pykueue.api.records.devices import AllocatedDevice, ResourceClaim
from pykueue.api.records.meta import same_but_for_meta
from pykueue.api.settings import DeviceMapping, Settings
from pykueue.controllers.devices.inventory import Inventory
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View

_PODS_BY_RESOURCE_CLAIM = Index(
    POD, lambda pod: {(pod.meta.namespace, each.resource_claim) for each in pod.resource_claims}
)
_RESOURCE_CLAIMS_BY_POOL = Index(
    RESOURCE_CLAIM, lambda claim: {(each.driver, each.pool) for each in claim.allocated or ()}
)


def pods_with(claim: ResourceClaim, view: View) -> Iterator[Pod]:
    """Yield the pods that use a ResourceClaim, and have not ended."""
    return yielding(view.find(_PODS_BY_RESOURCE_CLAIM, claim.meta.key))


class HeldDevices:
    """Charges live pods for their ResourceClaims. It keeps no state."""

    def __init__(self, settings: Settings, inventory: Inventory, view: View) -> None:
        self._mappings, self._inventory, self._view = settings.device_mappings, inventory, view
        self._counted_drivers = {
            source.driver
            for mappings in self._mappings.values()
            for mapping in mappings
            for source in mapping.counters
        }

    def of(self, pod: Pod) -> Amounts:
        if not (pod.resource_claims and self._mappings):
            return EMPTY
        total: Counter[str] = Counter()
        for name in dict.fromkeys(each.resource_claim for each in pod.resource_claims):
            if claim := self._view.get(RESOURCE_CLAIM, (pod.meta.namespace, name or "")):
                for resource, amount in self._charges(claim):
                    total[resource] += amount
        return dict(sorted((+total).items()))

    def affected_pods(self, kind: AnyKind, old: Any, new: Any) -> Iterator[Pod]:
        """Yield the pods whose charge may follow a change to a ResourceClaim or a ResourceSlice."""
        record = new or old
        if kind is RESOURCE_CLAIM and not same_but_for_meta(old, new):
            yield from pods_with(record, self._view)
        elif kind is RESOURCE_SLICE and record.driver in self._counted_drivers:
            for claim in self._view.find(_RESOURCE_CLAIMS_BY_POOL, (record.driver, record.pool)):
                yield from pods_with(claim, self._view)

    def _charges(self, claim: ResourceClaim) -> Iterator[tuple[str, int]]:
        for request in claim.spec.requests:
            for mapping in self._mappings.get(request.device_class, ()):
                resource = mapping.resource
                if mapping.counters:
                    for device in claim.devices_for(request):
                        yield resource, self._counted(device, mapping)
                elif not mapping.by_capacity:
                    yield resource, claim.count_for(request) * amounts_per_unit(resource)

    def _counted(self, device: AllocatedDevice, mapping: DeviceMapping) -> int:
        """Return what a partition consumes of a mapping's counters, if it is still published."""
        counters = {source.name for source in mapping.counters if source.driver == device.driver}
        values = (
            self._inventory.counter_of(device.driver, device.pool, device.device, counter)
            for counter in counters
        )
        unit = amounts_per_unit(mapping.resource)
        return sum(max(0, ceil(value * unit)) for value in values if value)
