"""The answer for a job whose pod templates are in an object that is missing, such as a runtime."""

from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.owners import job_of
from pykueue.integrations.jobs import injection
from pykueue.integrations.kinds.kind import MalformedJob, MissingTemplates


def answer_for_malformed(error: MalformedJob) -> Answer:
    """Answer for a job whose pod sets cannot be read."""
    if not isinstance(error, MissingTemplates):
        return Answer(WhyVerdict.NEVER, f"it is malformed: {error}.", brief="malformed")
    verdict = WhyVerdict.NEVER if error.is_absent else WhyVerdict.WAITING
    return Answer(verdict, f"its {error.fault.message}.", brief="no runtime")


def answer_if_templates_are_missing(workload: Workload, question: Question) -> Answer | None:
    """Answer if a pending Workload gets no quota because its job has lost its templates."""
    job = job_of(workload, question.sources)
    try:
        if job and job.kind.related_kinds:
            # A job that still has its last admission would be judged by its Workload alone.
            body = injection.restored_copy(job.kind, job.record.body, workload)
            job.kind.for_job(body, question.sources.view).roles(body)
    except MalformedJob as error:
        return answer_for_malformed(error)
    return None
