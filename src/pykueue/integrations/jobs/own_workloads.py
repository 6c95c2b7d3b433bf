"""Which Workload counts for a job, and the steps that give it one if it has none."""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read
from pykueue.core.slices import replaced_slice
from pykueue.core.view import View
from pykueue.integrations import deactivation
from pykueue.integrations.jobs import injection, steps, stop_ack
from pykueue.integrations.jobs.job_pods import job_liveness
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.liveness import workload_liveness
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.validation import prebuilt_workload


def current_workload(job: Unstructured, owned: list[Workload], view: View) -> Workload | None:
    """Return the one Workload that counts for the job, or None.

    Among those that are neither finished nor being deleted, a deactivated one wins, so that no
    duplicate can restart a stopped job. A deactivated one also wins over the prebuilt Workload
    that the job names. A slice that is yet to replace another does not count.
    """
    owned = [workload for workload in owned if not replaced_slice(workload, view)]
    if prebuilt := prebuilt_workload(job.meta):
        deactivated = [
            workload for workload in owned if not workload.active and not workload.meta.deleting
        ]
        owned = deactivated or [workload for workload in owned if workload.meta.name == prebuilt]
    return min(owned, key=_precedence, default=None)


def is_of_an_earlier_run(workload: Workload, job: Unstructured) -> bool:
    """Return whether the job has been edited to run again since this Workload's run ended.

    A deactivated Workload stays, since it keeps the job stopped. So does a prebuilt one.
    """
    is_named = job.meta.annotations.get(names.RERUN_ANNOTATION) == workload.meta.uid
    stays = not workload.active or workload.meta.deleting or prebuilt_workload(job.meta)
    return is_named and workload.is_finished and not stays


def _precedence(workload: Workload) -> tuple[object, ...]:
    """Return the sort key for a job's Workloads. The least is kept, and False sorts first."""
    meta = workload.meta
    return (
        workload.is_finished,
        meta.deleting,
        workload.active,
        not workload.has_quota_reservation,
        meta.created_at,
        meta.name,
    )


class OwnWorkloads:
    """Creates, adopts and deletes the Workloads of one kind's jobs."""

    def __init__(self, kind: JobKind, settings: Settings, ownership: Ownership) -> None:
        self._kind, self._api = kind, kind.api
        self._settings, self._ownership = settings, ownership

    def delete(self, job: Unstructured, workload: Workload, why: str) -> Plan:
        """Delete a Workload. `why` follows its name in the job's event."""
        event = Event(self._api, job.meta, "DeletedWorkload", f"{workload.meta.name} {why}")
        return Plan((requests.delete(WORKLOAD, workload.meta, [event]),))

    def ensure(self, job: Unstructured, view: View, now: float) -> Plan:
        """Take the next step to give a job a Workload: adopt a prebuilt one, or create one."""
        prebuilt_name = prebuilt_workload(job.meta)
        prebuilt = (
            view.get(WORKLOAD, (job.meta.namespace, prebuilt_name)) if prebuilt_name else None
        )
        if prebuilt and self._can_adopt(prebuilt, view, now) and not job.meta.deleting:
            return Plan((steps.adopt(self._kind, job, prebuilt),))

        # No job may run without a Workload, so first suspend and restore it, if it needs that.
        pods = job_liveness(job, (), view, now)
        timed_out = stop_ack.has_timed_out(job.meta, now) and not pods.any_live
        kind, why = self._kind.for_job(job.body, view), "It has no Workload"
        if write := steps.stop(kind, job, job_wl=None, why=why, ack_timed_out=timed_out):
            return Plan((write,))

        # A job that names a prebuilt Workload waits for that one, and never gets another.
        if prebuilt_name:
            state = "belongs to another owner" if prebuilt else "does not exist"
            message = f"Its prebuilt Workload {prebuilt_name} {state}: create one, or name another"
            event = Event(self._api, job.meta, "WorkloadNotFound", message, warning=True)
            return Plan(events=(event,))

        # A Workload made from a template that is yet to be restored would keep the old flavor.
        if job.meta.deleting or injection.is_injected(self._kind, job.body):
            return Plan()

        # The name follows from the job, so a finished Workload that lost it may be in the way.
        own_name = steps.first_workload_name(self._kind, job, view)
        former = view.get(WORKLOAD, (job.meta.namespace, own_name))
        if former and former.is_finished and not (former.meta.owners or former.meta.deleting):
            why = "has lost its owner, and makes way for a new one"
            return self.delete(job, former, why)

        plan = steps.create_workload(kind, job, view, self._settings)
        if deactivation.is_recorded(job.meta):
            # The job's last Workload was deactivated, and is not in the store. A backup tool may
            # have created it again, unseen by the watch. A new, active one would restart the job.
            read_workloads = Read(WORKLOAD, job.meta.namespace, basis=job.meta.resource_version)
            return plan._replace(read_first=(read_workloads,))
        return plan

    def _can_adopt(self, workload: Workload, view: View, now: float) -> bool:
        """Return whether a job may take this prebuilt Workload, because nothing else uses it.

        To have no controller is not enough. A pod group and a StatefulSet are plain owners of
        their Workloads, and the pods of a deleted job may still run under one.
        """
        meta = workload.meta
        if meta.controller or meta.is_owned_by_a_pod:
            return False
        other_kinds = (kind for kind in self._ownership.kinds if kind is not self._api)
        if any(kind.is_kind_of(owner) for kind in other_kinds for owner in meta.owners):
            return False
        if not workload.has_quota_reservation:
            return True
        return not workload_liveness(workload, view, now).any_live
