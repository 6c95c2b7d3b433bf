"""The answer for a Workload that has quota."""

from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import (
    ADMITTED,
    PODS_READY,
    QUOTA_RESERVED,
    Workload,
)
from pykueue.api.times import format_time
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict, sentence
from pykueue.explain.history import describe_eviction
from pykueue.explain.queued import answer_for_queued
from pykueue.lifecycle.time_limit import execution_deadline


def answer_for_reserved(workload: Workload, question: Question, in_full: bool) -> Answer:
    """Answer for a Workload that has quota: it is stopping, is not admitted yet, or runs."""
    assert workload.admission
    queue, since = workload.admission.cluster_queue, workload.true_since(QUOTA_RESERVED)
    if eviction := workload.eviction:
        headline = f"it is stopping: it was {describe_eviction(eviction, question)}."
        return Answer(WhyVerdict.WAITING, headline, eviction.evicted_at).with_details(STOPPING)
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
    return sentence(f"Check {name}{decider}: {message or 'no word yet'}")


def _answer_for_running(workload: Workload, question: Question, in_full: bool) -> Answer:
    assert workload.admission
    admission, limit = workload.admission, execution_deadline(workload)
    pods = sum(map(workload.slot_count, admission.assignments))
    flavors = f" on flavor {', '.join(sorted(admission.flavors))}" if admission.flavors else ""
    noun = "pod" if pods == 1 else "pods"
    headline = f"ClusterQueue {admission.cluster_queue} admitted {pods} {noun}{flavors}."
    unhealthy = ", ".join(workload.unhealthy_nodes)
    answer = Answer(WhyVerdict.RUNNING, headline, workload.true_since(ADMITTED)).with_details(
        _describe_excess(workload, question),
        "Not all its pods are ready yet." if workload.is_false(PODS_READY) else None,
        f"Its time limit ends it at {format_time(limit)}." if limit else None,
        f"It waits for a node in place of {unhealthy}." if unhealthy else None,
    )
    # The scheduler explains a running Workload only if that waits for quota to scale up.
    if in_full and question.sources.scheduler.explain(workload.meta.uid):
        more = sum(workload.scale_up_counts.values())
        scale_up = answer_for_queued(workload, question, in_full)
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
