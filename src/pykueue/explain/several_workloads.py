"""The answer for an object with several Workloads, such as a Deployment with one for each pod.

The replicas of a serving object do not need each other. So it is RUNNING as long as one of them
runs, and the answer goes on to explain the Workload that most needs attention. Only a replica that
can never start, or cannot be placed, decides the verdict by itself: no wait will mend that.
"""

from collections.abc import Collection

from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.api.times import earliest
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.explain.admitted.pod_counts import admitted_pods, pods_in_words, total_pod_counts
from pykueue.explain.admitted.pod_states import NOT_CREATED_ADVICE
from pykueue.explain.admitted.resizing import WaitingPart, with_waiting_part
from pykueue.explain.admitted.risks import with_risks
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.workload_state import answer_for_workload


def overall_verdict(verdicts: Collection[WhyVerdict]) -> WhyVerdict:
    """Return the verdict of a serving object, given those of its Workloads."""
    for verdict in WhyVerdict.NEVER, WhyVerdict.UNSCHEDULABLE, WhyVerdict.RUNNING:
        if verdict in verdicts:
            return verdict
    return _worst(verdicts)


def answer_for_workloads(workloads: list[Workload], question: Question, in_full: bool) -> Answer:
    """Answer for the Workload that most needs attention, and count the verdicts of them all."""
    if len(workloads) == 1:
        return answer_for_workload(workloads[0], question, in_full=in_full)
    by_verdict = _by_verdict(workloads, question)
    answer = answer_for_workload(by_verdict[_worst(by_verdict)][0], question, in_full=in_full)
    return answer.with_details(f"{_count(by_verdict)} This is about {answer.workload}.")


def answer_for_replicas(
    workloads: list[Workload], replicas: int, question: Question, in_full: bool
) -> Answer:
    """Answer for a serving object. `replicas` is how many pods it wants, if that is more."""
    by_verdict = _by_verdict(workloads, question)
    verdict = overall_verdict(by_verdict)
    counts = total_pod_counts((w for w in yielding(workloads) if w.may_run_pods), question.sources)
    queued = sum(_size(each) for each in yielding(workloads))
    wanted, running = max(replicas, queued), by_verdict.get(WhyVerdict.RUNNING, [])
    admitted = sum(admitted_pods(each, question.sources.view) for each in yielding(running))
    summary = f"{admitted} of {wanted} pods admitted"
    if counts:
        summary = f"{counts.running} of {wanted} pods running"
    if verdict is WhyVerdict.RUNNING:
        answer = _answer_for_running(by_verdict, summary, question, in_full)
    else:
        answer = answer_for_workload(by_verdict[verdict][0], question, in_full=in_full)
        if wanted > 1:
            answer = answer._replace(headline=f"{summary}. One of its Workloads: {answer.headline}")
    if wanted > queued:
        answer = answer.with_details(
            f"{pods_in_words(wanted - queued)} not created.", NOT_CREATED_ADVICE
        )
    if len(workloads) > 1:
        about = f" This is about {answer.workload}." if len(running) < len(workloads) else ""
        answer = answer.with_details(_count(by_verdict) + about)
    return answer.with_figures(
        pods=counts and counts.to_obj(),
        wantedPods=wanted,
        workloads={each.value: len(found) for each, found in by_verdict.items()},
    )


def _answer_for_running(
    by_verdict: dict[WhyVerdict, list[Workload]], summary: str, question: Question, in_full: bool
) -> Answer:
    running, worst = by_verdict[WhyVerdict.RUNNING], _worst(by_verdict)
    queues = sorted({each.admission.cluster_queue for each in yielding(running) if each.admission})
    since = earliest(*(each.true_since(ADMITTED) for each in yielding(running)))
    answer = Answer(WhyVerdict.RUNNING, f"{summary} in ClusterQueue {', '.join(queues)}.", since)
    answer = answer._replace(workload=running[0].meta.name, cluster_queue=queues[0])
    if worst is not WhyVerdict.RUNNING:
        waiting = answer_for_workload(
            by_verdict[worst][0], question, in_full=in_full, with_own_risks=False
        )
        pods = sum(map(_size, yielding(by_verdict[worst])))
        answer = with_waiting_part(answer, WaitingPart(pods, waiting), question)
        answer = answer._replace(workload=waiting.workload, brief=f"{pods} more: {waiting.brief}")
    return with_risks(answer, running, question) if in_full else answer


def _by_verdict(workloads: list[Workload], question: Question) -> dict[WhyVerdict, list[Workload]]:
    """Group Workloads by their verdicts, the worst first. Each group has the oldest first."""
    found: dict[WhyVerdict, list[Workload]] = {verdict: [] for verdict in WhyVerdict}
    by_age = sorted_in_turns(workloads, key=lambda each: (each.meta.created_at, each.meta.uid))
    for workload in yielding(by_age):
        found[answer_for_workload(workload, question, in_full=False).verdict].append(workload)
    return {verdict: group for verdict, group in found.items() if group}


def _worst(verdicts: Collection[WhyVerdict]) -> WhyVerdict:
    return next(verdict for verdict in WhyVerdict if verdict in verdicts)


def _count(by_verdict: dict[WhyVerdict, list[Workload]]) -> str:
    parts = ", ".join(f"{len(found)} {verdict}" for verdict, found in by_verdict.items())
    return f"It has {sum(map(len, by_verdict.values()))} Workloads: {parts}."


def _size(workload: Workload) -> int:
    return sum(pod_set.count for pod_set in workload.pod_sets)
