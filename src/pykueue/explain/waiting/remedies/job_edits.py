"""Remedies that change the job itself: its queue, priority, time limit, size or placement."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from heapq import nsmallest

from pykueue.api import names
from pykueue.api.kinds import LOCAL_QUEUE, RESOURCE_FLAVOR, WORKLOAD_PRIORITY_CLASS
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.selectors import untolerated_taint
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.explain.answer import LOCAL_QUEUES_BY_NAMESPACE
from pykueue.explain.owners import job_of
from pykueue.explain.remedy import Actor, Change, Remedy
from pykueue.explain.time_limits import exact_duration
from pykueue.explain.waiting.pending import relevant_obstacles
from pykueue.explain.waiting.remedies.time_limit import limits_to_try
from pykueue.explain.waiting.remedies.verifier import Verifier
from pykueue.integrations.kinds.batch import JOB, MIN_PARALLELISM
from pykueue.integrations.pods.serving_objects import DEPLOYMENT
from pykueue.integrations.priority import Priority, gains_protection, of_class
from pykueue.integrations.topology.requests import PREFERRED, REQUIRED
from pykueue.integrations.validation import prebuilt_workload
from pykueue.scheduling.evaluator import EvaluationMode
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle

_MAX_QUEUES_TRIED = 20
_MAX_CLASSES_TRIED = 8


def job_edits(verifier: Verifier, explanation: Explanation) -> Iterator[Remedy | str]:
    """Yield at most one remedy of each sort."""
    editor = _JobEditor(verifier, explanation)
    sorts = [] if verifier.running else [editor.other_queue]
    if verifier.running and explanation.requests:  # Little can be changed while a job runs.
        sorts += [editor.less_growth, editor.priority_class]
    elif explanation.requests:
        sorts += [editor.time_limit, editor.topology, editor.toleration]
        sorts += [editor.fewer_pods, editor.priority_class]
    yield from filter(None, (sort() for sort in sorts))


class _JobEditor:
    """Proposes and tries the edits of one job."""

    def __init__(self, verifier: Verifier, explanation: Explanation) -> None:
        self._verifier, self._explanation = verifier, explanation
        self._workload, self._question = verifier.workload, verifier.question
        self._sources = self._question.sources
        self._what_if = self._sources.scheduler.what_if(self._workload.meta.uid)
        found = verifier.object
        # An edit would replace a Deployment's pods, and would not reach a prebuilt Workload. The
        # webhooks refuse it while a part of the object runs, unless it is one of those for growth.
        is_editable = (
            found is not None
            and not prebuilt_workload(found.meta)
            and (verifier.running or not any(each.admission for each in verifier.siblings))
        )
        self._replaces_pods = bool(is_editable and found and found.kind is DEPLOYMENT)
        self._object = found if is_editable and not self._replaces_pods else None

    def other_queue(self) -> Remedy | str | None:
        view, workload = self._sources.view, self._workload
        own = view.get(LOCAL_QUEUE, workload.local_queue)
        queues = yielding(view.find(LOCAL_QUEUES_BY_NAMESPACE, workload.meta.namespace))
        others = [q.meta.name for q in queues if not own or q.cluster_queue != own.cluster_queue]
        likely = get_close_matches(workload.queue_name, yielding(others), n=1) if not own else []
        for name in dict.fromkeys([*likely, *nsmallest(_MAX_QUEUES_TRIED, others)]):
            edited = [each._replace(queue_name=name) for each in self._verifier.waiting]
            # Another queue is somebody else's, so it is not offered as a way to preempt there.
            mode = (
                EvaluationMode.WITH_PREEMPTION if name in likely else EvaluationMode.NO_PREEMPTION
            )
            if self._what_if and self._what_if.evaluate_changed(edited[0], mode):
                condition = f"in LocalQueue {name}"
                if remedy := self._relabel(edited, names.QUEUE_LABEL, name, condition):
                    return remedy
        return None

    def time_limit(self) -> Remedy | str | None:
        """Offer a time limit with which the job ends before a reservation needs its room."""
        label = names.MAX_EXECUTION_TIME_LABEL
        for limit in limits_to_try(self._workload, self._explanation, self._question):
            edited = [each._replace(max_execution_seconds=limit) for each in self._verifier.waiting]
            # A Pod's label is read only when its Workload is made.
            is_job = job_of(self._workload, self._sources) is not None
            patch = {"metadata": {"labels": {label: str(limit)}}} if is_job else None
            condition = f"with a time limit of {exact_duration(limit)}"
            action = f"set its label {label}={limit}, if that is enough for it to finish"
            if remedy := self._offer(edited, condition, action, patch):
                return remedy
        return None

    def priority_class(self) -> Remedy | str | None:
        """Offer the nearest WorkloadPriorityClass with which the job would start."""
        running, job = self._verifier.running, job_of(self._workload, self._sources)
        # A job that runs may change its class, but neither get its first nor gain protection.
        own = job.record.meta.labels.get(names.PRIORITY_CLASS_LABEL) if job else None
        if self._what_if is None or (running and not own):
            return None
        tried, workloads = 0, [*self._verifier.waiting, *([running] if running else [])]
        for name, priority in yielding(self._classes_to_try()):
            if running and own and gains_protection(own, name, self._sources.view):
                continue
            edited = list(map(priority.given_to, workloads))
            if self._what_if.evaluate_changed(edited[0], EvaluationMode.WITH_PREEMPTION):
                tried += 1
                condition = f"with priority class {name}"
                remedy = self._relabel(edited, names.PRIORITY_CLASS_LABEL, name, condition)
                if remedy or tried == _MAX_CLASSES_TRIED:
                    return remedy
        return None

    def _classes_to_try(self) -> list[tuple[str, Priority]]:
        """Return one class of each sort that has a higher value, or would let the job borrow."""
        own, explanation = self._workload.priority, self._explanation
        must_borrow = any(each.cause is Cause.MAY_NOT_BORROW for each in explanation.obstacles)
        classes = yielding(self._sources.view.all(WORKLOAD_PRIORITY_CLASS))
        by_sort: dict[tuple[bool, int, bool], tuple[str, Priority]] = {}
        for found in yielding(sorted_in_turns(classes, key=lambda each: each.meta.name)):
            new = of_class(WORKLOAD_PRIORITY_CLASS, found)
            if (explanation.could_ever_fit and new.value > own) or (
                must_borrow and not new.is_non_preemptible
            ):
                order = new.value > own, abs(new.value - own), new.is_non_preemptible
                by_sort.setdefault(order, (found.meta.name, new))
        return [by_sort[order] for order in sorted(by_sort)]

    def fewer_pods(self) -> Remedy | str | None:
        """Say with how many pods of its largest pod set the job would start, or could ever fit."""
        workload, what_if = self._workload, self._what_if
        largest = max(workload.pod_sets, key=lambda pod_set: pod_set.count)
        if largest.count <= 1 or what_if is None or len(self._verifier.waiting) > 1:
            return None
        index, of_all = workload.pod_sets.index(largest), self._of_all(largest)
        shrinkable = _with_pod_sets(workload, {largest.name: {"minCount": 1}})
        if evaluation := what_if.evaluate_changed(shrinkable):
            count = evaluation.assignment.pods[index]
            if count < largest.count and (remedy := self._shrink(largest, count)):
                return remedy
        if self._explanation.could_ever_fit:
            return None
        evaluation = what_if.evaluate_changed(shrinkable, EvaluationMode.EMPTY_CLUSTER)
        return evaluation and f"At most {evaluation.assignment.pods[index]} {of_all} could fit."

    def less_growth(self) -> Remedy | str | None:
        """Find, by bisection, the most pods that the pod set which grows most could have."""
        workload, running = self._workload, self._verifier.running
        assert running
        slots = running.slots
        largest = max(workload.pod_sets, key=lambda each: each.count - slots.get(each.name, 0))
        fits, too_many, found = slots.get(largest.name, 0), largest.count, None
        while too_many - fits > 1:
            # Most often not even one more pod fits, so that is tried first.
            count = (fits + too_many) // 2 if found else fits + 1
            if remedy := self._shrink(largest, count):
                fits, found = count, remedy
            elif found:
                too_many = count
            else:
                break
        return found

    def _of_all(self, pod_set: PodSet) -> str:
        where = f" in pod set {pod_set.name}" if len(self._workload.pod_sets) > 1 else ""
        return f"of its {pod_set.count} pods{where}"

    def _shrink(self, pod_set: PodSet, count: int) -> Remedy | str | None:
        kind = self._object.kind if self._object else None
        field, action = "count", ""
        patch: Obj | None = None
        if kind is JOB and self._workload.is_elastic:
            action = f"set its parallelism to {count}"
            patch = {"spec": {"parallelism": count}}
        elif kind is JOB and self._sources.settings.enabled("PartialAdmission"):
            field, action = "minCount", f"allow that with the annotation {MIN_PARALLELISM}={count}"
            patch = {"metadata": {"annotations": {MIN_PARALLELISM: str(count)}}}
        elif kind is STATEFUL_SET:
            action = f"scale it to {count}"
            patch = {"spec": {"replicas": count}}
        edited = _with_pod_sets(self._workload, {pod_set.name: {field: count}})
        if edited.is_elastic and (spare := edited.reclaimable.get(pod_set.name)):
            # A smaller job has as much work left, so the pods that it loses are the spare ones.
            left = {pod_set.name: max(0, spare - (pod_set.count - count))}
            edited = edited._replace(reclaimable={**edited.reclaimable, **left})
        condition = f"{'to' if self._verifier.running else 'with'} {count} {self._of_all(pod_set)}"
        return self._offer([edited], condition, action, patch)

    def topology(self) -> Remedy | str | None:
        """Put a misspelt level right, or else prefer the level that the job requires."""
        obstacle = relevant_obstacles(self._explanation)[0]
        levels = self._sources.scheduler.capacity_report.levels(obstacle.flavor)
        requests, annotations = {}, {}
        for pod_set in self._workload.pod_sets:
            request = dict(pod_set.topology_request or {})
            field, key = (
                ("required", REQUIRED) if "required" in request else ("preferred", PREFERRED)
            )
            level = request.get(field)
            if level and level not in levels and (close := get_close_matches(level, levels, n=1)):
                condition, action = (
                    f"with the level {close[0]}",
                    f"put that in its annotation {key}",
                )
                request[field], change = close[0], {key: close[0]}
            elif level in levels and field == "required":
                condition = "with podset-preferred-topology"
                action = "use that annotation in place of podset-required-topology"
                request["preferred"] = request.pop("required")
                change = {REQUIRED: None, PREFERRED: level}
            else:
                continue
            requests[pod_set.name] = {"topologyRequest": request}
            annotations[pod_set.name] = {"metadata": {"annotations": change}}
        if not requests:
            return None
        edited = [_with_pod_sets(each, requests) for each in self._verifier.waiting]
        return self._offer(edited, condition, action, self._template_patch(annotations))

    def toleration(self) -> Remedy | str | None:
        """Tolerate the taints of a flavor, or of all its nodes, if the job can use no other."""
        if self._explanation.could_ever_fit:
            return None
        found = map(self._taints_in_the_way, relevant_obstacles(self._explanation))
        if not (taints := next(filter(None, found), None)):
            return None
        templates, patches, keys = {}, {}, set()
        for pod_set in self._workload.pod_sets:
            tolerations = list(pod_set.scheduling_spec.get("tolerations") or ())
            while taint := untolerated_taint(taints, tolerations):
                keys.add(taint["key"])
                tolerations.append(
                    {"key": taint["key"], "operator": "Exists", "effect": taint["effect"]}
                )
                patches[pod_set.name] = {"spec": {"tolerations": tolerations}}
            spec = pod_set.spec | {"tolerations": tolerations}
            templates[pod_set.name] = {"template": pod_set.template | {"spec": spec}}
        edited = [_with_pod_sets(each, templates) for each in self._verifier.waiting]
        condition = f"with a toleration for {', '.join(sorted(keys))}"
        action = "add that to its pod template"
        return self._offer(edited, condition, action, self._template_patch(patches))

    def _taints_in_the_way(self, obstacle: Obstacle) -> list[Obj]:
        flavor = self._sources.view.get(RESOURCE_FLAVOR, ("", obstacle.flavor))
        if flavor and obstacle.cause is Cause.TAINT:
            return [each for each in flavor.taints if untolerated_taint([each], flavor.tolerations)]
        failure = obstacle.placement_failure
        tainted = (
            {why.taint: n for why, n in failure.excluded.items() if why.taint} if failure else {}
        )
        # A taint on only some nodes keeps those for other work, and is not to be got round.
        of_all = (taint for taint, n in tainted.items() if failure and n == failure.nodes)
        return [{"key": key, "effect": effect} for key, effect in of_all]

    def _relabel(
        self, edited: list[Workload], label: str, value: str, condition: str
    ) -> Remedy | str | None:
        patch = {"metadata": {"labels": {label: value}}}
        return self._offer(edited, condition, f"set its label {label}={value}", patch)

    def _template_patch(self, by_pod_set: Mapping[str, Obj]) -> Obj | None:
        """Return the patch of a job that changes these pod sets' templates, if there is a safe one.

        A merge patch replaces a list whole. From a snapshot, it would wipe what that leaves out.
        """
        job = job_of(self._workload, self._sources)
        if job is None or not job.kind.is_editable(job.record.body):
            return None
        patch: Obj = {}
        for role in job.kind.roles(job.record.body):
            if role.name in by_pod_set:
                *path, last = role.field.split(".")
                if dig(job.record.body, *path, last) is None:
                    return None
                ensure(patch, *path)[last] = by_pod_set[role.name]
        return patch

    def _offer(
        self, edited: list[Workload], condition: str, action: str, patch: Obj | None
    ) -> Remedy | str | None:
        start = self._verifier.start(self._verifier.edits_of(edited))
        if start is None:
            return None
        if self._replaces_pods and patch:
            # The new pods join the queue later than those that were tried, so this is no promise.
            return start.remedy(condition, Actor.OWNER, f"{action}, which replaces its pods", ())
        if self._object is None or patch is None:
            return start.sentence(condition)
        change = Change(self._object.kind, self._object.meta.key, patch)
        return start.remedy(condition, Actor.OWNER, action, [change])


def _with_pod_sets(workload: Workload, changes: Mapping[str, Obj]) -> Workload:
    """Return the Workload with some fields of some pod sets replaced."""
    pod_sets = (
        PodSet.parse(each.to_obj() | changes[each.name]) if each.name in changes else each
        for each in workload.pod_sets
    )
    return workload._replace(pod_sets=tuple(pod_sets))
