"""The quota that is reserved for a Workload, and the states of its admission checks."""

from collections.abc import Mapping
from sys import intern
from typing import NamedTuple

from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import Amounts, format_amounts, to_amounts
from pykueue.api.records.sharing import shared
from pykueue.api.times import format_time, parse_optional_time


class PodSetAssignment(NamedTuple):
    """What one pod set was given: one entry of `status.admission.podSetAssignments`."""

    name: str
    # The pods that were admitted. With partial admission they are fewer than the pod set's.
    count: int  # type: ignore[assignment]
    flavors: Mapping[str, str]  # by resource
    usage: Amounts  # of all `count` pods
    topology: Obj | None = None  # the v1beta2 `topologyAssignment`, as stored
    delayed_topology: str | None = None  # Pending or Ready

    @property
    def slot(self) -> Amounts:
        """The usage of one pod, rounded up."""
        pods = max(1, self.count)
        return {name: -(-amount // pods) for name, amount in self.usage.items()}

    @classmethod
    def parse(cls, obj: Obj, default_count: int) -> "PodSetAssignment":
        """Parse one entry. `default_count` is the pod set's, for an entry without a count."""
        return cls(
            name=intern(obj["name"]),
            count=obj.get("count", default_count),
            flavors=shared(obj.get("flavors") or {}),
            usage=to_amounts(obj.get("resourceUsage")),
            topology=obj.get("topologyAssignment"),
            delayed_topology=obj.get("delayedTopologyRequest"),
        )

    def to_obj(self) -> Obj:
        return without_blanks(
            {
                "name": self.name,
                "count": self.count,
                "flavors": dict(self.flavors),
                "resourceUsage": format_amounts(self.usage),
                "topologyAssignment": self.topology,
                "delayedTopologyRequest": self.delayed_topology,
            }
        )


class Admission(NamedTuple):
    """A Workload's `status.admission`: the quota that is reserved for it."""

    cluster_queue: str
    assignments: tuple[PodSetAssignment, ...]

    @property
    def flavors(self) -> set[str]:
        """The flavors of all pod sets and resources."""
        return {flavor for assignment in self.assignments for flavor in assignment.flavors.values()}

    @property
    def awaits_topology(self) -> bool:
        """Whether a pod set still needs the second pass to give it a topology assignment."""
        return any(assignment.delayed_topology == "Pending" for assignment in self.assignments)

    def assignment(self, pod_set: str) -> PodSetAssignment | None:
        """Return the assignment of the pod set with this name, or None."""
        for assignment in self.assignments:
            if assignment.name == pod_set:
                return assignment
        return None

    @classmethod
    def parse(cls, obj: Obj, counts: Mapping[str, int]) -> "Admission":
        """Parse an admission. `counts` has the count of each pod set in the Workload's spec."""
        entries = obj.get("podSetAssignments") or ()
        return cls(
            intern(obj["clusterQueue"]),
            tuple(PodSetAssignment.parse(entry, counts.get(entry["name"], 0)) for entry in entries),
        )

    def to_obj(self) -> Obj:
        assignments = [assignment.to_obj() for assignment in self.assignments]
        return {"clusterQueue": self.cluster_queue, "podSetAssignments": assignments}


class AdmissionCheckState(NamedTuple):
    """One entry of a Workload's `status.admissionChecks`."""

    name: str
    state: str  # Pending, Ready, Retry or Rejected
    changed_at: float  # `lastTransitionTime`
    message: str = ""
    requeue_after: int | None = None  # in seconds
    retries: int | None = None
    pod_set_updates: tuple[Obj, ...] = ()

    def reset(self, now: float) -> "AdmissionCheckState":
        """Return the check as Pending again, without its count of retries.

        `requeue_after` stays for the check's controller to read. It has an effect only in Retry.
        """
        message = f"Reset to Pending after eviction. Previously: {self.state}"
        return self._replace(state="Pending", changed_at=int(now), message=message, retries=None)

    @classmethod
    def parse(cls, obj: Obj) -> "AdmissionCheckState":
        return cls(
            name=intern(obj["name"]),
            state=intern(obj["state"]),
            changed_at=parse_optional_time(obj.get("lastTransitionTime")) or 0,
            message=obj.get("message") or "",
            requeue_after=obj.get("requeueAfterSeconds"),
            retries=obj.get("retryCount"),
            pod_set_updates=tuple(obj.get("podSetUpdates") or ()),
        )

    def to_obj(self) -> Obj:
        optional = {
            "requeueAfterSeconds": self.requeue_after,
            "retryCount": self.retries,
            "podSetUpdates": list(self.pod_set_updates),
        }
        return without_blanks(optional) | {
            "name": self.name,
            "state": self.state,
            "message": self.message,
            "lastTransitionTime": format_time(self.changed_at),
        }
