"""What is in a queued Workload's way, what would help, and when it could start.

Every piece of advice is first tried on the scheduler's judge.
"""

from collections.abc import Iterator

from pykueue.api.kinds import LOCAL_QUEUE
from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.times import format_time
from pykueue.engine.explaining.shortages import main_obstacle, scarce_resource, short
from pykueue.engine.explaining.why import MOST_NAMED, Asker, Verdict, Why, some_of
from pykueue.lifecycle.time_limit import deadline
from pykueue.scheduling.inquiry import Inquiry, User
from pykueue.scheduling.judge import Outlook
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.survey import Occupant

_HIGHEST_PRIORITY = 2**31 - 1
_MOST_NODES_ITEMIZED = 8
_MOST_QUEUES_TRIED = 20


def with_prospects(why: Why, workload: Workload, explanation: Explanation, asker: Asker) -> Why:
    inquiry = asker.engine.scheduler.inquire(workload.meta.uid)
    if inquiry is None or not explanation.asks:
        return why
    obstacle = main_obstacle(explanation) if explanation.obstacles else None
    lacks_room = obstacle is not None and obstacle.cause in (Cause.QUOTA, Cause.NODES_BUSY)
    if obstacle and obstacle.misfit and _has_usable_nodes(obstacle.misfit):
        ask = next(a for a in explanation.asks if a.pod_set.name == obstacle.pod_set)
        why = why.adding(*_domains(obstacle.misfit, scarce_resource(obstacle, ask), asker))
    elif obstacle and lacks_room:
        why = why.adding(_in_the_way(obstacle, inquiry.users(obstacle), explanation, asker))
    if workload.admission:
        return why  # it only waits to grow
    position, pending = inquiry.position()
    why = why._replace(position=position)
    why = why.adding(
        f"Position {position} of {pending} in ClusterQueue {explanation.cluster_queue}."
    )
    if inquiry.holds_up_queue():
        why = why.adding(f"It holds up the {pending - 1} behind it, since the queue is StrictFIFO.")
    if explanation.victims and obstacle and lacks_room and not inquiry.has_preempted():
        return why.adding(f"When its turn comes, it preempts {asker.names(explanation.victims)}.")
    if explanation.victims or obstacle is None:
        return why
    if why.verdict is Verdict.WAITING and (moment := inquiry.room_at(deadline)):
        proviso = ", but others may take that room first" if position > 1 else ""
        why = why._replace(starts_by=moment if position == 1 else None)
        why = why.adding(f"Time limits make room for it by {format_time(moment)}{proviso}.")
    if why.verdict is not Verdict.BLOCKED:
        why = why.adding(*_own_remedies(workload, inquiry, why.verdict))
    return why.adding(_other_queue(workload, inquiry, asker), _plain_remedy(obstacle))


def _in_the_way(
    obstacle: Obstacle, users: list[User], explanation: Explanation, asker: Asker
) -> str | None:
    def part(user: User) -> str:
        amount = f"{format_amount(obstacle.resource, user.amount)} {obstacle.resource}"
        if user.cluster_queue == explanation.cluster_queue:
            return f"{asker.name(user.workload)}, {amount}"
        whose = f"ClusterQueue {user.cluster_queue}" + (", which borrows" * user.borrows)
        return f"{asker.name(user.workload)}, {amount} in {whose}"

    return f"In the way: {some_of(map(part, users), len(users))}." if users else None


def _has_usable_nodes(misfit: Misfit) -> bool:
    return misfit.nodes > sum(misfit.excluded.values())


def _domains(misfit: Misfit, resource: str, asker: Asker) -> Iterator[str]:
    survey = asker.engine.scheduler.survey
    levels = survey.levels(misfit.flavor)

    def part(occupant: Occupant) -> str:
        who = asker.name(occupant.workload) if occupant.workload else "pods outside any queue"
        return f"{who}, {format_amount(resource, occupant.amount)} on {occupant.where}"

    for domain in misfit.domains[:MOST_NAMED]:
        line = f"{short(levels[len(domain.values) - 1])} {domain.values[-1]}   "
        line += f"{format_amount(resource, domain.free.get(resource, 0))} {resource} free"
        by_node = survey.free_by_node(misfit.flavor, domain.values, resource)
        if 1 < len(by_node) <= _MOST_NODES_ITEMIZED and sum(by_node) == domain.free.get(resource):
            line += f" ({'+'.join(format_amount(resource, each) for each in by_node)})"
        found = survey.occupants(misfit.flavor, domain.values, resource)
        found = [each for each in found if not (misfit.if_empty and each.workload)]
        yield line + (f"   in the way: {some_of(map(part, found), len(found))}" if found else "")
    if misfit.excluded:
        counts = "; ".join(f"{n} {reason}" for reason, n in sorted(misfit.excluded.items()))
        yield f"Of the flavor's {misfit.nodes} nodes it may not use: {counts}."


def _own_remedies(workload: Workload, inquiry: Inquiry, verdict: Verdict) -> Iterator[str]:
    """Changes to the job itself."""
    relaxed = tuple(map(_preferring, workload.pod_sets))
    if relaxed != workload.pod_sets and inquiry.trial(workload._replace(pod_sets=relaxed)):
        yield "It would start now with podset-preferred-topology."
    widest = max(workload.pod_sets, key=lambda each: each.count)
    if widest.count > 1:
        index, shrunk = workload.pod_sets.index(widest), _edited(widest, {"minCount": 1})
        sets = (*workload.pod_sets[:index], shrunk, *workload.pod_sets[index + 1 :])
        which = f" in pod set {widest.name}" if len(sets) > 1 else ""
        if trial := inquiry.trial(workload._replace(pod_sets=sets)):
            pods = trial.choice.pods[index]
            yield f"It would start now with {pods} of its {widest.count} pods{which}."
        elif verdict is Verdict.NEVER and (
            trial := inquiry.trial(workload._replace(pod_sets=sets), Outlook.EMPTY)
        ):
            yield f"At most {trial.choice.pods[index]} of its {widest.count} pods{which} could fit."
    if trial := inquiry.trial(workload._replace(priority=_HIGHEST_PRIORITY), Outlook.USUAL):
        needed = 1 + max((each.holding.priority for each in trial.victims), default=-(2**31))
        raised = workload._replace(priority=needed)
        if needed > workload.priority and inquiry.trial(raised, Outlook.USUAL):
            yield f"With priority {needed} it would preempt its way in. It has {workload.priority}."


def _preferring(pod_set: PodSet) -> PodSet:
    request = dict(pod_set.topology_request or {})
    if not request.get("required"):
        return pod_set
    request["preferred"] = request.pop("required")
    return _edited(pod_set, {"topologyRequest": request})


def _edited(pod_set: PodSet, change: Obj) -> PodSet:
    return PodSet.parse(pod_set.to_obj() | change)


def _other_queue(workload: Workload, inquiry: Inquiry, asker: Asker) -> str | None:
    keys = sorted(each.meta.key for each in asker.engine.store.all(LOCAL_QUEUE))
    others = [
        name for space, name in keys if space == asker.namespace and name != workload.queue_name
    ]
    own = asker.engine.store.get(LOCAL_QUEUE, workload.local_queue)
    for name in others[:_MOST_QUEUES_TRIED]:
        local = asker.engine.store.get(LOCAL_QUEUE, (asker.namespace, name))
        elsewhere = local and own and local.cluster_queue != own.cluster_queue
        if elsewhere and inquiry.trial(workload._replace(queue_name=name)):
            return f"It would start now in LocalQueue {name}."
    return None


def _plain_remedy(obstacle: Obstacle) -> str | None:
    if obstacle.cause is Cause.TAINT:
        return f"It needs a toleration for {obstacle.subject}."
    if obstacle.cause is Cause.CONTRADICTION:
        return "An admin could list, for each of those resources, a flavor of the same nodes."
    if obstacle.limit is None:
        return None
    more = format_amount(obstacle.resource, obstacle.asked - obstacle.available)
    field, kind, name, _ = obstacle.limit
    setting = "quota in" if (field, kind) == ("nominalQuota", "Cohort") else f"the {field} of"
    return f"It lacks {more} {obstacle.resource}. An admin could raise {setting} {kind} {name}."
