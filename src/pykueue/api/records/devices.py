"""Records of what pods ask for by dynamic resource allocation (DRA).

What drivers publish is in `resource_slices.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Meta
from pykueue.api.records.sharing import shared_text


def class_resource(device_class: str) -> str:
    """Return the extended resource as which Kubernetes lets any DeviceClass be requested."""
    return f"deviceclass.resource.kubernetes.io/{device_class}"


class DeviceClass(NamedTuple):
    """The record of a DeviceClass."""

    meta: Meta
    selectors: tuple[str, ...] = ()  # CEL expressions, all of which a device must satisfy
    extended_resource: str | None = None

    @classmethod
    def parse(cls, obj: Obj) -> "DeviceClass":
        spec = obj.get("spec") or {}
        return cls(Meta.parse(obj, bare=True), _expressions(spec), spec.get("extendedResourceName"))


class DeviceRequest(NamedTuple):
    """One request of a ResourceClaim, or one alternative of such a request."""

    name: str  # as an allocation names it: REQUEST, or REQUEST/ALTERNATIVE
    device_class: str
    count: int  # type: ignore[assignment]
    selectors: tuple[str, ...] = ()
    # The setting, if any, for which the charge cannot be told from the request.
    uncountable_by: str = ""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class ResourceClaimSpec:
    """The requests of a ResourceClaim. Equal specs are one object, compared by identity."""

    requests: tuple[DeviceRequest, ...]

    @staticmethod
    def parse(spec: Obj | None) -> "ResourceClaimSpec":
        entries = dig(spec, "devices", "requests") or ()
        requests = tuple(request for entry in entries for request in _requests(entry))
        return _specs.setdefault(requests, ResourceClaimSpec(requests))


_specs: WeakValueDictionary[tuple[DeviceRequest, ...], ResourceClaimSpec] = WeakValueDictionary()


def _requests(entry: Obj) -> Iterator[DeviceRequest]:
    name = entry.get("name") or ""
    for alternative in entry.get("firstAvailable") or ():
        request = _request(f"{name}/{alternative.get('name')}", alternative)
        yield request._replace(uncountable_by="firstAvailable")
    if not entry.get("firstAvailable"):
        yield _request(name, entry.get("exactly") or {})


def _request(name: str, fields: Obj) -> DeviceRequest:
    mode, uncountable_by = fields.get("allocationMode") or "ExactCount", ""
    if mode != "ExactCount":
        uncountable_by = f"allocationMode: {mode}"
    elif fields.get("adminAccess"):
        uncountable_by = "adminAccess"
    device_class, count = fields.get("deviceClassName") or "", max(1, fields.get("count") or 1)
    return DeviceRequest(name, device_class, count, _expressions(fields), uncountable_by)


def _expressions(holder: Obj) -> tuple[str, ...]:
    found = (dig(selector, "cel", "expression") for selector in holder.get("selectors") or ())
    return tuple(filter(None, found))


class ResourceClaimTemplate(NamedTuple):
    """The record of a claim template. Its spec is immutable, so users replace it to edit it."""

    meta: Meta
    spec: ResourceClaimSpec

    @classmethod
    def parse(cls, obj: Obj) -> "ResourceClaimTemplate":
        return cls(Meta.parse(obj, bare=True), ResourceClaimSpec.parse(dig(obj, "spec", "spec")))


class AllocatedDevice(NamedTuple):
    """A device that kube-scheduler has given to a ResourceClaim."""

    request: str
    driver: str
    pool: str
    device: str


class ResourceClaim(NamedTuple):
    """The record of a ResourceClaim."""

    meta: Meta
    spec: ResourceClaimSpec
    # This is None until it is allocated. Admin access takes a device from nobody, and is left out.
    allocated: tuple[AllocatedDevice, ...] | None = None

    def devices_for(self, request: DeviceRequest) -> list[AllocatedDevice]:
        return [each for each in self.allocated or () if each.request == request.name]

    def count_for(self, request: DeviceRequest) -> int:
        """Return how many devices one of its requests has, or is sure to get."""
        if self.allocated is None:
            return 0 if request.uncountable_by else request.count
        return len(self.devices_for(request))

    @classmethod
    def parse(cls, obj: Obj) -> "ResourceClaim":
        claim = cls(Meta.parse(obj, bare=True), ResourceClaimSpec.parse(obj.get("spec")))
        if (allocation := dig(obj, "status", "allocation")) is None:
            return claim
        devices = (
            AllocatedDevice(*(shared_text(result[field]) for field in AllocatedDevice._fields))
            for result in dig(allocation, "devices", "results") or ()
            if not result.get("adminAccess")
        )
        return claim._replace(allocated=tuple(devices))
