"""Reads a pod template's topology annotations into a `topologyRequest`, and validates them.

Reading never fails, because the reconcilers also meet jobs that no webhook has checked. The
webhooks call `topology_faults`, which reports everything that is wrong.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import orjson

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.syntax import GO_BOOLEANS, label_key_fault

REQUIRED = f"{names.GROUP}/podset-required-topology"
PREFERRED = f"{names.GROUP}/podset-preferred-topology"
UNCONSTRAINED = f"{names.GROUP}/podset-unconstrained-topology"
SLICE_LEVEL = f"{names.GROUP}/podset-slice-required-topology"
SLICE_SIZE = f"{names.GROUP}/podset-slice-size"
SLICE_LAYERS = f"{names.GROUP}/podset-slice-required-topology-constraints"
GROUP = f"{names.GROUP}/podset-group-name"
INDEX_OFFSET = f"{names.GROUP}/pod-index-offset"

# The limits of the Workload CRD.
MAX_LAYERS = 3
MAX_LEVEL_LENGTH = 63
MAX_GROUP_LENGTH = 256
MAX_SIZE = 2**31 - 1


Annotations: TypeAlias = Mapping[str, str]
Problems: TypeAlias = Iterator[tuple[str, str]]
"""Pairs of an annotation's name and what is wrong with it."""


def topology_request(
    template: Obj,
    index_label: str | None = None,
    subgroup_label: str | None = None,
    subgroup_count: int | None = None,
) -> Obj | None:
    """Return the `topologyRequest` for a pod template, or None if it would be empty.

    The other arguments say which pod labels give the ranks, which depends on the kind of job. A
    value that cannot be read is left out, and `topology_faults` names it.
    """
    annotations = _annotations(template)
    request: Obj = {
        "podIndexLabel": index_label,
        "subGroupIndexLabel": subgroup_label,
        "subGroupCount": subgroup_count,
    }
    if REQUIRED in annotations:
        request |= {"required": annotations[REQUIRED], "podSetGroupName": annotations.get(GROUP)}
    elif PREFERRED in annotations:
        request |= {"preferred": annotations[PREFERRED], "podSetGroupName": annotations.get(GROUP)}
    elif UNCONSTRAINED in annotations:
        request["unconstrained"] = GO_BOOLEANS.get(annotations[UNCONSTRAINED])
    if SLICE_LAYERS in annotations:
        request["podsetSliceRequiredTopologyConstraints"] = _layers(annotations[SLICE_LAYERS])
    elif SLICE_LEVEL in annotations and (size := _size(annotations.get(SLICE_SIZE, ""))):
        request |= {
            "podSetSliceRequiredTopology": annotations[SLICE_LEVEL],
            "podSetSliceSize": size,
        }
    return {field: value for field, value in request.items() if value is not None} or None


def topology_faults(pod_sets: Sequence[tuple[str, Obj, int | None]]) -> list[Fault]:
    """Return all that is wrong with the topology annotations of one job's pod templates.

    Each item of `pod_sets` is a template's field path (empty for a Pod), the template and its pod
    count. A count of None is not known or not fixed, and then nothing is checked against it.
    """
    entries = [(path, _annotations(template), count) for path, template, count in pod_sets]
    faults = []
    for path, annotations, count in entries:
        group = [
            (other, other_count)
            for _, other, other_count in entries
            if other.get(GROUP) == annotations.get(GROUP)
        ]
        problems = (
            *_mode_problems(annotations),
            *_slice_problems(annotations, count),
            *_layer_problems(annotations, count),
            *_group_problems(annotations, group),
        )
        field = f"{path}.metadata.annotations".removeprefix(".")
        faults += [Fault(f"{field}[{name}]", message) for name, message in problems]
    return faults


def _annotations(template: Obj) -> Annotations:
    return dig(template, "metadata", "annotations") or {}


def _size(text: str) -> int | None:
    """Parse a slice size, or return None if it is not a positive number that the CRD can store."""
    size = int(text) if re.fullmatch(r"\+?[0-9]{1,20}", text) else 0
    return size if 1 <= size <= MAX_SIZE else None


def _layers(text: str) -> list[Obj] | None:
    """Parse the JSON list of slice layers, or return None if it is malformed."""
    try:
        layers = [
            {"topology": entry["topology"], "size": entry["size"]} for entry in orjson.loads(text)
        ]
    except (KeyError, TypeError, ValueError):
        return None
    is_valid = all(
        type(layer["topology"]) is str and type(layer["size"]) is int and _size(str(layer["size"]))
        for layer in layers
    )
    return layers if is_valid and 1 <= len(layers) <= MAX_LAYERS else None


def _level_problems(name: str, level: str) -> Problems:
    if fault := label_key_fault(level):
        yield name, f"must name a node label: {fault}"
    elif len(level) > MAX_LEVEL_LENGTH:
        yield name, f"a Workload can name a level of at most {MAX_LEVEL_LENGTH} characters"


def _mode_problems(annotations: Annotations) -> Problems:
    modes = [name for name in (REQUIRED, PREFERRED, UNCONSTRAINED) if name in annotations]
    for name in modes[1:]:
        yield name, f"contradicts {modes[0]}: keep one of the two"
    for name in (REQUIRED, PREFERRED, SLICE_LEVEL):
        if name in annotations:
            yield from _level_problems(name, annotations[name])
    if annotations.get(UNCONSTRAINED, "true") not in GO_BOOLEANS:
        yield UNCONSTRAINED, 'must be "true" or "false"'


def _slice_problems(annotations: Annotations, count: int | None) -> Problems:
    for given, needed in ((SLICE_LEVEL, SLICE_SIZE), (SLICE_SIZE, SLICE_LEVEL)):
        if given in annotations and needed not in annotations:
            yield needed, f"is needed with {given}"
    if SLICE_SIZE in annotations:
        size = _size(annotations[SLICE_SIZE])
        if size is None:
            yield SLICE_SIZE, "must be a whole number of pods, at least 1"
        elif count is not None and size > count:
            yield SLICE_SIZE, f"a slice of {size} is larger than the pod set of {count}"


def _layer_problems(annotations: Annotations, count: int | None) -> Problems:
    if SLICE_LAYERS not in annotations:
        return
    for name in (SLICE_LEVEL, SLICE_SIZE):
        if name in annotations:
            yield SLICE_LAYERS, f"replaces {name}: keep one of the two"
    layers = _layers(annotations[SLICE_LAYERS])
    if layers is None:
        example = '{"topology": "example.com/rack", "size": 4}'
        yield SLICE_LAYERS, f"must be a JSON list of 1 to {MAX_LAYERS} entries such as {example}"
        return
    levels, sizes = [layer["topology"] for layer in layers], [layer["size"] for layer in layers]
    for level in levels:
        yield from _level_problems(SLICE_LAYERS, level)
    if len(set(levels)) < len(levels):
        yield SLICE_LAYERS, "names a level twice"
    if count is not None and sizes[0] > count:
        yield SLICE_LAYERS, f"a slice of {sizes[0]} is larger than the pod set of {count}"
    for outer, inner in pairwise(sizes):
        if outer % inner:
            yield SLICE_LAYERS, f"a slice of {outer} cannot be divided into slices of {inner}"


def _group_problems(
    annotations: Annotations, members: Sequence[tuple[Annotations, int | None]]
) -> Problems:
    """Check a pod set group. `members` has the annotations and the count of each pod set."""
    if GROUP not in annotations:
        return
    if re.fullmatch("[0-9]+", annotations[GROUP]) or len(annotations[GROUP]) > MAX_GROUP_LENGTH:
        yield GROUP, f"must be a name of at most {MAX_GROUP_LENGTH} characters, not a number"
    for name in (SLICE_LEVEL, SLICE_SIZE, SLICE_LAYERS):
        if name in annotations:
            yield GROUP, f"a group cannot be sliced: remove this or {name}"
    if REQUIRED not in annotations and PREFERRED not in annotations:
        yield GROUP, f"needs {REQUIRED} or {PREFERRED}"
    counts = [count for _, count in members]
    if None in counts:
        return  # one pod of a group says nothing of the others
    if len(members) != 2:
        yield GROUP, f"a group is two pod sets, a leader and its workers, not {len(members)}"
    elif 1 not in counts:
        yield GROUP, "one pod set of a group must be its leader, with exactly one pod"
    if len({(member.get(REQUIRED), member.get(PREFERRED)) for member, _ in members}) > 1:
        yield GROUP, "the pod sets of a group must require, or prefer, the same level"
