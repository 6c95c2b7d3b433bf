import orjson
import pytest

from pykueue.api.kinds import WORKLOAD
from tests import builders
from tests.benchmarks.cases import CASES, scheduling
from tests.benchmarks.rig import Bench


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_benchmark_still_runs_and_passes_its_own_check(case):
    assert case(0.002)


@pytest.mark.parametrize("case", scheduling.CASES.values(), ids=scheduling.CASES)
def test_the_scheduling_benchmarks_pass_with_real_sized_templates(case, monkeypatch):
    monkeypatch.setattr(Bench, "real_sized", True)
    assert case(0.002)


def test_real_sized_templates_differ_and_request_what_the_tiny_ones_did(monkeypatch):
    monkeypatch.setattr(Bench, "real_sized", True)
    queues = builders.flavor(), builders.cluster_queue(cpu=5), builders.local_queue()
    bench = Bench(*queues, *(builders.workload(name, cpu=2) for name in "abc"))
    stored = (bench.api.get(WORKLOAD, (builders.NAMESPACE, name)) for name in "abc")
    templates = {orjson.dumps(each["spec"]["podSets"][0]["template"]) for each in stored}
    assert len(templates) == 3 and min(map(len, templates)) > 6 * 1024
    assert bench.count(lambda workload: workload.is_admitted) == 2
