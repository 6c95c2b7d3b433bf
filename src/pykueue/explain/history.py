"""What a Workload says of its past: how it was evicted, and how it ended.

A Workload keeps no log. It has a count of its evictions by reason, the message of its last
preemption, the times of its last wait and its last admission, and the sum of its earlier runs. The
answers say no more than that.
"""

from pykueue.api import kueue_messages
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATED,
    FINISHED,
    PREEMPTED,
    REQUEUED,
    Workload,
)
from pykueue.api.times import format_duration, format_time
from pykueue.controllers.workloads import WORKLOADS_BY_UID
from pykueue.core.owner import Because
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.explain.answer import Answer, Question, WhyVerdict, quotation, sentence
from pykueue.explain.provisioning import describe_retry
from pykueue.explain.slices import current_slice, earlier_slices
from pykueue.lifecycle.status_builder import WorkloadContext

# What follows the preemptor's name, by the reason of the Preempted condition.
_PREEMPTOR_CLAUSES = {
    "InClusterQueue": "which comes first by priority or age in {queue}",
    "InCohortReclamation": "for which {queue} took back the quota that it had lent",
    "InCohortReclaimWhileBorrowing": "whose higher priority won the borrowed quota for {queue}",
    "InCohortFairSharing": "for which {queue} had the lower share of the cohort",
}


def answer_if_finished(workload: Workload, context: WorkloadContext, view: View) -> Answer | None:
    """Answer if the Workload is finished, or is about to be because its owner has ended."""
    finished = workload.conditions[FINISHED] if workload.is_finished else None
    end = finished or (context.owner and context.owner.ended)
    if not end:
        return None
    answer = answer_for_ending(Because(end.reason, end.message), workload.true_since(FINISHED))
    return _with_durations(answer, workload, finished.changed_at, view) if finished else answer


def answer_for_ending(end: Because, since: float | None = None) -> Answer:
    """Answer for work that has ended, with its outcome as data."""
    # Kueue's reason for a pod group is Succeeded even if some of its pods failed for good.
    outcome = "Failed" if kueue_messages.some_pods_failed(end.message) else end.reason
    headline = f"{outcome}: {end.message}" if end.message else outcome
    answer = Answer(WhyVerdict.FINISHED, sentence(headline), since, brief=outcome)
    return answer.with_figures(outcome=outcome)


def _with_durations(answer: Answer, workload: Workload, finished_at: float, view: View) -> Answer:
    """Add how long a finished Workload waited and ran."""
    admitted_at, earlier = workload.true_since(ADMITTED), workload.past_execution_seconds
    # A deactivation can reset the sum of the earlier runs, which is then not the whole.
    if any(reason == DEACTIVATED and cause for reason, cause in workload.evictions):
        earlier = None
    if admitted_at is None:
        line = earlier and f"It had run for {format_duration(earlier)} before it was last stopped."
        return answer.with_details(line or None).with_figures(totalRunSeconds=earlier)
    waited, ran = _wait_before(admitted_at, workload, view), max(0, int(finished_at - admitted_at))
    line, total = f"ran for {format_duration(ran)}", None
    if waited is not None:
        line = f"waited {format_duration(waited)}, and {line}"
    if earlier is not None:
        total = ran + earlier
        line = f"The last time, it {line}. In all it ran for {format_duration(total)}."
    elif workload.evictions:
        line = f"The last time, it {line}."
    else:
        line, total = f"It {line}.", ran
    figures = {"waitSeconds": waited, "runSeconds": ran, "totalRunSeconds": total}
    return answer.with_details(line).with_figures(**figures)


def _wait_before(admitted_at: float, workload: Workload, view: View) -> int | None:
    """Return how long a job waited for a run, unless the slice that began the run is gone."""
    for each in (*reversed(earlier_slices(workload, view)), workload):
        has_begun_it = not each.replaces or each.meta.created_at <= admitted_at
        if has_begun_it and each.true_since(ADMITTED) == admitted_at:
            return max(0, int(admitted_at - each.queued_since))
    return None


def describe_eviction(workload: Workload, question: Question) -> str:
    """Describe the eviction that a Workload has not yet come back from, to follow "it was"."""
    eviction = workload.eviction
    assert eviction
    if eviction.preemption_reason:
        return describe_preemption(workload, question)
    return f"evicted ({eviction.reason}): {quotation(eviction.message).rstrip('.')}"


def describe_preemption(workload: Workload, question: Question, name_job: bool = True) -> str:
    """Describe the last preemption, to follow "it was". The queue is named to every asker."""
    condition = workload.conditions[PREEMPTED]
    preemptor = "a job"
    if name_job and kueue_messages.preemptor_uid(condition.message):
        found = _preemptor(condition.message, question.sources.view)
        preemptor = question.job_name(found) if found else "a job that has since been deleted"
    name = kueue_messages.preemptor_queue(condition.message)
    queue = f"ClusterQueue {name}" if name else "its ClusterQueue"
    if clause := _PREEMPTOR_CLAUSES.get(_preemption_reason(workload) or ""):
        return f"preempted by {preemptor}, {clause.format(queue=queue)}"
    return f"preempted by {preemptor}" + (f" of {queue}" if name else "")


def _preemptor(message: str, view: View) -> Workload | None:
    """Return the preemptor's Workload. An elastic job outlives the slice that has preempted."""
    found = view.find(WORKLOADS_BY_UID, kueue_messages.preemptor_uid(message))
    found = found or view.find(WORKLOADS_BY_CONTROLLER, kueue_messages.preemptor_job_uid(message))
    return current_slice(found[0], view) if found else None


def with_evictions(answer: Answer, workload: Workload, question: Question) -> Answer:
    """Add how often a Workload has been evicted, and who preempted it last."""
    # The answer for a job that waits, or is stopping, tells of its latest eviction anyway.
    latest = None if workload.is_finished else workload.eviction
    if latest and workload.is_pending and describe_retry(workload) not in answer.details:
        how = describe_eviction(workload, question)
        answer = answer.with_details(f"It was {how}, {question.when(latest.evicted_at)}.")
    if (total := sum(workload.evictions.values())) > (1 if latest else 0):
        answer = answer.with_details(_describe_counts(workload, total))
    if PREEMPTED in workload.conditions:
        at = _preempted_at(workload)
        if not (latest and latest.preemption_reason) or answer.verdict is WhyVerdict.PAUSED:
            how, when = describe_preemption(workload, question), at and question.when(at)
            answer = answer.with_details(f"It was last {how}{f', {when}' if when else ''}.")
        answer = answer.with_figures(lastPreemption=_last_preemption(workload, at, question))
    counts = [
        without_blanks({"reason": reason, "underlyingCause": cause}) | {"count": count}
        for (reason, cause), count in sorted(workload.evictions.items())
    ]
    return answer.with_figures(evictions=counts or None)


def _describe_counts(workload: Workload, total: int) -> str:
    parts = (
        f"{count} {reason}" + (f" ({cause})" if cause else "")
        for (reason, cause), count in sorted(workload.evictions.items())
    )
    return f"It has been evicted {'once' if total == 1 else f'{total} times'}: {', '.join(parts)}."


def _preemption_reason(workload: Workload) -> str | None:
    """Return the reason of the last preemption, which a reservation leaves only in the message."""
    condition = workload.conditions[PREEMPTED]
    if condition.is_true:
        return condition.reason
    return kueue_messages.preemption_reason(condition.message)


def _preempted_at(workload: Workload) -> float | None:
    """Return when the last preemption was, or when its pods had stopped, if either is kept."""
    requeued = workload.conditions.get(REQUEUED)
    is_from_preemption = requeued is not None and requeued.reason == PREEMPTED
    return workload.true_since(PREEMPTED) or (
        requeued.changed_at if requeued and is_from_preemption else None
    )


def _last_preemption(workload: Workload, at: float | None, question: Question) -> Obj:
    message = workload.conditions[PREEMPTED].message
    found = _preemptor(message, question.sources.view)
    known = {
        "clusterQueue": kueue_messages.preemptor_queue(message),
        "reason": _preemption_reason(workload),
        "at": format_time(at) if at else None,
    }
    return (question.job_reference(found) if found else {}) | without_blanks(known)
