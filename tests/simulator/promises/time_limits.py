"""Check part of promise 7: work is admitted with the time limit that is due, and then keeps it."""

from tests.simulator import raw, slices
from tests.simulator.promises.violation import Violation

DEFAULT = "pykueue/default-time-limit"
DEFAULTED = "pykueue/defaulted-max-exec-time-seconds"
EXTENDED = "pykueue/extended-max-exec-time-seconds"
GRANTED = "pykueue/granted-max-exec-time-seconds"
SERVING = "pykueue/serving"
_FOR_EVER = 2**31 - 1


def _number(obj, key):
    return int((raw.annotation(obj, key) or "0").removesuffix("s"))


def stored_limit(workload):
    """Return the limit that counts for a Workload, with a granted extension, or None."""
    base = workload["spec"].get("maximumExecutionTimeSeconds") or _number(workload, DEFAULTED)
    extension = min(_number(workload, EXTENDED), _number(workload, GRANTED))
    return max(base, extension) if base and extension != _FOR_EVER else None


def is_serving(workload):
    has_serving_owner = any(each["kind"] in raw.SERVING_KINDS for each in raw.owners(workload))
    return has_serving_owner or raw.annotation(workload, SERVING) == "true"


def limit_if_admitted(workload, queue):
    """Return the limit that a Workload without quota is due in a ClusterQueue, or None."""
    stored, default = stored_limit(workload), _number(queue, DEFAULT)
    if stored and stored != _number(workload, DEFAULTED):
        return stored
    if not default or is_serving(workload):
        return None
    return default if raw.earlier_run_time(workload) < default else stored


class TimeLimitCheck:
    def __init__(self, seen):
        self._seen = seen
        self._queues = {}  # the ClusterQueues as they were seen at each Workload's last decision

    def deciding(self, uid):
        self._queues[uid] = dict(self._seen.tables["ClusterQueue"])

    def sending(self, call):
        """Check a write that has an admission, if that admission is new."""
        workload = self._seen.get("Workload", call.key)
        is_current = workload and raw.version(workload) == raw.version(call.body)
        if not is_current or raw.admission(workload):
            return
        if slices.replaced(workload, self._seen.all("Workload")):
            return  # It goes on with the limit of the slice that it replaces.
        queue = self._queues[raw.uid(workload)][raw.admission(call.body)["clusterQueue"]]
        stored, due = stored_limit(workload), limit_if_admitted(workload, queue)
        if stored != due:
            problem = f"{raw.title(workload)} is admitted with a time limit of {stored}, not {due}"
            raise Violation(7, problem)
        if stored and stored == _number(workload, DEFAULTED) and self._is_of_a_replica(workload):
            raise Violation(7, f"the serving {raw.title(workload)} gets a default time limit")

    def _is_of_a_replica(self, workload):
        owner = raw.controller(workload)
        pod = owner and self._seen.get("Pod", raw.beside(workload, owner["name"]))
        is_its_own = pod and raw.uid(pod) == owner["uid"]
        return is_its_own and raw.at(raw.controller(pod), "kind") == "ReplicaSet"


def check_change(change):
    """Check that the manager gives no Workload with quota a shorter limit or another default."""
    old, new = change.old, change.new
    if not (change.by == raw.MANAGER and old and new and raw.admission(old) and raw.admission(new)):
        return
    before, after = (stored_limit(each) or _FOR_EVER for each in (old, new))
    if after < before or _number(old, DEFAULTED) != _number(new, DEFAULTED):
        raise Violation(7, f"the time limit of the admitted {raw.title(new)} becomes {after}")
