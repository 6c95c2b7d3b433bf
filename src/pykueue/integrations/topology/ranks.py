"""The rank of a pod, which is its index in its pod set."""

import re

from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.integrations.topology.requests import INDEX_OFFSET


def rank_of(pod: Pod, request: Obj, count: int, first_index: int) -> int | None:
    """Return the pod's index in its pod set of `count` pods, or None if its labels give none.

    `request` is the pod set's `topologyRequest`, which names those labels. `first_index` is the
    index label of rank 0, unless the pod's offset annotation gives another.
    """
    labels = pod.meta.labels
    index = _number(labels.get(request.get("podIndexLabel", "")))
    if index is None:
        return None
    if label := request.get("subGroupIndexLabel"):
        subgroup, subgroups = _number(labels.get(label)), request.get("subGroupCount") or 0
        if subgroup is None or subgroups < 1:
            return None
        index += subgroup * (count // subgroups)
    offset = _number(pod.meta.annotations.get(INDEX_OFFSET))
    rank = index - (first_index if offset is None else offset)
    return rank if rank >= 0 else None


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,10}", text) else None
