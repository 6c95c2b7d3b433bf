"""Kueue's own CRDs, where a copy lies beside the checkout."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
KUEUES_CRDS = ROOT.parent / "shared" / "api" / "kueue"

needs_kueues_crds = pytest.mark.skipif(
    not KUEUES_CRDS.is_dir(), reason="needs Kueue's CRDs in ../shared/api/kueue"
)
