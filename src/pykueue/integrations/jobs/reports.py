"""The reports in which a job is described to the lifecycle, one function for each situation."""

from pykueue.api import names
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import OUT_OF_SYNC, Workload
from pykueue.api.resuming import listed_stops
from pykueue.api.times import earliest
from pykueue.core.owner import FAILED_TO_START, Because, OwnerReport
from pykueue.core.view import View
from pykueue.integrations.jobs import remaining_pods, steps, stop_ack
from pykueue.integrations.jobs.job_pods import job_liveness
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload
from pykueue.integrations.jobs.service_clusters import shows_earlier_run
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.managed import is_paused
from pykueue.integrations.started_pods import StartedPods
from pykueue.integrations.validation import own_time_limit, prebuilt_workload

_OUT_OF_SYNC = Because(OUT_OF_SYNC, "The prebuilt workload is out of sync with its user job")
_PAUSED = f"The job is paused by its annotation {names.PAUSED_ANNOTATION}"


def report_on(job_wl: JobWithWorkload, started_pods: StartedPods) -> OwnerReport:
    """Report on a job that has not ended, for its current Workload."""
    kind, job, workload = job_wl.kind, job_wl.job, job_wl.workload
    paused = is_paused(job.meta)
    hold = _PAUSED if paused else kind.reason_to_hold(job.body)
    # A Workload that lost its job before it had the job's UID label would stay OnHold for ever.
    # So until it has that label, a hold makes it outdated instead.
    on_hold = hold if steps.is_labelled(job, workload) else None
    changed = not job_wl.matches or job_wl.is_relabelled
    outdated = changed or job_wl.needs_reclaimed_pods or hold != on_hold
    # Until it is restored, the job could only run on the flavors of its last admission.
    unrestored = job_wl.injected and workload.admission is None
    conflict = None if hold else job_wl.start_conflict()
    # Whether the job has really stopped matters only when its quota is to be released.
    stopping = workload.has_quota_reservation and bool(
        workload.must_release_quota or on_hold or outdated or conflict
    )
    stopped = job_wl.stopped if stopping else not workload.has_quota_reservation
    ended = None
    if prebuilt_workload(job.meta) and changed and stopped and not job_wl.injected:
        ended = _OUT_OF_SYNC  # a prebuilt Workload is never updated to follow its job
    elif conflict and stopped:  # pods of an earlier start may still run
        ended = Because(FAILED_TO_START, conflict)
    return OwnerReport(
        owner=(kind.api, job.meta),
        ended=ended,
        stopped=stopped,
        ready=not job_wl.suspended and kind.is_ready(job.body) and not shows_earlier_run(kind, job),
        last_ready_at=job_wl.last_ready_at,
        outdated=outdated or unrestored,
        on_hold=on_hold,
        paused=paused and on_hold is not None,
        time_limit=own_time_limit(job.meta),
        serves=kind.serves(job.body),
        inherited_pods=job_wl.inherited_pods,
        resumed_stops=listed_stops(job.meta),
        reclaimable=job_wl.reclaimable,
        evidence=job_wl.evidence(started_pods) if stopping and stopped else (),
        valid_until=job_wl.may_stop_at if stopping else None,
    )


def report_on_ended(
    kind: JobKind,
    job: Unstructured,
    workload: Workload,
    ended: Because,
    view: View,
    now: float,
    started_pods: StartedPods,
) -> OwnerReport:
    """Report on a job that has ended.

    To finish the Workload releases its quota, so the end is reported only once no pod is live.
    """
    owner = kind.api, job.meta
    if not workload.has_quota_reservation:
        return OwnerReport(owner=owner, ended=ended)
    left = remaining_pods.counted_liveness(job, workload, view, now)
    if left.any_live or remaining_pods.may_be_ungating(job, workload, view):
        return OwnerReport(owner=owner, departing=True, valid_until=left.changes_at)
    evidence = () if kind.reports_no_pods(job.body) else (started_pods.read(workload, kind, job),)
    return OwnerReport(owner=owner, ended=ended, evidence=evidence)


def report_on_extra(
    job_wl: JobWithWorkload, current: Workload | None, started_pods: StartedPods
) -> OwnerReport:
    """Report on a second Workload of one job, which the reconciler is deleting."""
    pods = job_wl.workload_pod_liveness
    is_same_chain = current is not None and current.pods_key == job_wl.workload.pods_key
    if is_same_chain and not job_wl.workload.has_quota_reservation:
        return OwnerReport(stopped=True, outdated=True)  # Its chain's pods are the current slice's.
    # The job may have been started under this one, and its controller may still be making pods.
    done_with = (
        not job_wl.workload.has_quota_reservation
        or job_wl.is_injected_for_another
        or job_wl.stopped
    )
    return OwnerReport(
        stopped=done_with and not pods.any_live,
        outdated=True,
        evidence=job_wl.evidence(started_pods),
        valid_until=earliest(pods.changes_at, job_wl.may_stop_at),
    )


def report_on_malformed(
    kind: JobKind,
    job: Unstructured,
    workload: Workload,
    view: View,
    now: float,
    started_pods: StartedPods,
) -> OwnerReport:
    """Report on a job whose templates cannot be read. It can stop without their being restored."""
    pods = job_liveness(job, [workload], view, now)
    idle = kind.is_suspended(job.body) and not view.has_write_in_flight(kind.api, job.meta.key)
    acknowledged = stop_ack.is_acknowledged(kind, job) or stop_ack.has_timed_out(job.meta, now)
    return OwnerReport(
        stopped=not workload.has_quota_reservation or (idle and acknowledged and not pods.any_live),
        outdated=True,
        evidence=(started_pods.read(workload, kind, job),),
        valid_until=earliest(pods.changes_at, stop_ack.times_out_at(job.meta, now)),
    )
