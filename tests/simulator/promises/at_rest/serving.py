"""Check StatefulSets and LeaderWorkerSets at rest."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.at_rest import owners
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.identity import group_index
from tests.simulator.promises.violation import Violation


def check(serving_object, cluster):
    is_queued = raw.label(serving_object, raw.QUEUE) and cluster.is_due_a_workload(serving_object)
    if raw.deleting(serving_object) or not is_queued:
        return
    replicas, is_set = serving_object["spec"]["replicas"], serving_object["kind"] == "StatefulSet"
    workloads = cluster.owned_by(serving_object)
    groups = Counter(map(group_index, workloads))
    for group in range(min(replicas, 1) if is_set else replicas):
        if groups[group] != 1:
            raise Violation(
                3, f"{raw.title(serving_object)} has {groups[group]} Workloads for a group"
            )
    for workload in workloads:
        owners.check_record(serving_object, workload)
    for workload in filter(raw.is_activated, workloads):
        if raw.has(workload, "Finished") or not (is_set or group_index(workload) < replicas):
            raise dead_end(workload, "is of no use to its owner, but stays")
        if is_set and replicas:
            _check_size(workload, replicas, cluster)
            owners.check_queue_name(serving_object, workload)


def _check_size(workload, replicas, cluster):
    if (count := raw.pod_sets(workload)["main"]["count"]) != replicas:
        raise dead_end(workload, f"asks for {count} pods, not {replicas}")
    # An ordered StatefulSet keeps its surplus pods while a lower one is not ready.
    has_high_ranks = any(raw.ordinal(pod) >= replicas for pod in cluster.pods_under(workload))
    if raw.slots(workload).get("main", 0) > replicas and not has_high_ranks:
        raise Violation(6, f"{raw.title(workload)} keeps slots that no pod needs")
