"""An elastic Job on the in-memory cluster. The test says when the Job controller acts."""

from itertools import count

from pykueue.api import names
from pykueue.api.objects import clone, dig
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from tests import builders
from tests.integrations.jobs.operators import acknowledge_stop, show
from tests.integrations.jobs.running_jobs import controlled_by

ELASTIC = {names.ELASTIC_JOB_ANNOTATION: "true"}
GATE = {"name": names.ELASTIC_GATE}
OFF, ON = {"spec": {"active": False}}, {"spec": {"active": True}}
_serials = count()


def manifest(pods=2, name="job", **fields):
    return builders.job(name, pods=pods, **{"annotations": ELASTIC} | fields)


def usage(cluster):
    (flavor,) = cluster.get(builders.cluster_queue())["status"]["flavorsReservation"]
    return int(flavor["resources"][0]["total"])


def is_gated(pod):
    return GATE in (pod["spec"].get("schedulingGates") or ())


class ElasticJob:
    """A Job that has been created, with the pods that its controller would make."""

    def __init__(self, cluster, pods=2, **fields):
        self.cluster = cluster
        self.job = cluster.create(manifest(pods, **fields))
        self.sync()

    @property
    def is_suspended(self):
        return self.cluster.get(self.job)["spec"]["suspend"]

    def slices(self):
        """Return the unfinished slices, with the one that is replaced first."""
        found = [each for each in self.cluster.workloads(self.job) if not self._finished(each)]
        return sorted(
            found, key=lambda each: int(each["metadata"]["uid"] in self._replacing(found))
        )

    def sizes(self):
        """Return the count of each unfinished slice, and whether it has quota."""
        records = map(Workload.parse, self.slices())
        return [(each.pod_sets[0].count, each.has_quota_reservation) for each in records]

    @property
    def current(self):
        return self.slices()[0]

    @property
    def record(self):
        return Workload.parse(self.current)

    def pods(self):
        return [p for p in self.cluster.pods() if p["metadata"]["name"].startswith(self._prefix)]

    def counts(self):
        """Return how many pods are past the gate, and how many are behind it."""
        gated = sum(map(is_gated, self.pods()))
        return len(self.pods()) - gated, gated

    def resize(self, pods, sync=True):
        self.cluster.patch(self.job, {"spec": {"parallelism": pods}})
        if sync:
            self.sync()

    def add_pod(self, template=None):
        job = self.cluster.get(self.job)
        pod = clone(template or job["spec"]["template"]) | {"apiVersion": "v1", "kind": "Pod"}
        pod["metadata"] |= {
            "name": f"{self._prefix}{next(_serials)}",
            "namespace": builders.NAMESPACE,
            "ownerReferences": controlled_by(job),
        }
        return self.cluster.create(pod, webhooks=False)

    def sync(self, ready=True):
        """Play the Job controller, the kube-scheduler and the kubelet until nothing changes."""
        cluster, was_suspended = self.cluster, self.is_suspended
        wanted = 0 if was_suspended else cluster.get(self.job)["spec"]["parallelism"]
        for pod in sorted(self.pods(), key=is_gated)[wanted:]:
            cluster.delete(pod)
        for _ in range(wanted - len(self.pods())):
            self.add_pod()
        for pod in self.pods():
            if not is_gated(pod) and not pod["spec"].get("nodeName"):
                conditions = [{"type": "Ready", "status": str(ready)}]
                status = {"phase": "Running", "conditions": conditions}
                change = {"spec": {"nodeName": "node"}, "status": status}
                cluster.patch(pod, change, webhooks=False)
        if was_suspended:
            acknowledge_stop(cluster, self.job)
        else:
            up = sum(dig(p, "status", "conditions") == _READY for p in self.pods())
            started = format_time(cluster.now)
            show(cluster, self.job, None, active=wanted, ready=up, startTime=started)
        if self.is_suspended != was_suspended:
            self.sync(ready)

    @property
    def _prefix(self):
        return self.job["metadata"]["name"] + "-"

    @staticmethod
    def _finished(workload):
        return Workload.parse(workload).is_finished

    @staticmethod
    def _replacing(slices):
        records = [Workload.parse(each) for each in slices]
        return {new.meta.uid for new in records for old in records if new.may_replace(old)}


_READY = [{"type": "Ready", "status": "True"}]
