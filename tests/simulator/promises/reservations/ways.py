"""List every way to run a Workload in a ClusterQueue: its flavors, and its nodes."""

from collections import Counter
from itertools import chain, combinations_with_replacement, product
from typing import NamedTuple

from tests.simulator import devices, raw
from tests.simulator.promises.quotas import flavors_of


class Way(NamedTuple):
    quota: Counter  # by (flavor, resource)
    hosts: Counter  # CPU by node
    is_sure: bool = True  # the scheduler's search finds room if this way fits


def ways_to_run(workload, queue, forecast):
    """Return the ways to run the pods that a Workload needs quota for, with as few as it takes."""
    wanted = raw.wanted(workload)
    choices = [list(_ways_of_pod_set(workload, *each, queue, forecast)) for each in wanted]
    sizes = {raw.cpu(pod_set["template"]) for _, pod_set in wanted}
    needs_one_rack = any("required" in _topology_request(pod_set) for _, pod_set in wanted)
    ways = []
    for parts in product(*choices) if choices else ():
        quota = sum((part.quota for part in parts), Counter())
        hosts = sum((part.hosts for part in parts), Counter())
        # Pod sets are served one after another, and the first may take what the second needs.
        is_sure = all(part.is_sure and part.quota.keys() == quota.keys() for part in parts)
        if hosts:
            is_scattered = needs_one_rack and len(set(map(_rack, hosts))) > 1
            is_sure &= forecast.knows_nodes and len(sizes) == 1 and not is_scattered
        ways.append(Way(quota, hosts, is_sure))
    return ways


def _ways_of_pod_set(workload, count, pod_set, queue, forecast):
    template, request = pod_set["template"], _topology_request(pod_set)
    amounts = devices.more_quota(workload, pod_set, forecast.source, count)
    # A pod that is restored from a backup keeps the nodes that it had.
    is_sure = not raw.node_selector(template)
    asks = bool(request.keys() & {"required", "preferred", "unconstrained"})
    for flavor_resources in flavor_choices(queue, amounts):
        flavors = {resource: flavor for flavor, resource in flavor_resources}
        labels = {pair for flavor in flavors.values() for pair in raw.node_labels(flavor).items()}
        if len(dict(labels)) < len(labels):
            continue
        quota = Counter({each: amounts[each[1]] for each in flavor_resources})
        if not forecast.source.get("ResourceFlavor", flavors["cpu"])["spec"].get("topologyName"):
            yield from [] if asks else [Way(quota, Counter(), is_sure)]
        elif asks or flavors_of(queue) == [flavors["cpu"]]:
            has = raw.hosts(raw.assignments(workload).get(pod_set["name"]))
            for hosts in combinations_with_replacement(forecast.nodes, count):
                if "required" not in request or len(set(map(_rack, [*hosts, *has]))) == 1:
                    cpu = {host: hosts.count(host) * raw.cpu(template) for host in hosts}
                    yield Way(quota, Counter(cpu), is_sure)


def flavor_choices(queue, amounts):
    """Return the (flavor, resource) pairs for each choice of one flavor per resource group."""
    groups = []
    for group in queue["spec"]["resourceGroups"]:
        if needed := [each for each in group["coveredResources"] if each in amounts]:
            groups.append([[(f["name"], each) for each in needed] for f in group["flavors"]])
    combined = (list(chain(*parts)) for parts in product(*groups))
    return [each for each in combined if len(each) == len(amounts)]


def _topology_request(pod_set):
    return pod_set.get("topologyRequest") or {}


def _rack(host):
    return host.split("-")[1]
