"""StatefulSets and LeaderWorkerSets at rest."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.identity import group_index
from tests.simulator.promises.rest import owners
from tests.simulator.promises.rest.cluster import dead_end
from tests.simulator.promises.violation import Violation


def check(service, cluster):
    is_queued = raw.label(service, raw.QUEUE) and cluster.is_due_a_workload(service)
    if raw.deleting(service) or not is_queued:
        return
    replicas, is_set = service["spec"]["replicas"], service["kind"] == "StatefulSet"
    workloads = cluster.owned_by(service)
    groups = Counter(map(group_index, workloads))
    for group in range(min(replicas, 1) if is_set else replicas):
        if groups[group] != 1:
            raise Violation(3, f"{raw.title(service)} has {groups[group]} Workloads for a group")
    for workload in workloads:
        owners.check_record(service, workload)
    for workload in filter(raw.is_switched_on, workloads):
        if raw.has(workload, "Finished") or not (is_set or group_index(workload) < replicas):
            raise dead_end(workload, "is of no use to its owner, but stays")
        if is_set and replicas:
            _check_size(workload, replicas, cluster)
            owners.check_queue_name(service, workload)


def _check_size(workload, replicas, cluster):
    if (count := raw.pod_sets(workload)["main"]["count"]) != replicas:
        raise dead_end(workload, f"asks for {count} pods, not {replicas}")
    # An ordered StatefulSet keeps its surplus pods while a lower one is not ready.
    has_high_ranks = any(raw.ordinal(pod) >= replicas for pod in cluster.pods_under(workload))
    if raw.slots(workload).get("main", 0) > replicas and not has_high_ranks:
        raise Violation(6, f"{raw.title(workload)} keeps slots that no pod needs")
