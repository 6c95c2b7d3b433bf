"""The writes by which a job's owner runs again what the manager stopped for a limit.

An owner may edit their job but not its Workload, so their wish has to come from the job. But a job
is also edited, applied again, copied and restored, and none of that may undo a deactivation. So the
wish names the one stop that it is for:

1. The write that sets `spec.active` to false for the time limit or the retries also gives the
   Workload the annotation `pykueue/resumable`. Its value is a new ID for this stop.
2. The owner puts that ID in the job's annotation `pykueue/resume`, as `pykueue resume` does.
3. Once the quota is released, one write sets `spec.active` to true and removes the ID.

The job's annotation may stay for ever: the next stop has another ID, and so has any stop of another
Workload. A deactivation by anyone else has no ID, even if it comes just before step 1, since the
write of that step then conflicts. An admin who wants a stop to last removes its ID. The Workload
webhook does that for whoever sets `spec.active`, even to the value that it has.
"""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.records.workload import LIMIT_CAUSES, Workload
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.lifecycle.status_builder import StatusBuilder


def deactivation_patch(workload: Workload) -> Obj:
    """Return the patch that deactivates a marked Workload, with an ID if its owner may undo it."""
    patch: Obj = {"spec": {"active": False}}
    if workload.deactivation_cause in LIMIT_CAUSES:
        patch |= _with_stop_id(workload.new_stop_id)
    return patch


def drop_outdated_stop_id(builder: StatusBuilder) -> Write | None:
    """Remove an ID that no longer counts, so that it cannot come to count for a later stop.

    That is so after a reactivation that skipped the webhook, and after a check's rejection.
    """
    workload = builder.stored
    if names.RESUMABLE_ANNOTATION in workload.meta.annotations and not workload.resumable_stop:
        return requests.patch(WORKLOAD, workload.meta, _with_stop_id(None))
    return None


def reactivate_if_resumed(builder: StatusBuilder) -> Write | None:
    """Set `spec.active` to true if the job's owner has asked to undo this very stop.

    It waits for the release of the quota, which also resets the execution time.
    """
    workload, report = builder.stored, builder.context.owner
    if report is None or workload.admission or workload.resumable_stop not in report.resumed_stops:
        return None
    message = f"Reactivated by the annotation {names.RESUME_ANNOTATION} of its job"
    events = [Event(WORKLOAD, workload.meta, "Resumed", message)]
    if report.owner:
        events.append(Event(*report.owner, "Resumed", f"Reactivated Workload {workload.meta.name}"))
    patch = {"spec": {"active": True}} | _with_stop_id(None)
    return requests.patch(WORKLOAD, workload.meta, patch, events=events)


def _with_stop_id(stop_id: str | None) -> Obj:
    return {"metadata": {"annotations": {names.RESUMABLE_ANNOTATION: stop_id}}}
