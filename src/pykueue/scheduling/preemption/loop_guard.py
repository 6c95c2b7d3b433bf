"""The last defence against evictions that go round in circles.

The rules of preemption allow circles: a Workload may preempt on one flavor and start on another,
or two may each be owed a different resource. So each has only a few tries at preempting, which it
gets back only through news from outside: a Workload that it clashed with ends, a newcomer preempts
it, it is evicted for another reason or after a long run, or it or its queues are edited. Without
news the tries run out, and evictions cease. Unrelated arrivals are not news, so a busy cluster does
not keep a circle going.
"""

from collections.abc import Sequence

from pykueue.scheduling.cache.state import Reservation, WorkloadInfo

MAX_ATTEMPTS = 3
# In a circle, a Workload is preempted as soon as it has its quota.
SHORT_RUN_SECONDS = 60
LONG_RUN_SECONDS = 3600


def may_preempt(info: WorkloadInfo) -> bool:
    return info.preemption_attempts < MAX_ATTEMPTS + (
        info.preemption is not None
    )  # it may finish its last try


def record_preemption(preemptor: WorkloadInfo, victims: Sequence[Reservation], now: float) -> None:
    """Call it before the preemptor is given its claim."""
    is_newcomer, preemption = preemptor.preemption_peers is None, preemptor.preemption
    infos = [each.info for each in victims]
    # A victim that has started again makes this a new try.
    if preemption is None or any(
        preemption.evicted.get(e.uid, e.releases) != e.releases for e in infos
    ):
        preemptor.preemption_attempts += 1
    preemptor.preemption_peers = preemptor.preemption_peers or {}
    for victim, reservation in zip(infos, victims, strict=True):
        preemptor.preemption_peers[victim] = True
        victim.preemption_peers = victim.preemption_peers or {}
        is_payback = victim.preemption_peers.setdefault(preemptor, False)
        run = now - reservation.reserved_at
        if is_newcomer or (run > LONG_RUN_SECONDS and not reservation.is_releasing):
            victim.preemption_attempts = 0
        elif is_payback and run < SHORT_RUN_SECONDS and not reservation.is_releasing:
            victim.preemption_attempts = MAX_ATTEMPTS  # the circle is plain already


def forget_workload(info: WorkloadInfo) -> list[WorkloadInfo]:
    """A Workload has ended. Returns those that may preempt again because of that."""
    freed = [peer for peer in info.preemption_peers or () if not may_preempt(peer)]
    for peer in info.preemption_peers or ():
        assert peer.preemption_peers
        del peer.preemption_peers[info]
        peer.preemption_attempts = 0
    return freed
