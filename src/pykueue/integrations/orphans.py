"""Reports on Workloads whose owner is gone.

Once its pods have stopped, such a Workload loses its finalizer and, with the feature gate
FinishOrphanedWorkloads, is finished.
"""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import POD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.owner import Because, OwnerReport
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Read
from pykueue.core.slices import workload_named
from pykueue.core.view import View
from pykueue.integrations.contract import Review
from pykueue.integrations.kinds.catalog import disabled_kinds
from pykueue.integrations.liveness import workload_liveness
from pykueue.integrations.started_pods import StartedPods

_OWNER_NOT_FOUND = Because("OwnerNotFound", "The workload's owner no longer exists")
_AWAITS_JOB = "It has lost its job, which may yet be restored from a backup"
_RESTORE_SECONDS = 600  # how long a restored prebuilt Workload waits for its job to follow


def orphan_report(
    workload: Workload,
    view: View,
    settings: Settings,
    now: float,
    started_pods: StartedPods,
    *proof: Read,
) -> OwnerReport:
    """Report on a Workload without an owner, which keeps its quota while a pod is live.

    `proof` are the reads that show that the owner is really gone, and not just missing from the
    store.
    """
    pods = workload_liveness(workload, view, now)
    stopped = not (pods.any_live and workload.has_quota_reservation)
    if workload.has_quota_reservation:
        proof += (started_pods.read_without_job(workload),)
    finish = stopped and settings.enabled("FinishOrphanedWorkloads")
    return OwnerReport(
        ended=_OWNER_NOT_FOUND if finish else None,
        stopped=stopped,
        departing=True,
        evidence=proof,
        valid_until=pods.changes_at,
    )


def _is_orphan(workload: Workload) -> bool:
    """Return whether the Workload was a job's, and has lost its owner references."""
    return not workload.meta.owners and names.JOB_UID_LABEL in workload.meta.labels


class Orphans:
    """The integration that is asked last, for a Workload that no other one reports on.

    It covers a job's Workload that has lost its owner references, as after `--cascade=orphan` or a
    restore, and a deleted Workload whose owner's kind is no longer enabled.
    """

    kinds = (POD,)
    reviewed_kinds = ()

    def __init__(self, settings: Settings, started_pods: StartedPods) -> None:
        self._started_pods = started_pods
        self._settings, self._disabled = settings, disabled_kinds(settings)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the Workload of a pod that has ended, is being deleted or is gone."""
        pod = new or old
        if not isinstance(pod, Pod) or pod.workload is None:
            return ()
        return [pod.workload] if new is None or pod.has_ended or pod.meta.deleting else ()

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        workload = workload_named(cast(Key, key), view)
        return [workload.meta.key] if workload else []

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        owner = workload.meta.controller
        if (
            owner
            and workload.meta.deleting
            and any(k.api.is_kind_of(owner) for k in self._disabled)
        ):
            # The owner's kind is no longer enabled, so nobody else would remove the finalizer.
            return orphan_report(workload, view, self._settings, now, self._started_pods)
        if not _is_orphan(workload):
            return None
        # A Workload that we created has our finalizer, and its job gets a new one if it is
        # restored. A prebuilt one has none, and waits a while for its job to adopt it again.
        prebuilt = names.IN_USE_FINALIZER not in workload.meta.finalizers
        ends_orphans = self._settings.enabled("FinishOrphanedWorkloads")
        if prebuilt and workload.admission is None and not ends_orphans:
            return None  # it is queued like any Workload that nobody owns
        deadline = workload.meta.created_at + _RESTORE_SECONDS
        if prebuilt and workload.admission is None and now < deadline:
            return OwnerReport(stopped=True, on_hold=_AWAITS_JOB, valid_until=deadline)
        return orphan_report(workload, view, self._settings, now, self._started_pods)

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        """Do nothing. Pods that run on after an eviction are stopped by `controllers.live_pods`."""
        return Plan()

    def default(self, review: Review) -> None:
        """Do nothing, since this integration reviews no kind."""

    def validate(self, review: Review) -> Iterable[Fault]:
        return ()
