"""The answer to `why`, for a job of any queued kind or for a Workload."""

import asyncio
import time
from collections.abc import Callable

from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import Obj
from pykueue.engine.engine import Engine
from pykueue.engine.explaining import explain
from pykueue.manager.access import Access, Action, User
from pykueue.manager.visibility.endpoint import Call, Endpoint, Failure, not_found

_LIST_WORKLOADS = Action("list", WORKLOAD.group, WORKLOAD.plural)
_STRING = {"type": "string"}
_PARAMETERS = {"kind": _STRING | {"description": "Such as Job.batch. By default, a Workload."}}
_SCHEMA = {
    "verdict": _STRING,
    "headline": _STRING,
    "since": _STRING | {"format": "date-time"},
    "details": {"type": "array", "items": _STRING},
}


def explanations(engine: Engine, access: Access) -> Endpoint:
    kinds = {_qualified(kind): kind for kind in (WORKLOAD, *engine.reviewed_kinds)}

    async def answer(call: Call) -> Obj:
        asked = call.query.get("kind") or _qualified(WORKLOAD)
        if asked not in kinds:
            queued = ", ".join(sorted(kind.name for kind in kinds.values()))
            raise Failure(400, f"pykueue does not queue {asked[:100]} here, only {queued}")

        def explanation(may_name: Callable[[str], bool]) -> Obj:
            why = explain(engine, kinds[asked], call.key, time.time(), may_name)
            if why is None:
                raise not_found("explanation", call.key[1])
            return why.to_obj()

        # The engine cannot wait for a review, so a first pass finds whose jobs would be named.
        others: set[str] = set()
        discreet = explanation(lambda namespace: _is_own(namespace, call, others))
        visible = await _listable(access, call.user, others)
        return explanation({call.key[0], *visible}.__contains__) if visible else discreet

    text = "Why a job or a Workload runs or does not, and what would help."
    return Endpoint("explanations", "", True, "Explanation", text, _PARAMETERS, _SCHEMA, answer)


def _qualified(kind: AnyKind) -> str:
    return f"{kind.name}.{kind.group}".rstrip(".")


def _is_own(namespace: str, call: Call, others: set[str]) -> bool:
    if namespace != call.key[0]:
        others.add(namespace)
    return namespace == call.key[0]


async def _listable(access: Access, user: User, namespaces: set[str]) -> set[str]:
    """A Workload names its job, so the right to list those is the right to know the names."""
    if not namespaces or await access.allows(user, _LIST_WORKLOADS):
        return namespaces
    asked = list(namespaces)
    reviews = (access.allows(user, _LIST_WORKLOADS._replace(namespace=each)) for each in asked)
    allowed = await asyncio.gather(*reviews)
    return {each for each, may in zip(asked, allowed, strict=True) if may}
