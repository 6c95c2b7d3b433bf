"""Who may pass a reserved job in its own ClusterQueue, and in which order the others are tried."""

from e2e.support.basics import GPU, PRIORITY, flavor_of, seconds_between
from e2e.support.reservations import (
    AT_ONCE,
    LONG,
    MEDIUM,
    ORDER,
    RESERVE_AFTER,
    SHORT,
    complete,
    reserves,
    starts,
    still_wait,
    submit,
    waits,
)
from e2e.support.sharing import next_second
from e2e.support.world import condition


def changed_at(workload, kind):
    return condition(workload, kind)["lastTransitionTime"]


def test_without_annotations_small_jobs_keep_passing_a_wide_one(world):
    world.queue(cpu=4)
    first = starts(world, "first", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    starts(world, "second", 2, limit=LONG)
    complete(world, first)
    starts(world, "third", 2)
    still_wait(world, wide)


def test_a_wide_job_starts_by_its_time_despite_a_stream_of_small_ones(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    running = starts(world, "running", 2, limit=8)
    wide = reserves(world, "wide", 1, pods=4)
    brief = {"annotations": {"sim/run-seconds": "1"}}
    endless = []
    while not world.has(wide, "QuotaReserved"):
        assert len(endless) < 30
        submit(world, f"brief-{len(endless)}", limit=3, pod=brief)
        endless.append(submit(world, f"endless-{len(endless)}"))
        next_second()
    started = changed_at(world.admitted(wide), "Admitted")
    # That is the limit and the grace period, and some time for the writes in between.
    assert 8 <= seconds_between(changed_at(running, "Admitted"), started) <= 8 + 1 + 6
    world.runs(4, "job-name=wide")
    still_wait(world, *endless)


def test_only_a_job_that_ends_in_time_fills_the_gap(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    running = starts(world, "running", 2, limit=MEDIUM)
    wide = reserves(world, "wide", 4)
    held_back = [
        waits(world, "long", limit=LONG),
        waits(world, "no-limit"),
        waits(world, "slow-to-stop", limit=SHORT, grace=LONG),
    ]
    short = starts(world, "short", 2, limit=SHORT)
    complete(world, short)
    complete(world, running)
    world.admitted(wide)
    still_wait(world, *held_back)
    complete(world, wide)
    world.admitted(*held_back)


def test_room_that_the_reserved_job_will_not_need_is_used_once(world):
    world.queue(cpu=6, annotations=AT_ONCE)
    running = starts(world, "running", 3, limit=MEDIUM)
    wide = reserves(world, "wide", 5)
    too_large = waits(world, "too-large", 2)
    starts(world, "spare")
    one_too_many = waits(world, "one-too-many")
    complete(world, running)
    world.admitted(wide)
    still_wait(world, too_large, one_too_many)


def test_without_limits_the_room_is_held_as_it_comes_free(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    first, second = starts(world, "first", 2), starts(world, "second", 2)
    wide = reserves(world, "wide", 4)
    small = waits(world, "small", limit=SHORT)
    complete(world, first)
    still_wait(world, small)
    complete(world, second)
    world.admitted(wide)
    still_wait(world, small)


def test_a_higher_priority_passes_a_reservation_and_a_lower_one_does_not(world):
    world.queue(cpu=4, annotations=AT_ONCE)
    world.priority_class("high", 10)
    world.priority_class("low", -10)
    starts(world, "running", 2, limit=MEDIUM)
    reserves(world, "wide", 4)
    low = waits(world, "low", labels={PRIORITY: world.name("low")})
    starts(world, "high", labels={PRIORITY: world.name("high")})
    still_wait(world, low)


def test_every_resource_that_the_job_needs_is_held_and_no_other(world):
    world.queue(quotas={"default": {"cpu": 8, "memory": "4Gi", GPU: 2}}, annotations=AT_ONCE)
    running = starts(world, "running", 6, limit=MEDIUM)
    wide = reserves(world, "wide", requests={"cpu": 4, "memory": "4Gi"})
    hungry = waits(world, "hungry", requests={"cpu": 1, "memory": "1Gi"})
    starts(world, "other", requests={"cpu": 1, GPU: 2})
    complete(world, running)
    world.admitted(wide)
    still_wait(world, hungry)


def test_the_flavor_that_comes_free_first_is_held_and_the_other_is_used(world):
    world.queue(quotas={"a": {"cpu": 4}, "b": {"cpu": 4}}, annotations=AT_ONCE)
    in_a = starts(world, "in-a", 3, limit=MEDIUM)
    starts(world, "in-b", 3, limit=LONG)
    wide = reserves(world, "wide", 4)
    assert flavor_of(world, submit(world, "small")) == "b"
    another = waits(world, "another")
    complete(world, in_a)
    assert flavor_of(world, wide) == "a"
    still_wait(world, another)


def test_shortest_first_tries_jobs_by_their_limits(world):
    world.queue(cpu=1, annotations={ORDER: "ShortestFirst", RESERVE_AFTER: "1h"})
    running = starts(world, "running")
    unlimited = waits(world, "no-limit")
    long = waits(world, "long", limit=LONG)
    short = waits(world, "short", limit=SHORT)
    for following in short, long, unlimited:
        complete(world, running)
        running = world.admitted(following)


def test_overdue_jobs_go_oldest_first_whatever_the_order(world):
    world.queue(cpu=1, annotations={ORDER: "ShortestFirst"} | AT_ONCE)
    running = starts(world, "running")
    oldest = reserves(world, "oldest")
    older = reserves(world, "older", limit=LONG)
    newest = waits(world, "newest", limit=SHORT)
    for following in oldest, older, newest:
        complete(world, running)
        running = world.admitted(following)


def test_becoming_overdue_needs_no_other_event(world):
    annotations = {ORDER: "ShortestFirst", RESERVE_AFTER: "6s"}
    world.queue(cpu=3, queueingStrategy="StrictFIFO", annotations=annotations)
    starts(world, "running", 1)
    leaving = starts(world, "leaving", 2)
    older = reserves(world, "older", 2, limit=LONG)
    waits(world, "head", 3, limit=SHORT)
    complete(world, leaving)
    # Now it fits, but it is behind the shorter job until it is overdue.
    admitted = world.admitted(older)
    created = older["metadata"]["creationTimestamp"]
    assert seconds_between(created, changed_at(admitted, "Admitted")) >= 6
