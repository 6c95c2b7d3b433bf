"""Helpers that take a test's cluster to files, to a copy and to a forecast."""

import re

import orjson

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles, documents_in
from pykueue.planning.forecast import forecast
from tests.engine.harness import START


def state_of(*objects):
    """Return the objects as if they had been read from a file called "file"."""
    files = ClusterFiles()
    files.add(orjson.loads(orjson.dumps(objects)), "file")
    return files


def stored(cluster):
    return [obj for table in cluster.api.objects.values() for obj in table.values()]


def dump(cluster):
    """Return a cluster's objects, with UIDs that a copy would not make up itself."""
    return orjson.loads(re.sub(rb"\bnew-(?=\d)", b"real-", orjson.dumps(stored(cluster))))


def snapshot(cluster):
    data = orjson.dumps(state_of(*dump(cluster)).to_snapshot(cluster.now))
    return documents_in(data, "snapshot")


def plan(before, *changes):
    """Return the forecast for applying `changes` to a cluster that has the objects `before`."""
    return forecast(ClusterCopy(state_of(*before), START), state_of(*changes).items)


def summary(found):
    """Return the names of the jobs in each of a forecast's lists that is not empty."""
    return {name: [e.job for e in effects] for name, effects in found.effects().items() if effects}


def acknowledge_stops(cluster):
    """Acknowledge each Job's suspension as its controller would, until nothing more is evicted."""
    for _ in range(100):
        stopping = [
            obj
            for obj in stored(cluster)
            if obj["kind"] == "Job"
            and obj["spec"].get("suspend")
            and not dig(obj, "status", "conditions")
        ]
        if not stopping:
            return
        for job in stopping:
            status = {"conditions": [{"type": "Suspended", "status": "True"}]}
            cluster.patch(job, {"status": status}, settle=False)
        cluster.settle()
    raise AssertionError("evictions do not end")


def running(cluster):
    """Return the Workloads whose pods may run, by the name of their Job."""
    records = cluster.engine.store.all(WORKLOAD)
    return {f"job/{each.meta.controller.name}": each for each in records if each.may_run_pods}
