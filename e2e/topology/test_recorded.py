"""The manager places pods as Kueue did, in random topologies."""

from pathlib import Path

import pytest

from e2e.support import placements

RECORDED = Path(__file__).resolve().parents[2] / "tests/scheduling/topology/recorded.jsonl"


@pytest.mark.timeout(1200)
def test_every_recorded_case_is_placed_as_recorded(world):
    cases = placements.load(RECORDED)
    assert cases
    differences = placements.differences(world, cases)
    assert not differences, "\n".join([f"{len(differences)} steps differ:", *differences])
