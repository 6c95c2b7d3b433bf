"""Fakes of the controllers that a copy of a cluster lacks: kubelets, job operators and Deployments.

They do only what queueing waits for. Whatever is told to stop stops at once. A job's pods are never
created, since its Workload already says what they request. An elastic job that shrinks loses its
surplus pods, which its slice would otherwise wait for.
"""

from collections import Counter
from collections.abc import Callable
from itertools import count
from math import inf

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, Obj, dig, merged
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.core.owner import OwnerReport
from pykueue.core.view import PODS_BY_WORKLOAD
from pykueue.explain.owners import counts_of_elastic_job
from pykueue.integrations.kinds.trainjob.adapter import TRAIN_JOB
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.deployment import PODS_BY_DEPLOYMENT
from pykueue.integrations.pods.serving_objects import DEPLOYMENT, template_framework
from pykueue.lifecycle.step import next_step
from pykueue.planning.in_memory_api import key_of
from pykueue.planning.in_memory_cluster import InMemoryCluster

MAX_REPLICAS = 10_000  # of one Deployment, so that a typo cannot make a plan endless

_JOB = {"apiVersion": "batch/v1", "kind": "Job"}
_JOBSET = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}
_DEFAULT_BACKOFF_LIMIT = 6
_DISRUPTED = "DisruptionTarget", "True"


def stop_pods(cluster: InMemoryCluster, workload: Workload) -> None:
    """Remove a Workload's pods, and give its job the condition Suspended, as most operators do."""
    api, namespace = cluster.api, workload.meta.namespace
    engine, key = cluster.engine, workload.meta.key
    for pod in [
        *engine.store.find(PODS_BY_WORKLOAD, workload.pods_key),
        *engine.scheduler_sync.live_pods.pods(key),
    ]:
        remove_pod(cluster, pod)
    owner = workload.meta.controller
    kind = owner and cluster.kind_of({"apiVersion": owner.api_version, "kind": owner.kind})
    job = api.get(kind, (namespace, owner.name)) if owner and kind else None
    if kind and job and kind is not POD:
        status = {"conditions": [{"type": "Suspended", "status": "True"}]}
        api.put(kind, job | {"status": status}, cluster.now)
    if kind is TRAIN_JOB and job:
        _stop_jobset(cluster, key_of(job))


def _stop_jobset(cluster: InMemoryCluster, key: Key) -> None:
    """Suspend a TrainJob's JobSet with no Job active, without which the TrainJob cannot requeue."""
    kind = cluster.kind_of(_JOBSET)
    if kind and (jobset := cluster.api.get(kind, key)):
        stages = dig(jobset, "status", "replicatedJobsStatus") or ()
        status = {"replicatedJobsStatus": [each | {"active": 0, "ready": 0} for each in stages]}
        stopped = merged(jobset, {"spec": {"suspend": True}, "status": status})
        cluster.api.put(kind, stopped, cluster.now)


def remove_surplus_pods(cluster: InMemoryCluster, workload: Workload) -> None:
    """Remove the pods that an elastic job no longer wants. Gated pods go first, then the newest."""
    engine, kept = cluster.engine, Counter[str]()
    wanted = counts_of_elastic_job(workload, engine.explain_sources)
    live = engine.scheduler_sync.live_pods.pods(workload.meta.key)
    for pod in sorted(
        live, key=lambda p: (bool(p.gates), not p.node, p.meta.created_at, p.meta.name)
    ):
        pod_set = pod.meta.labels.get(names.POD_SET_LABEL, "")
        kept[pod_set] += not pod.meta.deleting
        if kept[pod_set] > wanted.get(pod_set, inf):
            remove_pod(cluster, pod)


def remove_pod(cluster: InMemoryCluster, pod: Pod) -> None:
    """End a pod and delete it, with no grace period. A finalizer still keeps the object."""
    if stored := cluster.api.get(POD, pod.meta.key):
        ended = {"deletionTimestamp": format_time(cluster.now), "deletionGracePeriodSeconds": 0}
        patch = {"metadata": ended, "status": {"phase": "Failed"}}
        cluster.api.put(POD, merged(stored, patch), cluster.now)


def count_failed_pods(cluster: InMemoryCluster, workload: Workload, pods: int) -> str | None:
    """Count evicted pods against a Job, as its controller does. If it fails, return the setting.

    Jobs of other kinds are taken to make their pods again.
    """
    owner, kind = workload.meta.controller, cluster.kind_of(_JOB)
    if not (owner and kind and kind.is_kind_of(owner)):
        return None
    job = cluster.api.get(kind, (workload.meta.namespace, owner.name))
    action = _action_on_disruption(job) if job else "Ignore"
    if job is None or action == "Ignore":
        return None
    status: Obj = {"failed": (dig(job, "status", "failed") or 0) + pods}
    default = inf if "backoffLimitPerIndex" in job["spec"] else _DEFAULT_BACKOFF_LIMIT
    limit, cause = job["spec"].get("backoffLimit", default), None
    if action == "FailJob" or status["failed"] > limit:
        cause = "podFailurePolicy" if action == "FailJob" else f"backoffLimit of {limit}"
        status |= {"active": 0, "conditions": [{"type": "Failed", "status": "True"}]}
        for pod in list(cluster.engine.scheduler_sync.live_pods.pods(workload.meta.key)):
            remove_pod(cluster, pod)
    cluster.api.put(kind, merged(job, {"status": status}), cluster.now)
    return cause


def _action_on_disruption(job: Obj) -> str:
    """Return what a Job's `podFailurePolicy` does about an evicted pod, whatever its exit code."""
    for rule in dig(job, "spec", "podFailurePolicy", "rules") or ():
        for condition in rule.get("onPodConditions") or ():
            if (condition.get("type"), condition.get("status", "True")) == _DISRUPTED:
                return str(rule.get("action"))
    return "Count"


def report_stopped(cluster: InMemoryCluster, workload: Workload) -> None:
    """Take the lifecycle's next step for a stopping Workload, as if its owner had stopped.

    The engine waits for a report that never comes here if the owner is not in the files, or if its
    kind shows a stop in some other way than the condition that `stop_pods` sets.
    """
    context = cluster.engine.workloads.context(workload, cluster.engine.store, cluster.now)
    stopped = (context.owner or OwnerReport())._replace(stopped=True)
    for write in next_step(workload, context._replace(owner=stopped), cluster.now).plan.writes:
        cluster.api.answer(write, cluster.now)


class FakeDeploymentController:
    """Creates and removes the pods of queued Deployments.

    Each such pod gets a Workload of its own, so a Deployment is the one kind whose pods must exist
    for it to be queued.
    """

    def __init__(self, cluster: InMemoryCluster, create: Callable[[Obj], None]) -> None:
        """Note each Deployment's replicas. `create` reviews and stores a new pod."""
        self._cluster, self._create, self._serial = cluster, create, count(1)
        # Replicas whose pods a dump leaves out. Their Workloads are there, so none is made anew.
        self._unseen: dict[Key, int] = {}
        for obj in cluster.api.all(DEPLOYMENT):
            key = key_of(obj)
            self._unseen[key] = max(0, _replicas(obj) - len(self._pods(key)))

    def roll_out(self, key: Key) -> None:
        """Remove a Deployment's pods, so that `sync` creates them from the new template."""
        for pod in self._pods(key):
            remove_pod(self._cluster, pod)

    def sync(self, key: Key) -> None:
        """Bring a Deployment's pods to its replicas. Gated pods go first, then the newest."""
        obj = self._cluster.api.get(DEPLOYMENT, key)
        if obj is None or not template_framework(obj):
            return
        pods = sorted(
            self._pods(key), key=lambda pod: (pod_meta.is_gated(pod), pod.meta.created_at)
        )
        wanted = max(0, min(_replicas(obj), MAX_REPLICAS) - self._unseen.get(key, 0))
        for pod in pods[wanted:]:
            remove_pod(self._cluster, pod)
        namespace, deployment = key
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{deployment}-planned"}
        owner_references = [owner | {"uid": f"{obj['metadata']['uid']}-set", "controller": True}]
        for _ in range(wanted - len(pods)):
            name = f"{deployment[:200]}-planned-{next(self._serial)}"
            metadata = {"name": name, "namespace": namespace, "ownerReferences": owner_references}
            identity = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
            self._create(merged(obj["spec"]["template"], identity))

    def _pods(self, key: Key) -> list[Pod]:
        pods = self._cluster.engine.store.find(PODS_BY_DEPLOYMENT, key)
        return [pod for pod in pods if not (pod.has_ended or pod.meta.deleting)]


def _replicas(deployment: Obj) -> int:
    replicas = dig(deployment, "spec", "replicas")
    return 1 if replicas is None else int(replicas)
