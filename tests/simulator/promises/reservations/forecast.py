"""What will be in use at each later time, if all running work lasts as long as it may."""

from collections import Counter
from math import inf
from typing import NamedTuple

from tests.simulator import raw, slices
from tests.simulator.promises.quotas import QuotaTrees, usage_of
from tests.simulator.promises.time_limits import is_serving, limit_if_admitted, stored_limit

# Three moments that are no times: the present, after all batch work has ended, and never.
NOW, SOME_DAY, NEVER = -inf, 1e18, inf


class Running(NamedTuple):
    """What a Workload with quota uses, and when it will have released that."""

    quota: Counter  # by ClusterQueue and (flavor, resource)
    hosts: Counter  # CPU by node
    ends_at: float


class Forecast:
    """The future of the objects that `source` has, which is the server or what was seen of it.

    `workloads` takes the place of the source's own. `excess` is by the UID of a Workload.
    """

    def __init__(self, source, workloads, excess, now):
        self.source, self.workloads, self.now = source, workloads, now
        self.trees = QuotaTrees(source.all("ClusterQueue"), source.all("Cohort"))
        reserving = self._reserving = list(filter(raw.has_quota_reservation, workloads))
        self._running = [self._run_of(each, excess) for each in reserving]
        self.moments = sorted({NOW, SOME_DAY, *(each.ends_at for each in self._running)} - {NEVER})
        self.nodes = {
            raw.name(node): node
            for node in source.all("Node")
            if raw.label(node, raw.RACK) and raw.has(node, "Ready") and not node.get("spec")
        }
        self._squatters, self.knows_nodes = self._look_at_pods(reserving)

    def _run_of(self, workload, excess):
        quota, hosts = usage_of([workload]), raw.cpu_by_node(workload)
        if old := slices.replaced(workload, self._reserving):
            quota, hosts = quota - usage_of([old]), hosts - raw.cpu_by_node(old)
        quota += excess.get(raw.uid(workload), Counter())
        return Running(quota, hosts, self._end_of(workload))

    def usage(self, moment):
        return sum((each.quota for each in self._running if each.ends_at > moment), Counter())

    def usage_without(self, has_ended):
        """Return the usage once the batch work that passes a test has ended."""
        pairs = zip(self._reserving, self._running, strict=True)
        left = (each for w, each in pairs if each.ends_at == NEVER or not has_ended(w))
        return sum((each.quota for each in left), Counter())

    def free_cpu(self, moment):
        """Return what each usable node has free."""
        used = sum((each.hosts for each in self._running if each.ends_at > moment), self._squatters)
        nodes = self.nodes.items()
        return Counter({n: raw.millis(v["status"]["allocatable"]["cpu"]) for n, v in nodes}) - used

    def end_if_admitted(self, workload, queue):
        """Return by when a Workload has ended if it is given quota, or more of it, now."""
        if raw.is_elastic(workload) and raw.admission(workload):
            return end if (end := self._end_of(workload)) < SOME_DAY else NEVER
        limit = limit_if_admitted(workload, queue)
        if limit is None or raw.checks_of(queue) or raw.admission(workload):
            return NEVER
        return self.now + limit - raw.earlier_run_time(workload) + _grace_period(workload)

    def _end_of(self, workload):
        stops, limit = [], stored_limit(workload)
        if limit and (since := raw.running_since(workload)):
            stops.append(since + limit - raw.earlier_run_time(workload))
        if raw.has(workload, "Evicted"):
            stops.append(raw.changed_at(workload, "Evicted"))
        elif raw.is_leaving(workload):
            stops.append(int(self.now))
        if not stops:
            return NEVER if is_serving(workload) else SOME_DAY
        return min(stops) + _grace_period(workload)

    def _look_at_pods(self, reserving):
        """Return the CPU of unqueued pods by node, and whether all other pods are in their slots.

        Nobody can say when a pod outside its slot will go.
        """
        slots = {raw.pods_key(each): raw.cpu_by_node(each) for each in slices.charged(reserving)}
        squatters, all_in_slots = Counter(), True
        for pod in self.source.all("Pod"):
            host = pod["spec"].get("nodeName")
            if host not in self.nodes or raw.has_ended(pod):
                continue
            if raw.name(pod).startswith("squatter") and not raw.deleting(pod):
                squatters[host] += raw.cpu(pod)
                continue
            left = slots.get(raw.named_workload(pod), Counter())
            left[host] -= raw.cpu(pod)
            all_in_slots &= left[host] >= 0
        return squatters, all_in_slots


def _grace_period(workload):
    return max(raw.grace_period(each["template"]) for each in workload["spec"]["podSets"])
