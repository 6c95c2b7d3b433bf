"""What `why` says of devices: the request that cannot be charged, and pods that lack theirs."""

from collections.abc import Iterator
from difflib import get_close_matches

from pykueue.api.device_faults import DeviceCause, DeviceFault
from pykueue.api.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Pod
from pykueue.api.records.devices import DeviceRequest, ResourceClaim
from pykueue.api.records.workload import Workload
from pykueue.controllers.devices.demands import template_keys
from pykueue.core.turns import yielding
from pykueue.core.view import Index
from pykueue.explain.answer import Question
from pykueue.explain.capacity import nodes_by_flavor
from pykueue.explain.published_devices import PublishedDevices

_TEMPLATES_BY_NAMESPACE = Index(RESOURCE_CLAIM_TEMPLATE, lambda each: [each.meta.namespace])
_MOST_NAMES_COMPARED = 1000
_ALIKE = 0.85  # High, since the names of DeviceClasses often share a long domain.

# For each cause, its name in JSON and a few words for a table.
_NAMES = {
    DeviceCause.DISABLED: ("FeatureGateOff", "no quota for devices"),
    DeviceCause.NO_MAPPINGS: ("NoMappings", "no quota for devices"),
    DeviceCause.UNMAPPED: ("ClassNotMapped", "{device_class} not mapped"),
    DeviceCause.BY_CAPACITY: ("MappedByCapacity", "{device_class} mapped by capacity"),
    DeviceCause.SHARED: ("SharedClaim", "shared ResourceClaim"),
    DeviceCause.UNCOUNTABLE: ("NoExactCount", "no exact count of devices"),
    DeviceCause.PARTITIONED: ("NeedsClaimTemplate", "needs a claim template"),
    DeviceCause.UNWATCHED: ("KindsNotWatched", "devices not known"),
    DeviceCause.NO_TEMPLATE: ("NoClaimTemplate", "no claim template {name}"),
    DeviceCause.NO_CLASS: ("NoDeviceClass", "no DeviceClass {device_class}"),
    DeviceCause.TOO_FEW: ("TooFewDevices", "too few devices"),
    DeviceCause.NO_COUNTER: ("NoCounter", "no counter {detail}"),
}


def brief_fault(fault: DeviceFault) -> str:
    return _NAMES[fault.cause][1].format_map(fault._asdict())


def fault_to_obj(fault: DeviceFault) -> Obj:
    """Return a fault as the key `devices` of an obstacle in the JSON of `why`."""
    key = "resourceClaimTemplate" if fault.entry else "extendedResource"
    return without_blanks(
        {
            "cause": _NAMES[fault.cause][0],
            "entry": fault.entry,
            "resourceClaim" if fault.kind == RESOURCE_CLAIM.name else key: fault.name,
            "request": fault.request,
            "deviceClass": fault.device_class,
            "count": fault.wanted or None,
            "detail": fault.detail,
        }
    )


def describe_fault(pod_set: str, fault: DeviceFault, question: Question) -> str:
    """Give a fault as a headline, with the name that was probably meant."""
    view, name, known = question.sources.view, fault.name, list[str]()
    if fault.cause is DeviceCause.NO_TEMPLATE:
        known = [each.meta.name for each in view.find(_TEMPLATES_BY_NAMESPACE, question.namespace)]
    elif fault.cause in (DeviceCause.UNMAPPED, DeviceCause.NO_CLASS):
        name = fault.device_class
        if view.get(DEVICE_CLASS, ("", name)) is None:
            known = [each for each in question.sources.settings.device_mappings if each != name]
    is_short = len(known) <= _MOST_NAMES_COMPARED
    close = get_close_matches(name, yielding(known), n=1, cutoff=_ALIKE) if is_short else []
    return f"pod set {pod_set}: {fault}." + "".join(f" Did you mean {each}?" for each in close)


def fault_details(fault: DeviceFault, question: Question) -> Iterator[str]:
    if fault.request:
        yield f"The request at fault is named {fault.request}."
    if fault.cause is DeviceCause.TOO_FEW:
        devices = PublishedDevices(question.sources.view, question.sources.settings)
        by_node = devices.matching_by_node(DeviceRequest("", fault.device_class, 1), free=False)
        if total := sum((by_node or {}).values()):
            yield (
                f"DeviceClass {fault.device_class} has {total} published in all. An admin can see "
                "their attributes with `kubectl get resourceslices -o yaml`."
            )
    if fault.may_pass:
        yield "It holds up no other job, and is considered as soon as that changes."
    elif fault.cause is DeviceCause.UNCOUNTABLE:
        yield "A claim template cannot be edited: delete it and create it anew. The job can stay."


def missing_template(workload: Workload, question: Question) -> str | None:
    """Return the name of a claim template that a Workload's next pods need, and that is gone."""
    sources, kind = question.sources, RESOURCE_CLAIM_TEMPLATE
    is_watched = kind in sources.kinds and not sources.view.unwatched(kind)
    keys = sorted(template_keys(workload)) if is_watched else ()
    return next((key[1] for key in keys if not sources.view.get(kind, key)), None)


def lacks_resource_claim(pod: Pod, template: str) -> bool:
    """Say whether Kubernetes has yet to make a pod's ResourceClaim from this claim template."""
    return any(
        each.template == template and not each.resource_claim for each in pod.resource_claims
    )


def describe_unallocated(pod: Pod, workload: Workload, question: Question) -> Iterator[str]:
    """Say which devices an unschedulable pod lacks, if its flavor's nodes have too few for it."""
    sources = question.sources
    if not (pod.resource_claims and workload.admission and RESOURCE_CLAIM in sources.kinds):
        return
    devices = PublishedDevices(sources.view, sources.settings)
    keys = ((pod.meta.namespace, each.resource_claim or "") for each in pod.resource_claims)
    claims = filter(None, (sources.view.get(RESOURCE_CLAIM, key) for key in keys))
    for claim in (each for each in claims if each.allocated is None):
        if shortage := _shortage(claim, workload, devices, question):
            yield f"ResourceClaim {claim.meta.name} of pod {pod.meta.name} {shortage}."


def _shortage(
    claim: ResourceClaim, workload: Workload, devices: PublishedDevices, question: Question
) -> str | None:
    assert workload.admission
    sources, by_flavor = question.sources, nodes_by_flavor(question.sources.view, devices)
    for request in claim.spec.requests:
        mappings = sources.settings.device_mappings.get(request.device_class, ())
        if not mappings or devices.is_unknown(resource := mappings[0].resource):
            continue
        assigned = (each.flavors.get(resource) for each in workload.admission.assignments)
        flavor = next(filter(None, assigned), "")
        matching, free = (devices.matching_by_node(request, free=each) for each in (False, True))
        if flavor not in by_flavor or matching is None or free is None:
            continue
        nodes = [node.meta.name for node in yielding(by_flavor[flavor].usable_nodes)]
        needs = f"needs {request.count} of DeviceClass {request.device_class} on one node"
        where = f"usable node of flavor {flavor}"
        most = max((matching.get(each, 0) for each in yielding(nodes)), default=0)
        if most < request.count:
            return f"{needs}, and no {where} has more than {most} that match"
        if (most := max(free.get(each, 0) for each in yielding(nodes))) < request.count:
            taken = sum(devices.taken_by_node.get(n, {}).get(resource, 0) for n in yielding(nodes))
            return (
                f"{needs}, and no {where} has more than {most} free: pods there have "
                f"{format_amount(resource, taken)} {resource}"
            )
    return None
