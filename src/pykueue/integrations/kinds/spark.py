"""The adapter for SparkApplication, the kind of Kubeflow's Spark operator.

The pod sets are `driver` and `executor`, which `spark_pods.py` works out. An admission goes into
each role's own labels, annotations, node selector and tolerations, and into the scheduling gates of
its `template`.

The operator answers any change of the spec but `suspend` by deleting the driver and submitting the
application again. That is harmless at a start, when nothing runs. A stop first only suspends, and
restores once the operator has deleted the driver. Until then the driver may create executors, and
the pod webhook takes their node selector from the application as it is at that moment.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pykueue.api import json_text, names
from pykueue.api.faults import Fault
from pykueue.api.kinds import Kind
from pykueue.api.objects import Obj, dig, ensure, without_blanks
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.api.syntax import label_value_fault
from pykueue.core.owner import Because
from pykueue.integrations.kinds import spark_pods
from pykueue.integrations.kinds.declared import value_at
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, Role
from pykueue.integrations.kinds.spark_conf import (
    DRIVER,
    EXECUTOR,
    INSTANCES,
    ROLES,
    SparkConf,
    typed_at,
)
from pykueue.integrations.pod_set_info import PodSetInfo, inject, restore_template
from pykueue.integrations.templates import normalised

_ENDINGS = {"COMPLETED": "Succeeded", "FAILED": "Failed"}
# By default the operator's status leaves out executors with a higher ID.
_MOST_TRACKED_EXECUTORS = 1000


class SparkApplication(JobKind):
    """A driver and a fixed number of executors, charged for what their pods will request."""

    framework = "sparkoperator.k8s.io/sparkapplication"
    needs_whole_job = False
    has_driver_pod = True
    is_undercounted_by_kueue = True
    api = Kind(
        "sparkoperator.k8s.io",
        "v1beta2",
        "SparkApplication",
        "sparkapplications",
        namespaced=True,
        parse=Unstructured.parse,
    )

    def is_suspended(self, job: Obj) -> bool:
        return value_at(job, "spec.suspend") is True

    def set_suspended(self, job: Obj, suspended: bool) -> None:
        ensure(job, "spec")["suspend"] = suspended

    def roles(self, job: Obj) -> list[Role]:
        """Return the driver and the executors.

        An application whose pods cannot be foreseen is malformed only until it is started. One
        that already runs, as Kueue lets it, is not stopped for that: its pods are counted instead.
        """
        conf = SparkConf(job)
        waits = self.is_suspended(job) and not self.is_injected(job)
        if waits and (fault := next(_unqueueable(job, conf), None)):
            raise MalformedJob(*fault)
        return [
            Role(role, count, spark_pods.pod_template(job, role, conf), f"spec.{role}")
            for role, count in ((DRIVER, 1), (EXECUTOR, conf.executors()))
        ]

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        return _unqueueable(job, SparkConf(job))

    def warnings(self, job: Obj, old: Obj | None) -> Iterator[str]:
        """Warn of a ConfigMap. It mostly sets up logging, so it is not refused."""
        if value_at(job, "spec.sparkConfigMap") not in (None, value_at(old, "spec.sparkConfigMap")):
            yield (
                "The queue cannot read spec.sparkConfigMap. If that sets the size or the number of "
                "executors, they are charged only once they run. Move those to spec.sparkConf"
            )

    def default(self, job: Obj) -> None:
        """Write out the operator's default of one executor. Spark's own is two."""
        if SparkConf(job).get(INSTANCES) is None:
            ensure(job, "spec", EXECUTOR)["instances"] = 1

    def ending(self, job: Obj) -> Because | None:
        """Wait for COMPLETED or FAILED. From any other state the operator may submit again."""
        reason = _ENDINGS.get(_state(job))
        message = value_at(job, "status.applicationState.errorMessage")
        return Because(reason, message if isinstance(message, str) else "") if reason else None

    def has_stopped(self, job: Obj) -> bool:
        """Return whether the state is SUSPENDED, from which the operator submits nothing.

        Before a submission it stores another state, so that of an earlier stop is never stale.
        """
        return _state(job) == "SUSPENDED"

    def is_ready(self, job: Obj) -> bool:
        if _state(job) != "RUNNING":
            return _state(job) == "SUCCEEDING"
        executors = dig(job, "status", "executorState")
        states = Counter(map(str, executors.values()) if isinstance(executors, dict) else ())
        if states.total() >= _MOST_TRACKED_EXECUTORS:
            return not states["PENDING"]  # the others are not shown
        return states["RUNNING"] + states["COMPLETED"] >= SparkConf(job).executors()

    def pod_selector(self, job: Obj) -> Labels:
        return _name_label(job["metadata"]["name"])

    def pod_selector_by_name(self, name: str, workload: Workload) -> Labels:
        return _name_label(name)

    def keep_injected(self, job: Obj, old: Obj) -> None:
        """Move the `spec.nodeSelector` that a manifest brings back to a started application."""
        if self.is_injected(job):
            _move_selector_to_roles(job)

    def resubmits(self, job: Obj, old: Obj) -> bool:
        return _submitted_spec(job) != _submitted_spec(old)

    def is_editable(self, job: Obj) -> bool:
        return not self.is_injected(job) or (self.is_suspended(job) and self.has_stopped(job))

    def may_be_editable(self, job: Obj) -> bool:
        return True

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        """Return each role as both parts of a template, since it has the fields of both."""
        owns: dict[str, Obj] = {role: _checked_role(job, role) for role in ROLES}
        return {role: {"metadata": own, "spec": own} for role, own in owns.items()}

    def injected_templates(self, job: Obj) -> Mapping[str, Obj]:
        """Return each role's own entries, with the application's selector and the role's gates."""
        shared: Obj = typed_at(job, "spec.nodeSelector", dict)
        templates = {}
        for role in ROLES:
            own = _checked_role(job, role)
            spec = {
                "nodeSelector": shared | (own.get("nodeSelector") or {}),
                "tolerations": own.get("tolerations"),
                "schedulingGates": _gates(job, role),
            }
            templates[role] = {"metadata": own, "spec": spec}
        return templates

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        for role in ROLES:
            ensure(job, "spec", role)
        _move_selector_to_roles(job)
        for role, template in self.templates(job).items():
            inject(template, infos[role]._replace(gates=()))
            gates = _gates(job, role)
            more = [{"name": name} for name in infos[role].gates if {"name": name} not in gates]
            if more:
                _set_gates(job, role, gates + more)

    def restore(self, job: Obj, workload: Workload | None) -> None:
        for role, template in self.templates(job).items():
            restore_template(template, role, workload)
            gates = _gates(job, role)
            if {"name": names.TOPOLOGY_GATE} in gates:
                _set_gates(job, role, [g for g in gates if g != {"name": names.TOPOLOGY_GATE}])
        _move_selector_back(job)


def _state(job: Obj) -> str:
    state = value_at(job, "status.applicationState.state")
    return state if isinstance(state, str) else ""


def _name_label(name: str) -> Labels:
    return {} if label_value_fault(name) else {spark_pods.APP_NAME_LABEL: name}


def _unqueueable(job: Obj, conf: SparkConf) -> Iterator[Fault]:
    """Yield the reasons why an application's pods could not be kept within an admission."""
    if typed_at(job, "spec.mode", str) not in ("", "cluster"):
        yield Fault("spec.mode", "must be cluster, so that the driver is a pod that can be queued")
    if value_at(job, "spec.dynamicAllocation.enabled"):
        message = "must be false, since the quota is for a fixed number of executors"
        yield Fault("spec.dynamicAllocation.enabled", f"{message}. Set spec.executor.instances")
    yield from conf.uncountable()
    yield from spark_pods.placement_faults(job, conf)


def _checked_role(job: Obj, role: str) -> Obj:
    """Return `spec.driver` or `spec.executor`, once the fields to inject into have proved sound."""
    for field in "labels", "annotations", "nodeSelector":
        typed_at(job, f"spec.{role}.{field}", dict)
    spark_pods.objects_at(job, f"spec.{role}.tolerations")
    return typed_at(job, f"spec.{role}", dict)


def _gates(job: Obj, role: str) -> list[Obj]:
    return spark_pods.objects_at(job, f"spec.{role}.template.spec.schedulingGates")


def _set_gates(job: Obj, role: str, gates: list[Obj]) -> None:
    """Set a role's gates. A template that serves only to carry them comes and goes with them."""
    own, bare = job["spec"][role], {"containers": [{"name": spark_pods.container_name(role)}]}
    template = ensure(own, "template")
    template["spec"] = without_blanks(
        bare | (template.get("spec") or {}) | {"schedulingGates": gates}
    )
    if normalised(template) == {"spec": bare}:
        del own["template"]


def _move_selector_to_roles(job: Obj) -> None:
    """Move `spec.nodeSelector` into the roles, since the operator refuses to have it in both.

    It takes the place of one that was moved earlier.
    """
    shared: Obj = typed_at(job, "spec.nodeSelector", dict)
    job["spec"].pop("nodeSelector", None)
    if not shared:
        return
    earlier = _moved_selector(job)
    for role in ROLES:
        ensure(job, "spec", role)["nodeSelector"] = _selector_without(job, role, earlier) | shared
    text = json_text.encode(shared).decode()
    ensure(job, "metadata", "annotations")[names.MOVED_SELECTOR_ANNOTATION] = text


def _move_selector_back(job: Obj) -> None:
    """Undo `_move_selector_to_roles`, unless a role has got a selector of its own since."""
    moved, spec = _moved_selector(job), job["spec"]
    (job["metadata"].get("annotations") or {}).pop(names.MOVED_SELECTOR_ANNOTATION, None)
    if moved and all(value_at(spec, f"{role}.nodeSelector") == moved for role in ROLES):
        for role in ROLES:
            del spec[role]["nodeSelector"]
        spec["nodeSelector"] = spec.get("nodeSelector") or moved


def _moved_selector(job: Obj) -> Obj:
    text = dig(job, "metadata", "annotations", names.MOVED_SELECTOR_ANNOTATION) or "{}"
    with suppress(ValueError):
        if isinstance(moved := json_text.decode(text.encode()), dict):
            return moved
    return {}


def _selector_without(job: Obj, role: str, entries: Obj) -> Obj:
    selector: Obj = typed_at(job, f"spec.{role}.nodeSelector", dict)
    return {key: value for key, value in selector.items() if entries.get(key) != value}


def _submitted_spec(job: Obj) -> Obj:
    """Return the part of the spec whose change makes the operator submit the application again."""
    spec: Obj = typed_at(job, "spec", dict)
    return {field: spec[field] for field in spec.keys() - {"suspend", "timeToLiveSeconds"}}
