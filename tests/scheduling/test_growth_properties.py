"""What must be true of elastic jobs in any order of events. SCHEDULING_SEEDS searches further."""

import os
from collections import Counter
from itertools import count
from random import Random

import pytest

from pykueue.api import kinds
from pykueue.api.topology_assignment import decode
from pykueue.core.decisions import Amend, Reserve
from pykueue.scheduling.scheduler_copy import Edits
from tests.scheduling.elastic_rig import Elastic, ElasticRig, slice_metadata
from tests.scheduling.random_trees import RandomTree
from tests.scheduling.rig import OWN_LOWER, Rig, pods
from tests.scheduling.test_properties import reports, total_quota

SEEDS = range(int(os.environ.get("SCHEDULING_SEEDS", "20")))


class RandomResizes(Elastic):
    """Resizes, swaps and stops in a random order, with decisions that are written late or never."""

    def __init__(self, *args):
        super().__init__(*args)
        self.unwritten, self.serials = [], count()

    def base_of(self, workload):
        return self.workloads.get(workload.replaces[1]) if workload.replaces else None

    def replacement_of(self, workload):
        return next((each for each in self.workloads.values() if each.may_replace(workload)), None)

    def step(self):
        random = self.random
        roll = random.random()
        if roll < 0.15 or not self.workloads:
            self.submit_job()
        elif roll < 0.45 and self.unwritten:
            self.store_or_drop(self.unwritten.pop(random.randrange(len(self.unwritten))))
        else:
            self.act_on(self.workloads[random.choice(sorted(self.workloads))])
        self.unwritten += self.decide()

    def store_or_drop(self, decision):
        """Write a decision if the lifecycle would, but for a fault now and then."""
        name = decision.workload.meta.name
        is_unchanged = self.workloads.get(name) == decision.workload
        has_lost_base = getattr(decision, "replaces", None) and not self.base_of(decision.workload)
        if is_unchanged and not has_lost_base and self.random.random() < 0.85:
            self.write(decision)
        else:
            self.scheduler.confirm(name)

    def act_on(self, workload):
        random, name, base = self.random, workload.meta.name, self.base_of(workload)
        if base and (base.must_release_quota or workload.must_release_quota or not base.admission):
            self.delete(name)
        elif base and workload.admission:
            self.swap(base.meta.name)
        elif base:
            self.resize(name, *self.more_than(base))
        elif workload.admission and workload.must_release_quota:
            self.release(name)
        elif not workload.admission or random.random() < 0.1:
            if random.random() < 0.3:
                self.delete(name)
        elif self.replacement_of(workload) or random.random() < 0.3:
            self.shrink(workload)
        else:
            self.grow(name, f"slice{next(self.serials):03}", *self.more_than(workload))

    def more_than(self, workload):
        return [each.count + self.random.randint(0, 2) for each in workload.pod_sets]

    def shrink(self, workload):
        counts = (max(0, each.count - self.random.randint(0, 2)) for each in workload.pod_sets)
        self.resize(workload.meta.name, *counts)

    def as_charged(self):
        """Return the Workloads that have quota, with the decisions that are assumed."""
        charged = dict(self.workloads)
        for each in self.unwritten:
            name = each.workload.meta.name
            if isinstance(each, Reserve | Amend) and name in charged:
                charged[name] = each.workload._replace(admission=each.admission)
        return [each for each in charged.values() if each.admission]

    def rebuilt(self):
        """Return a new scheduler that is told of the same objects and decisions, shuffled."""
        fresh = Rig(self.settings)
        fresh.now = self.now
        steps = [(fresh.store, each) for each in self.workloads.values()]
        steps += [(fresh.scheduler.observe, k, None, r) for (k, _), r in self.records.items()]
        self.random.shuffle(steps)
        for step, *arguments in steps:
            step(*arguments)
        for decision in self.unwritten:
            fresh.scheduler.assume_again(decision, self.now)
        return fresh

    def come_to_rest(self):
        """Write every decision and let every victim stop. Pairs are left as they are."""
        while self.unwritten or self.evicted():
            if self.unwritten:
                self.store_or_drop(self.unwritten.pop(0))
            else:
                self.stop(self.workloads[min(self.evicted())])
            self.unwritten += self.decide()

    def stop(self, workload):
        (self.delete if self.base_of(workload) else self.release)(workload.meta.name)


class InCohorts(RandomResizes, RandomTree):
    def submit_job(self):
        random, name = self.random, f"job{next(self.serials):03}"
        sets = [
            pods(random.randint(0, 1), dict.fromkeys(self.resources, 1), f"set{index}")
            for index in range(random.randint(1, 2))
        ]
        queue, priority = random.choice(self.queues), random.randint(0, 3)
        self.add(name, queue, priority=priority, sets=sets, **slice_metadata(name))

    def largest_of_each_chain(self):
        """Add up, for each job, queue and pod set, the most that any of its slices has."""
        largest = {}
        for workload in self.as_charged():
            for each in workload.admission.assignments:
                pod_set = workload.pod_set(each.name)
                per_pod = pod_set.spec["containers"][0]["resources"]["requests"]
                for name, flavor in each.flavors.items():
                    key = workload.pods_key, workload.queue_name, each.name, (flavor, name)
                    units = min(each.count, pod_set.count) * per_pod[name]
                    amount = units * (1000 if name == "cpu" else 1)
                    largest[key] = max(largest.get(key, 0), amount)
        usage = {name: Counter() for name in self.queues}
        for (_, queue, _, fr), amount in largest.items():
            usage[queue][fr] += amount
        return {name: dict(+each) for name, each in usage.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_is_always_charged_as_its_largest_slice_also_after_a_rebuild(seed):
    rig = InCohorts(seed)
    quota = total_quota(rig)
    for step in range(120):
        rig.step()
        usage = {q: rig.scheduler.cluster_queue_report(q).reserved_usage for q in rig.queues}
        assert usage == rig.largest_of_each_chain()
        assert sum(map(Counter, usage.values()), Counter()) <= quota
        if step % 10 == 0:
            assert reports(rig.rebuilt(), rig.queues) == reports(rig, rig.queues)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_growth_is_left_waiting_that_a_restart_or_a_copy_would_admit(seed):
    rig = InCohorts(seed)
    for _ in range(8):
        for _ in range(15):
            rig.step()
        rig.come_to_rest()
        assert not [each for each in rig.rebuilt().decide() if isinstance(each, Reserve)]
        before, copy = reports(rig, rig.queues), rig.scheduler.copy(rig.now)
        is_quiet = not any(map(rig.base_of, rig.as_charged()))
        for workload in rig.workloads.values():
            if workload.admission is None and rig.base_of(workload):
                first, second = (copy.try_edits([workload], Edits()) for _ in range(2))
                assert first.admissions == second.admissions
                assert not (is_quiet and first.admissions)
        assert reports(rig, rig.queues) == before


NODES = {"r1/x": 3, "r1/y": 2, "r2/z": 4}


class OnNodes(RandomResizes, ElasticRig):
    """Pods of 1 CPU start in vacant slots, and a job that shrinks loses any of them."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.pods = Random(seed), {}
        self.racks(NODES)
        self.queue(cpu=99, preemption=OWN_LOWER)

    def submit_job(self):
        name, random = f"job{next(self.serials):03}", self.random
        fields = {"priority": random.randint(0, 1), "run": False}
        self.elastic(name, random.randint(0, 3), **fields)

    def act_on(self, workload):
        is_current = workload.may_run_pods and not self.base_of(workload)
        is_settled = all(each.workload.meta.key != workload.meta.key for each in self.unwritten)
        slots = slots_of(workload)
        if is_current and is_settled and slots.total() == workload.pod_sets[0].count:
            for host in (slots - self.hosts_of(workload)).elements():
                if self.random.random() < 0.7:
                    name = f"pod{next(self.serials)}"
                    self.pods[name] = self.start_pod(workload.pods_key[1], host, name)
        super().act_on(workload)

    def pods_of(self, workload):
        return [name for name, each in self.pods.items() if each.workload == workload.pods_key]

    def hosts_of(self, workload):
        return Counter(self.pods[name].node for name in self.pods_of(workload))

    def stop_pods(self, workload, left):
        names = self.pods_of(workload)
        for name in self.random.sample(names, max(0, len(names) - left)):
            del self.pods[name]
            self.drop(kinds.POD, name)

    def shrink(self, workload):
        left = self.random.randint(0, workload.pod_sets[0].count)
        self.stop_pods(workload, left)
        self.resize(workload.meta.name, left)

    def release(self, name):
        self.stop_pods(self.workloads[name], 0)
        super().release(name)

    def delete(self, name):
        if not self.base_of(self.workloads[name]):
            self.stop_pods(self.workloads[name], 0)
        super().delete(name)

    def taken(self):
        """Count, for each job and node, the most that its pods or any of its slices have there."""
        chains = {}
        for each in (*self.workloads.values(), *self.as_charged()):
            has = slots_of(each) | self.hosts_of(each)
            chains[each.pods_key] = chains.get(each.pods_key, Counter()) | has
        return sum(chains.values(), Counter())


def slots_of(workload):
    (assignment,) = workload.admission.assignments if workload.admission else [None]
    if not (assignment and assignment.topology and workload.pod_sets[0].count):
        return Counter()
    return Counter({values[-1]: n for values, n in decode(assignment.topology).domains})


@pytest.mark.parametrize("seed", SEEDS)
def test_resizes_neither_overbook_a_node_nor_leave_room_on_it_unused(seed):
    rig = OnNodes(seed)
    capacity = Counter({path.split("/")[1]: cpu for path, cpu in NODES.items()})
    for _ in range(8):
        for _ in range(20):
            rig.step()
            assert rig.taken() <= capacity
        rig.come_to_rest()
        for workload in rig.as_charged():
            if not rig.base_of(workload):
                assert slots_of(workload).total() == workload.pod_sets[0].count
                assert rig.hosts_of(workload) <= slots_of(workload)
        free = (capacity - rig.taken()).total()
        for each in (rig, rig.rebuilt()):
            for size in (free + 1, free):
                each.add("probe", sets=[pods(size)], priority=-1)
                obstacles = each.scheduler.explain("probe").obstacles
                assert any(o.placement_failure for o in obstacles) == (size > free)
                each.delete("probe")
