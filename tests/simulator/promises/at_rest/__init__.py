"""Check the state of a cluster at rest: promise 7, and the parts of 4 to 6 that say "always".

Work that its user has tampered with may wait for ever. It may neither run uncharged nor keep quota
that it has been asked to release.
"""

from tests.simulator import raw, slices
from tests.simulator.promises.at_rest import jobs, pods, queues, serving, workloads
from tests.simulator.promises.at_rest.cluster import Cluster
from tests.simulator.promises.at_rest.pending import PendingCheck
from tests.simulator.promises.reservations.forecast import Forecast
from tests.simulator.promises.reservations.held_back import HeldBack


def check(server, lineage, options):
    """Check the cluster, and return how often it has each case that is hard to reach."""
    cluster = Cluster(server, lineage, options)
    for kind in raw.JOB_KINDS:
        for job in server.all(kind):
            jobs.check(job, cluster)
    for kind in raw.SERVING_KINDS:
        for serving_object in server.all(kind):
            serving.check(serving_object, cluster)
    for pod in server.all("Pod"):
        pods.check(pod, cluster)
    held_back = reservations_in(cluster, options)
    pending = PendingCheck(server, options, cluster.most_usage, held_back)
    for workload in server.all("Workload"):
        workloads.check(workload, cluster)
        is_untampered = not lineage.is_tampered_with(workload)
        if (
            is_untampered
            and raw.is_activated(workload)
            and workloads.wants_quota(workload, cluster)
        ):
            pending.check(slices.as_growth(workload, server.all("Workload")))
    queues.check_figures(cluster)
    queues.check_finalizers(server)
    more_devices = sum(pair[1] == raw.GPU for _, pair in cluster.least_excess)
    return {
        "is held back at rest": held_back.excused,
        "holds more devices than its slot": more_devices,
    }


def reservations_in(cluster, options):
    """Return what reservations may hold. Work that was tampered with may have one, or not."""
    server = cluster.server
    every = list(server.all("Workload"))
    doubtful = {raw.uid(each) for each in every if cluster.lineage.is_tampered_with(each)}
    unwanted = {raw.uid(each) for each in every if not workloads.wants_quota(each, cluster)}
    forecast = Forecast(server, every, cluster.most_excess, server.now)
    return HeldBack(forecast, unwanted - doubtful, doubtful, options)
