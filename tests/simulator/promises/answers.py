"""Check that, at rest, what `why` and `top` say agrees with the stored objects."""

from collections import Counter

from tests.simulator import raw, slices
from tests.simulator.promises.violation import Violation


def check_answers(server, answers, queue_rows, domain_rows):
    admitted = Counter()
    for workload in server.all("Workload"):
        # Of a slice that is not the current one, `why` answers for the job.
        if not (
            slices.is_superseded(workload) or slices.replaced(workload, server.all("Workload"))
        ):
            _check_why(server, workload, answers[raw.key(workload)])
        if raw.has_quota_reservation(workload) and raw.has(workload, "Admitted"):
            admitted[raw.admission(workload)["clusterQueue"]] += 1
    for row in queue_rows:
        if row["kind"] == "ClusterQueue" and row["admitted"] != admitted[row["name"]]:
            raise Violation(8, f"top shows {row['admitted']} admitted in {row['name']}")
    for row in domain_rows:
        for each in row["resources"]:
            if raw.millis(each["free"]) > raw.millis(each["capacity"]):
                raise Violation(8, f"top shows more free than there is in {row['path']}")


def _check_why(server, workload, answer):
    verdict, title = answer.verdict, raw.title(workload)
    runs = raw.has_quota_reservation(workload) and raw.running_since(workload)
    wrong_end = (verdict == "FINISHED") != bool(raw.has(workload, "Finished"))
    if wrong_end or (verdict in ("RUNNING", "UNSCHEDULABLE") and not runs):
        raise Violation(8, f"why says {verdict} of {title}")
    if not raw.may_run(workload) or verdict == "PAUSED":
        return
    counts, (least, most) = Counter(answer.figures.get("pods")), _pods_of(server, workload)
    for state in "running", "unschedulable":
        if not least[state] <= counts[state] <= most[state]:
            raise Violation(8, f"why counts {counts[state]} pods {state} of {title}")
    is_stuck, idles = counts["unschedulable"] > 0, counts["running"] and verdict == "WAITING"
    if idles or (verdict == "UNSCHEDULABLE") != is_stuck:
        raise Violation(8, f"why says {verdict} of {title}, whose pods are {dict(counts)}")


def _pods_of(server, workload):
    """Count by state the pods that are surely a Workload's, and those that may be.

    The two differ only if a pod has lost its marks, or has marks that contradict each other.
    """
    least, most, key = Counter(), Counter(), raw.pods_key(workload)
    reserving = {raw.pods_key(w) for w in server.all("Workload") if raw.has_quota_reservation(w)}
    for pod in filter(raw.is_active, server.all("Pod")):
        reasons = [each.get("reason") for each in raw.conditions(pod)]
        has_no_node = "nodeName" not in pod["spec"] and "Unschedulable" in reasons
        state = "unschedulable" if has_no_node else pod["status"]["phase"].lower()
        named, group = raw.named_workload(pod), raw.group_key(pod)
        least[state] += named == key and group in (None, key)
        most[state] += key in (named, group) or named not in reserving
    return least, most
