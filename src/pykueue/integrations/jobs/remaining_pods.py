"""Pods that still run when their job has ended, as Kubeflow's do by default.

They still use quota, so the Workload is finished only once they have stopped. To make them stop,
each pod that the job or its driver pod controls gets an `activeDeadlineSeconds`. Its kubelet ends
it and keeps its logs, which a deletion would lose. A pod that has not started, or is well past that
deadline, is deleted. A pod of one of the job's children is left to the operator, which would only
create it again. If the Workload is evicted or deleted meanwhile, the job's pods are deleted, as are
those that its children had by then, and `ended_parents` ends the children.
"""

from collections.abc import Iterable
from itertools import chain, islice, takewhile
from math import inf

from pykueue.api.kinds import POD
from pykueue.api.objects import dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.times import earliest, parse_optional_time
from pykueue.core import requests
from pykueue.core.ordering import Ordering
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event, Write
from pykueue.core.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, View
from pykueue.integrations.jobs.job_pods import first_of_each, live_own_pods, own_pods_by
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.liveness import Liveness, live_pods_under, liveness

_SECONDS_TO_END = 60  # workers often end by themselves just after their master
_SECONDS_OVERDUE = 60  # how long past its deadline and grace period a kubelet is waited for

# Each pod event leads to a new plan, so these orderings put the pods that are due a write first.
_RUNNING = Ordering(PODS_BY_CONTROLLER, lambda pod: 0 if _runs(pod) else None)
_OWN_RUNNING = own_pods_by(lambda pod: 0 if _runs(pod) else None)
_RUNNING_OLDEST_FIRST = Ordering(
    PODS_BY_WORKLOAD, lambda pod: pod.meta.created_at if _runs(pod) else None
)
_NOT_STARTED = Ordering(
    PODS_BY_CONTROLLER, lambda pod: 0 if _runs(pod) and _started_at(pod) is None else None
)
_LATEST_DEADLINE_FIRST = Ordering(
    PODS_BY_CONTROLLER, lambda pod: None if (at := _deadline(pod)) is None else -at
)
_FIRST_OVERDUE_FIRST = Ordering(PODS_BY_CONTROLLER, lambda pod: _overdue_at(pod))
_OWN_GATED = own_pods_by(lambda pod: 0 if pod.gates else None)
_GATED = Ordering(PODS_BY_WORKLOAD, lambda pod: 0 if pod.gates else None)


def counted_liveness(job: Unstructured, workload: Workload, view: View, now: float) -> Liveness:
    """Return the liveness of the pods that must stop before an ended job's Workload is finished."""
    started = (pod for pod in live_pods_under(workload, view, now) if _counts(pod, job, workload))
    return liveness(first_of_each(live_own_pods(job, view, now), started), now)


def may_be_ungating(job: Unstructured, workload: Workload, view: View) -> bool:
    """Return whether a write in flight may be letting a pod start on the Workload's quota."""
    gated = chain(_OWN_GATED.of(view, job.meta.uid), _GATED.of(view, workload.pods_key))
    counted = (pod for pod in gated if _counts(pod, job, workload))
    return any(view.has_write_in_flight(POD, pod.meta.key) for pod in counted)


def _counts(pod: Pod, job: Unstructured, workload: Workload) -> bool:
    """Return False for a child's pod that is newer than the eviction, and is not waited for.

    A child that replaces what we delete would keep the quota for ever, if we cannot end it.
    """
    evicted_at, owner = eviction_time(workload), pod.meta.controller
    is_own = owner is not None and owner.uid == job.meta.uid
    return evicted_at is None or is_own or pod.meta.created_at <= evicted_at


def plan_stop(
    kind: JobKind,
    job: Unstructured,
    workloads: list[Workload],
    view: View,
    now: float,
    replaces: bool,
) -> Plan:
    """Return the next writes that make the remaining pods of an ended job stop.

    `replaces` says that the operator still creates pods, as MPI's does until its launcher has
    ended. It would then be futile to delete a pod that has not started.
    """
    for workload in workloads:
        if workload.has_quota_reservation and (evicted_at := eviction_time(workload)) is not None:
            return _plan_deletions(kind, job, workload, evicted_at, view)
    plan = _plan_deadlines(job.meta.uid, view, now, replaces)
    drivers = view.find(PODS_BY_CONTROLLER, job.meta.uid) if kind.has_driver_pod else ()
    for driver in _first(drivers):
        # A driver that has ended is kept, so nothing collects the pods that it left behind.
        more = _plan_deadlines(driver.meta.uid, view, now, replaces)
        writes = (plan.writes + more.writes)[:MAX_WRITES_PER_PLAN]
        plan = Plan(writes, wake_at=earliest(plan.wake_at, more.wake_at))
    return plan


def _plan_deadlines(uid: str, view: View, now: float, replaces: bool) -> Plan:
    """Return the next writes that end the pods whose controller has this UID."""
    writes = {}
    if not any(_RUNNING.of(view, uid)):
        return Plan()
    for pod in () if replaces else _first(_NOT_STARTED.of(view, uid)):
        writes[pod.meta.uid] = _delete(pod, "the pod has no start time to set a deadline by")
    latest = _LATEST_DEADLINE_FIRST.of(view, uid)
    too_late = takewhile(lambda pod: (_deadline(pod) or 0) > int(now) + _SECONDS_TO_END, latest)
    for pod in _first(too_late):
        seconds = max(0, int(now - (_started_at(pod) or now))) + _SECONDS_TO_END
        if _limit(pod) > seconds:
            writes[pod.meta.uid] = _set_deadline(pod, seconds)
    wake_at = None
    for pod in _first(_FIRST_OVERDUE_FIRST.of(view, uid)):
        if now < (overdue_at := _overdue_at(pod) or 0):
            wake_at = overdue_at
            break
        writes[pod.meta.uid] = _delete(pod, "the pod is past its deadline")
    return Plan(tuple(writes.values()), wake_at=wake_at)


def _plan_deletions(
    kind: JobKind, job: Unstructured, workload: Workload, evicted_at: float, view: View
) -> Plan:
    """Return the next writes that remove the pods at once, since their quota is wanted back."""
    if spec := kind.spec_to_clean_up_now(job.body):
        return Plan((requests.patch(kind.api, job.meta, {"spec": spec}),))
    started = _RUNNING_OLDEST_FIRST.of(view, workload.pods_key)
    older = takewhile(lambda pod: pod.meta.created_at <= evicted_at, started)
    pods = {pod.meta.uid: pod for pod in _first(chain(_OWN_RUNNING.of(view, job.meta.uid), older))}
    return Plan(tuple(_delete(pod, "its quota is wanted back") for pod in pods.values()))


def _first(pods: Iterable[Pod]) -> Iterable[Pod]:
    return islice(pods, MAX_WRITES_PER_PLAN)


def _started_at(pod: Pod) -> float | None:
    return parse_optional_time(dig(pod.body, "status", "startTime"))


def _limit(pod: Pod) -> float:
    limit: int | None = dig(pod.body, "spec", "activeDeadlineSeconds")
    return inf if limit is None else limit


def _deadline(pod: Pod) -> float | None:
    """Return when its kubelet ends a pod, which may be infinity. None unless the pod is running."""
    started_at = _started_at(pod) if _runs(pod) else None
    return None if started_at is None else started_at + _limit(pod)


def _overdue_at(pod: Pod) -> float | None:
    """Return when a running pod that has a deadline is no longer left to its kubelet."""
    deadline = _deadline(pod)
    if deadline is None or deadline == inf:
        return None
    grace: int = dig(pod.body, "spec", "terminationGracePeriodSeconds") or 0
    return deadline + grace + _SECONDS_OVERDUE


def eviction_time(workload: Workload) -> float | None:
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
