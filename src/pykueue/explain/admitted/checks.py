"""The answer for a Workload that has quota, and is not admitted yet."""

from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Answer, Question, WhyVerdict, quotation, sentence
from pykueue.explain.provisioning import answer_for_provisioning, describe_progress
from pykueue.lifecycle.status_builder import WorkloadContext


def answer_before_admission(
    workload: Workload, context: WorkloadContext, question: Question
) -> Answer:
    """Answer for a Workload that waits for its admission checks, or for nodes after those."""
    assert workload.admission
    queue = workload.admission.cluster_queue
    unready = [check for check in workload.checks if check.state != "Ready"]
    progress = {each.check.name: each for each in context.provisioning}
    answer = None
    if unready:
        answer = answer_for_provisioning(unready[0], progress.get(unready[0].name), queue, question)
    if answer is None:
        awaited = "its nodes" if workload.admission.awaits_topology else "admission"
        state = f"it waits for {awaited}"
        brief = f"check {unready[0].name}" if unready else f"awaits {awaited}"
        if unready:
            state = f"admission check {unready[0].name} is {unready[0].state}"
        elif failure := question.sources.scheduler.second_pass_failure(workload.meta.uid):
            state = f"it waits for its nodes: {failure.message}"
        headline = f"{state}. It has its quota in ClusterQueue {queue}."
        answer = Answer(WhyVerdict.WAITING, headline, brief=brief)
    for check in unready:
        own = progress.get(check.name)
        lines = [*describe_progress(own, question)] if own else []
        if not lines or (own and not own.is_answered and check.message and not own.obstacle):
            lines.insert(0, _describe_check(check.name, check.message, question))
        answer = answer.with_details(*lines)
    return answer


def _describe_check(name: str, message: str, question: Question) -> str:
    check = question.sources.view.get(ADMISSION_CHECK, ("", name))
    decider = f", decided by {check.controller}" if check else ""
    return sentence(f"Check {name}{decider}: {quotation(message) or 'no word yet'}")
