"""A victim that is admitted before its eviction is written has begun its min-run-time."""

import pytest

from pykueue.api import names
from pykueue.api.records.queues import ClusterQueue
from pykueue.api.records.workload import Workload
from pykueue.core.decisions import Evict, PreemptedBy
from tests import builders
from tests.lifecycle.states import after, context, reserved, running, waiting
from tests.lifecycle.test_step import plan_for


@pytest.mark.parametrize(("min_run_time", "is_evicted"), [("0", True), ("30m", False)])
def test_an_eviction_that_an_admission_has_overtaken(min_run_time, is_evicted):
    queue = builders.cluster_queue()
    queue["metadata"]["annotations"] = {names.MIN_RUN_TIME_ANNOTATION: min_run_time}
    by = PreemptedBy("InClusterQueue", Workload.parse(waiting()), "main")
    decision = Evict(Workload.parse(reserved()), "Preempted", "", by)
    known = context(decision=decision)._replace(cluster_queue=ClusterQueue.parse(queue))
    stored = running()
    for write in plan_for(stored, known).writes:
        stored = after(stored, write)
    assert Workload.parse(stored).is_true("Evicted") is is_evicted
