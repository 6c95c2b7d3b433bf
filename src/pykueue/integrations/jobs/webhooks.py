"""The mutating and validating webhooks for jobs that wait by being suspended."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import MAX_POD_SETS
from pykueue.api.settings import Settings
from pykueue.core.view import WORKLOADS_BY_CONTROLLER
from pykueue.integrations.contract import Review
from pykueue.integrations.jobs import held_jobsets, injection, updates
from pykueue.integrations.jobs.elastic import webhooks as elastic
from pykueue.integrations.jobs.service_clusters import is_of_service
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, MissingTemplates
from pykueue.integrations.managed import apply_default_queue, asks_to_be_queued, is_managed
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.topology.requests import topology_faults
from pykueue.integrations.validation import label_faults


def default(kind: JobKind, review: Review, settings: Settings, ownership: Ownership) -> None:
    """Suspend a new job that is queued itself, or preserve the admission through an update."""
    if not kind.has_own_pods(review.obj):
        return
    with suppress(MalformedJob):
        elastic.gate_child(kind, review.obj)
    if review.old is not None:
        _default_update(kind, review, review.old, settings)
        held_jobsets.keep_held(kind, review, review.old, ownership)
        return
    if not ownership.has_parent(review):
        apply_default_queue(review, settings)
    job, queued = review.obj, _is_queued_itself(review, settings, ownership)
    if queued:
        kind.set_suspended(job, True)
    with suppress(MalformedJob):  # the validating webhook refuses it
        # Restore a copy of a running job, or its pods would be charged to the original's
        # Workload. A queued copy without a record is left to the reconciler, which may find a
        # Workload to restore it from. A child keeps what it has from its parent.
        free = not queued and Meta.parse(job).controller is None
        if (queued and injection.read_record(job)) or (free and injection.is_injected(kind, job)):
            job.update(injection.restored_copy(kind, job, None))
        if queued:
            kind.default(job)
            elastic.add_gate(kind, job)


def _default_update(kind: JobKind, review: Review, old: Obj, settings: Settings) -> None:
    """Preserve a queued job's admission and suspension, unless the update may be our own write."""
    meta, view = Meta.parse(old), review.view
    # Our own writes come here too if the manager does not run under its ServiceAccount.
    in_flight = view.has_write_in_flight(kind.api, meta.key)
    may_be_ours = in_flight and not _strips_admission(kind, review.obj, old)
    if may_be_ours or not is_managed(meta, review.lookup, settings):
        return
    owned = view.find(WORKLOADS_BY_CONTROLLER, meta.uid)
    if owned or meta.controller is None:  # or else it may be a child, which its parent resumes
        reserved = [workload for workload in owned if workload.has_quota_reservation]
        workload = next(iter(reserved or owned), None)
        kind = kind.for_job(old, view)
        with suppress(MalformedJob):
            elastic.add_gate(kind, review.obj, old)
            review.obj.update(updates.keep_admission(kind, review.obj, old, workload))


def _strips_admission(kind: JobKind, job: Obj, old: Obj) -> bool:
    """Return whether an update removes the injection from a job that runs on. We never do that."""
    with suppress(MalformedJob):
        return not (kind.is_suspended(old) or kind.is_suspended(job) or kind.is_injected(job))
    return False


def validate(
    kind: JobKind, review: Review, settings: Settings, ownership: Ownership
) -> Iterator[Fault]:
    """Yield the reasons to refuse a job that asks to be queued, or did before this update."""
    job, old = review.obj, review.old
    if not any(asks_to_be_queued(Meta.parse(each), settings) for each in (job, old) if each):
        return
    has_workload = kind.has_own_pods(job) and _is_queued_itself(review, settings, ownership)
    if not has_workload and is_of_service(Meta.parse(job)):
        return  # KubeRay copies the labels of the service, also while the cluster runs.
    # A child may inherit the annotation that makes its parent elastic.
    may_be_elastic = kind.may_be_elastic or not has_workload
    yield from label_faults(
        review, not kind.is_suspended(job), has_workload=has_workload, may_be_elastic=may_be_elastic
    )
    if not has_workload:
        return
    kind = kind.for_job(old or job, review.view, None if old else review.lookup)
    faults = _spec_faults(kind, job, old, settings)
    if faults and old and asks_to_be_queued(Meta.parse(old), settings):
        # What was already wrong blocks no update, or not even a finalizer could come off.
        known = _spec_faults(kind, old, None, settings)
        faults = [fault for fault in faults if fault not in known]
    yield from faults


def _is_queued_itself(review: Review, settings: Settings, ownership: Ownership) -> bool:
    """Return whether the job needs a Workload of its own: it is managed, and is no child."""
    meta = Meta.parse(review.obj)
    managed = is_managed(meta, review.lookup, settings)
    return managed and not ownership.queued_ancestor_of_review(review)


def _spec_faults(kind: JobKind, job: Obj, old: Obj | None, settings: Settings) -> list[Fault]:
    try:
        roles, faults = kind.roles(job), list(kind.faults(job, old))
    except MissingTemplates as error:
        # Only on creation has a read shown that it is not our watch that lags.
        return [error.fault] if error.is_absent and old is None else []
    except MalformedJob as error:
        return [error.fault]
    faults += elastic.faults(kind, job, roles, old, settings)
    if len(roles) > MAX_POD_SETS:
        faults.append(Fault("spec", f"has {len(roles)} pod sets, and the most is {MAX_POD_SETS}"))
    uses = Counter(role.name for role in roles)
    faults += [
        Fault(role.field, f"another pod set is also called {role.name!r}: rename one")
        for role in roles
        if uses[role.name] > 1
    ]
    if settings.enabled("TopologyAwareScheduling"):
        faults += topology_faults([(role.field, role.template, role.count) for role in roles])
    return faults
