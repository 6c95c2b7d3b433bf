"""Why a Workload waits, with today's figures. It is judged afresh, by the scheduler's own judge."""

from collections.abc import Iterator

from pykueue.scheduling.backlog import Aim, Lane
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.judge import Judge, Outcome, Outlook
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.state import Entry, Queue


def explain(catalog: Catalog, entry: Entry, lane: Lane, unready: list[Entry]) -> Explanation:
    local, queue = lane.local, lane.local.queue
    if local.obstacle or queue is None:
        assert local.obstacle
        name = local.record.cluster_queue if local.record else None
        return Explanation(name, (local.obstacle,), could_ever_fit=False)
    judge = Judge(catalog, queue, lane, entry)
    at_best = judge.verdict(Outlook.EMPTY)
    if not at_best.is_viable:
        limited = tuple(_with_limit(queue, each) for each in at_best.choice.obstacles)
        return Explanation(queue.name, limited, could_ever_fit=False, asks=lane.asks)
    verdict = judge.verdict()
    obstacles = [_with_limit(queue, each) for each in verdict.choice.obstacles]
    plan = entry.claim.verdict if entry.claim else verdict
    victims = [each.holding.entry for each in plan.victims if each.holding.entry.holding]
    ahead = _head_before(catalog, queue, entry)
    if ahead:
        obstacles.insert(0, Obstacle(Cause.BEHIND, queue.name))
    elif entry.claim and victims:
        obstacles.insert(0, Obstacle(Cause.PREEMPTING, str(len(victims))))
    elif verdict.outcome is Outcome.FITS and unready and not lane.grows:
        ahead = unready
        obstacles.append(Obstacle(Cause.PODS_NOT_READY))
    elif verdict.is_viable and (ahead := _promised_to(catalog, queue)):
        obstacles.insert(0, Obstacle(Cause.PROMISED))
    return Explanation(
        queue.name,
        tuple(obstacles),
        could_ever_fit=True,
        asks=lane.asks,
        victims=tuple(each.workload for each in victims),
        ahead=tuple(each.workload for each in ahead),
    )


def _with_limit(queue: Queue, obstacle: Obstacle) -> Obstacle:
    if obstacle.cause not in (Cause.QUOTA, Cause.TOO_BIG):
        return obstacle
    slot, when_empty = (obstacle.flavor, obstacle.resource), obstacle.cause is Cause.TOO_BIG
    return obstacle._replace(limit=queue.binding_limit(slot, obstacle.asked, when_empty))


def stuck_head(catalog: Catalog, queue: Queue) -> Entry | None:
    """The Workload that keeps the rest of its queue from being judged."""
    if queue.claimants:
        return min(queue.claimants, key=queue.order)
    if not queue.spec.strict_fifo:
        head = queue.backlog.head(queue.available)
        return head if head and head.wait and head.wait.reason != "Waiting" else None
    # Judged here and now, because a replica that does not lead has run no cycle.
    for entry in _firsts(queue):
        if entry.lane and entry.lane.aim is Aim.START:
            outcome = Judge(catalog, queue, entry.lane, entry).verdict().outcome
            if outcome is not Outcome.UNFIT:
                return entry if outcome is not Outcome.FITS or entry.wait else None
    return None


def _firsts(queue: Queue) -> Iterator[Entry]:
    """The head, which nearly always settles it, and only then the first of every lane in order."""
    if head := queue.backlog.head(queue.available):
        yield head
        yield from sorted((lane.first for lane in queue.lanes()), key=queue.order)


def _head_before(catalog: Catalog, queue: Queue, entry: Entry) -> list[Entry]:
    head = stuck_head(catalog, queue)
    behind = head and head is not entry and queue.order(head) < queue.order(entry)
    return [head] if head and behind and not entry.claim else []


def _promised_to(catalog: Catalog, queue: Queue) -> list[Entry]:
    """The heads of the other queues in its tree for which room is held."""
    found = []
    for other in queue.tree.waiting:
        holds = other.spec.strict_fifo and other.spec.reclaim_within_cohort != "Any"
        head = stuck_head(catalog, other) if holds or other.claimants else None
        if head and head.lane and other is not queue:
            outcome = Judge(catalog, other, head.lane, head).verdict().outcome
            found += [head] if head.claim or outcome is Outcome.ENTITLED else []
    return sorted(found, key=lambda entry: entry.workload.meta.key)
