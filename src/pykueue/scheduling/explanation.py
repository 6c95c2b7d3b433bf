"""Why a Workload waits, with today's figures. It is judged afresh, by the scheduler's own judge."""

from collections.abc import Iterator

from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import EquivalenceClass, PendingFor
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.evaluator import EvaluationMode, EvaluationResult, Evaluator
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle


def explain(
    catalog: ClusterObjects,
    entry: WorkloadInfo,
    lane: EquivalenceClass,
    unready: list[WorkloadInfo],
) -> Explanation:
    local, queue = lane.local_queue, lane.local_queue.queue
    if local.obstacle or queue is None:
        assert local.obstacle
        name = local.record.cluster_queue if local.record else None
        return Explanation(name, (local.obstacle,), could_ever_fit=False)
    judge = Evaluator(catalog, queue, lane, entry)
    at_best = judge.evaluate(EvaluationMode.EMPTY_CLUSTER)
    if not at_best.can_start:
        limited = tuple(_with_limit(queue, each) for each in at_best.assignment.obstacles)
        return Explanation(queue.name, limited, could_ever_fit=False, requests=lane.requests)
    verdict = judge.evaluate()
    obstacles = [_with_limit(queue, each) for each in verdict.assignment.obstacles]
    plan = entry.preemption.evaluation if entry.preemption else verdict
    victims = [each.reservation.info for each in plan.victims if each.reservation.info.reservation]
    ahead = _head_before(catalog, queue, entry)
    if ahead:
        obstacles.insert(0, Obstacle(Cause.BEHIND, queue.name))
    elif entry.preemption and victims:
        obstacles.insert(0, Obstacle(Cause.PREEMPTING, str(len(victims))))
    elif verdict.result is EvaluationResult.FITS and unready and not lane.grows:
        ahead = unready
        obstacles.append(Obstacle(Cause.PODS_NOT_READY))
    elif verdict.can_start and (ahead := _earmarked_for(catalog, queue)):
        obstacles.insert(0, Obstacle(Cause.EARMARKED))
    return Explanation(
        queue.name,
        tuple(obstacles),
        could_ever_fit=True,
        requests=lane.requests,
        victims=tuple(each.workload for each in victims),
        ahead=tuple(each.workload for each in ahead),
    )


def _with_limit(queue: ClusterQueueState, obstacle: Obstacle) -> Obstacle:
    if obstacle.cause not in (Cause.QUOTA, Cause.TOO_BIG):
        return obstacle
    slot, when_empty = (obstacle.flavor, obstacle.resource), obstacle.cause is Cause.TOO_BIG
    return obstacle._replace(limit=queue.binding_limit(slot, obstacle.requested, when_empty))


def blocking_head(catalog: ClusterObjects, queue: ClusterQueueState) -> WorkloadInfo | None:
    """The Workload that keeps the rest of its queue from being judged."""
    if queue.preemptors:
        return min(queue.preemptors, key=queue.sort_key)
    if not queue.spec.strict_fifo:
        head = queue.pending.head(queue.available)
        return (
            head
            if head and head.pending_reason and head.pending_reason.reason != "Waiting"
            else None
        )
    # Judged here and now, because a replica that does not lead has run no cycle.
    for entry in _firsts(queue):
        if entry.equivalence_class and entry.equivalence_class.pending_for is PendingFor.ADMISSION:
            outcome = Evaluator(catalog, queue, entry.equivalence_class, entry).evaluate().result
            if outcome is not EvaluationResult.REJECTED:
                return (
                    entry if outcome is not EvaluationResult.FITS or entry.pending_reason else None
                )
    return None


def _firsts(queue: ClusterQueueState) -> Iterator[WorkloadInfo]:
    """The head, which nearly always settles it, and only then the first of every lane in order."""
    if head := queue.pending.head(queue.available):
        yield head
        yield from sorted((lane.first for lane in queue.classes()), key=queue.sort_key)


def _head_before(
    catalog: ClusterObjects, queue: ClusterQueueState, entry: WorkloadInfo
) -> list[WorkloadInfo]:
    head = blocking_head(catalog, queue)
    behind = head and head is not entry and queue.sort_key(head) < queue.sort_key(entry)
    return [head] if head and behind and not entry.preemption else []


def _earmarked_for(catalog: ClusterObjects, queue: ClusterQueueState) -> list[WorkloadInfo]:
    """The heads of the other queues in its tree for which room is held."""
    found = []
    for other in queue.tree.pending_queues:
        holds = other.spec.strict_fifo and other.spec.reclaim_within_cohort != "Any"
        head = blocking_head(catalog, other) if holds or other.preemptors else None
        if head and head.equivalence_class and other is not queue:
            outcome = Evaluator(catalog, other, head.equivalence_class, head).evaluate().result
            found += [head] if head.preemption or outcome is EvaluationResult.NO_VICTIMS else []
    return sorted(found, key=lambda entry: entry.workload.meta.key)
