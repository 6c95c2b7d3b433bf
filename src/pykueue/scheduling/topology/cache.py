"""The scheduler's single entry point to topology-aware scheduling.

The problem. The scheduler asks "does this fit on the nodes?" for each head, and again for each
victim that a preemption considers. Kueue answers from a snapshot of the nodes that it builds for
each cycle. Here the answer comes from live state that is kept up to date, so that its cost follows
the size of the Workload and not that of the cluster.

The approach. `TopologyCache` wires the package's parts together, and has four kinds of method:

    Lasting changes     `observe` takes in nodes, pods, flavors, Topologies, namespaces and storage.
                        `reserve` and `release` take in admissions.
    Temporary changes   `try_usage`, `try_slots`, `earmark` and `end_passing_states` last until a
                        `Trial` ends.
    Questions           `flavor_mismatch`, `place`, `fits` and `equivalence_key` leave the usage
                        as it is.
    Work for a cycle    `run_second_pass` decides for Workloads that already have quota, and then
                        `take_freed_flavors` says which pending Workloads are worth another try.

For example, the scheduler tests a preemption like this:

    with Trial() as trial:
        cache.try_usage(trial, victim_uid, -1)
        would_fit = cache.fits(workload, demand, assignments)

Invariants:

- Objects may be observed in any order, and may refer to others that do not exist yet. Once
  `run_second_pass` has caught up with the changes, the cache answers as one would that was built
  afresh from the same objects.
- A lasting change that may let more pods fit in a flavor puts that flavor in the next result of
  `take_freed_flavors`. A node's heartbeat does not, and neither does a trial.
- With the feature gate TopologyAwareScheduling off, the cache stays empty and everything fits.
"""

from collections.abc import Collection, Container, Hashable, Iterable, Sequence
from typing import Any

from pykueue.api import kueue_messages, names
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.kinds import NAMESPACE, NODE, POD, RESOURCE_FLAVOR, TOPOLOGY, AnyKind
from pykueue.api.node_health import back_in_service
from pykueue.api.objects import Key
from pykueue.api.pod_groups import pod_group_key
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.api.volumes import STATEFUL_SET, stateful_set_key, volume_kinds
from pykueue.core.decisions import Decision
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.topology.capacity_report import CapacityReport
from pykueue.scheduling.topology.constraints import ConstraintResolver, has_inter_pod_rules
from pykueue.scheduling.topology.draining import Shortage
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import UsageEntry
from pykueue.scheduling.topology.placed_workloads import (
    PlacedWorkload,
    PlacedWorkloads,
    ReservedWorkload,
)
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.placer import PlacementRequest, Placer
from pykueue.scheduling.topology.request import (
    NoSuchLevel,
    Unplaceable,
    resolve_request,
    wants_topology,
)
from pykueue.scheduling.topology.second_pass import SecondPass
from pykueue.scheduling.trial import Trial

# With fewer pods than this, a Workload is counted anew in less than a millisecond.
_LARGE_GROUP = 32


class TopologyCache:
    """The nodes, what is in use on them, and the placement of Workloads on what is left."""

    def __init__(self, settings: Settings) -> None:
        # The kinds of object that `observe` is to be told of.
        self.kinds: tuple[AnyKind, ...] = (
            NAMESPACE,
            NODE,
            POD,
            RESOURCE_FLAVOR,
            TOPOLOGY,
            *volume_kinds(settings),
        )
        self._enabled = settings.enabled("TopologyAwareScheduling")
        self._trees, self._resolver = FlavorTrees(), ConstraintResolver(settings)
        self._workloads = PlacedWorkloads(self._trees, self._resolver)
        self.capacity_report = CapacityReport(self._trees, self._workloads)
        self._placer = Placer(self._trees, self._resolver, settings)
        self._second_pass = SecondPass(
            self._trees.usage, self._resolver, self._workloads, self._placer, settings
        )
        # The labels and claims of a reserved Workload come partly from other objects. These three
        # fields say which of those objects have changed since the last cycle.
        self._changed_workloads: set[Key] = set()
        self._changed_stateful_sets: set[Key] = set()
        self._storage_changed = False
        # The freed flavors that the second pass has been told of, and the scheduler not yet.
        self._freed_flavors: set[str] = set()

    def observe(self, kind: AnyKind, old: Any, new: Any) -> None:
        """Take in a change to an object. `old` is None if it is new, and `new` if it is gone."""
        meta = (new or old).meta
        if not self._enabled:
            return
        if kind is POD:
            self._observe_pod(old, new)
        elif kind is NODE:
            if self._trees.set_node(meta.name, new):
                self._second_pass.node_changed(old, new)
        elif kind is RESOURCE_FLAVOR:
            if self._trees.set_flavor(meta.name, new):
                # The usage of slots in a domain of several nodes depends on the flavor, and so
                # does the question whether a taint is tolerated.
                for reserved in yielding(self._workloads.reserved_in(meta.name)):
                    self._count_anew(reserved)
        elif kind is TOPOLOGY:
            self._trees.set_topology(meta.name, new)
        elif kind in self.kinds and self._resolver.put(kind, meta.key, new):
            self._trees.wake_blocked_flavors()
            if kind is not NAMESPACE and self._second_pass.with_storage:
                self._storage_changed = True
                if kind is STATEFUL_SET:
                    self._changed_stateful_sets.add(meta.key)

    def set_hidden_hosts(self, hosts: Container[str]) -> None:
        """Name the hosts whose nodes exist but will not be observed, so that none is replaced."""
        self._second_pass.hidden_hosts = hosts

    def pause_second_pass(self) -> None:
        """Make no more second-pass decisions, because some placed pods will not be observed."""
        self._second_pass.paused = True

    def _observe_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._workloads.set_pod(old.meta.uid, None)
        if new:
            self._workloads.set_pod(new.meta.uid, new)
        pods = [pod for pod in (old, new) if pod]
        if self._resolver.put_pod(pods[0].meta.key, new):
            if any(pod.claims or pod.placement.get("affinity") for pod in pods):
                self._trees.wake_blocked_flavors()
            keys = (key for pod in pods for key in (pod.workload, pod_group_key(pod)) if key)
            for workload in keys:
                self._members_changed(workload, has_claims=any(pod.claims for pod in pods))
        for key in {pod.workload for pod in pods}:
            if key and (placed := self._workloads.by_key.get(key)):
                self._second_pass.pod_changed(placed, is_gone=new is None)

    def _members_changed(self, key: Key, has_claims: bool) -> None:
        """Take in that a pod of a Workload has come, gone or changed its labels.

        Counting a Workload anew costs as much as it is large. A StatefulSet's slots do not depend
        on its pods, so it needs none of that. Nor, as a rule, does a large pod group: only its
        traits can differ, and those are worked out when another placement reads them.
        """
        placed = self._workloads.by_key.get(key)
        if placed is None or placed.reserved is None:
            return
        workload = placed.reserved.workload
        if not stateful_set_key(workload):
            if has_claims or not _is_large_and_plain(placed):
                self._changed_workloads.add(key)
                return
            self._resolver.mark_relabelled(workload)
            self._trees.wake_blocked_flavors()
        self._second_pass.mark_due_with_same_slots(workload)

    # Changes of usage

    def reserve(
        self, workload: Workload, demand: Sequence[EffectiveRequests], admission: Admission
    ) -> None:
        """Count the slots of a Workload's admission, in place of any that it had.

        Call this for each new record of the Workload, and whenever a decision about it is assumed
        or confirmed. It also has the second pass look at the Workload.
        """
        uses_topology = any(
            assignment.topology or assignment.delayed_topology
            for assignment in admission.assignments
        )
        reserved = ReservedWorkload(workload, demand, admission)
        placed = self._workloads.by_uid.get(workload.meta.uid)
        if not (uses_topology and self._enabled):
            self.release(workload.meta.uid)
        elif placed and _is_large_and_plain(placed) and _have_same_slots(placed.reserved, reserved):
            placed.reserved = reserved
            self._second_pass.mark_due_with_same_slots(workload)
        else:
            self._count_anew(reserved)

    def _count_anew(self, reserved: ReservedWorkload) -> None:
        self._workloads.reserve(reserved)
        self._second_pass.mark_due(reserved.workload)

    def release(self, uid: str) -> None:
        """Stop counting a Workload's slots. Its pods go on counting until they stop."""
        self._workloads.release(uid)
        self._second_pass.forget(uid)

    def try_usage(self, trial: Trial, uid: str, sign: int) -> None:
        """Until the trial ends, take a Workload and its pods off the nodes (-1) or put them back.

        No object may be observed before the trial ends.
        """
        if placed := self._workloads.by_uid.get(uid):
            self._trees.try_out(trial, placed.entries(), sign)

    def earmark(
        self,
        trial: Trial,
        workload: Workload,
        demand: Sequence[EffectiveRequests],
        assignments: Sequence[PodSetAssignment],
    ) -> None:
        """Keep the nodes of these assignments from other Workloads until the trial ends."""
        reserved = ReservedWorkload(workload, demand, Admission("", tuple(assignments)))
        slots, mounts = self._workloads.usage_of(reserved)
        self.try_slots(trial, [*slots.values(), *mounts])

    def try_slots(self, trial: Trial, slots: Iterable[UsageEntry]) -> None:
        """Count these slots as taken until the trial ends."""
        self._trees.try_out(trial, slots, +1)

    def end_passing_states(self, trial: Trial, flavors: Collection[str]) -> bool:
        """Until the trial ends, put the flavors' nodes in service, with only their own daemons.

        Return whether that changes anything.
        """
        before = trial.savepoint()
        known = filter(self.capacity_report.levels, sorted(flavors))
        nodes = dict.fromkeys(name for each in known for name in self._trees.tree(each).node_names)
        for name in yielding(nodes):
            node = self._trees.usage.nodes[name]
            if (in_service := back_in_service(node)) is not node:
                self._trees.try_node(trial, in_service)
        if nodes:
            self._trees.try_out(trial, self._workloads.passing_pods_on(nodes), -1)
        return trial.savepoint() > before

    # Questions

    @property
    def version(self) -> int:
        """A number that changes with the nodes and their daemons."""
        return self._trees.version

    @property
    def usage_version(self) -> Hashable:
        """A value that changes with the room on the nodes, except when a Workload takes some."""
        return self._trees.version, self._trees.usage_version

    def slots_of(self, uid: str) -> Iterable[UsageEntry]:
        """Return the slots of a Workload that has quota, vacant or not."""
        placed = self._workloads.by_uid.get(uid)
        return placed.slots.values() if placed else ()

    def slots_for(
        self,
        workload: Workload,
        demand: Sequence[EffectiveRequests],
        assignments: Sequence[PodSetAssignment],
    ) -> list[UsageEntry]:
        """Return the slots that a Workload would have with these assignments."""
        reserved = ReservedWorkload(workload, demand, Admission("", tuple(assignments)))
        return list(self._workloads.usage_of(reserved).slots.values())

    def shortage(self, failure: PlacementFailure) -> Shortage | None:
        """Return the room that there is for a failure's pods, if too little is why it failed."""
        return Shortage(self._trees, failure) if failure.counted and failure.wanted else None

    def is_placed_like_its_equals(self, workload: Workload) -> bool:
        """Say whether only its requests and its choice of nodes decide where a Workload fits."""
        return not (
            self._trees.usage.with_anti_affinity
            or stateful_set_key(workload)
            or any(
                has_inter_pod_rules(each) or each.scheduling_spec.get("volumes")
                for each in workload.pod_sets
            )
        )

    def flavor_mismatch(
        self,
        pod_set: PodSet,
        demand: EffectiveRequests,
        flavor: ResourceFlavor,
        covered: Collection[str],
        implied: bool,
    ) -> str | None:
        """Return why the pod set's topology request rules out a flavor, or None if it does not.

        `covered` lists the resources of the flavor's resource group. `implied` says that every
        flavor of the ClusterQueue has a Topology, so that a pod set without a request is placed as
        unconstrained.
        """
        name = flavor.meta.name
        if not self._enabled:
            return None
        if not wants_topology(pod_set):
            wanted = implied or not flavor.topology
            return None if wanted else kueue_messages.TAS_ONLY_FLAVOR.format(flavor=name)
        if not flavor.topology:
            # It may still supply quota that no node has, such as the output of a transformation.
            on_nodes = any(resource in covered for resource in demand.node)
            return kueue_messages.NON_TAS_FLAVOR.format(flavor=name) if on_nodes else None
        try:
            resolve_request(pod_set, self._trees.levels(flavor))
        except NoSuchLevel as problem:
            return f"{kueue_messages.NO_SUCH_LEVEL.format(flavor=name)}: {problem}"
        except Unplaceable as problem:
            return PlacementFailure(pod_set.name, name, str(problem)).message
        return None

    def place(
        self,
        workload: Workload,
        demand: Sequence[EffectiveRequests],
        assignments: Sequence[PodSetAssignment],
        delayed: Container[str] = (),
        empty: bool = False,
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        """Return the assignments with all the slots that they lack, or a failure. Charge nothing.

        Pod sets in the `delayed` flavors are left for the second pass. With `empty`, the answer is
        as if no other Workload were on the nodes.
        """
        if not self._involves_topology(workload, assignments):
            return tuple(assignments)
        request = PlacementRequest(workload, demand, assignments, delayed=delayed, empty=empty)
        return self._placer.place(request)

    def fits(
        self,
        workload: Workload,
        demand: Sequence[EffectiveRequests],
        assignments: Sequence[PodSetAssignment],
        delayed: Container[str] = (),
    ) -> bool:
        """Return whether `place` would succeed, without the cost of explaining a failure."""
        request = PlacementRequest(workload, demand, assignments, delayed=delayed)
        return not self._involves_topology(workload, assignments) or self._placer.fits(request)

    def equivalence_key(self, workload: Workload) -> Hashable:
        """Return what topology adds to the key of the Workload's equivalence class.

        Workloads with equal requests can still differ in their host ports, and in the rules among
        their own pods. What depends on other objects is left out: a failure that comes from those
        is marked `is_workload_specific` instead.
        """
        if not self._enabled or not any(map(has_inter_pod_rules, workload.pod_sets)):
            return None
        resolved = [self._resolver.resolve(workload, pod_set) for pod_set in workload.pod_sets]
        labels_of = self._resolver.namespace_labels
        return tuple(
            (
                (
                    frozenset(first.ports.items()),
                    frozenset(first.limits.items()),
                    first.required_node_labels,
                    first.problem,
                ),
                frozenset(first.traits.anti_affinity_keys(second.traits, labels_of)),
                frozenset(
                    term.topology_key
                    for term in first.affinity
                    if term.selects(second.traits, labels_of)
                ),
            )
            for first in resolved
            for second in resolved
        )

    def _involves_topology(
        self, workload: Workload, assignments: Sequence[PodSetAssignment]
    ) -> bool:
        known = self._trees.flavors
        flavors = (
            known.get(name) for assignment in assignments for name in assignment.flavors.values()
        )
        offered = any(flavor and flavor.topology for flavor in flavors)
        return self._enabled and (offered or any(map(wants_topology, workload.pod_sets)))

    # Work for a cycle

    def run_second_pass(self, now: float, busy: Container[str]) -> list[Decision]:
        """Return the decisions for Workloads that already have quota, except for the `busy` UIDs.

        Run this first in a cycle, so that such Workloads get free nodes before pending ones do.
        """
        self._workloads.expire_lost_pods(now)
        self._refresh_changed_workloads()
        self._collect_freed()
        return self._second_pass.run(now, busy)

    def _refresh_changed_workloads(self) -> None:
        """Count anew the reserved Workloads whose pods, StatefulSet or storage have changed.

        This is done once for each cycle, because the pods of a large group change in bursts.
        """
        changed = [
            self._workloads.by_key.get(key) for key in sorted_in_turns(self._changed_workloads)
        ]
        if self._storage_changed:
            for uid in yielding(sorted_in_turns(self._second_pass.with_storage)):
                placed = self._workloads.by_uid.get(uid)
                if placed and placed.reserved:
                    stateful_set = stateful_set_key(placed.reserved.workload)
                    if stateful_set in self._changed_stateful_sets or placed.vacant:
                        changed.append(placed)
        self._changed_workloads = set()
        self._changed_stateful_sets = set()
        self._storage_changed = False
        for placed in yielding(changed):
            if placed and placed.reserved:
                self._count_anew(placed.reserved)

    def take_freed_flavors(self) -> set[str]:
        """Return the flavors in which more may fit than at the last call."""
        self._collect_freed()
        freed, self._freed_flavors = self._freed_flavors, set()
        return freed

    def _collect_freed(self) -> None:
        if self._trees.freed_flavors:
            self._second_pass.mark_watched_due()
            self._freed_flavors |= self._trees.freed_flavors
            self._trees.freed_flavors.clear()

    def has_work(self, now: float) -> bool:
        """Return whether `run_second_pass` or `take_freed_flavors` has something to do."""
        deadline = self._workloads.next_deadline()
        expired = deadline is not None and deadline <= now
        changed = self._trees.freed_flavors or self._freed_flavors or self._changed_workloads
        return expired or bool(changed or self._storage_changed) or self._second_pass.has_work(now)

    def next_wake(self) -> float | None:
        """Return when the passing of time alone will next give the cache work, or None."""
        return earliest(self._workloads.next_deadline(), self._second_pass.next_wake())


def _is_large_and_plain(placed: PlacedWorkload) -> bool:
    """Return whether a Workload has many pods, and they bear on its usage only through its traits.

    Claims do more than that. So do rules about other pods, where slots name a domain of several
    nodes, since the rules then decide which of the nodes the slots are expected to take.
    """
    if placed.reserved is None or placed.mounts:
        return False
    workload, _, admission = placed.reserved
    levels = (each.topology["levels"] for each in admission.assignments if each.topology)
    return sum(pod_set.count for pod_set in workload.pod_sets) >= _LARGE_GROUP and (
        all(each[-1] == names.HOSTNAME_LABEL for each in levels)
        or not any(map(has_inter_pod_rules, workload.pod_sets))
    )


def _have_same_slots(old: ReservedWorkload | None, new: ReservedWorkload) -> bool:
    """Return whether two records of a plain Workload agree in all that its slots depend on."""

    def inputs(reserved: ReservedWorkload) -> tuple[object, ...]:
        workload, demand, admission = reserved
        owners = workload.meta.controller, workload.meta.owners_other_than_pods
        has_pods = [workload.slot_count(each) > 0 for each in admission.assignments]
        spec = workload.pod_sets, workload.queue_name, owners, workload.pods_key
        return spec, demand, admission, workload.admission, workload.checks, has_pods

    return old is not None and inputs(old) == inputs(new)
