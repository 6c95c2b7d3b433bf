"""The verdict and the headline for a queued Workload, from the obstacles that the scheduler found.

A Workload can meet an obstacle in each flavor, and may also have to wait for other Workloads. One
obstacle makes the headline, and the first few others follow as lines that begin with "Also".
"""

from collections.abc import Iterator

from pykueue.api.host_ports import is_host_port
from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.quantity import format_amount
from pykueue.explain.answer import (
    LOCAL_QUEUES_BY_NAMESPACE,
    Answer,
    Question,
    WhyVerdict,
    did_you_mean,
)
from pykueue.scheduling.quota import Limit
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.requests import PodSetRequest

MAX_OTHER_OBSTACLES = 6
# Of the obstacles in different flavors, the one that is most likely to clear makes the headline.
_MOST_TRANSIENT_FIRST = (Cause.NODES_BUSY, Cause.QUOTA, Cause.NODES_LACKING, Cause.TOO_BIG)
# These are about other Workloads and not about a flavor. They make the headline ahead of the rest.
_WAITS_FOR_OTHERS = (Cause.BEHIND, Cause.EARMARKED, Cause.PODS_NOT_READY, Cause.PREEMPTING)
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
_COMMON_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


def answer_for_pending(explanation: Explanation, question: Question) -> Answer:
    """Turn the scheduler's explanation of a queued Workload into an answer without suggestions."""
    obstacles = explanation.obstacles
    if not obstacles:
        return Answer(
            WhyVerdict.WAITING, "it fits, and is admitted when its turn comes.", awaits_write=True
        )
    if not explanation.requests:
        return answer_for_unusable_queue(obstacles[0], question)
    main = main_obstacle(explanation)
    turn = next((each for each in obstacles if each.cause in _WAITS_FOR_OTHERS), None)
    if turn:
        answer = _answer_for_turn(turn, explanation, question)
    else:
        verdict = WhyVerdict.WAITING if explanation.could_ever_fit else WhyVerdict.NEVER
        answer = Answer(verdict, _describe(main, explanation, question))
    in_headline = turn or main
    rest = [obstacle for obstacle in obstacles if obstacle is not in_headline]
    lines = (_describe(each, explanation, question) for each in rest[:MAX_OTHER_OBSTACLES])
    return answer.with_details(*(f"Also: {line}" for line in lines))


def main_obstacle(explanation: Explanation) -> Obstacle:
    """Return the obstacle that is most likely to clear, preferring a rare resource such as GPUs."""
    return min(explanation.obstacles, key=_headline_order)


def _headline_order(obstacle: Obstacle) -> tuple[int, bool]:
    causes = _MOST_TRANSIENT_FIRST
    rank = causes.index(obstacle.cause) if obstacle.cause in causes else len(causes)
    return rank, obstacle.resource in _COMMON_RESOURCES


def answer_for_unusable_queue(obstacle: Obstacle, question: Question) -> Answer:
    """Answer for a Workload that its LocalQueue or ClusterQueue keeps from being evaluated."""
    name, view = obstacle.subject, question.sources.view
    if obstacle.cause is Cause.NO_LOCAL_QUEUE:
        here = (q.meta.name for q in view.find(LOCAL_QUEUES_BY_NAMESPACE, question.namespace))
        missing = f"namespace {question.namespace} has no LocalQueue {name}"
        return Answer(
            WhyVerdict.NEVER, (missing if name else "it names no queue") + did_you_mean(name, here)
        )
    if obstacle.cause is Cause.NO_CLUSTER_QUEUE:
        answer = Answer(
            WhyVerdict.NEVER, f"its LocalQueue feeds ClusterQueue {name}, which does not exist."
        )
        return answer.with_details(
            "An admin must create that ClusterQueue, or point the LocalQueue at another."
        )
    report = question.sources.scheduler.cluster_queue_report
    if (
        obstacle.cause is Cause.LOCAL_QUEUE_STOPPED
        or report(name).active_condition.reason == "Stopped"
    ):
        answer = Answer(WhyVerdict.PAUSED, _plain_sentence(obstacle))
        return answer.with_details(
            "It keeps its place until an admin sets that stopPolicy to None."
        )
    answer = Answer(WhyVerdict.NEVER, _plain_sentence(obstacle))
    return answer.with_details(
        "It keeps its place, and is considered once an admin has put that right."
    )


def _answer_for_turn(turn: Obstacle, explanation: Explanation, question: Question) -> Answer:
    """Answer for a Workload that waits for others: its victims, or Workloads that go first."""
    ahead, queue = question.job_names(explanation.ahead), explanation.cluster_queue
    if turn.cause is Cause.PREEMPTING:
        victims = question.job_names(explanation.victims)
        return Answer(
            WhyVerdict.WAITING, f"it has preempted {victims}, and starts once those pods stop."
        )
    if turn.cause is Cause.PODS_NOT_READY:
        headline = (
            f"the pods of {ahead} are not ready, and blockAdmission admits one job at a time."
        )
    elif turn.cause is Cause.EARMARKED:
        headline = f"the room that it needs is held for {ahead}."
    else:
        record = question.sources.view.get(CLUSTER_QUEUE, ("", queue or ""))
        strict = "StrictFIFO " if record and record.spec.strict_fifo else ""
        headline = f"behind {ahead}, which is at the head of {strict}ClusterQueue {queue}."
    alone = "It would fit now by itself." if len(explanation.obstacles) == 1 else None
    return Answer(WhyVerdict.BLOCKED, headline).with_details(alone)


def _describe(obstacle: Obstacle, explanation: Explanation, question: Question) -> str:
    """Describe one obstacle in a sentence, with figures where it has some."""
    request = next((a for a in explanation.requests if a.pod_set.name == obstacle.pod_set), None)
    queue, resource = explanation.cluster_queue or "", obstacle.resource
    if request is None:
        return _plain_sentence(obstacle)
    if obstacle.limit:
        return _describe_quota_shortage(obstacle, obstacle.limit, request)
    if obstacle.cause is Cause.NOT_COVERED:
        record = question.sources.view.get(CLUSTER_QUEUE, ("", queue))
        groups = record.spec.resource_groups if record else ()
        covered = (name for group in groups for name in group.resources)
        needs = _describe_request(request, resource)
        lack = f"needs {needs}, and ClusterQueue {queue} has no quota for that"
        return lack + did_you_mean(resource, covered)
    failure = obstacle.placement_failure
    if failure and failure.nodes and not failure.problem:
        return _describe_node_shortage(obstacle, request, queue, question)
    if failure:
        return f"{obstacle.detail}."
    levels = question.sources.scheduler.capacity_report.levels(obstacle.flavor)
    unknown = [level for level in _requested_levels(request) if level not in levels]
    if obstacle.cause is Cause.TOPOLOGY_MISMATCH and levels and unknown:
        lack = f"the topology of flavor {obstacle.flavor} has no level {unknown[0]}"
        return lack + did_you_mean(unknown[0], levels)
    return _plain_sentence(obstacle)


def _plain_sentence(obstacle: Obstacle) -> str:
    """Describe an obstacle in plain words if there are some for its cause, or else in Kueue's."""
    words = _PLAIN_WORDS.get(obstacle.cause)
    return f"{words.format_map(obstacle._asdict()) if words else obstacle}."


def _describe_quota_shortage(obstacle: Obstacle, limit: Limit, request: PodSetRequest) -> str:
    """Say what a pod set needs, how much quota is free, and which setting limits that."""
    resource, owner = obstacle.resource, f"{limit.kind} {limit.name}"
    requested, room, bound = (
        format_amount(resource, each)
        for each in (obstacle.requested, obstacle.available, limit.amount)
    )
    needs = _describe_request(request, resource)
    if obstacle.requested != request.pods * _amount_per_pod(request, resource):
        needs = f"{requested} {resource}"
    binding_limit = {
        "nominalQuota": f"{owner} has {bound} in all",
        "borrowingLimit": f"{owner} may borrow {bound} at most",
        "lendingLimit": f"{owner} lends {bound} at most",
    }[limit.field]
    if obstacle.cause is Cause.TOO_BIG:
        state = f"its queue can never have more than {room}"
    else:
        state = f"its queue has only {room} free" if obstacle.available else "none is free"
    return (
        f"needs {needs} of flavor {obstacle.flavor}, and {state}: {binding_limit} ({limit.field})."
    )


def _describe_node_shortage(
    obstacle: Obstacle, request: PodSetRequest, queue: str, question: Question
) -> str:
    """Say what a pod set needs of the nodes, and for how many of its pods they have room."""
    failure, resource = obstacle.placement_failure, scarce_resource(obstacle, request)
    assert failure
    if sum(failure.excluded.values()) == failure.nodes:
        reasons = " or ".join(sorted(each.phrase for each in failure.excluded))
        return f"its pods may use no node of flavor {failure.flavor}: each is {reasons}."
    level = level_noun(failure.level) if failure.level else None
    where = f" in one {level}" if level else ""
    where += "".join(f", {size} to a {level_noun(name)}" for name, size in failure.slices)
    where += "".join(f", {rule}" for rule in failure.rules)
    subject = f"the roomiest {level} has" if level else f"the nodes of flavor {failure.flavor} have"
    even = ", even with no job there" if failure.if_empty else ""
    room = f"{subject} room for {failure.fitting} of those pods{even}."
    for port in filter(is_host_port, sorted(failure.lacking)):
        room += f" Of those nodes, {failure.lacking[port]} already have {port} in use."
    note = _quota_note(obstacle, resource, queue, question)
    return f"needs {_describe_request(request, resource)}{where}, and {room}{note}"


def _quota_note(obstacle: Obstacle, resource: str, queue: str, question: Question) -> str:
    """Return a sentence that says that quota is not the problem, if the nodes are only busy."""
    sources, flavor = question.sources, obstacle.flavor
    record = sources.view.get(CLUSTER_QUEUE, ("", queue))
    if record is None or obstacle.cause is not Cause.NODES_BUSY:
        return ""
    for group in record.spec.resource_groups:
        if quota := group.flavors.get(flavor, {}).get(resource):
            usage = sources.scheduler.cluster_queue_report(queue).reserved_usage
            used = format_amount(resource, usage.get((flavor, resource), 0))
            return f" Quota is fine ({used} of {format_amount(resource, quota.nominal)} used)."
    return ""


def scarce_resource(obstacle: Obstacle, request: PodSetRequest) -> str:
    """Return the resource that most nodes lack for a pod set. In a tie, a rare one wins."""
    lacking = obstacle.placement_failure.lacking if obstacle.placement_failure else {}
    wanted = [name for name, amount in sorted(request.demand.node.items()) if amount] + ["pods"]
    return min(wanted, key=lambda name: (-lacking.get(name, 0), name in _COMMON_RESOURCES))


def level_noun(level: str) -> str:
    """Turn the label of a topology level into a noun, such as "rack" for `example.com/rack`."""
    name = level.rpartition("/")[2].removeprefix("topology-")
    return "node" if name == "hostname" else name


def _amount_per_pod(request: PodSetRequest, resource: str) -> int:
    if resource == "pods":
        return 1
    return {**request.demand.node, **request.demand.quota}.get(resource, 0)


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
