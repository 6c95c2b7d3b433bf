"""Check Workloads at rest: none keeps quota or a finalizer that it has no use for."""

from collections import Counter

from tests.simulator import devices, raw
from tests.simulator.cluster.nodes import takes_pods
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.identity import group_index, serving_reference
from tests.simulator.promises.overbooking import node_loads
from tests.simulator.promises.violation import Violation


def check(workload, cluster):
    if raw.has(workload, "Finished"):
        if raw.IN_USE in raw.finalizers(workload):
            raise dead_end(workload, "is finished but keeps its finalizer")
        return
    if not raw.has(workload, "Evicted") and _has_outgrown_its_quota(workload, cluster.server):
        raise Violation(4, f"{raw.title(workload)} keeps quota that its devices have outgrown")
    if pods := cluster.pods_under(workload):
        if raw.has(workload, "Evicted") and not all(map(raw.deleting, pods)):
            raise dead_end(workload, "is evicted, but nobody stops its pods")
        return
    if raw.deleting(workload) and raw.IN_USE in raw.finalizers(workload):
        raise dead_end(workload, "has no live pod but keeps its finalizer")
    if raw.has_quota_reservation(workload):
        leaves = raw.has(workload, "Evicted") or not raw.is_activated(workload)
        if leaves or not wants_quota(workload, cluster, keeping=True):
            raise Violation(6, f"{raw.title(workload)} has no live pod but keeps its quota")
        waits = "Pending" in raw.check_states(workload) or _awaits_nodes(workload, cluster)
        if not raw.has(workload, "Admitted") and not waits:
            raise dead_end(workload, "has quota but is never admitted")


def _has_outgrown_its_quota(workload, server):
    """Return whether a job's next pods would get more devices, by a template that is new."""
    if raw.at(raw.controller(workload), "kind") not in raw.JOB_KINDS:
        return False
    templates = filter(None, devices.claim_templates_of(workload, server))
    made = (raw.moment(each["metadata"]["creationTimestamp"]) for each in templates)
    is_replaced = max(made, default=0) > raw.changed_at(workload, "QuotaReserved")
    return is_replaced and devices.has_grown(workload, server)


def _awaits_nodes(workload, cluster):
    """Return whether a Workload is yet to be placed, and no node is free that has room for it."""
    given = raw.assignments(workload).values()
    if not any(each.get("delayedTopologyRequest") == "Pending" for each in given):
        return False
    if not devices.is_sure_to_find(workload, cluster.server):
        return True
    asked = [*raw.capacity_updates(workload).values()]
    asked += (each["template"]["spec"] for each in workload["spec"]["podSets"])
    labels = {pair for each in asked for pair in each.get("nodeSelector", {}).items()}
    pods = ((each["count"], raw.pod_sets(workload)[each["name"]]["template"]) for each in given)
    cpu = sum(count * raw.cpu(template) for count, template in pods)
    loads = node_loads(
        filter(raw.has_quota_reservation, cluster.server.all("Workload")), cluster.live
    )
    return not any(
        raw.millis(node["status"]["allocatable"]["cpu"]) - loads[raw.name(node)].total() >= cpu
        for node in cluster.server.all("Node")
        if raw.label(node, raw.RACK) and raw.matches(node, dict(labels)) and takes_pods(node)
    )


def wants_quota(workload, cluster, keeping=False):
    """Return whether a Workload's owner has work for it.

    `keeping` asks about quota that is already reserved. A pod group that has lost pods keeps its
    quota, but is not given any.
    """
    if raw.has(workload, "Finished") or raw.deleting(workload):
        return False
    if raw.is_bare(workload):
        return True
    members = cluster.members(raw.key(workload))
    if raw.name(workload).startswith("group"):
        roles = Counter(raw.annotation(pod, raw.ROLE) for pod in members if raw.is_active(pod))
        whole = roles >= Counter(raw.needed(workload))
        return bool(members) if keeping else whole and not any(map(raw.is_paused, members))
    reference = serving_reference(workload) or raw.controller(workload)
    owner = reference and cluster.server.follow(reference)
    if not owner:  # orphaned pods keep what they have
        return keeping and any(map(raw.is_active, members))
    if raw.deleting(owner) or raw.is_paused(owner) or cluster.is_paused(owner):
        return False
    return owner["spec"].get("replicas", 1) > group_index(workload)
