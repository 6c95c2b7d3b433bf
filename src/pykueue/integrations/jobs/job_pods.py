"""Questions about all the pods of a job, at a cost that does not grow with their number.

A job's pods are those that it controls, and those that its children run under its Workloads. A pod
that names the job as its controller but was queued itself is left out, since suspending the job
would not stop it.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import inf

from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.ordering import Ordering
from pykueue.core.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, View
from pykueue.integrations.liveness import Liveness, live_pods_under, liveness, stop_time
from pykueue.integrations.pods.workload_pods import workload_key


def own_pods_by(rank: Callable[[Pod], float | None]) -> Ordering[Pod]:
    """Return an ordering of the pods that a job controls, to be looked up by the job's UID."""
    return Ordering(PODS_BY_CONTROLLER, lambda pod: None if workload_key(pod) else rank(pod))


def _served_at(pod: Pod) -> float:
    """Return when a pod was last ready or was created. That of a ready pod is infinity."""
    return inf if pod.ready else max(pod.meta.created_at, pod.ready_changed_at)


_OWN_BY_STOP_TIME = own_pods_by(stop_time)
_OWN_LAST_READY_FIRST = own_pods_by(lambda pod: -_served_at(pod))
_STARTED_LAST_READY_FIRST = Ordering(PODS_BY_WORKLOAD, lambda pod: -_served_at(pod))


def live_own_pods(job: Unstructured, view: View, now: float) -> Iterator[Pod]:
    """Iterate over the live pods that the job controls. The next to count as stopped is first."""
    return _OWN_BY_STOP_TIME.of(view, job.meta.uid, above=now)


def job_liveness(
    job: Unstructured, workloads: Iterable[Workload], view: View, now: float
) -> Liveness:
    """Return the liveness of the job's pods, with those that run under these Workloads."""
    started = (live_pods_under(workload, view, now) for workload in workloads)
    return liveness(first_of_each(live_own_pods(job, view, now), *started), now)


def last_ready_at(job: Unstructured, workload: Workload, view: View, now: float) -> float:
    """Return the last moment at which one of the job's pods was ready or was created, or else 0."""
    pods = first_of_each(
        _OWN_LAST_READY_FIRST.of(view, job.meta.uid),
        _STARTED_LAST_READY_FIRST.of(view, workload.pods_key),
    )
    return max((now if pod.ready else _served_at(pod) for pod in pods), default=0)


def first_of_each(*groups: Iterable[Pod]) -> list[Pod]:
    return [pod for pods in groups for pod in islice(pods, 1)]
