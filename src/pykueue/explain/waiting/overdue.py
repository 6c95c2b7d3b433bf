"""Where a Workload stands in the line for its ClusterQueue's reservation, or why it gets none."""

from pykueue.api import names
from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.objects import without_blanks
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.explain.answer import Answer, Question, join_first_few
from pykueue.scheduling.backfill.questions import Standing, Without

# A job that has been passed this often, and for this long, is taken to be starving.
STARVING_OVERTAKERS, STARVING_SECONDS = 5, 3600

_REASONS = {
    Without.STRICT_FIFO: "a job of higher priority is at the head of its StrictFIFO queue",
    Without.SERVING_WORK: "serving work, which never ends, leaves too little quota for it",
    Without.BUSY_LENDER: "it needs quota that its owner keeps busy: ClusterQueue {lenders}",
    Without.NODES: "it would not fit on the nodes as they are, even once all batch work has ended",
}


def with_standing(answer: Answer, workload: Workload, queue: str, question: Question) -> Answer:
    """Add when the Workload can get the reservation, or that its queue could make some."""
    questions = question.sources.scheduler.reservation_questions()
    standing = questions.standing(workload.meta.uid, question.now)
    if standing is None:
        return answer.with_details(_advice_if_starving(answer, workload, queue, question))
    reservation = questions.of_queue(queue)
    holder = question.job_name(reservation.info.workload) if reservation else ""
    is_in_line = standing.cause not in _REASONS
    figure = {
        "cause": standing.cause.value,
        "overdueAt": format_time(standing.overdue_at),
        "place": standing.place if is_in_line else None,
        "busyLenders": [each.name for each in standing.busy_lenders],
    }
    answer = answer.with_figures(noReservation=without_blanks(figure))
    return answer.with_details(_describe(standing, holder, question))


def _describe(standing: Standing, holder: str, question: Question) -> str:
    if reason := _REASONS.get(standing.cause):
        lenders = [each.name for each in standing.busy_lenders]
        reason = reason.format(lenders=join_first_few(lenders, len(lenders), ", "))
        return f"It gets no reservation while {reason}."
    place = "next" if standing.place == 1 else f"number {standing.place}"
    line = f"is {place} in line for the reservation{f', which {holder} has now' * bool(holder)}."
    if standing.cause is Without.TAKEN:
        return f"It has waited for {names.RESERVE_AFTER_ANNOTATION}, and {line}"
    when = question.when(standing.overdue_at)
    return f"It will have waited for {names.RESERVE_AFTER_ANNOTATION} {when}, and {line}"


def _advice_if_starving(
    answer: Answer, workload: Workload, queue: str, question: Question
) -> str | None:
    record = question.sources.view.get(CLUSTER_QUEUE, ("", queue))
    if (
        record is None
        or record.spec.annotations.reserve_after is not None
        or (record.spec.strict_fifo and not record.spec.annotations.shortest_first)
        or answer.starts_by
        or answer.figures.get("overtakenBy", 0) < STARVING_OVERTAKERS
        or question.now - workload.queued_since < STARVING_SECONDS
    ):
        return None
    return (
        "Later jobs can go on overtaking it. An admin can have room held for jobs that wait long, "
        f"with the annotation {names.RESERVE_AFTER_ANNOTATION} on ClusterQueue {queue}."
    )
