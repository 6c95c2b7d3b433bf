"""Stops the cluster of a RayJob that has ended, if KubeRay fails to delete it.

A Ray cluster never ends by itself, and its pods keep the job's quota. KubeRay deletes it once
`ttlSecondsAfterFinished` has passed. If pods still run then, the timer of `stop_ack` gives KubeRay
its time. After that the cluster is suspended, so that no pod is made again, and its pods are
deleted.
"""

from collections.abc import Iterable
from itertools import islice

from pykueue.api.kinds import POD
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.ordering import Ordering
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event
from pykueue.core.view import PODS_BY_WORKLOAD, View
from pykueue.integrations.jobs import ended_parents, stop_ack
from pykueue.integrations.kinds.ray import RayCluster, RayJob
from pykueue.integrations.liveness import Liveness
from pykueue.integrations.ownership import GenericJob

_WHY = "Its RayJob has ended, and KubeRay has not deleted the cluster"


def _runs_in_cluster(pod: Pod) -> bool:
    owner = pod.meta.controller
    return bool(owner and owner.kind == "RayCluster") and not (pod.has_ended or pod.meta.deleting)


_RUNNING = Ordering(PODS_BY_WORKLOAD, lambda pod: 0 if _runs_in_cluster(pod) else None)


def plan_shutdown(
    job: GenericJob,
    children: Iterable[GenericJob],
    workloads: list[Workload],
    view: View,
    now: float,
) -> Plan:
    """Return the next step to stop an ended job's cluster. It is empty for any other kind."""
    kind, record = job
    due_at = kind.shutdown_time(record.body) if isinstance(kind, RayJob) else None
    if due_at is None:
        return Plan()
    running = (pod for each in workloads for pod in _RUNNING.of(view, each.pods_key))
    pods = list(islice(running, MAX_WRITES_PER_PLAN))
    if not pods or now < due_at:
        return Plan(wake_at=due_at if pods else None)
    if not stop_ack.has_timed_out(record.meta, now):
        return stop_ack.start_timer(kind, record, Liveness(any_live=False, changes_at=None), now)
    clusters = (child for child in children if isinstance(child.kind, RayCluster))
    suspensions = filter(None, (ended_parents.end_child(each, _WHY) for each in clusters))
    deletions = (requests.delete(POD, p.meta, [Event(POD, p.meta, "Stopped", _WHY)]) for p in pods)
    return Plan((*suspensions, *deletions))
