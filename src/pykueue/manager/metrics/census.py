"""What a scrape learns from one pass over the Workloads, which is made while the engine goes on."""

from collections import Counter, defaultdict

from pykueue.api.objects import Key
from pykueue.api.records.workload import Workload
from pykueue.core.turns import ITEMS_AT_A_TIME, yield_point
from pykueue.core.view import View
from pykueue.manager.metrics.families import LabelValues
from pykueue.manager.metrics.transitions import cluster_queue_of


class Census:
    """Takes the Workloads as they are when it is made. The counts are empty until `count` runs."""

    def __init__(self, workloads: list[Workload], view: View) -> None:
        self._workloads, self._view = workloads, view
        self.finished: Counter[str | Key] = Counter()  # by ClusterQueue and by LocalQueue
        self.awaiting_checks: Counter[str] = Counter()  # by ClusterQueue
        # Those that the manager deactivated, by ClusterQueue, namespace and cause.
        self.stopped: Counter[LabelValues] = Counter()
        # The priority classes of the Workloads that are not finished, by LocalQueue.
        self.priority_classes: defaultdict[Key, set[str]] = defaultdict(set)

    def count(self) -> None:
        """Count the Workloads, and let go of each, since the store may have a newer version."""
        while self._workloads:
            yield_point()
            for workload in self._workloads[-ITEMS_AT_A_TIME:]:
                self._add(workload)
            del self._workloads[-ITEMS_AT_A_TIME:]

    def _add(self, workload: Workload) -> None:
        if workload.is_superseded:  # Its job has not finished, or is counted by its last slice.
            return
        if workload.is_finished:
            self.finished[cluster_queue_of(workload, self._view)] += 1
            self.finished[workload.local_queue] += 1
            return
        if workload.priority_class:
            self.priority_classes[workload.local_queue].add(workload.priority_class.name)
        if not workload.active:
            if (eviction := workload.eviction) and eviction.deactivation_cause:
                queue = cluster_queue_of(workload, self._view)
                self.stopped[queue, workload.meta.namespace, eviction.deactivation_cause] += 1
        elif workload.checks and workload.admission and _awaits_checks(workload):
            self.awaiting_checks[workload.admission.cluster_queue] += 1


def _awaits_checks(workload: Workload) -> bool:
    is_waiting = not (workload.is_admitted or workload.must_release_quota)
    return is_waiting and any(check.state != "Ready" for check in workload.checks)
