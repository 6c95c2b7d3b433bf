"""The endpoints behind `pykueue top`, for the whole cluster or for one namespace's queues."""

from pykueue.api.objects import Obj
from pykueue.explain.overview import OVERVIEWS
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility.endpoint import Endpoint, VisibilityRequest, ask_engine, not_found


def overviews(shared: SharedEngine) -> list[Endpoint]:
    """Return the endpoints `clusteroverviews` and `overviews`."""

    async def answer(request: VisibilityRequest) -> Obj:
        namespace, name = request.key
        if name not in OVERVIEWS:
            raise not_found("overview", name)
        rows_of = OVERVIEWS[name]
        rows = await ask_engine(shared, lambda engine: rows_of(engine.explain_sources, namespace))
        return {"items": rows}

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
