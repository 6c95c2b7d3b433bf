"""Finds the changes that would let a waiting job start.

A remedy is a promise, so none is offered on reasoning alone. It takes two steps:

1. A module proposes candidates from what the scheduler says is in the way. `job_edits.py` changes
   the job itself, `pauses.py` stops other jobs, and `queue_edits.py` changes a queue or a cohort.
   Each candidate is the change twice: as records for the scheduler, and as patches for people.
2. `verifier.py` makes the change in a copy of the scheduler, with all the other work that runs and
   waits. It passes only if the job then starts, and keeps running once all has settled. The copy
   also tells who is preempted on the way.

A change that passes can still fall short of a promise. An admission check may follow, or no merge
patch may be able to express it. It is then a line of the answer, and not a remedy.

For example, a job lacks 4 GPUs in a queue that is at its borrowing limit. One candidate raises
that limit by 4. In the copy an older job takes the room, so the amount is raised until both start.
If the cohort has nothing more to lend, no amount passes, and the limit is not offered.
"""

from collections.abc import Sequence

from pykueue.api.records.workload import Workload
from pykueue.explain.answer import Answer, Question
from pykueue.explain.remedy import Actor, Remedy
from pykueue.explain.waiting.remedies.job_edits import job_edits
from pykueue.explain.waiting.remedies.pauses import pauses
from pykueue.explain.waiting.remedies.queue_edits import queue_edits
from pykueue.explain.waiting.remedies.verifier import Start, Verifier, would_start
from pykueue.scheduling.reasons import Explanation
from pykueue.scheduling.scheduler_copy import TooMuchWork

__all__ = ["Start", "with_remedies", "would_start"]

_TOO_MUCH = "Too much work runs and waits here to try every remedy."


def with_remedies(
    answer: Answer,
    workload: Workload,
    explanation: Explanation,
    blockers: Sequence[Workload],
    question: Question,
) -> Answer:
    """Return the answer with what would let a queued Workload start.

    What the job's owner can do comes first, and within that what stops nobody.
    """
    verifier = Verifier(workload, question)
    found: list[Remedy | str] = []
    try:
        found += job_edits(verifier, explanation)
        found += pauses(verifier, explanation, blockers)
        found += queue_edits(verifier, explanation)
    except TooMuchWork:
        found.append(_TOO_MUCH)
    remedies = [each for each in found if isinstance(each, Remedy)]
    remedies.sort(key=lambda each: (each.by is Actor.ADMIN, bool(each.victims)))
    lines = (each for each in found if isinstance(each, str))
    return answer.with_details(*dict.fromkeys(lines)).with_remedies(*remedies)
