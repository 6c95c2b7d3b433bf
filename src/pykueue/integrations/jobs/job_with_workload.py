"""A job beside its Workload: whether the two agree, and whether the job has stopped.

The reconciler decides what to write, and the report decides whether quota may be released. If they
read a job differently, a job could be stopped and never queued again. So both ask one
`JobWithWorkload`, which answers three questions.

Does the Workload still describe the job (`matches`)? A started job has its admission injected, so
it is the `original`, the job with the injection undone, that is compared. The names, counts,
containers and tolerations of the pod sets must always agree, but for the counts of an elastic job
that has quota. What only decides an admission, such
as a node selector or a topology request, must agree only until the job starts.

Could its pods run outside its admission (`deviates_from_admission`)? A user can resume a job by
hand, or remove the flavor's node selector past the webhook. Its pods would then run on nodes that
the quota does not cover, so the job must be stopped and started properly.

Has the job stopped (`stopped`)? It must be suspended and restored (its injection undone), with no
live pod and no write in flight, and its controller must have acknowledged the suspension. Two cases
are excused, so that quota is never stuck: a controller that stays silent, and a job that cannot be
written to because a webhook is down. Neither excuses a live pod. A TrainJob may also be stopped
through its JobSet (see `held_jobsets.py`).

For example, a Job of 2 pods runs on the flavor `spot`:

    what happens                            matches   deviates   stopped
    it is started                           yes       no         no
    the flavor's node labels are edited     yes       no         no
    the user sets parallelism to 3          no        no         no
    it is suspended; pods terminate         no        yes        no
    acknowledged, restored, no live pod     no        no         yes
    the Workload's count becomes 3          yes       no         yes

An edit to a flavor disturbs no job that runs. But in the fourth row the Job is suspended, and if it
were resumed as it is, its pods would lack the flavor's new labels.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

from pykueue.api import names
from pykueue.api.objects import Obj, clone
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.api.time_limits import own_limit
from pykueue.api.times import earliest
from pykueue.core.preemptor import eviction_message
from pykueue.core.requests import Read
from pykueue.core.view import View
from pykueue.integrations import workloads
from pykueue.integrations.jobs import held_jobsets, injection, stop_ack
from pykueue.integrations.jobs.job_pods import job_liveness, last_ready_at
from pykueue.integrations.jobs.service_clusters import ServiceClusters
from pykueue.integrations.kinds.kind import JobKind, Role
from pykueue.integrations.liveness import Liveness, workload_liveness
from pykueue.integrations.managed import asks_to_be_queued
from pykueue.integrations.ownership import GenericJob
from pykueue.integrations.pod_set_info import (
    PodSetInfo,
    PodSetInfoConflict,
    guaranteed_info,
    info_from_admission,
    info_in,
    is_constrained_by,
    is_injected,
    with_check_updates,
)
from pykueue.integrations.started_pods import StartedPods, with_uid_label
from pykueue.integrations.templates import same_fields
from pykueue.integrations.topology.placement_fields import same_placement_fields
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

# Until its job starts, a Workload also follows what decides its flavors and nodes.
_PLACEMENT_FIELDS = ("nodeSelector", "affinity")


def pod_sets_of(kind: JobKind, job: Obj, settings: Settings) -> list[Obj]:
    """Return the `spec.podSets` of a Workload for the job, which must not be injected."""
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
    """Return the role's minimum for partial admission, at most its count, or None."""
    if role.min_count is None or not settings.enabled("PartialAdmission"):
        return None
    return min(role.min_count, role.count) or None


def _topology_request(role: Role, settings: Settings) -> Obj | None:
    if not settings.enabled("TopologyAwareScheduling"):
        return None
    return topology_request(
        role.template, role.index_label, role.subgroup_label, role.subgroup_count
    )


class JobWithWorkload:
    """A job and one of its Workloads at one moment.

    Answers are cached, so an instance serves one reconcile or one report and is then thrown away.
    Anything that reads the job's pod sets can raise MalformedJob.
    """

    def __init__(
        self,
        kind: JobKind,
        job: Unstructured,
        workload: Workload,
        view: View,
        settings: Settings,
        now: float,
    ) -> None:
        self.kind, self.job, self.workload = kind.for_job(job.body, view), job, workload
        self._view, self._settings, self._now = view, settings, now
        self.suspended = kind.is_suspended(job.body)
        self.injected = injection.is_injected(kind, job.body)
        self.is_elastic = (
            workload.is_elastic and kind.is_elastic(job.body) and not prebuilt_workload(job.meta)
        )

    @property
    def inherited_pods(self) -> bool:
        """Whether the job runs on from an earlier slice, while this one waits for its admission."""
        workload = self.workload
        waits = workload.has_quota_reservation and not workload.is_admitted
        return waits and bool(workload.replaces) and self.injected and not self.suspended

    @property
    def _may_be_resized(self) -> bool:
        """Whether the job's counts may differ from the Workload's. `elastic/` closes that gap."""
        return self.is_elastic and self.workload.has_quota_reservation

    @property
    def eviction_message(self) -> str:
        """What to tell the job's owner of the eviction of its Workload."""
        return eviction_message(self.workload, self._view)

    @property
    def is_outgrown(self) -> bool:
        """Whether its pods would get more devices than were admitted. It is to be evicted."""
        return self._view.is_outgrown(self.workload)

    @cached_property
    def original(self) -> Obj:
        """The job as its user has written it, without what its start injected."""
        body = self.job.body
        return injection.restored_copy(self.kind, body, self.workload) if self.injected else body

    @cached_property
    def matches(self) -> bool:
        """Whether the Workload's pod sets describe the job's."""
        roles, pod_sets = self.kind.roles(self.original), self.workload.pod_sets
        same = _is_as_kueue_counts if self._runs_on_kueues_count else self._role_matches
        return len(roles) == len(pod_sets) and all(map(same, roles, pod_sets))

    @property
    def _runs_on_kueues_count(self) -> bool:
        """Whether Kueue started the job, for less than its pods request.

        It runs on, and the difference is charged as excess. An edit of its pods suspends it.
        """
        if not self.kind.is_undercounted_by_kueue or self.suspended or not self.injected:
            return False
        record = injection.read_record(self.job.body)
        # A record that we inferred from the Workload has no generation.
        is_ours = record and record.generation and record.is_for_reservation_of(self.workload)
        return self.workload.admission is not None and not is_ours

    @cached_property
    def reclaimable(self) -> Mapping[str, int] | None:
        """How many pods of each pod set the job no longer needs. None if its kind cannot tell."""
        return self.kind.reclaimable(self.job.body, self.workload) if self.matches else {}

    @property
    def needs_reclaimed_pods(self) -> bool:
        """Whether the job has released the quota of pods that it is now going to run after all."""
        given_up = {} if self._may_be_resized else self.workload.reclaimable
        if not given_up or self.job.meta.deleting or not self._settings.enabled("ReclaimablePods"):
            return False
        counts = self.reclaimable
        return counts is not None and any(counts.get(name, 0) < n for name, n in given_up.items())

    @property
    def is_relabelled(self) -> bool:
        """Whether the job is suspended, and its queue label or time limit label has changed."""
        labels, workload = self.job.meta.labels, self.workload
        if not self.suspended or prebuilt_workload(self.job.meta):
            return False
        if not asks_to_be_queued(self.job.meta, self._settings):
            return True
        queue = labels.get(names.QUEUE_LABEL) or workload.queue_name
        limit = workloads.max_execution_seconds(labels)
        return (queue, limit) != (workload.queue_name, own_limit(workload))

    def _role_matches(self, role: Role, pod_set: PodSet) -> bool:
        spec = role.template.get("spec") or {}
        if role.name != pod_set.name or not (role.count == pod_set.count or self._may_be_resized):
            return False
        # Most pod sets are plain copies, and decoding them would slow the first pass over all jobs.
        is_copy = pod_set.packed.has_pod_spec(spec, of=self.job.packed)
        queued_spec = spec if is_copy else pod_set.spec
        if not self.kind.same_pods(spec, queued_spec):
            return False
        if not same_fields(spec, queued_spec, ["tolerations"]):
            return False
        if self.injected:
            return True  # what only decided its admission no longer matters
        if _min_count(role, self._settings) != pod_set.min_count:
            return False
        admitted, prebuilt = self.workload.admission, prebuilt_workload(self.job.meta)
        if admitted and not self.suspended and not prebuilt:
            return True  # an older release of Kueue may have injected its flavor, without a label
        if self._settings.enabled("TopologyAwareScheduling"):
            request = _topology_request(role, self._settings)
            if _without_rank_fields(request) != _without_rank_fields(pod_set.topology_request):
                return False
            if not (admitted or prebuilt or same_placement_fields(spec, queued_spec)):
                return False
        # Whoever got a prebuilt Workload admitted may have chosen its nodes on purpose.
        return bool(admitted and prebuilt) or same_fields(spec, queued_spec, _PLACEMENT_FIELDS)

    @property
    def is_injected_for_another(self) -> bool:
        """Whether the job was started under another Workload, which this one has since replaced."""
        body = self.job.body
        return self.injected and injection.is_injected_for_another(self.kind, body, self.workload)

    @property
    def deviates_from_admission(self) -> bool:
        """Whether the job runs, or would if resumed, with pods not bound to its admission."""
        if not self.injected:
            if self.suspended:
                return False
            # Older releases of Kueue put no label on a job that they started, so this one may be
            # fine. But if its pods name the Workload, it did have our labels, and has lost them.
            if self.workload_pod_liveness.any_live:
                return True
            return not self._is_constrained(self._current_info)
        if self.workload.replaces and self._contradicts_checks:
            return True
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

    @property
    def _contradicts_checks(self) -> bool:
        """Whether a later slice's checks want other nodes than those that the job was started for.

        A gated pod's node selector can gain entries, but none of them can change.
        """
        templates = self.kind.injected_templates(self.job.body)
        return not all(
            self._with_check_updates(info_in(template).node_selector, name)
            for name, template in templates.items()
        )

    def info_for_pods(self, pod_set: str) -> PodSetInfo | None:
        """Return what the admission needs a new pod of a started job to have, if any pod could."""
        record = injection.read_record(self.job.body)
        if record and record.is_for_reservation_of(self.workload):
            started = record.required_infos().get(pod_set)
        else:
            started = self._guaranteed_info(pod_set)
        return self._with_check_updates(started.node_selector if started else {}, pod_set)

    def _with_check_updates(self, selector: Labels, pod_set: str) -> PodSetInfo | None:
        try:
            return with_check_updates(PodSetInfo(node_selector=selector), self.workload, pod_set)
        except PodSetInfoConflict:
            return None

    def _is_as_started(self, record: injection.InjectionRecord) -> bool:
        """Return whether the job runs with the very spec that our start wrote.

        Its CRD or a policy may have dropped a part of that write. A fresh start would lose the part
        again, so that is no reason to stop the job.
        """
        # The webhook protects the record only of a job that asks to be queued.
        guarded = asks_to_be_queued(self.job.meta, self._settings)
        return guarded and not self.suspended and record.generation == self.job.meta.generation

    def _is_constrained(self, info_of: Callable[[str], PodSetInfo | None]) -> bool:
        """Return whether each pod set has its info's selector and gates, and not too many pods."""
        body = self.job.body
        injected_templates = self.kind.injected_templates(body) if self.injected else {}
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
        # If our labels are gone from only some templates, nobody would count those pods.
        injected = [is_injected(template) for template in injected_templates.values()]
        return all(injected) or not any(injected)

    def _current_info(self, pod_set: str) -> PodSetInfo | None:
        return info_from_admission(self.workload, pod_set, self._view, self._settings)

    def _guaranteed_info(self, pod_set: str) -> PodSetInfo | None:
        return guaranteed_info(self.workload, pod_set, self._view)

    def started_job(self) -> Obj | None:
        """Return a copy of the job that is injected and unsuspended.

        Return None while a flavor of the admission does not exist. Raises PodSetInfoConflict.
        """
        if self.injected:  # someone suspended it by hand, and it only needs resuming
            body = clone(self.job.body)
        else:
            infos = {}
            for pod_set in self.workload.pod_sets:
                if (info := self._current_info(pod_set.name)) is None:
                    return None
                infos[pod_set.name] = with_uid_label(info, self.kind, self.job)
            body = injection.injected_copy(self.kind, self.job.body, self.workload, infos)
        self.kind.set_suspended(body, False)
        return body

    def start_conflict(self) -> str | None:
        """Return why an admitted job can never start, if its templates contradict the admission."""
        if not (self.suspended and self.workload.may_run_pods and self.matches):
            return None
        try:
            self.started_job()
        except PodSetInfoConflict as conflict:
            return f"The job cannot be started: {conflict}"
        return None

    @cached_property
    def pod_liveness(self) -> Liveness:
        """The liveness of all the job's pods, whichever Workload they were started under."""
        return job_liveness(self.job, [self.workload], self._view, self._now)

    @property
    def last_ready_at(self) -> float | None:
        """When a pod was last ready or was created, if the job serves. Otherwise None."""
        if not self.kind.serves(self.job.body):
            return None
        return last_ready_at(self.job, self.workload, self._view, self._now)

    @property
    def workload_pod_liveness(self) -> Liveness:
        """The liveness of only those pods that name this Workload."""
        return workload_liveness(self.workload, self._view, self._now)

    @property
    def stopped(self) -> bool:
        """Whether the job has no live pod and will get none, so that its quota may be released."""
        if self._held_jobset:
            return not self.pod_liveness.any_live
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

    @cached_property
    def _held_jobset(self) -> tuple[Read, ...]:
        job = GenericJob(self.kind, self.job)
        return held_jobsets.proof_of_stop(job, self.workload, self._view, self._now)

    @property
    def ack_timed_out(self) -> bool:
        """Whether the job has no live pod, and its controller has had its time to answer.

        KubeRay gives no answer for a RayService, so its clusters' answers end that time.
        """
        clusters = ServiceClusters(GenericJob(self.kind, self.job), self._view, self._settings)
        is_over = stop_ack.has_timed_out(self.job.meta, self._now) or clusters.have_stopped
        return is_over and not self.pod_liveness.any_live

    @property
    def may_stop_at(self) -> float | None:
        """When `stopped` may change through time alone."""
        hold_at = held_jobsets.due_at(GenericJob(self.kind, self.job), [self.workload])
        return earliest(
            self.pod_liveness.changes_at,
            stop_ack.times_out_at(self.job.meta, self._now),
            hold_at if hold_at and self._now < hold_at else None,
        )

    def evidence(self, started_pods: StartedPods) -> tuple[Read, ...]:
        """Return the reads of the job and its pods that confirm `stopped`, as watches lag."""
        meta = self.job.meta
        job = Read(
            self.kind.api, meta.namespace, meta.name, basis=self.workload.meta.resource_version
        )
        return job, started_pods.read(self.workload, self.kind, self.job), *self._held_jobset


def _is_as_kueue_counts(role: Role, pod_set: PodSet) -> bool:
    """Compare only names and counts. Kueue counts no pods where it does not find their number."""
    return role.name == pod_set.name and pod_set.count in (role.count, 0)


def _without_rank_fields(request: Obj | None) -> Obj:
    """Drop the rank labels of a topology request, which releases of Kueue fill in differently."""
    ranks = ("podIndexLabel", "subGroupIndexLabel", "subGroupCount")
    return {field: value for field, value in (request or {}).items() if field not in ranks}
