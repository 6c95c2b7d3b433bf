"""Turns a benchmark's objects into those of a site that uses reservations everywhere."""

from zlib import crc32

from pykueue.api import names
from pykueue.api.objects import merged

# Every pending Workload is overdue, which is the most work for the scheduler.
ANNOTATIONS = {
    names.RESERVE_AFTER_ANNOTATION: "0s",
    names.ORDER_ANNOTATION: "ShortestFirst",
    names.DEFAULT_TIME_LIMIT_ANNOTATION: "24h",
}
HOURS = (1, 2, 4, 8, 12, 24, 48, 96)


def reserving(obj):
    """Give a ClusterQueue the annotations, and a Workload a time limit that its name decides."""
    if obj["kind"] == "ClusterQueue":
        return merged(obj, {"metadata": {"annotations": ANNOTATIONS}})
    if obj["kind"] == "Workload" and "maximumExecutionTimeSeconds" not in obj["spec"]:
        hours = HOURS[crc32(obj["metadata"]["name"].encode()) % len(HOURS)]
        return merged(obj, {"spec": {"maximumExecutionTimeSeconds": hours * 3600}})
    return obj
