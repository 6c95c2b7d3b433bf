"""The details for a queued Workload: what is in its way, when it could start, and what would help.

A suggestion that says that the Workload would start is no guess. The scheduler has evaluated a copy
of the Workload with that change (`WhatIf`), and found that it can start.
"""

from collections.abc import Iterator
from heapq import nsmallest

from pykueue.api.kinds import LOCAL_QUEUE
from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.times import format_time
from pykueue.core.turns import yielding
from pykueue.explain.answer import (
    LOCAL_QUEUES_BY_NAMESPACE,
    MAX_NAMED,
    Answer,
    Question,
    WhyVerdict,
    join_first_few,
)
from pykueue.explain.obstacles import level_noun, scarce_resource
from pykueue.explain.pending import relevant_obstacles
from pykueue.explain.positions import Positions
from pykueue.lifecycle.time_limit import execution_deadline
from pykueue.scheduling.evaluator import EvaluationMode
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.topology.capacity_report import CapacityUser
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.what_if import QuotaUser, WhatIf

_LOWEST_PRIORITY, _HIGHEST_PRIORITY = -(2**31), 2**31 - 1  # a priority is an int32
_MAX_NODES_ITEMIZED = 8
_MAX_QUEUES_TRIED = 20


def with_suggestions(
    answer: Answer, workload: Workload, explanation: Explanation, question: Question
) -> Answer:
    """Return the answer with the details for a Workload that waits for quota or nodes.

    No change is suggested for a Workload that fits, or that gets its room by preempting.
    """
    what_if = question.sources.scheduler.what_if(workload.meta.uid)
    if what_if is None or not explanation.requests:
        return answer
    obstacle = relevant_obstacles(explanation)[0] if explanation.obstacles else None
    lacks_room = obstacle is not None and obstacle.cause in (Cause.QUOTA, Cause.NODES_BUSY)
    if obstacle and (failure := obstacle.placement_failure) and _has_usable_nodes(failure):
        request = next(r for r in explanation.requests if r.pod_set.name == obstacle.pod_set)
        resource = scarce_resource(obstacle, request)
        answer = answer.with_details(*_describe_domains(failure, resource, question))
    elif obstacle and lacks_room:
        users = what_if.quota_users(obstacle)
        answer = answer.with_details(_describe_quota_users(obstacle, users, explanation, question))
    if workload.admission:
        return answer  # a StatefulSet that waits to scale up has no position in the queue
    positions = Positions(question.sources)
    position, pending = (
        positions.of(workload) or 0,
        positions.in_line(explanation.cluster_queue or ""),
    )
    answer = answer._replace(position=position or None)
    answer = answer.with_details(
        f"Position {position} of {pending} in ClusterQueue {explanation.cluster_queue}."
        if position
        else None
    )
    if what_if.blocks_queue():
        answer = answer.with_details(
            f"It holds up the {pending - 1} behind it, since the queue is StrictFIFO."
        )
    if explanation.victims and obstacle and lacks_room and not what_if.has_preempted():
        return answer.with_details(
            f"When its turn comes, it preempts {question.job_names(explanation.victims)}."
        )
    if explanation.victims or obstacle is None:
        return answer
    if answer.verdict is WhyVerdict.WAITING and (moment := what_if.room_at(execution_deadline)):
        proviso = ", but others may take that room first" if position > 1 else ""
        answer = answer._replace(starts_by=moment if position == 1 else None)
        answer = answer.with_details(
            f"Time limits make room for it by {format_time(moment)}{proviso}."
        )
    if answer.verdict is not WhyVerdict.BLOCKED:
        answer = answer.with_details(
            _suggest_preferred_topology(workload, what_if),
            _suggest_fewer_pods(workload, what_if, answer.verdict),
            _suggest_priority(workload, what_if),
        )
    return answer.with_details(
        _suggest_other_queue(workload, what_if, question), _suggest_from_obstacle(obstacle)
    )


def _describe_quota_users(
    obstacle: Obstacle, users: list[QuotaUser], explanation: Explanation, question: Question
) -> str | None:
    """List the Workloads that use the quota that is lacking, or return None if there are none."""

    def describe(user: QuotaUser) -> str:
        amount = f"{format_amount(obstacle.resource, user.amount)} {obstacle.resource}"
        if user.cluster_queue == explanation.cluster_queue:
            return f"{question.job_name(user.workload)}, {amount}"
        whose = f"ClusterQueue {user.cluster_queue}"
        if user.borrows:
            whose += ", which borrows"
        return f"{question.job_name(user.workload)}, {amount} in {whose}"

    return f"In the way: {join_first_few(map(describe, users), len(users))}." if users else None


def _has_usable_nodes(failure: PlacementFailure) -> bool:
    return failure.nodes > sum(failure.excluded.values())


def _describe_domains(
    failure: PlacementFailure, resource: str, question: Question
) -> Iterator[str]:
    """Yield a line for each of the roomiest domains, with its free room and who uses the rest."""
    report = question.sources.scheduler.capacity_report
    levels = report.levels(failure.flavor)

    def describe(user: CapacityUser) -> str:
        who = question.job_name(user.workload) if user.workload else "pods outside any queue"
        return f"{who}, {format_amount(resource, user.amount)} on {user.where}"

    for domain in failure.domains[:MAX_NAMED]:
        line = f"{level_noun(levels[len(domain.values) - 1])} {domain.values[-1]}   "
        line += f"{format_amount(resource, domain.free.get(resource, 0))} {resource} free"
        nodes = report.node_names(failure.flavor, domain.values)
        if 1 < len(nodes) <= _MAX_NODES_ITEMIZED:
            by_node = [report.free_on(node, resource) for node in nodes]
            if sum(by_node) == domain.free.get(resource):
                line += f" ({'+'.join(format_amount(resource, each) for each in by_node)})"
        found = report.users(failure.flavor, domain.values, resource)
        if failure.if_empty:
            # The pods would not fit even if every Workload left, so none of them is in the way.
            found = [user for user in found if user.workload is None]
        if found:
            line += f"   in the way: {join_first_few(map(describe, found), len(found))}"
        yield line
    if failure.excluded:
        counts = "; ".join(f"{n} {reason.phrase}" for reason, n in sorted(failure.excluded.items()))
        yield f"Of the flavor's {failure.nodes} nodes it may not use: {counts}."


def _suggest_preferred_topology(workload: Workload, what_if: WhatIf) -> str | None:
    """Suggest preferring a topology level in place of requiring it, if the Workload would start."""
    relaxed = workload._replace(pod_sets=tuple(map(_with_preferred_topology, workload.pod_sets)))
    if relaxed.pod_sets != workload.pod_sets and what_if.evaluate_changed(relaxed):
        return "It would start now with podset-preferred-topology."
    return None


def _suggest_fewer_pods(workload: Workload, what_if: WhatIf, verdict: WhyVerdict) -> str | None:
    """Say with how many pods of its largest pod set the Workload would start, or could ever fit."""
    largest = max(workload.pod_sets, key=lambda pod_set: pod_set.count)
    if largest.count <= 1:
        return None
    pod_sets, index = list(workload.pod_sets), workload.pod_sets.index(largest)
    pod_sets[index] = _edited(largest, {"minCount": 1})
    shrinkable = workload._replace(pod_sets=tuple(pod_sets))
    of_all = f"of its {largest.count} pods"
    if len(pod_sets) > 1:
        of_all += f" in pod set {largest.name}"
    if evaluation := what_if.evaluate_changed(shrinkable):
        return f"It would start now with {evaluation.assignment.pods[index]} {of_all}."
    if verdict is not WhyVerdict.NEVER:
        return None
    if evaluation := what_if.evaluate_changed(shrinkable, EvaluationMode.EMPTY_CLUSTER):
        return f"At most {evaluation.assignment.pods[index]} {of_all} could fit."
    return None


def _suggest_priority(workload: Workload, what_if: WhatIf) -> str | None:
    """Name a priority with which the Workload would preempt: one above that of all its victims."""
    mode = EvaluationMode.WITH_PREEMPTION
    at_highest = what_if.evaluate_changed(workload._replace(priority=_HIGHEST_PRIORITY), mode)
    if at_highest is None:
        return None
    victim_priorities = (victim.reservation.priority for victim in at_highest.victims)
    needed = 1 + max(victim_priorities, default=_LOWEST_PRIORITY)
    raised = workload._replace(priority=needed)
    if needed > workload.priority and what_if.evaluate_changed(raised, mode):
        return f"With priority {needed} it would preempt its way in. It has {workload.priority}."
    return None


def _with_preferred_topology(pod_set: PodSet) -> PodSet:
    request = dict(pod_set.topology_request or {})
    if not request.get("required"):
        return pod_set
    request["preferred"] = request.pop("required")
    return _edited(pod_set, {"topologyRequest": request})


def _edited(pod_set: PodSet, change: Obj) -> PodSet:
    return PodSet.parse(pod_set.to_obj() | change)


def _suggest_other_queue(workload: Workload, what_if: WhatIf, question: Question) -> str | None:
    """Name another LocalQueue of the namespace in which the Workload would start now."""
    view = question.sources.view
    queues = yielding(view.find(LOCAL_QUEUES_BY_NAMESPACE, question.namespace))
    others = (each for each in queues if each.meta.name != workload.queue_name)
    own = view.get(LOCAL_QUEUE, workload.local_queue)
    for local in nsmallest(_MAX_QUEUES_TRIED, others, key=lambda each: each.meta.name):
        name = local.meta.name
        elsewhere = own and local.cluster_queue != own.cluster_queue
        if elsewhere and what_if.evaluate_changed(workload._replace(queue_name=name)):
            return f"It would start now in LocalQueue {name}."
    return None


def _suggest_from_obstacle(obstacle: Obstacle) -> str | None:
    """Name the remedy that follows from the obstacle itself. This one is not evaluated."""
    if obstacle.cause is Cause.TAINT:
        return f"It needs a toleration for {obstacle.subject}."
    if obstacle.cause is Cause.LABEL_CONFLICT:
        return "An admin could list, for each of those resources, a flavor of the same nodes."
    return None
