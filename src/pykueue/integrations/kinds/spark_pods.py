"""The pods of a SparkApplication, as pod templates. The application itself has none that is whole.

A pod is made in three steps, each of which overrides the one before:

1. It starts as the role's `template`, if there is one.
2. Spark sizes its own container, and adds the labels, annotations and node selectors in its
   properties (see `spark_conf.py`).
3. The operator's pod webhook adds the role's other fields: sidecars, init containers, the GPU, the
   node selector, tolerations and so on.

An admission is injected into the fields of the last step, so no property can override it.
"""

from collections.abc import Iterator, Mapping

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, clone, without_blanks
from pykueue.api.syntax import escaped, quoted
from pykueue.integrations.kinds.declared import count_at
from pykueue.integrations.kinds.kind import MalformedJob
from pykueue.integrations.kinds.spark_conf import ROLES, Setting, SparkConf, typed_at

APP_NAME_LABEL = "sparkoperator.k8s.io/app-name"
# The pod webhook is called only for pods with the second label, and finds the job by the first.
_OPERATORS_LABELS = APP_NAME_LABEL, "sparkoperator.k8s.io/launched-by-spark-operator"
# The fields of a role that replace the pod's field of the same name.
_REPLACING = "affinity", "terminationGracePeriodSeconds", "hostNetwork"
_MOVED_OR_INJECTED = "spec.nodeSelector", *(f"spec.{role}.nodeSelector" for role in ROLES)


def container_name(role: str) -> str:
    return f"spark-kubernetes-{role}"


def pod_template(job: Obj, role: str, conf: SparkConf) -> Obj:
    """Return a template with what decides the cost and the placement of a role's pods."""
    own: Obj = typed_at(job, f"spec.{role}", dict)
    spec: Obj = typed_at(job, f"spec.{role}.template.spec", dict)
    init_containers = _containers(job, role, "initContainers", "initContainers")
    added = {
        "containers": _with_spark(
            _containers(job, role, "containers", "sidecars"), job, role, conf
        ),
        "initContainers": init_containers,
        "nodeSelector": {key: str(value) for key, (_, value) in _selectors(job, role, conf)},
        "tolerations": objects_at(job, f"spec.{role}.template.spec.tolerations")
        + objects_at(job, f"spec.{role}.tolerations"),
        "volumes": objects_at(job, f"spec.{role}.template.spec.volumes") + _claims(job, role),
        "priorityClassName": typed_at(job, f"spec.{role}.priorityClassName", str),
        "restartPolicy": "Never",
    }
    replaced = {field: own.get(field) for field in _REPLACING if own.get(field) is not False}
    spec = spec | without_blanks(added | replaced)
    return {"metadata": _metadata(job, role, conf), "spec": spec}


def objects_at(job: Obj, path: str) -> list[Obj]:
    """Return the list of objects at a path. Raises MalformedJob for anything else."""
    entries: list[Obj] = typed_at(job, path, list)
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise MalformedJob(f"{path}[{index}]", "must be an object")
    return entries


def _metadata(job: Obj, role: str, conf: SparkConf) -> Obj:
    """Return a role's labels and annotations. Of those in `sparkConf`, only Kueue's are copied."""
    metadata = {}
    for field, singular in ("labels", "label"), ("annotations", "annotation"):
        properties = conf.under(f"spark.kubernetes.{role}.{singular}.")
        metadata[field] = (
            typed_at(job, f"spec.{role}.template.metadata.{field}", dict)
            | {k: each.text for k, each in properties.items() if k.startswith(f"{names.GROUP}/")}
            | typed_at(job, f"spec.{role}.{field}", dict)
        )
    return without_blanks(metadata)


def _containers(job: Obj, role: str, in_template: str, in_role: str) -> list[Obj]:
    """Return the template's containers and then the role's, of which the operator skips repeats."""
    containers = list(objects_at(job, f"spec.{role}.template.spec.{in_template}"))
    if in_template == "containers" and not containers:
        containers = [{"name": container_name(role)}]
    for more in objects_at(job, f"spec.{role}.{in_role}"):
        if not any(_identity(more) == _identity(each) for each in containers):
            containers.append(more)
    return containers


def _identity(container: Obj) -> tuple[object, object]:
    return container.get("name"), container.get("image")


def _with_spark(containers: list[Obj], job: Obj, role: str, conf: SparkConf) -> list[Obj]:
    """Size Spark's own container: the template's one with the usual name, or else its first."""
    in_template = objects_at(job, f"spec.{role}.template.spec.containers")
    named = (i for i, each in enumerate(in_template) if each.get("name") == container_name(role))
    index = next(named, 0)
    main, prefix = clone(containers[index]), f"spec.{role}.template.spec.containers[{index}]."
    sized = {
        field: typed_at(main, f"resources.{field}", dict, prefix) | amounts
        for field, amounts in conf.resources(role).items()
    }
    sized["limits"] |= _operators_limits(job, role)
    main["resources"] = typed_at(main, "resources", dict, prefix) | sized
    main["name"] = main.get("name") or container_name(role)
    if image := typed_at(job, f"spec.{role}.image", str) or typed_at(job, "spec.image", str):
        main["image"] = image
    return [*containers[:index], main, *containers[index + 1 :]]


def _operators_limits(job: Obj, role: str) -> dict[str, str]:
    """Return the limit for the role's GPUs, which the operator ignores without a name."""
    name = typed_at(job, f"spec.{role}.gpu.name", str)
    quantity = count_at(job, f"spec.{role}.gpu.quantity", default=0)
    return {name: str(quantity)} if name and quantity else {}


def _claims(job: Obj, role: str) -> list[Obj]:
    """Return the application's claims that a role mounts, which may tie its pods to some nodes."""
    mounted = [mount.get("name") for mount in objects_at(job, f"spec.{role}.volumeMounts")]
    return [
        volume
        for volume in objects_at(job, "spec.volumes")
        if volume.get("persistentVolumeClaim") and volume.get("name") in mounted
    ]


def _selectors(job: Obj, role: str, conf: SparkConf) -> Iterator[tuple[str, Setting]]:
    """Yield each entry of each node selector that reaches a role's pods. A later one wins."""

    def entries_at(path: str) -> Mapping[str, Setting]:
        entries: Obj = typed_at(job, path, dict)
        return {key: Setting(f"{path}[{escaped(key)}]", value) for key, value in entries.items()}

    yield from entries_at(f"spec.{role}.template.spec.nodeSelector").items()
    yield from conf.under("spark.kubernetes.node.selector.").items()
    yield from conf.under(f"spark.kubernetes.{role}.node.selector.").items()
    # A start moves the application's selector into the roles.
    yield from entries_at("spec.nodeSelector").items()
    yield from entries_at(f"spec.{role}.nodeSelector").items()


def placement_faults(job: Obj, conf: SparkConf) -> Iterator[Fault]:
    """Yield whatever would keep the admission's node selector from the pods, or contradicts it."""
    for role in ROLES:
        entries = list(_selectors(job, role, conf))
        winners = dict(entries)
        for key, given in entries:
            winner = winners[key]
            if given.value != winner.value and winner.field.startswith(_MOVED_OR_INJECTED):
                message = f"contradicts {winner.field}, which is {quoted(winner.value)}. Remove it"
                yield Fault(given.field, message)
    for path in "metadata.labels", *(f"spec.{role}.labels" for role in ROLES):
        labels: Obj = typed_at(job, path, dict)
        expected = dict(zip(_OPERATORS_LABELS, (job["metadata"].get("name"), "true"), strict=True))
        for key, value in expected.items():
            if labels.get(key, value) != value:
                message = "is the operator's, which needs it to put the pods on their flavor"
                yield Fault(f"{path}[{key}]", f"{message}. Remove it")
