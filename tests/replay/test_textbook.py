"""Every job waits exactly as long as the textbook says."""

from random import Random
from statistics import fmean

import pytest

from pykueue.replay.replayer import Replayer
from tests import builders as b
from tests.replay.rig import annotated, log, made_up, one_queue, simulate
from tests.replay.textbook import Job, best_effort, reserving, strict, textbook_waits

POLICIES = pytest.mark.parametrize("name", ["StrictFIFO", "BestEffortFIFO", "reservations"])


def queue_and_policy(name, cpu, reserve_after):
    if name == "reservations":
        annotations = {"reserve_after": f"{reserve_after}s", "order": "ShortestFirst"}
        return one_queue(cpu, annotations), reserving(reserve_after)
    return one_queue(cpu, queueingStrategy=name), strict if name == "StrictFIFO" else best_effort


@POLICIES
def test_a_made_up_log_gives_the_textbook_waits_and_figures(name):
    text = made_up("--jobs", 500, "--capacity", 48, "--load", 90, "-o", "swf")
    rows = [list(map(int, line.split())) for line in text.splitlines() if line[0] != ";"]
    jobs = [Job(*(row[field] for field in (0, 1, 3, 4, 8))) for row in rows]
    queue, policy = queue_and_policy(name, 48, reserve_after=3600)
    waits, found = textbook_waits(jobs, 48, policy), simulate(queue, text)
    assert list(found.waits.values()) == waits and max(waits) > 3600

    pairs = list(zip(waits, jobs, strict=True))
    slowdowns = [max(1, (wait + job.runs_for) / max(job.runs_for, 10)) for wait, job in pairs]
    wide = [wait for wait, job in pairs if job.size >= 24]
    span = max(job.submitted + wait + job.runs_for for wait, job in pairs) - jobs[0].submitted
    work = sum(job.runs_for * job.size for job in jobs)
    report = found.report
    assert report["meanSlowdown"] == pytest.approx(fmean(slowdowns))
    assert report["meanWaitSeconds"] == pytest.approx(fmean(waits))
    assert report["wide"]["meanWaitSeconds"] == pytest.approx(fmean(wide))
    assert report["longestWaitSeconds"] == max(waits)
    assert report["p95WaitSeconds"] == sorted(waits)[474]
    assert report["use"] == {"cpu": pytest.approx(work / 48 / span)}
    assert sum(each["jobs"] for each in report["bySize"]) == 500


@POLICIES
@pytest.mark.parametrize("seed", range(3))
def test_arrivals_ends_and_limits_in_the_same_second(name, seed):
    dice = Random(seed)
    times = sorted(dice.randrange(60) for _ in range(120))
    drawn = [(each, dice.randint(1, 4), dice.randint(1, 4), dice.randint(1, 8)) for each in times]
    rows = [",".join(map(str, (f"job-{index}", *job))) for index, job in enumerate(drawn)]
    dice.shuffle(rows)
    queue, policy = queue_and_policy(name, 12, reserve_after=5)
    found = simulate(queue, log(*rows))
    jobs = [
        Job(index, submitted, min(ran, limit), size, limit)
        for index, (submitted, ran, limit, size) in enumerate(drawn)
    ]
    assert list(found.waits.values()) == textbook_waits(jobs, 12, policy)
    assert found.report["stoppedAtLimit"] == sum(ran > limit for _, ran, limit, _ in drawn)


def test_the_writes_that_a_replay_leaves_out_change_no_decision(monkeypatch):
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    settings = {"reserve_after": "1h", "order": "ShortestFirst", "min_run_time": "10m"}
    objects = [b.flavor()]
    for name in "ab":
        queue = b.cluster_queue(name, cpu=16, cohortName="all", preemption=preemption)
        objects += [annotated(queue, **settings), b.local_queue(name)]
    text = made_up(
        *("--jobs", 200, "--capacity", 32, "--load", 120, "--resource", "cpu"),
        *("--queue", "a", "--queue", "b", "--priority", 0, "--priority", 1),
    )
    quiet = simulate(objects, text)
    monkeypatch.setattr(Replayer, "informs", True)
    assert simulate(objects, text) == quiet and quiet.report["preemptions"] > 5
