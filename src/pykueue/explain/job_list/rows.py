"""The row of one job: `why`'s verdict and headline, and the figures that a table needs.

Work that runs can have pods that do not, such as a StatefulSet with 3 of its 20 replicas. Its
verdict is RUNNING, and the key `waitingPart` has the state of the others.
"""

from collections.abc import Sequence
from math import inf

from pykueue.api import names
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import format_amounts
from pykueue.api.records.workload import Usage, Workload
from pykueue.api.times import earliest, format_time
from pykueue.core.slices import replaced_by
from pykueue.core.turns import yielding
from pykueue.explain.admitted.borrowing import QueueBorrowing
from pykueue.explain.admitted.pod_counts import PodCounts, admitted_pods, total_pod_counts
from pykueue.explain.admitted.resizing import WaitingPart, growth_of
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.deadlines import ends_at
from pykueue.explain.job_list.equal_answers import EqualAnswers
from pykueue.explain.job_list.sizes import by_resource, size_of
from pykueue.explain.job_list.subjects import Subject
from pykueue.explain.places import places_of
from pykueue.explain.protection import protection_figures, safe_until
from pykueue.explain.sources import ExplainSources
from pykueue.explain.waiting.positions import Positions
from pykueue.explain.waiting.start_time import starts_by
from pykueue.explain.why import workloads_of
from pykueue.explain.workload_state import answer_for_workload
from pykueue.integrations.pods.serving_objects import FRAMEWORK_BY_KIND
from pykueue.scheduling.reasons import Explanation

_BY_NEED_OF_ATTENTION = list(WhyVerdict)
_AT_EASE = WhyVerdict.RUNNING, WhyVerdict.FINISHED


class Comparisons:
    """The figures that rank Workloads against each other, all as they were at one moment."""

    def __init__(self, sources: ExplainSources, workloads: Sequence[Workload]) -> None:
        self._positions = Positions(sources)
        self._overtaken: dict[object, int] = {}
        self.position: dict[str, int | None] = {}  # by UID
        self.borrowed: dict[str, Usage] = {}  # by UID
        queues: dict[str, None] = {}
        for each in yielding(workloads):
            if each.admission:
                queues[each.admission.cluster_queue] = None
            elif each.is_queued:
                self.position[each.meta.uid] = self._positions.of(each)
        for name in yielding(queues):
            self.borrowed |= QueueBorrowing(sources, name).by_workload()

    def overtaken(self, workload: Workload) -> int:
        """Count the later jobs that have passed it. Those of a sweep mostly share the count."""
        key = workload.local_queue, workload.meta.created_at, workload.queued_since
        if key not in self._overtaken:
            self._overtaken[key] = self._positions.overtaken(workload)
        return self._overtaken[key]


def job_row(
    subject: Subject, answers: EqualAnswers, comparisons: Comparisons, question: Question
) -> Obj:
    """Return the row of a job, as the visibility API serves it. Blank keys are left out."""
    kind, record, sources = subject.kind, subject.record, question.sources
    workloads = workloads_of(kind, record, question)
    answer = answers.of(subject, workloads, question)
    about = next((each for each in yielding(workloads) if each.meta.name == answer.workload), None)
    if about and about.is_elastic and not admitted_pods(about, sources.view):
        about = replaced_by(about, sources.view) or about  # The answer is that of its growth.
    wanted, requests = size_of(subject, workloads, sources)
    row: Obj = {"object": subject.name, "namespace": record.meta.namespace}
    row |= {"apiVersion": kind.api_version, "kind": kind.name, "name": record.meta.name}
    row |= _state(answer, about, comparisons, question)
    row |= {
        "localQueue": about.queue_name if about else record.meta.labels.get(names.QUEUE_LABEL),
        "priority": about.priority if about else None,
        "wantedPods": wanted,
        "requests": format_amounts(requests),
    }
    reserving = [each for each in yielding(workloads) if each.has_quota_reservation]
    if not reserving:
        return without_blanks(row)
    started = (each for each in yielding(reserving) if each.running_since is not None)
    counts = total_pod_counts(started, sources)
    row |= {"pods": counts and counts.to_obj()} | _use(reserving, comparisons, question)
    if answer.verdict is WhyVerdict.RUNNING:
        part = _waiting_part(workloads, comparisons, question)
        part = part or _stuck_part(counts, wanted if kind in FRAMEWORK_BY_KIND else 0)
        if part:
            pods, rest, workload = part
            row["waitingPart"] = {"pods": pods} | _state(rest, workload, comparisons, question)
    return without_blanks(row)


def _use(reserving: Sequence[Workload], comparisons: Comparisons, question: Question) -> Obj:
    """Return what the Workloads that have quota take, where, and until when."""
    end = earliest(*(ends_at(each, question) for each in yielding(reserving) if each.may_keep_pods))
    borrowed = (comparisons.borrowed.get(each.meta.uid, {}) for each in reserving)
    return {
        "reserved": format_amounts(by_resource(each.quota_usage() for each in reserving)),
        "borrows": format_amounts(by_resource(borrowed)),
        "where": places_of(reserving, question.sources),
        "endsAt": format_time(end) if end else None,
    } | protection_figures(safe_until(reserving, question))


def _state(
    answer: Answer, workload: Workload | None, comparisons: Comparisons, question: Question
) -> Obj:
    """Return the keys that `why` has too, and the brief reason."""
    state: Obj = {
        "verdict": answer.verdict.value,
        "headline": answer.headline,
        "reason": answer.brief,
        "since": format_time(answer.since) if answer.since else None,
        "workload": answer.workload,
        "clusterQueue": answer.cluster_queue,
    }
    state |= {key: answer.figures.get(key) for key in ("preemptsAt", "reservation", "heldFor")}
    is_in_line = answer.verdict in (WhyVerdict.WAITING, WhyVerdict.BLOCKED)
    position = comparisons.position.get(workload.meta.uid) if workload and is_in_line else None
    explanation = question.sources.scheduler.explain(workload.meta.uid) if workload else None
    if workload and position and workload.is_queued and explanation:
        state |= {"position": position, "overtakenBy": comparisons.overtaken(workload)}
        if answer.starts_by:
            state["startsBy"] = format_time(answer.starts_by)
            state["startIsConditional"] = _has_conditions(workload, question) or None
        elif position == 1 and answer.verdict is WhyVerdict.WAITING:
            state["startsBy"] = _start_of_head(workload, explanation, question)
    return without_blanks(state)


def _has_conditions(workload: Workload, question: Question) -> bool:
    """Say whether more than a new job of higher priority can delay a reserved start."""
    questions = question.sources.scheduler.reservation_questions()
    reservation = questions.of_workload(workload.meta.uid)
    return reservation is not None and any(questions.conditions(reservation))


def _start_of_head(workload: Workload, explanation: Explanation, question: Question) -> str | None:
    """Return the start time of a Workload that is still first, and waits only for room."""
    waits_for_room = explanation.obstacles and not explanation.victims
    if not waits_for_room or Positions(question.sources).of(workload) != 1:
        return None
    moment = starts_by(workload, question)
    return format_time(moment) if moment else None


def _waiting_part(
    workloads: Sequence[Workload], comparisons: Comparisons, question: Question
) -> WaitingPart | None:
    """Return how many pods wait as growth or in other Workloads, and the worst case."""
    if len(workloads) == 1:
        growth = growth_of(workloads[0], question, in_full=False)
        return growth[-1]._replace(pods=sum(each.pods for each in growth)) if growth else None
    answers = ((answer_for_workload(w, question, in_full=False), w) for w in yielding(workloads))
    waiting = [pair for pair in answers if pair[0].verdict not in _AT_EASE]
    if not waiting:
        return None

    def worst_first(pair: tuple[Answer, Workload]) -> tuple[int, float, float]:
        meta = pair[1].meta
        position = comparisons.position.get(meta.uid) or inf
        return _BY_NEED_OF_ATTENTION.index(pair[0].verdict), position, meta.created_at

    answer, worst = min(yielding(waiting), key=worst_first)
    pods = sum(each.count for _, w in yielding(waiting) for each in w.pod_sets)
    return WaitingPart(pods, answer, worst)


def _stuck_part(counts: PodCounts | None, replicas: int) -> WaitingPart | None:
    """Return the pods that have quota and keep failing, or else the replicas that do not run.

    A job that is no serving object may have fewer pods than slots for a good reason.
    """
    if counts and counts.failing:
        headline = "their containers cannot start, or keep crashing."
        return WaitingPart(counts.failing, Answer(WhyVerdict.WAITING, headline, brief="failing"))
    if counts and counts.running < replicas:
        brief = "starting" if counts.starting else "not created"
        answer = Answer(WhyVerdict.WAITING, f"they are {brief}.", brief=brief)
        return WaitingPart(replicas - counts.running, answer)
    return None
