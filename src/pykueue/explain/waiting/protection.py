"""What protection from preemption adds to the answer for a Workload that waits."""

from pykueue.api import names
from pykueue.api.times import format_time
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.protection import bad_value_note
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle

# These explain a shortage, and are not one themselves.
NOTES = Cause.MIN_RUN_TIME, Cause.MAY_NOT_BORROW


def with_notes(answer: Answer, explanation: Explanation, question: Question) -> Answer:
    """Add that the Workload may not borrow, and that it waits for others' min-run-time."""
    for obstacle in explanation.obstacles:
        if obstacle.cause is Cause.MAY_NOT_BORROW:
            answer = _with_no_borrowing(answer, obstacle, question)
    moment = explanation.may_preempt_at
    if not moment or answer.verdict is not WhyVerdict.WAITING or explanation.victims:
        return answer
    victims = explanation.protected
    are = "is" if len(victims) == 1 else "are"
    headline = (
        f"it would preempt {question.job_names(victims)}, which {are} safe from preemption until "
        f"{question.until(moment)}, by {names.MIN_RUN_TIME_ANNOTATION}."
    )
    return answer._replace(
        headline=headline,
        details=(f"Until then: {answer.headline}", *answer.details),
        brief="victims' min-run-time",
    ).with_figures(
        preemptsAt=format_time(moment), protectedVictims=list(map(question.job_reference, victims))
    )


def _with_no_borrowing(answer: Answer, obstacle: Obstacle, question: Question) -> Answer:
    name = obstacle.subject
    fact = f"It may not borrow, since WorkloadPriorityClass {name} is not preemptible."
    if answer.verdict is WhyVerdict.BLOCKED:
        return answer.with_details(fact)
    advice = "To start, it needs a class that is preemptible, a smaller size, or more nominalQuota."
    answer = answer._replace(headline=f"{answer.headline} {fact}", brief="may not borrow")
    return answer.with_details(
        advice if answer.verdict is WhyVerdict.NEVER else None, bad_value_note(name, question)
    )
