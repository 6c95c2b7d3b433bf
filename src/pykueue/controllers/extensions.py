"""Decides whether a running Workload's time limit may be extended, in the webhook and after it.

The webhook refuses an extension that would delay a reservation. One that it has let through, or
never saw, is judged again by `asked_extension` each time that its Workload is reconciled.
"""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, dig
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.records.workload import Workload
from pykueue.api.time_limits import annotated_limit, asked_limit
from pykueue.controllers.scheduler_sync import SchedulerSync
from pykueue.core.extensions import Extension
from pykueue.core.owner import OwnerReport
from pykueue.core.turns import yielding
from pykueue.core.view import WORKLOADS_BY_OWNER, View
from pykueue.integrations.validation import annotation_field, label_field
from pykueue.integrations.workloads import max_execution_seconds
from pykueue.lifecycle.time_limit import execution_deadline

# The annotations from which the limit of an admitted Workload follows. Its spec cannot change.
_ANNOTATIONS = (
    names.EXTENDED_LIMIT_ANNOTATION,
    names.GRANTED_LIMIT_ANNOTATION,
    names.DEFAULTED_LIMIT_ANNOTATION,
    names.SERVING_ANNOTATION,
)


def asked_extension(
    workload: Workload, report: OwnerReport | None, sync: SchedulerSync
) -> Extension | None:
    """Return the longer limit that is asked for a Workload and not yet granted, if there is one.

    The label of a job without quota is no extension: the integration copies it to the spec.
    """
    limit = workload.max_execution_seconds
    if (
        limit is None
        or workload.is_finished
        or (workload.admission and workload.must_release_quota)
    ):
        return None
    label = report.time_limit if report and workload.admission else None
    asked = asked_limit(workload, label)
    if asked is None or asked == limit:
        return None
    # An earlier release granted an extension by copying the label to only this annotation.
    was_granted = asked == label == annotated_limit(workload, names.EXTENDED_LIMIT_ANNOTATION)
    if was_granted and names.GRANTED_LIMIT_ANNOTATION not in workload.meta.annotations:
        return Extension(asked)
    return _judged(workload, asked, sync)


def _judged(workload: Workload, limit: int, sync: SchedulerSync) -> Extension:
    stored, deadline = workload.max_execution_seconds, execution_deadline(workload)
    if stored is None or deadline is None or limit <= stored:
        return Extension(limit)
    running = sync.running(workload)
    latest = running.latest_end() if running else None
    if latest is None:
        return Extension(limit)
    longest = stored + max(0, int(latest.moment - workload.grace_seconds - deadline))
    return Extension(limit) if limit <= longest else Extension(limit, latest.delayed, longest)


def edits_time_limit(obj: Obj, old: Obj, *, is_workload: bool) -> bool:
    """Say whether an update of a Workload, or else of a job or a pod, may be an extension."""
    if is_workload:
        return bool(dig(old, "status", "admission") and _edited_annotation(obj, old))
    labels = (dig(each, "metadata", "labels") or {} for each in (obj, old))
    after, before = map(max_execution_seconds, labels)
    return after is not None and after != before


def job_extension_faults(obj: Obj, old: Obj, view: View, sync: SchedulerSync) -> Iterator[Fault]:
    """Yield the reason to refuse the new time limit label of a job, a pod or a serving object."""
    limit = max_execution_seconds(obj["metadata"]["labels"]) or 0
    owned = view.find(WORKLOADS_BY_OWNER, dig(old, "metadata", "uid"))
    extensions = ((_judged(workload, limit, sync), workload) for workload in yielding(owned))
    refused = (pair for pair in extensions if pair[0].delays)
    if strictest := min(refused, key=lambda pair: pair[0].longest, default=None):
        extension, workload = strictest
        yield Fault(label_field(names.MAX_EXECUTION_TIME_LABEL), extension.refusal(workload))


def workload_extension_faults(obj: Obj, old: Obj, sync: SchedulerSync) -> Iterator[Fault]:
    """Yield the reason to refuse an edit of a Workload that lengthens or removes its limit."""
    before = WORKLOAD.parse(old)
    extension = _judged(before, asked_limit(WORKLOAD.parse(obj)) or LONGEST_TIME_LIMIT, sync)
    if extension.delays and (key := _edited_annotation(obj, old)):
        yield Fault(annotation_field(key), extension.refusal(before))


def _edited_annotation(obj: Obj, old: Obj) -> str | None:
    after, before = (dig(each, "metadata", "annotations") or {} for each in (obj, old))
    return next((key for key in _ANNOTATIONS if after.get(key) != before.get(key)), None)
