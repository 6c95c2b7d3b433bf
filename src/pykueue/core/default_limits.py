"""Gives a new Workload the default time limit of its ClusterQueue, which saves a write later."""

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.objects import Key, Obj, merged
from pykueue.api.records.meta import Meta
from pykueue.api.time_limits import default_limit_patch, has_serving_metadata
from pykueue.core.view import View


def default_time_limit(local_queue: Key, view: View) -> int | None:
    """Return the default of the ClusterQueue that a LocalQueue points to, if there is one."""
    local = view.get(LOCAL_QUEUE, local_queue)
    queue = view.get(CLUSTER_QUEUE, ("", local.cluster_queue)) if local else None
    return queue.spec.annotations.default_time_limit if queue else None


def with_default_limit(workload: Obj, view: View, *, is_ours: bool) -> Obj:
    """Return a Workload that is about to be created, with the default if that applies to it.

    `is_ours` says that an integration makes it. The types of any other's spec are not checked yet.
    """
    spec = workload.get("spec")
    if not isinstance(spec, dict) or spec.get("maximumExecutionTimeSeconds") is not None:
        return workload
    local_queue = workload["metadata"].get("namespace") or "", str(spec.get("queueName") or "")
    limit = default_time_limit(local_queue, view)
    if limit is None or has_serving_metadata(meta := Meta.parse(workload)):
        return workload
    return merged(workload, default_limit_patch(limit, in_spec=is_ours or not meta.controller))
