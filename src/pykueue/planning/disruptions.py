"""What becomes of the work on nodes that a plan drains, taints or cordons, in words and as data."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from pykueue.api.kinds import NODE, POD, WORKLOAD
from pykueue.api.node_health import unschedulable_reason
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Node, Pod
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_duration
from pykueue.explain.slices import current_slice
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.effects import Disruption
from pykueue.planning.phrases import counted, few, some
from pykueue.planning.pod_evictions import Loss
from pykueue.planning.pod_room import Room

MAX_JOBS_NAMED = 50


def describe_loss(
    copy: ClusterCopy, loss: Loss, room: Room, headline: Callable[[Workload], str]
) -> tuple[str, Disruption]:
    """Say which pods a Workload loses, and whether and where it starts again.

    `room` is that of the pods which it lacks now, and `headline` gives the first line of `why`.
    """
    meta = loss.workload.meta
    after = copy.engine.store.get(WORKLOAD, meta.key)
    if after and after.meta.uid == meta.uid:
        after = current_slice(after, copy.engine.store)
        meta = after.meta
    data = Disruption(loss.pods, tuple(sorted(loss.pods_by_node)))
    if loss.job_failure:
        fate = f"The Job then fails for good, by its {loss.job_failure}."
    elif after is None or after.meta.uid != meta.uid or after.is_finished:
        fate = "Nothing makes it again." if loss.is_bare else "Its controller makes a new pod."
    elif not after.may_keep_pods:
        fate = f"It cannot start again now: {headline(after)}"
    elif loss.is_bare:
        fate, data = (
            "It keeps its quota, but nothing makes them again.",
            data._replace(keeps_quota=True),
        )
    else:
        keeps_quota = meta.uid not in copy.observer.stopped
        nodes = tuple(sorted({each.node for each in room.found}))
        data = data._replace(
            keeps_quota=keeps_quota, starts_again=not room.unplaced, new_nodes=nodes
        )
        fate = _new_place(data, room)
    return f"{_what_is_lost(loss, copy.now)} {fate}", data


def _what_is_lost(loss: Loss, now: float) -> str:
    workload, devices = loss.workload, Counter[str]()
    total = sum(workload.slots.values())
    for (_, resource), amount in workload.quota_usage().items():
        devices[resource] += amount if "/" in resource else 0
    facts = [f"{format_amount(name, amount)} {name}" for name, amount in (+devices).items()]
    facts.append(f"ran {format_duration(now - (workload.running_since or now))}")
    pods = f"{loss.pods} of its {total} pods"
    if loss.pods >= total:
        pods = "its pod" if loss.pods == 1 else f"its {loss.pods} pods"
    cause = f"the taint {loss.taint}" if loss.taint else "the drain"
    verb = "may take" if loss.is_guess else "takes"
    delay = f" after {format_duration(loss.after_seconds)}" if loss.after_seconds else ""
    return f"{cause} {verb} {pods} from {few(loss.pods_by_node)}{delay} ({', '.join(facts)})."


def _new_place(data: Disruption, room: Room) -> str:
    if room.unplaced:
        quota = "keeps its quota" if data.keeps_quota else "gets quota again"
        return f"It {quota}, but {counted(room.unplaced, 'pod')} cannot start again: {room.cause}."
    where = f" on {few(data.new_nodes)}" if data.new_nodes else ""
    if data.keeps_quota:
        return f"It keeps its quota, and what it lost can start again{where}."
    return f"All of it is stopped, and starts again{where}."


def node_warnings(
    copy: ClusterCopy, before: Mapping[str, Node], name_of: Callable[[Workload], str]
) -> Iterator[str]:
    """Warn of what stays on nodes that newly take no pods, and of pods that are in no queue."""
    nodes = {node.meta.name: node for node in copy.engine.store.all(NODE)}
    closed = {name for name, old in before.items() if _is_closed(old, nodes[name])}
    staying = [
        each
        for each in (copy.occupants if closed else ())
        if each.workload and each.place.node in closed
    ]
    for is_guess in (False, True):
        here = [each for each in staying if each.is_guess == is_guess]
        if jobs := {_in_namespace(name_of(wl), wl) for each in here if (wl := each.workload)}:
            verb = "may be" if is_guess else "is" if len(jobs) == 1 else "are"
            yield (
                f"{counted(len(jobs), 'running job')} {verb} on nodes that would take no new pods "
                f"({few(each.place.node for each in here)}): {few(jobs, MAX_JOBS_NAMED)}. The "
                "pods there run on, and --drain shows what removing them would do"
            )
    if copy.evictions.is_guesswork:
        yield (
            "the files have no pods for some running jobs that no Topology ties to nodes, so it is "
            "a guess which of them are hit. A snapshot has the pods"
        )
    if unqueued := copy.evictions.unqueued:
        yield (
            f"also evicted, and in no queue: {some(map(_pod_name, unqueued), 'pod')}. The room "
            "that any replacements take is not counted"
        )
    if bare := [pod for pod in copy.evictions.drained if pod.meta.controller is None]:
        pods = some(map(_pod_name, bare), "pod")
        yield f"kubectl drain needs --force, for {pods} without a controller"


def _is_closed(old: Node, new: Node) -> bool:
    """Return whether a change keeps pods off a node that they could use before."""
    earlier = [{"key": taint["key"], "operator": "Exists"} for taint in old.taints]
    return bool(unschedulable_reason(new, earlier)) and not unschedulable_reason(old, earlier)


def _in_namespace(name: str, record: Workload | Pod) -> str:
    return f"{name} -n {record.meta.namespace}"


def _pod_name(pod: Pod) -> str:
    return _in_namespace(POD.object_name(pod.meta.name), pod)
