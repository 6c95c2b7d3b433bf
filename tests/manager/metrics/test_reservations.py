"""The gauges of reservations."""

from math import inf

import pytest

from tests import builders as b
from tests.manager.metrics.rig import MeteredCluster
from tests.manager.metrics.test_problems import own


@pytest.mark.parametrize(("limit", "wait"), [(3600, 3600 + 30 - 60), (None, inf)])
def test_a_reservation_shows_from_when_its_job_is_overdue_until_that_starts(limit, wait):
    cluster = MeteredCluster()
    queue = cluster.queue()
    assert own(cluster, "reservation_active") is None
    cluster.patch(queue, {"metadata": {"annotations": {"pykueue/reserve-after": "1m"}}})
    spec = {"maximumExecutionTimeSeconds": limit} if limit else {}
    running = cluster.create(b.workload("running", cpu="2500m", **spec))
    cluster.create(b.workload("wide", cpu=4))
    names = "reservation_active", "reservation_wait_seconds", "reservation_idle_resources"
    assert [own(cluster, name) for name in names] == [0, None, None]
    cluster.wait(60)
    assert [own(cluster, name) for name in names] == [1, pytest.approx(wait, abs=1), 1.5]
    cluster.set_condition(running, "Finished", "Succeeded")
    assert [own(cluster, name) for name in names] == [0, None, None]
