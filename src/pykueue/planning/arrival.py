"""Keeps the order of events in a copy of a cluster, in which hardly any time passes.

Queues are ordered by creation time, and victims by the time of their admission. An API server
stores whole seconds, and the UID breaks ties. A copy applies all its files within one second, so
that would leave the order to the UIDs. Its clock cannot move a second for each object either, or
time limits would run out while a large file is applied.

So the copy's clock moves by one `TICK` for each object, and its Workloads' times keep their
fractions. The outcome is that of a cluster to which the objects are applied at leisure.
"""

from datetime import UTC, datetime

from pykueue.api.objects import Obj, dig
from pykueue.api.records.workload import ADMITTED, INHERITED_PODS, QUOTA_RESERVED
from pykueue.api.times import format_time, parse_time

TICK = 2e-6  # in seconds: enough to show in a timestamp, which has microseconds


def keep_exact_times(workload: Obj, old: Obj | None, replaced: Obj | None, now: float) -> None:
    """Give the exact time to what has just happened to a Workload, in place.

    The engine writes whole seconds, also for the conditions that it leaves as they are. Those get
    back the time that they had. A slice that takes over a run gets those of the `replaced` one.
    """
    exact = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if old is None:
        workload["metadata"]["creationTimestamp"] = exact
    earlier = {
        (each["type"], each["status"]): each.get("lastTransitionTime")
        for each in dig(old, "status", "conditions") or ()
    }
    inherited = {
        each["type"]: each.get("lastTransitionTime")
        for each in dig(replaced, "status", "conditions") or ()
        if each["type"] in (QUOTA_RESERVED, ADMITTED)
    }
    for condition in dig(workload, "status", "conditions") or ():
        written = condition.get("lastTransitionTime")
        had = earlier.get((condition["type"], condition["status"]))
        if condition["status"] == "True" or condition.get("reason") == INHERITED_PODS:
            had = inherited.get(condition["type"], had)
        if had and written == format_time(parse_time(had)):
            condition["lastTransitionTime"] = had
        elif written == format_time(now):
            condition["lastTransitionTime"] = exact
