"""A job beside its Workload: whether they agree, and whether the job has stopped."""

from functools import cached_property

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import Obj, clone, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Resource
from pykueue.api.records.workload import QUOTA_RESERVED, PodSet, Workload
from pykueue.api.requests import Read
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.api.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, View
from pykueue.integrations import workloads
from pykueue.integrations.jobs import silence
from pykueue.integrations.jobs.kind import JobKind, Role
from pykueue.integrations.liveness import Liveness, liveness, read_started_pods, served_at
from pykueue.integrations.steering import SteeringConflict, is_bound_by, steering_for
from pykueue.integrations.templates import normalised, same_fields
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

# Until it holds quota, a Workload also follows what decides its flavors and nodes.
_PLACEMENT_FIELDS = ("tolerations", "nodeSelector", "affinity")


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
    usable = role.min_count is not None and settings.enabled("PartialAdmission")
    return min(role.min_count or 0, role.count) or None if usable else None


def _topology_request(role: Role, settings: Settings) -> Obj | None:
    if not settings.enabled("TopologyAwareScheduling"):
        return None
    return topology_request(
        role.template, role.index_label, role.subgroup_label, role.subgroup_count
    )


def pods_of(job: Resource, workload: Workload, view: View) -> list[Pod]:
    """Those that it controls, and those that its children made under this Workload."""
    pods = view.find(PODS_BY_CONTROLLER, job.meta.uid)
    pods += view.find(PODS_BY_WORKLOAD, workload.meta.key)
    return list({pod.meta.uid: pod for pod in pods}.values())


def read_pods_of(kind: JobKind, job: Resource, workload: Workload) -> Read:
    selector = ",".join(f"{key}={value}" for key, value in kind.pod_selector(job.body).items())
    return read_started_pods(workload, job.meta.version, selector)


class Pair:
    """Made for one look at the store, and then thrown away."""

    def __init__(
        self,
        kind: JobKind,
        job: Resource,
        workload: Workload,
        view: View,
        settings: Settings,
        now: float,
    ) -> None:
        self.kind, self.job, self.workload = kind, job, workload
        self._view, self._settings, self._now = view, settings, now
        self.suspended = kind.is_suspended(job.body)
        self.steered = kind.is_steered(job.body)

    @cached_property
    def matches(self) -> bool:
        roles, pod_sets = self.kind.roles(self.job.body), self.workload.pod_sets
        return len(roles) == len(pod_sets) and all(map(self._role_matches, roles, pod_sets))

    @property
    def is_relabelled(self) -> bool:
        """It has not been started, and now names another queue or time limit than its Workload."""
        labels, workload = self.job.meta.labels, self.workload
        if self.steered or not self.suspended or prebuilt_workload(self.job.meta):
            return False
        queue = labels.get(names.QUEUE_LABEL) or workload.queue_name
        limit = workloads.max_execution_seconds(labels)
        return (queue, limit) != (workload.queue_name, workload.max_execution_seconds)

    def _role_matches(self, role: Role, pod_set: PodSet) -> bool:
        admission, spec = self.workload.admission, role.template.get("spec") or {}
        given = admission and admission.assignment(role.name)
        if role.name != pod_set.name or not self.kind.same_pods(spec, pod_set.spec):
            return False
        if given and self.steered and pod_set.min_count:
            same_size = role.count == given.count  # it may have got fewer than it asked for
        else:
            minimum = _min_count(role, self._settings)
            same_size = (role.count, minimum) == (pod_set.count, pod_set.min_count)
        if not same_size:
            return False
        if self.steered:
            return not _lacks_tolerations(
                role.template, pod_set.template
            ) and not self.added_tolerations(role)
        if admission:
            return same_fields(spec, pod_set.spec, ["tolerations"])
        request = _topology_request(role, self._settings)
        return same_fields(spec, pod_set.spec, _PLACEMENT_FIELDS) and (
            _asked(request) == _asked(pod_set.topology_request)
        )

    @property
    def is_steered_by_another(self) -> bool:
        """It was started under a Workload that has since made way for this one."""
        where = "metadata", "annotations", names.WORKLOAD_ANNOTATION
        named = {dig(role.template, *where) for role in self.kind.roles(self.job.body)}
        return self.steered and bool(named - {None, self.workload.meta.name})

    @property
    def runs_astray(self) -> bool:
        """Someone resumed it just as it was admitted, and its pods are not held to that."""
        if self.suspended or self.steered:
            return False
        for role in self.kind.roles(self.job.body):
            try:
                steering = steering_for(self.workload, role.name, self._view, self._settings)
            except SteeringConflict:
                return True
            # Older releases of Kueue left no mark on the jobs that they started.
            if steering and (
                role.count > steering.count or not is_bound_by(role.template, steering)
            ):
                return True
        return False

    def added_tolerations(self, role: Role) -> list[Obj]:
        """Those that the user gave a steered job. After an edit to its flavor we cannot tell."""
        workload, pod_set = self.workload, self.workload.pod_set(role.name)
        if pod_set is None or workload.admission is None or not _tolerations(role.template):
            return []
        known = list(_tolerations(pod_set.template))
        for name in workload.admission.flavors:
            flavor = self._view.get(RESOURCE_FLAVOR, ("", name))
            reserved = workload.conditions.get(QUOTA_RESERVED)
            recreated = flavor and reserved and flavor.meta.created_at > reserved.changed_at
            if flavor is None or flavor.meta.generation > 1 or recreated:
                return []
            known += flavor.tolerations
        for check in workload.checks:
            known += (
                t for update in check.pod_set_updates for t in update.get("tolerations") or ()
            )
        forms = [normalised(each) for each in known]
        return [each for each in _tolerations(role.template) if normalised(each) not in forms]

    def restored(self) -> Obj:
        """The job without what we added at its start, but with the user's edits since."""
        body = clone(self.job.body)
        self.kind.restore(body, self.workload)
        templates = self.kind.templates(body)
        for role in self.kind.roles(self.job.body):
            present = [normalised(each) for each in _tolerations(role.template)]
            original = _tolerations(templates.get(role.name, {}))
            wanted = [each for each in original if normalised(each) in present]
            wanted += self.added_tolerations(role)
            if wanted != original and role.name in templates:
                templates[role.name]["spec"]["tolerations"] = wanted
        return body

    def started(self) -> Obj | None:
        """The job as it is to run, or None while a flavor is missing. Raises SteeringConflict."""
        body = clone(self.job.body)
        if not self.steered:  # or else someone suspended it by hand, and it only needs resuming
            steerings = {}
            for pod_set in self.workload.pod_sets:
                steering = steering_for(self.workload, pod_set.name, self._view, self._settings)
                if steering is None:
                    return None
                steerings[pod_set.name] = steering
            self.kind.steer(body, steerings)
        self.kind.set_suspended(body, False)
        return body

    def start_conflict(self) -> str | None:
        if not (self.suspended and self.workload.may_run and self.matches):
            return None
        try:
            self.started()
        except SteeringConflict as conflict:
            return f"The job cannot be started: {conflict}"
        return None

    @cached_property
    def pods(self) -> Liveness:
        return liveness(pods_of(self.job, self.workload, self._view), self._now)

    @property
    def served_at(self) -> float | None:
        if not self.kind.serves(self.job.body):
            return None
        return served_at(pods_of(self.job, self.workload, self._view), self._now)

    @property
    def pods_of_workload(self) -> Liveness:
        return liveness(self._view.find(PODS_BY_WORKLOAD, self.workload.meta.key), self._now)

    @property
    def stopped(self) -> bool:
        if not self.suspended or self._view.is_busy(self.kind.api, self.job.meta.key):
            return False
        # Without its controller a job may not be editable, and the quota does not wait for that.
        settled = self.silent or (not self.steered and silence.has_answered(self.kind, self.job))
        return settled and not self.pods.any_live

    @property
    def silent(self) -> bool:
        return silence.is_over(self.job.meta, self._now) and not self.pods.any_live

    @property
    def may_stop_at(self) -> float | None:
        """When `stopped` may change through time alone."""
        return earliest(self.pods.changes_at, silence.ends_at(self.job.meta, self._now))

    def evidence(self) -> tuple[Read, ...]:
        meta = self.job.meta
        job = Read(self.kind.api, meta.namespace, meta.name, basis=self.workload.meta.version)
        return job, read_pods_of(self.kind, self.job, self.workload)


def _tolerations(template: Obj) -> list[Obj]:
    return (template.get("spec") or {}).get("tolerations") or []


def _lacks_tolerations(template: Obj, original: Obj) -> bool:
    present = [normalised(each) for each in _tolerations(template)]
    return any(normalised(each) not in present for each in _tolerations(original))


def _asked(request: Obj | None) -> Obj:
    """A topology request without the rank labels, which releases of Kueue fill in differently."""
    ranks = ("podIndexLabel", "subGroupIndexLabel", "subGroupCount")
    return {field: value for field, value in (request or {}).items() if field not in ranks}
