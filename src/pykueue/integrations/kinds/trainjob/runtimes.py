"""The two kinds of runtime, and the JobSet that Trainer makes of one for a TrainJob.

Trainer's plugins also add variables, ports and volumes. Those cost nothing, and Kueue leaves them
out of its Workloads too. It can take a running job back only if its containers agree with ours.
"""

from functools import reduce
from typing import Any

from pykueue.api.kinds import Kind
from pykueue.api.objects import Key, Obj, dig, merged, without_blanks
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.integrations.kinds.declared import count_at, value_at
from pykueue.integrations.kinds.kind import MalformedJob
from pykueue.integrations.kinds.trainjob import patches
from pykueue.integrations.kinds.trainjob.strategic_merge import strategically_merged
from pykueue.integrations.templates import unique_env

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"
REFERENCE = "spec.runtimeRef"

_STEP = f"{GROUP}/trainjob-ancestor-step"
_TRAINER = "trainer"
_NODE = "node"  # the name of the trainer's container, and of the stage with MPI's workers
# The steps that fetch data. Each has a container of its own name, and a field of `initializer`.
_INITIALIZERS = {"dataset-initializer": "dataset", "model-initializer": "model"}
OLDER_OVERRIDES = "podTemplateOverrides", "podSpecOverrides"

NEEDS_PATCHES = "a queued TrainJob needs spec.runtimePatches, which Trainer has from version 2.2"


def _parse_runtime(obj: Obj) -> Unstructured:
    return Unstructured(Meta.parse(obj, bare=True), {"spec": obj.get("spec")})


TRAINING_RUNTIME = Kind(
    GROUP, VERSION, "TrainingRuntime", "trainingruntimes", namespaced=True, parse=_parse_runtime
)
CLUSTER_TRAINING_RUNTIME = Kind(
    GROUP,
    VERSION,
    "ClusterTrainingRuntime",
    "clustertrainingruntimes",
    namespaced=False,
    parse=_parse_runtime,
)
RUNTIME_KINDS = TRAINING_RUNTIME, CLUSTER_TRAINING_RUNTIME


def runtime_of(job: Obj, namespace: str) -> tuple[Kind[Unstructured], Key]:
    """Return the kind and the key of the runtime that a job names. Raises MalformedJob."""
    group = value_at(job, f"{REFERENCE}.apiGroup") or GROUP
    named = value_at(job, f"{REFERENCE}.kind") or CLUSTER_TRAINING_RUNTIME.name
    name = value_at(job, f"{REFERENCE}.name")
    if not name or not isinstance(name, str):
        raise MalformedJob(f"{REFERENCE}.name", "must be the name of a runtime")
    for kind in RUNTIME_KINDS:
        if (group, named) == (kind.group, kind.name):
            return kind, (namespace if kind.namespaced else "", name)
    message = f"must name a TrainingRuntime or a ClusterTrainingRuntime of {GROUP}"
    raise MalformedJob(REFERENCE, f"{message}, since the pods of no other can be counted")


def require_readable(job: Obj) -> None:
    """Raise MalformedJob for a fault in the fields of a job that change its runtime."""
    for field in OLDER_OVERRIDES:
        if value_at(job, f"spec.{field}"):
            raise MalformedJob(f"spec.{field}", f"is not supported: {NEEDS_PATCHES}")
    if not isinstance(value_at(job, "spec.runtimePatches") or [], list):
        raise MalformedJob("spec.runtimePatches", "must be a list")
    count_at(job, "spec.trainer.numNodes")


class PatchedRuntime:
    """A runtime with the patches of one TrainJob, apart from the one that carries an admission."""

    def __init__(self, runtime: Obj, job: Obj) -> None:
        self._job, self._trainer = job, dig(job, "spec", "trainer") or {}
        self._policy = dig(runtime, "spec", "mlPolicy")
        self._spec = dig(runtime, "spec", "template", "spec") or {}
        self._stages = [self._patched(stage) for stage in self._spec.get("replicatedJobs") or ()]
        self._launcher_is_node = bool(dig(self._policy, "mpi", "runLauncherAsNode"))
        self._trainers = [stage["name"] for stage in self._stages if _step(stage) == _TRAINER]

    def _patched(self, stage: Obj) -> Obj:
        changes = patches.others_patches(self._job, stage["name"])
        template = reduce(strategically_merged, changes, stage.get("template") or {})
        return stage | {"template": template}

    def jobset(self, *, merges_resources: bool = False) -> Obj:
        """Return the JobSet for the job.

        `resourcesPerNode` replaces a container's resources in Trainer 2.2. From 2.3 it is merged
        into them, which `merges_resources` asks for.
        """
        stages = [self._stage(stage, merges_resources) for stage in self._stages]
        return {"spec": self._spec | {"replicatedJobs": stages}}

    def own_count(self, stage: str) -> int | None:
        """Return how many pods each Job of a stage has, if the TrainJob's `numNodes` says so."""
        nodes: int | None = self._trainer.get("numNodes")
        if dig(self._policy, "mpi") is None:
            return nodes if [stage] == self._trainers[:1] else None
        if nodes is None or stage != _NODE:
            return None
        return max(nodes - 1, 1) if self._launcher_is_node else nodes

    def with_own_resources(self, stage: str, template: Obj, *, merges: bool) -> Obj:
        """Return a stage's pod template with the TrainJob's `resourcesPerNode`, if it gets them."""
        given = self._trainer.get("resourcesPerNode") or {}
        own = {part: given[part] for part in ("limits", "requests") if given.get(part) is not None}
        if not (own and self._runs_training(stage)) or (merges and self._policy is None):
            return template
        container = _container(template, _NODE)
        resources = merged(container.get("resources") or {}, own) if merges else own
        return _with_fields(template, _NODE, resources=resources)

    def _runs_training(self, stage: str) -> bool:
        return stage in self._trainers or (self._launcher_is_node and stage == _NODE)

    def _stage(self, stage: Obj, merges_resources: bool) -> Obj:
        name, step, job = stage["name"], _step(stage), stage["template"].get("spec") or {}
        count = self.own_count(name)
        if count is None and step == _TRAINER and self._policy is not None:
            count = count_at(self._policy, "numNodes", "spec.mlPolicy.")
        elif count is None:
            count = count_at(job, "parallelism", f"job[{name}].")
        template = self._with_programs(name, step, patches.pod_template(stage["template"]))
        template = self.with_own_resources(name, template, merges=merges_resources)
        # Trainer leaves out a 0, and JobSet's default for what is left out is 1.
        replicas = 1 if step in (_TRAINER, *_INITIALIZERS) else stage.get("replicas") or 1
        job = job | {"parallelism": count, "completions": count, "template": template}
        return stage | {"replicas": replicas, "template": stage["template"] | {"spec": job}}

    def _with_programs(self, stage: str, step: str | None, template: Obj) -> Obj:
        """Return a pod template with the TrainJob's image, command and variables."""
        trainer = self._trainer
        if step == _TRAINER:
            given = {field: trainer.get(field) for field in ("image", "command", "args")}
            template = _with_fields(template, _NODE, **without_blanks(given))
        if self._runs_training(stage):
            template = _with_env(template, _NODE, trainer.get("env") or [])
        if step in _INITIALIZERS:
            source = dig(self._job, "spec", "initializer", _INITIALIZERS[step]) or {}
            uri, secret = source.get("storageUri"), source.get("secretRef")
            storage = [] if uri is None else [{"name": "STORAGE_URI", "value": uri}]
            template = _with_env(template, step, [*storage, *(source.get("env") or ())])
            if secret:
                sources = [
                    *(_container(template, step).get("envFrom") or ()),
                    {"secretRef": secret},
                ]
                template = _with_fields(template, step, envFrom=sources)
        return template


def _step(stage: Obj) -> str | None:
    step: str | None = dig(stage, "template", "metadata", "labels", _STEP)
    return step


def _container(template: Obj, name: str) -> Obj:
    containers = dig(template, "spec", "containers") or ()
    return next((each for each in containers if each.get("name") == name), {})


def _with_fields(template: Obj, container: str, **fields: Any) -> Obj:
    """Return a pod template in which one container, if it is there, has these fields."""
    containers = [
        each | fields if each.get("name") == container else each
        for each in dig(template, "spec", "containers") or ()
    ]
    return merged(template, {"spec": {"containers": containers}})


def _with_env(template: Obj, container: str, variables: list[Obj]) -> Obj:
    env = unique_env([*(_container(template, container).get("env") or ()), *variables])
    return _with_fields(template, container, env=env) if variables else template
