"""Works out the act that puts a paused or deactivated job back in its queue, and whose it is."""

from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.records.workload import Workload
from pykueue.api.resuming import resume_patch
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.explain.answer import Question
from pykueue.explain.owners import QueuedObject, queued_object_of, workloads_of_object
from pykueue.explain.remedy import Actor, Change
from pykueue.explain.slices import stands_for_job
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.deployment import deployment_key
from pykueue.integrations.pods.serving_objects import DEPLOYMENT
from pykueue.integrations.pods.workload_pods import QUEUED_PODS_BY_WORKLOAD

_ACTIVE = {"spec": {"active": True}}
_ACTIVE_FLAGS = """--type=merge -p '{"spec":{"active":true}}'"""
_MAX_NAMED_IN_A_COMMAND = 8


class Undoing(NamedTuple):
    """The changes that end a job's stop."""

    by: Actor
    commands: str  # that make the changes, in words that follow "run"
    changes: Sequence[Change]
    workloads: Sequence[Workload]  # those of the job that are active after the changes


def find_undoing(workload: Workload, question: Question) -> Undoing | None:
    """Return the act that undoes a Workload's pause and deactivation, and those of its siblings.

    It is the owner's unless this Workload needs an admin. Return None for a stopped pod group that
    has no pod to resume.
    """
    view, namespace = question.sources.view, workload.meta.namespace
    found = queued_object_of(workload, question.sources)
    owned = workloads_of_object(found, view) if found else []
    others = (each for each in yielding(owned) if each.meta.uid != workload.meta.uid)
    lasting = (each for each in others if stands_for_job(each, view) and not each.meta.deleting)
    workloads = [workload, *lasting]
    by = Actor.ADMIN if _needs_admin(workload) else Actor.OWNER
    if by is Actor.OWNER:
        workloads = [each for each in yielding(workloads) if not _needs_admin(each)]
    for_admin = [each.meta for each in yielding(workloads) if _needs_admin(each)]
    stops = [stop for each in yielding(workloads) if (stop := each.resumable_stop)]

    objects = _annotated_objects(workload, found, question.sources)
    to_resume = [each for each in yielding(objects) if is_paused(each.meta)]
    to_resume = to_resume or (objects[:1] if stops else [])
    changes = [Change(WORKLOAD, meta.key, _ACTIVE) for meta in yielding(for_admin)]
    for each in yielding(to_resume):
        patch = resume_patch(stops, paused=is_paused(each.meta))
        changes.append(Change(each.kind, each.meta.key, patch))
    kubectl = f"kubectl -n {namespace} patch workload"
    commands = (
        _command(kubectl, [meta.name for meta in for_admin], _ACTIVE_FLAGS),
        _command("pykueue resume", [each.name for each in to_resume], f"-n {namespace}"),
    )
    return (
        Undoing(by, " and ".join(filter(None, commands)), changes, workloads) if changes else None
    )


def _needs_admin(workload: Workload) -> bool:
    return not workload.active and not workload.resumable_stop


def _annotated_objects(
    workload: Workload, found: QueuedObject | None, sources: ExplainSources
) -> list[QueuedObject]:
    """Return the objects whose annotations can pause or resume a Workload.

    For the Workload of a pod or a pod group, those are its waiting pods and their Deployments.
    """
    if found and found.kind not in (POD, DEPLOYMENT):
        return [found]
    queued = yielding(sources.view.find(QUEUED_PODS_BY_WORKLOAD, workload.meta.key))
    pods = [pod for pod in queued if not pod_meta.is_ended_or_deleting(pod)]
    waiting = sorted_in_turns(filter(pod_meta.is_waiting, pods), key=lambda pod: pod.meta.name)
    keys = dict.fromkeys(map(deployment_key, yielding(pods))) if DEPLOYMENT in sources.kinds else {}
    deployments = (sources.view.get(DEPLOYMENT, key) for key in keys if key)
    return [
        *(QueuedObject(POD, pod.meta) for pod in yielding(waiting)),
        *(QueuedObject(DEPLOYMENT, each.meta) for each in deployments if each),
    ]


def _command(start: str, objects: Sequence[str], flags: str) -> str | None:
    """Return a command for the first few objects, and say how many more there are."""
    if not objects:
        return None
    shown, rest = objects[:_MAX_NAMED_IN_A_COMMAND], objects[_MAX_NAMED_IN_A_COMMAND:]
    command = f"`{start} {' '.join(shown)} {flags}`"
    return f"{command} (and the same for {len(rest)} more)" if rest else command
