"""The answer for each state of a Workload.

The states are tried in this order: finished; deactivated or on hold; with quota (stopping, not yet
admitted, or admitted); kept out of its queue; queued. The last two go to `waiting/`.
"""

from pykueue.api.records.workload import Workload
from pykueue.explain.admitted.risks import with_risks
from pykueue.explain.admitted.running import answer_for_reserved
from pykueue.explain.answer import Answer, Question
from pykueue.explain.counted_on import with_reservation_behind
from pykueue.explain.history import answer_if_finished, with_evictions
from pykueue.explain.missing_templates import answer_if_templates_are_missing
from pykueue.explain.stopped import answer_if_stopped
from pykueue.explain.time_limits import with_time_limit
from pykueue.explain.waiting.queued import answer_for_queued, answer_if_not_queued


def answer_for_workload(
    workload: Workload, question: Question, *, in_full: bool = True, with_own_risks: bool = True
) -> Answer:
    """Say why a Workload runs or does not.

    Without `in_full` the costly details are skipped, and only the verdict and the headline can be
    relied on. Without `with_own_risks`, the caller says what may stop the Workload.
    """
    context = question.sources.workloads.context(workload, question.sources.view, question.now)
    answer = answer_if_finished(workload, context, question.sources.view)
    answer = answer or answer_if_stopped(workload, context, question, in_full)
    if answer is None and workload.admission:
        answer = answer_for_reserved(workload, context, question, in_full)
        if in_full and with_own_risks and workload.may_keep_pods:
            answer = with_reservation_behind(answer, workload, question)
            answer = with_risks(answer, [workload], question)
    elif answer is None:
        if context.owner and context.owner.outdated:
            answer = answer_if_templates_are_missing(workload, question)
        answer = answer or answer_if_not_queued(workload, context, question)
        answer = answer or answer_for_queued(workload, question, in_full)
        answer = answer._replace(since=workload.queued_since)
    if in_full:
        answer = with_time_limit(answer, workload, context)
        answer = with_evictions(answer, workload, question)
    queue = context.cluster_queue
    return answer._replace(workload=workload.meta.name, cluster_queue=queue and queue.meta.name)
