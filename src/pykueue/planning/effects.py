"""The result of a plan, as `pykueue plan` prints it."""

from typing import NamedTuple

from pykueue.api.objects import Obj, without_blanks


class Disruption(NamedTuple):
    """What becomes of running work whose pods a drain or a taint removes."""

    lost_pods: int
    nodes: tuple[str, ...]  # from which they are removed
    keeps_quota: bool = False
    starts_again: bool = False  # at once, with all its pods
    new_nodes: tuple[str, ...] = ()

    def to_obj(self) -> Obj:
        return {
            "lostPods": self.lost_pods,
            "nodes": list(self.nodes),
            "keepsQuota": self.keeps_quota,
            "startsAgain": self.starts_again,
            "newNodes": list(self.new_nodes),
        }


class Effect(NamedTuple):
    """What happens to one Workload, or to a job that has none."""

    namespace: str
    job: str  # as kubectl names it
    cluster_queue: str | None
    reason: str  # a few words for the user
    workload: str | None = None  # the Workload's name, if it exists in the real cluster
    unschedulable_pods: int = 0  # how many of its admitted pods would find no node
    disruption: Disruption | None = None
    awaits_autoscaler: bool = False  # It would have quota, and start only once it is given nodes.

    def to_obj(self) -> Obj:
        fields = {
            "namespace": self.namespace,
            "object": self.job,
            "clusterQueue": self.cluster_queue,
            "reason": self.reason,
            "workload": self.workload,
            "unschedulablePods": self.unschedulable_pods or None,
            "awaitsAutoscaler": self.awaits_autoscaler or None,
        }
        return without_blanks(fields) | (self.disruption.to_obj() if self.disruption else {})


class Forecast(NamedTuple):
    """The fields are the keys of `pykueue plan -o json`."""

    starts: list[Effect]  # work that gets quota, or more of it
    evicts: list[Effect]  # running work that is stopped, or loses pods
    borrows: list[Effect]  # work that newly runs beyond its queue's nominal quota
    strands: list[Effect]  # work for which `why` newly says NEVER
    waits: list[Effect]  # new work, or growth, that could start later
    warnings: list[str]
    drains: list[str]  # the nodes that are drained

    def effects(self) -> dict[str, list[Effect]]:
        """Return the lists of effects by name, in the order in which they are shown."""
        return {
            "starts": self.starts,
            "evicts": self.evicts,
            "borrows": self.borrows,
            "strands": self.strands,
            "waits": self.waits,
        }

    def to_obj(self) -> Obj:
        lists = {
            name: [effect.to_obj() for effect in found] for name, found in self.effects().items()
        }
        return lists | {"warnings": self.warnings, "drains": self.drains}
