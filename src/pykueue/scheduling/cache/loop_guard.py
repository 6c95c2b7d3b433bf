"""The last defence against Workloads that preempt each other for ever.

Kueue's rules allow such loops. A Workload may preempt on one flavor and then start on another, or
two Workloads may each have a right to reclaim a different resource from the other.

So a Workload has only `MAX_ATTEMPTS` attempts at preempting. After that it waits until it fits. It
gets its attempts back only when something happens that a loop could not have caused:

- A Workload that it has preempted, or been preempted by, ends.
- It is preempted by a Workload that had no part in any preemption before.
- It is evicted for another reason, or preempted after a long run.
- While it is pending, someone edits its requests or priority, its LocalQueue, its namespace's
  labels, or a ClusterQueue, cohort or flavor of its tree.

Unrelated arrivals give no attempts back, so a busy cluster does not keep a loop going. The counts
are kept in memory, and so begin afresh after a restart.

For example, a preempts b, and b at once preempts a. That is a loop, so a loses all its attempts,
and b keeps running. When b ends, a may preempt again.
"""

from collections.abc import Sequence

from pykueue.scheduling.cache.state import Reservation, WorkloadInfo

MAX_ATTEMPTS = 3
# In a loop, a Workload is preempted as soon as it has its quota.
SHORT_RUN_SECONDS = 60
LONG_RUN_SECONDS = 3600


def may_preempt(info: WorkloadInfo) -> bool:
    """Say whether a Workload has an attempt at preempting left."""
    # A preemptor may finish the attempt that it has begun.
    limit = MAX_ATTEMPTS + 1 if info.preemption else MAX_ATTEMPTS
    return info.preemption_attempts < limit


def record_preemption(preemptor: WorkloadInfo, victims: Sequence[Reservation], now: float) -> None:
    """Count a preemption. Call this before the preemptor's `preemption` is set."""
    is_first_preemption, preemption = preemptor.preemption_peers is None, preemptor.preemption
    infos = [each.info for each in victims]
    # A victim that has started again makes this a new attempt.
    if preemption is None or any(
        preemption.evicted.get(e.uid, e.releases) != e.releases for e in infos
    ):
        preemptor.preemption_attempts += 1
    preemptor.preemption_peers = preemptor.preemption_peers or {}
    for victim, reservation in zip(infos, victims, strict=True):
        preemptor.preemption_peers[victim] = True
        victim.preemption_peers = victim.preemption_peers or {}
        preempted_us_before = victim.preemption_peers.setdefault(preemptor, False)
        run = now - reservation.reserved_at
        if is_first_preemption or (run > LONG_RUN_SECONDS and not reservation.is_releasing):
            victim.preemption_attempts = 0
        elif preempted_us_before and run < SHORT_RUN_SECONDS and not reservation.is_releasing:
            victim.preemption_attempts = MAX_ATTEMPTS  # This is plainly a loop already.


def forget_workload(info: WorkloadInfo) -> list[WorkloadInfo]:
    """Forget a Workload that has ended, and return those that may now preempt again."""
    freed = [peer for peer in info.preemption_peers or () if not may_preempt(peer)]
    for peer in info.preemption_peers or ():
        assert peer.preemption_peers
        del peer.preemption_peers[info]
        peer.preemption_attempts = 0
    return freed
