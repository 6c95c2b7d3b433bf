"""Workloads in any state, and one step of the lifecycle applied to them."""

from pykueue.api.objects import merged
from pykueue.api.records.queues import ClusterQueue, LocalQueue
from pykueue.api.records.workload import ADMISSION_FIELD_MANAGER, Workload
from pykueue.api.settings import Settings
from pykueue.api.times import format_time
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.lifecycle.status_write import status_after_apply
from tests import builders

ADMISSION = {
    "clusterQueue": "main",
    "podSetAssignments": [
        {"name": "main", "count": 1, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "1"}}
    ],
}


def condition(kind, status=True, reason="Any", at=0):
    fields = {"type": kind, "status": str(status), "reason": reason, "message": ""}
    return fields | {"lastTransitionTime": format_time(at)}


def check(state, at=0, **fields):
    return {"name": "check", "state": state, "lastTransitionTime": format_time(at)} | fields


def waiting(*conditions, spec=None, metadata=None, **status):
    obj = builders.workload(**spec or {})
    obj["metadata"] |= {"uid": "uid", "resourceVersion": "1"} | (metadata or {})
    return obj | {"status": {"conditions": list(conditions)} | status}


def reserved(*conditions, **fields):
    return waiting(condition("QuotaReserved"), *conditions, admission=ADMISSION, **fields)


def running(*conditions, **fields):
    return reserved(condition("Admitted"), *conditions, **fields)


def context(checked=False, local="None", cluster="None", settings=None, **fields):
    rules = {"admissionChecks": [{"name": "check"}] if checked else []}
    queue = builders.cluster_queue(stopPolicy=cluster, admissionChecksStrategy=rules)
    local_queue = LocalQueue.parse(builders.local_queue(stopPolicy=local))
    return WorkloadContext(settings or Settings(), local_queue, ClusterQueue.parse(queue), **fields)


def after(obj, write):
    if (write.verb, write.field_manager) == ("apply", ADMISSION_FIELD_MANAGER):
        return obj | {"status": status_after_apply(obj["status"], write.body["status"])}
    return merged(obj, write.body)


def summary(obj):
    """Each condition's type, to its status and reason."""
    conditions = Workload.parse(obj).conditions.values()
    return {each.type: (each.is_true, each.reason) for each in conditions}
