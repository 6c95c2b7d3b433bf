"""One Workload's live pods in buckets, so that a check of them need not pass over each.

`integrations/pod_buckets.py` explains the buckets. The tracker makes them only for a Workload whose
pods have had to be checked, and keeps them up to date from then on.
"""

from collections.abc import Callable, Hashable
from math import inf

from pykueue.api.records.cluster import Pod
from pykueue.controllers.live_pods.excess import LivePodShape
from pykueue.core.view import View
from pykueue.integrations.pod_buckets import PodBuckets, Pods
from pykueue.integrations.pods.workload_pods import workload_key


class LivePodBuckets(PodBuckets):
    """The live pods that count for one Workload, in the order in which they became violations.

    `origin_of` is `LivePodTracker.origin_of`. A pod must be put again when its origin changes.
    """

    def __init__(self, origin_of: Callable[[Pod], Hashable]) -> None:
        super().__init__()
        self._origin_of = origin_of
        # When each violation was first seen, by the pod's UID.
        self.first_seen: dict[str, float] = {}

    def select(self, view: View, now: float) -> Pods:
        return self._all(view, now)

    def time_violations(self, pods: Pods, violating: Pods, now: float) -> bool:
        """Note that of `pods`, which are all, just these are violations now.

        Return whether that is news. The buckets change then, so pods must be selected again.
        """
        timed = pods.where(lambda pod: pod.meta.uid in self.first_seen)
        cleared, found = timed - violating, violating - timed
        for pod in cleared:
            del self.first_seen[pod.meta.uid]
            self.put(pod)
        for pod in found:
            self.first_seen[pod.meta.uid] = now
            self.put(pod)
        return bool(cleared or found)

    def overdue(self, violating: Pods, delay: float, now: float) -> Pods:
        """Return the pods that have been violations for at least `delay` seconds."""
        return violating.within(range(1), lambda pod: self.first_seen[pod.meta.uid] + delay > now)

    def _order(self, pod: Pod) -> tuple[float]:
        return (self.first_seen.get(pod.meta.uid, inf),)

    def _traits(self, pod: Pod) -> Hashable:
        meta = pod.meta
        return (
            self._origin_of(pod),
            meta.deleting,
            meta.uid in self.first_seen,
            pod.workload,
            workload_key(pod) is None,
            pod.gates,
            LivePodShape.of(pod),
        )
