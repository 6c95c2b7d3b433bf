"""Check Workloads at rest: none keeps quota or a finalizer that it has no use for."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.identity import group_index, serving_reference
from tests.simulator.promises.violation import Violation


def check(workload, cluster):
    if raw.has(workload, "Finished"):
        if raw.IN_USE in raw.finalizers(workload):
            raise dead_end(workload, "is finished but keeps its finalizer")
        return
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
        if not raw.has(workload, "Admitted") and "Pending" not in raw.check_states(workload):
            raise dead_end(workload, "has quota but is never admitted")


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
