"""Admission checks: which ones a Workload must pass, and acting on their verdicts."""

from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.lifecycle.eviction import evict, mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder

_NEGATIVE_STATES = ("Retry", "Rejected")


def sync_with_cluster_queue(builder: StatusBuilder) -> None:
    """List the checks that the ClusterQueue asks for. An unanswered verdict is never dropped."""
    queue, workload = builder.context.cluster_queue, builder.workload
    if queue is None or not (queue.spec.checks or workload.checks):
        return
    if workload.admission is None and not workload.is_queued:
        return
    wanted = _required_checks(queue.spec, workload)
    kept = [
        each for each in workload.checks if each.name in wanted or each.state in _NEGATIVE_STATES
    ]
    added = sorted(wanted - {each.name for each in kept})
    builder.update(
        checks=(*kept, *(AdmissionCheckState(name, "Pending", int(builder.now)) for name in added))
    )


def _required_checks(queue: ClusterQueueSpec, workload: Workload) -> set[str]:
    assigned = workload.admission.flavors if workload.admission else set()
    offered = set(queue.flavors)
    return {
        name
        for name, flavors in queue.checks.items()
        if not flavors or assigned.intersection(flavors) or offered.issubset(flavors)
    }


def apply_retry_or_rejection(builder: StatusBuilder) -> None:
    """In any state, so that a verdict that comes during an eviction or after it still counts."""
    workload = builder.workload
    if not workload.active or not workload.checks:
        return
    if rejected := [each for each in workload.checks if each.state == "Rejected"]:
        description = _describe(rejected)
        if mark_for_deactivation(builder, "AdmissionCheck", description):
            builder.add_event(
                "AdmissionCheckRejected", f"Deactivated due to {description}", warning=True
            )
    elif retries := [each for each in workload.checks if each.state == "Retry"]:
        if workload.has_quota_reservation and not workload.is_true(EVICTED):
            evict(builder, "AdmissionCheck", f"Evicted due to {_describe(retries)}")
        _reset_retries(builder, retries)


def _reset_retries(builder: StatusBuilder, retries: list[AdmissionCheckState]) -> None:
    delays = [each.changed_at + each.requeue_after for each in retries if each.requeue_after]
    if delays:
        builder.update(requeue_at=max(*delays, builder.workload.requeue_at or 0))
    builder.update(
        checks=tuple(
            each.reset(builder.now)._replace(retries=(each.retries or 0) + 1)
            if each.state == "Retry"
            else each
            for each in builder.workload.checks
        )
    )


def _describe(checks: list[AdmissionCheckState]) -> str:
    checks = sorted(checks, key=lambda each: each.name)
    parts = (f'"{each.name}"' + (f" ({each.message})" if each.message else "") for each in checks)
    return f"AdmissionCheck{'s' * (len(checks) > 1)} in {checks[0].state} state: {'; '.join(parts)}"
