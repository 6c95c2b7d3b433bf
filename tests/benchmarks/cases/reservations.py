"""What a finished Workload costs while reservations hold room."""

import statistics
from random import Random

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import merged
from tests import builders
from tests.benchmarks.cases.full_queues import PREEMPTION, finished, timed
from tests.benchmarks.cases.scheduling import DATA_CENTRE, gpu_node
from tests.benchmarks.rig import GPU, Bench
from tests.reserving import reserving

HOUR = 3600


def held_back(scale):
    """Finish one of 1,000 Workloads, beside 20,000 that fit in the gap and are all too long."""
    figures = {}
    for name, preemption in (("preempting", PREEMPTION), ("not preempting", {})):
        finish, turn = _beside_held_back(max(40, int(1000 * scale)), 20, preemption)
        figures |= {f"ms for a finish, {name}": finish, f"ms for the longest turn, {name}": turn}
    return figures


def _beside_held_back(running, waiting_for_each, preemption):
    def workload(name, cpu, limit):
        return builders.workload(name, cpu=cpu, maximumExecutionTimeSeconds=limit)

    queue = reserving(builders.cluster_queue(cpu=running + 10, preemption=preemption))
    runs = (workload(f"runs-{i}", 1, HOUR + i) for i in range(running))
    bench = Bench(builders.flavor(), queue, builders.local_queue(), *runs)
    bench.seconds(workload("wide", running + 10, HOUR))
    bench.now += 1
    waiting = range(running * waiting_for_each)
    arrival = timed(bench, *(workload(f"w{i}", 1 + i % 10, 2 * HOUR + i) for i in waiting))
    results = [timed(bench, finished(bench, f"runs-{i}")) for i in range(30)]
    assert bench.count(lambda each: each.has_quota_reservation) == running - 30
    turns = (turn for _, turn in (arrival, *results))
    return statistics.median(spent for spent, _ in results), max(turns)


def draining(scale):
    """Keep 1,280 nodes full, where each of 30 borrowing queues has gangs waiting for a rack."""
    nodes, queues = max(32, int(1280 * scale)), max(2, int(30 * scale))
    return {
        f"ms for a finish and an arrival, {name}": _while_draining(nodes, queues, change)
        for name, change in (("without reservations", lambda obj: obj), ("with them", reserving))
    }


def _while_draining(nodes, queues, change, steps=30):
    random, pool = Random(1), [builders.resource_group({"default": {GPU: 8 * nodes}})]

    def workload(name, pods, gpus):
        template = builders.template(requests={GPU: str(gpus)})
        pod_set = {"name": "main", "count": pods, "template": template}
        pod_sets = [pod_set | {"topologyRequest": {"required": "rack"}}]
        made = builders.workload(name, f"q{random.randrange(queues)}", podSets=pod_sets)
        return merged(made, {"spec": {"maximumExecutionTimeSeconds": random.randint(1, 999) * 99}})

    quotas = {"default": {GPU: 0}}
    bench = Bench(
        *DATA_CENTRE,
        builders.obj(builders.KUEUE, "Cohort", "all", spec={"resourceGroups": pool}),
        *(
            change(builders.cluster_queue(f"q{i}", quotas=quotas, cohortName="all"))
            for i in range(queues)
        ),
        *(builders.local_queue(f"q{i}") for i in range(queues)),
        *map(gpu_node, range(nodes)),
    )
    bench.seconds(*(workload(f"runs-{i}", 1, 4) for i in range(2 * nodes)))
    bench.seconds(*(workload(f"gang-{i}", random.choice([4, 8, 16]), 8) for i in range(4 * queues)))
    times = []
    for number in range(steps):
        bench.now += 1
        running = [each for each in bench.engine.store.all(WORKLOAD) if each.may_run_pods]
        ended = finished(bench, random.choice(running).meta.name)
        times.append(timed(bench, ended, workload(f"new-{number}", 1, 4))[0])
    assert bench.count(lambda each: each.is_queued and each.meta.name.startswith("gang"))
    return statistics.median(times)


CASES = {case.__name__: case for case in (held_back, draining)}
