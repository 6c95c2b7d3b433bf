"""Ends the overlap of a RayService's clusters when it takes the queue past its limits.

In an upgrade KubeRay runs a second cluster beside the first, and the pods beyond the admission are
charged as excess. That may go on for ever, if the new cluster never serves. So it is tolerated only
within the queue's limits. Past them the old cluster is deleted, which leaves the size that was
admitted. Deleting its pods would not do, since KubeRay would make them again.
"""

from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.requests import Write
from pykueue.core.view import View
from pykueue.integrations.jobs.service_clusters import ServiceClusters
from pykueue.integrations.ownership import GenericJob

_NO_ROOM = "its queue has no quota for both"


def deletions(job: GenericJob, workload: Workload, view: View, settings: Settings) -> list[Write]:
    """Return the writes for a running job whose surplus pods take its queue past its limits."""
    if workload.is_elastic:
        return []  # Its second cluster waits at the gate until it has quota.
    clusters = ServiceClusters(job, view, settings)
    return [clusters.delete(cluster, _NO_ROOM) for cluster in clusters.outgoing()]
