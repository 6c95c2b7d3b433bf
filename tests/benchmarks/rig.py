"""An in-memory cluster that times the engine: its parsing, deciding and building of writes."""

import time

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.turns import yield_point
from pykueue.planning.in_memory_cluster import InMemoryCluster
from tests import builders
from tests.engine.harness import START, Strict
from tests.real_size import real_sized
from tests.reserving import reserving

FINISHED = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
GPU = "example.com/gpu"


class Bench(InMemoryCluster):
    """An in-memory cluster that keeps the fake API server's time out of its measurements."""

    real_sized = False  # If set, each Job and bare Workload gets a 7 KiB template of its own.
    reserving = False  # If set, each ClusterQueue makes reservations.

    def __init__(self, *objects, **settings):
        self.outside = 0.0
        super().__init__(Settings(**{"pods_ready": None} | settings), START, Strict())
        answer, notify = self.api.answer, self.api._notify
        self.api.answer = lambda request, now: self._timed(+1, answer, request, now)
        self.api._notify = lambda *change: self._timed(-1, notify, *change)
        for obj in (builders.namespace(), *objects):
            self.put(obj)
        self.settle(10**7)

    def _timed(self, sign, function, *arguments):
        began = time.process_time()
        result = function(*arguments)
        self.outside += sign * (time.process_time() - began)
        return result

    def put(self, obj):
        if self.real_sized:
            obj = self._timed(+1, real_sized, obj)
        if self.reserving:
            obj = self._timed(+1, reserving, obj)
        return self._timed(+1, self.api.put, self.kind_of(obj), obj, self.now)

    def seconds(self, *objects):
        """Return the CPU time that the engine needs for these objects and all that follows."""
        # Freeing thousands of these at once would be a long turn that the manager does not have.
        for recorded in (self.requests, self.api.events):
            while recorded:
                del recorded[-100:]
                yield_point()
        began = time.process_time() - self.outside
        for obj in objects:
            self.put(obj)
        self.settle(10**7)
        return time.process_time() - self.outside - began

    def workload(self, name):
        return Workload.parse(self.api.get(WORKLOAD, (builders.NAMESPACE, name)))

    def count(self, test):
        return sum(map(test, self.engine.store.all(WORKLOAD)))

    def changed(self, obj, patch):
        kind, meta = self.kind_of(obj), obj["metadata"]
        return merged(self.api.get(kind, (meta.get("namespace", ""), meta["name"])), patch)
