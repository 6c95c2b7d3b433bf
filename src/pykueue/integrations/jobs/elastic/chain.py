"""The writes that concern a chain of slices as a whole, whatever the size of its job."""

from collections.abc import Iterable

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.core.view import Index, View

# An autoscaler leaves a finished slice behind at each step up, for as long as its cluster lives.
KEPT_SLICES = 10

_SUPERSEDED = Index(
    WORKLOAD,
    lambda wl: (
        [o.uid] if wl.is_superseded and not wl.meta.deleting and (o := wl.meta.controller) else []
    ),
)


def pass_on_deactivation(current: Workload, replacements: Iterable[Workload]) -> Write | None:
    """Return the write that deactivates the current slice because a replacement is, if it is due.

    As with any deactivation by an admin, the job's owner can then no longer undo an earlier stop.
    """
    inactive = next((each for each in replacements if not each.active), None)
    if inactive is None or inactive.meta.deleting or current.meta.deleting:
        return None
    if not (current.active or current.resumable_stop):
        return None
    patch = {
        "metadata": {"annotations": {names.RESUMABLE_ANNOTATION: None}},
        "spec": {"active": False},
    }
    message = f"Deactivated together with its replacement {inactive.meta.name}"
    event = Event(WORKLOAD, current.meta, "UpdatedWorkload", message)
    return requests.patch(WORKLOAD, current.meta, patch, events=[event])


def delete_old_slice(job: Unstructured, view: View) -> Write | None:
    """Return the deletion of a job's oldest superseded slice, if it has too many."""
    if view.count(_SUPERSEDED, job.meta.uid) <= KEPT_SLICES:
        return None
    metas = (each.meta for each in view.find(_SUPERSEDED, job.meta.uid))
    return requests.delete(WORKLOAD, min(metas, key=lambda m: (m.created_at, m.resource_version)))
