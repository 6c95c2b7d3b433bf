"""Changes the topology assignments of Workloads that already have quota reserved.

Three things call for that:

1. Delayed placement. Under a provisioning check the nodes may not exist when quota is reserved, so
   the pod sets are placed once all checks are Ready. Until they fit, the Workload keeps its quota
   and waits. It preempts nothing.
2. Node replacement. When a node of an admitted Workload fails, its slots are placed anew and the
   other pods run on. This needs the feature gate TASFailedNodeReplacement, and an assignment that
   names nodes and not wider domains.
3. Slot moves, where pods or their volumes turn out to be elsewhere than the vacant slots, or an
   elastic job has shrunk. See `slot_moves`.

`SecondPass.run` is called at the start of each cycle. It writes nothing, but returns `Amend` and
`Evict` decisions, at most one for each Workload.

When a node has failed. A node that is deleted has failed at once. One that is not Ready, is
cordoned or has a taint that the pods do not tolerate has failed once the Workload's pods on it have
ended or are being deleted. With TASReplaceNodeOnPodTermination off, pods are not waited for: a node
that is not Ready gets 30 seconds, and the others have failed at once. With
TASReplaceNodeOnNodeTaints off, only a node that is deleted or not Ready can fail. With
SkipReassignmentForPodOwnedWorkloads on, the Workload of a single Pod is left alone once that pod is
ungated, because the pod cannot be pinned anew.

What follows from failed nodes:

    two or more                              evict
    one, and a replacement fits              amend the assignment
    one, and the other slots are enough      amend the assignment, without the node
      for the pods that are not yet done
    one, and neither                         evict; or, with TASFailedNodeReplacementFailFast off,
                                             list the node in `status.unhealthyNodes` and wait

A taint that the pods tolerate only for `tolerationSeconds` is a special case. Once the pods have
left, the node is replaced if a replacement fits, but it never causes an eviction.

Which Workloads are looked at. Only those that are due, so a quiet cluster costs nothing. A Workload
becomes due with each new record of it, and when a node with one of its slots becomes unschedulable
or disappears. One with storage also becomes due when it loses a pod, and when storage changes while
it has a vacant slot. If a due Workload has to wait, for capacity or for pods to leave a node, it is
watched: any change to a node or to the Workload's pods, and any freed capacity, makes it due again.

Example. A Workload has slots on a and b, and b stops being Ready. The Workload is due, but its pod
is still on b, so it is only watched. When that pod is deleted, the Workload is due again. The
placer finds c in the same rack, and the decision amends the assignment to a and c.

Invariant: due Workloads are handled in order of priority, and the slots of each `Amend` are counted
at once, so two Workloads never get the same spare capacity.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import Placement, decode, encode, has_surplus_slots
from pykueue.api.volumes import stateful_set_key
from pykueue.core.decisions import Amend, Decision, Evict
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.topology.constraints import ConstraintResolver
from pykueue.scheduling.topology.node_usage import Account, NodeUsage, hostname
from pykueue.scheduling.topology.placed_workloads import (
    PlacedWorkload,
    PlacedWorkloads,
    ReservedWorkload,
)
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.placer import PlacementRequest, Placer
from pykueue.scheduling.topology.request import NodeFilter, Unplaceable
from pykueue.scheduling.topology.slot_moves import SlotMover

NODE_FAILURES = "NodeFailures"
# How long a node may be not Ready before it is replaced, if its pods are not waited for.
NOT_READY_SECONDS = 30
_MAX_NODES_NAMED = 10  # in the message of an eviction


class _NodeFailure(NamedTuple):
    """A node that some of a Workload's pod sets must leave."""

    cause: str
    pod_sets: list[str]
    # The pods tolerate the cause for a while. An eviction could then put them straight back on the
    # node, again and again.
    tolerated: bool


class _Tolerations(NamedTuple):
    """A pod set's tolerations, with those that its flavors and admission checks add."""

    present: Sequence[Obj]
    # The tolerations that have no `tolerationSeconds`.
    lasting: Sequence[Obj]


class SecondPass:
    """Tracks which reserved Workloads need a look, and decides for them."""

    def __init__(
        self,
        usage: NodeUsage,
        resolver: ConstraintResolver,
        found: PlacedWorkloads,
        placer: Placer,
        settings: Settings,
    ) -> None:
        self._usage, self._workloads, self._placer = usage, found, placer
        self._slot_mover = SlotMover(usage, resolver, placer)
        self._replaces_nodes = settings.enabled("TASFailedNodeReplacement")
        self._fails_fast = settings.enabled("TASFailedNodeReplacementFailFast")
        self._waits_for_pods = settings.enabled("TASReplaceNodeOnPodTermination")
        self._replaces_on_taints = settings.enabled("TASReplaceNodeOnNodeTaints")
        self._skips_lone_pods = settings.enabled("SkipReassignmentForPodOwnedWorkloads")
        # The UIDs of the Workloads to look at in the next `run`.
        self._due: set[str] = set()
        # The UIDs of those that have a slot on an unschedulable node, or that found no capacity.
        self._watched: set[str] = set()
        # The UIDs of those whose nodes could all be used at the last look. Until such a Workload or
        # one of its nodes changes, its slots need no other look for failed nodes.
        self._on_sound_nodes: set[str] = set()
        # The UIDs of the Workloads of StatefulSets, and of others whose pods mount claims. Only
        # their slots are ever moved by `slot_moves`.
        self.with_storage: set[str] = set()
        # The hosts that were seen to be unschedulable or gone since the last `run`.
        self._suspect_hosts: set[str] = set()
        # When each node was first found not Ready, if its condition gives no time.
        self._not_ready_since: dict[str, float] = {}
        self._wake_at: float | None = None
        # The hosts whose nodes seem to be gone, but are only not observed.
        self.hidden_hosts: Container[str] = ()
        self.paused = False

    def mark_due(self, workload: Workload) -> None:
        """Have the next `run` look at a Workload, which `PlacedWorkloads` must already know."""
        self._due.add(workload.meta.uid)
        self._on_sound_nodes.discard(workload.meta.uid)
        if stateful_set_key(workload) or self._workloads.by_uid[workload.meta.uid].mounts:
            self.with_storage.add(workload.meta.uid)

    def mark_due_with_same_slots(self, workload: Workload) -> None:
        """Like `mark_due`, after a change that left its slots and tolerations as they were."""
        self._due.add(workload.meta.uid)

    def forget(self, uid: str) -> None:
        for uids in (self._due, self._watched, self._on_sound_nodes, self.with_storage):
            uids.discard(uid)

    def mark_watched_due(self) -> None:
        self._due |= self._watched

    def pod_changed(self, placed: PlacedWorkload, is_gone: bool) -> None:
        """Make a Workload due if it is watched, or if it has storage and has just lost a pod."""
        meta = placed.reserved and placed.reserved.workload.meta
        if meta and (meta.uid in self._watched or (is_gone and meta.uid in self.with_storage)):
            self._due.add(meta.uid)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """Note a change to a node, other than a heartbeat."""
        self.mark_watched_due()
        if old and (new is None or hostname(old) != hostname(new)):
            self._suspect_hosts.add(hostname(old))
        if new and unschedulable_reason(new, ()):
            self._suspect_hosts.add(hostname(new))
        if old and (new is None or new.ready):
            self._not_ready_since.pop(old.meta.name, None)

    def has_work(self, now: float) -> bool:
        is_time = self._wake_at is not None and self._wake_at <= now
        return bool(self._due or self._suspect_hosts) or is_time

    def next_wake(self) -> float | None:
        """Return when the time of a node that is not Ready next runs out, or None."""
        return self._wake_at

    def run(self, now: float, busy: Container[str]) -> list[Decision]:
        """Return the decisions for the Workloads that are due.

        `busy` has the UIDs with an assumed decision. They are skipped, and become due again when
        that decision is confirmed.
        """
        self._collect_due(now)
        due, self._due = self._due, set()
        if self.paused:
            return []
        self._watched -= due
        found = (self._workloads.by_uid.get(uid) for uid in yielding(due) if uid not in busy)
        by_priority = {
            _priority_order(placed.reserved.workload): (placed, placed.reserved)
            for placed in found
            if placed and placed.reserved
        }
        decisions = []
        for order in yielding(sorted_in_turns(by_priority)):
            placed, reserved = by_priority[order]
            try:
                decision = self._decision_for(placed, reserved, now)
            except Exception as error:
                raise SchedulerFailure(WORKLOAD, reserved.workload.meta.key) from error
            if decision:
                decisions.append(decision)
                if isinstance(decision, Amend):
                    # Count the new slots now, so that the next Workload cannot take them too.
                    self._workloads.reserve(reserved._replace(admission=decision.admission))
        return decisions

    def waiting_for_room(self) -> Iterator[tuple[ReservedWorkload, PlacementRequest]]:
        """Yield the Workloads that would take any room that comes free, in the order of `run`."""
        waiting = {}
        for uid in yielding(self._watched):
            placed = self._workloads.by_uid[uid]
            if (reserved := placed.reserved) and not reserved.workload.must_release_quota:
                workload, demand, admission = reserved
                slots = ((pod_set, values[-1]) for pod_set, values in yielding(placed.slots))
                failed = {name: host for name, host in slots if host in workload.unhealthy_nodes}
                request = PlacementRequest(
                    workload, demand, admission.assignments, failed_hosts=failed
                )
                if failed or admission.awaits_topology:
                    waiting[_priority_order(workload)] = reserved, request
        return (waiting[order] for order in sorted(waiting))

    def _collect_due(self, now: float) -> None:
        """Make Workloads due for the time that has passed, and for the suspect hosts."""
        if self._wake_at is not None and self._wake_at <= now:
            self._wake_at = None
            self.mark_watched_due()
        if self._suspect_hosts:
            for uid, placed in yielding(self._workloads.by_uid.items()):
                if any(slot.where in self._suspect_hosts for slot in placed.slots.values()):
                    self._due.add(uid)
                    self._on_sound_nodes.discard(uid)
            self._suspect_hosts.clear()

    def _decision_for(
        self, placed: PlacedWorkload, reserved: ReservedWorkload, now: float
    ) -> Decision | None:
        workload, _, admission = reserved
        if workload.must_release_quota or workload.admission is None:
            return None
        if workload.is_elastic and (fitted := self._fit_to_slice(placed, reserved)):
            return fitted
        if admission.awaits_topology and all(each.state == "Ready" for each in workload.checks):
            amended = self._place_missing(reserved, {})
            if isinstance(amended, Amend):
                return amended
        # A slice has the pods of the one before it, even while it waits for checks or nodes.
        if workload.running_since is None:
            return None
        # A lone pod cannot move once it has been ungated, and its Workload ends with it.
        is_pinned = self._skips_lone_pods and placed.pods and _is_lone_pod(workload)
        failures = (
            self._failed_nodes(placed, reserved, now)
            if self._replaces_nodes and not is_pinned
            else {}
        )
        replaced = self._replace_failed_nodes(reserved, failures)
        return replaced if replaced or is_pinned else self._move_slots(placed, reserved)

    def _fit_to_slice(self, placed: PlacedWorkload, reserved: ReservedWorkload) -> Amend | None:
        workload, _, admission = reserved
        fitted = self._slot_mover.fitted_to_slice(placed, reserved)
        if fitted != admission.assignments:
            return Amend(workload, admission._replace(assignments=fitted), workload.unhealthy_nodes)
        if placed.surplus or any(has_surplus_slots(workload, each) for each in fitted):
            self._watched.add(workload.meta.uid)  # Some pods have yet to stop, or to be bound.
        return None

    def _move_slots(self, placed: PlacedWorkload, reserved: ReservedWorkload) -> Amend | None:
        workload, _, admission = reserved
        if workload.meta.uid not in self.with_storage:
            return None
        moved = self._slot_mover.moved_assignments(placed, reserved)
        if isinstance(moved, PlacementFailure):
            self._watched.add(workload.meta.uid)
        elif moved:
            return Amend(workload, admission._replace(assignments=moved), workload.unhealthy_nodes)
        return None

    def _replace_failed_nodes(
        self, reserved: ReservedWorkload, failures: Mapping[str, _NodeFailure]
    ) -> Decision | None:
        """Replace or drop a failed node, evict, or bring `status.unhealthyNodes` up to date.

        Return None if nothing needs to change. The module's docstring has the table of cases.
        """
        workload, _, admission = reserved
        failed = sorted(host for host, failure in failures.items() if not failure.tolerated)
        if len(failed) > 1:
            listed = ", ".join(
                f"{host} is {failures[host].cause}" for host in failed[:_MAX_NODES_NAMED]
            )
            message = kueue_messages.FAILED_NODES.format(names=", ".join(failed[:_MAX_NODES_NAMED]))
            return Evict(workload, NODE_FAILURES, f"{message} ({listed})")
        for host in failed or sorted(failures):
            amended = self._place_missing(reserved, dict.fromkeys(failures[host].pod_sets, host))
            if isinstance(amended, Amend):
                return amended
            if failed and (smaller := _drop_node(reserved, host, failures[host].pod_sets)):
                return smaller
            if failed and self._fails_fast:
                text = kueue_messages.NO_REPLACEMENT.format(names=host)
                message = f"{text} ({host} is {failures[host].cause}): {amended.message}"
                return Evict(workload, NODE_FAILURES, message)
        is_recorded = tuple(failed) == workload.unhealthy_nodes
        return None if is_recorded else Amend(workload, admission, tuple(failed))

    def _place_missing(
        self, reserved: ReservedWorkload, failed_hosts: Mapping[str, str]
    ) -> Amend | PlacementFailure:
        """Place the pod sets that lack slots, or replace the failed host of each given pod set.

        If that fails, the Workload is watched.
        """
        workload, demand, admission = reserved
        assignments = self._placer.place(
            PlacementRequest(workload, demand, admission.assignments, failed_hosts=failed_hosts)
        )
        if not isinstance(assignments, PlacementFailure) and assignments == admission.assignments:
            assignments = PlacementFailure(
                assignments[0].name, "", "its flavor is missing, or has no topology"
            )
        if isinstance(assignments, PlacementFailure):
            self._watched.add(workload.meta.uid)
            return assignments
        return Amend(workload, admission._replace(assignments=assignments))

    def _failed_nodes(
        self, placed: PlacedWorkload, reserved: ReservedWorkload, now: float
    ) -> dict[str, _NodeFailure]:
        """Return the hosts that the Workload must leave now. Watch it if any is unschedulable."""
        uid = reserved.workload.meta.uid
        if uid in self._on_sound_nodes:
            return {}
        failures: dict[str, _NodeFailure] = {}
        tolerations: dict[str, _Tolerations | None] = {}
        running = None
        for (pod_set, values), slot in yielding(placed.slots.items()):
            host = values[-1]
            if slot.account is not Account.HOST_SLOTS or host in self.hidden_hosts:
                continue
            nodes = self._usage.nodes_with_hostname(host)
            if any(not unschedulable_reason(node, ()) for node in nodes):
                continue
            if pod_set not in tolerations:
                tolerations[pod_set] = self._tolerations(reserved, pod_set)
            failure = _node_failure(nodes, tolerations[pod_set])
            if failure is None:
                continue
            self._watched.add(uid)
            if running is None:
                running = {pod.node for pod in placed.pods.values() if not pod.meta.deleting}
            if all(self._is_due_for_replacement(node, failure, running, now) for node in nodes):
                failures.setdefault(host, failure).pod_sets.append(pod_set)
        if uid not in self._watched:
            self._on_sound_nodes.add(uid)
        return failures

    def _tolerations(self, reserved: ReservedWorkload, name: str) -> _Tolerations | None:
        """Return a pod set's tolerations, or None if taints are not to count against it.

        Taints do not count with TASReplaceNodeOnNodeTaints off, nor while one of its flavors is
        missing, since that flavor may have tolerated them.
        """
        pod_set, assignment = reserved.workload.pod_set(name), reserved.admission.assignment(name)
        if not pod_set or not assignment or not self._replaces_on_taints:
            return None
        flavors = self._placer.flavors_of(assignment)
        if len(flavors) < len(set(assignment.flavors.values())):
            return None
        filter_of = partial(NodeFilter.of, reserved.workload, pod_set, flavors)
        try:
            return _Tolerations(filter_of().tolerations, filter_of(lasting=True).tolerations)
        except Unplaceable:
            return None  # no pod can have come of such a template

    def _is_due_for_replacement(
        self, node: Node, failure: _NodeFailure, running: Container[str | None], now: float
    ) -> bool:
        """Return whether the wait for an unschedulable node is over. If it is timed, set a wake-up.

        `running` has the names of the nodes with a pod of the Workload that is not being deleted.
        """
        if self._waits_for_pods or failure.tolerated:
            return node.meta.name not in running
        if node.ready:
            return True
        since = node.not_ready_since or self._not_ready_since.setdefault(node.meta.name, now)
        deadline = since + NOT_READY_SECONDS
        if now < deadline:
            self._wake_at = min(deadline, self._wake_at or deadline)
        return now >= deadline


def _node_failure(nodes: Sequence[Node], tolerations: _Tolerations | None) -> _NodeFailure | None:
    """Return what keeps a pod set off a host, or None if nothing does.

    `nodes` are the nodes with that hostname label, so there is nearly always one or none.
    """
    if not any(node.ready for node in nodes):
        return _NodeFailure("not ready" if nodes else "gone", [], tolerated=False)
    if tolerations is None:
        return None
    for given, tolerated in ((tolerations.present, False), (tolerations.lasting, True)):
        causes = [unschedulable_reason(node, given) for node in nodes]
        if all(causes) and (cause := causes[0]):
            return _NodeFailure(cause.phrase, [], tolerated)
    return None


def _drop_node(reserved: ReservedWorkload, host: str, pod_sets: Container[str]) -> Amend | None:
    """Amend the admission to do without a host, or return None if its slots are still needed.

    They are not needed if so many pods are done that the other slots will serve the rest.
    """
    workload, _, admission = reserved
    assignments = list(admission.assignments)
    for index, assignment in enumerate(assignments):
        if assignment.topology and assignment.name in pod_sets:
            levels, domains = decode(assignment.topology)
            rest = Placement(
                levels, tuple((values, pods) for values, pods in domains if values != (host,))
            )
            if rest.count < workload.slot_count(assignment):
                return None
            assignments[index] = assignment._replace(topology=encode(rest))
    return Amend(workload, admission._replace(assignments=tuple(assignments)))


def _priority_order(workload: Workload) -> tuple[object, ...]:
    return -workload.priority, workload.meta.created_at, workload.meta.key


def _is_lone_pod(workload: Workload) -> bool:
    """Return whether the Workload is that of a single Pod, and not of a pod group."""
    owners = workload.meta.owners
    is_group = names.GROUP_WORKLOAD_ANNOTATION in workload.meta.annotations
    return len(owners) == 1 and POD.is_kind_of(owners[0]) and not is_group
