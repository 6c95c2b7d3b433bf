"""Check that, at rest, `pykueue jobs` lists all the work, and says of each job what `why` does."""

from tests.simulator import raw
from tests.simulator.promises.violation import Violation

SHARED_KEYS = "verdict", "headline", "since", "position", "startsBy", "workload", "clusterQueue"


def check_job_list(workloads, listed):
    """`listed` has each row, with the answer of `why` and the UIDs of the row's Workloads."""
    for row, answer, _ in listed:
        # Of work that runs in part, `why` names the Workload that waits.
        for name in SHARED_KEYS[:-2] if "waitingPart" in row else SHARED_KEYS:
            if row.get(name) != answer.get(name):
                said = f"jobs gives {row.get(name)!r} and why {answer.get(name)!r}"
                raise Violation(8, f"as the {name} of {row['object']}, {said}")
    covered = {uid for _, _, uids in listed for uid in uids}
    for workload in workloads:
        meta = workload["metadata"]
        is_over = raw.has(workload, "Finished") or "deletionTimestamp" in meta
        if not is_over and meta["uid"] not in covered:
            raise Violation(8, f"jobs has no line for {raw.title(workload)}")
