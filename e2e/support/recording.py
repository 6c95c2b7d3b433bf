"""Record every watch event of a collection, so that a brief wrong state is not missed."""

import threading

import httpx

from pykueue.api.objects import Obj
from pykueue.sandbox.client import Client
from pykueue.sandbox.errors import SandboxError


class Recording:
    def __init__(self, kube: Client, path: str) -> None:
        self.events: list[tuple[str, Obj]] = []
        self._closed = False
        version = kube.request("GET", path, params={"limit": 1})["metadata"]["resourceVersion"]
        threading.Thread(target=self._follow, args=(kube, path, version), daemon=True).start()

    def objects(self, event_type: str | None = None) -> list[Obj]:
        assert not self._closed, "the recording was cut short"
        return [obj for kind, obj in list(self.events) if event_type in (None, kind)]

    def close(self) -> None:
        self._closed = True

    def _follow(self, kube: Client, path: str, version: str) -> None:
        try:
            while not self._closed:
                for event, obj in kube.watch(path, version, seconds=10):
                    if self._closed:
                        return
                    version = obj["metadata"]["resourceVersion"]
                    self.events.append((event, obj))
        except (httpx.HTTPError, SandboxError):
            self._closed = True
