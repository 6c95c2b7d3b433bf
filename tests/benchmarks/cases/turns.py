"""The longest turn of the event loop, when one change affects every Workload."""

import contextlib

from pykueue.planning.in_memory_cluster import DoesNotSettle
from tests import builders
from tests.benchmarks.rig import Bench
from tests.benchmarks.turn_timer import longest_turn

# The work that follows a change is the same for each Workload, so its beginning is enough.
_ROUNDS = 20


def fan_out(scale):
    """Edit what 200,000 pending Workloads of one queue all depend on, and restart beside them."""
    count = max(10, int(200_000 * scale))
    selector = {"matchExpressions": [{"key": "closed", "operator": "DoesNotExist"}]}
    queue = builders.cluster_queue(cpu=0, namespaceSelector=selector)
    local, priority = builders.local_queue(), builders.priority_class("usual", 1)
    flavor, space = builders.flavor(), builders.namespace()
    bench = Bench(flavor, queue, local, priority)
    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "usual"}
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    limits = builders.obj("v1", "LimitRange", "limits", builders.NAMESPACE, spec=defaults)

    def arrive():
        for i in range(count):
            bench.put(builders.workload(f"w{i}", priority=1, priorityClassRef=reference))

    def edit(obj, patch):
        return lambda: bench.put(bench.changed(obj, patch))

    def turn_of(change, rounds=_ROUNDS):
        def work():
            change()
            with contextlib.suppress(DoesNotSettle):
                bench.settle(rounds)

        return longest_turn(work)

    ample = {"resourceGroups": builders.cluster_queue(cpu=count)["spec"]["resourceGroups"]}
    changes = {
        "they arrive": arrive,
        "the ClusterQueue stops": edit(queue, {"spec": {"stopPolicy": "Hold"}}),
        "it resumes": edit(queue, {"spec": {"stopPolicy": "None"}}),
        "the LocalQueue stops": edit(local, {"spec": {"stopPolicy": "Hold"}}),
        "that resumes": edit(local, {"spec": {"stopPolicy": "None"}}),
        "the flavor is edited": edit(flavor, {"spec": {"nodeLabels": {"pool": "a"}}}),
        "the namespace is labelled": edit(space, {"metadata": {"labels": {"tier": "b"}}}),
        "a LimitRange comes": lambda: bench.put(limits),
        "their priority class is edited": edit(priority, {"value": 2}),
        "the quota is raised": edit(queue, {"spec": ample}),
    }
    figures = {f"ms when {name}": turn_of(change) for name, change in changes.items()}
    admitted = bench.count(lambda workload: workload.is_admitted)
    assert admitted > 0
    old_engine = bench.engine  # Freeing it is no part of a start.
    figures["ms at a start"] = turn_of(bench.restart, rounds=_ROUNDS + count // 250)
    assert bench.engine is not old_engine
    assert bench.count(lambda workload: workload.is_admitted) >= admitted
    return figures


CASES = {case.__name__: case for case in (fan_out,)}
