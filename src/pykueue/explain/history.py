"""What a Workload says of its past: how it was evicted, and how it ended."""

from pykueue.api.records.workload import (
    FINISHED,
    EvictionInfo,
    Workload,
)
from pykueue.controllers.workloads import WORKLOADS_BY_UID
from pykueue.explain.answer import Answer, Question, WhyVerdict, sentence
from pykueue.lifecycle.status_builder import WorkloadContext

# What follows the preemptor's name, by the reason of the Preempted condition.
_PREEMPTOR_CLAUSES = {
    "InClusterQueue": "which comes first by priority or age in the same ClusterQueue",
    "InCohortReclamation": "whose ClusterQueue took back the quota that it had lent",
    "InCohortReclaimWhileBorrowing": "whose higher priority won the borrowed quota",
    "InCohortFairSharing": "whose side of the cohort had the lower share",
}


def answer_if_finished(workload: Workload, context: WorkloadContext) -> Answer | None:
    """Answer if the Workload is finished, or is about to be because its owner has ended."""
    finished = workload.conditions[FINISHED] if workload.is_finished else None
    if end := finished or (context.owner and context.owner.ended):
        headline = f"{end.reason}: {end.message}" if end.message else end.reason
        return Answer(WhyVerdict.FINISHED, sentence(headline), workload.true_since(FINISHED))
    return None


def describe_eviction(eviction: EvictionInfo, question: Question) -> str:
    """Describe an eviction, in words that follow "it was"."""
    reason, uid = eviction.preemption_reason, eviction.preemptor_uid
    if reason is None:
        return f"evicted ({eviction.reason}): {eviction.message.rstrip('.')}"
    found = question.sources.view.find(WORKLOADS_BY_UID, uid) if uid else []
    preemptor = question.job_name(found[0]) if found else "a job that has since been deleted"
    return f"preempted by {preemptor}, {_PREEMPTOR_CLAUSES.get(reason, reason)}"
