"""Pods that still run when their job has ended, as Kubeflow's do by default.

They still use quota, so the Workload is finished only once they have stopped. To make them stop,
each pod that the job itself controls gets an `activeDeadlineSeconds`. Its kubelet then ends it and
keeps its logs, which a deletion would lose. A pod that has not started, or is well past that
deadline, is deleted. A pod of one of the job's children is left to the operator, which would only
create it again. If the Workload is evicted or deleted meanwhile, the job's pods are deleted, as are
those that its children had by then, and `ended_parents` ends the children.
"""

from pykueue.api.kinds import POD
from pykueue.api.objects import dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.times import parse_optional_time
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.core.view import PODS_BY_CONTROLLER, View
from pykueue.integrations.jobs.job_with_workload import pods_of
from pykueue.integrations.kinds.kind import JobKind

_SECONDS_TO_END = 60  # workers often end by themselves just after their master
_SECONDS_OVERDUE = 60  # how long past its deadline and grace period a kubelet is waited for


def counted_pods(job: Unstructured, workload: Workload, view: View) -> list[Pod]:
    """Return the pods that must stop before the Workload of an ended job is finished."""
    pods, evicted_at = pods_of(job, workload, view), _evicted_at(workload)
    if evicted_at is None:
        return pods
    # A child that replaces what we delete would keep the quota for ever, if we cannot end it.
    own = {pod.meta.uid for pod in view.find(PODS_BY_CONTROLLER, job.meta.uid)}
    return [pod for pod in pods if pod.meta.uid in own or pod.meta.created_at <= evicted_at]


def plan_stop(
    kind: JobKind,
    job: Unstructured,
    workloads: list[Workload],
    view: View,
    now: float,
    replaces: bool,
) -> Plan:
    """Return the writes that make the remaining pods of an ended job stop.

    `replaces` says that the operator still creates pods, as MPI's does until its launcher has
    ended. It would then be futile to delete a pod that has not started.
    """
    for workload in workloads:
        if workload.has_quota_reservation and _evicted_at(workload) is not None:
            if spec := kind.spec_to_clean_up_now(job.body):
                return Plan((requests.patch(kind.api, job.meta, {"spec": spec}),))
            pods = filter(_runs, counted_pods(job, workload, view))
            return Plan(tuple(_delete(pod, "its quota is wanted back") for pod in pods))
    writes, moments = [], []
    for pod in filter(_runs, view.find(PODS_BY_CONTROLLER, job.meta.uid)):
        started = parse_optional_time(dig(pod.body, "status", "startTime"))
        if started is None:
            if not replaces:
                writes.append(_delete(pod, "the pod has no start time to set a deadline by"))
            continue
        seconds = max(0, int(now - started)) + _SECONDS_TO_END
        limit = dig(pod.body, "spec", "activeDeadlineSeconds")
        if limit is None or limit > seconds:
            writes.append(_set_deadline(pod, seconds))
            continue
        grace = dig(pod.body, "spec", "terminationGracePeriodSeconds") or 0
        if now < (overdue_at := started + limit + grace + _SECONDS_OVERDUE):
            moments.append(overdue_at)
        else:
            writes.append(_delete(pod, "the pod is past its deadline"))
    return Plan(tuple(writes), wake_at=min(moments, default=None))


def _evicted_at(workload: Workload) -> float | None:
    """Return when the Workload was evicted, or else deleted, which stops its pods too."""
    if workload.is_true(EVICTED):
        return workload.conditions[EVICTED].changed_at
    return workload.meta.deleted_at


def _runs(pod: Pod) -> bool:
    return not pod.has_ended and not pod.meta.deleting


def _set_deadline(pod: Pod, seconds: int) -> Write:
    message = f"Its job has ended, so the pod is ended in {_SECONDS_TO_END}s. Its logs are kept"
    event = Event(POD, pod.meta, "Stopped", message)
    change = {"spec": {"activeDeadlineSeconds": seconds}}
    return requests.patch(POD, pod.meta, change, events=[event])


def _delete(pod: Pod, why: str) -> Write:
    event = Event(POD, pod.meta, "Stopped", f"Its job has ended, and {why}")
    return requests.delete(POD, pod.meta, [event])
