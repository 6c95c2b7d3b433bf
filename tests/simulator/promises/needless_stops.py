"""Check part of promise 7: the manager stops no work without cause."""

from tests.simulator import raw, slices
from tests.simulator.promises import time_limits
from tests.simulator.promises.identity import group_index, serving_reference
from tests.simulator.promises.violation import Violation


def check_timeout(call, seen, now):
    """Check that a default PodsReady timeout stops no ready replica and deletes no bare Pod."""
    workload = seen.get("Workload", call.key)
    if not (workload and raw.may_run(workload) and _times_out(call.body)):
        return
    if (raw.controller(workload) or {}).get("kind") in raw.JOB_KINDS:
        return
    for pod in seen.all("Pod"):
        if raw.named_workload(pod) != call.key or not raw.is_live(pod, now):
            continue
        if raw.controller(pod) is None:
            raise Violation(7, f"a default timeout deletes {raw.title(pod)} for good")
        if serving_reference(workload) and raw.has(pod, "Ready"):
            raise Violation(7, f"a default timeout stops the ready {raw.title(pod)}")


def check_deletion(call, seen, lineage):
    """Check that the manager deletes no wanted pod that runs under a valid admission."""
    pod = seen.get("Pod", call.key)
    if not pod or not raw.is_active(pod) or lineage.is_tampered_with(pod):
        return
    if raw.gates(pod) not in ([], [raw.ELASTIC]):
        return
    workload = slices.named(raw.named_workload(pod), seen)
    if not workload or not raw.may_go_on(workload) or raw.has(workload, "DeactivationTarget"):
        return
    if owner := lineage.job_uid(pod):
        jobs = {raw.uid(job): job for kind in raw.JOB_KINDS for job in seen.all(kind)}
        makers = jobs.get(owner), jobs.get(raw.controller_uid(pod))
        is_wanted = all(map(_is_running, makers)) and raw.controller_uid(workload) == owner
    else:
        is_wanted = not lineage.is_edited(pod) and not _has_places(workload)
    if is_wanted:
        raise Violation(7, f"the manager stops {raw.title(pod)} without cause")


def check_deactivation(call, seen, lineage):
    """Check that only work that was tampered with is deactivated for having too many pods."""
    workload = seen.get("Workload", call.key)
    reasons = {each["reason"] for each in raw.conditions(call.body)}
    if workload and "TooManyPods" in reasons and not lineage.is_tampered_with(workload):
        raise Violation(7, f"the manager deactivates {raw.title(workload)} without cause")


def check_time_limit(call, seen, now):
    """Check that no job is stopped for its time limit before the one in its label is used up.

    While there may be a reservation, only as much of the label counts as the manager has granted.
    """
    workload = seen.get("Workload", call.key)
    marks = {(each["type"], each["reason"]) for each in raw.conditions(call.body)}
    if not workload or ("DeactivationTarget", "MaximumExecutionTimeExceeded") not in marks:
        return
    reference = serving_reference(workload) or raw.controller(workload)
    owner = reference and seen.get(reference["kind"], raw.beside(workload, reference["name"]))
    if not owner or raw.uid(owner) != reference["uid"] or not _follows_its_label(workload, owner):
        return
    since = next(each for each in raw.conditions(call.body) if each["type"] == "Admitted")
    used = raw.earlier_run_time(workload) + now - raw.moment(since["lastTransitionTime"])
    due = int(raw.label(owner, raw.TIME_LIMIT) or 0)
    if _may_have_a_reservation(seen):
        due = min(due, time_limits.stored_limit(workload))
    if used < due:
        raise Violation(7, f"the manager stops {raw.title(owner)} before its time limit")


def _may_have_a_reservation(seen):
    """Return whether a Workload waits in a ClusterQueue that makes reservations."""
    reserving = {
        raw.name(q) for q in seen.all("ClusterQueue") if raw.annotation(q, raw.RESERVE_AFTER)
    }
    waiting = (each for each in seen.all("Workload") if not raw.has(each, "Finished"))
    keys = (raw.beside(w, w["spec"].get("queueName", "")) for w in waiting if not raw.admission(w))
    local_queues = filter(None, (seen.get("LocalQueue", key) for key in keys))
    return any(each["spec"]["clusterQueue"] in reserving for each in local_queues)


def _follows_its_label(workload, owner):
    """Return whether the owner wants this Workload, and gives it its time limit."""
    is_prebuilt = raw.label(owner, raw.PREBUILT) or raw.annotation(owner, raw.PREBUILT)
    is_spare = raw.name(workload).startswith("copy-") or raw.has(workload, "DeactivationTarget")
    is_wanted = owner["spec"].get("replicas", 1) > group_index(workload) and not raw.is_over(owner)
    return is_wanted and not (is_prebuilt or is_spare or raw.deleting(owner))


def check_reapplied(old, new):
    """Check that applying an unchanged manifest leaves a running job's templates as they are."""
    if old["kind"] in raw.JOB_KINDS and _is_running(old) and raw.roles(new) != raw.roles(old):
        raise Violation(4, f"its own manifest takes the admission out of {raw.title(old)}")


def _is_running(job):
    return job and not (raw.is_suspended(job) or raw.is_over(job) or raw.deleting(job))


def _has_places(workload):
    """Return whether a Workload is assigned to nodes. Its pods are deleted if their node fails."""
    return any(map(raw.hosts, raw.assignments(workload).values()))


def _times_out(body):
    reasons = {each["reason"] for each in raw.conditions(body) if each["status"] == "True"}
    return bool(reasons & {"PodsReadyTimeout", "RequeuingLimitExceeded"})
