"""Check part of promise 7: no Workload is pending that fits, or has a clear right to preempt.

The check is cautious. Where it cannot be sure that a Workload fits, it lets the Workload wait. So
it does where a reservation may hold the room.
"""

from collections import Counter
from functools import partial

from tests.simulator import devices, raw, slices
from tests.simulator.promises.open_queues import open_queue
from tests.simulator.promises.overbooking import node_loads
from tests.simulator.promises.protection import is_non_preemptible
from tests.simulator.promises.quotas import QuotaTrees, flavors_of, quota_of, usage_of
from tests.simulator.promises.reservations.ways import flavor_choices
from tests.simulator.promises.violation import Violation


class PendingCheck:
    def __init__(self, server, options, usage, held_back):
        self._server, self._options, self._held_back = server, options, held_back
        self._reserving = list(filter(raw.has_quota_reservation, server.all("Workload")))
        self._usage, self._excess = usage, usage - usage_of(self._reserving)
        self._trees = QuotaTrees(server.all("ClusterQueue"), server.all("Cohort"))

    def check(self, workload):
        """Check an active Workload whose owner has work for it."""
        queue = open_queue(self._server, workload)
        wanted = [(count, pod_set["template"]) for count, pod_set in raw.wanted(workload)]
        if queue is None or not wanted or self._is_blocked(workload, queue):
            return
        if not devices.is_surely_countable(workload, self._server):
            return
        amounts = Counter()
        for count, pod_set in raw.wanted(workload):
            amounts += devices.more_quota(workload, pod_set, self._server, count)
        for flavor_resources in _combinations(workload, queue, amounts):
            if not self._is_usable(workload, queue, flavor_resources, wanted):
                continue
            asked = [
                (flavor_resource, amounts[flavor_resource[1]])
                for flavor_resource in flavor_resources
            ]
            where = "+".join(dict.fromkeys(flavor for flavor, _ in flavor_resources))
            passed = partial(self._limit_passed, workload, queue)
            if not any(passed(flavor_resource, more=amount) for flavor_resource, amount in asked):
                if self._held_back.may_wait(workload, queue, Counter(dict(asked))):
                    continue
                raise Violation(7, f"{raw.title(workload)} fits flavor {where}, but waits")
            if raw.admission(workload) and not raw.is_elastic(workload):
                continue  # A StatefulSet's growth need not preempt.
            if all(self._may_preempt(workload, queue, *each) for each in asked):
                if self._held_back.may_refrain_from_preempting(workload, queue, dict(asked)):
                    continue
                raise Violation(7, f"{raw.title(workload)} may preempt in {where}, but waits")

    def _limit_passed(self, workload, queue, flavor_resource, more):
        name, nominal = raw.name(queue), quota_of(queue, flavor_resource)[0]
        borrows = self._usage[name, flavor_resource] + more > nominal
        if borrows and is_non_preemptible(self._server, workload):
            return True
        return self._trees.limit_passed(name, flavor_resource, self._usage, more)

    def _is_usable(self, workload, queue, flavor_resources, wanted):
        if any(
            self._trees.is_overdrawn(raw.name(queue), each, self._usage)
            for each in flavor_resources
        ):
            return False
        flavors = {resource: flavor for flavor, resource in flavor_resources}
        labels = {pair for flavor in flavors.values() for pair in raw.node_labels(flavor).items()}
        if raw.at(raw.controller(workload), "kind") not in raw.JOB_KINDS:
            # A pod that is restored from a backup keeps the nodes that it had.
            templates = (each["template"] for each in workload["spec"]["podSets"])
            labels.update(*map(raw.node_selector, templates))
        if len(dict(labels)) < len(labels) or raw.HOST in dict(labels):
            return False
        sizes = [(count, raw.cpu(template)) for count, template in wanted]
        return self._has_nodes(workload, queue, flavors["cpu"], sizes)

    def _is_blocked(self, workload, queue):
        """Return whether a Workload may have to wait even though it fits.

        It may be on its way out, or `blockAdmission` may apply. The head of a StrictFIFO queue may
        also keep quota and nodes from it.
        """
        if raw.has_quota_reservation(workload) and not raw.may_run(workload):
            return True
        if raw.is_in_backoff(workload, self._server.now):
            return True
        unready = (each for each in self._reserving if not raw.has(each, "PodsReady"))
        is_growth = raw.is_elastic(workload) and raw.admission(workload)
        if self._options.get("ready") == "block" and any(unready) and not is_growth:
            return True
        root = self._trees.root(raw.name(queue))
        for other in self._server.all("Workload"):
            waits = raw.is_activated(other) and not raw.has(other, "Finished") and raw.wanted(other)
            waits = waits and raw.uid(other) != raw.uid(workload)
            waits = waits and (raw.admission(other) or devices.is_countable(other, self._server))
            theirs = open_queue(self._server, other) if waits else None
            strict = theirs and theirs["spec"]["queueingStrategy"] == "StrictFIFO"
            if strict and self._trees.root(raw.name(theirs)) == root:
                return True
            if strict and self._uses_nodes(theirs) and self._uses_nodes(queue):
                return True
        return False

    def _uses_nodes(self, queue):
        flavors = (self._server.get("ResourceFlavor", name) for name in flavors_of(queue))
        return any(raw.at(flavor, "spec", "topologyName") for flavor in flavors)

    def _has_nodes(self, workload, queue, flavor, wanted):
        requests = [each.get("topologyRequest") or {} for each in workload["spec"]["podSets"]]
        asks = any(each.keys() & {"required", "preferred", "unconstrained"} for each in requests)
        if not self._server.get("ResourceFlavor", flavor)["spec"].get("topologyName"):
            return not asks
        sizes = {each for _, each in wanted}
        if len(sizes) > 1 or not (asks or flavors_of(queue) == [flavor]):
            return False  # not sure to fit
        if _is_placed_later(queue, flavor) and not raw.admission(workload):
            return True
        if not devices.is_sure_to_find(workload, self._server):
            return False
        live = [pod for pod in self._server.all("Pod") if raw.is_live(pod, self._server.now)]
        loads, racks = node_loads(self._reserving, live), Counter()
        for node in self._server.all("Node"):
            if raw.label(node, raw.RACK) and raw.has(node, "Ready") and not node.get("spec"):
                free = raw.millis(node["status"]["allocatable"]["cpu"])
                free -= loads[raw.name(node)].total()
                racks[raw.label(node, raw.RACK)] += max(0, free) // max(sizes)
        if not any("required" in each for each in requests):
            return racks.total() >= sum(count for count, _ in wanted)
        assigned = (
            host for given in raw.assignments(workload).values() for host in raw.hosts(given)
        )
        choice = {host.split("-")[1] for host in assigned} or racks
        return any(racks[rack] >= sum(count for count, _ in wanted) for rack in choice)

    def _may_preempt(self, workload, queue, flavor_resource, amount):
        """Return whether a Workload would fit its queue's nominal quota without its victims."""
        if not all(map(raw.may_run, self._reserving)) or "fair" in self._options:
            return False
        if has_given_up_preempting(workload):
            return False
        policy, name = queue["spec"]["preemption"], raw.name(queue)

        # At rest every min-run-time is over.
        safe = [each for each in self._reserving if is_non_preemptible(self._server, each)]

        def is_victim(other):
            own = raw.admission(other)["clusterQueue"] == name
            lower = other["spec"].get("priority", 0) < workload["spec"].get("priority", 0)
            lower = lower and not slices.replaced(workload, [other])
            return own and lower and other not in safe and policy["withinClusterQueue"] != "Never"

        usage = usage_of(each for each in self._reserving if not is_victim(each)) + self._excess
        if usage[name, flavor_resource] + amount > quota_of(queue, flavor_resource)[0]:
            return False
        if policy["reclaimWithinCohort"] == "Any":
            kept = usage_of(safe) + self._excess if safe else Counter()
            for other, _ in list(usage):
                theirs = self._server.get("ClusterQueue", other)
                if theirs and theirs["spec"].get("cohortName") == queue["spec"].get("cohortName"):
                    stays = max(quota_of(theirs, flavor_resource)[0], kept[other, flavor_resource])
                    usage[other, flavor_resource] = min(usage[other, flavor_resource], stays)
        return not self._trees.limit_passed(name, flavor_resource, usage, amount)


def _is_placed_later(queue, flavor):
    checks = (each for each in raw.checks_of(queue) if each["name"] == raw.CAPACITY)
    return any(flavor in each.get("onFlavors", [flavor]) for each in checks)


def has_given_up_preempting(workload):
    return any("going round in circles" in each["message"] for each in raw.conditions(workload))


def _combinations(workload, queue, amounts):
    """Return the (flavor, resource) pairs for each choice of one flavor per resource group."""
    given = raw.assignments(workload).values()
    kept = {pair[::-1] for each in given for pair in each["flavors"].items() if pair[0] in amounts}
    return [each for each in flavor_choices(queue, amounts) if kept <= set(each)]
