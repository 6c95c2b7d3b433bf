"""A job beside its Workload: whether they agree, and whether the job has stopped."""

from collections.abc import Callable, Mapping
from functools import cached_property

from pykueue.api import names
from pykueue.api.objects import Obj, clone
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.core.requests import Read
from pykueue.core.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, View
from pykueue.integrations import workloads
from pykueue.integrations.jobs import injection, stop_ack
from pykueue.integrations.jobs.kind import JobKind, Role
from pykueue.integrations.liveness import Liveness, last_ready_at, liveness, read_started_pods
from pykueue.integrations.managed import asks_to_be_queued
from pykueue.integrations.pod_set_info import (
    PodSetInfo,
    PodSetInfoConflict,
    guaranteed_info,
    info_from_admission,
    is_constrained_by,
    is_injected,
)
from pykueue.integrations.pods.workload_pods import workload_key
from pykueue.integrations.templates import same_fields
from pykueue.integrations.topology.placement_fields import same_placement_fields
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

# Until its job starts, a Workload also follows what decides its flavors and nodes.
_PLACEMENT_FIELDS = ("nodeSelector", "affinity")


def pod_sets_of(kind: JobKind, job: Obj, settings: Settings) -> list[Obj]:
    pod_sets = []
    for role in kind.roles(job):
        metadata = role.template.get("metadata") or {}
        labels = {
            k: v for k, v in (metadata.get("labels") or {}).items() if k not in kind.own_labels
        }
        template = role.template | {"metadata": metadata | {"labels": labels}}
        minimum, request = _min_count(role, settings), _topology_request(role, settings)
        pod_sets.append(workloads.pod_set(role.name, role.count, template, minimum, request))
    return pod_sets


def _min_count(role: Role, settings: Settings) -> int | None:
    if role.min_count is None or not settings.enabled("PartialAdmission"):
        return None
    return min(role.min_count, role.count) or None


def _topology_request(role: Role, settings: Settings) -> Obj | None:
    if not settings.enabled("TopologyAwareScheduling"):
        return None
    return topology_request(
        role.template, role.index_label, role.subgroup_label, role.subgroup_count
    )


def own_pods(job: Unstructured, view: View) -> list[Pod]:
    """A pod that names it as owner but was queued itself is not one: no suspension stops that."""
    return [p for p in view.find(PODS_BY_CONTROLLER, job.meta.uid) if workload_key(p) is None]


def pods_of(job: Unstructured, workload: Workload, view: View) -> list[Pod]:
    """Those that it controls, and those that its children made under this Workload."""
    pods = own_pods(job, view) + view.find(PODS_BY_WORKLOAD, workload.meta.key)
    return list({pod.meta.uid: pod for pod in pods}.values())


def read_pods_of(kind: JobKind, job: Unstructured, workload: Workload) -> Read:
    selector = ",".join(f"{key}={value}" for key, value in kind.pod_selector(job.body).items())
    return read_started_pods(workload, job.meta.resource_version, selector)


class JobWithWorkload:
    """Made for one look at the store, and then thrown away."""

    def __init__(
        self,
        kind: JobKind,
        job: Unstructured,
        workload: Workload,
        view: View,
        settings: Settings,
        now: float,
    ) -> None:
        self.kind, self.job, self.workload = kind, job, workload
        self._view, self._settings, self._now = view, settings, now
        self.suspended = kind.is_suspended(job.body)
        self.injected = injection.is_injected(kind, job.body)

    @cached_property
    def original(self) -> Obj:
        """The job as its user has written it."""
        body = self.job.body
        return injection.restored_copy(self.kind, body, self.workload) if self.injected else body

    @cached_property
    def matches(self) -> bool:
        roles, pod_sets = self.kind.roles(self.original), self.workload.pod_sets
        return len(roles) == len(pod_sets) and all(map(self._role_matches, roles, pod_sets))

    @cached_property
    def reclaimable(self) -> Mapping[str, int] | None:
        return self.kind.reclaimable(self.job.body, self.workload) if self.matches else {}

    @property
    def needs_reclaimed_pods(self) -> bool:
        """It has given up the quota of pods that it is now going to run after all."""
        given_up = self.workload.reclaimable
        if not given_up or self.job.meta.deleting or not self._settings.enabled("ReclaimablePods"):
            return False
        counts = self.reclaimable
        return counts is not None and any(counts.get(name, 0) < n for name, n in given_up.items())

    @property
    def is_relabelled(self) -> bool:
        """It does not run, and now names no queue, another queue or another time limit."""
        labels, workload = self.job.meta.labels, self.workload
        if not self.suspended or prebuilt_workload(self.job.meta):
            return False
        if not asks_to_be_queued(self.job.meta, self._settings):
            return True
        queue = labels.get(names.QUEUE_LABEL) or workload.queue_name
        limit = workloads.max_execution_seconds(labels)
        return (queue, limit) != (workload.queue_name, workload.max_execution_seconds)

    def _role_matches(self, role: Role, pod_set: PodSet) -> bool:
        spec = role.template.get("spec") or {}
        if (role.name, role.count) != (pod_set.name, pod_set.count):
            return False
        if not self.kind.same_pods(spec, pod_set.spec):
            return False
        if not same_fields(spec, pod_set.spec, ["tolerations"]):
            return False
        if self.injected:
            return True  # what only decided its admission no longer matters
        if _min_count(role, self._settings) != pod_set.min_count:
            return False
        admitted, prebuilt = self.workload.admission, prebuilt_workload(self.job.meta)
        if admitted and not self.suspended and not prebuilt:
            return True  # it may have its flavor already, from an older release of Kueue
        if self._settings.enabled("TopologyAwareScheduling"):
            request = _topology_request(role, self._settings)
            if _without_rank_fields(request) != _without_rank_fields(pod_set.topology_request):
                return False
            if not (admitted or prebuilt or same_placement_fields(spec, pod_set.spec)):
                return False
        # Whoever got a prebuilt Workload admitted may have chosen its nodes on purpose.
        return bool(admitted and prebuilt) or same_fields(spec, pod_set.spec, _PLACEMENT_FIELDS)

    @property
    def is_injected_for_another(self) -> bool:
        """It was started under a Workload that has since made way for this one."""
        body = self.job.body
        return self.injected and injection.is_injected_for_another(self.kind, body, self.workload)

    @property
    def deviates_from_admission(self) -> bool:
        """It runs, or would if it were resumed, and its pods are not held to its admission."""
        if not self.injected:
            if self.suspended:
                return False
            # Older releases of Kueue marked no job. But if its pods are marked, the job was too.
            if self.workload_pod_liveness.any_live:
                return True
            return not self._is_constrained(self._current_info)
        record = injection.read_record(self.job.body)
        current = record is not None and record.is_for_reservation_of(self.workload)
        if record and current:
            if self._is_as_started(record):
                return False
            if not record.is_present_in(self.kind, self.job.body):
                return True
        # An edit to a flavor or a check disturbs no job that was started before it.
        undisturbed = not self.suspended and (current or record is None)
        info_of = self._guaranteed_info if undisturbed else self._current_info
        return not self._is_constrained(info_of)

    def _is_as_started(self, record: injection.InjectionRecord) -> bool:
        """What its CRD or a policy dropped from our own write, a fresh start would lose again."""
        guarded = asks_to_be_queued(self.job.meta, self._settings)  # the webhook keeps its record
        return guarded and not self.suspended and record.generation == self.job.meta.generation

    def _is_constrained(self, info_of: Callable[[str], PodSetInfo | None]) -> bool:
        body = self.job.body
        injected_templates = self.kind.steered_templates(body) if self.injected else {}
        for role, pod_set in zip(self.kind.roles(body), self.workload.pod_sets, strict=True):
            try:
                info = info_of(role.name)
            except PodSetInfoConflict:
                return False
            if info is None or (self.injected and role.name not in injected_templates):
                continue
            too_many = pod_set.min_count and role.count > info.count
            if too_many or not is_constrained_by(
                injected_templates.get(role.name, role.template), info
            ):
                return False
        # A job whose marks are gone from some templates only would have pods that nobody counts.
        injected = [is_injected(template) for template in injected_templates.values()]
        return all(injected) or not any(injected)

    def _current_info(self, pod_set: str) -> PodSetInfo | None:
        return info_from_admission(self.workload, pod_set, self._view, self._settings)

    def _guaranteed_info(self, pod_set: str) -> PodSetInfo | None:
        return guaranteed_info(self.workload, pod_set, self._view)

    def started_job(self) -> Obj | None:
        """The job as it is to run, or None while a flavor is missing. Raises SteeringConflict."""
        if self.injected:  # someone suspended it by hand, and it only needs resuming
            body = clone(self.job.body)
        else:
            infos = {}
            for pod_set in self.workload.pod_sets:
                if (info := self._current_info(pod_set.name)) is None:
                    return None
                infos[pod_set.name] = info
            body = injection.injected_copy(self.kind, self.job.body, self.workload, infos)
        self.kind.set_suspended(body, False)
        return body

    def start_conflict(self) -> str | None:
        if not (self.suspended and self.workload.may_run_pods and self.matches):
            return None
        try:
            self.started_job()
        except PodSetInfoConflict as conflict:
            return f"The job cannot be started: {conflict}"
        return None

    @cached_property
    def pod_liveness(self) -> Liveness:
        return liveness(pods_of(self.job, self.workload, self._view), self._now)

    @property
    def last_ready_at(self) -> float | None:
        if not self.kind.serves(self.job.body):
            return None
        return last_ready_at(pods_of(self.job, self.workload, self._view), self._now)

    @property
    def workload_pod_liveness(self) -> Liveness:
        return liveness(self._view.find(PODS_BY_WORKLOAD, self.workload.meta.key), self._now)

    @property
    def stopped(self) -> bool:
        api, meta = self.kind.api, self.job.meta
        # An operator that is down takes its webhook with it, and then the job cannot be edited.
        webhook_down = self._view.webhook_down_for(api, meta) >= stop_ack.TIMEOUT_SECONDS
        if not (self.suspended or webhook_down) or self._view.has_write_in_flight(api, meta.key):
            return False
        # Without its controller a job may not be editable, and the quota does not wait for that.
        acknowledged = not self.injected and stop_ack.is_acknowledged(self.kind, self.job)
        return (
            acknowledged or self.ack_timed_out or webhook_down
        ) and not self.pod_liveness.any_live

    @property
    def ack_timed_out(self) -> bool:
        return stop_ack.has_timed_out(self.job.meta, self._now) and not self.pod_liveness.any_live

    @property
    def may_stop_at(self) -> float | None:
        """When `stopped` may change through time alone."""
        return earliest(
            self.pod_liveness.changes_at, stop_ack.times_out_at(self.job.meta, self._now)
        )

    def evidence(self) -> tuple[Read, ...]:
        meta = self.job.meta
        job = Read(
            self.kind.api, meta.namespace, meta.name, basis=self.workload.meta.resource_version
        )
        return job, read_pods_of(self.kind, self.job, self.workload)


def _without_rank_fields(request: Obj | None) -> Obj:
    """A topology request without the rank labels, which releases of Kueue fill in differently."""
    ranks = ("podIndexLabel", "subGroupIndexLabel", "subGroupCount")
    return {field: value for field, value in (request or {}).items() if field not in ranks}
