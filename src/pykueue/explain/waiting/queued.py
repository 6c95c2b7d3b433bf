"""The answer for a Workload that has no quota, and wants some."""

from math import inf

from pykueue.api import names
from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Answer, Question, WhyVerdict, sentence
from pykueue.explain.provisioning import answer_if_retrying
from pykueue.explain.waiting.pending import answer_for_pending, answer_for_unusable_queue
from pykueue.explain.waiting.reserved import with_reservation, with_start
from pykueue.explain.waiting.suggestions import with_suggestions
from pykueue.lifecycle.status_builder import WorkloadContext


def answer_if_not_queued(
    workload: Workload, context: WorkloadContext, question: Question
) -> Answer | None:
    """Answer for a Workload that an admission gate, a backoff or a stopped queue keeps out."""
    if gates := workload.meta.annotations.get(names.ADMISSION_GATED_BY_ANNOTATION):
        answer = Answer(WhyVerdict.WAITING, f"its admission is gated by {gates}.", brief="gated")
        return answer.with_details(
            f"It is queued once {names.ADMISSION_GATED_BY_ANNOTATION} is removed."
        )
    if context.owner and context.owner.awaits_replacement:
        headline = "its pod group lacks pods, and is queued again once they are replaced."
        answer = Answer(WhyVerdict.WAITING, headline, brief="lacks pods")
        return answer.with_details("Nothing makes the pods of a group: create them again.")
    if workload.is_queued:
        return None
    if obstacle := question.sources.scheduler.local_queue_obstacle(workload.local_queue):
        return answer_for_unusable_queue(obstacle, question)
    if answer_in_pause := answer_if_retrying(workload, question):
        return answer_in_pause
    if workload.requeue_at is not None:
        headline = f"it is in a backoff that ends {question.when(workload.requeue_at)}."
        pods_ready = context.settings.pods_ready
        limit = pods_ready.backoff_limit if pods_ready else None
        of = "" if limit is None else f" of {limit}, after which it is deactivated"
        count = workload.requeue_count
        return Answer(WhyVerdict.WAITING, headline, brief="backoff").with_details(
            f"This is retry {count}{of}." if count else None
        )
    return None


def answer_for_queued(workload: Workload, question: Question, in_full: bool) -> Answer:
    """Answer from the scheduler's evaluation, for a Workload that waits for quota."""
    if failure := question.sources.scheduler_sync.failure_of(workload):
        answer = Answer(WhyVerdict.BLOCKED, sentence(failure), brief="scheduler bug")
        return answer.with_details(
            "It is tried again by itself. The manager's log has the details."
        )
    explanation = question.sources.scheduler.explain(workload.meta.uid)
    if explanation is None:
        state = "being deleted" if workload.meta.deleting else "being updated"
        headline = f"its Workload is {state}."
        return Answer(WhyVerdict.WAITING, headline, awaits_write=True, brief=state)
    reservation = question.sources.scheduler.reservation_questions().of_workload(workload.meta.uid)
    if reservation and reservation.start <= (explanation.may_preempt_at or -inf):
        explanation = explanation._replace(may_preempt_at=None)  # It starts before it could.
    answer = answer_for_pending(explanation, question)
    if reservation:
        answer = with_reservation(answer, reservation, explanation, question)
    if not in_full:
        return answer
    answer = with_suggestions(answer, workload, explanation, question)
    return with_start(answer, reservation, explanation, question) if reservation else answer
