"""When a running job is stopped at the latest, by Kueue's time limit or by a limit of its own."""

from pykueue.api.kinds import POD
from pykueue.api.objects import Obj, dig
from pykueue.api.records.workload import Workload
from pykueue.api.times import earliest, parse_optional_time
from pykueue.explain.answer import Question
from pykueue.explain.owners import job_of
from pykueue.integrations.kinds.declared import value_at
from pykueue.lifecycle.time_limit import execution_deadline


def ends_at(workload: Workload, question: Question) -> float | None:
    """Return when a limit stops a running Workload, or None if it has none."""
    return earliest(execution_deadline(workload), active_deadline(workload, question))


def active_deadline(workload: Workload, question: Question) -> float | None:
    """Return when the `activeDeadlineSeconds` of a running job or a single Pod ends it.

    That of a job's pod template ends only one pod, which the job may replace.
    """
    owner, admitted_at = workload.meta.controller, workload.running_since
    if owner is None or admitted_at is None or workload.must_release_quota:
        return None
    body: Obj | None = None
    field: str | None = "spec.activeDeadlineSeconds"
    if job := job_of(workload, question.sources):
        body, field = job.record.body, job.kind.active_deadline_field
    elif POD.is_kind_of(owner) and POD in question.sources.kinds:
        pod = question.sources.view.get(POD, (workload.meta.namespace, owner.name))
        body = pod.body if pod else None
    seconds = value_at(body, field) if field else None
    if type(seconds) is not int:
        return None
    # The controller counts from when it has seen the job start.
    return max(admitted_at, parse_optional_time(dig(body, "status", "startTime")) or 0) + seconds
