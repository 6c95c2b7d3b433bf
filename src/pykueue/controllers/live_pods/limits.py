"""How a Workload's excess stands to its ClusterQueue's quota."""

from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Usage, Workload
from pykueue.scheduling.cache.quota import QuotaNode


def is_overdrawn(queue: QuotaNode, excess: Usage) -> bool:
    """The queue uses more than it has or can borrow, of something that this excess takes."""
    return any(queue.borrows(slot) and queue.is_overdrawn(slot) for slot in excess)


def beyond_any_quota(queue: QuotaNode, added: Usage, workload: Workload) -> str | None:
    """Says what was added to one pod, if that alone is more than its queue could ever grant.

    No sidecar or autoscaler accounts for that. But an admin may have lowered the quota of a queue
    that still runs work, so it must be more than the whole Workload was admitted for too. For the
    same reason a quota of nothing counts only for devices.
    """
    for slot, amount in added.items():
        most, resource = queue.potential_available(slot), slot[1]
        if amount > max(most, workload.quota_usage().get(slot, 0)) and (most or "/" in resource):
            return (
                f"{format_amount(resource, amount)} {resource} more than was admitted, where "
                f"ClusterQueue {queue.name} can grant {format_amount(resource, most)} in all"
            )
    return None
