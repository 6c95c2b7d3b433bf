"""Reservations in random trees of cohorts. Set SCHEDULING_SEEDS to search further."""

import os

import pytest

from pykueue.api import kinds, names
from pykueue.core.decisions import Reserve
from pykueue.scheduling import cycle
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.scheduler import Scheduler
from pykueue.scheduling.trial import Trial
from tests.scheduling.random_trees import RandomTree, crowded_history

SEEDS = range(int(os.environ.get("SCHEDULING_SEEDS", "8")))


class ReservingTree(RandomTree):
    """Most queues reserve, and most Workloads have a limit. `check` is called at each rest."""

    def check(self):
        pass

    def put(self, kind, name, *args, **meta):
        if kind is kinds.CLUSTER_QUEUE:
            given = {
                names.RESERVE_AFTER_ANNOTATION: self.random.choice([None, "0s", "3s", "20s"]),
                names.ORDER_ANNOTATION: self.random.choice([None, "ShortestFirst"]),
            }
            meta["annotations"] = {key: value for key, value in given.items() if value}
        super().put(kind, name, *args, **meta)

    def add(self, name, *args, priority, **kwargs):
        super().add(name, *args, priority=priority // 3, **kwargs)
        self.edit(name, max_execution_seconds=self.random.choice([None, *[60, 90, 300, 900] * 3]))

    def decide(self):
        decisions = super().decide()
        if not decisions:
            self.check()
        return decisions

    def reservations(self):
        return filter(None, map(self.scheduler.advance_reservation, self.queues))


class CheckingFigures(ReservingTree):
    """Compares a reservation's figures with the live totals after the ends that it counts on."""

    checked = 0

    def check(self):
        queues = [each for each in self.scheduler.quota_nodes() if each.kind == "ClusterQueue"]
        running = [rank.reservation for queue in queues for rank in queue.reservations]
        for reservation in self.reservations():
            ours, start = reservation.queue, reservation.start
            free = {(q, fr): q.available(fr) for q in queues for fr in reservation.usage}
            with Trial() as trial:
                for each in running:
                    if each.ends_at < start:
                        remove(trial, each)
                options = (choice.option.usage for choice in reservation.choices)
                assert start == NOW or not any(map(ours.has_room, options))
                if start == UNKNOWN:
                    continue
                for each in running:
                    if each.ends_at == start:
                        remove(trial, each)
                assert ours.has_room(reservation.usage)
                for (queue, fr), available in free.items():
                    spare = min(reservation.spare(queue, fr), available)
                    with Trial() as taken:
                        taken.apply(queue.charge, {fr: spare})
                        assert ours.has_room(reservation.usage)
                    type(self).checked += spare > 0


class Restarting(ReservingTree):
    """A new scheduler must admit nothing where the old one has come to rest."""

    def check(self):
        # A new scheduler would not know who has preempted whom.
        infos = self.scheduler._cache.infos.values()
        if self.evicted() or any(each.preemption_attempts or each.preemption for each in infos):
            return
        old, self.scheduler = self.scheduler, Scheduler(self.settings)
        for (kind, _), record in self.records.items():
            self.scheduler.observe(kind, None, record)
        for workload in list(self.workloads.values()):
            self.store(workload)
        decisions = RandomTree.decide(self)
        assert [each.workload.meta.name for each in decisions if isinstance(each, Reserve)] == []
        self.scheduler = old


def test_the_job_fits_at_its_start_and_not_before_and_whatever_spare_room_is_taken():
    for seed in SEEDS:
        crowded_history(seed, CheckingFigures)
    assert CheckingFigures.checked


@pytest.mark.parametrize("seed", SEEDS)
def test_no_workload_is_left_waiting_for_a_wake_up(seed):
    assert crowded_history(seed, Restarting)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_decisions_are_those_of_evaluating_every_head(seed, monkeypatch):
    decided = crowded_history(seed, ReservingTree)
    monkeypatch.setattr(cycle, "is_out_of_reach", lambda *_: False)
    monkeypatch.setattr(cycle.Cycle, "_prepare_next_cycles", lambda *_: None)
    assert decided
    assert crowded_history(seed, ReservingTree) == decided
