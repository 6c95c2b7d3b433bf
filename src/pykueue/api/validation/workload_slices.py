"""Checks the updates of an elastic job's Workload slices. `core/slices.py` has the terms."""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.records.workload import Workload
from pykueue.api.validation.workload_status import reserves_quota

# They say whose quota a Workload builds on, and which pods run on its own.
_CHAIN_ANNOTATIONS = (
    names.ELASTIC_JOB_ANNOTATION,
    names.FIRST_SLICE_ANNOTATION,
    names.REPLACES_ANNOTATION,
    names.FIRST_CREATED_ANNOTATION,
)


def is_slice(obj: Obj) -> bool:
    """Return whether a Workload is a slice of an elastic job."""
    return _annotation(obj, names.ELASTIC_JOB_ANNOTATION) == "true"


def slice_faults(obj: Obj, old: Obj, current_slice: str | None) -> Iterator[Fault]:
    """Yield the faults of an update. `current_slice` names the one that the job runs on, if any."""
    if reserves_quota(old.get("status") or {}):
        for key in _CHAIN_ANNOTATIONS:
            if _annotation(obj, key) != _annotation(old, key):
                yield Fault(
                    f"metadata.annotations[{key}]",
                    "cannot be changed while the Workload holds quota: leave it as it is",
                )
    is_deactivated = dig(obj, "spec", "active") is False and dig(old, "spec", "active") is not False
    if is_deactivated and is_slice(old):
        yield from _futile_deactivation(Workload.parse(old), current_slice)


def _futile_deactivation(workload: Workload, current_slice: str | None) -> Iterator[Fault]:
    """Refuse a deactivation that would be stored, and leave the job running."""
    has_other = current_slice not in (None, workload.meta.name)
    if workload.is_superseded:
        state = "has been replaced"
    elif workload.replaces and workload.meta.deleting and has_other:
        state = "is being deleted"
    else:
        return
    other = f"Workload {current_slice}" if has_other else "the job's unfinished Workload"
    message = f"this slice of {workload.job_name} {state}, and would stop nothing"
    yield Fault("spec.active", f"{message}: deactivate {other} instead")


def _annotation(obj: Obj, key: str) -> object:
    return dig(obj, "metadata", "annotations", key)
