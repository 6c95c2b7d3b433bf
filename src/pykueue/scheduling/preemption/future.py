"""Keeps a Workload that waits for its victims' min-run-time from waiting for ever.

Without protection, a preemptor loses nothing if others take free room, since it can evict them too.
With protection, each of them would begin a min-run-time of its own. A steady stream of short jobs
would then keep a lender from its own quota, or urgent work from its queue, for good.

So the first such Workload of each ClusterQueue is its *future preemptor*. It remembers the victims
that it can evict soonest. Another Workload is turned down if all of these are true:

- It would be protected once it had quota.
- The future preemptor would not fit beside it, even with those victims gone.
- The future preemptor would have the right to evict it, but for that protection.

Everything else goes on as usual, in the future preemptor's own queue too. A future preemptor is
evaluated again at every release, and is one no longer as soon as it can preempt, or could not even
later. So no Workload is turned down for longer than some min-run-time lasts.

For example, B has a min-run-time of 30m, and at 10:00 borrows 4 of A's 8 GPUs. At 10:05 A wants all
8. B's next job may not borrow the other 4, and at 10:30 A preempts the first.
"""

from collections.abc import Callable, Collection

from pykueue.api.settings import Settings
from pykueue.core.turns import yield_point
from pykueue.scheduling.cache.state import FuturePreemptor, add_amounts
from pykueue.scheduling.preemption.classic import may_evict_fellows_below
from pykueue.scheduling.preemption.search import Preemptor, remove
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.trial import Trial


def delayed_by(
    newcomer: Preemptor,
    frs: Collection[FlavorResource],
    settings: Settings,
    nodes: TopologyCache | None,
    is_other: Callable[[FuturePreemptor], bool] = lambda _: True,
) -> FuturePreemptor | None:
    """Return a future preemptor that a protected Workload would delay, if there is one.

    The caller has charged the newcomer in a trial, and `frs` is what it uses. Without `nodes`, only
    quota counts.
    """
    for future in newcomer.queue.tree.future_preemptors.values():
        yield_point()
        if not (shared := [fr for fr in frs if fr in future.usage]) or not is_other(future):
            continue
        with Trial() as trial:
            for victim in future.victims:
                reservation = victim.reservation.info.reservation
                if reservation and not reservation.removed_in_trial:
                    remove(trial, reservation, nodes)
            may_evict = _may_evict(future, newcomer, shared, settings)
            if may_evict and not future.fits(nodes is not None):
                return future
    return None


def is_sure_to_delay(
    newcomer: Preemptor, fr: FlavorResource, amount: int, settings: Settings
) -> bool:
    """Say whether a Workload that takes this amount is turned down, whomever it evicts.

    Like `is_in_reach`, this errs on one side only, and holds for larger amounts and later Workloads
    too.
    """
    queue = newcomer.queue
    would_be_protected = queue.spec.annotations.min_run_time or not newcomer.may_borrow
    if not (queue.tree.future_preemptors and would_be_protected and amount):
        return False
    change = {fr: amount}
    add_amounts(change, newcomer.evictable_in_own_queue(), -1)
    with Trial() as trial:
        trial.apply(queue.charge, change)
        return delayed_by(newcomer, [fr], settings, nodes=None) is not None


def is_kept_out(obstacles: Collection[Obstacle]) -> bool:
    """Say whether a Workload could start, but for the room that a future preemptor needs."""
    return any(each.cause is Cause.KEPT_FOR_PREEMPTOR for each in obstacles)


def _may_evict(
    future: FuturePreemptor,
    newcomer: Preemptor,
    shared: Collection[FlavorResource],
    settings: Settings,
) -> bool:
    """Say whether a future preemptor's policies would let it evict a Workload that is charged."""
    queue, priority, spec = future.queue, future.info.workload.priority, future.queue.spec
    is_lower = newcomer.priority < priority
    if newcomer.queue is queue:
        is_newer = newcomer.priority == priority and newcomer.queued_at > future.queued_at
        if spec.within_cluster_queue == "LowerOrNewerEqualPriority":
            return is_lower or is_newer
        return is_lower and spec.within_cluster_queue == "LowerPriority"
    if spec.reclaim_within_cohort == "Never" or not (
        is_lower or spec.reclaim_within_cohort == "Any"
    ):
        return False
    own_path = list(queue.path())
    theirs = [node for node in newcomer.queue.path() if node not in own_path]
    ours = own_path[: own_path.index(theirs[-1].parent or queue)]
    if not all(node.borrows_any(shared) for node in theirs):
        return False
    with Trial() as trial:
        trial.apply(queue.charge, future.usage)
        if not all(node.borrows_any(future.usage) for node in ours):
            return True  # It reclaims quota of its own queue, or of a cohort on its side.
        if settings.fair_sharing:
            return ours[-1].share() < theirs[-1].share()
    return newcomer.priority < may_evict_fellows_below(Preemptor(queue, priority, future.queued_at))
