"""Reservations on nodes. Quota is ample, unless a test says otherwise."""

import pytest

from pykueue.api.kinds import NODE, POD
from pykueue.scheduling.backfill.outlook import UNKNOWN
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import OWN_LOWER
from tests.scheduling.timed_rig import SERVING, TimedRig

ONE_RACK = {"topologyRequest": {"required": "rack"}}
TWO_RACKS = {"r1/a": 4, "r1/b": 4, "r2/c": 4, "r2/d": 4}


def site(limits=(10, 5), sizes=(1, 1), lowest="kubernetes.io/hostname", **spec):
    """Each rack runs a job, and a gang that needs a whole rack is overdue."""
    rig = TimedRig()
    rig.racks(TWO_RACKS, lowest)
    rig.queue(cpu=99, after="1h", **spec)
    for rack, limit, size in zip(("r1", "r2"), limits, sizes, strict=True):
        assert rig.job(f"in {rack}", 1, limit, on=rack, count=size)
    assert not rig.job("gang", 4, count=2, **ONE_RACK)
    rig.wait(1)
    return rig


@pytest.mark.parametrize("lowest", ["kubernetes.io/hostname", "rack"])
@pytest.mark.parametrize(("limits", "sizes"), [((10, 5), (1, 6)), ((None, None), (6, 1))])
def test_one_rack_is_drained_and_long_jobs_go_to_the_other(lowest, limits, sizes):
    rig = site(limits, sizes, lowest)
    assert rig.reservation().start == (rig.end_of("in r2") if limits[1] else UNKNOWN)
    started = [name for name in map(str, range(16)) if rig.job(name, 1)]
    assert len(started) == 8 - sizes[0]
    assert all(rig.nodes_of(name) <= {"a", "b", "r1"} for name in started)
    assert rig.scheduler.explain("15").obstacles[0].cause is Cause.RESERVED_NODES
    rig.restart()
    rig.finish("in r2")
    assert rig.nodes_of("gang") <= {"c", "d", "r2"}


def test_a_short_job_runs_in_the_rack_that_is_held():
    rig = site()
    assert rig.job("short", 2, 2, on="r2")
    assert not rig.job("long", 2, 6, on="r2")


def test_a_rack_is_given_up_when_a_pod_outside_any_queue_settles_in_it():
    rig = site()
    assert not rig.job("long", 2, 6, on="r2")
    container = {"name": "c", "resources": {"requests": {"cpu": "1"}}}
    rig.put(POD, "stray", {"nodeName": "c", "containers": [container]}, {"phase": "Running"})
    rig.run()
    assert "long" in rig.reserving()
    assert rig.reservation().start == rig.end_of("in r1")


def test_what_the_gang_leaves_of_its_nodes_is_spare():
    rig = TimedRig()
    rig.racks({"r1/a": 8, "r1/b": 8})
    rig.queue(cpu=99, after="1h")
    rig.job("running", 5, 10, count=2)
    rig.job("gang", 6, count=2, **ONE_RACK)
    rig.wait(1)
    assert not rig.job("too much", 3)
    assert rig.job("spare", 2, count=2)
    rig.finish("running")
    assert "gang" in rig.reserving()


def test_the_rack_of_serving_work_is_not_drained():
    rig = TimedRig()
    rig.racks(TWO_RACKS)
    rig.queue(cpu=99, after="1h")
    rig.job("server", 1, on="r1", meta=SERVING)
    rig.job("running", 3, on="r2", count=2)
    rig.job("gang", 4, count=2, **ONE_RACK)
    rig.wait(1)
    assert rig.job("here", 1, on="r1")
    assert not rig.job("there", 1, on="r2")


def test_a_gang_that_fits_no_rack_holds_nothing():
    rig = TimedRig()
    rig.racks(TWO_RACKS)
    rig.queue(cpu=99, after="1h")
    rig.job("running", 1)
    rig.job("gang", 4, count=3, **ONE_RACK)
    rig.wait(1)
    assert rig.job("small", 1, count=15)


def test_the_reservation_moves_when_a_node_of_its_rack_goes():
    rig = site()
    assert not rig.job("waits for r2", 1, on="r2")
    idle = ({"c", "d"} - rig.nodes_of("in r2")).pop()
    rig.drop(NODE, idle)
    rig.run()
    assert rig.reservation().start == rig.end_of("in r1")
    assert "waits for r2" in rig.reserving()


@pytest.mark.parametrize("cohort", ["all", None])
def test_another_queue_within_its_quota_keeps_off_the_rack_while_it_can(cohort):
    rig = site(cohort=cohort)
    rig.queue("other", 99, cohort)
    assert rig.job("first", 1, None, "other", count=7)
    assert rig.nodes_of("first") == {"a", "b"}
    assert rig.job("second", 1, None, "other")


def test_a_borrower_is_kept_off_the_rack():
    rig = site(cohort="all")
    rig.queue("other", 0, "all")
    assert rig.job("first", 1, None, "other", count=7)
    assert not rig.job("second", 1, None, "other")


def test_the_work_of_a_queue_outside_the_cohort_counts_for_the_start():
    rig = TimedRig()
    rig.racks({"r1/a": 4})
    rig.queue(cpu=99, after="1h")
    rig.queue("other", 99)
    rig.job("theirs", 2, 7, "other")
    rig.job("gang", 4, **ONE_RACK)
    rig.wait(1)
    assert rig.reservation().start == rig.end_of("theirs")
    rig.finish("theirs")
    assert "gang" in rig.reserving()


def test_a_preemptor_does_not_take_a_node_that_the_gang_counts_on():
    rig = TimedRig()
    rig.racks({"r1/a": 4, "r1/b": 4})
    rig.queue(cpu=99, after="1h", preemption=OWN_LOWER)
    rig.job("low", 4, 5)
    rig.job("equal", 4, 10, priority=5)
    rig.job("gang", 4, count=2, priority=5, **ONE_RACK)
    rig.wait(1)
    rig.job("middle", 4, priority=3)
    assert rig.evictions == []


def test_the_nodes_are_held_while_the_gang_waits_for_quota():
    rig = TimedRig()
    rig.racks(TWO_RACKS)
    rig.queue(cpu=12, after="1h")
    rig.job("running", 3, 10, on="r1", count=2)
    rig.job("gang", 4, count=2, on="r2", **ONE_RACK)
    rig.wait(1)
    assert not rig.job("there", 1, on="r2")
    assert rig.job("here", 1, on="r1")
