"""A scheduler with a stand-in for the lifecycle, which writes its decisions straight down."""

from pykueue.api import kinds
from pykueue.api.effective_requests import effective_requests
from pykueue.api.records.meta import Condition
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import format_time
from pykueue.core.decisions import Amend, Evict, Reserve
from pykueue.scheduling.scheduler import Scheduler
from tests.builders import resource_group

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
FAIR = Settings(fair_sharing=(FINAL, INITIAL))
OWN_LOWER = {"withinClusterQueue": "LowerPriority"}
RECLAIM_ANY = {"reclaimWithinCohort": "Any"}
NAMESPACE = "team"


def group(**flavors):
    """group(spot={"cpu": 2}) or, with limits, {"cpu": {"nominalQuota": 2, "lendingLimit": 1}}."""
    return resource_group(flavors)


def pods(count=1, requests=None, name="main", pod=None, **fields):
    container = {"name": "c", "resources": {"requests": requests or {"cpu": 1}}}
    spec = {"containers": [container]} | (pod or {})
    return {"name": name, "count": count, "template": {"spec": spec}} | fields


class Rig:
    def __init__(self, settings=None):
        self.settings = settings or Settings()
        self.scheduler = Scheduler(self.settings)
        self.now = 1_000_000
        self.records = {}
        self.workloads = {}
        self.evictions = []  # each a name and the reason of its preemption
        self.put(kinds.NAMESPACE, NAMESPACE)
        self.put(kinds.RESOURCE_FLAVOR, "default")

    def put(self, kind, name, spec=None, status=None, **meta):
        meta |= {"name": name, "uid": name, "namespace": NAMESPACE if kind.namespaced else ""}
        meta["creationTimestamp"] = format_time(self.now)
        new = kind.parse({"metadata": meta, "spec": spec or {}, "status": status or {}})
        self.scheduler.observe(kind, self.records.get((kind, name)), new)
        self.records[kind, name] = new

    def drop(self, kind, name):
        self.scheduler.observe(kind, self.records.pop((kind, name)), None)

    def queue(self, name="main", cpu=None, cohort=None, annotations=None, **spec):
        """A ClusterQueue, its flavors and a LocalQueue of the same name."""
        if cpu is not None:
            spec["resourceGroups"] = [group(default={"cpu": cpu})]
        for each in spec.get("resourceGroups", ()):
            for flavor in each["flavors"]:
                if (kinds.RESOURCE_FLAVOR, flavor["name"]) not in self.records:
                    self.put(kinds.RESOURCE_FLAVOR, flavor["name"])
        spec = {"namespaceSelector": {}, "cohortName": cohort} | spec
        self.put(kinds.CLUSTER_QUEUE, name, spec, annotations=annotations)
        self.put(kinds.LOCAL_QUEUE, name, {"clusterQueue": name})

    def cohort(self, name, cpu=None, parent=None, **spec):
        groups = [] if cpu is None else [group(default={"cpu": cpu})]
        self.put(kinds.COHORT, name, {"parentName": parent, "resourceGroups": groups} | spec)

    def add(self, name, queue="main", cpu=1, priority=0, sets=None, **meta):
        self.now += 1
        meta |= {"name": name, "uid": name, "namespace": NAMESPACE}
        meta["creationTimestamp"] = format_time(self.now)
        sets = sets or [pods(requests={"cpu": cpu})]
        spec = {"queueName": queue, "priority": priority, "podSets": sets}
        self.store(Workload.parse({"metadata": meta, "spec": spec}))

    def submit(self, *args, **kwargs):
        self.add(*args, **kwargs)
        self.run()

    def store(self, workload):
        self.workloads[workload.meta.name] = workload
        demand = (
            effective_requests(each, (), lambda _: None, self.settings)
            for each in workload.pod_sets
        )
        self.scheduler.put_workload(workload, tuple(demand))

    def edit(self, name, conditions=(), **fields):
        """`conditions` has a type, a status and a reason for each."""
        workload = self.workloads[name]
        changed = {t: Condition(t, str(s), reason, "", self.now) for t, s, reason in conditions}
        self.store(workload._replace(conditions={**workload.conditions, **changed}, **fields))

    def delete(self, name):
        self.scheduler.remove_workload(self.workloads.pop(name).meta.uid)

    def finish(self, name):
        self.edit(name, [("Finished", True, "Succeeded")])
        del self.workloads[name]
        self.run()

    def release(self, *names):
        for name in names:
            lost = [("QuotaReserved", False, "Pending"), ("Admitted", False, "NoReservation")]
            self.edit(name, lost, admission=None)

    def write(self, decision):
        name = decision.workload.meta.name
        match decision:
            case Reserve(_, admission):
                gained = [("QuotaReserved", True, ""), ("Admitted", True, "")]
                cleared = [("Evicted", False, ""), ("Preempted", False, "")]
                self.edit(name, gained + cleared, admission=admission)
            case Amend(_, admission, unhealthy):
                self.edit(name, admission=admission, unhealthy_nodes=unhealthy)
            case Evict(_, reason, _, preemption):
                why = preemption.reason if preemption else reason
                self.edit(name, [("Evicted", True, reason), ("Preempted", bool(preemption), why)])
                self.evictions.append((name, why))
        self.scheduler.confirm(decision.workload.meta.uid)

    def decide(self):
        """Cycles back to back, with nothing written."""
        decisions = []
        for _ in range(10_000):
            if not self.scheduler.has_work(self.now):
                return decisions
            decisions += self.scheduler.cycle(self.now)
        raise AssertionError("the scheduler never rests")

    def run(self):
        while decisions := self.decide():
            for decision in decisions:
                self.write(decision)

    def settle(self, requeue=True, most_evictions=100):
        """Go on until nothing happens, with victims giving their quota back."""
        before = len(self.evictions)
        self.run()
        while victims := self.evicted():
            assert len(self.evictions) - before <= most_evictions, "evictions never cease"
            self.now += 1
            for name in victims:
                (self.release if requeue else self.delete)(name)
            self.run()

    def reserving(self):
        return {name for name, each in self.workloads.items() if each.has_quota_reservation}

    def evicted(self):
        """Return the victims that still have quota reserved, with their Preempted reasons."""
        return {
            name: each.conditions["Preempted"].reason
            for name, each in sorted(self.workloads.items())
            if each.has_quota_reservation and each.is_true("Evicted")
        }

    def flavors(self, name):
        return [dict(each.flavors) for each in self.workloads[name].admission.assignments]
