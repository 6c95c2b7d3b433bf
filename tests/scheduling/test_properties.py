"""What must be true in any cohort tree. Set SCHEDULING_SEEDS to search further."""

import os
from collections import Counter

import pytest

from pykueue.api import kinds
from pykueue.core.decisions import Reserve
from tests.scheduling.random_trees import RandomTree
from tests.scheduling.rig import NAMESPACE, Rig

TROUBLESOME = [201, 294, 356, 593, 670, 2354]  # circles, and victims with writes in flight
SEEDS = sorted({*range(int(os.environ.get("SCHEDULING_SEEDS", "25"))), *TROUBLESOME})


class OneAtATime(RandomTree):
    """Each cycle's decisions are written before the next cycle begins."""

    def decide(self):
        while self.scheduler.has_work(self.now):
            if decisions := self.scheduler.cycle(self.now):
                return decisions
        return []


def story(rig):
    for _ in range(4):
        for _ in range(4):
            rig.arrive()
        rig.settle()
        yield (
            {name: rig.workloads[name].admission for name in rig.reserving()},
            sorted(rig.evictions),
        )
        if rig.reserving():
            rig.finish(min(rig.reserving()))


@pytest.mark.parametrize("seed", SEEDS)
def test_cycles_back_to_back_decide_as_they_would_one_at_a_time(seed):
    assert list(story(RandomTree(seed))) == list(story(OneAtATime(seed)))


@pytest.mark.parametrize("seed", SEEDS)
def test_evictions_cease_once_arrivals_stop(seed):
    rig = RandomTree(seed)
    for _ in range(14):
        rig.arrive()
        rig.evictions.clear()
        rig.run()
        while victims := rig.evicted():
            rig.now += 1
            rig.release(rig.random.choice(list(victims)))  # they stop in any order
            rig.run()
            assert len(rig.evictions) <= 30


def restarted(rig):
    """A new scheduler that is told of the same objects, in another order."""
    fresh = Rig(rig.settings)
    fresh.now = rig.now
    for workload in reversed(rig.workloads.values()):
        fresh.store(workload)
    for (kind, _), record in reversed(rig.records.items()):
        fresh.scheduler.observe(kind, None, record)
    return fresh


def disturb(rig):
    random, reserving = rig.random, sorted(rig.reserving())
    name, roll = random.choice(rig.queues), random.random()
    if roll < 0.5:
        rig.arrive()
    elif roll < 0.65 and reserving:
        rig.finish(random.choice(reserving))
    elif roll < 0.72 and rig.workloads:
        rig.delete(random.choice(sorted(rig.workloads)))
    elif roll < 0.8 and rig.workloads:
        rig.edit(random.choice(sorted(rig.workloads)), priority=random.randint(0, 4))
    elif roll < 0.88:
        rig.shape_queue(name)
    elif roll < 0.93:
        rig.shape_cohort(random.choice(rig.homes))
    elif (kind := random.choice([kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE]), name) in rig.records:
        rig.drop(kind, name)


def reports(rig, queues):
    scheduler = rig.scheduler
    found = [scheduler.cluster_queue_report(name) for name in queues]
    found += [scheduler.local_queue_report((NAMESPACE, name)) for name in queues]
    cohorts = {name: scheduler.cohort_report(name) for name in scheduler.cohort_names()}
    return [each._replace(inadmissible=0) for each in found], cohorts


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restart_finds_the_same_totals_and_nothing_that_was_left_waiting_though_it_fits(seed):
    rig = RandomTree(seed)
    for _ in range(5):
        for _ in range(5):
            disturb(rig)
            rig.settle()
        fresh = restarted(rig)
        assert reports(fresh, rig.queues) == reports(rig, rig.queues)
        assert not [each for each in fresh.decide() if isinstance(each, Reserve)]
        assert all(
            rig.scheduler.pending_reason(name) for name in rig.workloads.keys() - rig.reserving()
        )


def total_quota(rig):
    """What all queues and cohorts have together."""
    left = Counter()
    for (kind, _), record in rig.records.items():
        if kind in (kinds.CLUSTER_QUEUE, kinds.COHORT):
            for each in getattr(record, "spec", record).resource_groups:
                for flavor, quotas in each.flavors.items():
                    left.update({(flavor, name): quota.nominal for name, quota in quotas.items()})
    return left


def overbooked(rig):
    """The flavors and resources of which more is in use than there is."""
    left = total_quota(rig)
    for name in rig.reserving():
        left.subtract(rig.workloads[name].quota_usage())
    return -left


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_overbooked_while_victims_linger_and_writes_fail(seed):
    rig = RandomTree(seed)
    for _ in range(25):
        rig.arrive()
        for decision in rig.decide():
            if rig.random.random() < 0.2:
                rig.scheduler.confirm(decision.workload.meta.uid)
            else:
                rig.write(decision)
        assert not overbooked(rig)
        rig.release(*(name for name in rig.evicted() if rig.random.random() < 0.3))
