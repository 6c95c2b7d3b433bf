"""The admission and conversion webhooks, on the paths at which Kueue serves them.

This module only speaks HTTP and the review formats. The engine defaults and validates an object,
and `api.conversion` converts it. Every replica answers, whether or not it leads.

A review may need an object that the store lacks, such as an owner that was created a moment ago.
The engine does no I/O, so it returns a Read in place of an answer. The object is then fetched, and
the review runs again with it.

A review reads only the store, so it runs between two turns of the engine's work and never waits for
that work to end. The exceptions are a pod's resize and the extension of a time limit, which the
scheduler must judge. The warning that a job could never start needs the scheduler too, but gives up
on a busy engine.
"""

import asyncio
import base64
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson
import structlog
from aiohttp import web

from pykueue.api.conversion import V1BETA1, ConversionError, convert
from pykueue.api.json_text import decode, encode
from pykueue.api.objects import Obj
from pykueue.core.requests import Outcome, Read
from pykueue.engine.review import ReviewResult, reads_scheduler
from pykueue.integrations.contract import UserInfo
from pykueue.manager.errors import ApiError
from pykueue.manager.event_loop import in_turns
from pykueue.manager.json_list import JsonList
from pykueue.manager.kube.client import JSON, ApiClient
from pykueue.manager.kube.writer import read
from pykueue.manager.servers.start_warnings import StartWarnings
from pykueue.manager.shared_engine import SharedEngine

# An admission review has two objects of at most 3 MiB. A conversion review may have a whole page.
LARGEST_ADMISSION_BYTES = 8 << 20
LARGEST_CONVERSION_BYTES = 32 << 20
# After our outage the API server refills its v1beta1 cache, with a call for each object. Our first
# lists do not need those conversions, so each is delayed a little while the lists are under way.
DOWNGRADE_PAUSE_SECONDS = 0.02
MAX_READS = 16
READ_SECONDS = 8  # the API server waits for 10

log = structlog.get_logger()


class Webhooks:
    """The handlers of the webhook server. `changed` is set when a review adds to the store."""

    def __init__(
        self,
        shared: SharedEngine,
        api: ApiClient,
        changed: asyncio.Event,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._shared, self._engine, self._api, self._changed = shared, shared.engine, api, changed
        self._start_warnings, self._clock = StartWarnings(shared), clock

    def application(self) -> web.Application:
        app = web.Application(client_max_size=LARGEST_ADMISSION_BYTES)
        app.router.add_post("/{phase:mutate|validate}{kind:(-.*)?}", self._admit)
        app.router.add_post("/convert", self._convert)
        return app

    async def _admit(self, http: web.Request) -> web.Response:
        review = _parse_review(await http.read(), "AdmissionReview", "kind", "operation")
        request = review["request"]
        try:
            async with asyncio.timeout(READ_SECONDS):
                response = await self._review(
                    request, mutating=http.match_info["phase"] == "mutate"
                )
        except (ApiError, TimeoutError) as error:
            # An HTTP error leaves the outcome to the webhook's failure policy.
            cause = f"pykueue cannot read the object's owners or queue: {error or 'timed out'}"
            raise web.HTTPServiceUnavailable(text=cause) from error
        return _answer(review, response)

    async def _convert(self, http: web.Request) -> web.Response:
        http = http.clone(client_max_size=LARGEST_CONVERSION_BYTES)
        objects = JsonList(await http.read())
        review = _parse_review(objects.envelope, "ConversionReview", "objects", "desiredAPIVersion")
        if review["request"]["desiredAPIVersion"] == V1BETA1 and not self._engine.loaded:
            await asyncio.sleep(DOWNGRADE_PAUSE_SECONDS)
        return await _converted(review, objects)

    async def _review(self, request: Obj, mutating: bool) -> Obj:
        """Return the `response` of an AdmissionReview, after any reads that the engine asks for."""
        sent = request.get("object")
        if request["operation"] not in ("CREATE", "UPDATE") or not isinstance(sent, dict):
            return {"allowed": True}
        if namespace := request.get("namespace"):
            sent.setdefault("metadata", {})["namespace"] = namespace
        kind, old = request["kind"], request.get("oldObject")
        sender = request.get("userInfo") or {}
        user = UserInfo(sender.get("username") or "", tuple(sender.get("groups") or ()))
        subject = kind["kind"], kind["group"], sent, old, mutating
        fetched: dict[Read, Obj | None] = {}
        review = partial(self._engine.review, *subject, fetched, user)
        must_wait = reads_scheduler(*subject)
        for _ in range(MAX_READS):
            result = (
                await self._shared.call(partial(self._in_line, review)) if must_wait else review()
            )
            if not isinstance(result, Read):
                break
            fetched[result] = await self._fetch(result)
        else:
            raise ApiError(0, f"still undecided after {MAX_READS} reads")
        response: Obj = {"allowed": not result.faults}
        warnings = list(result.warnings)
        may_warn = not (mutating or result.faults)
        if may_warn and (never := await self._start_warnings.of(*subject[:-1])):
            warnings = [never, *(each for each in warnings if each not in result.obstacles)]
        if warnings:
            response["warnings"] = warnings
        if result.faults:
            message = "; ".join(map(str, result.faults))
            response["status"] = {"code": 403, "reason": "Forbidden", "message": message}
        elif mutating and (patch := list(json_patch(sent, result.obj))):
            encoded = base64.b64encode(encode(patch)).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        return response

    def _in_line(self, review: Callable[[], ReviewResult | Read]) -> ReviewResult | Read:
        """Make a review that reads the scheduler, whose clock stands still on an idle standby."""
        self._engine.scheduler_sync.pass_time(self._clock())
        return review()

    async def _fetch(self, wanted: Read) -> Obj | None:
        """Read an object for this review and for the store, or return None. Raises ApiError."""
        result = await read(self._api, wanted)
        if result.outcome is Outcome.NOT_FOUND:
            return None
        if result.body is None:
            raise ApiError(0, result.message)
        if self._shared.has_room:  # The watch brings it too, so this only saves further reads.
            self._shared.submit(partial(self._observe, wanted, result.body))
        return result.body

    def _observe(self, wanted: Read, obj: Obj) -> None:
        self._engine.observe(wanted.kind, obj)
        self._changed.set()


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Obj]:
    """Yield the RFC 6902 operations from `old` to `new`. A list that changed is replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield {"op": "add", "path": path, "value": new}
        return
    for name in old | new:
        if name not in old or name not in new or old[name] != new[name]:
            pointer = f"{path}/{name.replace('~', '~0').replace('/', '~1')}"
            if name in new:
                yield from json_patch(old.get(name), new[name], pointer)
            else:
                yield {"op": "remove", "path": pointer}


async def _converted(review: Obj, objects: JsonList) -> web.Response:
    """Answer a ConversionReview of these objects, in several turns if there are many."""
    encoded = []
    try:
        async for obj in in_turns(objects):
            # The API server keeps its own copy of these, and they are half of what it would parse.
            obj.get("metadata", {}).pop("managedFields", None)
            converted = convert(obj, review["request"]["desiredAPIVersion"])
            encoded.append(orjson.Fragment(encode(converted)))  # a fraction of the memory
    except ConversionError as error:
        log.warning("Cannot convert an object", error=str(error))
        return _answer(review, {"result": {"status": "Failure", "message": str(error)}})
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"The objects cannot be read: {error}") from error
    return _answer(review, {"result": {"status": "Success"}, "convertedObjects": encoded})


def _parse_review(body: bytes, kind: str, *fields: str) -> Obj:
    """Parse the body as a review of this kind with these fields in its request, or answer 400."""
    try:
        review = decode(body)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"The body is not JSON: {error}") from error
    request = review.get("request") if isinstance(review, dict) else None
    if not isinstance(request, dict) or review.get("kind") != kind:
        raise web.HTTPBadRequest(text=f"The body must be a {kind} with a request")
    if missing := [field for field in ("uid", *fields) if request.get(field) is None]:
        raise web.HTTPBadRequest(text=f"The {kind} lacks request.{missing[0]}")
    return dict(review)


def _answer(review: Obj, response: Obj) -> web.Response:
    answer = {"apiVersion": review.get("apiVersion"), "kind": review["kind"]}
    answer["response"] = response | {"uid": review["request"]["uid"]}
    return web.Response(body=orjson.dumps(answer), content_type=JSON)
