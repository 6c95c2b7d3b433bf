"""What a job says about its Workload."""

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.times import earliest
from pykueue.core.owner import FAILED_TO_START, Because, OwnerReport
from pykueue.core.view import View
from pykueue.integrations.jobs import remaining_pods, steps, stop_ack
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload, pods_of, read_pods_of
from pykueue.integrations.jobs.kind import JobKind
from pykueue.integrations.liveness import liveness, read_started_pods
from pykueue.integrations.managed import is_paused
from pykueue.integrations.validation import prebuilt_workload

_OUT_OF_SYNC = Because("OutOfSync", "The prebuilt workload is out of sync with its user job")
_PAUSED = f"The job is paused by its annotation {names.PAUSED_ANNOTATION}"


def report_on(pair: JobWithWorkload) -> OwnerReport:
    kind, job, workload = pair.kind, pair.job, pair.workload
    paused = is_paused(job.meta)
    # Nobody would end the hold of a Workload that lost its job before it was labelled.
    hold = _PAUSED if paused and steps.is_labelled(job, workload) else None
    changed = not pair.matches or pair.is_relabelled
    outdated = changed or pair.needs_reclaimed_pods or (paused and not hold)
    # Until it is restored, the job could only run on the flavors of its last admission.
    unrestored = pair.injected and workload.admission is None
    conflict = None if paused else pair.start_conflict()
    stopping = workload.has_quota_reservation and bool(
        workload.must_release_quota or hold or outdated or conflict
    )
    stopped = pair.stopped if stopping else not workload.has_quota_reservation
    ended = None
    if prebuilt_workload(job.meta) and changed and stopped and not pair.injected:
        ended = _OUT_OF_SYNC
    elif conflict and stopped:  # pods of an earlier start may still run
        ended = Because(FAILED_TO_START, conflict)
    return OwnerReport(
        (kind.api, job.meta),
        ended,
        stopped,
        ready=not pair.suspended and kind.is_ready(job.body),
        last_ready_at=pair.served_at,
        outdated=outdated or unrestored,
        on_hold=hold,
        paused=hold is not None,
        reclaimable=pair.reclaimable,
        evidence=pair.evidence() if stopping and stopped else (),
        valid_until=pair.may_stop_at if stopping else None,
    )


def report_on_ended(
    kind: JobKind, job: Unstructured, workload: Workload, ended: Because, view: View, now: float
) -> OwnerReport:
    """To finish the Workload frees its quota, so that waits for the pods."""
    about = kind.api, job.meta
    if not workload.has_quota_reservation:
        return OwnerReport(about, ended)
    pods = remaining_pods.counted_pods(job, workload, view)
    left = liveness(pods, now)
    # A write in flight may be letting a pod through its gate, on this Workload's quota.
    starting = any(pod.gates and view.has_write_in_flight(POD, pod.meta.key) for pod in pods)
    if left.any_live or starting:
        return OwnerReport(about, departing=True, valid_until=left.changes_at)
    evidence = () if kind.reports_no_pods(job.body) else (read_pods_of(kind, job, workload),)
    return OwnerReport(about, ended, evidence=evidence)


def report_on_extra(pair: JobWithWorkload) -> OwnerReport:
    """For a second Workload of one job, which is being deleted."""
    pods = pair.workload_pod_liveness
    # The job may have been started under this one, and its controller may still be making pods.
    done_with = (
        not pair.workload.has_quota_reservation or pair.is_injected_for_another or pair.stopped
    )
    return OwnerReport(
        stopped=done_with and not pods.any_live,
        outdated=True,
        evidence=pair.evidence(),
        valid_until=earliest(pods.changes_at, pair.may_stop_at),
    )


def report_on_malformed(
    kind: JobKind, job: Unstructured, workload: Workload, view: View, now: float
) -> OwnerReport:
    """Its templates cannot be read, so its quota comes back without their being restored."""
    pods = liveness(pods_of(job, workload, view), now)
    idle = kind.is_suspended(job.body) and not view.has_write_in_flight(kind.api, job.meta.key)
    settled = stop_ack.is_acknowledged(kind, job) or stop_ack.has_timed_out(job.meta, now)
    return OwnerReport(
        stopped=not workload.has_quota_reservation or (idle and settled and not pods.any_live),
        outdated=True,
        evidence=(read_started_pods(workload, job.meta.resource_version),),
        valid_until=earliest(pods.changes_at, stop_ack.times_out_at(job.meta, now)),
    )
