import pytest

from tests.benchmarks.cases import CASES


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_benchmark_still_runs_and_passes_its_own_check(case):
    assert case(0.002)
