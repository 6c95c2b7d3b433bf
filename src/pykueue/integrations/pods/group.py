"""Pods that share a group name, and with it one Workload of that name."""

from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Owner
from pykueue.api.records.workload import EVICTED, PodSet, Workload
from pykueue.api.requests import Read
from pykueue.api.volumes import STATEFUL_SET
from pykueue.integrations import priority, workloads
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pods import marks
from pykueue.integrations.pods.composition import (
    CompositionError,
    create_group_workload,
    group_pod_sets,
    is_fast,
)
from pykueue.integrations.pods.crew import (
    PAUSED,
    Context,
    Crew,
    by_claim,
    is_switched_off,
    name_conflicts,
    warning,
)
from pykueue.integrations.pods.deployment import is_of_paused_deployment
from pykueue.integrations.pods.shapes import exceeds, requests_of, role_of, spec_of
from pykueue.integrations.pods.steps import failure_to_start, occupies
from pykueue.integrations.validation import prebuilt_workload
from pykueue.lifecycle.owner import Because, OwnerReport

_EMPTY = "The pod group has no pods"
_FAILED = Because("PodsFailed", "Some Failed pods need replacement")


class _Role(NamedTuple):
    """The members of one pod set."""

    pod_set: PodSet
    succeeded: list[Pod]
    current: list[Pod]  # running or waiting
    lost: list[Pod]  # failed or deleted
    done: int  # successes, with those whose pods are gone

    @property
    def places(self) -> int:
        return self.pod_set.count - self.done

    @property
    def missing(self) -> int:
        return max(0, self.places - len(self.current))


def is_member(pod: Pod) -> bool:
    return marks.group_name(pod.meta) is not None and not marks.is_of_service(pod)


def is_workload_of_a_group(workload: Workload, pods: Sequence[Pod]) -> bool:
    """Sharing its name is not enough, or a pod could start under any job's admission."""
    meta = workload.meta
    if meta.controller:
        return False
    if any(map(POD.names, meta.owners)):
        return True
    if meta.annotations.get(names.GROUP_WORKLOAD_ANNOTATION) == "true":
        return names.IN_USE_FINALIZER in meta.finalizers or any(map(is_member, pods))
    return any(is_member(pod) and prebuilt_workload(pod.meta) for pod in pods)


def without_workload(key: Key, pods: Sequence[Pod], context: Context) -> Crew:
    waiting = by_claim(pod for pod in pods if is_member(pod) and marks.is_waiting(pod))
    if not waiting:
        return Crew(pods)
    if prebuilt_workload(waiting[0].meta):
        problem = f"The prebuilt Workload {key[1]} does not exist: the pods wait for it"
    else:
        try:
            return Crew(pods, creation=create_group_workload(key[1], waiting, context))
        except CompositionError as error:
            problem = str(error)
    return Crew(pods, events=[warning(waiting[0], "ErrWorkloadCompose", problem)])


def with_workload(workload: Workload, pods: Sequence[Pod], context: Context) -> Crew:
    strangers = (pod for pod in pods if not is_member(pod) or workload.is_finished)
    crew = Crew(pods, workload, events=name_conflicts(strangers, workload.meta.name))
    owners = {owner.uid for owner in workload.meta.owners}
    # A pod that ended without ever owning the Workload is left from an earlier group of this name.
    members = by_claim(
        pod for pod in pods if is_member(pod) and (pod.meta.uid in owners or not marks.is_over(pod))
    )
    crew.facts = OwnerReport(evidence=(_search(workload, members),))
    if workload.is_finished:
        return crew
    if workload.meta.deleting:
        crew.doomed = [p for p in members if p.meta.uid in owners and not p.meta.deleting]
    elif members:
        _describe(crew, workload, members, context)
    else:
        crew.discard = not is_switched_off(workload) or all(map(POD.names, workload.meta.owners))
        # It keeps its finalizer until it is deleted, or it could pass for a bare Workload.
        crew.facts = crew.facts._replace(hold=_EMPTY)
    return crew


def _describe(crew: Crew, workload: Workload, members: list[Pod], context: Context) -> None:
    serving = any(pod.meta.annotations.get(marks.SERVING) == "true" for pod in members)
    crew.serves = any(map(marks.is_replica, members))
    roles, strays = _cast(workload, members, serving, context)
    current = [pod for role in roles for pod in role.current]
    crew.seats = {
        role.pod_set.name: role.current[: role.places] + [p for p in role.lost if p.node]
        for role in roles
    }
    crew.excess = [pod for role in roles for pod in role.current[role.places :]]
    idle = not any(occupies(pod, context) for pod in members)
    crew.paused = any(is_of_paused_deployment(pod, context) for pod in current) or (
        idle and any(is_paused(pod.meta) for pod in current)
    )
    missing = not current if is_fast(members[0]) else any(role.missing for role in roles)
    pod_sets = _recomposed(workload, members, context) if strays and idle and missing else None
    if pod_sets is None:
        _turn_away(crew, strays, roles)
    _follow(crew, workload, [p for p in members if not marks.is_over(p)], pod_sets, context)
    ended = None if serving else _ending(roles, members, context)
    if is_switched_off(workload):
        # Pods that are made anew must find the Workload again, deactivated as it is.
        known = {owner.uid for owner in workload.meta.owners}
        crew.owners = [owner for owner in _makers(members, serving) if owner.uid not in known]
    pinned = members if ended or crew.owners else _pinned(roles, members, serving, context.now)
    crew.pinned = {pod.meta.uid for pod in pinned}
    crew.facts = crew.facts._replace(
        owner=(POD, (current or members)[0].meta),
        ended=ended or (None if serving else failure_to_start(crew, workload, context)),
        ready=all(sum(pod.ready for pod in role.current) >= role.places for role in roles),
        outdated=pod_sets is not None,
        hold=PAUSED if crew.paused else None,
        reclaimable={r.pod_set.name: r.done for r in roles if r.done},
        awaits_replacement=_loss(workload) if missing and not ended else None,
    )


def _cast(
    workload: Workload, members: list[Pod], serving: bool, context: Context
) -> tuple[list[_Role], list[Pod]]:
    """Sort the members by pod set. Those that are left over wait, and fit none."""
    roles = {each.name: _Role(each, [], [], [], 0) for each in workload.pod_sets}
    strays = []
    prebuilt = all(prebuilt_workload(pod.meta) for pod in members)
    for pod in members:
        role = roles.get(role_of(pod))
        if role is None or (
            marks.is_waiting(pod) and not _fits(pod, role.pod_set, prebuilt, context)
        ):
            strays += [pod] if marks.is_waiting(pod) else []
        elif pod.phase == "Succeeded" and not serving:
            role.succeeded.append(pod)
        else:
            (role.lost if marks.is_over(pod) else role.current).append(pod)
    counted = []
    for name, role in roles.items():
        done = max(len(role.succeeded), workload.reclaimable.get(name, 0))
        counted.append(role._replace(done=min(done, role.pod_set.count)))
    return counted, strays


def _fits(pod: Pod, pod_set: PodSet, prebuilt: bool, context: Context) -> bool:
    if prebuilt:
        return context.fits_prebuilt(pod, pod_set)
    return not exceeds(pod.requests, requests_of(pod_set))


def _recomposed(workload: Workload, members: list[Pod], context: Context) -> list[Obj] | None:
    """The pod sets of a whole group of another shape that has replaced the first."""
    waiting = [pod for pod in members if marks.is_waiting(pod)]
    if workload.reclaimable or prebuilt_workload(waiting[0].meta):
        return None
    try:
        return group_pod_sets(waiting, context)
    except CompositionError:
        return None


def _turn_away(crew: Crew, strays: list[Pod], roles: list[_Role]) -> None:
    message = (
        f"The pod fits no role of its group ({', '.join(role.pod_set.name for role in roles)}): "
        "a replacement must ask for the same resources and nodes as the pod that it replaces"
    )
    crew.events = [*crew.events, *(warning(pod, "ErrWorkloadCompose", message) for pod in strays)]


def _follow(
    crew: Crew, workload: Workload, pods: list[Pod], pod_sets: list[Obj] | None, context: Context
) -> None:
    if not pods or prebuilt_workload(pods[0].meta):
        return
    # Pods are relabelled one at a time, and the group moves when the last has been.
    if len({pod.meta.labels.get(names.QUEUE_LABEL) for pod in pods}) == 1:
        resolved = priority.resolve(pods[0].meta, map(spec_of, pods), context.view)
        crew.change = workloads.follow_labels(workload, pods[0].meta, resolved)
    if pod_sets and workload.admission is None:
        crew.change["spec"] = crew.change.get("spec", {}) | {"podSets": pod_sets}


def _ending(roles: list[_Role], members: list[Pod], context: Context) -> Because | None:
    done, size = sum(role.done for role in roles), sum(role.pod_set.count for role in roles)
    given_up = any(marks.is_unretriable(pod.meta) for pod in members) and all(
        marks.is_over(pod) and not pod.is_live(context.now) for pod in members
    )
    finished = done == size or given_up
    return Because("Succeeded", f"Pods succeeded: {done}/{size}.") if finished else None


def _pinned(roles: list[_Role], members: list[Pod], serving: bool, now: float) -> list[Pod]:
    """A finalizer keeps the record of a success, or a place for a replacement."""
    gone = (
        p.meta.deleting and not p.is_live(now) and not marks.was_told_to_stop(p) for p in members
    )
    if all(gone):
        return []  # somebody deleted the whole group
    pinned = []
    for role in roles:
        holders = [pod for pod in role.lost if _holds_a_place(pod, serving)]
        undecided = [pod for pod in holders if pod.is_live(now)]
        pinned += [*role.succeeded, *undecided, *holders[::-1][: role.missing]]
    return pinned


def _holds_a_place(pod: Pod, serving: bool) -> bool:
    in_the_way = pod.meta.deleting and (serving or _comes_back_by_name(pod))
    return names.MANAGED in pod.meta.finalizers and not marks.is_gated(pod) and not in_the_way


def _comes_back_by_name(pod: Pod) -> bool:
    return pod.meta.controller is not None and STATEFUL_SET.names(pod.meta.controller)


def _makers(pods: list[Pod], serving: bool) -> list[Owner]:
    """The controllers whose pods do not stay once deleted, as plain owners."""
    remade = (
        pod for pod in pods if not pod.meta.deleting and (serving or _comes_back_by_name(pod))
    )
    controllers = {pod.meta.controller for pod in remade}
    return sorted(c._replace(controller=False, blocks_deletion=False) for c in controllers if c)


def _loss(workload: Workload) -> Because:
    eviction = workload.conditions.get(EVICTED)
    return Because(eviction.reason, eviction.message) if eviction and eviction.holds else _FAILED


def _search(workload: Workload, members: list[Pod]) -> Read:
    meta = workload.meta
    labelled = members and all(
        pod.meta.labels.get(marks.GROUP_NAME) == meta.name for pod in members
    )
    selector = f"{marks.GROUP_NAME}={meta.name}" if labelled else marks.ALL_MANAGED_PODS
    return Read(POD, meta.namespace, selector=selector, basis=meta.version)
