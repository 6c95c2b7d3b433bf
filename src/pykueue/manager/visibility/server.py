"""The routes, authorisation and errors of the visibility API, as an API server has them."""

from collections.abc import Callable, Iterator
from functools import partial

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from pykueue.api.objects import Obj
from pykueue.manager.servers.authorization import Authorizer, Caller, Denied, ResourceAttributes
from pykueue.manager.servers.front_proxy import FrontProxy
from pykueue.manager.servers.streaming import Streamer
from pykueue.manager.shared_engine import SharedEngine
from pykueue.manager.visibility.discovery import documents
from pykueue.manager.visibility.endpoint import GROUP, Endpoint, VisibilityError, VisibilityRequest
from pykueue.manager.visibility.overviews import overviews
from pykueue.manager.visibility.pending import pending_workloads

_JSON = "application/json"
_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    503: "ServiceUnavailable",
}


def visibility_application(
    shared: SharedEngine,
    authorizer: Authorizer,
    proxy: FrontProxy,
    explanations: Endpoint,
    clock: Callable[[], float],
) -> web.Application:
    """Return the application that serves every endpoint and the discovery documents.

    The caller is the user that the aggregator names, or else the owner of the bearer token.
    """

    async def caller(request: web.Request) -> Caller:
        return proxy.user(request) or await authorizer.authenticate(request)

    # Discovery answers even while the store is loading. The namespace controller deletes no
    # namespace while the discovery of any API fails.
    async def describe(path: str, document: Obj, request: web.Request) -> web.Response:
        await authorizer.require_path(await caller(request), path)
        return _json(document)

    async def answer(endpoint: Endpoint, version: str, request: web.Request) -> web.StreamResponse:
        user = await caller(request)
        key = request.match_info.get("namespace", ""), request.match_info["name"]
        await authorizer.require(
            user, ResourceAttributes("get", GROUP, endpoint.resource, endpoint.subresource, *key)
        )
        if not shared.engine.loaded:
            raise VisibilityError(
                503, "The manager is still loading the cluster. Try again shortly."
            )
        header = {"apiVersion": f"{GROUP}/{version}", "kind": endpoint.kind, "metadata": {}}
        body = header | await endpoint.answer(VisibilityRequest(user, key, request.query))
        if "items" not in body:
            return _json(body)
        response = web.StreamResponse(headers={"Content-Type": _JSON})
        return await streamer.send(request, response, _list_in_pieces(body))

    streamer = Streamer()
    endpoints = [*pending_workloads(shared), explanations, *overviews(shared, authorizer, clock)]
    app = web.Application(middlewares=[_errors_as_status])
    for path, document in documents(endpoints).items():
        for spelling in (path, f"{path}/"):
            app.router.add_get(spelling, partial(describe, path, document))
    for each in endpoints:
        for version in each.versions:
            app.router.add_get(each.path(version), partial(answer, each, version))
    return app


@web.middleware
async def _errors_as_status(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except VisibilityError as error:
        return _status(error.status, str(error), error.details)
    except Denied as denial:
        return _status(denial.status, str(denial))
    except web.HTTPNotFound:
        return _status(404, "the server could not find the requested resource")
    except web.HTTPMethodNotAllowed:
        return _status(405, "the visibility API can only be read: use GET")


def _status(code: int, message: str, details: Obj | None = None) -> web.Response:
    status = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
    outcome = {"code": code, "reason": _REASONS[code], "message": message, "details": details or {}}
    return _json(status | outcome, code)


def _list_in_pieces(body: Obj) -> Iterator[bytes]:
    """Yield the JSON of a list item by item, since the whole can be tens of megabytes."""
    header = {field: value for field, value in body.items() if field != "items"}
    yield orjson.dumps(header).removesuffix(b"}") + b',"items":['
    for index, item in enumerate(body["items"]):
        yield (b"," if index else b"") + orjson.dumps(item)
    yield b"]}"


def _json(obj: Obj, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(obj), status=status, content_type=_JSON)
