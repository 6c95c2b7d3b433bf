"""Finds a pod that is larger than every node of its flavors.

Without a Topology such a pod gets quota, and then stays Pending. Nothing is concluded for a flavor
none of whose nodes has the resource, since an autoscaler may bring them. Nor is it where there are
admission checks, which may provide the nodes.
"""

from collections.abc import Callable, Collection

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, NODE, RESOURCE_FLAVOR
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Workload
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.sources import ExplainSources

_FlavorsFor = Callable[[str, str], Collection[str]]  # from a pod set's name and a resource


def describe_oversized_pod(workload: Workload, sources: ExplainSources) -> str | None:
    """Say that a pod fits on no node of the flavor that it has, or else of any that it may get."""
    flavors_for, demands = _flavors_of(workload, sources.view), sources.scheduler_sync.demands
    devices = PublishedDevices(sources.view, sources.settings)
    for pod_set, demand in zip(workload.pod_sets, demands.of(workload), strict=False):
        # Devices that are too few may yet come, on larger nodes.
        requests = demand.node if demand.device_fault else devices.requests_for(demand)
        for resource, amount in sorted(requests.items()) if pod_set.count else ():
            flavors = flavors_for(pod_set.name, resource)
            if largest := _largest_if_too_small(flavors, resource, amount, sources.view, devices):
                return (
                    f"a pod needs {format_amount(resource, amount)} {resource}, and the largest "
                    f"node of flavor {' or '.join(flavors)} has {format_amount(resource, largest)}."
                )
    return None


def _flavors_of(workload: Workload, view: View) -> _FlavorsFor:
    if admission := workload.admission:
        assignments = () if workload.checks else admission.assignments
        assigned = {each.name: each.flavors for each in assignments}
        return lambda pod_set, r: [flavor] if (flavor := assigned.get(pod_set, {}).get(r)) else []
    local = view.get(LOCAL_QUEUE, workload.local_queue)
    queue = view.get(CLUSTER_QUEUE, ("", local.cluster_queue)) if local else None
    groups = queue.spec.resource_groups if queue and not queue.spec.checks else ()
    return lambda _, r: [name for group in groups if r in group.resources for name in group.flavors]


def _largest_if_too_small(
    flavors: Collection[str], resource: str, amount: int, view: View, devices: PublishedDevices
) -> int | None:
    """Return the most that one node of these flavors has, if that is known to be too little."""
    sizes = []
    for name in flavors:
        if (flavor := view.get(RESOURCE_FLAVOR, ("", name))) is None:
            return None
        largest = 0
        for node in yielding(list(view.all(NODE))):
            if flavor.node_labels.items() <= node.meta.labels.items():
                whole = devices.with_devices(node) if devices.stand_for(resource) else node
                largest = max(largest, whole.allocatable.get(resource, 0))
                if largest >= amount:
                    return None
        if not largest:
            return None
        sizes.append(largest)
    return max(sizes, default=None)
