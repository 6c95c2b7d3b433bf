"""The contract between the job reconciler and the adapter for one kind: Kueue's GenericJob.

An adapter is a subclass of `JobKind`. It says where a kind keeps its suspend flag and its pod
templates, and how to read its status. The reconciler does the rest. Unlike a GenericJob, an adapter
wraps no object: one instance serves all jobs of the kind, and each method gets the job as a dict.
With the names that `pykueue.adapters` exports, this is a whole adapter:

    class Sweep(JobKind):
        framework = "example.com/sweep"
        api = custom_resource("example.com", "v1", "Sweep", "sweeps")

        def is_suspended(self, job):
            return job["spec"].get("paused", False)

        def set_suspended(self, job, suspended):
            job["spec"]["paused"] = suspended

        def roles(self, job):
            spec = job["spec"]
            return [Role("main", spec["pods"], spec["template"], "spec.template")]

        def ending(self, job):
            phase = job.get("status", {}).get("phase")
            return Because(phase, "") if phase in ("Succeeded", "Failed") else None

        def has_stopped(self, job):
            return job.get("status", {}).get("phase") == "Paused"

        def is_ready(self, job):
            return job.get("status", {}).get("phase") == "Running"

The kind's operator must run no pods while the job is suspended, must accept edits to the templates
then, and must copy a template's labels and annotations to its pods. The adapter must keep to these
rules:

- It does no I/O and keeps no state about jobs. Any method may be called often, in any order.
- It changes a job only in `set_suspended`, `default`, `inject` and `restore`, which get a copy and
  change that in place. Every other method may get the store's own object.
- It expects any job that the CRD allows, even one without a status. For pod sets that it cannot
  read, it raises `MalformedJob`.
- `roles` counts every pod that the operator may run at once, in an order that does not change.

Besides the abstract methods, an installed adapter may override `default`, `faults`, `has_own_pods`,
`pod_selector`, `priority_specs` and `templates`. The others serve the built-in kinds.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pykueue.api.faults import Fault
from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.names import ELASTIC_JOB_ANNOTATION
from pykueue.api.objects import Key, Obj, dig
from pykueue.api.records.meta import Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.core.owner import Because
from pykueue.core.reconciler import Plan
from pykueue.core.view import View
from pykueue.integrations.contract import Lookup
from pykueue.integrations.pod_set_info import PodSetInfo, inject, is_injected, restore_template
from pykueue.integrations.templates import same_pods


class Role(NamedTuple):
    """One pod set, as the job describes it."""

    name: str  # unique within the job
    # How many pods run at once.
    count: int  # type: ignore[assignment]
    template: Obj  # part of the job itself, unless the kind overrides `templates`
    field: str  # where the template is, for messages
    min_count: int | None = None  # the fewest pods that a partial admission may grant
    # For topology-aware scheduling: the labels that give a pod its rank, and the number of
    # subgroups, such as the Jobs of a JobSet.
    index_label: str | None = None
    subgroup_label: str | None = None
    subgroup_count: int | None = None


class MalformedJob(ValueError):
    """A job's pod sets cannot be read. `field` is the path of the fault in the job.

    `roles` raises this. The webhook refuses such a job, and one that got past it is suspended.
    """

    def __init__(self, field: str, message: str) -> None:
        self.fault = Fault(field, message)
        super().__init__(str(self.fault))


class MissingTemplates(MalformedJob):
    """The object that has a job's pod templates cannot be found, and may yet appear.

    `is_absent` is False if that object may exist, because its kind is not being watched.
    """

    def __init__(self, field: str, message: str, *, is_absent: bool) -> None:
        super().__init__(field, message)
        self.is_absent = is_absent


def true_condition(job: Obj, *types: str) -> Obj | None:
    """Return the job's first condition that has one of these types and is true."""
    conditions = dig(job, "status", "conditions") or ()
    return next(
        (c for c in conditions if c.get("type") in types and c.get("status") == "True"), None
    )


class JobKind(ABC):
    """The adapter for one kind of job. The docstring of this class's module has the rules."""

    # The kind's name in the style of `integrations.frameworks`, such as "batch/job".
    framework: str
    # Where the kind is in the API. See `pykueue.adapters.custom_resource`.
    api: Kind[Unstructured]
    # Template labels that the job's controller or the API server sets. Workloads leave them out.
    own_labels: tuple[str, ...] = ()
    # The job's controller sets the condition Suspended again if we remove it from a suspended job.
    resets_suspended_condition = False
    # The fields of the job's spec that a partial admission lowers.
    size_fields: tuple[str, ...] = ()
    # If False, a job that has ended or is in no queue is trimmed (see `jobs/records.py`).
    needs_whole_job = True
    # The path of the seconds after `status.startTime` at which the job's controller fails it.
    active_deadline_field: str | None = None
    # One of the job's pods creates and controls the others, as Spark's driver does its executors.
    has_driver_pod = False
    # Kueue may count less than the pods request, so its Workloads need not match `roles`.
    is_undercounted_by_kueue = False
    # The kinds of the other objects that describe a job's pods. See `for_job`.
    related_kinds: tuple[AnyKind, ...] = ()
    # The job's controller follows a change of its counts without stopping the other pods.
    may_be_elastic = False
    # If False, an elastic job's templates get their scheduling gate only when the job is started.
    gates_at_creation = True
    # The framework of the children that are resized in an elastic job's place.
    resized_through: str | None = None

    @property
    def writes_status(self) -> bool:
        """Whether the manager patches the status of such jobs, and so needs the right to."""
        return self.resets_suspended_condition

    def for_job(self, job: Obj, view: View, lookup: Lookup | None = None) -> "JobKind":
        """Return the adapter to ask about this job and edited copies of it, until the view changes.

        A kind with `related_kinds` returns one that reads those, and only that one knows `roles`.
        A webhook passes its `lookup`.
        """
        return self

    def jobs_affected_by(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Key]:
        """Return the jobs that a change to an object concerns, other than its controller."""
        return ()

    @abstractmethod
    def is_suspended(self, job: Obj) -> bool:
        """Return whether the job's spec tells its controller to run no pods."""

    @abstractmethod
    def set_suspended(self, job: Obj, suspended: bool) -> None:
        """Set the job's suspend flag, in place."""

    @abstractmethod
    def roles(self, job: Obj) -> list[Role]:
        """Return the job's pod sets. Raise MalformedJob if they cannot be read."""

    @abstractmethod
    def ending(self, job: Obj) -> Because | None:
        """Return Succeeded or Failed, with a message, if the job has ended, and otherwise None."""

    @abstractmethod
    def has_stopped(self, job: Obj) -> bool:
        """Return whether the controller has seen the suspension, and will create no more pods.

        The reconciler checks for itself that the existing pods have stopped.
        """

    @abstractmethod
    def is_ready(self, job: Obj) -> bool:
        """Return whether all the job's pods are ready, for `waitForPodsReady`."""

    def is_elastic(self, job: Obj) -> bool:
        """Return whether the job asks to be resized through Workload slices, and can be."""
        asked = dig(job, "metadata", "annotations", ELASTIC_JOB_ANNOTATION)
        return self.may_be_elastic and asked == "true"

    def running_counts(self, job: Obj, children: list[Obj]) -> Mapping[str, int]:
        """Return how many pods each pod set wants now, for an elastic job that has quota.

        `children` are the job's child jobs, which an autoscaler may resize in its place.
        """
        return {role.name: role.count for role in self.roles(job)}

    def has_own_pods(self, job: Obj) -> bool:
        """Return whether the job runs pods of its own. If not, it is left alone."""
        return True

    def reports_no_pods(self, job: Obj) -> bool:
        """Return whether an ended job's status shows that no pod is left, which saves a read."""
        return False

    def serves(self, job: Obj) -> bool:
        """Return whether the job has no end, and each pod may be of use without the others."""
        return False

    def reason_to_hold(self, job: Obj) -> str | None:
        """Return why the job would run no pods even if started, and so is to have no quota."""
        return None

    def default(self, job: Obj) -> None:  # noqa: B027 - optional
        """Change a new queued job in the mutating webhook, in place. It is already suspended."""

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        """Return the pod templates that a start injects into and a stop restores, by pod set.

        They must be parts of `job` itself. Override this if `roles` returns copies.
        """
        return {role.name: role.template for role in self.roles(job)}

    def injected_templates(self, job: Obj) -> Mapping[str, Obj]:
        """Return where to read what a start injected, by pod set, in the shape of pod templates."""
        return self.templates(job)

    def same_pods(self, one: Obj, other: Obj) -> bool:
        """Return whether two pod specs, such as the job's and its Workload's, cost the same."""
        return same_pods(one, other)

    def pod_selector(self, job: Obj) -> Labels:
        """Return labels that all the job's pods have, and no other job's, to list the pods by."""
        return {}

    def has_unique_pod_selector(self, job: Obj) -> bool:
        """Return whether `pod_selector` leaves out others' pods. If not, a label is injected."""
        return bool(self.pod_selector(job))

    def pod_selector_by_name(self, name: str, workload: Workload) -> Labels:
        """Return `pod_selector` for a job of which only the name and the Workload are left."""
        return {}

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int] | None:
        """Return how many pods of each pod set are no longer needed, or None if that is unknown."""
        return None

    def priority_specs(self, job: Obj) -> list[Obj]:
        """Return pod specs, of which the first with a `priorityClassName` decides the priority."""
        return [role.template.get("spec") or {} for role in self.roles(job)]

    def faults(self, job: Obj, old: Obj | None) -> Iterable[Fault]:
        """Return the kind's own reasons to refuse a queued job. `old` is None on creation."""
        return ()

    def warnings(self, job: Obj, old: Obj | None) -> Iterable[str]:
        """Return what to tell whoever sends a queued job that is not refused."""
        return ()

    def is_injected(self, job: Obj) -> bool:
        """Return whether the job's templates still have what a start injected."""
        return any(map(is_injected, self.templates(job).values()))

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        """Inject each pod set's info into the job, in place. Raises PodSetInfoConflict."""
        for name, template in self.templates(job).items():
            inject(template, infos[name])

    def restore(self, job: Obj, workload: Workload | None) -> None:
        """Undo `inject`, in place.

        The Workload, which has the original templates, is given only if the job's own record of the
        injection (see `jobs/injection.py`) is missing or stale.
        """
        for name, template in self.templates(job).items():
            restore_template(template, name, workload)

    def keep_injected(self, job: Obj, old: Obj) -> None:  # noqa: B027 - optional
        """Give an updated job, in place, the parts of `old` that only we may write."""

    def checked_start(self, job: Unstructured, start: Plan) -> Plan:
        """Return the plan that starts the job, with any reads to go first, or one that waits."""
        return start

    def resubmits(self, job: Obj, old: Obj) -> bool:
        """Return whether the operator answers an update by running the job anew, even if ended."""
        return False

    def is_editable(self, job: Obj) -> bool:
        """Return whether the job's templates may change now, or in the write that suspends it."""
        return True

    def may_be_editable(self, job: Obj) -> bool:
        """Return `is_editable`, without waiting for the controller to acknowledge a suspension."""
        return self.is_editable(job)

    def status_to_make_editable(self, job: Obj) -> Obj | None:
        """Return the status patch that a suspended job needs before its templates can change."""
        return None

    def status_without_pods(self, job: Obj) -> Obj | None:
        """Return the status patch that shows that no pod is left, for a silent controller."""
        return None

    def status_to_let_it_end(self, job: Obj) -> Obj | None:
        """Return the status patch that the controller needs in order to finish or stop the job."""
        return None

    def spec_to_clean_up_now(self, job: Obj) -> Obj | None:
        """Return the spec patch that makes the controller remove an ended job's children."""
        return None

    def status_without_old_stop(self, job: Obj) -> Obj | None:
        """Return the status patch that removes the acknowledgement of an earlier suspension.

        A controller that has not yet reacted to our start still shows it, and may be creating pods.
        It must not pass for the acknowledgement of the next stop.
        """
        stale = true_condition(job, "Suspended") if self.resets_suspended_condition else None
        others = [
            condition
            for condition in dig(job, "status", "conditions") or ()
            if condition is not stale
        ]
        return {"conditions": others} if stale else None
