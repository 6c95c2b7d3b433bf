"""Gates the templates of an elastic job, and refuses a job that cannot be elastic."""

from collections.abc import Iterator

from pykueue.api import kueue_messages, names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Meta
from pykueue.api.settings import Settings
from pykueue.integrations.kinds.kind import JobKind, Role
from pykueue.integrations.managed import asks_to_be_queued
from pykueue.integrations.pod_set_info import PodSetInfo, add_placement, info_in
from pykueue.integrations.topology import requests as topology
from pykueue.integrations.validation import annotation_field, prebuilt_workload

_FIELD = annotation_field(names.ELASTIC_JOB_ANNOTATION)
_GATE = PodSetInfo(gates=(names.ELASTIC_GATE,))
# These promise where all the pods are, and running pods cannot move to make room for new ones.
_TOPOLOGY_MODES = {
    topology.REQUIRED: "required",
    topology.PREFERRED: "preferred",
    topology.SLICE_LEVEL: "sliced",
    topology.SLICE_LAYERS: "sliced",
}


def add_gate(kind: JobKind, job: Obj, old: Obj | None = None) -> None:
    """Gate the templates of a queued elastic job, in place. Raises MalformedJob.

    An update only keeps the gate, since the templates of a job that runs may be immutable.
    """
    if not (kind.is_elastic(job) and kind.gates_at_creation):
        return
    earlier = kind.templates(old).values() if old else ()
    if all(names.ELASTIC_GATE in info_in(template).gates for template in earlier):
        for template in kind.templates(job).values():
            add_placement(template, _GATE)


def gate_child(kind: JobKind, job: Obj) -> None:
    """Gate each template of a child that was started under a chain, in place. Raises MalformedJob.

    A RayJob that Kueue has started has no gate for its cluster to inherit.
    """
    if not (kind.is_elastic(job) and Meta.parse(job).controller):
        return
    for template in kind.templates(job).values():
        if names.FIRST_SLICE_ANNOTATION in info_in(template).annotations:
            add_placement(template, _GATE)


def faults(
    kind: JobKind, job: Obj, roles: list[Role], old: Obj | None, settings: Settings
) -> Iterator[Fault]:
    """Yield the reasons why a queued job cannot be elastic, or cannot cease to be."""
    meta = Meta.parse(job)
    if meta.annotations.get(names.ELASTIC_JOB_ANNOTATION, "true") not in ("true", "false"):
        yield Fault(_FIELD, 'must be "true" or "false"')
    was_queued = old is not None and asks_to_be_queued(Meta.parse(old), settings)
    if old and was_queued and kind.is_elastic(old) != kind.is_elastic(job):
        yield Fault(_FIELD, "field is immutable on a queued job: submit it anew")
    if not kind.is_elastic(job):
        return
    if (child := kind.resized_through) and child not in settings.frameworks:
        yield Fault(_FIELD, f"needs {child} in the Configuration's integrations.frameworks")
    if prebuilt_workload(meta):
        yield Fault(_FIELD, "an elastic job cannot have a prebuilt Workload: remove one of the two")
    for role in roles:
        if role.min_count is not None:
            yield Fault(_FIELD, f"{kueue_messages.PARTIAL_AND_ELASTIC}: remove its minimum")
        if dig(role.template, "spec", "nodeName"):
            message = (
                "an elastic job's pods are gated, and so cannot name a node: use a nodeSelector"
            )
            yield Fault(f"{role.field}.spec.nodeName", message)
        for key, mode in _TOPOLOGY_MODES.items():
            if dig(role.template, "metadata", "annotations", key) is not None:
                message = kueue_messages.TOPOLOGY_AND_ELASTIC.format(mode=mode)
                message += ", whose running pods cannot move as they grow: remove it"
                yield Fault(f"{role.field}.metadata.annotations[{key}]", message)
