"""Kueue's own CRDs, for the tests that compare them with ours.

The CRDs are no part of this repository, so those tests are skipped unless the variable KUEUE_CRDS
names a folder with them. The folder may have a file for each CRD, or the `manifests.yaml` of
Kueue's release, whose other objects are ignored:

    KUEUE_CRDS=path/to/folder pytest tests/api e2e/core/test_api_workload_rules.py
"""

import os
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]
_FOLDER = os.environ.get("KUEUE_CRDS", "")

needs_kueues_crds = pytest.mark.skipif(
    not _FOLDER, reason="set KUEUE_CRDS to a folder with the CRDs of Kueue v0.19.2"
)


def kueues_crds():
    """Return Kueue's CRDs by plural, whatever their files are called."""
    crds = {
        document["spec"]["names"]["plural"]: document
        for path in Path(_FOLDER).glob("*.yaml")
        for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
        if document and document.get("kind") == "CustomResourceDefinition"
    }
    assert crds, f"KUEUE_CRDS is {_FOLDER}, where no .yaml file has a CustomResourceDefinition"
    return crds
