"""Foreseeing failures changes no decision. Set SCHEDULING_SEEDS to search further."""

import os

import pytest

from pykueue.scheduling import cycle, evaluator, passing_over
from pykueue.scheduling.preemption.classic import ClassicSearch
from tests.scheduling.random_trees import crowded_history
from tests.scheduling.rig import FAIR, OWN_LOWER, Rig

TROUBLESOME = [175, 223]  # a preemptor that gives way to a head that finds no victims
SEEDS = sorted({*range(int(os.environ.get("SCHEDULING_SEEDS", "20"))), *TROUBLESOME})


@pytest.mark.parametrize("seed", SEEDS)
def test_the_decisions_are_those_of_evaluating_every_head(seed, monkeypatch):
    decided = crowded_history(seed)
    for module in (evaluator, passing_over):
        monkeypatch.setattr(module, "is_in_reach", lambda *_: True)
    monkeypatch.setattr(cycle.Cycle, "_prepare_next_cycles", lambda *_: None)
    monkeypatch.setattr(ClassicSearch, "_worth_trying", ClassicSearch._in_order)
    assert decided
    assert crowded_history(seed) == decided


@pytest.mark.parametrize(("too_large_in_b", "winner"), [(40, "b-small"), (60, "a-small")])
def test_the_queue_with_fewer_heads_to_pass_over_gets_the_quota(too_large_in_b, winner):
    rig = Rig(FAIR)
    rig.cohort("all", cpu=100)
    rig.queue("filler", cpu=0, cohort="all")
    rig.submit("stays", "filler", cpu=99, priority=9)
    rig.submit("ends", "filler", cpu=1, priority=9)
    for queue, too_large in (("a", 50), ("b", too_large_in_b)):
        rig.queue(queue, cpu=0, cohort="all", preemption=OWN_LOWER)
        for n in range(too_large):
            rig.add(f"{queue}-{n}", queue, cpu=2 + n)
        rig.add(f"{queue}-small", queue, cpu=1)
    rig.run()
    rig.finish("ends")
    assert rig.reserving() == {"stays", winner}


def test_one_release_requeues_every_workload_of_a_class():
    rig = Rig()
    rig.queue(cpu=4, preemption=OWN_LOWER)
    rig.submit("ends", cpu=4)
    rig.submit("first", cpu=2)
    rig.submit("second", cpu=2)
    rig.finish("ends")
    assert rig.reserving() == {"first", "second"}
