"""The time limits with which a job that a reservation holds back may end in time, and so start."""

from collections.abc import Iterator
from math import isfinite

from pykueue.api.records.workload import Workload
from pykueue.api.time_limits import is_serving
from pykueue.explain.answer import Question
from pykueue.scheduling.explanation import held_back_by
from pykueue.scheduling.reasons import Explanation

# The gap shrinks while the answer is read, so a limit that just fits would be of no use.
MARGIN_SECONDS = 120


def limits_to_try(
    workload: Workload, explanation: Explanation, question: Question
) -> Iterator[int]:
    """Yield limits in whole minutes, the longest first."""
    questions = question.sources.scheduler.reservation_questions()
    named = {each.subject for each in held_back_by(explanation.obstacles)}
    in_the_way = list(filter(None, map(questions.of_queue, sorted(named))))
    if not in_the_way or is_serving(workload):
        return
    # An obstacle names only the first reservation in the way, and an earlier one may be behind it.
    of_tree = (each.start for each in questions.of_tree(in_the_way[0]))
    earliest = min(filter(isfinite, of_tree), default=0)
    ran = workload.past_execution_seconds or 0
    for start in sorted({earliest, *filter(isfinite, (r.start for r in in_the_way))}, reverse=True):
        gap = start - question.now - workload.grace_seconds - MARGIN_SECONDS
        if (limit := int(ran + gap) // 60 * 60) > ran:
            yield limit
