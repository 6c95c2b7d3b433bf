"""Which time limit a Workload has, and whether it is work that ends at all.

A limit is the Workload's *own*, from its job's label or its spec, or it is the *default* of its
ClusterQueue. A default is stored in the spec like any limit, and an annotation with the same number
tells the two apart.

A Workload that has quota keeps the limit that it stores, whatever becomes of the queue's default.
A pending one stores the default of the time of its creation, and that may be out of date: to follow
an edit of the queue at once would take a write to each. So the scheduler goes by
`limit_if_admitted`, and `lifecycle/time_limit.py` stores that limit just before the admission.
"""

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.records.meta import Meta
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import Workload, parse_time_limit

_SERVING_OWNERS = frozenset(("StatefulSet", "LeaderWorkerSet", "RayCluster", "RayService"))
# The merge patch of the annotations that removes an extension.
NO_EXTENSION: Obj = dict.fromkeys((names.EXTENDED_LIMIT_ANNOTATION, names.GRANTED_LIMIT_ANNOTATION))


def is_serving(workload: Workload) -> bool:
    """Say whether a Workload runs until someone stops it."""
    return has_serving_metadata(workload.meta)


def has_serving_metadata(meta: Meta) -> bool:
    """Say whether a Workload's metadata shows that it serves.

    The kind of its owner does not tell a Deployment's pod from a bare one, nor what an AppWrapper
    wraps. Such a Workload has an annotation.
    """
    if meta.annotations.get(names.SERVING_ANNOTATION) == "true":
        return True
    return any(owner.kind in _SERVING_OWNERS for owner in meta.owners_other_than_pods)


def has_default_limit(workload: Workload) -> bool:
    """Say whether the limit that a Workload stores is a ClusterQueue's default."""
    defaulted = workload.meta.annotations.get(names.DEFAULTED_LIMIT_ANNOTATION)
    return defaulted is not None and defaulted == str(workload.max_execution_seconds)


def own_limit(workload: Workload) -> int | None:
    """Return a Workload's limit, unless that is a default."""
    return None if has_default_limit(workload) else workload.max_execution_seconds


def limit_if_admitted(workload: Workload, queue: ClusterQueueSpec) -> int | None:
    """Return the time limit that a pending Workload will have once this ClusterQueue admits it.

    One that has quota already keeps the limit that it stores.
    """
    if workload.admission:
        return workload.max_execution_seconds
    return limit_under_default(workload, queue.annotations.default_time_limit)


def limit_under_default(workload: Workload, default: int | None) -> int | None:
    """Return a pending Workload's limit in a ClusterQueue with this default."""
    if (own := own_limit(workload)) is not None:
        return own
    if default is None or is_serving(workload):
        return None
    if (workload.past_execution_seconds or 0) >= default:
        # It ran before this default applied to it, and would be admitted only to be stopped.
        return workload.max_execution_seconds
    return default


def asked_limit(workload: Workload, label: int | None = None) -> int | None:
    """Return the limit that a Workload would have if all extensions were granted.

    `label` is the limit in its job's label, if it follows that.
    """
    limit = workload.max_execution_seconds
    if limit is None:
        return None
    if has_default_limit(workload) and is_serving(workload):
        # It was admitted before it was known to serve, as a prebuilt Workload can be.
        return LONGEST_TIME_LIMIT
    return max(limit, label or 0, annotated_limit(workload, names.EXTENDED_LIMIT_ANNOTATION))


def annotated_limit(workload: Workload, key: str) -> int:
    """Return the seconds in one of a Workload's annotations, or 0 if it has no valid limit."""
    text = workload.meta.annotations.get(key)
    return (parse_time_limit(text) or 0) if text else 0


def default_limit_patch(limit: int | None, *, in_spec: bool = True) -> Obj:
    """Return the merge patch that gives a Workload this default limit, or with None no limit.

    Leave it out of the spec if another controller makes the Workload follow a job. That controller
    would find that the two differ, and stop the job.
    """
    annotations = NO_EXTENSION | {names.DEFAULTED_LIMIT_ANNOTATION: limit and str(limit)}
    spec = {"maximumExecutionTimeSeconds": limit if in_spec else None}
    return {"metadata": {"annotations": annotations}, "spec": spec}
