"""The IDs of stops that a job's owner may undo, and the patch that resumes a job.

`lifecycle/resuming.py` explains them. A job's annotations list IDs with commas between them, since
a LeaderWorkerSet has a Workload for each group.
"""

from collections.abc import Iterable

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Meta, without_bookkeeping

_STOP_ID = "metadata", "annotations", names.RESUMABLE_ANNOTATION


def listed_stops(job: Meta, key: str = names.RESUME_ANNOTATION) -> frozenset[str]:
    """Return the IDs in one of a job's annotations, by default those that its owner has resumed."""
    text = job.annotations.get(key)
    return frozenset(text.split(",")) if text else frozenset()


def join_stops(stop_ids: Iterable[str | None]) -> str | None:
    """Return the value of an annotation that lists these IDs, or None if there are none."""
    return ",".join(sorted(filter(None, stop_ids))) or None


def resume_patch(stop_ids: Iterable[str | None], *, paused: bool) -> Obj:
    """Return the merge patch of a job that undoes these stops, and its pause if it has one."""
    annotations: Obj = {names.PAUSED_ANNOTATION: None} if paused else {}
    if listed := join_stops(stop_ids):
        annotations[names.RESUME_ANNOTATION] = listed
    return {"metadata": {"annotations": annotations}}


def overrides_stop(workload: Obj, old: Obj) -> bool:
    """Return whether an update of a Workload with a stop's ID is someone setting `spec.active`.

    A webhook sees only the result. To deactivate a Workload that is inactive changes nothing, so an
    update that changes nothing is taken for that.
    """
    if not dig(old, *_STOP_ID) or dig(workload, *_STOP_ID) != dig(old, *_STOP_ID):
        return False
    spec = workload.get("spec")
    toggled = isinstance(spec, dict) and spec.get("active") != dig(old, "spec", "active")
    return toggled or _editable_parts(workload) == _editable_parts(old)


def stop_warning(workload: Obj, old: Obj) -> str | None:
    """Return what to tell whoever edits a Workload with a stop's ID, if it stays inactive.

    They may have meant either outcome: a deactivation that comes with another edit looks like that
    edit alone.
    """
    if not dig(old, *_STOP_ID) or dig(workload, "spec", "active") is not False:
        return None
    if not dig(workload, *_STOP_ID):
        return "the job's owner can no longer resume it: it stays stopped until spec.active is true"
    if _editable_parts(workload) == _editable_parts(old):  # Only the status is written.
        return None
    return (
        "the job's owner can still resume it: to keep it stopped, "
        f"remove the annotation {names.RESUMABLE_ANNOTATION}"
    )


def _editable_parts(workload: Obj) -> tuple[object, ...]:
    metadata = without_bookkeeping(workload)["metadata"]
    fields = "labels", "annotations", "finalizers", "ownerReferences"
    return workload.get("spec"), *map(metadata.get, fields)
