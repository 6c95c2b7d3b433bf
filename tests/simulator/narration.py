"""Describe each stored change in one line, for the comments of a trace."""

from tests.simulator import raw

_QUIET_KINDS = ("ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor", "Topology", "Namespace")


def describe(change):
    """Return who changed which object and how, or None for a routine change to a queue."""
    kind, old, new, by = change
    if kind in _QUIET_KINDS and new and (by != raw.USER or old is None):
        return None
    subject = f"{by}: {raw.title(new or old)}"
    if new is None:
        return f"{subject} is gone"
    before, after = _facts(old) if old else {}, _facts(new)
    news = [f"{name}={value}" for name, value in after.items() if before.get(name) != value]
    news += [f"-{name}" for name in before if name not in after]
    return " ".join([subject, *(["is created"] if old is None else []), *news])


def _facts(obj):
    spec, status = obj.get("spec") or {}, obj.get("status") or {}
    facts = {
        "deleting": raw.deleting(obj),
        "finalizers": ",".join(each.rpartition("/")[2] for each in raw.finalizers(obj)),
        "owners": ",".join(owner["name"] for owner in raw.owners(obj)),
        "gates": "spec" in obj and ",".join(gate.rpartition("/")[2] for gate in raw.gates(obj)),
        "node": spec.get("nodeName") or raw.at(spec, "nodeSelector", raw.HOST),
        "phase": status.get("phase"),
    }
    if obj["kind"] in raw.JOB_KINDS:
        templates = (template for _, template in raw.roles(obj).values())
        facts["suspend"] = str(raw.is_suspended(obj))
        facts["injected"] = any(raw.label(template, raw.POD_SET) for template in templates)
    if obj["kind"] == "Job" and raw.is_elastic(obj):
        facts["size"] = str(spec["parallelism"])
    if obj["kind"] == "ProvisioningRequest":
        facts["pods"] = ",".join(str(each["count"]) for each in spec["podSets"])
    if obj["kind"] == "ResourceClaim":
        facts["devices"] = spec["devices"]["requests"][0]["exactly"]["count"]
    if obj["kind"] == "Workload":
        facts |= {"inactive": not raw.is_activated(obj), "needs": _pairs(raw.needed(obj))}
        facts["replaces"] = (raw.annotation(obj, raw.REPLACES) or "").rpartition("/")[2]
        facts["checks"] = ",".join(raw.check_states(obj))
        facts["admission"] = ",".join(map(_assignment, raw.assignments(obj).values()))
    for condition in raw.conditions(obj):
        reason = condition.get("reason")
        shown = f"({reason})" if reason and reason != condition["type"] else ""
        facts[condition["type"]] = condition["status"] + shown
    return {name: value for name, value in facts.items() if value}


def _pairs(counts):
    return ",".join(f"{name}:{count}" for name, count in counts.items())


def _assignment(given):
    hosts = _pairs(raw.hosts(given))
    flavors = "+".join(dict.fromkeys(given.get("flavors", {}).values()))
    gpus = raw.at(given, "resourceUsage", raw.GPU)
    details = (f"[{hosts}]" if hosts else "") + (f"(gpus:{gpus})" if gpus else "")
    return f"{given['count']}x{flavors}{details}"
