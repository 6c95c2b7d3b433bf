"""What the API server itself fills in and refuses, with no webhook."""

from math import inf

from tests.simulator import raw
from tests.simulator.raw import at

_SCHEDULING_FIELDS = ("nodeSelector", "tolerations", "schedulingGates", "affinity")
_REQUIRED = {
    "conditions": {"type", "status", "reason", "message", "lastTransitionTime"},
    "admissionChecks": {"name", "state", "message", "lastTransitionTime"},
}


def normalised(obj):
    """Return an object as it would be stored, so that a write that changes nothing shows."""
    if obj["metadata"].get("annotations") == {}:
        obj = raw.patched(obj, {"metadata": {"annotations": None}})
    if obj["kind"] in ("ClusterQueue", "LocalQueue") and "stopPolicy" not in obj["spec"]:
        obj = raw.patched(obj, {"spec": {"stopPolicy": "None"}})
    return obj


def as_created(obj):
    obj = normalised(obj)
    kind = obj["kind"]
    if kind != "Node":
        obj = {field: value for field, value in obj.items() if field != "status"}
    if kind == "Pod":
        return obj | {"status": {"phase": "Pending"}}
    if kind == "Workload":
        return obj | {"spec": {"active": True} | obj["spec"]}
    if kind == "Job":
        selector = {"batch.kubernetes.io/controller-uid": raw.uid(obj)}
        labels = _job_labels(obj)
        spec = {"selector": {"matchLabels": selector}, "template": {"metadata": {"labels": labels}}}
        return raw.patched(obj, {"spec": spec})
    return obj


def _job_labels(job):
    labels = {"controller-uid": raw.uid(job), "job-name": raw.name(job)}
    return labels | {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}


def broken_rule(new, old):
    """Return why the API server refuses this creation or update, or None."""
    if old and raw.deleting(old) and set(raw.finalizers(new)) - set(raw.finalizers(old)):
        return "no new finalizers can be added if the object is being deleted"
    if sum(bool(owner.get("controller")) for owner in raw.owners(new)) > 1:
        return "only one owner can be the controller"
    rule = _RULES.get(new["kind"])
    return rule(new, old) if rule else None


def _without(obj, fields):
    return {field: value for field, value in obj.items() if field not in fields}


def _pod(new, old):
    if old is None or new["spec"] is old["spec"]:
        return None
    spec, before = new["spec"], old["spec"]
    if set(raw.gates(new)) - set(raw.gates(old)):
        return "scheduling gates can only be removed"
    if any(each not in spec.get("tolerations", ()) for each in before.get("tolerations", ())):
        return "tolerations can only be added"
    selector, earlier = spec.get("nodeSelector", {}), before.get("nodeSelector", {})
    if selector != earlier and not (raw.gates(old) and earlier.items() <= selector.items()):
        return "a node selector can only grow, and only while the pod is gated"
    if spec.get(raw.DEADLINE, inf) > before.get(raw.DEADLINE, inf):
        return f"{raw.DEADLINE} can only be lowered"
    mutable = (*_SCHEDULING_FIELDS, raw.DEADLINE)
    if _without(spec, mutable) != _without(before, mutable):
        return "the pod's spec is immutable"
    return None


def _job(new, old):
    if old is None:
        return None
    started = at(old, "status", "startTime")
    if started and not at(new, "status", "startTime") and not raw.is_suspended(new):
        return "startTime cannot be removed from a job that is not suspended"
    template, before = new["spec"]["template"], old["spec"]["template"]
    if template == before:
        return None
    if started or not raw.is_suspended(old):
        return "the template is immutable unless the job is suspended and has no startTime"
    if _without(template["spec"], _SCHEDULING_FIELDS) != _without(
        before["spec"], _SCHEDULING_FIELDS
    ):
        return "only the scheduling directives of the template can change"
    labels = template["metadata"]["labels"]
    if any(labels.get(key) != value for key, value in _job_labels(new).items()):
        return "the template must keep the labels that were generated for it"
    return None


def _replicated(new, old):
    if not raw.matches(new["spec"]["template"], new["spec"]["selector"]["matchLabels"]):
        return "the selector does not match the template's labels"
    return None


def _workload(new, old):
    spec, status = new["spec"], new.get("status") or {}
    for field, required in _REQUIRED.items():
        for entry in status.get(field) or ():
            if not required <= entry.keys():
                return f"an entry of status.{field} lacks {sorted(required - entry.keys())}"
    if any(each.get("minCount", 0) > each["count"] for each in spec["podSets"]):
        return "minCount must not be above count"
    reserves = raw.has(new, "QuotaReserved")
    if reserves and raw.admission(new) and len(raw.assignments(new)) != len(spec["podSets"]):
        return "each pod set must have an assignment"
    if old is None or spec is old["spec"] or not raw.has(old, "QuotaReserved"):
        return None
    before, limit = old["spec"], "maximumExecutionTimeSeconds"
    if at(spec, "priorityClassRef", "kind") != at(before, "priorityClassRef", "kind"):
        return "the kind of priority class is immutable while quota is reserved"
    if reserves and spec.get("queueName") != before.get("queueName"):
        return "queueName is immutable while quota is reserved"
    if raw.has(old, "Admitted") and spec.get(limit) != before.get(limit):
        return f"{limit} is immutable while the Workload is admitted"
    return None


def _request(new, old):
    if old and new["spec"] != old["spec"]:
        return "the spec is immutable"
    counts = [each["count"] for each in new["spec"]["podSets"]]
    return None if counts and all(counts) else "a request needs pod sets, and each needs pods"


_RULES = {"Pod": _pod, "Job": _job, "Workload": _workload, "ProvisioningRequest": _request}
_RULES |= dict.fromkeys(("StatefulSet", "Deployment"), _replicated)
