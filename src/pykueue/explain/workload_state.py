"""The answer for each state of a Workload.

The states are tried in this order: finished; deactivated or on hold; with quota (stopping, not yet
admitted, or running); kept out of its queue; queued. The last is handed on to `pending.py`.
"""

from pykueue.api import names
from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATION_TARGET,
    EVICTED,
    FINISHED,
    PODS_READY,
    QUOTA_RESERVED,
    REQUEUED,
    EvictionInfo,
    Workload,
)
from pykueue.api.times import format_time
from pykueue.controllers.workloads import WORKLOADS_BY_UID
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.pending import answer_for_pending, answer_for_unusable_queue
from pykueue.explain.suggestions import with_suggestions
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.lifecycle.time_limit import execution_deadline

# What follows the preemptor's name, by the reason of the Preempted condition.
_PREEMPTOR_CLAUSES = {
    "InClusterQueue": "which comes first by priority or age in the same ClusterQueue",
    "InCohortReclamation": "whose ClusterQueue took back the quota that it had lent",
    "InCohortReclaimWhileBorrowing": "whose higher priority won the borrowed quota",
    "InCohortFairSharing": "whose side of the cohort had the lower share",
}
_STOPPING = "It keeps its quota until its pods have stopped."


def answer_for_workload(workload: Workload, question: Question, *, in_full: bool = True) -> Answer:
    """Say why a Workload runs or does not.

    Without `in_full` the costly details are skipped, and only the verdict and the headline can be
    relied on.
    """
    context = question.sources.workloads.context(workload, question.sources.view, question.now)
    answer = _answer_if_finished(workload, context)
    answer = answer or _answer_if_stopped(workload, context, question)
    if answer is None and workload.admission:
        answer = _answer_for_reserved(workload, question, in_full)
        if answer.verdict is WhyVerdict.RUNNING and context.owner and context.owner.departing:
            answer = answer.with_details(f"Its job has ended or is being deleted. {_STOPPING}")
    elif answer is None:
        answer = _answer_if_not_queued(workload, context, question)
        answer = answer or _answer_for_queued(workload, question, in_full)
        answer = answer._replace(since=_true_since(workload, EVICTED) or workload.meta.created_at)
        if in_full and (eviction := workload.eviction):
            when, how = format_time(eviction.evicted_at), _describe_eviction(eviction, question)
            answer = answer.with_details(f"At {when} it was {how}.")
    queue = context.cluster_queue
    return answer._replace(workload=workload.meta.name, cluster_queue=queue and queue.meta.name)


def answer_for_paused_job(job: str, since: float | None = None) -> Answer:
    """Answer for a job that has the pause annotation. `job` is its name as in `job/train`."""
    answer = Answer(WhyVerdict.PAUSED, f"by its annotation {names.PAUSED_ANNOTATION}.", since)
    return answer.with_details(f"`pykueue resume {job}` puts it back in its queue.")


def _true_since(workload: Workload, condition: str) -> float | None:
    """Return when a condition became true, or None if it is not true."""
    return workload.conditions[condition].changed_at if workload.is_true(condition) else None


def _answer_if_finished(workload: Workload, context: WorkloadContext) -> Answer | None:
    """Answer if the Workload is finished, or is about to be because its owner has ended."""
    finished = workload.conditions[FINISHED] if workload.is_finished else None
    if end := finished or (context.owner and context.owner.ended):
        headline = f"{end.reason}: {end.message}" if end.message else end.reason
        return Answer(WhyVerdict.FINISHED, _sentence(headline), _true_since(workload, FINISHED))
    return None


def _answer_if_stopped(
    workload: Workload, context: WorkloadContext, question: Question
) -> Answer | None:
    """Answer if the Workload is deactivated or on hold, or is about to be."""
    on_hold = context.owner.on_hold if context.owner else None
    if not workload.active or workload.is_true(DEACTIVATION_TARGET):
        answer = _answer_for_deactivated(workload)
    elif on_hold or workload.is_on_hold:
        reserved = workload.conditions.get(QUOTA_RESERVED)
        since = reserved.changed_at if reserved and workload.is_on_hold else None
        if context.owner and context.owner.paused:
            answer = answer_for_paused_job(_name_to_resume(workload, question), since)
        else:
            reason = on_hold or workload.conditions[QUOTA_RESERVED].message
            answer = Answer(WhyVerdict.PAUSED, _sentence(reason), since)
    else:
        return None
    return answer.with_details(_STOPPING if workload.has_quota_reservation else None)


def _name_to_resume(workload: Workload, question: Question) -> str:
    """Return the name to give to `pykueue resume`.

    A pod's Workload gets a placeholder, since the annotation may be on the pod or on its
    Deployment.
    """
    owner = workload.meta.controller
    return "KIND/NAME" if owner and owner.kind == "Pod" else question.job_name(workload)


def _answer_for_deactivated(workload: Workload) -> Answer:
    eviction, name = workload.eviction, workload.meta.name
    cause = eviction and (eviction.deactivation_detail or eviction.deactivation_cause)
    headline = f"its Workload is deactivated{f' due to {cause}' if cause else ''}"
    patch = """--type=merge -p '{"spec":{"active":true}}'"""
    command = f"kubectl -n {workload.meta.namespace} patch workload {name} {patch}"
    answer = Answer(WhyVerdict.PAUSED, _sentence(headline), _true_since(workload, EVICTED))
    return answer.with_details(f"It is queued again after: {command}")


def _answer_for_reserved(workload: Workload, question: Question, in_full: bool) -> Answer:
    """Answer for a Workload that has quota: it is stopping, is not admitted yet, or runs."""
    assert workload.admission
    queue, since = workload.admission.cluster_queue, _true_since(workload, QUOTA_RESERVED)
    if eviction := workload.eviction:
        headline = f"it is stopping: it was {_describe_eviction(eviction, question)}."
        return Answer(WhyVerdict.WAITING, headline, eviction.evicted_at).with_details(_STOPPING)
    if not workload.is_admitted:
        unready = [check for check in workload.checks if check.state != "Ready"]
        awaited = "its nodes" if workload.admission.awaits_topology else "admission"
        state = f"it waits for {awaited}"
        if unready:
            state = f"admission check {unready[0].name} is {unready[0].state}"
        elif failure := question.sources.scheduler.second_pass_failure(workload.meta.uid):
            state = f"it waits for its nodes: {failure.message}"
        answer = Answer(
            WhyVerdict.WAITING, f"{state}. It has its quota in ClusterQueue {queue}.", since
        )
        return answer.with_details(
            *(_describe_check(each.name, each.message, question) for each in unready)
        )
    return _answer_for_running(workload, question, in_full)


def _describe_check(name: str, message: str, question: Question) -> str:
    check = question.sources.view.get(ADMISSION_CHECK, ("", name))
    decider = f", decided by {check.controller}" if check else ""
    return _sentence(f"Check {name}{decider}: {message or 'no word yet'}")


def _answer_for_running(workload: Workload, question: Question, in_full: bool) -> Answer:
    assert workload.admission
    admission, limit = workload.admission, execution_deadline(workload)
    pods = sum(map(workload.slot_count, admission.assignments))
    flavors = f" on flavor {', '.join(sorted(admission.flavors))}" if admission.flavors else ""
    noun = "pod" if pods == 1 else "pods"
    headline = f"ClusterQueue {admission.cluster_queue} admitted {pods} {noun}{flavors}."
    unhealthy = ", ".join(workload.unhealthy_nodes)
    answer = Answer(WhyVerdict.RUNNING, headline, _true_since(workload, ADMITTED)).with_details(
        _describe_excess(workload, question),
        "Not all its pods are ready yet." if workload.is_false(PODS_READY) else None,
        f"Its time limit ends it at {format_time(limit)}." if limit else None,
        f"It waits for a node in place of {unhealthy}." if unhealthy else None,
    )
    # The scheduler explains a running Workload only if that waits for quota to scale up.
    if in_full and question.sources.scheduler.explain(workload.meta.uid):
        more = sum(workload.scale_up_counts.values())
        scale_up = _answer_for_queued(workload, question, in_full)
        return answer.with_details(
            f"{more} more: {scale_up.verdict}: {scale_up.headline}", *scale_up.details
        )
    return answer


def _describe_excess(workload: Workload, question: Question) -> str | None:
    """Say what the live pods request beyond the admission, if anything."""
    excess = question.sources.scheduler_sync.live_pods.excess(workload.meta.key)
    if not excess.usage:
        return None
    amounts = ", ".join(
        f"{format_amount(resource, amount)} {resource}"
        for (_flavor, resource), amount in sorted(excess.usage.items())
    )
    return f"Its live pods request {amounts} more than that, which is charged too."


def _answer_if_not_queued(
    workload: Workload, context: WorkloadContext, question: Question
) -> Answer | None:
    """Answer for a Workload that an admission gate, a backoff or a stopped queue keeps out."""
    if gates := workload.meta.annotations.get(names.ADMISSION_GATED_BY_ANNOTATION):
        answer = Answer(WhyVerdict.WAITING, f"its admission is gated by {gates}.")
        return answer.with_details(
            f"It is queued once {names.ADMISSION_GATED_BY_ANNOTATION} is removed."
        )
    if workload.requeue_at is not None:
        headline = f"it is in a backoff until {format_time(workload.requeue_at)}."
        pods_ready = context.settings.pods_ready
        limit = pods_ready.backoff_limit if pods_ready else None
        of = "" if limit is None else f" of {limit}, after which it is deactivated"
        count = workload.requeue_count
        return Answer(WhyVerdict.WAITING, headline).with_details(
            f"This is retry {count}{of}." if count else None
        )
    if workload.is_false(REQUEUED) and (
        obstacle := question.sources.scheduler.local_queue_obstacle(workload.local_queue)
    ):
        return answer_for_unusable_queue(obstacle, question)
    return None


def _answer_for_queued(workload: Workload, question: Question, in_full: bool) -> Answer:
    """Answer from the scheduler's evaluation, for a Workload that waits for quota."""
    if failure := question.sources.scheduler_sync.failure_of(workload):
        answer = Answer(WhyVerdict.BLOCKED, _sentence(failure))
        return answer.with_details(
            "It is tried again by itself. The manager's log has the details."
        )
    explanation = question.sources.scheduler.explain(workload.meta.uid)
    if explanation is None:
        state = "being deleted" if workload.meta.deleting else "being updated"
        return Answer(WhyVerdict.WAITING, f"its Workload is {state}.", awaits_write=True)
    answer = answer_for_pending(explanation, question)
    return with_suggestions(answer, workload, explanation, question) if in_full else answer


def _describe_eviction(eviction: EvictionInfo, question: Question) -> str:
    """Describe an eviction, in words that follow "it was"."""
    reason, uid = eviction.preemption_reason, eviction.preemptor_uid
    if reason is None:
        return f"evicted ({eviction.reason}): {eviction.message.rstrip('.')}"
    found = question.sources.view.find(WORKLOADS_BY_UID, uid) if uid else []
    preemptor = question.job_name(found[0]) if found else "a job that has since been deleted"
    return f"preempted by {preemptor}, {_PREEMPTOR_CLAUSES.get(reason, reason)}"


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else text + "."
