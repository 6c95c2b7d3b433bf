"""The rules for admission checks: which ones a Workload must pass, and what Retry and Rejected do.

The checks' own controllers set the states. `quota.py` admits the Workload when all are Ready.
"""

from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.lifecycle.eviction import evict, mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder

_NEGATIVE_STATES = ("Retry", "Rejected")


def sync_with_cluster_queue(builder: StatusBuilder) -> None:
    """Make `status.admissionChecks` list the checks that the ClusterQueue requires.

    A new check starts as Pending. A check that is no longer required is removed, unless it is in
    Retry or Rejected, which must be acted on first.
    """
    queue, workload = builder.context.cluster_queue, builder.workload
    if queue is None or not (queue.spec.checks or workload.checks):
        return
    if workload.admission is None and not workload.is_queued:
        return
    wanted = _required_checks(queue.spec, workload)
    kept = [
        check
        for check in workload.checks
        if check.name in wanted or check.state in _NEGATIVE_STATES
    ]
    added = sorted(wanted - {check.name for check in kept})
    new = (AdmissionCheckState(name, "Pending", int(builder.now)) for name in added)
    builder.update(checks=(*kept, *new))


def _required_checks(queue: ClusterQueueSpec, workload: Workload) -> set[str]:
    """Return the names of the checks that apply to a Workload.

    A check applies if it names no flavors, or names one that the Workload was assigned. A check
    that names all the queue's flavors is sure to apply, and so is listed even before the
    reservation.
    """
    assigned = workload.admission.flavors if workload.admission else set()
    offered = set(queue.flavors)
    return {
        name
        for name, flavors in queue.checks.items()
        if not flavors or assigned.intersection(flavors) or offered.issubset(flavors)
    }


def apply_retry_or_rejection(builder: StatusBuilder) -> None:
    """Mark a Workload for deactivation if a check is Rejected, or else evict it if one is in Retry.

    Only a Workload that has quota is evicted, but a check in Retry is always reset. The rule
    applies to an active Workload in any state, so an answer that arrives during an eviction, or
    after it, still counts.
    """
    workload = builder.workload
    if not workload.active or not workload.checks:
        return
    if rejected := [check for check in workload.checks if check.state == "Rejected"]:
        description = _describe(rejected)
        if mark_for_deactivation(builder, "AdmissionCheck", description):
            builder.add_event(
                "AdmissionCheckRejected", f"Deactivated due to {description}", warning=True
            )
    elif retries := [check for check in workload.checks if check.state == "Retry"]:
        if workload.has_quota_reservation and not workload.is_true(EVICTED):
            evict(builder, "AdmissionCheck", f"Evicted due to {_describe(retries)}")
        _reset_retries(builder, retries)


def _reset_retries(builder: StatusBuilder, retries: list[AdmissionCheckState]) -> None:
    """Reset the checks in Retry to Pending, and delay the requeue for as long as they ask."""
    delays = [check.changed_at + check.requeue_after for check in retries if check.requeue_after]
    if delays:
        builder.update(requeue_at=max(*delays, builder.workload.requeue_at or 0))
    builder.update(
        checks=tuple(
            check.reset(builder.now)._replace(retries=(check.retries or 0) + 1)
            if check.state == "Retry"
            else check
            for check in builder.workload.checks
        )
    )


def _describe(checks: list[AdmissionCheckState]) -> str:
    """Name checks that are all in one state, with their messages, for a condition or an event."""
    checks = sorted(checks, key=lambda check: check.name)
    parts = (
        f'"{check.name}"' + (f" ({check.message})" if check.message else "") for check in checks
    )
    noun = "AdmissionChecks" if len(checks) > 1 else "AdmissionCheck"
    return f"{noun} in {checks[0].state} state: {'; '.join(parts)}"
