"""The ResourceClaims of the pods that wait at the admission gate.

Kubernetes makes a pod's ResourceClaims as soon as the pod exists, whether it is gated or not. So a
waiting pod will get what its claim templates asked for then, even if they have been replaced since.
The pods of a Workload are counted by what they ask for, so that no event passes over a whole group.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api.kinds import RESOURCE_CLAIM
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod, PodResourceClaim
from pykueue.api.records.devices import ResourceClaimSpec
from pykueue.core.view import View
from pykueue.integrations.pods.pod_meta import is_waiting
from pykueue.integrations.pods.shapes import role_of
from pykueue.integrations.pods.workload_pods import workload_key


class WaitingPod(NamedTuple):
    """What a waiting pod asks for."""

    role: str
    # Each entry of its `resourceClaims`, with the spec of the ResourceClaim if that has been made.
    claims: tuple[tuple[PodResourceClaim, ResourceClaimSpec | None], ...]


class WaitingPods:
    """The waiting pods that have resource claims, by the key of their Workload."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._by_uid: dict[str, tuple[Key, WaitingPod]] = {}
        self._by_workload: dict[Key, Counter[WaitingPod]] = {}

    def of(self, workload: Key) -> Iterable[WaitingPod]:
        """Return each distinct thing that a Workload's waiting pods ask for."""
        return self._by_workload.get(workload, ())

    def update(self, uid: str, pod: Pod | None) -> list[Key]:
        """Look again at a pod, and return the Workloads for which `of` has changed."""
        old, new = self._by_uid.pop(uid, None), self._describe(pod) if pod else None
        changed = []
        if new:
            key, waiting = self._by_uid[uid] = new
            counts = self._by_workload.setdefault(key, Counter())
            changed += [] if waiting in counts else [key]
            counts[waiting] += 1
        if old:
            key, waiting = old
            counts = self._by_workload[key]
            counts[waiting] -= 1
            if not counts[waiting]:
                del counts[waiting]
                changed.append(key)
            if not counts:
                del self._by_workload[key]
        return changed

    def workload_of(self, pod: Pod) -> Key | None:
        """Return the key under which a pod is counted here, if it is."""
        found = self._by_uid.get(pod.meta.uid)
        return found[0] if found else None

    def _describe(self, pod: Pod) -> tuple[Key, WaitingPod] | None:
        key = workload_key(pod) if pod.resource_claims and is_waiting(pod) else None
        if key is None:
            return None
        claims = []
        for entry in pod.resource_claims:
            made = self._view.get(RESOURCE_CLAIM, (key[0], entry.resource_claim or ""))
            alike = entry._replace(resource_claim=None) if entry.template else entry
            claims.append((alike, made.spec if made else None))
        return key, WaitingPod(role_of(pod), tuple(claims))
