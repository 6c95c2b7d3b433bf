"""Clusters to plan on, and the way from one of them to a copy."""

import re

import orjson

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles, documents_in
from pykueue.planning.forecast import forecast
from tests.engine.harness import START


def state_of(*objects):
    files = ClusterFiles()
    files.add(orjson.loads(orjson.dumps(objects)), "file")
    return files


def stored(cluster):
    return [obj for table in cluster.api.objects.values() for obj in table.values()]


def dump(cluster):
    """Its objects, with UIDs that a copy would not make up itself."""
    return orjson.loads(re.sub(rb"\bnew-(?=\d)", b"real-", orjson.dumps(stored(cluster))))


def snapshot(cluster):
    data = orjson.dumps(state_of(*dump(cluster)).to_snapshot(cluster.now))
    return documents_in(data, "snapshot")


def plan(before, *changes):
    return forecast(ClusterCopy(state_of(*before), START), state_of(*changes).items)


def summary(found):
    return {name: [e.job for e in effects] for name, effects in found.effects().items() if effects}


def acknowledge_stops(cluster):
    """As the Job controller would, until nothing more is evicted."""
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
    records = cluster.engine.store.all(WORKLOAD)
    return {f"job/{each.meta.controller.name}": each for each in records if each.may_run_pods}
