"""One Workload and its pods, as an adapter sees them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference
from pykueue.api.records.workload import DEACTIVATION_TARGET, PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.core.owner import OwnerReport
from pykueue.core.requests import Event, Write
from pykueue.core.view import Index, View
from pykueue.integrations import workloads
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.shapes import exceeds, is_made_from, requests_of, spec_of
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

PAUSED_MESSAGE = f"Paused by the annotation {names.PAUSED_ANNOTATION}"


@dataclass(slots=True)
class WorkloadPods:
    # Every pod that names the Workload, whether or not it has a right to it.
    pods: Sequence[Pod]
    # None if it does not exist, or is somebody else's.
    workload: Workload | None = None
    # The pods that may use the admission, by pod set, best claim first. Others are stopped.
    eligible: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    # The adapter's part of the report. `steps` adds what follows from the pods alone.
    report: OwnerReport = field(default_factory=OwnerReport)
    # The pods are replicas of a service, and not parts of a job.
    serves: bool = False
    # Stop the pods, whatever the admission says.
    paused: bool = False
    # Pods that are surplus, and those that go because their Workload is deleted.
    surplus: Sequence[Pod] = ()
    to_delete: Sequence[Pod] = ()
    # Waiting pods from a backup, which their controller is to make anew.
    from_backup: Sequence[Pod] = ()
    # The UIDs of pods that are over, but must keep their finalizer.
    keep_finalizer: Collection[str] = ()
    # What is to become of the Workload: who else is to own it, and a merge patch.
    create_workload: Write | None = None
    extra_owners: Sequence[OwnerReference] = ()
    workload_patch: Obj = field(default_factory=dict)
    delete_workload: bool = False
    events: Sequence[Event] = ()


@dataclass(frozen=True, slots=True)
class PodContext:
    view: View
    settings: Settings
    now: float

    def topology_request(self, template: Obj, index_label: str | None) -> Obj | None:
        enabled = self.settings.enabled("TopologyAwareScheduling")
        return topology_request(template, index_label) if enabled else None

    def pod_set_like(self, pod: Pod, name: str, count: int) -> Obj:
        request = self.topology_request(pod.body or {}, pod_meta.INDEX_LABEL)
        return workloads.pod_set(name, count, {"spec": spec_of(pod)}, topology_request=request)

    def fits_prebuilt(self, pod: Pod, pod_set: PodSet) -> bool:
        """A prebuilt template lacks the pod's defaults and sidecars, which are charged on top."""
        asked, granted = self.topology_request(pod.body or {}, None), pod_set.topology_request
        if asked and not all((granted or {}).get(field) == asked[field] for field in asked):
            return False
        return not exceeds(pod.requests, requests_of(pod_set)) or is_made_from(
            spec_of(pod), pod_set.spec
        )


def workload_key(pod: Pod) -> Key | None:
    """The Workload that a pod of ours names, or that is to be made for it."""
    meta = pod.meta
    if pod_meta.ROLE in meta.annotations and pod.workload:
        ours = True  # we started it, whatever has become of its label
    elif names.MANAGED in meta.finalizers:
        ours = True
    else:  # a pod that names a Workload but has no role is a job's
        ours = meta.labels.get(names.MANAGED) == "true" and pod.workload is None
    name = pod_meta.group_name(meta)
    if not ours or (name is None and pod_meta.has_serving_workload(pod)):
        return None
    return meta.namespace, name or prebuilt_workload(meta) or workloads.workload_name(POD, meta)


QUEUED_PODS_BY_WORKLOAD = Index(POD, lambda pod: [key] if (key := workload_key(pod)) else [])


def is_deactivated(workload: Workload) -> bool:
    """Deleting it would lose a deactivation. One that is finished first is never deactivated."""
    return not workload.active or (
        workload.is_true(DEACTIVATION_TARGET) and not workload.is_finished
    )


def in_start_order(pods: Iterable[Pod]) -> list[Pod]:
    """Pods that were started, then the oldest. Every leader thus picks the same ones."""
    return sorted(pods, key=lambda p: (pod_meta.is_gated(p), p.meta.created_at, p.meta.name))


def warning(pod: Pod, reason: str, message: str) -> Event:
    return Event(POD, pod.meta, reason, message, warning=True)


def name_conflicts(pods: Iterable[Pod], name: str) -> list[Event]:
    message = f"The Workload {name} belongs to other work, so this pod cannot start under it"
    return [
        warning(pod, "WorkloadNameConflict", message) for pod in pods if pod_meta.is_waiting(pod)
    ]
