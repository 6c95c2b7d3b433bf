"""The children of a job that has ended or is being deleted.

They are their operator's, which may still need them: MPI's keeps its launcher running, and KubeRay
makes a Job that cleans up Redis. To suspend such a Job would only have it resumed again, or would
keep its owner's finalizer on. So we step in only when quota is at stake, and then once and for
good: a Job gets a deadline that has passed, and fails.
"""

from collections import Counter
from collections.abc import Iterable

from pykueue.api.objects import dig
from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import to_amounts
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import ADMITTED, EVICTED, FINISHED, Workload
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.integrations.jobs import steps
from pykueue.integrations.jobs.batch import JOB
from pykueue.integrations.ownership import GenericJob

_SECONDS_TO_CLEAN_UP = 600  # twice what KubeRay allows
_CLEAN_UP = to_amounts({"cpu": "2", "memory": "2Gi"})


def is_ended_or_deleting(job: GenericJob) -> bool:
    return job.record.meta.deleting or job.kind.ending(job.record.body) is not None


def has_ended_parent(child: Meta, parent: GenericJob | None, top: GenericJob | None) -> bool:
    """`parent` and `top` are its controller and its queued ancestor, where we can read them."""
    has_ended = any(is_ended_or_deleting(job) for job in (parent, top) if job)
    return has_ended or _is_clean_up_job(child, parent)


def plan_for_child(
    child: GenericJob,
    siblings: Iterable[GenericJob],
    parent: GenericJob | None,
    top: GenericJob | None,
    workloads: list[Workload],
    now: float,
) -> Plan:
    """`siblings` are all the children of its controller, itself too."""
    meta = child.record.meta
    if child.kind.is_suspended(child.record.body) or any(wl.may_run_pods for wl in workloads):
        return Plan()
    evictions = [wl.conditions[EVICTED].changed_at for wl in workloads if wl.is_true(EVICTED)]
    if not (top is None or top.record.meta.deleting):  # or else the collector has deleted them
        evictions += (wl.meta.deleted_at for wl in workloads if wl.meta.deleted_at)
    if meta.created_at <= max(evictions, default=-1) and not _is_clean_up_job(meta, parent):
        return _plan_end(child, "its quota is wanted back")
    if any(wl.is_admitted for wl in workloads):
        return Plan()
    if not _is_within_budget(child, siblings, top, workloads):
        return _plan_end(child, "its children ask for more than a clean-up needs")
    finishes = (wl.conditions[FINISHED].changed_at for wl in workloads if wl.is_finished)
    deadline = max((meta.created_at, *finishes)) + _SECONDS_TO_CLEAN_UP
    if now < deadline:
        return Plan(wake_at=deadline)
    return _plan_end(child, f"it has run for {_SECONDS_TO_CLEAN_UP}s without quota")


def _is_clean_up_job(child: Meta, parent: GenericJob | None) -> bool:
    """It was made because its controller is being deleted."""
    if parent is None:  # a RayCluster makes no other Job, so we need not read it to know
        return child.controller is not None and child.controller.kind == "RayCluster"
    deleted_at = parent.record.meta.deleted_at
    return deleted_at is not None and child.created_at >= deleted_at


def _is_within_budget(
    child: GenericJob,
    siblings: Iterable[GenericJob],
    top: GenericJob | None,
    workloads: list[Workload],
) -> bool:
    """Anyone can name an owner, so what runs without quota has a budget, and the oldest come first.

    Those that ran under the admission share its size. Later ones share what a clean-up needs.
    """
    admitted = (wl for wl in workloads if wl.is_finished and wl.is_true(ADMITTED))
    finished_at = max((wl.conditions[FINISHED].changed_at for wl in admitted), default=-1)
    is_early = child.record.meta.created_at <= finished_at
    left = Counter(_CLEAN_UP) + (_requests(top) if top and is_early else Counter())
    for job in sorted(siblings, key=lambda job: (job.record.meta.created_at, job.record.meta.name)):
        meta, body = job.record.meta, job.record.body
        if (meta.created_at <= finished_at) != is_early or is_ended_or_deleting(job):
            continue
        fits = (asked := _requests(job)) <= left
        if meta.uid == child.record.meta.uid:
            return fits
        if fits and not job.kind.is_suspended(body):
            left -= asked
    return True


def _requests(job: GenericJob) -> Counter[str]:
    total: Counter[str] = Counter()
    for role in job.kind.roles(job.record.body):
        for resource, amount in pod_requests(role.template.get("spec") or {}).items():
            total[resource] += amount * role.count
    return total


def _plan_end(child: GenericJob, why: str) -> Plan:
    write = end_child(child, f"Its owner has ended or is being deleted, and {why}")
    return Plan((write,) if write else ())


def end_child(child: GenericJob, why: str) -> Write | None:
    """Stops it in a way that its owner's operator does not undo. None if that has been done."""
    kind, job = child
    if kind.api is not JOB:
        return steps.stop(kind, job, job_wl=None, why=why, restore=False)
    if dig(job.body, "spec", "activeDeadlineSeconds") in (0, 1):
        return None
    change, event = {"spec": {"activeDeadlineSeconds": 1}}, Event(JOB, job.meta, "Stopped", why)
    return requests.patch(JOB, job.meta, change, events=[event])
