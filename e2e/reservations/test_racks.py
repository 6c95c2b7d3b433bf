"""A reservation holds nodes too. The quota is ample here, so only the nodes keep a job waiting."""

from e2e.support.basics import PRIORITY
from e2e.support.reservations import (
    AT_ONCE,
    LONG,
    MEDIUM,
    RESERVE_AFTER,
    SHORT,
    complete,
    reserves,
    starts,
    still_wait,
    waits,
)
from e2e.support.topology import RACK, REQUIRED, Site

# Rack r1 has the fuller nodes in these scenarios, so without a reservation small jobs go there.
NODES = {"b/r1/a": 2, "b/r1/b": 2, "b/r2/c": 2, "b/r2/d": 2}
IN_ONE_RACK = {"annotations": {REQUIRED: RACK}}


def in_rack(rack):
    return {"nodeSelector": {RACK: rack}}


def racks_of(site, workload):
    return {"r1" if node in "ab" else "r2" for node in site.assigned(workload)}


def test_a_rack_is_drained_for_a_gang_while_small_jobs_go_to_the_other(world):
    site = Site(world, NODES, annotations=AT_ONCE)
    leaving = starts(world, "leaving", limit=MEDIUM, pod=in_rack("r1"))
    starts(world, "lasting", 2, limit=LONG, pod=in_rack("r2"))
    gang = reserves(world, "gang", 2, pods=2, pod=IN_ONE_RACK)
    for name in "first", "second":
        assert racks_of(site, starts(world, name)) == {"r2"}
    third = waits(world, "third")
    short = starts(world, "short", limit=SHORT)
    assert racks_of(site, short) == {"r1"}
    complete(world, short)
    complete(world, leaving)
    assert site.assigned(gang) == {"a": 1, "b": 1}
    world.runs(2, "job-name=gang")
    still_wait(world, third)


def test_a_rack_is_drained_of_jobs_without_limits(world):
    site = Site(world, NODES, annotations=AT_ONCE)
    site.occupy("c", 1)  # So the gang can never have r2.
    leaving = starts(world, "leaving", pod=in_rack("r1"))
    gang = reserves(world, "gang", 2, pods=2, pod=IN_ONE_RACK)
    assert racks_of(site, starts(world, "elsewhere", pods=3)) == {"r2"}
    small = waits(world, "small", limit=SHORT)
    complete(world, leaving)
    assert racks_of(site, gang) == {"r1"}
    still_wait(world, small)


def test_a_higher_priority_takes_the_held_nodes_only_if_it_fits_nowhere_else(world):
    # If it were overdue at once, the higher priority would have the reservation itself.
    site = Site(world, NODES, annotations={RESERVE_AFTER: "4s"})
    world.priority_class("high", 10)
    high = {PRIORITY: world.name("high")}
    starts(world, "leaving", limit=MEDIUM, pod=in_rack("r1"))
    starts(world, "lasting", 2, limit=LONG, pod=in_rack("r2"))
    world.stays_pending(waits(world, "gang", 2, pods=2, pod=IN_ONE_RACK), seconds=4)
    assert racks_of(site, starts(world, "first", labels=high)) == {"r2"}
    assert racks_of(site, starts(world, "second", 2, labels=high)) == {"r1"}


def test_a_gang_that_no_rack_can_take_holds_nothing(world):
    Site(world, NODES, annotations=AT_ONCE)
    reserves(world, "gang", 2, pods=3, pod=IN_ONE_RACK)
    starts(world, "everywhere", 2, pods=4)
