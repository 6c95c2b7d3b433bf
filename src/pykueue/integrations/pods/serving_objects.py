"""The serving objects: Deployments, StatefulSets and LeaderWorkerSets, and how to read them."""

from pykueue.api import names
from pykueue.api.kinds import Kind
from pykueue.api.objects import EMPTY, Obj, dig
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.volumes import STATEFUL_SET
from pykueue.integrations.pods import pod_meta

_GROUP = ("spec", "leaderWorkerTemplate")
TEMPLATE = ("spec", "template")
LEADER_TEMPLATE = (*_GROUP, "leaderTemplate")
WORKER_TEMPLATE = (*_GROUP, "workerTemplate")


def replicas(serving_object: Unstructured) -> int:
    """Return `spec.replicas`, which defaults to 1."""
    count: int | None = dig(serving_object.body, "spec", "replicas")
    return 1 if count is None else count


def template_paths(obj: Obj) -> tuple[tuple[str, ...], ...]:
    """Return the paths of the pod templates that the object has."""
    paths = (TEMPLATE, LEADER_TEMPLATE, WORKER_TEMPLATE)
    return tuple(path for path in paths if dig(obj, *path) is not None)


def template_framework(obj: Obj) -> str | None:
    """Return the framework that the templates name as their pods' suspending parent.

    Return None unless all templates name one. The webhook gates every pod that has such a name.
    """
    where = ("metadata", "annotations", names.SUSPENDING_PARENT_ANNOTATION)
    named = [dig(obj, *path, *where) for path in template_paths(obj)]
    return named[0] if named and all(named) else None


def _parse_deployment(obj: Obj) -> Unstructured:
    """Keep little of a Deployment: a cluster has many, and their pods are queued one by one."""
    meta, framework = Meta.parse(obj), template_framework(obj)
    pause = {k: v for k, v in meta.annotations.items() if k == names.PAUSED_ANNOTATION}
    annotations = {names.SUSPENDING_PARENT_ANNOTATION: framework}
    spec = {"template": {"metadata": {"annotations": annotations}} if framework else {}}
    body = {"spec": spec | {"replicas": dig(obj, "spec", "replicas")}}
    if framework and (ready := dig(obj, "status", "readyReplicas")):
        body["status"] = {"readyReplicas": ready}
    return Unstructured(meta._replace(annotations=pause or EMPTY), body)


def _parse_leader_worker_set(obj: Obj) -> Unstructured:
    """Keep a LeaderWorkerSet whole only if it is queued, or asks to be."""
    meta = Meta.parse(obj)
    if names.QUEUE_LABEL in meta.labels or template_framework(obj):
        return Unstructured.parse(obj)
    return Unstructured(meta, {"spec": {"replicas": dig(obj, "spec", "replicas")}})


DEPLOYMENT = Kind(
    "apps", "v1", "Deployment", "deployments", namespaced=True, parse=_parse_deployment
)
LEADER_WORKER_SET = Kind(
    "leaderworkerset.x-k8s.io",
    "v1",
    "LeaderWorkerSet",
    "leaderworkersets",
    namespaced=True,
    parse=_parse_leader_worker_set,
)

SERVING_KINDS = {
    pod_meta.DEPLOYMENT_FRAMEWORK: DEPLOYMENT,
    pod_meta.STATEFUL_SET_FRAMEWORK: STATEFUL_SET,
    pod_meta.LEADER_WORKER_SET_FRAMEWORK: LEADER_WORKER_SET,
}
FRAMEWORK_BY_KIND = {kind: framework for framework, kind in SERVING_KINDS.items()}
