"""Reconciles the ProvisioningRequests and PodTemplates of each Workload.

`steps.py` plans the writes. This module says when, and remembers the one thing that no object
shows: why the API server has refused to create a request or a template. That becomes the message
of the check. A restart loses nothing by it, since the create is tried, and refused, again.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, cast

from pykueue.api import names
from pykueue.api.kinds import ADMISSION_CHECK, RESOURCE_FLAVOR, WORKLOAD, AnyKind
from pykueue.api.objects import EMPTY, Key, dig
from pykueue.api.provisioning import (
    POD_TEMPLATE,
    PROVISIONING_KINDS,
    PROVISIONING_REQUEST,
    REFUSED_CREATE,
)
from pykueue.api.records.meta import Record
from pykueue.api.records.provisioning import ProvisioningRequestConfig, shortened
from pykueue.api.records.queues import AdmissionCheck
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.provisioning import activation
from pykueue.controllers.provisioning.progress import (
    REQUESTS_BY_WORKLOAD,
    TEMPLATES_BY_WORKLOAD,
    controlling_workload,
    progress_of,
)
from pykueue.controllers.provisioning.steps import Steps, request_digest_in
from pykueue.core.provisioning import Progress
from pykueue.core.reconciler import Hooks, Plan
from pykueue.core.requests import Event, Outcome, Result, Write
from pykueue.core.slices import SUPERSEDED_SLICES
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View

# The words of a refusal may differ at each try, and each change costs a write to the Workload.
_SECONDS_TO_KEEP_A_REFUSAL = 300

_RESERVING_BY_CHECK = Index(
    WORKLOAD, lambda wl: [check.name for check in wl.checks] if wl.has_quota_reservation else []
)


class _Refusal(NamedTuple):
    """Why a check's request could not be made."""

    digest: str  # of that request
    kind: AnyKind | None  # of the object that was refused, or None if it could get no name
    message: str
    since: float


class ProvisioningReconciler(Hooks):
    """Makes and deletes requests. A key is a Workload's namespace and name.

    `enqueue_workload` has the lifecycle look at a Workload whose refusal has changed.
    """

    kinds: tuple[AnyKind, ...] = (WORKLOAD, ADMISSION_CHECK, RESOURCE_FLAVOR, *PROVISIONING_KINDS)

    def __init__(self, settings: Settings, enqueue_workload: Callable[[Key], None]) -> None:
        self._settings, self._enqueue_workload = settings, enqueue_workload
        # Both have entries only for the Workloads that still lack a request.
        self._refusals: dict[Key, dict[str, _Refusal]] = {}
        self._lost_digests: dict[Key, dict[str, str]] = {}

    def progress_of(self, workload: Workload, view: View) -> tuple[Progress, ...]:
        """Return the progress of a Workload's checks, with any refusal as the obstacle."""
        progress, refusals = progress_of(workload, view), self._refusals.get(workload.meta.key)
        if not refusals:
            return progress
        return tuple(
            each._replace(obstacle=refusal.message)
            if (refusal := refusals.get(each.check.name))
            and each.wanted
            and each.wanted.digest == refusal.digest
            else each
            for each in progress
        )

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if kind is WORKLOAD:
            return self._affected_by_workload(cast(Workload, old), cast(Workload, new), view)
        if kind in (PROVISIONING_REQUEST, POD_TEMPLATE):
            return [key for each in (old, new) if each and (key := _workload_of(each, view))]
        checks = _checks_that_depend_on(old, new, view)
        found = [wl for name in checks for wl in view.find(_RESERVING_BY_CHECK, name)]
        keys = [workload.meta.key for workload in yielding(found)]
        if kind is ADMISSION_CHECK and checks and old is None:
            # This is also how we hear that requests can be seen at last. Some may be left over.
            made: list[Record] = [*view.all(PROVISIONING_REQUEST), *view.all(POD_TEMPLATE)]
            keys += filter(None, map(controlling_workload, yielding(made)))
        return keys

    def workloads_of(self, key: Hashable, view: View) -> Iterable[Key]:
        """Return the Workload whose checks may change with whatever has affected a key."""
        return (cast(Key, key),)

    def _affected_by_workload(
        self, old: Workload | None, new: Workload | None, view: View
    ) -> Iterable[Key]:
        key = (new or old).meta.key  # type: ignore[union-attr]
        has_objects = len(view.all(PROVISIONING_REQUEST)) + len(view.all(POD_TEMPLATE)) > 0
        if not (has_objects or self._refusals or (new and new.checks)):
            return ()  # Most clusters get no further than this.
        if old and new and _differ_only_in_messages(old, new):
            return ()  # To write a refusal into the check must not cut the backoff short.
        is_concerned = (
            key in self._refusals
            or view.count(REQUESTS_BY_WORKLOAD, key)
            or view.count(TEMPLATES_BY_WORKLOAD, key)
            or (
                new
                and new.has_quota_reservation
                and any(activation.provisioning_check(each.name, view) for each in new.checks)
            )
        )
        return [*([key] if is_concerned else ()), *_earlier_slices(new or old, view)]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        workload = view.get(WORKLOAD, key)
        if workload is None or not activation.can_answer(view):
            self._forget(key)
            return Plan()
        steps = Steps(workload, self._lost_digests.get(key, EMPTY), view, now)
        plan = steps.plan(self._settings)
        if not steps.lacking:
            self._forget(key)
        for check, message in steps.taken_names.items():
            self._note(key, check, _Refusal(steps.lacking[check], None, message, now))
        events = tuple(
            Event(WORKLOAD, workload.meta, "FailedCreate", refusal.message, warning=True)
            for check, refusal in self._refusals.get(key, EMPTY).items()
            if steps.lacking.get(check) == refusal.digest
        )
        # A write that is in flight may admit the Workload on a request that looks outdated here.
        deletes = any(write.verb == "delete" for write in plan.writes)
        if deletes and view.has_write_in_flight(WORKLOAD, key):
            return Plan(events=events)
        return plan._replace(events=events)

    def answered(self, key: Hashable, write: Write, result: Result, now: float) -> None:
        if write.verb != "create" or result.outcome is Outcome.CONFLICT:
            return
        key, sent = cast(Key, key), write.body["metadata"]["annotations"]
        digest = sent[names.REQUEST_DIGEST_ANNOTATION]
        if result.outcome is not Outcome.DONE:
            message = f'{REFUSED_CREATE} {write.kind.name} "{write.key[1]}": {result.message}'
            refusal = _Refusal(request_digest_in(digest), write.kind, shortened(message), now)
            self._note(key, sent[names.ADMISSION_CHECK_ANNOTATION], refusal)
        elif not dig(result.body, "metadata", "annotations", names.REQUEST_DIGEST_ANNOTATION):
            self._lost_digests.setdefault(key, {})[dig(result.body, "metadata", "uid")] = digest

    def _note(self, key: Key, check: str, refusal: _Refusal) -> None:
        old = self._refusals.setdefault(key, {}).get(check)
        is_repeated = old is not None and (old.digest, old.kind) == (refusal.digest, refusal.kind)
        if not (old and is_repeated and refusal.since < old.since + _SECONDS_TO_KEEP_A_REFUSAL):
            self._refusals[key][check] = refusal
            self._enqueue_workload(key)

    def _forget(self, key: Key) -> None:
        self._refusals.pop(key, None)
        self._lost_digests.pop(key, None)


def _earlier_slices(workload: Workload | None, view: View) -> list[Key]:
    """Return the superseded slices that keep requests for as long as this one's job runs."""
    job = workload.meta.controller if workload and workload.replaces else None
    keys = (each.meta.key for each in view.find(SUPERSEDED_SLICES, job.uid)) if job else ()
    return [key for key in keys if view.count(REQUESTS_BY_WORKLOAD, key)]


def _checks_that_depend_on(old: Record | None, new: Record | None, view: View) -> list[str]:
    """Return the ProvisioningRequest checks that a change to a check, config or flavor concerns."""
    changed, checks = new or old, activation.provisioning_checks(view)
    if isinstance(changed, AdmissionCheck):
        is_ours = changed.controller == names.PROVISIONING_REQUEST_CONTROLLER
        return [changed.meta.name] if is_ours else []
    if old and new and old.meta.generation == new.meta.generation:
        return []
    if isinstance(changed, ProvisioningRequestConfig):
        checks = [each for each in checks if activation.config_name(each) == changed.meta.name]
    return [check.meta.name for check in checks]


def _workload_of(record: Record, view: View) -> Key | None:
    """Return the key of the Workload that controls a record, itself or through a request."""
    owner = record.meta.controller
    if owner and PROVISIONING_REQUEST.is_kind_of(owner):
        request = view.get(PROVISIONING_REQUEST, (record.meta.namespace, owner.name))
        return controlling_workload(request) if request else None
    return controlling_workload(record)


def _differ_only_in_messages(old: Workload, new: Workload) -> bool:
    """Return whether two versions of a Workload differ in their checks' messages and no more."""
    if old.checks == new.checks:
        return False

    def rest(workload: Workload) -> Workload:
        checks = tuple(check._replace(message="") for check in workload.checks)
        return workload._replace(meta=workload.meta._replace(resource_version=0), checks=checks)

    return rest(old) == rest(new)
