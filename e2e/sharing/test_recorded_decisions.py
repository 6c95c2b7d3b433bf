"""The manager decides as Kueue did, in random cohort trees."""

from pathlib import Path

import pytest

from e2e.support import recorded
from e2e.support.sharing import FAIR_SHARING

CASES = Path(__file__).resolve().parents[2] / "tests/scheduling/sharing.jsonl"


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "fair_sharing",
    [
        pytest.param(False, id="classic"),
        pytest.param(True, id="fair", marks=pytest.mark.config(fairSharing=FAIR_SHARING)),
    ],
)
def test_admissions_and_evictions_match_the_record(world, fair_sharing):
    cases = recorded.load(CASES, fair_sharing)
    differences = recorded.differences(world, cases)
    assert not differences, "\n".join([f"{len(differences)} of {len(cases)} differ", *differences])
