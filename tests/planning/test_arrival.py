"""Objects of files keep their order of arrival, although no time passes in a copy."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.engine.harness import START, Cluster
from tests.planning.helpers import plan, snapshot, state_of, summary

KUEUE = "kueue.x-k8s.io/"
STRICT = [b.flavor(), b.cluster_queue(cpu=8, queueingStrategy="StrictFIFO"), b.local_queue()]
LATER = [b.job(f"later{n}") for n in range(4)]


@pytest.mark.parametrize("padding", range(8))
def test_nothing_overtakes_in_a_strict_queue_whatever_the_uids(padding):
    unused = [b.flavor(f"unused{n}") for n in range(padding)]
    found = plan([*unused, *STRICT], b.job("first", pods=4), b.job("second", pods=8), *LATER)
    assert summary(found)["starts"] == ["job/first"]


def test_the_oldest_jobs_of_a_file_get_new_quota():
    jobs = [b.job(f"j{n:02}") for n in range(60)]
    before = [b.flavor(), b.cluster_queue(cpu=0), b.local_queue(), *jobs]
    assert summary(plan(before, b.cluster_queue(cpu=7))) == {
        "starts": [f"job/j{n:02}" for n in range(7)]
    }


@pytest.mark.parametrize("taken_at", ["2027-01-15T08:00:00Z", "2027-01-15T07:58:00Z"])
def test_new_jobs_come_after_those_of_a_snapshot_even_if_its_clock_lags(taken_at):
    cluster = Cluster()
    cluster.create(*STRICT, b.job("first", pods=4), b.job("second", pods=8))
    [taken] = snapshot(cluster)
    assert "starts" not in summary(plan([taken | {"takenAt": taken_at}], *LATER))


def test_the_victim_is_the_job_that_was_admitted_last():
    queue = b.cluster_queue(cpu=12, preemption={"withinClusterQueue": "LowerPriority"})
    jobs = [b.job(f"j{n:02}") for n in range(12)]
    before = [b.flavor(), queue, b.local_queue(), b.priority_class("high", 9), *jobs]
    found = plan(before, b.job("urgent", pods=2, labels={KUEUE + "priority-class": "high"}))
    assert summary(found)["evicts"] == ["job/j10", "job/j11"]


def test_no_time_limit_runs_out_while_a_long_file_is_applied():
    limited = b.job("limited", pods=8, labels={KUEUE + "max-exec-time-seconds": "2"})
    copy = ClusterCopy(state_of(*STRICT, limited, *(b.job(f"j{n}") for n in range(40))), START)
    workloads = list(copy.engine.store.all(WORKLOAD))
    assert [each.job_name for each in workloads if each.may_run_pods] == ["job/limited"]
    created = [each.meta.created_at for each in workloads]
    assert created == sorted(set(created))
