"""On random clusters a reserved start that has no conditions holds, whatever is submitted later."""

from collections import Counter

from pykueue.api.times import parse_time
from pykueue.explain.job_list import JobList
from tests.explain.remedy_helpers import ask, running, stop_jobs
from tests.explain.test_random_remedies import (
    CLASSES,
    ENDED_EARLY,
    SEEDS,
    ReservingCluster,
    count_for_seeds,
)

UNCONDITIONAL = [{"cause": "HigherPriority"}]


def promises(cluster):
    """Yield each job that is given a start time, with its row and its answer."""
    jobs = {job["metadata"]["name"]: job for job in cluster.jobs}
    for row in JobList(cluster.engine.explain_sources).read_all(cluster.now):
        if "startsBy" in row:
            answer = ask(cluster, jobs[row["name"]])
            is_plain = answer.get("startsUnless", UNCONDITIONAL) == UNCONDITIONAL
            assert (answer["startsBy"], is_plain) == (
                row["startsBy"],
                "startIsConditional" not in row,
            )
            yield row, answer, is_plain


def play(seed):
    """Take the start times that are given, and go on until they have all passed."""
    cluster, counts, due = ReservingCluster(seed), Counter(), {}
    random, priorities = cluster.random, [None, None, None, "low"]
    for step in range(12):
        cluster.submit(priorities)
        for row, answer, is_plain in promises(cluster) if step in (5, 8, 11) else ():
            if row["priority"] > CLASSES["low"]:
                key, moment = (row["namespace"], row["object"]), parse_time(row["startsBy"])
                if is_plain:
                    due[key] = min(moment, due.get(key, moment))
                    counts["in a cohort" if len(cluster.queues) > 1 else "alone"] += 1
                    counts["on nodes"] += "where" in answer.get("reservation", ())
                counts.update(each["cause"] for each in answer.get("startsUnless", ())[1:])

    def look():
        stop_jobs(cluster)
        for key in running(cluster):
            due.pop(key, None)

    while look() or due:
        first = min(due.values())
        assert cluster.now <= first, due
        if first - cluster.now > 3:
            cluster.submit(priorities)
            look()
        names = {name for _, name in running(cluster)}
        others = [job for job in cluster.jobs if f"job/{job['metadata']['name']}" in names]
        if others and random.random() < 0.3:
            cluster.patch(random.choice(others), {"status": ENDED_EARLY})
            look()
        cluster.wait(max(1, min(random.choice([5, 40, 150]), first - cluster.now)))
    return counts


def test_a_start_time_without_conditions_holds():
    counts = count_for_seeds(play, range(SEEDS.start, SEEDS.start + 2 * len(SEEDS)))
    assert {"alone", "in a cohort", "on nodes", "Lender"} <= {*counts}
