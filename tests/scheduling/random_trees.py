"""Small random cohort trees and Workloads, from a seed."""

from random import Random
from string import ascii_lowercase

from pykueue.api import kinds
from pykueue.api.settings import Settings
from pykueue.core.decisions import Reserve
from tests.scheduling.rig import FINAL, INITIAL, Rig, group, pods

STRATEGIES = [(), (), (FINAL, INITIAL), (FINAL, INITIAL), (FINAL,), (INITIAL,)]
COHORTS = {"root": None, "left": "root", "right": "root", "deep": "left"}


class RandomTree(Rig):
    def __init__(self, seed, most_queues=4, **settings):
        self.random = random = Random(seed)
        super().__init__(Settings(fair_sharing=random.choice(STRATEGIES), **settings))
        self.resources = random.choice([["cpu"], ["cpu", "memory"]])
        self.flavor_names = random.choice([["f1"], ["f1", "f2"]])
        self.homes = random.choice([["root"], list(COHORTS)])
        self.queues = list(ascii_lowercase)[: random.randint(2, most_queues)]
        self.count = 0
        for name in self.homes:
            self.shape_cohort(name)
        for name in self.queues:
            self.shape_queue(name)

    def shape_cohort(self, name):
        parent = COHORTS[name]
        spec = {"parentName": parent, "fairSharing": self._weight()}
        if self.random.random() < 0.4:
            spec["resourceGroups"] = [self._group(limits=parent is not None)]
        self.put(kinds.COHORT, name, spec)

    def shape_queue(self, name):
        pick = self.random.choice
        preemption = {
            "withinClusterQueue": pick(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
            "reclaimWithinCohort": pick(["Never", "LowerPriority", "Any", "Any"]),
        }
        if preemption["reclaimWithinCohort"] != "Never" and pick([True, False]):
            threshold = pick([None, 2])
            policy = {"policy": "LowerPriority", "maxPriorityThreshold": threshold}
            preemption["borrowWithinCohort"] = policy
        self.queue(
            name,
            cohort=pick(self.homes),
            resourceGroups=[self._group(limits=True)],
            preemption=pick([preemption] * 4 + [{}]),
            flavorFungibility={
                "whenCanBorrow": pick(["MayStopSearch", "TryNextFlavor"]),
                "whenCanPreempt": pick(["MayStopSearch", "TryNextFlavor"]),
            },
            queueingStrategy=pick(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"]),
            fairSharing=self._weight(),
        )

    def arrive(self, copies=1):
        random = self.random
        sets = [
            pods(
                random.choice([1, 1, 2]),
                {name: random.randint(1, 3) for name in self.resources},
                f"set{index}",
                minCount=random.choice([None] * 7 + [1]),
            )
            for index in range(random.choice([1, 1, 1, 2]))
        ]
        queue = random.choice(self.queues)
        for _ in range(copies):
            self.count += 1
            self.add(f"w{self.count:02}", queue, priority=random.randint(0, 4), sets=sets)

    def _weight(self):
        return {"weight": self.random.choice([1, 1, 1, 2, "0.5", 0])}

    def _group(self, limits):
        random = self.random

        def quota():
            nominal = random.randint(0, 5)
            bounds = {"borrowingLimit": random.randint(0, 4)}
            bounds["lendingLimit"] = random.randint(0, nominal)
            kept = {name: n for name, n in bounds.items() if limits and random.random() < 0.2}
            return {"nominalQuota": nominal} | kept

        flavors = random.sample(self.flavor_names, random.randint(1, len(self.flavor_names)))
        return group(**{flavor: {name: quota() for name in self.resources} for flavor in flavors})


def crowded_history(seed, tree=RandomTree):
    """Return the decisions of a tree that is full and has a backlog, and whose victims linger."""
    random = Random(seed)
    gates = random.choice([(), (), ("FairSharingPreemptWithinNominal",)])
    rig = tree(seed, random.choice([2, 5, 12]), disabled_gates=frozenset(gates))
    history = []

    def decide():
        while decisions := rig.decide():
            for each in decisions:
                outcome = each.admission if isinstance(each, Reserve) else each.preemption.reason
                history.append((each.workload.meta.name, outcome))
                rig.write(each)

    copies = random.choice([[1], [1, 1, 3]])
    for _ in range(4 * len(rig.queues) + 8):
        rig.arrive(random.choice(copies))
        if random.random() < 0.5:
            decide()
    for _ in range(30):
        decide()
        rig.release(*(name for name in rig.evicted() if random.random() < 0.5))
        if rig.reserving() and random.random() < 0.6:
            name = random.choice(sorted(rig.reserving()))
            rig.delete(name)
        if random.random() < 0.6:
            rig.arrive()
        if rig.workloads and random.random() < 0.2:
            rig.delete(random.choice(sorted(rig.workloads)))
        if random.random() < 0.05:
            rig.shape_queue(random.choice(rig.queues))
    return history
