"""Decides what describes the pods of a TrainJob: its runtime, its JobSet or its Workload.

The runtime alone will not do. JobSet's webhook lets nobody change the containers or the counts of a
JobSet, so an edit of the runtime never reaches a TrainJob that has one. Trainer 2.3 even keeps a
copy of the runtime for each job. Releases of Trainer also differ in what they make of one runtime.
So the pod sets come from the first of these that applies:

1. A started job has those of its Workload, whatever becomes of the runtime. That ends if its JobSet
   runs more than they cover, as when it was made after an edit of the runtime.
2. A job with a JobSet has the JobSet's, if they would be admitted differently from the runtime's.
3. Otherwise it has the runtime's. So a Workload need not change when the JobSet appears.
4. While runtimes cannot be listed, a job without a JobSet keeps those of its Workload.

A job that is not started has none while its runtime does not exist. Trainer's webhook would refuse
the write that starts it, so it must get no quota.

For example, with a runtime that asks for 2 nodes:

    what happens                                       nodes   from
    the TrainJob is created while Trainer is down      2       the runtime
    the runtime is edited to 3                         3       the runtime
    Trainer makes the JobSet                           3       the runtime
    the runtime is edited to 5                         3       the JobSet
    the job starts                                     3       the Workload
    the job is preempted                               3       the JobSet
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, reduce

from pykueue.api import names
from pykueue.api.objects import Obj, clone, dig, merged
from pykueue.api.pod_resources import pod_requests
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.syntax import quoted
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Unwatched, View
from pykueue.integrations.contract import Lookup
from pykueue.integrations.kinds.jobset import JobSet
from pykueue.integrations.kinds.kind import MalformedJob, MissingTemplates, Role
from pykueue.integrations.kinds.trainjob import patches, runtimes
from pykueue.integrations.kinds.trainjob.runtimes import REFERENCE, PatchedRuntime
from pykueue.integrations.kinds.trainjob.strategic_merge import strategically_merged
from pykueue.integrations.pod_set_info import restore_template
from pykueue.integrations.templates import same_fields
from pykueue.integrations.topology.requests import topology_request

# What may still change in the pod templates of a suspended JobSet.
_MUTABLE = {
    "metadata": ("labels", "annotations"),
    "spec": ("nodeSelector", "tolerations", "schedulingGates"),
}
# The fields of a pod spec that decide an admission, besides what it requests.
_ADMISSION_FIELDS = (
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
)


class JobTemplates:
    """The objects that describe one TrainJob's pods at one moment. Each is read when needed."""

    def __init__(self, jobsets: JobSet, job: Obj, view: View, lookup: Lookup | None) -> None:
        self._jobsets, self._job, self._view = jobsets, job, view
        self._lookup, metadata = lookup or view.get, job["metadata"]
        self._key = metadata.get("namespace") or "", metadata.get("name") or ""
        self._uid = metadata.get("uid")

    @cached_property
    def jobset(self) -> Obj | None:
        """The JobSet that Trainer has made for the job, if the store has it."""
        found = self._view.get(self._jobsets.api, self._key)
        owner = found.meta.controller if found else None
        if found is None or found.meta.deleting or owner is None or owner.uid != self._uid:
            return None
        return found.body

    @property
    def may_lack_jobset(self) -> bool:
        """Whether the job could have a JobSet that the watch has yet to show."""
        cause = self._view.unwatched(self._jobsets.api)
        return self.jobset is None and cause in (None, Unwatched.NOT_LISTED)

    @cached_property
    def _workload(self) -> Workload | None:
        owned = self._view.find(WORKLOADS_BY_CONTROLLER, self._uid)
        unfinished = (each for each in owned if not each.is_finished)
        return max(unfinished, key=lambda each: each.has_quota_reservation, default=None)

    def roles(self, job: Obj) -> list[Role]:
        """Return the pod sets of the job or of an edited copy, without an admission in them."""
        runtimes.require_readable(job)
        with _as_malformed():
            return [role._replace(field=f"job[{role.name}]") for role in self._roles(job)]

    def _roles(self, job: Obj) -> list[Role]:
        # The store keeps no templates of a JobSet that has ended.
        has_jobset = self.jobset is not None and not self._jobsets.ending(self.jobset)
        made = self._jobsets.roles(self.jobset or {}) if has_jobset else []
        is_started = bool(self._workload and patches.injected_templates(self._job))
        if is_started:
            admitted = self._as_queued(job)
            if not (any(map(_has_admission, made)) and _exceeds(made, admitted)):
                return admitted
        try:
            planned = self._planned(job)
        except MissingTemplates as error:
            if (error.is_absent and not is_started) or not (made or self._workload):
                raise
            planned = [] if made else self._as_queued(job)
        except MalformedJob:
            if not made:
                raise
            planned = []
        if not made:
            return planned
        made = [self._without_admission(role, planned, job) for role in made]
        return planned if _are_alike(planned, made) else made

    def depends_on_release(self, job: Obj) -> bool:
        """Return whether the pods' requests depend on the release of Trainer."""
        with suppress(MissingTemplates):
            return not _are_alike(self._planned(job), self._planned(job, merges_resources=True))
        return False

    def jobset_spec(self, job: Obj) -> Obj:
        """Return the spec of the job's JobSet, or else the planned one, or else nothing."""
        if self.jobset is None:
            with suppress(MalformedJob), _as_malformed():
                return dict(self._runtime(job).jobset()["spec"])
        return dig(self.jobset, "spec") or {}

    def _runtime(self, job: Obj) -> PatchedRuntime:
        kind, key = runtimes.runtime_of(job, self._key[0])
        is_watched = self._view.is_loaded(kind) and not self._view.unwatched(kind)
        runtime = (self._lookup if is_watched else self._view.get)(kind, key)
        if runtime is not None:
            return PatchedRuntime(runtime.body, job)
        problem = "does not exist: create it, or submit the job with another"
        if not is_watched:
            resource = f"{kind.plural}.{kind.group}"
            problem = f"is unknown, as {resource} could not be listed: check its CRD and the RBAC"
        message = f"{kind.name} {quoted(key[1])} {problem}"
        raise MissingTemplates(REFERENCE, message, is_absent=is_watched)

    def _planned(self, job: Obj, merges_resources: bool = False) -> list[Role]:
        """Return the pod sets of the JobSet that Trainer would make from the runtime now."""
        with _as_malformed():
            runtime = self._runtime(job)
            try:
                roles = self._jobsets.roles(runtime.jobset(merges_resources=merges_resources))
            except MalformedJob as error:
                raise MalformedJob(REFERENCE, f"the runtime is malformed: {error}") from error
        if not roles:
            raise MalformedJob(REFERENCE, "the runtime has no replicated job: add one")
        return roles

    def _as_queued(self, job: Obj) -> list[Role]:
        """Return the Workload's pod sets, with any edits that the job itself has had since."""
        pod_sets = self._workload.pod_sets if self._workload else ()
        return [self._role_of(pod_set, job) for pod_set in pod_sets]

    def _role_of(self, pod_set: PodSet, job: Obj) -> Role:
        template = _with_others_patches(pod_set.template, pod_set.name, job)
        ranks = pod_set.topology_request or {}
        jobs = ranks.get("subGroupCount")
        role = Role(pod_set.name, pod_set.count, template, "")._replace(
            index_label=ranks.get("podIndexLabel"),
            subgroup_label=ranks.get("subGroupIndexLabel"),
            subgroup_count=jobs,
        )
        if self.jobset is None:
            with suppress(MalformedJob):
                runtime = self._runtime(job)
                template = runtime.with_own_resources(role.name, template, merges=True)
                pods = runtime.own_count(role.name)
                count = role.count if pods is None or jobs is None else pods * jobs
                return role._replace(count=count, template=template)
        return role

    def _without_admission(self, made: Role, planned: list[Role], job: Obj) -> Role:
        """Return a pod set of the JobSet as it is once Trainer has caught up with the job."""
        template = clone(made.template)
        if _has_admission(made):
            earlier = self._workload and self._workload.pod_set(made.name)
            original = earlier or next((role for role in planned if role.name == made.name), None)
            if original:
                blank = {part: dict.fromkeys(fields) for part, fields in _MUTABLE.items()}
                template = clone(merged(merged(template, blank), _mutable_part(original.template)))
        restore_template(template, made.name, None)
        return made._replace(template=_with_others_patches(template, made.name, job))


@contextmanager
def _as_malformed() -> Iterator[None]:
    """Turn the errors that values of a wrong type cause into MalformedJob."""
    try:
        yield
    except MalformedJob:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        message = "it or its runtime has a field of the wrong type: check both with kubectl explain"
        raise MalformedJob("spec", message) from error


def _mutable_part(template: Obj) -> Obj:
    return {
        part: {field: value for field in fields if (value := dig(template, part, field))}
        for part, fields in _MUTABLE.items()
    }


def _with_others_patches(template: Obj, stage: str, job: Obj) -> Obj:
    """Return a pod template with those parts of the job's patches that can reach a JobSet."""
    changes = (patches.pod_template(patch) for patch in patches.others_patches(job, stage))
    return reduce(strategically_merged, map(_mutable_part, changes), template)


def _has_admission(role: Role) -> bool:
    return names.WORKLOAD_ANNOTATION in (dig(role.template, "metadata", "annotations") or ())


def _spec(role: Role) -> Obj:
    return role.template.get("spec") or {}


def _exceeds(made: list[Role], admitted: list[Role]) -> bool:
    """Return whether a pod set of a JobSet is larger than the admitted one, or was not admitted."""
    by_name = {role.name: role for role in admitted}
    for role in made:
        slots = by_name.get(role.name)
        if slots is None or role.count > slots.count:
            return True
        limits = pod_requests(_spec(slots))
        if any(amount > limits.get(name, 0) for name, amount in pod_requests(_spec(role)).items()):
            return True
    return False


def _are_alike(one: list[Role], other: list[Role]) -> bool:
    """Return whether two lists of pod sets would get the same admission."""

    def asked(role: Role) -> object:
        size = role.count, role.subgroup_count, pod_requests(_spec(role))
        return role.name, size, topology_request(role.template)

    return len(one) == len(other) and all(
        asked(a) == asked(b) and same_fields(_spec(a), _spec(b), _ADMISSION_FIELDS)
        for a, b in zip(one, other, strict=True)
    )
