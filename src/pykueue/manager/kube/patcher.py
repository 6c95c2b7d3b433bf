"""Keeps single objects up to date."""

from collections.abc import Callable

import structlog

from pykueue.api.objects import Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import MERGE_PATCH, METADATA_ONLY, ApiClient

log = structlog.get_logger()


class ObjectPatcher:
    """Keeps one object as it is wanted. While neither changes, only its metadata is read."""

    def __init__(self, api: ApiClient, path: str) -> None:
        self._api, self._path = api, path
        self._checked: tuple[object, str] | None = None
        self._last_error = ""

    async def ensure(self, wanted: object, change: Callable[[Obj], Obj | None]) -> bool:
        """`change` gives the merge patch that `wanted` calls for. False means: try again soon."""
        try:
            await self._ensure(wanted, change)
        except ApiError as error:
            if error.status not in (404, 409) and str(error) != self._last_error:
                log.error("Cannot keep an object up to date", path=self._path, error=str(error))
            self._last_error = str(error)
            return error.status in (403, 404)  # parts of an installation may be left out
        self._last_error = ""
        return True

    async def _ensure(self, wanted: object, change: Callable[[Obj], Obj | None]) -> None:
        if self._checked:
            checked_for, checked_version = self._checked
            if checked_for == wanted:
                head = await self._api.call("GET", self._path, accept=METADATA_ONLY)
                if _version(head) == checked_version:
                    return
        obj = await self._api.call("GET", self._path)
        if patch := change(obj):
            metadata = patch.get("metadata", {}) | {"resourceVersion": _version(obj)}
            obj = await self._api.call(
                "PATCH",
                self._path,
                patch | {"metadata": metadata},
                params={"fieldManager": "pykueue"},
                content_type=MERGE_PATCH,
            )
            log.info("Updated", path=self._path)
        self._checked = wanted, _version(obj)


def _version(obj: Obj) -> str:
    return str(obj["metadata"]["resourceVersion"])
