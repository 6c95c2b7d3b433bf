"""The endpoints behind `pykueue top`, for the whole cluster or for one namespace's queues."""

from pykueue.api.objects import Obj
from pykueue.engine.engine import Engine
from pykueue.explain.overview import OVERVIEWS
from pykueue.manager.visibility.endpoint import Endpoint, VisibilityRequest, collect, not_found

ROWS_AT_A_TIME = 50


def overviews(engine: Engine) -> list[Endpoint]:
    """Return the endpoints `clusteroverviews` and `overviews`."""

    async def answer(request: VisibilityRequest) -> Obj:
        namespace, name = request.key
        if name not in OVERVIEWS:
            raise not_found("overview", name)
        rows = OVERVIEWS[name](engine.explain_sources, namespace)
        return {"items": await collect(rows, ROWS_AT_A_TIME)}

    text = "Use against `quota` in the tree of queues, or free capacity by `topology` domain."
    cluster_wide = Endpoint(
        resource="clusteroverviews",
        subresource="",
        namespaced=False,
        kind="ClusterOverview",
        description=text,
        parameters={},
        schema={"items": {"type": "array", "items": {"type": "object"}}},
        answer=answer,
    )
    namespaced = cluster_wide._replace(resource="overviews", namespaced=True, kind="Overview")
    return [cluster_wide, namespaced]
