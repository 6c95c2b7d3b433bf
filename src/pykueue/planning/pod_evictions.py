"""Fakes of what takes pods off nodes: `kubectl drain`, and Kubernetes' eviction for taints.

These only remove pods, and let the engine draw the consequences. It replaces a node, or evicts the
Workload and admits it again, as it would in the cluster.

The order matters, since the manager replaces one failed node of a Workload, and evicts it for two.
`kubectl drain` cordons all its nodes and then empties them one after another, so a job may be moved
node by node. A taint takes the pods off all its nodes at once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from pykueue.api.kinds import NODE
from pykueue.api.objects import Obj, merged
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import tolerates
from pykueue.planning import fake_controllers
from pykueue.planning.in_memory_cluster import InMemoryCluster
from pykueue.planning.occupants import Occupant, Occupants


@dataclass
class Loss:
    """The pods that one Workload has on the nodes that are emptied."""

    workload: Workload  # as it was before
    taint: str | None  # the key of the taint that removes them, or None for a drain
    after_seconds: float  # for how long they tolerate that taint
    is_guess: bool  # it is not known that its pods are there
    is_bare: bool = False  # its pods have no controller
    pods_by_node: Counter[str] = field(default_factory=Counter)
    job_failure: str | None = None  # the setting for which its Job fails

    @property
    def pods(self) -> int:
        return self.pods_by_node.total()


class PodEvictions:
    """Removes pods from a copy, and notes whose they were. `run` brings the copy to rest."""

    def __init__(
        self, cluster: InMemoryCluster, occupants: Occupants, run: Callable[[], None]
    ) -> None:
        self._cluster, self._occupants, self._run = cluster, occupants, run
        self.losses: dict[str, Loss] = {}  # by the Workload's UID
        self.unqueued: list[Pod] = []  # the removed pods that were in no queue
        self.drained: list[Pod] = []  # all the pods that a drain is to remove
        self.is_guesswork = False  # pods were removed while the nodes of some were a guess

    def drain(self, chosen: Sequence[str]) -> None:
        """Cordon these nodes, and then empty them in order."""
        api = self._cluster.api
        self._occupants.add_stand_ins()
        by_node = self._occupants.by_node()
        self._note_guesses(by_node)
        leaving = [[o for o in by_node[name] if not o.belongs_to_node] for name in chosen]
        for name, occupants in zip(chosen, leaving, strict=True):
            cordoned = merged(api.objects[NODE]["", name], {"spec": {"unschedulable": True}})
            api.put(NODE, cordoned, self._cluster.now)
            for each in occupants:
                self._note(each, None, 0)
                self.drained += self._pods_of(each)
        self._run()
        for occupants in leaving:
            self._remove(occupants)

    def evict_for_taints(self, before: Iterable[Node]) -> None:
        """Remove the pods that new NoExecute taints of these nodes would, at once or in time."""
        store, tainted = self._cluster.engine.store, {}
        for old in before:
            new = store.get(NODE, old.meta.key) or old
            had = set(map(_identity, old.taints))
            added = (each for each in new.taints if _identity(each) not in had)
            if taints := [each for each in added if each["effect"] == "NoExecute"]:
                tainted[old.meta.name] = taints
        if not tainted:
            return
        by_node, leaving = self._occupants.by_node(), []
        self._note_guesses(by_node)
        for name, taints in tainted.items():
            for each in by_node[name]:
                seconds, key = min((_patience(each.tolerations, t), t["key"]) for t in taints)
                if seconds < inf:
                    self._note(each, key, seconds)
                    leaving.append(each)
        self._remove(leaving)

    def _note_guesses(self, by_node: Mapping[str, list[Occupant]]) -> None:
        self.is_guesswork |= any(each.is_guess for here in by_node.values() for each in here)

    def _note(self, occupant: Occupant, taint: str | None, seconds: float) -> None:
        if workload := occupant.workload:
            loss = Loss(workload, taint, seconds, occupant.is_guess)
            loss = self.losses.setdefault(workload.meta.uid, loss)
            loss.after_seconds = min(loss.after_seconds, seconds)
            if workload.meta.is_owned_by_a_pod:
                loss.is_bare |= any(not pod.meta.controller for pod in self._pods_of(occupant))
            loss.pods_by_node[occupant.place.node] += occupant.place.pods
        elif not occupant.belongs_to_node:
            self.unqueued.append(occupant.pod)

    def _remove(self, occupants: Iterable[Occupant]) -> None:
        """Remove those of the pods that are still there, and let the copy come to rest."""
        cluster, present = self._cluster, list(filter(self._occupants.is_present, occupants))
        lost: Counter[str] = Counter()
        for each in present:
            if each.is_stand_in:
                self._occupants.remove_stand_in(each)
            for pod in self._pods_of(each):
                fake_controllers.remove_pod(cluster, pod)
            if each.workload:
                lost[each.workload.meta.uid] += each.place.pods
        for uid, pods in lost.items():
            loss = self.losses[uid]
            loss.job_failure = fake_controllers.count_failed_pods(cluster, loss.workload, pods)
        if present:
            self._run()

    def _pods_of(self, occupant: Occupant) -> list[Pod]:
        """Return an occupant's pod objects. A stand-in has those made in the copy, if any."""
        if not (occupant.is_stand_in and occupant.workload):
            return [occupant.pod]
        pods = self._cluster.engine.scheduler_sync.live_pods.pods(occupant.workload.meta.key)
        pinned = occupant.pod.placement["nodeSelector"].items()
        here_first = sorted(
            pods, key=lambda pod: pinned.isdisjoint(pod.placement.get("nodeSelector", {}).items())
        )
        return here_first[: occupant.place.pods]


def _identity(taint: Obj) -> tuple[str, str, str]:
    return taint["key"], taint.get("value", ""), taint["effect"]


def _patience(tolerations: Sequence[Obj], taint: Obj) -> float:
    """Return for how many seconds a pod stays on a node with a NoExecute taint.

    Kubernetes goes by the first toleration that matches.
    """
    toleration = next((each for each in tolerations if tolerates(each, taint)), None)
    seconds = 0 if toleration is None else toleration.get("tolerationSeconds")
    return inf if seconds is None else max(0, seconds)
