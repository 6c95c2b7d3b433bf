"""One answer for the jobs of a sweep that simply wait in their queue.

Most of the cost of an answer is the owner's report, for which the job's templates are decoded and
compared with its Workload. For a queued Workload, that report changes the answer only if the job
has ended, is paused or has a prebuilt Workload, and the record's type and metadata tell all three.
So the other jobs share the answer of the first one that has the same explanation.
"""

from collections.abc import Sequence

from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Answer, Question
from pykueue.explain.job_list.subjects import Subject
from pykueue.explain.sources import ExplainSources
from pykueue.explain.why import answer_for_record
from pykueue.integrations.jobs.records import TrimmedJob
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.managed import is_paused
from pykueue.integrations.validation import prebuilt_workload
from pykueue.scheduling.reasons import Explanation


class EqualAnswers:
    """Gives `why`'s answers without details, and is valid until the cluster next changes."""

    def __init__(self, sources: ExplainSources) -> None:
        kinds = enabled_kinds(sources.settings)
        self._trimmed_when_ended = {kind.api for kind in kinds if not kind.needs_whole_job}
        # By the identity of the explanation, which is kept so that no other can take its place.
        self._answers: dict[int, tuple[Explanation, Answer]] = {}

    def of(self, subject: Subject, workloads: Sequence[Workload], question: Question) -> Answer:
        explanation = None
        if len(workloads) == 1 and self._simply_waits(subject, workloads[0], question):
            explanation = question.sources.scheduler.explain(workloads[0].meta.uid)
        if explanation and id(explanation) in self._answers:
            _, answer = self._answers[id(explanation)]
            return answer._replace(since=workloads[0].queued_since, workload=workloads[0].meta.name)
        answer = answer_for_record(subject.kind, subject.record, question, in_full=False)
        if explanation:
            self._answers[id(explanation)] = explanation, answer
        return answer

    def _simply_waits(self, subject: Subject, workload: Workload, question: Question) -> bool:
        job = subject.record
        return (
            workload.is_queued
            and subject.kind in self._trimmed_when_ended
            and not isinstance(job, TrimmedJob)
            and not (job.meta.deleting or is_paused(job.meta) or prebuilt_workload(job.meta))
            and not question.sources.scheduler_sync.failure_of(workload)
        )
