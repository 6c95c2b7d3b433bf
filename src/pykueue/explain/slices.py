"""Reads the Workload slices of an elastic job as one job. `core/slices.py` has the terms.

Every answer is about the job's current slice, whichever slice or pod was named. A replacement is
part of that answer, and a superseded slice is history. Each function also takes any other Workload.
"""

from collections import Counter
from collections.abc import Mapping

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import Workload
from pykueue.core.slices import inherited_slots, replaced_slice, workload_named
from pykueue.core.turns import yielding
from pykueue.core.view import PODS_BY_WORKLOAD, WORKLOADS_BY_CONTROLLER, View


def current_slice(workload: Workload, view: View) -> Workload:
    """Return the Workload on which the job runs or waits, or else this one."""
    if not workload.is_superseded:
        return replaced_slice(workload, view) or workload
    found = workload_named(workload.pods_key, view)
    if (found is None or found.is_superseded) and (job := workload.meta.controller):
        # A job whose current slice was deleted has begun another chain.
        found = next(iter(view.find(WORKLOADS_BY_CONTROLLER, job.uid)), None)
    return (replaced_slice(found, view) or found) if found else workload


def stands_for_job(workload: Workload, view: View) -> bool:
    """Return whether a Workload is neither a replacement nor a superseded slice."""
    return not (workload.is_superseded or replaced_slice(workload, view))


def has_taken_over_run(workload: Workload) -> bool:
    """Return whether the job was running before this slice was made, and has not stopped since."""
    since = workload.running_since
    return since is not None and workload.replaces is not None and since < workload.meta.created_at


def usable_slots(workload: Workload, view: View) -> Mapping[str, int]:
    """Return a Workload's slots, less those that are new in a slice that waits for its checks."""
    if workload.running_since is None or workload.is_admitted:
        return workload.slots
    if inherited := inherited_slots(workload, view):
        return inherited
    # The slice that was admitted has been deleted, so only its pods show what it had.
    pods = yielding(view.find(PODS_BY_WORKLOAD, workload.pods_key))
    started = (pod for pod in pods if not (pod.has_ended or names.ELASTIC_GATE in pod.gates))
    counts = Counter(pod.meta.labels.get(names.POD_SET_LABEL) for pod in started)
    return {name: min(slots, counts[name]) for name, slots in workload.slots.items()}


def earlier_slices(workload: Workload, view: View) -> list[Workload]:
    """Return the slices that led up to this one and are still stored, the latest first."""
    found: dict[str, Workload] = {}
    while (key := workload.replaces) and (earlier := view.get(WORKLOAD, key)):
        if earlier.meta.uid in found or earlier.pods_key != workload.pods_key:
            break
        found[earlier.meta.uid] = workload = earlier
    return list(found.values())
