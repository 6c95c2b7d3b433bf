"""What the owner of a bare Workload does, in a cluster around the real engine."""

from pykueue.api.times import format_time


def set_condition(cluster, workload, kind, status, reason, settle=True, **fields):
    conditions = cluster.get(workload)["status"]["conditions"]
    new = {"type": kind, "status": str(status), "reason": reason, "message": ""}
    new["lastTransitionTime"] = format_time(cluster.now)
    conditions = [each for each in conditions if each["type"] != kind] + [new]
    cluster.patch(workload, {"status": {"conditions": conditions} | fields}, settle=settle)


def finish(cluster, workload):
    set_condition(cluster, workload, "Finished", True, "Succeeded")


def give_back_quota(cluster, requeue=True):
    """For every victim, until there are none. Returns why each was preempted."""
    reasons = {}
    while victims := [each for each in cluster.workloads() if _is_victim(cluster.record(each))]:
        for victim in victims:
            reasons[victim["metadata"]["name"]] = cluster.condition(victim, "Preempted")[1]
            if requeue:
                set_condition(cluster, victim, "Admitted", False, "NoReservation", settle=False)
                lost = "QuotaReserved", False, "Pending"
                set_condition(cluster, victim, *lost, settle=False, admission=None)
            else:
                cluster.delete(victim, settle=False)
        cluster.settle()
    return reasons


def _is_victim(workload):
    return workload.has_quota_reservation and workload.is_true("Evicted")
