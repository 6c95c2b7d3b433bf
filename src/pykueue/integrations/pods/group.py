"""Pod groups: pods that share a group name, and with it one Workload of that name.

No object stands for a group, and nobody but its user may be there to replace a pod. All that is
known about it must be read from its pods and its Workload, and pods vanish. So a member becomes an
owner of the Workload before it starts, and its finalizer keeps it visible for as long as it says
something: that it succeeded, or that it needs a replacement.

Each pass sorts the members by pod set, into succeeded, current (running or waiting) and lost
(failed or deleted). The rest follows from the counts:

- A pod set needs its count less its successes. A success releases its quota for good, and stays
  counted in the Workload's reclaimable pods when the pod is gone.
- Current pods beyond that need are surplus, and are deleted. With too few, the Workload waits for
  replacements.
- The group ends when all its pods have succeeded or, if one is marked as not retriable, when all
  have stopped. It also ends if nothing runs and a pod contradicts the admission. A serving group,
  whose pods have the annotation `pod-group-serving`, never ends, and a success there is a lost pod
  too.
- When no member is left the Workload is deleted, unless it is deactivated and has an owner that
  will create the pods again.

For example, a group of 3 pods in one pod set:

    what happens        succeeded   current   lost   needed   result
    a, b, c start                   a b c            3
    a succeeds          a           b c              2        a's quota is released
    b fails             a           c         b      2        waits; b keeps its finalizer
    d is created        a           c d       b      2        d starts; b loses its finalizer
    e is created        a           c d e            2        e is surplus
    c and d succeed     a c d                        0        the Workload finishes
"""

from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference
from pykueue.api.records.workload import EVICTED, PodSet, Workload
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.owner import Because, OwnerReport
from pykueue.core.requests import Read
from pykueue.integrations import priority, workloads
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.composition import (
    CompositionError,
    create_group_workload,
    group_pod_sets,
    has_fast_admission,
)
from pykueue.integrations.pods.deployment import is_of_paused_deployment
from pykueue.integrations.pods.shapes import exceeds, requests_of, role_of, spec_of
from pykueue.integrations.pods.steps import failure_to_start, occupies_slot
from pykueue.integrations.pods.workload_pods import (
    PAUSED_MESSAGE,
    PodContext,
    WorkloadPods,
    in_start_order,
    is_deactivated,
    name_conflicts,
    warning,
)
from pykueue.integrations.validation import prebuilt_workload

_EMPTY = "The pod group has no pods"
_FAILED = Because("PodsFailed", "Some Failed pods need replacement")


class _PodSetMembers(NamedTuple):
    """The members of a group that belong to one pod set."""

    pod_set: PodSet
    succeeded: list[Pod]
    current: list[Pod]  # running or waiting
    lost: list[Pod]  # failed or deleted
    done: int  # the number of successes, including those whose pods are gone

    @property
    def needed(self) -> int:
        """How many pods are still to succeed."""
        return self.pod_set.count - self.done

    @property
    def missing(self) -> int:
        """How many more pods must be created."""
        return max(0, self.needed - len(self.current))

    @property
    def is_ready(self) -> bool:
        return len([pod for pod in self.current if pod.ready]) >= self.needed


def is_member(pod: Pod) -> bool:
    """Return whether the pod is in a pod group. A serving object's pods have a group name too."""
    return pod_meta.group_name(pod.meta) is not None and not pod_meta.has_serving_workload(pod)


def is_workload_of_a_group(workload: Workload, pods: Sequence[Pod]) -> bool:
    """Return whether the Workload is a pod group's, or is prebuilt and named by one.

    To share its name is not enough, or a pod could start under any job's admission.
    """
    meta = workload.meta
    if meta.controller:
        return False
    if any(map(POD.is_kind_of, meta.owners)):
        return True
    if meta.annotations.get(names.GROUP_WORKLOAD_ANNOTATION) == "true":
        return names.IN_USE_FINALIZER in meta.finalizers or any(map(is_member, pods))
    return any(is_member(pod) and prebuilt_workload(pod.meta) for pod in pods)


def without_workload(key: Key, pods: Sequence[Pod], context: PodContext) -> WorkloadPods:
    """Describe a group that has no Workload, which is created once the group is complete."""
    _, name = key
    waiting = in_start_order(pod for pod in pods if is_member(pod) and pod_meta.is_waiting(pod))
    if not waiting:
        return WorkloadPods(pods)
    if prebuilt_workload(waiting[0].meta):
        problem = f"The prebuilt Workload {name} does not exist: the pods wait for it"
    else:
        try:
            return WorkloadPods(pods, create_workload=create_group_workload(name, waiting, context))
        except CompositionError as error:
            problem = str(error)
    return WorkloadPods(pods, events=[warning(waiting[0], "ErrWorkloadCompose", problem)])


def with_workload(workload: Workload, pods: Sequence[Pod], context: PodContext) -> WorkloadPods:
    """Describe a group and its Workload."""
    outsiders = (pod for pod in pods if not is_member(pod) or workload.is_finished)
    described = WorkloadPods(pods, workload, events=name_conflicts(outsiders, workload.meta.name))
    owners = {owner.uid for owner in workload.meta.owners}
    # A pod that ended without ever owning the Workload is left from an earlier group of this name.
    members = in_start_order(
        pod
        for pod in pods
        if is_member(pod) and (pod.meta.uid in owners or not pod_meta.is_ended_or_deleting(pod))
    )
    described.report = OwnerReport(evidence=(_read_members(workload, members),))
    if workload.is_finished:
        return described
    if workload.meta.deleting:
        described.to_delete = [p for p in members if p.meta.uid in owners and not p.meta.deleting]
    elif members:
        _describe(described, workload, members, context)
    else:
        # A deactivation is kept for as long as some owner may create the pods again.
        only_pods_own_it = all(map(POD.is_kind_of, workload.meta.owners))
        described.delete_workload = only_pods_own_it or not is_deactivated(workload)
        # On hold, it keeps its finalizer until it is deleted, and cannot pass for a bare Workload.
        described.report = described.report._replace(on_hold=_EMPTY)
    return described


def _describe(
    described: WorkloadPods, workload: Workload, members: list[Pod], context: PodContext
) -> None:
    """Fill in the description of a group that has members, and a Workload that is still in use."""
    serving = any(pod.meta.annotations.get(pod_meta.SERVING) == "true" for pod in members)
    described.serves = any(map(pod_meta.is_replica, members))
    roles, unmatched = _sort_into_pod_sets(workload, members, serving, context)
    current = [pod for role in roles for pod in role.current]

    # A lost pod may still be terminating on its node, and keeps its slot until it has stopped.
    described.eligible = {
        role.pod_set.name: role.current[: role.needed] + [pod for pod in role.lost if pod.node]
        for role in roles
    }
    described.surplus = [pod for role in roles for pod in role.current[role.needed :]]

    # A pod's own annotation pauses only an idle group, since nothing would replace its pods.
    idle = not any(occupies_slot(pod, context) for pod in members)
    described.paused = any(is_of_paused_deployment(pod, context) for pod in current) or (
        idle and any(is_paused(pod.meta) for pod in current)
    )

    # Under fast admission the group is not expected to be complete.
    missing = not current if has_fast_admission(members[0]) else any(role.missing for role in roles)
    pod_sets = _recomposed(workload, members, context) if unmatched and idle and missing else None
    if pod_sets is None:
        _warn_of_unmatched(described, unmatched, roles)
    remaining = [pod for pod in members if not pod_meta.is_ended_or_deleting(pod)]
    _set_workload_patch(described, workload, remaining, pod_sets, context)

    ended = None if serving else _ending(roles, members, context)
    if is_deactivated(workload):
        # Pods that are created anew must find the Workload again, deactivated as it is. With
        # only pods for owners, the garbage collector would delete it with the last of them.
        known = {owner.uid for owner in workload.meta.owners}
        described.extra_owners = [
            owner for owner in _recreating_controllers(members, serving) if owner.uid not in known
        ]
    if ended or described.extra_owners:
        kept = members  # until the end, or the new owners, are stored in the Workload
    else:
        kept = _pods_keeping_finalizer(roles, members, serving, context.now)
    described.keep_finalizer = {pod.meta.uid for pod in kept}

    described.report = described.report._replace(
        owner=(POD, (current or members)[0].meta),
        ended=ended or (None if serving else failure_to_start(described, workload, context)),
        ready=all(role.is_ready for role in roles),
        outdated=pod_sets is not None,
        on_hold=PAUSED_MESSAGE if described.paused else None,
        paused=described.paused,
        reclaimable={role.pod_set.name: role.done for role in roles if role.done},
        awaits_replacement=_replacement_reason(workload) if missing and not ended else None,
    )


def _sort_into_pod_sets(
    workload: Workload, members: list[Pod], serving: bool, context: PodContext
) -> tuple[list[_PodSetMembers], list[Pod]]:
    """Return the members of each pod set, and the waiting pods that fit none."""
    roles = {
        pod_set.name: _PodSetMembers(pod_set, succeeded=[], current=[], lost=[], done=0)
        for pod_set in workload.pod_sets
    }
    unmatched = []
    prebuilt = all(prebuilt_workload(pod.meta) for pod in members)
    for pod in members:
        role = roles.get(role_of(pod))
        if role is None or (
            pod_meta.is_waiting(pod) and not _fits(pod, role.pod_set, prebuilt, context)
        ):
            if pod_meta.is_waiting(pod):
                unmatched.append(pod)
        elif pod.phase == "Succeeded" and not serving:
            role.succeeded.append(pod)
        elif pod_meta.is_ended_or_deleting(pod):
            role.lost.append(pod)
        else:
            role.current.append(pod)
    counted = []
    for name, role in roles.items():
        done = max(len(role.succeeded), workload.reclaimable.get(name, 0))
        counted.append(role._replace(done=min(done, role.pod_set.count)))
    return counted, unmatched


def _fits(pod: Pod, pod_set: PodSet, prebuilt: bool, context: PodContext) -> bool:
    if prebuilt:
        return context.fits_prebuilt(pod, pod_set)
    return not exceeds(pod.requests, requests_of(pod_set))


def _recomposed(workload: Workload, members: list[Pod], context: PodContext) -> list[Obj] | None:
    """Return new pod sets if the waiting pods form a whole group, which has replaced the first."""
    waiting = [pod for pod in members if pod_meta.is_waiting(pod)]
    if workload.reclaimable or prebuilt_workload(waiting[0].meta):
        return None
    try:
        return group_pod_sets(waiting, context)
    except CompositionError:
        return None


def _warn_of_unmatched(
    described: WorkloadPods, unmatched: list[Pod], roles: list[_PodSetMembers]
) -> None:
    message = (
        f"The pod fits no role of its group ({', '.join(role.pod_set.name for role in roles)}): "
        "a replacement must ask for the same resources and nodes as the pod that it replaces"
    )
    described.events = [
        *described.events,
        *(warning(pod, "ErrWorkloadCompose", message) for pod in unmatched),
    ]


def _set_workload_patch(
    described: WorkloadPods,
    workload: Workload,
    pods: list[Pod],
    pod_sets: list[Obj] | None,
    context: PodContext,
) -> None:
    """Make the Workload follow the pods' labels, and take the new pod sets if there are any."""
    if not pods or prebuilt_workload(pods[0].meta):
        return
    # Pods are relabelled one at a time, and the group moves when the last has been.
    if len({pod.meta.labels.get(names.QUEUE_LABEL) for pod in pods}) == 1:
        resolved = priority.resolve(pods[0].meta, map(spec_of, pods), context.view)
        described.workload_patch = workloads.patch_from_labels(workload, pods[0].meta, resolved)
    if pod_sets and workload.admission is None:
        described.workload_patch["spec"] = described.workload_patch.get("spec", {}) | {
            "podSets": pod_sets
        }


def _ending(roles: list[_PodSetMembers], members: list[Pod], context: PodContext) -> Because | None:
    """Return the group's end, if it has come. The reason is Succeeded even if some pods failed."""
    done, size = sum(role.done for role in roles), sum(role.pod_set.count for role in roles)
    given_up = any(pod_meta.is_unretriable(pod.meta) for pod in members) and all(
        pod_meta.is_ended_or_deleting(pod) and not pod.is_live(context.now) for pod in members
    )
    finished = done == size or given_up
    return Because("Succeeded", f"Pods succeeded: {done}/{size}.") if finished else None


def _pods_keeping_finalizer(
    roles: list[_PodSetMembers], members: list[Pod], serving: bool, now: float
) -> list[Pod]:
    """Return the ended or deleted pods that must stay visible.

    Those are the successes, the lost pods that may yet succeed, and the newest lost pods for each
    replacement that is missing.
    """
    gone = (
        p.meta.deleting and not p.is_live(now) and not pod_meta.is_termination_target(p)
        for p in members
    )
    if all(gone):
        return []  # somebody deleted the whole group
    kept = []
    for role in roles:
        replaceable = [pod for pod in role.lost if _can_await_replacement(pod, serving)]
        may_yet_succeed = [pod for pod in replaceable if pod.is_live(now)]
        newest_first = list(reversed(replaceable))
        kept += [*role.succeeded, *may_yet_succeed, *newest_first[: role.missing]]
    return kept


def _can_await_replacement(pod: Pod, serving: bool) -> bool:
    """Return whether a lost pod may stay. It may not if it would be in its replacement's way."""
    in_the_way = pod.meta.deleting and (serving or _comes_back_by_name(pod))
    return names.MANAGED in pod.meta.finalizers and not pod_meta.is_gated(pod) and not in_the_way


def _comes_back_by_name(pod: Pod) -> bool:
    """Return whether the pod is a StatefulSet's, whose replacement needs the same name."""
    return pod.meta.controller is not None and STATEFUL_SET.is_kind_of(pod.meta.controller)


def _recreating_controllers(pods: list[Pod], serving: bool) -> list[OwnerReference]:
    """Return, as plain owners, the controllers that will create these pods again once deleted.

    Only StatefulSets and the controllers of a serving group's pods are known to do that.
    """
    remade = (
        pod for pod in pods if not pod.meta.deleting and (serving or _comes_back_by_name(pod))
    )
    controllers = {pod.meta.controller for pod in remade}
    return sorted(c._replace(controller=False, blocks_deletion=False) for c in controllers if c)


def _replacement_reason(workload: Workload) -> Because:
    """Return why the group waits for replacements: its eviction, or else failed pods."""
    eviction = workload.conditions.get(EVICTED)
    return Because(eviction.reason, eviction.message) if eviction and eviction.is_true else _FAILED


def _read_members(workload: Workload, members: list[Pod]) -> Read:
    """Return the read that finds all the group's pods. Only a label can narrow it."""
    meta = workload.meta
    labelled = members and all(
        pod.meta.labels.get(pod_meta.GROUP_NAME) == meta.name for pod in members
    )
    selector = f"{pod_meta.GROUP_NAME}={meta.name}" if labelled else pod_meta.ALL_MANAGED_PODS
    return Read(POD, meta.namespace, selector=selector, basis=meta.resource_version)
