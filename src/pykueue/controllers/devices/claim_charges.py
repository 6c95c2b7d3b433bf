"""What one ResourceClaim is charged before it is allocated, or why it cannot be.

A request for whole devices is charged their number. A request for partitions may get any that
matches, so it is charged for the largest. A request with selectors also needs enough published
devices that match, whether they are free or not. Without selectors it does not, so that a pod can
ask an autoscaler for the first node with such devices.

Thousands of Workloads share a few specs, and a driver updates its ResourceSlices often. So a charge
is kept with the selections that it was read from, and is worked out again only when they change.
"""

import operator
from collections.abc import Callable, Collection, Iterable
from math import ceil
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pykueue.api.device_faults import DeviceCause, DeviceFault
from pykueue.api.kinds import DEVICE_CLASS
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.devices import DeviceRequest, ResourceClaimSpec, class_resource
from pykueue.api.settings import DeviceMapping, Settings
from pykueue.controllers.devices.inventory import Inventory, Matches, Selection
from pykueue.core.turns import yielding
from pykueue.core.view import View


class DeviceCharge(NamedTuple):
    """What some devices are charged. With a fault, the amounts are those that are known."""

    amounts: Amounts
    fault: DeviceFault | None = None
    is_upper_bound: bool = False  # A selector could not be judged, and may match smaller devices.
    on_node: Amounts = EMPTY  # their number, by `class_resource`

    def __add__(self, other: "DeviceCharge") -> "DeviceCharge":  # type: ignore[override]
        return self._joined(other, operator.add)

    def __or__(self, other: "DeviceCharge") -> "DeviceCharge":
        """Return the charge that covers either of the two."""
        return self._joined(other, max)

    def _joined(self, other: "DeviceCharge", join: Callable[[int, int], int]) -> "DeviceCharge":
        if self is NO_DEVICES or other is NO_DEVICES:  # Most pods then share one object.
            return other if self is NO_DEVICES else self

        def joined(one: Amounts, two: Amounts) -> Amounts:
            return {name: join(one.get(name, 0), two.get(name, 0)) for name in {**one, **two}}

        return DeviceCharge(
            joined(self.amounts, other.amounts),
            _worse(self.fault, other.fault),
            self.is_upper_bound or other.is_upper_bound,
            joined(self.on_node, other.on_node),
        )


NO_DEVICES = DeviceCharge({})


def _worse(one: DeviceFault | None, other: DeviceFault | None) -> DeviceFault | None:
    """Return the first fault, unless only the second is one that waiting cannot cure."""
    return other if one is None or (other and one.may_pass and not other.may_pass) else one


class ClaimCharges:
    """The charge of each spec that has been asked for. An entry goes with its spec."""

    def __init__(self, settings: Settings, inventory: Inventory, view: View) -> None:
        self._mappings, self._inventory, self._view = settings.device_mappings, inventory, view
        # The inventory keeps a selection up to date only while it is held here.
        self._cache: WeakKeyDictionary[ResourceClaimSpec, tuple[DeviceCharge, list[Selection]]]
        self._cache = WeakKeyDictionary()

    def of(self, spec: ResourceClaimSpec) -> DeviceCharge:
        if spec not in self._cache:
            selections: list[Selection] = []
            charges = (self._of_request(each, selections) for each in _joined_if_alike(spec))
            self._cache[spec] = sum(charges, NO_DEVICES), selections
        return self._cache[spec][0]

    def class_changed(self, name: str) -> list[ResourceClaimSpec]:
        """Take in a change to a DeviceClass, and return the specs whose charge is now another."""
        return [
            spec
            for spec in yielding(list(self._cache))
            if any(request.device_class == name for request in spec.requests) and self._renew(spec)
        ]

    def selections_changed(self, changed: Collection[Selection]) -> list[ResourceClaimSpec]:
        """Take in a change to the published devices, and return the same as `class_changed`."""
        return [
            spec
            for spec, (_, selections) in yielding(list(self._cache.items()) if changed else ())
            if any(selection in changed for selection in selections) and self._renew(spec)
        ]

    def _renew(self, spec: ResourceClaimSpec) -> bool:
        """Work out a charge again, and return whether it differs."""
        old = self._cache.pop(spec)  # This keeps its selections until they are held again.
        return self.of(spec) != old[0]

    def _of_request(self, request: DeviceRequest, selections: list[Selection]) -> DeviceCharge:
        """Return the charge of one request, and append the selections that it depends on."""
        if request.uncountable_by:
            return _faulty(request, DeviceCause.UNCOUNTABLE, request.uncountable_by)
        mappings = self._mappings.get(request.device_class)
        if mappings is None:
            return _faulty(request, DeviceCause.UNMAPPED)
        if mappings[0].by_capacity:
            return _faulty(request, DeviceCause.BY_CAPACITY)
        resource, is_whole = mappings[0].resource, not mappings[0].counters
        charge = DeviceCharge({}, on_node={class_resource(request.device_class): request.count})
        if is_whole:
            charge += DeviceCharge({resource: request.count * amounts_per_unit(resource)})
            if not request.selectors:
                return charge
        device_class = self._view.get(DEVICE_CLASS, ("", request.device_class))
        if device_class is None:
            return charge + _faulty(request, DeviceCause.NO_CLASS)
        expressions = (*device_class.selectors, *request.selectors)
        if is_whole:
            selections.append(self._inventory.select(expressions))
            return charge + _if_too_few(request, [selections[-1].matches])
        for mapping in mappings:
            charge += self._of_partitions(request, mapping, expressions, selections)
        return charge

    def _of_partitions(
        self,
        request: DeviceRequest,
        mapping: DeviceMapping,
        expressions: tuple[str, ...],
        selections: list[Selection],
    ) -> DeviceCharge:
        """Charge each device for the most that a matching one takes of each of the counters."""
        own = [
            self._inventory.select((source.selector, *expressions), source.driver, source.name)
            for source in mapping.counters
        ]
        selections += own
        matches = [selection.matches for selection in own]
        largest = [each.largest_counter for each in matches if each.largest_counter is not None]
        charge = _if_too_few(request, matches)
        if not largest:
            return charge + _faulty(request, DeviceCause.NO_COUNTER, mapping.counters[0].name)
        unit = amounts_per_unit(mapping.resource)
        per_device = sum(max(0, ceil(value * unit)) for value in largest)
        is_bound = any(each.unjudged for each in matches)
        return charge + DeviceCharge({mapping.resource: request.count * per_device}, None, is_bound)


def _joined_if_alike(spec: ResourceClaimSpec) -> Iterable[DeviceRequest]:
    """Make one request of those that differ only in name and count, since they share no device."""
    joined: dict[DeviceRequest, DeviceRequest] = {}
    for request in spec.requests:
        key = request._replace(name="", count=0)
        first = joined.get(key, request._replace(count=0))
        joined[key] = first._replace(count=first.count + request.count)
    return joined.values()


def _faulty(request: DeviceRequest, cause: DeviceCause, detail: str = "") -> DeviceCharge:
    fault = DeviceFault(cause, request.device_class, request.count, detail, request=request.name)
    return DeviceCharge({}, fault)


def _if_too_few(request: DeviceRequest, matches: list[Matches]) -> DeviceCharge:
    matching = sum(each.count for each in matches)
    if matching >= request.count or any(each.shareable for each in matches):
        return NO_DEVICES
    counts = {0: "no published device matches", 1: "only 1 published device matches"}
    detail = counts.get(matching, f"only {matching} published devices match")
    if error := next(filter(None, (each.error for each in matches)), None):
        detail += f" ({error})"
    return _faulty(request, DeviceCause.TOO_FEW, detail)
