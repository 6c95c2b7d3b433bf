"""The `JobKind` of TrainJob. Its status counts Jobs, as that of its JobSet does."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy

from pykueue.api.faults import Fault
from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import Key, Obj, clone, dig, ensure, without_blanks
from pykueue.api.records.meta import Meta, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.core.owner import Because
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View
from pykueue.integrations.contract import Lookup
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.kinds.jobset import JobSet
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, Role, true_condition
from pykueue.integrations.kinds.trainjob import patches, runtimes
from pykueue.integrations.kinds.trainjob.job_templates import JobTemplates
from pykueue.integrations.pod_set_info import PodSetInfo, inject

TRAIN_JOB = Kind(
    runtimes.GROUP,
    runtimes.VERSION,
    "TrainJob",
    "trainjobs",
    namespaced=True,
    parse=Unstructured.parse,
)
_ENDINGS = {"Complete": "Succeeded", "Failed": "Failed"}


def _runtime_of_unfinished(job: Unstructured) -> list[Hashable]:
    try:
        ended = true_condition(job.body, *_ENDINGS)
        return [] if ended else [runtimes.runtime_of(job.body, job.meta.namespace)]
    except (AttributeError, MalformedJob, TypeError):
        return []  # An index must not raise. The job's reconciler reports the fault.


_BY_RUNTIME = Index(TRAIN_JOB, _runtime_of_unfinished)


class TrainJob(JobKind):
    """An adapter that steers the pods by a patch, and leaves the counting to that of JobSet."""

    framework = f"{runtimes.GROUP}/trainjob"
    api = TRAIN_JOB
    needs_whole_job = False
    resets_suspended_condition = True
    is_undercounted_by_kueue = True  # It does not know that Trainer 2.3 merges resources.
    active_deadline_field = "spec.activeDeadlineSeconds"

    def __init__(self, jobsets: JobSet) -> None:
        self._jobsets, self.jobset_api = jobsets, jobsets.api
        self._found: JobTemplates | None = None  # set by `for_job`
        self.related_kinds = (*runtimes.RUNTIME_KINDS, jobsets.api)

    def for_job(self, job: Obj, view: View, lookup: Lookup | None = None) -> JobKind:
        adapter = copy(self)
        adapter._found = JobTemplates(self._jobsets, job, view, lookup)
        return adapter

    @property
    def _templates(self) -> JobTemplates:
        if self._found is None:
            raise MalformedJob(runtimes.REFERENCE, "the pods of a TrainJob are not counted here")
        return self._found

    @property
    def _jobset(self) -> Obj | None:
        return self._found.jobset if self._found else None

    def jobs_affected_by(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Key]:
        """Return the jobs of a runtime that has changed, or the job above a JobSet's Job."""
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is JOB and meta.controller and self._jobsets.api.is_kind_of(meta.controller):
            key = meta.namespace, meta.controller.name
            return [key] if view.get(self.api, key) else []
        is_same = old and new and (old.meta.uid, old.meta.generation) == (meta.uid, meta.generation)
        if kind not in runtimes.RUNTIME_KINDS or is_same:
            return []
        return [job.meta.key for job in yielding(view.find(_BY_RUNTIME, (kind, meta.key)))]

    def is_suspended(self, job: Obj) -> bool:
        return dig(job, "spec", "suspend") is True

    def set_suspended(self, job: Obj, suspended: bool) -> None:
        ensure(job, "spec")["suspend"] = suspended

    def roles(self, job: Obj) -> list[Role]:
        return self._templates.roles(job)

    def pod_selector(self, job: Obj) -> Labels:
        return self._jobsets.pod_selector(job)  # The JobSet has the job's name.

    def pod_selector_by_name(self, name: str, workload: Workload) -> Labels:
        return self._jobsets.pod_selector_by_name(name, workload)

    def default(self, job: Obj) -> None:
        patches.write_own_entry(job, {})

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        # An older CRD prunes what `default` has added, and would prune an admission too.
        if old is None and patches.own_entry(job) is None:
            yield Fault("spec.runtimePatches", f"{runtimes.NEEDS_PATCHES}: upgrade Trainer")

    def ending(self, job: Obj) -> Because | None:
        condition = true_condition(job, *_ENDINGS)
        if condition is None:
            return None
        return Because(_ENDINGS[condition["type"]], str(condition.get("message") or ""))

    def has_stopped(self, job: Obj) -> bool:
        """Ask the JobSet too, as Trainer reports even a suspension that it could not pass on."""
        jobset = self._jobset
        if jobset and not self._jobsets.is_suspended(jobset):
            return False
        return true_condition(job, "Suspended") is not None and not self._has_active_jobs(job)

    def has_idle_jobset(self, is_held: Callable[[Meta], bool]) -> bool:
        """Return whether the job has no JobSet, or a held one that has acknowledged its stop."""
        kind, jobset = self._jobsets, self._jobset
        if jobset is None:
            return self._templates.may_lack_jobset
        has_stopped = kind.is_suspended(jobset) and kind.has_stopped(jobset)
        return has_stopped and is_held(Meta.parse(jobset))

    def _has_active_jobs(self, job: Obj) -> bool:
        own = dig(job, "status", "jobsStatus") or ()
        of_jobset = dig(self._jobset, "status", "replicatedJobsStatus") or ()
        return any(stage.get("active") for stage in (*own, *of_jobset))

    def is_ready(self, job: Obj) -> bool:
        return self._jobsets.is_ready(self._as_jobset(job))

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int]:
        return self._jobsets.reclaimable(self._as_jobset(job), workload)

    def _as_jobset(self, job: Obj) -> Obj:
        """Return a JobSet with the job's pod sets and progress, for that kind's adapter to read."""
        spec = self._templates.jobset_spec(job)
        known = {stage.get("name"): stage for stage in spec.get("replicatedJobs") or ()}
        stages = []
        for role in self.roles(job):
            stage = known.get(role.name, {})
            jobs = role.subgroup_count or stage.get("replicas") or 1
            template = {"spec": {"parallelism": role.count // jobs, "template": role.template}}
            stages.append(stage | {"name": role.name, "replicas": jobs, "template": template})
        # Only the JobSet's own status has its restarts, which must go with the counts of that time.
        status = dig(self._jobset, "status") or {}
        if not status.get("replicatedJobsStatus"):
            status = {"replicatedJobsStatus": dig(job, "status", "jobsStatus")}
        return {"spec": spec | {"replicatedJobs": stages}, "status": status}

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        return {}

    def injected_templates(self, job: Obj) -> Mapping[str, Obj]:
        return patches.injected_templates(job)

    def is_injected(self, job: Obj) -> bool:
        return bool(patches.injected_templates(job))

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        templates = {role.name: _patch(role, infos[role.name]) for role in self.roles(job)}
        patches.write_own_entry(job, templates)

    def restore(self, job: Obj, workload: Workload | None) -> None:
        if self.is_injected(job):
            patches.write_own_entry(job, {})

    def keep_injected(self, job: Obj, old: Obj) -> None:
        patches.keep_own_entry(job, old)

    def is_editable(self, job: Obj) -> bool:
        """Trainer's webhook refuses a change of the patches while a Job is active."""
        return self.is_suspended(job) and not self._has_active_jobs(job)

    def checked_start(self, job: Unstructured, start: Plan) -> Plan:
        """Start a job only on what its JobSet asks for, if Trainer has made that or is about to."""
        if not self._templates.may_lack_jobset or self.is_injected(job.body):
            return start
        if not job.body.get("status") and self._templates.depends_on_release(job.body):
            message = (
                "It starts once Trainer has made its JobSet, which shows what the pods request"
            )
            return Plan(events=(Event(self.api, job.meta, "WaitingForChildren", message),))
        read = Read(self._jobsets.api, *job.meta.key, basis=job.meta.resource_version)
        return start._replace(read_first=(read,))


def _patch(role: Role, info: PodSetInfo) -> Obj:
    """Return the patch that injects an info into a pod template. Raises PodSetInfoConflict."""
    whole = clone(role.template)
    inject(whole, info)
    spec = {
        "nodeSelector": dict(info.node_selector),
        # A patch replaces this list, so it repeats those of the runtime and of other patches.
        "tolerations": whole["spec"]["tolerations"] if info.tolerations else None,
        "schedulingGates": [{"name": gate} for gate in info.gates],
    }
    metadata = {"labels": dict(info.labels), "annotations": dict(info.annotations)}
    return {"metadata": metadata, "spec": without_blanks(spec)}
