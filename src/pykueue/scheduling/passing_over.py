"""Passing over the requeued Workloads that cannot start, with the result of evaluating them.

A release requeues every Workload of its tree that waits for one. Each cycle then takes one head
from each ClusterQueue, so a queue with 2,000 different requests would need 2,000 cycles, each with
a search for victims, to find that none can start.

A head is *out of reach* if `is_in_reach`, or an advance reservation, refuses every amount of its
trigger. Its evaluation would fail, so it is passed over: the queue's cursor moves on, and the class
stays inadmissible with the reason that it had. Two shortcuts are built on that, and neither changes
a decision.

- Within a cycle, such a head is not evaluated unless it could affect another nomination. It can if
  it earmarks quota, or has a place in the order that others depend on.
- After a cycle that changed nothing, `skip_cycles` skips the next cycles in which every new head is
  out of reach. All queues move on by the same number of heads, so the Workloads that can start meet
  the same rivals in the same cycle as they would have.

For example, after a release queue A has 3 heads out of reach and then one that is not, and B has
2,000 that are all out of reach. The first cycle passes over one head of each. Two more are skipped
in each. The next cycle evaluates A's fourth, which fails, and then B's other 1,996 are skipped.
"""

from collections.abc import Iterable
from functools import partial
from math import inf

from pykueue.api.settings import Settings
from pykueue.core.turns import yielding
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import FIRST, LAST_PLACE, Place, QueueRank, When
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.preemption.future import is_sure_to_delay
from pykueue.scheduling.preemption.protected import unmarked
from pykueue.scheduling.preemption.reach import is_in_reach
from pykueue.scheduling.preemption.search import SOME_DAY, Preemptor
from pykueue.scheduling.quota import FlavorResource


def is_out_of_reach(head: WorkloadInfo, queue: ClusterQueueState, objects: ClusterObjects) -> bool:
    """Say whether a head is a requeued one whose evaluation is sure to fail."""
    assert head.equivalence_class and head.rank
    when, amounts = head.equivalence_class.trigger
    if when is not When.ON_RELEASE or not amounts:
        return False
    in_reach = partial(_in_reach, queue, objects, head.rank)
    return not any(in_reach(fr, amount, head.rank.duration) for fr, amount in amounts)


def failed_head_matters(queue: ClusterQueueState, settings: Settings) -> bool:
    """Say whether a head of this queue that finds no victims can affect other queues' heads."""
    if queue.preemptors:
        return True  # They are processed after it, and so may lose their room to others.
    if queue.parent is None:
        return bool(queue.topology_flavors)  # It may earmark nodes.
    # Under fair sharing, a cohort below the root competes with its next nomination, even that one.
    is_in_tournament = bool(settings.fair_sharing) and queue.parent.parent is not None
    return queue.spec.reclaim_within_cohort != "Any" or is_in_tournament


def skip_cycles(queues: Iterable[ClusterQueueState], objects: ClusterObjects) -> None:
    """Pass over the heads of the cycles to come, up to the first that needs an evaluation.

    `queues` are all those whose head will be another in the next cycle. The last cycle must have
    changed nothing, so that the heads of the other queues would fare the same again.
    """
    stops: dict[ClusterQueueState, Place] = {}
    cycles = inf
    for queue in yielding(queues):
        stop = stops[queue] = _next_evaluation(queue, objects)
        if stop != LAST_PLACE:
            cycles = min(cycles, queue.pending.requeued_before(stop))
            if not cycles:
                return
    for queue, stop in yielding(stops.items()):
        if cycles < inf:
            stop = min(stop, queue.pending.place_after(int(cycles)))
        queue.pending.pass_over_before(stop)


def _next_evaluation(queue: ClusterQueueState, objects: ClusterObjects) -> Place:
    """Return the place of a ClusterQueue's next head that cannot be passed over."""
    stop = queue.pending.first_to_evaluate(partial(_in_reach, queue, objects))
    for preemptor in queue.preemptors:
        # A preemptor stops giving way when no head with a higher priority is left before it.
        if queue.pending.by_usage:
            return (-inf, stop[1])
        stop = min(stop, (0, (-preemptor.workload.priority,)))
    return stop


def _in_reach(
    queue: ClusterQueueState,
    objects: ClusterObjects,
    rank: QueueRank[WorkloadInfo],
    fr: FlavorResource,
    amount: int,
    duration: float,
) -> bool:
    settings = objects.settings
    fr, may_borrow = unmarked(fr)
    # A head that may become its queue's future preemptor has to be evaluated, too.
    future = queue.tree.future_preemptors.get(queue)
    later = 0 if future and future.info.rank and future.info.rank < rank else SOME_DAY
    # Where the order is not by age, a later head may be older, and so may evict more.
    is_by_age = rank.within_priority != FIRST and not queue.spec.annotations.shortest_first
    queued_at = rank.queued_at if is_by_age else -inf
    preemptor = Preemptor(queue, -rank.negated_priority, queued_at, may_borrow, later)
    if not is_in_reach(preemptor, fr, amount, settings):
        return False
    holds = objects.holds(queue, rank, duration)
    if holds and holds.held_in(fr, amount, preemptor.evictable_in_own_queue().get(fr, 0)):
        return False
    return not is_sure_to_delay(preemptor, fr, amount, settings)
