"""Logs one line for each admission, eviction and end of a Workload, and each resize of a slice.

Like the counters, the lines come from two successive versions of a stored Workload, and only on the
leader. So a write that fails logs nothing, and neither a resend nor a restart repeats a line.
"""

from typing import Any

import structlog

from pykueue.api.records.workload import FINISHED, QUOTA_RESERVED, Workload
from pykueue.controllers.workloads import WORKLOADS_BY_UID
from pykueue.core.slices import replaced_slice
from pykueue.core.view import View
from pykueue.explain.admitted.pod_counts import admitted_pods
from pykueue.explain.slices import has_taken_over_run
from pykueue.manager.metrics.transitions import cluster_queue_of, new_evictions, was_admitted

log = structlog.get_logger()


def log_change(old: Workload | None, new: Workload | None, view: View, now: float) -> None:
    """Log what has happened between two versions. `old` is None for a new Workload."""
    if new and was_admitted(old, new):
        assert new.admission
        queued_since = max(new.queued_since, old.queued_since if old else 0)
        log.info(
            "Workload admitted",
            **_names(new, view),
            flavors=sorted(new.admission.flavors),
            pods=admitted_pods(new, view),
            priority=new.priority,
            waited_seconds=max(0, int(now - queued_since)),
            **({"replaces": new.replaces[1]} if new.replaces and _adds_pods(new, view) else {}),
        )
    # A replacement has no pods of its own, so its end stops nothing.
    if old is None or old.is_finished or replaced_slice(old, view):
        return
    if new and new.is_elastic and (pods := _pods_after_shrinking(old, new)) is not None:
        log.info("Workload slice shrank", **_names(new, view), pods=pods)
    if old.admission and new:
        for reason, cause in new_evictions(old, new):
            why = {"reason": reason} | ({"cause": cause} if cause else _preemptor(new, view))
            _log_stop("Workload evicted", old, view, now, **why)
    if new and new.is_superseded:
        _log_stop("Workload slice replaced", old, view, now)
    elif new and new.is_finished:
        reason, evictions = new.conditions[FINISHED].reason, sum(new.evictions.values())
        _log_stop("Workload finished", old, view, now, reason=reason, evictions=evictions)
    elif old.admission and new is None:
        _log_stop("Workload deleted", old, view, now)
    elif old.admission and new and not (new.admission or new.eviction or old.eviction):
        reserved = new.conditions.get(QUOTA_RESERVED)
        _log_stop(
            "Workload released its quota", old, view, now, cause=reserved and reserved.message
        )


def _adds_pods(workload: Workload, view: View) -> bool:
    """Say whether a slice's admission is for a job that runs, and not for a fresh start."""
    return has_taken_over_run(workload) or replaced_slice(workload, view) is not None


def _pods_after_shrinking(old: Workload, new: Workload) -> int | None:
    """Return the new size of a slice with quota whose count was lowered, or else None."""
    if not (old.has_quota_reservation and new.has_quota_reservation):
        return None
    before, after = (sum(pod_set.count for pod_set in each.pod_sets) for each in (old, new))
    return after if after < before else None


def _log_stop(text: str, workload: Workload, view: View, now: float, **fields: Any) -> None:
    """Log a line with the time for which the Workload has been admitted, in all its runs."""
    since = workload.running_since
    ran = (workload.past_execution_seconds or 0) + (max(0, int(now - since)) if since else 0)
    # A stop for the time limit resets the sum, so that a later line no longer knows it.
    is_known = ran or since or not workload.evictions
    log.info(text, **_names(workload, view), **fields, **{"ran_seconds": ran} if is_known else {})


def _names(workload: Workload, view: View) -> dict[str, str]:
    return {
        "job": workload.job_name,
        "namespace": workload.meta.namespace,
        "workload": workload.meta.name,
        "local_queue": workload.queue_name,
        "cluster_queue": cluster_queue_of(workload, view),
    }


def _preemptor(victim: Workload, view: View) -> dict[str, str]:
    """Return the fields that say who preempted a Workload and by what right, if anyone did."""
    eviction = victim.eviction
    if eviction is None or eviction.preemption_reason is None:
        return {}
    fields = {"cause": eviction.preemption_reason}
    for preemptor in view.find(WORKLOADS_BY_UID, eviction.preemptor_uid):
        fields["preemptor"] = preemptor.job_name
        fields["preemptor_namespace"] = preemptor.meta.namespace
        fields["preemptor_cluster_queue"] = cluster_queue_of(preemptor, view)
    return fields
