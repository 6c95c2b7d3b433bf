"""The reasons why the devices that a pod asks for cannot be charged."""

from enum import Enum
from typing import NamedTuple

from pykueue.api import kueue_messages


class DeviceCause(Enum):
    """Why a pod's devices cannot be charged. Each value follows the name of what is at fault."""

    DISABLED = (
        f"needs quota for devices, and the {kueue_messages.DRA_DISABLED}: have an admin turn it on"
    )
    NO_MAPPINGS = (
        f"asks for devices whose DeviceClass {kueue_messages.CLASS_NOT_MAPPED} to a resource, nor "
        "is any other: have an admin add it to resources.deviceClassMappings in the Configuration"
    )
    UNMAPPED = (
        f"asks for DeviceClass {{device_class}}, which {kueue_messages.CLASS_NOT_MAPPED} to a "
        "resource: have an admin add it to resources.deviceClassMappings in the Configuration"
    )
    BY_CAPACITY = (
        "asks for DeviceClass {device_class}, which is mapped with a capacity source, and pykueue "
        "has no quota for consumable capacity: have an admin map it by count or by counter"
    )
    SHARED = (
        "can be shared with other pods, so its devices cannot be charged: use "
        "resourceClaimTemplateName in place of resourceClaimName"
    )
    UNCOUNTABLE = (
        "has a request with {detail}, which cannot be charged: ask for an exact count of one "
        "DeviceClass"
    )
    PARTITIONED = (
        "stands for DeviceClass {device_class}, which is charged by a counter: ask for it with a "
        "ResourceClaimTemplate"
    )
    UNWATCHED = "cannot be charged, because {detail}"
    NO_TEMPLATE = "does not exist: create it in the Workload's namespace"
    NO_CLASS = "asks for DeviceClass {device_class}, which does not exist: install its driver"
    TOO_FEW = (
        "asks for {wanted} of DeviceClass {device_class}, and {detail}: check its selectors, or "
        "add such devices"
    )
    NO_COUNTER = (
        "asks for DeviceClass {device_class}, which is charged by the counter {detail}, and no "
        "matching device consumes that: check its selectors, and the mapping in the Configuration"
    )


# These can pass while the pod and its claim templates stay as they are, without a restart.
_PASSING = (
    DeviceCause.UNWATCHED,
    DeviceCause.NO_TEMPLATE,
    DeviceCause.NO_CLASS,
    DeviceCause.TOO_FEW,
    DeviceCause.NO_COUNTER,
)
_UNCOUNTABLE_IN_KUEUE = {
    "allocationMode: All": kueue_messages.ALL_DEVICES,
    "adminAccess": kueue_messages.ADMIN_ACCESS,
    "firstAvailable": kueue_messages.FIRST_AVAILABLE,
}


class DeviceFault(NamedTuple):
    """One such reason, with the objects that it is about."""

    cause: DeviceCause
    device_class: str = ""
    wanted: int = 0
    detail: str = ""
    # What is at fault: a ResourceClaimTemplate, a ResourceClaim or an extended resource.
    kind: str = ""
    name: str = ""
    entry: str = ""  # its name in the pod's `resourceClaims`
    request: str = ""  # the name of the request at fault, if one is

    @property
    def may_pass(self) -> bool:
        """Whether it is enough that someone creates an object, or publishes devices."""
        return self.cause in _PASSING

    @property
    def for_condition(self) -> str:
        """The message, with Kueue's words for the same fault where programs match on those."""
        if self.cause is DeviceCause.TOO_FEW:
            return f"{self} ({kueue_messages.TOO_FEW_DEVICES})"
        if self.cause is DeviceCause.UNCOUNTABLE and self.detail in _UNCOUNTABLE_IN_KUEUE:
            return f"{self} ({_UNCOUNTABLE_IN_KUEUE[self.detail]})"
        return str(self)

    def __str__(self) -> str:
        entry = f" (resource claim {self.entry})" if self.entry else ""
        return f"{self.kind} {self.name}{entry} {self.cause.value.format(**self._asdict())}"
