"""What becomes of the child jobs of a job that has ended or is being deleted.

Their operator may still need them: MPI's keeps its launcher running, and KubeRay creates a Job that
cleans up Redis. To suspend such a Job would only have it resumed again, or would keep its owner's
finalizer on. So a child is left alone, except in three cases:

- It ran under a Workload that has been evicted or deleted, so the quota is wanted back. A Workload
  that is deleted along with its job does not count, and a clean-up Job is exempt.
- It has no quota, and asks for more than the budget of `_is_within_budget`.
- It has no quota, and ten minutes have passed since it was created and the Workload finished.

Then it is ended for good. A Job gets a deadline that has passed, and fails. Any other kind is
suspended.
"""

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from pykueue.api.objects import dig
from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import to_amounts
from pykueue.api.records.cluster import PodResourceClaim, resource_claims
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import ADMITTED, EVICTED, FINISHED, Workload
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.integrations.jobs import steps
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.ownership import GenericJob

_Wanted: TypeAlias = str | PodResourceClaim  # a resource, or an entry of `resourceClaims`

_SECONDS_TO_CLEAN_UP = 600  # twice what KubeRay allows
_CLEAN_UP = to_amounts({"cpu": "2", "memory": "2Gi"})  # the budget of children without quota


def is_ended_or_deleting(job: GenericJob) -> bool:
    return job.record.meta.deleting or job.kind.ending(job.record.body) is not None


def has_ended_parent(child: Meta, parent: GenericJob | None, top: GenericJob | None) -> bool:
    """Return whether a child falls under this module, because a job above it is ending.

    `parent` is the child's controller and `top` its queued ancestor, or None where they cannot be
    read.
    """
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
    """Leave the child alone, or end it in one of the three cases that the module lists.

    `siblings` are all the children of its controller, itself too. `workloads` are those of its
    queued ancestor, `top`.
    """
    meta = child.record.meta
    if child.kind.is_suspended(child.record.body) or any(wl.may_run_pods for wl in workloads):
        return Plan()
    evictions = [wl.conditions[EVICTED].changed_at for wl in workloads if wl.is_true(EVICTED)]
    # A deleted Workload counts as evicted, unless it merely goes with its deleted job.
    if not (top is None or top.record.meta.deleting):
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
    """Return whether the child was created because its controller is being deleted."""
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
    """Return whether the child may run without quota, once its older siblings have their share.

    Anyone can name an owner, so what runs without quota needs a budget. Children created before the
    admitted Workload finished share the ancestor's size plus a clean-up's. Later ones share only
    what a clean-up needs.
    """
    admitted = (wl for wl in workloads if wl.is_finished and wl.is_true(ADMITTED))
    finished_at = max((wl.conditions[FINISHED].changed_at for wl in admitted), default=-1)
    is_early = child.record.meta.created_at <= finished_at
    own = _requests(top) if top and finished_at >= 0 else Counter()
    # KubeRay's clean-up pod is a copy of the head with small requests, and keeps its claims.
    claims = Counter[_Wanted](name for name in own if isinstance(name, PodResourceClaim))
    left = Counter[_Wanted]({**_CLEAN_UP}) + (own if is_early else claims)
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


def _requests(job: GenericJob) -> Counter[_Wanted]:
    """Return what all the pods of a job request together, and how often each resource claim."""
    total: Counter[_Wanted] = Counter()
    for role in job.kind.roles(job.record.body):
        spec = role.template.get("spec") or {}
        for resource, amount in pod_requests(spec).items():
            total[resource] += amount * role.count
        for entry in resource_claims(spec):
            total[entry] += role.count
    return total


def _plan_end(child: GenericJob, why: str) -> Plan:
    write = end_child(child, f"Its owner has ended or is being deleted, and {why}")
    return Plan((write,) if write else ())


def end_child(child: GenericJob, why: str) -> Write | None:
    """Return the write that stops a child for good, or None if it has already been made.

    A Job gets a deadline, since its owner's operator would undo a suspension.
    """
    kind, job = child
    if kind.api is not JOB:
        return steps.stop(kind, job, job_wl=None, why=why, restore=False)
    if dig(job.body, "spec", "activeDeadlineSeconds") in (0, 1):
        return None
    change, event = {"spec": {"activeDeadlineSeconds": 1}}, Event(JOB, job.meta, "Stopped", why)
    return requests.patch(JOB, job.meta, change, events=[event])
