"""The nodes that the simulated autoscaler adds, and the room that it books for requests."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pykueue.api.objects import Key, Obj, dig
from pykueue.api.pod_resources import pod_requests
from pykueue.sandbox import devices, nodes
from pykueue.sandbox.client import DRA, Client, RequestError
from pykueue.sandbox.simulated.informer import Informer
from pykueue.sandbox.simulated.packing import ImpossibleError, PodSet, Room, node_for, pack

MAX_NODES = 64
IDLE_SECONDS = 10
# GKE's label, by which a podSetUpdate pins pods to the nodes of their own request.
REQUEST_LABEL = "autoscaling.gke.io/provisioning-request"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"


class Booking(NamedTuple):
    """The room that is kept for one request's pods. `new` are the nodes to add for them."""

    request: Key
    rooms: list[Room]
    new: list[Obj]


@dataclass
class _Added:
    """A node of the pool, followed by its ResourceSlices if it has any."""

    objects: list[Obj]
    needed_at: float


class NodePool:
    """Adds at most MAX_NODES nodes, and removes each when it has no pod and no booking."""

    def __init__(self, kube: Client, pods: Informer) -> None:
        self._kube, self._pods = kube, pods
        self._bookings: dict[str, Booking] = {}
        self._added: dict[str, _Added] = {}

    def __len__(self) -> int:
        return len(self._added)

    def book(
        self, name: str, request: Key, pod_sets: list[PodSet], *, reuse: bool, add: bool
    ) -> Booking | None:
        """Book room under a name, or return None if there is too little for now.

        With `reuse` the pods may go to nodes that exist, and with `add` to new ones. The new nodes
        share a rack and a block, which are called `name`.
        """
        labels = {nodes.GROUP: "autoscaled", nodes.BLOCK: name, nodes.RACK: name}
        new: list[Obj] = []

        def grow(pods: PodSet) -> Room | None:
            if not add and devices.GPU_RESOURCE in pods.requests:
                raise ImpossibleError(f"The sandbox cannot check for free {devices.GPUS} devices.")
            if not add:
                return None
            if len(new) == MAX_NODES:
                raise ImpossibleError(
                    f"The pods need more than the {MAX_NODES} nodes that the sandbox can add."
                )
            new.append(node_for(pods, f"{name}-n{len(new) + 1}", labels | {REQUEST_LABEL: name}))
            return Room(new[-1])

        rooms = self._existing_rooms() if reuse else []
        if not pack(pod_sets, rooms, grow) or len(self) + len(new) > MAX_NODES:
            return None
        for node in new:
            self._added[node["metadata"]["name"]] = _Added(self._objects_of(node), time.monotonic())
        self._bookings[name] = Booking(request, [room for room in rooms if +room.taken], new)
        return self._bookings[name]

    def create_nodes(self, booking: Booking) -> None:
        """Create a booking's new nodes. A second call completes a first that failed."""
        for node in booking.new:
            for obj in self._added[node["metadata"]["name"]].objects:
                try:
                    self._kube.create(obj)
                except RequestError as error:
                    if error.code == 422:
                        raise ImpossibleError(f"A new node was refused: {error.message}") from None
                    if error.code != 409:
                        raise

    def release(self, name: str) -> None:
        """End a booking, if there is one. Its nodes stay while pods are on them."""
        self._bookings.pop(name, None)

    def remove_now(self, booking: Booking) -> None:
        """Remove the nodes that were added for a booking, whatever runs on them."""
        for node in booking.new:
            self._remove(node["metadata"]["name"])

    def remove_idle(self) -> None:
        needed = {pod["spec"]["nodeName"] for pod in self._bound_pods()}
        needed |= {room.name for booking in self._bookings.values() for room in booking.rooms}
        for name, added in list(self._added.items()):
            if name in needed:
                added.needed_at = time.monotonic()
            elif time.monotonic() - added.needed_at >= IDLE_SECONDS:
                self._remove(name)

    def consumers(self, request: Key) -> int:
        """Return how many pods that name this request are on nodes."""
        return sum(_consumed_by(pod) == request for pod in self._bound_pods())

    def _objects_of(self, node: Obj) -> list[Obj]:
        """Return what to create for a packed node. The simulated driver's GPUs go into a slice."""
        room = dict(node["status"]["allocatable"])
        count = room.pop(devices.GPU_RESOURCE, None)
        if not (count and self._kube.serves(DRA)):
            return [node]
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        return [nodes.node(name, labels, room), *devices.whole_gpus(name, "h100", int(count))]

    def _remove(self, name: str) -> None:
        if name in self._added:
            for obj in self._added[name].objects:
                self._kube.delete(obj)
            del self._added[name]

    def _existing_rooms(self) -> list[Room]:
        used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for booking in self._bookings.values():
            for room in booking.rooms:
                used[room.name].update(room.taken)
        # The pods of a request that is still booked are counted by the booking.
        booked = {booking.request for booking in self._bookings.values()}
        for pod in self._bound_pods():
            if _consumed_by(pod) not in booked:
                used[pod["spec"]["nodeName"]].update(pod_requests(pod["spec"]) | {"pods": 1})
        return [Room(node, used[node["metadata"]["name"]]) for node in self._kube.list("Node")]

    def _bound_pods(self) -> Iterator[Obj]:
        for pod in list(self._pods.objects.values()):
            has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
            if pod["spec"].get("nodeName") and not has_ended:
                yield pod


def _consumed_by(pod: Obj) -> tuple[str, str | None]:
    return pod["metadata"]["namespace"], dig(pod, "metadata", "annotations", CONSUMES)
