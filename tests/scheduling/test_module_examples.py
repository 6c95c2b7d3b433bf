"""The examples in the scheduler's module docstrings are true."""

from pykueue.core.decisions import Evict
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, Rig, group


def test_cycle():
    rig = Rig()
    rig.queue("a", cpu=4, cohort="all", preemption=RECLAIM_ANY)
    rig.queue("b", cpu=4, cohort="all")
    rig.queue("c", cpu=0, cohort="all")
    rig.submit("b1", "b", cpu=4)
    rig.submit("b2", "b", cpu=2)
    rig.add("c1", "c", cpu=2)
    rig.add("a1", "a", cpu=4)
    (decision,) = rig.scheduler.cycle(rig.now)
    assert (type(decision), decision.workload.meta.name) == (Evict, "b2")
    assert rig.scheduler.explain("c1").obstacles[0].cause is Cause.EARMARKED
    rig.write(decision)
    rig.settle()
    assert rig.reserving() == {"a1", "b1"}


def test_pending(monkeypatch):
    rig = Rig()
    rig.queue(cpu=13)
    rig.submit("long", cpu=8)
    rig.submit("short", cpu=2)
    evaluated, evaluate = [], Evaluator.evaluate

    def counting(self, *arguments):
        evaluated.append(self._info.uid)
        return evaluate(self, *arguments)

    monkeypatch.setattr(Evaluator, "evaluate", counting)
    for size, workloads in {8: 5000, 4: 200}.items():
        for index in range(workloads):
            rig.add(f"{size}-{index}", cpu=size)
    rig.run()
    assert evaluated == ["8-0", "4-0"]
    rig.finish("short")
    assert evaluated[2:] == ["4-0"]
    assert rig.reserving() == {"long", "4-0"}


def test_quota():
    rig = Rig()
    lending = group(default={"cpu": {"nominalQuota": 10, "lendingLimit": 4}})
    rig.queue("a", cohort="all", resourceGroups=[lending])
    rig.queue("b", cpu=6, cohort="all")
    rig.submit("w", "a", cpu=7)
    a, b = map(rig.scheduler.quota_of, "ab")
    cpu = "default", "cpu"
    assert (a.parent.subtree_quota[cpu], a.parent.usage[cpu]) == (10_000, 1000)
    assert (a.available(cpu), b.available(cpu)) == (9000, 9000)


def test_search():
    rig = Rig()
    rig.queue(cpu=6, preemption=OWN_LOWER)
    for name, cpu in {"large": 4, "small": 1, "newest": 1}.items():
        rig.submit(name, cpu=cpu)
    rig.submit("w", cpu=4, priority=1)
    assert list(rig.evicted()) == ["large"]


def test_fair():
    rig = Rig(FAIR)
    rig.cohort("all", cpu=8)
    for name in "ab":
        rig.queue(name, cpu=0, cohort="all", preemption=RECLAIM_ANY)
    for index in range(4):
        rig.submit(f"b{index}", "b", cpu=2)
    for index in range(3):
        rig.add(f"a{index}", "a", cpu=2)
    rig.settle()
    assert rig.reserving() == {"a0", "a1", "b0", "b1"}
