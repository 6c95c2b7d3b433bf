"""Whether admitted work is safe from preemption, and until when."""

from collections.abc import Sequence

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD_PRIORITY_CLASS
from pykueue.api.objects import Obj
from pykueue.api.preemptible import class_name, preemptible_faults
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.core.turns import yielding
from pykueue.explain.answer import Answer, Question
from pykueue.scheduling.cache.protection import FOR_EVER


def safe_until(workloads: Sequence[Workload], question: Question) -> float:
    """Return until when none of these can be preempted, or 0 if one can be now."""
    scheduler = question.sources.scheduler
    ends = (scheduler.protected_until(each.meta.uid) for each in yielding(workloads))
    until = min(ends, default=0)
    return until if until > question.now else 0


def protection_figures(until: float) -> Obj:
    """Return the keys that `why` and `jobs` have in their JSON for a `safe_until`."""
    if until == FOR_EVER:
        return {"nonPreemptible": True}
    return {"protectedUntil": format_time(until)} if until else {}


def with_protection(answer: Answer, workloads: Sequence[Workload], question: Question) -> Answer:
    """Add that the admitted Workloads of a job cannot be preempted, if that is so."""
    until, admission = safe_until(workloads, question), workloads[0].admission
    if not (until and admission):
        return answer
    answer = answer.with_figures(**protection_figures(until))
    if until == FOR_EVER:
        name = class_name(workloads[0].priority_class)
        return answer.with_details(
            f"It is never preempted, since WorkloadPriorityClass {name} is not preemptible.",
            bad_value_note(name, question),
        )
    return answer.with_details(
        f"It is safe from preemption until {question.until(until)}, by the "
        f"{names.MIN_RUN_TIME_ANNOTATION} of ClusterQueue {admission.cluster_queue}."
    )


def bad_value_note(name: str, question: Question) -> str | None:
    """Say that a class is non-preemptible only because its annotation has a bad value."""
    found = question.sources.view.get(WORKLOAD_PRIORITY_CLASS, ("", name))
    fault = next(preemptible_faults(found.meta.annotations), None) if found else None
    return fault and f"Its {names.PREEMPTIBLE_ANNOTATION} counts as false: {fault.message}"
