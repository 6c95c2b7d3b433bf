"""The objects on which the scheduler has failed, and the work that must wait because of them.

As little as is safe is kept from the scheduler:

- A Workload that could not be judged waits, and those behind it go on.
- An object that could not even be taken in is left out, as if it did not exist.
- If that is a ClusterQueue, a Cohort or a Workload with quota, some usage is now unknown. Then
  nothing is admitted in its tree of cohorts, nor in one that may place pods on the same nodes,
  and no admitted Workload gets other nodes.
- If it is a Node, or a Pod on one, nothing more is placed on that node, and what runs there stays.
- After many failures in one LocalQueue, its other Workloads wait too, since each failure costs a
  rebuild of the scheduler.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api.kinds import (
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    NODE,
    RESOURCE_FLAVOR,
    WORKLOAD,
    AnyKind,
)
from pykueue.api.objects import Key
from pykueue.api.records.admission import Admission
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.core.decisions import Amend, Decision, Reserve
from pykueue.core.view import ObjectId, View
from pykueue.scheduling.topology.node_usage import hostname

MAX_FAILURES_PER_LOCAL_QUEUE = 10

# The kind and name of the Cohort at the top of a tree, or of a ClusterQueue that has no cohort.
_Root: TypeAlias = tuple[AnyKind, str]


class QuarantineEntry(NamedTuple):
    message: str
    left_out: bool  # the scheduler must not even be shown the object


class Quarantine:
    def __init__(self, view: View) -> None:
        self._view = view
        self.objects: dict[ObjectId, QuarantineEntry] = {}
        self._local_queues: dict[Key, QuarantineEntry] = {}
        self._trees: dict[_Root, QuarantineEntry] = {}  # by their top
        self._nodes: set[Key] = set()
        self.hidden_hosts: set[str] = set()  # the hostname labels of those nodes
        self.hides_placed_pods = False  # any node may be fuller than it seems

    def leaves_out(self, object_id: ObjectId) -> bool:
        """For any kind but Workloads."""
        kind, key = object_id
        return object_id in self.objects or (kind is NODE and key in self._nodes)

    def of_workload(self, workload: Workload) -> QuarantineEntry | None:
        if not self.objects:
            return None
        if own := self.objects.get((WORKLOAD, workload.meta.key)):
            return own
        if not workload.has_quota_reservation and workload.local_queue in self._local_queues:
            return self._local_queues[workload.local_queue]
        return self._trees.get(self._root_of_workload(workload)) if self._trees else None

    def update_affected(self, decisions: Mapping[str, Decision]) -> None:
        """Find who else must wait. `decisions` are those not yet settled, by UID."""
        self._local_queues, self._trees, self._nodes = {}, {}, set()
        self.hides_placed_pods = False
        failures: Counter[Key] = Counter()
        for (kind, key), failure in self.objects.items():
            record, for_others = self._view.get(kind, key), failure._replace(left_out=False)
            if isinstance(record, Workload):
                failures[record.local_queue] += 1
                if failures[record.local_queue] >= MAX_FAILURES_PER_LOCAL_QUEUE:
                    self._local_queues[record.local_queue] = failure
                decision = decisions.get(record.meta.uid)
                decided = decision.admission if isinstance(decision, Reserve | Amend) else None
                for admission in filter(None, (record.admission, decided)):
                    if failure.left_out and not record.is_finished:
                        self._trees |= dict.fromkeys(self._roots_affected_by(admission), for_others)
                        self.hides_placed_pods |= _is_placed(admission)
            elif kind in (CLUSTER_QUEUE, COHORT):
                self._trees[self._root_of(kind, key[1])] = for_others
            elif kind is NODE:
                self._nodes.add(key)
            elif isinstance(record, Pod) and record.node:
                self._nodes.add(("", record.node))
        nodes = filter(None, (self._view.get(NODE, key) for key in self._nodes))
        self.hidden_hosts = set(map(hostname, nodes))

    def _roots_affected_by(self, admission: Admission) -> set[_Root]:
        queues = {admission.cluster_queue}
        if _is_placed(admission):
            tas_flavors = {
                each.meta.name for each in self._view.all(RESOURCE_FLAVOR) if each.topology
            }
            all_queues = self._view.all(CLUSTER_QUEUE)
            queues |= {
                q.meta.name for q in all_queues if not tas_flavors.isdisjoint(q.spec.flavors)
            }
        return {self._root_of(CLUSTER_QUEUE, name) for name in queues}

    def _root_of_workload(self, workload: Workload) -> _Root:
        if workload.admission:
            return self._root_of(CLUSTER_QUEUE, workload.admission.cluster_queue)
        local_queue = self._view.get(LOCAL_QUEUE, workload.local_queue)
        return self._root_of(CLUSTER_QUEUE, local_queue.cluster_queue if local_queue else "")

    def _root_of(self, kind: AnyKind, name: str) -> _Root:
        visited = set()
        while (kind, name) not in visited:
            visited.add((kind, name))
            record = self._view.get(kind, ("", name))
            if parent := record and (record.parent if kind is COHORT else record.spec.cohort):
                kind, name = COHORT, parent
        return kind, name


def _is_placed(admission: Admission) -> bool:
    return any(each.topology for each in admission.assignments)
