"""Fails a Job that the manager has stopped for a limit, where to stay stopped would do harm.

A deactivated Job is only suspended, so a CronJob with `concurrencyPolicy: Forbid` would wait for it
for ever. Such a Job is failed instead, as is any Job whose annotation asks for that. A CronJob also
owns the Jobs of `kubectl create job --from`, but does not wait for them, so they only stay stopped.

The manager does not set the condition Failed. The API server allows that only once all the pods are
counted, which is the Job controller's business. It sets FailureTarget, as that controller does when
`activeDeadlineSeconds` has passed, and the controller then ends the Job with the same reason. This
comes after the usual stop, so the pods have had their grace period and the quota is released.
"""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB, CronJob
from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import Key, dig
from pykueue.api.records.meta import Condition, Meta, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.resuming import listed_stops
from pykueue.api.times import format_time
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read, Write
from pykueue.core.turns import yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.kinds.batch import JOB, has_foreign_controller
from pykueue.integrations.kinds.kind import true_condition
from pykueue.integrations.managed import is_paused

_FAILURE_TARGET = "FailureTarget"
_ENDING = _FAILURE_TARGET, "Failed", "SuccessCriteriaMet", "Complete"


def reason_to_fail(workload: Workload, view: View) -> str | None:
    """Return why the Job of a Workload that was stopped for a limit is failed, or None if it stays.

    The words follow "because".
    """
    job = _job_of(workload, view) if workload.resumable_stop else None
    if job is None or is_paused(job.meta) or has_foreign_controller(job.body):
        return None
    if workload.resumable_stop in listed_stops(job.meta):
        return None
    if choice := job.meta.annotations.get(names.ON_LIMIT_ANNOTATION):
        return f"it has {names.ON_LIMIT_ANNOTATION}: Fail" if choice == "Fail" else None
    cron_job = _cron_job_of(job.meta, view)
    if cron_job and job.meta.uid in _awaited_jobs(cron_job):
        return f"cronjob/{cron_job.meta.name} makes no Job until it has ended"
    return None


class StoppedJobFailer:
    """The reconciler that sets FailureTarget. A key is a Workload's namespace and name."""

    kinds = (WORKLOAD, JOB, CRON_JOB)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if isinstance(new, Workload):
            found = [new]
        elif isinstance(new, CronJob):
            uids = yielding(_awaited_jobs(new))
            found = [each for uid in uids for each in view.find(WORKLOADS_BY_CONTROLLER, uid)]
        else:
            found = view.find(WORKLOADS_BY_CONTROLLER, new.meta.uid) if new else []
        return [workload.meta.key for workload in yielding(found) if workload.resumable_stop]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        workload = view.get(WORKLOAD, cast(Key, key))
        job = workload and _job_of(workload, view)
        if not (workload and job) or workload.admission or job.meta.deleting:
            return Plan()
        reason = reason_to_fail(workload, view)
        if reason is None or true_condition(job.body, *_ENDING):
            return Plan()
        # A failure is final, and an admin may just have reactivated the Workload.
        read = Read(WORKLOAD, *workload.meta.key, basis=workload.meta.resource_version)
        return Plan((_fail(job, workload, reason, view, now),), read_first=(read,))


def _awaited_jobs(cron_job: CronJob) -> tuple[str, ...]:
    """Return the UIDs of the Jobs that have to end before the CronJob makes another."""
    return cron_job.active_job_uids if cron_job.forbids_concurrency else ()


def _job_of(workload: Workload, view: View) -> Unstructured | None:
    owner = workload.meta.controller
    if owner is None or not JOB.is_kind_of(owner) or not view.is_loaded(CRON_JOB):
        return None
    job = view.get(JOB, (workload.meta.namespace, owner.name))
    return job if job and job.meta.uid == owner.uid else None


def _cron_job_of(job: Meta, view: View) -> CronJob | None:
    owner = job.controller
    if owner is None or not CRON_JOB.is_kind_of(owner):
        return None
    cron_job = view.get(CRON_JOB, (job.namespace, owner.name))
    return cron_job if cron_job and cron_job.meta.uid == owner.uid else None


def _fail(job: Unstructured, workload: Workload, reason: str, view: View, now: float) -> Write:
    """Return the status patch that has the Job controller fail the Job, with its events."""
    cause, status = workload.deactivation_cause or "", job.body.get("status") or {}
    stopped = f"was stopped for {workload.deactivation_detail}, and is failed because {reason}"
    target = Condition(_FAILURE_TARGET, "True", cause, f"The Job {stopped}", now)
    others = [each for each in status.get("conditions") or () if each["type"] != _FAILURE_TARGET]
    # The stop cleared the start time, and the API server lets no Job end without one.
    started = dig(job.body, "status", "startTime") or format_time(now)
    change = {"status": {"conditions": [*others, target.to_obj()], "startTime": started}}
    events = [Event(JOB, job.meta, "FailedAtLimit", target.message, warning=True)]
    if cron_job := _cron_job_of(job.meta, view):
        message = f"job/{job.meta.name} {stopped}"
        events.append(Event(CRON_JOB, cron_job.meta, "FailedAtLimit", message, warning=True))
    return requests.patch(JOB, job.meta, change, "status", events)
