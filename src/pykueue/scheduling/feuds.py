"""The last defence against evictions that go round in circles.

The rules of preemption allow circles: a Workload may preempt on one flavor and start on another,
or two may each be owed a different resource. So each has only a few tries at preempting, which it
gets back only through news from outside: a Workload that it clashed with ends, a newcomer preempts
it, it is evicted for another reason or after a long run, or it or its queues are edited. Without
news the tries run out, and evictions cease. Unrelated arrivals are not news, so a busy cluster does
not keep a circle going.
"""

from collections.abc import Sequence

from pykueue.scheduling.state import Entry, Holding

MOST_TRIES = 3
# In a circle, a Workload is preempted as soon as it has its quota.
SHORT_RUN_SECONDS = 60
LONG_RUN_SECONDS = 3600


def may_preempt(entry: Entry) -> bool:
    return entry.tries < MOST_TRIES + (entry.claim is not None)  # it may finish its last try


def record_clash(preemptor: Entry, victims: Sequence[Holding], now: float) -> None:
    """Call it before the preemptor is given its claim."""
    is_newcomer, claim = preemptor.foes is None, preemptor.claim
    entries = [each.entry for each in victims]
    # A victim that has started again makes this a new try.
    if claim is None or any(claim.displaced.get(e.uid, e.runs) != e.runs for e in entries):
        preemptor.tries += 1
    preemptor.foes = preemptor.foes or {}
    for victim, holding in zip(entries, victims, strict=True):
        preemptor.foes[victim] = True
        victim.foes = victim.foes or {}
        is_payback = victim.foes.setdefault(preemptor, False)
        run = now - holding.reserved_at
        if is_newcomer or (run > LONG_RUN_SECONDS and not holding.leaving):
            victim.tries = 0
        elif is_payback and run < SHORT_RUN_SECONDS and not holding.leaving:
            victim.tries = MOST_TRIES  # the circle is plain already


def end_feuds(entry: Entry) -> list[Entry]:
    """A Workload has ended. Returns those that may preempt again because of that."""
    freed = [foe for foe in entry.foes or () if not may_preempt(foe)]
    for foe in entry.foes or ():
        assert foe.foes
        del foe.foes[entry]
        foe.tries = 0
    return freed
