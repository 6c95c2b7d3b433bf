"""The answer for the Workload that has its ClusterQueue's reservation.

The start time is that of the scheduler's own plan. It is a promise, so it comes with all that can
still delay it (`scheduling/backfill/conditions.py`).
"""

from collections.abc import Sequence

from pykueue.api import names
from pykueue.api.objects import Obj, without_blanks
from pykueue.core.turns import yielding
from pykueue.explain.answer import Answer, Question, WhyVerdict, join_first_few
from pykueue.explain.held_room import known_start, reservation_to_obj
from pykueue.scheduling.backfill.conditions import Delay, StartCondition
from pykueue.scheduling.backfill.outlook import UNKNOWN
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.cache.state import Reservation
from pykueue.scheduling.explanation import HELD
from pykueue.scheduling.reasons import Explanation

_MAX_IN_JSON = 20
_DELAYS = {
    Delay.HIGHER_PRIORITY: "work of higher priority that waits too goes first: {jobs}",
    Delay.BLOCK_ADMISSION: "another job's pods are not ready then, since blockAdmission is on",
    Delay.LENDER: "a lender uses its own quota, which is never held from it: {queues}",
    Delay.FAIR_SHARE: "another queue takes its fair share: {queues}",
    Delay.OTHER_RESERVATION: "another queue's reservation goes first for borrowed quota: {queues}",
    Delay.SHARED_NODES: "its nodes are taken with quota that cannot be held for it: {queues}",
    Delay.OLDER_IN_QUEUE: "the reservation passes to an older job that cannot have it now: {jobs}",
    Delay.OLDER_BORROWER: "an older job of another queue borrows the same quota first: {jobs}",
}


def with_reservation(
    answer: Answer, reservation: AdvanceReservation, explanation: Explanation, question: Question
) -> Answer:
    """Say what is reserved, and give the start time if room is all that the Workload waits for."""
    obj = reservation_to_obj(reservation, question)
    held, answer = _describe_room(obj), answer.with_figures(reservation=obj)
    if "fits" in obj and any(each.cause in HELD for each in explanation.obstacles):
        return answer.with_details(
            f"It has the reservation of ClusterQueue {reservation.queue.name}, but the other "
            "reservation goes first."
        )
    waits_for_room = answer.verdict is WhyVerdict.WAITING and not explanation.victims
    if not (waits_for_room and explanation.obstacles) or "fits" in obj:
        return answer.with_details(_as_line(held))
    start = known_start(reservation, question.now)
    answer = answer._replace(starts_by=None if _checks(reservation) else start)
    if "preemptsAt" in answer.figures:
        return answer.with_details(_as_line(held))
    place = _describe_places(obj)
    return answer._replace(
        headline=held,
        details=(_as_line(answer.headline), *answer.details),
        brief=f"{place or 'room'} reserved",
    )


def _as_line(text: str) -> str:
    return text[0].upper() + text[1:]


def _describe_room(obj: Obj) -> str:
    if not (resources := obj.get("resources")):
        return "room is reserved for it."
    flavor, resource, reserved, free = resources[0].values()
    room = f"room in {place}" if (place := _describe_places(obj)) else f"quota of flavor {flavor}"
    return f"{room} is reserved for it: {free} of the {reserved} {resource} are free."


def _describe_places(obj: Obj) -> str:
    """Name the places as in "rack r2", "racks r1, r2" or "12 nodes"."""
    return " and ".join(
        f"{sort}{'s' * (len(places) > 1)} {join_first_few(places, len(places), ', ')}"
        for sort, places in obj.get("where", {}).items()
        if sort != "flavor"
    )


def _checks(reservation: AdvanceReservation) -> list[str]:
    """Return the admission checks that may follow, in any flavor that the Workload can get."""
    flavors = {flavor for each in reservation.choices for flavor, _ in each.option.usage}
    rules = reservation.queue.spec.checks.items()
    return sorted(name for name, on in rules if not on or not flavors.isdisjoint(on))


def with_start(
    answer: Answer, reservation: AdvanceReservation, explanation: Explanation, question: Question
) -> Answer:
    """Add the reserved start and its conditions, or why it is not known, and who may pass."""
    questions = question.sources.scheduler.reservation_questions()
    start, checks = known_start(reservation, question.now), _checks(reservation)
    if reservation.start == UNKNOWN and not (answer.starts_by or explanation.victims):
        awaited = questions.awaited(reservation)
        return _after_headline(
            answer, _why_unknown(reservation, awaited, question), awaited, question
        )
    waits_for_room = answer.verdict is WhyVerdict.WAITING and not explanation.victims
    if start is None or not (answer.starts_by or (checks and waits_for_room)):
        return answer
    awaited, conditions = questions.awaited(reservation), list(questions.conditions(reservation))
    first = f"{'It gets its quota' if checks else 'Starts'} by {question.until(start)}"
    first += _describe_end(awaited[0], question) if awaited else ""
    first += f". It then waits for admission check {', '.join(checks)}." if checks else "."
    lines = [f"{first} {_who_may_pass(reservation)}"]
    if conditions:
        lines.append("A job of higher priority can delay that. It can also be later if:")
        lines += (f"- {_describe_condition(each, question)}." for each in conditions)
    else:
        lines.append("Only a job of higher priority can delay that.")
    unless = {Delay.HIGHER_PRIORITY: StartCondition(Delay.HIGHER_PRIORITY)}
    unless |= {each.cause: each for each in conditions}
    return _after_headline(answer, lines, awaited, question).with_figures(
        startsUnless=[_condition_to_obj(each, question) for each in unless.values()],
        admissionChecks=checks or None,
    )


def _after_headline(
    answer: Answer, lines: Sequence[str], awaited: Sequence[Reservation], question: Question
) -> Answer:
    jobs = [question.job_reference(each.info.workload) for each in awaited[:_MAX_IN_JSON]]
    return answer._replace(details=(*lines, *answer.details)).with_figures(waitsFor=jobs)


def _describe_end(running: Reservation, question: Question) -> str:
    name, grace = question.job_name(running.info.workload), running.info.workload.grace_seconds
    if running.ends_at <= question.now:
        return f", or as soon as {name} has stopped, which is past its grace period"
    if running.is_releasing:
        return f", when {name} has stopped"
    return f", when {name} has reached its time limit{f' and had {grace}s to stop' * bool(grace)}"


def _who_may_pass(reservation: AdvanceReservation) -> str:
    if reservation.queue.spec.strict_fifo and reservation.queue.parent is None:
        return "No job of its priority may pass it."
    return "Others may pass it only if they end by then, or use room that it will not need."


def _why_unknown(
    reservation: AdvanceReservation, awaited: Sequence[Reservation], question: Question
) -> list[str]:
    workloads = [each.info.workload for each in yielding(awaited)]
    unlimited = [each for each in workloads if not each.max_execution_seconds]
    unstarted = [each for each in workloads if each.max_execution_seconds]
    causes = [
        f"{question.job_names(found)} {one if len(found) == 1 else many}"
        for found, one, many in (
            (unlimited, "has no time limit", "have no time limit"),
            (unstarted, "is not yet admitted", "are not yet admitted"),
        )
        if found
    ]
    since = f", since {' and '.join(causes)}" if causes else ""
    held = "Room is held for it as it comes free, except what it will not need."
    lines = [f"Its start is not known{since}. {held}"]
    if unlimited:
        queues = {each.admission.cluster_queue for each in unlimited if each.admission}
        lines.append(
            "With time limits it would have a start time, and short jobs could use the idle room. "
            f"Owners can give new jobs the label {names.MAX_EXECUTION_TIME_LABEL}, and an admin "
            f"can set {names.DEFAULT_TIME_LIMIT_ANNOTATION} on ClusterQueue "
            f"{join_first_few(sorted(queues or [reservation.queue.name]), len(queues), ', ')}."
        )
    return lines


def _describe_condition(condition: StartCondition, question: Question) -> str:
    queues = (f"{each.kind} {each.name}" for each in condition.queues)
    return _DELAYS[condition.cause].format(
        queues=join_first_few(queues, len(condition.queues), ", "),
        jobs=question.job_names(condition.workloads),
    )


def _condition_to_obj(condition: StartCondition, question: Question) -> Obj:
    queues = [{"kind": each.kind, "name": each.name} for each in condition.queues[:_MAX_IN_JSON]]
    jobs = list(map(question.job_reference, condition.workloads[:_MAX_IN_JSON]))
    return without_blanks({"cause": condition.cause.value, "queues": queues, "jobs": jobs})
