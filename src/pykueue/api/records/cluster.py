"""Records of pods and nodes. There are many of both, so they keep as little as they can."""

from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

import orjson

from pykueue.api import names
from pykueue.api.host_ports import host_ports
from pykueue.api.objects import EMPTY, Key, Obj, dig
from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import Amounts, to_amounts
from pykueue.api.records.meta import Meta, without_bookkeeping
from pykueue.api.records.packed import Packed
from pykueue.api.records.pod_problems import UNSCHEDULABLE, problem_of
from pykueue.api.records.pod_spec import placement, scheduling_spec
from pykueue.api.records.sharing import shared, shared_by_content, shared_text
from pykueue.api.times import parse_optional_time

TERMINATION_TARGET = "TerminationTarget"

_NOTHING = Packed({})


class PodState(IntEnum):
    """How far a live pod has got. The values index a list of counts."""

    STARTING = 0
    UNSCHEDULABLE = 1
    FAILING = 2  # it has a node, and a container that cannot start or has crashed
    RUNNING = 3
    STOPPING = 4
    GATED = 5  # it is an elastic job's, and waits for a slot


class PodResourceClaim(NamedTuple):
    """One entry of a pod spec's `resourceClaims`."""

    name: str
    template: str | None  # the ResourceClaimTemplate, or None if the ResourceClaim is shared
    resource_claim: str | None  # For a template, a pod's status names it once it is made.


def resource_claims(spec: Obj, status: Obj | None = None) -> tuple[PodResourceClaim, ...]:
    """Return the entries of a pod spec's `resourceClaims`."""
    statuses = dig(status, "resourceClaimStatuses") or ()
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    return tuple(
        PodResourceClaim(
            name := shared_text(entry.get("name") or ""),
            shared_text(entry.get("resourceClaimTemplateName") or "") or None,
            entry.get("resourceClaimName") or made.get(name),
        )
        for entry in spec.get("resourceClaims") or ()
    )


class Pod(NamedTuple):
    """The record of a pod.

    Every pod in the cluster has one, since any pod takes room on a node. Only a managed pod, which
    is one with a mark that `_is_managed` looks for (the queue label is none), keeps `body`,
    `gates`, `ready`, the fields from `placement` on, and its labels, annotations and finalizers.
    """

    meta: Meta
    node: str | None
    phase: str
    requests: Amounts
    # One grace period past its deletion time. The pod counts as stopped from then on, so that a
    # lost node cannot keep quota reserved.
    presumed_stopped_at: float | None = None
    ready: bool = False
    gates: tuple[str, ...] = ()  # the names of its scheduling gates
    packed: Packed | None = None  # what `body` decodes
    ports: Amounts = EMPTY  # its host ports, as `host_ports` counts them
    claims: tuple[str, ...] = ()  # the names of the PersistentVolumeClaims that it mounts
    resource_claims: tuple[PodResourceClaim, ...] = ()  # none once it has ended
    problem: str = ""  # the reason of its `PodProblem`, whose message is only in `body`
    placement: Mapping[str, Any] = EMPTY  # its spec's `nodeSelector`, `affinity` and `tolerations`
    ready_changed_at: float = 0  # when its Ready condition last changed
    is_termination_target: bool = False  # it has the condition that we set before we delete it
    priority_class_name: str = ""
    # What its ResourceClaims are charged. Only the live pod tracker's copy has it.
    devices: Amounts = EMPTY

    @property
    def is_managed(self) -> bool:
        return self.packed is not None

    @property
    def body(self) -> Obj | None:
        """The object of a managed pod, which may have to be decoded.

        Of a pod that has ended it has only what `_remains` keeps.
        """
        return self.packed.value if self.packed else None

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def state(self) -> PodState:
        """The state of a pod that is live."""
        if self.presumed_stopped_at is not None:
            return PodState.STOPPING
        if names.ELASTIC_GATE in self.gates:
            return PodState.GATED
        if self.problem:
            return PodState.UNSCHEDULABLE if self.problem == UNSCHEDULABLE else PodState.FAILING
        return PodState.RUNNING if self.phase == "Running" else PodState.STARTING

    @property
    def workload(self) -> Key | None:
        """The `Workload.pods_key` of what the pod was started under, from its annotations."""
        annotations = self.meta.annotations
        name = annotations.get(names.FIRST_SLICE_ANNOTATION)
        if not name or names.ROLE_ANNOTATION in annotations:  # No queued pod is elastic.
            name = annotations.get(names.WORKLOAD_ANNOTATION)
        return (self.meta.namespace, name) if name else None

    def is_live(self, now: float) -> bool:
        """Return whether the pod runs, or could start without another write of the manager's.

        A pod that is being deleted is live only if it is on a node, and until
        `presumed_stopped_at`.
        """
        if self.has_ended or names.ADMISSION_GATE in self.gates:
            return False
        return self.presumed_stopped_at is None or (
            self.node is not None and now < self.presumed_stopped_at
        )

    @classmethod
    def parse(cls, obj: Obj) -> "Pod":
        spec = obj.get("spec") or {}
        gates = tuple([intern(gate["name"]) for gate in spec.get("schedulingGates") or ()])
        is_managed = _is_managed(obj["metadata"], gates)
        meta = Meta.parse(obj, bare=not is_managed)
        node, phase = spec.get("nodeName"), intern(dig(obj, "status", "phase") or "Pending")
        grace = obj["metadata"].get("deletionGracePeriodSeconds") or 0
        presumed_stopped_at = None if meta.deleted_at is None else meta.deleted_at + grace
        pod = cls(
            meta, shared_text(node) if node else None, phase, _requests(spec), presumed_stopped_at
        )
        ports, claims = host_ports(spec), claim_names(spec)
        if ports or claims:
            pod = pod._replace(ports=ports, claims=claims)
        if spec.get("resourceClaims") and not pod.has_ended:
            pod = pod._replace(resource_claims=resource_claims(spec, obj.get("status")))
        if not pod.has_ended and (problem := problem_of(obj)):
            pod = pod._replace(problem=intern(problem.reason))
        if not is_managed:
            return pod
        conditions = {each["type"]: each for each in dig(obj, "status", "conditions") or ()}
        ready, target = conditions.get("Ready", EMPTY), conditions.get(TERMINATION_TARGET, EMPTY)
        return pod._replace(
            ready=ready.get("status") == "True",
            gates=gates,
            # Kueue's hash of a pod's role depends on the order of the keys.
            packed=_remains(obj, meta)
            if pod.has_ended
            else Packed(without_bookkeeping(obj), keep_order=True),
            placement=placement(spec),
            ready_changed_at=parse_optional_time(ready.get("lastTransitionTime")) or 0,
            is_termination_target=target.get("status") == "True",
            priority_class_name=intern(spec.get("priorityClassName") or ""),
        )


def _is_managed(metadata: Obj, gates: tuple[str, ...]) -> bool:
    labels, annotations = metadata.get("labels") or (), metadata.get("annotations") or ()
    return (
        names.MANAGED in labels
        or names.POD_SET_LABEL in labels
        or names.WORKLOAD_ANNOTATION in annotations
        or names.SUSPENDING_PARENT_ANNOTATION in annotations
        or names.MANAGED in (metadata.get("finalizers") or ())
        or names.ADMISSION_GATE in gates
        or names.TOPOLOGY_GATE in gates
        or names.ELASTIC_GATE in gates
    )


def _remains(pod: Obj, meta: Meta) -> Packed:
    """Return what is still read of the body of a pod that has ended.

    Of a job's pod that is nothing. A pod that was queued itself still counts in its group, so it
    keeps its shape and how it ended. Its conditions stay whole, since a patch that adds one has to
    repeat the others.
    """
    if not (
        names.MANAGED in meta.labels
        or names.MANAGED in meta.finalizers
        or names.ROLE_ANNOTATION in meta.annotations
        or names.SUSPENDING_PARENT_ANNOTATION in meta.annotations
    ):
        return _NOTHING
    status = pod["status"]
    body = {
        "metadata": {"annotations": dict(meta.annotations)},
        "spec": scheduling_spec(pod.get("spec") or {}),
        "status": {field: status[field] for field in ("conditions", "message") if field in status},
    }
    return Packed(body, keep_order=True)


def claim_names(spec: Obj) -> tuple[str, ...]:
    """Return the names of the PersistentVolumeClaims that a pod spec mounts."""
    sources = (volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ())
    return tuple([shared_text(source.get("claimName") or "") for source in sources if source])


def _requests(spec: Obj) -> Amounts:
    """Return a pod's requests. Pods with the same resources share the work and the result."""
    shape = {field: spec.get(field) for field in ("resources", "overhead")}
    for field in ("initContainers", "containers"):
        shape[field] = [
            {
                "resources": container.get("resources"),
                "restartPolicy": container.get("restartPolicy"),
            }
            for container in spec.get(field) or ()
        ]
    return _requests_of_shape(orjson.dumps(shape).decode())


@lru_cache(maxsize=4096)
def _requests_of_shape(shape: str) -> Amounts:
    return pod_requests(orjson.loads(shape))


_parse_amounts = shared_by_content(to_amounts)


class Node(NamedTuple):
    """The record of a node. A heartbeat changes nothing in it but `meta.resource_version`."""

    meta: Meta
    allocatable: Amounts
    taints: tuple[Obj, ...] = ()
    ready: bool = True
    cordoned: bool = False
    not_ready_since: float | None = None

    @classmethod
    def parse(cls, obj: Obj) -> "Node":
        conditions = dig(obj, "status", "conditions") or ()
        ready_condition: Obj = next(
            (condition for condition in conditions if condition["type"] == "Ready"), {}
        )
        ready = ready_condition.get("status") == "True"
        return cls(
            meta=Meta.parse(obj)._replace(annotations=EMPTY),
            allocatable=_parse_amounts(dig(obj, "status", "allocatable")),
            taints=tuple(map(shared, dig(obj, "spec", "taints") or ())),
            ready=ready,
            cordoned=bool(dig(obj, "spec", "unschedulable")),
            not_ready_since=None
            if ready
            else parse_optional_time(ready_condition.get("lastTransitionTime")),
        )
