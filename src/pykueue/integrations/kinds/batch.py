"""The adapter for batch/v1 Job."""

from collections.abc import Iterator, Mapping

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import Kind
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.core.owner import Because
from pykueue.integrations.kinds.kind import JobKind, Role, true_condition
from pykueue.integrations.pod_set_info import PodSetInfo
from pykueue.integrations.validation import annotation_field

JOB = Kind("batch", "v1", "Job", "jobs", namespaced=True, parse=Unstructured.parse)

MIN_PARALLELISM = names.GROUP + "/job-min-parallelism"
_TIED_COMPLETIONS = names.GROUP + "/job-completions-equal-parallelism"
_KUEUE_STOPPING = names.GROUP + "/stopping"  # Kueue leaves this on a Job that it is stopping
_NAME = "batch.kubernetes.io/job-name"
_CONTROLLER = "kubernetes.io/job-controller"
_ABOUT_TO_END = "SuccessCriteriaMet", "FailureTarget"
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")


class BatchJob(JobKind):
    """One pod set, with partial admission and reclaimable pods.

    Much of this class deals with the API server, which lets a Job's template change only in certain
    states of its status.
    """

    framework = "batch/job"
    api = JOB
    needs_whole_job = False
    may_be_elastic = True
    resets_suspended_condition = True
    active_deadline_field = "spec.activeDeadlineSeconds"
    size_fields = ("parallelism", "completions")
    own_labels = ("job-name", "controller-uid", "batch.kubernetes.io/controller-uid")

    def is_suspended(self, job: Obj) -> bool:
        return bool(dig(job, "spec", "suspend"))

    def set_suspended(self, job: Obj, suspended: bool) -> None:
        ensure(job, "spec")["suspend"] = suspended

    def roles(self, job: Obj) -> list[Role]:
        role = Role(names.DEFAULT_POD_SET, _count(job), job["spec"]["template"], "spec.template")
        index = "batch.kubernetes.io/job-completion-index"
        return [role._replace(min_count=_min_count(job), index_label=index)]

    def ending(self, job: Obj) -> Because | None:
        end = true_condition(job, "Complete", "Failed")
        if end is None:
            return None
        return Because("Failed" if end["type"] == "Failed" else "Succeeded", end.get("message", ""))

    def has_stopped(self, job: Obj) -> bool:
        # Kubernetes' controller ignores a Job that another manages, which need not acknowledge.
        acknowledged = has_foreign_controller(job) or true_condition(job, "Suspended") is not None
        return acknowledged and not dig(job, "status", "active")

    def reports_no_pods(self, job: Obj) -> bool:
        return dig(job, "status", "terminating") == 0 and not dig(job, "status", "active")

    def is_ready(self, job: Obj) -> bool:
        """Return whether the Job lacks no pod that its controller is going to create or keep."""
        if true_condition(job, *_ABOUT_TO_END):
            return True
        status, completions = job.get("status") or {}, job["spec"].get("completions")
        uncounted = len(dig(status, "uncountedTerminatedPods", "succeeded") or ())
        ready, succeeded = status.get("ready", 0), status.get("succeeded", 0) + uncounted
        if completions is None and succeeded:
            # A work queue makes no pod after its first success, not even in a failed one's place.
            return bool(ready + succeeded >= _count(job) or ready >= status.get("active", 0))
        # An index that has failed for good gets no new pod.
        failed = status.get("failedIndexes")
        left = completions - _indexes_below(failed, completions) if failed else _count(job)
        return bool(ready + succeeded >= min(_count(job), left))

    def pod_selector(self, job: Obj) -> Labels:
        return dig(job, "spec", "selector", "matchLabels") or {}

    def has_unique_pod_selector(self, job: Obj) -> bool:
        return not dig(job, "spec", "manualSelector")

    def pod_selector_by_name(self, name: str, workload: Workload) -> Labels:
        """Select by the label that the API server adds, unless the Job had a manual selector."""
        labels = (dig(each.template, "metadata", "labels", _NAME) for each in workload.pod_sets)
        return {_NAME: name} if name in labels else {}

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int]:
        """Count the slots that the Job no longer needs, because few completions are left."""
        spec, status = job["spec"], job.get("status") or {}
        completions = spec.get("completions", spec.get("parallelism", 1))
        done = status.get("succeeded", 0)
        if spec.get("completionMode") == "Indexed":
            lists = status.get("completedIndexes"), status.get("failedIndexes")
            done = sum(_indexes_below(text or "", completions) for text in lists)
        left, pod_set = completions - done, workload.pod_sets[0]
        if done and left <= 0:
            return workload.reclaimable  # the Job is about to finish, which releases all at once
        return {pod_set.name: max(0, pod_set.count - left)} if done else {}

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        super().inject(job, infos)
        if _min_count(job) is not None:
            _resize(job, infos[names.DEFAULT_POD_SET].count)

    def restore(self, job: Obj, workload: Workload | None) -> None:
        super().restore(job, workload)
        (job["metadata"].get("annotations") or {}).pop(_KUEUE_STOPPING, None)
        if workload is None or workload.pod_sets[0].min_count is None:
            return
        size, admission = job["spec"].get("parallelism", 1), workload.admission
        # Any other size than the one that was granted is the user's.
        granted = admission.assignments[0].count if admission else size
        if size == granted < workload.pod_sets[0].count:
            _resize(job, workload.pod_sets[0].count)

    def is_editable(self, job: Obj) -> bool:
        """Return whether the template may change.

        Up to Kubernetes 1.35 the Job must have no startTime, and from 1.36 it must have stopped.
        Both are required here, whatever the version.
        """
        return self.may_be_editable(job) and not self._is_stopping(job)

    def may_be_editable(self, job: Obj) -> bool:
        status = job.get("status") or {}
        return self.is_suspended(job) and not status.get("startTime") and not status.get("active")

    def status_without_pods(self, job: Obj) -> Obj | None:
        return {"active": None, "ready": None} if dig(job, "status", "active") else None

    def status_to_make_editable(self, job: Obj) -> Obj | None:
        clears = dig(job, "status", "startTime") and not true_condition(job, *_ABOUT_TO_END)
        return {"startTime": None} if clears else None

    def _is_stopping(self, job: Obj) -> bool:
        """Return whether the controller has yet to acknowledge the suspension of a Job that ran."""
        metadata = job["metadata"]
        # A Job that never ran has nothing to report, and none comes for one that is being deleted.
        ran = self.is_injected(job) and metadata.get("generation", 1) > 1
        return ran and "deletionTimestamp" not in metadata and not self.has_stopped(job)

    def status_to_let_it_end(self, job: Obj) -> Obj | None:
        """Give back the startTime that a stop cleared, if the Job is about to end.

        Its last pod can end just as it is stopped, and the API server finishes no unstarted Job.
        """
        condition = true_condition(job, *_ABOUT_TO_END)
        if condition is None or dig(job, "status", "startTime"):
            return None
        moment = condition.get("lastTransitionTime") or job["metadata"]["creationTimestamp"]
        return {"startTime": moment}

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        minimum, tied = _annotation(job, MIN_PARALLELISM), _annotation(job, _TIED_COMPLETIONS)
        old_minimum = _annotation(old, MIN_PARALLELISM) if old else None
        new_minimum = minimum is not None and minimum != old_minimum
        if new_minimum and not 0 < (_min_count(job) or 0) < _count(job):
            message = f"must be a whole number above 0 and below the job's {_count(job)} pods"
            yield Fault(annotation_field(MIN_PARALLELISM), message)
        if tied is not None and tied.lower() not in (*_TRUE, *_FALSE):
            yield Fault(annotation_field(_TIED_COMPLETIONS), 'must be "true" or "false"')
        spec = job["spec"]
        if _ties_completions(job) and spec.get("completionMode") != "Indexed":
            yield Fault(annotation_field(_TIED_COMPLETIONS), "needs completionMode: Indexed")
        if _ties_completions(job) and spec.get("completions", 1) != spec.get("parallelism", 1):
            yield Fault("spec.completions", f"must equal parallelism under {_TIED_COMPLETIONS}")
        if old is None or self.is_suspended(old):
            return
        resized = spec.get("parallelism") != old["spec"].get("parallelism")
        if resized and _min_count(old) is not None:
            yield Fault(
                "spec.parallelism", f"cannot change while a job with {MIN_PARALLELISM} runs"
            )
        if not self.is_suspended(job) and _ties_completions(job) != _ties_completions(old):
            yield Fault(annotation_field(_TIED_COMPLETIONS), "field is immutable while it runs")


def has_foreign_controller(job: Obj) -> bool:
    """Return whether the Job's `spec.managedBy` names another controller than Kubernetes' own."""
    return bool((dig(job, "spec", "managedBy") or _CONTROLLER) != _CONTROLLER)


def _annotation(job: Obj, key: str) -> str | None:
    value: str | None = dig(job, "metadata", "annotations", key)
    return value


def _count(job: Obj) -> int:
    """Return how many pods the Job runs at once."""
    parallelism: int = job["spec"].get("parallelism", 1)
    return min(parallelism, int(job["spec"].get("completions", parallelism)))


def _min_count(job: Obj) -> int | None:
    text = _annotation(job, MIN_PARALLELISM) or ""
    return int(text) if text.isdecimal() and len(text) < 10 and int(text) else None


def _ties_completions(job: Obj) -> bool:
    """Return whether a partial admission is to lower `completions` along with `parallelism`."""
    return (_annotation(job, _TIED_COMPLETIONS) or "").lower() in _TRUE


def _resize(job: Obj, count: int) -> None:
    job["spec"]["parallelism"] = count
    if _ties_completions(job):
        job["spec"]["completions"] = count


def _indexes_below(text: str, limit: int) -> int:
    """Count the indexes of a list such as "1,3-5" that lie below the limit."""
    ranges = (part.split("-") for part in text.split(",") if part)
    return sum(max(0, min(int(ends[-1]) + 1, limit) - int(ends[0])) for ends in ranges)
