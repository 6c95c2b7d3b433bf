"""Pod groups: pods that share a group name, and with it one Workload of that name.

No object stands for a group, and nobody but its user may be there to replace a pod. All that is
known about it must be read from its pods and its Workload, and pods vanish. So a member becomes an
owner of the Workload before it starts, and its finalizer keeps it visible for as long as it says
something: that it succeeded, or that it needs a replacement.

Each pass splits the members by pod set, into succeeded, current (running or waiting) and lost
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

from functools import partial
from typing import NamedTuple

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference
from pykueue.api.records.workload import EVICTED, PodSet, Workload
from pykueue.api.resuming import listed_stops
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.owner import Because, OwnerReport
from pykueue.core.requests import Read
from pykueue.integrations import workloads
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.composition import (
    CompositionError,
    create_group_workload,
    group_pod_sets,
    has_fast_admission,
)
from pykueue.integrations.pods.deployment import is_of_paused_deployment
from pykueue.integrations.pods.shapes import exceeds, requests_of, role_of
from pykueue.integrations.pods.steps import failure_to_start, is_idle
from pykueue.integrations.pods.workload_pods import (
    PAUSED_MESSAGE,
    PodContext,
    WorkloadPods,
    is_deactivated,
    name_conflicts,
    pod_priority,
    warning,
    warnings,
)
from pykueue.integrations.validation import own_time_limit, prebuilt_workload

_EMPTY = "The pod group has no pods"
_FAILED = Because("PodsFailed", "Some Failed pods need replacement")


class _PodSetMembers(NamedTuple):
    """The members of a group that belong to one pod set."""

    pod_set: PodSet
    succeeded: Pods
    current: Pods  # running or waiting
    lost: Pods  # failed or deleted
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
        return len(self.current.where(lambda pod: pod.ready)) >= self.needed


def is_member(pod: Pod) -> bool:
    """Return whether the pod is in a pod group. A serving object's pods have a group name too."""
    return pod_meta.group_name(pod.meta) is not None and not pod_meta.has_serving_workload(pod)


def is_workload_of_a_group(workload: Workload, pods: Pods) -> bool:
    """Return whether the Workload is a pod group's, or is prebuilt and named by one.

    To share its name is not enough, or a pod could start under any job's admission.
    """
    meta = workload.meta
    if meta.controller:
        return False
    if meta.is_owned_by_a_pod:
        return True
    if meta.annotations.get(names.GROUP_WORKLOAD_ANNOTATION) == "true":
        return names.IN_USE_FINALIZER in meta.finalizers or pods.some(is_member)
    return pods.some(lambda pod: is_member(pod) and prebuilt_workload(pod.meta))


def without_workload(key: Key, pods: Pods, context: PodContext) -> WorkloadPods:
    """Describe a group that has no Workload, which is created once the group is complete."""
    _, name = key
    waiting = pods.where(lambda pod: is_member(pod) and pod_meta.is_waiting(pod))
    if not waiting:
        return WorkloadPods(pods)
    if prebuilt_workload(waiting.first.meta):
        problem = f"The prebuilt Workload {name} does not exist: the pods wait for it"
    else:
        try:
            return WorkloadPods(pods, create_workload=create_group_workload(name, waiting, context))
        except CompositionError as error:
            problem = str(error)
    return WorkloadPods(pods, events=[warning(waiting.first, "ErrWorkloadCompose", problem)])


def with_workload(workload: Workload, pods: Pods, context: PodContext) -> WorkloadPods:
    """Describe a group and its Workload."""
    outsiders = pods.where(lambda pod: not is_member(pod) or workload.is_finished)
    described = WorkloadPods(pods, workload, events=name_conflicts(outsiders, workload.meta.name))
    owners = workload.meta.owner_uids
    # A pod that ended without ever owning the Workload is left from an earlier group of this name.
    members = pods.where(
        lambda pod: (
            is_member(pod) and (pod.meta.uid in owners or not pod_meta.is_ended_or_deleting(pod))
        )
    )
    described.report = OwnerReport(evidence=(_read_members(workload, members),))
    if workload.is_finished:
        return described
    if workload.meta.deleting:
        described.to_delete = members.where(lambda p: p.meta.uid in owners and not p.meta.deleting)
    elif members:
        _describe(described, workload, members, context)
    else:
        # A deactivation is kept for as long as some owner may create the pods again.
        only_pods_own_it = not workload.meta.owners_other_than_pods
        described.delete_workload = only_pods_own_it or not is_deactivated(workload)
        # On hold, it keeps its finalizer until it is deleted, and cannot pass for a bare Workload.
        described.report = described.report._replace(on_hold=_EMPTY)
    return described


def _describe(
    described: WorkloadPods, workload: Workload, members: Pods, context: PodContext
) -> None:
    """Fill in the description of a group that has members, and a Workload that is still in use."""
    serving = members.some(lambda pod: pod_meta.is_serving(pod.meta))
    described.serves = members.some(pod_meta.is_replica)
    roles, unmatched = _sort_into_pod_sets(workload, members, serving, context)
    current, eligible = NO_PODS, {}
    for role in roles:
        current |= role.current
        needed = role.current.head(role.needed)
        # A lost pod may still be terminating on its node, and keeps its slot until it has stopped.
        eligible[role.pod_set.name] = needed | role.lost.where(lambda pod: pod.node)
        described.surplus |= role.current - needed
    described.eligible = eligible

    # A pod's own annotation pauses only an idle group, since nothing would replace its pods.
    idle = is_idle(members, context)
    described.paused = current.some(lambda pod: is_of_paused_deployment(pod, context)) or (
        idle and current.some(lambda pod: is_paused(pod.meta))
    )

    # Under fast admission the group is not expected to be complete.
    missing = (
        not current if has_fast_admission(members.first) else any(role.missing for role in roles)
    )
    pod_sets = _recomposed(workload, members, context) if unmatched and idle and missing else None
    if pod_sets is None:
        _warn_of_unmatched(described, unmatched, roles)
    remaining = members.where(lambda pod: not pod_meta.is_ended_or_deleting(pod))
    _set_workload_patch(described, workload, remaining, pod_sets, context)

    ended = None if serving else _ending(roles, members, context)
    if is_deactivated(workload):
        # Pods that are created anew must find the Workload again, deactivated as it is. With
        # only pods for owners, the garbage collector would delete it with the last of them.
        known = workload.meta.owner_uids
        described.extra_owners = [
            owner for owner in _recreating_controllers(members, serving) if owner.uid not in known
        ]
    if ended or described.extra_owners:
        described.keep_finalizer = members  # until the end, or the new owners, are in the Workload
    else:
        described.keep_finalizer = _pods_keeping_finalizer(roles, members, serving, context.now)

    foremost = next((role.current for role in roles if role.current), members).first
    described.report = described.report._replace(
        owner=(POD, foremost.meta),
        ended=ended or (None if serving else failure_to_start(described, workload, context)),
        ready=all(role.is_ready for role in roles),
        outdated=pod_sets is not None,
        on_hold=PAUSED_MESSAGE if described.paused else None,
        paused=described.paused,
        time_limit=own_time_limit(_with_longest_limit(remaining).meta) if remaining else None,
        serves=serving or described.serves,
        resumed_stops=frozenset().union(*(listed_stops(pod.meta) for pod in members.samples())),
        reclaimable={role.pod_set.name: role.done for role in roles if role.done},
        awaits_replacement=_replacement_reason(workload) if missing and not ended else None,
    )


def _sort_into_pod_sets(
    workload: Workload, members: Pods, serving: bool, context: PodContext
) -> tuple[list[_PodSetMembers], Pods]:
    """Return the members of each pod set, and the waiting pods that fit none."""
    prebuilt = members.every(lambda pod: prebuilt_workload(pod.meta))
    by_role, unmatched = members.split(role_of), members.where(pod_meta.is_waiting)
    roles = []
    for pod_set in workload.pod_sets:
        pods = by_role.get(pod_set.name, NO_PODS).where(partial(_fits, pod_set, prebuilt, context))
        unmatched -= pods
        succeeded = NO_PODS if serving else pods.where(lambda pod: pod.phase == "Succeeded")
        over = pods.where(pod_meta.is_ended_or_deleting)
        done = min(max(len(succeeded), workload.reclaimable.get(pod_set.name, 0)), pod_set.count)
        roles.append(_PodSetMembers(pod_set, succeeded, pods - over, over - succeeded, done))
    return roles, unmatched


def _fits(pod_set: PodSet, prebuilt: bool, context: PodContext, pod: Pod) -> bool:
    """Return whether a pod of the pod set's role counts for it. Only a waiting pod may not."""
    if not pod_meta.is_waiting(pod):
        return True
    if prebuilt:
        return context.fits_prebuilt(pod, pod_set)
    return not exceeds(pod.requests, requests_of(pod_set))


def _recomposed(workload: Workload, members: Pods, context: PodContext) -> list[Obj] | None:
    """Return new pod sets if the waiting pods form a whole group, which has replaced the first."""
    waiting = members.where(pod_meta.is_waiting)
    if workload.reclaimable or prebuilt_workload(waiting.first.meta):
        return None
    try:
        return group_pod_sets(waiting, context)
    except CompositionError:
        return None


def _warn_of_unmatched(
    described: WorkloadPods, unmatched: Pods, roles: list[_PodSetMembers]
) -> None:
    message = (
        f"The pod fits no role of its group ({', '.join(role.pod_set.name for role in roles)}): "
        "a replacement must ask for the same resources and nodes as the pod that it replaces"
    )
    described.events = [*described.events, *warnings(unmatched, "ErrWorkloadCompose", message)]


def _set_workload_patch(
    described: WorkloadPods,
    workload: Workload,
    pods: Pods,
    pod_sets: list[Obj] | None,
    context: PodContext,
) -> None:
    """Make the Workload follow the pods' labels, and take the new pod sets if there are any."""
    if not pods or prebuilt_workload(pods.first.meta):
        return
    # Pods are relabelled one at a time, and the group moves when the last has been.
    if len({pod.meta.labels.get(names.QUEUE_LABEL) for pod in pods.samples()}) == 1:
        resolved = pod_priority(pods, context.view)
        followed = _with_longest_limit(pods) if workload.admission else pods.first
        described.workload_patch = workloads.patch_from_labels(
            workload, followed.meta, resolved, context.view
        )
    if pod_sets and workload.admission is None:
        described.workload_patch["spec"] = described.workload_patch.get("spec", {}) | {
            "podSets": pod_sets
        }


def _with_longest_limit(pods: Pods) -> Pod:
    """Return a pod with the longest time limit, since to raise that of one extends the group."""
    return max(pods.samples(), key=lambda pod: own_time_limit(pod.meta) or 0)


def _ending(roles: list[_PodSetMembers], members: Pods, context: PodContext) -> Because | None:
    """Return the group's end, if it has come. The reason is Succeeded even if some pods failed."""
    done, size = sum(role.done for role in roles), sum(role.pod_set.count for role in roles)
    given_up = members.some(lambda pod: pod_meta.is_unretriable(pod.meta)) and members.every(
        lambda pod: pod_meta.is_ended_or_deleting(pod) and not pod.is_live(context.now)
    )
    finished = done == size or given_up
    message = kueue_messages.PODS_SUCCEEDED.format(done=done, size=size)
    return Because("Succeeded", message) if finished else None


def _pods_keeping_finalizer(
    roles: list[_PodSetMembers], members: Pods, serving: bool, now: float
) -> Pods:
    """Return the ended or deleted pods that must stay visible.

    Those are the successes, the lost pods that may yet succeed, and the newest lost pods for each
    replacement that is missing.
    """
    if members.every(lambda p: p.meta.deleting and not (p.is_live(now) or p.is_termination_target)):
        return NO_PODS  # somebody deleted the whole group
    kept = NO_PODS
    for role in roles:
        replaceable = role.lost.where(lambda pod: _can_await_replacement(pod, serving))
        may_yet_succeed = replaceable.where(lambda pod: pod.is_live(now))
        kept |= role.succeeded | may_yet_succeed | replaceable.tail(role.missing)
    return kept


def _can_await_replacement(pod: Pod, serving: bool) -> bool:
    """Return whether a lost pod may stay. It may not if it would be in its replacement's way."""
    in_the_way = pod.meta.deleting and (serving or _comes_back_by_name(pod))
    return names.MANAGED in pod.meta.finalizers and not pod_meta.is_gated(pod) and not in_the_way


def _comes_back_by_name(pod: Pod) -> bool:
    """Return whether the pod is a StatefulSet's, whose replacement needs the same name."""
    return pod.meta.controller is not None and STATEFUL_SET.is_kind_of(pod.meta.controller)


def _recreating_controllers(pods: Pods, serving: bool) -> list[OwnerReference]:
    """Return, as plain owners, the controllers that will create these pods again once deleted.

    Only StatefulSets and the controllers of a serving group's pods are known to do that.
    """
    remade = pods.where(lambda pod: not pod.meta.deleting and (serving or _comes_back_by_name(pod)))
    sharing = remade.where(pod_meta.shares_its_controller)
    controllers = {pod.meta.controller for pod in (*sharing.samples(), *(remade - sharing))}
    return sorted(c._replace(controller=False, blocks_deletion=False) for c in controllers if c)


def _replacement_reason(workload: Workload) -> Because:
    """Return why the group waits for replacements: its eviction, or else failed pods."""
    eviction = workload.conditions.get(EVICTED)
    return Because(eviction.reason, eviction.message) if eviction and eviction.is_true else _FAILED


def _read_members(workload: Workload, members: Pods) -> Read:
    """Return the read that finds all the group's pods. Only a label can narrow it."""
    meta = workload.meta
    labelled = members and members.every(
        lambda pod: pod.meta.labels.get(pod_meta.GROUP_NAME) == meta.name
    )
    selector = f"{pod_meta.GROUP_NAME}={meta.name}" if labelled else pod_meta.ALL_MANAGED_PODS
    return Read(POD, meta.namespace, selector=selector, basis=meta.resource_version)
