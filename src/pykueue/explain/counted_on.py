"""Says of a running Workload that a reservation counts on its end."""

from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.explain.answer import Answer, Question
from pykueue.lifecycle.time_limit import execution_deadline


def with_reservation_behind(answer: Answer, workload: Workload, question: Question) -> Answer:
    """Add who gets the Workload's room next, and so how far it can be extended."""
    running, deadline = (
        question.sources.scheduler.running(workload.meta.uid),
        execution_deadline(workload),
    )
    end = running.latest_end() if running and deadline else None
    if end is None or deadline is None:
        return answer
    reserved, stop = end.delayed.reserved, end.moment - workload.grace_seconds
    line = f"Its room is reserved for {question.job_name(reserved)}, so it cannot be extended"
    if stop > deadline:
        line += f" beyond {question.until(stop)}"
        answer = answer.with_figures(latestEnd=format_time(stop))
    figure = question.job_reference(reserved) | {"clusterQueue": end.delayed.cluster_queue}
    return answer.with_details(f"{line}.").with_figures(neededBy=figure)


def leaves_time_to_extend(answer: Answer) -> bool:
    """Say whether `with_reservation_behind` has found that a longer limit could be granted."""
    return "neededBy" not in answer.figures or "latestEnd" in answer.figures
