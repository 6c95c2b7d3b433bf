"""Writes the scheduler's reports into the status of ClusterQueues, LocalQueues and Cohorts."""

from collections.abc import Hashable, Iterator
from typing import cast

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.controllers.queue_status import cluster_queue_status, cohort_status, local_queue_status
from pykueue.controllers.scheduler_sync import SchedulerSync
from pykueue.core.reconciler import Plan
from pykueue.core.view import Index, View
from pykueue.scheduling.scheduler import Scheduler

LOCAL_QUEUES_BY_CLUSTER_QUEUE = Index(LOCAL_QUEUE, lambda queue: [queue.cluster_queue])


class QueueReconciler:
    """Reconciles the status of a queue or a cohort. A key is a kind and an object's key.

    `affected` covers only edits of the objects themselves. When counts or usage change, the
    scheduler says so, and the engine enqueues the key.
    """

    kinds = (CLUSTER_QUEUE, LOCAL_QUEUE, COHORT)

    def __init__(self, scheduler: Scheduler, sync: SchedulerSync) -> None:
        self._scheduler, self._sync = scheduler, sync

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterator[Hashable]:
        """Yield the changed object and, for an edited ClusterQueue, its LocalQueues.

        The status of a LocalQueue lists the flavors of its ClusterQueue.
        """
        if new:
            yield kind, new.meta.key
        edited = not (old and new) or old.meta.generation != new.meta.generation
        if kind is CLUSTER_QUEUE and edited and (queue := new or old):
            for local_queue in view.find(LOCAL_QUEUES_BY_CLUSTER_QUEUE, queue.meta.name):
                yield LOCAL_QUEUE, local_queue.meta.key

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        kind, object_key = cast(tuple[AnyKind, Key], key)
        record, scheduler = view.get(kind, object_key), self._scheduler
        if record is None or not self._sync.is_consistent:
            return Plan()
        if kind is CLUSTER_QUEUE:
            return cluster_queue_status(record, scheduler.cluster_queue_report(object_key[1]), now)
        if kind is LOCAL_QUEUE:
            cluster_queue = view.get(CLUSTER_QUEUE, ("", record.cluster_queue))
            return local_queue_status(
                record, cluster_queue, scheduler.local_queue_report(object_key), now
            )
        return cohort_status(record, scheduler.cohort_report(object_key[1]).weighted_share)
