"""The endpoint behind `pykueue why`, for a job of any queued kind or for a Workload."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog

from pykueue.api.kinds import EVENT, WORKLOAD, AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta
from pykueue.engine.engine import Engine
from pykueue.engine.refusals import REFUSED_REASON
from pykueue.explain import answer_why
from pykueue.explain.answer import Answer
from pykueue.explain.recorded_events import uid_with_events, with_recorded_events
from pykueue.explain.refused_writes import with_refused_write
from pykueue.manager.kube.client import ApiClient, path_of
from pykueue.manager.servers.authorization import Authorizer, Caller
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility.endpoint import (
    LIST_WORKLOADS,
    Endpoint,
    Pacer,
    VisibilityError,
    VisibilityRequest,
    not_found,
)

_MAX_NAMESPACES_REVIEWED = 32  # The jobs of any further ones go without a name.
_STRING = {"type": "string"}
_PARAMETERS = {"kind": _STRING | {"description": "Such as Job.batch. By default, a Workload."}}
_SCHEMA = {
    "verdict": _STRING,
    "headline": _STRING,
    "since": _STRING | {"format": "date-time"},
    "details": {"type": "array", "items": _STRING},
    "remedies": {"type": "array", "items": {"type": "object"}},
}

log = structlog.get_logger()


def explanations(
    shared: SharedEngine, authorizer: Authorizer, api: ApiClient, clock: Callable[[], float]
) -> Endpoint:
    """Return the endpoint `explanations`."""
    kinds = {_qualified(kind): kind for kind in shared.engine.explained_kinds}
    pacer = Pacer(shared)

    async def answer(request: VisibilityRequest) -> Obj:
        asked = request.query.get("kind") or _qualified(WORKLOAD)
        if asked not in kinds:
            queued = ", ".join(sorted(kind.name for kind in kinds.values()))
            raise VisibilityError(400, f"pykueue does not queue {asked[:100]} here, only {queued}")

        kind, (namespace, name) = kinds[asked], request.key

        def explanation(may_name: Callable[[str], bool], engine: Engine) -> Answer:
            result = answer_why(engine.explain_sources, kind, request.key, clock(), may_name)
            if result is None:
                raise not_found("explanation", name)
            return result

        # The engine must not wait for a SubjectAccessReview while an answer is worked out. So a
        # first pass names no job of another namespace, and notes which namespaces came up.
        others: set[str] = set()

        def note_and_refuse(other_namespace: str) -> bool:
            if len(others) < _MAX_NAMESPACES_REVIEWED:
                others.add(other_namespace)
            return False

        def job_awaiting_write(engine: Engine) -> Meta | None:
            job = engine.store.get(kind, request.key)
            awaits = job and (result.awaits_write or engine.wants_to_write(kind, job, clock()))
            return job.meta if job and awaits else None

        sees_all = await authorizer.allows(request.user, LIST_WORKLOADS)
        may_name = (lambda _: True) if sees_all else note_and_refuse
        result = await pacer.ask(partial(explanation, may_name))
        if visible := await _listable_namespaces(authorizer, request.user, others):
            result = await pacer.ask(partial(explanation, visible.__contains__))
        if job := await shared.call(partial(job_awaiting_write, shared.engine)):
            refusals = await _events(api, namespace, job.uid, f"reason={REFUSED_REASON}")
            result = await shared.call(
                partial(
                    with_refused_write, result, refusals, namespace, shared.engine.store, clock()
                )
            )
        record = shared.engine.store.get(kind, request.key)
        if uid := record and uid_with_events(kind, record, result):
            warnings = await _events(api, namespace, uid, "type=Warning")
            result = with_recorded_events(result, warnings)
        return result.to_obj()

    return Endpoint(
        resource="explanations",
        subresource="",
        namespaced=True,
        kind="Explanation",
        description="Why a job or a Workload runs or does not, and what would help.",
        parameters=_PARAMETERS,
        schema=_SCHEMA,
        answer=answer,
    )


async def _events(api: ApiClient, namespace: str, uid: str, having: str) -> list[Obj]:
    """Read from the API server those events of a job that match a field selector.

    Only the leader sees a refusal, but any replica may be asked, so the events are the shared
    record.
    """
    selector = f"involvedObject.uid={uid},{having}"
    reply = await api.send("GET", path_of(EVENT, namespace), params={"fieldSelector": selector})
    if not reply.ok:
        log.warning("Cannot read a job's events", namespace=namespace, error=reply.message)
    return list(reply.json()["items"] or ()) if reply.ok else []


def _qualified(kind: AnyKind) -> str:
    """Return a kind as the `kind` parameter spells it, such as `Job.batch` or `Pod`."""
    return f"{kind.name}.{kind.group}".rstrip(".")


async def _listable_namespaces(
    authorizer: Authorizer, user: Caller, namespaces: set[str]
) -> set[str]:
    """Return those of the namespaces in which the user may list Workloads."""
    asked = list(namespaces)
    reviews = (authorizer.allows(user, LIST_WORKLOADS._replace(namespace=each)) for each in asked)
    allowed = await asyncio.gather(*reviews)
    return {each for each, may in zip(asked, allowed, strict=True) if may}
