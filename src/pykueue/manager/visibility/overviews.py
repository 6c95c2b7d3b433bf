"""The endpoints behind `pykueue top` and `pykueue jobs`, for the whole cluster or one namespace.

A Workload names its job. So the names of jobs go only to a user who may list the Workloads,
whatever right lets them ask for an overview.
"""

from collections.abc import Callable
from functools import partial

from pykueue.api.objects import Obj
from pykueue.api.selector_text import SelectorError, parse_selector
from pykueue.api.syntax import GO_BOOLEANS, quoted
from pykueue.engine.engine import Engine
from pykueue.explain.job_list import JobList
from pykueue.explain.top.overview import OVERVIEWS
from pykueue.manager.servers.authorization import Authorizer
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility.endpoint import (
    LIST_WORKLOADS,
    Endpoint,
    VisibilityError,
    VisibilityRequest,
    ask_engine,
    not_found,
)

_PARAMETERS = {
    "labelSelector": {"type": "string", "description": "For `jobs`: selects by the jobs' labels."},
    "finished": {"type": "boolean", "description": "For `jobs`: adds those that have finished."},
    "allNamespaces": {"type": "boolean", "description": "For `jobs`: covers every namespace."},
}


def overviews(
    shared: SharedEngine, authorizer: Authorizer, clock: Callable[[], float]
) -> list[Endpoint]:
    """Return the endpoints `clusteroverviews` and `overviews`."""

    async def answer(request: VisibilityRequest) -> Obj:
        namespace, name = request.key
        if name == "jobs":
            return {"items": await job_rows(request)}
        if name not in OVERVIEWS:
            raise not_found("overview", name)
        names_all = await authorizer.allows(request.user, LIST_WORKLOADS)
        rows_of = partial(OVERVIEWS[name], names_all=names_all)
        rows = await ask_engine(shared, lambda engine: rows_of(engine.explain_sources, namespace))
        return {"items": rows}

    async def job_rows(request: VisibilityRequest) -> list[Obj]:
        namespace = "" if _flag(request, "allNamespaces") else request.key[0]
        selector, with_finished = _selector(request), _flag(request, "finished")
        names_all = await authorizer.allows(request.user, LIST_WORKLOADS)
        if not names_all:
            await authorizer.require(request.user, LIST_WORKLOADS._replace(namespace=namespace))

        def begin(engine: Engine) -> JobList:
            return JobList(
                engine.explain_sources,
                namespace,
                selector,
                with_finished=with_finished,
                may_name=lambda _: names_all,
            )

        jobs, rows = await ask_engine(shared, begin), []
        while not jobs.is_read:
            rows += await ask_engine(shared, lambda _: jobs.read_part(clock()))
        return rows

    text = "Use against `quota` by queue, free capacity by `topology` domain, or the `jobs`."
    cluster_wide = Endpoint(
        resource="clusteroverviews",
        subresource="",
        namespaced=False,
        kind="ClusterOverview",
        description=text,
        parameters=_PARAMETERS,
        schema={"items": {"type": "array", "items": {"type": "object"}}},
        answer=answer,
    )
    namespaced = cluster_wide._replace(resource="overviews", namespaced=True, kind="Overview")
    return [cluster_wide, namespaced]


def _selector(request: VisibilityRequest) -> Obj | None:
    text = request.query.get("labelSelector")
    try:
        return parse_selector(text) if text else None
    except SelectorError as error:
        raise VisibilityError(400, f"labelSelector: {error}") from None


def _flag(request: VisibilityRequest, parameter: str) -> bool:
    text = request.query.get(parameter) or "false"
    if text not in GO_BOOLEANS:
        raise VisibilityError(400, f"{parameter} must be true or false, not {quoted(text)}")
    return GO_BOOLEANS[text]
