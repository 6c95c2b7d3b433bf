"""Stored objects of every kind that a snapshot can contain, with all that users put into them."""

import json
from functools import cache
from pathlib import Path

import orjson

from pykueue.api.job_kinds import parse_declarations
from pykueue.api.manifests import read_manifests
from pykueue.api.objects import merged
from pykueue.api.validation.pod_template import structs
from pykueue.integrations.registry import built_in_frameworks
from pykueue.planning.core_schemas import LAST_APPLIED
from tests import builders as b
from tests.engine.harness import Cluster
from tests.integrations.kinds import test_kinds as kinds
from tests.planning.helpers import acknowledge_stops, dump

ROOT = Path(__file__).parents[2]
NOON = "2027-01-15T08:00:00Z"
FAILURE = "password hunter2 was refused"
SCALARS = {"string": "x", "boolean": True, "time": NOON, "quantity": "1", "object": {"a": "x"}}
[SWEEP] = read_manifests((ROOT / "config/samples/job-kind.yaml").read_bytes(), "sample")
SWEEP["status"]["failed"] = {"field": "status.error"}


def with_every_field(type_):
    """Return a value of a type of pod_types.json in which every field is set."""
    if type_.startswith("[]"):
        return [with_every_field(type_[2:])]
    if type_.startswith("{}"):
        return {"key": with_every_field(type_[2:])}
    if struct := structs().get(type_):
        return {name: with_every_field(each) for name, each in struct.fields.items()}
    return SCALARS.get(type_, 1)


def named(name, job):
    return merged(job, {"metadata": {"name": name}})


def sweep(name):
    trial = {"name": "fit", "replicas": 2, "template": b.template(), "path": "s3://x"}
    spec = {"driver": b.template(), "trials": [trial], "accountName": "x", "field": "x"}
    return b.queued("example.com/v1", "Sweep", name, "main", **spec)


def wrapper():
    job = kinds.appwrapper()
    secret = b.obj("v1", "Secret", "s", stringData={"name": "x"})
    component = job["spec"]["components"][0]
    component["podSets"][0]["annotations"] = {
        "workload.codeflare.dev.appwrapper/tas-pod-index-label": "rank"
    }
    component["template"]["spec"]["beside"] = secret
    return job


def volume_objects():
    rule = {"key": "zone", "operator": "In", "values": ["a"]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    csi = {"driver": "d", "volumeHandle": "h", "volumeAttributes": {"path": "x", "userName": "x"}}
    flex = {"driver": "d", "options": {"path": "x", "accountName": "x"}}
    spec = {"nodeAffinity": affinity, "csi": csi, "flexVolume": flex, "mountOptions": ["x"]}
    spec |= {"nfs": {"server": "x", "path": "x"}}
    claim = {"volumeName": "disk", "storageClassName": "x"}
    return [
        b.obj("v1", "PersistentVolume", "disk", spec=spec, status={"message": "x", "reason": "x"}),
        b.obj("v1", "PersistentVolumeClaim", "data", b.NAMESPACE, spec=claim),
    ]


def other_objects():
    ready = {"type": "Ready", "status": "True", "reason": "x", "message": "x"}
    node_status = {"allocatable": {"cpu": "8"}, "conditions": [ready], "addresses": [{"type": "x"}]}
    taints = [{"key": "gpu", "value": "x", "effect": "NoSchedule"}]
    limits = [{"type": "Container", "defaultRequest": {"memory": "1Mi"}}]
    ended = {"name": "main", "state": {"terminated": {"reason": "x", "message": "x"}}}
    pod_status = {"phase": "Failed", "message": "x", "reason": "x", "containerStatuses": [ended]}
    pod = b.obj("v1", "Pod", "full", b.NAMESPACE, spec=with_every_field("PodSpec"))
    parameters = {"apiGroup": "x", "kind": "x", "name": "x"}
    return [
        b.obj("v1", "Node", "n", spec={"taints": taints, "providerID": "x"}, status=node_status),
        b.obj("v1", "LimitRange", "least", b.NAMESPACE, spec={"limits": limits}),
        b.obj("node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": "1"}}),
        b.obj("scheduling.k8s.io/v1", "PriorityClass", "usual", value=1, description="x"),
        b.priority_class("high", 9) | {"description": "x"},
        merged(b.admission_check("budget"), {"spec": {"parameters": parameters}}),
        pod | {"status": pod_status | {"conditions": [ready]}},
        *volume_objects(),
    ]


def answer(cluster, name, state):
    """Create a job in the queue with a check, and answer that check with a state."""
    workload = cluster.workload_of(cluster.create(b.job(name, "checked")))
    update = {"name": "main", "annotations": {"token": FAILURE}, "nodeSelector": {"a": "b"}}
    check = {"name": "budget", "state": state, "message": FAILURE, "podSetUpdates": [update]}
    cluster.patch(workload, {"status": {"admissionChecks": [check | {"lastTransitionTime": NOON}]}})


@cache
def busy_cluster():
    """Return a cluster with jobs of every kind and state. Tests share it, so do not change it."""
    declared = parse_declarations([SWEEP], "sample")
    cluster = Cluster(frameworks=tuple(built_in_frameworks()), job_kinds=declared)
    cluster.create(*other_objects(), webhooks=False)
    plenty = {"default": {"cpu": 100, "memory": "99Gi"}}
    cluster.queue(quotas=plenty, cohortName="all")
    checks = {"admissionChecks": [{"name": "budget"}]}
    cluster.queue("checked", quotas=plenty, admissionChecksStrategy=checks)
    little = {"default": {"cpu": 1, "memory": "1Gi"}}
    cluster.queue("small", quotas=little, preemption={"withinClusterQueue": "LowerPriority"})
    ray = merged(kinds.raycluster(), {"metadata": {"annotations": {"ray.io/ft-enabled": "true"}}})
    applied = b.job("applied", pod=b.template(volumes=[with_every_field("Volume")]))
    applied["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(applied), b.PREFIX + "x": "x"}
    cluster.create(
        *(named(f"j{n}", job) for n, (job, _) in enumerate(kinds.POD_SETS.values())),
        named("tolerant", ray),
        named("guest", kinds.rayjob(rayClusterSpec=None, clusterSelector={"a": "b"})),
        wrapper(),
        applied,
        sweep("runs"),
        b.job("resting", annotations={"pykueue/paused": "true"}),
        b.job("huge", pods=50, queue="small"),
        b.job("victim", "small"),
    )
    cluster.create(b.job("urgent", "small", labels={b.PREFIX + "priority-class": "high"}))
    failed = {"type": "Failed", "status": "True", "reason": "x", "message": FAILURE}
    cluster.patch(cluster.create(b.job("failed")), {"status": {"conditions": [failed]}})
    cluster.patch(cluster.create(sweep("failed")), {"status": {"error": FAILURE}})
    cluster.patch(cluster.create(sweep("done")), {"status": {"phase": "Done", "message": FAILURE}})
    for state in ("Pending", "Ready", "Retry", "Rejected"):
        answer(cluster, state.lower(), state)
    acknowledge_stops(cluster)
    return cluster


def busy():
    return [SWEEP, *dump(busy_cluster())]


def from_kueue():
    """Return the objects of a cluster that Kueue ran, as a real API server stored them."""
    return orjson.loads((ROOT / "tests/integrations/pods/takeover.json").read_bytes())["items"]


def paths_in(value, path=()):
    """Yield the path to every value within a value."""
    entries = value.items() if isinstance(value, dict) else ()
    for step, each in enumerate(value) if isinstance(value, list) else entries:
        yield (*path, step)
        yield from paths_in(each, (*path, step))


def parent_of(obj, path):
    """Return the list or object that contains the value at a path."""
    for step in path[:-1]:
        obj = obj[step]
    return obj
