"""How a Workload's excess stands to its ClusterQueue's quota."""

from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Usage, Workload
from pykueue.scheduling.cache.quota import QuotaNode


def is_overdrawn(queue: QuotaNode, excess: Usage) -> bool:
    """The queue uses more than it has or can borrow, of something that this excess takes."""
    return any(
        queue.borrows(flavor_resource) and queue.is_overdrawn(flavor_resource)
        for flavor_resource in excess
    )


def beyond_any_quota(queue: QuotaNode, growth: Usage, workload: Workload) -> str | None:
    """Says what was added to one pod, if that alone is more than its queue could ever grant.

    No sidecar or autoscaler accounts for that. But an admin may have lowered the quota of a queue
    that still runs work, so it must be more than the whole Workload was admitted for too. For the
    same reason a quota of nothing counts only for devices.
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
