"""A minimal informer and work queue for the simulators, and helpers that they share."""

import contextlib
import queue
import threading
import time
import traceback
from collections.abc import Callable

import httpx

from pykueue.api.objects import Key, Obj, dig
from pykueue.sandbox.client import Client, RequestError, now, ref
from pykueue.sandbox.errors import SandboxError

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 3.0


def key(obj: Obj) -> Key:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def is_deleted(obj: Obj) -> bool:
    """Return whether the object is being deleted."""
    return "deletionTimestamp" in obj["metadata"]


def owner_reference(owner: Obj) -> Obj:
    meta = owner["metadata"]
    identity = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    return identity | {"name": meta["name"], "uid": meta["uid"], "controller": True}


def is_owned_by(obj: Obj, owner: Obj) -> bool:
    references = obj["metadata"].get("ownerReferences", [])
    return any(reference["uid"] == owner["metadata"]["uid"] for reference in references)


def warn(kube: Client, obj: Obj, reason: str, message: str) -> None:
    """Post a warning event for `kubectl describe`, once for each object and reason."""
    namespace, name = key(obj)
    uid = obj["metadata"]["uid"]
    about = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "uid": uid}
    event = ref("Event", f"{uid}.{reason.lower()}", namespace) | {
        "involvedObject": about | {"namespace": namespace, "name": name},
        "source": {"component": "sandbox"},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "firstTimestamp": now(),
        "lastTimestamp": now(),
    }
    with contextlib.suppress(RequestError):
        kube.create(event)


def create_for(kube: Client, owner: Obj, child: Obj) -> None:
    """Create `child`. If the API server refuses, post a warning on `owner` and raise."""
    try:
        kube.create(child)
    except RequestError as error:
        if error.code != 409:
            warn(kube, owner, "FailedCreate", error.message)
        raise


class Informer:
    """Keeps the current objects of one kind, and calls its listeners with each event."""

    def __init__(self, kube: Client, kind: str) -> None:
        self._kube, self._kind = kube, kind
        self.objects: dict[Key, Obj] = {}
        self.listeners: list[Callable[[str, Obj], None]] = []

    def labelled(self, namespace: str, label: str, value: str) -> list[Obj]:
        """Return the objects of a namespace that have this label and value."""
        return [
            obj
            for (space, _), obj in list(self.objects.items())
            if space == namespace and dig(obj, "metadata", "labels", label) == value
        ]

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while True:
            with contextlib.suppress(httpx.HTTPError, SandboxError):
                self._list_and_watch()
            time.sleep(0.5)

    def _list_and_watch(self) -> None:
        path = self._kube.collection(self._kind)
        found = self._kube.request("GET", path)
        identity = {"apiVersion": found["apiVersion"], "kind": self._kind}
        listed = {key(item): item | identity for item in found["items"]}
        for gone in self.objects.keys() - listed.keys():
            self._apply("DELETED", self.objects[gone])
        for obj in listed.values():
            self._apply("ADDED", obj)
        for event, obj in self._kube.watch(path, found["metadata"]["resourceVersion"]):
            self._apply(event, obj)

    def _apply(self, event: str, obj: Obj) -> None:
        if event == "DELETED":
            self.objects.pop(key(obj), None)
        else:
            self.objects[key(obj)] = obj
        for listener in self.listeners:
            listener(event, obj)


class Worker:
    """Reconciles keys one at a time, and again with a growing delay after a failed request."""

    def __init__(self, reconcile: Callable[[Key], None]) -> None:
        self._reconcile = reconcile
        self._queue: queue.SimpleQueue[Key] = queue.SimpleQueue()
        self._waiting: set[Key] = set()
        self._delays: dict[Key, float] = {}
        self._timers: dict[Key, threading.Timer] = {}
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, item: Key) -> None:
        if item not in self._waiting:
            self._waiting.add(item)
            self._queue.put(item)

    def add_later(self, item: Key, seconds: float) -> None:
        """Queue the item that is being reconciled again later. An earlier pass cancels this."""
        timer = self._timers[item] = threading.Timer(seconds, self.add, [item])
        timer.daemon = True
        timer.start()

    def _run(self) -> None:
        while True:
            item = self._queue.get()
            self._waiting.discard(item)
            if timer := self._timers.pop(item, None):
                timer.cancel()
            delay = self._delays.pop(item, _FIRST_RETRY_SECONDS)
            try:
                self._reconcile(item)
            except (SandboxError, httpx.HTTPError) as error:
                print("/".join(item), error, flush=True)
                self._delays[item] = min(2 * delay, _LONGEST_RETRY_SECONDS)
                self.add_later(item, delay)
            except Exception:  # one malformed object must not stop the others
                traceback.print_exc()
