"""The routes, authorisation and errors of the visibility API, as an API server has them."""

from functools import partial

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from pykueue.api.objects import Obj
from pykueue.engine.engine import Engine
from pykueue.manager.servers.authorization import Authorizer, Caller, Denied, ResourceAttributes
from pykueue.manager.servers.front_proxy import FrontProxy
from pykueue.manager.visibility.discovery import documents
from pykueue.manager.visibility.endpoint import GROUP, Endpoint, VisibilityError, VisibilityRequest
from pykueue.manager.visibility.overviews import overviews
from pykueue.manager.visibility.pending import pending_workloads

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    503: "ServiceUnavailable",
}


def visibility_application(
    engine: Engine, authorizer: Authorizer, proxy: FrontProxy, explanations: Endpoint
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

    async def answer(endpoint: Endpoint, version: str, request: web.Request) -> web.Response:
        user = await caller(request)
        key = request.match_info.get("namespace", ""), request.match_info["name"]
        await authorizer.require(
            user, ResourceAttributes("get", GROUP, endpoint.resource, endpoint.subresource, *key)
        )
        if not engine.loaded:
            raise VisibilityError(
                503, "The manager is still loading the cluster. Try again shortly."
            )
        if not engine.scheduler_sync.is_consistent:
            raise VisibilityError(
                503, f"There is no answer, since {engine.scheduler_sync.general_failure}."
            )
        header = {"apiVersion": f"{GROUP}/{version}", "kind": endpoint.kind, "metadata": {}}
        return _json(header | await endpoint.answer(VisibilityRequest(user, key, request.query)))

    endpoints = [*pending_workloads(engine), explanations, *overviews(engine)]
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


def _json(obj: Obj, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(obj), status=status, content_type="application/json")
