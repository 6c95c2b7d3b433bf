"""Read the chain of an elastic Job's Workload slices from raw objects.

The job runs on its *current* slice. A *replacement* asks for a larger size, and becomes the current
slice when the one that it replaces is finished. `source` is the server, or what was seen of it.
"""

from tests.simulator import raw


def is_superseded(workload):
    """Return whether a slice was finished because its chain went on without it."""
    return raw.reason(workload, "Finished") == "WorkloadSliceReplaced"


def of_job(uid, source):
    """Return the unfinished slices of the job with this UID."""
    own = (each for each in source.all("Workload") if raw.controller_uid(each) == uid)
    return [each for each in own if raw.is_elastic(each) and not raw.has(each, "Finished")]


def _replaces(new, old):
    return (
        raw.replaced_key(new) == raw.key(old)
        and raw.controller_uid(new) == raw.controller_uid(old)
        and not (raw.has(new, "Finished") or raw.has(old, "Finished"))
    )


def replaced(workload, workloads):
    """Return the slice that a Workload is to replace, or None if it is no replacement."""
    if raw.annotation(workload, raw.REPLACES) is None:
        return None
    return next((each for each in workloads if _replaces(workload, each)), None)


def replacement(workload, workloads):
    if not raw.is_elastic(workload):
        return None
    return next((each for each in workloads if _replaces(each, workload)), None)


def named(key, source):
    """Return the Workload that pods name by this key. Of a chain, that is the current slice."""
    found = source.get("Workload", key)
    if key is None or (found and not raw.has(found, "Finished")):
        return found
    chain = [each for each in source.all("Workload") if raw.pods_key(each) == key]
    current = (each for each in chain if not (is_superseded(each) or replaced(each, chain)))
    return min(current, key=_with_quota_first, default=found)


def _with_quota_first(workload):
    return not raw.has_quota_reservation(workload), raw.has(workload, "Finished")


def charged(workloads):
    """Return the Workloads that count against quota. Of two slices, that is only the larger."""
    reserving = list(filter(raw.has_quota_reservation, workloads))
    pairs = [(old, new) for new in reserving if (old := replaced(new, reserving))]
    smaller = {raw.uid(min(pair, key=slot_count)) for pair in pairs}
    return [each for each in reserving if raw.uid(each) not in smaller] if smaller else reserving


def slot_count(workload):
    return sum(raw.slots(workload).values())


def inherited_slots(workload, source):
    """Return the slots of the last admitted slice, while a later one waits for its checks."""
    if raw.has(workload, "Admitted") or not raw.running_since(workload):
        return 0
    earlier = workload
    while earlier and not raw.has(earlier, "Admitted"):
        earlier = source.get("Workload", raw.replaced_key(earlier))
    if not earlier:
        return 0
    had = min(raw.assignments(earlier)["main"]["count"], raw.needed(earlier)["main"])
    return min(had, slot_count(workload))


def as_growth(workload, workloads):
    """Return a replacement that waits as if it had the old slice's quota, and needed more.

    That is the state of a StatefulSet's Workload while it grows, so the same checks serve both.
    Any other Workload is returned as it is.
    """
    old = replaced(workload, workloads)
    if old is None or raw.admission(workload) or not raw.has_quota_reservation(old):
        return workload
    given = [_resized(each, raw.slots(old)[role]) for role, each in raw.assignments(old).items()]
    status = old["status"] | {
        "admission": raw.admission(old) | {"podSetAssignments": given},
        "reclaimablePods": raw.at(workload, "status", "reclaimablePods"),
    }
    return workload | {"status": status}


def _resized(assignment, count):
    usage = {
        resource: f"{raw.millis(amount) * count // max(assignment['count'], 1)}m"
        for resource, amount in assignment.get("resourceUsage", {}).items()
    }
    return assignment | {"count": count, "resourceUsage": usage}
