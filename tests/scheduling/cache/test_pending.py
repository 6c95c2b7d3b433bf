"""Work is counted in function calls, which do not depend on the machine."""

from cProfile import Profile

import pytest

from tests.scheduling.rig import OWN_LOWER, Rig, group, pods

BACKLOGS = {  # The ClusterQueue, and the memory that the nth pending Workload requests.
    "of one class": ({}, lambda n: 1),
    "of all different shapes": ({}, lambda n: n + 1),
    "that may preempt": ({"preemption": OWN_LOWER}, lambda n: 1),
    "behind a strict head": ({"queueingStrategy": "StrictFIFO"}, lambda n: n + 1),
}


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
    with Profile() as profile:
        rig.finish("first")
    assert rig.reserving() == {"second", "w0"}
    assert len(rig.scheduler.take_changes().workloads) <= 1
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(("spec", "memory"), BACKLOGS.values(), ids=BACKLOGS)
def test_a_finish_costs_no_more_beside_a_longer_backlog(spec, memory):
    assert calls_for_one_finish(spec, memory, 400) <= 1.2 * calls_for_one_finish(spec, memory, 20)


def test_a_finish_wakes_no_other_cohort():
    alone = calls_for_one_finish({}, lambda n: 1, 20)
    assert calls_for_one_finish({}, lambda n: 1, 20, other_queues=100) <= 1.2 * alone
