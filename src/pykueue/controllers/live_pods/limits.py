"""Compares a Workload's excess with the quota of its ClusterQueue."""

from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Usage, Workload
from pykueue.scheduling.quota import QuotaNode


def is_overdrawn(queue: QuotaNode, excess: Usage) -> bool:
    """Return whether a queue uses more than it has or can borrow, of a resource in `excess`."""
    return any(
        queue.borrows(flavor_resource) and queue.is_overdrawn(flavor_resource)
        for flavor_resource in excess
    )


def beyond_any_quota(queue: QuotaNode, growth: Usage, workload: Workload) -> str | None:
    """Describe one pod's growth if that alone exceeds what its queue could ever grant.

    Return None otherwise. No sidecar or autoscaler explains such growth. But an admin may have
    lowered the quota of a queue that still runs work, and that must stop no pod. So the growth must
    also exceed what the whole Workload was admitted for, and a quota of zero counts only for
    extended resources, such as devices.
    """
    for flavor_resource, amount in growth.items():
        _, resource = flavor_resource
        limit = queue.potential_available(flavor_resource)
        admitted = workload.quota_usage().get(flavor_resource, 0)
        is_device = "/" in resource
        if amount > max(limit, admitted) and (limit or is_device):
            return (
                f"{format_amount(resource, amount)} {resource} more than was admitted, where "
                f"ClusterQueue {queue.name} can grant {format_amount(resource, limit)} in all"
            )
    return None
