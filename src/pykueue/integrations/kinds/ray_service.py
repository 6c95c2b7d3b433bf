"""The adapter for RayService, whose pods run in the RayClusters that KubeRay makes for it.

`jobs/service_clusters.py` says how KubeRay treats those clusters, and what we do about it.
"""

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.records.packed import CONTAINER_LISTS
from pykueue.integrations.kinds.ray import RayParent
from pykueue.integrations.pod_set_info import info_in

# Where the status describes a cluster. The pending one is the newer, and will replace the other.
_CLUSTER_STATUSES = "pendingServiceStatus", "activeServiceStatus"
INITIALIZING_TIMEOUT = "InitializingTimeout"  # a reason of the condition Ready
_TIMED_OUT = (
    "KubeRay has given up on the service after its ray.io/initializing-timeout, which includes "
    "the time in the queue: create it again"
)


class RayService(RayParent):
    """A Ray Serve application, which runs until it is deleted."""

    _cluster_field = "spec.rayClusterConfig"

    def cluster_names(self, job: Obj) -> list[str]:
        """Return the clusters that the service's status names, the newest first."""
        return [status["rayClusterName"] for status in _cluster_statuses(job)]

    def same_pods(self, one: Obj, other: Obj) -> bool:
        """Let an elastic service change its images and the like, which KubeRay rolls out.

        The second cluster's pods cost what the first one's do, and wait at the gate for quota.
        """
        if names.ELASTIC_GATE in info_in({"spec": one}).gates:
            one, other = _only_sizes(one), _only_sizes(other)
        return super().same_pods(one, other)

    def has_stopped(self, job: Obj) -> bool:
        """Return whether each cluster is suspended. One that does not serve may still have pods."""
        states = (dig(status, "rayClusterStatus", "state") for status in _cluster_statuses(job))
        return not self.is_ready(job) and all(state == "suspended" for state in states)

    def is_editable(self, job: Obj) -> bool:
        """Keep the admission while a cluster runs, or KubeRay would begin to upgrade it."""
        return not self.is_injected(job) or (self.is_suspended(job) and self.has_stopped(job))

    def may_be_editable(self, job: Obj) -> bool:
        return True

    def reason_to_hold(self, job: Obj) -> str | None:
        if dig(job, "spec", "suspend") is True:
            return "The service is suspended by its spec.suspend: set that to false to queue it"
        timed_out = _ready_condition(job).get("reason") == INITIALIZING_TIMEOUT
        return _TIMED_OUT if timed_out else None

    def observed_generation(self, job: Obj) -> int | None:
        """Return the generation for which KubeRay has written the condition Ready, if it says."""
        generation: int | None = _ready_condition(job).get("observedGeneration")
        return generation


def _only_sizes(spec: Obj) -> Obj:
    """Return a pod spec whose containers have only what decides their cost and their node."""
    fields = "resources", "restartPolicy", "ports"
    return spec | {
        kind: [{field: each.get(field) for field in fields} for each in spec.get(kind) or ()]
        for kind in CONTAINER_LISTS
    }


def _cluster_statuses(job: Obj) -> list[Obj]:
    statuses = (dig(job, "status", field) or {} for field in _CLUSTER_STATUSES)
    return [status for status in statuses if status.get("rayClusterName")]


def _ready_condition(job: Obj) -> Obj:
    conditions = dig(job, "status", "conditions") or ()
    return next((each for each in conditions if each.get("type") == "Ready"), {})
