"""Keeps single objects of the installation up to date, such as a webhook configuration."""

from collections.abc import Callable

import structlog

from pykueue.api.objects import Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import MERGE_PATCH, METADATA_ONLY, ApiClient

log = structlog.get_logger()


class ObjectPatcher:
    """Patches one object whenever it differs from what is wanted.

    Such objects are polled, not watched, and a CRD is large. So while neither the object's version
    nor the wanted state changes, only the metadata is read.
    """

    def __init__(self, api: ApiClient, path: str) -> None:
        self._api, self._path = api, path
        self._checked: tuple[object, str] | None = None  # the last `wanted`, and the version
        self._last_error = ""

    async def ensure(self, wanted: object, change: Callable[[Obj], Obj | None]) -> bool:
        """Bring the object up to date, and return False if that should be tried again soon.

        `change` takes the stored object and returns a merge patch, or None if none is needed.
        `wanted` stands for all else that `change` depends on, and is only compared with its last
        value. API errors are not raised. After a 403 or a 404 the result is True, since trying
        again soon would not help.
        """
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
