"""`WorkloadPods`, the description of one Workload and its pods, and helpers to fill it in."""

from collections.abc import Mapping, Sequence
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
from pykueue.integrations import priority, workloads
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.shapes import exceeds, is_made_from, requests_of, spec_of
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

WARNINGS_AT_ONCE = 64
PAUSED_MESSAGE = f"Paused by the annotation {names.PAUSED_ANNOTATION}"


@dataclass(slots=True)
class WorkloadPods:
    """One Workload, the pods that name it, and what is to become of each.

    `single`, `group` or `serving` fills it in, and `steps` turns it into writes and a report.
    """

    # Every pod that names the Workload, whether or not it has a right to it.
    pods: Pods
    # None if it does not exist, or is somebody else's.
    workload: Workload | None = None
    # The pods that may use the admission, by pod set, in the order in which they get slots.
    # Any other pod stays gated, or is stopped if it runs.
    eligible: Mapping[str, Pods] = field(default_factory=dict)
    # The kind's part of the report. `steps` adds what follows from the pods alone.
    report: OwnerReport = field(default_factory=OwnerReport)
    # The pods are replicas that serve, and not parts of a job.
    serves: bool = False
    # The last moment at which one of the pods was ready or was created.
    last_ready_at: float = 0
    # Stop the pods, whatever the admission says.
    paused: bool = False
    # Pods beyond the size of their group, which are deleted at once.
    surplus: Pods = NO_PODS
    # Pods that go, even if they only wait, because their Workload is deleted.
    to_delete: Pods = NO_PODS
    # Waiting pods from a backup, which are deleted so that their controller creates them anew.
    from_backup: Pods = NO_PODS
    # Eligible pods that the Workload's ProvisioningRequest did not ask for, after a scale-up.
    unrequested: Pods = NO_PODS
    # The pods that must keep their finalizer even if they have ended or are deleted.
    keep_finalizer: Pods = NO_PODS
    # The write that creates the Workload, if it is missing and can be created.
    create_workload: Write | None = None
    # Who is to own the Workload besides the eligible pods. For one UID, an entry here wins.
    extra_owners: Sequence[OwnerReference] = ()
    # A merge patch that makes the Workload follow its pods or its serving object.
    workload_patch: Obj = field(default_factory=dict)
    delete_workload: bool = False
    events: Sequence[Event] = ()


@dataclass(frozen=True, slots=True)
class PodContext:
    """What one reconcile or report may read, with the helpers that depend on the settings."""

    view: View
    settings: Settings
    now: float

    def topology_request(self, template: Obj, index_label: str | None) -> Obj | None:
        """Return the template's topology request, or None if topology-aware scheduling is off."""
        enabled = self.settings.enabled("TopologyAwareScheduling")
        return topology_request(template, index_label) if enabled else None

    def pod_set_like(self, pod: Pod, name: str, count: int) -> Obj:
        """Return a Workload's pod set for `count` pods like this one."""
        request = self.topology_request(pod.body or {}, pod_meta.INDEX_LABEL)
        return workloads.pod_set(name, count, {"spec": spec_of(pod)}, topology_request=request)

    def fits_prebuilt(self, pod: Pod, pod_set: PodSet) -> bool:
        """Return whether a pod may run in a pod set of a prebuilt Workload.

        A prebuilt template lacks the pod's defaults and sidecars. So the pod may request more if it
        was made from that template, and the excess is charged on top.
        """
        asked, granted = self.topology_request(pod.body or {}, None), pod_set.topology_request
        if asked and not all((granted or {}).get(field) == asked[field] for field in asked):
            return False
        return not exceeds(pod.requests, requests_of(pod_set)) or is_made_from(
            spec_of(pod), pod_set.scheduling_spec
        )


def workload_key(pod: Pod) -> Key | None:
    """Return the Workload that a pod of this integration names, or that is to be created for it.

    Return None for any other pod, such as a job's, and for a pod of a StatefulSet or a
    LeaderWorkerSet that has not been assigned to a Workload yet.
    """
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


# Unlike PODS_BY_WORKLOAD, this has the pods that still wait, and has no pod of a job.
QUEUED_PODS_BY_WORKLOAD = Index(POD, lambda pod: [key] if (key := workload_key(pod)) else [])


def is_deactivated(workload: Workload) -> bool:
    """Return whether the Workload is deactivated or about to be, which a deletion would lose.

    A Workload that is finished before its deactivation takes effect is never deactivated.
    """
    return not workload.active or (
        workload.is_true(DEACTIVATION_TARGET) and not workload.is_finished
    )


def pod_priority(pods: Pods, view: View) -> priority.Priority | priority.MissingPriorityClass:
    """Return the priority of a Workload for these pods. The first one's labels go before all."""
    specs = ({"priorityClassName": pod.priority_class_name} for pod in pods.samples())
    return priority.resolve(pods.first.meta, specs, view)


def warning(pod: Pod, reason: str, message: str) -> Event:
    return Event(POD, pod.meta, reason, message, warning=True)


def warnings(pods: Pods, reason: str, message: str) -> list[Event]:
    """Return a warning for each pod, or for the latest if there are many.

    Pods that come a few at a time are each among the latest once, and so all get their warning.
    """
    return [warning(pod, reason, message) for pod in pods.latest(WARNINGS_AT_ONCE)]


def name_conflicts(pods: Pods, name: str) -> list[Event]:
    """Warn the waiting pods that their Workload's name is taken by other work."""
    message = f"The Workload {name} belongs to other work, so this pod cannot start under it"
    return warnings(pods.where(pod_meta.is_waiting), "WorkloadNameConflict", message)
