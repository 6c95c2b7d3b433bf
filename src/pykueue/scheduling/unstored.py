"""Asks whether a Workload that is not stored could ever start, and leaves no trace of it."""

from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    WorkloadInfo,
)
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.explanation import explain
from pykueue.scheduling.growth import growth_by_replacement
from pykueue.scheduling.prospects import prospect_of
from pykueue.scheduling.reasons import Explanation
from pykueue.scheduling.requests import admission_requests


def class_outside_queue(
    objects: ClusterObjects, local_queue: LocalQueueState, info: WorkloadInfo
) -> EquivalenceClass:
    """Return a class by which to evaluate a Workload that is in no queue.

    The class refers to the LocalQueue, which does not refer back.
    """
    if info.replaces and info.base:
        growth = growth_by_replacement(info.workload, info.demand, info.replaces.workload)
        return EquivalenceClass(local_queue, None, growth.requests, PendingFor.GROWTH, growth)
    requests = admission_requests(info.workload, info.demand, objects.settings)
    return EquivalenceClass(local_queue, None, requests, PendingFor.ADMISSION)


def explain_if_never(
    objects: ClusterObjects, local_queue: LocalQueueState, info: WorkloadInfo
) -> Explanation | None:
    """Explain why a Workload could not start even if nothing else ran, or else return None."""
    eq_class = class_outside_queue(objects, local_queue, info)
    queue = None if local_queue.obstacle else local_queue.queue
    # Of work that could start, `explain` would go on to seek victims and a place in the queue.
    if queue and prospect_of(objects, Evaluator(objects, queue, eq_class, info)).could_ever_fit:
        return None
    return explain(objects, info, eq_class, [])
