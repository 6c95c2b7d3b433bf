"""The verdict and the headline for a queued Workload, from the obstacles that the scheduler found.

A Workload can meet an obstacle in each flavor, and may also have to wait for other Workloads. One
obstacle makes the headline, and the first few others follow as lines that begin with "Also". A
flavor that the Workload does not want is no obstacle to it, and gets no line.
"""

from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.resource_names import COMMON_RESOURCES
from pykueue.core.slices import replaced_slice
from pykueue.explain.answer import (
    LOCAL_QUEUES_BY_NAMESPACE,
    Answer,
    Question,
    WhyVerdict,
    did_you_mean,
)
from pykueue.explain.held_room import holder_to_obj
from pykueue.explain.provisioning import describe_inactive_checks
from pykueue.explain.waiting.obstacles import (
    brief_cause,
    describe_obstacle,
    obstacle_to_obj,
    plain_sentence,
)
from pykueue.explain.waiting.protection import NOTES, with_notes
from pykueue.scheduling.explanation import HELD, held_back_by
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle

MAX_OTHER_OBSTACLES = 6
# Of the obstacles in different flavors, the one that is most likely to clear makes the headline.
_SHORTAGES = (Cause.NODES_BUSY, Cause.QUOTA, *HELD, Cause.NODES_LACKING, Cause.TOO_BIG)
# These are about other Workloads and not about a flavor. They make the headline ahead of the rest.
_WAITS_FOR_OTHERS = (
    Cause.BEHIND,
    Cause.EARMARKED,
    Cause.KEPT_FOR_PREEMPTOR,
    Cause.PODS_NOT_READY,
    Cause.PREEMPTING,
)
# A job is kept from these flavors on purpose: by an admin, by leaving a request out, or by itself.
_UNWANTED = (Cause.TOPOLOGY_MISMATCH, Cause.TAINT, Cause.SELECTOR)


def answer_for_pending(explanation: Explanation, question: Question) -> Answer:
    """Turn the scheduler's explanation of a queued Workload into an answer without suggestions."""
    if not explanation.obstacles:
        headline = "it fits, and is admitted when its turn comes."
        return Answer(WhyVerdict.WAITING, headline, awaits_write=True, brief="about to start")
    if not explanation.requests:
        return answer_for_unusable_queue(explanation.obstacles[0], question)
    obstacles = relevant_obstacles(explanation)
    first = next((each for each in obstacles if each.cause in _WAITS_FOR_OTHERS), obstacles[0])
    if first.cause in _WAITS_FOR_OTHERS:
        answer = _answer_for_turn(first, explanation, question)
    else:
        verdict = WhyVerdict.WAITING if explanation.could_ever_fit else WhyVerdict.NEVER
        answer = Answer(verdict, describe_obstacle(first, explanation, question))
    rest = [each for each in obstacles if each is not first][:MAX_OTHER_OBSTACLES]
    lines = (f"Also: {describe_obstacle(each, explanation, question)}" for each in rest)
    answer = answer._replace(brief=brief_cause(first)).with_details(*lines)
    if first.cause in HELD:
        answer = _as_held_back(answer, first, question)
    notes = (each for each in explanation.obstacles if each.cause in NOTES)
    answer = answer.with_figures(obstacles=list(map(obstacle_to_obj, (first, *rest, *notes))))
    return with_notes(answer, explanation, question)


def _as_held_back(answer: Answer, obstacle: Obstacle, question: Question) -> Answer:
    """Return the answer for a Workload that would start, but for another's reservation."""
    reservation = question.sources.scheduler.reservation_questions().of_queue(obstacle.subject)
    if reservation is None:
        return answer
    holder = reservation.info.workload
    brief = f"held for {holder.job_name if question.may_see(holder) else 'another job'}"
    answer = answer._replace(verdict=WhyVerdict.BLOCKED, brief=brief)
    return answer.with_figures(heldFor=holder_to_obj(reservation, question))


def relevant_obstacles(explanation: Explanation) -> list[Obstacle]:
    """Return the obstacles that are worth telling, the one that is most likely to clear first."""
    obstacles = [each for each in explanation.obstacles if each.cause not in NOTES]
    held = held_back_by(obstacles)  # In these flavors it would start, but for a reservation.
    obstacles.sort(key=lambda each: (each not in held, _headline_order(each)))
    if explanation.could_ever_fit:
        wanted = [each for each in obstacles if _cause_of(each) not in _UNWANTED]
    else:
        wanted = [each for each in obstacles if _cause_of(each) is not Cause.SELECTOR]
    return wanted or obstacles


def _cause_of(obstacle: Obstacle) -> Cause:
    """Return the cause, which is SELECTOR too if the pods choose none of a flavor's nodes."""
    failure = obstacle.placement_failure
    excluded = failure.excluded.items() if failure else ()
    unchosen = sum(n for why, n in excluded if why.kueue_name in ("nodeSelector", "affinity"))
    return Cause.SELECTOR if failure and 0 < unchosen == failure.nodes else obstacle.cause


def _headline_order(obstacle: Obstacle) -> tuple[int, bool]:
    """Rank an obstacle. Of two with one cause, that of a rare resource such as GPUs comes first."""
    cause = _cause_of(obstacle)
    if cause in _SHORTAGES:
        return _SHORTAGES.index(cause) - len(_SHORTAGES), obstacle.resource in COMMON_RESOURCES
    rank = 1 + _UNWANTED.index(cause) if cause in _UNWANTED else 0
    return rank, obstacle.placement_failure is None


def answer_for_unusable_queue(obstacle: Obstacle, question: Question) -> Answer:
    """Answer for a Workload that its LocalQueue or ClusterQueue keeps from being evaluated."""
    name, view = obstacle.subject, question.sources.view
    verdict, headline, brief, advice = WhyVerdict.NEVER, "", brief_cause(obstacle), None
    if obstacle.cause is Cause.NO_LOCAL_QUEUE:
        here = (q.meta.name for q in view.find(LOCAL_QUEUES_BY_NAMESPACE, question.namespace))
        missing = f"namespace {question.namespace} has no LocalQueue {name}"
        headline = (missing if name else "it names no queue") + did_you_mean(name, here)
    elif obstacle.cause is Cause.NO_CLUSTER_QUEUE:
        headline = f"its LocalQueue feeds ClusterQueue {name}, which does not exist."
        advice = "An admin must create that ClusterQueue, or point the LocalQueue at another."
    elif (
        obstacle.cause is Cause.LOCAL_QUEUE_STOPPED
        or question.sources.scheduler.cluster_queue_report(name).active_condition.reason
        == "Stopped"
    ):
        verdict, brief = WhyVerdict.PAUSED, "queue stopped"
        advice = "It keeps its place until an admin sets that stopPolicy to None."
    else:
        advice = "It keeps its place, and is considered once an admin has put that right."
    answer = Answer(verdict, headline or plain_sentence(obstacle), brief=brief)
    if obstacle.cause is Cause.CLUSTER_QUEUE_INACTIVE:
        answer = answer.with_details(*describe_inactive_checks(name, view))
    return answer.with_details(advice).with_figures(obstacles=[obstacle_to_obj(obstacle)])


def _answer_for_turn(turn: Obstacle, explanation: Explanation, question: Question) -> Answer:
    """Answer for a Workload that waits for others: its victims, or Workloads that go first."""
    ahead, queue = question.job_names(explanation.ahead), explanation.cluster_queue
    if len(explanation.ahead) == 1 and replaced_slice(explanation.ahead[0], question.sources.view):
        ahead = f"the growth of {ahead}"
    if turn.cause is Cause.PREEMPTING:
        victims = question.job_names(explanation.victims)
        return Answer(
            WhyVerdict.WAITING, f"it has preempted {victims}, and starts once those pods stop."
        )
    if turn.cause is Cause.PODS_NOT_READY:
        headline = (
            f"the pods of {ahead} are not ready, and blockAdmission admits one job at a time."
        )
    elif turn.cause is Cause.KEPT_FOR_PREEMPTOR:
        headline = (
            f"the room that it needs is held for {ahead}, which waits to preempt others. Once "
            "started, this job would be protected from preemption too, and so delay that one."
        )
    elif turn.cause is Cause.EARMARKED:
        headline = f"the room that it needs is held for {ahead}."
    else:
        record = question.sources.view.get(CLUSTER_QUEUE, ("", queue or ""))
        strict = "StrictFIFO " if record and record.spec.strict_fifo else ""
        never = " and can never start" if explanation.head_never_fits else ""
        headline = f"behind {ahead}, which is at the head of {strict}ClusterQueue {queue}{never}."
    alone = "It would fit now by itself." if len(explanation.obstacles) == 1 else None
    return Answer(WhyVerdict.BLOCKED, headline).with_details(alone)
