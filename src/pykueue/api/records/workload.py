"""The Workload record, and the predicates that say whether a Workload is queued or charged.

The scheduler, the lifecycle and the integrations all use these predicates, so they cannot disagree
about the state of a Workload. Each depends only on the stored object:

  is_pending             it wants quota
    is_queued            ... and may be given quota now
  has_quota_reservation  it is charged
    is_admitted          ... and has been admitted
      may_run_pods       ... and has not been told to stop
"""

from collections.abc import Mapping
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from pykueue.api import kueue_messages, names
from pykueue.api.objects import EMPTY, Key, Obj, dig, without_blanks
from pykueue.api.quantity import Amounts, to_amounts
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.records.admission import Admission, AdmissionCheckState, PodSetAssignment
from pykueue.api.records.meta import (
    Condition,
    Meta,
    OwnerReference,
    only_read_keys,
    parse_conditions,
)
from pykueue.api.records.packed import Packed, digest
from pykueue.api.records.pod_spec import Shape, scheduling_spec
from pykueue.api.records.sharing import shared, shared_by_content
from pykueue.api.times import parse_optional_time

QUOTA_RESERVED = "QuotaReserved"
ADMITTED = "Admitted"
PODS_READY = "PodsReady"
EVICTED = "Evicted"
PREEMPTED = "Preempted"
REQUEUED = "Requeued"
DEACTIVATION_TARGET = "DeactivationTarget"
WAITING_FOR_REPLACEMENT = "WaitingForReplacementPods"
FINISHED = "Finished"
ON_HOLD = "OnHold"  # the one reason that Kueue's API defines as a state
GATED = "AdmissionGated"  # a reason of QuotaReserved
SCALING_UP = "ScalingUp"  # the reason of Requeued while a running StatefulSet waits for more quota
SLICE_REPLACED = "WorkloadSliceReplaced"  # a reason of Finished
OUT_OF_SYNC = "OutOfSync"  # a reason of Finished
# The reason of Admitted while a slice waits for its checks, and the pods of the last one run on.
INHERITED_PODS = "InheritedPods"

# Reasons of the Evicted condition. With an underlying cause, the first becomes the second followed
# by that cause, as in DeactivatedDueToAdmissionCheck.
DEACTIVATED = "Deactivated"
DEACTIVATED_DUE_TO = DEACTIVATED + "DueTo"
DEVICE_REQUESTS_CHANGED = "DeviceRequestsChanged"
# The causes of a deactivation that the job's owner may undo.
TIME_LIMIT_EXCEEDED = "MaximumExecutionTimeExceeded"
RETRIES_EXCEEDED = "RequeuingLimitExceeded"
LIMIT_CAUSES = TIME_LIMIT_EXCEEDED, RETRIES_EXCEEDED

ADMISSION_FIELD_MANAGER = "kueue-admission"
MAX_POD_SETS = 18
_DEFAULT_GRACE_SECONDS = 30
_UID_DIGITS_IN_A_STOP_ID = 12

Usage: TypeAlias = Mapping[tuple[str, str], int]
"""Amounts by flavor and resource."""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class PodSet:
    """One entry of `spec.podSets`.

    Create it only with `parse`, which returns the same object for equal content. Thousands of
    similar Workloads then share one template, and pod sets are compared by identity.

    A finished Workload never runs again, so its pod sets keep no more of their templates than
    `_remains` says.
    """

    name: str
    count: int
    min_count: int | None
    topology_request: Obj | None
    shape: Shape
    packed: Packed
    grace_seconds: int  # For how long its pods may go on after they are told to stop.

    @property
    def scheduling_spec(self) -> Obj:
        """The pod spec with only the fields that scheduling reads. It needs no decoding."""
        return self.shape.spec

    @property
    def template(self) -> Obj:
        """The pod template, which may have to be decoded."""
        return self.packed.value

    @property
    def spec(self) -> Obj:
        """The pod spec of the template."""
        return self.template.get("spec") or {}

    @staticmethod
    def parse(obj: Obj) -> "PodSet":
        content = digest(obj)
        pod_set = _pod_sets.get(content)
        if pod_set is None:
            template = obj.get("template") or {}
            spec = template.get("spec") or {} if type(template) is dict else template
            shape = Shape.of(obj.get("name") or names.DEFAULT_POD_SET, spec)
            grace = spec.get("terminationGracePeriodSeconds") if type(spec) is dict else None
            pod_set = _pod_sets[content] = PodSet(
                shape.name,
                obj.get("count", 1),
                obj.get("minCount"),
                shared(obj.get("topologyRequest")),
                shape,
                Packed(template),
                grace if type(grace) is int else _DEFAULT_GRACE_SECONDS,
            )
        return pod_set

    def to_obj(self) -> Obj:
        optional = {"minCount": self.min_count, "topologyRequest": self.topology_request}
        required = {"name": self.name, "count": self.count, "template": self.template}
        return required | without_blanks(optional)


_pod_sets: WeakValueDictionary[bytes, PodSet] = WeakValueDictionary()


def _remains(pod_set: Obj, keep_metadata: bool) -> Obj:
    """Return a pod set of a finished Workload, with what is still read of its template.

    That is the shape, and whatever an admission may add to. A job that Kueue started is restored by
    comparison with those fields. Other people's labels and annotations matter to that only if an
    admission check has set some, and then `keep_metadata` is true.
    """
    try:
        template = pod_set["template"]
        metadata = template.get("metadata") or {}
        if not keep_metadata:
            metadata = {f: only_read_keys(metadata.get(f)) for f in ("labels", "annotations")}
        spec = scheduling_spec(template.get("spec") or {})
    except (AttributeError, KeyError, TypeError):
        return pod_set  # No schema vouches for a template.
    return pod_set | {"template": {"metadata": metadata, "spec": spec}}


class PriorityClassRef(NamedTuple):
    """The WorkloadPriorityClass or PriorityClass from which a Workload has its priority."""

    group: str
    kind: str
    name: str


class EvictionInfo(NamedTuple):
    """What a stored Workload says about its eviction, whether pykueue or Kueue wrote it.

    Kueue's API has no field for the preemptor or for the detail of a deactivation, so those two are
    read from messages. Code that has a record takes them from here, and treats a message as opaque
    text.
    """

    reason: str  # that of the Evicted condition
    message: str
    evicted_at: float
    # The underlying cause if the manager deactivated the Workload, such as AdmissionCheck. It is
    # None if a person did, and for every other kind of eviction.
    deactivation_cause: str | None = None
    # The same in words, such as "exceeding the maximum execution time".
    deactivation_detail: str | None = None
    # The reason of the Preempted condition, such as InClusterQueue, if this is a preemption.
    preemption_reason: str | None = None
    preemptor_uid: str | None = None  # the UID of the preemptor's Workload


class Workload(NamedTuple):
    """The parts of a Workload that pykueue reads, from its spec and then from its status."""

    meta: Meta
    queue_name: str
    pod_sets: tuple[PodSet, ...]
    priority: int = 0
    priority_class: PriorityClassRef | None = None
    active: bool = True
    max_execution_seconds: int | None = None  # that of the spec, or of a granted extension

    conditions: Mapping[str, Condition] = EMPTY
    admission: Admission | None = None
    checks: tuple[AdmissionCheckState, ...] = ()
    reclaimable: Mapping[str, int] = EMPTY  # `status.reclaimablePods`, by pod set
    # The status still has higher counts, from before the slice shrank. See `lifecycle/slices.py`.
    has_stale_reclaimable: bool = False
    requeue_count: int | None = None  # how often the PodsReady timeout has evicted it
    requeue_at: float | None = None  # when its backoff ends
    past_execution_seconds: int | None = None  # for how long it was admitted before
    evictions: Mapping[tuple[str, str], int] = EMPTY  # counts by reason and underlying cause
    resource_requests: Mapping[str, Amounts] = EMPTY  # `status.resourceRequests`, by pod set
    unhealthy_nodes: tuple[str, ...] = ()
    # Status fields in which another field manager has a share, so that our apply cannot clear them.
    co_owned_fields: tuple[str, ...] = ()
    # What its live pods request beyond the admission. Only the scheduler's copy has it.
    excess: Usage = EMPTY

    def is_true(self, condition: str) -> bool:
        """Return whether the condition of this type is present and true."""
        found = self.conditions.get(condition)
        return found is not None and found.status == "True"

    def is_false(self, condition: str) -> bool:
        """Return whether the condition of this type is present and false."""
        found = self.conditions.get(condition)
        return found is not None and found.status == "False"

    @property
    def local_queue(self) -> Key:
        """The namespace and name of the Workload's LocalQueue."""
        return self.meta.namespace, self.queue_name

    @property
    def job(self) -> OwnerReference | None:
        """The owner by which users know the Workload. A group of bare pods has none."""
        return self.meta.controller or next(iter(self.meta.owners_other_than_pods), None)

    @property
    def job_name(self) -> str:
        """The job as kubectl would name it, such as `job/train`, or else `workload/NAME`."""
        job = self.job
        return f"{job.kind.lower()}/{job.name}" if job else f"workload/{self.meta.name}"

    @property
    def is_finished(self) -> bool:
        return self.is_true(FINISHED)

    @property
    def is_elastic(self) -> bool:
        """Whether this is a slice of an elastic job. `core/slices.py` has the terms.

        As in Kueue, a Workload without an owner is one too if it names another as replaced.
        """
        meta = self.meta
        return meta.is_elastic or (
            names.REPLACES_ANNOTATION in meta.annotations and not meta.owners
        )

    @property
    def may_be_replaced(self) -> bool:
        """Whether it is a slice, or has quota and no owner that would have to follow a swap."""
        return self.is_elastic or (self.admission is not None and not self.meta.owners)

    @property
    def pods_key(self) -> Key:
        """The key by which its pods name it: that of the first slice, or else its own."""
        meta = self.meta
        return meta.namespace, meta.annotations.get(names.FIRST_SLICE_ANNOTATION) or meta.name

    @property
    def replaces(self) -> Key | None:
        """The key of the slice that this one was made to replace, which may be long gone."""
        if text := self.meta.annotations.get(names.REPLACES_ANNOTATION):
            namespace, _, name = text.partition("/")
            return namespace, name
        return None

    def may_replace(self, old: "Workload") -> bool:
        """Return whether both are unfinished slices of one chain, and this one names the other."""
        names_its_chain = names.FIRST_SLICE_ANNOTATION in self.meta.annotations
        return (
            self.replaces == old.meta.key != self.meta.key
            and self.is_elastic
            and old.may_be_replaced
            and (self.pods_key == old.pods_key or not (names_its_chain and self.meta.owners))
            and self.meta.namespace == old.meta.namespace
            and self.meta.controller == old.meta.controller
            and not (self.is_finished or old.is_finished)
        )

    def has_terms_of(self, other: "Workload") -> bool:
        """Return whether two slices have the same queue and time limit, as a chain's must."""
        is_same_limit = self.max_execution_seconds == other.max_execution_seconds
        return is_same_limit and self.queue_name == other.queue_name

    @property
    def is_superseded(self) -> bool:
        """Whether this is a slice that was finished because its chain went on without it.

        Kueue gives the reason OutOfSync to a slice that it finds to be one too many.
        """
        finished = self.conditions.get(FINISHED)
        if finished is None or not finished.is_true:
            return False
        is_slice = names.FIRST_SLICE_ANNOTATION in self.meta.annotations
        return finished.reason == SLICE_REPLACED or (is_slice and finished.reason == OUT_OF_SYNC)

    @property
    def eviction(self) -> EvictionInfo | None:
        """The last eviction, or None if there was none or the Workload has had quota since."""
        if not self.is_true(EVICTED):
            return None
        evicted = self.conditions[EVICTED]
        info = EvictionInfo(evicted.reason, evicted.message, evicted.changed_at)
        if evicted.reason.startswith(DEACTIVATED_DUE_TO):
            return info._replace(
                deactivation_cause=evicted.reason.removeprefix(DEACTIVATED_DUE_TO),
                deactivation_detail=kueue_messages.deactivation_detail(evicted.message),
            )
        # Preempted stays true until the next reservation, even if another eviction comes first.
        if evicted.reason == PREEMPTED and self.is_true(PREEMPTED):
            preempted = self.conditions[PREEMPTED]
            return info._replace(
                preemption_reason=preempted.reason,
                preemptor_uid=kueue_messages.preemptor_uid(preempted.message),
            )
        return info

    @property
    def deactivation_cause(self) -> str | None:
        """Why the manager is deactivating the Workload, or did so at its last eviction."""
        if self.is_true(DEACTIVATION_TARGET):
            return self.conditions[DEACTIVATION_TARGET].reason
        return eviction.deactivation_cause if (eviction := self.eviction) else None

    @property
    def deactivation_detail(self) -> str | None:
        """The `deactivation_cause` in words, such as "exceeding the maximum execution time"."""
        if self.is_true(DEACTIVATION_TARGET):
            detail: str | None = self.conditions[DEACTIVATION_TARGET].message
        else:
            detail = eviction.deactivation_detail if (eviction := self.eviction) else None
        return detail or self.deactivation_cause

    @property
    def resumable_stop(self) -> str | None:
        """The ID of the Workload's deactivation, if the job's owner may undo it."""
        if self.active or self.is_finished or self.deactivation_cause not in LIMIT_CAUSES:
            return None
        is_rejected = any(check.state == "Rejected" for check in self.checks)
        stop_id = self.meta.annotations.get(names.RESUMABLE_ANNOTATION, "")
        is_its_own = stop_id.startswith(self._stop_id_prefix)  # and not from a backup
        return stop_id if is_its_own and not (is_rejected or self.meta.deleting) else None

    @property
    def new_stop_id(self) -> str:
        """An ID that no other version of this Workload, and no other Workload, would get."""
        return f"{self._stop_id_prefix}{self.meta.resource_version}"

    @property
    def _stop_id_prefix(self) -> str:
        return f"{self.meta.uid[-_UID_DIGITS_IN_A_STOP_ID:]}-"

    @property
    def queued_since(self) -> float:
        """When the Workload was last queued. Every wait that is reported counts from it.

        `lifecycle/waiting.py` stores that time. Another controller that releases the quota may not,
        so a wait also never counts from before the end of the last admission.
        """
        since, admitted = self.meta.created_at, self.conditions.get(ADMITTED)
        if requeued := self.conditions.get(REQUEUED):
            since = max(since, requeued.changed_at)
        return max(since, admitted.changed_at) if admitted and not admitted.is_true else since

    @property
    def scaling_up_since(self) -> float | None:
        """Since when a running StatefulSet has waited for quota for more pods, if it does."""
        requeued = self.conditions.get(REQUEUED)
        is_recorded = requeued is not None and requeued.reason == SCALING_UP
        return self.queued_since if is_recorded and self.scale_up_counts else None

    @property
    def grace_seconds(self) -> int:
        """For how long its pods may go on after they are told to stop.

        The API accepts any int64, which would put the Workload's end beyond every date.
        """
        return min(max([0, *(each.grace_seconds for each in self.pod_sets)]), LONGEST_TIME_LIMIT)

    def true_since(self, condition: str) -> float | None:
        """Return when a condition became true, or None if it is not true."""
        return self.conditions[condition].changed_at if self.is_true(condition) else None

    @property
    def has_quota_reservation(self) -> bool:
        """Whether the Workload is charged against quota.

        It still is after an eviction, a deactivation or a deletion timestamp, until its admission
        is removed or it finishes.
        """
        return self.admission is not None and not self.is_true(FINISHED)

    @property
    def is_admitted(self) -> bool:
        return self.has_quota_reservation and self.is_true(ADMITTED)

    @property
    def running_since(self) -> float | None:
        """Since when it has had the right to pods, by its own admission or an earlier slice's."""
        admitted = self.conditions.get(ADMITTED)
        if admitted is None or not self.has_quota_reservation:
            return None
        has_right = admitted.is_true or admitted.reason == INHERITED_PODS
        return admitted.changed_at if has_right else None

    @property
    def must_release_quota(self) -> bool:
        """Whether the Workload has to stop, and so will release any quota without a preemption."""
        return (
            not self.active
            or self.meta.deleting
            or self.is_true(EVICTED)
            or self.is_true(DEACTIVATION_TARGET)
            or any(check.state in ("Retry", "Rejected") for check in self.checks)
        )

    @property
    def may_run_pods(self) -> bool:
        """Whether the Workload's pods may be started, and left running."""
        return self.is_admitted and not self.must_release_quota

    @property
    def may_keep_pods(self) -> bool:
        """Like `may_run_pods`, but True also of a slice that awaits checks while its job runs."""
        return self.running_since is not None and not self.must_release_quota

    @property
    def is_on_hold(self) -> bool:
        """Whether the status says that the owner wants no quota for now, as when it is paused."""
        reserved = self.conditions.get(QUOTA_RESERVED)
        return reserved is not None and reserved.status == "False" and reserved.reason == ON_HOLD

    @property
    def is_pending(self) -> bool:
        """Whether the Workload wants quota and counts as pending, even if it is in a backoff."""
        return (
            self.admission is None
            and self.active
            and not self.meta.deleting
            and not self.is_true(FINISHED)
            and not self.is_true(DEACTIVATION_TARGET)
            and not self.is_on_hold
            and not self.meta.annotations.get(names.ADMISSION_GATED_BY_ANNOTATION)
        )

    @property
    def is_queued(self) -> bool:
        """Whether the Workload may be given quota now. This alone says that it is in a queue."""
        return (
            self.is_pending
            and not self.is_false(REQUEUED)
            and self.requeue_at is None
            and not any(check.state in ("Retry", "Rejected") for check in self.checks)
        )

    @property
    def scale_up_counts(self) -> Mapping[str, int]:
        """How many more pods a running StatefulSet wants than were admitted, by pod set."""
        if self.admission is None or not any(
            owner.kind == "StatefulSet" for owner in self.meta.owners_other_than_pods
        ):
            return EMPTY
        if not self.may_run_pods:
            return EMPTY
        admitted = {each.name: each.count for each in self.admission.assignments}
        more = {each.name: each.count - admitted.get(each.name, 0) for each in self.pod_sets}
        return {name: count for name, count in more.items() if count > 0}

    def pod_set(self, name: str) -> PodSet | None:
        return next((each for each in self.pod_sets if each.name == name), None)

    def count_after_reclaim(self, pod_set: PodSet) -> int:
        """Return a pod set's count, less its reclaimable pods."""
        return max(0, pod_set.count - self.reclaimable.get(pod_set.name, 0))

    def is_shrunk_at(self, pod_set: str, count: int) -> bool:
        """Return whether a count is below the admitted one. Only then may reclaimable pods fall."""
        assignment = self.admission.assignment(pod_set) if self.admission else None
        return assignment is not None and count < assignment.count

    def slot_count(self, assignment: PodSetAssignment) -> int:
        """Return how many pods of an assignment are still charged, and so may be live at once.

        A slice shrinks by its count alone, and keeps its admission as it was.
        """
        may_be_fewer = assignment.name in self.reclaimable or self.is_elastic
        pod_set = self.pod_set(assignment.name) if may_be_fewer else None
        if pod_set is None:
            return assignment.count
        return min(assignment.count, self.count_after_reclaim(pod_set))

    @property
    def slots(self) -> dict[str, int]:
        """The `slot_count` of each pod set that has quota."""
        assignments = self.admission.assignments if self.admission else ()
        return {each.name: self.slot_count(each) for each in assignments}

    def quota_usage(self) -> Usage:
        """Return what the admission charges: its usage, less reclaimable pods, plus the excess."""
        usage = dict(self.excess)
        for assignment in self.admission.assignments if self.admission else ():
            slots = self.slot_count(assignment)
            for resource, flavor in assignment.flavors.items():
                amount = assignment.usage.get(resource, 0)
                if slots != assignment.count:
                    amount = -(-amount * slots // assignment.count)  # rounded up
                usage[flavor, resource] = usage.get((flavor, resource), 0) + amount
        return usage

    @classmethod
    def parse(cls, obj: Obj) -> "Workload":
        spec, status = obj.get("spec") or {}, obj.get("status") or {}
        conditions, entries = parse_conditions(obj), spec.get("podSets") or ()
        checks = tuple(map(AdmissionCheckState.parse, status.get("admissionChecks") or ()))
        if FINISHED in conditions and conditions[FINISHED].is_true:
            has_updates = any(check.pod_set_updates for check in checks)
            entries = [_remains(entry, keep_metadata=has_updates) for entry in entries]
        pod_sets = tuple(map(PodSet.parse, entries))
        ref, admission = spec.get("priorityClassRef"), status.get("admission")
        reclaimable = {each["name"]: each["count"] for each in status.get("reclaimablePods") or ()}
        evictions = {
            (each["reason"], each.get("underlyingCause") or ""): each["count"]
            for each in dig(status, "schedulingStats", "evictions") or ()
        }
        requests = status.get("resourceRequests")
        meta, limit = Meta.parse(obj), spec.get("maximumExecutionTimeSeconds")
        if meta.annotations:
            limit = _with_annotated_limits(limit, meta.annotations)
        workload = cls(
            meta=meta,
            queue_name=intern(spec.get("queueName") or ""),
            pod_sets=pod_sets,
            priority=spec.get("priority") or 0,
            priority_class=_parse_priority_class(ref) if ref else None,
            active=spec.get("active") is not False,
            max_execution_seconds=limit,
            conditions=conditions,
            admission=_parse_admission([admission, {p.name: p.count for p in pod_sets}])
            if admission
            else None,
            checks=checks,
            reclaimable=reclaimable or EMPTY,
            requeue_count=dig(status, "requeueState", "count"),
            requeue_at=parse_optional_time(dig(status, "requeueState", "requeueAt")),
            past_execution_seconds=status.get("accumulatedPastExecutionTimeSeconds"),
            evictions=evictions or EMPTY,
            resource_requests=_parse_requests(requests) if requests else EMPTY,
            unhealthy_nodes=tuple(each["name"] for each in status.get("unhealthyNodes") or ()),
            co_owned_fields=_co_owned_fields(obj),
        )
        return _with_annotated_reclaimable(workload) if reclaimable else workload


def _with_annotated_reclaimable(workload: Workload) -> Workload:
    """Lower a shrunk slice's reclaimable pods to those in its annotation, if it has one."""
    text = workload.meta.annotations.get(names.RECLAIMABLE_ANNOTATION)
    if not (text and workload.is_elastic):
        return workload
    counts = dict(workload.reclaimable)
    for name, _, number in (entry.partition("=") for entry in text.split(",")):
        pod_set, is_number = workload.pod_set(name), number.isdecimal() and len(number) <= 10
        if is_number and name in counts and pod_set and workload.is_shrunk_at(name, pod_set.count):
            counts[name] = min(counts[name], int(number))
    if counts == workload.reclaimable:
        return workload
    lowered = {name: count for name, count in counts.items() if count}
    return workload._replace(reclaimable=lowered, has_stale_reclaimable=True)


def parse_time_limit(text: str) -> int | None:
    """Return the seconds in a label or an annotation, or None if they are no valid time limit."""
    is_number = text.isdecimal() and len(text) <= 63
    return int(text) if is_number and 0 < int(text) <= LONGEST_TIME_LIMIT else None


def _with_annotated_limits(in_spec: int | None, annotations: Mapping[str, str]) -> int | None:
    """Return the limit that counts. `lifecycle/time_limit.py` explains the annotations."""
    defaulted = annotations.get(names.DEFAULTED_LIMIT_ANNOTATION)
    limit = in_spec or (parse_time_limit(defaulted) if defaulted else None)
    if limit is None or names.GRANTED_LIMIT_ANNOTATION not in annotations:
        return limit
    keys = names.EXTENDED_LIMIT_ANNOTATION, names.GRANTED_LIMIT_ANNOTATION
    extended = min(parse_time_limit(annotations.get(key, "")) or 0 for key in keys)
    is_lifted = extended == LONGEST_TIME_LIMIT and defaulted == str(limit)
    return None if is_lifted else max(limit, extended)


@shared_by_content
def _parse_admission(admission_and_counts: list[Obj]) -> Admission:
    return Admission.parse(*admission_and_counts)


@shared_by_content
def _parse_priority_class(ref: Obj) -> PriorityClassRef:
    return PriorityClassRef(ref["group"], ref["kind"], ref["name"])


@shared_by_content
def _parse_requests(entries: list[Obj]) -> Mapping[str, Amounts]:
    return {each["name"]: to_amounts(each.get("resources")) for each in entries}


def _co_owned_fields(obj: Obj) -> tuple[str, ...]:
    """Return the top-level status fields that anyone but our own apply has a share in."""
    return tuple(
        intern(field.removeprefix("f:"))
        for entry in obj["metadata"].get("managedFields") or ()
        if (entry.get("manager"), entry.get("operation")) != (ADMISSION_FIELD_MANAGER, "Apply")
        for field in dig(entry, "fieldsV1", "f:status") or ()
        if field != "."
    )


def pending_messages(workload: Workload) -> str:
    """Join the messages of the Pending checks that keep a Workload from using its quota."""
    waits = workload.has_quota_reservation and not workload.must_release_quota
    checks = workload.checks if waits else ()
    return "; ".join(f"{c.name}: {c.message}" for c in checks if c.state == "Pending" and c.message)
