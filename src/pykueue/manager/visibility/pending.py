"""Kueue's `pendingworkloads` of a ClusterQueue or a LocalQueue, in queue order."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, starmap

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.objects import Key, Obj
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.engine.engine import Engine
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility.endpoint import (
    VERSIONS,
    Endpoint,
    VisibilityError,
    VisibilityRequest,
    ask_engine,
    not_found,
)

DEFAULT_LIMIT = 1000
LARGEST_LIMIT = 100_000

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
_PageOf = Callable[[VisibilityRequest, Engine], list[_Position]]


def pending_workloads(shared: SharedEngine) -> list[Endpoint]:
    """Return the endpoint for ClusterQueues and the one for LocalQueues."""

    async def answer(page_of: _PageOf, request: VisibilityRequest) -> Obj:
        page = await ask_engine(shared, partial(page_of, request))
        return {"items": starmap(_item, page)}

    return [
        Endpoint(
            resource=parent.plural,
            subresource="pendingworkloads",
            namespaced=parent.namespaced,
            kind="PendingWorkloadsSummary",
            description="The Workloads that wait in a queue, in the order in which they are tried.",
            parameters=_PARAMETERS,
            schema=_SCHEMA,
            answer=partial(answer, page_of),
            versions=VERSIONS,
        )
        for parent, page_of in ((CLUSTER_QUEUE, _of_cluster_queue), (LOCAL_QUEUE, _of_local_queue))
    ]


def _of_cluster_queue(request: VisibilityRequest, engine: Engine) -> list[_Position]:
    name, scheduler = request.key[1], engine.scheduler
    if engine.store.get(CLUSTER_QUEUE, request.key) is None:
        raise not_found("clusterqueue", name)
    count = scheduler.cluster_queue_report(name).pending
    return _page(_with_positions(scheduler.pending(name)), count, request)


def _of_local_queue(request: VisibilityRequest, engine: Engine) -> list[_Position]:
    key, scheduler = request.key, engine.scheduler
    queue = engine.store.get(LOCAL_QUEUE, key)
    if queue is None:
        raise not_found("localqueue", key[1])
    pending = enumerate(scheduler.pending(queue.cluster_queue))
    own = ((each, overall) for overall, each in pending if each.local_queue == key)
    positions = ((*entry, local) for local, entry in enumerate(own))
    return _page(positions, scheduler.local_queue_report(key).pending, request)


def _with_positions(pending: Iterable[Workload]) -> Iterator[_Position]:
    """Number a ClusterQueue's pending Workloads from 0, overall and within each LocalQueue."""
    ahead: Counter[Key] = Counter()
    for position, workload in enumerate(pending):
        queue = workload.local_queue
        yield workload, position, ahead[queue]
        ahead[queue] += 1


def _page(
    positions: Iterator[_Position], count: int, request: VisibilityRequest
) -> list[_Position]:
    """Return those of `count` positions that `offset` and `limit` select, and read no further.

    A number that is out of range is taken as the nearest that is in range, as Kueue does. A limit
    of 0 means the default.
    """
    offset = max(0, _whole_number(request, "offset"))
    limit = max(0, min(_whole_number(request, "limit") or DEFAULT_LIMIT, LARGEST_LIMIT))
    stop = min(offset + limit, count)
    return list(islice(positions, offset, stop)) if offset < stop else []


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
