"""Asks whether a Workload that is not stored could ever start, and leaves no trace of it."""

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.records.workload import Workload
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    WorkloadInfo,
)
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.explanation import explain
from pykueue.scheduling.prospects import prospect_of
from pykueue.scheduling.reasons import Explanation
from pykueue.scheduling.requests import admission_requests


def explain_if_never(
    objects: ClusterObjects,
    local_queue: LocalQueueState,
    workload: Workload,
    demand: tuple[EffectiveRequests, ...],
) -> Explanation | None:
    """Explain why a Workload could not start even if nothing else ran, or return None if it could.

    Its class refers to the LocalQueue, which does not refer back, so it joins no queue.
    """
    requests = admission_requests(workload, demand, objects.settings)
    eq_class = EquivalenceClass(local_queue, None, requests, PendingFor.ADMISSION)
    info = WorkloadInfo(workload, demand, blocked=False)
    queue = None if local_queue.obstacle else local_queue.queue
    # Of work that could start, `explain` would go on to seek victims and a place in the queue.
    if queue and prospect_of(objects, Evaluator(objects, queue, eq_class, info)).could_ever_fit:
        return None
    return explain(objects, info, eq_class, [])
