"""The adapters for RayCluster and RayJob, whose operator runs more than their templates show."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.job_kinds import PodSetRule
from pykueue.api.objects import Obj, clone, dig, ensure
from pykueue.api.quantity import parse_quantity
from pykueue.api.records.workload import Workload
from pykueue.api.times import parse_optional_time
from pykueue.core.owner import Because
from pykueue.integrations.kinds.declared import DeclaredKind, count_at, value_at
from pykueue.integrations.kinds.kind import MalformedJob, Role
from pykueue.integrations.pod_set_info import PodSetInfo
from pykueue.integrations.templates import normalised

_SUBMITTER = "submitter"
_SUBMITTER_FIELD = "submitterPodTemplate"
# What KubeRay gives the containers that it adds.
_SUBMITTER_CONTAINER = {
    "name": "ray-job-submitter",
    "resources": {
        "limits": {"cpu": "1", "memory": "1Gi"},
        "requests": {"cpu": "500m", "memory": "200Mi"},
    },
}
_AUTOSCALER_SIZE = {"cpu": "500m", "memory": "512Mi"}
_AUTOSCALER_RESOURCES = {"limits": _AUTOSCALER_SIZE, "requests": _AUTOSCALER_SIZE}
_MOST_PODS = 2**31 - 1  # that a pod set can have
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


class RayCluster(DeclaredKind):
    """A head and groups of workers, counted as KubeRay runs them."""

    _cluster_field = "spec"
    may_be_elastic = True

    def roles(self, job: Obj) -> list[Role]:
        return [
            role._replace(template=self._head_pod(job, role.template)) if index == 0 else role
            for index, role in enumerate(super().roles(job))
        ]

    def _count(self, rule: PodSetRule, entry: Obj, prefix: str) -> int:
        return _group_size(entry, prefix) if rule.for_each else super()._count(rule, entry, prefix)

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        """Return the job's own templates, since `roles` may return a changed copy of the head's."""
        return {role.name: role.template for role in super().roles(job)}

    def _head_pod(self, job: Obj, template: Obj) -> Obj:
        """Return the template to charge the head as, with the autoscaler if there is one."""
        template = self._with_redis_cleanup(job, template)
        if not value_at(job, f"{self._cluster_field}.enableInTreeAutoscaling"):
            return template
        # KubeRay takes these in place of all its defaults, even if they are empty.
        own = value_at(job, f"{self._cluster_field}.autoscalerOptions.resources")
        resources = _AUTOSCALER_RESOURCES if own is None else own
        return _with_container(template, {"name": "autoscaler", "resources": resources})

    def _with_redis_cleanup(self, job: Obj, template: Obj) -> Obj:
        """Raise the head's requests to those of the Job that cleans up Redis in its place."""
        annotated = dig(job, "metadata", "annotations", "ray.io/ft-enabled") or ""
        options = value_at(job, f"{self._cluster_field}.gcsFaultToleranceOptions")
        is_tolerant = annotated.lower() == "true" or options is not None
        if not is_tolerant or not dig(template, "spec", "containers"):
            return template
        template = clone(template)
        resources = ensure(template["spec"]["containers"][0], "resources")
        asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
        for name, least in _REDIS_CLEANUP.items():
            if parse_quantity(asked.get(name, 0)) < parse_quantity(least):
                ensure(resources, "requests")[name] = least
        return template

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        yield from super().faults(job, old)
        field = f"{self._cluster_field}.enableInTreeAutoscaling"
        if value_at(job, field) and not value_at(old, field) and not self.is_elastic(job):
            annotation = f'{names.ELASTIC_JOB_ANNOTATION}: "true"'
            yield Fault(field, f"needs an elastic job: turn it off, or submit with {annotation}")


class RayParent(RayCluster):
    """A kind that describes a cluster, which KubeRay then makes as a RayCluster."""

    resized_through = "ray.io/raycluster"

    def running_counts(self, job: Obj, children: list[Obj]) -> Mapping[str, int]:
        """Count the pods of all the job's clusters, since the autoscaler resizes only those.

        Clusters are known by their owner, because the job's status names them late, and no longer
        names one that an upgrade has replaced. Until one runs, the job's own counts stand.
        """
        counts = super().running_counts(job, children)
        clusters = [child["spec"] for child in children if _is_running_cluster(child)]
        if not clusters:
            return counts
        wanted = sum(map(_pods_by_pod_set, clusters), Counter[str]())
        groups = RayCluster.templates(self, job)  # without a RayJob's submitter
        return {**counts, **{name: min(wanted[name], _MOST_PODS) for name in groups}}


class RayJob(RayParent):
    """A RayCluster plus, in two submission modes, a submitter: a pod or a sidecar of the head."""

    _cluster_field = "spec.rayClusterSpec"
    active_deadline_field = "spec.activeDeadlineSeconds"
    gates_at_creation = False

    @property
    def writes_status(self) -> bool:
        return True

    def has_own_pods(self, job: Obj) -> bool:
        return not dig(job, "spec", "clusterSelector") or bool(value_at(job, self._cluster_field))

    def roles(self, job: Obj) -> list[Role]:
        roles = super().roles(job)
        if roles and _mode(job) == "K8sJobMode":
            template = job["spec"].get(_SUBMITTER_FIELD) or self._default_submitter(job)
            roles.append(Role(_SUBMITTER, 1, template, f"spec.{_SUBMITTER_FIELD}"))
        return roles

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        own = _mode(job) == "K8sJobMode" and job["spec"].get(_SUBMITTER_FIELD)
        return {**super().templates(job), **({_SUBMITTER: own} if own else {})}

    def _head_pod(self, job: Obj, template: Obj) -> Obj:
        template = super()._head_pod(job, template)
        is_sidecar = _mode(job) == "SidecarMode"
        return _with_container(template, _SUBMITTER_CONTAINER) if is_sidecar else template

    def _default_submitter(self, job: Obj) -> Obj:
        """Return the template that KubeRay uses for a submitter if the job gives none."""
        head = value_at(job, f"{self._cluster_field}.headGroupSpec.template.spec.containers")
        container = _SUBMITTER_CONTAINER | {"image": head[0].get("image", "") if head else ""}
        return clone({"spec": {"containers": [container], "restartPolicy": "Never"}})

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        """Inject the infos. A default submitter is written out first, to carry its info."""
        if _SUBMITTER in infos and not job["spec"].get(_SUBMITTER_FIELD):
            job["spec"][_SUBMITTER_FIELD] = self._default_submitter(job)
        super().inject(job, infos)

    def restore(self, job: Obj, workload: Workload | None) -> None:
        super().restore(job, workload)
        submitter = job["spec"].get(_SUBMITTER_FIELD)
        if submitter and normalised(submitter) == normalised(self._default_submitter(job)):
            del job["spec"][_SUBMITTER_FIELD]  # so that it follows the head's image again

    def ending(self, job: Obj) -> Because | None:
        ended = super().ending(job)
        succeeded = dig(job, "status", "jobStatus") == "SUCCEEDED"
        return ended._replace(reason="Succeeded" if succeeded else "Failed") if ended else None

    def is_ready(self, job: Obj) -> bool:
        return super().is_ready(job) or _awaits_submission(job)

    def status_to_let_it_end(self, job: Obj) -> Obj | None:
        """Begin the stop for KubeRay, which ignores `suspend` while it awaits a submission."""
        ignored = self.is_suspended(job) and _awaits_submission(job)
        return {"jobDeploymentStatus": "Suspending"} if ignored else None

    def shutdown_time(self, job: Obj) -> float | None:
        """Return when KubeRay is to delete an ended job's cluster, or None if that is unknown."""
        spec = job["spec"]
        if not spec.get("shutdownAfterJobFinishes") or spec.get("deletionStrategy") is not None:
            return None
        if not (delay := spec.get("ttlSecondsAfterFinished")):
            return 0
        ended_at = parse_optional_time(dig(job, "status", "endTime"))
        return None if ended_at is None else ended_at + delay

    def spec_to_clean_up_now(self, job: Obj) -> Obj | None:
        waits = dig(job, "spec", "ttlSecondsAfterFinished")
        return {"ttlSecondsAfterFinished": 0} if waits else None

    def has_stopped(self, job: Obj) -> bool:
        return super().has_stopped(job) or not dig(job, "status", "jobDeploymentStatus")

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        yield from super().faults(job, old)
        if dig(job, "spec", "clusterSelector"):
            yield Fault("spec.clusterSelector", "cannot go with rayClusterSpec in a queued job")
        if not dig(job, "spec", "shutdownAfterJobFinishes"):
            message = "must be true, or the cluster would outlive its quota"
            yield Fault("spec.shutdownAfterJobFinishes", message)


def _group_size(group: Obj, prefix: str = "") -> int:
    """Count a worker group as KubeRay does, which clamps `replicas` to the group's bounds."""
    replicas = count_at(group, "replicas", prefix, default=0)
    least = count_at(group, "minReplicas", prefix, default=0)
    most = count_at(group, "maxReplicas", prefix, default=replicas)
    hosts = count_at(group, "numOfHosts", prefix) or 1
    pods = max(least, min(replicas, most)) * hosts
    return 0 if group.get("suspend") is True else min(pods, _MOST_PODS)


def _is_running_cluster(child: Obj) -> bool:
    is_going = dig(child, "spec", "suspend") or dig(child, "metadata", "deletionTimestamp")
    return bool(dig(child, "spec", "headGroupSpec")) and not is_going


def _pods_by_pod_set(cluster: Obj) -> Counter[str]:
    """Count the pods of a child cluster's spec, by the pod set whose slots they will take."""
    pods = Counter(head=1)
    for group in cluster.get("workerGroupSpecs") or ():
        label = dig(group, "template", "metadata", "labels", names.POD_SET_LABEL)
        with suppress(MalformedJob):  # A bad count in the child is no reason to stop the job.
            pods[label or str(group.get("groupName")).lower()] += _group_size(group)
    return pods


def _with_container(template: Obj, container: Obj) -> Obj:
    spec = template.get("spec") or {}
    return template | {"spec": spec | {"containers": [*(spec.get("containers") or ()), container]}}


def _awaits_submission(job: Obj) -> bool:
    """Return whether an interactive RayJob's cluster is ready and waits for work.

    In that state KubeRay no longer copies the cluster's state to the job.
    """
    return bool(dig(job, "status", "jobDeploymentStatus") == "Waiting")


def _mode(job: Obj) -> str:
    return dig(job, "spec", "submissionMode") or "K8sJobMode"
