"""Admitting, preempting and placing."""

import statistics

from pykueue.api.topology_assignment import decode
from tests import builders
from tests.benchmarks.rig import FINISHED, GPU, Bench

LEVELS = [{"nodeLabel": label} for label in ("block", "rack", "kubernetes.io/hostname")]
DATA_CENTRE = (
    builders.obj(builders.KUEUE, "Topology", "dc", spec={"levels": LEVELS}),
    builders.flavor(nodeLabels={"pool": "gpu"}, topologyName="dc"),
)


def admissions(scale):
    """Resume 2,000 stopped ClusterQueues in cohorts of ten, with 100,000 Workloads that all fit."""
    count, queues = int(100_000 * scale), max(1, int(2000 * scale))
    stopped = [
        builders.cluster_queue(f"q{i}", count, cohortName=f"c{i // 10}", stopPolicy="Hold")
        for i in range(queues)
    ]
    local = (builders.local_queue(f"q{i}") for i in range(queues))
    pending = (builders.workload(f"w{i}", f"q{i % queues}") for i in range(count))
    bench = Bench(builders.flavor(), *stopped, *local, *pending)
    seconds = bench.seconds(*(bench.changed(q, {"spec": {"stopPolicy": "None"}}) for q in stopped))
    assert bench.count(lambda workload: workload.is_admitted) == count
    return {"admissions a second": count / seconds}


def preemption(scale):
    """Preempt 10 Workloads among 10,000 that run at 100 priorities."""
    count = max(20, int(10_000 * scale))
    queue = builders.cluster_queue(cpu=count, preemption={"withinClusterQueue": "LowerPriority"})
    running = (builders.workload(f"w{i}", priority=i % 100) for i in range(count))
    bench = Bench(builders.flavor(), queue, builders.local_queue(), *running)
    seconds = bench.seconds(builders.workload("urgent", cpu=10, priority=1000))
    assert bench.count(lambda workload: workload.is_true("Preempted")) == 10
    return {"ms for the search and its evictions": seconds * 1e3}


def gang(scale):
    """Place 1,024 one-GPU pods in a block. 5,000 8-GPU nodes form racks of 16, blocks of 256."""
    nodes, pods = max(256, int(5000 * scale)), 1024
    bench = Bench(
        *DATA_CENTRE,
        builders.cluster_queue(quotas={"default": {GPU: 8 * nodes}}),
        builders.local_queue(),
        *map(gpu_node, range(nodes)),
    )
    pod_set = {"name": "main", "count": pods, "template": builders.template(requests={GPU: "1"})}
    pod_sets = [pod_set | {"topologyRequest": {"required": "block"}}]
    times = []
    for name in (f"gang{i}" for i in range(min(6, nodes // 128))):
        times.append(bench.seconds(builders.workload(name, podSets=pod_sets)) * 1e3)
        placed = decode(bench.workload(name).admission.assignments[0].topology).domains
        assert sum(count for _, count in placed) == pods
    return {"ms for the first": times[0], "ms for each later one": statistics.median(times[1:])}


def gpu_node(index):
    labels = {"pool": "gpu", "block": f"b{index // 256}", "rack": f"r{index // 16}"}
    labels["kubernetes.io/hostname"] = f"n{index}"
    ready = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": {GPU: "8", "pods": "110"}, "conditions": ready}
    return builders.obj("v1", "Node", f"n{index}", labels=labels, status=status)


def finish(scale):
    """Finish one Workload beside 1,000 and beside 100,000 that still do not fit."""
    backlogs = (max(1, int(size * scale)) for size in (1000, 100_000))
    return {f"ms beside {size:,}": _finish_beside(size) * 1e3 for size in backlogs}


def _finish_beside(backlog):
    running = [builders.workload(f"running{i}", priority=1) for i in range(100)]
    pending = (builders.workload(f"w{i}", cpu=50 + i % 10) for i in range(backlog))
    queues = builders.flavor(), builders.cluster_queue(cpu=100), builders.local_queue()
    bench = Bench(*queues, *running, *pending)
    ends = (bench.changed(each, {"status": {"conditions": [FINISHED]}}) for each in running[:30])
    times = [bench.seconds(ended) for ended in ends]
    assert bench.count(lambda workload: workload.has_quota_reservation) == 70
    return statistics.mean(times)


CASES = {case.__name__: case for case in (admissions, preemption, gang, finish)}
