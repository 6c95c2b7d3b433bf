"""Work is counted in function calls, which do not depend on the machine."""

from cProfile import Profile

import pytest

from pykueue.api.settings import Settings
from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, Rig, group, pods

BACKLOGS = {  # The ClusterQueue, and the memory that the nth pending Workload requests.
    "of one class": ({}, lambda n: 1),
    "of all different shapes": ({}, lambda n: n + 1),
    "that may preempt": ({"preemption": OWN_LOWER}, lambda n: 1),
    "behind a strict head": ({"queueingStrategy": "StrictFIFO"}, lambda n: n + 1),
}


def calls_to_finish(rig, name):
    with Profile() as profile:
        rig.finish(name)
    return sum(entry.callcount for entry in profile.getstats())


def calls_for_one_finish(spec, memory, waiting, other_queues=0):
    rig = Rig()
    rig.queue(resourceGroups=[group(default={"cpu": 2, "memory": "1Gi"})], **spec)
    for number in range(other_queues):
        rig.queue(f"q{number}", cpu=0, queueingStrategy="StrictFIFO")
        rig.add(f"stuck{number}", f"q{number}")
    rig.submit("first", priority=waiting)
    rig.submit("second", priority=waiting)
    for n in range(waiting):
        rig.add(f"w{n}", priority=waiting - n, sets=[pods(1, {"cpu": 1, "memory": memory(n)})])
    rig.run()
    rig.scheduler.take_changes()
    calls = calls_to_finish(rig, "first")
    assert rig.reserving() == {"second", "w0"}
    assert len(rig.scheduler.take_changes().workloads) <= 1
    return calls


@pytest.mark.parametrize(("spec", "memory"), BACKLOGS.values(), ids=BACKLOGS)
def test_a_finish_costs_no_more_beside_a_longer_backlog(spec, memory):
    assert calls_for_one_finish(spec, memory, 400) <= 1.2 * calls_for_one_finish(spec, memory, 20)


def test_a_finish_wakes_no_other_cohort():
    alone = calls_for_one_finish({}, lambda n: 1, 20)
    assert calls_for_one_finish({}, lambda n: 1, 20, other_queues=100) <= 1.2 * alone


@pytest.mark.parametrize("preemption", [{}, OWN_LOWER], ids=["waiting", "preempting"])
def test_a_finish_costs_little_more_beside_ten_times_the_sizes(preemption):
    def calls(sizes):
        rig = Rig()
        rig.queue(cpu=100, preemption=preemption)
        for name, cpu in {"warms": 1, "ends": 1, "low": 2, "high": 96}.items():
            rig.submit(name, cpu=cpu, priority=0 if name == "low" else 9)
        for n in range(sizes):
            rig.add(f"w{n}", cpu=f"{9000 - n}m", priority=n % 5)
        rig.run()
        rig.finish("warms")  # The first search after the arrivals sums them up.
        count = calls_to_finish(rig, "ends")
        assert (rig.reserving(), rig.evictions) == ({"low", "high"}, [])
        return count

    assert calls(1000) <= 1.5 * calls(100)


@pytest.mark.parametrize("settings", [Settings(), FAIR], ids=["classic", "fair"])
@pytest.mark.parametrize("reclaim", [RECLAIM_ANY, {"reclaimWithinCohort": "LowerPriority"}])
def test_a_finish_in_a_full_cohort_costs_in_proportion_to_its_queues(settings, reclaim):
    def calls(queues):
        rig = Rig(settings)
        rig.cohort("all", cpu=queues * 5 // 2)
        for q in range(queues):
            rig.queue(f"q{q}", cpu=1, cohort="all", preemption=OWN_LOWER | reclaim)
            # With one more CPU, half of the queues would have just the share of the others.
            for n in range(3 + q % 2):
                rig.submit(f"q{q}-runs-{n}", f"q{q}")
        for q in range(queues):
            for cpu in (2, 3, 4):
                rig.add(f"q{q}-waits-{cpu}", f"q{q}", cpu=cpu)
        rig.run()
        count = calls_to_finish(rig, "q0-runs-0")
        assert not rig.evictions
        return count

    assert calls(40) <= 10 * calls(4)
