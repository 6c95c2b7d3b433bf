"""Lets the pods of an elastic job through their gate, oldest first, while its slice has slots.

A pod comes from the job's template as it was started, which may be several slices ago. So the write
that ungates it also adds what the admission checks of the current slice ask for, such as the name
of its ProvisioningRequest.

A controller that lags can also make a pod from the template of an earlier start. Its node selector
may name another flavor, and Kubernetes lets nobody change that. Such a pod is deleted.
"""

from collections.abc import Iterator
from itertools import islice

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Obj, clone, without_blanks
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.core import requests
from pykueue.core.ordering import Ordering
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event, Write
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View
from pykueue.integrations import gates
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload
from pykueue.integrations.ownership import GenericJob
from pykueue.integrations.pod_set_info import PodSetInfo, PodSetInfoConflict, add_placement


def _waits(pod: Pod) -> bool:
    return names.ELASTIC_GATE in pod.gates and not (pod.meta.deleting or pod.has_ended)


def _chain_and_pod_set(pod: Pod) -> list[object]:
    return [(pod.workload, pod.meta.labels.get(names.POD_SET_LABEL))] if _waits(pod) else []


def _owner_if_unqueued(pod: Pod) -> list[str]:
    owner = pod.meta.controller
    return [owner.uid] if owner and _waits(pod) and pod.workload is None else []


def _owner(pod: Pod) -> list[str]:
    return [pod.meta.controller.uid] if pod.meta.controller and _waits(pod) else []


_BY_OWNER, _OLDEST_FIRST, _WITHOUT_WORKLOAD = (
    Ordering(Index(POD, values), lambda pod: pod.meta.created_at)
    for values in (_owner, _chain_and_pod_set, _owner_if_unqueued)
)


def ungate(job_wl: JobWithWorkload, view: View, now: float) -> Plan:
    """Return the next writes that let pods of a running job start."""
    workload, writes = job_wl.workload, []
    misplaced: list[Pod] = []
    for pod_set in workload.pod_sets:
        value = workload.pods_key, pod_set.name
        if view.count(_OLDEST_FIRST.index, value) and (info := job_wl.info_for_pods(pod_set.name)):
            candidates = _with_changes(_OLDEST_FIRST.of(view, value), info, job_wl.job, misplaced)
            writes += gates.remove_gate(
                names.ELASTIC_GATE, workload, pod_set.name, candidates, view, now
            )
    events = []
    for pod in misplaced[:MAX_WRITES_PER_PLAN]:
        message = f"Its node selector contradicts the admission of {workload.job_name}"
        event = Event(POD, pod.meta, "Stopped", message, warning=True)
        if _is_of(pod, job_wl.job):
            writes.append(requests.delete(POD, pod.meta, [event]))
        else:  # A child job's own template may be at fault, and would give the same pod again.
            message += ", so it stays gated: mend its template, and delete the pod"
            events.append(event._replace(reason="FailedToStart", message=message))
    return Plan(tuple(writes), events=tuple(events))


def _is_of(pod: Pod, job: Unstructured) -> bool:
    return pod.meta.controller is not None and pod.meta.controller.uid == job.meta.uid


def _with_changes(
    pods: Iterator[Pod], info: PodSetInfo, job: Unstructured, misplaced: list[Pod]
) -> Iterator[gates.PodToUngate]:
    """Yield each pod with what it lacks of the info. Add those that contradict it to a list.

    It ends once there are more of the job's own to delete than one plan can have.
    """
    for pod in yielding(pods):
        before = {field: pod.placement.get(field) for field in ("nodeSelector", "tolerations")}
        after: Obj = {"spec": clone(without_blanks(before))}
        try:
            add_placement(after, info)
        except PodSetInfoConflict:
            misplaced.append(pod)
            if len(misplaced) >= MAX_WRITES_PER_PLAN and _is_of(misplaced[0], job):
                return
            continue
        spec = {field: value for field, value in after["spec"].items() if value != before[field]}
        metadata = {"labels": dict(info.labels), "annotations": dict(info.annotations)}
        yield gates.PodToUngate(pod, {"metadata": without_blanks(metadata), "spec": spec})


def ungate_unqueued(job: Unstructured, view: View) -> tuple[Write, ...]:
    """Return the writes that free the pods of a job in no queue, whose template has the gate.

    It may have left its queue, be a copy of a queued job, or have been gated by Kueue.
    """
    pods = islice(_WITHOUT_WORKLOAD.of(view, job.meta.uid), MAX_WRITES_PER_PLAN)
    return tuple(map(gates.remove_gate_of_unqueued_pod, pods))


def ungate_clean_up(child: GenericJob, view: View) -> tuple[Write, ...]:
    """Return the writes that free the pods of the Job that cleans up after a deleted RayCluster.

    Its template is a copy of the head's, gate included, and there may be no slice to give it a
    slot. `ended_parents` limits what such a Job may run.
    """
    meta = child.record.meta
    if not (meta.controller and meta.controller.kind == "RayCluster"):
        return ()
    pods = islice(_BY_OWNER.of(view, meta.uid), MAX_WRITES_PER_PLAN)
    return tuple(map(gates.remove_gate_of_unqueued_pod, pods))
