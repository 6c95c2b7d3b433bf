"""What protection must keep true in any cohort tree. Set SCHEDULING_SEEDS to search further."""

import os
from collections import Counter
from types import MappingProxyType

import pytest

from pykueue.api import kinds, names
from pykueue.api.objects import EMPTY
from pykueue.api.records.workload import PriorityClassRef
from pykueue.core.decisions import Evict
from pykueue.scheduling import cycle, evaluator, passing_over
from tests.scheduling.random_trees import RandomTree, crowded_history
from tests.scheduling.test_properties import restarted

TROUBLESOME = [13, 116]  # a future preemptor that borrows one resource and reclaims another
SEEDS = sorted({*range(int(os.environ.get("SCHEDULING_SEEDS", "15"))), *TROUBLESOME})
FIXED = PriorityClassRef(names.GROUP, "WorkloadPriorityClass", "fixed")


class ProtectedTree(RandomTree):
    """A random tree with both kinds of protection, which checks each decision that it writes."""

    more_annotations = EMPTY

    def __init__(self, *args, **settings):
        super().__init__(*args, **settings)
        never = {names.PREEMPTIBLE_ANNOTATION: "false"}
        self.put(kinds.WORKLOAD_PRIORITY_CLASS, FIXED.name, annotations=never)

    def queue(self, name, **spec):
        time = self.random.choice(["0", "3s", "10s", "40s"])
        annotations = {names.MIN_RUN_TIME_ANNOTATION: time} | self.more_annotations
        super().queue(name, annotations=annotations, **spec)

    def store(self, workload):
        if workload.meta.name not in self.workloads and self.random.random() < 0.15:
            workload = workload._replace(priority_class=FIXED)
        super().store(workload)

    def write(self, decision):
        workload = self.workloads[decision.workload.meta.name]
        admission = workload.admission if isinstance(decision, Evict) else decision.admission
        spec = self.records[kinds.CLUSTER_QUEUE, admission.cluster_queue].spec
        if isinstance(decision, Evict):
            assert workload.priority_class is None
            least = spec.annotations.min_run_time
            assert not least or self.now - workload.true_since("Admitted") > least
        super().write(decision)
        if workload.priority_class:
            used = Counter()
            for each in self.workloads.values():
                if each.admission and each.admission.cluster_queue == admission.cluster_queue:
                    used.update(each.quota_usage())
            for flavor, resource in self.workloads[workload.meta.name].quota_usage():
                nominal = spec.resource_groups[0].flavors[flavor][resource].nominal
                assert used[flavor, resource] <= nominal


class ReservingTree(ProtectedTree):
    more_annotations = MappingProxyType({names.RESERVE_AFTER_ANNOTATION: "5s"})


@pytest.mark.parametrize("seed", SEEDS)
def test_foreseeing_failures_changes_no_decision(seed, monkeypatch):
    decided = crowded_history(seed, ProtectedTree)
    for module in (evaluator, passing_over):
        monkeypatch.setattr(module, "is_in_reach", lambda *_: True)
    monkeypatch.setattr(passing_over, "is_sure_to_delay", lambda *_: False)
    monkeypatch.setattr(cycle.Cycle, "_prepare_next_cycles", lambda *_: None)
    assert decided
    assert crowded_history(seed, ProtectedTree) == decided


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("tree", [ProtectedTree, ReservingTree])
def test_once_the_timers_have_run_out_a_new_scheduler_would_admit_nothing(tree, seed):
    rig = tree(seed)
    for _ in range(16):
        rig.arrive()
        rig.settle()
        if rig.reserving() and rig.random.random() < 0.2:
            rig.finish(min(rig.reserving()))
    for _ in range(100):
        rig.settle()
        if (wake := rig.scheduler.next_wake()) is None:
            break
        rig.now = max(rig.now, wake)
    assert wake is None
    assert not any(node.tree.future_preemptors for node in map(rig.scheduler.quota_of, rig.queues))
    attempts = {uid: info.preemption_attempts for uid, info in rig.scheduler._cache.infos.items()}
    for decision in restarted(rig).decide():
        # A restart gives back the attempts of a Workload that had stopped preempting.
        assert isinstance(decision, Evict)
        assert attempts[decision.preemption.preemptor.meta.uid]
