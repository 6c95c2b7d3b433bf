"""The objects on which the scheduler has failed, and the Workloads that must wait because of them.

After an exception, `scheduler_sync.py` rebuilds the scheduler with the culprit blocked or left out.
Leaving an object out is not harmless: the quota or the nodes that it uses would look free, and be
given away. This module works out what must wait so that nothing is overbooked.

- A Workload that is only blocked hides nothing. Those behind it in the queue go on.
- If a ClusterQueue, a Cohort or a Workload with quota is left out, usage in its cohort tree is
  unknown. Every Workload of that tree is blocked.
- If that Workload has a topology assignment, the usage of nodes is unknown too. Then every tree
  that uses a flavor with a topology is blocked, and no Workload with quota gets other nodes.
- If a Node or a bound Pod is left out, that node is hidden. Nothing more is placed on it, but it
  does not count as failed, so what runs there stays.
- Once ten Workloads of a LocalQueue are in quarantine, all of its Workloads without quota are left
  out or blocked like them. This limits the cost, as each failure takes a rebuild.

For example, ClusterQueues `a` and `b` share a cohort, and `c` has none. The scheduler raises when
it is given an admitted Workload of `a`. That Workload is left out, so `a` seems to have unused
quota, which `b` might borrow. Therefore `a` and `b` admit nothing, while `c` goes on as usual.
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
from pykueue.core.turns import yielding
from pykueue.core.view import ObjectId, View
from pykueue.scheduling.topology.node_usage import hostname

MAX_FAILURES_PER_LOCAL_QUEUE = 10

# The kind and name of the Cohort at the top of a tree, or of a ClusterQueue that has no cohort.
_Root: TypeAlias = tuple[AnyKind, str]


class QuarantineEntry(NamedTuple):
    """Why an object is in quarantine, and to what degree."""

    message: str
    left_out: bool  # If false, the scheduler is given the Workload, but as blocked.


class Quarantine:
    """The culprits, which `SchedulerSync` keeps in `objects`, and what follows from them."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.objects: dict[ObjectId, QuarantineEntry] = {}
        self._local_queues: dict[Key, QuarantineEntry] = {}
        self._trees: dict[_Root, QuarantineEntry] = {}
        self._nodes: set[Key] = set()
        self.hidden_hosts: set[str] = set()  # the hostname labels of `_nodes`
        self.hides_placed_pods = False  # If true, any node may be fuller than it seems.

    def leaves_out(self, object_id: ObjectId) -> bool:
        """Return whether an object other than a Workload is to be kept from the scheduler."""
        kind, key = object_id
        return object_id in self.objects or (kind is NODE and key in self._nodes)

    def of_workload(self, workload: Workload) -> QuarantineEntry | None:
        """Return the entry that affects a Workload: its own, its LocalQueue's or its tree's."""
        if not self.objects:
            return None
        if own := self.objects.get((WORKLOAD, workload.meta.key)):
            return own
        if not workload.has_quota_reservation and workload.local_queue in self._local_queues:
            return self._local_queues[workload.local_queue]
        return self._trees.get(self._root_of_workload(workload)) if self._trees else None

    def update_affected(self, decisions: Mapping[str, Decision]) -> None:
        """Work out which LocalQueues, cohort trees and nodes the culprits affect.

        `decisions` are the assumed ones, by Workload UID. Their admissions count like stored ones.
        """
        self._local_queues, self._trees, self._nodes = {}, {}, set()
        self.hides_placed_pods = False
        failures: Counter[Key] = Counter()
        for (kind, key), failure in yielding(self.objects.items()):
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
        """Return the trees that could be overbooked if an admission were not counted."""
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
        """Return the root above a ClusterQueue or a Cohort, from the store and not the scheduler.

        In a cycle of cohorts, this is the first cohort that is reached twice.
        """
        visited = set()
        while (kind, name) not in visited:
            visited.add((kind, name))
            record = self._view.get(kind, ("", name))
            if parent := record and (record.parent if kind is COHORT else record.spec.cohort):
                kind, name = COHORT, parent
        return kind, name


def _is_placed(admission: Admission) -> bool:
    return any(each.topology for each in admission.assignments)
