"""One obstacle of the scheduler's as a sentence, in a few words, and as JSON."""

from collections.abc import Iterator
from math import isfinite

from pykueue.api.host_ports import is_host_port
from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.node_health import NodeExclusion
from pykueue.api.objects import Obj, dig, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.devices import class_resource
from pykueue.api.records.pod_spec import required_node_affinity
from pykueue.api.records.workload import PodSet
from pykueue.api.resource_names import COMMON_RESOURCES
from pykueue.explain.answer import Question, did_you_mean, join_first_few
from pykueue.explain.devices import brief_fault, describe_fault, fault_to_obj
from pykueue.explain.places import level_noun
from pykueue.scheduling.explanation import HELD
from pykueue.scheduling.quota import Limit
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.requests import PodSetRequest

# The words of a condition are Kueue's, since programs match on them. A person gets plainer ones.
_PLAIN_WORDS = {
    Cause.LOCAL_QUEUE_STOPPED: "LocalQueue {subject} is stopped",
    Cause.NAMESPACE: (
        "the namespaceSelector of ClusterQueue {subject} does not select this namespace"
    ),
    Cause.TAINT: "pod set {pod_set} does not tolerate the taint {subject} of flavor {flavor}",
    Cause.SELECTOR: (
        "the node selector or affinity of pod set {pod_set} rules out flavor {flavor}, whose nodes "
        "have {detail}"
    ),
    Cause.LABEL_CONFLICT: "pod set {pod_set} cannot use flavors {subject} and {flavor}: {detail}",
    Cause.TOPOLOGY_MISMATCH: "pod set {pod_set} cannot use flavor {flavor}: {detail}",
}
# For each cause, its name in JSON and a few words for a table.
_NAMES = {
    Cause.NO_LOCAL_QUEUE: ("NoLocalQueue", "no such queue"),
    Cause.LOCAL_QUEUE_STOPPED: ("LocalQueueStopped", "queue stopped"),
    Cause.NO_CLUSTER_QUEUE: ("NoClusterQueue", "no such ClusterQueue"),
    Cause.CLUSTER_QUEUE_INACTIVE: ("ClusterQueueInactive", "queue inactive"),
    Cause.NAMESPACE: ("NamespaceNotSelected", "namespace not selected"),
    Cause.INVALID: ("Invalid", "invalid"),
    Cause.DEVICES: ("Devices", "devices"),
    Cause.NOT_COVERED: ("ResourceNotCovered", "no quota for {resource}"),
    Cause.TAINT: ("Taint", "taint {subject}"),
    Cause.SELECTOR: ("NodeSelector", "node selector"),
    Cause.LABEL_CONFLICT: ("FlavorsConflict", "flavors conflict"),
    Cause.TOPOLOGY_MISMATCH: ("TopologyMismatch", "topology request"),
    Cause.TOO_BIG: ("TooBig", "too big for its queue"),
    Cause.QUOTA: ("Quota", "quota"),
    Cause.NODES_BUSY: ("NodesBusy", "nodes full"),
    Cause.NODES_LACKING: ("NodesLacking", "too few nodes"),
    Cause.RESERVED: ("Reserved", "held for a reservation"),
    Cause.RESERVED_NODES: ("NodesReserved", "nodes held for a reservation"),
    Cause.PREEMPTING: ("Preempting", "preempting"),
    Cause.PREEMPTION_LOOP: ("PreemptionLoop", "stopped preempting"),
    Cause.MIN_RUN_TIME: ("MinRunTime", "victims' min-run-time"),
    Cause.KEPT_FOR_PREEMPTOR: ("RoomKeptForPreemptor", "room held for another job"),
    Cause.MAY_NOT_BORROW: ("MayNotBorrow", "may not borrow"),
    Cause.EARMARKED: ("RoomHeld", "room held for another job"),
    Cause.BEHIND: ("BehindHead", "behind the head"),
    Cause.PODS_NOT_READY: ("PodsNotReady", "blockAdmission"),
}


def brief_cause(obstacle: Obstacle) -> str:
    if obstacle.device_fault:
        return brief_fault(obstacle.device_fault)
    if obstacle.cause is Cause.QUOTA and obstacle.limits:
        limit = obstacle.limits[0]
        if limit.field == "borrowingLimit":
            return "borrowing limit"
        if sum(each.amount for each in limit.withheld) >= limit.lacking:
            return "lending limit"
    _, words = _NAMES[obstacle.cause]
    return words.format_map(obstacle._asdict())


def obstacle_to_obj(obstacle: Obstacle) -> Obj:
    """Return an obstacle as an entry of `obstacles` in the JSON of `why`."""

    def quantity(amount: int) -> str:
        return format_amount(obstacle.resource, amount)

    def limit_to_obj(limit: Limit) -> Obj:
        withheld = [each._asdict() | {"amount": quantity(each.amount)} for each in limit.withheld]
        amounts = {"amount": quantity(limit.amount), "lacking": quantity(limit.lacking)}
        return without_blanks(limit._asdict() | amounts | {"withheld": withheld})

    cause, _ = _NAMES[obstacle.cause]
    where = {"podSet": obstacle.pod_set, "flavor": obstacle.flavor, "resource": obstacle.resource}
    obj = without_blanks({"cause": cause} | where)
    if obstacle.device_fault:
        obj |= {"podSet": obstacle.subject, "devices": fault_to_obj(obstacle.device_fault)}
    if obstacle.limits:
        obj |= {"requested": quantity(obstacle.requested), "free": quantity(obstacle.available)}
        obj["lacking"] = quantity(obstacle.limits[0].lacking)
        obj["limits"] = list(map(limit_to_obj, obstacle.limits))
    if obstacle.cause in HELD:
        obj["reservedIn"] = obstacle.subject
    if obstacle.cause is Cause.RESERVED:
        obj |= {"requested": quantity(obstacle.requested), "free": quantity(obstacle.available)}
    if (failure := obstacle.placement_failure) and not failure.problem:
        obj |= {"pods": failure.wanted, "podsThatFit": failure.fitting, "nodes": failure.nodes}
        obj |= without_blanks({"level": failure.level})
    return obj


def request_of(obstacle: Obstacle, explanation: Explanation) -> PodSetRequest | None:
    """Return the request of the pod set that has met an obstacle, if it is about one."""
    return next((r for r in explanation.requests if r.pod_set.name == obstacle.pod_set), None)


def describe_obstacle(obstacle: Obstacle, explanation: Explanation, question: Question) -> str:
    """Describe one obstacle in a sentence or two, with figures where it has some."""
    request, queue = request_of(obstacle, explanation), explanation.cluster_queue or ""
    if obstacle.device_fault:
        return describe_fault(obstacle.subject, obstacle.device_fault, question)
    if request is None:
        return plain_sentence(obstacle)
    if obstacle.cause in HELD:
        return _describe_hold(obstacle, request, question)
    if obstacle.limits:
        note = _reclaim_note(obstacle, explanation, question)
        return _describe_quota_shortage(obstacle, request, explanation) + note
    if obstacle.cause is Cause.NOT_COVERED:
        record = question.sources.view.get(CLUSTER_QUEUE, ("", queue))
        groups = record.spec.resource_groups if record else ()
        covered = (name for group in groups for name in group.resources)
        needs = _describe_request(request, obstacle.resource)
        lack = f"needs {needs}, and ClusterQueue {queue} has no quota for that"
        mappings = question.sources.settings.device_mappings.values()
        if any(each.resource == obstacle.resource for found in mappings for each in found):
            return f"{lack}. That is what the Configuration maps its DeviceClass to."
        return lack + did_you_mean(obstacle.resource, covered, "It has quota only for")
    failure = obstacle.placement_failure
    if failure and not failure.problem:
        return _describe_node_shortage(obstacle, request, queue, question)
    if failure:
        return f"{obstacle.detail}."
    levels = question.sources.scheduler.capacity_report.levels(obstacle.flavor)
    unknown = [level for level in _requested_levels(request) if level not in levels]
    if obstacle.cause is Cause.TOPOLOGY_MISMATCH and levels and unknown:
        lack = f"the topology of flavor {obstacle.flavor} has no level {unknown[0]}"
        return lack + did_you_mean(unknown[0], levels)
    return plain_sentence(obstacle)


def plain_sentence(obstacle: Obstacle) -> str:
    """Describe an obstacle in plain words if there are some for its cause, or else in Kueue's."""
    words = _PLAIN_WORDS.get(obstacle.cause)
    return f"{words.format_map(obstacle._asdict()) if words else obstacle}."


def _describe_hold(obstacle: Obstacle, request: PodSetRequest, question: Question) -> str:
    """Say for whom the room that a pod set needs is held, and until when."""
    reservation = question.sources.scheduler.reservation_questions().of_queue(obstacle.subject)
    if reservation is None:
        return plain_sentence(obstacle)
    resource = obstacle.resource or scarce_resource(obstacle, request)
    room = "the quota that is free is"
    if obstacle.cause is Cause.RESERVED_NODES:
        room = "the nodes that have room are"
    elif obstacle.available < obstacle.requested:
        room = "the quota that it could get by preempting is"
    holder, start = question.job_name(reservation.info.workload), reservation.start
    until = "until that has started"
    if isfinite(start) and not question.for_event:  # The start moves, and the event would stay.
        until = f"until {question.until(max(start, question.now))}"
    return (
        f"needs {_describe_request(request, resource)} of flavor {obstacle.flavor}, and {room} "
        f"held for {holder} (ClusterQueue {obstacle.subject}) {until}."
    )


def _describe_quota_shortage(
    obstacle: Obstacle, request: PodSetRequest, explanation: Explanation
) -> str:
    """Say what a pod set needs, how much quota is free, and which settings limit that."""
    resource = obstacle.resource
    room, needs = format_amount(resource, obstacle.available), _describe_request(request, resource)
    if obstacle.requested != request.pods * _amount_per_pod(request, resource):
        needs = f"{format_amount(resource, obstacle.requested)} {resource}"
    is_whole_job = explanation.base and obstacle.cause is Cause.TOO_BIG
    if obstacle.cause is Cause.TOO_BIG:
        state = f"its queue can never have more than {room}"
    else:
        state = f"its queue has only {room} free" if obstacle.available else "none is free"
    limits = ", and ".join(_describe_limit(each, resource) for each in obstacle.limits)
    # The scheduler stops at the first pod set that does not fit, which may be a small leader.
    total = sum(each.pods * _amount_per_pod(each, resource) for each in explanation.requests)
    rest = total - obstacle.requested if len(explanation.requests) > 1 else 0
    others = f" (and {format_amount(resource, rest)} more for its other pods)" if rest > 0 else ""
    others = ", counting the pods that run" if is_whole_job else others
    return f"needs {needs} of flavor {obstacle.flavor}{others}, and {state}: {limits}."


def _describe_limit(limit: Limit, resource: str) -> str:
    owner, amount = f"{limit.kind} {limit.name}", format_amount(resource, limit.amount)
    if limit.field == "borrowingLimit":
        return f"{owner} may borrow {amount} at most (borrowingLimit)"
    text = f"{owner} has {amount} in all (nominalQuota)"
    if not limit.withheld:
        return text
    parts = (f"{w.kind} {w.name} keeps {format_amount(resource, w.amount)}" for w in limit.withheld)
    return f"{text}, of which {join_first_few(parts, len(limit.withheld), ', ')} (lendingLimit)"


def _reclaim_note(obstacle: Obstacle, explanation: Explanation, question: Question) -> str:
    """Return a sentence on why a queue does not take back the quota that it has lent, if it has."""
    sources, name = question.sources, explanation.cluster_queue or ""
    record, queue = sources.view.get(CLUSTER_QUEUE, ("", name)), sources.scheduler.quota_of(name)
    if obstacle.cause is not Cause.QUOTA or explanation.victims or not (record and queue):
        return ""
    if explanation.protected or any(e.cause is Cause.MAY_NOT_BORROW for e in explanation.obstacles):
        return ""  # No policy is what keeps it from its quota.
    fr, policy = (obstacle.flavor, obstacle.resource), record.spec.reclaim_within_cohort
    nominal, used = queue.subtree_quota.get(fr, 0), queue.usage.get(fr, 0)
    others = (each for each in queue.root().subtree() if each.parent and each is not queue)
    if obstacle.available >= nominal - used or not any(each.borrows(fr) for each in others):
        return ""
    own, in_use, over = (
        format_amount(obstacle.resource, each)
        for each in (nominal, used, used + obstacle.requested - nominal)
    )
    lent = f" ClusterQueue {name} uses {in_use} of its own {own}, and lends to others"
    if not queue.borrows(fr, obstacle.requested):
        return "" if policy == "Any" else f"{lent}, but its reclaimWithinCohort is {policy}."
    if policy == "Never" or sources.settings.fair_sharing:
        return ""
    return f"{lent}. This job would take it {over} over that, so it may not reclaim."


def _describe_node_shortage(
    obstacle: Obstacle, request: PodSetRequest, queue: str, question: Question
) -> str:
    """Say what a pod set needs of the nodes, and for how many of its pods they have room."""
    failure, resource = obstacle.placement_failure, scarce_resource(obstacle, request)
    assert failure
    if not failure.nodes:
        return (
            f"flavor {failure.flavor} has no nodes just now: none has its nodeLabels and a label "
            "for each level of its topology."
        )
    if sum(failure.excluded.values()) == failure.nodes:
        reasons = sorted(describe_exclusion(each, request.pod_set) for each in failure.excluded)
        unusable = f"its pods may use no node of flavor {failure.flavor}"
        return f"{unusable}: each is {' or '.join(reasons)}."
    level = level_noun(failure.level) if failure.level else None
    where = f" in one {level}" if level else ""
    where += "".join(f", {size} to a {level_noun(name)}" for name, size in failure.slices)
    where += "".join(f", {rule}" for rule in failure.rules)
    subject = f"the roomiest {level} has" if level else f"the nodes of flavor {failure.flavor} have"
    even = ", even with no job there" if failure.if_empty else ""
    room = f"{subject} room for {failure.fitting} of those pods{even}."
    for port in filter(is_host_port, sorted(failure.lacking)):
        room += f" Of those nodes, {failure.lacking[port]} already have {port} in use."
    note = _quota_note(obstacle, request, resource, queue, question)
    return f"needs {_describe_request(request, resource)}{where}, and {room}{note}"


def describe_exclusion(exclusion: NodeExclusion, pod_set: PodSet) -> str:
    """Complete "the node is", with the labels that a node selector or an affinity is about."""
    spec, labels = pod_set.scheduling_spec, []
    if exclusion.kueue_name == "nodeSelector":
        labels = [f"{key}={value}" for key, value in (spec.get("nodeSelector") or {}).items()]
    elif exclusion.kueue_name == "affinity":
        for term in dig(required_node_affinity(spec), "nodeSelectorTerms") or ():
            rules = *(term.get("matchExpressions") or ()), *(term.get("matchFields") or ())
            labels += [f"on {rule.get('key')}" for rule in rules]
    return f"{exclusion.phrase} {', '.join(sorted(set(labels)))}".rstrip()


def _quota_note(
    obstacle: Obstacle, request: PodSetRequest, resource: str, name: str, question: Question
) -> str:
    """Return a sentence that says that quota is not the problem, if the nodes are only busy."""
    for device_class, mappings in question.sources.settings.device_mappings.items():
        if resource == class_resource(device_class):
            resource = mappings[0].resource
    queue, fr = question.sources.scheduler.quota_of(name), (obstacle.flavor, resource)
    if queue is None or fr not in queue.quotas or obstacle.cause is not Cause.NODES_BUSY:
        return ""
    wanted = request.pods * _amount_per_pod(request, resource)
    unused = max(0, queue.quotas[fr].nominal - queue.usage.get(fr, 0))
    if wanted > unused:
        return f" Quota is fine: it would borrow {format_amount(resource, wanted - unused)}."
    return f" Quota is fine: its queue has {format_amount(resource, unused)} unused."


def scarce_resource(obstacle: Obstacle, request: PodSetRequest) -> str:
    """Return the resource that most nodes lack for a pod set. In a tie, a rare one wins."""
    lacking = obstacle.placement_failure.lacking if obstacle.placement_failure else {}
    wanted = [name for name, amount in sorted(request.demand.placed.items()) if amount] + ["pods"]
    return min(wanted, key=lambda name: (-lacking.get(name, 0), name in COMMON_RESOURCES))


def _amount_per_pod(request: PodSetRequest, resource: str) -> int:
    if resource == "pods":
        return 1
    return {**request.demand.placed, **request.demand.quota}.get(resource, 0)


def _describe_request(request: PodSetRequest, resource: str) -> str:
    """Say how much of a resource a pod set requests, as in "2 x 8 cpu"."""
    if resource == "pods":
        return f"{request.pods} pods"
    per_pod = f"{format_amount(resource, _amount_per_pod(request, resource))} {resource}"
    return per_pod if request.pods == 1 else f"{request.pods} x {per_pod}"


def _requested_levels(request: PodSetRequest) -> Iterator[str]:
    """Yield every topology level that a pod set's topology request names."""
    topology_request = request.pod_set.topology_request or {}
    fields = "required", "preferred", "podSetSliceRequiredTopology"
    yield from filter(None, map(topology_request.get, fields))
    for layer in topology_request.get("podsetSliceRequiredTopologyConstraints") or ():
        yield layer["topology"]
