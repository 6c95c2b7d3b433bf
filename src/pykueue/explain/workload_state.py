"""The answer for each state of a Workload.

The states are tried in this order: finished; deactivated or on hold; with quota (stopping, not yet
admitted, or running); kept out of its queue; queued. The last is handed on to `pending.py`.
"""

from pykueue.api.records.workload import (
    Workload,
)
from pykueue.api.times import format_time
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict
from pykueue.explain.history import answer_if_finished, describe_eviction
from pykueue.explain.queued import answer_for_queued, answer_if_not_queued
from pykueue.explain.running import answer_for_reserved
from pykueue.explain.stopped import answer_if_stopped


def answer_for_workload(workload: Workload, question: Question, *, in_full: bool = True) -> Answer:
    """Say why a Workload runs or does not.

    Without `in_full` the costly details are skipped, and only the verdict and the headline can be
    relied on.
    """
    context = question.sources.workloads.context(workload, question.sources.view, question.now)
    answer = answer_if_finished(workload, context)
    answer = answer or answer_if_stopped(workload, context, question)
    if answer is None and workload.admission:
        answer = answer_for_reserved(workload, question, in_full)
        if answer.verdict is WhyVerdict.RUNNING and context.owner and context.owner.departing:
            answer = answer.with_details(f"Its job has ended or is being deleted. {STOPPING}")
    elif answer is None:
        answer = answer_if_not_queued(workload, context, question)
        answer = answer or answer_for_queued(workload, question, in_full)
        answer = answer._replace(since=workload.queued_since)
        if in_full and (eviction := workload.eviction):
            when, how = format_time(eviction.evicted_at), describe_eviction(eviction, question)
            answer = answer.with_details(f"At {when} it was {how}.")
    queue = context.cluster_queue
    return answer._replace(workload=workload.meta.name, cluster_queue=queue and queue.meta.name)
