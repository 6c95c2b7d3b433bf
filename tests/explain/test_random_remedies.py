"""On random clusters every remedy works, every start time holds, and asking changes nothing."""

import os
from collections import Counter
from random import Random

import pytest

from pykueue.api import names
from pykueue.api.times import parse_time
from tests import builders as b
from tests.engine.harness import Cluster
from tests.explain.remedy_helpers import ask, copy_of, follow, running, stop_jobs
from tests.scheduling.random_trees import STRATEGIES

GPU, RACK = "nvidia.com/gpu", "example.com/rack"
CLASSES = {"low": -1, "mid": 1, "high": 5}
SEEDS = range(*map(int, os.environ.get("PYKUEUE_REMEDY_SEEDS", "0,24").split(",")))


class RandomCluster(Cluster):
    """A few queues with random policies and limits, and more jobs than fit."""

    def __init__(self, seed, most_queues=3):
        self.random = random = Random(seed)
        super().__init__(fair_sharing=random.choice(STRATEGIES), pods_ready=None)
        self.jobs, self.has_topology = [], random.random() < 0.4
        self.queues = ["a", "b", "c"][: random.randint(1, most_queues)]
        self.create(b.namespace("other"), *(b.priority_class(*each) for each in CLASSES.items()))
        self._add_flavors()
        spec = {"parentName": "all", "resourceGroups": [self._group(["gpu"])]}
        self.create(b.obj(b.KUEUE, "Cohort", "part", spec=spec))
        for name in self.queues:
            self._add_queue(name)

    def _add_flavors(self):
        taint = {"key": "spot", "effect": "NoSchedule"}
        self.create(b.flavor("spot", nodeLabels={"pool": "spot"}, nodeTaints=[taint]))
        if not self.has_topology:
            self.create(b.flavor("gpu", nodeLabels={"pool": "gpu"}))
            return
        levels = [{"nodeLabel": RACK}, {"nodeLabel": names.HOSTNAME_LABEL}]
        self.create(b.obj(b.KUEUE, "Topology", "dc", spec={"levels": levels}))
        self.create(b.flavor("gpu", nodeLabels={"pool": "gpu"}, topologyName="dc"))
        ready = [{"type": "Ready", "status": "True"}]
        for index in range(self.random.randint(2, 5)):
            labels = {"pool": "gpu", RACK: f"r{index % 2}", names.HOSTNAME_LABEL: f"n{index}"}
            status = {"allocatable": {GPU: "4", "pods": "99"}, "conditions": ready}
            self.create(b.obj("v1", "Node", f"n{index}", labels=labels, status=status))

    def _group(self, flavors, limits=True):
        def quota():
            nominal = self.random.randint(0, 8)
            bounds = {"borrowingLimit": self.random.randint(0, 3)}
            bounds["lendingLimit"] = self.random.randint(0, nominal)
            kept = {name: n for name, n in bounds.items() if limits and self.random.random() < 0.3}
            return {"nominalQuota": nominal} | kept

        return b.resource_group({flavor: {GPU: quota()} for flavor in flavors})

    def _add_queue(self, name):
        pick = self.random.choice
        cohort = pick([None, "all", "all", "all", "part"])
        flavors = ["gpu"] if self.has_topology else pick([["gpu"], ["gpu", "spot"]])
        preemption = {
            "withinClusterQueue": pick(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
            "reclaimWithinCohort": pick(["Never", "LowerPriority", "Any"]),
        }
        spec = {"cohortName": cohort} if cohort else {}
        spec["resourceGroups"] = [self._group(flavors, limits=bool(cohort))]
        spec["queueingStrategy"] = pick(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"])
        self.create(b.cluster_queue(name, preemption=preemption, **spec))
        for namespace in b.NAMESPACE, "other":
            queue = b.local_queue(name)
            queue["metadata"]["namespace"] = namespace
            self.create(queue)

    def submit(self, priorities=(None, None, "low", "mid"), limits=(None,)):
        random, pick = self.random, self.random.choice
        required = pick([None, None, RACK, RACK, "example.com/rak"]) if self.has_topology else None
        annotations = {b.PREFIX + "podset-required-topology": required} if required else {}
        spec = pick([{}] * 5 + [{"nodeSelector": {"pool": "spot"}}])
        pod = b.template(requests={GPU: str(random.randint(1, 4))}, annotations=annotations, **spec)
        resources = pod["spec"]["containers"][0]["resources"]
        resources["limits"] = resources["requests"]
        labels = {names.PRIORITY_CLASS_LABEL: pick(priorities)}
        labels[names.MAX_EXECUTION_TIME_LABEL] = pick(limits)
        job = b.job(
            f"j{len(self.jobs)}",
            pick(self.queues * 8 + ["aa"]),
            pods=pick([1, 1, 1, 2, 3]),
            pod=pod,
            labels={key: value for key, value in labels.items() if value},
        )
        job["metadata"]["namespace"] = pick([b.NAMESPACE, "other"])
        self.wait(2)
        self.jobs.append(self.create(job))
        stop_jobs(self)


class ReservingCluster(RandomCluster):
    """Its first queue makes reservations, and the others may. Most of its jobs have limits."""

    def __init__(self, seed, most_queues=3):
        super().__init__(seed, most_queues)
        pick = self.random.choice
        for name in self.queues:
            annotations = {
                names.RESERVE_AFTER_ANNOTATION: "5s" if name == "a" else pick([None, None, "9s"]),
                names.ORDER_ANNOTATION: pick([None, "ShortestFirst"]),
                names.DEFAULT_TIME_LIMIT_ANNOTATION: pick([None, "15m", "15m"]),
                names.MIN_RUN_TIME_ANNOTATION: pick([None, None, None, "4m"]),
            }
            self.patch(b.cluster_queue(name), {"metadata": {"annotations": annotations}})

    def submit(self, priorities=(None, None, None, "low", "mid")):
        super().submit(priorities, limits=["300", "500", "700", "2000", None])

    def with_a_gap(self):
        """Have jobs wait long enough for a reservation, and then end one that runs."""
        for _ in range(7):
            self.submit(priorities=[None])
        self.wait(10)
        started = [job for job in self.jobs if not self.get(job)["spec"].get("suspend")]
        for job in started[1:2]:
            self.patch(job, {"status": ENDED_EARLY})
        return self


def sort_of(remedy):
    """Name a remedy by the last key of its patch, or by the setting that its text names."""
    for setting in "nominalQuota", "borrowingLimit", "lendingLimit":
        if setting in remedy["text"]:
            return setting
    patch = remedy["changes"][0]["patch"]
    while isinstance(patch, dict):
        key, patch = list(patch.items())[-1]
    return key.rpartition("/")[2]


def follow_all_remedies(cluster):
    for _ in range(cluster.random.randint(5, 11)):
        cluster.submit()
    if isinstance(cluster, ReservingCluster):
        cluster.wait(10)  # Or a job could become overdue between the answer and the change.
    at_rest, sorts = copy_of(cluster), Counter()
    stop_jobs(at_rest)
    for job in cluster.jobs:
        answer = ask(at_rest, job)
        for remedy in answer["remedies"]:
            follow(copy_of(at_rest), job, remedy, cluster.random.choice)
            sorts[sort_of(remedy)] += 1
        assert ask(at_rest, job) == answer
    assert not at_rest.engine.has_work(at_rest.now)
    return sorts


def count_for_seeds(check, seeds=SEEDS):
    counts = Counter()
    for seed in seeds:
        try:
            counts += check(seed)
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
    print(dict(counts))
    return counts


def test_every_remedy_holds_beside_reservations():
    sorts = count_for_seeds(
        lambda seed: follow_all_remedies(ReservingCluster(seed).with_a_gap()),
        SEEDS[: len(SEEDS) // 2],
    )
    assert {"max-exec-time-seconds", "paused", "nominalQuota", "job-min-parallelism"} <= {*sorts}


def test_every_remedy_lets_the_job_start_and_stops_only_its_victims():
    sorts = count_for_seeds(lambda seed: follow_all_remedies(RandomCluster(seed)))
    expected = "nominalQuota borrowingLimit lendingLimit paused queue-name priority-class"
    expected += " job-min-parallelism tolerations reclaimWithinCohort queueingStrategy"
    assert {*expected.split(), "podset-required-topology"} <= {*sorts}


def check_start_times(seed):
    """Return how many start times were given. Each must hold while small jobs keep coming."""
    cluster = RandomCluster(seed, most_queues=1 + seed % 2)
    for _ in range(5):
        cluster.submit(priorities=[None], limits=["60", "90", "200", "200", None])
    answers = [(job, ask(cluster, job)) for job in cluster.jobs]
    promised = [(job, parse_time(each["startsBy"])) for job, each in answers if "startsBy" in each]
    for job, moment in promised[:1]:
        key = job["metadata"]["namespace"], f"job/{job['metadata']['name']}"
        while key not in running(cluster):
            assert cluster.now <= moment + 1, f"The seed is {seed}."
            cluster.submit(priorities=[None])
            if key not in running(cluster) and cluster.random.random() < 0.2:
                cluster.patch(cluster.random.choice(cluster.jobs), {"status": ENDED_EARLY})
                if ask(cluster, job)["verdict"] == "FINISHED":
                    break
            cluster.wait(min(25, max(0, moment - 3 - cluster.now)))
            stop_jobs(cluster)
    return len(promised[:1])


ENDED_EARLY = {"conditions": [{"type": "Complete", "status": "True"}]}


@pytest.mark.parametrize("part", range(2))
def test_a_start_time_holds_whatever_comes_later(part):
    assert sum(map(check_start_times, range(SEEDS.start + part, 2 * SEEDS.stop, 2)))
