"""Predicts the labels that a job's controller will add to its pods.

Affinity terms often select by such a label, for example `job-name`. But a Workload's templates lack
them, and the pods do not exist when the Workload is placed.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.objects import dig
from pykueue.api.records.meta import OwnerReference
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.scheduling.topology.pod_affinity import DIFFERS_PER_POD, LabelValues

# The labels of only so many Jobs are predicted for one pod set of a JobSet.
_MAX_JOBS_NAMED = 64

AddedLabels: TypeAlias = Mapping[str, str | Iterable[str | None]]
"""For each label, the one value of all the pods, or the values among them."""


class _JobPodSet(NamedTuple):
    """A pod set, with the job whose controller will make its pods."""

    job: OwnerReference
    pod_set: PodSet
    workload: Workload

    def placeholder(self, *parts: str) -> str:
        """Return a stand-in for a hash or a UID that is not known yet.

        No selector can name such a value except through `matchLabelKeys`, so it only has to be
        unique. All slices of an elastic job have the same.
        """
        uid = self.job.uid if self.workload.is_elastic else self.workload.meta.uid
        return "/".join([uid, *parts])


def controller_labels(workload: Workload, pod_set: PodSet, settings: Settings) -> LabelValues:
    """Return the labels that pykueue and the job's controller will add to the pod set's pods."""
    added: dict[str, str | Iterable[str | None]] = {names.POD_SET_LABEL: pod_set.name}
    if settings.enabled("AssignQueueLabelsForPods"):
        added[names.LOCAL_QUEUE_LABEL] = workload.queue_name
    if job := workload.job:
        if index := dig(pod_set.topology_request, "podIndexLabel"):
            added[index] = DIFFERS_PER_POD
        if labels_of := _BY_GROUP.get(job.group):
            added |= labels_of(_JobPodSet(job, pod_set, workload))
        for kind in settings.job_kinds:
            if kind.job_name_label and (kind.job.group, kind.job.kind) == (job.group, job.kind):
                added[kind.job_name_label] = job.name
    return {
        key: frozenset([value] if isinstance(value, str) else value) for key, value in added.items()
    }


def _of_jobs(name: str | list[str], uid: str | list[str]) -> AddedLabels:
    """Return the labels that the Job controller gives to the pods of one Job or of several."""
    prefix = "batch.kubernetes.io/"
    labels = {"job-name": name, "controller-uid": uid}
    return labels | {prefix + key: value for key, value in labels.items()}


def _job(source: _JobPodSet) -> AddedLabels:
    return _of_jobs(source.job.name, source.job.uid)


def _job_set(source: _JobPodSet) -> AddedLabels:
    prefix, role = "jobset.sigs.k8s.io/", source.pod_set.name
    jobs = dig(source.pod_set.topology_request, "subGroupCount") or 1
    indexes = [str(index) for index in range(min(jobs, _MAX_JOBS_NAMED))]
    uids = [source.placeholder(role, index) for index in indexes]
    return {
        **_of_jobs([f"{source.job.name}-{role}-{index}" for index in indexes], uids),
        prefix + "jobset-name": source.job.name,
        prefix + "jobset-uid": source.job.uid,
        prefix + "replicatedjob-name": role,
        prefix + "job-index": indexes,
        prefix + "job-key": uids,
    }


def _kubeflow(source: _JobPodSet) -> AddedLabels:
    prefix, role, kind = "training.kubeflow.org/", source.pod_set.name, source.job.kind.lower()
    labels = {prefix + "job-name": source.job.name, prefix + "replica-type": role}
    if kind == "mpijob":
        labels |= {prefix + "operator-name": "mpi-operator", prefix + "job-role": role}
        if role == "launcher":
            return {**labels, **_of_jobs(f"{source.job.name}-launcher", source.placeholder(role))}
        return labels
    labels[prefix + "operator-name"] = f"{kind}-controller"
    return labels | ({prefix + "job-role": "master"} if role in ("master", "chief") else {})


def _ray(source: _JobPodSet) -> AddedLabels:
    role, is_cluster = source.pod_set.name, source.job.kind == "RayCluster"
    if role == "submitter" and not is_cluster:
        return _of_jobs(source.job.name, source.placeholder(role))
    return {
        "ray.io/cluster": source.job.name if is_cluster else source.placeholder(),
        "ray.io/is-ray-node": "yes",
        "ray.io/node-type": "head" if role == "head" else "worker",
        "ray.io/group": "headgroup" if role == "head" else role,
        "app.kubernetes.io/created-by": "kuberay-operator",
        "app.kubernetes.io/name": "kuberay",
    }


def _leader_worker_set(source: _JobPodSet) -> AddedLabels:
    prefix = "leaderworkerset.sigs.k8s.io/"
    group = source.workload.meta.name.rpartition("-")[0].rpartition("-")[2]
    return {
        prefix + "name": source.job.name,
        prefix + "group-index": group,
        prefix + "group-key": source.placeholder(),
        prefix + "worker-index": "0" if source.pod_set.name == "leader" else DIFFERS_PER_POD,
    }


def _stateful_set(source: _JobPodSet) -> AddedLabels:
    return {
        "statefulset.kubernetes.io/pod-name": DIFFERS_PER_POD,
        "controller-revision-hash": source.placeholder(),
    }


_BY_GROUP: Mapping[str, Callable[[_JobPodSet], AddedLabels]] = {
    "batch": _job,
    "apps": _stateful_set,
    "jobset.x-k8s.io": _job_set,
    "kubeflow.org": _kubeflow,
    "ray.io": _ray,
    "leaderworkerset.x-k8s.io": _leader_worker_set,
    "workload.codeflare.dev": lambda source: {"workload.codeflare.dev/appwrapper": source.job.name},
}
