"""The answer for a job that is paused, deactivated or on hold."""

from pykueue.api import names
from pykueue.api.records.workload import (
    DEACTIVATION_TARGET,
    EVICTED,
    QUOTA_RESERVED,
    Workload,
)
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict, sentence
from pykueue.lifecycle.status_builder import WorkloadContext


def answer_if_stopped(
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
            answer = Answer(WhyVerdict.PAUSED, sentence(reason), since)
    else:
        return None
    return answer.with_details(STOPPING if workload.has_quota_reservation else None)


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
    answer = Answer(WhyVerdict.PAUSED, sentence(headline), workload.true_since(EVICTED))
    return answer.with_details(f"It is queued again after: {command}")


def answer_for_paused_job(job: str, since: float | None = None) -> Answer:
    """Answer for a job that has the pause annotation. `job` is its name as in `job/train`."""
    answer = Answer(WhyVerdict.PAUSED, f"by its annotation {names.PAUSED_ANNOTATION}.", since)
    return answer.with_details(f"`pykueue resume {job}` puts it back in its queue.")
