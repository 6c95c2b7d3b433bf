"""Check pods at rest: a running pod has a slot or is charged, and a gated pod has a reason."""

from tests.simulator import raw, slices
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.quotas import QuotaTrees
from tests.simulator.promises.violation import Violation

_GROUP_SIZE = raw.PREFIX + "pod-group-total-count"


def check(pod, cluster):
    workload = cluster.workload_of(pod)
    if not raw.is_active(pod):
        _check_finalizer(pod, cluster.server)
    elif not cluster.is_queued(pod):
        return
    elif raw.gates(pod):
        if cluster.is_due_a_workload(pod):
            _check_gated(pod, workload, cluster)
    elif workload is None or not raw.may_go_on(workload) or cluster.is_paused(pod):
        if not (_is_of_an_unqueued_job(pod, cluster) or _has_left_in_an_outage(pod, cluster)):
            raise Violation(4, f"{raw.title(pod)} is left running without an admission")
    elif _lacks_a_slot(pod, workload, cluster) and not _may_stay(pod, workload, cluster):
        raise Violation(4, f"{raw.title(pod)} is left running without a slot")


def _is_of_an_unqueued_job(pod, cluster):
    """Return whether a pod's Job has left its JobSet, and has no queue or default queue."""
    job = (owner := raw.controller(pod)) and cluster.server.follow(owner)
    is_alone = job and job["kind"] == "Job" and not raw.controller(job)
    has_default = cluster.server.get("LocalQueue", raw.beside(pod, "default"))
    return is_alone and not (raw.label(job, raw.QUEUE) or raw.is_suspended(job) or has_default)


def _has_left_in_an_outage(pod, cluster):
    """Return whether a replica lost its owners and its gate before it had a Workload."""
    is_replica = raw.annotation(pod, raw.PARENT) and raw.label(pod, raw.LWS + "name")
    return is_replica and not (raw.group_key(pod) or raw.named_workload(pod) or raw.controller(pod))


def _lacks_a_slot(pod, workload, cluster):
    role, slots = cluster.lineage.of(pod).pod_set, raw.slots(workload)
    peers = (each for each in cluster.pods_under(workload) if not raw.deleting(each))
    count = sum(role is None or cluster.lineage.of(each).pod_set == role for each in peers)
    return count > slots.get(role, sum(slots.values()))


def _may_stay(pod, workload, cluster):
    """Return whether a pod that the user has added may run without a slot.

    It is charged, and left alone while the queue has quota for it. Pods that name the job as their
    owner may also stay, up to twice the job's size, since they look like a surge.
    """
    if not cluster.lineage.is_tampered_with(pod):
        return False
    pods = [each for each in cluster.pods_under(workload) if not raw.deleting(each)]
    tops = {(top := cluster.top_owner(each)) and raw.uid(top) for each in pods}
    admitted = sum(each["count"] for each in raw.assignments(workload).values())
    if tops == {raw.controller_uid(workload)} != {None} and len(pods) <= 2 * admitted:
        return True
    server, queue = cluster.server, raw.admission(workload)["clusterQueue"]
    trees = QuotaTrees(server.all("ClusterQueue"), server.all("Cohort"))
    return not server.get("ClusterQueue", queue) or not any(
        trees.is_past_its_limits(queue, flavor_resource, cluster.least_usage)
        for flavor_resource in raw.charge(workload)
    )


def _check_finalizer(pod, server):
    workload = (group := raw.group_key(pod)) and server.get("Workload", group)
    keeps_a_slot = workload and not raw.has(workload, "Finished")
    if raw.MANAGED in raw.finalizers(pod) and not keeps_a_slot:
        raise dead_end(pod, "keeps its finalizer")


def _check_gated(pod, workload, cluster):
    group = raw.annotation(pod, raw.PARENT) is None and raw.group_key(pod)
    if raw.owners(pod) or raw.annotation(pod, raw.PARENT) or cluster.lineage.job_uid(pod):
        owner = cluster.top_owner(pod)
        if owner is None and "deploy" not in raw.name(pod):
            return
        if owner and owner["kind"] in raw.SERVING_KINDS and not _is_wanted(pod, owner):
            return
    if workload is None:
        waiting = [
            each for each in cluster.members(group) if raw.is_active(each) and raw.gates(each)
        ]
        agreed = len({raw.label(each, raw.QUEUE) for each in waiting}) == 1
        if not group or (agreed and len(waiting) >= int(raw.annotation(pod, _GROUP_SIZE))):
            raise dead_end(pod, "waits, but has no Workload")
    elif group and raw.annotation(pod, raw.ROLE) not in raw.pod_sets(workload):
        return
    elif not _is_placed_on_bad_node(workload, cluster.server):
        free = _open_slots(workload, cluster) - len(cluster.pods_under(workload))
        if free > 0 and not _has_oversized_pod(workload, cluster) and _is_in_reach(pod, workload):
            raise dead_end(pod, "stays gated though its admission has a free slot")


def _open_slots(workload, cluster):
    if cluster.can_start(workload):
        return slices.slot_count(workload)
    return raw.may_go_on(workload) and slices.inherited_slots(workload, cluster.server)


def _has_oversized_pod(workload, cluster):
    slots = {role: raw.requests(each["template"]) for role, each in raw.pod_sets(workload).items()}
    pods = (
        pod for pod in cluster.members(raw.key(workload)) if raw.annotation(pod, raw.ROLE) in slots
    )
    return any(raw.own_requests(pod) - slots[raw.annotation(pod, raw.ROLE)] for pod in pods)


def _is_placed_on_bad_node(workload, server):
    hosts = (host for given in raw.assignments(workload).values() for host in raw.hosts(given))
    nodes = [server.get("Node", host) for host in hosts]
    return not all(node and raw.has(node, "Ready") and not node.get("spec") for node in nodes)


def _is_in_reach(pod, workload):
    """Return whether a pod may take a slot. A growing StatefulSet's go to its lowest ranks."""
    ranked = raw.annotation(pod, raw.PARENT) == "statefulset"
    return not ranked or raw.ordinal(pod) < sum(raw.slots(workload).values())


def _is_wanted(pod, serving_object):
    index = raw.label(pod, raw.LWS + "group-index") or raw.ordinal(pod)
    return int(index) < serving_object["spec"]["replicas"]
