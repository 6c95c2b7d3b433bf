"""Which Workloads of a ClusterQueue a cycle evaluates, and whom a head keeps waiting."""

from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass, WorkloadInfo
from pykueue.scheduling.evaluator import Evaluation, EvaluationResult
from pykueue.scheduling.order import Nomination
from pykueue.scheduling.prospects import could_ever_fit
from pykueue.scheduling.requests import fewest_pods_request


def heads_of(queue: ClusterQueueState) -> list[WorkloadInfo]:
    """Return a ClusterQueue's preemptors in order, after its head if that outranks them all.

    Most queues have no preemptor, and then this is the head alone.
    """
    heads = sorted(queue.preemptors, key=queue.sort_key)
    head = queue.pending.head()
    if head and head not in queue.preemptors and all(_outranks(queue, head, p) for p in heads):
        heads.insert(0, head)
    return heads


def _outranks(queue: ClusterQueueState, info: WorkloadInfo, other: WorkloadInfo) -> bool:
    # Under admission fair sharing, a higher priority does not by itself come first in the queue.
    priority, theirs = info.workload.priority, other.workload.priority
    is_higher = priority > theirs or (priority == theirs and info.reserved_in is queue)
    return is_higher and queue.sort_key(info) < queue.sort_key(other)


def put_victims_after_preemptors(nominations: list[Nomination]) -> None:
    """Keep a victim that is pending again from taking back the room that it has just released."""
    by_uid = {each.info.uid: each for each in nominations}
    for preemptor in nominations:
        if preemptor.info.preemption is None:
            continue
        for uid in preemptor.info.preemption.evicted:
            victim = by_uid.get(uid)
            if victim is None or victim.queue.tree is not preemptor.queue.tree:
                continue
            # A preemptor that gives way to a victim in its own queue cannot also go before it.
            if not (preemptor.gives_way and victim.queue is preemptor.queue):
                victim.processed_after.append(preemptor)


def hides_new_reclaimers(nomination: Nomination) -> bool:
    """Say whether a head of a queue that reclaims has failed its first evaluation, and moves on."""
    return not (
        nomination.evaluation.is_feasible
        or nomination.equivalence_class.is_inadmissible
        or nomination.queue.spec.reclaim_within_cohort == "Never"
        or nomination.blocks_queue
    )


def keeps_from_evaluation(nomination: Nomination, other: WorkloadInfo) -> bool:
    """Say whether a Workload behind a head in its queue is not evaluated, as that head fails."""
    return not nomination.evaluation.is_feasible and (
        nomination.blocks_queue or other.equivalence_class is nomination.equivalence_class
    )


def blocks_strict_fifo(
    objects: ClusterObjects, eq_class: EquivalenceClass, result: EvaluationResult
) -> bool:
    """Say whether a head of a StrictFIFO queue keeps the rest waiting for as long as it does.

    A replacement slice does, as in Kueue, or later Workloads could pass it for ever. But an
    autoscaler may ask for more than there can ever be, and that blocks nobody. Nor does a
    StatefulSet's growth, whose place is that of its first pods, and so ahead of all that waits.
    """
    if result is EvaluationResult.REJECTED or eq_class.scales_up:
        return False
    return eq_class.growth is None or could_ever_fit(objects, eq_class)


def may_delay_next_reservation(
    borrower: WorkloadInfo, evaluation: Evaluation, queue: ClusterQueueState, now: float
) -> bool:
    """Say whether a borrower could take room that another queue's next reservation will hold.

    That one is made only before the next cycle. The answer errs towards True.
    """
    reserve_after, usage = queue.spec.annotations.reserve_after, evaluation.assignment.usage
    if not (evaluation.assignment.borrow_height and queue.waits) or reserve_after is None:
        return False
    first, last, workload = queue.waits[0], queue.waits[-1], borrower.workload
    if -workload.priority < first.negated_priority:
        return False
    if first.since + reserve_after > now:  # A lower priority may have an overdue Workload.
        return first.negated_priority != last.negated_priority
    requests = first.equivalence_class.requests
    needed = {fr: fewest_pods_request(requests, fr[1]) for fr in usage if fr in queue.quotas}
    # Of two reserved Workloads that both have to borrow, the older goes first.
    ours = -workload.priority, workload.queued_since, borrower.uid
    is_older = borrower.reserved_in and ours < (first.negated_priority, first.since, first.uid)
    if is_older and any(amount > queue.subtree_quota[fr] for fr, amount in needed.items()):
        return False
    return evaluation.needs_nodes or any(
        queue.headroom(fr) - usage[fr] < amount for fr, amount in needed.items()
    )
