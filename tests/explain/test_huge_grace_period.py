"""Kubernetes accepts any int64 as a grace period, and one such job must not spoil the answers."""

from pykueue.explain.top.overview import quota_rows
from tests.explain.gpu_site import GpuSite, gpu_pod
from tests.explain.test_reservations import HOUR, reserving_queue, rows_of


def test_a_reserved_start_is_a_date_however_long_a_pod_may_take_to_stop():
    site = GpuSite()
    reserving_queue(site)
    site.job("run", "a", 4, limit=HOUR, pod=gpu_pod(4, terminationGracePeriodSeconds=2**63 - 1))
    big = site.job("big", "a", 8)
    site.wait(600)
    start = site.why(big)["startsBy"]
    assert start > "2090"
    assert rows_of(site)["big"]["startsBy"] == start
    rows = {row["name"]: row for row in quota_rows(site.engine.explain_sources)}
    assert rows["a"]["reservation"]["start"] == start
