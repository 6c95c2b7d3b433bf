"""Why a Workload is pending, with the figures of this moment.

A stored condition message may be old, and a Workload behind its queue's head may never have been
evaluated. So the Workload is evaluated afresh, by the evaluator that the cycle uses. To that are
added the obstacles that only a cycle would meet: a head in front of it, `blockAdmission`, and
earmarks for the heads of other queues.
"""

from collections.abc import Iterator, Sequence

from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.cache.objects import ClusterObjects, flavor_mismatch
from pykueue.scheduling.cache.state import ClusterQueueState, EquivalenceClass, WorkloadInfo
from pykueue.scheduling.evaluator import EvaluationResult, Evaluator
from pykueue.scheduling.heads import blocks_strict_fifo
from pykueue.scheduling.preemption.protected import last_end
from pykueue.scheduling.prospects import could_ever_fit, prospect_of
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.requests import PodSetRequest

HELD = Cause.RESERVED, Cause.RESERVED_NODES


def explain(
    objects: ClusterObjects,
    info: WorkloadInfo,
    eq_class: EquivalenceClass,
    unready: list[WorkloadInfo],
) -> Explanation:
    """Explain one Workload. `unready` has the Workloads that `blockAdmission` waits for."""
    explanation = _explain(objects, info, eq_class, unready)
    return explanation._replace(base=info.base.info.workload) if info.base else explanation


def _explain(
    objects: ClusterObjects,
    info: WorkloadInfo,
    eq_class: EquivalenceClass,
    unready: list[WorkloadInfo],
) -> Explanation:
    local_queue, queue = eq_class.local_queue, eq_class.local_queue.queue
    if local_queue.obstacle or queue is None:
        assert local_queue.obstacle
        name = local_queue.record.cluster_queue if local_queue.record else None
        return Explanation(name, (local_queue.obstacle,), could_ever_fit=False)
    evaluator = Evaluator(objects, queue, eq_class, info)
    prospect, requests = prospect_of(objects, evaluator), eq_class.requests
    if not prospect.could_ever_fit:
        with evaluator.within_its_limits():
            lasting = tuple(_refined(objects, queue, requests, each) for each in prospect.obstacles)
        return Explanation(queue.name, lasting, could_ever_fit=False, requests=requests)
    if rejection := evaluator.rejection():  # It waits for its devices, and not for any Workload.
        return Explanation(queue.name, (rejection,), could_ever_fit=True, requests=requests)
    evaluation = evaluator.evaluate()
    # Without the nodes, it does not matter who has the quota just now.
    found = prospect.obstacles or evaluation.assignment.obstacles
    with evaluator.within_its_limits():
        obstacles = [_refined(objects, queue, requests, each) for each in found]
    later = evaluator.earliest_preemption(evaluation.later).victims if evaluation.later else ()
    protected = [each.reservation for each in later if each.reservation.protected_until]
    chosen = info.preemption.victims if info.preemption else evaluation.victims
    victims = [each.reservation.info for each in chosen if each.reservation.info.reservation]
    ahead = _head_before(objects, queue, info)
    heads = (each.equivalence_class for each in ahead if each.equivalence_class)
    head_never_fits = any(not could_ever_fit(objects, each) for each in heads)
    if ahead:
        obstacles.insert(0, Obstacle(Cause.BEHIND, queue.name))
    elif info.preemption and victims:
        obstacles.insert(0, Obstacle(Cause.PREEMPTING, str(len(victims))))
    elif evaluation.result is EvaluationResult.FITS and unready and not eq_class.growth:
        ahead = unready
        obstacles.append(Obstacle(Cause.PODS_NOT_READY))
    elif evaluation.is_feasible and (ahead := _earmarked_for(objects, queue)):
        obstacles.insert(0, Obstacle(Cause.EARMARKED))
    elif kept := [each.subject for each in obstacles if each.cause is Cause.KEPT_FOR_PREEMPTOR]:
        futures = queue.tree.future_preemptors.values()
        ahead = [each.info for each in futures if each.queue.name in kept]
    elif held_in := {each.subject for each in held_back_by(obstacles)}:
        reserving = yielding(queue.tree.reserving_queues)
        ahead = [q.reserved_for for q in reserving if q.name in held_in and q.reserved_for]
    return Explanation(
        queue.name,
        tuple(obstacles),
        could_ever_fit=True,
        requests=requests,
        victims=tuple(each.workload for each in victims),
        ahead=tuple(each.workload for each in ahead),
        head_never_fits=head_never_fits,
        protected=tuple(each.info.workload for each in protected),
        may_preempt_at=last_end(later) or None,
        awaits_nodes=bool(prospect.obstacles),
    )


def held_back_by(obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    """Return the obstacles of reservations, in the flavors in which nothing else is lacking."""
    held = [each for each in obstacles if each.cause in HELD]
    lacking = {each.flavor for each in obstacles if each.cause not in HELD}
    return [each for each in held if each.flavor not in lacking]


def _refined(
    objects: ClusterObjects,
    queue: ClusterQueueState,
    requests: Sequence[PodSetRequest],
    obstacle: Obstacle,
) -> Obstacle:
    """Return an obstacle with what a person needs to know of it, and a cycle does not."""
    if obstacle.cause in (Cause.QUOTA, Cause.TOO_BIG):
        fr, when_empty = (obstacle.flavor, obstacle.resource), obstacle.cause is Cause.TOO_BIG
        limits = queue.limits_passed(fr, obstacle.requested, when_empty)
        return obstacle._replace(limits=tuple(limits))
    if obstacle.cause in (Cause.TAINT, Cause.TOPOLOGY_MISMATCH):
        # Neither matters in a flavor that the pod set itself rules out.
        pod_set = next(each.pod_set for each in requests if each.pod_set.name == obstacle.pod_set)
        untainted = objects.flavors[obstacle.flavor]._replace(taints=())
        if ruled_out := flavor_mismatch(untainted, pod_set.scheduling_spec):
            return ruled_out._replace(pod_set=obstacle.pod_set, flavor=obstacle.flavor)
    return obstacle


def blocking_head(objects: ClusterObjects, queue: ClusterQueueState) -> WorkloadInfo | None:
    """Return the Workload that keeps the rest of its ClusterQueue from being evaluated, if any."""
    if queue.preemptors:
        return min(queue.preemptors, key=queue.sort_key)
    if not queue.spec.strict_fifo:
        head = queue.pending.head()
        reason = head.pending_reason if head else None
        # "Waiting" is the reason under blockAdmission, which stops every Workload alike.
        return head if reason and reason.reason != "Waiting" else None
    # The head is evaluated here and now, because a replica that does not lead has run no cycle.
    for info in yielding(_firsts(queue)):
        if (eq_class := info.equivalence_class) and eq_class.awaits_first_quota:
            result = Evaluator(objects, queue, eq_class, info).evaluate().result
            if blocks_strict_fifo(objects, eq_class, result):
                return info if result is not EvaluationResult.FITS or info.pending_reason else None
    return None


def _firsts(queue: ClusterQueueState) -> Iterator[WorkloadInfo]:
    """Yield the head, which is nearly always enough, and then the first of every class in order."""
    if head := queue.pending.head():
        yield head
        yield from sorted_in_turns(
            (eq_class.first for eq_class in queue.classes()), key=queue.sort_key
        )


def _head_before(
    objects: ClusterObjects, queue: ClusterQueueState, info: WorkloadInfo
) -> list[WorkloadInfo]:
    """Return the blocking head, as a list, if this Workload is behind it."""
    head = blocking_head(objects, queue)
    behind = head and head is not info and queue.sort_key(head) < queue.sort_key(info)
    return [head] if head and behind and not info.preemption else []


def _earmarked_for(objects: ClusterObjects, queue: ClusterQueueState) -> list[WorkloadInfo]:
    """Return the heads of the tree's other ClusterQueues for which a cycle earmarks quota."""
    found = []
    for other in yielding(queue.tree.pending_queues):
        earmarks = other.spec.strict_fifo and other.spec.reclaim_within_cohort != "Any"
        if other is queue or not (earmarks or other.preemptors):
            continue
        head = blocking_head(objects, other)
        if head and head.equivalence_class:
            evaluator = Evaluator(objects, other, head.equivalence_class, head)
            if head.preemption or evaluator.evaluate().result is EvaluationResult.NO_VICTIMS:
                found.append(head)
    return sorted(found, key=lambda info: info.workload.meta.key)
