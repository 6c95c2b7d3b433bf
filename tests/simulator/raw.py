"""Functions that read raw API objects, for the models and the checks.

They repeat some of pykueue's own readers on purpose, so that a bug there cannot hide itself.
"""

import calendar
import re
import time
from collections import Counter
from functools import lru_cache

PREFIX = "kueue.x-k8s.io/"
QUEUE = PREFIX + "queue-name"
POD_SET = PREFIX + "podset"
WORKLOAD = PREFIX + "workload"
GROUP = PREFIX + "pod-group-name"
PREBUILT = PREFIX + "prebuilt-workload-name"
PARENT = PREFIX + "pod-suspending-parent"
ROLE = PREFIX + "role-hash"
MANAGED = PREFIX + "managed"
IN_USE = PREFIX + "resource-in-use"
ELASTIC = PREFIX + "elastic-job"  # both an annotation and a scheduling gate
FIRST_SLICE = PREFIX + "workload-slice-name"
REPLACES = PREFIX + "workload-slice-replacement-for"
PAUSED = "pykueue/paused"
RESUMABLE = "pykueue/resumable"
RESUME = "pykueue/resume"
RESERVE_AFTER = "pykueue/reserve-after"
ORDER = "pykueue/order"
TIME_LIMIT = PREFIX + "max-exec-time-seconds"
DEACTIVATED = "pykueue/deactivated"
RECLAIMABLE = "pykueue/reclaimable-pods"
INVALID = "example.com/invalid"
PROBE = "example.com/probe"
DEADLINE = "activeDeadlineSeconds"
GRACE = "terminationGracePeriodSeconds"
HOST = "kubernetes.io/hostname"
RACK = "example.com/rack"
POOL = "example.com/pool"
ARCH = "example.com/arch"
LWS = "leaderworkerset.sigs.k8s.io/"
GPU = "example.com/gpu"
CARD = "example.com/card"  # an extended resource that a DeviceClass may stand for
CAPACITY = "capacity"  # the name of the ProvisioningRequest check, and of its config
ORDER_LABEL, ORDER_DETAIL = "example.com/order", "Order"  # how the autoscaler names a new node
NAMESPACES = NAMESPACE, OTHER_NAMESPACE = "team", "lab"
JOB_KINDS = ("Job", "PyTorchJob", "JobSet")
SERVING_KINDS = ("StatefulSet", "LeaderWorkerSet")

MANAGER = "manager"
USER = "user"
AUTOSCALER = "autoscaler"

_ENDS = ("Complete", "Completed", "Succeeded", "Failed")
_TIME = "%Y-%m-%dT%H:%M:%SZ"


def at(obj, *path):
    for step in path:
        if obj is None:
            return None
        obj = obj.get(step)
    return obj


def nested(path, value):
    for step in reversed(path):
        value = {step: value}
    return value


def patched(obj, patch):
    """Return an object after a JSON merge patch. Nothing is changed in place."""
    result = dict(obj) if type(obj) is dict else {}
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        else:
            result[field] = patched(result.get(field), value) if type(value) is dict else value
    return result


def difference(old, new):
    """Return the JSON merge patch that turns `old` into `new`."""
    patch = dict.fromkeys(field for field in old if field not in new)
    for field, value in new.items():
        if value != (before := old.get(field)):
            both_maps = type(value) is type(before) is dict
            patch[field] = difference(before, value) if both_maps else value
    return patch


@lru_cache(maxsize=4096)
def stamp(second):
    return time.strftime(_TIME, time.gmtime(second))


@lru_cache(maxsize=4096)
def moment(text):
    return calendar.timegm(time.strptime(text, _TIME))


def millis(quantity):
    text = str(quantity)
    return int(text[:-1]) if text.endswith("m") else int(text) * 1000


def node_labels(flavor):
    """Return a flavor's node labels.

    `arm` has a label key of its own. `gpus` is on any node, and `spot-gpus` on the nodes of `spot`.
    """
    if flavor == "gpus":
        return {}
    return {ARCH if flavor == "arm" else POOL: flavor.removesuffix("-gpus")}


# Any object


def name(obj):
    return obj["metadata"]["name"]


def namespace(obj):
    return obj["metadata"].get("namespace")


def qualified(namespace, name):
    """Return an object's key, such as `lab/job0`. The first namespace is left out: `job0`."""
    return f"{namespace}/{name}" if name and namespace and namespace != NAMESPACE else name


def split(key):
    namespace, _, name = key.rpartition("/")
    return namespace or NAMESPACE, name


def key(obj):
    meta = obj["metadata"]
    return qualified(meta.get("namespace"), meta["name"])


def work(obj):
    """Return the work that an object is part of, such as `job0`, from its immutable name."""
    found = re.search(r"[a-z]+\d", name(obj))
    return found and beside(obj, found[0])


def beside(obj, name):
    """Return the key that `name` has in the object's namespace."""
    return qualified(obj["metadata"].get("namespace"), name)


def uid(obj):
    return obj["metadata"]["uid"]


def version(obj):
    return int(obj["metadata"]["resourceVersion"])


def title(obj):
    return f"{obj['kind']} {key(obj)}"


def deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def label(obj, key):
    labels = obj["metadata"].get("labels")
    return labels.get(key) if labels else None


def matches(obj, selector):
    return selector.items() <= (obj["metadata"].get("labels") or {}).items()


def annotation(obj, key):
    annotations = obj["metadata"].get("annotations")
    return annotations.get(key) if annotations else None


def finalizers(obj):
    return obj["metadata"].get("finalizers") or []


def owners(obj):
    return obj["metadata"].get("ownerReferences") or []


def controller(obj):
    for owner in obj["metadata"].get("ownerReferences") or ():
        if owner.get("controller"):
            return owner
    return None


def controller_uid(obj):
    owner = controller(obj)
    return owner and owner["uid"]


def conditions(obj):
    status = obj.get("status")
    return (status and status.get("conditions")) or []


def has(obj, kind):
    """Return whether an object's condition of this type is True."""
    for condition in conditions(obj):
        if condition["type"] == kind:
            return condition["status"] == "True"
    return False


def reason(obj, kind):
    """Return the reason of an object's condition of this type, if that is True."""
    found = (each for each in conditions(obj) if (each["type"], each["status"]) == (kind, "True"))
    return next((each["reason"] for each in found), None)


def changed_at(obj, kind):
    """Return when an object's condition of this type last changed, or 0 if it has none."""
    times = (each["lastTransitionTime"] for each in conditions(obj) if each["type"] == kind)
    return next(map(moment, times), 0)


def seconds(obj, key):
    """Return an annotation such as `30s` as a number, or None."""
    text = annotation(obj, key)
    return text and int(text.removesuffix("s"))


def checks_of(queue):
    return at(queue, "spec", "admissionChecksStrategy", "admissionChecks") or ()


def is_paused(obj):
    return annotation(obj, PAUSED) == "true"


def is_elastic(obj):
    """Return whether an object is an elastic Job, or one of its slices."""
    return annotation(obj, ELASTIC) == "true"


def deactivation_record(group):
    """Return the key of the annotation that records a deactivation.

    `group` is the index of a LeaderWorkerSet's group. It is 0 for every other kind.
    """
    return DEACTIVATED + (f"-{group}" if group else "")


# Pods


def cpu(pod):
    """Return the CPU request of a pod or a pod template, in thousandths."""
    return sum(millis(each["resources"]["requests"]["cpu"]) for each in pod["spec"]["containers"])


def requests(pod, count=1):
    """Return what `count` such pods request of each resource, in thousandths."""
    total = Counter()
    for container in pod["spec"]["containers"]:
        for resource, quantity in container["resources"]["requests"].items():
            total[resource] += count * millis(quantity)
    return total


def times(count, amounts):
    return Counter({resource: count * amount for resource, amount in amounts.items()})


def own_requests(pod):
    """Return a pod's requests without what a sidecar or an autoscaler has added.

    Users ask for whole CPUs and the cluster adds less than one, so the fraction is the addition.
    """
    return requests(pod) - Counter(cpu=cpu(pod) % 1000)


def resource_claims(pod):
    return pod["spec"].get("resourceClaims") or ()


def may_use_devices(pod):
    """Return whether what a pod or a template is charged depends on other objects."""
    return (
        bool(resource_claims(pod)) or CARD in pod["spec"]["containers"][0]["resources"]["requests"]
    )


def grace_period(pod):
    return pod["spec"].get(GRACE, 30)


def node_selector(pod):
    return pod["spec"].get("nodeSelector", {}).items()


def ordinal(pod):
    return int(name(pod).rpartition("-")[2])


def named_workload(pod):
    """Return the key of the Workload that a pod's annotations name, or of the first slice."""
    return beside(pod, named_in(pod))


def named_in(pod):
    """Return that Workload's name, from a pod or a template. A queued pod is never elastic."""
    first = annotation(pod, FIRST_SLICE)
    return first if first and not annotation(pod, ROLE) else annotation(pod, WORKLOAD)


def gates(pod):
    return [gate["name"] for gate in pod["spec"].get("schedulingGates") or ()]


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_active(pod):
    return not has_ended(pod) and not deleting(pod)


def is_live(pod, now):
    """Return whether a pod runs, or will run without the manager's help.

    A deleted pod on a lost node stays live for one grace period past its deletion time.
    """
    if has_ended(pod) or pod["spec"].get("schedulingGates"):
        return False
    if not deleting(pod):
        return True
    meta = pod["metadata"]
    given_up = moment(meta["deletionTimestamp"]) + meta["deletionGracePeriodSeconds"]
    return "nodeName" in pod["spec"] and now < given_up


def group_key(pod):
    return beside(pod, annotation(pod, GROUP) or label(pod, GROUP))


# Jobs


def suspend_path(kind):
    return ("spec", "runPolicy", "suspend") if kind == "PyTorchJob" else ("spec", "suspend")


def is_suspended(job):
    return bool(at(job, *suspend_path(job["kind"])))


def is_over(job):
    return any(each["type"] in _ENDS and each["status"] == "True" for each in conditions(job))


def is_ignored(job):
    """Return whether a job's operator finds the job invalid, or leaves it to another operator."""
    return annotation(job, INVALID) is not None or "managedBy" in job["spec"]


def is_resize(old, new):
    """Return whether an edit of an elastic Job changes nothing but its size."""
    size = {"spec": {"parallelism": None}}
    version = {"metadata": dict.fromkeys(("resourceVersion", "generation"))}
    return is_elastic(old) and patched(old, size | version) == patched(new, size | version)


def roles(job):
    """Return the count and the template of each of a job's pod sets, by name."""
    spec = job["spec"]
    if job["kind"] == "Job":
        return {"main": (min(spec["parallelism"], spec["completions"]), spec["template"])}
    if job["kind"] == "JobSet":  # each of its Jobs runs one pod
        jobs = spec["replicatedJobs"]
        return {j["name"]: (j["replicas"], j["template"]["spec"]["template"]) for j in jobs}
    replicas = spec["pytorchReplicaSpecs"]
    return {role.lower(): (each["replicas"], each["template"]) for role, each in replicas.items()}


# Workloads


def admission(workload):
    status = workload.get("status")
    return status.get("admission") if status else None


def assignments(workload):
    return {each["name"]: each for each in at(admission(workload), "podSetAssignments") or ()}


def pod_sets(workload):
    return {each["name"]: each for each in workload["spec"]["podSets"]}


def pods_key(workload):
    """Return the key by which its pods name a Workload: that of the first slice, or its own."""
    return beside(workload, annotation(workload, FIRST_SLICE) or name(workload))


def replaced_key(workload):
    """Return the key of the slice that a Workload was made to replace, which may be long gone."""
    text = annotation(workload, REPLACES)
    return text and qualified(*split(text))


def is_bare(workload):
    """Return whether a Workload was made by hand, and has no job or pods that pykueue manages."""
    return (
        not owners(workload)
        and label(workload, PREFIX + "job-uid") is None
        and not name(workload).startswith("group")
    )


def is_activated(workload):
    """Return whether a Workload's `spec.active` is true."""
    return workload["spec"].get("active") is not False


def has_quota_reservation(workload):
    return admission(workload) is not None and not has(workload, "Finished")


def check_states(workload):
    return [check["state"] for check in at(workload, "status", "admissionChecks") or ()]


def running_since(workload):
    """Return since when a Workload has a right to pods, or None.

    A slice that waits for its checks has inherited that right, for the pods that run already.
    """
    for each in conditions(workload):
        if each["type"] == "Admitted":
            has_right = each["status"] == "True" or each["reason"] == "InheritedPods"
            return moment(each["lastTransitionTime"]) if has_right else None
    return None


def earlier_run_time(workload):
    return at(workload, "status", "accumulatedPastExecutionTimeSeconds") or 0


def may_run(workload):
    """Return whether pods may start under a Workload."""
    return may_go_on(workload) and has(workload, "Admitted")


def may_go_on(workload):
    """Return whether the pods that run under a Workload may stay."""
    return (
        has_quota_reservation(workload)
        and running_since(workload) is not None
        and is_activated(workload)
        and not has(workload, "Evicted")
        and not deleting(workload)
    )


def priority(workload):
    return workload["spec"].get("priority", 0)


def is_leaving(workload):
    """Return whether a Workload may keep no quota, and get none, whether it is evicted or not."""
    is_turned_down = bool({"Retry", "Rejected"} & set(check_states(workload)))
    is_off = not is_activated(workload) or has(workload, "DeactivationTarget")
    return is_turned_down or is_off or deleting(workload)


def is_queued(workload):
    """Return whether a Workload's own state lets it be given quota now."""
    states = {each["type"]: (each["status"], each.get("reason")) for each in conditions(workload)}
    return (
        admission(workload) is None
        and not (is_leaving(workload) or has(workload, "Finished"))
        and states.get("QuotaReserved") != ("False", "OnHold")
        and ("Requeued" not in states or has(workload, "Requeued"))
        and not at(workload, "status", "requeueState", "requeueAt")
    )


def is_in_backoff(workload, now):
    until = at(workload, "status", "requeueState", "requeueAt")
    return bool(until) and now < moment(until)


def queued_since(workload):
    """Return when a Workload without quota last entered its queue."""
    since = [moment(workload["metadata"]["creationTimestamp"]), changed_at(workload, "Requeued")]
    return max(*since, 0 if has(workload, "Admitted") else changed_at(workload, "Admitted"))


def wanted(workload):
    """Return the count and pod set of the pods without quota: the fewest, or those added since."""
    given, left, lacking = assignments(workload), needed(workload), []
    for role, pod_set in pod_sets(workload).items():
        if not given:
            count = min(left[role], pod_set.get("minCount", left[role]))
        else:
            count = 0 if "minCount" in pod_set else left[role] - given[role]["count"]
        if count > 0:
            lacking.append((count, pod_set))
    return lacking


def needed(workload):
    """Return each pod set's count without its reclaimable pods.

    A slice that has just shrunk has those in an annotation, until its status has followed.
    """
    done = {each["name"]: each["count"] for each in at(workload, "status", "reclaimablePods") or ()}
    if text := annotation(workload, RECLAIMABLE):
        done = {role: int(pods) for role, pods in (each.split("=") for each in text.split(","))}
    return {role: each["count"] - done.get(role, 0) for role, each in pod_sets(workload).items()}


def slots(workload):
    """Return how many pods of each pod set are charged."""
    if not has_quota_reservation(workload):
        return {}
    given, left = assignments(workload), needed(workload)
    reclaimed = {each["name"] for each in workload["status"].get("reclaimablePods") or ()}
    may_be_fewer = given if is_elastic(workload) else reclaimed  # A slice shrinks by its count.
    return {
        role: min(each["count"], left[role]) if role in may_be_fewer else each["count"]
        for role, each in given.items()
    }


def slot(workload, role):
    """Return what each pod of an admitted pod set must be charged.

    This is worked out from the pod template. Only devices are taken from the admission's
    `resourceUsage`, since a claim template may have changed.
    """
    template, given = pod_sets(workload)[role]["template"], assignments(workload)[role]
    asked = requests(template)
    # A waiting pod may have brought claims that its pod set lacks.
    has_devices = may_use_devices(template) or given.get("resourceUsage", {}).keys() - asked.keys()
    if not (has_devices and given["count"]):
        return asked
    stated = {each: millis(n) // given["count"] for each, n in given["resourceUsage"].items()}
    return Counter(stated | {"cpu": cpu(template)})


def charge(workload):
    """Return what a Workload must be charged, by flavor and resource."""
    charged, given = Counter(), assignments(workload)
    for role, count in slots(workload).items():
        if not count:
            continue
        for resource, amount in slot(workload, role).items():
            charged[given[role]["flavors"][resource], resource] += count * amount
    return charged


def flavors(workload):
    return {each for given in assignments(workload).values() for each in given["flavors"].values()}


def hosts(assignment):
    """Return how many pods a topology assignment puts on each node."""
    placed = Counter()
    for piece in at(assignment, "topologyAssignment", "slices") or ():
        size, column, counts = piece["domainCount"], piece["valuesPerLevel"][-1], piece["podCounts"]
        if parts := column.get("individual"):
            values = [parts.get("prefix", "") + r + parts.get("suffix", "") for r in parts["roots"]]
        else:
            values = [column["universal"]] * size
        shares = counts.get("individual") or [counts["universal"]] * size
        for host, share in zip(values, shares, strict=True):
            placed[host] += share
    return placed


def cpu_by_node(workload):
    """Return the CPU that a Workload's admission reserves on each node."""
    reserved, charged = Counter(), slots(workload)
    for role, given in assignments(workload).items():
        if charged.get(role):
            each = cpu(pod_sets(workload)[role]["template"])
            reserved.update({host: pods * each for host, pods in hosts(given).items()})
    return reserved


# ProvisioningRequests


def capacity_check(workload):
    checks = at(workload, "status", "admissionChecks") or ()
    return next((each for each in checks if each["name"] == CAPACITY), None)


def capacity_state(workload):
    return at(capacity_check(workload), "state")


def capacity_updates(workload):
    """Return what a Workload's ProvisioningRequest check adds to each pod set, if it is Ready."""
    updates = capacity_state(workload) == "Ready" and capacity_check(workload).get("podSetUpdates")
    return {each["name"]: each for each in updates or ()}


def template_keys(request):
    return [beside(request, each["podTemplateRef"]["name"]) for each in request["spec"]["podSets"]]


def ordered(request, source):
    """Return each count that a request asks for and its pod template, or None if one is missing."""
    found = [source.get("PodTemplate", each) for each in template_keys(request)]
    pairs = zip(request["spec"]["podSets"], found, strict=True)
    return [(each["count"], obj["template"]) for each, obj in pairs] if all(found) else None
