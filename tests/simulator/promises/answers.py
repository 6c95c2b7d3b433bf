"""Check that, at rest, what `why` and `top` say agrees with the stored objects."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.violation import Violation


def check_answers(server, verdicts, queue_rows, domain_rows):
    admitted = Counter()
    for workload in server.all("Workload"):
        verdict = verdicts[raw.key(workload)]
        runs = raw.has_quota_reservation(workload) and raw.has(workload, "Admitted")
        if runs:
            admitted[raw.admission(workload)["clusterQueue"]] += 1
        wrong_end = (verdict == "FINISHED") != bool(raw.has(workload, "Finished"))
        if wrong_end or (verdict == "RUNNING" and not runs):
            raise Violation(8, f"why says {verdict} of {raw.title(workload)}")
    for row in queue_rows:
        if row["kind"] == "ClusterQueue" and row["admitted"] != admitted[row["name"]]:
            raise Violation(8, f"top shows {row['admitted']} admitted in {row['name']}")
    for row in domain_rows:
        for each in row["resources"]:
            if raw.millis(each["free"]) > raw.millis(each["capacity"]):
                raise Violation(8, f"top shows more free than there is in {row['path']}")
