"""Plays the cluster autoscaler, as far as it answers ProvisioningRequests.

A request is Accepted, and gets a booking as soon as there is room for all of its pods. Until its
wait is over, Provisioned is False and gives an estimate. Then its nodes are created, and it is
Provisioned or Failed. Later the booking expires, and at the end of its run time the capacity is
revoked. The request's parameters set these times, as `autoscaler_script` describes.

Like the real one, this works in a loop over all requests, oldest first. What it has decided is kept
in memory, and written to a request's status until that write succeeds.
"""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from pykueue.api.objects import Key, Obj
from pykueue.api.times import format_time
from pykueue.sandbox.client import Client, RequestError, now
from pykueue.sandbox.simulated.autoscaler_script import Script, read_pod_sets, read_script
from pykueue.sandbox.simulated.informer import Informer, Worker, key, warn
from pykueue.sandbox.simulated.node_pool import MAX_NODES, Booking, NodePool
from pykueue.sandbox.simulated.packing import ImpossibleError, PodSet

_LOOP: Key = "autoscaler", "loop"
_LOOP_SECONDS = 0.5
# Nodes outlast the revocation by this much, so that their pods can be stopped in good order.
_NOTICE_SECONDS = 10


class _Class(NamedTuple):
    """Whether a provisioning class uses the room on nodes that exist, and whether it adds nodes."""

    reuses: bool
    adds: bool


_CLASSES = {
    "queued-provisioning.gke.io": _Class(reuses=False, adds=True),
    "best-effort-atomic-scale-up.autoscaling.x-k8s.io": _Class(reuses=True, adds=True),
    "check-capacity.autoscaling.x-k8s.io": _Class(reuses=True, adds=False),
}


@dataclass
class _Answer:
    """What has become of one request. `name` is also that of its booking and its rack."""

    request: Obj
    name: str
    accepted_at: float
    script: Script = field(default_factory=Script)
    pod_sets: list[PodSet] = field(default_factory=list)
    is_to_fail: bool = False
    booking: Booking | None = None
    provisioned_at: float | None = None
    conditions: dict[str, Obj] = field(default_factory=dict)
    is_written: bool = True

    def say(self, kind: str, reason: str, message: str, *, status: bool = True) -> None:
        condition = {"type": kind, "status": str(status), "reason": reason, "message": message}
        if not condition.items() <= self.conditions.get(kind, {}).items():
            self.conditions[kind] = condition | {"lastTransitionTime": now()}
            self.is_written = False


class Autoscaler:
    """Answers the ProvisioningRequests of three classes, and leaves the others alone."""

    def __init__(self, kube: Client, requests: Informer, pods: Informer) -> None:
        self._kube, self._requests = kube, requests
        self._pool = NodePool(kube, pods)
        self._answers: dict[str, _Answer] = {}  # by the request's UID
        self._ignored: set[str] = set()
        self._attempts: Counter[str] = Counter()  # by the UID of the requests' owner
        self._numbers = itertools.count(1)
        self._worker = Worker(self._reconcile)
        requests.listeners.append(lambda event, request: self._worker.add(_LOOP))

    def _reconcile(self, _: Key) -> None:
        requests = {each["metadata"]["uid"]: each for each in list(self._requests.objects.values())}
        for uid in self._answers.keys() - requests.keys():
            self._pool.release(self._answers.pop(uid).name)
        for uid, request in requests.items():
            if uid not in self._answers and uid not in self._ignored:
                self._notice(uid, request)
        for answer in self._answers.values():
            try:
                self._advance(answer)
            except ImpossibleError as error:
                self._fail(answer, "ProvisioningFailed", str(error))
            self._write(answer)
        self._pool.remove_idle()
        if self._answers or self._pool:
            self._worker.add_later(_LOOP, _LOOP_SECONDS)

    def _notice(self, uid: str, request: Obj) -> None:
        if request["spec"]["provisioningClassName"] in _CLASSES:
            self._answers[uid] = _Answer(request, f"auto-{next(self._numbers)}", time.time())
        else:
            self._ignored.add(uid)
            message = f"The sandbox's autoscaler answers only the classes {', '.join(_CLASSES)}."
            warn(self._kube, request, "NotSimulated", message)

    def _advance(self, answer: _Answer) -> None:
        if not answer.conditions:
            self._accept(answer)
        if answer.provisioned_at is None and "Failed" not in answer.conditions:
            self._provision(answer)
        if answer.booking and answer.provisioned_at is not None:
            self._expire(answer, answer.booking, time.time() - answer.provisioned_at)

    def _accept(self, answer: _Answer) -> None:
        answer.script = read_script(answer.request["spec"].get("parameters") or {})
        answer.pod_sets = read_pod_sets(self._kube, answer.request)
        meta = answer.request["metadata"]
        owner = (meta.get("ownerReferences") or [meta])[0]["uid"]
        self._attempts[owner] += 1
        answer.is_to_fail = self._attempts[owner] <= answer.script.failures
        answer.say("Accepted", "Accepted", "The sandbox's autoscaler has accepted the request.")

    def _provision(self, answer: _Answer) -> None:
        script, waited = answer.script, time.time() - answer.accepted_at
        booking = answer.booking = answer.booking or self._book(answer)
        if booking and waited >= script.wait_seconds:
            if answer.is_to_fail:
                self._fail(answer, "OutOfResources", "The cloud is out of nodes, by simFailures.")
            else:
                self._pool.create_nodes(booking)
                answer.provisioned_at = time.time()
                answer.say("Provisioned", *_success(len(booking.new)))
        elif waited >= script.valid_seconds:
            self._fail(answer, "Expired", f"No capacity came within {script.valid_seconds}s.")
        elif booking:
            estimate = format_time(answer.accepted_at + script.wait_seconds)
            message = f"Waiting for capacity, which is expected at {estimate}."
            answer.say("Provisioned", "WaitingForCapacity", message, status=False)

    def _book(self, answer: _Answer) -> Booking | None:
        """Book room for a request, or tell it why there is none."""
        spec = answer.request["spec"]
        reuses, adds = _class_of(answer)
        request, pod_sets = key(answer.request), answer.pod_sets
        if booking := self._pool.book(answer.name, request, pod_sets, reuse=reuses, add=adds):
            return booking
        message = "The nodes have no room for the pods, and this class adds none."
        if adds:
            message = f"Other requests have too many of the {MAX_NODES} nodes that can be added."
        if not adds and (spec.get("parameters") or {}).get("noRetry") == "true":
            self._fail(answer, "CapacityIsNotFound", message)
        else:
            answer.say("Provisioned", "CapacityIsNotFound", message, status=False)
        return None

    def _expire(self, answer: _Answer, booking: Booking, age: float) -> None:
        """End the booking, and later the capacity, of a request that is provisioned."""
        script = answer.script
        if "BookingExpired" not in answer.conditions:
            if self._pool.consumers(booking.request) >= sum(s.count for s in answer.pod_sets):
                answer.say("BookingExpired", "CapacityBookingConsumed", "All pods have nodes.")
            elif age >= script.booking_seconds:
                message = f"The capacity was booked for {script.booking_seconds}s only."
                answer.say("BookingExpired", "CapacityReservationTimeExpired", message)
        if age >= script.run_seconds:
            message = f"The nodes have run for their {script.run_seconds}s, and are taken back."
            answer.say("CapacityRevoked", "CapacityRevoked", message)
        if answer.conditions.keys() & {"BookingExpired", "CapacityRevoked"}:
            self._pool.release(answer.name)
        if age >= script.run_seconds + _NOTICE_SECONDS:
            self._pool.remove_now(booking)

    def _fail(self, answer: _Answer, reason: str, message: str) -> None:
        if "Provisioned" in answer.conditions:
            answer.say("Provisioned", reason, message, status=False)
        answer.say("Failed", reason, message)
        self._pool.release(answer.name)
        if answer.booking:
            self._pool.remove_now(answer.booking)

    def _write(self, answer: _Answer) -> None:
        if answer.is_written:
            return
        status: Obj = {"conditions": list(answer.conditions.values())}
        if answer.provisioned_at is not None and not _class_of(answer).reuses:
            status["provisioningClassDetails"] = {"ResizeRequestName": answer.name}
        # The UID keeps this answer from a later request that has the same name.
        guard = {"uid": answer.request["metadata"]["uid"]}
        try:
            self._kube.patch(answer.request, {"metadata": guard, "status": status}, "status")
        except RequestError as error:
            if error.code not in (404, 409, 422):
                raise
        else:
            answer.is_written = True


def _class_of(answer: _Answer) -> _Class:
    return _CLASSES[answer.request["spec"]["provisioningClassName"]]


def _success(added: int) -> tuple[str, str]:
    """Return the reason and the message of Provisioned, once this many nodes have been added."""
    if not added:
        return "CapacityIsFound", "The nodes have room for the pods."
    return "CapacityIsProvisioned", f"Added {added} node{'s' if added > 1 else ''}."
