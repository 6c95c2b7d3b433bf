"""Check that no protected Workload is chosen as a victim, and that no non-preemptible one borrows.

Both are judged when the scheduler decides, by what the manager had seen then. `objects` is that
picture, or the server.
"""

from tests.simulator import raw, slices
from tests.simulator.promises.quotas import quota_of, usage_of
from tests.simulator.promises.violation import Violation

MIN_RUN_TIME = "pykueue/min-run-time"
PREEMPTIBLE = "pykueue/preemptible"


def is_non_preemptible(objects, workload):
    ref = workload["spec"].get("priorityClassRef") or {}
    found = ref.get("kind") == "WorkloadPriorityClass" and objects.get(ref["kind"], ref["name"])
    return bool(found) and raw.annotation(found, PREEMPTIBLE) not in (None, "true")


def check_victim(seen, uid, now):
    victim = _find(seen, uid)
    if victim is None or not raw.has_quota_reservation(victim):
        return
    if is_non_preemptible(seen, victim):
        raise Violation(7, f"{raw.title(victim)} is preempted, but its class is not preemptible")
    queue = seen.get("ClusterQueue", raw.admission(victim)["clusterQueue"])
    least = queue and raw.seconds(queue, MIN_RUN_TIME)
    began = raw.running_since(victim) or raw.changed_at(victim, "QuotaReserved")
    # The stored time has lost its fraction of a second.
    if least and now < began + 1 + least:
        ran = f"after {now - began:.0f}s of its min-run-time of {least}s"
        raise Violation(7, f"{raw.title(victim)} is preempted {ran}")


def check_borrowing(seen, uid, admission):
    workload = _find(seen, uid)
    if workload is None or not is_non_preemptible(seen, workload):
        return
    name = admission["clusterQueue"]
    after = raw.patched(workload, {"status": {"admission": admission}})
    others = (each for each in seen.all("Workload") if raw.uid(each) != uid)
    usage = usage_of([after, *filter(raw.has_quota_reservation, others)])
    before = raw.charge(slices.as_growth(workload, seen.all("Workload")))
    for flavor_resource in raw.charge(after) - before:
        nominal, *_ = quota_of(seen.get("ClusterQueue", name), flavor_resource)
        if (used := usage[name, flavor_resource]) > nominal:
            takes = f"takes {name} to {used}m of its own {nominal}m"
            raise Violation(5, f"{raw.title(workload)} may not borrow, but {takes}")


def _find(seen, uid):
    return next((each for each in seen.all("Workload") if raw.uid(each) == uid), None)
