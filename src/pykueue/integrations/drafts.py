"""Works out what an object in a webhook will ask of its queue, before it has a Workload.

A draft has only what decides whether the work could ever start. Commands, images and volumes are
left out, so that the Jobs of a sweep have one `key`, and one answer serves them all.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import orjson

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Obj, dig, merged
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.pod_spec import scheduling_spec
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.view import WORKLOADS_BY_OWNER, View
from pykueue.integrations import workloads
from pykueue.integrations.jobs import injection
from pykueue.integrations.jobs.job_with_workload import pod_sets_of
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.kinds.kind import JobKind, MissingTemplates
from pykueue.integrations.managed import is_managed
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.leaderworkerset import LeaderWorkerSets
from pykueue.integrations.pods.serving_objects import DEPLOYMENT, replicas, template_framework
from pykueue.integrations.pods.statefulset import StatefulSets
from pykueue.integrations.pods.workload_pods import PodContext
from pykueue.integrations.validation import prebuilt_workload

_SERVING = {adapter.kind: adapter for adapter in (StatefulSets(), LeaderWorkerSets())}


class Draft(NamedTuple):
    """The Workload that an object would get. Of a serving object it is that of one pod or group."""

    kind: AnyKind
    meta: Meta  # the object's
    queue_name: str
    pod_sets: list[Obj]
    priority_specs: list[Obj]  # the pod specs' `priorityClassName`, each as a spec of its own
    priority_class: Obj | None = None  # a Workload's own `priorityClassRef`
    running: Workload | None = None  # what has the object's quota, if the draft is its growth

    @property
    def key(self) -> Hashable:
        """A value that is equal for drafts that would get the same answer."""
        priority = self.meta.labels.get(names.PRIORITY_CLASS_LABEL), self.priority_specs
        asked = orjson.dumps([self.pod_sets, priority, self.priority_class]).decode()
        running = self.running and (self.running.meta.uid, self.running.meta.resource_version)
        return self.meta.namespace, self.queue_name, asked, running

    def to_workload(self, now: float) -> Workload:
        """Return the draft as the record of a Workload that is created now."""
        meta = self.meta
        owners = [] if self.kind is WORKLOAD else [self.kind.owner_reference(meta, controller=True)]
        metadata: Obj = {
            "name": meta.name,
            "namespace": meta.namespace,
            "uid": "draft",
            "ownerReferences": [owner.to_obj() for owner in owners],
        }
        if (running := self.running) and running.is_elastic:
            replaces = {names.REPLACES_ANNOTATION: "/".join(running.meta.key)}
            metadata["annotations"] = workloads.slice_annotations(running.pods_key[1]) | replaces
        spec: Obj = {"queueName": self.queue_name, "podSets": self.pod_sets}
        if self.priority_class:
            spec["priorityClassRef"] = self.priority_class
        workload = Workload.parse({"metadata": metadata, "spec": spec})
        return workload._replace(meta=workload.meta._replace(created_at=now))


class Drafter:
    """Makes drafts for every queued kind. It reads only the store."""

    def __init__(self, settings: Settings, view: View) -> None:
        self._settings, self._view = settings, view
        self._context = PodContext(view, settings, now=0)
        self._job_kinds = {
            (each.api.group, each.api.name): each for each in enabled_kinds(settings)
        }

    def draft(self, kind: AnyKind, obj: Obj) -> Draft | None:
        """Return the draft for an object that has passed the webhooks, or None if it needs none.

        An object that a controller made has none, since no person reads the answer to its request.
        """
        meta = Meta.parse(obj)
        if meta.controller or meta.deleting or prebuilt_workload(meta):
            return None
        if kind is WORKLOAD:
            return _of_workload(meta, obj)
        if kind is CRON_JOB:
            return self._of_cron_job(meta, obj)
        if not is_managed(meta, self._view.get, self._settings):
            return None
        if job_kind := self._job_kinds.get((kind.group, kind.name)):
            pod_sets, specs = self._of_job(job_kind, obj)
        else:
            pod_sets = self._of_pod(meta, obj) if kind is POD else self._of_serving(kind, meta, obj)
            specs = [each["template"]["spec"] for each in pod_sets]
        classes = [{"priorityClassName": spec.get("priorityClassName")} for spec in specs]
        queue = meta.labels.get(names.QUEUE_LABEL, "")
        return Draft(kind, meta, queue, [*map(_reduced, pod_sets)], classes) if pod_sets else None

    def after_edit(self, kind: AnyKind, obj: Obj, old: Obj) -> Draft | None:
        """Return the draft for an edited object, or None if the edit asks for nothing new.

        An elastic job or a StatefulSet that is only resized runs on, so its draft is growth.
        """
        draft = self.draft(kind, obj)
        earlier = draft and self.draft(kind, old)
        if draft is None or earlier is None:
            return draft
        if earlier.key == draft.key:
            return None
        owned = self._view.find(WORKLOADS_BY_OWNER, draft.meta.uid)
        running = next((each for each in owned if each.running_since is not None), None)
        if not (running and (running.is_elastic or kind is STATEFUL_SET)):
            return draft
        counts, slots = {each["name"]: each["count"] for each in draft.pod_sets}, running.slots
        if _with_counts(earlier, counts).key != draft.key:
            return draft
        if job_kind := self._job_kinds.get((kind.group, kind.name)):
            at_that_size = draft.to_workload(0)._replace(reclaimable=counts)
            spare = job_kind.reclaimable(obj, at_that_size) or {}
            counts = {name: count - spare.get(name, 0) for name, count in counts.items()}
        if all(count <= slots.get(name, 0) for name, count in counts.items()):
            return None
        return _with_counts(draft, counts)._replace(running=running)

    def _of_cron_job(self, meta: Meta, obj: Obj) -> Draft | None:
        """Return the draft of the Jobs that a CronJob makes."""
        job_kind, template = self._job_kinds.get(("batch", "Job")), obj["spec"]["jobTemplate"]
        identity = {"name": meta.name, "namespace": meta.namespace}
        job = merged(template, {"metadata": identity})
        return self.draft(job_kind.api, job) if job_kind else None

    def _of_job(self, kind: JobKind, job: Obj) -> tuple[list[Obj], list[Obj]]:
        """Return a job's pod sets, and the specs that may name its PriorityClass."""
        if not kind.has_own_pods(job) or kind.ending(job):
            return [], []
        if injection.is_injected(kind, job):
            job = injection.restored_copy(kind, job, None)
        kind = kind.for_job(job, self._view)
        try:
            return pod_sets_of(kind, job, self._settings), list(kind.priority_specs(job))
        except MissingTemplates:
            return [], []

    def _of_pod(self, meta: Meta, pod: Obj) -> list[Obj]:
        """Return the pod set of a pod that waits.

        The other pods of a group may be smaller, so they count only if the group is admitted by the
        shape of its first.
        """
        if {"name": names.ADMISSION_GATE} not in (dig(pod, "spec", "schedulingGates") or ()):
            return []
        are_alike = meta.annotations.get(pod_meta.FAST_ADMISSION) == "true"
        return [self._pod_set(pod, (pod_meta.group_size(meta) or 1) if are_alike else 1)]

    def _of_serving(self, kind: AnyKind, meta: Meta, obj: Obj) -> list[Obj]:
        whole = Unstructured(meta, obj)
        if not template_framework(obj) or not replicas(whole):
            return []
        if kind is DEPLOYMENT:
            return [self._pod_set(obj["spec"]["template"], 1)]
        return _SERVING[kind].pod_sets(whole, self._context) if kind in _SERVING else []

    def _pod_set(self, template: Obj, count: int) -> Obj:
        request = self._context.topology_request(template, pod_meta.INDEX_LABEL)
        return workloads.pod_set(names.DEFAULT_POD_SET, count, template, topology_request=request)


def _with_counts(draft: Draft, counts: Mapping[str, int]) -> Draft:
    pod_sets = [each | {"count": counts.get(each["name"], 0)} for each in draft.pod_sets]
    return draft._replace(pod_sets=pod_sets)


def _of_workload(meta: Meta, obj: Obj) -> Draft | None:
    """Return the draft of a Workload that a person made, and that is yet to be admitted."""
    if meta.owners or dig(obj, "status", "admission"):
        return None
    pod_sets = [*map(_reduced, obj["spec"]["podSets"])]
    unlabelled = meta._replace(labels={})  # A Workload states its priority, and needs no class.
    queue, ref = obj["spec"].get("queueName") or "", obj["spec"].get("priorityClassRef")
    return Draft(WORKLOAD, unlabelled, queue, pod_sets, [], ref)


def _reduced(pod_set: Obj) -> Obj:
    """Return a pod set with only what scheduling reads, less its volumes, which may come later."""
    template = pod_set["template"]
    spec = scheduling_spec(template.get("spec") or {})
    kept = {"spec": {field: value for field, value in spec.items() if field != "volumes"}}
    if spec.keys() & {"affinity", "topologySpreadConstraints"}:  # These select pods by label.
        kept["metadata"] = {"labels": dig(template, "metadata", "labels") or {}}
    return pod_set | {"template": kept}
