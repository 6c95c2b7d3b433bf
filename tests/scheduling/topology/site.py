"""Nodes in racks and blocks, with a cache over them, built from objects as the API serves them."""

from itertools import count

from pykueue.api import names
from pykueue.api.effective_requests import effective_requests
from pykueue.api.kinds import NODE, POD, RESOURCE_FLAVOR, TOPOLOGY, WORKLOAD
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.api.records.meta import Condition
from pykueue.api.settings import Settings
from pykueue.api.times import format_time
from pykueue.api.topology_assignment import decode
from pykueue.api.volumes import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, STATEFUL_SET
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.topology.placement_failure import PlacementFailure

HOST = names.HOSTNAME_LABEL
LEVELS = ("block", "rack", HOST)
_versions = count(1)
_API_VERSIONS = {
    "Pod": "v1",
    "Job": "batch/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "PyTorchJob": "kubeflow.org/v1",
    "RayCluster": "ray.io/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
}


def obj(name, namespace="", labels=None, **fields):
    meta = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "labels": labels or {}}
    meta |= {"resourceVersion": str(next(_versions))} | fields.pop("meta", {})
    return {"metadata": meta} | fields


def node(path, has, labels=None, ready=True, **spec):
    """Return a node. `path` is block/rack/name, and `has` its cpus or all that is allocatable."""
    block, rack, name = path.split("/")
    labels = {"pool": "main", "block": block, "rack": rack, HOST: name} | (labels or {})
    status = {
        "allocatable": {"pods": 110} | (has if isinstance(has, dict) else {"cpu": has}),
        "conditions": [{"type": "Ready", "status": str(ready)}],
    }
    return obj(name, labels={k: v for k, v in labels.items() if v}, spec=spec, status=status)


def taint(key="repair", effect="NoSchedule"):
    return [{"key": key, "effect": effect}]


def pod_spec(requests, **spec):
    requests = requests if isinstance(requests, dict) else {"cpu": requests}
    return {"containers": [{"name": "c", "resources": {"requests": requests}}]} | spec


def pod_set(pods, requests=1, name="main", spec=None, labels=None, **request):
    """Return a pod set. Extra keyword arguments are the fields of its topologyRequest."""
    template = {"metadata": {"labels": labels}, "spec": pod_spec(requests, **spec or {})}
    return {"name": name, "count": pods, "template": template, "topologyRequest": request or None}


def slices(size, level):
    return {"podSetSliceRequiredTopology": level, "podSetSliceSize": size}


def layers(*pairs):
    entries = [{"topology": level, "size": size} for level, size in pairs]
    return {"podsetSliceRequiredTopologyConstraints": entries}


def pod(name, on, requests=1, of=None, selector=None, phase="Running", deleted_at=None, **more):
    """Return a pod on the node `on`, or an unbound one for None.

    A pod `of` a Workload is pinned to its node, unless `selector` says otherwise.
    """
    meta, spec = more.pop("meta", {}), pod_spec(requests, nodeName=on)
    labels = more.pop("labels", {})
    if of:
        meta["annotations"] = {names.WORKLOAD_ANNOTATION: of} | meta.get("annotations", {})
        labels = {names.POD_SET_LABEL: "main"} | labels
        spec["nodeSelector"] = {HOST: on} if selector is None else selector
    if deleted_at is not None:
        meta |= {"deletionTimestamp": format_time(deleted_at), "deletionGracePeriodSeconds": 30}
    return obj(name, "ns", labels, meta=meta, spec=spec | more, status={"phase": phase})


def owned_by(kind, name):
    api_version = _API_VERSIONS.get(kind, "apps/v1")
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{name}"}
    return {"ownerReferences": [owner | {"controller": True}]}


def workload(name, *pod_sets, owner=None, **status):
    meta = owned_by(owner, name) if owner else {}
    return WORKLOAD.parse(obj(name, "ns", meta=meta, spec={"podSets": pod_sets}, status=status))


def admitted(record, assignments):
    conditions = {"Admitted": Condition("Admitted", "True", "Admitted", "", 0)}
    return record._replace(admission=Admission("queue", tuple(assignments)), conditions=conditions)


def demand_of(record):
    return tuple(
        effective_requests(each, (), lambda _: None, Settings()) for each in record.pod_sets
    )


def assignments_of(record, flavor="racked"):
    pairs = zip(record.pod_sets, demand_of(record), strict=True)
    return [PodSetAssignment(p.name, p.count, dict.fromkeys(d.node, flavor), {}) for p, d in pairs]


def shares(assignment):
    """Return the slots of an assignment by domain."""
    return {"/".join(values): pods for values, pods in decode(assignment.topology).domains}


def mounting(*claims):
    """Return the fields of a pod spec that mounts these claims."""
    return {"volumes": [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims]}


def listening(number=80, **port):
    """Return the fields of a pod spec that uses a host port."""
    [container] = pod_spec(1)["containers"]
    return {"containers": [container | {"ports": [{"hostPort": number} | port]}]}


def term(key=HOST, labels=None, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels or {"app": "x"}}} | more


def avoiding(*terms, kind="podAntiAffinity"):
    """Return the fields of a pod spec with these required terms of anti-affinity, or of `kind`."""
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}}


def claim_objects(name, label=None, *values, mode="ReadWriteOnce", labels=None):
    """A bound claim, whose volume requires one of some values for a label."""
    terms = [{"matchExpressions": [{"key": label, "operator": "In", "values": values}]}]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if label else {}
    yield PERSISTENT_VOLUME, obj(f"disk-{name}", labels=labels, spec=affinity)
    yield (
        PERSISTENT_VOLUME_CLAIM,
        obj(name, "ns", spec={"volumeName": f"disk-{name}", "accessModes": [mode]}),
    )


def stateful_set_objects(name, volumes, **spec):
    """`volumes` maps an ordinal to the label and the values that its volume requires."""
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    yield STATEFUL_SET, obj(name, "ns", spec=claims | spec)
    for ordinal, place in volumes.items():
        yield from claim_objects(f"data-{name}-{ordinal}", *place)


class Site:
    """A `TopologyCache` with the Topology "tree", the flavor "racked" and some nodes.

    `nodes` maps a path to what the node has, or to that and the other arguments of `node`.
    """

    def __init__(self, nodes=None, levels=LEVELS, gates_off=(), **flavor):
        self.settings = Settings(frameworks=("statefulset",), disabled_gates=frozenset(gates_off))
        self.cache, self.records, self.reserved = TopologyCache(self.settings), {}, {}
        self.topology(levels)
        self.flavor(**flavor)
        for path, has in (nodes or {}).items():
            has, more = has if isinstance(has, tuple) else (has, {})
            self.node(path, has, **more)

    def put(self, kind, body):
        record = kind.parse(body)
        self.cache.observe(kind, self.records.get((kind, record.meta.name)), record)
        self.records[kind, record.meta.name] = record

    def delete(self, kind, name):
        if old := self.records.pop((kind, name), None):
            self.cache.observe(kind, old, None)

    def topology(self, levels, name="tree"):
        self.put(TOPOLOGY, obj(name, spec={"levels": [{"nodeLabel": each} for each in levels]}))

    def flavor(self, name="racked", **spec):
        spec = {"nodeLabels": {"pool": "main"}, "topologyName": "tree"} | spec
        self.put(RESOURCE_FLAVOR, obj(name, spec=spec))

    def node(self, *args, **fields):
        self.put(NODE, node(*args, **fields))

    def pod(self, *args, **fields):
        self.put(POD, pod(*args, **fields))

    def claim(self, *args, **fields):
        for kind, body in claim_objects(*args, **fields):
            self.put(kind, body)

    def member(self, name, group, labels=None, **spec):
        """Add a pod of a pod group that waits for its admission."""
        labels = {names.MANAGED: "true", names.POD_GROUP_NAME: group} | (labels or {})
        gates = [{"name": names.ADMISSION_GATE}, {"name": names.TOPOLOGY_GATE}]
        self.pod(name, None, labels=labels, phase="Pending", schedulingGates=gates, **spec)

    def stateful_set(self, name, volumes, **spec):
        for kind, body in stateful_set_objects(name, volumes, **spec):
            self.put(kind, body)

    def place(self, record, flavor="racked", **options):
        return self.cache.place(
            record, demand_of(record), assignments_of(record, flavor), **options
        )

    def where(self, *pod_sets, **options):
        """Return where a pod set would go, or a list of that for several, or None if nowhere."""
        return _outcome(self.place(workload("probe", *pod_sets), **options))

    def admit(self, name, *pod_sets, flavor="racked", **fields):
        """Place a new Workload and count its slots. Return what `where` would."""
        record = workload(name, *pod_sets, **fields)
        placed = self.place(record, flavor)
        if not isinstance(placed, PlacementFailure):
            self.reserve(admitted(record, placed))
        return _outcome(placed)

    def grow(self, name, pods):
        """Raise the count of an admitted Workload's one pod set. Return what `where` would."""
        record = self.reserved[name]
        grown = [record.admission.assignments[0]._replace(count=pods)]
        placed = self.cache.place(record, demand_of(record), grown)
        if not isinstance(placed, PlacementFailure):
            self.reserve(admitted(record, placed))
        return _outcome(placed)

    def reserve(self, record):
        self.reserved[record.meta.name] = record
        self.cache.reserve(record, demand_of(record), record.admission)

    def release(self, name):
        self.reserved.pop(name, None)
        self.cache.release(f"uid-{name}")


def _outcome(placed):
    if isinstance(placed, PlacementFailure):
        return None
    return shares(placed[0]) if len(placed) == 1 else [shares(each) for each in placed]
