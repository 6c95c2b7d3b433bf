"""Works out the ProvisioningRequest that a check wants for a Workload's reservation."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from pykueue.api.objects import Obj, dig
from pykueue.api.provisioning import PARAMETER_PREFIX
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.packed import CONTAINER_LISTS, digest
from pykueue.api.records.provisioning import ProvisioningRequestConfig
from pykueue.api.records.workload import QUOTA_RESERVED, PodSet, Workload
from pykueue.core.provisioning import RequestedPods, WantedRequest
from pykueue.core.slices import inherited_slots
from pykueue.core.view import View
from pykueue.integrations.pod_set_info import flavors_info
from pykueue.integrations.templates import normalised

# With the containers' requests, these decide which nodes a pod fits and how much it takes there.
_SCHEDULING_REQUIREMENTS = (
    "affinity",
    "overhead",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "tolerations",
)

# This spares decoding a template each time that its Workload is reconciled.
_template_digests: WeakKeyDictionary[PodSet, str] = WeakKeyDictionary()


class MissingFlavor(LookupError):
    """A ResourceFlavor of the admission does not exist, so its nodes cannot be described."""


def reservation_id(workload: Workload) -> str:
    """Return what tells a Workload's present reservation from those before an eviction.

    A time would not do alone, since it is in whole seconds.
    """
    reserved_at = workload.true_since(QUOTA_RESERVED) or 0
    return f"{int(reserved_at)}-{sum(workload.evictions.values())}"


def wanted_request(
    workload: Workload, check: str, config: ProvisioningRequestConfig, view: View
) -> WantedRequest:
    """Return the request for a Workload with quota. Raises MissingFlavor and PodSetInfoConflict."""
    overrides = {
        key.removeprefix(PARAMETER_PREFIX): value
        for key, value in workload.meta.annotations.items()
        if key.startswith(PARAMETER_PREFIX)
    }
    parameters = {**config.parameters, **overrides}
    pod_sets = _merged(list(_requested_pods(workload, config, view)), config.merge_policy)
    pods = [
        [each.members, each.pods, _digest_of(each.pod_set), each.node_selector, each.tolerations]
        for each in pod_sets
    ]
    purpose = [workload.meta.uid, reservation_id(workload), check]
    summary = digest([purpose, config.class_name, parameters, pods]).hex()
    return WantedRequest(config.class_name, parameters, pod_sets, summary)


def container_requests(container: Obj) -> Obj:
    """Return what a container requests, with its limits in place of the requests that it lacks."""
    resources = container.get("resources") or {}
    return {**(resources.get("limits") or {}), **(resources.get("requests") or {})}


def _requested_pods(
    workload: Workload, config: ProvisioningRequestConfig, view: View
) -> Iterator[RequestedPods]:
    running = inherited_slots(workload, view)  # Those pods of an elastic job have their nodes.
    for pod_set in workload.pod_sets:
        assignment = workload.admission and workload.admission.assignment(pod_set.name)
        slots = min(workload.slot_count(assignment), pod_set.count) if assignment else 0
        if not assignment or not (pods := slots - running.get(pod_set.name, 0)):
            continue
        managed = config.managed_resources
        if managed and managed.isdisjoint(_used_resources(pod_set, assignment)):
            continue
        info = flavors_info(assignment, view, pod_set.scheduling_spec.get("nodeSelector") or {})
        if info is None:
            raise MissingFlavor(pod_set.name)
        yield RequestedPods(pod_set, (pod_set.name,), pods, info.node_selector, info.tolerations)


def _used_resources(pod_set: PodSet, assignment: PodSetAssignment) -> Iterator[str]:
    """Yield the resources that the pods name, and those that they are charged, such as devices."""
    spec = pod_set.scheduling_spec
    for holder in (spec, *(each for field in CONTAINER_LISTS for each in spec.get(field) or ())):
        yield from container_requests(holder)
    yield from (resource for resource, amount in assignment.usage.items() if amount)


def _merged(pod_sets: list[RequestedPods], policy: str | None) -> tuple[RequestedPods, ...]:
    """Add each pod set to the first that the policy finds the same, and that needs the same nodes.

    Equal pod sets can have different flavors, and one template cannot ask for the nodes of both.
    """
    if policy is None or len(pod_sets) < 2:
        return tuple(pod_sets)
    keys: list[object] = []
    merged: list[RequestedPods] = []
    for each in pod_sets:
        key = _compared_part(each.pod_set, policy), each.node_selector, each.tolerations
        if key in keys:
            first = merged[index := keys.index(key)]
            members = first.members + each.members
            merged[index] = first._replace(members=members, pods=first.pods + each.pods)
        else:
            keys.append(key)
            merged.append(each)
    return tuple(merged)


def _compared_part(pod_set: PodSet, policy: str) -> object:
    if policy == "IdenticalPodTemplates":
        return normalised(pod_set.template)
    spec = pod_set.scheduling_spec
    containers = {
        field: [
            {
                "requests": container_requests(container),
                "claims": dig(container, "resources", "claims"),
                "restartPolicy": container.get("restartPolicy"),  # A sidecar adds to the others.
            }
            for container in spec.get(field) or ()
        ]
        for field in CONTAINER_LISTS
    }
    return normalised(containers | {field: spec.get(field) for field in _SCHEDULING_REQUIREMENTS})


def _digest_of(pod_set: PodSet) -> str:
    if pod_set not in _template_digests:
        _template_digests[pod_set] = digest(pod_set.template).hex()
    return _template_digests[pod_set]
