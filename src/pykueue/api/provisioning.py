"""The kinds of the ProvisioningRequest admission check, and the names that its objects get."""

import hashlib

from pykueue.api import names
from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import dig
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.provisioning import (
    PodTemplate,
    ProvisioningRequest,
    ProvisioningRequestConfig,
)

AUTOSCALER_GROUP = "autoscaling.x-k8s.io"
# The annotations by which the autoscaler knows the pods that a request was made for.
CONSUMED_REQUEST_ANNOTATION = f"{AUTOSCALER_GROUP}/consume-provisioning-request"
PROVISIONING_CLASS_ANNOTATION = f"{AUTOSCALER_GROUP}/provisioning-class-name"
POD_ANNOTATIONS = CONSUMED_REQUEST_ANNOTATION, PROVISIONING_CLASS_ANNOTATION
# An annotation of a job with this prefix becomes a parameter of its requests.
PARAMETER_PREFIX = f"provreq.{names.GROUP}/"
LONGEST_PARAMETER = 255  # as the autoscaler's CRD has it
# How a check's message begins while the API server refuses its request or a PodTemplate.
REFUSED_CREATE = "Error creating"

PROVISIONING_REQUEST = Kind(
    AUTOSCALER_GROUP,
    "v1",
    "ProvisioningRequest",
    "provisioningrequests",
    namespaced=True,
    parse=ProvisioningRequest.parse,
)
PROVISIONING_REQUEST_CONFIG = Kind(
    names.GROUP,
    "v1beta2",
    "ProvisioningRequestConfig",
    "provisioningrequestconfigs",
    namespaced=False,
    parse=ProvisioningRequestConfig.parse,
)
POD_TEMPLATE = Kind(
    "", "v1", "PodTemplate", "podtemplates", namespaced=True, parse=PodTemplate.parse
)
# The check needs all three. The last two are watched only where the first is installed.
PROVISIONING_KINDS: tuple[AnyKind, ...] = (
    PROVISIONING_REQUEST,
    PROVISIONING_REQUEST_CONFIG,
    POD_TEMPLATE,
)

_HASH_DIGITS = 5
_LONGEST_STEM = 253 - 1 - _HASH_DIGITS


def consumed_request(check: AdmissionCheckState, pod_set: str | None = None) -> str:
    """Return the request to which a check's updates tie this pod set or any, or else ""."""
    updates = (each for each in check.pod_set_updates if pod_set in (None, each["name"]))
    found = (dig(update, "annotations", CONSUMED_REQUEST_ANNOTATION) for update in updates)
    return next(filter(None, found), "")


def request_name(workload: str, check: str, attempt: int) -> str:
    """Return the name that Kueue would give a request, so that either finds the other's."""
    return _within_limit(f"{workload}-{check}-{attempt}")


def template_name(request: str, pod_set: str) -> str:
    """Return the name that Kueue would give the PodTemplate of a request's pod set."""
    return _within_limit(f"ppt-{request}-{pod_set}")


def other_name(name: str, distinction: str) -> str:
    """Return a name to use in place of one that is taken. Each `distinction` gives another."""
    return _with_hash(name, f"{name}\n{distinction}")


def _within_limit(name: str) -> str:
    return name if len(name) <= _LONGEST_STEM else _with_hash(name, name)


def _with_hash(name: str, hashed: str) -> str:
    suffix = hashlib.sha1(hashed.encode(), usedforsecurity=False).hexdigest()[:_HASH_DIGITS]
    return f"{name[:_LONGEST_STEM].rstrip('.')}-{suffix}"  # No part of a name starts with a dash.
