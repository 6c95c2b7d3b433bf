"""The adapter for AppWrapper, which wraps objects of any kind as its components."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from pykueue.api.kinds import Kind
from pykueue.api.objects import Obj, clone, dig, ensure, without_blanks
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.owner import Because
from pykueue.core.view import Index, for_webhooks
from pykueue.integrations.kinds.declared import count_at, value_at
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, Role, true_condition
from pykueue.integrations.pod_set_info import PodSetInfo, inject
from pykueue.integrations.templates import same_pods

_RANK_PREFIX = "workload.codeflare.dev.appwrapper/tas-"
# Kueue keeps no more of a wrapped container than this, with defaults that do not matter.
_COMPARED = ("name", "image", "command", "args", "resources")
_SERVING_KINDS = ("Deployment", "StatefulSet", "LeaderWorkerSet", "RayCluster", "RayService")


class AppWrapper(JobKind):
    """An adapter that never edits the wrapped templates.

    A start writes `podSetInfos` beside each component, and the operator adds those to the pods.
    """

    framework = "workload.codeflare.dev/appwrapper"
    needs_whole_job = False
    api = Kind(
        "workload.codeflare.dev",
        "v1beta2",
        "AppWrapper",
        "appwrappers",
        namespaced=True,
        parse=Unstructured.parse,
    )

    def __init__(self, known: Iterable[JobKind] = ()) -> None:
        """`known` are the adapters with which the pods of wrapped jobs can be counted."""
        self._known = {(kind.api.api_version, kind.api.name): kind for kind in known}

    def is_suspended(self, job: Obj) -> bool:
        return bool(dig(job, "spec", "suspend"))

    def set_suspended(self, job: Obj, suspended: bool) -> None:
        ensure(job, "spec")["suspend"] = suspended

    def roles(self, job: Obj) -> list[Role]:
        """Return the declared pod sets, each raised to the number of pods that its operator runs.

        A declared count can be too low, as it is under Ray's `minReplicas`.
        """
        return [
            role._replace(count=max(role.count, self._pods_made_from(role.template, component)))
            for component, role in _component_roles(job)
        ]

    def _pods_made_from(self, template: Obj, component: Obj) -> int:
        """Count the pods that a wrapped job creates from this template. 0 for an unknown kind."""
        wrapped = component.get("template") or {}
        kind = self._known.get((str(wrapped.get("apiVersion")), str(wrapped.get("kind"))))
        try:
            roles = kind.roles(wrapped) if kind else []
        except MalformedJob as error:
            raise MalformedJob("spec.components", f"its {wrapped['kind']} has {error}") from error
        except (AttributeError, KeyError, TypeError, ValueError):
            return 0  # no schema has checked it yet, and the API server will refuse to create it
        return sum(role.count for role in roles if role.template is template)

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        return {}

    def injected_templates(self, job: Obj) -> Mapping[str, Obj]:
        """Present each entry of `podSetInfos` as both the metadata and the spec of a template."""
        infos = {id(each): iter(each.get("podSetInfos") or ()) for each in _components(job)}
        return {
            role.name: dict.fromkeys(("metadata", "spec"), next(infos[id(component)], {}))
            for component, role in _component_roles(job)
        }

    def same_pods(self, one: Obj, other: Obj) -> bool:
        return same_pods(_essentials(one), _essentials(other))

    def ending(self, job: Obj) -> Because | None:
        phase = dig(job, "status", "phase")
        if phase == "Succeeded":
            return Because("Succeeded", "The AppWrapper succeeded")
        if phase == "Failed" and not true_condition(job, "ResourcesDeployed"):
            return Because("Failed", "The AppWrapper failed")
        return None

    def has_stopped(self, job: Obj) -> bool:
        return not true_condition(job, "QuotaReserved")

    def is_ready(self, job: Obj) -> bool:
        return true_condition(job, "PodsReady") is not None

    def serves(self, job: Obj) -> bool:
        return any(
            dig(component, "template", "kind") in _SERVING_KINDS for component in _components(job)
        )

    def is_injected(self, job: Obj) -> bool:
        return any(component.get("podSetInfos") for component in _components(job))

    def inject(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        for component, role in list(_component_roles(job)):
            info = infos[role.name]
            inject(clone(role.template), info)  # only to find a conflict
            entry = {
                "labels": dict(info.labels),
                "annotations": dict(info.annotations),
                "nodeSelector": dict(info.node_selector),
                "tolerations": list(info.tolerations),
                "schedulingGates": [{"name": gate} for gate in info.gates],
            }
            component["podSetInfos"] = [
                *(component.get("podSetInfos") or ()),
                without_blanks(entry),
            ]

    def restore(self, job: Obj, workload: Workload | None) -> None:
        for component in _components(job):
            component.pop("podSetInfos", None)


def _components(job: Obj) -> list[Obj]:
    return dig(job, "spec", "components") or []


def _component_names(job: Unstructured) -> Iterator[Hashable]:
    """Yield each component's namespace, kind and name. A generated name is in the status only."""
    lists = (value_at(job.body, path) for path in ("spec.components", "status.componentStatus"))
    for component, status in zip_longest(*(x if isinstance(x, list) else () for x in lists)):
        name = value_at(component, "template.metadata.name") or value_at(status, "name")
        yield job.meta.namespace, str(value_at(component, "template.kind")), str(name)


WRAPPERS_BY_COMPONENT = for_webhooks(Index(AppWrapper.api, _component_names))


def _component_roles(job: Obj) -> Iterator[tuple[Obj, Role]]:
    """Yield each pod set with its component.

    Nothing is yielded until the operator has found the pod sets of the components that declare
    none.
    """
    components, found = _components(job), dig(job, "status", "componentStatus") or []
    if len(found) != len(components) and not all(each.get("podSets") for each in components):
        return
    number = 0
    for index, component in enumerate(components):
        prefix = f"spec.components[{index}]."
        for pod_set in component.get("podSets") or found[index].get("podSets") or ():
            name = f"{job['metadata'].get('name') or 'generated'}-{number}"
            yield component, _role(name, component, pod_set, prefix)
            number += 1


def _role(name: str, component: Obj, pod_set: Obj, prefix: str) -> Role:
    path = str(pod_set.get("path"))
    template = _follow(component, path)
    if not isinstance(template, dict):
        raise MalformedJob(prefix + "podSets", f"the path {path!r} leads to no pod template")
    ranks = pod_set.get("annotations") or {}
    subgroups = ranks.get(_RANK_PREFIX + "sub-group-count", "")
    return Role(
        name,
        count_at(pod_set, "replicas", prefix + "podSets."),
        template,
        prefix + path,
        index_label=ranks.get(_RANK_PREFIX + "pod-index-label"),
        subgroup_label=ranks.get(_RANK_PREFIX + "sub-group-index-label"),
        subgroup_count=int(subgroups) if subgroups.isdecimal() else None,
    )


def _follow(value: Any, path: str) -> Any:
    """Return the value at a path such as `template.spec.replicatedJobs[0].template`, or None."""
    for field, index in re.findall(r"([^.\[\]]+)|\[(\d{1,9})\]", path):
        if field:
            value = value.get(field) if isinstance(value, dict) else None
        else:
            value = (
                value[int(index)] if isinstance(value, list) and int(index) < len(value) else None
            )
    return value


def _essentials(spec: Obj) -> Obj:
    return {
        field: [
            {name: container.get(name) for name in _COMPARED} for container in spec.get(field) or ()
        ]
        for field in ("initContainers", "containers")
    }
