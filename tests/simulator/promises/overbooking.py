"""Check promise 5: nothing is overbooked.

The limits are those that the manager had seen when it decided. The usage is the real one: every
admission that is stored, and every admission that is in flight and can still be stored.
"""

from collections import Counter, defaultdict
from itertools import count
from typing import NamedTuple

from tests.simulator import devices, raw, slices
from tests.simulator.promises.excess import least_excess
from tests.simulator.promises.quotas import QuotaTrees, usage_of
from tests.simulator.promises.seen import Seen
from tests.simulator.promises.violation import Violation

_LIMITING_KINDS = (
    "ClusterQueue",
    "Cohort",
    "Node",
    "Pod",
    "Workload",
    "ResourceClaim",
    *devices.KINDS,
)


class _Decision(NamedTuple):
    """The place of a decision in the order of decisions, and the objects seen at that time."""

    turn: int
    seen: dict


class _Admission(NamedTuple):
    """A decision, and its Workload before and after the write.

    Before a replacement, there is the slice that it replaces, as that was seen.
    """

    decision: _Decision
    before: dict
    after: dict


class OverbookingCheck:
    def __init__(self, server, seen):
        self._server, self._seen = server, seen
        self._turns = count(1)
        self._decisions, self._admissions = {}, {}

    def deciding(self, uid):
        seen = {kind: dict(self._seen.tables[kind]) for kind in _LIMITING_KINDS}
        self._decisions[uid] = _Decision(next(self._turns), seen)

    def sending(self, call, calls_in_flight):
        stored = self._server.get("Workload", call.key)
        if not _would_change_admission(call, stored):
            return
        after = _after(call, stored)
        if not _takes_more(stored, after):
            return
        if raw.has(stored, "Finished"):
            raise Violation(2, f"{raw.title(stored)} is given quota after it has finished")
        decision = self._decisions[raw.uid(stored)]
        before = slices.replaced(stored, decision.seen["Workload"].values()) or stored
        self._admissions[raw.uid(stored)] = _Admission(decision, before, after)
        _check_stated_usage(stored, after, Seen(decision.seen))
        reserving = self._reserving([*calls_in_flight(), call])
        # A write that is sent late may be what a later decision has overlooked.
        for uid, admission in self._admissions.items():
            if admission.decision.turn >= decision.turn and uid in reserving:
                earlier = [
                    each
                    for other, each in reserving.items()
                    if self._turn(other) < admission.decision.turn
                    if other != raw.uid(admission.before)
                ]
                _check_quota(admission, earlier, self._server)
                _check_nodes(admission, earlier, self._server)
                _check_devices_of_nodes(admission, self._server)

    def _turn(self, uid):
        return self._admissions[uid].decision.turn if uid in self._admissions else 0

    def _reserving(self, calls):
        workloads = dict(self._server.tables["Workload"])
        for call in calls:
            stored = self._server.get(call.kind, call.key)
            if call.kind == "Workload" and _would_change_admission(call, stored):
                workloads[call.key] = _after(call, stored)
        return {
            raw.uid(each): each for each in workloads.values() if raw.has_quota_reservation(each)
        }


def _would_change_admission(call, stored):
    if stored is None or raw.admission(call.body) in (None, raw.admission(stored)):
        return False
    return call.body["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]


def _after(call, stored):
    return raw.patched(stored, {"status": {"admission": raw.admission(call.body)}})


def _takes_more(before, after):
    if raw.admission(before) is None:
        return True
    return bool(
        raw.charge(after) - raw.charge(before) or raw.cpu_by_node(after) - raw.cpu_by_node(before)
    )


def _check_stated_usage(before, workload, seen):
    """Check the charge of new quota. An admission that is amended may keep its devices per pod."""
    if not (raw.admission(before) or devices.is_countable(workload, seen)):
        raise Violation(5, f"{raw.title(workload)} is admitted, but its devices cannot be counted")
    for role, given in raw.assignments(workload).items():
        template, stated = raw.pod_sets(workload)[role]["template"], given.get("resourceUsage", {})
        stated = Counter({resource: raw.millis(each) for resource, each in stated.items()})
        if raw.admission(before) and stated == raw.times(given["count"], raw.slot(before, role)):
            continue
        least, most = (
            raw.times(given["count"], demand(template, workload, seen))
            for demand in (devices.least_demand, devices.most_demand)
        )
        old = slices.replaced(before, seen.all("Workload"))
        if old and raw.admission(old):  # Its slots stay as large as the pods that may run in them.
            most |= raw.times(given["count"], raw.slot(old, role))
        if not least <= stated <= most:
            raise Violation(5, f"{raw.title(workload)} is not charged what its pods request")


def _check_quota(admission, others, server):
    seen, queue = admission.decision.seen, raw.admission(admission.after)["clusterQueue"]
    trees = QuotaTrees(seen["ClusterQueue"].values(), seen["Cohort"].values())
    usage = usage_of([*others, admission.before]) + _seen_excess(seen, others, server)
    for flavor_resource, more in (
        raw.charge(admission.after) - raw.charge(admission.before)
    ).items():
        if passed := trees.limit_passed(queue, flavor_resource, usage, more):
            raise Violation(
                5, f"{raw.title(admission.after)} takes {passed} of {' '.join(flavor_resource)}"
            )


def _seen_excess(seen, workloads, server):
    """Return the excess of the pods that the manager had seen, as far as it still exists."""
    pods, excess, source = defaultdict(list), Counter(), Seen(seen)
    for pod, real in _still_live(seen, server):
        if known := slices.named(raw.named_workload(pod), source):
            requests = devices.held(pod, known, source) & devices.held(real, known, server)
            pods[raw.key(known)].append((raw.label(pod, raw.POD_SET), requests))
    for workload in slices.charged(workloads):
        known = seen["Workload"].get(raw.key(workload))
        if known and raw.admission(known) == raw.admission(workload):
            excess += least_excess(workload, pods[raw.key(workload)])
    return excess


def _still_live(seen, server):
    """Return the pods that were seen live and still are, each as it was seen and as it is."""
    pairs = ((pod, server.by_uid.get(raw.uid(pod))) for pod in seen["Pod"].values())
    return [pair for pair in pairs if all(each and raw.is_live(each, server.now) for each in pair)]


def node_loads(workloads, pods):
    """Return the CPU in use by node and Workload. A pod in its Workload's slot counts once."""
    loads = defaultdict(Counter)
    for pod in pods:
        host = pod["spec"].get("nodeName") or raw.at(pod, "spec", "nodeSelector", raw.HOST)
        loads[host][raw.named_workload(pod)] += raw.cpu(pod)
    for workload in workloads:
        for host, amount in raw.cpu_by_node(workload).items():
            key = raw.pods_key(workload)
            loads[host][key] = max(loads[host][key], amount)
    return loads


def _check_nodes(admission, others, server):
    gained = raw.cpu_by_node(admission.after) - raw.cpu_by_node(admission.before)
    if not gained:
        return
    seen = admission.decision.seen
    pods = [pod for pod, _ in _still_live(seen, server) if "nodeName" in pod["spec"]]
    # An admission may move to where its own pods ran when that was decided.
    own = [
        pod
        for pod in seen["Pod"].values()
        if raw.admission(admission.before)
        if raw.named_workload(pod) == raw.pods_key(admission.before)
        if "nodeName" in pod["spec"] and raw.is_active(pod) and pod not in pods
    ]
    before = node_loads([*others, admission.before], pods + own)
    after = node_loads([*others, admission.after], pods)
    for host in gained:
        load, node = after[host].total(), seen["Node"].get(host)
        room = raw.millis(node["status"]["allocatable"]["cpu"]) if node else 0
        if load > max(room, before[host].total()):
            raise Violation(
                5, f"{raw.title(admission.after)} takes node {host} to {load}m of {room}m"
            )


def _check_devices_of_nodes(admission, server):
    """Check that a first placement leaves each pod its devices, beside the pods that were seen."""
    seen, workload = Seen(admission.decision.seen), admission.after
    published = devices.per_node(seen)
    if raw.cpu_by_node(admission.before) or not any(seen.get("Node", each) for each in published):
        return
    taken = defaultdict(Counter)
    for role, given in raw.assignments(workload).items():
        claimed = devices.claimed_by_class(raw.pod_sets(workload)[role]["template"], workload, seen)
        for host, pods in raw.hosts(given).items():
            taken[host] += raw.times(pods, claimed)
    for host, own in taken.items():
        others = Counter()
        for pod, _ in _still_live(admission.decision.seen, server):
            if pod["spec"].get("nodeName") == host and raw.work(pod) != raw.work(workload):
                others += devices.held_by_class(pod, seen)
        for name in own:
            if seen.get("DeviceClass", name) and own[name] + others[name] > published[host]:
                raise Violation(5, f"{raw.title(workload)} takes more devices than {host} has")
