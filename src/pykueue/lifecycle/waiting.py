"""The rules that store when a Workload's wait began, which `Workload.queued_since` reads.

Kueue counts a wait from the last transition of the Requeued condition, or else from the Workload's
creation, and sets that condition only after an eviction. But there are other ways back into a
queue: a job is resumed or edited, a StatefulSet is scaled up, or an admission gate is removed. Each
of them sets Requeued to true with a new transition time, in a write that is made anyway. Only a
scale-up that has to wait costs a write of its own.

Neither pykueue nor Kueue orders a queue by that time, or acts on the reason of a true Requeued.
"""

from pykueue.api.records.workload import ADMITTED, GATED, QUOTA_RESERVED, REQUEUED, SCALING_UP
from pykueue.lifecycle.status_builder import StatusBuilder


def restart_wait(builder: StatusBuilder, reason: str, message: str) -> None:
    """Have the Workload's wait count from now.

    A Workload that is deactivated, or that an eviction still keeps out, is left alone. Its wait
    begins when `pending.requeue` lets it back in.
    """
    if builder.workload.active and not builder.workload.is_false(REQUEUED):
        builder.remove_condition(REQUEUED)
        builder.set_condition(REQUEUED, True, reason, message)


def restart_wait_if_let_in_by_others(builder: StatusBuilder) -> None:
    """Restart the wait of a Workload whose admission gates, or admission, someone has removed."""
    workload = builder.workload
    if not workload.is_queued:
        return
    if builder.reason_of(QUOTA_RESERVED) == GATED:
        restart_wait(builder, "AdmissionGateCleared", "The admission gates were removed")
    elif workload.is_true(ADMITTED):
        restart_wait(builder, "QuotaReleased", "The admission was removed")


def record_scale_up(builder: StatusBuilder) -> None:
    """Start a wait when a running StatefulSet wants more pods, and mark its end.

    The wait goes on through further scale-ups, until every pod has quota.
    """
    is_recorded = builder.reason_of(REQUEUED) == SCALING_UP
    if builder.workload.scale_up_counts:
        if not is_recorded:
            restart_wait(builder, SCALING_UP, "The workload waits for quota for more pods")
    elif is_recorded:
        builder.set_condition(REQUEUED, True, "ScaleUpEnded", "No more pods wait for quota")
