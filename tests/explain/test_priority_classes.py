"""A misspelt priority class gets a remedy only if the job would start with the right one."""

import pytest

from tests import builders as b
from tests.engine.harness import Cluster
from tests.explain.remedy_helpers import ask, follow
from tests.explain.running_jobs import job


def misspelt(used, **queue):
    cluster = Cluster()
    cluster.queue(**queue)
    cluster.create(b.priority_class("high", 9), job("first", cpu=used))
    return cluster, cluster.create(job(priority="hihg"))


@pytest.mark.parametrize(("used", "victims"), [(1, []), (4, ["job/first"])])
def test_the_likely_class_starts_the_job(used, victims):
    cluster, subject = misspelt(used, preemption={"withinClusterQueue": "LowerPriority"})
    [remedy] = ask(cluster, subject)["remedies"]
    assert [each["object"] for each in remedy["victims"]] == victims
    follow(cluster, subject, remedy)


def test_there_is_no_remedy_if_the_job_would_only_wait():
    cluster, subject = misspelt(used=4)
    answer = ask(cluster, subject)
    assert answer["remedies"] == [] and "Did you mean high?" in answer["headline"]
