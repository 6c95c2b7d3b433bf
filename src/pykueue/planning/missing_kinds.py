"""The kinds that some files lack, although the cluster may have them.

A kind can be missing because its API is not served, because whoever read the cluster may not list
it, or because a snapshot is older than the feature. Its absence then proves nothing. An active
ProvisioningRequest check must not turn inactive only because its config is not in the files.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from pykueue.api.kinds import (
    DEVICE_KINDS,
    AnyKind,
)
from pykueue.api.provisioning import PROVISIONING_KINDS, PROVISIONING_REQUEST
from pykueue.core.view import Unwatched

# A cluster can be planned on without these.
DISPENSABLE_KINDS = (*DEVICE_KINDS, *PROVISIONING_KINDS)
PLANNER_ROLE = "kueue-planner-role"


class Missing(StrEnum):
    """Why a kind is missing, as a snapshot's `leftOut` has it."""

    NOT_SERVED = "NotServed"
    FORBIDDEN = "Forbidden"
    NOT_SAVED = "NotSaved"  # by an older pykueue, or by whoever made a dump


_CAUSES = {
    Missing.FORBIDDEN: f"listing them was forbidden. {PLANNER_ROLE} may list them",
    Missing.NOT_SAVED: "the files were saved without them. A new snapshot has them",
}


def full_name(kind: AnyKind) -> str:
    """Name a kind as RBAC and kubectl do, as in `deviceclasses.resource.k8s.io`."""
    return f"{kind.plural}.{kind.group}".rstrip(".")


def missing_from(left_out: Mapping[str, str] | None) -> dict[AnyKind, Missing]:
    """Read a snapshot's `leftOut`. One without that key is from before these kinds were saved."""
    if left_out is None:
        return dict.fromkeys(DISPENSABLE_KINDS, Missing.NOT_SAVED)
    causes = {each.value: each for each in Missing}
    return {
        kind: causes.get(left_out[name], Missing.NOT_SAVED)
        for kind in DISPENSABLE_KINDS
        if (name := full_name(kind)) in left_out
    }


def unwatched_kinds(missing: Mapping[AnyKind, Missing]) -> dict[AnyKind, Unwatched]:
    """Return what to tell an engine. Only a missing API says something about the real manager."""
    return {
        kind: Unwatched.NO_CRD if cause is Missing.NOT_SERVED else Unwatched.NOT_LISTED
        for kind, cause in missing.items()
    }


def describe_missing(
    missing: Mapping[AnyKind, Missing], *, has_devices: bool, has_provisioning: bool
) -> Iterator[str]:
    """Yield a note for each feature that the cluster uses, and whose objects are left out."""
    has_provisioning &= missing.get(PROVISIONING_REQUEST) is not Missing.NOT_SERVED
    for is_used, kinds, result in (
        (has_devices, DEVICE_KINDS, "No waiting job with a claim template is seen to start"),
        (has_provisioning, PROVISIONING_KINDS, "ProvisioningRequest checks stay as they are"),
    ):
        for cause, words in _CAUSES.items() if is_used else ():
            if names := [full_name(kind) for kind in kinds if missing.get(kind) is cause]:
                yield f"{', '.join(names)} are left out, since {words}. {result}"
