"""Check that the manager grants no extension of a time limit that delays a reservation."""

from tests.simulator import raw
from tests.simulator.promises.quotas import usage_of
from tests.simulator.promises.reservations.admissions import forecast_as_seen
from tests.simulator.promises.reservations.candidates import Candidate, candidates_by_queue
from tests.simulator.promises.reservations.forecast import NOW, SOME_DAY
from tests.simulator.promises.time_limits import EXTENDED, GRANTED
from tests.simulator.promises.violation import Violation


def check_extension(seen, inputs, uid, limit, options, now):
    """Check a decision to give a Workload a longer limit. Return what it was checked against."""
    if not any(raw.uid(each) == uid and raw.admission(each) for each in seen.all("Workload")):
        return []  # An admission that was decided with the old limit is then not written.
    before = forecast_as_seen(seen, inputs, now)
    running = next(each for each in before.workloads if raw.uid(each) == uid)
    # With the label's value in this annotation alone, it passes for a grant of an earlier release.
    is_from_before = raw.annotation(running, EXTENDED) == str(limit) and raw.controller(running)
    if not raw.may_run(running) or (is_from_before and not raw.annotation(running, GRANTED)):
        return []
    granted = {"metadata": {"annotations": dict.fromkeys((EXTENDED, GRANTED), str(limit))}}
    after = forecast_as_seen(seen, inputs, now, instead=raw.patched(running, granted))
    outcomes = []
    for candidates in candidates_by_queue(before, inputs.set_aside):
        if None in candidates or any(_may_delay(running, each, options) for each in candidates):
            continue
        if all(_is_delayed(each, after) for each in candidates):
            reserved = " or ".join(raw.title(each.workload) for each in candidates)
            raise Violation(9, f"the extension of {raw.title(running)} delays {reserved}")
        outcomes.append("is extended beside it")
    return outcomes


def _may_delay(running, reserved, options):
    """Return whether a running Workload is in another queue, which may be owed what it uses."""
    queue, usage = raw.admission(running)["clusterQueue"], reserved.forecast.usage(NOW)
    if queue == reserved.queue:
        return False
    is_owed = any(reserved.owes(queue, each, usage) for _, each in usage_of([running]))
    return is_owed or "fair" in options or not reserved.shares_quota_with(queue)


def _is_delayed(reserved, after):
    start, _ = reserved.starts[-1]
    queue = after.source.get("ClusterQueue", reserved.queue)
    later = Candidate(reserved.workload, queue, after).starts
    return NOW < start < SOME_DAY and (not later or later[0][0] > start)
