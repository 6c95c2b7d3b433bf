"""What the models of other controllers share."""

import zlib
from collections import deque
from contextlib import suppress

import orjson

from tests.simulator import raw
from tests.simulator.cluster.server import Rejection, create, patch


class Controller:
    """A controller that plans its calls first and sends them later.

    Like a real controller, it can therefore act on state that has changed since.
    """

    name = ""
    kinds = ()  # a change to one of these makes it look again

    def __init__(self, server):
        self.server = server
        self.dirty = False
        self.planned_calls = deque()
        self.is_silent = False

    def calls(self):
        """Yield the calls that the server's present state asks for."""
        raise NotImplementedError

    def look(self):
        """Plan new calls, if something has changed and the last plan has been sent."""
        if self.dirty and not self.planned_calls:
            self.dirty = False
            self.planned_calls.extend(() if self.is_silent else self.calls())

    def act_once(self):
        self.look()
        if self.planned_calls:
            with suppress(Rejection):  # what made it fail also makes it look again
                self.server.send(self.planned_calls.popleft(), self.name)

    def act(self):
        self.look()
        while self.planned_calls:
            self.act_once()

    def owned(self, kind, owner):
        uid = raw.uid(owner)
        return [each for each in self.server.all(kind) if raw.controller_uid(each) == uid]

    def adopt_and_release(self, owner, selector):
        """Yield the calls that adopt matching orphans and release pods that no longer match.

        The generator returns the pods that belong to the owner afterwards.
        """
        uid, own = raw.uid(owner), []
        for pod in self.server.all("Pod"):
            controller = raw.controller_uid(pod)
            if controller not in (uid, None) or raw.namespace(pod) != raw.namespace(owner):
                continue
            selected = self.selects(owner, selector, pod)
            if selected and controller:
                own.append(pod)
            elif (selected or controller) and not (raw.deleting(owner) or raw.deleting(pod)):
                owners = [each for each in raw.owners(pod) if each["uid"] != uid]
                if selected:
                    owners.append(reference(owner))
                    own.append(pod)
                yield patch(pod, {"metadata": {"ownerReferences": owners or None}})
        return own

    def selects(self, owner, selector, pod):
        return raw.matches(pod, selector)

    def with_conditions(self, obj, states):
        """Return an object's conditions with these states set. None is added as False."""
        found = {each["type"]: each for each in raw.conditions(obj)}
        for kind, is_true in states.items():
            if is_true != raw.has(obj, kind):
                found[kind] = {"type": kind, "status": str(is_true), "reason": kind, "message": ""}
                found[kind]["lastTransitionTime"] = self.server.timestamp()
        return list(found.values())


def status_calls(obj, status):
    stored = obj.get("status") or {}
    if raw.patched(stored, status) != stored:
        yield patch(obj, {"status": status}, "status")


def reference(owner):
    identity = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": raw.name(owner)}
    return identity | {"uid": raw.uid(owner), "controller": True, "blockOwnerDeletion": True}


def child(owner, api, kind, name, spec, labels=None, annotations=None):
    meta = {"name": name, "namespace": raw.namespace(owner), "ownerReferences": [reference(owner)]}
    meta |= {"labels": labels} if labels else {}
    meta |= {"annotations": annotations} if annotations else {}
    return create({"apiVersion": api, "kind": kind, "metadata": meta, "spec": spec})


def pod_from(template, owner, name, labels):
    meta = template["metadata"]
    labels = (meta.get("labels") or {}) | labels
    return child(owner, "v1", "Pod", name, template["spec"], labels, meta.get("annotations"))


def revision(template):
    return f"r{zlib.crc32(orjson.dumps(template, option=orjson.OPT_SORT_KEYS)):x}"
