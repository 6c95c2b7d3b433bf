"""The default log has one line for each admission, eviction and finish."""

import json

import pytest
import structlog

from pykueue.api.kinds import WORKLOAD
from pykueue.manager.metrics import workload_log
from tests import builders as b
from tests.manager.metrics.rig import MeteredCluster
from tests.manager.metrics.test_transitions import run, stop

PAUSED = "The job is paused by its annotation pykueue/paused"


@pytest.fixture
def lines(monkeypatch):
    """The lines that are logged at the default level or above, as they are parsed back."""
    logged = []

    def keep(_, level, event):
        if level != "debug":
            logged.append(json.loads(json.dumps(event)))
        raise structlog.DropEvent

    monkeypatch.setattr(workload_log, "log", structlog.wrap_logger(None, processors=[keep]))
    return logged


def test_a_job_that_waits_is_preempted_and_finishes_has_a_line_for_each(lines):
    cluster = MeteredCluster()
    queue = cluster.queue(cpu=0, cohortName="lab", stopPolicy="Hold")
    cluster.queue("speech", cpu=2, cohortName="lab", preemption={"reclaimWithinCohort": "Any"})
    job = cluster.create(b.job("train", pods=2))
    cluster.wait(60)
    cluster.patch(queue, {"spec": {"stopPolicy": "None"}})
    run(cluster, job)
    cluster.wait(100)
    urgent = cluster.create(b.workload("asr", queue="speech"))
    stop(cluster, job)
    cluster.restart()
    cluster.wait(30)
    cluster.delete(urgent)
    cluster.wait(20)
    cluster.patch(job, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})
    cluster.restart()
    cluster.delete(cluster.get(job))

    names = {"job": "job/train", "namespace": b.NAMESPACE, "local_queue": "main"}
    names |= {"cluster_queue": "main", "workload": lines[0]["workload"]}
    admitted = names | {"event": "Workload admitted", "flavors": ["default"], "pods": 2}
    evicted = names | {"event": "Workload evicted", "reason": "Preempted"}
    evicted |= {"cause": "InCohortReclamation", "preemptor": "workload/asr"}
    evicted |= {"preemptor_namespace": b.NAMESPACE, "preemptor_cluster_queue": "speech"}
    finished = names | {"event": "Workload finished", "reason": "Succeeded", "evictions": 1}
    assert [line for line in lines if line["job"] == "job/train"] == [
        admitted | {"priority": 0, "waited_seconds": pytest.approx(60, abs=1)},
        evicted | {"ran_seconds": pytest.approx(100, abs=1)},
        admitted | {"priority": 0, "waited_seconds": pytest.approx(30, abs=1)},
        finished | {"ran_seconds": pytest.approx(120, abs=2)},
    ]
    others = [line["event"] for line in lines if line["job"] == "workload/asr"]
    assert others == ["Workload admitted", "Workload deleted"]


def test_a_time_limit_and_a_pause_are_logged_with_their_cause(lines):
    cluster = MeteredCluster()
    cluster.queue()
    limited = cluster.create(b.job("limited", labels={b.PREFIX + "max-exec-time-seconds": "8"}))
    paused = cluster.create(b.job("paused"))
    cluster.patch(paused, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    stop(cluster, paused)
    cluster.wait(10)
    stop(cluster, limited)
    assert [(line["event"], line["job"], line["cause"]) for line in lines[2:]] == [
        ("Workload released its quota", "job/paused", PAUSED),
        ("Workload evicted", "job/limited", "MaximumExecutionTimeExceeded"),
    ]
    cluster.patch(limited, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}})
    evicted, finished = lines[3:]
    assert (evicted["ran_seconds"], "ran_seconds" in finished) == (8, False)


def test_a_follower_logs_nothing(lines):
    cluster = MeteredCluster(leaderElection={"leaderElect": True})
    cluster.queue()
    _, engine = cluster.follower()
    engine.observe(WORKLOAD, cluster.create(b.workload()))
    assert len(lines) == 1
