"""Check queues at rest: they charge what really runs, and keep no needless finalizer."""

from tests.simulator import raw
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.quotas import flavors_of
from tests.simulator.promises.violation import Violation


def check_figures(cluster):
    least, most = cluster.least_usage, cluster.most_usage
    for queue in cluster.server.all("ClusterQueue"):
        for flavor in raw.at(queue, "status", "flavorsReservation") or ():
            for each in flavor["resources"]:
                where = raw.name(queue), (flavor["name"], each["name"])
                shows = f"{raw.title(queue)} charges {each['total']} {each['name']}"
                if raw.millis(each["total"]) < least[where]:
                    raise Violation(5, f"{shows}, though {least[where]}m run or are admitted")
                if raw.millis(each["total"]) > most[where]:
                    raise Violation(7, f"{shows}, though {most[where]}m run or are admitted")


def check_finalizers(server):
    reserving = filter(raw.has_quota_reservation, server.all("Workload"))
    queues = server.all("ClusterQueue")
    in_use = {
        "ClusterQueue": {raw.admission(each)["clusterQueue"] for each in reserving},
        "ResourceFlavor": {flavor for queue in queues for flavor in flavors_of(queue)},
        "Topology": {each["spec"].get("topologyName") for each in server.all("ResourceFlavor")},
    }
    for kind, names in in_use.items():
        for obj in server.all(kind):
            if raw.deleting(obj) and raw.name(obj) not in names:
                raise dead_end(obj, "is not in use but keeps its finalizer")
