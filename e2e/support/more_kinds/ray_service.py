"""RayService, and the clusters and pods that KubeRay makes."""

import copy
import secrets

from e2e.support import kinds
from e2e.support.more_kinds.kind import Kind
from e2e.support.world import World, template
from pykueue.api.objects import Obj

RAY = "ray.io/v1"


def ray_service(cluster: Obj | None = None) -> Obj:
    """Unless a cluster is given, a head of one CPU and two workers of two."""
    if cluster is None:
        cluster = kinds.ray_cluster(kinds.worker_group("serve", 2, template({"cpu": "2"})))
        cluster["headGroupSpec"]["template"] = template()
    return {"serveConfigV2": "applications: []", "rayClusterConfig": cluster}


def _status(spec: Obj, phase: str, upgrade: str | None = None) -> Obj:
    """Its cluster is the pending one until it first serves. `upgrade` names a second cluster."""
    cluster = kinds.KINDS["RayCluster"].status(spec["rayClusterConfig"], phase)
    field = "pendingServiceStatus" if phase == "starting" else "activeServiceStatus"
    return {
        "conditions": kinds.conditions(Ready=phase == "running", UpgradeInProgress=bool(upgrade)),
        field: {"rayClusterName": "demo-cluster", "rayClusterStatus": cluster},
    } | ({"pendingServiceStatus": {"rayClusterName": upgrade}} if upgrade else {})


def cluster_of(world: World, parent: Obj, name: str = "demo-cluster") -> Obj:
    """Create a cluster for a RayService or a RayJob, with its labels and annotations."""
    parent = world.kube.get(parent)
    meta, spec = parent["metadata"], parent["spec"]
    config = spec.get("rayClusterConfig") or spec["rayClusterSpec"]
    child = world.build("RayCluster", name, api=RAY, **config)
    child["metadata"] |= {field: meta.get(field) for field in ("labels", "annotations")}
    child["metadata"]["ownerReferences"] = _controlled_by(parent)
    return world.create(child)


def ray_pods(world: World, cluster: Obj, **counts: int) -> list[Obj]:
    """Create that many more pods of "head" or of a worker group, from its template as it is now."""
    spec = world.kube.get(cluster)["spec"]
    groups = {each["groupName"]: each for each in spec["workerGroupSpecs"]}
    groups["head"] = spec["headGroupSpec"]
    pods = []
    for group in (name for name, count in counts.items() for _ in range(count)):
        pod = copy.deepcopy(groups[group]["template"]) | {"apiVersion": "v1", "kind": "Pod"}
        meta = pod.setdefault("metadata", {})
        meta |= {"name": f"{group}-{secrets.token_hex(3)}", "namespace": world.namespace}
        meta["labels"] = meta.get("labels", {}) | {"ray.io/cluster": cluster["metadata"]["name"]}
        meta["ownerReferences"] = _controlled_by(cluster)
        pods.append(world.create(pod))
    return pods


def _controlled_by(owner: Obj) -> list[Obj]:
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return [{"apiVersion": RAY, "kind": owner["kind"], "controller": True} | identity]


RAY_SERVICE = Kind(
    "RayService",
    RAY,
    sample=lambda world: ray_service(),
    pod_sets=[("head", 1), ("serve", 2)],
    status=_status,
    templates=lambda spec: kinds.KINDS["RayCluster"].templates(spec["rayClusterConfig"]),
    suspend=("rayClusterConfig", "suspend"),
    ends=False,
    child="RayCluster",
)
