"""What may stop work that is admitted: a reclaim, the state of its nodes, and its time limit.

Each function takes all the admitted Workloads of one job, since a Deployment has one for each pod.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pykueue.api import names
from pykueue.api.kinds import NODE
from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Usage, Workload
from pykueue.api.times import earliest, format_time
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index
from pykueue.explain.admitted.borrowing import QueueBorrowing, Reclaimer
from pykueue.explain.answer import Answer, Question, join_first_few
from pykueue.explain.counted_on import leaves_time_to_extend
from pykueue.explain.deadlines import ends_at
from pykueue.explain.protection import safe_until, with_protection
from pykueue.lifecycle.time_limit import execution_deadline
from pykueue.scheduling.cache.protection import FOR_EVER
from pykueue.scheduling.quota import FlavorResource

_CORDONED = Index(NODE, lambda node: [True] if node.cordoned else [])


def with_risks(answer: Answer, workloads: Sequence[Workload], question: Question) -> Answer:
    """Add these Workloads' protection, what they borrow, what ails their nodes, and their end."""
    answer = with_protection(answer, workloads, question)
    by_queue: dict[str, list[Workload]] = defaultdict(list)
    for workload in yielding(workloads):
        assert workload.admission
        by_queue[workload.admission.cluster_queue].append(workload)
    for queue, in_queue in by_queue.items():
        answer = _with_borrowing(answer, queue, in_queue, question)
    answer = _with_nodes(answer, workloads, question)
    if end := earliest(*(ends_at(each, question) for each in yielding(workloads))):
        subject = "it" if len(workloads) == 1 else "the first of its Workloads"
        line = f"Its time limit ends {subject} {question.when(end)}."
        if leaves_time_to_extend(answer) and _may_be_extended(workloads[0], end, question):
            line += f" To extend it, raise its label {names.MAX_EXECUTION_TIME_LABEL}."
        answer = answer.with_details(line).with_figures(endsAt=format_time(end))
    return answer


def _may_be_extended(workload: Workload, end: float, question: Question) -> bool:
    """Say whether the end comes from the job's own label, which its owner may raise."""
    context = question.sources.workloads.context(workload, question.sources.view, question.now)
    follows_label = bool(context.owner and context.owner.time_limit and not context.extension)
    return follows_label and end == execution_deadline(workload)


def _with_borrowing(
    answer: Answer, queue: str, workloads: Sequence[Workload], question: Question
) -> Answer:
    borrowing = QueueBorrowing(question.sources, queue)
    exposed = {fr: n for each in yielding(workloads) for fr, n in borrowing.exposed(each).items()}
    if not exposed:
        return answer
    by_workload, borrowed = borrowing.by_workload(), Counter[FlavorResource]()
    for workload in yielding(workloads):
        borrowed.update(by_workload.get(workload.meta.uid, {}))
    until = safe_until(workloads, question)
    reclaimers = borrowing.reclaimers(exposed) if until < FOR_EVER else []
    may = "may then" if until else "may"
    if borrowed:
        fact = f"It borrows {_in_words(borrowed)}, beyond the nominalQuota of ClusterQueue {queue}."
        risk = "No other queue's reclaimWithinCohort lets it take that back."
        if until == FOR_EVER:
            risk = "No queue can take that back while it runs."
        elif reclaimers:
            risk = f"{_who(reclaimers)} {may} preempt it to take that back."
    elif reclaimers:
        fact = f"ClusterQueue {queue} borrows {_in_words(exposed)}."
        risk = f"{_who(reclaimers)} {may} preempt this job too, but tries others of {queue} first."
        if borrowing.has_protected_borrowers(by_workload):
            risk = (
                f"{_who(reclaimers)} {may} preempt this job, since those that borrow are protected."
            )
    else:
        return answer
    figures = answer.figures
    return answer.with_details(f"{fact} {risk}").with_figures(
        borrowed=[*figures.get("borrowed", ()), *_as_data(borrowed)],
        reclaimableBy=sorted_in_turns(
            {*figures.get("reclaimableBy", ()), *(each.cluster_queue for each in reclaimers)}
        ),
    )


def _who(reclaimers: Sequence[Reclaimer]) -> str:
    """Name the queues, as the subject of a sentence."""
    parts = (
        each.cluster_queue + (" (with a higher priority)" if each.needs_higher_priority else "")
        for each in reclaimers
    )
    return f"Work of ClusterQueue {join_first_few(parts, len(reclaimers), ', ')}"


def _as_data(usage: Usage) -> Iterator[Obj]:
    for (flavor, resource), amount in sorted(usage.items()):
        yield {"flavor": flavor, "resource": resource, "amount": format_amount(resource, amount)}


def _in_words(usage: Usage) -> str:
    return ", ".join("{amount} {resource} of flavor {flavor}".format(**x) for x in _as_data(usage))


def _with_nodes(answer: Answer, workloads: Sequence[Workload], question: Question) -> Answer:
    if unhealthy := sorted({n for each in yielding(workloads) for n in each.unhealthy_nodes}):
        answer = answer.with_details(f"It waits for a node in place of {', '.join(unhealthy)}.")
    cordoned = _cordoned_nodes(workloads, question)
    if not cordoned:
        return answer
    listed = join_first_few(cordoned, len(cordoned), ", ")
    subject = f"node {listed} is" if len(cordoned) == 1 else f"nodes {listed} are"
    return answer.with_figures(cordonedNodes=cordoned).with_details(
        f"Its {subject} cordoned. That stops no pod, but a drain would, and none can start there."
    )


def _cordoned_nodes(workloads: Sequence[Workload], question: Question) -> list[str]:
    """Return the cordoned nodes that the pods are on."""
    cordoned = {node.meta.name for node in yielding(question.sources.view.find(_CORDONED, True))}
    live = question.sources.scheduler_sync.live_pods
    pods = (pod for each in workloads if cordoned for pod in live.pods(each.meta.key))
    return sorted_in_turns(cordoned.intersection(pod.node for pod in yielding(pods)))
