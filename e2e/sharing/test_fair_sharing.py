"""With fair sharing, borrowed quota is divided by weight, in admission and by preemption.

A share is what a queue or cohort borrows of its scarcest resource, in thousandths of all that its
parent could lend, divided by its weight and rounded up.
"""

import pytest

from e2e.support.sharing import (
    FAIR_SHARING,
    FINAL,
    INITIAL,
    OWN_LOWER,
    RECLAIM_ANY,
    cohort,
    preempts,
    release_victims,
    share,
    start,
    wait_in_line,
    waits_and_evicts_nobody,
)
from e2e.support.waiting import eventually

fair = pytest.mark.config(fairSharing=FAIR_SHARING)
FAIRNESS = "InCohortFairSharing"


def tenant(world, name, cpu=0, home="all", weight=1, preemption=RECLAIM_ANY):
    fields = {"preemption": preemption, "fairSharing": {"weight": weight}}
    return world.queue(name, cpu=cpu, cohort=home, **fields)


@fair
def test_a_queue_reports_its_weighted_share(world):
    queue = tenant(world, "a", cpu=2, weight=2)
    idle = tenant(world, "b", cpu=7)
    start(world, "own", "a", cpu=2)
    eventually(lambda: share(world, queue) == 0)
    borrowed = start(world, "borrowed", "a", cpu=3)
    eventually(lambda: share(world, queue) == 167)  # 3 of 9, halved
    eventually(lambda: share(world, idle) == 0)
    world.kube.patch(queue, {"spec": {"fairSharing": {"weight": "0.5"}}})
    eventually(lambda: share(world, queue) == 667)
    world.kube.patch(queue, {"spec": {"fairSharing": {"weight": "0"}}})
    eventually(lambda: share(world, queue) == 2**63 - 1)
    world.finish(borrowed)
    eventually(lambda: share(world, queue) == 0)


@fair
def test_a_cohort_reports_the_share_of_its_subtree_in_the_dominant_resource(world):
    team = cohort(world, "team", parent="root", weight=2)
    world.queue("a", quotas={"default": {"cpu": 0, "memory": 0}}, cohort="team")
    world.queue("pool", quotas={"default": {"cpu": 10, "memory": "10Gi"}}, cohort="root")
    start(world, "work", "a", requests={"cpu": 1, "memory": "4Gi"})
    eventually(lambda: share(world, team) == 200)


@fair
def test_freed_quota_goes_to_the_lower_share_whatever_the_priority(world):
    cohort(world, "all", cpu=5)
    for name in "rich", "poor", "other":
        world.queue(name, cpu=0, cohort="all")
    start(world, "rich", "rich", cpu=2)
    start(world, "poor", "poor", cpu=1)
    blocker = start(world, "blocker", "other", cpu=2)
    urgent = wait_in_line(world, "urgent", "rich", cpu=2, priority=100)
    humble = wait_in_line(world, "humble", "poor", cpu=2)
    world.finish(blocker)
    world.admitted(humble)
    world.stays_pending(urgent)


@fair
def test_a_newcomer_preempts_until_shares_are_in_proportion_to_the_weights(world):
    cohort(world, "all", cpu=3)
    tenant(world, "light")
    tenant(world, "heavy", weight=2)
    for priority in 1, 2, 3:
        start(world, f"light{priority}", "light", priority=priority)
    preempts(world, world.workload("heavy1", "heavy"), {"light1": FAIRNESS})
    preempts(world, world.workload("heavy2", "heavy"), {"light2": FAIRNESS})
    waits_and_evicts_nobody(world, world.workload("heavy3", "heavy"))


@fair
def test_the_victim_comes_from_the_queue_with_the_highest_share(world):
    cohort(world, "all", cpu=5)
    for name in "most", "less", "new":
        tenant(world, name)
    start(world, "less-low", "less", cpu=1, priority=1)
    start(world, "less-high", "less", cpu=1, priority=2)
    start(world, "most-low", "most", cpu=1, priority=8)
    start(world, "most-high", "most", cpu=2, priority=9)
    preempts(world, world.workload("new", "new"), {"most-low": FAIRNESS})


@fair
def test_taking_back_nominal_quota_is_reclamation_whatever_the_weights(world):
    tenant(world, "owner", cpu=2, weight=0)
    tenant(world, "guest", weight=100)
    start(world, "guest", "guest", cpu=2, priority=100)
    preempts(world, world.workload("owner", "owner", cpu=2), {"guest": "InCohortReclamation"})


@fair
def test_fairness_obeys_the_preemptors_reclaim_policy(world):
    cohort(world, "all", cpu=2)
    tenant(world, "rich")
    tenant(world, "never", preemption={})
    tenant(world, "polite", preemption={"reclaimWithinCohort": "LowerPriority"})
    start(world, "low", "rich", priority=5)
    start(world, "high", "rich", priority=7)
    never = world.workload("never", "never", priority=99)
    waits_and_evicts_nobody(world, never)
    world.kube.delete(never)
    waits_and_evicts_nobody(world, world.workload("equal", "polite", priority=5))
    preempts(world, world.workload("higher", "polite", priority=6), {"low": FAIRNESS})


@fair
def test_shares_are_compared_where_two_queues_branches_meet(world):
    """Each of the crowd's queues has less than the newcomer would, but together they have more."""
    cohort(world, "root", cpu=4)
    cohort(world, "crowd", parent="root")
    cohort(world, "solo", parent="root")
    tenant(world, "solo", home="solo")
    for number in 1, 2, 3, 4:
        tenant(world, f"crowd{number}", home="crowd")
        start(world, f"crowd{number}", f"crowd{number}", priority=number)
    victims = {"crowd1": FAIRNESS, "crowd2": FAIRNESS}
    preempts(world, world.workload("first", "solo", cpu=2), victims)
    waits_and_evicts_nobody(world, world.workload("second", "solo"))


def strategies(*names):
    return pytest.mark.config(fairSharing={"preemptionStrategies": list(names)})


@pytest.mark.parametrize(
    "victim",
    [
        pytest.param("small", marks=strategies(FINAL), id="final-share"),
        pytest.param("large", marks=strategies(INITIAL), id="initial-share"),
        pytest.param("small", marks=fair, id="both"),
    ],
)
def test_the_strategy_decides_between_a_small_victim_and_a_less_important_one(world, victim):
    """Without "large" its queue would fall below the newcomer; without "small" it would not."""
    cohort(world, "all", cpu=7)
    tenant(world, "rich")
    tenant(world, "new")
    start(world, "large", "rich", cpu=4, priority=1)
    start(world, "small", "rich", cpu=2, priority=2)
    start(world, "foothold", "new", cpu=1)
    preempts(world, world.workload("new", "new", cpu=2), {victim: FAIRNESS})


def one_large_borrower(world):
    cohort(world, "all", cpu=4)
    tenant(world, "rich")
    tenant(world, "new")
    start(world, "large", "rich", cpu=4)
    return world.workload("new", "new", cpu=2)


@strategies(FINAL)
def test_the_final_share_strategy_never_leaves_the_victims_queue_the_poorer(world):
    waits_and_evicts_nobody(world, one_large_borrower(world))


@fair
def test_the_second_strategy_is_used_when_the_first_finds_no_victim(world):
    preempts(world, one_large_borrower(world), {"large": FAIRNESS})


@fair
def test_borrow_within_cohort_is_ignored_so_priority_and_fairness_do_not_take_turns(world):
    policy = RECLAIM_ANY | {"borrowWithinCohort": {"policy": "LowerPriority"}}
    tenant(world, "a", cpu="150m", preemption=policy)
    tenant(world, "b", cpu="150m")
    tenant(world, "c")
    start(world, "a-large", "a", cpu="250m", priority=100)
    small = start(world, "c-small", "c", cpu="50m", priority=1)
    late = world.workload("a-small", "a", cpu="50m", priority=100)
    waits_and_evicts_nobody(world, late)
    world.finish(small)
    world.admitted(late)


@fair
@pytest.mark.beyond
def test_a_preemptor_cannot_justify_an_eviction_with_own_work_that_it_then_spares(world):
    """Queue a would have 8 against b's 7, unless "own" goes too. Evicting nobody is also right."""
    cohort(world, "all", cpu=10)
    tenant(world, "a", preemption=OWN_LOWER | RECLAIM_ANY)
    tenant(world, "b", preemption=OWN_LOWER | RECLAIM_ANY)
    start(world, "own", "a", cpu=2, priority=1)
    start(world, "rival", "b", cpu=7, priority=1)
    wait_in_line(world, "new", "a", cpu=6, priority=9)
    evictions = release_victims(world, seconds=5)
    assert evictions in ({}, {"own": 1, "rival": 1})
