"""The adapter for RayService, whose pods run in the RayClusters that KubeRay makes for it."""

from pykueue.api.objects import Obj, dig
from pykueue.integrations.kinds.ray import RayCluster

_PLACES = "activeServiceStatus", "pendingServiceStatus"


class RayService(RayCluster):
    """A Ray Serve application, which runs until it is deleted."""

    _cluster_field = "spec.rayClusterConfig"

    def has_stopped(self, job: Obj) -> bool:
        """Return whether each cluster is suspended. One that does not serve may still have pods."""
        clusters = (dig(job, "status", place) or {} for place in _PLACES)
        return all(
            dig(cluster, "rayClusterStatus", "state") == "suspended"
            for cluster in clusters
            if cluster.get("rayClusterName")
        )
