"""`plan` runs the CRDs' rules itself, and must refuse what a real API server refuses."""

import secrets

import pytest

from e2e.core.test_api_workload_rules import content, edits, fields_in, forbidden_fields
from pykueue.api.objects import merged
from pykueue.planning.crd_rules import crd_faults
from pykueue.sandbox.client import RequestError
from tests.planning.refusal_cases import CASES


def server_refusal(world, case):
    """Return the message with which the API server refuses the case's manifest, or None."""
    metadata = {"name": world.name(secrets.token_hex(3))}
    if "namespace" in case.manifest["metadata"]:
        metadata["namespace"] = world.namespace
    manifest = merged(case.manifest, {"metadata": metadata})
    stored = case.before and world.create(merged(case.before, {"metadata": metadata}))
    try:
        if stored:
            world.kube.patch(stored, {"spec": manifest["spec"]})
        else:
            world.kube.create(manifest, dryRun="All")
    except RequestError as error:
        return error.message
    return None


def test_the_api_server_agrees_with_every_case_that_plan_is_tested_on(world):
    for name, case in CASES.items():
        message = server_refusal(world, case)
        if case.field is None:
            assert message is None, name
        else:
            assert message and f"{case.field}: " in message and case.message in message, name


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_plan_refuses_the_edits_of_a_workload_that_the_api_server_refuses(version):
    """test_api_workload_rules.py holds a real API server to the same `forbidden_fields`."""
    header = {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": "Workload"}
    defaults = {"spec": {"priorityClassSource": ""}} if version == "v1beta1" else {}
    for edit in edits(version):
        old, new = (merged(header | defaults, content(*side)) for side in edit)
        messages = " ".join(fault.message for fault in crd_faults(new, old))
        assert fields_in(messages) == forbidden_fields(edit), edit
