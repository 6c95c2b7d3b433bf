"""The scheduler as the engine sees it: fed every change, in any order, and asked for decisions.

A decision counts from the moment it is made until `settled` is called for its Workload. From then
on only the latest record counts, so a decision that was never written is simply made again.
"""

from collections.abc import Callable, Container
from itertools import chain
from math import inf
from typing import Any

from pykueue.api import kinds
from pykueue.api.decisions import Decision, QueueReport, Wait
from pykueue.api.demand import PodDemand
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.scheduling import reports
from pykueue.scheduling.agenda import Agenda
from pykueue.scheduling.backlog import Aim
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.cycle import Cycle
from pykueue.scheduling.explain import explain
from pykueue.scheduling.forest import Forest
from pykueue.scheduling.inquiry import Inquiry
from pykueue.scheduling.ledger import Ledger
from pykueue.scheduling.quota import QuotaNode, Share
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle, wait_for
from pykueue.scheduling.reports import CohortReport
from pykueue.scheduling.state import Changes, Local, Queue, Tree
from pykueue.scheduling.topology.misfit import Misfit

# A cycle takes whole trees until it has this many queues, so that it lasts only milliseconds.
QUEUES_PER_CYCLE = 64


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._fair_sharing = settings, bool(settings.fair_sharing)
        self.reset()

    def reset(self) -> None:
        """Forget everything, to be fed from the start."""
        settings = self._settings
        self._catalog, self._agenda = Catalog(settings), Agenda()
        self._forest = Forest(self._catalog, self._agenda)
        self._ledger = Ledger(self._catalog, self._forest, self._agenda)
        self._entangled: dict[Tree, None] = {}
        self._next_sample = 0.0 if self._forest.usage_settings else None
        self._observers: dict[AnyKind, Callable[[Any, Any], None]] = {
            kinds.CLUSTER_QUEUE: self._observe_cluster_queue,
            kinds.LOCAL_QUEUE: self._observe_local_queue,
            kinds.COHORT: self._observe_cohort,
            kinds.RESOURCE_FLAVOR: self._observe_flavor,
            kinds.TOPOLOGY: self._observe_topology,
            kinds.ADMISSION_CHECK: self._observe_check,
            kinds.NAMESPACE: self._observe_namespace,
        }
        self.survey = self._catalog.nodes.survey
        self._node_kinds = frozenset(self._catalog.nodes.kinds)
        self.kinds = tuple(dict.fromkeys([*self._observers, *self._catalog.nodes.kinds]))

    def observe(self, kind: AnyKind, old: Any, new: Any) -> None:
        """`old` and `new` are records of that kind, or None where the object is absent."""
        if kind in self._node_kinds:
            self._catalog.nodes.observe(kind, old, new)
        if kind in self._observers and (old or new):
            self._observers[kind](old, new)

    def hide_nodes(self, hosts: Container[str]) -> None:
        """Until the next `reset`, the absence of these hostnames is no failure of their nodes."""
        self._catalog.nodes.hide(hosts)

    def pause_repairs(self) -> None:
        """Until the next `reset`, no Workload that holds quota gets other or further nodes."""
        self._catalog.nodes.pause_repairs()

    def put_workload(
        self, workload: Workload, demand: tuple[PodDemand, ...], held: bool = False
    ) -> None:
        self._ledger.put(workload, demand, held)

    def remove_workload(self, uid: str) -> None:
        self._ledger.remove(uid)

    def restore(self, decision: Decision, decided_at: float) -> None:
        """Count a decision that was made before a `reset`."""
        if decision.workload.meta.uid in self._ledger.entries:
            self._ledger.decide(decision, decided_at)

    def settled(self, uid: str) -> None:
        self._ledger.settle(uid)

    def has_work(self, now: float) -> bool:
        self._forest.refresh()
        return (
            bool(self._agenda.due or self._ledger.doomed)
            or self._sample_is_due(now)
            or self._catalog.nodes.has_work(now)
        )

    def next_wake(self) -> float | None:
        return earliest(self._next_sample, self._catalog.nodes.next_wake())

    def cycle(self, now: float) -> list[Decision]:
        self._forest.refresh()
        if self._sample_is_due(now):
            self._sample_usage(now)
        overdue = self._ledger.take_doomed(now)
        repairs = list(self._catalog.nodes.repairs(now, self._ledger.undecided))
        for repair in repairs:
            self._ledger.decide(repair, now)
        if freed := self._catalog.nodes.take_freed():
            for queue in self._forest.on_nodes:
                if not queue.topology_flavors.isdisjoint(freed):
                    self._agenda.stir(queue.tree, released=True)
        cycle, trees = Cycle(self._catalog, self._ledger, self._agenda, now), self._next_trees()
        decisions = cycle.run(trees)
        self._entangled = cycle.entangled if trees else self._entangled
        return [*overdue, *repairs, *decisions]

    def wait(self, uid: str) -> Wait | None:
        """Why a queued Workload has no quota, or None if it has not been judged."""
        self._forest.refresh()
        entry = self._ledger.entries.get(uid)
        if entry is None or entry.lane is None or entry.lane.aim is not Aim.START:
            return None
        local = entry.lane.local
        if local.obstacle:
            return wait_for([local.obstacle])
        return entry.wait or entry.lane.wait or (local.queue.stall if local.queue else None)

    def explain(self, uid: str) -> Explanation | None:
        """The same as data, also for one that waits to grow. None if it waits for nothing."""
        self._forest.refresh()
        entry = self._ledger.entries.get(uid)
        if entry is None or entry.lane is None or entry.lane.aim is Aim.REST:
            return None
        unready = [self._ledger.entries[each] for each in sorted(self._ledger.unready)]
        return explain(self._catalog, entry, entry.lane, unready)

    def second_pass_misfit(self, uid: str) -> Misfit | None:
        """Why a Workload that got its quota ahead of its nodes cannot be placed now."""
        entry = self._ledger.entries.get(uid)
        admission = entry.workload.admission if entry else None
        if entry is None or admission is None or not admission.awaits_topology:
            return None
        placed = self._catalog.nodes.place(entry.workload, entry.demand, admission.assignments)
        return placed if isinstance(placed, Misfit) else None

    def inquire(self, uid: str) -> Inquiry | None:
        """For further questions about a Workload that waits in a ClusterQueue."""
        self._forest.refresh()
        entry = self._ledger.entries.get(uid)
        if entry is None or entry.lane is None or entry.lane.local.queue is None:
            return None
        return Inquiry(self._catalog, self._forest, entry, entry.lane, entry.lane.local.queue)

    def fault(self, local_queue: Key) -> Obstacle | None:
        """What keeps everything in a LocalQueue from being judged."""
        return self._local(local_queue).obstacle

    def take_changes(self) -> Changes:
        self._forest.refresh()
        changes, self._agenda.changes = self._agenda.changes, Changes()
        return changes

    def cluster_queue_report(self, name: str) -> QueueReport:
        return reports.cluster_queue_report(self._queue(name), self._fair_sharing)

    def local_queue_report(self, key: Key) -> QueueReport:
        return reports.local_queue_report(self._local(key))

    def cohort_report(self, name: str) -> CohortReport:
        self._forest.refresh()
        cohort = self._forest.cohorts.get(name) or QuotaNode(name)
        return reports.cohort_report(cohort, self._fair_sharing)

    def quota_nodes(self) -> list[QuotaNode]:
        """Every cohort and ClusterQueue, to be read only."""
        self._forest.refresh()
        queues = (queue for queue in self._forest.queues.values() if queue.record)
        return [*self._forest.cohorts.values(), *queues]

    def quota_of(self, cluster_queue: str) -> QuotaNode | None:
        """To be read only."""
        queue = self._queue(cluster_queue)
        return queue if queue.record else None

    def cohort_names(self) -> list[str]:
        self._forest.refresh()
        return sorted(self._forest.cohorts)

    def exact_share(self, name: str, cohort: bool = False) -> float:
        """The weighted share of a ClusterQueue or a cohort before rounding."""
        self._forest.refresh()
        node = self._forest.cohorts.get(name) if cohort else self._forest.queues.get(name)
        share = node.share() if node else Share()
        return inf if share.weightless else share.value

    def skipped_preemptions(self, cluster_queue: str) -> int:
        """Its preemptors that lost their room to another in its last cycle."""
        return self._queue(cluster_queue).skipped_preemptions

    def past_usage(self, local_queue: Key) -> float:
        """The figure by which admission fair sharing orders LocalQueues."""
        return self._local(local_queue).score

    def pending(self, cluster_queue: str) -> list[Workload]:
        queue = self._queue(cluster_queue)
        entries = chain.from_iterable(lane for lane in queue.lanes() if not lane.grows)
        return [entry.workload for entry in sorted(entries, key=queue.order)]

    def _queue(self, name: str) -> Queue:
        self._forest.refresh()
        return self._forest.queues.get(name) or Queue(name)

    def _local(self, key: Key) -> Local:
        self._forest.refresh()
        return self._forest.find_local(key) or Local(key, Obstacle(Cause.NO_LOCAL_QUEUE, key[1]))

    def _next_trees(self) -> list[Tree]:
        """Trees that compete, for nodes or for the one admission allowed, share a cycle."""
        trees: dict[Tree, None] = {}
        room = QUEUES_PER_CYCLE
        for tree in self._agenda.due:
            if room <= 0 and not self._ledger.blocks_admission:
                break
            trees[tree] = None
            room -= len(tree.waiting)
        if any(queue.topology_flavors for tree in trees for queue in tree.waiting):
            due = self._agenda.due
            trees |= {queue.tree: None for queue in self._forest.on_nodes if queue.tree in due}
        return list(trees | self._entangled) if trees else []

    def _sample_is_due(self, now: float) -> bool:
        return self._next_sample is not None and now >= self._next_sample

    def _sample_usage(self, now: float) -> None:
        assert self._forest.usage_settings
        self._next_sample = now + max(1, self._forest.usage_settings.sampling_interval)
        for local in chain.from_iterable(each.values() for each in self._forest.locals.values()):
            if local.history and local.history.sample(local.tally.admitted_usage, now):
                self._agenda.changes.local_queues.add(local.key)
                if local.queue and local.queue.backlog.by_usage:
                    self._agenda.stir(local.queue.tree)

    def _observe_cluster_queue(self, old: Any, new: Any) -> None:
        self._forest.set_cluster_queue((new or old).meta.name, new)

    def _observe_local_queue(self, old: Any, new: Any) -> None:
        self._forest.set_local_queue((new or old).meta.key, new)

    def _observe_cohort(self, old: Any, new: Any) -> None:
        if _differ(old, new, "parent", "resource_groups", "weight"):
            self._forest.set_cohort((new or old).meta.name, new)

    def _observe_flavor(self, old: Any, new: Any) -> None:
        name = _file(self._catalog.flavors, old, new)
        if _differ(old, new, "node_labels", "taints", "tolerations", "topology"):
            self._mark_queues(lambda queue: name in queue.spec.flavors)

    def _observe_topology(self, old: Any, new: Any) -> None:
        name, topology_of = _file(self._catalog.topologies, old, new), self._catalog.topology_of
        if _differ(old, new, "levels"):
            self._mark_queues(lambda queue: name in map(topology_of, queue.spec.flavors))

    def _observe_check(self, old: Any, new: Any) -> None:
        name = _file(self._catalog.checks, old, new)
        if _differ(old, new, "controller", "active"):
            self._mark_queues(lambda queue: name in queue.spec.checks)

    def _observe_namespace(self, old: Any, new: Any) -> None:
        name = _file(self._catalog.namespaces, old, new)
        if not (old and new) or old.meta.labels != new.meta.labels:
            self._forest.reconsider_namespace(name)

    def _mark_queues(self, affected: Callable[[Queue], bool]) -> None:
        for queue in filter(affected, self._forest.queues.values()):
            self._forest.mark(queue)


def _file(records: dict[str, Any], old: Any, new: Any) -> str:
    name: str = (new or old).meta.name
    if new:
        records[name] = new
    else:
        records.pop(name, None)
    return name


def _differ(old: Any, new: Any, *fields: str) -> bool:
    return not (old and new) or any(getattr(old, name) != getattr(new, name) for name in fields)
