"""What a finished Workload costs where all quota is in use and the queues may preempt."""

import statistics
from random import Random

from pykueue.api.kinds import WORKLOAD
from tests import builders
from tests.benchmarks.rig import FINISHED, Bench
from tests.benchmarks.turn_timer import longest_turn

SHARING = {"fair": ("LessThanOrEqualToFinalShare", "LessThanInitialShare"), "classic": ()}
PREEMPTION = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
RUNNING, WAITING = 10, 5


def _cohort(queues, quota, fair_sharing):
    """Return a cohort in which each queue has `quota`, and the cohort as much again for each."""
    shared = builders.resource_group({"default": {"cpu": queues * quota}})
    return Bench(
        builders.flavor(),
        builders.obj(builders.KUEUE, "Cohort", "all", spec={"resourceGroups": [shared]}),
        *(
            builders.cluster_queue(f"q{i}", quota, cohortName="all", preemption=PREEMPTION)
            for i in range(queues)
        ),
        *(builders.local_queue(f"q{i}") for i in range(queues)),
        fair_sharing=fair_sharing,
    )


def finished(bench, name):
    return bench.changed(builders.workload(name), {"status": {"conditions": [FINISHED]}})


def timed(bench, *objects):
    """Return the engine's CPU time for these objects, and its longest turn, both in ms."""
    spent = []
    turn = longest_turn(lambda: spent.append(bench.seconds(*objects)))
    return spent[0] * 1e3, turn


def full_cohort(scale):
    """Finish one Workload among 10 and 100 queues. Each runs 10, borrows 5, and has 5 waiting."""
    figures = {}
    for sharing, strategies in SHARING.items():
        for queues in (max(2, int(size * scale)) for size in (10, 100)):
            finish, turn = _finish_in_full_cohort(queues, strategies)
            figures[f"ms for a finish, {sharing}, {queues:,} queues"] = finish
        figures[f"ms for the longest turn, {sharing}"] = turn
    return figures


def _finish_in_full_cohort(queues, strategies):
    bench, each_queue = _cohort(queues, RUNNING // 2, strategies), range(queues)
    running = (
        builders.workload(f"q{q}-runs-{i}", f"q{q}") for i in range(RUNNING) for q in each_queue
    )
    waiting = (
        builders.workload(f"q{q}-waits-{size}", f"q{q}", cpu=size)
        for size in range(2, 2 + WAITING)
        for q in each_queue
    )
    turns, times = [timed(bench, *running)[1], timed(bench, *waiting)[1]], []
    for number in range(5):
        queue = f"q{number % queues}"
        spent, turn = timed(bench, finished(bench, f"{queue}-runs-{number}"))
        times.append(spent)
        turns.append(turn)
        bench.seconds(builders.workload(f"fills-{number}", queue))
    assert bench.count(lambda workload: workload.may_run_pods) == queues * RUNNING
    assert bench.count(lambda workload: workload.is_queued) == queues * WAITING
    return statistics.median(times), max(turns)


def churn(scale):
    """Keep 100 queues full, with random sizes and priorities. Each finish brings an arrival.

    The backlog comes once the cohort is full, so that much of it preempts at the same time.
    """
    figures = {}
    for sharing, strategies in SHARING.items():
        backlog, finish, turn = _churn(max(2, int(100 * scale)), strategies)
        figures[f"ms for each of the backlog, {sharing}"] = backlog
        figures[f"ms for a finish and an arrival, {sharing}"] = finish
        figures[f"ms for the longest turn, {sharing}"] = turn
    return figures


def _churn(queues, strategies, steps=40):
    bench, random = _cohort(queues, 22, strategies), Random(1)

    def arrival(number):
        queue, cpu = f"q{random.randrange(queues)}", random.randint(1, 8)
        return builders.workload(f"w{number}", queue, cpu, priority=random.randrange(10))

    def released_victims():
        return [
            _released(bench, each)
            for each in bench.engine.store.all(WORKLOAD)
            if each.has_quota_reservation and each.must_release_quota
        ]

    def until_settled(*objects):
        results = [timed(bench, *objects)]
        while victims := released_victims():
            results.append(timed(bench, *victims))
        return sum(spent for spent, _ in results), max(turn for _, turn in results)

    first, count = queues * RUNNING, queues * (RUNNING + WAITING)
    until_settled(*map(arrival, range(first)))
    backlog, turn = until_settled(*map(arrival, range(first, count)))
    results = []
    for number in range(count, count + steps):
        bench.now += 1
        running = [each for each in bench.engine.store.all(WORKLOAD) if each.may_run_pods]
        ended = finished(bench, random.choice(running).meta.name)
        results.append(until_settled(ended, arrival(number)))
    reserving = (each for each in bench.engine.store.all(WORKLOAD) if each.has_quota_reservation)
    used = sum(sum(each.quota_usage().values()) for each in reserving) / 1000
    assert queues * 44 * (0.95 if bench.reserving else 1) - 16 <= used <= queues * 44
    finishes, turns = zip(*results, strict=True)
    return backlog / (count - first), statistics.mean(finishes), max(turn, *turns)


def _released(bench, workload):
    """Return an evicted Workload with its quota given back, as its owner would leave it."""
    conditions = [
        each.to_obj() | ({"status": "False"} if each.type in ("QuotaReserved", "Admitted") else {})
        for each in workload.conditions.values()
    ]
    status = {"admission": None, "conditions": conditions}
    return bench.changed(builders.workload(workload.meta.name), {"status": status})


def shapes(scale):
    """Finish one Workload beside 200 and 2,000 different requests, with and without preemption."""
    figures = {}
    for name, preemption in (("preempting", PREEMPTION), ("not preempting", {})):
        for count in (max(1, int(size * scale)) for size in (200, 2000)):
            finish, turn = _finish_beside_shapes(count, preemption)
            figures[f"ms for a finish beside {count:,}, {name}"] = finish
        figures[f"ms for the longest turn, {name}"] = turn
    return figures


def _finish_beside_shapes(count, preemption):
    queue = builders.cluster_queue(cpu=100, preemption=preemption)
    running = (builders.workload(f"runs-{i}", priority=10) for i in range(100))
    bench = Bench(builders.flavor(), queue, builders.local_queue(), *running)
    sizes = Random(1).sample(range(40_000, 100_000), count)
    waiting = (builders.workload(f"w{n}", cpu=f"{n}m", priority=n % 10) for n in sizes)
    arrival = timed(bench, *waiting)
    results = [timed(bench, finished(bench, f"runs-{i}")) for i in range(30)]
    assert bench.count(lambda workload: workload.has_quota_reservation) == 70
    finish = statistics.median(spent for spent, _ in results)
    return finish, max(turn for _, turn in (arrival, *results))


CASES = {case.__name__: case for case in (full_cohort, churn, shapes)}
