"""The name, type, labels and buckets of every metric."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

LabelValues: TypeAlias = tuple[str, ...]
"""Label values, in the order of their family's labels."""


class Scope(Enum):
    """What a series is about, and is removed with. The value lists the labels that name that."""

    MANAGER = ""
    CLUSTER_QUEUE = "cluster_queue"
    LOCAL_QUEUE = "name namespace"
    COHORT = "cohort"


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """One metric, with all of its series. Families are compared by identity."""

    name: str
    type: Literal["gauge", "counter", "histogram"]
    help: str
    scope: Scope
    labels: tuple[str, ...]  # those of the scope come first
    buckets: tuple[float, ...] = ()


class FamilyPair(NamedTuple):
    """The two metrics that give one measure for ClusterQueues and for LocalQueues."""

    cluster_queue: Family
    local_queue: Family


def _doubling(first: float, count: int) -> tuple[float, ...]:
    return tuple(first * 2**step for step in range(count))


_WAITS = (1.0, *_doubling(2.5, 13))
_LONG_WAITS = (1.0, *_doubling(2.5, 15))
_SHORT_TIMES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)  # Go's default

_MANAGER, _COHORT = Scope.MANAGER, Scope.COHORT
_CLUSTER, _LOCAL = Scope.CLUSTER_QUEUE, Scope.LOCAL_QUEUE
_CLASS = "priority_class"
_FLAVOR_RESOURCE = "flavor", "resource"
_CAUSE = "reason", "underlying_cause"
_ANCESTORS = "parent_cohort", "root_cohort"


def _gauge(name: str, text: str, scope: Scope, *labels: str) -> Family:
    return Family(f"kueue_{name}", "gauge", text, scope, (*scope.value.split(), *labels))


def _counter(name: str, text: str, scope: Scope, *labels: str) -> Family:
    return Family(f"kueue_{name}", "counter", text, scope, (*scope.value.split(), *labels))


def _histogram(
    name: str, text: str, scope: Scope, *labels: str, buckets: tuple[float, ...] = _WAITS
) -> Family:
    return Family(
        f"kueue_{name}", "histogram", text, scope, (*scope.value.split(), *labels), buckets
    )


def _with_local_queue(cluster: Family) -> FamilyPair:
    """Pair a ClusterQueue metric with its `kueue_local_queue_` counterpart.

    As in Kueue, the counterpart's buckets end where those of `_WAITS` do.
    """
    name = cluster.name.replace("kueue_", "kueue_local_queue_", 1)
    _queue_label, *other_labels = cluster.labels
    labels = (*_LOCAL.value.split(), *other_labels)
    buckets = cluster.buckets[: len(_WAITS)]
    return FamilyPair(cluster, Family(name, cluster.type, cluster.help, _LOCAL, labels, buckets))


def _own_gauge(name: str, text: str, scope: Scope, *labels: str) -> Family:
    """Return a gauge that Kueue does not have."""
    return replace(_gauge(name, text, scope, *labels), name=f"pykueue_{name}")


def _resource_gauge(name: str, text: str) -> Family:
    return _gauge(f"cluster_queue_{name}", text, _CLUSTER, "cohort", *_FLAVOR_RESOURCE)


# fmt: off
ATTEMPTS = _counter(
    "admission_attempts_total", "Scheduling rounds, by whether any Workload got quota",
    _MANAGER, "result")
ATTEMPT_DURATION = _histogram(
    "admission_attempt_duration_seconds", "Length of a scheduling round",
    _MANAGER, "result", buckets=_SHORT_TIMES)
CREATION_LATENCY = _histogram(
    "workload_creation_latency_seconds", "From a job's creation to its Workload's",
    _MANAGER, "job_kind", buckets=_doubling(0.01, 11))
GATE_REMOVAL = _histogram(
    "pod_scheduling_gate_removal_seconds", "From admission to the ungating of a pod",
    _CLUSTER, "name", "is_group", buckets=_SHORT_TIMES)
ERRORS = Family(
    "pykueue_errors_total", "counter", "Refused requests, and objects that could not be handled",
    _MANAGER, ("type",))
ADMISSION_BLOCKED = _own_gauge(
    "admission_blocked", "1 while this replica can admit nothing, for this reason",
    _MANAGER, "reason")
QUARANTINED = _own_gauge(
    "quarantined_objects", "Objects that the scheduler has failed on", _MANAGER)

PENDING = _with_local_queue(_gauge(
    "pending_workloads", "Pending Workloads: due for a try, or tried and waiting for a change",
    _CLUSTER, "status"))
RESERVING = _with_local_queue(_gauge(
    "reserving_active_workloads", "Workloads that have quota reserved", _CLUSTER))
ADMITTED = _with_local_queue(_gauge(
    "admitted_active_workloads", "Workloads that are admitted and not finished", _CLUSTER))
FINISHED = _with_local_queue(_gauge(
    "finished_workloads", "Workloads that are finished and not yet deleted", _CLUSTER))

RESERVATIONS = _with_local_queue(_counter(
    "quota_reserved_workloads_total", "Reservations made", _CLUSTER, _CLASS))
ADMISSIONS = _with_local_queue(_counter(
    "admitted_workloads_total", "Admissions, repeated ones included", _CLUSTER, _CLASS))
FINISHES = _with_local_queue(_counter(
    "finished_workloads_total", "Workloads that finished", _CLUSTER, _CLASS))
EVICTIONS = _with_local_queue(_counter(
    "evicted_workloads_total", "Evictions", _CLUSTER, *_CAUSE, _CLASS))
FIRST_EVICTIONS = _counter(
    "evicted_workloads_once_total", "Each Workload's first eviction for a reason and cause",
    _CLUSTER, *_CAUSE, _CLASS)
REPLACED_SLICES = _counter(
    "replaced_workload_slices_total", "Workload slices that a larger one has replaced", _CLUSTER)
PREEMPTIONS = Family(
    "kueue_preempted_workloads_total", "counter", "Victims, under the queue that gained",
    _CLUSTER, ("preempting_cluster_queue", "reason"))

RESERVATION_WAIT = _with_local_queue(_histogram(
    "quota_reserved_wait_time_seconds", "From creation or requeueing to the reservation",
    _CLUSTER, _CLASS))
ADMISSION_WAIT = _with_local_queue(_histogram(
    "admission_wait_time_seconds", "From creation or requeueing to admission",
    _CLUSTER, _CLASS, buckets=_LONG_WAITS))
CHECKS_WAIT = _with_local_queue(_histogram(
    "admission_checks_wait_time_seconds", "From the reservation to admission, given checks",
    _CLUSTER, _CLASS))
READY_WAIT = _with_local_queue(_histogram(
    "ready_wait_time_seconds", "From creation or requeueing until the pods are ready",
    _CLUSTER, _CLASS))
START_WAIT = _with_local_queue(_histogram(
    "admitted_until_ready_wait_time_seconds", "From admission until the pods are ready",
    _CLUSTER, _CLASS))
READY_UNTIL_EVICTED = _histogram(
    "pods_ready_to_evicted_time_seconds", "How long ready pods ran before an eviction",
    _CLUSTER, *_CAUSE)
EVICTION_LATENCY = _histogram(
    "workload_eviction_latency_seconds", "From an eviction to the return of the quota",
    _CLUSTER, "reason")

PREEMPTION_SKIPS = _gauge(
    "admission_cycle_preemption_skips", "Preemptors that lost their room in the last round",
    _CLUSTER)
CLUSTER_STATUS = _gauge(
    "cluster_queue_status", "1 for the ClusterQueue's status, 0 for the others",
    _CLUSTER, "status")
CLUSTER_INFO = _gauge(
    "cluster_queue_info", "A ClusterQueue's place among the cohorts", _CLUSTER, *_ANCESTORS)
NOMINAL_QUOTA = _resource_gauge("nominal_quota", "The quota")
BORROWING_LIMIT = _resource_gauge("borrowing_limit", "The most that may be borrowed")
LENDING_LIMIT = _resource_gauge("lending_limit", "The most that may be lent")
CLUSTER_RESERVED = _resource_gauge("resource_reservation", "Reserved by Workloads")
CLUSTER_USED = _resource_gauge("resource_usage", "Used by admitted Workloads")
CLUSTER_REQUESTED = _gauge(
    "cluster_queue_resource_pending", "Asked for by pending Workloads", _CLUSTER, "resource")
CLUSTER_SHARE = _gauge(
    "cluster_queue_weighted_share", "The fair share; NaN when borrowing with weight 0",
    _CLUSTER, "cohort")

LOCAL_STATUS = _gauge(
    "local_queue_status", "1 for the status of the Active condition, 0 for the others",
    _LOCAL, "active")
LOCAL_RESERVED = _gauge(
    "local_queue_resource_reservation", "Reserved by Workloads", _LOCAL, *_FLAVOR_RESOURCE)
LOCAL_USED = _gauge(
    "local_queue_resource_usage", "Used by admitted Workloads", _LOCAL, *_FLAVOR_RESOURCE)
LOCAL_PAST_USAGE = _gauge(
    "local_queue_admission_fair_sharing_usage", "The weighted past usage that orders LocalQueues",
    _LOCAL, "cluster_queue")

COHORT_INFO = _gauge(
    "cohort_info", "A cohort's place among the cohorts", _COHORT, *_ANCESTORS)
COHORT_QUOTA = _gauge(
    "cohort_subtree_quota", "Quota of the cohort, and what those below lend it",
    _COHORT, *_FLAVOR_RESOURCE)
COHORT_RESERVED = _gauge(
    "cohort_subtree_resource_reservations", "Reserved below the cohort", _COHORT, *_FLAVOR_RESOURCE)
COHORT_ADMITTED = _gauge(
    "cohort_subtree_admitted_active_workloads", "Admitted and not finished below the cohort",
    _COHORT)
COHORT_ADMISSIONS = _counter(
    "cohort_subtree_admitted_workloads_total", "Admissions below the cohort", _COHORT, _CLASS)
COHORT_SHARE = _gauge(
    "cohort_weighted_share", "The fair share", _COHORT)
COHORT_NOMINAL_QUOTA = _own_gauge(
    "cohort_nominal_quota", "The sum of the nominal quotas of the cohort and all below it",
    _COHORT, *_FLAVOR_RESOURCE)

OLDEST_WAIT = _own_gauge(
    "oldest_wait_seconds", "The longest wait for quota that is still going on", _CLUSTER)
NEVER = _own_gauge(
    "never_fitting_workloads", "Pending Workloads that no amount of waiting will start", _CLUSTER)
WANTED = _own_gauge(
    "resource_wanted", "Asked for by pending Workloads that could ever start", _CLUSTER, "resource")
AWAITING_CHECKS = _own_gauge(
    "awaiting_checks_workloads", "Workloads that have quota and wait for an admission check",
    _CLUSTER)
UNSCHEDULABLE = _own_gauge(
    "unschedulable_workloads", "Admitted Workloads with a pod for which there is no node", _CLUSTER)
STOPPED = _own_gauge(
    "deactivated_workloads", "Workloads that the manager deactivated, and that are still so",
    _CLUSTER, "namespace", "underlying_cause")

RESERVATION_ACTIVE = _own_gauge(
    "reservation_active", "1 while room is held for a Workload, by pykueue/reserve-after", _CLUSTER)
RESERVATION_START = _own_gauge(
    "reservation_wait_seconds", "Until the reserved Workload has its room; +Inf if unknown",
    _CLUSTER)
RESERVATION_IDLE = _own_gauge(
    "reservation_idle_resources", "Free, and held for the reserved Workload",
    _CLUSTER, *_FLAVOR_RESOURCE)

FLAVOR_QUOTA = _own_gauge(
    "flavor_nominal_quota", "The sum of the nominal quotas of all queues and cohorts",
    _MANAGER, *_FLAVOR_RESOURCE)
FLAVOR_CAPACITY = _own_gauge(
    "flavor_usable_capacity", "Allocatable on the flavor's nodes that are in service",
    _MANAGER, *_FLAVOR_RESOURCE)
FLAVOR_IDLE = _own_gauge(
    "flavor_idle_capacity", "The usable capacity that no pod on those nodes requests",
    _MANAGER, *_FLAVOR_RESOURCE)
FLAVOR_PENDING = _own_gauge(
    "flavor_resource_pending", "Asked for by pending Workloads that could use the flavor",
    _MANAGER, *_FLAVOR_RESOURCE)
# fmt: on
