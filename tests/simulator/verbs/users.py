"""Steps of the people who run work.

A piece of work is all that one `submit` leads to: an object, its Workloads and its pods. Its name
gives its kind, as in `KINDS`: `lab/job1` is a Job in the namespace `lab`.
"""

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster.server import create, patch
from tests.simulator.promises import chains, needless_stops, time_limits
from tests.simulator.raw import PREFIX, at, nested
from tests.simulator.steps import verb
from tests.simulator.verbs import admins

KINDS = {
    "job": "Job",
    "elastic": "Job",
    "torch": "PyTorchJob",
    "jobs": "JobSet",
    "set": "StatefulSet",
    "lws": "LeaderWorkerSet",
    "deploy": "Deployment",
    "pod": "Pod",
    "group": "Pod",
    "bare": "Workload",
}
_TEMPLATES = {
    **dict.fromkeys(("Job", "StatefulSet", "Deployment"), ("spec", "template")),
    "PyTorchJob": ("spec", "pytorchReplicaSpecs", "Worker", "template"),
    "LeaderWorkerSet": ("spec", "leaderWorkerTemplate", "workerTemplate"),
}
_COUNTS = {
    "Job": ("spec", "parallelism"),
    "PyTorchJob": ("spec", "pytorchReplicaSpecs", "Worker", "replicas"),
}
_OPERATOR_REFUSALS = {
    "rejects": {"metadata": {"annotations": {raw.INVALID: "true"}}},
    "foreign": {"spec": {"managedBy": "example.com/elsewhere"}},
}


def sort_of(work):
    return raw.split(work)[1][:-1]


def pods_of(world, work):
    return [pod for pod in world.server.all("Pod") if raw.key(pod).startswith(work)]


def workloads_of(world, work):
    """Return the Workloads of a piece of work. An elastic Job's newest slice comes first."""
    (namespace, name), workloads = raw.split(work), world.server.all("Workload")
    found = [w for w in workloads if name in raw.name(w) and raw.namespace(w) == namespace]
    return found[::-1] if sort_of(work) == "elastic" else found


def objects_of(world, work):
    if sort_of(work) == "group":
        return pods_of(world, work)
    found = world.server.get(KINDS[sort_of(work)], work)
    return [found] if found else []


def template_path(obj):
    return _TEMPLATES.get(obj["kind"])


def nth(objects, index):
    """Return a list of the one object at `index`, counting round, or an empty list."""
    return [objects[index % len(objects)]] if objects else []


def _edit(world, work, path, value):
    for obj in objects_of(world, work):
        world.do(patch(obj, nested(path, value)))


# Making work


@verb
def submit(world, work, queue, pods=1, cpu=1, priority=None, limit=None, place=None, **more):
    labels = {raw.QUEUE: queue, PREFIX + "priority-class": priority}
    labels[PREFIX + "max-exec-time-seconds"] = limit and str(limit)
    level = "true" if place == "unconstrained" else raw.RACK
    request = {f"{PREFIX}podset-{place}-topology": level} if place else {}
    namespace, name = raw.split(work)
    template = builders.template(cpu, {"app": name}, request)
    _add_devices(template, *(more.pop(each, None) for each in ("gpus", "cards", "claims")))
    if grace := more.pop("grace", None):
        template["spec"][raw.GRACE] = grace
    refusal = _OPERATOR_REFUSALS.get(more.pop("operator", None), {})
    for obj in _BUILDERS[sort_of(work)](name, pods, template, **more):
        obj["metadata"]["namespace"] = namespace
        if obj["kind"] == "Workload":
            obj["spec"] |= {"queueName": queue, "priority": 10 if priority == "high" else 0}
            if priority == "fixed":
                ref = {"group": PREFIX.rstrip("/"), "kind": "WorkloadPriorityClass"}
                obj["spec"]["priorityClassRef"] = ref | {"name": priority}
            if limit and sort_of(work) == "bare":
                obj["spec"]["maximumExecutionTimeSeconds"] = limit
        else:
            obj = raw.patched(raw.patched(obj, refusal), {"metadata": {"labels": labels}})
        if world.do(create(obj)):
            world.manifests[obj["kind"], raw.key(obj)] = obj


def _add_devices(template, gpus, cards, claims):
    """`claims` names claim templates, as in `gear,tool`."""
    resources = template["spec"]["containers"][0]["resources"]
    if limits := {name: str(n) for name, n in ((raw.GPU, gpus), (raw.CARD, cards)) if n}:
        resources["requests"] |= limits
        resources["limits"] = limits
    if claims:
        entries = [{"name": name, "resourceClaimTemplateName": name} for name in claims.split(",")]
        template["spec"]["resourceClaims"] = entries


def _job(work, pods, template, completions=4, least=None, prebuilt=None):
    template["spec"]["restartPolicy"] = "Never"
    annotations = least and {PREFIX + "job-min-parallelism": str(least)}
    fields = {"annotations": annotations, "completions": completions, "backoffLimit": 1}
    if prebuilt:
        pod_set = {"name": "main", "count": min(pods, completions), "template": template}
        yield builders.workload(f"prebuilt-{work}", podSets=[pod_set])
        fields["labels"] = {raw.PREBUILT: f"prebuilt-{work}"}
    yield builders.job(work, pods=pods, pod=template, **fields)


def _elastic(work, pods, template, completions=20):
    for job in _job(work, pods, template, completions):
        yield raw.patched(job, {"metadata": {"annotations": {raw.ELASTIC: "true"}}})


def _torch(work, pods, template):
    job = builders.pytorchjob(work, pods=pods, pod=template)
    roles = job["spec"]["pytorchReplicaSpecs"]
    job["spec"]["pytorchReplicaSpecs"] = {"Master": {"replicas": 1, "template": template}} | roles
    yield job


def _jobs(work, pods, template, restarts=None):
    template["spec"]["restartPolicy"] = "Never"
    job = {"parallelism": 1, "completions": 1, "backoffLimit": 0, "template": template}
    spec = {"replicatedJobs": [{"name": "w", "replicas": pods, "template": {"spec": job}}]}
    spec |= {"failurePolicy": {"maxRestarts": restarts}} if restarts else {}
    yield builders.queued("jobset.x-k8s.io/v1alpha2", "JobSet", work, None, **spec)


def _replicated(kind, work, pods, template, **spec):
    spec |= {"replicas": pods, "selector": {"matchLabels": {"app": work}}, "template": template}
    yield builders.queued("apps/v1", kind, work, None, **spec)


def _set(work, pods, template, start="Parallel"):
    return _replicated("StatefulSet", work, pods, template, podManagementPolicy=start)


def _deploy(work, pods, template):
    return _replicated("Deployment", work, pods, template)


def _lws(work, pods, template, leader=None, restart="None"):
    group = {"size": 2, "workerTemplate": template, "restartPolicy": restart}
    group |= {"leaderTemplate": template} if leader else {}
    spec = {"replicas": min(pods, 2), "leaderWorkerTemplate": group}
    yield builders.queued("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", work, None, **spec)


def _pod(work, pods, template):
    yield raw.patched(builders.obj("v1", "Pod", work, raw.NAMESPACE), template)


def _group(work, pods, template, first=0, only=None):
    """Yield the pods of a group. `first` and `only` select late members or replacements."""
    marks = {
        "labels": {raw.GROUP: work},
        "annotations": {PREFIX + "pod-group-total-count": str(pods)},
    }
    for index in range(first, first + (only or pods)):
        yield from _pod(f"{work}-{index}", 1, raw.patched(template, {"metadata": marks}))


def _bare(work, pods, template):
    pod_set = {"name": "main", "count": pods, "template": template | {"metadata": {}}}
    yield builders.workload(work, podSets=[pod_set])


_BUILDERS = {
    "job": _job,
    "elastic": _elastic,
    "torch": _torch,
    "jobs": _jobs,
    "set": _set,
    "lws": _lws,
    "deploy": _deploy,
    "pod": _pod,
    "group": _group,
    "bare": _bare,
}


# Changing it


@verb
def scale(world, work, count):
    _edit(world, work, _COUNTS.get(KINDS[sort_of(work)], ("spec", "replicas")), count)


@verb
def edit(world, work, cpu=None, image=None, tolerate=None):
    for obj in objects_of(world, work):
        path = (*template_path(obj), "spec")
        resources = {"requests": {"cpu": str(cpu)}}
        change = {"resources": resources} if cpu else {"image": f"sleep:{image}"} if image else {}
        spec = {"containers": [raw.patched(at(obj, *path)["containers"][0], change)]}
        if tolerate:
            others = [t for t in at(obj, *path, "tolerations") or () if t["key"] != tolerate]
            spec = {"tolerations": [*others, {"key": tolerate, "operator": "Exists"}]}
        world.do(patch(obj, nested(path, spec)))


@verb
def reapply(world, work):
    """Send the manifest again as a merge patch, which replaces every list in it."""
    for obj in objects_of(world, work):
        if manifest := world.manifests.get((obj["kind"], raw.key(obj))):
            is_as_written = not (world.outage or world.promises.lineage.is_edited(obj))
            if world.do(patch(obj, manifest)) and is_as_written:
                needless_stops.check_reapplied(obj, world.server.by_uid[raw.uid(obj)])


@verb
def relabel(world, work, label, value):
    _edit(world, work, ("metadata", "labels", PREFIX + label), str(value))


@verb
def suspend(world, work, state="on"):
    _edit(world, work, raw.suspend_path(KINDS[sort_of(work)]), state == "on")


@verb
def pause(world, work, state="on"):
    _edit(world, work, ("metadata", "annotations", raw.PAUSED), "true" if state == "on" else None)


@verb
def extend(world, work, seconds):
    """Raise the time limit by so many seconds, if there is one. It may be a default."""
    stored = [time_limits.stored_limit(each) for each in workloads_of(world, work)]
    for obj in objects_of(world, work):
        if (limit := raw.label(obj, raw.TIME_LIMIT) or str(next(iter(stored), ""))).isdecimal():
            longer = str(int(limit) + seconds)
            world.do(patch(obj, {"metadata": {"labels": {raw.TIME_LIMIT: longer}}}))


@verb
def extend_workloads(world, work, seconds):
    """As an admin, ask for so many more seconds by the annotation of the work's Workloads."""
    for workload in workloads_of(world, work):
        if limit := time_limits.stored_limit(workload):
            annotations = {time_limits.EXTENDED: str(limit + seconds)}
            world.do(patch(workload, {"metadata": {"annotations": annotations}}))


@verb
def resume_work(world, work):
    """Undo the stops that the work says it has, as `pykueue resume` does without Workloads."""
    for obj in objects_of(world, work):
        stops = raw.annotation(obj, raw.RESUMABLE)
        if stops and world.do(patch(obj, {"metadata": {"annotations": {raw.RESUME: stops}}})):
            world.promises.resumes.resumed(workloads_of(world, work))


@verb
def delete(world, work, how="Background"):
    for obj in objects_of(world, work):
        admins.delete(world, obj, how)


# Its Workloads


@verb
def deactivate(world, work, index=0):
    for workload in nth(workloads_of(world, work), index):
        _set_active(world, workload, False)


@verb
def reactivate(world, work, index=None):
    workloads = workloads_of(world, work)
    for workload in workloads if index is None else nth(workloads, index):
        _set_active(world, workload, True)


def _set_active(world, workload, active):
    if world.do(patch(workload, {"spec": {"active": active}})) and not world.outage:
        world.promises.resumes.overridden(workload)
        if not active:
            chains.check_deactivated_slice(workload)


@verb
def delete_workload(world, work, index=0, how="Background"):
    for workload in nth(workloads_of(world, work), index):
        admins.delete(world, workload, how)


@verb
def finish_workload(world, work, index=0):
    for workload in nth(workloads_of(world, work), index):
        conditions = world.controllers["kubelet"].with_conditions(workload, {"Finished": True})
        world.do(patch(workload, {"status": {"conditions": conditions}}, "status"))


@verb
def copy_workload(world, work, index=0):
    for workload in nth(workloads_of(world, work), index):
        copy = builders.workload(f"copy-{raw.split(work)[1]}", **workload["spec"])
        copy["metadata"]["namespace"] = raw.namespace(workload)
        copy["metadata"] |= {"ownerReferences": raw.owners(workload)}
        if raw.owners(workload):
            world.do(create(copy))


@verb
def verdict(world, work, state, index=0, delay=None):
    """Set the state of a Workload's admission check."""
    controller = world.controllers["check-controller"]
    for workload in nth(workloads_of(world, work), index):
        if controller.check_of(workload):
            fields = {"requeueAfterSeconds": delay} if delay else {}
            world.do(controller.set_state(workload, state, **fields))


# Its pods


@verb
def delete_pod(world, work, index=0, how="Background"):
    for pod in nth(pods_of(world, work), index):
        admins.delete(world, pod, how)


@verb
def end_pod(world, work, phase, index=0):
    running = [pod for pod in pods_of(world, work) if pod["status"]["phase"] == "Running"]
    for pod in nth(running, index):
        conditions = world.controllers["kubelet"].with_conditions(pod, {"Ready": False})
        world.do(patch(pod, {"status": {"phase": phase, "conditions": conditions}}, "status"))


@verb
def probe_pod(world, work, state, index=0):
    """Make a pod's readiness probe fail from now on, or pass again."""
    for pod in nth(pods_of(world, work), index):
        world.do(patch(pod, {"metadata": {"annotations": {raw.PROBE: state}}}))


@verb
def ungate_pod(world, work, index=0):
    for pod in nth([pod for pod in pods_of(world, work) if raw.gates(pod)], index):
        world.do(patch(pod, {"spec": {"schedulingGates": None}}))
