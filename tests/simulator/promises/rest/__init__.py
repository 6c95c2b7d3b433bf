"""Promise 7, and the parts of 4 to 6 that say "always": how a cluster must be when at rest.

Work that its user has tampered with may wait for ever. It may neither run uncharged nor keep quota
that it has been asked to give back.
"""

from tests.simulator import raw
from tests.simulator.promises.rest import jobs, pods, queues, services, workloads
from tests.simulator.promises.rest.cluster import Cluster
from tests.simulator.promises.rest.fitting import Fitting


def check(server, lineage, options):
    cluster = Cluster(server, lineage)
    for kind in raw.JOB_KINDS:
        for job in server.all(kind):
            jobs.check(job, cluster)
    for kind in raw.SERVING_KINDS:
        for service in server.all(kind):
            services.check(service, cluster)
    for pod in server.all("Pod"):
        pods.check(pod, cluster)
    fitting = Fitting(server, options, cluster.most_usage)
    for workload in server.all("Workload"):
        workloads.check(workload, cluster)
        is_honest = not lineage.is_tampered_with(workload)
        if is_honest and raw.is_switched_on(workload) and workloads.wants_quota(workload, cluster):
            fitting.check(workload)
    queues.check_figures(cluster)
    queues.check_finalizers(server)
