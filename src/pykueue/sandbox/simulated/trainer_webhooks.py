"""Plays the webhooks of Trainer and JobSet, as far as they decide what a queue may write."""

from collections.abc import Iterator
from functools import partial

from pykueue.api.objects import Obj, clone, dig, ensure
from pykueue.sandbox.client import JOBSET, TRAINER, Client, now, ref
from pykueue.sandbox.simulated.informer import key
from pykueue.sandbox.simulated.jobset import MUTABLE_LISTS, MUTABLE_MAPS
from pykueue.sandbox.simulated.trainer import patched_jobs, runtime_of
from pykueue.sandbox.simulated.webhooks import WebhookServer, setting, verdict

_NAME = "sandbox.trainer.kubeflow.org"


def register(kube: Client, server: WebhookServer) -> None:
    of_jobs = TRAINER, "trainjobs", "CREATE", "UPDATE"
    mutating = [server.hook("defaulter.trainjob.trainer.kubeflow.org", _stamp, *of_jobs)]
    validating = [
        server.hook("validator.trainjob.trainer.kubeflow.org", partial(_judge, kube), *of_jobs),
        server.hook("vjobset.jobset.x-k8s.io", _judge_jobset, JOBSET, "jobsets", "UPDATE"),
    ]
    kube.create(ref("MutatingWebhookConfiguration", _NAME) | {"webhooks": mutating})
    kube.create(ref("ValidatingWebhookConfiguration", _NAME) | {"webhooks": validating})


def _patches(job: Obj | None) -> list[Obj]:
    return dig(job, "spec", "runtimePatches") or []


def _stamp(request: Obj) -> Obj:
    """Give each entry of `runtimePatches` the time of its last change."""
    earlier = _patches(request["oldObject"])

    def stamped(patch: Obj) -> Obj:
        same = (each for each in earlier if each | {"time": None} == patch | {"time": None})
        return next(same, patch | {"time": now()})

    patches = [stamped(patch) for patch in _patches(request["object"])]
    return setting("/spec/runtimePatches", patches) if patches else {"allowed": True}


def _judge(kube: Client, request: Obj) -> Obj:
    job = request["object"]
    namespace, name = key(job)
    runtime, jobset = kube.find(runtime_of(job)), kube.find(ref("JobSet", name, namespace))
    return verdict(train_job_faults(job, request["oldObject"], runtime, jobset))


def train_job_faults(
    job: Obj, old: Obj | None, runtime: Obj | None, jobset: Obj | None
) -> Iterator[str]:
    """Yield the reasons why Trainer refuses a TrainJob. `old` is None on creation."""
    if runtime is None:
        named = job["spec"]["runtimeRef"]
        yield f"spec.runtimeRef: {named['kind']} {named['name']!r} does not exist: create it first"
        return
    known = {each["name"] for each in runtime["spec"]["template"]["spec"]["replicatedJobs"]}
    for name in (each["name"] for patch in _patches(job) for each in patched_jobs(patch)):
        if name not in known:
            yield f"spec.runtimePatches: the runtime has no replicated job {name!r}"
    if old is None or _patches(job) == _patches(old):
        return
    if not (job["spec"]["suspend"] or old["spec"]["suspend"]):
        yield "spec.runtimePatches: may change only if the TrainJob is or becomes suspended"
        return
    for count in dig(jobset, "status", "replicatedJobsStatus") or ():
        if count["active"]:
            yield f"spec.runtimePatches: may not change while the job {count['name']!r} is active"


def _judge_jobset(request: Obj) -> Obj:
    new, old = request["object"]["spec"], request["oldObject"]["spec"]
    suspended = new["suspend"] or old["suspend"]
    same = _fixed(new, suspended=suspended) == _fixed(old, suspended=suspended)
    message = "only the pods' metadata and placement may change, and only while it is suspended"
    return verdict(() if same else [f"spec.replicatedJobs: {message}"])


def _fixed(spec: Obj, *, suspended: bool) -> list[Obj]:
    """Return what may not change of a JobSet's replicated jobs."""
    jobs: list[Obj] = clone(spec)["replicatedJobs"]
    for each in jobs if suspended else ():
        for part, field in MUTABLE_MAPS + MUTABLE_LISTS:
            ensure(each, "template", "spec", "template", part).pop(field, None)
    return jobs
