"""The start time of a waiting job, which is given only where no later job can overtake it."""

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Question
from pykueue.explain.deadlines import ends_at
from pykueue.scheduling.latest_start import LatestStart


def latest_start(workload: Workload, question: Question) -> LatestStart | None:
    """Return by when a Workload starts. It must be first in its queue, and wait only for room."""
    sources = question.sources
    local_queue = sources.view.get(LOCAL_QUEUE, workload.local_queue)
    queue = (
        sources.view.get(CLUSTER_QUEUE, ("", local_queue.cluster_queue)) if local_queue else None
    )
    what_if = sources.scheduler.what_if(workload.meta.uid)
    if what_if is None or queue is None or queue.spec.checks or not workload.is_queued:
        return None
    if sources.scheduler.local_queue_obstacle(workload.local_queue):
        return None

    def released_at(running: Workload) -> float | None:
        stop = question.now if running.must_release_quota else ends_at(running, question)
        return stop and max(stop + running.grace_seconds, question.now)

    return what_if.latest_start(released_at)


def starts_by(workload: Workload, question: Question) -> float | None:
    """Return only the time of `latest_start`."""
    start = latest_start(workload, question)
    return start.moment if start else None
