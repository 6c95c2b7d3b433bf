"""Check the state of a cluster at rest: promise 7, and the parts of 4 to 6 that say "always".

Work that its user has tampered with may wait for ever. It may neither run uncharged nor keep quota
that it has been asked to release.
"""

from tests.simulator import raw
from tests.simulator.promises.at_rest import jobs, pods, queues, serving, workloads
from tests.simulator.promises.at_rest.cluster import Cluster
from tests.simulator.promises.at_rest.pending import PendingCheck


def check(server, lineage, options):
    cluster = Cluster(server, lineage)
    for kind in raw.JOB_KINDS:
        for job in server.all(kind):
            jobs.check(job, cluster)
    for kind in raw.SERVING_KINDS:
        for serving_object in server.all(kind):
            serving.check(serving_object, cluster)
    for pod in server.all("Pod"):
        pods.check(pod, cluster)
    pending = PendingCheck(server, options, cluster.most_usage)
    for workload in server.all("Workload"):
        workloads.check(workload, cluster)
        is_untampered = not lineage.is_tampered_with(workload)
        if (
            is_untampered
            and raw.is_activated(workload)
            and workloads.wants_quota(workload, cluster)
        ):
            pending.check(workload)
    queues.check_figures(cluster)
    queues.check_finalizers(server)
