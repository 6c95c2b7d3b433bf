"""Which ClusterQueue may admit a Workload. `source` is the server, or what was seen of it."""

from tests.simulator import raw
from tests.simulator.promises.quotas import flavors_of


def open_queue(source, workload):
    """Return a Workload's ClusterQueue, or None unless both of its queues are active."""
    local = source.get("LocalQueue", raw.beside(workload, workload["spec"].get("queueName", "")))
    is_open = local and local["spec"]["stopPolicy"] == "None"
    return _active_queue(source, local["spec"]["clusterQueue"]) if is_open else None


def _active_queue(source, name):
    queue = source.get("ClusterQueue", name)
    if not queue or raw.deleting(queue) or queue["spec"]["stopPolicy"] != "None":
        return None
    checks = [source.get("AdmissionCheck", check["name"]) for check in raw.checks_of(queue)]
    needs = [check and raw.has(check, "Active") for check in checks]
    for name in flavors_of(queue):
        needs.append(flavor := source.get("ResourceFlavor", name))
        if topology := raw.at(flavor, "spec", "topologyName"):
            needs.append(source.get("Topology", topology))
    return queue if all(needs) else None
