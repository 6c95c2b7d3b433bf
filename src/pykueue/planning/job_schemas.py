"""The fields that queueing reads of the kinds of job that other operators define.

A JobKind declaration names the paths that are read, so most of a schema is derived from it. An
AppWrapper's schema depends on the object, which says itself where its pod templates are.
"""

import re
from collections.abc import Sequence
from functools import cache, reduce
from importlib import resources
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pykueue.api.job_kinds import JobKindDeclaration, PodSetRule, load_declarations
from pykueue.api.objects import Obj
from pykueue.integrations.kinds.declared import value_at
from pykueue.integrations.kinds.ray_service import INITIALIZING_TIMEOUT
from pykueue.planning.core_schemas import BY_GROUP_AND_KIND, LABELS, POD_TEMPLATE
from pykueue.planning.pruning import (
    BLANK,
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    TIME,
    Fields,
    ListOf,
    MapOf,
    Schema,
    at_path,
    pod_type,
    union,
)

_CONDITIONS = at_path("status.conditions", ListOf(Fields(type=TEXT, status=TEXT)))
_RAY_CLUSTER = Fields(
    enableInTreeAutoscaling=FLAG,
    autoscalerOptions=Fields(resources=pod_type("ResourceRequirements")),
    gcsFaultToleranceOptions=Fields(),
    workerGroupSpecs=ListOf(Fields(minReplicas="int32", maxReplicas="int32", suspend=FLAG)),
)
_SERVICE_STATUS = Fields(rayClusterName=TEXT, rayClusterStatus=Fields(state=TEXT))
_STAGE = Fields(
    template=Fields(spec=Fields(parallelism=COUNT, completions=COUNT)),
    dependsOn=ListOf(Fields(name=TEXT, status=TEXT)),
)
_FAILURE_RULE = Fields(
    action=TEXT,
    onJobFailureReasons=ListOf(TEXT),
    onJobFailureMessagePatterns=ListOf(BLANK),
    targetReplicatedJobs=ListOf(TEXT),
)
JOBSET_SPEC = Fields(
    replicatedJobs=ListOf(_STAGE),
    startupPolicy=Fields(startupPolicyOrder=TEXT),
    failurePolicy=Fields(maxRestarts=COUNT, rules=ListOf(_FAILURE_RULE)),
)
STAGE_STATUSES = ListOf(
    Fields("name", name=TEXT, active=COUNT, ready=COUNT, succeeded=COUNT, failed=COUNT)
)
# What the Python of a built-in kind reads beyond its declaration.
_REFINEMENTS = {
    "jobset.x-k8s.io/jobset": Fields(
        spec=JOBSET_SPEC,
        status=Fields(
            restarts=COUNT, restartsCountTowardsMax=COUNT, replicatedJobsStatus=STAGE_STATUSES
        ),
    ),
    "kubeflow.org/mpijob": at_path("spec.runLauncherAsWorker", FLAG),
    "ray.io/raycluster": Fields(spec=_RAY_CLUSTER),
    "ray.io/rayjob": Fields(
        spec=Fields(
            rayClusterSpec=_RAY_CLUSTER,
            clusterSelector=LABELS,
            shutdownAfterJobFinishes=FLAG,
            ttlSecondsAfterFinished="int32",
            deletionStrategy=Fields(),
            activeDeadlineSeconds=NUMBER,
            submissionMode=TEXT,
            submitterPodTemplate=POD_TEMPLATE,
        ),
        status=Fields(jobStatus=TEXT, jobDeploymentStatus=TEXT, startTime=TIME, endTime=TIME),
    ),
    "ray.io/rayservice": Fields(
        spec=Fields(rayClusterConfig=_RAY_CLUSTER, suspend=FLAG),
        status=Fields(
            activeServiceStatus=_SERVICE_STATUS,
            pendingServiceStatus=_SERVICE_STATUS,
            conditions=ListOf(Fields(reason=frozenset([INITIALIZING_TIMEOUT]))),
        ),
    ),
}


@cache
def built_in_declarations() -> tuple[JobKindDeclaration, ...]:
    """Return the declarations of the built-in kinds, whether or not they are enabled."""
    file = resources.files("pykueue.integrations.kinds") / "built_in.yaml"
    return load_declarations(Path(str(file)))


def declared_schema(declaration: JobKindDeclaration) -> Schema:
    """Return the schema of a declared kind. `tested_status` adds the status fields it tests."""
    parts = [Fields("spec"), _CONDITIONS, at_path(declaration.suspend, FLAG)]
    parts += map(_pod_set_schema, declaration.pod_sets)
    if declaration.job.group == "kubeflow.org" and declaration in built_in_declarations():
        # A role counts in any letter case, and one of another name makes the job malformed.
        roles = declaration.pod_sets[0].template.rsplit(".", 2)[0]
        parts.append(at_path(roles, MapOf(Fields(replicas="int32", template=POD_TEMPLATE))))
        parts += (
            at_path("spec.runPolicy.activeDeadlineSeconds", NUMBER),
            at_path("status.startTime", TIME),
        )
    if declaration.priority_class:
        parts.append(at_path(declaration.priority_class, TEXT))
    return reduce(union, parts, _REFINEMENTS.get(declaration.framework, Fields()))


def _pod_set_schema(rule: PodSetRule) -> Schema:
    parts = [at_path(path, "int32") for path in rule.count]
    if rule.name_from:
        parts.append(at_path(rule.name_from, TEXT))
    entry = reduce(union, parts, at_path(rule.template, POD_TEMPLATE))
    return at_path(rule.for_each, ListOf(entry)) if rule.for_each else entry


def tested_status(declaration: JobKindDeclaration, job: Obj, kept: Obj) -> Obj:
    """Return `kept` with just enough more of the job that each status rule has the same outcome.

    `kept` is the pruned job. A rule can point at any text, such as an error message. So `true`
    stands for that text. If the rule has `oneOf`, the text is kept only if it is listed there.
    """
    rules = declaration.status
    for test in (*rules.active, *rules.suspended, *rules.ready, *rules.succeeded, *rules.failed):
        if test.field:
            kept = _tested(job, test.field.split("."), test.one_of, kept)
    return kept


def _tested(value: Any, steps: Sequence[str], one_of: Sequence[str] | None, kept: Any) -> Any:
    """Copy into `kept` what one status test reads at the path `steps`, where * is any entry."""
    if not steps and one_of:
        return value if value in one_of else kept
    if not steps:
        return kept or (value if isinstance(value, int) else bool(value) or kept)
    step, rest = steps[0], steps[1:]
    if isinstance(value, list) and step == "*":
        pairs = zip_longest(value, kept if isinstance(kept, list) else ())
        return [_tested(child, rest, one_of, before) for child, before in pairs]
    if not isinstance(value, dict):
        return kept
    kept = kept if isinstance(kept, dict) else {}
    names = value if step == "*" else [step]
    more = ((name, _tested(value.get(name), rest, one_of, kept.get(name))) for name in names)
    return kept | {name: child for name, child in more if child is not None}


_RANKS = "pod-index-label", "sub-group-index-label", "sub-group-count"
_WRAPPED_POD_SETS = ListOf(
    Fields(
        path=TEXT,
        replicas="int32",
        annotations=Fields(**{f"workload.codeflare.dev.appwrapper/tas-{r}": TEXT for r in _RANKS}),
    )
)
_POD_SET_INFO = union(
    POD_TEMPLATE.known["metadata"],
    Fields(
        nodeSelector=LABELS,
        tolerations=pod_type("[]Toleration"),
        schedulingGates=pod_type("[]PodSchedulingGate"),
    ),
)
_COMPONENT = Fields(
    template=Fields(apiVersion=TEXT, kind=TEXT),
    podSets=_WRAPPED_POD_SETS,
    podSetInfos=ListOf(_POD_SET_INFO),
)
_WRAPPER_STATUS = Fields(
    phase=TEXT, componentStatus=ListOf(Fields(name=TEXT, podSets=_WRAPPED_POD_SETS))
)
_MAX_STEPS = 100


def app_wrapper_schema(job: Obj) -> Schema:
    """Return the schema of one AppWrapper.

    An AppWrapper can wrap anything, a Secret too. So only the pod templates that it points to are
    kept, and the specs of wrapped jobs of known kinds.
    """
    components, found = _listed(job, "spec.components"), _listed(job, "status.componentStatus")
    schemas: list[Schema] = []
    for component, status in zip_longest(components, found[: len(components)]):
        pod_sets = _listed(component, "podSets") or _listed(status, "podSets")
        paths = (re.findall(r"[^.\[\]]+", str(value_at(each, "path"))) for each in pod_sets)
        templates = _to_templates(component, [p[:_MAX_STEPS] for p in paths])
        schemas.append(reduce(union, (templates, _wrapped_schema(component), _COMPONENT)))
    spec = Fields(suspend=FLAG, components=tuple(schemas))
    return union(_CONDITIONS, Fields(spec=spec, status=_WRAPPER_STATUS))


def _wrapped_schema(component: Any) -> Schema:
    """Return the schema of a component's name and spec, if it wraps a job of a known kind."""
    api, kind = value_at(component, "template.apiVersion"), value_at(component, "template.kind")
    known: Schema | None = BY_GROUP_AND_KIND["batch", "Job"] if kind == "Job" else None
    for declaration in built_in_declarations():
        if (api, kind) == (
            f"{declaration.job.group}/{declaration.job.version}",
            declaration.job.kind,
        ):
            known = declared_schema(declaration)
    if not isinstance(known, Fields):
        return Fields()
    return Fields(template=Fields(metadata=Fields(name=TEXT), spec=known.known["spec"]))


def _to_templates(value: Any, paths: Sequence[Sequence[str]]) -> Schema:
    """Return a schema that keeps only the pod templates at the ends of these paths."""

    def below(step: str, inner: Any) -> Schema:
        return _to_templates(inner, [path[1:] for path in paths if path[0] == step])

    if not all(paths):
        return POD_TEMPLATE
    if isinstance(value, list) and paths:
        return tuple(below(str(index), each) for index, each in enumerate(value))
    steps = {path[0] for path in paths} & value.keys() if isinstance(value, dict) else ()
    return Fields(**{step: below(step, value[step]) for step in steps})


def _listed(obj: Any, path: str) -> list[Any]:
    return found if isinstance(found := value_at(obj, path), list) else []
