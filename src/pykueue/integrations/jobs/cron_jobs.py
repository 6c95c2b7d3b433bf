"""Warns a CronJob's owner of what would otherwise go wrong in silence."""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB, CronJob
from pykueue.api.kinds import NAMESPACE, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.api.settings import Settings
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.turns import yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Index, View
from pykueue.integrations.jobs.failing import reason_to_fail
from pykueue.integrations.managed import in_managed_namespace

_SECONDS_TO_REPEAT = 3600  # The API server forgets an event after an hour.
_BY_ACTIVE_JOB = Index(CRON_JOB, lambda cron_job: cron_job.active_job_uids)
_MISLABELLED_BY_NAMESPACE = Index(
    CRON_JOB, lambda cron_job: [cron_job.meta.namespace] if cron_job.misplaced_labels else []
)


class CronJobWarnings:
    """The reconciler that posts Warning events on CronJobs. A key is a CronJob's.

    One warning is for a queueing label in the wrong place, which also reaches the CronJobs that
    never passed the webhook. The other is for a stopped Job that keeps its CronJob from going on.
    """

    kinds = (CRON_JOB, WORKLOAD, NAMESPACE)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        meta = cast(Record, new or old).meta
        if kind is CRON_JOB:
            return (meta.key,)
        if kind is NAMESPACE:
            found = view.find(_MISLABELLED_BY_NAMESPACE, meta.name)
        elif meta.controller and any(_is_stopped(cast(Workload, wl)) for wl in (old, new) if wl):
            found = view.find(_BY_ACTIVE_JOB, meta.controller.uid)
        else:
            return ()
        return [cron_job.meta.key for cron_job in yielding(found)]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        cron_job = view.get(CRON_JOB, cast(Key, key))
        if cron_job is None or not in_managed_namespace(cron_job.meta, view.get, self._settings):
            return Plan()
        events = [
            Event(CRON_JOB, cron_job.meta, "MisplacedLabel", text, warning=True)
            for text in cron_job.label_warnings()
        ]
        workload = next(_halting_workloads(cron_job, view), None)
        if workload is None:
            return Plan(events=tuple(events))
        # The hours make each repetition a new event.
        since = _stopped_since(workload)
        hours = int(max(0, now - since) // _SECONDS_TO_REPEAT)
        events.append(_halted_event(cron_job, workload, hours))
        return Plan(events=tuple(events), wake_at=since + (hours + 1) * _SECONDS_TO_REPEAT)


def _is_stopped(workload: Workload) -> bool:
    """Return whether the Workload has stopped, and stays so until a person acts."""
    is_out = workload.is_on_hold or (not workload.active and workload.eviction is not None)
    return is_out and workload.admission is None and not workload.is_finished


def _stopped_since(workload: Workload) -> float:
    reserved = workload.conditions.get(QUOTA_RESERVED)
    if workload.eviction and not workload.active:
        return workload.eviction.evicted_at
    return reserved.changed_at if reserved else workload.meta.created_at


def _halting_workloads(cron_job: CronJob, view: View) -> Iterator[Workload]:
    """Yield the Workloads of the stopped Jobs that the CronJob waits for."""
    if cron_job.forbids_concurrency and not cron_job.suspended:
        for uid in yielding(cron_job.active_job_uids):
            for workload in view.find(WORKLOADS_BY_CONTROLLER, uid):
                if _is_stopped(workload) and not reason_to_fail(workload, view):
                    yield workload


def _halted_event(cron_job: CronJob, workload: Workload, hours: int) -> Event:
    job = workload.job_name
    state = f"paused by {names.PAUSED_ANNOTATION}" if workload.active else "deactivated"
    message = (
        f"No Job is made while {job} is {state}, because concurrencyPolicy is Forbid. "
        f"Delete that Job, or see `pykueue why {job}` to run it again."
    )
    if hours:
        message += f" It has been stopped for over {hours}h."
    return Event(CRON_JOB, cron_job.meta, "HaltedByStoppedJob", message, warning=True)
