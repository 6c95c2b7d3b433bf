"""`why`, `top`, `jobs`, a pending list and a scrape, asked of an engine with a large cluster."""

import time
from itertools import chain, count, islice

import orjson

from pykueue.api.configuration import Configuration
from pykueue.api.kinds import WORKLOAD
from pykueue.api.times import format_time
from pykueue.api.topology_assignment import Placement, encode
from pykueue.cli.job_table import job_table
from pykueue.cli.sweeps import in_order, lines_of
from pykueue.core.turns import yielding
from pykueue.engine.engine import Engine
from pykueue.explain import WhyVerdict, answer_why
from pykueue.explain.job_list import JobList
from pykueue.explain.top.overview import quota_rows, topology_rows
from pykueue.manager.metrics import Metrics, exposition  # noqa: F401  (not timed)
from tests import builders
from tests.benchmarks.rig import GPU, Bench
from tests.benchmarks.turn_timer import longest_turn
from tests.engine.harness import START
from tests.manager.metrics.rig import pieces_of

HOST = "kubernetes.io/hostname"
PREEMPTS = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


class Replica:
    """An engine with metrics that does not lead, and the figures of what it has been asked."""

    def __init__(self, objects, **fields):
        fields |= {"metrics": {"enableClusterQueueResources": True}}
        config = Configuration.model_validate(fields)
        self.metrics = Metrics(config, lambda: START, tuple)
        self.engine = engine = Engine(config.settings(), self.metrics)
        self.metrics.attach(engine)
        self.figures, kinds = {}, {kind.name: kind for kind in engine.kinds}
        for kind in engine.kinds:
            engine.listed(kind, (), 1)
        for version, obj in zip(count(2), chain([builders.namespace()], objects)):
            stamp = {"uid": f"uid-{version}", "resourceVersion": str(version)}
            obj["metadata"] |= stamp | {"creationTimestamp": format_time(START)}
            engine.observe(kinds[obj["kind"]], obj)
        engine.scheduler.take_changes()

    def measure(self, name, read, write=None):
        """Run `read`, for which admissions would wait, and then `write` on its result."""
        results, seconds = [], []

        def work():
            began = time.process_time()
            results.append(read())
            seconds.append(time.process_time() - began)
            if write:
                results.append(write(results[0]))
            seconds.append(time.process_time() - began)

        turn = longest_turn(work)
        self.figures[f"ms for {name}"] = seconds[1] * 1e3
        if write:
            self.figures[f"ms for {name}, while the engine waits"] = seconds[0] * 1e3
        self.figures[f"ms for {name}, longest turn"] = turn
        return results[-1]

    def why(self, workload, name="why"):
        sources, key = self.engine.explain_sources, (builders.NAMESPACE, workload)
        return self.measure(name, lambda: answer_why(sources, WORKLOAD, key, START, bool))

    def top(self, rows_of):
        """Return the number of rows."""
        return self.measure(
            "top",
            lambda: rows_of(self.engine.explain_sources),
            lambda rows: sum(1 for _ in yielding(map(orjson.dumps, rows))),
        )

    def page(self, name, queue, offset):
        pending = self.engine.scheduler.pending
        return self.measure(name, lambda: list(islice(pending(queue), offset, offset + 1000)))

    def scrape(self, series):
        """Return how often a scrape has the name of a series."""
        return self.measure(
            "a scrape",
            lambda: pieces_of(self.metrics),
            lambda pieces: sum(piece.count(b"\n%s{" % series) for piece in yielding(pieces)),
        )


def _running(workload, queue, usage, **assignment):
    """Give a Workload an admission, and a time limit."""
    given = {"name": "main", "flavors": dict.fromkeys(usage, "default"), "resourceUsage": usage}
    true = {"status": "True", "reason": "Admitted", "lastTransitionTime": format_time(START)}
    workload["spec"]["maximumExecutionTimeSeconds"] = 3600
    workload["status"] = {
        "admission": {"clusterQueue": queue, "podSetAssignments": [given | assignment]},
        "conditions": [true | {"type": each} for each in ("QuotaReserved", "Admitted")],
    }
    return workload


def _full_cohort(queues):
    yield builders.flavor()
    for name in (f"q{i}" for i in range(queues)):
        yield builders.cluster_queue(name, 5, cohortName="all", preemption=PREEMPTS)
        yield builders.local_queue(name)
        for i in range(10):
            yield _running(builders.workload(f"{name}-r{i}", name), name, {"cpu": "1"})
        yield from (builders.workload(f"{name}-w{i}", name, cpu=i + 1) for i in range(5))
    yield builders.cluster_queue("lender", 5 * queues, cohortName="all")


def ask_cohort(scale):
    """Ask about a full cohort of 1,000 queues that preempt: 10,000 run, and 5,000 are pending."""
    queues = max(2, int(1000 * scale))
    strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    replica = Replica(_full_cohort(queues), fairSharing={"preemptionStrategies": strategies})
    assert replica.why("q1-w4").position == 5
    assert replica.top(quota_rows) == queues + 2
    assert replica.scrape(b"kueue_local_queue_status") >= 2 * queues
    return replica.figures


def _backlog(pending, shapes):
    yield from (builders.flavor(), builders.cluster_queue(cpu=100), builders.local_queue())
    yield _running(builders.workload("running", cpu=100), "main", {"cpu": "100"})
    for i in range(pending):
        yield builders.workload(f"w{i}", cpu=f"{1 + i * 7919 % shapes}m", priority=-i)


def ask_backlog(scale):
    """Ask about 200,000 Workloads of 20,000 shapes that are pending in one queue."""
    pending = max(20, int(200_000 * scale))
    replica, last = Replica(_backlog(pending, pending // 10)), f"w{pending - 1}"
    assert replica.why(last).position == pending
    assert replica.top(quota_rows) == 1
    assert replica.page("the first page", "main", 0)[0].meta.name == "w0"
    assert replica.page("the last page", "main", max(0, pending - 1000))[-1].meta.name == last
    assert replica.scrape(b"kueue_pending_workloads")
    return replica.figures


def _busy_nodes(nodes):
    """Yield 8-GPU nodes with 100 labels, of which every fourth is in use, and three gangs."""
    levels = [{"nodeLabel": label} for label in ("block", "rack", HOST)]
    yield builders.obj(builders.KUEUE, "Topology", "dc", spec={"levels": levels})
    yield builders.flavor(nodeLabels={"pool": "gpu"}, topologyName="dc")
    yield builders.cluster_queue(quotas={"default": {GPU: 8 * nodes}})
    yield builders.local_queue()
    features = {f"feature.example.com/f{i}": "true" for i in range(96)} | {"pool": "gpu"}
    status = {"allocatable": {GPU: "8", "cpu": "96", "memory": "1Ti", "pods": "110"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    template = builders.template(requests={GPU: "8"})

    def gang(name, pods, **request):
        pod_set = {"name": "main", "count": pods, "template": template, "topologyRequest": request}
        return builders.workload(name, podSets=[pod_set])

    for i in range(nodes):
        labels = features | {"block": f"b{i // 256}", "rack": f"r{i // 16}", HOST: f"n{i}"}
        yield builders.obj("v1", "Node", f"n{i}", labels=labels, status=status)
        if i % 4 == 0:
            slot = encode(Placement((HOST,), (((f"n{i}",), 1),)))
            running = gang(f"r{i}", 1, unconstrained=True)
            yield _running(running, "main", {GPU: "8"}, topologyAssignment=slot)
    yield gang("rack", 16, required="rack")
    yield gang("anywhere", nodes // 10, unconstrained=True)
    yield gang("block", 100, required="block")


def ask_nodes(scale):
    """Ask about 50,000 nodes on which 12,500 Workloads run. The first question builds the tree."""
    nodes = max(256, int(50_000 * scale))
    replica = Replica(_busy_nodes(nodes))
    assert replica.why("block", "why of one that fits").awaits_write
    assert replica.why("anywhere", "why of one on a tenth of the nodes").awaits_write
    answer = replica.why("rack", "why of one that lacks a rack")
    assert answer.verdict is WhyVerdict.WAITING
    assert "room for 12 of those pods" in answer.headline
    assert replica.top(topology_rows) > nodes
    return replica.figures


def ask_jobs(scale):
    """List 20,000 Jobs of a real size: 20 sweeps that take turns to arrive, of which 1,000 run."""
    jobs, sweeps = max(40, int(20_000 * scale)), 20
    bench = Bench(builders.flavor(), builders.cluster_queue(cpu=jobs // 20), builders.local_queue())
    bench.real_sized = True
    pods = [builders.template(f"{1000 - sweep}m") for sweep in range(sweeps)]
    bench.seconds(*(builders.job(f"s{i % sweeps}-{i}", pod=pods[i % sweeps]) for i in range(jobs)))
    rows, calls = [], []

    def timed(call, *arguments):
        began = time.process_time()
        result = call(*arguments)
        calls.append(time.process_time() - began)
        return result

    def read():
        listed = timed(JobList, bench.engine.explain_sources, builders.NAMESPACE)
        while not listed.is_read:
            rows.extend(timed(listed.read_part, bench.now))

    turn, longest, total = longest_turn(read), max(calls), sum(calls)
    table = timed(lambda: list(job_table(lines_of(in_order(rows), False), bench.now, False)))
    assert len(rows) == jobs and len(table) <= 1 + 3 * sweeps
    return {
        "ms for jobs, in the manager": total * 1e3,
        "ms for jobs, longest wait of the engine": longest * 1e3,
        "ms for jobs, longest turn": turn,
        "ms for jobs, to lay out the table": calls[-1] * 1e3,
    }


CASES = {case.__name__: case for case in (ask_cohort, ask_backlog, ask_nodes, ask_jobs)}
