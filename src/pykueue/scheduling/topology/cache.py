"""All that the scheduler needs of topology."""

from collections.abc import Collection, Container, Hashable, Sequence
from typing import Any

from pykueue.api import fragments
from pykueue.api.decisions import Decision
from pykueue.api.demand import PodDemand
from pykueue.api.kinds import NAMESPACE, NODE, POD, RESOURCE_FLAVOR, TOPOLOGY, AnyKind
from pykueue.api.objects import Key, dig
from pykueue.api.pod_groups import group_key
from pykueue.api.records.admission import Admission, Assignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.api.volumes import STATEFUL_SET, stateful_set_key, volume_kinds
from pykueue.scheduling.topology.ask import NoSuchLevel, Unplaceable, read_ask, wants_topology
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.placer import Order, Placer
from pykueue.scheduling.topology.profiles import Profiles, has_rules
from pykueue.scheduling.topology.repairs import Repairs
from pykueue.scheduling.topology.survey import Survey
from pykueue.scheduling.topology.tenants import Holding, Tenants
from pykueue.scheduling.trial import Trial


class TopologyCache:
    """Changes may come in any order, and refer to things that do not exist yet."""

    def __init__(self, settings: Settings) -> None:
        self.kinds: tuple[AnyKind, ...] = (
            NAMESPACE,
            NODE,
            POD,
            RESOURCE_FLAVOR,
            TOPOLOGY,
            *volume_kinds(settings),
        )
        self._enabled = settings.enabled("TopologyAwareScheduling")
        self._forest, self._profiles = Forest(), Profiles(settings)
        self._tenants = Tenants(self._forest, self._profiles)
        self.survey = Survey(self._forest, self._tenants)
        self._placer = Placer(self._forest, self._profiles, settings)
        self._repairs = Repairs(
            self._forest.ledger, self._profiles, self._tenants, self._placer, settings
        )
        # What has changed since the last cycle that the profiles of held Workloads are made from.
        self._changed_workloads: set[Key] = set()
        self._changed_services: set[Key | None] = set()
        self._storage_changed = False
        # The part of the forest's that repairs have had their turn at.
        self._freed: set[str] = set()

    def observe(self, kind: AnyKind, old: Any, new: Any) -> None:
        meta = (new or old).meta
        if not self._enabled:
            return
        if kind is POD:
            self._observe_pod(old, new)
        elif kind is NODE:
            if self._forest.set_node(meta.name, new):
                self._repairs.node_changed(old, new)
        elif kind is RESOURCE_FLAVOR:
            self._forest.set_flavor(meta.name, new)
            if (old and old[1:]) != (new and new[1:]):
                # Their Areas and their tolerations depend on it.
                for holding in self._tenants.holdings_in(meta.name):
                    self.hold(*holding)
        elif kind is TOPOLOGY:
            self._forest.set_topology(meta.name, new)
        elif kind in self.kinds and self._profiles.put(kind, meta.key, new):
            self._forest.free_hindered()
            if kind is not NAMESPACE and self._repairs.stateful:
                self._storage_changed = True
                self._changed_services.update([meta.key] if kind is STATEFUL_SET else ())

    def hide(self, hosts: Container[str]) -> None:
        """The nodes with these hostnames exist, but will not be observed."""
        self._repairs.hidden_hosts = hosts

    def pause_repairs(self) -> None:
        self._repairs.paused = True

    def _observe_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._tenants.set_pod(old.meta.uid, None)
        if new:
            self._tenants.set_pod(new.meta.uid, new)
        pods = [pod for pod in (old, new) if pod]
        if self._profiles.put_pod(pods[0].meta.key, new):
            if any(pod.claims or dig(pod.body, "spec", "affinity") for pod in pods):
                self._forest.free_hindered()
            keys = (key for pod in pods for key in (pod.workload, group_key(pod)) if key)
            self._changed_workloads.update(key for key in keys if key in self._tenants.by_key)
        for key in {pod.workload for pod in pods}:
            if key and (tenant := self._tenants.by_key.get(key)):
                self._repairs.pod_changed(tenant, is_gone=new is None)

    # Charging

    def hold(self, workload: Workload, demand: Sequence[PodDemand], admission: Admission) -> None:
        """Count a Workload's places. Call it for each new record and each settled decision."""
        placed = any(each.topology or each.delayed_topology for each in admission.assignments)
        if placed and self._enabled:
            self._tenants.hold(Holding(workload, demand, admission))
            self._repairs.consider(workload)
        else:
            self.release(workload.meta.uid)

    def release(self, uid: str) -> None:
        """Its pods go on counting until they stop."""
        self._tenants.release(uid)
        self._repairs.forget(uid)

    def try_usage(self, trial: Trial, uid: str, sign: int) -> None:
        """Until the trial ends, take a Workload and its pods off the nodes (-1) or put them back.

        No object may be observed before the trial ends.
        """
        if tenant := self._tenants.by_uid.get(uid):
            self._forest.try_out(trial, tenant.entries(), sign)

    def earmark(
        self,
        trial: Trial,
        workload: Workload,
        demand: Sequence[PodDemand],
        assignments: Sequence[Assignment],
    ) -> None:
        """Keep the nodes of these assignments from other Workloads until the trial ends."""
        holding = Holding(workload, demand, Admission("", tuple(assignments)))
        places, mounts = self._tenants.held(holding)
        self._forest.try_out(trial, [*places.values(), *mounts], +1)

    # Judging

    def unsuitable(
        self,
        pod_set: PodSet,
        demand: PodDemand,
        flavor: ResourceFlavor,
        covered: Collection[str],
        implied: bool,
    ) -> str | None:
        """`covered` is the flavor's resources, and `implied` that its queue has no flat flavor."""
        name = flavor.meta.name
        if not self._enabled:
            return None
        if not wants_topology(pod_set):
            wanted = implied or not flavor.topology
            return None if wanted else fragments.TOPOLOGY_FLAVOR.format(flavor=name)
        if not flavor.topology:
            # It may still supply quota that no node has, such as the output of a transformation.
            on_nodes = any(resource in covered for resource in demand.node)
            return fragments.FLAT_FLAVOR.format(flavor=name) if on_nodes else None
        try:
            read_ask(pod_set, self._forest.levels(flavor))
        except NoSuchLevel as problem:
            return f"{fragments.NO_SUCH_LEVEL.format(flavor=name)}: {problem}"
        except Unplaceable as problem:
            return Misfit(pod_set.name, name, str(problem)).message
        return None

    def place(
        self,
        workload: Workload,
        demand: Sequence[PodDemand],
        assignments: Sequence[Assignment],
        delayed: Container[str] = (),
        empty: bool = False,
    ) -> tuple[Assignment, ...] | Misfit:
        """The assignments with all the places that they lack, or none. Nothing is charged.

        Pod sets in `delayed` flavors are left for a second pass. With `empty`, the nodes are taken
        to hold no Workload.
        """
        if not self._concerns(workload, assignments):
            return tuple(assignments)
        return self._placer.place(Order(workload, demand, assignments, delayed, empty))

    def fits(
        self,
        workload: Workload,
        demand: Sequence[PodDemand],
        assignments: Sequence[Assignment],
        delayed: Container[str] = (),
    ) -> bool:
        """Whether `place` would succeed, at less cost."""
        order = Order(workload, demand, assignments, delayed)
        return not self._concerns(workload, assignments) or self._placer.fits(order)

    def shape(self, workload: Workload) -> Hashable:
        """What tells apart Workloads that ask for the same. See also `Misfit.is_its_own`."""
        if not self._enabled or not any(map(has_rules, workload.pod_sets)):
            return None
        profiles = [self._profiles.of(workload, each) for each in workload.pod_sets]
        labels_of = self._profiles.namespace_labels
        return tuple(
            (
                (frozenset(one.ports.items()), frozenset(one.limits.items()), one.keys, one.fault),
                frozenset(one.traits.keys_between(other.traits, labels_of)),
                frozenset(term.key for term in one.seeks if term.selects(other.traits, labels_of)),
            )
            for one in profiles
            for other in profiles
        )

    def _concerns(self, workload: Workload, assignments: Sequence[Assignment]) -> bool:
        known = self._forest.flavors
        flavors = (known.get(name) for each in assignments for name in each.flavors.values())
        offered = any(flavor and flavor.topology for flavor in flavors)
        return self._enabled and (offered or any(map(wants_topology, workload.pod_sets)))

    # Waking

    def repairs(self, now: float, busy: Container[str]) -> list[Decision]:
        """Run this first in a cycle: work that holds quota goes before work that waits for it."""
        self._tenants.advance(now)
        self._hold_again()
        self._collect_freed()
        return self._repairs.decide(now, busy)

    def _hold_again(self) -> None:
        """Once for each cycle, since the pods of a large group change in bursts."""
        tenants = [self._tenants.by_key.get(key) for key in sorted(self._changed_workloads)]
        for uid in sorted(self._repairs.stateful) if self._storage_changed else ():
            tenant = self._tenants.by_uid.get(uid)
            service = tenant and tenant.holding and stateful_set_key(tenant.holding.workload)
            if tenant and (service in self._changed_services or tenant.has_vacancies):
                tenants.append(tenant)
        self._changed_workloads, self._changed_services, self._storage_changed = set(), set(), False
        for tenant in tenants:
            if tenant and tenant.holding:
                self.hold(*tenant.holding)

    def take_freed(self) -> set[str]:
        """The flavors in which something that did not fit may fit now."""
        self._collect_freed()
        freed, self._freed = self._freed, set()
        return freed

    def _collect_freed(self) -> None:
        if self._forest.freed:
            self._repairs.consider_watched()
            self._freed |= self._forest.freed
            self._forest.freed.clear()

    def has_work(self, now: float) -> bool:
        deadline = self._tenants.next_deadline()
        expired = deadline is not None and deadline <= now
        changed = self._forest.freed or self._freed or self._changed_workloads
        return expired or bool(changed or self._storage_changed) or self._repairs.has_work(now)

    def next_wake(self) -> float | None:
        return earliest(self._tenants.next_deadline(), self._repairs.next_wake())
