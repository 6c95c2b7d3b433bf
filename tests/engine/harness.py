"""A cluster in memory around the real engine. The test plays the users and the controllers."""

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import dig, merged
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.observer import Observer
from pykueue.core.requests import Write
from pykueue.integrations.contract import UNKNOWN_USER
from pykueue.planning.in_memory_api import key_of
from pykueue.planning.in_memory_cluster import InMemoryCluster
from tests import builders

START = 1_800_000_000.0
FRAMEWORKS = (
    "batch/job",
    "kubeflow.org/pytorchjob",
    "pod",
    "deployment",
    "statefulset",
    "leaderworkerset.x-k8s.io/leaderworkerset",
)


class Refused(Exception):
    """A webhook turned the object down."""


class Strict(Observer):
    """Fails the test on any exception or refusal that the engine would only log."""

    def failed(self, key, error):
        raise error

    def refused(self, request, message):
        raise AssertionError(f"{message}: {request}")


class Cluster(InMemoryCluster):
    """Every action goes through the webhooks, and returns once the engine has nothing to do."""

    def __init__(self, observer=None, **settings):
        settings = Settings(**{"frameworks": FRAMEWORKS} | settings)
        super().__init__(settings, START, observer or Strict())
        self.create(builders.namespace())

    def create(self, *objects, webhooks=True, settle=True, user=UNKNOWN_USER):
        """Create the objects, and return the last one as it is afterwards.

        With `settle=False` the engine only hears of them, and the test advances it.
        """
        for obj in objects:
            obj = self._reviewed(obj, None, user) if webhooks else obj
            self.api.put(self.kind_of(obj), obj, self.now)
        if settle:
            self.settle()
        return self.get(objects[-1])

    def queue(self, name="main", cpu=4, **spec):
        """Create a ClusterQueue, the flavors that it lacks, and a LocalQueue of the same name."""
        flavors = [builders.flavor(each) for each in spec.get("quotas") or ["default"]]
        missing = [each for each in flavors if not self.get(each)]
        queue = builders.cluster_queue(name, cpu, **spec)
        return self.create(*missing, builders.local_queue(name), queue)

    def patch(self, obj, patch, webhooks=True, settle=True, user=UNKNOWN_USER):
        old = self.get(obj)
        new = merged(old, patch)
        if webhooks and set(patch) != {"status"}:
            new = self._reviewed(new, old, user)
        self.api.put(self.kind_of(obj), new, self.now)
        if settle:
            self.settle()
        return self.get(obj)

    def delete(self, obj, settle=True):
        """Delete one object. There is no garbage collector, so delete its dependents yourself."""
        self.api.delete(self.kind_of(obj), key_of(obj), self.now)
        if settle:
            self.settle()

    def wait(self, seconds):
        """Let simulated time pass, and run the engine at each of its timers."""
        until = self.now + seconds
        while (wake := self.engine.next_wake()) is not None and wake <= until:
            self.now = max(self.now, wake)
            self.settle()
        self.now = max(self.now, until)
        self.settle()

    def get(self, obj):
        return self.api.get(self.kind_of(obj), key_of(obj))

    def record(self, workload):
        return Workload.parse(self.get(workload))

    def workloads(self, owner=None):
        def owned(each):
            uids = [ref["uid"] for ref in each["metadata"].get("ownerReferences", [])]
            return owner is None or owner["metadata"]["uid"] in uids

        return list(filter(owned, self.api.all(WORKLOAD)))

    def workload_of(self, owner):
        (only,) = self.workloads(owner)
        return only

    def pods(self):
        return self.api.all(POD)

    def condition(self, obj, kind):
        """Return the status and the reason of a condition, or None if the object lacks it."""
        found = [c for c in dig(self.get(obj), "status", "conditions") or () if c["type"] == kind]
        return (found[0]["status"], found[0]["reason"]) if found else None

    def event_reasons(self, obj):
        uid = obj["metadata"]["uid"]
        return [each["reason"] for each in self.api.events if each["involvedObject"]["uid"] == uid]

    def writes(self):
        """Return all writes so far, except those of events."""
        return [r for r in self.requests if isinstance(r, Write) and r.kind.name != "Event"]

    def _reviewed(self, obj, old, user=UNKNOWN_USER):
        result = self.run_webhooks(self.kind_of(obj), obj, old, user)
        if result.faults:
            raise Refused("; ".join(map(str, result.faults)))
        self.warnings = result.warnings
        return result.obj
