"""The writes that concern a chain of slices as a whole, whatever the size of its job."""

from collections.abc import Iterable

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.core.slices import SUPERSEDED_SLICES, has_nodes_in_use
from pykueue.core.view import View

# An autoscaler leaves a finished slice behind at each step up, for as long as its cluster lives.
KEPT_SLICES = 10


def pass_on_deactivation(current: Workload, slices: Iterable[Workload]) -> Write | None:
    """Return the write that deactivates the current slice because another is, if it is due.

    As with any deactivation by an admin, the job's owner can then no longer undo an earlier stop.
    """
    others = (each for each in slices if each is not current and not each.is_finished)
    inactive = next((each for each in others if not (each.active or each.meta.deleting)), None)
    if inactive is None or current.meta.deleting:
        return None
    if not (current.active or current.resumable_stop):
        return None
    patch = {
        "metadata": {"annotations": {names.RESUMABLE_ANNOTATION: None}},
        "spec": {"active": False},
    }
    message = f"Deactivated together with the slice {inactive.meta.name}"
    event = Event(WORKLOAD, current.meta, "UpdatedWorkload", message)
    return requests.patch(WORKLOAD, current.meta, patch, events=[event])


def delete_old_slice(job: Unstructured, view: View) -> Write | None:
    """Return the deletion of a job's oldest superseded slice, if it has too many."""
    if view.count(SUPERSEDED_SLICES, job.meta.uid) <= KEPT_SLICES:
        return None
    found = view.find(SUPERSEDED_SLICES, job.meta.uid)
    found.sort(key=lambda each: (each.meta.created_at, each.meta.resource_version))
    for old in found[:-KEPT_SLICES]:
        if not (has_nodes_in_use(old, view) or old.meta.deleting):
            return requests.delete(WORKLOAD, old.meta)
    return None
