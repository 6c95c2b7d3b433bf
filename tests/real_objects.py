"""Objects as a real API server sends them: with defaults, UUIDs, `managedFields` and status.

Each function takes the number of a run, and no two runs have the same template.
"""

import base64
import random
import uuid

import orjson

from pykueue.api.objects import clone, merged
from pykueue.api.times import format_time
from tests import builders
from tests.real_size import real_template

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_CONTAINER_DEFAULTS = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "imagePullPolicy": "IfNotPresent",
}
_POD_DEFAULTS = {
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "securityContext": {},
    "schedulerName": "default-scheduler",
}
_JOB_DEFAULTS = {
    "backoffLimit": 6,
    "completionMode": "NonIndexed",
    "manualSelector": False,
    "podReplacementPolicy": "TerminatingOrFailed",
}


def random_template(run):
    """Return a template of 7 KiB that hardly compresses, since nearly all of it is one key."""
    template = builders.template(restartPolicy="Never")
    key = base64.b85encode(random.Random(run).randbytes(5600)).decode()
    template["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": key}]
    return template


def uid_of(*names):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, repr(names)))


def applied_job(run, queue="main", template=real_template):
    """Return a Job of one pod, as it is stored after `kubectl apply`."""
    name, uid = f"training-sweep-{run}", uid_of("job", run)
    job = _applied(builders.job(name, queue, pod=template(run), completions=1), uid)
    selector = {"batch.kubernetes.io/controller-uid": uid}
    labels = selector | {"batch.kubernetes.io/job-name": name}
    labels |= {"controller-uid": uid, "job-name": name}
    spec = _JOB_DEFAULTS | {"selector": {"matchLabels": selector}, "suspend": bool(queue)}
    job = merged(job, {"spec": spec | {"template": {"metadata": {"labels": labels}}}})
    job["metadata"].setdefault("labels", labels)
    return job


def completed_status(now):
    """Return the status of a Job whose pod has succeeded."""
    reason = {"reason": "CompletionsReached", "message": "Reached expected number of pods"}
    conditions = [
        _condition("Suspended", "False", now, reason="JobResumed", message="Job resumed"),
        *(_condition(each, "True", now, **reason) for each in ("SuccessCriteriaMet", "Complete")),
    ]
    times = {"startTime": format_time(now - 60), "completionTime": format_time(now)}
    counts = {"succeeded": 1, "terminating": 0, "uncountedTerminatedPods": {}, "ready": 0}
    return {"conditions": conditions} | times | counts


def pod_of(job, phase, now):
    """Return a Job's pod on a node. `phase` is Running or Succeeded."""
    meta, template = job["metadata"], clone(job["spec"]["template"])
    uid, spec = uid_of("pod", meta["uid"]), template["spec"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
    metadata = template["metadata"] | {
        "name": f"{meta['name']}-{uid[:5]}",
        "generateName": f"{meta['name']}-",
        "namespace": meta["namespace"],
        "uid": uid,
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    token = {"name": f"kube-api-access-{uid[-5:]}"}
    source = {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}
    spec["volumes"] = [*spec.get("volumes", ()), token | {"projected": {"sources": [source]}}]
    for container in _containers(spec):
        mount = token | {"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
        container["volumeMounts"] = [*container.get("volumeMounts", ()), mount]
    spec |= {"nodeName": f"node-{uid[:2]}", "serviceAccountName": "default", "priority": 0}
    spec["tolerations"] = [
        {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "tolerationSeconds": 300}
        for taint in ("not-ready", "unreachable")
    ]
    ready = str(phase == "Running")
    conditions = [
        *(_condition(each, "True", now - 60) for each in ("Initialized", "PodScheduled")),
        *(_condition(each, ready, now) for each in ("PodReadyToStartContainers", "Ready")),
        _condition("ContainersReady", ready, now),
    ]
    containers = [
        {"name": each["name"], "image": each["image"], "restartCount": 0}
        | {"containerID": f"containerd://{uid_of(uid, each['name'])}"}
        for each in _containers(spec)
    ]
    status = {"phase": phase, "conditions": conditions, "containerStatuses": containers}
    status["startTime"] = format_time(now - 60)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def applied_serving_object(kind, run):
    """Return a Deployment or a StatefulSet in no queue, as it is stored after `kubectl apply`."""
    labels = {"app": f"server-{run}"}
    template = merged(real_template(run), {"metadata": {"labels": labels}})
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    manifest = builders.queued("apps/v1", kind, f"server-{run}", None, labels, **spec)
    status = {"observedGeneration": 1, "replicas": 2, "readyReplicas": 2}
    return _applied(manifest, uid_of(kind, run)) | {"status": status}


def labelled_node(run):
    """Return a node with 100 labels, as node feature discovery leaves one."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.F{i}": "true" for i in range(97)}
    labels |= {"kubernetes.io/hostname": f"node-{run}", "rack": f"rack-{run // 20}"}
    labels["topology.kubernetes.io/zone"] = f"zone-{run % 3}"
    allocatable = {"cpu": "96", "memory": f"{1056700000 + run}Ki", "pods": "110"}
    status = {"allocatable": allocatable, "conditions": [_condition("Ready", "True", run)]}
    node = builders.obj("v1", "Node", f"node-{run}", labels=labels, status=status)
    return merged(node, {"metadata": {"uid": uid_of("node", run)}})


def as_sent(obj):
    """Return an object's JSON with `managedFields`. A custom resource has its keys sorted."""
    fields = _field_set({"metadata": obj["metadata"], "spec": obj.get("spec")})
    entry = {"manager": "kubectl", "operation": "Update", "fieldsV1": fields}
    obj = obj | {"metadata": obj["metadata"] | {"managedFields": [entry]}}
    return orjson.dumps(obj, option=orjson.OPT_SORT_KEYS if "." in obj["apiVersion"] else None)


def _applied(manifest, uid):
    annotations = {LAST_APPLIED: orjson.dumps(manifest).decode()}
    obj = clone(merged(manifest, {"metadata": {"uid": uid, "annotations": annotations}}))
    spec = obj["spec"]["template"]["spec"]
    spec.update(_POD_DEFAULTS)
    for container in _containers(spec):
        container.update({"resources": container.get("resources", {})} | _CONTAINER_DEFAULTS)
    return obj


def _containers(spec):
    return [*spec.get("initContainers", ()), *spec["containers"]]


def _condition(kind, status, now, **more):
    return {"type": kind, "status": status, "lastTransitionTime": format_time(now)} | more


def _field_set(value):
    if isinstance(value, dict):
        return {f"f:{field}": _field_set(each) for field, each in value.items()}
    named = (each for each in value if "name" in each) if isinstance(value, list) else ()
    return {f'k:{{"name":"{e["name"]}"}}': _field_set(e) for e in named if isinstance(e, dict)}
