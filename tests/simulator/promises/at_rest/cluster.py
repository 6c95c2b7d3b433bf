"""What really runs at rest. Each live pod counts for the Workload that it started under."""

from collections import Counter, defaultdict

from tests.simulator import devices, raw, slices
from tests.simulator.promises.excess import least_excess, most_excess
from tests.simulator.promises.quotas import usage_of
from tests.simulator.promises.violation import Violation


def dead_end(obj, problem):
    return Violation(7, f"{raw.title(obj)} {problem}")


class Cluster:
    def __init__(self, server, lineage, options):
        self.server, self.lineage = server, lineage
        self.reclaims_pods = "ReclaimablePods" not in options.get("without", "")
        self.live = [pod for pod in server.all("Pod") if raw.is_live(pod, server.now)]
        self._pods = defaultdict(list)
        for pod in self.live:
            if self.is_queued(pod) and (workload := self.workload_of(pod)):
                self._pods[raw.uid(workload)].append(pod)
        reserving = list(filter(raw.has_quota_reservation, server.all("Workload")))
        self.least_excess, self.most_usage = Counter(), usage_of(reserving)
        self.most_excess = {}  # by the UID of a Workload
        for workload in reserving:
            pods = [
                (lineage.of(pod).pod_set, devices.held(pod, workload, server))
                for pod in self.pods_under(workload)
            ]
            self.least_excess += least_excess(workload, pods)
            self.most_excess[raw.uid(workload)] = excess = most_excess(workload, pods)
            self.most_usage += excess
        self.least_usage = usage_of(reserving) + self.least_excess

    def owned_by(self, owner):
        uid, workloads = raw.uid(owner), self.server.all("Workload")
        return [each for each in workloads if any(o["uid"] == uid for o in raw.owners(each))]

    def current_of(self, job):
        """Return a job's Workloads without the superseded slices, and without a replacement."""
        owned = self.owned_by(job)
        return [w for w in owned if not (slices.is_superseded(w) or slices.replaced(w, owned))]

    def job_of(self, obj):
        return self.server.by_uid.get(self.lineage.job_uid(obj))

    def is_queued(self, pod):
        """Return whether a pod needs an admission.

        A pod that passed no webhook needs one only while its owner references lead to queued work.
        """
        if self.lineage.of(pod).is_queued:
            return True
        is_of_a_queued_kind = raw.annotation(pod, raw.PARENT) or self.lineage.job_uid(pod)
        return bool(is_of_a_queued_kind and self.top_owner(pod))

    def workload_of(self, pod):
        if key := self.lineage.of(pod).workload:
            return slices.named(key, self.server)
        if job := self.job_of(pod):
            return min(self.current_of(job), key=lambda w: raw.has(w, "Finished"), default=None)
        if key := raw.group_key(pod):
            return self.server.get("Workload", key)
        # A restored pod that waits still names the Workload that it once ran under.
        named = raw.named_workload(pod)
        return next(iter(self.owned_by(pod)), slices.named(named, self.server))

    def pods_under(self, workload):
        return self._pods.get(raw.uid(workload), [])

    def members(self, group):
        pods = (pod for pod in self.server.all("Pod") if raw.group_key(pod) == group)
        return [pod for pod in pods if raw.label(pod, raw.MANAGED)]

    def top_owner(self, obj):
        while (owner := raw.controller(obj)) and not self.lineage.of(obj).is_on_its_own:
            if (obj := self.server.follow(owner)) is None:
                return None
        return obj if obj["kind"] != "Pod" and raw.label(obj, raw.QUEUE) else None

    def is_paused(self, obj):
        owner = self.top_owner(obj)
        return owner is not None and raw.is_paused(owner)

    def can_start(self, workload):
        known = all(self.server.get("ResourceFlavor", flavor) for flavor in raw.flavors(workload))
        return raw.may_run(workload) and known

    def is_due_a_workload(self, obj):
        """Return whether the manager must have made a Workload for an object."""
        priority = raw.label(obj, raw.PREFIX + "priority-class")
        is_known = priority is None or self.server.get("WorkloadPriorityClass", priority)
        return is_known and not self.lineage.is_tampered_with(obj)
