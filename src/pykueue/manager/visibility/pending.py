"""Kueue's `pendingworkloads` of a ClusterQueue or a LocalQueue, in queue order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, starmap

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.objects import Key, Obj
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.engine.engine import Engine
from pykueue.manager.visibility.endpoint import (
    VERSIONS,
    Endpoint,
    VisibilityError,
    VisibilityRequest,
    collect,
    not_found,
)

DEFAULT_LIMIT = 1000
LARGEST_LIMIT = 100_000
ITEMS_AT_A_TIME = 1000

_PARAMETERS = {
    "limit": {"type": "integer", "description": f"The most items; {DEFAULT_LIMIT} by default."},
    "offset": {"type": "integer", "description": "The position of the first item, from 0."},
}
_NUMBER = {"type": "integer", "format": "int32"}
_ITEM = {
    "metadata": {"type": "object", "description": "The Workload's name, age and owners."},
    "priority": _NUMBER,
    "localQueueName": {"type": "string"},
    "positionInClusterQueue": _NUMBER | {"description": "How many wait before it."},
    "positionInLocalQueue": _NUMBER | {"description": "How many of those share its LocalQueue."},
}
_SCHEMA = {"items": {"type": "array", "items": {"type": "object", "properties": _ITEM}}}

# A Workload, its position in its ClusterQueue, and its position in its LocalQueue.
_Position = tuple[Workload, int, int]


def pending_workloads(engine: Engine) -> list[Endpoint]:
    """Return the endpoint for ClusterQueues and the one for LocalQueues."""

    async def of_cluster_queue(request: VisibilityRequest) -> Obj:
        name = request.key[1]
        if engine.store.get(CLUSTER_QUEUE, request.key) is None:
            raise not_found("clusterqueue", name)
        return await _page(_with_positions(engine.scheduler.pending(name)), request)

    async def of_local_queue(request: VisibilityRequest) -> Obj:
        queue = engine.store.get(LOCAL_QUEUE, request.key)
        if queue is None:
            raise not_found("localqueue", request.key[1])
        pending = enumerate(engine.scheduler.pending(queue.cluster_queue))
        own = ((each, overall) for overall, each in pending if each.local_queue == request.key)
        return await _page(((*entry, local) for local, entry in enumerate(own)), request)

    return [
        Endpoint(
            resource=parent.plural,
            subresource="pendingworkloads",
            namespaced=parent.namespaced,
            kind="PendingWorkloadsSummary",
            description="The Workloads that wait in a queue, in the order in which they are tried.",
            parameters=_PARAMETERS,
            schema=_SCHEMA,
            answer=answer,
            versions=VERSIONS,
        )
        for parent, answer in ((CLUSTER_QUEUE, of_cluster_queue), (LOCAL_QUEUE, of_local_queue))
    ]


def _with_positions(pending: Iterable[Workload]) -> Iterator[_Position]:
    """Number a ClusterQueue's pending Workloads from 0, overall and within each LocalQueue."""
    ahead: Counter[Key] = Counter()
    for position, workload in enumerate(pending):
        queue = workload.local_queue
        yield workload, position, ahead[queue]
        ahead[queue] += 1


async def _page(positions: Iterator[_Position], request: VisibilityRequest) -> Obj:
    """Return the items that the parameters `offset` and `limit` select.

    A number that is out of range is taken as the nearest that is in range, as Kueue does. A limit
    of 0 means the default.
    """
    offset = max(0, _whole_number(request, "offset"))
    limit = max(0, min(_whole_number(request, "limit") or DEFAULT_LIMIT, LARGEST_LIMIT))
    page = islice(islice(positions, offset, None), limit)
    return {"items": await collect(starmap(_item, page), ITEMS_AT_A_TIME)}


def _whole_number(request: VisibilityRequest, parameter: str) -> int:
    """Return a query parameter as a 64-bit integer, or 0 if it is absent."""
    text = request.query.get(parameter) or "0"
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or abs(int(text)) >= 2**63:
        raise VisibilityError(
            400, f"{parameter} must be a whole number, such as 100, not {text[:40]!r}"
        )
    return int(text)


def _item(workload: Workload, in_cluster_queue: int, in_local_queue: int) -> Obj:
    meta = workload.meta
    metadata: Obj = {"name": meta.name, "namespace": meta.namespace}
    metadata["creationTimestamp"] = format_time(meta.created_at)
    if meta.owners:
        metadata["ownerReferences"] = [
            {"apiVersion": each.api_version, "kind": each.kind, "name": each.name, "uid": each.uid}
            for each in meta.owners
        ]
    return {
        "metadata": metadata,
        "priority": workload.priority,
        "localQueueName": workload.queue_name,
        "positionInClusterQueue": in_cluster_queue,
        "positionInLocalQueue": in_local_queue,
    }
