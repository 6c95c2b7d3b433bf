"""The scheduler's rig with a clock, time limits and the annotations of reservations."""

from pykueue.api import kinds, names
from pykueue.api.names import HOSTNAME_LABEL
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.api.topology_assignment import decode
from pykueue.scheduling.scheduler import Scheduler
from tests.scheduling.rig import NAMESPACE, Rig, group, pods

HOUR = 3600
SERVING = {
    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "s", "uid": "s"}]
}


class TimedRig(Rig):
    """Jobs have no grace period unless they are given one, and time passes only in `wait`."""

    def queue(self, name="main", cpu=None, cohort=None, after=None, order=None, **spec):
        super().queue(name, cpu, cohort, **spec)
        self.specs = getattr(self, "specs", {})
        groups = {"resourceGroups": [group(default={"cpu": cpu})]} if cpu is not None else {}
        self.specs[name] = {"namespaceSelector": {}, "cohortName": cohort} | spec | groups
        self.annotate(name, after, order)

    def annotate(self, name, after=None, order=None):
        given = {names.RESERVE_AFTER_ANNOTATION: after, names.ORDER_ANNOTATION: order}
        annotations = {key: value for key, value in given.items() if value}
        self.put(kinds.CLUSTER_QUEUE, name, self.specs[name], annotations=annotations)

    def racks(self, nodes, lowest=HOSTNAME_LABEL):
        """`nodes` has the cpus of each rack/name. The default flavor gets them."""
        levels = [{"nodeLabel": each} for each in dict.fromkeys(["rack", lowest])]
        self.put(kinds.TOPOLOGY, "t", {"levels": levels})
        self.put(kinds.RESOURCE_FLAVOR, "default", {"topologyName": "t", "nodeLabels": {"f": "f"}})
        for path, cpu in nodes.items():
            rack, name = path.split("/")
            status = {"allocatable": {"cpu": cpu, "pods": 99}}
            status["conditions"] = [{"type": "Ready", "status": "True"}]
            labels = {"f": "f", "rack": rack, HOSTNAME_LABEL: name}
            self.put(kinds.NODE, name, status=status, labels=labels)

    def job(self, name, cpu=1, limit=None, queue="main", priority=0, run=True, **more):
        """Submit a job whose limit is in hours, and return whether it has started."""
        self.now += 1
        pod = {"terminationGracePeriodSeconds": more.pop("grace", 0)} | more.pop("pod", {})
        if rack := more.pop("on", None):
            pod["nodeSelector"] = {"rack": rack}
        count, requests = more.pop("count", 1), more.pop("requests", {"cpu": cpu})
        meta = {"name": name, "uid": name, "namespace": NAMESPACE} | more.pop("meta", {})
        meta["creationTimestamp"] = format_time(self.now)
        spec = {"queueName": queue, "priority": priority}
        spec["podSets"] = [pods(count, requests, pod=pod, **more)]
        spec["maximumExecutionTimeSeconds"] = limit and int(limit * HOUR)
        self.store(Workload.parse({"metadata": meta, "spec": spec}))
        if run:
            self.run()
        return name in self.reserving()

    def wait(self, hours):
        """Let time pass, with a cycle only when the scheduler has asked to be woken."""
        until = self.now + hours * HOUR
        while (wake := self.scheduler.next_wake()) is not None and wake <= until:
            self.now = max(self.now, wake)
            self.run()
        self.now = until

    def reservation(self, queue="main"):
        self.scheduler.pass_time(self.now)
        return self.scheduler.advance_reservation(queue)

    def reserved_for(self, queue="main"):
        reservation = self.reservation(queue)
        return reservation and reservation.info.workload.meta.name

    def end_of(self, name):
        workload = self.workloads[name]
        return workload.true_since("Admitted") + workload.max_execution_seconds

    def nodes_of(self, name):
        (assignment,) = self.workloads[name].admission.assignments
        return {values[-1] for values, _ in decode(assignment.topology).domains}

    def restart(self):
        self.scheduler = Scheduler(self.settings)
        for (kind, _), record in self.records.items():
            self.scheduler.observe(kind, None, record)
        for workload in reversed(list(self.workloads.values())):
            self.store(workload)
        self.run()
