"""By when the first Workload of a ClusterQueue is sure to start, given the others' time limits.

It is easy to find when running work will have left enough room. That is a start time only if no
later Workload can take the room first, which is so in two cases:

- The queue is StrictFIFO. Then nothing passes its head, and the room adds up as it comes free.
- One running Workload frees by itself all that is needed. Later ones may take whatever else is or
  comes free, but when that one ends, the first in the queue is evaluated first.

In neither case may another ClusterQueue be able to use the same quota or nodes, since it does not
wait for this one. Nor may the order of the queue change with usage, or `blockAdmission` let a later
job hold it up. Under ShortestFirst a shorter job may come and go first, unless this one has the
reservation. And no other may have waited longer, since that one can get the reservation.

A reservation has a start of its own (`backfill/`). It knows only Kueue's time limits, so this
module still gives a time where an `activeDeadlineSeconds` ends the work in the way.

For example, a BestEffortFIFO queue of 8 GPUs runs two jobs of 4, and a job of 8 waits. It gets no
time: when the first ends, a new job of 4 may start, and so on for ever. A job of 4 would get one.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from pykueue.api.records.pod_spec import placement
from pykueue.api.records.workload import Workload
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.scheduling.backfill.conditions import older_in_queue
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, WorkloadInfo
from pykueue.scheduling.evaluator import EvaluationMode, Evaluator
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.topology.constraints import has_inter_pod_rules
from pykueue.scheduling.trial import Trial

EndsAt: TypeAlias = Callable[[Workload], float | None]
"""When a Workload will have released its quota at the latest, or None if it may run for ever."""


class LatestStart(NamedTuple):
    """A start time, and the Workload whose end gives it."""

    moment: float
    after: Workload


def latest_start(
    objects: ClusterObjects,
    hierarchy: Hierarchy,
    queue: ClusterQueueState,
    info: WorkloadInfo,
    ends_at: EndsAt,
) -> LatestStart | None:
    """Return the start time of a ClusterQueue's first Workload, or None if it may be overtaken."""
    assert info.equivalence_class
    pods_ready = objects.settings.pods_ready
    if (
        (pods_ready and pods_ready.block_admission)
        or (queue.pending.by_usage and len(queue.local_queues) > 1)
        or _has_rivals(hierarchy, queue)
        or (queue.spec.annotations.shortest_first and not info.reserved_in)
        or (queue in queue.tree.reserving_queues and any(older_in_queue(objects, queue, info)))
    ):
        return None
    base = info.base
    running = [r.reservation for r in yielding(queue.reservations) if r.reservation is not base]
    if not queue.spec.strict_fifo:
        running = [each for each in yielding(running) if _may_stand_in_for(each, info)]
    ends = ((ends_at(each.info.workload), each) for each in yielding(running))
    timed = sorted_in_turns((pair for pair in ends if pair[0] is not None), key=itemgetter(0))
    # Without a rank it meets no reservation. Any of its own queue has a lower priority, or is its.
    evaluator = Evaluator(objects, queue, info.equivalence_class, replace(info, rank=None))

    def fits() -> bool:
        return evaluator.evaluate(EvaluationMode.NO_PREEMPTION).is_feasible

    in_order = [reservation for _, reservation in timed]
    search = _fits_without_first if queue.spec.strict_fifo else _fits_in_place_of
    index = search(objects, in_order, fits)
    if index == len(timed):
        return None
    moment, last = timed[index]
    assert moment is not None
    if base and (base_ends_at := ends_at(base.info.workload)) and base_ends_at <= moment:
        return None  # There may be nothing left to grow by then.
    return LatestStart(moment, last.info.workload)


def _has_rivals(hierarchy: Hierarchy, queue: ClusterQueueState) -> bool:
    """Say whether another ClusterQueue could take quota or nodes that this one's work frees."""
    if queue.topology_flavors and len(hierarchy.topology_queues) > 1:
        return True
    others = (n for n in queue.root().subtree() if n.kind == queue.kind and n is not queue)
    return any(not queue.quotas.keys().isdisjoint(other.quotas) for other in yielding(others))


def _may_stand_in_for(running: Reservation, info: WorkloadInfo) -> bool:
    """Say whether a pending Workload's pods are sure to fit on a running one's nodes, if any."""
    workload, admission = running.info.workload, running.info.workload.admission
    if admission is None or len(workload.pod_sets) != len(admission.assignments):
        return False
    if not any(each.topology for each in admission.assignments):
        return not running.queue.topology_flavors
    if running.info.replaces:
        return False  # It frees only the nodes that it has added.
    theirs = zip(workload.pod_sets, running.info.demand, admission.assignments, strict=True)
    ours = zip(info.workload.pod_sets, info.demand, strict=True)
    return len(workload.pod_sets) == len(info.demand) and all(
        pod_set.count <= min(other.count, assignment.count)
        and all(n <= their_demand.placed.get(name, 0) for name, n in demand.placed.items())
        and pod_set.topology_request == other.topology_request
        and placement(pod_set.scheduling_spec) == placement(other.scheduling_spec)
        and not has_inter_pod_rules(pod_set)
        for (pod_set, demand), (other, their_demand, assignment) in zip(ours, theirs, strict=True)
    )


def _fits_in_place_of(
    objects: ClusterObjects, running: Sequence[Reservation], fits: Callable[[], bool]
) -> int:
    """Return the index of the first whose room is enough by itself, or else the length."""
    with Trial() as trial:
        for queue in (each.queue for each in running[:1]):
            trial.apply(queue.charge, {fr: queue.available(fr) for fr in queue.quotas})
        all_taken = trial.savepoint()
        for index, reservation in enumerate(yielding(running)):
            remove(trial, reservation, objects.nodes)
            if fits():
                return index
            trial.roll_back(all_taken)
    return len(running)


def _fits_without_first(
    objects: ClusterObjects, running: Sequence[Reservation], fits: Callable[[], bool]
) -> int:
    """Return the index of the one after whose end there is enough room, or else the length."""
    savepoints: list[int] = []  # one before each Workload that is taken away

    def fits_after(index: int) -> bool:
        """Have exactly the first few gone, and change only what differs from before."""
        for reservation in yielding(running[len(savepoints) : index + 1]):
            savepoints.append(trial.savepoint())
            remove(trial, reservation, objects.nodes)
        while len(savepoints) > index + 1:
            yield_point()
            trial.roll_back(savepoints.pop())
        return fits()

    with Trial() as trial:
        return bisect_left(range(len(running)), True, key=fits_after)
