"""The answer for a job that is paused, deactivated or on hold, with the act that undoes that."""

from pykueue.api import names
from pykueue.api.records.workload import (
    DEACTIVATION_TARGET,
    EVICTED,
    LIMIT_CAUSES,
    QUOTA_RESERVED,
    RETRIES_EXCEEDED,
    TIME_LIMIT_EXCEEDED,
    Workload,
)
from pykueue.api.times import format_time
from pykueue.core.owner import OwnerReport
from pykueue.core.turns import yielding
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict, quotation, sentence
from pykueue.explain.owners import job_of
from pykueue.explain.provisioning import describe_rejection
from pykueue.explain.remedy import Actor, Remedy
from pykueue.explain.undoing import Undoing, find_undoing
from pykueue.explain.waiting.remedies import would_start
from pykueue.integrations.jobs.failing import reason_to_fail
from pykueue.integrations.managed import is_managed
from pykueue.integrations.validation import prebuilt_workload
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.lifecycle.step import job_deleted_at

# By the cause of a deactivation: `stoppedBy` of the JSON, the words for a table, and advice.
_DEACTIVATIONS = {
    None: ("Admin", "deactivated", None),
    TIME_LIMIT_EXCEEDED: (
        "TimeLimit",
        "time limit",
        "It gets its whole time limit anew when it runs again. "
        f"If that is too short, set or raise the label {names.MAX_EXECUTION_TIME_LABEL} too.",
    ),
    RETRIES_EXCEEDED: (
        "Retries",
        "retries used up",
        "Its pods were never ready in time. Mend that first, or it is stopped again.",
    ),
    "AdmissionCheck": ("AdmissionCheck", "rejected by a check", None),
    "TooManyPods": (
        "TooManyPods",
        "too many pods",
        "Undo what added the pods first, or it is stopped again.",
    ),
}
_PAUSED = f"by its annotation {names.PAUSED_ANNOTATION}."


def answer_if_stopped(
    workload: Workload, context: WorkloadContext, question: Question, in_full: bool
) -> Answer | None:
    """Answer if the Workload is deactivated or on hold, or is about to be."""
    report = context.owner or OwnerReport()
    reserved = workload.conditions.get(QUOTA_RESERVED)
    on_hold_since = reserved.changed_at if reserved and workload.is_on_hold else None
    if not workload.active or workload.is_true(DEACTIVATION_TARGET):
        answer = _answer_for_deactivated(workload)
    elif report.paused:
        answer = _answer_for_paused(on_hold_since)
    elif report.on_hold or workload.is_on_hold:
        reason = report.on_hold or workload.conditions[QUOTA_RESERVED].message
        answer = Answer(WhyVerdict.PAUSED, sentence(reason), on_hold_since, brief="on hold")
    else:
        return None
    answer = answer.with_details(STOPPING if workload.has_quota_reservation else None)
    if not in_full or report.departing or (workload.active and not report.paused):
        return answer
    if cause := reason_to_fail(workload, question.sources.view):
        return answer.with_details(f"It is failed once its pods have stopped, because {cause}.")
    if workload.resumable_stop in report.resumed_stops and not report.paused:
        return answer.with_details("It has been resumed, and is queued again once it has stopped.")
    answer = _with_consequences(answer, workload, context, question)
    undoing = find_undoing(workload, question)
    return _with_undoing(answer, workload, report, undoing, question) if undoing else answer


def answer_for_paused_job(job: str) -> Answer:
    """Answer for a paused job without a Workload. `job` is its name as in `job/train`."""
    return _answer_for_paused(None).with_details(f"`pykueue resume {job}` ends the pause.")


def _answer_for_paused(since: float | None) -> Answer:
    answer = Answer(WhyVerdict.PAUSED, _PAUSED, since, brief="by its owner")
    return answer.with_figures(stoppedBy="Pause")


def _answer_for_deactivated(workload: Workload) -> Answer:
    cause, detail = workload.deactivation_cause, workload.deactivation_detail
    headline = f"its Workload is deactivated{f' due to {quotation(detail)}' if detail else ''}"
    # A stop for a limit is an admin's once the owner may no longer undo it.
    is_overridden = cause in LIMIT_CAUSES and not (workload.active or workload.resumable_stop)
    stopped_by, brief, _ = _DEACTIVATIONS.get(
        None if is_overridden else cause, _DEACTIVATIONS[None]
    )
    answer = Answer(
        WhyVerdict.PAUSED, sentence(headline), workload.true_since(EVICTED), brief=brief
    )
    return answer.with_figures(stoppedBy=stopped_by)


def _with_consequences(
    answer: Answer, workload: Workload, context: WorkloadContext, question: Question
) -> Answer:
    """Add what to know before a deactivation is undone, and by when that must be."""
    if workload.active:
        return answer
    if context.owner and context.owner.paused:
        answer = answer.with_details(f"It is also paused {_PAUSED}")
    if not workload.resumable_stop:
        answer = answer.with_details("`pykueue resume` does not undo this: only an admin can.")
    *_, advice = _DEACTIVATIONS.get(workload.deactivation_cause, _DEACTIVATIONS[None])
    answer = answer.with_details(advice, describe_rejection(workload, question.sources.view))
    if moment := job_deleted_at(workload, context):
        deletion = f"It is deleted {question.when(moment)} if it is still deactivated then."
        answer = answer.with_details(deletion).with_figures(deletedAt=format_time(moment))
    return answer


def _with_undoing(
    answer: Answer, workload: Workload, report: OwnerReport, undoing: Undoing, question: Question
) -> Answer:
    """Add the act as a remedy if the job would then start, and otherwise as a plain line."""
    changes = [each.to_obj() for each in undoing.changes]
    answer = answer.with_figures(toQueueAgain={"by": undoing.by.value, "changes": changes})
    action, start = f"run {undoing.commands}", None
    is_wanted = _is_still_wanted(workload, question)
    if is_wanted and _would_be_queued_at_once(undoing, report, question.now):
        start = would_start(undoing.workloads, question)
    if start is None:
        who = "You" if undoing.by is Actor.OWNER else "An admin"
        return answer.with_details(f"{who} can {action} to put it back in its queue.")
    condition = "if it were resumed" if undoing.by is Actor.OWNER else "if it were reactivated"
    remedy = start.remedy(condition, undoing.by, action, undoing.changes)
    return (
        answer.with_remedies(remedy) if isinstance(remedy, Remedy) else answer.with_details(remedy)
    )


def _is_still_wanted(workload: Workload, question: Question) -> bool:
    """Say whether the job would use this Workload. One that it has left goes once it is active."""
    job = job_of(workload, question.sources)
    if job is None:
        return True
    meta, sources = job.record.meta, question.sources
    is_its_own = prebuilt_workload(meta) in (None, workload.meta.name)
    return is_its_own and is_managed(meta, sources.view.get, sources.settings)


def _would_be_queued_at_once(undoing: Undoing, report: OwnerReport, now: float) -> bool:
    """Say whether nothing but the stop keeps the Workloads, as they are, out of their queue."""
    has_other_hold = report.on_hold is not None and not report.paused
    if has_other_hold or report.outdated or report.awaits_replacement:
        return False
    return not any(
        each.admission or (each.requeue_at or 0) > now for each in yielding(undoing.workloads)
    )
