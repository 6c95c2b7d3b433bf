"""The details for a queued Workload: what is in its way, when it starts, and what would help."""

from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.records.workload import Workload
from pykueue.api.time_limits import is_serving, limit_if_admitted
from pykueue.api.times import format_duration
from pykueue.core.slices import replaced_slice
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.devices import fault_details
from pykueue.explain.waiting.blockers import Blockers, blockers_of
from pykueue.explain.waiting.overdue import with_standing
from pykueue.explain.waiting.pending import relevant_obstacles
from pykueue.explain.waiting.positions import Positions
from pykueue.explain.waiting.remedies import with_remedies
from pykueue.explain.waiting.start_time import latest_start
from pykueue.lifecycle.time_limit import execution_deadline
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.explanation import HELD
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.what_if import WhatIf

_NO_LIMIT = "this one has no time limit"
_ADVICE = {
    Cause.LABEL_CONFLICT: "Each of those resources needs a flavor of the same nodes in its queue.",
}


def with_suggestions(
    answer: Answer, workload: Workload, explanation: Explanation, question: Question
) -> Answer:
    """Return the answer with the details for a Workload that waits for quota or nodes.

    No remedy is sought for a Workload that fits, or that has made its room by preempting.
    """
    what_if = question.sources.scheduler.what_if(workload.meta.uid)
    if what_if is None:
        return answer
    if not explanation.requests:
        return with_remedies(answer, workload, explanation, (), question)
    obstacle = relevant_obstacles(explanation)[0] if explanation.obstacles else None
    if obstacle and obstacle.device_fault:  # No other queue, priority or size would help.
        answer = answer.with_details(*fault_details(obstacle.device_fault, question))
        return answer._replace(position=Positions(question.sources).of(workload))
    blockers = blockers_of(obstacle, explanation, what_if, question) if obstacle else Blockers()
    entries = [*map(question.job_reference, explanation.ahead), *blockers.entries]
    answer = answer.with_details(*blockers.lines).with_figures(blockers=entries)
    answer = answer.with_details(_advice(obstacle, explanation))
    if obstacle and obstacle.cause in HELD:
        answer = answer.with_details(
            _why_it_may_not_pass(workload, obstacle, explanation, question)
        )
    if workload.admission is None:  # A StatefulSet that waits to scale up has no position.
        answer = _with_position(answer, workload, explanation, what_if, question)
    # Growth has a position, but never gets a reservation.
    if obstacle and answer.position and not (explanation.victims or explanation.base):
        answer = with_standing(answer, workload, explanation.cluster_queue or "", question)
    if explanation.victims and not what_if.has_preempted():
        answer = answer.with_details(
            f"When its turn comes, it preempts {question.job_names(explanation.victims)}."
        )
    if obstacle is None or (explanation.victims and answer.verdict is not WhyVerdict.BLOCKED):
        return answer
    return with_remedies(answer, workload, explanation, blockers.workloads, question)


def _advice(obstacle: Obstacle | None, explanation: Explanation) -> str | None:
    failure = obstacle.placement_failure if obstacle else None
    if explanation.awaits_nodes and failure and failure.nodes:
        return "It would fit if all those nodes were in service, and had only DaemonSets' pods."
    return _ADVICE.get(obstacle.cause) if obstacle else None


def _why_it_may_not_pass(
    workload: Workload, obstacle: Obstacle, explanation: Explanation, question: Question
) -> str | None:
    """Say why a Workload is not one of those that fill the gap before a reserved start."""
    sources = question.sources
    reservation = sources.scheduler.reservation_questions().of_queue(obstacle.subject)
    queue = sources.view.get(CLUSTER_QUEUE, ("", explanation.cluster_queue or ""))
    if reservation is None or queue is None or reservation.start == NOW:
        return None
    if reservation.start == UNKNOWN:
        return "Nothing says when that job starts, so not even a short job may pass it."
    limit = limit_if_admitted(workload, queue.spec)
    if workload.admission or (is_serving(workload) and not limit):
        cause = "serving work does not end"
    elif (running := replaced_slice(workload, sources.view)) and not queue.spec.checks:
        end = execution_deadline(running)
        cause = f"this one may run until {question.until(end)}" if end else _NO_LIMIT
    elif queue.spec.checks:
        cause = "nothing says how long the admission checks of this one's queue will take"
    elif limit:
        left = format_duration(limit - (workload.past_execution_seconds or 0))
        cause = f"this one may run for {left}, and take {workload.grace_seconds}s to stop"
    else:
        cause = _NO_LIMIT
    return f"A job may use that room if it ends by then, but {cause}."


def _with_position(
    answer: Answer,
    workload: Workload,
    explanation: Explanation,
    what_if: WhatIf,
    question: Question,
) -> Answer:
    """Add where the Workload stands, and either its start time or how often it was overtaken."""
    positions, queue = Positions(question.sources), explanation.cluster_queue or ""
    position, in_line = positions.of(workload), positions.in_line(queue)
    blocks = what_if.blocks_queue() and (behind := in_line - bool(position))
    holds_up = (
        f"It holds up the {behind} behind it, since the queue is StrictFIFO." if blocks else None
    )
    if position is None:
        return answer.with_details(holds_up)
    line = f"Position {position} of {in_line} in ClusterQueue {queue}."
    waits_for_room = answer.verdict is WhyVerdict.WAITING and explanation.obstacles
    is_next = position == 1 and waits_for_room and not explanation.victims
    start = latest_start(workload, question) if is_next and not answer.starts_by else None
    if overtaken := positions.overtaken(workload):
        line += f" {overtaken} later {'job has' if overtaken == 1 else 'jobs have'} overtaken it."
    elif waits_for_room and not (start or "reservation" in answer.figures):
        line += " No later job has overtaken it yet."
    answer = answer._replace(position=position).with_details(line, holds_up)
    answer = answer.with_figures(queueLength=in_line, overtakenBy=overtaken)
    if start is None:
        return answer
    return answer._replace(starts_by=start.moment).with_details(
        f"It starts {question.when(start.moment)} at the latest, when "
        f"{question.job_name(start.after)} has stopped. Only a longer time limit or a job of "
        "higher priority can delay that."
    )
