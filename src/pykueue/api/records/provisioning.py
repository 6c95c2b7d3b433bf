"""Records of ProvisioningRequests, their PodTemplates and the config that they are made from.

Anyone may create ProvisioningRequests and PodTemplates. Of one that neither pykueue nor Kueue made,
all that matters is that its name is taken, so its record has nothing but bare metadata.
"""

from collections.abc import Mapping
from sys import intern
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.objects import EMPTY, Obj, dig
from pykueue.api.records.meta import Condition, Meta, parse_conditions
from pykueue.api.records.sharing import shared
from pykueue.api.selectors import Labels

# The conditions that the autoscaler sets on a ProvisioningRequest.
ACCEPTED = "Accepted"
PROVISIONED = "Provisioned"
FAILED = "Failed"
BOOKING_EXPIRED = "BookingExpired"
CAPACITY_REVOKED = "CapacityRevoked"
_CONDITIONS = (FAILED, CAPACITY_REVOKED, BOOKING_EXPIRED, PROVISIONED, ACCEPTED)

# A message may have 32 KiB, and is copied to a Workload's check, its conditions and its events.
LONGEST_MESSAGE = 4096
# A detail may have 32 KiB too, but is of use only as a label value. This is one character too many.
_LONGEST_DETAIL = 64


class RetryStrategy(NamedTuple):
    """A config's `retryStrategy`, in seconds."""

    limit: int = 3
    base: int = 60
    longest: int = 1800

    @classmethod
    def parse(cls, obj: Obj) -> "RetryStrategy":
        fields = "backoffLimitCount", "backoffBaseSeconds", "backoffMaxSeconds"
        return cls(*(max(0, obj.get(f, usual)) for f, usual in zip(fields, cls(), strict=True)))


class ProvisioningRequestConfig(NamedTuple):
    """The record of a ProvisioningRequestConfig."""

    meta: Meta
    class_name: str
    parameters: Mapping[str, str] = EMPTY
    managed_resources: frozenset[str] = frozenset()  # Empty means all.
    retries: RetryStrategy = RetryStrategy()
    selector_details: Mapping[str, str] = EMPTY  # by node label, the detail that has its value
    merge_policy: str | None = None

    @classmethod
    def parse(cls, obj: Obj) -> "ProvisioningRequestConfig":
        spec = obj.get("spec") or {}
        selectors = dig(spec, "podSetUpdates", "nodeSelector") or ()
        return cls(
            meta=Meta.parse(obj),
            class_name=spec.get("provisioningClassName") or "",
            parameters=spec.get("parameters") or EMPTY,
            managed_resources=frozenset(spec.get("managedResources") or ()),
            retries=RetryStrategy.parse(spec.get("retryStrategy") or {}),
            selector_details={e["key"]: e["valueFromProvisioningClassDetail"] for e in selectors},
            merge_policy=spec.get("podSetMergePolicy"),
        )


class ProvisioningRequest(NamedTuple):
    """The record of a ProvisioningRequest."""

    meta: Meta
    is_managed: bool = False  # pykueue or Kueue made it
    class_name: str = ""
    parameters: Mapping[str, str] = EMPTY
    pod_counts: Mapping[str, int] = EMPTY  # by the name of a PodTemplate
    conditions: Mapping[str, Condition] = EMPTY
    details: Mapping[str, str] = EMPTY  # `status.provisioningClassDetails`

    def says(self, condition: str) -> Condition | None:
        """Return the condition of this type if it is true."""
        found = self.conditions.get(condition)
        return found if found and found.is_true else None

    @property
    def answer(self) -> Condition | None:
        """The condition that matters most. While Provisioned is false, it has the estimate."""
        ended = self.says(FAILED) or self.says(CAPACITY_REVOKED) or self.says(BOOKING_EXPIRED)
        return ended or self.conditions.get(PROVISIONED) or self.conditions.get(ACCEPTED)

    @classmethod
    def parse(cls, obj: Obj) -> "ProvisioningRequest":
        if not _is_managed(obj):
            return cls(_bare_meta(obj))
        spec, conditions = obj.get("spec") or {}, parse_conditions(obj)
        details = dig(obj, "status", "provisioningClassDetails") or {}
        return cls(
            meta=Meta.parse(obj),
            is_managed=True,
            class_name=intern(spec.get("provisioningClassName") or ""),
            parameters=shared(spec.get("parameters") or {}),
            pod_counts={
                dig(each, "podTemplateRef", "name") or "": each.get("count", 0)
                for each in spec.get("podSets") or ()
            },
            conditions={
                kind: each._replace(message=shortened(each.message))
                for kind, each in conditions.items()
                if kind in _CONDITIONS
            }
            or EMPTY,
            details={key: str(value)[:_LONGEST_DETAIL] for key, value in details.items()} or EMPTY,
        )


class PodTemplate(NamedTuple):
    """The record of a PodTemplate. The Workload has the template itself, so this does not."""

    meta: Meta
    is_managed: bool = False  # pykueue or Kueue made it
    node_selector: Labels = EMPTY

    @classmethod
    def parse(cls, obj: Obj) -> "PodTemplate":
        if not _is_managed(obj):
            return cls(_bare_meta(obj))
        selector = shared(dig(obj, "template", "spec", "nodeSelector") or {})
        return cls(Meta.parse(obj), is_managed=True, node_selector=selector)


def shortened(message: str) -> str:
    """Cut a message from outside to the length that is passed on."""
    return message if len(message) <= LONGEST_MESSAGE else message[: LONGEST_MESSAGE - 4] + " ..."


def _is_managed(obj: Obj) -> bool:
    # Either mark will do, since a mutating webhook may drop the other.
    metadata = obj["metadata"]
    is_labelled = dig(metadata, "labels", names.MANAGED) == "true"
    return is_labelled or bool(dig(metadata, "annotations", names.REQUEST_DIGEST_ANNOTATION))


def _bare_meta(obj: Obj) -> Meta:
    return Meta.parse(obj, bare=True)._replace(owners=())
